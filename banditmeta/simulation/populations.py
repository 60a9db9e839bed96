"""Any policy as a population, with a plug-in kept at arm's length."""

import inspect
from contextlib import suppress
from copy import deepcopy
from numbers import Integral
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from banditmeta._checks import Array, Indices, Mask, as_array, is_built_in, read_only
from banditmeta._optional import declared
from banditmeta._stacks import for_each_task
from banditmeta.policies import Setting
from banditmeta.policies.interface import AgentExtras, PolicyExtras
from banditmeta.prior import Prior


class Adapter:
    """A population as the simulator holds it: one that also says which tasks it can play together."""

    #: Whether each task plays a copy of its own, and so alone.
    copies = False

    def __init__(self, policy: Any, prior: Prior, setting: Setting, rng: np.random.Generator) -> None:
        self.policy = policy
        self.prior = prior
        self.setting = setting
        self.rng = rng

    def stops(self) -> list[int]:
        """Tasks play in groups, one group after another: 0 up to the first stop, then up to the next, and so on."""
        return [self.setting.n_tasks]

    def choose(self, tasks: Indices, arms: Array, available: Mask | None) -> Indices:
        raise NotImplementedError

    def probabilities(self, tasks: Indices, arms: Array) -> Array:
        """That each arm is chosen, (m, K). A choice itself is an unbiased estimate of that."""
        return np.asarray(self.choose(tasks, arms, None)[:, None] == np.arange(arms.shape[1]), dtype=float)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        raise NotImplementedError

    def finish(self, tasks: Indices) -> None:
        raise NotImplementedError


class Separate(Adapter):
    """An agent for each task, or one batched agent. They share only `prior`, and start when they first act."""

    agents: Any = None

    def start(self, tasks: Indices) -> None:
        policy = self.policy
        prior = self.prior
        profiles = self.setting.profiles
        if profiles is not None and prior.profile_effect is not None:
            if is_built_in(policy):
                self.agents = policy.start_batch(prior, len(tasks), rng=self.rng, profiles=profiles[tasks])
                return
            priors = [prior.for_profile(profile) for profile in profiles[tasks]]  # So every plug-in gains.
        elif is_batched(policy):
            self.agents = policy.start_batch(prior, len(tasks), rng=self.rng)
            return
        else:
            priors = [prior] * len(tasks)
        self.agents = _Looped(
            [policy.start(p, rng=rng) for p, rng in zip(priors, self.rng.spawn(len(tasks)), strict=True)]
        )

    def choose(self, tasks: Indices, arms: Array, available: Mask | None) -> Indices:
        if self.agents is None:
            self.start(tasks)
        return _checked(self.agents.choose(*_shown(self.policy, arms, available)), arms, available)

    def probabilities(self, tasks: Indices, arms: Array) -> Array:
        if self.agents is None:
            self.start(tasks)
        if isinstance(self.agents, _Looped) and all(
            declared(AgentExtras, agent).probabilities for agent in self.agents.agents
        ):
            found = [a.probabilities(read_only(own.copy())) for a, own in zip(self.agents.agents, arms, strict=True)]
        elif declared(AgentExtras, self.agents).probabilities:
            found = self.agents.probabilities(*_shown(self.policy, arms))
        else:
            return super().probabilities(tasks, arms)
        chances = as_array("probabilities", found, *arms.shape[:2])
        if chances.min() < -1e-9 or np.abs(chances.sum(axis=1) - 1).max() > 1e-5:
            raise ValueError("probabilities must not be negative, and must sum to 1")
        return chances

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.agents.update(*_shown(self.policy, features, usable(self.prior, rewards)))

    def finish(self, tasks: Indices) -> None:
        self.agents = None


class Sharing(Adapter):
    """A policy's own population, started once. Under transfer each task plays a copy of it, as it began."""

    def __init__(self, policy: Any, prior: Prior, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(policy, prior, setting, rng)
        self.copies = setting.protocol == "transfer"
        self.first = (deepcopy(policy) if self.copies else policy).start_population(prior, setting, rng=rng)
        # A built-in population may know that its tasks share nothing in this setting. They then play in step.
        self.in_step = setting.protocol == "concurrent" or (is_built_in(policy) and self.first.separate)
        self.copies &= not self.in_step
        self.playing: Any = None

    def stops(self) -> list[int]:
        return super().stops() if self.in_step else list(range(1, self.setting.n_tasks + 1))

    def choose(self, tasks: Indices, arms: Array, available: Mask | None) -> Indices:
        if self.playing is None:
            self.playing = self._copy() if self.copies else self.first
        return _checked(self.playing.choose(*_shown(self.policy, tasks, arms, available)), arms, available)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.playing.update(*_shown(self.policy, tasks, features, rewards))

    def finish(self, tasks: Indices) -> None:
        if declared(AgentExtras, self.playing).finish:
            self.playing.finish(*_shown(self.policy, tasks))
        self.playing = None

    def _copy(self) -> Any:
        """A copy draws from the same generator, and so goes on where the last task left off, not from its start."""
        kept = {id(value): value for value in (self.prior, self.setting, self.setting.logs, self.rng)}
        with suppress(Exception):
            copy = deepcopy(self.first, kept)
            if not _is_closure(copy.update) and not _is_closure(copy.choose):
                return copy
        # It cannot be copied, or may keep state in a closure, which a copy would share.
        return deepcopy(self.policy).start_population(self.prior, self.setting, rng=self.rng)


def _is_closure(method: object) -> bool:
    return isinstance(method, FunctionType | MethodType) and bool(inspect.getclosurevars(method).nonlocals)


def usable(prior: Prior, rewards: Array) -> Array:
    """Early logs of counts may hold only 0 and 1. A prior of clicks then takes a later 2 for a click."""
    return rewards.clip(*prior.model.likelihood.bounds)


def shares(policy: object) -> bool:
    return callable(declared(PolicyExtras, policy).start_population)


def is_batched(policy: object) -> bool:
    """Not if a subclass changes `start` alone: the `start_batch` that it inherits would ignore that."""
    nearest = next((vars(c) for c in type(policy).__mro__ if {"start", "start_batch"} & vars(c).keys()), None)
    return declared(PolicyExtras, policy).start_batch is not None and (nearest is None or "start_batch" in nearest)


class _Looped:
    """Plain agents as one batched agent. Each sees a copy of its own available arms, and nothing else."""

    def __init__(self, agents: list[Any]) -> None:
        self.agents = agents

    def choose(self, arms: Array, available: Mask | None) -> Indices:
        choices = np.empty(len(arms), dtype=int)
        for task, agent in enumerate(self.agents):
            offered = np.arange(arms.shape[1]) if available is None else np.flatnonzero(available[task])
            choice: Any = agent.choose(read_only(arms[task, offered]))
            if isinstance(choice, bool) or not isinstance(choice, Integral) or not 0 <= int(choice) < len(offered):
                raise ValueError(f"choose returned {choice!r}, not an index from 0 to {len(offered) - 1}")
            choices[task] = offered[int(choice)]
        return choices

    def update(self, features: Array, rewards: Array) -> None:
        for agent, x, reward in zip(self.agents, features, rewards.tolist(), strict=True):
            agent.update(read_only(x.copy()), reward)


def _shown(policy: object, *arrays: Any) -> tuple[Any, ...]:
    """A plug-in gets read-only copies."""
    if is_built_in(policy):
        return arrays
    return tuple(a if a is None else for_each_task(lambda own: read_only(own.copy()), a) for a in arrays)


def _checked(chosen: object, arms: Array, available: Mask | None) -> Indices:
    choices = np.array(chosen)
    (M, K, _) = arms.shape
    if choices.shape != (M,) or choices.dtype.kind not in "iu" or not 0 <= choices.min() <= choices.max() < K:
        raise ValueError(f"choose must return {M} indices from 0 to {K - 1}")
    if available is not None and not available[np.arange(M), choices].all():
        raise ValueError("choose returned an arm that is not available")
    return choices
