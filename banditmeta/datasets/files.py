"""From a file of any format to a frame, indexed by the row numbers that a spreadsheet shows."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq

from banditmeta._files import naming
from banditmeta.datasets.text import MAX_COLUMNS, decode, read_cells
from banditmeta.datasets.workbooks import first_sheet
from banditmeta.frames.header import MAX_FEATURES, as_pandas, check_width

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".gzip": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
OPENERS[".zst"] = lambda path, _: pa.input_stream(path, compression="zstd")
COMPRESSED = (*OPENERS, ".zip")
_FAULTS = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException, KeyError


def kind_of(path: PurePath) -> str:
    """Its ending, before any for compression. Parquet has its own, so whatever follows that is only a name."""
    endings = [own.lower() for own in path.suffixes[-2:]]
    if {".parquet", ".pq"} & set(endings):
        return ".parquet"
    return next((own for own in endings[::-1] if own not in COMPRESSED), "")


def is_litter(path: PurePath) -> bool:
    """What systems and programs leave beside the files of a folder or an archive."""
    return any(part.startswith((".", "_", "~$")) or part in ("Thumbs.db", "desktop.ini") for part in path.parts)


def read_table(
    path: Path, wanted: Sequence[str], encoding: str | None = None, names: Sequence[str] | None = None
) -> tuple[pd.DataFrame, str | None]:
    """The frame, and its separator if it is bare text. `wanted` are columns by which the header is known.

    A file of text that has no header needs its columns' `names`.
    """
    with naming(path, *_FAULTS):
        if not path.exists():
            raise ValueError("there is no such file")
        kind = ".parquet" if path.is_dir() else kind_of(path)
        if kind in (".xls", ".ods"):
            raise ValueError(f"{kind} files are not read; export the table as CSV, .xlsx, JSON lines or Parquet")
        if names and kind in (".parquet", ".feather", ".arrow", ".json", ".jsonl", ".ndjson"):
            raise ValueError("it names its own columns; leave out names (--names)")
        if kind == ".parquet":
            return _numbered(_parquet(path)), None
        if kind in (".feather", ".arrow"):
            return _numbered(pyarrow.feather.read_table(path)), None
        if kind in (".json", ".jsonl", ".ndjson"):
            return _json_lines(_text(path, encoding)), None
        return read_cells(first_sheet(path) if kind in (".xlsx", ".xlsm") else _text(path, encoding), wanted, names)


def _text(path: Path, encoding: str | None) -> str:
    return decode(_unpacked(path), encoding, path.name)


def _unpacked(path: Path) -> bytes:
    ending = path.suffix.lower()
    if ending != ".zip":
        with OPENERS.get(ending, open)(path, "rb") as file:
            return bytes(file.read())
    with zipfile.ZipFile(path) as archive:
        files = [own for own in archive.infolist() if not own.is_dir()]
        files = [own for own in files if not is_litter(PurePosixPath(own.filename))] or files
        if len(files) != 1:
            raise ValueError(f"it holds {len(files)} files, and must hold one table; unpack it, and give the folder")
        return archive.read(files[0])


def _json_lines(text: str) -> pd.DataFrame:
    """Values keep their types: pandas' own reader would turn long ids into floats, and some numbers into dates."""
    lines = map(json.dumps, json.loads(text)) if text.lstrip().startswith("[") else text.split("\n")
    rows: dict[int, dict[str, object]] = {}
    for number, line in enumerate(lines, 1):
        try:
            rows |= {number: {**json.loads(line)}} if line.strip() else {}
        except (ValueError, TypeError):
            raise ValueError(f"line {number} is not one JSON object") from None
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).infer_objects()


def _parquet(path: Path) -> pa.Table:
    # A folder's partitions are read as text, or 007 and 7 would be one.
    keys = dict.fromkeys(part.name.partition("=")[0] for part in path.rglob("*=*") if part.is_dir())
    partitioning = pyarrow.dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    files = sorted(own for own in path.rglob("*") if own.is_file() and not is_litter(own.relative_to(path))) or [path]
    files = [own for own in files if kind_of(own) == ".parquet"] or files
    # A later part may have wider types, or more columns.
    schema = pa.unify_schemas(list(map(pq.read_schema, files)), promote_options="permissive")
    if len(schema) > MAX_COLUMNS:
        check_width(len(schema) - 2, MAX_FEATURES)
    for key in keys:
        schema = (schema.remove(schema.get_field_index(key)) if key in schema.names else schema).append(
            pa.field(key, pa.string())
        )
    options = {"partitioning": partitioning, "partition_base_dir": str(path)}
    table = pyarrow.dataset.dataset(list(map(str, files)), schema, "parquet", **options).to_table()
    for key in keys:
        table = table.set_column(table.column_names.index(key), key, table[key].dictionary_encode())
    return table


def _numbered(table: pa.Table) -> pd.DataFrame:
    frame = as_pandas(table)
    # pandas may have stored the task column as the index.
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
