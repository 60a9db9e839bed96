"""Stars: a few ordered values, by cumulative logits (McCullagh 1980). With σ the logistic function,

    P(y ≥ value_k) = σ(η − threshold_k)        E[y | η] = value_0 + Σ_k (value_k − value_{k−1})·σ(η − threshold_k)

So an expected reward never leaves the scale.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, as_array
from banditmeta.data.scales import MOST_VALUES, scale_of
from banditmeta.model.likelihoods.bernoulli import SUREST, logistic, softplus
from banditmeta.model.likelihoods.interface import Likelihood
from banditmeta.model.likelihoods.quadrature import COARSE

#: Keeps the chance of every value above zero.
LEAST_GAP = 1e-4


@dataclass(frozen=True)
class Ordinal(Likelihood):
    """A reward that is not among the `values` counts as the nearest one."""

    values: tuple[float, ...] = (1.0, 2.0, 3.0, 4.0, 5.0)
    thresholds: tuple[float, ...] = (-2.0, -1.25, -0.5, 0.5)

    name = "ordinal"

    def __post_init__(self) -> None:
        for name, size in (("values", "k"), ("thresholds", len(self.values) - 1)):
            numbers = as_array(name, vars(self)[name], size)
            if not len(numbers) or (np.diff(numbers) <= 0).any():
                raise ValueError(f"an ordinal likelihood needs rising {name}, for at least two values")
            object.__setattr__(self, name, tuple(numbers.tolist()))

    @classmethod
    def for_rewards(cls, y: Array) -> Self:
        """At η = 0 each value has its share of the rewards."""
        values = scale_of(y)
        values = np.unique(y) if values is None else values
        if not 2 <= len(values) <= MOST_VALUES:
            raise ValueError(
                f"the ordinal likelihood needs 2 to {MOST_VALUES} values, and the rewards have {len(values)}"
            )
        below = np.bincount(_nearest(values, y)).cumsum()[:-1]
        return cls(tuple(values), tuple(np.log(below / (len(y) - below))))

    @classmethod
    def is_worth_trying(cls, y: Array) -> bool:
        return scale_of(y) is not None

    @property
    def bounds(self) -> tuple[float, float]:
        return self.values[0], self.values[-1]

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        """Between the thresholds a and b, σ(η − a) − σ(η − b) = σ(η − a)·σ(b − η)·(1 − e^(a − b))."""
        a, b = self._edges(_nearest(np.array(self.values), y))
        return np.asarray(np.log(-np.expm1(a - b)) - softplus(a - eta) - softplus(eta - b))

    def mean(self, eta: Array) -> Array:
        return self._average(np.array(self.values), eta)

    def variance(self, eta: Array, noise: float) -> Array:
        heights = np.array(self.values) - self.values[0]
        return np.maximum(self._average(heights**2, eta) - self._average(heights, eta) ** 2, 0)

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        from scipy.special import logit, ndtr  # Agents do without SciPy.

        return np.asarray(np.array(self.values)[np.searchsorted(self.thresholds, eta + logit(ndtr(normals)))])

    def describe(self) -> str:
        low, high = self.bounds
        return (
            f"{len(self.values)} ordered values from {low:g} to {high:g} (ordinal), and predictions stay on that scale"
        )

    def admits(self, y: Array) -> Mask:
        return np.ones(len(y), dtype=bool)

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        return 0.0, 1.0

    def refitted(self, y: Array, mean: Array, variance: Array, noise: float, *, centred: bool = True) -> Self:
        """One step of Fisher scoring on the rows' evidence, with the outer product of their scores as information.

        One more row of each value, at the average cavity, keeps the thresholds apart.
        """
        levels = np.append(_nearest(np.array(self.values), y), range(len(self.values)))
        mean, variance = (np.append(part, [part.mean()] * len(self.values)) for part in (mean, variance))
        eta = mean[:, None] + np.sqrt(variance)[:, None] * COARSE.z
        lower, upper = (logistic(eta - edge[:, None]) for edge in self._edges(levels))
        evidence = (lower - upper) @ COARSE.weights + np.exp(-SUREST)
        scores = np.zeros((len(levels), len(self.values) + 1))
        scores[np.arange(len(levels)), levels] = -(lower * (1 - lower)) @ COARSE.weights / evidence
        scores[np.arange(len(levels)), levels + 1] = (upper * (1 - upper)) @ COARSE.weights / evidence
        scores = scores[:, 1:-1]
        step = np.linalg.lstsq(scores.T @ scores, scores.sum(axis=0))[0]
        moved = self.thresholds + step - centred * step.mean()
        gaps = np.maximum(np.diff(moved), np.maximum(np.diff(self.thresholds) / 2, LEAST_GAP))
        return replace(self, thresholds=tuple(np.append(moved[0], gaps).cumsum()))

    def gain_over_normal(self, y: Array, mean: Array, variance: Array, noise: float) -> float:
        """That of a cubic in the predictions, kept on the scale, over those themselves.

        Where the features have no intercept, the predictions miss even the mean, which the thresholds would fit.
        """
        y, mean = y.clip(*self.bounds), mean.clip(*self.bounds)
        powers = np.vander((mean - mean.mean()) / (mean.std() or 1), 4)
        before, after = (np.sum((y - own) ** 2) + LEAST_GAP for own in (mean, powers @ np.linalg.lstsq(powers, y)[0]))
        return float(len(y) * np.log(before / after) / 2)

    def _edges(self, levels: Indices) -> tuple[Array, Array]:
        """The thresholds below and above the values at these positions."""
        edges = np.array([-np.inf, *self.thresholds, np.inf])
        return edges[levels], edges[levels + 1]

    def _average(self, heights: Array, eta: Array) -> Array:
        """Of a function with these `heights` at the values. One exponential serves all thresholds."""
        odds = np.exp(-np.clip(eta, self.thresholds[0] - SUREST, self.thresholds[-1] + SUREST))
        total = np.full(np.shape(eta), heights[0])
        for rise, at_threshold in zip(np.diff(heights).tolist(), np.exp(self.thresholds).tolist(), strict=True):
            total += rise / (1 + odds * at_threshold)
        return total


def _nearest(values: Array, y: Array) -> Indices:
    return np.searchsorted((values[1:] + values[:-1]) / 2, y)
