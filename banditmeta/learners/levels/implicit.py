"""The step for items under implicit feedback, where a level multiplies an item's share of all choices.

The evidence is each item's count of choices, less the count that its fitted share expects. Expected counts add up to
the observed ones, so a busy period moves no level.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import ITEM_BIAS, POPULARITY, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, is_dated
from banditmeta.inference.arms import Arms
from banditmeta.inference.random_effects import ItemPosterior
from banditmeta.learners.items.implicit import UNCHOSEN, biases_of, first_choices
from banditmeta.learners.items.implicit_model import FIRST_FACTOR
from banditmeta.learners.items.vectors import repeat_weights
from banditmeta.learners.levels.half_life import Evidence, choose_wandering
from banditmeta.learners.levels.rewards import item_moves, with_items_as
from banditmeta.learners.settings import Settings
from banditmeta.model.levels import ItemLevels, Wandering
from banditmeta.model.likelihoods.bernoulli import logistic
from banditmeta.model.model import RandomEffects
from banditmeta.model.prior import Prior, items_of

#: Only so many of a lot's tasks move the items' factors.
MOST_TASKS = 2000


def with_wandering_shares(prior: Prior, logs: TaskLogs, half_life: float | None, settings: Settings) -> Prior:
    """At that half-life, or at the one that forward validation chooses. The `logs` are those that it was fitted to."""
    assert logs.time is not None and prior.schema is not None and prior.model.random_effects is not None
    logs, strengths = first_choices(logs, settings)
    items, times = positions_in(prior.schema, logs), _times(logs)
    assert items is not None and times is not None and logs.time is not None
    found = choose_wandering(Evidence(items, times, strengths, 0 * strengths), half_life, settings, is_ratio=True)
    if found is None:
        return prior
    levels = _levels_of(prior)
    wandering = Wandering(*found, float(times.max()), is_dated(logs.time), levels.precision, levels.natural_mean)
    levels = _with_choices(replace(levels, wandering=wandering), _shares(prior), items, times, strengths, are_new=False)
    return with_items_as(prior, items_of(prior), replace(prior.model.random_effects, levels=levels))


def with_new_choices(prior: Prior, logs: TaskLogs, settings: Settings, *, were_shown: bool) -> Prior:
    """The `logs` have the prior's features. Items that `were_shown` have rewards, and are compared among themselves."""
    assert prior.schema is not None and prior.model.random_effects is not None
    levels, table = _levels_of(prior), items_of(prior)
    variances = prior.model.random_effects.of(np.arange(len(levels.fitted)))
    if were_shown:
        weights = repeat_weights(logs, 1) * (1 if logs.weight is None else logs.weight)
        items = positions_in(prior.schema, logs)
        assert items is not None
        # The scale is that at which the present levels expect all of the clicks.
        expected = weights * _shares(prior)[items]
        expected *= weights @ logs.reward / (expected @ np.exp(levels.means[items]))
        levels = levels.with_rows(items, _times(logs), expected, weights * logs.reward - expected)
        levels = replace(levels, rows=levels.rows + logs.n_rows)
    else:
        logs, strengths = first_choices(logs, settings)
        items = positions_in(prior.schema, logs)
        assert items is not None
        levels = _with_choices(levels, _shares(prior), items, _times(logs), strengths, are_new=True)
        table, variances = _moved(prior, logs, items, variances, settings)
    return with_items_as(prior, table, RandomEffects(variances, 1.0, levels))


def _times(logs: TaskLogs) -> Array | None:
    return None if logs.time is None else as_numbers(logs.time)


def _shares(prior: Prior) -> Array:
    """The share of the tasks that is expected to choose each item, apart from its level, (I,)."""
    table, effects = items_of(prior), prior.model.random_effects
    assert effects is not None
    variances = np.sum(table.vectors[:, FIRST_FACTOR:] ** 2, axis=1) + effects.of(np.arange(len(table.ids)))
    return prior.model.likelihood.expected_reward(table.vectors[:, table.learnt.index(ITEM_BIAS)], variances)


def _levels_of(prior: Prior) -> ItemLevels:
    """For all of its items. At first, an item's popularity tells its count in the fitted logs."""
    table, effects = items_of(prior), prior.model.random_effects
    if effects and effects.levels:
        return effects.levels.of_items(len(table.ids))
    counts = np.append(np.expm1(table.vectors[:, table.learnt.index(POPULARITY)]), 0).clip(UNCHOSEN)
    vague = 1 / np.finfo(np.float32).eps.item()  # The counts are the whole prior.
    return ItemLevels(counts, 0 * counts, 0 * counts, vague, vague, 1.0, 0, is_ratio=True)


def _with_choices(
    levels: ItemLevels, shares: Array, items: Indices, times: Array | None, strengths: Array, *, are_new: bool
) -> ItemLevels:
    """Each choice is observed of its own item, and expected of every item by its share."""
    step = ItemLevels.with_rows if are_new else ItemLevels.with_recent_rows
    every = np.arange(len(shares))
    shares = shares / shares.sum()
    levels = step(levels, items, times, 0 * strengths, strengths)
    when = None
    if levels.wandering and times is not None:  # The one time at which they all would have the same discount.
        now, half_life = times.max(), levels.wandering.half_life
        when = np.full(
            len(every), now + half_life * np.log2(np.average(2 ** ((times - now) / half_life), weights=strengths))
        )
    return step(levels, every, when, strengths.sum() * shares, -strengths.sum() * shares)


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
    variances = np.minimum(variances, uncertainty * variances[-1])

    touched = np.unique(items)
    vectors = table.vectors.copy()
    vectors[touched, FIRST_FACTOR:] += moves[touched] * scale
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
        belief.observe_implicit(Arms(logs.features[rows], items[rows]))
        weights.append(belief.weights[0])
    W = np.array(weights)
    factors = len(items_of(prior).learnt) - FIRST_FACTOR
    return W[:, -factors:], logistic(W @ model.implicit.negatives.T) @ model.implicit.negative_weights
