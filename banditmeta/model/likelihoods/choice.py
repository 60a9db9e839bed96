"""Choices: of a slate of arms, a task takes arm i with the chance p_i = e^η_i / Σ_j e^η_j (the multinomial logit).

Only differences within a slate count, so a slate of k arms is k − 1 differences d = Dη from its last arm. Where none
may be taken, "none" is one more arm with η = 0, and d is η itself.

A slate's *site* is the Gaussian factor exp(hᵀd − dᵀΛd/2) that stands in for its likelihood. It has the slope and the
curvature that the log-likelihood has on average under the posterior d ~ N(m, V):

    Λ = E[diag p − ppᵀ]        h = Λm + y − E p

That posterior is the Gaussian nearest to the true one (Opper and Archambeau 2009). As V goes to zero, the site is
Newton's step for the conditional logit.
"""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.model.likelihoods.bernoulli import Bernoulli

#: The points over which a site averages; and the steps toward a new slate's site, with the share that each goes.
POINTS, STEPS, STEP = 64, 8, 0.7
#: Keeps a covariance or a curvature positive, relative to 1 plus its size.
JITTER = 1e-10


@dataclass(frozen=True)
class Choice(Bernoulli):
    """A lone row is a slate of one arm beside "none", and so a click.

    An arm has no expected reward of its own. What stands for it is its utility, η plus Gumbel noise, since to take the
    arm with the highest utility is to choose by these chances.
    """

    may_take_none: bool = False

    name = "choice"

    def __post_init__(self) -> None:
        if not isinstance(self.may_take_none, bool):
            raise ValueError(f"may_take_none must be true or false, not {self.may_take_none!r}")

    @classmethod
    def is_usual_for(cls, y: Array) -> bool:
        return False

    @classmethod
    def is_worth_trying(cls, y: Array) -> bool:
        return False

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, eta: Array, noise: float) -> Array:
        return np.full_like(eta, np.pi**2 / 6)

    def expected_reward(self, mean: Array, variance: Array) -> Array:
        return mean

    def location_and_scale(self, y: Array, *, centred: bool) -> tuple[float, float]:
        return float(np.log((y.sum() + 1) / (len(y) + 1))) * (centred and self.may_take_none), 1.0

    def describe(self) -> str:
        return f"{'at most one' if self.may_take_none else 'one'} arm of each slate is taken (multinomial logit)"


def differencing(size: int, *, has_none: bool) -> Array:
    """D, which is (size − 1, size), or the identity beside "none"."""
    return np.eye(size) if has_none else np.eye(size - 1, size) - np.eye(1, size, size - 1)


def softmax(eta: Array, *, has_none: bool) -> Array:
    """Along the axis after the first. NumPy is several times slower along a short last one."""
    top = eta.max(axis=1, keepdims=True, initial=0 if has_none else -np.inf)
    odds = np.exp(eta - top)
    return np.asarray(odds / (odds.sum(axis=1, keepdims=True) + (np.exp(-top) if has_none else 0)))


@lru_cache(maxsize=64)
def normal_points(count: int, dim: int) -> Array:
    """At least so many points (·, dim) that stand for N(0, I): a Latin hypercube, with exact first two moments."""
    half = max(count // 2, 2 * dim)
    quantiles = np.array([NormalDist().inv_cdf((i + 0.5) / (2 * half)) for i in range(half)])
    rng = np.random.default_rng(0)
    z = rng.permuted(np.tile(quantiles[:, None], dim), axis=0) * rng.choice([-1, 1], (half, dim))
    z = np.linalg.solve(np.linalg.cholesky(z.T @ z / half), z.T).T
    return np.vstack([z, -z])


def _root(matrix: Array) -> Array:
    size = 1 + np.einsum("sii->s", matrix)[:, None, None]
    return np.asarray(np.linalg.cholesky(matrix + JITTER * size * np.eye(matrix.shape[-1])))


def _chances_at_points(mean: Array, covariance: Array) -> Array:
    """(S, r, points). The arm with d = 0 has the rest."""
    return softmax(mean[..., None] + _root(covariance) @ normal_points(POINTS, mean.shape[1]).T, has_none=True)


class SlateSite(NamedTuple):
    """Λ (S, r, r) and h (S, r), for S slates of r differences. `taken` (S, r) is always y, less its last under D."""

    precision: Array
    natural_mean: Array

    @classmethod
    def empty(cls, count: int, size: int) -> Self:
        return cls(np.zeros((count, size, size)), np.zeros((count, size)))

    @classmethod
    def under(cls, mean: Array, covariance: Array, taken: Array) -> Self:
        """For the posterior N(mean, covariance)."""
        p = _chances_at_points(mean, covariance)
        expected = p.mean(axis=2)
        precision = expected[..., None] * np.eye(mean.shape[1]) - p @ p.mT / p.shape[2]
        return cls(precision, np.matvec(precision, mean) + taken - expected)

    @classmethod
    def of_new(cls, mean: Array, covariance: Array, taken: Array) -> Self:
        """For the belief N(mean, covariance) before the choice."""
        site = cls.under(mean, covariance, taken)
        for _ in range(STEPS):
            V = np.linalg.solve(np.eye(mean.shape[1]) + covariance @ site.precision, covariance)
            m = mean + np.matvec(V, site.natural_mean - np.matvec(site.precision, mean))
            site = site.toward(cls.under(m, V, taken), STEP)
        return site

    def toward(self, other: Self, share: float) -> Self:
        return type(self)(*(own + share * (aim - own) for own, aim in zip(self, other, strict=True)))

    def less(self, offsets: Array) -> Self:
        """For d less some offsets (S, r)."""
        return self._replace(natural_mean=self.natural_mean - np.matvec(self.precision, offsets))

    def without_noise(self, covariance: Array) -> Self:
        """For d less a normal part with this covariance, which is integrated out."""
        widening = np.eye(covariance.shape[-1]) + self.precision @ covariance
        natural_mean = np.linalg.solve(widening, self.natural_mean[..., None])[..., 0]
        return type(self)(np.linalg.solve(widening, self.precision), natural_mean)

    def rows(self) -> tuple[Array, Array]:
        """U (S, r, r) and z (S, r), such that the site is that of the rows z = Ud + N(0, I)."""
        root = _root(self.precision)
        return root.mT, np.linalg.solve(root, self.natural_mean[..., None])[..., 0]


def log_evidence(mean: Array, covariance: Array, taken: Array) -> Array:
    """log E p of the arm that was taken, (S,), for the belief N(mean, covariance) before the choice."""
    p = _chances_at_points(mean, covariance).mean(axis=2)
    chance = np.where(taken.any(axis=1), np.vecdot(p, taken), 1 - p.sum(axis=1))
    return np.asarray(np.log(np.maximum(chance, np.finfo(float).eps)))
