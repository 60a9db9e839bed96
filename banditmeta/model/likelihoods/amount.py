"""Amounts: zero, or a positive sum. Tweedie's law with the power 1.5 (Jørgensen 1987).

In `unit`s, with μ = e^η and φ the dispersion, y is a sum of Poisson(2√μ/φ) purchases, each exponential with the mean
φ√μ/2. Its variance is φ·μ^1.5.
"""

from dataclasses import dataclass

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.scales import scale_of
from banditmeta.model.likelihoods.count import Count
from banditmeta.model.likelihoods.log_link import FARTHEST, LogLink


@dataclass(frozen=True)
class Amount(LogLink):
    dispersion: float = 10.0

    name = "amount"
    rewards = "zero or more"

    @classmethod
    def is_worth_trying(cls, y: Array) -> bool:
        return cls.is_usual_for(y) or bool(super().is_worth_trying(y) and y.any() and not Count.is_worth_trying(y))

    @classmethod
    def is_usual_for(cls, y: Array) -> bool:
        """Most are zero, and they are neither counts nor on a scale."""
        return bool(y.min() == np.median(y) == 0 and y.any() and not Count.is_usual_for(y) and scale_of(y) is None)

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        """−2(√y − √μ)²/(φ√μ), less `log_constant`."""
        root = self._root(eta)
        return np.asarray(-2 / self.dispersion * (np.sqrt(y / self.unit) - root) ** 2 / root)

    def log_constant(self, y: Array) -> Array:
        """For y above zero, log(2·I₁(s)·e^−s/(φ√y)) at s = 4√y/φ, where I₁ is Bessel's function."""
        from scipy.special import i1e  # Agents do without SciPy.

        root = np.sqrt(np.where(y > 0, y / self.unit, 1))
        return np.asarray((y > 0) * np.log(2 * i1e(4 * root / self.dispersion) / (self.dispersion * root * self.unit)))

    def variance(self, eta: Array, noise: float) -> Array:
        return self.dispersion * self.unit**2 * self._root(eta) ** 3

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        """A sum above zero is drawn as the gamma that has its mean and variance."""
        from scipy.special import gammainccinv, ndtr

        paying = -np.expm1(-2 * self._root(eta) / self.dispersion)
        size = self.mean(eta) / paying
        scale = (self.variance(eta, noise) + self.mean(eta) ** 2) / self.mean(eta) - size
        return np.asarray(scale * gammainccinv(size / scale, np.minimum(ndtr(-normals) / paying, 1)))

    def describe(self) -> str:
        return "amounts from zero up (Tweedie), on which the features act as factors; large ones count in full"

    def _root(self, eta: Array) -> Array:
        return np.asarray(np.exp(np.clip(eta, -FARTHEST, FARTHEST) / 2))
