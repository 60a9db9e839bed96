"""Any policy as a population. It comes in by one of two doors: as `Separate` agents, or by `sharing`."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array
from banditmeta._support.optional import Optional, copied, declared, shortcut
from banditmeta.data.slates import CASCADE, CHOICE
from banditmeta.inference.ball import directions
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.policies.interface import PolicyExtras
from banditmeta.policies.ties import best_of
from banditmeta.simulation.counters import Meter, Totals
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.looped import Looped
from banditmeta.simulation.outcomes import MismatchError
from banditmeta.simulation.protocols import PROTOCOLS, Groups, in_step
from banditmeta.simulation.rounds import Action, Feedback, Offer, frozen

#: Of the intervals whose coverage is measured.
LEVEL = 0.9


class Population:
    """All the new tasks of one method, as the simulator holds them. `tasks` (m,) are those that act."""

    #: Whether each task plays a copy of its own, and so alone.
    copies = False
    #: Whether a task's rows can still be of use after its last round.
    learns_from_ended_tasks = False
    #: Whether its offers should have the choices that are still unanswered.
    counts_pending = False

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

    def intervals(self, tasks: Indices, offer: Offer) -> Array:
        """Where each arm's expected reward lies with a chance of 90%, (m, K, 2). NaN if it cannot tell."""
        return np.full((*offer.arms.shape[:2], 2), np.nan)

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
        left = offer.mask()
        for slot in range(slots.max()):
            chosen = self.choose(tasks, offer._replace(available=frozen(left.copy())))
            left[np.arange(len(tasks)), chosen] = slots <= slot
        return self.probabilities(tasks, offer._replace(available=frozen(left)))

    def learn_history(self, tasks: Indices, history: Feedback, *, is_implicit: bool = False) -> None:
        """As many earlier rows of each task, oldest first. If they are implicit, the rewards only stand in."""
        for row in range(history.rewards.shape[1]):
            self.update(tasks, history.of((slice(None), row)))


class Door(Population):
    """One that faces a policy's own code, and takes lists apart for it.

    Where that has no `choose_list`, `choose` fills one slot after another from the arms that are left. Its `update`
    gets the rows that were seen, slot by slot.
    """

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        slots = self.setting.slots
        if slots == 1:
            return self._choose_one(tasks, offer)
        lists = self._choose_lists(tasks, offer)
        if lists is not None:
            return lists
        lists, left = np.empty((len(tasks), slots), dtype=int), offer.mask()
        for slot in range(slots):
            lists[:, slot] = self._choose_one(tasks, offer._replace(available=frozen(left.copy())))
            left[np.arange(len(tasks)), lists[:, slot]] = False
        return lists

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        if self.setting.slots == 1:
            self._update_rows(tasks, feedback)
        elif self.setting.feedback == CHOICE:
            self._update_choices(tasks, feedback, frozen(feedback.rewards.argmax(axis=1)))
        else:
            for slot, seen in enumerate(~np.isnan(feedback.rewards).T):
                if seen.any():
                    self._update_rows(frozen(tasks[seen]), feedback.of((seen, slot)), slot=slot)

    def _choose_one(self, tasks: Indices, offer: Offer) -> Action:
        raise NotImplementedError

    def _choose_lists(self, tasks: Indices, offer: Offer) -> Action | None:
        """None if the policy has no way of its own."""
        raise NotImplementedError

    def _update_rows(self, tasks: Indices, rows: Feedback, **slot: int) -> None:
        raise NotImplementedError

    def _update_choices(self, tasks: Indices, slates: Feedback, positions: Indices) -> None:
        raise NotImplementedError


def check_takes_choices(policy: object, player: object, arguments: str) -> None:
    if not callable(getattr(player, "update_choice", None)):
        raise MismatchError(
            f'{type(policy).__name__} cannot play feedback="choice": a choice has no reward for `update`, and '
            f"{type(player).__name__} has no update_choice({arguments})"
        )


class Separate(Door):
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
        self.counts_pending = bool(declared(PolicyExtras, policy).counts_pending)
        self.learnt = learnt
        self.rng = rng
        self.are_mixed = are_mixed
        self.is_evaluated = is_evaluated
        self.agent: Any = None
        #: Where each task is in the agent.
        self.places = np.zeros(setting.n_tasks, dtype=int)
        if setting.feedback == CHOICE:
            self._try_an_agent()

    def _try_an_agent(self) -> None:
        """Before any play. A policy that cannot even start fails later, as it would under any feedback."""
        try:
            agent = copied(self.policy).start(self.learnt.for_an_agent(), rng=np.random.default_rng(0))
        except Exception:
            return
        check_takes_choices(self.policy, agent, "arms, position")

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
        learns: Any = getattr(agent, "update_choice" if self.setting.feedback == CHOICE else "update", None)
        if learns is None and self.setting.feedback == CHOICE:
            return None
        is_uneven = self.setting.feedback == CASCADE and self.setting.slots > 1
        if self.are_mixed or is_uneven or len(set(self.setting.delays)) > 1:
            return agent if all("tasks" in Optional(method) for method in (agent.choose, learns)) else None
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

    def _choose_one(self, tasks: Indices, offer: Offer) -> Action:
        chosen = self._call("choose", tasks, offer.arms, offer.available, **offer.options)
        self._count(tasks)
        return offer.checked(chosen, len(tasks))

    def _choose_lists(self, tasks: Indices, offer: Offer) -> Action | None:
        if not self._has("choose_list", tasks, "choose"):
            return None
        slots, feedback = self.setting.slots, self.setting.feedback
        lists = self._call("choose_list", tasks, offer.arms, slots, offer.available, feedback=feedback, **offer.options)
        self._count(tasks)
        return offer.checked_lists(lists, slots)

    def _update_rows(self, tasks: Indices, rows: Feedback, **slot: int) -> None:
        self._call("update", tasks, rows.features, self._usable(rows.rewards), items=rows.items, **slot)
        self._count(tasks)

    def _update_choices(self, tasks: Indices, slates: Feedback, positions: Indices) -> None:
        self._call("update_choice", tasks, slates.features, positions, items=slates.items)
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

    def intervals(self, tasks: Indices, offer: Offer) -> Array:
        prior = self.learnt.value
        is_of_choices = self.setting.feedback == CHOICE or (isinstance(prior, Prior) and prior.likelihood == CHOICE)
        if is_of_choices or not self._has("interval", tasks):
            return super().intervals(tasks, offer)
        found = self._call("interval", tasks, offer.arms, level=LEVEL, items=offer.items)
        return as_array("interval", found, *offer.arms.shape[:2], 2)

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
        elif self.setting.slots == 1 and self._has("update_history", tasks, "update"):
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
