"""One side of a factorisation given the other: many small regressions that share one learnt prior.

A side is the tasks or the items. Each of its entries has a vector w, and rows with entries of the other side:

    η = offset + xᵀw        y ~ likelihood(η)        w ~ N(intercept + Gᵀcovariates, diag Λ)

The offset and x are the other side's, so they are uncertain too. With p = E[y | η], h = ∂p/∂η, and the rows' weights
over σ² in both, the expected log-posterior of w has

    gradient = Σ (y − p)·x − Σ h·Var x ⊙ w − (w − prior mean)/Λ
    precision = Σ h·xxᵀ + diag(Σ h·Var x + 1/Λ)

For ratings the likelihood is normal, and one Newton step is exact. `negatives` has the step for implicit feedback.
The posterior is fully factorised: each variance is the inverse of the precision's diagonal.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.solves import padded, sparse_regressions
from banditmeta._support.threads import in_threads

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

    def adopt(self, posterior: Gaussians) -> None:
        """Take this posterior, and fit the prior to it by ridge regression: the M step."""
        mean, variance = self.posterior = Gaussians(*(np.ascontiguousarray(part, np.float32) for part in posterior))
        self.intercept = mean.mean(axis=0, dtype=float)
        self.G = self.inverse_gram @ (self.covariates.T @ mean)
        self.prior_mean = np.broadcast_to(self.intercept.astype(np.float32), mean.shape)
        if self.G.size:
            self.prior_mean = self.prior_mean + (self.covariates @ self.G).astype(np.float32)
        squares = variance.sum(axis=0) + self.ridge * np.sum(self.G**2, axis=0)
        for first in range(0, len(mean), ENTRIES_AT_ONCE):
            some = slice(first, first + ENTRIES_AT_ONCE)
            squares += np.sum((mean[some] - self.prior_mean[some]) ** 2, axis=0)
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
        regressors = other.offset.astype(np.float32), padded(other.X), padded(other.variance)
        rows = self.others, self.rewards, self.row_weights / np.float32(noise2)

        def solve(first: int) -> float:
            some = slice(first, first + ENTRIES_AT_ONCE)
            return sparse_regressions(self.starts[first:], *rows, *regressors, mean[some], precision[some])

        squares = sum(in_threads(solve, range(0, len(mean), ENTRIES_AT_ONCE)))
        return Gaussians(mean, 1 / precision), squares * noise2


def _scales(covariates: Array) -> Array:
    """Their deviations. Indicators share one, or the rarest would weigh most."""
    deviations = covariates.std(axis=0)
    is_indicator = np.all((covariates >= 0) & (covariates <= 1), axis=0) & (np.ptp(covariates, axis=0) == 1)
    return np.where(
        is_indicator, 0.5, np.where(deviations > 1e-9 * np.abs(covariates.mean(axis=0)), deviations, np.inf)
    )
