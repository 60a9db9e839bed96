"""The step from logs with item ids or contexts to the features that every learner sees."""

from dataclasses import replace
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np

from banditmeta import logs as logs_module
from banditmeta._checks import Array, Mask
from banditmeta._progress import progress
from banditmeta._threads import one_blas_thread
from banditmeta.features.choices import learn_choices
from banditmeta.features.maps import ROWS_AT_ONCE, compose, encode_like
from banditmeta.features.means import usual_values
from banditmeta.features.vectors import ItemVectors
from banditmeta.features.votes import evenly_heard
from banditmeta.logs import TaskLogs

#: A task's rows get vectors that were made without its fold of tasks.
FOLDS = 10

_LEARNT: WeakKeyDictionary[TaskLogs, TaskLogs] = WeakKeyDictionary()


def learn_features(logs: TaskLogs) -> TaskLogs:
    """The logs as a learner takes them: in the order of their ids, with the learnt features and their schema.

    Huge logs with item ids give a sample of their tasks, with vectors that were learnt from them all. The result is
    remembered for as long as the logs live, so several learners share the work. Logs of choices give
    other rows than their own; see `learn_choices`.
    """
    if not logs.needs_features:
        return logs.in_id_order()[0]
    if logs not in _LEARNT:
        ordered, _ = logs.in_id_order()
        if logs.are_choices:
            with one_blas_thread():
                return _LEARNT.setdefault(logs, learn_choices(ordered))
        _LEARNT[logs] = _encoded(ordered, _fitted_tasks(ordered))
    return _LEARNT[logs]


def without_tastes(logs: TaskLogs) -> TaskLogs:
    """The same for a learner that only ranks items by their mean or their popularity. No factors are trained."""
    ordered, _ = logs.in_id_order()
    return _encoded(ordered, _fitted_tasks(ordered), tastes=False)


def _fitted_tasks(logs: TaskLogs) -> Mask:
    is_huge = logs.items is not None and logs.n_rows > logs_module.MOST_FITTED_ROWS
    return logs.some_tasks(logs_module.MOST_FITTED_ROWS) if is_huge else np.ones(logs.n_tasks, dtype=bool)


def features_by_row(logs: TaskLogs) -> Array:
    """The same features for every row, in the logs' own order."""
    learnt = learn_features(logs)
    if logs.are_choices:
        return encode_like(logs, learnt.schema).features
    ordered, rows = logs.in_id_order()
    if learnt.n_rows < logs.n_rows:
        learnt = _encoded(ordered, np.ones(logs.n_tasks, dtype=bool))
    return learnt.features if rows is None else learnt.features[np.argsort(rows)]


@one_blas_thread()
def _encoded(logs: TaskLogs, tasks: Mask, *, tastes: bool = True) -> TaskLogs:
    """Learn a map from all the logs, and apply it to some `tasks`.

    A vector that had seen a row's reward would look better to a learner than it is. So these rows' vectors are
    cross-fitted, while the schema's, which serve new tasks, are made from all the rows.
    """
    assert logs.own_schema is not None
    schema, own = logs.own_schema, logs.own_features
    if schema.crossing:
        centre = own[:, list(schema.crossing.context)].mean(axis=0)
        schema = replace(schema, crossing=replace(schema.crossing, centre=tuple(centre.tolist())))
    if logs.items is None or logs.item_codes is None:
        return encode_like(logs, schema)

    rng = np.random.default_rng(0)
    items = ItemVectors(evenly_heard(logs, rng), schema.crossing, rng, tastes=tastes)
    table = replace(items.table(), usual=usual_values(logs.items, logs.item_codes, schema, own))
    schema = replace(schema, items=table)
    if schema.crossing and tastes:
        schema = replace(schema, crossing=items.crossed(schema.crossing, own.shape[1]))
    wanted = logs if tasks.all() else logs.select(tasks)
    if items.has_indicators:  # Beside an indicator, a mean without the row's fold would give that fold's rewards away.
        return encode_like(wanted, schema)

    assert wanted.item_codes is not None
    features = np.empty((wanted.n_rows, len(schema.feature_names)))
    count = ceil(FOLDS * wanted.n_rows / logs.n_rows)
    folds = np.where(tasks, rng.permutation(logs.n_tasks) % count, -1)
    shares = np.bincount(logs.item_codes, minlength=len(table.ids)) / logs.n_rows
    for fold in range(min(count, logs.n_tasks)):
        progress("Cross-fitting item vectors", fold, count)
        vectors = items.vectors(folds != fold)
        # Without a fold of high rewards all items look worse, which would give those rewards away.
        vectors += shares @ (table.vectors - vectors)
        held_out = np.flatnonzero(np.repeat(folds[tasks] == fold, wanted.counts))
        for rows in np.array_split(held_out, 1 + len(held_out) // ROWS_AT_ONCE):
            features[rows] = compose(schema, wanted.own_features[rows], vectors[wanted.item_codes[rows]])
    return wanted.with_features(features, schema)
