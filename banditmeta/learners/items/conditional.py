"""One side of a factorisation given the other: many small regressions that share one learnt prior.

A side is the tasks or the items. Each of its entries has a vector w, and rows with entries of the other side:

    η = offset + xᵀw        y ~ likelihood(η)        w ~ N(intercept + Gᵀcovariates, diag Λ)

The offset and x are the other side's, so they are uncertain too. With p = E[y | η], h = ∂p/∂η, and the rows' weights
over σ² in both, the expected log-posterior of w has

    gradient = Σ (y − p)·x − Σ h·Var x ⊙ w − (w − prior mean)/Λ
    precision = Σ h·xxᵀ + diag(Σ h·Var x + 1/Λ)

For ratings the likelihood is normal, and one Newton step is exact. With sampled negatives the sums are noisy and x is
long, so the step takes only the precision's diagonal, with a line search. The posterior is fully factorised: each
variance is the inverse of that diagonal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.linalg import ridge_posterior
from banditmeta.data.batches import similar_tasks
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Likelihood

#: A batch has at most this many entries. They share a sample of negatives, of at least as many.
BATCH_ENTRIES = 256
TINY = 1e-12


class Gaussians(NamedTuple):
    """The `mean` and the `variance` of each entry's w, (n, k) each."""

    mean: Array
    variance: Array


class Regressors(NamedTuple):
    """For each of the other side's m entries: the `offset` (m,), and x with its `variance`, (m, k) each."""

    offset: Array
    X: Array
    variance: Array

    @classmethod
    def of(cls, other: Gaussians, variance_share: float = 1) -> "Regressors":
        """Its w = (bias, factors) gives the offset `bias`, and x = (1, factors)."""
        X, variance = other.mean.copy(), variance_share * other.variance
        X[:, 0] = 1
        variance[:, 0] = 0
        return cls(other.mean[:, 0].copy(), X, variance)

    def only(self, kept: Mask) -> "Regressors":
        """As if the others had no rows."""
        return self._replace(X=self.X * kept[:, None], variance=self.variance * kept[:, None])


class PaddedRows(NamedTuple):
    """Of some `entries` (t,): their rows' other entry, reward and weight, (t, rows) each. Padding has the weight 0."""

    entries: Indices
    others: Indices
    rewards: Array
    weights: Array


class Side:
    """Its rows, its prior, and its `posterior`. The rows are given as four arrays (rows,)."""

    def __init__(
        self, entry: Indices, other: Indices, reward: Array, weight: Array, covariates: Array, posterior: Gaussians
    ) -> None:
        self.counts = np.bincount(entry, minlength=len(covariates))
        self.weights = np.bincount(entry, weight, len(covariates))
        self.batches = list(_batches(self.counts, np.argsort(entry, kind="stable"), other, reward, weight))
        self.centre = covariates.mean(axis=0)
        self.scale = _scales(covariates)
        self.covariates = (covariates - self.centre) / self.scale
        # The covariates are expected to explain about half as much as they leave, and no one of them over a fifth.
        c = covariates.shape[1]
        self.ridge = max(2 * c, 5)
        self.inverse_gram = np.linalg.inv(self.covariates.T @ self.covariates + self.ridge * np.eye(c))
        self.adopt(posterior)

    def adopt(self, posterior: Gaussians) -> None:
        """Take this posterior, and fit the prior to it by ridge regression: the M step."""
        mean, variance = self.posterior = Gaussians(*(part.astype(np.float32, copy=False) for part in posterior))
        self.intercept = mean.mean(axis=0, dtype=float)
        self.G = self.inverse_gram @ (self.covariates.T @ mean)
        self.prior_mean = (self.intercept + self.covariates @ self.G).astype(np.float32)
        squares = np.sum((mean - self.prior_mean) ** 2 + variance, axis=0) + self.ridge * np.sum(self.G**2, axis=0)
        self.prior_variance = (squares / len(mean) + TINY).astype(np.float32)

    def from_covariates(self) -> Array:
        """The map from [1, covariates as given] to the prior mean."""
        slopes = self.G / self.scale[:, None]
        return np.vstack([self.intercept - self.centre @ slopes, slopes])

    def covariance(self) -> Array:
        """Of the w of an entry that is drawn at random."""
        return np.asarray(np.cov(self.posterior.mean.T, bias=True) + np.diag(self.posterior.variance.mean(axis=0)))

    def solved(self, other: Regressors, noise2: float) -> tuple[Gaussians, float]:
        """The best such posterior under a normal likelihood, and the rows' weighted sum of expected squared errors."""
        mean, variance = np.empty((2, *self.prior_mean.shape), dtype=np.float32)
        squares = 0.0
        for entries, others, rewards, weights in self.batches:
            X = other.X.take(others, axis=0)
            h = weights / np.float32(noise2)
            from_variance = np.vecmat(h, other.variance.take(others, axis=0))
            ridge = from_variance + 1 / self.prior_variance
            centre = self.prior_mean[entries] / self.prior_variance / ridge
            residuals = rewards - other.offset[others] - np.matvec(X, centre)
            gradient = np.vecmat(h * residuals, X)
            X *= ridge[:, None] ** -0.5
            step = _whitened_solve(X, h, gradient * ridge**-0.5)
            left = 1 / (1 + np.vecmat(h, X * X))
            mean[entries] = w = centre + step * ridge**-0.5
            variance[entries] = left / ridge
            at_mean = np.vdot(h * residuals, residuals) - np.vdot(step, gradient * ridge**-0.5 + step)
            squares += float(at_mean + np.sum(1 - left) + np.vdot(from_variance, w**2 + left / ridge))
        return Gaussians(mean, variance), squares * noise2

    def stepped(
        self,
        other: Regressors,
        likelihood: Likelihood,
        shares: Array,
        rate: float,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Gaussians:
        """One step, where every pair without a row is a reward of 0. Those are sampled, in proportion to `shares`.

        The direction is gradient/diag(precision), and the step along it is `rate` times Newton's.
        """
        mean, variance = (part.copy() for part in self.posterior)
        for entries, others, rewards, weights in self.batches:
            size = max(settings.negatives_per_row * others.shape[1], BATCH_ENTRIES)
            sampled, sampling_weights = sample_by(shares, size, rng)
            w = mean[entries]
            X1 = other.X.take(others, axis=0)  # A 1 marks the rows, and a 0 the negatives.
            X0 = other.X[sampled]
            p1 = likelihood.mean(np.matvec(X1, w) + other.offset[others])
            p0 = likelihood.mean(w @ X0.T + other.offset[sampled])
            g1 = (rewards - p1) * weights
            g0 = p0 * _without_rows(sampled, others, len(shares)) * sampling_weights.astype(np.float32)
            h1 = p1 * (1 - p1) * weights
            h0 = g0 * (1 - p0)
            # In the precision, the negatives stand in for the rows too.
            h = h0 * (1 + h1.sum(axis=1) / (h0.sum(axis=1) + TINY))[:, None]
            ridge = h @ other.variance[sampled] + 1 / self.prior_variance
            precision = h @ X0**2 + ridge
            gradient = np.vecmat(g1, X1) - g0 @ X0 - ridge * w + self.prior_mean[entries] / self.prior_variance

            direction = gradient / precision
            along_rows = np.vecdot(h1, np.matvec(X1, direction) ** 2)
            curvature = along_rows + np.vecdot(h0, (direction @ X0.T) ** 2) + np.vecdot(ridge, direction**2)
            newton = np.vecdot(gradient, direction) / (curvature + TINY)
            longest = np.sqrt((h1.sum(axis=1) + TINY) / (along_rows + TINY))  # It moves a row's η by 1.
            mean[entries] = w + np.minimum(rate * newton, longest)[:, None] * direction
            variance[entries] = 1 / precision
        return Gaussians(mean, variance)


def sample_by(shares: Array, size: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """A systematic sample of at most `size` positions, with weights that make a sum over it unbiased."""
    chances = np.minimum(shares * size, 1) if len(shares) > size else np.ones(len(shares))
    taken = np.flatnonzero(np.diff(np.floor(rng.random() + np.cumsum(chances)), prepend=0))
    return taken, 1 / chances[taken]


def _whitened_solve(Z: Array, h: Array, gradient: Array) -> Array:
    """(I + ZᵀhZ)⁻¹·gradient. With fewer rows than columns, by Woodbury's identity."""
    if Z.shape[1] >= Z.shape[2]:
        R = ridge_posterior(Z, h).root
        return np.asarray(np.matvec(R, np.vecmat(gradient, R)))
    A = (Z * np.sqrt(h)[..., None]).mT.astype(float)
    R = ridge_posterior(A, np.ones(gradient.shape)).root
    return np.asarray(gradient - np.matvec(A, np.matvec(R, np.vecmat(np.vecmat(gradient, A), R))))


def _without_rows(sampled: Indices, others: Indices, m: int) -> Mask:
    """For each entry and each of the `sampled` among m, (t, S): whether the two have no row."""
    places = np.full(m, len(sampled))
    places[sampled] = np.arange(len(sampled))
    free = np.ones((len(others), len(sampled) + 1), dtype=bool)
    free[np.arange(len(others))[:, None], places[others]] = False
    return free[:, :-1]


def _batches(counts: Indices, order: Indices, other: Indices, reward: Array, weight: Array) -> Iterator[PaddedRows]:
    starts = np.minimum(np.cumsum(counts) - counts, len(order) - 1)
    for similar in similar_tasks(counts.clip(1), 8):
        for entries in np.array_split(similar, -(-len(similar) // BATCH_ENTRIES)):
            steps = np.arange(max(counts[entries].max(), 1))
            exists = steps < counts[entries, None]
            rows = order[starts[entries, None] + steps * exists]
            numbers = (values.astype(np.float32) for values in (reward[rows], weight[rows] * exists))
            yield PaddedRows(entries, other[rows].astype(np.int32), *numbers)


def _scales(covariates: Array) -> Array:
    """Their deviations. Indicators share one, or the rarest would weigh most."""
    deviations = covariates.std(axis=0)
    is_indicator = np.all((covariates >= 0) & (covariates <= 1), axis=0) & (np.ptp(covariates, axis=0) == 1)
    return np.where(
        is_indicator, 0.5, np.where(deviations > 1e-9 * np.abs(covariates.mean(axis=0)), deviations, np.inf)
    )
