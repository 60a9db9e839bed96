"""Applying a schema. With a row's own features u, its centred context z among them, and its item's vector (e, g):

    x = (u, e, gᵀz, z ⊗ partners)

The partners are those entries of (u, e) that the schema's crossing lists. A period effect may come last.
"""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema

ROWS_AT_ONCE = 2**14


def compose(schema: Schema, row_features: Array, vectors: Array | None) -> Array:
    """The features (n, d) of rows with their `own` features, and their items' rows of `ItemTable.vectors`."""
    crossing, items = schema.crossing, schema.items
    if not crossing and not items:
        return row_features
    context = row_features[:, list(crossing.context)] - np.array(crossing.centre) if crossing else row_features[:, :0]
    parts = [row_features]
    if items and vectors is not None:
        parts.append(vectors[:, : items.width])
        if items.n_slopes:
            parts.append(np.vecdot(vectors[:, items.width :], context)[:, None])
    if crossing and crossing.partners:
        partners = np.hstack(parts)[:, list(crossing.partners)]
        products = context[:, :, None] * partners[:, None, :]
        parts.append(products.reshape(len(row_features), context.shape[1] * partners.shape[1]))
    return np.concatenate([*parts, np.zeros((len(row_features), int(schema.has_periods)))], axis=1)


def features_of(schema: Schema, row_features: Array, items: Indices | None) -> Array:
    """The same, for `items` given by their positions in the schema's table. At −1 is an average new item."""
    table = schema.items
    if table is None or items is None:
        return compose(schema, row_features, None)
    vectors = table.vectors[items]
    vectors[items < 0] = table.unrated(table.average)
    return compose(schema, row_features, vectors)


def as_arms(schema: Schema, row_features: Array, items: Indices) -> Array:
    """The same, for items on offer: a column that follows the item, such as a price, has each one's usual value."""
    if schema.items is not None and schema.items.usual is not None:
        row_features = row_features.copy()
        row_features[:, schema.following_features] = schema.items.usual[items]
    return features_of(schema, row_features, items)


def positions_in(schema: Schema, logs: TaskLogs) -> Indices | None:
    """Of each row's item in the schema's table, (n,)."""
    if schema.items is None or logs.items is None:
        return None
    return np.asarray(schema.items.positions(logs.items.ids)[logs.item_codes])


def encode_like(logs: TaskLogs, schema: Schema | None) -> TaskLogs:
    """Other tasks of the same table, with the features that were learnt, and no look at their rewards."""
    if schema is None or not logs.needs_features:
        return logs
    items = positions_in(schema, logs)
    features = np.empty((logs.n_rows, len(schema.feature_names)))
    for start in range(0, logs.n_rows, ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        features[rows] = features_of(schema, logs.own_features[rows], None if items is None else items[rows])
    return logs.with_features(features, schema)
