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

from functools import cached_property
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.solves import sparse_regressions
from banditmeta._support.threads import in_threads
from banditmeta.data.batches import similar_tasks
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Likelihood

#: A batch has at most this many entries. They share a sample of negatives, of at least as many.
BATCH_ENTRIES = 256
#: A thread takes this many entries at a time.
ENTRIES_AT_ONCE = 512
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
        #: The rows, by entry. Those of entry e begin at `starts[e]`.
        order = np.argsort(entry, kind="stable")
        self.starts = np.append(0, np.cumsum(self.counts))
        self.others = other[order].astype(np.int32)
        self.rewards, self.row_weights = (values[order].astype(np.float32) for values in (reward, weight))
        self.centre = covariates.mean(axis=0)
        self.scale = _scales(covariates)
        self.covariates = (covariates - self.centre) / self.scale
        # The covariates are expected to explain about half as much as they leave, and no one of them over a fifth.
        c = covariates.shape[1]
        self.ridge = max(2 * c, 5)
        self.inverse_gram = np.linalg.inv(self.covariates.T @ self.covariates + self.ridge * np.eye(c))
        self.adopt(posterior)

    @cached_property
    def batches(self) -> list[PaddedRows]:
        found = []
        for similar in similar_tasks(self.counts.clip(1), 8):
            for entries in np.array_split(similar, -(-len(similar) // BATCH_ENTRIES)):
                steps = np.arange(max(self.counts[entries].max(), 1))
                exists = steps < self.counts[entries, None]
                rows = np.minimum(self.starts[entries, None] + steps * exists, len(self.others) - 1)
                found.append(
                    PaddedRows(entries, self.others[rows], self.rewards[rows], self.row_weights[rows] * exists)
                )
        return found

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
        mean = self.prior_mean.copy()
        precision = np.tile(1 / self.prior_variance, (len(mean), 1))
        table = np.column_stack([other.X, other.offset, other.variance]).astype(np.float32, copy=False)
        rows = self.others, self.rewards, self.row_weights / np.float32(noise2)

        def solve(first: int) -> float:
            some = slice(first, first + ENTRIES_AT_ONCE)
            return sparse_regressions(self.starts[first:], *rows, table, mean[some], precision[some])

        squares = sum(in_threads(solve, range(0, len(mean), ENTRIES_AT_ONCE)))
        return Gaussians(mean, 1 / precision), squares * noise2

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


def _without_rows(sampled: Indices, others: Indices, m: int) -> Mask:
    """For each entry and each of the `sampled` among m, (t, S): whether the two have no row."""
    places = np.full(m, len(sampled))
    places[sampled] = np.arange(len(sampled))
    free = np.ones((len(others), len(sampled) + 1), dtype=bool)
    free[np.arange(len(others))[:, None], places[others]] = False
    return free[:, :-1]


def _scales(covariates: Array) -> Array:
    """Their deviations. Indicators share one, or the rarest would weigh most."""
    deviations = covariates.std(axis=0)
    is_indicator = np.all((covariates >= 0) & (covariates <= 1), axis=0) & (np.ptp(covariates, axis=0) == 1)
    return np.where(
        is_indicator, 0.5, np.where(deviations > 1e-9 * np.abs(covariates.mean(axis=0)), deviations, np.inf)
    )
