"""From implicit feedback, whose rows are only the items that tasks chose, to item vectors and a `Model`.

The factorisation is first fitted without some tasks, on which the item-to-item term gets its weight. They then join.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.features import features_of
from banditmeta.data.items import ITEM_BIAS, ITEM_MEAN, POPULARITY, Catalogue, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema
from banditmeta.data.splits import task_folds
from banditmeta.learners.implicit.model import cooccurrence_weight, implicit_model, with_weight
from banditmeta.learners.items.conditional import Gaussians, Regressors
from banditmeta.learners.items.factorisation import Entries, Factorisation
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli
from banditmeta.model.model import Model

#: A fifth of the tasks are held out, up to this many.
MOST_HELD_OUT = 300
#: Other learners see at most this many tasks.
SHOWN_TASKS = 1000
#: An item that nobody chose counts as chosen by this many tasks.
UNCHOSEN = 0.5


def learn_implicit(logs: TaskLogs, settings: Settings) -> TaskLogs:
    """The model, as the `source_model` of rows of 0 and 1 that any other learner can take.

    They have the learnt features, and are those of a policy that showed items in proportion to popularity.
    """
    assert logs.items is not None and logs.item_codes is not None and logs.own_schema is not None
    chosen, times, strengths = _matrices(logs, settings)
    profiles = np.zeros((logs.n_tasks, 0)) if logs.profiles is None else logs.profiles
    catalogue, own_schema = logs.items, logs.own_schema
    content = catalogue.content[chosen]

    def first_fit(strengths: csr_array, profiles: Array) -> Factorisation:
        fitted = Factorisation(_entries(strengths), profiles, content, Bernoulli(), settings)
        fitted.sweep([1.0] * settings.implicit_sweeps + [0.5] * 2)
        return fitted

    def learnt(fitted: Factorisation, times: csr_array) -> tuple[Model, Schema]:
        root = _root(fitted)
        # Whatever is unknown of an item's (b, v) is its random effect. All of it is, for the new item that comes last.
        known, new = fitted.unknown_variances()
        variances = np.full(len(catalogue.ids) + 1, new)
        variances[chosen] = known
        schema = replace(own_schema, items=_table(catalogue, chosen, fitted, root, variances))
        return implicit_model(schema, chosen, fitted, root, variances, times), schema

    def without(held: Mask) -> tuple[tuple[Gaussians, Gaussians], float]:
        """A start for all the tasks and for the items, and the weight that is best for the `held` tasks."""
        fitted = first_fit(strengths[~held], profiles[~held])
        trial = learnt(fitted, times[~held])
        prior = fitted.tasks.intercept, fitted.tasks.prior_variance
        tasks = Gaussians(*(np.tile(row.astype(np.float32), (logs.n_tasks, 1)) for row in prior))
        tasks.mean[~held], tasks.variance[~held] = fitted.tasks.posterior
        return (tasks, fitted.items.posterior), cooccurrence_weight(*trial, logs.select(held), settings)

    if logs.n_tasks < 5:
        fitted, weight = first_fit(strengths, profiles), 0.0
    else:
        folds = max(5, -(-logs.n_tasks // MOST_HELD_OUT))
        start, weight = without(task_folds(logs.n_tasks, settings.seed, folds=folds, enough=1)[0])
        fitted = Factorisation(_entries(strengths), profiles, content, Bernoulli(), settings, start)
        del start
        for _ in range(2):  # The new tasks are fitted before any item hears of them.
            fitted.update(fitted.tasks, fitted.items, 1)
    fitted.sweep([1.0] * 2 + [0.5] * 3)
    model, schema = learnt(fitted, times)
    return _shown(logs, times.sign(), chosen, schema, settings).changed(source_model=with_weight(model, weight))


def _matrices(logs: TaskLogs, settings: Settings) -> tuple[Indices, csr_array, csr_array]:
    """The items that were chosen; and for tasks by those, each pair's number of rows and its strength."""
    assert logs.item_codes is not None
    chosen, columns = np.unique(logs.item_codes, return_inverse=True)
    rows = logs.owners.astype(np.int32), columns.astype(np.int32)
    times = csr_array((np.ones(logs.n_rows, dtype=np.float32), rows))
    first, strength = first_choices(logs, settings)
    assert first.item_codes is not None
    pairs = first.owners.astype(np.int32), np.searchsorted(chosen, first.item_codes).astype(np.int32)
    return chosen, times, csr_array((strength.astype(np.float32), pairs))


def first_choices(logs: TaskLogs, settings: Settings) -> tuple[TaskLogs, Array]:
    """Each task's first row of each item, and that pair's strength.

    That is the mean weight of the pair's rows. It is capped as repeats are, and averages 1.
    """
    weights = logs.weight
    if (groups := logs.groups) is not None:
        is_first = np.zeros(logs.n_rows, dtype=bool)
        is_first[np.unique(groups, return_index=True)[1]] = True
        weights = None if weights is None else (np.bincount(groups, weights) / np.bincount(groups))[groups[is_first]]
        logs = logs.take(is_first)
    if weights is None:
        return logs, np.ones(logs.n_rows)
    weights = np.minimum(weights, np.quantile(weights, settings.repeat_quantile, method="higher"))
    return logs, weights / weights.mean()


def _entries(strengths: csr_array) -> Entries:
    entries = strengths.tocoo()
    return Entries(entries.row, entries.col, np.broadcast_to(1.0, entries.nnz), entries.data)


def _table(catalogue: Catalogue, chosen: Indices, fitted: Factorisation, root: Array, variances: Array) -> ItemTable:
    """An item has its share of the tasks, its popularity, its bias and z = rootᵀ(1, v). Then η = bias + zᵀN(0, I).

    `chosen` has the positions in the catalogue of the factorisation's items. A listed item that nobody chose has the z
    of its content, and counts as chosen by half a task. A new item also has the bias that its content predicts.
    """
    items = fitted.items
    to_z = items.from_covariates()
    to_z[:, 0] = np.eye(1, len(to_z))
    to_z = to_z @ root
    Z = to_z[0] + catalogue.content @ to_z[1:]
    Z[chosen] = Regressors.of(items.posterior).X @ root
    counts = np.zeros(len(Z))
    counts[chosen] = items.weights
    shares = counts.clip(UNCHOSEN) / (max(len(fitted.tasks.counts), counts.max()) + 1)
    biases = biases_of(shares, np.vecdot(Z, Z) + variances[:-1])
    # The factorisation's regression gives the differences between items, and the fitted items give their level.
    to_change = fitted.for_average_task(items.from_covariates())[:, 0]
    to_change[0] = -catalogue.content[chosen].mean(axis=0) @ to_change[1:]
    constant = np.eye(1, len(to_z))[0]
    to_share, to_bias = shares[chosen].mean() * (constant + to_change), biases[chosen].mean() * constant + to_change
    return ItemTable(
        catalogue.name,
        catalogue.ids,
        learnt=(ITEM_MEAN, POPULARITY, ITEM_BIAS, *(f"item factor {j + 1}" for j in range(Z.shape[1]))),
        vectors=np.column_stack([shares, np.log1p(counts), biases, Z]),
        n_slopes=0,
        columns=catalogue.columns,
        average=catalogue.content.mean(axis=0),
        from_content=np.column_stack([to_share, 0 * constant, to_bias, to_z]),
        labels=catalogue.labels,
        counts=counts,
    )


def _root(fitted: Factorisation) -> Array:
    """Of the covariance of all tasks' (c, a), (1 + k, r), with the directions that move η most first."""
    items = fitted.items
    root = np.linalg.cholesky(fitted.tasks.covariance())
    Z = Regressors.of(items.posterior).X @ root
    variances, directions = np.linalg.eigh(Z.T * items.counts @ Z / items.counts.sum())
    kept = max(np.count_nonzero(variances > fitted.settings.least_factor_variance), 1)
    return np.asarray(root @ directions[:, ::-1][:, :kept])


def biases_of(shares: Array, variances: Array) -> Array:
    """The means of η at which items have these chances, so that an unknown task gets the most popular ones."""
    return Bernoulli().mean_of_eta(shares, variances, logit(shares))


def _shown(logs: TaskLogs, Y: csr_array, chosen: Indices, schema: Schema, settings: Settings) -> TaskLogs:
    rng = np.random.default_rng(settings.seed)
    tasks = np.sort(rng.permutation(logs.n_tasks)[:SHOWN_TASKS])
    drawn = rng.choice(Y.indices, (len(tasks), settings.rows_per_task))
    owners, columns = np.divmod(np.unique(np.arange(len(tasks))[:, None] * len(chosen) + drawn), len(chosen))
    return TaskLogs.adopt(
        logs.task_ids[tasks],
        np.bincount(owners),
        features_of(schema, np.ones((len(owners), 1)), chosen[columns]),
        np.asarray(Y[tasks[owners], columns], dtype=float),
        schema,
        profiles=None if logs.profiles is None else logs.profiles[tasks],
        items=logs.items,
        item_codes=chosen[columns],
        ordered=False,
        is_in_id_order=True,
    )
