"""The agent of many tasks that play in step."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import (
    Array,
    Indices,
    Mask,
    as_array,
)
from banditmeta.inference.arms import Arms
from banditmeta.inference.ball import Ball
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.core import AgentCore, availability, nonempty
from banditmeta.policies.requests import checked_rewards
from banditmeta.policies.ties import best_of


class BatchAgent(AgentCore):
    """Plays M tasks in step. The tasks share nothing but their prior."""

    @property
    def weights(self) -> Array:
        """The current estimates of w, (M, d). Under a basis expansion, those of its linear part."""
        return self.belief.weights[:, : self._dim]

    def _offer(self, arms: ArrayLike) -> Arms:
        return self._arms(as_array("arms", arms, self._n_tasks, "K", self._dim))

    def scores(self, arms: ArrayLike) -> Array:
        """The policy's scores (M, K) for `arms` (M, K, d). A randomised policy draws afresh."""
        return self._score(self._offer(arms))

    def predict(self, arms: ArrayLike) -> Array:
        """The expected rewards (M, K) of `arms` (M, K, d)."""
        return self._predict(self._offer(arms))

    def interval(self, arms: ArrayLike, level: float = 0.9) -> Array:
        """Where they lie with the chance `level`, (M, K, 2)."""
        return self._interval(self._offer(arms), level)

    def probabilities(self, arms: ArrayLike, available: ArrayLike | None = None) -> Array:
        """The chance (M, K) that `choose` returns each of `arms` (M, K, d)."""
        offer = nonempty(self._offer(arms))
        return self.policy.choice_probabilities(self.belief, offer, availability(available, offer))

    def choose(self, arms: ArrayLike | Ball, available: ArrayLike | None = None) -> Any:
        """Each task's arm (M,) among `arms` (M, K, d), within `available` (M, K); or on a `Ball`, its vector (M, d)."""
        if isinstance(arms, Ball):
            return self._actions(arms)
        offer = self._offer(arms)
        if available is None:
            return best_of(self._score(offer), self.rng)
        return best_of(np.where(availability(available, offer), self._score(offer), -np.inf), self.rng)

    def update(self, features: ArrayLike, rewards: ArrayLike) -> None:
        """Learn from one row for each task: `features` (M, d) and `rewards` (M,)."""
        self._check_learns()
        played = self._read("features", features, self._n_tasks, self._dim)
        self.belief.update(played, checked_rewards(self.prior, "rewards", rewards, self._n_tasks))

    def slot_probabilities(self, arms: Array, available: Mask | None, slots: Indices) -> Array:
        """For evaluation: `probabilities`, at each task's slot of a slate."""
        return self.policy.rankings(self.belief, self._offer(arms)).slot_chances(slots, available)

    def learn_implicit(self, features: Array, items: Indices | None = None) -> None:
        """n items that its one task chose by itself, (n, d), with their numbers if those are known."""
        self.belief.observe_implicit(self._arms(features, items))

    def predict_items(self, catalogue: CatalogueArms, positions: Indices) -> Array:
        """`predict`, by positions (M, K) among the prior's items."""
        return self._predict(catalogue.through(self.belief.expansion).at(positions))

    def unclipped_predictions(self, arms: Array) -> Array:
        """For the simulator: `predict`, in which arms beyond the end of a scale keep their order."""
        return self.belief.predict(self._offer(arms))

    def replay(self, features: Array, rewards: Array, items: Indices | None = None) -> None:
        """n rows of each task, (M, n, d) and (M, n), with their items' numbers if those are known."""
        self.belief.observe_history(self._arms(features, items), rewards)
