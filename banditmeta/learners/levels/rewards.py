"""The step for items, with all else held as the fit left it. `model.levels` has the filter.

The fit takes it on its own rows, if levels wander. An update takes it on new rows, and then also moves each item's
vector by t, which changes who likes the item:

    η = xᵀw + level + g + (w − μ)ᵀt + δ        t ~ N(0, u·Λ)

g is the period effect, u the item's uncertainty, and Λ the covariance of vectors about what their content predicts.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import POPULARITY, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, is_dated
from banditmeta.learners.items.conditional import Gaussians, Regressors, Side
from banditmeta.learners.items.periods import period_effects, periods_in
from banditmeta.learners.items.vectors import repeat_weights
from banditmeta.learners.levels.half_life import Evidence, choose_wandering
from banditmeta.learners.mixed_model.fit import Fit
from banditmeta.learners.mixed_model.online import NewRows, counted_weights
from banditmeta.learners.mixed_model.random_effects import vector_scatter
from banditmeta.learners.settings import Settings
from banditmeta.model.levels import ItemLevels, Wandering
from banditmeta.model.model import RandomEffects
from banditmeta.model.prior import Prior, items_of
from banditmeta.model.summary import link_slope, merged

#: The values of V that are tried, over that of the fitted items; and the log-evidence that each doubling must gain.
WIDER, CHARGE = 2.0 ** np.arange(16), 0.5
#: V is at least this share of a row's variance.
LEAST_SHARE = 1e-3
#: A row that is so many half-lives old counts for nothing.
FORGOTTEN = 8
ITEM_FOLDS = 4


def with_wandering_levels(prior: Prior, fit: Fit, logs: TaskLogs, half_life: float | None) -> Prior:
    """At that half-life, or at the one that forward validation chooses. The `fit` is the prior's, of these logs."""
    assert logs.time is not None and logs.schema is not None
    items, times = positions_in(logs.schema, logs), as_numbers(logs.time)
    assert items is not None
    scale = fit.scaler.reward_scale
    slope, information = fit.sites.on_levels(fit.parameters, fit.shifts)
    found = choose_wandering(Evidence(items, times, information / scale**2, slope / scale), half_life, fit.settings)
    if found is None:
        return prior
    recent = logs.take(times >= times.max() - FORGOTTEN * found[0])
    step = _Step(prior, recent, fit.settings)
    zeros = np.zeros(len(step.uncertainty))
    wandering = Wandering(*found, float(times.max()), is_dated(logs.time), zeros, zeros)
    return step.prior_with(step.levels(replace(step.before, wandering=wandering), are_new=False))


def with_new_rewards(prior: Prior, logs: TaskLogs, settings: Settings) -> Prior:
    """The `logs` have the prior's features, and it has all of their items."""
    step = _Step(prior, logs, settings)
    levels = step.levels(step.before, are_new=True)
    step.move_vectors()
    return step.prior_with(levels)


class _Step:
    """The prior's items, with a last one that stands for any new item; and the sites of some rows on them."""

    def __init__(self, prior: Prior, logs: TaskLogs, settings: Settings) -> None:
        assert prior.schema is not None
        self.prior = prior
        self.settings = settings
        self.table = table = items_of(prior)
        items = positions_in(prior.schema, logs)
        assert items is not None
        self.items = items
        self.times = None if logs.time is None else as_numbers(logs.time)
        self.learnt = prior.schema.item_features.start + np.arange(len(table.learnt))
        self.uncertainty = table.uncertainties
        self.scatter = vector_scatter(table)
        self.mean = merged(prior.model.components, prior.model.weights).mean[self.learnt]
        variance = float(self.mean @ self.scatter @ self.mean)
        effects = prior.model.random_effects or RandomEffects(self.uncertainty * variance, 1.0)
        self.effects = effects = replace(effects, variances=effects.of(np.arange(len(self.uncertainty))))
        levels = effects.levels and effects.levels.of_items(len(table.ids))

        # s² = residual + cold-start·u + Var level. The fit's cold-start variance includes the level's.
        others = effects.variances - (levels.variances if levels else 0)
        known = int(self.uncertainty.argmin())
        slope = (others[-1] - others[known]) / max(1 - self.uncertainty[known], 1e-9)
        self.cold_start = max(slope - (0 if levels else variance), 0)
        self.residual = max(others[-1] - slope, 0)

        weights = counted_weights(logs, prior.seen) * repeat_weights(logs, table.most_repeats)
        variances = (self.residual + self.cold_start * self.uncertainty)[items]
        self.rows = NewRows(replace(prior.model, random_effects=effects), logs, weights, variances)
        self.rows.sweep(levels.means[items] if levels else 0.0)
        self.slope, self.information = self.rows.sites.on_levels(self.rows.theta, self.rows.shifts)
        self.before = levels or self._unmoved(variance)

    def _unmoved(self, variance: float) -> ItemLevels:
        """As the fit left them. An item's popularity tells its rows in the fitted logs."""
        row_precision = (link_slope(self.prior.model) / self.prior.noise) ** 2
        popularity = self.table.vectors[:, self.table.learnt.index(POPULARITY)]
        fitted = np.append(np.expm1(popularity), 0) * (self.uncertainty < 1) * row_precision
        variance = max(variance, LEAST_SHARE / row_precision)
        return ItemLevels(fitted, 0 * fitted, 0 * fitted, variance, variance, row_precision, 0)

    def levels(self, before: ItemLevels, *, are_new: bool) -> ItemLevels:
        """Newton's method: each sweep makes the sites anew, at the levels and period effects of the last."""
        items, times, rows = self.items, self.times, self.rows
        period = None if times is None or not self.settings.period_effects else periods_in(times, self.settings)
        # Nothing is taken for granted of an item without rows, or a lot with no other could not tell its level.
        anchors = (before.fitted + before.precision > 0) / before.variances
        start = offsets = before.means[items]
        for sweep in range(self.settings.update_sweeps):
            if sweep:
                rows.sweep(offsets)
                self.slope, self.information = rows.sites.on_levels(rows.theta, rows.shifts)
            precision = self.information
            change = self.slope + precision * (offsets - start)
            g: Array = np.zeros(len(items))
            if period is not None:
                g = period_effects(items, period, precision, change, anchors, self.settings)[period]
            evidence = items, times, precision, change + precision * (start - before.common - g)
            levels = _with_best_variance(before.with_rows(*evidence)) if are_new else before.with_recent_rows(*evidence)
            step = levels.means[items] + g - offsets
            offsets = offsets + (step if rows.likelihood.is_linear else step.clip(-1, 1))
        if not are_new:
            return levels
        common = before.common + precision @ g / (np.sum(levels.fitted + levels.precision) or 1)
        return replace(levels, rows=before.rows + len(items), common=float(common))

    def move_vectors(self) -> None:
        """The moves leave μᵀt at zero, since the level has that part."""
        along = self.scatter @ self.mean
        values, vectors = np.linalg.eigh(self.scatter - np.outer(along, along) / (along @ self.mean or 1))
        root = vectors * np.sqrt(values.clip(0))
        deviations = self._deviations() @ root
        moves, self.uncertainty = item_moves(self.items, deviations, self.slope, self.information, self.uncertainty)
        moves = moves @ root.T
        # Agents tell bare features' items by their vectors, so no two updated items may share one.
        touched = np.unique(self.items)
        moves[touched, self.table.learnt.index(POPULARITY)] += 1e-9 * (1 + touched) / len(moves)
        moves = np.pad(moves[:-1], [(0, 0), (0, self.table.vectors.shape[1] - len(self.learnt))])
        self.table = replace(self.table, vectors=self.table.vectors + moves, uncertainty=self.uncertainty[:-1])

    def _deviations(self) -> Array:
        """For each row, its task's posterior mean of w − μ along the learnt features.

        It is cross-fitted over the items, or a vector would be drawn toward the taste that it itself suggested.
        """
        sites, theta = self.rows.sites, self.rows.theta
        logs = sites.scaler.logs
        deviations = np.empty((logs.n_rows, len(self.learnt)))
        for fold in np.unique(self.items % ITEM_FOLDS):
            held = self.items % ITEM_FOLDS == fold
            slope, _ = replace(sites, weight=sites.weight * ~held).on_levels(theta, self.rows.shifts)
            scores = np.add.reduceat(logs.features * slope[:, None], logs.starts)
            deviations[held] = (scores @ theta.covariance[:, self.learnt])[logs.owners[held]]
        return deviations

    def prior_with(self, levels: ItemLevels) -> Prior:
        variances = self.residual + self.cold_start * self.uncertainty + levels.variances
        return with_items_as(self.prior, self.table, RandomEffects(variances, self.effects.noise_share, levels))


def with_items_as(prior: Prior, table: ItemTable, effects: RandomEffects) -> Prior:
    assert prior.schema is not None
    return replace(prior, model=replace(prior.model, random_effects=effects), schema=replace(prior.schema, items=table))


def item_moves(items: Indices, X: Array, slope: Array, information: Array, uncertainty: Array) -> tuple[Array, Array]:
    """The factorisation's update, for rows whose η gains xᵀt, with t ~ N(0, uncertainty·I).

    Returns each item's posterior mean of t, and its new uncertainty. Information adds up, however rows come in lots.
    """
    touched, at = np.unique(items, return_inverse=True)
    sizes = np.sqrt(uncertainty[touched])
    Z = (X * sizes[at, None]).astype(np.float32)
    prior = Gaussians(*np.multiply.outer([0.0, 1.0], np.ones((len(touched), X.shape[1]))))
    information = information.clip(1e-12)
    side = Side(at, np.arange(len(at)), slope / information, information, np.zeros((len(touched), 0)), prior)
    posterior, _ = side.solved(Regressors(np.zeros(len(at), dtype=np.float32), Z, 0 * Z), 1.0)
    moves = np.zeros((len(uncertainty), X.shape[1]))
    moves[touched] = sizes[:, None] * posterior.mean
    shares = np.sum(X**2, axis=0) / (np.sum(X**2) or 1)
    return moves, uncertainty / (1 + uncertainty * np.bincount(items, information * (X**2 @ shares), len(moves)))


def _with_best_variance(levels: ItemLevels) -> ItemLevels:
    """V maximises the evidence, since new items may differ more than the fitted ones did."""
    told = np.flatnonzero(levels.precision)
    variances = levels.fitted_variance * WIDER
    prior = 1 / variances[:, None] + levels.fitted[told]
    posterior = prior + levels.precision[told]
    evidence = np.sum(levels.natural_mean[told] ** 2 / posterior + np.log(prior / posterior), axis=1) / 2
    return replace(levels, variance=float(variances[np.argmax(evidence - CHARGE * np.log2(WIDER))]))
