"""The agent of many tasks that play together."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import (
    Array,
    Indices,
    Mask,
)
from banditmeta.inference.arms import Arms
from banditmeta.inference.ball import Ball
from banditmeta.inference.choices import Chances
from banditmeta.inference.subsets import changed
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.core import AgentCore, availability, nonempty
from banditmeta.policies.requests import checked_rewards
from banditmeta.policies.ties import best_of


class BatchAgent(AgentCore):
    """Plays M tasks together. The tasks share nothing but their prior.

    `items` are the arms' ids, with their shape less its last axis. With `tasks` (m,), only the tasks at those positions
    act, and m takes the place of M. `pending` is as for `Agent.choose`, (M, p, d), padded with NaN.
    """

    @property
    def weights(self) -> Array:
        """The current estimates of w, (M, d). Under a basis expansion, those of its linear part."""
        return self.belief.weights[:, : self._dim]

    def _offer(self, arms: ArrayLike, items: Any) -> Arms:
        return self._read("arms", arms, self._n_tasks, "K", self._dim, items=items)

    def _of(self, tasks: ArrayLike | None) -> Self:
        """An agent of some of the tasks, with a copy of their belief."""
        if tasks is None:
            return self
        positions = np.asarray(tasks)
        listed = positions.tolist() if positions.ndim == 1 and positions.dtype.kind in "iu" else []
        if not listed or len(set(listed)) < len(listed) or min(listed) < 0 or max(listed) >= self._n_tasks:
            raise ValueError(f"tasks must be distinct positions from 0 to {self._n_tasks - 1}")
        return changed(self, belief=self.belief.subset(positions), _n_tasks=len(listed))

    def scores(self, arms: ArrayLike, *, items: Any = None) -> Array:
        """The policy's scores (M, K) for `arms` (M, K, d). A randomised policy draws afresh."""
        return self._score(self._offer(arms, items))

    def predict(self, arms: ArrayLike, *, items: Any = None) -> Array:
        """The expected rewards (M, K) of `arms` (M, K, d)."""
        return self._predict(self._offer(arms, items))

    def expected_rewards(self, arms: ArrayLike, *, items: Any = None, tasks: ArrayLike | None = None) -> Array:
        """`predict`, in which arms beyond the end of a scale keep their order."""
        if tasks is not None:
            return self._of(tasks).expected_rewards(arms, items=items)
        return self.belief.predict(self._offer(arms, items))

    def interval(
        self, arms: ArrayLike, level: float = 0.9, *, items: Any = None, tasks: ArrayLike | None = None
    ) -> Array:
        """Where they lie with the chance `level`, (M, K, 2)."""
        if tasks is not None:
            return self._of(tasks).interval(arms, level, items=items)
        return self._interval(self._offer(arms, items), level)

    def probabilities(self, arms: ArrayLike, available: ArrayLike | None = None, *, items: Any = None) -> Array:
        """The chance (M, K) that `choose` returns each of `arms` (M, K, d)."""
        offer = nonempty(self._offer(arms, items))
        return self.policy.choice_probabilities(self.belief, offer, availability(available, offer))

    def slot_probabilities(self, arms: Array, available: Mask | None, slots: Indices, *, items: Any = None) -> Array:
        """`probabilities`, at each task's slot of a slate."""
        return self.policy.rankings(self.belief, self._offer(arms, items)).slot_chances(slots, available)

    def choose(
        self,
        arms: ArrayLike | Ball,
        available: Any = None,
        items: Any = None,
        *,
        tasks: ArrayLike | None = None,
        pending: Any = None,
        pending_items: Any = None,
    ) -> Any:
        """Each task's arm (M,) among `arms` (M, K, d), within `available` (M, K); or on a `Ball`, its vector (M, d)."""
        if tasks is not None:
            return self._of(tasks).choose(arms, available, items, pending=pending, pending_items=pending_items)
        if pending is not None:
            return self._expecting(pending, pending_items).choose(arms, available, items)
        if isinstance(arms, Ball):
            return self._actions(arms)
        offer = self._offer(arms, items)
        if available is None:
            return best_of(self._score(offer), self.rng)
        scores = self.policy.score_available(self.belief, nonempty(offer), availability(available, offer), self.rng)
        return best_of(scores, self.rng)

    def choose_list(
        self,
        arms: ArrayLike,
        slots: int,
        available: Any = None,
        items: Any = None,
        feedback: str | None = None,
        *,
        tasks: ArrayLike | None = None,
        pending: Any = None,
        pending_items: Any = None,
    ) -> Indices:
        """Each task's list of distinct arms, (M, slots); see `Agent.choose_list`."""
        if tasks is not None:
            return self._of(tasks).choose_list(
                arms, slots, available, items, feedback, pending=pending, pending_items=pending_items
            )
        if pending is not None:
            return self._expecting(pending, pending_items, feedback).choose_list(
                arms, slots, available, items, feedback
            )
        return self._lists(self._offer(arms, items), available, slots, feedback)

    def update_choice(
        self, arms: ArrayLike, positions: ArrayLike, items: Any = None, *, tasks: ArrayLike | None = None
    ) -> None:
        """Learn which of its `arms` (M, k, d) each task took, (M,). Where the prior allows it, −1 is none of them."""
        if tasks is not None:
            (some := self._of(tasks)).update_choice(arms, positions, items)
            self.belief.put(np.asarray(tasks), some.belief)
            return
        slates, taken, least = self._offer(arms, items), np.asarray(positions), -int(self._has_none)
        size = slates.features.shape[1]
        if (
            taken.shape != (self._n_tasks,)
            or taken.dtype.kind not in "iu"
            or taken.min() < least
            or taken.max() >= size
        ):
            raise ValueError(f"positions must be {self._n_tasks} whole numbers from {least} to {size - 1}")
        self._learn_choices(slates, taken)

    def update(
        self,
        features: ArrayLike,
        rewards: ArrayLike,
        items: Any = None,
        slot: int = 0,
        *,
        tasks: ArrayLike | None = None,
    ) -> None:
        """Learn from one row for each task: `features` (M, d) and `rewards` (M,), at this `slot` of their lists."""
        self._check_learns()
        if tasks is not None:
            (some := self._of(tasks)).update(features, rewards, items, slot)
            self.belief.put(np.asarray(tasks), some.belief)
            return
        played = self._read("features", features, self._n_tasks, self._dim, items=items)
        played.slot = slot
        self.belief.update(played, checked_rewards(self.prior, "rewards", rewards, self._n_tasks))

    def update_history(
        self, features: ArrayLike, rewards: ArrayLike, items: Any = None, *, tasks: ArrayLike | None = None
    ) -> None:
        """Learn from n rows of each task, oldest first: (M, n, d) and (M, n)."""
        self._check_learns()
        if tasks is not None:
            (some := self._of(tasks)).update_history(features, rewards, items)
            self.belief.put(np.asarray(tasks), some.belief)
            return
        rows = self._read("features", features, self._n_tasks, "n", self._dim, items=items)
        self.belief.observe_history(rows, checked_rewards(self.prior, "rewards", rewards, *rows.features.shape[:2]))

    def update_implicit(self, features: ArrayLike, items: Any = None) -> None:
        """Learn n items that its one task chose by itself, (n, d)."""
        self._check_learns()
        self.belief.observe_implicit(self._read("features", features, "n", self._dim, items=items)[None])

    def learn_events(self, features: Array, rewards: Array | None, numbers: Indices) -> None:
        """For `recommend`: `update_history`, or without rewards `update_implicit`, by the items' numbers."""
        if rewards is None:
            self.belief.observe_implicit(self._arms(features, numbers))
        else:
            self.belief.observe_history(self._arms(features, numbers), rewards)

    def learn_slate(self, features: Array, taken: Array) -> None:
        """For `recommend`: one task's slate, in which any arm that was `taken` has a 1."""
        self._learn_choices(self._arms(features[None]), np.array([taken.argmax() if taken.any() else -1]))

    def predict_items(self, catalogue: CatalogueArms, positions: Indices) -> Array:
        """For `recommend`: `predict`, by positions (M, K) among the prior's items."""
        arms = catalogue.through(self.belief.expansion).at(positions)
        if not self._is_of_choices or positions.min(initial=0) >= 0:
            return self._predict(arms)
        chances = np.zeros(positions.shape)  # A short list ends with −1, which must take no share of the chances.
        for task, is_listed in enumerate(positions >= 0):
            if is_listed.any():
                own = self.belief.subset(np.array([task])), arms[task, is_listed][None]
                chances[task, is_listed] = Chances.of(*own, has_none=self._has_none).mean[0]
        return chances
