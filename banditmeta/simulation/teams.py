"""Any policy as one agent for M tasks, with a plug-in kept at arm's length."""

from numbers import Integral
from typing import Any, Protocol

import numpy as np

from banditmeta._checks import Array, Indices, Mask, read_only
from banditmeta.policies import POLICIES, Policy
from banditmeta.prior import Prior


class Team(Protocol):
    def choose(self, arms: Array, available: Mask | None, /) -> Indices: ...

    def update(self, features: Array, rewards: Array, /) -> object: ...


def start_team(policy: Policy, prior: Prior, n_tasks: int, rng: np.random.Generator) -> Team:
    start_batch = getattr(policy, "start_batch", None)
    # A subclass that changes `start` alone would be ignored by the `start_batch` that it inherits.
    overrides_start = next(
        ("start_batch" not in vars(c) for c in type(policy).__mro__ if {"start", "start_batch"} & set(vars(c))), False
    )
    if start_batch is None or overrides_start:
        return Looped(policy, prior, n_tasks, rng)
    team: Team = start_batch(prior, n_tasks, rng=rng)
    return team if type(policy) in POLICIES.values() else Guarded(team)


def checked_choice(choice: Any, n_arms: int) -> int:
    if isinstance(choice, bool) or not isinstance(choice, Integral) or not 0 <= int(choice) < n_arms:
        raise ValueError(f"choose returned {choice!r}, not an index from 0 to {n_arms - 1}")
    return int(choice)


class Looped:
    """One plain agent for each task. Each sees a read-only copy of its available arms and nothing else."""

    def __init__(self, policy: Policy, prior: Prior, n_tasks: int, rng: np.random.Generator) -> None:
        self.agents = [policy.start(prior, rng=own) for own in rng.spawn(n_tasks)]

    def choose(self, arms: Array, available: Mask | None) -> Indices:
        choices = np.empty(len(arms), dtype=int)
        for task, agent in enumerate(self.agents):
            offered = np.arange(arms.shape[1]) if available is None else np.flatnonzero(available[task])
            choices[task] = offered[checked_choice(agent.choose(read_only(arms[task, offered])), len(offered))]
        return choices

    def update(self, features: Array, rewards: Array) -> None:
        for agent, x, reward in zip(self.agents, features, rewards.tolist(), strict=True):
            agent.update(read_only(x.copy()), reward)


class Guarded:
    """A plug-in's own batched agent."""

    def __init__(self, team: Team) -> None:
        self.team = team

    def choose(self, arms: Array, available: Mask | None) -> Indices:
        mask = None if available is None else read_only(available.copy())
        choices = np.array(self.team.choose(read_only(arms.copy()), mask))
        M, K, _ = arms.shape
        if choices.shape != (M,) or choices.dtype.kind not in "iu" or not 0 <= choices.min() <= choices.max() < K:
            raise ValueError(f"choose must return {M} indices from 0 to {K - 1}")
        if available is not None and not available[np.arange(M), choices].all():
            raise ValueError("choose returned an arm that is not available")
        return choices

    def update(self, features: Array, rewards: Array) -> None:
        self.team.update(read_only(features.copy()), read_only(rewards.copy()))
