"""Beliefs about η = xᵀw + δ, where δ ~ N(0, s²) is the task's own part for the arm's item.

δ is never sampled or stored. A task's sites on an item have the total precision Λ, and the weighted means z̄ of their
values and x̄ of their features. With κ = s²Λ/(1 + s²Λ),

    δ | w ~ N(κ·(z̄ − x̄ᵀw), (1 − κ)·s²)        so        η = (x − κx̄)ᵀw + κz̄ + N(0, (1 − κ)·s²)

The arm is thus an ordinary one with other features, an offset and some more variance. That is exact for normal noise.
Here an arm has d + 1 entries: its features, and then its item's number.
"""

from typing import Any, NamedTuple

import numpy as np

from banditmeta._checks import Array, Indices, as_array
from banditmeta.beliefs.gaussian import Posterior
from banditmeta.beliefs.least_squares import LeastSquares
from banditmeta.catalogue import MOST_NUMBER
from banditmeta.model import Component, Model, OwnParts
from banditmeta.prior import Prior


class Conditional(NamedTuple):
    """η | w ~ N(featuresᵀw + offset, variance), for arms (M, K)."""

    features: Array
    offset: Array
    variance: Array


class Tally:
    """(Λ, Λz̄, Λx̄) for each item that each task has met. The first row of `sums` is zeros, for all other items."""

    def __init__(self, own: OwnParts, dim: int) -> None:
        self.own = own
        self.sums = np.zeros((1, 2 + dim))
        #: Each pair of a task and an item as one number, in order; and its row of `sums`. The last key is a sentinel.
        self.keys = np.array([np.iinfo(np.int64).max])
        self.rows = np.zeros(1, dtype=int)

    @property
    def items(self) -> Indices:
        """For one task: the numbers of the items that it has met."""
        return self.keys[:-1]

    def _find(self, arms: Array) -> tuple[Indices, Indices]:
        """The keys and the rows of arms (M, K, d + 1)."""
        keys = 2 * MOST_NUMBER * np.arange(len(arms))[:, None] + arms[..., -1].astype(np.int64)
        at = np.searchsorted(self.keys, keys)
        return keys, self.rows[at] * (self.keys[at] == keys)

    def given_w(self, arms: Array) -> Conditional:
        features = arms[..., :-1]
        variance = self.own.of(arms[..., -1].astype(np.int64))
        offset = np.zeros(variance.shape)
        _, rows = self._find(arms)
        met = rows.nonzero()
        if len(met[0]):
            sums = self.sums[rows[met]]
            variance[met] /= 1 + variance[met] * sums[:, 0]  # This is also κ/Λ.
            offset[met] = variance[met] * sums[:, 1]
            features = features.copy()
            features[met] -= variance[met][:, None] * sums[:, 2:]
        return Conditional(features, offset, variance)

    def are_all_new(self, arms: Array) -> bool:
        """For one task: whether no item among arms (n, d + 1) was met before, or is there twice."""
        return len(np.unique(np.append(self.items, arms[:, -1]))) == len(self.items) + len(arms)

    def add(self, arms: Array, precision: Array, natural_mean: Array) -> None:
        """A site for each of arms (M, K, d + 1), in which no task has an item twice."""
        keys, rows = self._find(arms)
        is_new = rows == 0
        if is_new.any():
            rows[is_new] = len(self.keys) + np.arange(np.count_nonzero(is_new))
            order = np.argsort(keys[is_new])
            at = np.searchsorted(self.keys, keys[is_new][order])
            self.keys = np.insert(self.keys, at, keys[is_new][order])
            self.rows = np.insert(self.rows, at, rows[is_new][order])
            if len(self.sums) < len(self.keys):  # Doubling keeps the copies few.
                self.sums = np.vstack([self.sums, np.zeros((len(self.keys), self.sums.shape[1]))])
        self.sums[rows, 0] += precision
        self.sums[rows, 1] += natural_mean
        self.sums[rows, 2:] += precision[..., None] * arms[..., :-1]

    def document(self) -> dict[str, Any]:
        return {"items": self.items, "sums": self.sums[self.rows[:-1]]}

    def restore(self, body: dict[str, Any]) -> None:
        items = as_array("items", body["items"], "n").astype(np.int64)
        if len(items):
            self.sums = np.vstack([self.sums, as_array("sums", body["sums"], len(items), self.sums.shape[1])])
            self.keys = np.append(np.sort(items), self.keys)
            self.rows = np.append(1 + np.argsort(items), 0)


class ItemPosterior(Posterior):
    """Under drift, a task forgets its rows on an item as fast as it does any others."""

    def __init__(self, prior: Component, model: Model, n_tasks: int, *, explores: bool = False) -> None:
        super().__init__(prior, model, n_tasks, explores=explores)
        assert model.own_parts is not None
        self.tally = Tally(model.own_parts, prior.dim)
        self.noise = prior.noise * model.own_parts.noise_share**0.5

    def tallies(self) -> list[Tally]:
        return [self.tally]

    def moments(self, arms: Array) -> tuple[Array, Array]:
        features, offset, own_variance = self.tally.given_w(arms)
        mean, variance = super().moments(features)
        return mean + offset, variance + own_variance

    def means(self, arms: Array) -> Array:
        features, offset, _ = self.tally.given_w(arms)
        return super().means(features) + offset

    def draws(self, arms: Array, rng: np.random.Generator, scale: float) -> Array:
        features, offset, variance = self.tally.given_w(arms)
        own = scale * np.sqrt(variance) * rng.standard_normal(variance.shape)
        return np.asarray(super().draws(features, rng, scale) + offset + own)

    def loadings(self, arms: Array) -> tuple[Array, Array]:
        features, offset, variance = self.tally.given_w(arms)
        shared, _ = super().loadings(features)
        shared[..., -1] += offset
        return shared, np.sqrt(variance)

    def _prior_variances(self, arms: Array) -> Array:
        return super()._prior_variances(arms[..., :-1]) + self.tally.own.of(arms[..., -1].astype(np.int64))

    def update(self, features: Array, rewards: Array) -> None:
        self.observe(features, rewards)

    def observe(self, features: Array, rewards: Array) -> Array:
        arms = features[:, None]
        x, offset, variance = (own[:, 0] for own in self.tally.given_w(arms))
        evidence, precision, natural_mean = self._match(features, x, rewards, offset, variance)
        self.tally.add(arms, precision[:, None], natural_mean[:, None])
        if self.drift:
            self.tally.sums *= 1 - self.drift**2
        return evidence

    def observe_history(self, features: Array, rewards: Array) -> float:
        """Own parts that no two rows share are only more noise."""
        if not (self.takes_rows_at_once and self.tally.are_all_new(features)):
            return self._one_by_one(features, rewards)
        x, _, variance = (own[0] for own in self.tally.given_w(features[None]))
        precision = np.full((1, len(rewards)), self.noise**-2)
        self.tally.add(features[None], precision, precision * rewards)
        return self._all_at_once(features, x, rewards, np.sqrt(self.noise**2 + variance))


class ItemLeastSquares(LeastSquares):
    """The own parts are those of the prior's summary, in units of reward."""

    def __init__(self, prior: Prior, n_tasks: int) -> None:
        super().__init__(prior, n_tasks)
        own = prior.model.own_parts
        assert own is not None
        self.tally = Tally(own.scaled(prior.model.slope), prior.dim)
        self.precision = np.full((n_tasks, 1), prior.noise**-2 / own.noise_share)

    def tallies(self) -> list[Tally]:
        return [self.tally]

    def predict(self, arms: Array) -> Array:
        features, offset, _ = self.tally.given_w(arms)
        return super().predict(features) + offset

    def variances(self, arms: Array) -> Array:
        features, _, variance = self.tally.given_w(arms)
        return super().variances(features) + variance

    def update(self, features: Array, rewards: Array) -> None:
        x, offset, _ = (own[:, 0] for own in self.tally.given_w(features[:, None]))
        super().update(x, rewards - offset)
        self.tally.add(features[:, None], self.precision, self.precision * rewards[:, None])
