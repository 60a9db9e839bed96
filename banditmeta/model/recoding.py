"""Logs in the features of a prior that was fitted on other logs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from banditmeta._support.checks import Mask
from banditmeta.data.columns import fold
from banditmeta.data.features import encode_like
from banditmeta.data.logs import TaskLogs
from banditmeta.io.frames.arms import encode_fields, own_features, with_items
from banditmeta.io.frames.recoding import columns_of, items_frame
from banditmeta.io.frames.request import Request
from banditmeta.model.prior import Prior


def in_terms_of(prior: Prior, logs: TaskLogs) -> tuple[Prior, TaskLogs]:
    """The prior with the logs' items, and the logs with its features and profiles. Columns match by name."""
    schema = prior.schema
    if schema is None or logs.own_schema is None:
        if logs.needs_features or logs.dim != prior.dim:
            raise ValueError(f"the prior's {prior.dim} features have no names to match the logs' by, or the reverse")
        return prior, logs
    if schema.items and logs.items is None:
        raise ValueError(f"the prior knows items by {schema.items.name!r}; name that column with item (--item)")
    try:
        frame = columns_of(logs)
        row_features = own_features(Request(frame), schema)
        if schema.items and logs.items:
            is_new = schema.items.positions(logs.items.ids) < 0
            items = _with_content(frame, logs, is_new).rename(columns={logs.items.name: schema.items.name})
            if is_new.any() or logs.items.columns:
                schema = replace(schema, items=with_items(schema.items, schema.columns, items))
    except ValueError as error:
        raise ValueError(f"the logs do not match the prior: {error}") from None
    profiles = None
    if prior.profile_mean is not None and any(fold(c.name) in map(fold, frame.columns) for c in schema.profile):
        profiles = encode_fields(frame.iloc[logs.starts], schema.profile, prior.profile_mean, "profile")
    bare = TaskLogs.adopt(
        **logs.fields() | {"own_features": row_features, "profiles": profiles, "needs_features": True}
    )
    return replace(prior, schema=schema), encode_like(bare, schema)


def _with_content(rows: pd.DataFrame, logs: TaskLogs, is_new: Mask) -> pd.DataFrame:
    """The logs' items. A blank cell of their table was read as the average, and is no new content of a known item.

    In small logs, a fact of a new item may have been read as a row's own column. Its first row then tells it.
    """
    assert logs.items is not None and logs.item_codes is not None
    content = np.where(False if logs.items.is_blank is None else logs.items.is_blank, np.nan, logs.items.content)
    items = items_frame(logs.changed(items=replace(logs.items, content=content)))
    first = rows.drop(columns=items.columns, errors="ignore").set_axis(logs.item_codes)
    return items.join(first[~first.index.duplicated() & is_new[logs.item_codes]])
