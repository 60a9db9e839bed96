"""Frames as CSV, in which a user's text stays text."""

import io
import re

import pandas as pd
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

#: Excel takes a file without this mark for the local code page.
BYTE_ORDER_MARK = "\ufeff"
#: Arrow writes a longer table of numbers, ten times as fast. It would put all text in quotes.
MANY_ROWS = 1000


def marked(text: str) -> bytes:
    return (BYTE_ORDER_MARK * (not text.isascii()) + text).encode()


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A number is no formula."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])", cell)
        return f"'{cell}" if is_formula else cell

    named = frame.set_axis([inert(name) for name in frame.columns], axis=1)
    if len(frame) > MANY_ROWS and all(dtype.kind in "if" for dtype in frame.dtypes):
        rows = io.BytesIO()
        write_csv(pa.Table.from_pandas(frame, preserve_index=False), rows, WriteOptions(include_header=False))
        return to_csv(frame[:0], header=header) + rows.getvalue().decode()
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            named.isetitem(at, frame.iloc[:, at].map(inert).array)
    return named.to_csv(index=False, header=header, lineterminator="\n")
