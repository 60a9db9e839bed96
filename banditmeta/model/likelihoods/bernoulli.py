"""Clicks: y is 1 with the chance σ(η) = 1/(1 + e^−η), and otherwise 0."""

from dataclasses import dataclass

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.model.likelihoods.interface import Likelihood

#: Beyond these log-odds, a chance would round to 1.
SUREST = 35


def logistic(eta: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.minimum(np.maximum(eta, -SUREST), SUREST))))


def softplus(eta: Array) -> Array:
    """log(1 + e^η), written so that nothing overflows or underflows. `logaddexp` takes three times as long."""
    return np.asarray(np.maximum(eta, 0) + np.log(1 + np.exp(-np.minimum(np.abs(eta), 40))))


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """An agent also takes a reward between 0 and 1, as that share of a click."""

    name = "bernoulli"
    rewards = "0 and 1"
    is_exhaustive = True

    @classmethod
    def is_usual_for(cls, y: Array) -> bool:
        return bool(cls().admits(y).all())

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        return y * eta - softplus(eta)

    def mean(self, eta: Array) -> Array:
        return logistic(eta)

    def variance(self, eta: Array, noise: float) -> Array:
        return self.mean(eta) * self.mean(-eta)

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        from scipy.special import ndtr  # Agents do without SciPy.

        return np.asarray(ndtr(normals) < self.mean(eta), dtype=float)

    def describe(self) -> str:
        return "0 or 1, so predictions are probabilities (logistic)"

    def admits(self, y: Array) -> Mask:
        return np.asarray((y == 0) | (y == 1))
