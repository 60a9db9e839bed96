"""Slates: several arms at once, with each slot's marginal propensity.

A policy draws one set of scores, and fills the slots from the highest down. It draws among finitely many such sets, so
the chance that a slot has an arm is an exact sum:

    P(slot j has arm i) = Σ_s P(s)·[i's score under s is the j-th highest]/(the arms that tie with it)
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.policies.ties import TIE, top_of


class Rankings(NamedTuple):
    """For each of M tasks: S sets of `scores` (M, S, K), and the `chances` (M, S) that each is the one drawn."""

    scores: Array
    chances: Array

    @classmethod
    def certain(cls, scores: Array) -> "Rankings":
        return cls(scores[:, None], np.ones((len(scores), 1)))

    def with_uniform(self, chance: float) -> "Rankings":
        """With one more, in which all arms tie."""
        scores = np.pad(self.scores, [(0, 0), (0, 1), (0, 0)])
        return Rankings(scores, np.pad((1 - chance) * self.chances, [(0, 0), (0, 1)], constant_values=chance))

    def slot_chances(self, slots: Indices, available: Mask | None = None) -> Array:
        """The chance (M, K) of each arm at each task's slot, which counts from 0."""
        scores = self.scores if available is None else np.where(available[:, None], self.scores, -np.inf)
        ascending = np.sort(scores) if slots.any() else scores.max(axis=2, keepdims=True)
        there = np.take_along_axis(ascending, -1 - slots[:, None, None], axis=2)
        tied = np.abs(scores - there) <= TIE * np.abs(there)
        return np.asarray(np.vecmat(self.chances / tied.sum(axis=2), tied))

    def slate(self, k: int, rng: np.random.Generator) -> tuple[Indices, Array]:
        """For one task: k positions, and their propensities."""
        (scores,), (chances,) = self
        positions = top_of(scores[rng.choice(len(chances), p=chances)], k, rng)
        propensities = [self.slot_chances(np.array([slot]))[0, at] for slot, at in enumerate(positions)]
        return positions, np.minimum(propensities, 1.0)
