"""What counts and amounts share: an expected reward μ = unit·e^η, and a dispersion.

In both the score ∂ log p/∂η is proportional to y − μ. So a fit finds the mean even where the law is not quite right,
and a large reward counts in full.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from banditmeta._support.checks import Array, check_number
from banditmeta.model.likelihoods.interface import Likelihood
from banditmeta.model.likelihoods.quadrature import COARSE

#: Beyond this η the link is flat, so that nothing overflows.
FARTHEST = 50
#: The dispersions among which a fit chooses, and in their logarithm the longest step of one sweep.
DISPERSIONS, LONGEST_STEP = (1e-4, 1e6), 2.0
#: The spacing of the differences that tell that step.
SPACING = 0.1
#: In a quick look at a linear fit, one of these shares of the mean reward is added to its predictions, which may be
#: zero.
ADDED_SHARES = np.array([0.1, 0.3, 1, 3])


@dataclass(frozen=True)
class LogLink(Likelihood):
    dispersion: float = 0.5
    unit: float = 1.0

    #: Roughly, the variance grows as μ to this power.
    power: ClassVar[float] = 1.5

    def __post_init__(self) -> None:
        check_number("dispersion", self.dispersion, strict=True)
        check_number("unit", self.unit, strict=True)

    @classmethod
    def for_rewards(cls, y: Array) -> Self:
        """η = 0 is the mean reward, and at first the dispersion explains all of the variance."""
        unit = float(y.mean()) if y.mean() > 0 else 1 / len(y)
        return cls(float(np.clip(y.var() / unit**2, *DISPERSIONS)), unit)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, np.inf

    def mean(self, eta: Array) -> Array:
        return np.asarray(self.unit * np.exp(np.minimum(eta, FARTHEST)))

    def expected_reward(self, mean: Array, variance: Array) -> Array:
        return self.mean(mean + variance / 2)

    def row_weight(self, expected: Array) -> Array:
        """About 1/variance. Rows below the mean reward count alike, since no policy is keen on them."""
        return np.asarray((1 + expected.clip(0) / self.unit) ** -self.power)

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        return 0.0, 1.0

    @abstractmethod
    def log_constant(self, y: Array) -> Array:
        """The part of log p(y | η) that is free of η, and that `log_density` leaves out."""

    def refitted(self, y: Array, mean: Array, variance: Array, noise: float, *, centred: bool = True) -> Self:
        """A step of Newton's method for the dispersion; and unless the features have an intercept, for the unit."""
        unit = self.unit
        if not centred and y.any():
            slopes, curvatures, _ = self.tilt(y, mean, variance, noise, COARSE)
            unit *= float(np.exp(slopes.sum() / max(curvatures.sum(), abs(slopes.sum()) / LONGEST_STEP, 1)))

        def log_evidence(step: float) -> float:
            trial = replace(self, dispersion=self.dispersion * np.exp(step), unit=unit)
            return float(np.sum(trial.tilt(y, mean, variance, noise, COARSE).log_evidence + trial.log_constant(y)))

        below, here, above = map(log_evidence, (-SPACING, 0, SPACING))
        slope = (above - below) / (2 * SPACING)
        curvature = max((2 * here - above - below) / SPACING**2, abs(slope) / LONGEST_STEP, 1)
        dispersion = np.clip(self.dispersion * np.exp(slope / curvature), *DISPERSIONS)
        return replace(self, dispersion=float(dispersion), unit=unit)

    def gain_over_normal(self, y: Array, mean: Array, variance: Array, noise: float) -> float:
        """That of normal errors whose variance grows with the prediction, over errors of one variance."""
        squares = (y - mean) ** 2 / (noise**2 + variance) + np.finfo(float).tiny
        shapes = (ADDED_SHARES[:, None] + mean.clip(0) / self.unit) ** self.power
        gains = np.log(squares.mean() / np.mean(squares / shapes, axis=1)) - np.log(shapes).mean(axis=1)
        return float(len(y) * gains.max() / 2)
