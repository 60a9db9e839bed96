"""y = η + noise·ε, for a standard normal ε."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from banditmeta._support.checks import Array, Mask, as_array
from banditmeta.data.scales import scale_of
from banditmeta.model.likelihoods.interface import Likelihood, Site
from banditmeta.model.likelihoods.quadrature import FINE, Nodes, Tilt


def log_normal(error: Array, variance: Array | float) -> Array:
    """log N(error; 0, variance)."""
    return np.asarray(-0.5 * (error * error / variance + np.log(2 * np.pi * variance)))


@dataclass(frozen=True)
class Normal(Likelihood):
    """On a scale such as stars, its two `ends` bound the rewards and the predictions."""

    ends: tuple[float, float] | None = None

    name = "gaussian"
    is_linear = True
    is_conjugate = True

    def __post_init__(self) -> None:
        if self.ends is not None:
            object.__setattr__(self, "ends", tuple(sorted(as_array("ends", self.ends, 2).tolist())))

    @classmethod
    def for_rewards(cls, y: Array) -> Self:
        scale = scale_of(y)
        return cls(None if scale is None else (scale[0], scale[-1]))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.ends or (-np.inf, np.inf)

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        return log_normal(y - eta, noise**2)

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, eta: Array, noise: float) -> Array:
        return np.full_like(eta, noise**2)

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        return eta + noise * normals

    def describe(self) -> str:
        if self.ends:
            return f"on a scale from {self.ends[0]:g} to {self.ends[1]:g}, where predictions stay, with normal noise"
        return "numbers with normal noise"

    def admits(self, y: Array) -> Mask:
        return np.ones(len(y), dtype=bool)

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        location = float(y.mean()) * centred
        return location, float(np.sqrt(np.mean((y - location) ** 2))) or 1.0

    def tilt(self, y: Array, mean: Array, variance: Array, noise: float, nodes: Nodes = FINE) -> Tilt:
        total = variance + noise**2
        return Tilt((y - mean) / total, 1 / total, log_normal(y - mean, total))

    def site(self, y: Array, mean: Array, variance: Array, noise: float) -> Site:
        return Site(np.ones(len(y)), y)
