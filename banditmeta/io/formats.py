"""From one file of any format to a frame, indexed by the row numbers that a spreadsheet shows."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype

from banditmeta._support.files import naming
from banditmeta.io.frames.header import MAX_FEATURES, as_pandas, check_width
from banditmeta.io.text import MAX_COLUMNS, decode, read_cells
from banditmeta.io.workbooks import first_sheet

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".gzip": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
OPENERS[".zst"] = lambda file: pa.input_stream(file, compression="zstd")
#: What the libraries raise for a file that they cannot read. For `zipfile`, a password or a packing is a RuntimeError.
FAULTS = EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error, pa.ArrowException, KeyError, RuntimeError
ARROW, JSON = (".feather", ".arrow", ".arrows"), (".json", ".jsonl", ".ndjson")
DASK_INDEX = "__null_dask_index__"


class ParsedFile(NamedTuple):
    """With a `separator`, the frame's cells are the bare text of a file."""

    frame: pd.DataFrame
    separator: str | None = None


def format_of(path: PurePath) -> str:
    """Its ending, before any for compression. Parquet has its own, so whatever follows that is only a name."""
    endings = [ending.lower() for ending in path.suffixes[-2:]]
    if {".parquet", ".pq"} & set(endings):
        return ".parquet"
    return next((ending for ending in endings[::-1] if ending not in (*OPENERS, ".zip")), "")


def read_file(
    path: Path | zipfile.Path, kind: str, wanted: Sequence[str], encoding: str | None, names: Sequence[str] | None
) -> ParsedFile:
    """A file of text that has no header needs its columns' `names`."""
    with naming(str(path), *FAULTS), path.open("rb") as file:
        if _is_parquet(file):  # Athena's and Hive's files have no ending.
            kind = ".parquet"
        if kind in (".xls", ".ods"):
            raise ValueError(f"{kind} files are not read; export the table as CSV, .xlsx, JSON lines or Parquet")
        if names and kind in (".parquet", *ARROW, *JSON):
            raise ValueError("it names its own columns; leave out names (--names)")
        if kind == ".parquet":
            return _typed(_parquet(file))
        unpacked = OPENERS[ending](file) if (ending := path.suffix.lower()) in OPENERS else file
        if kind in ARROW:
            return _typed(_arrow(unpacked.read()))
        if kind in JSON:
            return ParsedFile(_json_lines(decode(unpacked.read(), encoding, path.name)))
        if kind in (".xlsx", ".xlsm"):
            return ParsedFile(*read_cells(first_sheet(io.BytesIO(unpacked.read()), path.name), wanted, names))
        return ParsedFile(*read_cells(decode(unpacked.read(), encoding, path.name), wanted, names))


def _is_parquet(file: Any) -> bool:
    """Its magic number is followed by a page's header, whose first byte no text has."""
    return bool(file.peek(5)[:5] == b"PAR1\x15")


def _parquet(file: IO[bytes]) -> pa.Table:
    parquet = pq.ParquetFile(file)
    if len(parquet.schema_arrow) > MAX_COLUMNS:
        check_width(len(parquet.schema_arrow) - 2, MAX_FEATURES)
    return parquet.read()


def _arrow(content: bytes) -> pa.Table:
    """Feather is Arrow's file format. Its stream format has the same endings, and no magic number."""
    if content.startswith((b"ARROW1", b"FEA1")):
        return pyarrow.feather.read_table(pa.BufferReader(content))
    return pa.ipc.open_stream(content).read_all()


def _typed(table: pa.Table) -> ParsedFile:
    frame = as_pandas(table)
    # pandas may have stored the task column as the index. Dask gives a name of its own to one that had none.
    named = [name for name in frame.index.names if name not in (None, DASK_INDEX) and name not in frame]
    frame = frame.reset_index(named).drop(columns=DASK_INDEX, errors="ignore")
    return ParsedFile(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)))


def _json_lines(text: str) -> pd.DataFrame:
    """Values keep their types: pandas' own reader would turn long ids into floats, and some numbers into dates."""
    lines = map(json.dumps, json.loads(text)) if text.lstrip().startswith("[") else text.split("\n")
    rows: dict[int, dict[str, object]] = {}
    for number, line in enumerate(lines, 1):
        try:
            rows |= {number: {**json.loads(line)}} if line.strip() else {}
        except (ValueError, TypeError):
            raise ValueError(f"line {number} is not one JSON object") from None
    frame = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
    return frame.assign(
        **{str(name): cells.infer_objects() for name, cells in frame.items() if infer_dtype(cells) != "integer"}
    )
