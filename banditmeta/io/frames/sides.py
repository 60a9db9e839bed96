"""Tables with a row for each item or for each task, joined to the logs on their ids."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, Mask, tell
from banditmeta._support.files import naming
from banditmeta.data.columns import Column, fold
from banditmeta.data.items import Ids, id_columns
from banditmeta.io.frames import cells, notes
from banditmeta.io.frames.columns import FEW_VALUES, assemble, read_parts
from banditmeta.io.frames.header import LEAVE_OUT, MAX_CONTENT, MAX_FEATURES, Header
from banditmeta.io.frames.keys import read_key
from banditmeta.io.layout import Layout

#: A column of names has words, and another one, in this share of its rows.
DISTINCT_NAMES = 0.8


class SideTable(NamedTuple):
    """The logs' ids and then the table's others; and for each, its values (n, c), which were blank, and a label."""

    ids: NDArray[Any]
    columns: tuple[Column, ...]
    values: Array
    is_blank: Mask
    labels: NDArray[Any] | None = None


def join(header: Header | None, kind: str, key: list[str], ids: NDArray[Any], layout: Layout) -> SideTable:
    """What a table of this `kind`, "item" or "task", says of `ids`. What it does not say is the average."""
    if header is None:
        return SideTable(ids, (), np.zeros((len(ids), 0)), np.zeros((len(ids), 0), dtype=bool))
    with naming(header.label):
        used, own_ids, rows = rows_of(header, key, ids)
        most = MAX_CONTENT if kind == "item" else MAX_FEATURES
        positions = [at for at in header.features(layout, used, most) if not _holds_names(header, at, layout)]
        parts, _ = read_parts(header, positions, layout, most=most)
        for part in parts:
            if part.missing.all():
                cells.refuse_empty(header.column(header.find(part.column.name)), LEAVE_OUT)
    notes.on_side_table(header, parts, layout)
    values = assemble(parts, np.arange(len(own_ids)))
    average = np.nanmean(values, axis=0)
    gaps = [f"{count:,} in {part.column.name!r}" for part in parts if (count := part.missing.sum())]
    if gaps:
        tell(f"{header.label}: missing values count as the average ({', '.join(gaps)})")
    lacking = rows < 0
    if lacking.any():
        tell(
            f"{header.label} lacks {lacking.sum():,} of the {len(ids):,} {kind}s in the logs, such as "
            f"{ids[lacking].tolist()[0]!r}; they count as average"
        )
    if kind == "item":  # Items that nobody has rated can be served too.
        others = np.setdiff1d(np.arange(len(own_ids)), rows)
        ids = np.array([*ids.tolist(), *own_ids[others].tolist()], dtype=object)
        rows = np.append(rows, others)
    is_blank = np.isnan(values := np.vstack([values, np.nan * average])[rows])
    columns, labels = tuple(part.column for part in parts), _labels(header, {*used, *positions}, rows)
    return SideTable(ids, columns, np.where(is_blank, average, values), is_blank, labels)


def rows_of(header: Header, key: list[str], ids: NDArray[Any]) -> tuple[set[int], NDArray[Any], Indices]:
    """The positions of a table's key columns, its own ids, and the row of each of `ids` in it, or −1.

    Of a `key` of several columns it may have only some, as a table of subjects has no blocks.
    """
    shared = [name for name in key if fold(name) in header.positions] or key
    positions = list(map(header.find, shared))
    own_ids = _unique_ids(list(map(header.column, positions)))
    wanted: Any = ids
    if len(shared) < len(key) and len(ids):
        columns = [id_columns(key, ids)[name] for name in shared]
        wanted = list(zip(*columns, strict=True)) if len(shared) > 1 else columns[0]
    return set(positions), own_ids, Ids("", own_ids).positions(wanted)


def _unique_ids(columns: list[pd.Series]) -> NDArray[Any]:
    column = columns[0]
    if not len(column):
        raise ValueError("there are no rows")
    codes, ids = read_key(columns)
    if (codes < 0).any():
        cells.refuse(column, codes < 0, "is a missing id; fill it in, or remove the row")
    again = codes != np.arange(len(codes))
    if again.any():
        cells.refuse(column, again, f"is the id of row {column.index[codes[again.argmax()]]} too; keep one")
    return ids


def _is_label(name: str) -> bool:
    return any(word in fold(name) for word in ("title", "name", "label", "description"))


def _holds_names(header: Header, position: int, layout: Layout) -> bool:
    """Whether a column that nobody asked for has a text of its own for nearly every row, and so is no feature."""
    name = header.names[position]
    if not _is_label(name) or fold(name) in map(fold, [*(layout.features or ()), *layout.categorical, *layout.tags]):
        return False
    text = header.column(position).astype(str)
    is_text = (
        text.map(lambda cell: any(map(str.isalpha, str(cell).partition("[")[0]))).mean() > DISTINCT_NAMES
    )  # Not numbers, nor a list of them.
    return bool(is_text and len(text) > FEW_VALUES and text.nunique() > DISTINCT_NAMES * len(text))


def _labels(header: Header, used: set[int], rows: NDArray[Any]) -> NDArray[Any] | None:
    """From a column of titles or names that is not a feature."""
    for position, name in enumerate(header.names):
        if position not in used and _is_label(name):
            return np.append(cells.as_text(header.column(position)).to_numpy(dtype=object), "").take(rows)
    return None
