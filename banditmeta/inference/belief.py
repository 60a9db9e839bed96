"""What an agent needs of a belief. `Posterior`, `Mixture` and `LeastSquares` are such."""

from typing import Protocol, Self

from banditmeta._support.checks import (
    Array,
    Indices,
)
from banditmeta.inference.arms import Arms
from banditmeta.inference.random_effects import ItemStatistics
from banditmeta.model.basis import BasisExpansion


class Belief(Protocol):
    """What the agents of M tasks have learnt so far."""

    @property
    def expansion(self) -> BasisExpansion | None:
        """The map whose features it takes, if any."""

    @property
    def weights(self) -> Array:
        """The estimates of w, (M, d)."""

    def update(self, arms: Arms, rewards: Array) -> object:
        """Take in one row for each task."""

    def observe_history(self, arms: Arms, rewards: Array) -> object:
        """Take in n rows of each task."""

    def observe_implicit(self, arms: Arms) -> object:
        """Take in n items that each task chose by itself."""

    def observe_choice(self, arms: Arms, taken: Array, *, has_none: bool) -> object:
        """Take in a slate for each task. `taken` (M, k) has a 1 for the arm that was, unless that was "none"."""

    def predict(self, arms: Arms) -> Array:
        """The expected rewards (M, K)."""

    def interval(self, arms: Arms, level: float) -> Array:
        """Where those lie with the chance `level`, (M, K, 2)."""

    def item_statistics(self) -> list[ItemStatistics]:
        """What it remembers of single items, if it has random effects."""

    def personalise(self, profiles: Array) -> None:
        """Before any row, move each task's mean to that of its profile, (M, p)."""

    def subset(self, tasks: Indices) -> Self:
        """That of some tasks."""

    def put(self, tasks: Indices, subset: Self) -> None:
        """Take back what a subset has learnt."""

    def state(self) -> dict[str, Array]:
        """The arrays that change, themselves and not copies: an agent is saved and restored through them."""
