"""Any likelihood's rows as weighted Gaussian rows, which the marginal likelihood can fit.

A row's *site* is the Gaussian row that stands in for it. Its *cavity* is the belief about its η, given the population
and the sites of its task's other rows. The likelihood makes each site from the cavity, as in expectation propagation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from banditmeta._checks import Array, Indices
from banditmeta._stacks import inverse_cholesky
from banditmeta.blocks import Blocks, padded_rows, project, similar_tasks
from banditmeta.fitting.cells import Cells
from banditmeta.fitting.corrections import Correction, Overdispersion, Stiffness
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.units import Units
from banditmeta.likelihoods import Likelihood
from banditmeta.likelihoods.quadrature import COARSE, expectation

#: Rows whose quadrature is done at once, to stay in the cache.
ROWS_AT_ONCE = 4096
#: A likelihood's own parameters are fitted on whole tasks with about this many rows.
SAMPLE_ROWS = 10_000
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
    """Row i says that its η is `mean[i]`, with the variance σ²/`weight[i]`, in `units`.

    With item ids, η has an own part with the variance σ²·`own[i]`; see `cells`.
    """

    units: Units
    weight: Array
    mean: Array
    correction: Correction | None = None
    own: Array | None = None

    @classmethod
    def empty(cls, units: Units) -> "Sites":
        """They say nothing, so that each cavity is the population's own."""
        return cls(units, np.zeros(units.logs.n_rows), np.zeros(units.logs.n_rows))

    @classmethod
    def exact(cls, units: Units) -> "Sites":
        """Of a conjugate likelihood."""
        return cls(units, np.ones(units.logs.n_rows), units.reward)

    def marginal(self) -> MarginalLikelihood:
        logs = self.units.logs
        mean = self.mean
        weight = self.weight
        if self.own is not None:
            cells = Cells(logs.cells, weight, self.own)
            if logs.cells is None:  # A cell of one row only loses weight, and the features need no copy.
                weight = weight * (1 - cells.kappa)
            else:
                logs = logs.with_features(cells.less_mean(logs.features, cells.theta), None)
                mean = cells.less_mean(mean, cells.theta)
        blocks = Blocks.stack(logs, self.units.forward, mean, None if (weight == 1).all() else weight, orthogonal=True)
        return MarginalLikelihood(blocks, self.correction)

    def log_jacobian(self) -> float:
        """What the marginal likelihood of exact sites lacks of the rows' own: −½ Σ log(1 + s²Λ) over the cells."""
        if self.own is None:
            return 0.0
        cells = Cells(self.units.logs.cells, self.weight, self.own)
        return float(np.sum(np.log1p(-cells.kappa) * self.weight / cells.total) / 2)

    def posteriors(self, theta: Parameters, shifts: Array, tasks: Indices | None = None) -> tuple[Array, Array, Array]:
        """The mean and variance of each row's η given its task's sites, and the variance of its cell's mean η.

        They are of all rows, or only of some `tasks`' rows with NaN for the others. `shifts` (T, d) add to each task's
        mean. A task has Xw = Xμ + Zα, for a root of Σ in Z = X·root and α ~ N(0, I). With the sites' precisions in Λ,
        α has the posterior precision I + ZᵀΛZ, once the cells' own parts are taken out of Z.
        """
        logs, forward = self.units.logs, self.units.forward
        tasks = np.arange(logs.n_tasks) if tasks is None else tasks
        own = np.zeros(logs.n_rows) if self.own is None else self.own
        root = forward @ theta.root
        means = (theta.mean + shifts) @ forward.T
        m, v, of_cell = np.full((3, logs.n_rows), np.nan)
        for positions in similar_tasks(logs.counts[tasks], logs.dim):
            rows, mask = padded_rows(logs, tasks[positions])
            X = logs.features[rows]
            Z = project(X, root)
            if Z.shape[1] < Z.shape[2]:  # Only ZZᵀ matters, and a short task's has a smaller root.
                Z = np.asarray(np.linalg.qr(Z.mT, mode="r")).mT
            before = np.matvec(X, means[tasks[positions]])
            residual = self.mean[rows] - before
            precision = self.weight[rows] * mask / theta.sigma2
            cells = Cells(None if logs.cells is None else logs.cells[rows], self.weight[rows] * mask, own[rows])
            independent = cells.less_mean(Z, cells.theta)
            weighted = independent * precision[..., None]
            R = inverse_cholesky(weighted.mT @ independent + np.eye(Z.shape[2])).mT
            alpha = np.vecmat(np.vecmat(cells.less_mean(residual, cells.theta), weighted), R)
            Z = cells.less_mean(Z, cells.kappa) @ R
            left = (1 - cells.kappa) * own[rows] * theta.sigma2
            m[rows[mask]] = (before + np.matvec(Z, alpha) + cells.kappa * cells.mean(residual))[mask]
            v[rows[mask]] = (np.vecdot(Z, Z) + left)[mask]
            if logs.cells is not None:
                of_cell[rows[mask]] = (np.sum(cells.mean(Z) ** 2, axis=2) + left)[mask]
        return m, v, v if logs.cells is None else of_cell

    def cavities(self, theta: Parameters, shifts: Array, tasks: Indices | None = None) -> Cavities:
        """Taking its own site, of the mean z and the precision λ = weight/σ², out of a posterior N(m, v) leaves

        variance = v/(1 − λv)        mean = (m − λv·z)/(1 − λv)
        """
        m, v, _ = self.posteriors(theta, shifts, tasks)
        leverage = np.minimum(v * self.weight / theta.sigma2, 1 - 1e-9)
        return Cavities((m - leverage * self.mean) / (1 - leverage), v / (1 - leverage))

    def updated(
        self, likelihood: Likelihood, theta: Parameters, shifts: Array, step: float
    ) -> tuple[Likelihood, "Sites"]:
        """One sweep: the likelihood's own parameters, and then every site at once, from the present cavities.

        Under a link that bends, a task's sites may overshoot together. So their natural parameters go only the share
        `step` of their way.
        """
        units, n = self.units, self.units.logs.n_rows
        cavities = self.cavities(theta, shifts)
        sample = np.flatnonzero(units.logs.some_tasks(SAMPLE_ROWS)[units.logs.owners])
        shown = in_users_units(units, sample, cavities.of(sample), theta.sigma2)
        likelihood = likelihood.refitted(*shown, centred=units.intercept is not None)
        weight, mean = np.empty((2, n))
        for rows in np.array_split(np.arange(n), 1 + n // ROWS_AT_ONCE):
            weight[rows], mean[rows] = likelihood.site(*in_users_units(units, rows, cavities.of(rows), theta.sigma2))
        mean = (mean - units.offset) / units.reward_scale
        if likelihood.is_linear:  # σ is free, and at the fixed point the weights average 1. This saves many sweeps.
            return likelihood, replace(self, weight=weight / weight.mean(), mean=mean)

        curvature = weight / (1 + weight * cavities.variance)
        slope = curvature * (mean - cavities.mean)
        correction: Correction | None
        if likelihood.is_exhaustive:
            correction = Stiffness.of(units, theta.covariance, slope, curvature)
        else:
            correction = Overdispersion.of(units, slope, curvature)
        natural_mean = step * weight * mean + (1 - step) * self.weight * self.mean
        weight = step * weight + (1 - step) * self.weight
        return likelihood, replace(self, weight=weight, mean=natural_mean / weight, correction=correction)

    def levelled(self, likelihood: Likelihood, theta: Parameters, shifts: Array) -> Parameters:
        """Damped sites lag behind, and that shows in the mean reward. So the level takes a step on fresh ones."""
        cavities = self.cavities(theta, shifts)
        fresh = self.updated(likelihood, theta, shifts, 1.0)[1]
        curvature = fresh.weight / (1 + fresh.weight * cavities.variance)
        shift = curvature @ (fresh.mean - cavities.mean) / (curvature.sum() + 1)
        return theta._replace(mean=theta.mean + self.units.one * shift)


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
