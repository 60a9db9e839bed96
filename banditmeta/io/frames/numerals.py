"""Text as numbers, under either decimal mark. Where that would be a guess, it is an error."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta.io.frames.cells import MISSING, as_text, holds_numbers, matches, refuse

#: Among numbers, these are missing too.
NOT_FINITE = r"[+-]?(?:inf|infinity|∞)|none"
_EXPONENT = r"(?:e[+-]?\d+)?"


def number_pattern(decimal: str) -> str:
    group = "[, ']" if decimal == "." else "[. ']"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+){_EXPONENT}"


def as_number_text(column: pd.Series) -> pd.Series:
    return as_text(column).str.replace("−", "-").str.replace("[\u00a0\u202f]", " ", regex=True)


def has_decimal_point(column: pd.Series) -> bool:
    """Whether one of the first cells has a point that cannot be grouping thousands."""
    return any(re.fullmatch(r"[+-]?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)", cell) for cell in column.iloc[:100].tolist())


def decimal_marks(column: pd.Series, plain: bool) -> set[str]:
    """The decimal marks under which every number in a column of text can be read."""
    if plain and has_decimal_point(column):
        return {"."}
    if plain and not column.str.contains(".", regex=False).any():
        return {".", ","}
    text = as_number_text(column)
    point = matches(text, number_pattern("."))
    comma = matches(text, number_pattern(","))
    return {mark for mark, fits, other in ((".", point, comma), (",", comma, point)) if not (other & ~fits).any()}


def choose_decimals(
    columns: Sequence[pd.Series], separator: str, plain: Sequence[bool], proven: set[str]
) -> list[str | None]:
    """Each column's decimal mark: by its own cells, else by what other columns have `proven`, else None."""
    marks = list(map(decimal_marks, columns, plain))
    proven = proven | {mark for possible in marks if len(possible) == 1 for mark in possible}
    chosen: list[str | None] = []
    for column, own in zip(columns, marks, strict=True):
        if not own:
            text = as_number_text(column)
            comma_only = matches(text, number_pattern(",")) & ~matches(text, number_pattern("."))
            refuse(column, comma_only, "has a decimal comma, and other cells have a point; use one mark")
        chosen.append(min(own) if len(own) == 1 else _open_mark(column, proven, separator))
    return chosen


def _open_mark(column: pd.Series, proven: set[str], separator: str) -> str | None:
    """For a column whose cells read either way, as 1.234 does, given the marks that other columns have."""
    points, commas = (column.str.contains(mark, regex=False).any() for mark in ".,")
    if proven == {"."} or not (points or commas):
        return "."
    if proven == {","} and (separator == ";" or not points):
        return ","
    # 1.234 is the ordinary reading, except between semicolons, or beside whole numbers as in 950 and 1.200.
    grouped = matches(text := as_text(column), r"[+-]?\d+").any() and matches(text, r".*\.\d\d0").any()
    return None if proven or commas or separator == ";" or grouped else "."


def truth_as_number(column: pd.Series) -> pd.Series:
    """A column of true and false, such as clicks, as 1 and 0. Any other column is returned as it is."""
    if holds_numbers(column) or not matches(text := as_text(column), f"true|false|{MISSING}").all():
        return column
    return text.str.lower().replace({"true": "1", "false": "0"})


def read_numbers(column: pd.Series, decimal: str | None = ".") -> Array:
    """The column's numbers, with NaN where one is missing or infinite."""
    if holds_numbers(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        text = as_number_text(column)
        is_number = matches(text, number_pattern(decimal or "."))
        if decimal is None and (doubtful := is_number & matches(text, ".*[.,].*")).any():
            refuse(column, doubtful, "may have a decimal mark or a thousands mark; set decimal (--decimal)")
        if not is_number.all() and (words := ~is_number & ~matches(text, f"{MISSING}|{NOT_FINITE}")).any():
            refuse(column, words, "is not a number; correct it")
        text = text.where(is_number).str.replace("[. ']" if decimal == "," else "[, ']", "", regex=True)
        values = text.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)
