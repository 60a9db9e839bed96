"""Counts: y is negative binomial, with the mean μ and the variance μ + dispersion·μ²."""

from dataclasses import dataclass

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.model.likelihoods.bernoulli import softplus
from banditmeta.model.likelihoods.log_link import LogLink


@dataclass(frozen=True)
class Count(LogLink):
    name = "count"
    rewards = "whole numbers from 0"

    @classmethod
    def is_worth_trying(cls, y: Array) -> bool:
        """Whole numbers that never differ by one are prices."""
        return bool(super().is_worth_trying(y) and (np.diff(np.unique(y)) == 1).any())

    @classmethod
    def is_usual_for(cls, y: Array) -> bool:
        """Most are zero, and no other is more common than 1."""
        if np.median(y) or not cls.is_worth_trying(y):
            return False
        values, counts = np.unique(y[y > 0], return_counts=True)
        return bool(values[counts.argmax()] == 1)

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        """With r = 1/dispersion and s = log(μ/r), it is y·s − (y + r)·log(1 + e^s), less `log_constant`."""
        s = eta + np.log(self.unit * self.dispersion)
        return np.asarray(y * s - (y + 1 / self.dispersion) * softplus(s))

    def log_constant(self, y: Array) -> Array:
        from scipy.special import gammaln  # Agents do without SciPy.

        r = 1 / self.dispersion
        return np.asarray(gammaln(y + r) - gammaln(r) - gammaln(y + 1))

    def variance(self, eta: Array, noise: float) -> Array:
        return self.mean(eta) * (1 + self.dispersion * self.mean(eta))

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        from scipy.special import ndtr
        from scipy.stats import nbinom

        return np.asarray(nbinom.ppf(ndtr(normals), 1 / self.dispersion, 1 / (1 + self.dispersion * self.mean(eta))))

    def describe(self) -> str:
        return "counts (negative binomial), on which the features act as factors"

    def admits(self, y: Array) -> Mask:
        return np.asarray((y >= 0) & (y == np.round(y)))
