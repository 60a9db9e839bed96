"""Where η lies, under a mixture of normal beliefs."""

from functools import cache
from statistics import NormalDist

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.model.likelihoods import Likelihood

#: Halvings of the range between the components' own quantiles.
STEPS = 30


def reward_interval(
    likelihood: Likelihood, chances: Array, means: Array, variances: Array, noise: float, level: float
) -> Array:
    """`central_interval` of η, as expected rewards."""
    bounds = likelihood.bounds if likelihood.is_linear else (-np.inf, np.inf)
    return likelihood.mean(central_interval(chances, means, variances, noise, level, bounds))


def central_interval(
    chances: Array, means: Array, variances: Array, noise: float, level: float, bounds: tuple[float, float]
) -> Array:
    """(M, K, 2), from C components' chances (C, M), and their means and variances (C, M, K), within `bounds`.

    A belief with no variance along an arm, as a pooled fit's, cannot tell how wrong it is. It gets the `noise`, into
    which its learner put all that it missed.
    """
    deviations = np.where(variances > np.finfo(float).eps * noise**2, np.sqrt(variances), noise)[..., None]
    means = means.clip(*bounds)[..., None]
    tails = np.array([1 - level, 1 + level]) / 2
    quantiles = means + deviations * NormalDist().inv_cdf(tails[0]) * np.array([1, -1])
    low, high = quantiles.min(axis=0), quantiles.max(axis=0)
    for _ in range(STEPS if len(chances) > 1 else 0):
        middle = (low + high) / 2
        below = np.einsum("cm,cmkq->mkq", chances, np.interp((middle - means) / deviations, *_normal_cdf()))
        low = np.where(below < tails, middle, low)
        high = np.where(below < tails, high, middle)
    return np.asarray((low + high) / 2).clip(*bounds)


@cache
def _normal_cdf() -> tuple[Array, Array]:
    """As a table, since agents do without SciPy."""
    z = np.linspace(-8, 8, 3201)
    return z, np.array([NormalDist().cdf(point) for point in z])
