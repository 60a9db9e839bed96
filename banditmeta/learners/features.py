"""The step from logs with item ids or contexts to the features that every learner sees.

`learn_features` fits a `Schema` to logs and applies it to them. `data.features.encode_like` applies it to other logs.
"""

from dataclasses import replace
from math import ceil

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta._support.progress import progress
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.clock import without_wrong_dates
from banditmeta.data.features import ROWS_AT_ONCE, compose, encode_like
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.ordering import in_id_order
from banditmeta.data.outliers import without_outliers
from banditmeta.data.schema import Schema
from banditmeta.data.splits import task_folds
from banditmeta.learners.implicit.fit import learn_implicit
from banditmeta.learners.items.means import usual_values
from banditmeta.learners.items.periods import cross_fitted_periods, on_scale_of_eta
from banditmeta.learners.items.vectors import ItemVectors, repeat_weights, repeats_cap
from banditmeta.learners.settings import Settings


@one_blas_thread()
def learn_features(logs: TaskLogs, settings: Settings, *, identity: bool = True) -> TaskLogs:
    """The logs as a learner takes them: in the order of their ids, without outliers, and with the learnt features.

    Huge logs with item ids give a sample of their tasks, with vectors that were learnt from them all. Implicit feedback
    gives other rows than its own; see `learn_implicit`. Without `identity`, rated items have no factors or indicators.
    """
    check_logs(logs)
    logs = without_wrong_dates(logs)
    source = logs.source or logs
    logs, _ = in_id_order(without_outliers(logs))
    if logs.is_implicit:
        logs = learn_implicit(logs, settings)
    elif logs.needs_features:
        tasks = logs.some_tasks(settings.fitted_rows if logs.items else logs.n_rows, seed=settings.seed)
        logs = _encoded(logs, tasks, settings, identity)
    return logs.changed(source=source)


@one_blas_thread()
def encoded_row_for_row(logs: TaskLogs) -> TaskLogs:
    """The features of the default settings, for every row and in the logs' own order."""
    ordered, rows = in_id_order(logs)
    if logs.is_implicit:
        return encode_like(logs, learn_implicit(ordered, Settings()).schema)
    encoded = _encoded(ordered, np.ones(logs.n_tasks, dtype=bool), Settings(), identity=True)
    return logs.with_features(encoded.features if rows is None else encoded.features[np.argsort(rows)], encoded.schema)


def _encoded(logs: TaskLogs, tasks: Mask, settings: Settings, identity: bool) -> TaskLogs:
    """Learn a schema from all the logs, and apply it to some `tasks`.

    A vector that had seen a row's reward would look better to a learner than it is. So these rows' vectors are
    cross-fitted: made without the row's fold of tasks. The schema's, which serve new tasks, are made from all the rows.
    """
    assert logs.own_schema is not None
    schema = logs.own_schema
    if schema.crossing:
        centre = logs.own_features[:, list(schema.crossing.context)].mean(axis=0)
        schema = replace(schema, crossing=replace(schema.crossing, centre=tuple(centre.tolist())))
    if logs.items is None or logs.item_codes is None:
        return encode_like(logs, schema)

    most_repeats = repeats_cap(logs, settings.repeat_quantile)
    weight = repeat_weights(logs, most_repeats) * logs.row_weights
    periods = cross_fitted_periods(logs, weight, settings)
    items = ItemVectors(logs, weight, periods, schema.crossing, settings, identity=identity)
    usual = usual_values(logs.items, logs.item_codes, schema, logs.own_features)
    table = replace(items.table(), usual=usual, most_repeats=most_repeats)
    schema = replace(schema, items=table, has_periods=periods is not None)
    if schema.crossing and identity:
        schema = replace(schema, crossing=items.crossed(schema.crossing, logs.own_features.shape[1]))
    wanted = logs if tasks.all() else logs.select(tasks)
    features = _cross_fitted(items, schema, logs, tasks, wanted)
    if periods is not None:
        features[:, -1] = on_scale_of_eta(periods, logs)[tasks[logs.owners]]
    return wanted.with_features(features, schema)


def _cross_fitted(items: ItemVectors, schema: Schema, logs: TaskLogs, tasks: Mask, wanted: TaskLogs) -> Array:
    """The features of the `wanted` logs, which are some `tasks` of all."""
    settings, table = items.settings, schema.items
    count = ceil(settings.cross_fitting_folds * wanted.n_rows / logs.n_rows)
    if items.has_indicators or not count:  # Beside an indicator, a mean without a fold would give its rewards away.
        return encode_like(wanted, schema).features.copy()

    assert table is not None and logs.item_codes is not None and wanted.item_codes is not None
    features = np.empty((wanted.n_rows, len(schema.feature_names)))
    shares = np.bincount(logs.item_codes, minlength=len(table.ids)) / logs.n_rows
    folds = task_folds(wanted.n_tasks, settings.seed, folds=count) or [np.ones(wanted.n_tasks, dtype=bool)]
    for number, held in enumerate(folds):
        progress("Cross-fitting item vectors", number, len(folds))
        others = np.ones(logs.n_tasks, dtype=bool)
        others[tasks] = ~held
        vectors = items.vectors(others)
        # Without a fold of high rewards all items look worse, which would give those rewards away.
        vectors += shares @ (table.vectors - vectors)
        held_out = np.flatnonzero(np.repeat(held, wanted.counts))
        for rows in np.array_split(held_out, 1 + len(held_out) // ROWS_AT_ONCE):
            features[rows] = compose(schema, wanted.own_features[rows], vectors[wanted.item_codes[rows]])
    return features
