"""One column's cells as text, missing values and lists of tags, and the error that names a cell."""

import re
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_list_like

from banditmeta._support.checks import Array, Indices, Mask

#: What programs write for a value that is missing. "None" is not among them: it is a common category.
SPREADSHEET_ERROR = r"#(?:uncalculated|n/a|div/0!|ref!|value!|name\?|num!|null!|spill!|calc!|error!)|err:\d{3}"
MISSING = rf"|na|n/a|<na>|nan|null|\\n|{SPREADSHEET_ERROR}"
#: What stands for a workbook's formula that has no value.
UNCALCULATED = "#UNCALCULATED"
#: The category of a cell that has none.
NO_CATEGORY = "(missing)"
TEXT = pd.StringDtype("pyarrow")


def matches(text: pd.Series, pattern: str) -> Mask:
    """Whether each cell is the whole pattern, in any letter case. pandas would parse it in Python on every call."""
    return np.array(
        pc.match_substring_regex(pa.array(text, pa.large_string()), f"^(?:{pattern})$", ignore_case=True), bool
    )


def refuse(column: pd.Series, rows: Mask, problem: str) -> NoReturn:
    """Name the first of the marked cells."""
    first = int(np.argmax(rows))
    is_empty = not is_list_like(cell := column.iloc[first]) and (pd.isna(cell) or cell == "")
    shown = "an empty cell" if is_empty else repr(str(cell)[:40])
    if isinstance(cell, str) and cell == UNCALCULATED:
        shown, problem = "a formula", "was never calculated; open the workbook in a spreadsheet, and save it"
    raise ValueError(f"row {column.index[first]}, column {column.name!r}: {shown} {problem}")


def refuse_empty(column: pd.Series, advice: str) -> NoReturn:
    if (formulas := (as_text(column) == UNCALCULATED).to_numpy(dtype=bool)).any():
        refuse(column, formulas, "")
    raise ValueError(f"column {column.name!r} has no values; fill it, or {advice}")


def holds_numbers(column: pd.Series) -> bool:
    """By its type, that is; text may spell numbers too."""
    return infer_dtype(column) in ("integer", "floating", "mixed-integer-float", "decimal")


def as_text(column: pd.Series) -> pd.Series:
    """Cells as trimmed text, empty where missing. Whole floats lose their ".0": pandas adds it to codes."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    text = column.astype(TEXT).fillna("").str.strip()
    return text.str.removesuffix(".0") if holds_numbers(column) else text


def distinct_text(column: pd.Series) -> tuple[Indices, pd.Series]:
    """Each row's position among the column's distinct texts, and those. Patterns then run once for each."""
    first, values = pd.factorize(column if column.dtype != object else as_text(column), use_na_sentinel=False)
    second, texts = pd.factorize(as_text(pd.Series(values)))
    return second[first], pd.Series(texts)


def category_text(cell: object) -> str:
    """One cell as `as_text` would give it."""
    if cell is None or cell is pd.NA or cell is pd.NaT or cell != cell:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell).strip()


def is_missing(text: str) -> bool:
    return re.fullmatch(MISSING, text.strip(), re.IGNORECASE) is not None


def split_tags(cell: Any) -> list[Any]:
    """The values in a list, in a|b, or in a list that was written out as text."""
    if isinstance(cell, np.ndarray | list | tuple | set):
        return [value for value in (cell.tolist() if isinstance(cell, np.ndarray) else cell) if value not in (None, "")]
    text = category_text(cell)
    if is_missing(text):
        return []
    if text[0] + text[-1] in ("[]", "{}"):
        inner = " ".join(text[1:-1].split())
        if inner.startswith(("'", '"')):  # Python quotes each string by itself, with either mark.
            return [a or b for a, b in re.findall(r"'([^']+)'|\"([^\"]+)\"", inner)]
        return [value.strip() for value in inner.split("," if "," in inner else " ") if value.strip()]
    return [value.strip() for value in text.split("|") if value.strip()]


def as_floats(values: list[Any]) -> Array | None:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        return None
