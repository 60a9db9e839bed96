"""What a world offers in a round, and what a method sees of it."""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices

OFFERS = ("fresh", "fixed", "fixed with context", "item ids")
FEATURES = ("standard", "correlated", "mixed units")
#: The items of a catalogue, for each arm of a round.
ITEMS_PER_ARM = 10


class Offer(NamedTuple):
    """For m tasks: the arms' true features (m, K, d), each of size one; and their `items` (m, K), unless fresh."""

    latent: Array
    items: Indices | None


class ArmSource:
    """Turns standard normal draws into offers."""

    def __init__(self, kind: str, features: str, arms: int, d: int, rng: np.random.Generator) -> None:
        self.kind = kind
        self.arms = arms
        self.d = d
        #: Correlated features have most of their variance in a few directions.
        self.mixing: Array | None = None
        if features == "correlated":
            mixing = rng.standard_normal((d, d)) / np.arange(1, d + 1)[:, None] ** 0.75
            self.mixing = mixing / np.linalg.norm(mixing, axis=0)
        mixed = features == "mixed units"
        self.unit = 10 ** rng.uniform(-2, 2, d) if mixed else np.ones(d)
        self.origin = self.unit * rng.uniform(0, 5, d) * mixed
        self.catalogue = self._features(rng.standard_normal((arms * (ITEMS_PER_ARM if kind == "item ids" else 1), d)))

    @property
    def draws(self) -> int:
        """How many numbers one task's offer takes."""
        return {"fresh": self.arms * self.d, "item ids": len(self.catalogue)}.get(self.kind, 1)

    def _features(self, normals: Array) -> Array:
        return normals if self.mixing is None else normals @ self.mixing

    def offer(self, normals: Array) -> Offer:
        """From (m, draws) numbers."""
        m = len(normals)
        if self.kind == "fresh":
            return Offer(self._features(normals.reshape(m, self.arms, self.d)), None)
        items = np.tile(np.arange(self.arms), (m, 1))
        if self.kind == "item ids":  # The r-th item is offered about 1/r as often as the first.
            items = np.argsort(np.log(np.arange(1, self.draws + 1)) + 1.3 * normals, axis=1)[:, : self.arms]
        latent = self.catalogue[items]
        if self.kind == "fixed with context":
            latent[:, :, -1] = normals
        return Offer(latent, items)

    def columns(self, latent: Array) -> Array:
        """A constant, and then the features in their own units."""
        return np.insert(self.origin + self.unit * latent, 0, 1.0, axis=-1)
