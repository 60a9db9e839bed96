"""The prior of implicit feedback, and what new rows do to it. An item's level multiplies its share of all choices."""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import ITEM_BIAS, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, is_dated
from banditmeta.inference.arms import Arms
from banditmeta.inference.random_effects import ItemPosterior
from banditmeta.learners.implicit.fit import UNCHOSEN, biases_of, first_choices
from banditmeta.learners.implicit.model import FIRST_FACTOR
from banditmeta.learners.items.vectors import repeat_weights
from banditmeta.learners.levels.filter import Evidence, fitted_levels, updated_levels
from banditmeta.learners.levels.rewards import item_moves, with_items_as
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.levels import ItemLevels
from banditmeta.model.likelihoods.bernoulli import logistic
from banditmeta.model.model import RandomEffects
from banditmeta.model.offsets import TypicalRows
from banditmeta.model.prior import Prior, items_of
from banditmeta.model.summary import summarise

#: Only so many of a lot's tasks move the items' factors.
MOST_TASKS = 2000


def implicit_prior(logs: TaskLogs, half_life: float | None, settings: Settings) -> Prior:
    """Of what `learn_features` made of implicit feedback; at that half-life, or else at a chosen one."""
    model, source, scaler = logs.source_model, logs.source, Scaler.scaled(logs)
    summary = summarise(model.components, model.weights, model.likelihood, scaler.original_arm)
    diagnostics = {"cooccurrence_weight": model.implicit.weight}
    prior = Prior.of(replace(model, summary=summary), diagnostics=diagnostics, **scaler.about)
    if half_life == np.inf:
        return prior
    assert source is not None and source.time is not None
    rows = _choices(prior, source, settings)
    levels = fitted_levels(_levels_of(prior), rows, half_life, settings, is_dated=is_dated(source.time))
    terms = replace(model.implicit, first_shares=_first_shares(prior, source, rows, settings))
    return _with_levels(prior.with_model(replace(prior.model, implicit=terms)), levels)


def _first_shares(prior: Prior, logs: TaskLogs, firsts: Evidence, settings: Settings) -> Array:
    """Among each item's rows in the latest quarter of the logs, shrunk toward that among all items'."""
    items, times = _rows(prior, logs)
    assert times is not None and firsts.times is not None and logs.item_codes is not None
    since, count = np.quantile(times, 0.75), len(items_of(prior).ids)
    at = np.flatnonzero(times >= since)
    distinct = np.unique(np.column_stack([items[at], logs.owners[at], times[at]]), axis=0)[:, 0].astype(int)
    rows, first = (np.bincount(own, minlength=count) for own in (distinct, firsts.items[firsts.times >= since]))
    return np.asarray(
        (first + settings.pseudo_rows * (first.sum() + 1) / (rows.sum() + 1)) / (rows + settings.pseudo_rows)
    )


def with_new_choices(prior: Prior, logs: TaskLogs, settings: Settings) -> Prior:
    """The `logs` have the prior's features, and it has all of their items."""
    assert prior.model.implicit is not None
    rows = _choices(prior, logs, settings)
    if (firsts := prior.model.implicit.first_shares) is not None:
        rows = rows._replace(natural_mean=rows.natural_mean * np.append(firsts, 1).take(rows.items, mode="clip"))
    levels = updated_levels(_levels_of(prior), rows, settings)
    logs, _ = first_choices(logs, settings)
    table, variances = _moved(prior, logs, _rows(prior, logs)[0], _variances(prior), settings)
    return _with_levels(with_items_as(prior, table, RandomEffects(variances, 1.0)), levels)


def with_new_clicks(prior: Prior, logs: TaskLogs, settings: Settings) -> Prior:
    """The same for items that were shown, and have rewards. They are compared among themselves."""
    levels, (items, times) = _levels_of(prior), _rows(prior, logs)
    weights = repeat_weights(logs, 1) * (1 if logs.weight is None else logs.weight)
    expected = weights * _shares(prior)[items]
    expected *= weights @ logs.reward / (expected @ (1 + levels.means[items]))  # The present levels expect all clicks.
    levels = updated_levels(levels, Evidence(items, times, expected, weights * logs.reward - expected), settings)
    return _with_levels(prior, replace(levels, rows=levels.rows + logs.n_rows))


def _rows(prior: Prior, logs: TaskLogs) -> tuple[Indices, Array | None]:
    """Each row's item and time."""
    assert prior.schema is not None
    items = positions_in(prior.schema, logs)
    assert items is not None
    return items, None if logs.time is None else as_numbers(logs.time)


def _choices(prior: Prior, logs: TaskLogs, settings: Settings) -> Evidence:
    logs, strengths = first_choices(logs, settings)
    shares = _shares(prior)
    return Evidence(*_rows(prior, logs), 0 * strengths, strengths, np.append(shares / shares.sum(), 0))


def _variances(prior: Prior) -> Array:
    """Of the random effects of all its items, and of any new one."""
    assert prior.model.random_effects is not None
    return prior.model.random_effects.of(np.arange(len(items_of(prior).ids) + 1))


def _shares(prior: Prior) -> Array:
    """The share of the tasks that is expected to choose each item, apart from its level, (I,)."""
    assert prior.schema is not None
    return TypicalRows(prior.model, prior.schema, prior.feature_mean, _variances(prior)).line.expected[:-1]


def _levels_of(prior: Prior) -> ItemLevels:
    """For all of its items."""
    table, effects = items_of(prior), prior.model.random_effects
    if effects and effects.levels:
        return effects.levels.of_items(len(table.ids))
    return ItemLevels.unmoved(table.row_counts, 1 / UNCHOSEN, 1.0, is_ratio=True)


def _with_levels(prior: Prior, levels: ItemLevels) -> Prior:
    variances = _variances(prior)
    offsets = np.log1p(levels.means) if levels.means.any() else None
    return with_items_as(prior, items_of(prior), RandomEffects(variances, 1.0, levels=levels, offsets=offsets))


def _moved(
    prior: Prior, logs: TaskLogs, items: Indices, variances: Array, settings: Settings
) -> tuple[ItemTable, Array]:
    """The items with their factors moved toward those who chose them, and their random effects' variances.

    A choice is set against sampled negatives: other choices' tasks, in proportion to the chance that they give the
    item. The negatives of an item weigh as much as its choices, so its level plays no part.
    """
    table, rng = items_of(prior), np.random.default_rng(settings.seed)
    tasks = np.sort(rng.permutation(logs.n_tasks)[:MOST_TASKS])
    rows = np.flatnonzero(np.isin(logs.owners, tasks))
    U, totals = _tastes(prior, logs, items, tasks)
    items, owners = items[rows], np.searchsorted(tasks, logs.owners[rows])
    bias = table.learnt.index(ITEM_BIAS)
    Z = table.vectors[:, FIRST_FACTOR:]

    negatives = np.repeat(items, settings.negatives_per_row)
    others = rng.choice(owners, len(negatives))
    expected = logistic(table.vectors[negatives, bias] + np.vecdot(Z[negatives], U[others])) / totals[others]
    counts = np.bincount(items, minlength=len(variances))
    expected *= counts[negatives] / np.bincount(negatives, expected)[negatives]
    centres = np.zeros((len(variances), U.shape[1]))
    np.add.at(centres, negatives, U[others] * (expected / counts[negatives])[:, None])

    shares = _shares(prior)
    scale = np.sqrt(np.average(Z**2, axis=0, weights=shares))
    both = np.append(items, negatives)
    X = (U[np.append(owners, others)] - centres[both]) * scale
    # Half of a pair's information is measured at the choice, so that one step cannot overshoot.
    slope, information = np.append(np.ones(len(items)), -expected), np.append(np.ones(len(items)), expected) / 2
    moves, uncertainty = item_moves(both, X, slope, information, (variances / variances[-1]).clip(max=1))

    touched = np.unique(items)
    vectors = table.vectors.copy()
    vectors[touched, FIRST_FACTOR:] += moves[touched] * scale
    # By the law of total variance, the random effect loses no more than the factors have come to explain.
    explained = np.append(np.sum(vectors[:, FIRST_FACTOR:] ** 2 - Z**2, axis=1), 0)
    variances = np.minimum(variances, np.maximum(uncertainty * variances[-1], variances - explained))
    total = np.sum(vectors[touched, FIRST_FACTOR:] ** 2, axis=1) + variances[touched]
    vectors[touched, bias] = biases_of(shares[touched], total)
    return replace(table, vectors=vectors), variances


def _tastes(prior: Prior, logs: TaskLogs, items: Indices, tasks: Indices) -> tuple[Array, Array]:
    """Some tasks' posterior means of their factors' weights, and their chances summed over the catalogue."""
    model = prior.model
    assert model.implicit is not None
    weights = []
    for task, start in zip(tasks, logs.starts[tasks], strict=True):
        belief = ItemPosterior(model.components[0], model, 1)
        if logs.profiles is not None:
            belief.personalise(logs.profiles[[task]])
        rows = slice(start, start + logs.counts[task])
        belief.observe_implicit(Arms(logs.features[rows], items[rows])[None])
        weights.append(belief.weights[0])
    W = np.array(weights)
    factors = len(items_of(prior).learnt) - FIRST_FACTOR
    return W[:, -factors:], logistic(W @ model.implicit.negatives.T) @ model.implicit.negative_weights
