"""From a file, a folder, a pattern, an archive or a list of those, to one table.

A container holds *parts*. Each is read by its own format, gains a column for each `key=value` folder that it lies in,
and is stacked on the others. What the cells mean is settled later, once for the whole table.
"""

import glob
import os
import warnings
import zipfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditmeta._support.checks import tell
from banditmeta._support.files import check_path, naming, protect
from banditmeta.data.columns import fold
from banditmeta.io.formats import FAULTS, ParsedFile, format_of, read_file
from banditmeta.io.frames.header import Header

#: In a folder or an archive, files with these endings are no tables.
NOTES = (".md", ".rst", ".pdf", ".html", ".py", ".toml", ".yaml", ".yml", ".log", ".crc")
SYSTEM_FILES = "Thumbs.db", "desktop.ini"
#: In these formats a log tells which files are live. Each is known by what its folder holds.
LOGGED_FORMATS = {
    "_delta_log": "a Delta table",
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
STALE = "whose files may hold deleted or uncommitted rows; export it as plain Parquet"
#: A year of files may each have the same note.
MOST_NOTES = 3


class FilePart(NamedTuple):
    """A `file`, its `name` within the container, and the ending that tells its `format`."""

    file: Path | zipfile.Path
    name: PurePath
    format: str


def read_table(
    source: Any, wanted: Sequence[str], encoding: str | None = None, names: Sequence[str] | None = None
) -> ParsedFile:
    """The frame, and its separator if it is bare text. `wanted` are columns by which a header is known."""
    return read_parts(parts_of(source), wanted, encoding, names)


def files_of(source: Any, role: str = "table") -> list[tuple[Path, PurePath]]:
    """Each file with its name within the source, in the order of the names. From now on it cannot be overwritten."""
    paths: list[Path] = []
    for entry in source if isinstance(source, list | tuple) else [source]:
        check_path("path", entry)
        path = Path(entry).expanduser()
        is_pattern = not path.exists() and glob.has_magic(os.fspath(path))
        found = [file for match in (_matches(path) if is_pattern else [path]) for file in _within(match)]
        if not found:
            raise ValueError(f"{entry}: there is no table there")
        paths += dict.fromkeys(found)
    if len({file.resolve() for file in paths}) < max(len(paths), 1):
        raise ValueError("path must list at least one file, and each only once")
    for file in paths:
        protect(file, role)
    if paths == [path]:
        return [(path, PurePath(path.name))]
    _refuse_logged_formats(paths)
    is_one_folder = path.is_dir() and all(file.is_relative_to(path) for file in paths)
    root = path.absolute() if is_one_folder else os.path.commonpath([file.absolute().parent for file in paths])
    return [(file, file.absolute().relative_to(root)) for file in paths]


def _matches(pattern: Path) -> list[Path]:
    """As in a folder, a wildcard passes over what is hidden, unless it begins as such a name does.

    It takes a file such as `_may.csv`, since the files that programs leave under such names have no ending.
    """
    fixed = next(at for at, part in enumerate(pattern.parts) if glob.has_magic(part))
    asked = list(filter(_is_hidden, pattern.parts[fixed:]))
    matches = []
    for match in sorted(map(Path, glob.glob(os.fspath(pattern), recursive=True))):  # noqa: PTH207
        is_table = match.name.startswith("_") and match.suffix and match.is_file()
        hidden = filter(_is_hidden, (match.parent if is_table else match).parts[fixed:])
        if all(any(fnmatch(part, own) for own in asked) for part in hidden):
            matches.append(match)
    return matches


def _is_hidden(name: str) -> bool:
    """As are Spark's `_temporary` and `_SUCCESS`. A folder `_key=value` holds a partition."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name) or name in SYSTEM_FILES


def _within(path: Path) -> list[Path]:
    if not path.exists():
        raise ValueError(f"{path}: there is no such file")
    if not path.is_dir():
        return [path]
    return [
        path / name for name in _tables([file.relative_to(path) for file in path.rglob("*") if file.is_file()], path)
    ]


def _tables(names: Sequence[PurePath], container: PurePath) -> list[PurePath]:
    """Without the hidden files and the notes that programs leave. A folder named `.parquet` has only such parts."""
    tables = [
        name
        for name in sorted(names)
        if not any(map(_is_hidden, name.parts)) and name.suffix.lower() not in NOTES and fold(name.stem) != "readme"
    ]
    return [name for name in tables if format_of(name) == format_of(container) == ".parquet"] or tables


def _refuse_logged_formats(files: list[Path]) -> None:
    for folder, kind in {(parent, format_of(file)) for file in files for parent in file.absolute().parents}:
        for marker, name in LOGGED_FORMATS.items():
            # Only Spark's streams also write text.
            if (kind in (".parquet", "") or marker == "_spark_metadata") and any(folder.glob(marker)):
                raise ValueError(f"{folder} is {name}, {STALE}")


def parts_of(source: Any) -> list[FilePart]:
    """A file without an ending has the format that its archive's name tells."""
    parts = []
    for file, name in files_of(source):
        if file.suffix.lower() != ".zip":
            parts.append(FilePart(file, name, format_of(name)))
            continue
        with naming(file, *FAULTS):
            archive = zipfile.ZipFile(file)
            members = [PurePath(member.filename) for member in archive.infolist() if not member.is_dir()]
            held = {path for member in members for path in (member, *member.parents)}
            for marker, kind in LOGGED_FORMATS.items():
                if any(path.match(marker) for path in held):
                    raise ValueError(f"it holds {kind}, {STALE}")
            members = _tables(members, file) if len(members) > 1 else members
            if not members:
                raise ValueError("it holds no table")
        parts += [
            FilePart(zipfile.Path(archive, m.as_posix()), name / m, format_of(m) or format_of(name)) for m in members
        ]
    return parts


def read_parts(
    parts: Sequence[FilePart], wanted: Sequence[str], encoding: str | None, names: Sequence[str] | None
) -> ParsedFile:
    """With several parts, a row's number is followed by its part's name."""
    empty = [part for part in parts if len(parts) > 1 and _is_empty(part)]
    if 0 < len(empty) < len(parts):
        tell(f"{len(empty):,} empty file(s) are left out, such as {empty[0].file}")
        parts = [part for part in parts if part not in empty]
    partitions = pd.DataFrame([_partition_of(part.name) for part in parts], dtype=object)
    wanted = [name for name in wanted if fold(name) not in map(fold, partitions)]
    with warnings.catch_warnings(record=True, action="always") as notes:
        tables = [read_file(part.file, part.format, wanted, encoding, names) for part in parts]
    for note in notes[:MOST_NOTES]:
        warnings.warn(note.message, stacklevel=2)
    frame, separator = tables[0] if len(tables) == 1 else _stacked(parts, tables, wanted)
    owners = np.repeat(np.arange(len(parts)), [len(table.frame) for table in tables]) if partitions.size else None
    for key, values in partitions.items():
        if fold(key) not in map(fold, frame.columns):
            frame[key] = _partition_column(values, is_text=separator is not None).take(owners)
    return ParsedFile(frame, separator)


def _is_empty(part: FilePart) -> bool:
    with naming(str(part.file), *FAULTS), part.file.open("rb") as file:
        return len(start := file.read(8)) < 8 and not start.strip(b" \r\n\xef\xbb\xbf")


def _partition_of(name: PurePath) -> dict[str, str | None]:
    """As Hive, Spark and Arrow write them."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in name.parts[:-1] if "=" in folder)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _partition_column(values: pd.Series, *, is_text: bool) -> Any:
    """Beside typed columns, values that are all numbers are numbers. 007 is none, or it would merge with 7."""
    text = values.astype(pd.ArrowDtype(pa.string()))
    if is_text:
        return text.fillna("").array
    for pattern, kind in (
        (r"0|-?[1-9]\d{0,17}", pa.int64()),
        (r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]?\d+)?", pa.float64()),
    ):
        if text.str.fullmatch(f"(?:{pattern})").all():
            return text.astype(pd.ArrowDtype(kind)).array
    return text.array


def _stacked(parts: Sequence[FilePart], tables: list[ParsedFile], wanted: Sequence[str]) -> ParsedFile:
    """Columns match by name. Typed parts may have more columns than others, since their schemas grow."""
    separators = [separator for _, separator in tables]
    frames = [frame.loc[:, [not _is_padding(*column) for column in frame.items()]] for frame, _ in tables]
    with naming(str(parts[0].file)):
        for name in wanted:  # Without a header, the files would only seem to differ.
            Header(frames[0], separators[0]).find(name)
    spelling = {fold(name): name for frame in frames[::-1] for name in frame.columns}
    first = list(map(fold, frames[0].columns))
    for at, (part, frame, separator) in enumerate(zip(parts, frames, separators, strict=True)):
        columns = list(map(fold, frame.columns))
        if (separator is None) != (separators[0] is None):
            raise ValueError(f"{part.file} and {parts[0].file} are of different formats; convert one")
        if separator and (odd := set(columns) ^ set(first)):
            raise ValueError(
                f"{part.file} and {parts[0].file} differ in the column {min(odd)!r}; all files need the same columns"
            )
        if columns != first and len(set(columns)) < len(columns):
            raise ValueError(f"{part.file} has two columns of one name; rename one")
        rows = pc.binary_join_element_wise(pa.array(np.asarray(frame.index)).cast(pa.string()), str(part.name), " of ")
        frame = frame.set_axis([spelling[name] for name in columns], axis=1)
        frames[at] = frame.set_axis(pd.Index(pd.arrays.ArrowExtensionArray(rows)))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # pandas 2, on a part of missing values.
        stacked = pd.concat([frame for frame in frames if len(frame)] or frames)
    # The loosest reading of a decimal mark is that between semicolons.
    return ParsedFile(stacked, ";" if ";" in separators else separators[0])


def _is_padding(name: object, cells: pd.Series) -> bool:
    """As a separator at the end of each line leaves it."""
    return not fold(name) and bool((cells.astype("string").str.strip() == "").all())
