"""One table from a folder, a pattern or a list of files with the same columns."""

import glob
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditmeta._checks import tell
from banditmeta._files import check_path, naming
from banditmeta.datasets.files import is_litter, kind_of, read_table
from banditmeta.frames.header import Header
from banditmeta.layout import Layout
from banditmeta.schema import fold

#: In a folder, files with these endings are no tables.
NOTES = (".md", ".rst", ".pdf", ".html", ".py", ".toml", ".yaml", ".yml", ".log", ".crc")
#: All that an empty file may hold, with a byte-order mark.
BLANK = b" \r\n\xef\xbb\xbf"
#: A year of files may each have the same note.
MOST_NOTES = 3


def files_of(source: Any, name: str = "path") -> list[Path]:
    """A folder's and a pattern's are in the order of their names. A folder of Parquet parts counts as one file."""
    if isinstance(source, list | tuple):
        files = [file for own in source for file in files_of(own, name)]
        if len({file.resolve() for file in files}) < max(len(files), 1):
            raise ValueError(f"{name} must list at least one file, and each only once")
        return files
    check_path(name, source)
    path = Path(source).expanduser()
    if path.is_dir():
        files = sorted(own for own in path.rglob("*") if own.is_file() and not is_litter(own.relative_to(path)))
        files = [own for own in files if own.suffix.lower() not in NOTES and fold(own.stem) != "readme"]
        if kind_of(path) == ".parquet" or (files and all(kind_of(own) == ".parquet" for own in files)):
            return [path]
    elif not path.exists() and glob.has_magic(os.fspath(path)):
        files = sorted(map(Path, glob.glob(os.fspath(path), recursive=True)))  # noqa: PTH207
    else:
        return [path]
    if not files:
        raise ValueError(f"{source}: there is no table there")
    return files


def read_several(files: Sequence[Path], layout: Layout) -> tuple[pd.DataFrame, str | None]:
    """As `read_table`. With several files, a row's number is followed by its file's name."""
    if len(files) == 1:
        return read_table(files[0], layout.key_columns, layout.encoding, layout.names)
    empty = [own for own in files if own.is_file() and own.stat().st_size < 8 and not own.read_bytes().strip(BLANK)]
    if 0 < len(empty) < len(files):
        tell(f"{len(empty):,} empty file(s) are left out, such as {empty[0]}")
        files = [own for own in files if own not in empty]
    with warnings.catch_warnings(record=True, action="always") as notes:
        tables = [read_table(own, layout.key_columns, layout.encoding, layout.names) for own in files]
    for note in notes[:MOST_NOTES]:
        warnings.warn(note.message, stacklevel=2)
    separators = [separator for _, separator in tables]
    frames = [own.loc[:, [not _is_padding(*column) for column in own.items()]] for own, _ in tables]
    with naming(files[0]):
        for name in layout.key_columns:  # Without a header, the files would only seem to differ.
            Header(frames[0], separators[0]).find(name)
    wanted = list(map(fold, frames[0].columns))
    parts = []
    for file, frame, separator in zip(files, frames, separators, strict=True):
        own = list(map(fold, frame.columns))
        if (separator is None) != (separators[0] is None):
            raise ValueError(f"{file} and {files[0]} are of different formats; convert one")
        if sorted(own) != sorted(wanted):
            odd = min(set(own) ^ set(wanted) or own)
            raise ValueError(f"{file} and {files[0]} differ in the column {odd!r}; all files need the same columns")
        frame = frame if own == wanted else frame.iloc[:, [own.index(name) for name in wanted]]
        rows = pc.binary_join_element_wise(pa.array(np.asarray(frame.index)).cast(pa.string()), file.name, " of ")
        parts.append(frame.set_axis(frames[0].columns, axis=1).set_axis(pd.Index(pd.arrays.ArrowExtensionArray(rows))))
    # The loosest reading of a decimal mark is that between semicolons.
    return pd.concat([own for own in parts if len(own)] or parts), ";" if ";" in separators else separators[0]


def _is_padding(name: object, cells: pd.Series) -> bool:
    """As a separator at the end of each line leaves it."""
    return not fold(name) and bool((cells.astype("string").str.strip() == "").all())
