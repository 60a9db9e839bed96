"""Users' own logs, and their tables of items and profiles."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from banditmeta._support.files import FilePath, naming
from banditmeta.data.logs import TaskLogs
from banditmeta.io.containers import parts_of, read_parts, read_table
from banditmeta.io.frames.header import LARGE, Header, as_pandas
from banditmeta.io.frames.logs import encode_logs
from banditmeta.io.layout import Layout


def read_logs(
    path: FilePath | Sequence[FilePath],
    *,
    task: str | Sequence[str] | None = None,
    reward: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    intercept: bool = True,
    drop_missing: bool = False,
    decimal: Literal[".", ","] | None = None,
    item: str | None = None,
    items: Any = None,
    profiles: Any = None,
    tags: Sequence[str] = (),
    context: Sequence[str] = (),
    time: str | None = None,
    propensity: str | None = None,
    encoding: str | None = None,
    liked: float | None = None,
    offered: str | None = None,
    names: Sequence[str] | None = None,
    weight: str | None = None,
    trials: str | None = None,
    slate: str | None = None,
) -> TaskLogs:
    """Read a table with a row for each observation. Names are matched without letter case or stray spaces.

    Parameters
    ----------
    path
        Delimited text, Parquet, Feather, JSON lines or `.xlsx`, by its ending. Text may be compressed. A folder, a
        zip, a pattern such as `logs/*.csv`, or a list stands for several files with the same columns.
    task, reward : str
        The columns that tell whose row it is, and what it paid. Without `reward`, each row is an `item` that the task
        chose: bought, played or read. Without `task`, each row is a visit by someone unknown. `task` may list
        several columns, such as a subject and a block. Its ids are then text, such as "1,11".
    liked : float
        A row with at least this reward counts as chosen, and every other item as not chosen.
    item : str
        The column of item ids. A vector is learnt for each.
    items, profiles : path or frame
        A row for each item or task, joined on the column of the same name.
    features, ignore : list of str
        The feature columns of all three tables (default: all others), and columns to leave out.
    categorical, tags : list of str
        Columns to read as categories whatever they look like; and columns with several values in a cell, as a|b
        or a list. Lists of numbers of one length are an embedding.
    context : list of str
        Columns that describe the moment. They are crossed with the item.
    time, propensity : str
        The columns that order each task's rows, and that hold the logging policy's chance of the item.
    offered : str
        The column that lists the items on offer in each row, as a|b or a list.
    weight : str
        The column that tells how much each row counts: 0 or more. For implicit feedback, the event's strength.
    trials : str
        For totals: the column with the number of showings that a row stands for. `reward` is then its successes.
    slate : str
        The column in which a task's rows with one value were shown together. It may also be the `time` or the `task`.
        If one row of each slate has a reward of 1, or at most one, and the others 0, they are choices.
    names : list of str
        The columns' names, for a file without a header.
    intercept : bool
        Add a column of ones, unless the table has one.
    drop_missing : bool
        Drop rows with a missing or infinite value, and report how many in a `DataWarning`.
    decimal, encoding : str
        Needed only where a file leaves them open, as when every number looks like 1,234.
    """
    layout = Layout.among(locals())
    parts = parts_of(path)
    frame, separator = read_parts(parts, layout.key_columns, layout.encoding, layout.names)
    sides = _sides(layout)
    with naming(str(parts[0].file) if len(parts) == 1 else f"{len(parts)} files"):
        logs = encode_logs(frame, layout, separator, *sides)
    if logs.n_rows > LARGE:
        pa.default_memory_pool().release_unused()  # Arrow would keep as much again as the logs take.
    return logs


def logs_from_frame(frame: Any, **options: Any) -> TaskLogs:
    layout = Layout(**options)
    if layout.names is not None:
        frame = as_pandas(frame)
        if len(layout.names) != frame.shape[1]:
            raise ValueError(f"names has {len(layout.names)} columns, and the frame {frame.shape[1]}")
        frame = frame.set_axis(list(layout.names), axis=1)
    return encode_logs(frame, layout, None, *_sides(layout))


def _sides(layout: Layout) -> list[Header | None]:
    headers: list[Header | None] = []
    for option, keys in (("items", [str(layout.item)]), ("profiles", layout.task_columns)):
        table = getattr(layout, option)
        if isinstance(table, str | os.PathLike):
            path = Path(table).expanduser()
            headers.append(Header(*read_table(path, keys[:1], layout.encoding), label=path.name))
        else:
            with naming(option):
                levels = getattr(getattr(table, "index", None), "names", ())
                indexed = [key for key in keys if key in levels and key not in table.columns]
                headers.append(
                    None if table is None else Header(table.reset_index(indexed) if indexed else table, label=option)
                )
    return headers
