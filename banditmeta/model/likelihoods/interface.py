"""What a family of likelihoods must say, and all that follows from it.

A fit uses the terms of expectation propagation. A row's *site* is the Gaussian row that stands in for it, and its
*cavity* is the belief about its η without it. `noise` is always a standard deviation.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.data.scales import scale_of
from banditmeta.model.likelihoods import quadrature
from banditmeta.model.likelihoods.quadrature import COARSE, FINE, Nodes, Tilt

#: A site's least curvature, over 1 + v for a cavity of the variance v. At zero its mean would be infinite.
LEAST_CURVATURE = 1e-7
#: The values of η among which the link is inverted. Beyond them a logistic or an exponential has no digits left.
_ETAS = np.linspace(-30, 30, 601)
#: Steps toward the mean of η at which a reward has some expectation.
_STEPS = 12


class Site(NamedTuple):
    """The Gaussian row that stands in for a reward: it says that η is `mean`, with the variance noise²/`weight`."""

    weight: Array
    mean: Array


class Line(NamedTuple):
    """The best linear fit y ≈ `expected` + `slope`·(η − E η), and the variance `noise2` that it leaves."""

    expected: Array
    slope: Array
    noise2: Array


@dataclass(frozen=True)
class Likelihood(ABC):
    """p(y | η), with the family's own parameters as fields. They are saved with a prior, so they are JSON values.

    A family defines `name` and the abstract methods. Beliefs and fits need only `tilt`, `site` and `expected_reward`,
    which follow by quadrature; a family overrides those that it can do better.

    Attributes
    ----------
    is_linear
        η is the expected reward itself, and `noise` is the scale of what is added to it. Any other family ignores
        `noise`, and its sites are for a noise of 1.
    is_conjugate
        A row is its own site, whatever the belief.
    is_exhaustive
        Every law of the rewards that it `admits` is in the family, so no other can be better for them.
    """

    name: ClassVar[str]
    #: For messages: the rewards that it admits.
    rewards: ClassVar[str] = "any numbers"
    is_linear: ClassVar[bool] = False
    is_conjugate: ClassVar[bool] = False
    is_exhaustive: ClassVar[bool] = False

    @classmethod
    def for_rewards(cls, y: Array) -> Self:
        """Where a fit of these rewards starts."""
        return cls()

    @classmethod
    def is_usual_for(cls, y: Array) -> bool:
        """Whether such rewards start with this family and not with the normal, so that any other must beat it."""
        return False

    @classmethod
    def is_worth_trying(cls, y: Array) -> bool:
        """Whether it may challenge another family on these rewards. Without a ceiling it cannot keep to a scale."""
        family = cls()
        return bool(family.admits(y).all() and not family.objection(y) and scale_of(y) is None)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest reward."""
        return -np.inf, np.inf

    @abstractmethod
    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        """log p(y | η), broadcast. A term that is free of η may be left out."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """E[y | η], which must rise with η: the inverse of the link."""

    @abstractmethod
    def variance(self, eta: Array, noise: float) -> Array:
        """Var[y | η], for the model's summary as one Gaussian."""

    @abstractmethod
    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        """A reward for each η, from one standard normal number, so that methods can share their noise."""

    def describe(self) -> str:
        return self.name

    def admits(self, y: Array) -> Mask:
        """Which rewards it can be fitted to."""
        return (self.bounds[0] <= y) & (y <= self.bounds[1])

    def objection(self, y: Array) -> str | None:
        """Why it would mislead on these rewards, though it admits them."""
        return None

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        """Where a fit expects η, and the size of its deviations. Unless the features allow it to be `centred`, at 0."""
        usual = y.mean() + (self.mean(np.zeros(1))[0] - y.mean()) / (len(y) + 1)  # With one more row, at η = 0.
        return float(self.link(usual)) * centred, 1.0

    def link(self, expected: Array | float) -> Array:
        """The η at which a reward has this mean."""
        return np.asarray(np.interp(expected, self.mean(_ETAS), _ETAS))

    def refitted(self, y: Array, mean: Array, variance: Array, noise: float, *, centred: bool = True) -> Self:
        """With the parameters of its own that suit rows whose cavities are N(mean, variance).

        If the features are `centred`, a constant among them is the intercept, and these parameters must leave it alone.
        """
        return self

    def gain_over_normal(self, y: Array, mean: Array, variance: Array, noise: float) -> float:
        """Roughly what log-likelihood it would add to a Gaussian fit with these cavities; infinite if unknown."""
        return np.inf

    def loss(self, error: Array, noise: float) -> Array:
        """What it costs to miss a reward by this `error`: the square, unless the family takes it for an outlier."""
        return error**2

    def row_weight(self, expected: Array) -> Array:
        """How much the loss of a row with this expected reward counts: less, where rewards scatter more widely."""
        return np.ones_like(expected)

    def expected_reward(self, mean: Array, variance: Array) -> Array:
        """E y for η ~ N(mean, variance)."""
        return mean if self.is_linear else quadrature.expectation(self.mean, mean, variance)

    def mean_of_eta(self, expected: Array, variance: Array, start: Array) -> Array:
        """The inverse of `expected_reward`, by steps from a `start`."""
        mean, wanted = start, self.link(expected)
        for _ in range(_STEPS):
            mean = mean + wanted - self.link(self.expected_reward(mean, variance))
        return mean

    def linearised(self, mean: Array, variance: Array, noise: float, nodes: Nodes = FINE) -> Line:
        """For η ~ N(mean, variance), each (n,). The slope is Cov(y, η)/Var η."""
        if self.is_linear:
            return Line(mean, np.ones_like(mean), np.full_like(mean, noise**2))
        deviation = np.sqrt(np.maximum(variance, quadrature.LEAST_VARIANCE))
        eta = mean[:, None] + deviation[:, None] * nodes.z
        rewards = self.mean(eta)
        expected, covariance = nodes.powers[:2] @ rewards.T
        left = self.variance(eta, noise) + (rewards - expected[:, None] - covariance[:, None] * nodes.z) ** 2
        least = np.finfo(float).eps
        return Line(expected, np.maximum(covariance / deviation, least), np.maximum(left @ nodes.weights, least))

    def tilt(self, y: Array, mean: Array, variance: Array, noise: float, nodes: Nodes = FINE) -> Tilt:
        """What each reward does to its belief η ~ N(mean, variance). All are (n,)."""
        return quadrature.tilt(partial(self.log_density, noise=noise), y, mean, variance, nodes)

    def site(self, y: Array, mean: Array, variance: Array, noise: float) -> Site:
        """The Gaussian row with the same tilt (expectation propagation; Minka 2001).

        A row z with the variance s² has g = (z − m)/(v + s²) and κ = 1/(v + s²). So 1/s² = κ/(1 − κv) and z = m + g/κ.
        """
        slope, curvature, _ = self.tilt(y, mean, variance, noise, COARSE)
        precision = 1 / np.maximum(variance, quadrature.LEAST_VARIANCE)
        curvature = np.clip(curvature, LEAST_CURVATURE / (1 + variance), (1 - LEAST_CURVATURE) * precision)
        return Site(noise**2 * curvature / (1 - curvature * variance), mean + slope / curvature)
