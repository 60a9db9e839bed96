"""Any policy as a population. It comes in by one of two doors: as `Separate` agents, or as one that is `Sharing`."""

import inspect
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array
from banditmeta._support.optional import Optional, copied, declared, shortcut
from banditmeta.inference.ball import directions
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.policies.interface import PolicyExtras, PopulationExtras
from banditmeta.policies.ties import best_of
from banditmeta.simulation.counters import Meter, Totals
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.looped import Looped
from banditmeta.simulation.protocols import PROTOCOLS, Groups, in_step
from banditmeta.simulation.rounds import Action, Feedback, Offer, frozen


class Population:
    """All the new tasks of one method, as the simulator holds them. `tasks` (m,) are those that act."""

    #: Whether each task plays a copy of its own, and so alone.
    copies = False
    #: Whether a task's rows can still be of use after its last round.
    learns_from_ended_tasks = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.protocol = PROTOCOLS[setting.protocol]
        self.totals = Totals(setting.n_tasks)

    def groups(self) -> Groups | None:
        """The tasks that it can play together. None if they must play as they arrive."""
        return self.protocol.groups(self.setting.n_tasks)

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        raise NotImplementedError

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        raise NotImplementedError

    def end(self, tasks: Indices) -> None:
        """These tasks play no more, though some of their rows may still come."""

    def finish(self, tasks: Indices) -> None:
        """These tasks play no more, and no more of their rows come."""
        raise NotImplementedError

    def estimates(self, tasks: Indices) -> Array:
        """Of w, (m, d). NaN if it has none."""
        return np.full((len(tasks), self.setting.dim), np.nan)

    def predictions(self, tasks: Indices, offer: Offer) -> Array:
        """The rewards that the tasks expect of their arms, (m, K). NaN if it has no estimate."""
        return np.asarray(np.matvec(offer.arms, self.estimates(tasks)))

    def believed_best(self, tasks: Indices, offer: Offer, rng: np.random.Generator) -> Action | None:
        """What the tasks would choose if they had nothing more to learn, or None if it has no estimate."""
        values = self.estimates(tasks) if offer.is_ball else self.predictions(tasks, offer)
        if np.isnan(values).any():
            return None
        if offer.is_ball:
            return directions(values, rng)
        return best_of(values if offer.available is None else np.where(offer.available, values, -np.inf), rng)

    def probabilities(self, tasks: Indices, offer: Offer) -> Array:
        """That each arm is chosen, (m, K). A choice itself is an unbiased estimate of that."""
        return np.asarray(self.choose(tasks, offer)[:, None] == np.arange(offer.arms.shape[1]), dtype=float)

    def slot_probabilities(self, tasks: Indices, offer: Offer, slots: Indices) -> Array:
        """The same at each task's slot of a slate, counted from 0. The slots before it are filled by choosing."""
        left = np.ones(offer.arms.shape[:2], dtype=bool) if offer.available is None else offer.available.copy()
        for slot in range(slots.max()):
            chosen = self.choose(tasks, offer._replace(available=frozen(left.copy())))
            left[np.arange(len(tasks)), chosen] = slots <= slot
        return self.probabilities(tasks, offer._replace(available=frozen(left)))

    def learn_history(self, tasks: Indices, history: Feedback, *, is_implicit: bool = False) -> None:
        """As many earlier rows of each task, oldest first. If they are implicit, the rewards only stand in."""
        for row in range(history.rewards.shape[1]):
            self.update(tasks, history.of((slice(None), row)))


class Separate(Population):
    """Agents that share only what was learnt: the policy's batched agent, or else a plain one for each task.

    They cannot tell in which order they play, so they play in step unless they `are_mixed`. A batched agent is passed
    over if it cannot take some of its tasks alone where that is needed, or if it lacks the `probabilities` of an
    evaluation.
    """

    def __init__(
        self,
        policy: Any,
        learnt: Learnt,
        setting: Setting,
        rng: np.random.Generator,
        *,
        are_mixed: bool = False,
        is_evaluated: bool = False,
        later_rounds: int | None = None,
    ) -> None:
        super().__init__(setting)
        self.horizons = {"horizon": setting.horizon, "later_rounds": later_rounds}
        self.policy = policy
        self.learnt = learnt
        self.rng = rng
        self.are_mixed = are_mixed
        self.is_evaluated = is_evaluated
        self.agent: Any = None
        #: Where each task is in the agent.
        self.places = np.zeros(setting.n_tasks, dtype=int)

    def groups(self) -> Groups | None:
        return None if self.are_mixed else in_step(self.setting.n_tasks)

    def start(self, tasks: Indices) -> None:
        tasks = np.arange(self.setting.n_tasks) if self.are_mixed else tasks
        prior, profiles = self.learnt.value, self.setting.profiles
        is_personal = profiles is not None and isinstance(prior, Prior) and prior.profile_effect is not None
        profiles = frozen(profiles[tasks]) if profiles is not None and is_personal else None
        batched = self._batched(len(tasks), profiles)
        self.agent = self._looped(len(tasks), profiles) if batched is None else batched
        self.size = len(tasks)
        self.places[tasks] = np.arange(len(tasks))
        self.meter = Meter(self.agent, len(tasks))
        self._optional: dict[str, Optional] = {}

    def _batched(self, n_tasks: int, profiles: Array | None) -> Any:
        start = shortcut(self.policy, "start_batch", "start")
        if start is None:
            return None
        start, takes = partial(start, rng=self.rng), Optional(start)
        agent = takes.call(start, self.learnt.for_an_agent(), n_tasks, profiles=profiles, **self.horizons)
        if profiles is not None and "profiles" not in takes:
            return None
        if self.are_mixed or len(set(self.setting.delays)) > 1:
            return agent if all("tasks" in Optional(method) for method in (agent.choose, agent.update)) else None
        probabilities = shortcut(agent, "probabilities", "choose")
        return None if self.is_evaluated and not (probabilities and "available" in Optional(probabilities)) else agent

    def _looped(self, n_tasks: int, profiles: Array | None) -> Looped:
        rngs, takes = self.rng.spawn(n_tasks), Optional(self.policy.start)

        def start(place: int) -> Any:
            learnt = self.learnt.for_an_agent()
            learnt = learnt if profiles is None else learnt.for_profile(profiles[place])
            return takes.call(partial(self.policy.start, rng=rngs[place]), learnt, **self.horizons)

        return Looped(start, n_tasks)

    def _some(self, tasks: Indices) -> Indices | None:
        """Their places, unless they are all of the agent's tasks in their order. It starts when it is first needed."""
        if self.agent is None:
            self.start(tasks)
        return frozen(self.places[tasks]) if self.are_mixed or len(tasks) < self.size else None

    def _call(self, name: str, tasks: Indices, *arguments: Any, **optional: Any) -> Any:
        some = self._some(tasks)
        method = getattr(self.agent, name)
        if name not in self._optional:
            self._optional[name] = Optional(method)
        return self._optional[name].call(method, *arguments, tasks=some, **optional)

    def _has(self, name: str, tasks: Indices, *plain: str) -> bool:
        """Whether the agent has an optional method, which can take these tasks and bypasses no `plain` one."""
        some = self._some(tasks)
        if isinstance(self.agent, Looped):
            return hasattr(self.agent, name) and self.agent.have(name, some, *plain)
        method = shortcut(self.agent, name, *plain)
        return callable(method) and (some is None or "tasks" in Optional(method))

    def _count(self, tasks: Indices) -> None:
        self.totals.add(tasks, self.meter.gains(self.places[tasks]))

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        chosen = self._call("choose", tasks, offer.arms, offer.available, items=offer.items)
        self._count(tasks)
        return offer.checked(chosen, len(tasks))

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        self._call("update", tasks, feedback.features, self._usable(feedback.rewards), items=feedback.items)
        self._count(tasks)

    def finish(self, tasks: Indices) -> None:
        if not self.are_mixed:
            self.agent = None

    def estimates(self, tasks: Indices) -> Array:
        """An agent's `weights` may be something else, and then count as none."""
        some = self._some(tasks)
        with suppress(ValueError):
            if isinstance(self.agent, Looped):
                return as_array("weights", self.agent.weights_of(some), len(tasks), self.setting.dim)
            weights = as_array("weights", getattr(self.agent, "weights", None), self.size, self.setting.dim)
            return weights.copy() if some is None else weights[some]
        return super().estimates(tasks)

    def predictions(self, tasks: Indices, offer: Offer) -> Array:
        if not self._has("expected_rewards", tasks):
            return super().predictions(tasks, offer)
        expected = self._call("expected_rewards", tasks, offer.arms, items=offer.items)
        return as_array("expected_rewards", expected, *offer.arms.shape[:2])

    def probabilities(self, tasks: Indices, offer: Offer) -> Array:
        if not self._has("probabilities", tasks, "choose"):
            return super().probabilities(tasks, offer)
        return _chances(self._call("probabilities", tasks, offer.arms, offer.available, items=offer.items), offer)

    def slot_probabilities(self, tasks: Indices, offer: Offer, slots: Indices) -> Array:
        if not self._has("slot_probabilities", tasks, "choose"):
            return super().slot_probabilities(tasks, offer, slots)
        found = self._call("slot_probabilities", tasks, offer.arms, offer.available, slots, items=offer.items)
        return _chances(found, offer)

    def learn_history(self, tasks: Indices, history: Feedback, *, is_implicit: bool = False) -> None:
        prior = self.learnt.value
        is_implicit = is_implicit and isinstance(prior, Prior) and prior.model.implicit is not None
        if is_implicit and self._has("update_implicit", tasks, "update"):
            own = history.of(0)
            self._call("update_implicit", tasks, own.features, items=own.items)
        elif self._has("update_history", tasks, "update"):
            self._call("update_history", tasks, history.features, self._usable(history.rewards), items=history.items)
        else:
            super().learn_history(tasks, history)
        self._count(tasks)

    def _usable(self, rewards: Array) -> Array:
        """Early logs of counts may hold only 0 and 1. A prior of clicks then takes a later 2 for a click."""
        prior = self.learnt.value
        return frozen(rewards.clip(*prior.model.likelihood.bounds)) if isinstance(prior, Prior) else rewards


def _chances(found: Any, offer: Offer) -> Array:
    chances = as_array("probabilities", found, *offer.arms.shape[:2])
    if chances.min() < -1e-9 or np.abs(chances.sum(axis=1) - 1).max() > 1e-5:
        raise ValueError("probabilities must not be negative, and must sum to 1")
    return chances


class Sharing(Population):
    """A policy's own population, started once. Where no new task may learn from another, each plays a copy of it."""

    def __init__(self, policy: Any, learnt: Learnt, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(setting)
        self.policy = policy
        self.learnt = learnt
        self.rng = rng
        self.first = self._started()
        self.own_groups = _checked_groups(declared(PopulationExtras, self.first).independent_groups, setting.n_tasks)
        self.copies = self.protocol.has_past and self.own_groups is None
        is_in_step = self.own_groups is not None and len(self.own_groups) == 1
        self.learns_from_ended_tasks = self.protocol.learns_from_ended_tasks and not is_in_step
        self.playing: Any = None
        self.takes = {name: Optional(getattr(self.first, name)) for name in ("choose", "update")}

    def _started(self) -> Any:
        policy = copied(self.policy) if self.protocol.has_past else self.policy
        start, takes = partial(policy.start_population, rng=self.rng), Optional(policy.start_population)
        return takes.call(start, self.learnt.for_an_agent(), self.setting, horizon=self.setting.horizon)

    def _play(self) -> None:
        self.playing = self._copy() if self.copies else self.first
        self.meter = Meter(self.playing, self.setting.n_tasks)

    def _copy(self) -> Any:
        """A copy draws from the same generator, and so goes on where the last task left off, not from its start."""
        prior = self.learnt.value if isinstance(self.learnt.value, Prior) else None
        kept = {id(value): value for value in (prior, self.setting, self.setting.logs, self.rng)}
        with suppress(Exception):
            copy = copied(self.first, kept)
            if not _is_closure(copy.update) and not _is_closure(copy.choose):
                return copy
        return self._started()  # It cannot be copied, or may keep state in a closure, which a copy would share.

    def groups(self) -> Groups | None:
        return self.own_groups or super().groups()

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        if self.playing is None:
            self._play()
        chosen = self.takes["choose"].call(self.playing.choose, tasks, offer.arms, offer.available, items=offer.items)
        if gains := self.meter.gains(tasks):
            self.totals.add(tasks, gains)
        return offer.checked(chosen, len(tasks))

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        if self.playing is None:
            self._play()
        self.takes["update"].call(self.playing.update, tasks, feedback.features, feedback.rewards, items=feedback.items)
        if gains := self.meter.gains(tasks):
            self.totals.add(tasks, gains)

    def finish(self, tasks: Indices) -> None:
        if finish := declared(PopulationExtras, self.playing).finish:
            finish(tasks)
            self.totals.add(tasks, self.meter.gains(tasks))
        if self.copies:
            self.playing = None

    def estimates(self, tasks: Indices) -> Array:
        if self.playing is None:
            self._play()
        estimates_of = declared(PopulationExtras, self.playing).estimates
        if not callable(estimates_of):
            return super().estimates(tasks)
        return as_array("estimates", estimates_of(tasks), len(tasks), self.setting.dim).copy()


def _checked_groups(groups: Any, n_tasks: int) -> Groups | None:
    if groups is None:
        return None
    checked = tuple(tuple(np.asarray(group).tolist()) for group in groups if len(group))
    if sorted(task for group in checked for task in group) != list(range(n_tasks)):
        raise ValueError(f"independent_groups must hold each of the tasks 0 to {n_tasks - 1} once")
    return checked


def _is_closure(method: object) -> bool:
    return isinstance(method, FunctionType | MethodType) and bool(inspect.getclosurevars(method).nonlocals)


def shares(policy: object) -> bool:
    return callable(declared(PolicyExtras, policy).start_population)


def population_of(
    policy: Any, learnt: Learnt, setting: Setting, rng: np.random.Generator, *, is_evaluated: bool = False
) -> Population:
    """Of a copy of the policy, so that no state leaks."""
    if shares(policy):
        return Sharing(copied(policy), learnt, setting, rng)
    return Separate(copied(policy), learnt, setting, rng, is_evaluated=is_evaluated)
