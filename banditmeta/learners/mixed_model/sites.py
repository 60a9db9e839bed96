"""Any likelihood's rows as weighted Gaussian rows, which the marginal likelihood can fit.

A row's *site* is the Gaussian row that stands in for it. Its *cavity* is the belief about its η, given the population
and the sites of its task's other rows. The likelihood makes each site from the cavity, as in expectation propagation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.linalg import ridge_posterior
from banditmeta.data.batches import padded_rows, row_batches, similar_tasks
from banditmeta.learners.blocks import Blocks, project
from banditmeta.learners.mixed_model.corrections import Correction, CurvatureCorrection, Overdispersion
from banditmeta.learners.mixed_model.groups import Groups
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.likelihoods.interface import Site
from banditmeta.model.likelihoods.quadrature import COARSE, expectation

#: Rows whose quadrature is done at once, to stay in the cache.
ROWS_AT_ONCE = 4096
#: The most that the intercept moves to keep a mean reward.
MOST_SHIFT = 5.0
#: How far from its cavity a site holds. On a logistic curve, Newton's method converges once its steps are no longer.
REACH = 2.0


class Cavities(NamedTuple):
    """N(mean, variance) for each row's η, (n,) each."""

    mean: Array
    variance: Array

    def of(self, rows: Indices) -> "Cavities":
        return Cavities(self.mean[rows], self.variance[rows])


class _Batch(NamedTuple):
    """Some `tasks`, padded to one length. Given its task's sites, a row's η has the variance ‖Z‖² + `left`."""

    tasks: Indices
    rows: Indices
    mask: Mask
    X: Array
    precision: Array
    groups: Groups
    Z: Array
    left: Array


def in_users_units(
    scaler: Scaler, rows: Indices, cavities: Cavities, sigma2: float
) -> tuple[Array, Array, Array, float]:
    """What a likelihood takes of some rows: their rewards, their cavities' means and variances, and the noise."""
    scale = scaler.reward_scale
    mean = scaler.offset + scale * cavities.mean
    return scaler.logs.reward[rows], mean, scale**2 * cavities.variance, scale * float(np.sqrt(sigma2))


@dataclass(frozen=True)
class Sites:
    """Row i says that its η is `mean[i]`, with the variance σ²/`weight[i]`, in the `scaler`'s units.

    With item ids, η has a random effect with the variance σ²·`ratios[i]`; see `groups`.

    A site's weight includes its row's own ω, which is in `row_weights`. The row stands for ω copies: its likelihood is
    raised to that power, and its cavity lacks at most one of them.
    """

    scaler: Scaler
    weight: Array
    mean: Array
    row_weights: Array
    correction: Correction | None = None
    ratios: Array | None = None

    @classmethod
    def empty(cls, scaler: Scaler) -> "Sites":
        """They say nothing, so that each cavity is the population's own."""
        logs = scaler.logs
        return cls(scaler, np.zeros(logs.n_rows), np.zeros(logs.n_rows), logs.row_weights)

    @classmethod
    def exact(cls, scaler: Scaler) -> "Sites":
        """Of a conjugate likelihood."""
        return cls(scaler, scaler.logs.row_weights, scaler.reward, scaler.logs.row_weights)

    def marginal(self) -> MarginalLikelihood:
        logs = self.scaler.logs
        mean = self.mean
        weight = self.weight
        if self.ratios is not None:
            groups = Groups(logs.groups, weight, self.ratios)
            if logs.groups is None:  # A group of one row only loses weight, and the features need no copy.
                weight = weight * (1 - groups.gamma)
            else:
                logs = logs.with_features(groups.less_mean(logs.features, groups.theta), None)
                mean = groups.less_mean(mean, groups.theta)
        is_even = logs.weight is None and (weight == 1).all()
        blocks = Blocks.stack(logs, self.scaler.forward, mean, None if is_even else weight, orthogonal=True)
        blocks = replace(blocks, observations=np.add.reduceat(self.row_weights, logs.starts))
        return MarginalLikelihood(blocks, self.correction)

    def log_jacobian(self) -> float:
        """What the marginal likelihood of exact sites lacks of the rows' own: −½ Σ log(1 + s²Λ) over the groups."""
        if self.ratios is None:
            return 0.0
        groups = Groups(self.scaler.logs.groups, self.weight, self.ratios)
        return float(np.sum(np.log1p(-groups.gamma) * self.weight / groups.total) / 2)

    def _batches(self, theta: Parameters, tasks: Indices) -> Iterator[_Batch]:
        """A task has Xw = Xμ + Zα, for a root of Σ in Z = X·root and α ~ N(0, I).

        With the sites' precisions in Λ, α has the posterior precision I + ZᵀΛZ, once the random effects are taken out
        of Z.
        """
        logs = self.scaler.logs
        ratios = np.zeros(logs.n_rows) if self.ratios is None else self.ratios
        root = self.scaler.forward @ theta.root
        for positions in similar_tasks(logs.counts[tasks], logs.dim):
            rows, mask = padded_rows(logs, tasks[positions])
            X = logs.features[rows]
            Z = project(X, root)
            if Z.shape[1] < Z.shape[2]:  # Only ZZᵀ matters, and a short task's has a smaller root.
                Z = np.asarray(np.linalg.qr(Z.mT, mode="r")).mT
            precision = self.weight[rows] * mask / theta.sigma2
            groups = Groups(None if logs.groups is None else logs.groups[rows], self.weight[rows] * mask, ratios[rows])
            R = ridge_posterior(groups.less_mean(Z, groups.theta), precision)[0]
            Z = groups.less_mean(Z, groups.gamma) @ R
            left = (1 - groups.gamma) * ratios[rows] * theta.sigma2
            yield _Batch(tasks[positions], rows, mask, X, precision, groups, Z, left)

    def posteriors(self, theta: Parameters, shifts: Array, tasks: Indices | None = None) -> tuple[Array, Array, Array]:
        """The mean and variance of each row's η given its task's sites, and the variance of its group's mean η.

        They are of all rows, or only of some `tasks`' rows with NaN for the others. `shifts` (T, d) add to each task's
        mean.
        """
        logs = self.scaler.logs
        means = (theta.mean + shifts) @ self.scaler.forward.T
        m, v, of_group = np.full((3, logs.n_rows), np.nan)
        batches = self._batches(theta, np.arange(logs.n_tasks) if tasks is None else tasks)
        for owners, rows, mask, X, precision, groups, Z, left in batches:
            before = np.matvec(X, means[owners])
            residual = self.mean[rows] - before
            alpha = np.vecmat(precision * residual, Z)
            m[rows[mask]] = (before + np.matvec(Z, alpha) + groups.gamma * groups.mean(residual))[mask]
            v[rows[mask]] = (np.vecdot(Z, Z) + left)[mask]
            if logs.groups is not None:
                of_group[rows[mask]] = (np.sum(groups.mean(Z) ** 2, axis=2) + left)[mask]
        return m, v, v if logs.groups is None else of_group

    def unexplained_features(self, theta: Parameters) -> Iterator[tuple[Indices, Array]]:
        """Batches of rows, with their x̃: a change δΣ changes the variance of a row's cavity by x̃ᵀ·δΣ·x̃.

        x̃ is what the cavity's mean would leave of x, were the features the sites' means. A task's only row has x̃ = x.
        In a long task, the other rows tell w, and x̃ is small.
        """
        for _, rows, mask, X, precision, groups, Z, left in self._batches(theta, np.arange(self.scaler.logs.n_tasks)):
            X = project(X, self.scaler.forward)
            unexplained = groups.less_mean(X, groups.gamma) - Z @ (Z.mT * precision[:, None] @ X)
            leverage = self._leverage((np.vecdot(Z, Z) + left)[mask], rows[mask], theta)
            yield rows[mask], unexplained[mask] / (1 - leverage[:, None])

    def _leverage(self, variance: Array, rows: Indices | slice, theta: Parameters) -> Array:
        """λv, for at most one copy of each row."""
        precision = self.weight[rows] / np.maximum(self.row_weights[rows], 1) / theta.sigma2
        return np.asarray(np.minimum(variance * precision, 1 - 1e-9))

    def cavities(self, theta: Parameters, shifts: Array, tasks: Indices | None = None) -> Cavities:
        """Taking its own site, of the mean z and the precision λ = weight/σ², out of a posterior N(m, v) leaves

        variance = v/(1 − λv)        mean = (m − λv·z)/(1 − λv)
        """
        m, v, _ = self.posteriors(theta, shifts, tasks)
        leverage = self._leverage(v, slice(None), theta)
        return Cavities((m - leverage * self.mean) / (1 - leverage), v / (1 - leverage))

    def on_levels(self, theta: Parameters, shifts: Array) -> tuple[Array, Array]:
        """Each row's part of the score and of the information for an offset to its item's η.

        With the sites' precisions λ, which add up to Λ in its group, they are λ·(z − E η) and λ·(1 − Λ·Var η̄).
        """
        m, _, of_group = self.posteriors(theta, shifts)
        groups = self.scaler.logs.groups
        precision = self.weight / theta.sigma2
        total = precision if groups is None else np.bincount(groups, precision)[groups]
        return precision * (self.mean - m), precision * (1 - total * of_group).clip(0)

    def of_one_row(self, likelihood: Likelihood, cavities: Cavities, sigma2: float) -> Site:
        """What the likelihood makes of each row, were its weight 1."""
        scaler, n = self.scaler, self.scaler.logs.n_rows
        weight, mean = np.empty((2, n))
        for rows in np.array_split(np.arange(n), 1 + n // ROWS_AT_ONCE):
            weight[rows], mean[rows] = likelihood.site(*in_users_units(scaler, rows, cavities.of(rows), sigma2))
        return Site(weight, (mean - scaler.offset) / scaler.reward_scale)

    def updated(
        self,
        likelihood: Likelihood,
        theta: Parameters,
        shifts: Array,
        step: float,
        settings: Settings,
        is_late: bool = False,
    ) -> tuple[Likelihood, "Sites"]:
        """One sweep: the likelihood's own parameters, and then every site at once, from the present cavities.

        Under a non-linear link, a task's sites may overshoot together. So their natural parameters go only the share
        `step` of their way. A sweep `is_late` once no more directions are added.
        """
        scaler, logs = self.scaler, self.scaler.logs
        cavities = self.cavities(theta, shifts)
        sample = np.flatnonzero(logs.some_tasks(settings.sample_rows, seed=settings.seed)[logs.owners])
        shown = in_users_units(scaler, sample, cavities.of(sample), theta.sigma2)
        likelihood = likelihood.refitted(*shown, centred=scaler.intercept is not None)
        single, mean = self.of_one_row(likelihood, cavities, theta.sigma2)
        weight = single * self.row_weights
        if likelihood.is_linear:  # σ is free, and at the fixed point the weights average 1. This saves many sweeps.
            return likelihood, replace(self, weight=weight * self.row_weights.sum() / weight.sum(), mean=mean)

        curvature = single / (1 + single * cavities.variance)
        slope = curvature * (mean - cavities.mean)
        correction: Correction | None = None
        if settings.corrections and likelihood.is_exhaustive:
            correction = CurvatureCorrection.of(scaler, theta.covariance, slope, curvature, settings.seed)
        elif settings.corrections:
            features = ((rows, logs.features[rows] @ scaler.forward) for rows in row_batches(logs))
            batches = self.unexplained_features(theta) if is_late else features
            correction = Overdispersion.of(batches, self.row_weights * (slope**2 - curvature) / 2)
        natural_mean = step * weight * mean + (1 - step) * self.weight * self.mean
        weight = step * weight + (1 - step) * self.weight
        sites = replace(self, weight=weight, mean=natural_mean / weight, correction=correction)
        return likelihood, sites.within_reach(cavities, theta, shifts)

    def within_reach(self, cavities: Cavities, theta: Parameters, shifts: Array) -> "Sites":
        """With shorter steps for the tasks whose sites would together take some η further than the `REACH`.

        Far from its reward, a row's log-likelihood is a straight line. Its site then pulls, and nothing stops it, so
        each sweep would throw a long task further than the last. As in the Levenberg-Marquardt method, such a task's
        sites keep their slope where they were made, and gain curvature. At the fixed point, none is changed.
        """
        logs = self.scaler.logs
        pull = cavities.variance * self.weight / np.maximum(self.row_weights, 1)
        start = (cavities.mean + pull * self.mean) / (1 + pull)  # Where its own site alone takes each η.
        times = np.maximum(np.abs(self.mean - start) / REACH, 1)
        at_risk = np.unique(logs.owners[times > 1])
        is_far = np.abs(self.posteriors(theta, shifts, at_risk)[0] - start) > REACH
        times = np.where(np.logical_or.reduceat(is_far, logs.starts)[logs.owners], times, 1)
        return replace(self, weight=self.weight * times, mean=start + (self.mean - start) / times)

    def with_fresh_intercept(
        self, likelihood: Likelihood, theta: Parameters, shifts: Array, settings: Settings
    ) -> Parameters:
        """Damped sites lag behind, which shows in the mean reward. So the intercept takes a Newton step on new ones."""
        cavities = self.cavities(theta, shifts)
        fresh = self.updated(likelihood, theta, shifts, 1.0, settings)[1]
        curvature = fresh.weight / (1 + fresh.weight * cavities.variance)
        shift = curvature @ (fresh.mean - cavities.mean) / (curvature.sum() + 1)
        return theta._replace(mean=theta.mean + self.scaler.one * shift)


def with_mean_reward_of(reference: Parameters, theta: Parameters, likelihood: Likelihood, scaler: Scaler) -> Parameters:
    """`theta`, with the intercept at which the logged arms' mean reward is what it is under `reference`.

    Under a non-linear link, a wider population has another mean reward. So every change of Σ passes through here.
    """
    if likelihood.is_linear or scaler.intercept is None:
        return theta
    X = scaler.sample

    def mean_reward(population: Parameters) -> Callable[[float], float]:
        mean = scaler.offset + X @ population.mean
        variance = np.vecdot(X @ population.covariance, X).clip(0)
        return lambda shift: float(expectation(likelihood.mean, mean + shift, variance, COARSE).mean())

    wanted = mean_reward(reference)(0)
    shifted = mean_reward(theta)
    if not shifted(-MOST_SHIFT) < wanted < shifted(MOST_SHIFT):
        return theta
    shift = brentq(lambda shift: shifted(shift) - wanted, -MOST_SHIFT, MOST_SHIFT, xtol=1e-6)
    return theta._replace(mean=theta.mean + scaler.one * shift)
