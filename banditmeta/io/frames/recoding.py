"""Logs back in the user's own columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta.data.columns import Column, fold
from banditmeta.data.logs import TaskLogs


def _cells(columns: Sequence[Column], values: Array) -> dict[str, Any]:
    """What each column held, from its features (n, width). A category that counted as the average is missing."""
    found: dict[str, Any] = {}
    blocks = np.split(values, np.cumsum([column.width for column in columns]), axis=1)
    for column, block in zip(columns, blocks, strict=False):
        names = np.array(column.categories or (), dtype=object)
        if column.tags:
            found[column.name] = [None if np.isnan(row).any() else names[row == 1].tolist() for row in block]
        elif column.categories is not None:
            names = np.array([{"true": True, "false": False}.get(fold(name), name) for name in names], dtype=object)
            found[column.name] = np.append(names, np.array([None]))[
                np.where(block.max(axis=1) == 1, block.argmax(axis=1), -1)
            ].tolist()
        else:
            found[column.name] = (
                [None if np.isnan(row).all() else row for row in block] if column.length else block[:, 0]
            )
    return found


def items_frame(logs: TaskLogs) -> pd.DataFrame:
    assert logs.items is not None
    return pd.DataFrame({logs.items.name: logs.items.ids, **_cells(logs.items.columns, logs.items.content)})


def columns_of(logs: TaskLogs) -> pd.DataFrame:
    """A row for each of the logs', with the columns that were read as features: its own, its item's and its task's."""
    schema = logs.own_schema
    assert schema is not None
    tables = [pd.DataFrame(_cells(schema.columns, logs.own_features[:, int(schema.intercept) :]), range(logs.n_rows))]
    if logs.items is not None and logs.item_codes is not None:
        tables.append(items_frame(logs).iloc[logs.item_codes, 1:])
    if logs.profiles is not None and schema.profile:
        tables.append(pd.DataFrame(_cells(schema.profile, logs.profiles)).iloc[logs.owners])
    frame = pd.concat([table.reset_index(drop=True) for table in tables], axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]
