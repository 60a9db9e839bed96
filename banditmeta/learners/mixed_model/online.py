"""New rows under a fitted model: their sites, and one step of the population toward their tasks."""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.solves import inverse_cholesky
from banditmeta.data.batches import BATCH
from banditmeta.data.logs import TaskLogs
from banditmeta.data.sampling import miss_weight
from banditmeta.learners.mixed_model.fit import TRUST_RADIUS
from banditmeta.learners.mixed_model.marginal import Parameters
from banditmeta.learners.mixed_model.sites import ROWS_AT_ONCE, Cavities, Sites
from banditmeta.learners.mixed_model.slate_sites import SlateSites
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice, StudentT, usual_likelihood
from banditmeta.model.likelihoods.quadrature import COARSE
from banditmeta.model.model import Component, Model
from banditmeta.model.prior import Seen
from banditmeta.model.summary import link_slope, merged

#: Under a normal likelihood, the chance that a new row has Student's t as its noise instead.
WILD = 1e-3
#: A row within so many deviations is never wild. So many of an item's rows that agree are not wild either.
TAME, FEWEST_PEERS = 2, 3
#: Of the mean, toward new tasks.
MOST_STEPS = 20


class NewRows:
    """Their `sites` under the model as one Gaussian `theta`, whose mean each task's profile `shifts`.

    Each row counts by its `weights`, and has a random effect with its `variances`. If misses were sampled, the sites
    are of the rows as they were kept, whose log-odds are higher by log `miss_weight`.
    """

    def __init__(self, model: Model, logs: TaskLogs, weights: Array, variances: Array | None = None) -> None:
        self.likelihood = model.likelihood
        self.population = population = merged(model.components, model.weights)
        self.noise = population.noise if self.likelihood.is_linear else 1.0
        self.noise *= model.random_effects.noise_share**0.5 if model.random_effects else 1
        self.theta = Parameters(population.mean, population.factor, 0.0, self.noise**2)
        no_shifts = np.zeros((logs.n_tasks, population.dim))
        self.shifts = no_shifts if logs.profiles is None else population.shifts(logs.profiles)
        logs = logs.changed(reward=logs.reward.clip(*self.likelihood.bounds))
        if model.expansion:
            logs = logs.with_features(model.expansion(logs.features), logs.schema)
        scaler = Scaler(logs, np.eye(logs.dim), np.ones(logs.dim), 1.0)
        ratios = None if variances is None else variances / self.noise**2
        self.miss_weight = 1.0 if self.likelihood.is_linear else miss_weight(logs)
        weights = weights / np.where(logs.reward, 1, self.miss_weight)
        self.sites = replace(Sites.empty(scaler), row_weights=weights, ratios=ratios)
        if isinstance(self.likelihood, Choice):
            self.sites = SlateSites.of(scaler, self.likelihood)

    def sweep(self, offsets: Array | float) -> None:
        """Make the sites anew, for an η that also has these offsets. The sites' means are less the offsets."""
        if isinstance(self.sites, SlateSites):  # They have no levels.
            self.sites = self.sites.updated(self.likelihood, self.theta, self.shifts, 1.0, Settings())[1]
            return
        offsets = offsets + np.log(self.miss_weight)
        cavities = self.sites.cavities(self.theta, self.shifts)
        weight, mean = self._sites_from(cavities._replace(mean=cavities.mean + offsets))
        sites = replace(self.sites, weight=weight * self.sites.row_weights, mean=mean - offsets)
        self.sites = sites if self.likelihood.is_linear else sites.within_reach(cavities, self.theta, self.shifts)

    def _sites_from(self, cavities: Cavities) -> tuple[Array, Array]:
        weight, mean = self.sites.of_one_row(self.likelihood, cavities, self.theta.sigma2)
        y = self.sites.scaler.logs.reward
        # A fit would take Student's t for a wild reward. Clicks, and amounts among zeros, are never wild.
        if self.likelihood.is_conjugate and usual_likelihood(y).is_conjugate:
            far = np.flatnonzero((y - cavities.mean) ** 2 > TAME**2 * (cavities.variance + self.theta.sigma2))
            rows = y[far], *cavities.of(far), self.noise
            gains = StudentT().tilt(*rows).log_evidence - self.likelihood.tilt(*rows).log_evidence
            weight[far] = np.where(gains > -np.log(WILD), StudentT().site(*rows).weight, weight[far])
        return weight, mean

    def on_levels(self, variances: Array, levels: Array, peers: Indices) -> tuple[Array, Array]:
        """Each row's score and information for its item's level, which has these `variances` under the fit.

        They come from the line through the link that suits an unknown task, so the score is linear in the reward.
        The present `levels`, and the rows with the same number among the `peers`, only tell which rewards are wild.
        """
        sites, logs = self.sites, self.sites.scaler.logs
        y, m, v = logs.reward, *np.empty((2, logs.n_rows))
        expected, slope, noise2 = line = np.empty((3, logs.n_rows))
        owners, root = logs.owners, self.theta.root
        own = 0 * variances if sites.ratios is None else sites.ratios * self.theta.sigma2
        for rows in np.array_split(np.arange(logs.n_rows), 1 + logs.n_rows // ROWS_AT_ONCE):
            m[rows] = np.vecdot(logs.features[rows], self.theta.mean + self.shifts[owners[rows]])
            v[rows] = np.sum(np.square(logs.features[rows] @ root), axis=1) + own[rows] + variances[rows]
            line[:, rows] = self.likelihood.linearised(m[rows], v[rows], self.noise, COARSE)
        if self.likelihood.is_linear:
            weight, mean = self._sites_from(Cavities(m + _usual(y - m, peers, levels), v))
        else:  # By Chebyshev's inequality, the chance of a reward above this is under WILD.
            most = expected + slope * levels.clip(0) + np.sqrt((noise2 + slope**2 * v) / WILD)
            y = np.minimum(y, np.maximum(most, np.median(y[y > 0]) if (y > 0).any() else 0))
            weight, mean = slope**2 / noise2, m + (y - expected) / slope
        if miss_weight(logs) > 1:  # A task's kept rows say little of it, so each row stands alone.
            weight = weight / self.theta.sigma2
            information = weight / (1 + weight * v) * sites.row_weights * np.where(y, 1, self.miss_weight)
            return information * (mean - m), information
        return replace(sites, weight=weight * sites.row_weights, mean=mean).on_levels(self.theta, self.shifts)


def _usual(residuals: Array, peers: Indices, otherwise: Array) -> Array:
    """The median of each row's peers, where they are enough."""
    import pandas as pd

    groups = pd.Series(residuals).groupby(peers)
    return np.where(groups.transform("size") >= FEWEST_PEERS, groups.transform("median"), otherwise)


def counted_weights(logs: TaskLogs, seen: Seen | None) -> Array:
    """In the unit of the fitted logs' weights. A row without a weight is one observation."""
    return np.ones(logs.n_rows) if logs.weight is None else logs.weight / (seen.weight_unit if seen else 1)


def with_new_tasks(model: Model, logs: TaskLogs, seen: Seen, settings: Settings) -> Model:
    """One step of online EM. Every component, and the summary, move by one affine map.

    In the coordinates α in which the population is N(0, I), a new task has the posterior N(a, C). Its score for the
    mean is a, with the information I − C. So with the earlier tasks' information J, and T tasks in all:

        mean += (J + Σ (I − C))⁻¹·Σ a        covariance += Σ (aaᵀ + C − I)/T − (Σ a)(Σ a)ᵀ/T²
    """
    rows = NewRows(model, logs, counted_weights(logs, seen))
    population = rows.population
    scale = np.linalg.norm(population.factor, axis=1) + np.finfo(float).tiny ** 0.5
    U, sizes, _ = np.linalg.svd(population.factor / scale[:, None], full_matrices=False)
    U, sizes = U[:, sizes > 1e-9], sizes[sizes > 1e-9]
    root, inverse = scale[:, None] * U * sizes, (U / sizes).T / scale
    identity, count, shift = np.eye(len(sizes)), logs.n_tasks, np.zeros(population.dim)
    earlier = None
    for _ in range(MOST_STEPS):
        rows.theta = rows.theta._replace(mean=population.mean + shift)
        for _ in range(settings.update_sweeps):
            rows.sweep(0.0)
        a, covariance = _posteriors(rows, root)
        total = a.sum(axis=0)
        if earlier is None:  # Their information is that of the new tasks at the old mean, scaled by their length.
            shares, axes = np.linalg.eigh(identity - covariance / count)
            longer = seen.rows / seen.tasks * count / logs.n_rows
            earlier = axes * (seen.tasks * longer * shares / (1 - shares + longer * shares)) @ axes.T
        step = root @ np.linalg.solve(earlier + (count + 1) * identity - covariance, total) - shift
        # Under a non-linear link sites hold only nearby, so they are made again where the step has led.
        distance = 0.0 if model.likelihood.is_linear else float(np.abs(rows.sites.scaler.logs.features @ step).max())
        shift = shift + step / max(distance / TRUST_RADIUS, 1)
        if distance < TRUST_RADIUS / 4:
            break
    tasks = count + seen.tasks
    widened = identity + (a.T @ a + covariance - count * identity - np.outer(total, total) / tasks) / tasks
    change = root @ (np.linalg.cholesky(widened) - identity) @ inverse

    def moved(component: Component) -> Component:
        mean = component.mean + shift + change @ (component.mean - population.mean)
        return replace(component, mean=mean, factor=component.factor + change @ component.factor)

    components = tuple(map(moved, model.components))
    if model.is_own_summary:
        return replace(model, components=components, summary=components[0])
    summary, d = model.summary, model.summary.dim
    mean, factor = summary.mean + link_slope(model) * shift[:d], summary.factor + change[:d, :d] @ summary.factor
    return replace(model, components=components, summary=replace(summary, mean=mean, factor=factor))


def _posteriors(rows: NewRows, root: Array) -> tuple[Array, Array]:
    """For w = μ + root·α: each task's a, and the sum of their C."""
    marginal = rows.sites.marginal().less(rows.shifts)
    T, k = marginal.blocks.n_tasks, root.shape[1]
    means, covariance = [], np.zeros((k, k))
    parts = np.arange(T) // max(32 * BATCH // (k * k + 1), 1)
    for part in range(parts[-1] + 1):
        A, b = marginal.select(parts == part).on_latents(rows.theta._replace(mean=rows.population.mean, L=root))
        R = inverse_cholesky(A + np.eye(k))
        C = R.mT @ R
        means.append(np.matvec(C, b))
        covariance += C.sum(axis=0)
    return np.vstack(means), covariance
