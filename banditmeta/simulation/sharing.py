"""A policy's own population, in which tasks share what they like; and the choice between that and separate agents."""

import inspect
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array
from banditmeta._support.optional import Optional, copied, declared, shortcut
from banditmeta.data.slates import CHOICE
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.policies.interface import PolicyExtras, PopulationExtras
from banditmeta.simulation.counters import Meter
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.populations import LEVEL, Door, Population, Separate, check_takes_choices
from banditmeta.simulation.protocols import Groups
from banditmeta.simulation.rounds import Action, Feedback, Offer


class Sharing(Door):
    """A policy's own population, started once. Where no new task may learn from another, each plays a copy of it."""

    def __init__(self, policy: Any, learnt: Learnt, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(setting)
        self.policy = policy
        self.counts_pending = bool(declared(PolicyExtras, policy).counts_pending)
        self.learnt = learnt
        self.rng = rng
        self.first = self._started()
        self.own_groups = _checked_groups(declared(PopulationExtras, self.first).independent_groups, setting.n_tasks)
        self.copies = self.protocol.has_past and self.own_groups is None
        is_in_step = self.own_groups is not None and len(self.own_groups) == 1
        self.learns_from_ended_tasks = self.protocol.learns_from_ended_tasks and not is_in_step
        self.playing: Any = None
        self.takes: dict[str, Optional] = {}
        if setting.feedback == CHOICE:
            check_takes_choices(policy, self.first, "tasks, arms, positions")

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

    def _call(self, name: str, tasks: Indices, *arguments: Any, **optional: Any) -> Any:
        if self.playing is None:
            self._play()
        method = getattr(self.playing, name)
        if name not in self.takes:
            self.takes[name] = Optional(method)
        answer = self.takes[name].call(method, tasks, *arguments, **optional)
        if gains := self.meter.gains(tasks):
            self.totals.add(tasks, gains)
        return answer

    def _choose_one(self, tasks: Indices, offer: Offer) -> Action:
        return offer.checked(self._call("choose", tasks, offer.arms, offer.available, **offer.options), len(tasks))

    def _choose_lists(self, tasks: Indices, offer: Offer) -> Action | None:
        if not callable(shortcut(self.first, "choose_list", "choose")):
            return None
        slots = self.setting.slots
        return offer.checked_lists(
            self._call("choose_list", tasks, offer.arms, slots, offer.available, **offer.options), slots
        )

    def _update_rows(self, tasks: Indices, rows: Feedback, **slot: int) -> None:
        self._call("update", tasks, rows.features, rows.rewards, items=rows.items, **slot)

    def _update_choices(self, tasks: Indices, slates: Feedback, positions: Indices) -> None:
        self._call("update_choice", tasks, slates.features, positions, items=slates.items)

    def finish(self, tasks: Indices) -> None:
        if finish := declared(PopulationExtras, self.playing).finish:
            finish(tasks)
            self.totals.add(tasks, self.meter.gains(tasks))
        if self.copies:
            self.playing = None

    def intervals(self, tasks: Indices, offer: Offer) -> Array:
        if not callable(declared(PopulationExtras, self.first).interval):
            return super().intervals(tasks, offer)
        found = self._call("interval", tasks, offer.arms, level=LEVEL, items=offer.items)
        return as_array("interval", found, *offer.arms.shape[:2], 2)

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
