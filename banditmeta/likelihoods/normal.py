"""y = η + noise·ε, for a standard normal ε."""

from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.likelihoods.interface import Likelihood, Site


def log_normal(error: Array, variance: Array | float) -> Array:
    """log N(error; 0, variance)."""
    return np.asarray(-0.5 * (error * error / variance + np.log(2 * np.pi * variance)))


@dataclass(frozen=True)
class Normal(Likelihood):
    name = "gaussian"
    is_linear = True
    is_conjugate = True

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        return log_normal(y - eta, noise**2)

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, eta: Array, noise: float) -> Array:
        return np.full_like(eta, noise**2)

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        return eta + noise * normals

    def describe(self) -> str:
        return "Gaussian"

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        location = float(y.mean()) * centred
        return location, float(np.sqrt(np.mean((y - location) ** 2))) or 1.0

    def site(self, y: Array, mean: Array, variance: Array, noise: float) -> Site:
        return Site(np.ones(len(y)), y)
