"""Frames as CSV, in which a user's text stays text."""

import re

import pandas as pd

#: Excel takes a file without this mark for the local code page.
BYTE_ORDER_MARK = "\ufeff"


def marked(text: str) -> bytes:
    return (BYTE_ORDER_MARK * (not text.isascii()) + text).encode()


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it. A number is no formula."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"(?!-\d+(\.\d+)?\Z)(\s*[=+\-@]|[\t\r])", cell)
        return f"'{cell}" if is_formula else cell

    texts = {name: column.map(inert) for name, column in frame.items() if column.dtype.kind == "O"}
    safe = frame.assign(**{str(name): column for name, column in texts.items()})
    return safe.set_axis([inert(name) for name in frame.columns], axis=1).to_csv(
        index=False, header=header, lineterminator="\n"
    )
