"""Heavy tails: y = η + noise·ε, where ε has Student's t distribution with ν degrees of freedom.

It is a normal whose precision is drawn for each row, so an outlier is a row that drew a very low one:

    y ~ N(η, noise²/u)        u ~ Gamma(ν/2, rate ν/2)

Where the noise is skewed, the typical reward is not the mean one. The t is then centred `skew` below η, so that η is
still the expected reward.
"""

from dataclasses import dataclass
from functools import cache
from math import lgamma

import numpy as np

from banditmeta._support.checks import Array, check_number
from banditmeta.model.likelihoods.interface import Likelihood, Site
from banditmeta.model.likelihoods.normal import log_normal
from banditmeta.model.likelihoods.quadrature import FINE, Nodes, Tilt

#: The values of ν that a fit chooses from.
DEGREES = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0, 20.0)
#: Steps of a fixed-point iteration, for a site's weight or for a scale. Each roughly halves the error.
STEPS = 6
#: A normal's standard deviation, over the median size of its draws.
PER_MEDIAN = 1.4826
#: In standard errors, from where on a skew counts. One wild reward, however wild, shows a skew of one standard error.
CLEAR_SKEW = 3.0


@dataclass(frozen=True)
class StudentT(Likelihood):
    degrees: float = 3.0
    skew: float = 0.0

    name = "student"
    is_linear = True

    def __post_init__(self) -> None:
        check_number("degrees", self.degrees, 0.5)
        check_number("skew", self.skew, -np.inf)

    def log_density(self, y: Array, eta: Array, noise: float) -> Array:
        nu = self.degrees
        constant = lgamma((nu + 1) / 2) - lgamma(nu / 2) - np.log(np.pi * nu * noise**2) / 2
        return np.asarray(constant - (nu + 1) / 2 * np.log1p(((y + self.skew - eta) / noise) ** 2 / nu))

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, eta: Array, noise: float) -> Array:
        """noise²·ν/(ν − 2). That is infinite from ν = 2 down, and of no use to a plug-in, so ν counts as at least 3."""
        nu = max(self.degrees, 3)
        return np.full_like(eta, noise**2 * nu / (nu - 2))

    def draw(self, eta: Array, normals: Array, noise: float) -> Array:
        from scipy.special import ndtr, stdtrit  # Agents do without SciPy.

        return np.asarray(eta - self.skew + noise * stdtrit(self.degrees, ndtr(normals)))

    def describe(self) -> str:
        return (
            f"numbers with heavy tails (Student's t, {self.degrees:g} degrees of freedom), so outliers count for little"
        )

    def objection(self, y: Array) -> str | None:
        """If over ν/(ν + 1) of the rewards are one value, the likelihood grows without bound as the scale falls."""
        if np.mean(y == np.median(y)) <= DEGREES[0] / (DEGREES[0] + 1):
            return None
        return f"most rewards are {np.median(y):g}, so Student's t takes every other one for an outlier"

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        """By medians, which no outlier moves."""
        location = float(np.median(y)) * centred
        sizes = np.abs(y - location)
        return location, PER_MEDIAN * float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0

    def loss(self, error: Array, noise: float) -> Array:
        """In proportion to the log-density. Otherwise one wild reward would decide between any two fits."""
        width2 = self.degrees * noise**2
        return np.asarray(width2 * np.log1p((error + self.skew) ** 2 / width2))

    def tilt(self, y: Array, mean: Array, variance: Array, noise: float, nodes: Nodes = FINE) -> Tilt:
        """Given u the row is Gaussian, with g_u = (y − m)·κ_u and κ_u = 1/(v + noise²/u). Over u's posterior,

            g = E g_u        κ = E κ_u − Var g_u

        So the integral is over u and not over η, where the posterior can have two peaks.
        """
        u, chances = _precisions(self.degrees)
        total = variance[:, None] + noise**2 / u
        error = (y + self.skew - mean)[:, None]
        logs = log_normal(error, total)
        top = logs.max(axis=1)
        posterior = np.exp(logs - top[:, None]) * chances
        mass = posterior.sum(axis=1)
        slopes = error / total
        slope = np.vecdot(posterior, slopes) / mass
        curvature = np.vecdot(posterior, 1 / total - (slopes - slope[:, None]) ** 2) / mass
        return Tilt(slope, curvature, top + np.log(mass))

    def site(self, y: Array, mean: Array, variance: Array, noise: float) -> Site:
        """An outlier's curvature is negative, which no Gaussian row has. So the site is that of variational Bayes:

            the reward itself, with the weight E u = (ν + 1)/(ν + E (y − η)²/noise²)

        The expectation is under the cavity times the site, so the weight is iterated.
        """
        nu = self.degrees
        error2 = ((y + self.skew - mean) / noise) ** 2
        v = variance / noise**2
        weight = (nu + 1) / (nu + error2 / (1 + v))
        for _ in range(STEPS):
            kept = 1 / (1 + v * weight)
            weight = (nu + 1) / (nu + kept**2 * error2 + kept * v)
        return Site(weight, y + self.skew)

    def refitted(self, y: Array, mean: Array, variance: Array, noise: float, *, centred: bool = True) -> "StudentT":
        """The skew is the errors' mean less their centre, in which each has its site's weight."""
        error = y - mean
        centre = np.average(error, weights=self.site(y, mean, variance, noise).weight)
        skew = float(error.mean() - centre)
        doubt = CLEAR_SKEW**2 * float(error.var()) / len(y)
        skew = skew * (1 - (doubt / skew**2) ** 2) if skew**2 > doubt else 0.0
        return StudentT(_likeliest(error - centre, variance / noise**2)[0].degrees, skew)

    def gain_over_normal(self, y: Array, mean: Array, variance: Array, noise: float) -> float:
        return _likeliest(y - mean, variance / noise**2)[1]


def _likeliest(error: Array, share: Array) -> tuple[StudentT, float]:
    """The ν that suits some errors best, and its gain in log-likelihood over a normal, each at its own best scale.

    The cavity's variance, a `share` of the noise's, is taken to widen the scale alone. That leaves the tails a little
    too light. A scale s solves s² = mean(E u·error²).
    """
    z = error / np.sqrt(1 + share)
    squares = z**2 + np.finfo(float).eps * (np.mean(z**2) or 1)
    nu = np.array(DEGREES)[:, None]
    scale2 = np.full_like(nu, np.median(squares))
    for _ in range(2 * STEPS):
        scale2 = np.mean((nu + 1) / (nu + squares / scale2) * squares, axis=1, keepdims=True)
    families = list(map(StudentT, DEGREES))
    scales = np.sqrt(scale2[:, 0])
    logs = [t.log_density(z, np.zeros(1), scale).sum() for t, scale in zip(families, scales, strict=True)]
    return families[int(np.argmax(logs))], float(max(logs) - log_normal(z, squares.mean()).sum())


@cache
def _precisions(degrees: float) -> tuple[Array, Array]:
    """Nodes and weights for u. They are even in t, for log u = √(2/ν)·sinh t: dense near 1, and reaching e^−36."""
    width = np.sqrt(2 / degrees)
    t = np.linspace(np.arcsinh(-36 / width), np.arcsinh(6), 64)
    log_u = width * np.sinh(t)
    density = np.exp(degrees / 2 * (log_u - np.expm1(log_u))) * np.cosh(t)
    density = np.maximum(density, 1e-300)
    return np.exp(log_u), density / density.sum()
