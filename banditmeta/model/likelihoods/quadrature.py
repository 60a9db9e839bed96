"""What one row does to a Gaussian belief about η, by numerical integration."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from banditmeta._support.checks import Array, Mask

#: A belief is never taken as surer than this, since its variance is divided by.
LEAST_VARIANCE = 1e-8
#: How often the nodes may move. Each move doubles their width or narrows it fourfold.
MOST_MOVES = 20
#: Expectations that are taken at once, to stay in the cache.
AT_ONCE = 2048


class Tilt(NamedTuple):
    """For a belief η ~ N(m, v) and a reward y, with the evidence Z = ∫ p(y | η)·N(η; m, v) dη:

        slope g = ∂ log Z/∂m        curvature κ = −∂² log Z/∂m²

    After the row, η has the mean m + v·g and the variance v − v²·κ.
    """

    slope: Array
    curvature: Array
    log_evidence: Array


class Nodes(NamedTuple):
    """A rule E f(z) ≈ Σ weights·f(z) for a standard normal z.

    It can be trusted for a posterior whose mean is within `reach` of 0, and whose deviation is above `resolution`.
    """

    z: Array
    weights: Array
    reach: float
    resolution: float
    #: The weights times 1, z and z², (3, nodes).
    powers: Array

    @classmethod
    def of(cls, z: Array, weights: Array, reach: float, resolution: float) -> Self:
        """With a mass and a variance of exactly 1, so that a flat likelihood has no curvature."""
        weights = weights / weights.sum()
        z = z / np.sqrt(weights @ z**2)
        return cls(z, weights, reach, resolution, weights * z ** np.arange(3)[:, None])


_EVEN = np.linspace(-6, 6, 73)
#: For agents. Even spacing stays dense enough when a belief is several times wider than the likelihood's curve.
FINE = Nodes.of(_EVEN, np.exp(-(_EVEN**2) / 2), reach=3.0, resolution=0.25)
#: For fits, which visit every row many times. There a row is one of many, and moves its belief little.
COARSE = Nodes.of(*hermegauss(7), reach=1.0, resolution=0.8)


def expectation(f: Callable[[Array], Array], mean: Array, variance: Array, nodes: Nodes = FINE) -> Array:
    """E f(η) for η ~ N(mean, variance), of any shape."""
    if mean.size > AT_ONCE and mean.shape == variance.shape:
        parts = (np.array_split(moment.ravel(), 1 + moment.size // AT_ONCE) for moment in (mean, variance))
        return np.concatenate([expectation(f, m, v, nodes) for m, v in zip(*parts, strict=True)]).reshape(mean.shape)
    return np.asarray(f(mean[..., None] + np.sqrt(variance)[..., None] * nodes.z) @ nodes.weights)


def tilt(log_density: Callable[[Array, Array], Array], y: Array, mean: Array, variance: Array, nodes: Nodes) -> Tilt:
    """For n rows at once, each argument (n,). With η = m + √v·z, the posterior's moments in z give

        g = E z/√v        κ = (1 − Var z)/v

    A row that the `nodes` do not resolve is done again on the fine ones, moved to where its posterior lies.
    """
    deviation = np.sqrt(np.maximum(variance, LEAST_VARIANCE))
    log_z, z_mean, z_variance = _moments(log_density(y, mean + deviation * nodes.z[:, None]), nodes)

    rows = _unresolved(z_mean, z_variance, nodes).nonzero()[0]
    centre: Array | float = 0.0
    width: Array | float = 1.0
    for _ in range(MOST_MOVES):
        if not len(rows):
            break
        # The nodes u stand at z = centre + width·u, and are reweighted by the ratio of the two normal densities.
        u = FINE.z[:, None]
        z = centre + width * u
        logs = log_density(y[rows], mean[rows] + deviation[rows] * z) + (u**2 - z**2) / 2 + np.log(width)
        log_z[rows], u_mean, u_variance = _moments(logs, FINE)
        z_mean[rows] = centre + width * u_mean
        z_variance[rows] = width**2 * u_variance
        again = _unresolved(u_mean, u_variance, FINE)
        rows = rows[again]
        centre = z_mean[rows]
        width = (width * np.where(np.abs(u_mean) > FINE.reach, 2, FINE.resolution))[again]
    return Tilt(z_mean / deviation, (1 - z_variance) / deviation**2, log_z)


def _moments(log_densities: Array, nodes: Nodes) -> tuple[Array, Array, Array]:
    """From log p at each node, (nodes, n): the log of the posterior's mass, and its mean and variance."""
    top = log_densities.max(axis=0)
    mass, first, second = nodes.powers.dot(np.exp(log_densities - top))
    mean = first / mass
    return top + np.log(mass), mean, second / mass - mean**2


def _unresolved(mean: Array, variance: Array, nodes: Nodes) -> Mask:
    return (np.abs(mean) > nodes.reach) | (variance < nodes.resolution**2)
