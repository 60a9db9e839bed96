"""Frames as CSV, in which a user's text stays text."""

import re

import pandas as pd


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell

    texts = {name: column.map(inert) for name, column in frame.items() if column.dtype.kind == "O"}
    safe = frame.assign(**{str(name): column for name, column in texts.items()})
    return safe.set_axis([inert(name) for name in frame.columns], axis=1).to_csv(
        index=False, header=header, lineterminator="\n"
    )
