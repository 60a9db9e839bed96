"""From logs of what tasks chose, which hold no other rows, to item vectors, a population, and rows for any learner."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from banditmeta._checks import Array, Indices
from banditmeta.catalogue import APPEAL, ITEM_MEAN, POPULARITY, Catalogue, ItemTable
from banditmeta.features.choice_factors import ChoiceFactors, Members, sample_by, sampling_shares
from banditmeta.features.maps import features_of
from banditmeta.features.pairs import tight_pairs
from banditmeta.likelihoods import Bernoulli
from banditmeta.logs import TaskLogs
from banditmeta.model import Choices, Component, Model, OwnParts
from banditmeta.schema import Schema

#: The pace of each sweep without the held-out tasks, and then with them. Half steps average out the samples' noise.
PACES, LAST_PACES = (1.0,) * 13 + (0.5,) * 2, (1.0,) * 2 + (0.5,) * 3
#: One task in so many is held out for the judge, up to the second number.
HELD_OUT, MOST_HELD_OUT = 5, 300
#: A direction is dropped if it adds less than this to the variance of a typical row's η.
LEAST_VARIANCE = 1e-3
#: The items that stand for the catalogue when an agent learns from a choice.
RIVALS = 2048
#: Steps that match an item's appeal to its share of the tasks.
APPEAL_STEPS = 12
#: Other learners see at most so many tasks, each with so many draws of an item.
SHOWN_TASKS, SHOWN_EACH = 1000, 100


class ChoiceFit(NamedTuple):
    """The items' vectors in a `schema`, and a `model` whose pairs have yet to get their weight."""

    schema: Schema
    model: Model


class LearntChoices(NamedTuple):
    """The `whole` fit; and for the judge, a `trial` that never saw the `held_out` tasks, if there are enough tasks."""

    whole: ChoiceFit
    trial: ChoiceFit | None
    held_out: TaskLogs | None


def learn_choices(logs: TaskLogs) -> TaskLogs:
    """What a learner takes: rows of 0 and 1, with the fit itself in their `choices`.

    The rows are those of a policy that showed each task items in proportion to their popularity.
    """
    assert logs.items is not None and logs.item_codes is not None
    rng = np.random.default_rng(0)
    order = rng.permutation(logs.n_tasks)
    known = logs.n_tasks - min(logs.n_tasks // HELD_OUT, MOST_HELD_OUT)
    chosen, columns = np.unique(logs.item_codes, return_inverse=True)
    places = np.argsort(order).astype(np.int32)[logs.owners], columns.astype(np.int32)
    times = csr_array((np.ones(logs.n_rows, dtype=np.float32), places))
    Y = times.sign()
    profiles = np.zeros((logs.n_tasks, 0)) if logs.profiles is None else logs.profiles[order]
    content = logs.items.content[chosen]

    factors = ChoiceFactors.start(Y[:known], profiles[:known], content, rng)
    factors.sweep(PACES, rng)
    trial = held_out = None
    if known < logs.n_tasks:
        trial = _fit_of(factors, times[:known], chosen, logs, rng)
        held_out = logs.select(order[known:])
        factors = factors.with_tasks(Y, profiles, content, rng)
    factors.sweep(LAST_PACES, rng)
    whole = _fit_of(factors, times, chosen, logs, rng)
    return _shown(logs, order, Y, chosen, LearntChoices(whole, trial, held_out), rng)


def _fit_of(
    factors: ChoiceFactors, times: csr_array, chosen: Indices, logs: TaskLogs, rng: np.random.Generator
) -> ChoiceFit:
    """`chosen` has the positions in the catalogue of the factors' items."""
    assert logs.items is not None and logs.own_schema is not None
    tasks, items = factors
    n_items = len(logs.items.ids)
    root = _root(factors)
    # Whatever is unknown of an item's (b, v) is its own part. All of it is, for the new item that comes last.
    moment = np.append(1, (tasks.intercept**2 + tasks.spread)[1:])
    own = np.full(n_items + 1, float(items.spread @ moment))
    own[chosen] = items.variance @ moment
    table = _table(logs.items, chosen, factors, root, own)
    schema = replace(logs.own_schema, items=table)

    found, found_lifts = tight_pairs(factors, np.bincount(times.indices[times.data > 1], minlength=len(chosen)), rng)
    neighbours = np.tile(np.arange(n_items)[:, None], found.shape[1])
    lifts = np.zeros(neighbours.shape)
    neighbours[chosen] = chosen[found]
    lifts[chosen] = found_lifts
    rivals, weights = sample_by(sampling_shares(items.rows), RIVALS, rng)
    arms = features_of(schema, np.ones((len(rivals), 1)), chosen[rivals])
    population, narrowing = _population(tasks, root, schema)
    choices = Choices(arms, weights, neighbours, lifts, narrowing)
    return ChoiceFit(
        schema, Model((population,), np.ones(1), Bernoulli(), 0.0, population, OwnParts(own, 1.0), choices)
    )


def _root(factors: ChoiceFactors) -> Array:
    """Of the covariance of all tasks' (c, a), (1 + k, r), with the directions that move η most first."""
    tasks, items = factors
    root = np.linalg.cholesky(tasks.covariance())
    Z = items.design().X @ root
    variances, directions = np.linalg.eigh(Z.T * items.rows @ Z / items.rows.sum())
    return np.asarray(root @ directions[:, ::-1][:, : max(np.count_nonzero(variances > LEAST_VARIANCE), 1)])


def _table(catalogue: Catalogue, chosen: Indices, factors: ChoiceFactors, root: Array, own: Array) -> ItemTable:
    """An item has its share of the tasks, its popularity, its appeal and z = rootᵀ(1, v). Then η = appeal + zᵀN(0, I).

    One that nobody chose has the z of its content, and counts as chosen by half a task.
    """
    tasks, items = factors
    slopes = items.slopes[:, 1:] / items.scale[:, None] @ root[1:]
    to_z = np.vstack([np.append(1, items.intercept[1:]) @ root - items.centre @ slopes, slopes])
    Z = to_z[0] + catalogue.content @ to_z[1:]
    Z[chosen] = items.design().X @ root
    counts = np.zeros(len(Z) + 1)
    counts[chosen] = items.rows
    shares = counts.clip(0.5) / (len(tasks.mean) + 1)
    average = catalogue.content.mean(axis=0)
    variances = np.append(np.vecdot(Z, Z), np.sum((to_z[0] + average @ to_z[1:]) ** 2)) + own
    first = np.column_stack([shares, np.log1p(counts), _appeal(shares, variances)])
    return ItemTable(
        catalogue.name,
        catalogue.ids,
        learnt=(ITEM_MEAN, POPULARITY, APPEAL, *(f"item factor {j + 1}" for j in range(Z.shape[1]))),
        vectors=np.column_stack([first[:-1], Z]),
        n_slopes=0,
        columns=catalogue.columns,
        average=average,
        from_content=np.column_stack([np.eye(len(to_z), 1) * first[-1], to_z]),
        labels=catalogue.labels,
    )


def _appeal(shares: Array, variances: Array) -> Array:
    """The means of η at which items have these chances, so that an unknown task gets the most popular ones."""
    appeal = logit(shares)
    for _ in range(APPEAL_STEPS):
        appeal += logit(shares) - logit(Bernoulli().expected_reward(appeal, variances))
    return np.asarray(appeal)


def _population(tasks: Members, root: Array, schema: Schema) -> tuple[Component, Array | None]:
    """On the features: a weight of 1 for the appeal, and a standard normal for z. Also `Choices.narrowing`."""
    d, r = len(schema.feature_names), root.shape[1]
    population = Component(np.eye(d)[d - r - 1], np.eye(d)[:, d - r :], 1.0, r)
    if not len(tasks.slopes):
        return population, None
    effect = tasks.slopes @ np.linalg.solve(tasks.covariance(), root)
    explained = effect.T @ (tasks.covariates.T @ tasks.covariates) @ effect / len(tasks.mean)
    on_features = population.factor @ effect.T / tasks.scale
    population = replace(population, profile_effect=on_features, profile_mean=tasks.centre)
    return population, np.linalg.cholesky(np.eye(r) - explained)


def _shown(
    logs: TaskLogs, order: Indices, Y: csr_array, chosen: Indices, learnt: LearntChoices, rng: np.random.Generator
) -> TaskLogs:
    """Y's rows are the tasks in that `order`."""
    schema = learnt.whole.schema
    places = np.argsort(order[:SHOWN_TASKS])
    drawn = rng.choice(Y.indices, (len(places), SHOWN_EACH))
    owners, columns = np.divmod(np.unique(np.arange(len(places))[:, None] * len(chosen) + drawn), len(chosen))
    tasks = order[places]
    return TaskLogs.adopt(
        logs.task_ids[tasks],
        np.bincount(owners),
        features_of(schema, np.ones((len(owners), 1)), chosen[columns]),
        np.asarray(Y[places[owners], columns], dtype=float),
        schema,
        profiles=None if logs.profiles is None else logs.profiles[tasks],
        items=logs.items,
        item_codes=chosen[columns],
        ordered=False,
        is_in_id_order=True,
        choices=learnt,
    )
