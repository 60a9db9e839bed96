"""What rows with rewards tell of items, with all else held as the fit left it.

A fit takes their levels from its own rows. An update also moves each item's vector by t, which changes who likes it:

    η = xᵀw + level + g + (w − μ)ᵀt + δ        t ~ N(0, u·Λ)

g is the period effect, u the item's uncertainty, and Λ the covariance of vectors about what their content predicts.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import POPULARITY, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, is_dated, periods_of
from banditmeta.learners.items.conditional import Gaussians, Regressors, Side
from banditmeta.learners.items.periods import period_effects, periods_in
from banditmeta.learners.items.vectors import repeat_weights
from banditmeta.learners.levels.filter import Evidence, fitted_levels, updated_levels
from banditmeta.learners.mixed_model.online import NewRows, counted_weights
from banditmeta.learners.mixed_model.random_effects import vector_scatter
from banditmeta.learners.settings import Settings
from banditmeta.model.levels import ItemLevels
from banditmeta.model.model import RandomEffects
from banditmeta.model.offsets import TypicalRows
from banditmeta.model.prior import Prior, items_of
from banditmeta.model.summary import merged

#: The values of V that are tried, over that of the fitted items; and the log-evidence that each doubling must gain.
WIDER, CHARGE = 2.0 ** np.arange(16), 0.5
#: V is at least this share of a row's variance.
LEAST_SHARE = 1e-3
ITEM_FOLDS = 4


def with_fitted_levels(prior: Prior, logs: TaskLogs, half_life: float | None, settings: Settings) -> Prior:
    """At that half-life, or at the one that forward validation chooses. The prior was fitted to these logs."""
    assert logs.time is not None
    step = _Step(prior, logs, settings)
    levels = fitted_levels(step.before, step.evidence(), half_life, settings, is_dated=is_dated(logs.time))
    if levels.half_life < np.inf:
        return step.prior_with(levels)
    return with_items_as(prior, step.table, replace(step.effects, levels=levels))


def with_new_rewards(prior: Prior, logs: TaskLogs, settings: Settings) -> Prior:
    """The `logs` have the prior's features, and it has all of their items."""
    step = _Step(prior, logs, settings)
    before, rows = step.before, step.evidence()
    g = step.period_effects(rows)
    rows = rows._replace(natural_mean=rows.natural_mean - rows.precision * (before.common + g))
    levels = _with_best_variance(updated_levels(before, rows, settings))
    common = before.common + rows.precision @ g / (np.sum(levels.fitted + levels.precision) or 1)
    levels = replace(levels, rows=before.rows + logs.n_rows, common=float(common))
    step.move_vectors(step.typical.offsets(levels, step.of_tasks)[step.items] + g)
    return step.prior_with(levels)


class _Step:
    """The prior's items, with a last one that stands for any new item; and some rows on them."""

    def __init__(self, prior: Prior, logs: TaskLogs, settings: Settings) -> None:
        assert prior.schema is not None
        self.prior = prior
        self.settings = settings
        self.table = table = items_of(prior)
        items = positions_in(prior.schema, logs)
        assert items is not None
        self.items = np.where(items < 0, len(table.ids), items)
        self.times = None if logs.time is None else as_numbers(logs.time)
        self.learnt = prior.schema.item_features.start + np.arange(len(table.learnt))
        self.uncertainty = table.uncertainties
        self.scatter = vector_scatter(table)
        self.mean = merged(prior.model.components, prior.model.weights).mean[self.learnt]
        variance = float(self.mean @ self.scatter @ self.mean)
        effects = prior.model.random_effects or RandomEffects(self.uncertainty * variance, 1.0, cold_start=variance)
        self.effects = effects = replace(effects, variances=effects.of(np.arange(len(self.uncertainty))))
        self.before = before = effects.levels.of_items(len(table.ids)) if effects.levels else self._unmoved(variance)

        # The sums hold only about one line, so its variances are those of the fit and not those of the levels by now.
        self.of_levels = 1 / (1 / before.fitted_variance + before.fitted)
        self.typical = TypicalRows(prior.model, prior.schema, prior.feature_mean, self.of_tasks + self.of_levels)
        weights = counted_weights(logs, prior.seen) * repeat_weights(logs, table.most_repeats)
        self.rows = NewRows(prior.model, logs, weights, self.of_tasks[self.items])

    @property
    def of_tasks(self) -> Array:
        """s² apart from the level, which all tasks share. The fit's cold-start variance includes a new item's level."""
        return self.effects.residual + max(self.effects.cold_start - self.before.fitted_variance, 0) * self.uncertainty

    def _unmoved(self, variance: float) -> ItemLevels:
        prior, counts = self.prior, self.table.row_counts
        assert prior.schema is not None
        line = TypicalRows(prior.model, prior.schema, prior.feature_mean, self.effects.variances).line
        precisions = line.slope**2 / (line.noise2 + line.slope**2 * self.effects.variances.min())
        row_precision = float(np.average(precisions, weights=counts + 1e-9))
        return ItemLevels.unmoved(counts * precisions, max(variance, LEAST_SHARE / row_precision), row_precision)

    def evidence(self) -> Evidence:
        """A reward is wild only if it is far from the item's other rewards of about that time too."""
        block = 0 if self.times is None else periods_of(self.times, self.settings.forward_blocks)
        peers = block * len(self.uncertainty) + self.items
        slope, information = self.rows.on_levels(self.of_levels[self.items], self.before.means[self.items], peers)
        return Evidence(self.items, self.times, information, slope)

    def period_effects(self, rows: Evidence) -> Array:
        """Each row's g. Nothing is assumed of an item without rows, or a lot of it alone could not tell its level."""
        if rows.times is None or not self.settings.period_effects:
            return np.zeros(len(rows.items))
        before, period = self.before, periods_in(rows.times, self.settings)
        anchors = (before.fitted + before.precision > 0) / before.variances
        surprise = rows.natural_mean - rows.precision * before.means[rows.items]
        return period_effects(rows.items, period, rows.precision, surprise, anchors, self.settings)[period]

    def move_vectors(self, offsets: Array) -> None:
        """For rows whose η have these offsets. The moves leave μᵀt at zero, since the level has that part."""
        for _ in range(self.settings.update_sweeps):
            self.rows.sweep(offsets)
        slope, information = self.rows.sites.on_levels(self.rows.theta, self.rows.shifts)
        along = self.scatter @ self.mean
        values, vectors = np.linalg.eigh(self.scatter - np.outer(along, along) / (along @ self.mean or 1))
        root = vectors * np.sqrt(values.clip(0))
        moves, self.uncertainty = item_moves(
            self.items, self._deviations() @ root, slope, information, self.uncertainty
        )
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
        prior = with_items_as(self.prior, self.table, self.effects)
        assert prior.schema is not None
        typical = TypicalRows(prior.model, prior.schema, prior.feature_mean, self.of_tasks + self.of_levels)
        variances = self.of_tasks + levels.variances
        effects = replace(self.effects, variances=variances, levels=levels, offsets=typical.offsets(levels, variances))
        return with_items_as(prior, self.table, effects)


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
