"""Any likelihood's rows as weighted Gaussian rows, which the marginal likelihood can fit.

A row's *site* is the Gaussian row that stands in for it. Its *cavity* is the belief about its η, given the population
and the sites of its task's other rows. The likelihood makes each site from the cavity, as in expectation propagation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from banditmeta._checks import Array, Indices
from banditmeta._stacks import inverse_cholesky
from banditmeta.fitting.blocks import Blocks, padded_rows, project, similar_tasks
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters, Stiffness
from banditmeta.fitting.units import Units
from banditmeta.likelihoods import Likelihood
from banditmeta.likelihoods.quadrature import COARSE, expectation

#: Rows whose quadrature is done at once, to stay in the cache.
ROWS_AT_ONCE = 4096
#: A likelihood's own parameters are fitted on whole tasks with about this many rows.
SAMPLE_ROWS = 10_000
#: The stiffness is measured on about this many rows.
STIFF_ROWS = 2000
#: The most that the level moves to keep a rate.
MOST_SHIFT = 5.0


class Cavities(NamedTuple):
    """N(mean, variance) for each row's η, (n,) each."""

    mean: Array
    variance: Array

    def of(self, rows: Indices) -> "Cavities":
        return Cavities(self.mean[rows], self.variance[rows])


def in_users_units(units: Units, rows: Indices, cavities: Cavities, sigma2: float) -> tuple[Array, Array, Array, float]:
    """What a likelihood takes of some rows: their rewards, their cavities' means and variances, and the noise."""
    scale = units.reward_scale
    mean = units.offset + scale * cavities.mean
    return units.logs.reward[rows], mean, scale**2 * cavities.variance, scale * float(np.sqrt(sigma2))


@dataclass(frozen=True)
class Sites:
    """Row i says that its η is `mean[i]`, with the variance σ²/`weight[i]`, in `units`."""

    units: Units
    weight: Array
    mean: Array
    stiffness: Stiffness | None = None

    @classmethod
    def empty(cls, units: Units) -> "Sites":
        """They say nothing, so that each cavity is the population's own."""
        return cls(units, np.zeros(units.logs.n_rows), np.zeros(units.logs.n_rows))

    @classmethod
    def exact(cls, units: Units) -> "Sites":
        """Of a conjugate likelihood."""
        return cls(units, np.ones(units.logs.n_rows), units.reward)

    def marginal(self) -> MarginalLikelihood:
        weight = None if (self.weight == 1).all() else self.weight
        blocks = Blocks.stack(self.units.logs, self.units.forward, self.mean, weight, orthogonal=True)
        return MarginalLikelihood(blocks, self.stiffness)

    def cavities(self, theta: Parameters, shifts: Array, tasks: Indices | None = None) -> Cavities:
        """Of all rows, or only of some `tasks`' rows with NaN for the others. `shifts` (T, d) add to each task's mean.

        A task has η = Xμ + Zα, for a root of Σ in Z = X·root and α ~ N(0, I). With the sites' precisions λ in Λ, α has
        the posterior precision I + ZᵀΛZ, which gives each η a mean m and a variance v. Taking out its own site leaves

            variance = v/(1 − λv)        mean = (m − λv·z)/(1 − λv)        for the site's mean z, and λ = weight/σ²
        """
        logs, forward = self.units.logs, self.units.forward
        tasks = np.arange(logs.n_tasks) if tasks is None else tasks
        root = forward @ theta.root
        means = (theta.mean + shifts) @ forward.T
        m, v = np.full((2, logs.n_rows), np.nan)
        for positions in similar_tasks(logs.counts[tasks], logs.dim):
            rows, mask = padded_rows(logs, tasks[positions])
            X = logs.features[rows]
            Z = project(X, root)
            if Z.shape[1] < Z.shape[2]:  # Only ZZᵀ matters, and a short task's has a smaller root.
                Z = np.asarray(np.linalg.qr(Z.mT, mode="r")).mT
            precision = self.weight[rows] * mask / theta.sigma2
            Z = Z @ inverse_cholesky((Z * precision[..., None]).mT @ Z + np.eye(Z.shape[2])).mT
            before = np.matvec(X, means[tasks[positions]])
            after = before + np.matvec(Z, np.vecmat(precision * (self.mean[rows] - before), Z))
            m[rows[mask]] = after[mask]
            v[rows[mask]] = np.einsum("tnk,tnk->tn", Z, Z)[mask]
        own = np.minimum(v * self.weight / theta.sigma2, 1 - 1e-9)
        return Cavities((m - own * self.mean) / (1 - own), v / (1 - own))

    def updated(self, likelihood: Likelihood, theta: Parameters, shifts: Array) -> tuple[Likelihood, "Sites"]:
        """One sweep: the likelihood's own parameters, and then every site at once, from the present cavities."""
        units, n = self.units, self.units.logs.n_rows
        cavities = self.cavities(theta, shifts)
        sample = np.flatnonzero(units.logs.some_tasks(SAMPLE_ROWS)[units.logs.owners])
        likelihood = likelihood.refitted(*in_users_units(units, sample, cavities.of(sample), theta.sigma2))
        weight, mean = np.empty((2, n))
        for rows in np.array_split(np.arange(n), 1 + n // ROWS_AT_ONCE):
            weight[rows], mean[rows] = likelihood.site(*in_users_units(units, rows, cavities.of(rows), theta.sigma2))
        mean = (mean - units.offset) / units.reward_scale
        if likelihood.is_linear:  # σ is free, and at the fixed point the weights average 1. This saves many sweeps.
            return likelihood, Sites(units, weight / weight.mean(), mean)

        return likelihood, Sites(units, weight, mean, _stiffness(units, theta, cavities, weight, mean))


def _stiffness(units: Units, theta: Parameters, cavities: Cavities, weight: Array, mean: Array) -> Stiffness | None:
    """A row's score for its variance is (g² − κ)/2, for its slope g and its curvature κ.

    The score's square estimates the Fisher information, and has the mean κ²/2 if the row is Gaussian.
    """
    logs = units.logs
    curvature = weight / (1 + weight * cavities.variance)
    slope = curvature * (mean - cavities.mean)
    excess = (slope**2 - curvature) ** 2 / 4 - curvature**2 / 2
    if excess.mean() <= 0:
        return None
    tasks = logs.some_tasks(int(STIFF_ROWS / np.mean(excess > 0)), np.add.reduceat(excess, logs.starts) > 0)
    rows = tasks[logs.owners] & (excess > 0)
    X = logs.features[rows] @ units.forward
    shares = excess[rows] / excess[rows].sum()
    return Stiffness(X, np.vecdot(X @ theta.covariance, X), excess.mean() * shares, units.intercept is not None)


def with_same_rate(theta: Parameters, reference: Parameters, likelihood: Likelihood, units: Units) -> Parameters:
    """`theta`, with the level at which the logged arms' mean reward is what it is under `reference`.

    Under a link that bends, a wider population has another mean reward. Sites cannot see that; see `Stiffness`.
    """
    if likelihood.is_linear or units.intercept is None:
        return theta
    X = units.sample

    def rate(own: Parameters) -> Callable[[float], float]:
        mean = units.offset + X @ own.mean
        variance = np.vecdot(X @ own.covariance, X).clip(0)
        return lambda shift: float(expectation(likelihood.mean, mean + shift, variance, COARSE).mean())

    wanted = rate(reference)(0)
    shifted = rate(theta)
    if not shifted(-MOST_SHIFT) < wanted < shifted(MOST_SHIFT):
        return theta
    shift = brentq(lambda shift: shifted(shift) - wanted, -MOST_SHIFT, MOST_SHIFT, xtol=1e-6)
    return theta._replace(mean=theta.mean + units.one * shift)
