"""Logs back in the user's own columns, and from there in the features of a prior that was fitted on other logs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._checks import Array
from banditmeta.features.maps import encode_like
from banditmeta.frames.arms import encode_fields, own_features, with_items
from banditmeta.frames.request import Request
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior
from banditmeta.schema import Column, fold


def _cells(columns: Sequence[Column], values: Array) -> dict[str, Any]:
    """What each column held, from its features (n, width). A category that counted as the average is missing."""
    found: dict[str, Any] = {}
    blocks = np.split(values, np.cumsum([column.width for column in columns]), axis=1)
    for column, block in zip(columns, blocks, strict=False):
        names = np.array(column.categories or (), dtype=object)
        if column.tags:
            found[column.name] = [names[row == 1].tolist() for row in block]
        elif column.categories is not None:
            names = np.array([{"true": True, "false": False}.get(fold(name), name) for name in names], dtype=object)
            found[column.name] = np.append(names, np.array([None]))[
                np.where(block.max(axis=1) == 1, block.argmax(axis=1), -1)
            ].tolist()
        else:
            found[column.name] = list(block) if column.length else block[:, 0]
    return found


def _items(logs: TaskLogs) -> pd.DataFrame:
    assert logs.items is not None
    return pd.DataFrame({logs.items.name: logs.items.ids, **_cells(logs.items.columns, logs.items.content)})


def columns_of(logs: TaskLogs) -> pd.DataFrame:
    """A row for each of the logs', with the columns that were read as features: its own, its item's and its task's."""
    schema = logs.own_schema
    assert schema is not None
    tables = [pd.DataFrame(_cells(schema.columns, logs.own_features[:, int(schema.intercept) :]), range(logs.n_rows))]
    if logs.items is not None and logs.item_codes is not None:
        tables.append(_items(logs).iloc[logs.item_codes, 1:])
    if logs.profiles is not None and schema.profile:
        tables.append(pd.DataFrame(_cells(schema.profile, logs.profiles)).iloc[logs.owners])
    frame = pd.concat([table.reset_index(drop=True) for table in tables], axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]


def in_terms_of(prior: Prior, logs: TaskLogs) -> tuple[Prior, TaskLogs]:
    """The prior with any items that it lacked, and the logs with its features and profiles. Columns match by name."""
    schema = prior.schema
    if schema is None or logs.own_schema is None:
        if logs.needs_features or logs.dim != prior.dim:
            raise ValueError(f"the prior's {prior.dim} features have no names to match the logs' by, or the reverse")
        return prior, logs
    if schema.items and logs.items is None:
        raise ValueError(f"the prior knows items by {schema.items.name!r}; name that column with item (--item)")
    try:
        frame = columns_of(logs)
        own = own_features(Request(frame), schema)
        if schema.items and logs.items and schema.items.positions(logs.items.ids).min() < 0:
            items = _items(logs).rename(columns={logs.items.name: schema.items.name})
            schema = replace(schema, items=with_items(schema.items, schema.columns, _with_content(items, frame, logs)))
    except ValueError as error:
        raise ValueError(f"the logs do not match the prior: {error}") from None
    profiles = None
    if prior.profile_mean is not None and any(fold(c.name) in map(fold, frame.columns) for c in schema.profile):
        profiles = encode_fields(frame.iloc[logs.starts], schema.profile, prior.profile_mean, "profile")
    bare = TaskLogs.adopt(**logs.fields() | {"own_features": own, "profiles": profiles, "needs_features": True})
    return replace(prior, schema=schema), encode_like(bare, schema)


def _with_content(items: pd.DataFrame, rows: pd.DataFrame, logs: TaskLogs) -> pd.DataFrame:
    """In small logs, a fact of an item may have been read as a row's own column. Its first row then tells it."""
    assert logs.item_codes is not None
    first = rows.drop(columns=items.columns, errors="ignore").set_axis(logs.item_codes)
    return items.join(first[~first.index.duplicated()])
