"""Keeping a plug-in at arm's length: what it is shown, and checks of what it returns."""

from numbers import Integral
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Mask, as_array, is_built_in, read_only
from banditmeta._support.linalg import for_each_task
from banditmeta._support.optional import declared
from banditmeta.policies import Ball
from banditmeta.policies.interface import AgentExtras

#: How far rounding, even in single precision, may leave a vector outside the ball.
SLACK = 1e-5


class Looped:
    """Plain agents as one batched agent. Each sees a copy of its own available arms, and nothing else."""

    def __init__(self, agents: list[Any]) -> None:
        self.agents = agents

    @property
    def weights(self) -> list[Any]:
        return [getattr(agent, "weights", None) for agent in self.agents]

    def choose(self, arms: Array | Ball, available: Mask | None) -> Any:
        if isinstance(arms, Ball):
            return [as_array("the vector that choose returns", agent.choose(arms), arms.dim) for agent in self.agents]
        choices = np.empty(len(arms), dtype=int)
        for task, agent in enumerate(self.agents):
            offered = np.arange(arms.shape[1]) if available is None else np.flatnonzero(available[task])
            choice: Any = agent.choose(read_only(arms[task, offered]))
            if isinstance(choice, bool) or not isinstance(choice, Integral) or not 0 <= int(choice) < len(offered):
                raise ValueError(f"choose returned {choice!r}, not an index from 0 to {len(offered) - 1}")
            choices[task] = offered[int(choice)]
        return choices

    @property
    def have_probabilities(self) -> bool:
        return all(declared(AgentExtras, agent).probabilities for agent in self.agents)

    def probabilities(self, arms: Array, available: Mask | None) -> Array:
        chances = np.zeros(arms.shape[:2])
        for task, agent in enumerate(self.agents):
            offered = np.arange(arms.shape[1]) if available is None else np.flatnonzero(available[task])
            found = agent.probabilities(read_only(arms[task, offered]))
            chances[task, offered] = as_array("probabilities", found, len(offered))
        if chances.min() < -1e-9 or np.abs(chances.sum(axis=1) - 1).max() > 1e-5:
            raise ValueError("probabilities must not be negative, and must sum to 1")
        return chances

    def update(self, features: Array, rewards: Array) -> None:
        for agent, x, reward in zip(self.agents, features, rewards.tolist(), strict=True):
            agent.update(read_only(x.copy()), reward)


def shown(policy: object, *arrays: Any) -> tuple[Any, ...]:
    """A plug-in gets read-only copies."""
    if is_built_in(policy):
        return arrays
    return tuple(
        for_each_task(lambda array: read_only(array.copy()), a) if isinstance(a, np.ndarray) else a for a in arrays
    )


def checked(chosen: Any, n_tasks: int, arms: Array | Ball, available: Mask | None) -> Any:
    if isinstance(arms, Ball):
        vectors = as_array("the vectors that choose returns", chosen, n_tasks, arms.dim).copy()
        longest = np.sqrt(np.vecdot(vectors, vectors).max())
        if longest > 1 + SLACK:
            raise ValueError(f"choose returned a vector of length {longest:.6g}, which is outside the Ball")
        return vectors
    choices = np.array(chosen)
    (M, K, _) = arms.shape
    if choices.shape != (M,) or choices.dtype.kind not in "iu" or not 0 <= choices.min() <= choices.max() < K:
        raise ValueError(f"choose must return {M} indices from 0 to {K - 1}")
    if available is not None and not available[np.arange(M), choices].all():
        raise ValueError("choose returned an arm that is not available")
    return choices
