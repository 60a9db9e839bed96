"""From arms, profiles and new items in the user's columns to the numbers that a prior was fitted on."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices, suggest, tell
from banditmeta.data.columns import Column, fold
from banditmeta.data.features import compose
from banditmeta.data.items import ItemTable, id_array, id_key, whole_number
from banditmeta.data.schema import Schema
from banditmeta.io.frames import cells
from banditmeta.io.frames.request import Request


def encode_with_items(arms: Any, schema: Schema, name: str) -> tuple[Array, Indices | None]:
    """Rows in the user's own columns as (K, d), and the numbers of their items. Columns are matched by name."""
    try:
        request = Request(arms)
        row_features = own_features(request, schema)
        vectors, numbers = item_vectors(request, schema.items) if schema.items else (None, None)
        return compose(schema, row_features, vectors), numbers
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{name}: {error}") from None


def own_features(request: Request, schema: Schema) -> Array:
    values = request.read(schema.columns)
    return np.concatenate([np.ones((len(values), 1)), values], axis=1) if schema.intercept else values


def item_vectors(request: Request, table: ItemTable) -> tuple[Array, Indices]:
    """A known item's learnt vector, or what a new one's content predicts; and its number. Given content is used."""
    ids = _ids(request, table)
    at = table.positions(ids)
    vectors = table.vectors[at]
    new = at < 0
    shown = slice(len(table.learnt), table.width)
    if new.any():
        vectors[new] = table.unrated(request.read(table.columns, table.average)[new])
        tell(
            f"{new.sum():,} of {len(new):,} rows have an item that the prior never saw, such as "
            f"{id_key(ids[new.argmax()])!r}; it is scored from its content, or else as an average new item"
        )
    if table.width > len(table.learnt) and any(request.has(column.name) for column in table.columns):
        vectors[:, shown] = request.read(table.columns, vectors[:, shown])
    return vectors, table.numbers(ids, at)


def _ids(request: Request, table: ItemTable) -> Any:
    given = request.cells(table.name)
    if getattr(getattr(given, "dtype", None), "kind", "") == "i" and (whole := np.asarray(given)).dtype.kind == "i":
        return whole
    ids = list(given.tolist() if hasattr(given, "tolist") else given)
    missing = np.array([type(v) is not int and cells.is_missing(cells.category_text(v)) for v in ids], dtype=bool)
    if missing.any() and (missing := missing & (table.positions(ids) < 0)).any():
        cells.refuse(request.series(table.name), missing, "is a missing id")
    return ids


def encode_fields(value: Any, columns: Sequence[Column], average: Array, name: str) -> Array:
    """A profile or a context, or a table of them, as (n, p). A missing field is the average."""
    try:
        request = Request(value)
        absent = [column.name for column in columns if not request.has(column.name)]
        if request.names and len(absent) == len(columns):
            raise ValueError(f"the prior has no field {request.names[0]!r}; {suggest(request.names[0], absent)}")
        for field in request.names:
            hint = suggest(field, absent)
            if hint.startswith("did you mean"):
                tell(f"{name}: the field {field!r} is not used; {hint}")
        return request.read(columns, average) if request.names else average[None]
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{name}: {error}") from None


def encode_context(value: Any, schema: Schema, average: Array) -> Array:
    """`encode_fields`, with a note for a field that the prior knows, but not as part of the moment."""
    values = encode_fields(value, schema.columns, average, "context")
    request = Request(value)
    moment = {fold(column.name) for column in schema.columns if not column.follows_item}
    of_items = [*schema.columns, *(schema.items.columns if schema.items else ())]
    for columns, place in ((schema.profile, "the profile"), (of_items, "among, for each item")):
        for name in (c.name for c in columns if request.has(c.name) and fold(c.name) not in moment):
            tell(f"context: the field {name!r} is not used here; give it in {place}")
    return values


def with_items(table: ItemTable, own_columns: Sequence[Column], items: Any) -> ItemTable:
    """A table that also has the new ones among these items, and in which the known ones have their new content."""
    if isinstance(items, str | bytes):
        raise ValueError(f"items must be a frame or a list of ids, such as [{items!r}]")
    items = sorted(items, key=id_key) if isinstance(items, Set) else items
    named = np.ndim(items) != 1 or not all(np.isscalar(value) for value in items)
    request = Request(items if named else {table.name: list(items)})
    ids = _ids(request, table)
    keys = pd.Series(list(map(id_key, ids)))
    again = keys.duplicated().to_numpy()
    if again.any():
        cells.refuse(request.series(table.name), again, "is there twice; keep one")
    at = table.positions(ids)
    new: Indices = np.flatnonzero(at < 0)
    absent = [column.name for column in table.columns if not request.has(column.name)]
    if absent and len(new):
        tell(f"the new items lack {', '.join(map(repr, absent))}, which counts as the average")
    whole = table.ids.dtype.kind == "i"
    added = [int(key) if whole and whole_number(key) is not None else key for key in keys[new]]
    at[new] = len(table.ids) + np.arange(len(new))
    vectors = np.vstack([table.vectors, np.tile(table.unrated(table.average), (len(new), 1))])
    if table.width > len(table.learnt):  # A vector moves by what the change in its content predicts.
        before = vectors[at, len(table.learnt) : table.width]
        vectors[at] += (request.read(table.columns, before) - before) @ table.from_content[1:]
    elif len(absent) < len(table.columns):  # The table has not kept the content, and a rated item's rows say more.
        is_unrated = table.uncertainties.take(at, mode="clip") == 1
        vectors[at[is_unrated]] = table.unrated(request.read(table.columns, table.average)[is_unrated])
    if table.usual is not None:
        usual = np.vstack([table.usual, np.tile(table.usual.mean(axis=0), (len(new), 1))])
        usual[at] = request.read([column for column in own_columns if column.follows_item], usual[at])
        table = replace(table, usual=usual)
    if table.labels is not None:
        table = replace(table, labels=np.append(table.labels, np.full(len(new), "", dtype=object)))
    return replace(table, ids=id_array([*table.ids.tolist(), *added]), vectors=vectors)
