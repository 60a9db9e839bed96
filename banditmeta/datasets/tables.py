"""Users' own logs, and their tables of items and profiles."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from banditmeta._files import FilePath, naming
from banditmeta.datasets.files import read_table
from banditmeta.datasets.several import files_of, read_several
from banditmeta.frames import encode_logs
from banditmeta.frames.header import LARGE, Header, as_pandas
from banditmeta.layout import Layout
from banditmeta.logs import TaskLogs


def read_logs(
    path: FilePath | Sequence[FilePath],
    *,
    task: str | None = None,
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
) -> TaskLogs:
    """Read a table with a row for each observation. Names are matched without letter case or stray spaces.

    Parameters
    ----------
    path
        Delimited text, Parquet, Feather, JSON lines or `.xlsx`, by its ending. Text may be compressed. A folder, a
        pattern such as `logs/*.csv`, or a list stands for several files with the same columns.
    task, reward : str
        The columns that tell whose row it is, and what it paid. Without `reward`, each row is an `item` that the task
        chose: bought, played or read. Without `task`, each row is a visit by someone unknown.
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
    files = files_of(path)
    frame, separator = read_several(files, layout)
    sides = _sides(layout)
    with naming(files[0] if len(files) == 1 else f"{len(files)} files"):
        logs = encode_logs(frame, layout, separator, *sides)
    if logs.n_rows > LARGE:
        pa.default_memory_pool().release_unused()  # Arrow would keep as much again as the logs take.
    return logs


def logs_from_frame(frame: Any, layout: Layout) -> TaskLogs:
    if layout.names is not None:
        frame = as_pandas(frame)
        if len(layout.names) != frame.shape[1]:
            raise ValueError(f"names has {len(layout.names)} columns, and the frame {frame.shape[1]}")
        frame = frame.set_axis(list(layout.names), axis=1)
    return encode_logs(frame, layout, None, *_sides(layout))


def _sides(layout: Layout) -> list[Header | None]:
    headers: list[Header | None] = []
    for option, key in (("items", layout.item), ("profiles", layout.task)):
        table = getattr(layout, option)
        if isinstance(table, str | os.PathLike):
            path = Path(table).expanduser()
            headers.append(Header(*read_table(path, [str(key)], layout.encoding), label=path.name))
        else:
            with naming(option):
                indexed = key in getattr(getattr(table, "index", None), "names", ()) and key not in table.columns
                headers.append(
                    None if table is None else Header(table.reset_index(key) if indexed else table, label=option)
                )
    return headers
