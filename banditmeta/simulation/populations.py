"""Any policy as a population."""

import inspect
from contextlib import suppress
from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, as_array, is_built_in
from banditmeta._support.optional import declared
from banditmeta.inference.ball import directions
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, BatchAgent, Setting
from banditmeta.policies.interface import AgentExtras, PolicyExtras
from banditmeta.policies.ties import best_of
from banditmeta.simulation.plugins import Looped, checked, shown

#: Tasks that play in step, and before those of the next group.
Groups: TypeAlias = tuple[tuple[int, ...], ...]


class Adapter:
    """A population as the simulator holds it: one that also says which tasks it can play together."""

    #: Whether each task plays a copy of its own, and so alone.
    copies = False
    #: Whether a task's rows can still be of use after its last round.
    learns_from_ended_tasks = False

    def __init__(self, policy: Any, prior: Any, setting: Setting, rng: np.random.Generator) -> None:
        self.policy = policy
        self.prior = prior
        self.setting = setting
        self.rng = rng

    def groups(self) -> Groups | None:
        """None if the tasks must play as they arrive."""
        return (tuple(range(self.setting.n_tasks)),)

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        """Indices (m,), or on a `Ball` vectors (m, d)."""
        raise NotImplementedError

    def estimates(self, tasks: Indices) -> Array:
        """Of w, for the tasks that have just chosen, (m, d). NaN if it has none."""
        return np.full((len(tasks), self.setting.dim), np.nan)

    def predictions(self, tasks: Indices, arms: Array) -> Array:
        """The rewards that those tasks expect of their arms, (m, K). NaN if it has no estimate."""
        return np.asarray(np.matvec(arms, self.estimates(tasks)))

    def believed_best(
        self, tasks: Indices, arms: Array | Ball, available: Mask | None, rng: np.random.Generator
    ) -> Any:
        """What those tasks would choose if they had nothing more to learn, or None if it has no estimate."""
        values = self.estimates(tasks) if isinstance(arms, Ball) else self.predictions(tasks, arms)
        if np.isnan(values).any():
            return None
        if isinstance(arms, Ball):
            return directions(values, rng)
        return best_of(values if available is None else np.where(available, values, -np.inf), rng)

    def probabilities(self, tasks: Indices, arms: Array, available: Mask | None) -> Array:
        """That each arm is chosen, (m, K). A choice itself is an unbiased estimate of that."""
        return np.asarray(self.choose(tasks, arms, available)[:, None] == np.arange(arms.shape[1]), dtype=float)

    def slot_probabilities(self, tasks: Indices, arms: Array, available: Mask | None, slots: Indices) -> Array:
        """The same at each task's slot of a slate, counted from 0. The slots before it are filled by choosing."""
        left = np.ones(arms.shape[:2], dtype=bool) if available is None else available.copy()
        for slot in range(slots.max()):
            left[np.arange(len(tasks)), self.choose(tasks, arms, left)] = slots <= slot
        return self.probabilities(tasks, arms, left)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        raise NotImplementedError

    def learn_history(self, task: Indices, features: Array, rewards: Array, *, is_implicit: bool) -> None:
        """For one task, (1,): n rows that it did not choose. If they are implicit, the rewards only stand in."""
        for x, y in zip(features, rewards, strict=True):
            self.update(task, x[None], y[None])

    def end(self, tasks: Indices) -> None:
        """These tasks play no more, though some of their rows may still come."""

    def finish(self, tasks: Indices) -> None:
        """These tasks play no more, and no more of their rows come."""
        raise NotImplementedError


class Separate(Adapter):
    """An agent for each task, or one batched agent. They share only `prior`, and start when they first act."""

    agents: Any = None

    def start(self, tasks: Indices) -> None:
        policy = self.policy
        prior = self.prior
        profiles = self.setting.profiles
        if profiles is not None and isinstance(prior, Prior) and prior.profile_effect is not None:
            if is_built_in(policy):
                self.agents = policy.start_batch(prior, len(tasks), rng=self.rng, profiles=profiles[tasks])
                return
            priors = [prior.for_profile(profile) for profile in profiles[tasks]]  # So every plug-in gains.
        elif is_batched(policy):
            self.agents = policy.start_batch(prior, len(tasks), rng=self.rng)
            return
        else:
            priors = [prior] * len(tasks)
        self.agents = Looped(
            [policy.start(p, rng=rng) for p, rng in zip(priors, self.rng.spawn(len(tasks)), strict=True)]
        )

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        if self.agents is None:
            self.start(tasks)
        return checked(self.agents.choose(*shown(self.policy, arms, available)), len(tasks), arms, available)

    def probabilities(self, tasks: Indices, arms: Array, available: Mask | None) -> Array:
        if self.agents is None:
            self.start(tasks)
        if isinstance(self.agents, BatchAgent):
            return np.asarray(self.agents.probabilities(arms, available))
        if isinstance(self.agents, Looped) and self.agents.have_probabilities:
            return self.agents.probabilities(arms, available)
        return super().probabilities(tasks, arms, available)

    def slot_probabilities(self, tasks: Indices, arms: Array, available: Mask | None, slots: Indices) -> Array:
        if self.agents is None:
            self.start(tasks)
        if isinstance(self.agents, BatchAgent):
            return np.asarray(self.agents.slot_probabilities(arms, available, slots))
        return super().slot_probabilities(tasks, arms, available, slots)

    def learn_history(self, task: Indices, features: Array, rewards: Array, *, is_implicit: bool) -> None:
        if self.agents is None:
            self.start(task)
        if is_implicit and isinstance(self.agents, BatchAgent) and self.prior.model.implicit:
            self.agents.learn_implicit(features)
        else:
            super().learn_history(task, features, rewards, is_implicit=is_implicit)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.agents.update(*shown(self.policy, features, usable(self.prior, rewards)))

    def estimates(self, tasks: Indices) -> Array:
        """A plug-in's `weights` may be something else, and then count as none."""
        with suppress(ValueError):
            return as_array("weights", getattr(self.agents, "weights", None), len(tasks), self.setting.dim)
        return super().estimates(tasks)

    def predictions(self, tasks: Indices, arms: Array) -> Array:
        if isinstance(self.agents, BatchAgent):  # Its belief may hold more than weights: single items, or curves.
            return self.agents.unclipped_predictions(arms)
        return super().predictions(tasks, arms)

    def replay(self, tasks: Indices, features: Array, rewards: Array) -> None:
        """Start anew, and learn each task's earlier rows, (m, n, d) and (m, n)."""
        self.start(tasks)
        if is_built_in(self.policy):
            self.agents.replay(features, usable(self.prior, rewards))
            return
        for x, y in zip(features.swapaxes(0, 1), rewards.T, strict=True):
            self.update(tasks, x, y)

    def finish(self, tasks: Indices) -> None:
        self.agents = None


class Apart(Adapter):
    """An agent for each task, when any few of them may act."""

    def __init__(self, policy: Any, prior: Prior, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(policy, prior, setting, rng)
        self.own = [Separate(policy, prior, setting, rng) for _ in range(setting.n_tasks)]

    def groups(self) -> None:
        return None

    def _each(self, tasks: Indices, *arrays: Any) -> list[tuple[Separate, list[Any]]]:
        """Each task's agent, with its own part of each argument."""
        return [
            (self.own[task], [a[at : at + 1] if isinstance(a, np.ndarray) else a for a in (tasks, *arrays)])
            for at, task in enumerate(tasks.tolist())
        ]

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        return np.concatenate([agent.choose(*given) for agent, given in self._each(tasks, arms, available)])

    def estimates(self, tasks: Indices) -> Array:
        return np.concatenate([agent.estimates(*given) for agent, given in self._each(tasks)])

    def predictions(self, tasks: Indices, arms: Array) -> Array:
        return np.concatenate([agent.predictions(*given) for agent, given in self._each(tasks, arms)])

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        for agent, given in self._each(tasks, features, rewards):
            agent.update(*given)

    def replay(self, tasks: Indices, features: Array, rewards: Array) -> None:
        for agent, given in self._each(tasks, features, rewards):
            agent.replay(*given)

    def finish(self, tasks: Indices) -> None:
        for agent, given in self._each(tasks):
            agent.finish(*given)


class Sharing(Adapter):
    """A policy's own population, started once. Under transfer each task plays a copy of it, as it began."""

    def __init__(self, policy: Any, prior: Prior, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(policy, prior, setting, rng)
        is_transfer = setting.protocol == "transfer"
        self.first = (deepcopy(policy) if is_transfer else policy).start_population(prior, setting, rng=rng)
        #: A built-in population may know which of its tasks tell each other nothing. Those play in step.
        self.shortcut = self.first.groups if is_built_in(policy) else None
        self.copies = is_transfer and self.shortcut is None
        is_in_step = self.shortcut is not None and len(self.shortcut) == 1
        self.learns_from_ended_tasks = setting.protocol in ("lifelong", "interleaved") and not is_in_step
        self.playing: Any = None if self.copies else self.first

    def groups(self) -> Groups | None:
        if self.shortcut is not None:
            return tuple(tuple(group.tolist()) for group in self.shortcut if len(group))
        if self.setting.protocol == "concurrent":
            return super().groups()
        return None if self.setting.protocol == "interleaved" else tuple(zip(range(self.setting.n_tasks), strict=True))

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        if self.playing is None:
            self.playing = self._copy()
        return checked(self.playing.choose(*shown(self.policy, tasks, arms, available)), len(tasks), arms, available)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        if self.playing is None:
            self.playing = self._copy()
        self.playing.update(*shown(self.policy, tasks, features, rewards))

    def estimates(self, tasks: Indices) -> Array:
        estimates_of = declared(AgentExtras, self.playing).estimates
        if not callable(estimates_of):
            return super().estimates(tasks)
        return as_array("estimates", estimates_of(*shown(self.policy, tasks)), len(tasks), self.setting.dim)

    def finish(self, tasks: Indices) -> None:
        if declared(AgentExtras, self.playing).finish:
            self.playing.finish(*shown(self.policy, tasks))
        self.playing = None if self.copies else self.first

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


def usable(prior: object, rewards: Array) -> Array:
    """Early logs of counts may hold only 0 and 1. A prior of clicks then takes a later 2 for a click."""
    return rewards.clip(*prior.model.likelihood.bounds) if isinstance(prior, Prior) else rewards


def shares(policy: object) -> bool:
    return callable(declared(PolicyExtras, policy).start_population)


def is_batched(policy: object) -> bool:
    """Not if a subclass changes `start` alone: the `start_batch` that it inherits would ignore that."""
    nearest = next((vars(c) for c in type(policy).__mro__ if {"start", "start_batch"} & vars(c).keys()), None)
    return declared(PolicyExtras, policy).start_batch is not None and (nearest is None or "start_batch" in nearest)
