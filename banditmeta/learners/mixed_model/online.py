"""New rows under a fitted model: their sites, and one step of the population toward their tasks."""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.solves import inverse_cholesky
from banditmeta.data.batches import BATCH
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.mixed_model.marginal import Parameters
from banditmeta.learners.mixed_model.sites import Sites
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import StudentT, usual_likelihood
from banditmeta.model.model import Component, Model
from banditmeta.model.prior import Seen
from banditmeta.model.summary import link_slope, merged

#: Under a normal likelihood, the chance that a new row has Student's t as its noise instead.
WILD = 1e-3


class NewRows:
    """Their `sites` under the model as one Gaussian `theta`, whose mean each task's profile `shifts`.

    Each row counts by its `weights`, and has a random effect with its `variances`.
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
        self.sites = replace(Sites.empty(scaler), row_weights=weights, ratios=ratios)

    def sweep(self, offsets: Array | float) -> None:
        """Make the sites anew, for an η that also has these offsets. The sites' means are less the offsets."""
        sites = self.sites
        cavities = sites.cavities(self.theta, self.shifts)
        cavities = cavities._replace(mean=cavities.mean + offsets)
        weight, mean = sites.of_one_row(self.likelihood, cavities, self.theta.sigma2)
        y = sites.scaler.logs.reward
        # A fit would take Student's t for a wild reward. Clicks, and amounts among zeros, are never wild.
        if self.likelihood.is_conjugate and usual_likelihood(y).is_conjugate:
            rows = y, *cavities, self.noise
            gains = StudentT().tilt(*rows).log_evidence - self.likelihood.tilt(*rows).log_evidence
            weight = np.where(gains > -np.log(WILD), StudentT().site(*rows).weight, weight)
        self.sites = replace(sites, weight=weight * sites.row_weights, mean=mean - offsets)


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
    for _ in range(settings.update_sweeps):
        rows.sweep(0.0)
    population = rows.population
    scale = np.linalg.norm(population.factor, axis=1) + np.finfo(float).tiny ** 0.5
    U, sizes, _ = np.linalg.svd(population.factor / scale[:, None], full_matrices=False)
    U, sizes = U[:, sizes > 1e-9], sizes[sizes > 1e-9]
    root, inverse = scale[:, None] * U * sizes, (U / sizes).T / scale
    a, covariance = _posteriors(rows, root)
    count, total = len(a), a.sum(axis=0)

    identity = np.eye(len(sizes))
    shares, axes = np.linalg.eigh(identity - covariance / count)
    # The earlier tasks' information is scaled by their relative length.
    longer = seen.rows / seen.tasks * count / logs.n_rows
    information = count * shares + seen.tasks * longer * shares / (1 - shares + longer * shares)
    shift = root @ axes @ (total @ axes / (information + 1))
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
        A, b = marginal.select(parts == part).on_latents(rows.theta._replace(L=root))
        R = inverse_cholesky(A + np.eye(k))
        C = R.mT @ R
        means.append(np.matvec(C, b))
        covariance += C.sum(axis=0)
    return np.vstack(means), covariance
