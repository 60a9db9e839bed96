"""From a file of any format to a frame, indexed by the row numbers that a spreadsheet shows."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq

from banditmeta._checks import tell
from banditmeta._files import naming
from banditmeta.datasets.text import MAX_COLUMNS, decode, read_cells
from banditmeta.frames.header import MAX_FEATURES, check_width

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSED = (*OPENERS, ".zip")
_FAULTS = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException, KeyError


def read_table(path: Path, wanted: Sequence[str], encoding: str | None = None) -> tuple[pd.DataFrame, str | None]:
    """The frame, and its separator if it is bare text. `wanted` are columns by which the header is known."""
    with naming(path, *_FAULTS):
        if not path.exists():
            raise ValueError("there is no such file")
        kind = Path(path.stem).suffix.lower() if path.suffix.lower() in COMPRESSED else path.suffix.lower()
        if kind in (".parquet", ".pq"):
            return _numbered(_parquet(path)), None
        if kind in (".feather", ".arrow"):
            return _numbered(pyarrow.feather.read_table(path)), None
        if kind in (".xlsx", ".xlsm"):
            return read_cells(_first_sheet(path), wanted)
        if kind in (".xls", ".ods", ".json"):
            raise ValueError(f"{kind} files are not read; export the table as CSV, .xlsx, JSON lines or Parquet")
        if kind in (".jsonl", ".ndjson"):
            return _json_lines(_text(path, encoding)), None
        return read_cells(_text(path, encoding), wanted)


def _text(path: Path, encoding: str | None) -> str:
    return decode(_unpacked(path), encoding, path.name)


def _unpacked(path: Path) -> bytes:
    ending = path.suffix.lower()
    if ending != ".zip":
        with OPENERS.get(ending, open)(path, "rb") as file:
            return bytes(file.read())
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, and must hold one table")
        return archive.read(names[0])


def _json_lines(text: str) -> pd.DataFrame:
    """Values keep their types: pandas' own reader would turn long ids into floats, and some numbers into dates."""
    rows: dict[int, dict[str, object]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows |= {number: {**json.loads(line)}} if line.strip() else {}
        except (ValueError, TypeError):
            raise ValueError(f"line {number} is not one JSON object") from None
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object).infer_objects()


def _parquet(path: Path) -> pa.Table:
    # A folder's partitions are read as text, or 007 and 7 would be one.
    keys = dict.fromkeys(part.name.partition("=")[0] for part in path.rglob("*=*") if part.is_dir())
    partitioning = pyarrow.dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    dataset = pq.ParquetDataset(path, partitioning=partitioning)
    width = len(dataset.schema)
    if width > MAX_COLUMNS:
        check_width(width - 2, MAX_FEATURES)
    table = dataset.read()
    for key in keys:
        table = table.set_column(table.column_names.index(key), key, table[key].dictionary_encode())
    return table


def _numbered(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(integer_object_nulls=True)
    # pandas may have stored the task column as the index.
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _first_sheet(path: Path) -> str:
    """As the text that a spreadsheet would export, so that titles and typed numbers are read as in any file."""
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if len(book.sheet_names) > 1:
            tell(f"{path.name}: read the first of its {len(book.sheet_names)} sheets, {book.sheet_names[0]!r}")
        return pd.read_excel(book, header=None, dtype=object, keep_default_na=False).to_csv(index=False, header=False)
