"""Whether a column holds numbers or categories. Dates, amounts and codes are neither, and are errors."""

import re

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_list_like

from banditmeta._support.checks import Array
from banditmeta.io.frames.cells import MISSING, as_text, holds_numbers, matches, refuse
from banditmeta.io.frames.header import AS_CATEGORIES, LEAVE_OUT
from banditmeta.io.frames.numerals import NOT_FINITE, as_number_text, number_pattern

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|o?ber)?\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_CALENDAR = [
    r"\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}",
    rf"{_DAY}[-/. ]+{_MONTH}(?:[-/, ]+\d{{2,4}})?",
    rf"{_MONTH}[-/ ](?:{_DAY}[-/, ]+)?\d{{1,4}}",
    r"(?:19|20)\d\d[-/](?:0\d|1[0-2])",
]
DATE = rf"(?:[a-z]+,? )?(?:{'|'.join(_CALENDAR)})(?:[t, ].*)?|\d\d?:\d\d(?::\d\d.*| ?[ap]m)?|\d{{8}}t\d.*"
#: Digits dressed as money, a percentage or an accountant's negative; as categories they would lose their order.
DRESSED = r"[-+(']?(?:[$€£¥]|usd|eur|gbp)? ?[-+]?\d[\d.,' ]* ?(?:[%$€£¥)-]|usd|eur|gbp)?|-?\d+[.,]\d+ ?[a-z°]{1,4}"
#: The years 2001 to 2038.
UNIX_TIMES = 1e9, 2**31


def is_categorical(column: pd.Series, *, typed: bool) -> bool:
    """Whether a feature column holds categories or numbers. Dates and doubtful columns are errors.

    `typed` tells that the source stores types, so that text was meant as text.
    """
    kind = infer_dtype(column)
    if kind in ("categorical", "boolean"):
        return True
    dated = (
        f"is a date or a time; name it in time (--time), turn it into a number, such as an age in days, or {LEAVE_OUT}"
    )
    if kind.startswith(("date", "time", "period")):
        refuse(column, column.notna().to_numpy(), dated)
    if holds_numbers(column):
        return False
    if kind != "string" and (nested := np.array(list(map(is_list_like, column)), dtype=bool)).any():
        refuse(column, nested, f"holds several values; name the column in tags (--tags), or {LEAVE_OUT}")

    column = column[~column.duplicated()] if kind == "string" else column  # The first of each is enough to judge by.
    text = as_number_text(column)
    numbers = matches(text, f"{number_pattern('.')}|{number_pattern(',')}")
    words = ~numbers if numbers.all() else ~numbers & ~matches(text, f"{MISSING}|{NOT_FINITE}")
    if words.any():
        dates = words & matches(text, DATE)
        if dates.any():
            refuse(column, dates, dated)
        dressed = words & (matches(text, DRESSED) | _are_measures(text[words]))
        if dressed.any():
            refuse(column, dressed, f"is not a plain number; write plain numbers, or {AS_CATEGORIES}")
        if numbers.any():
            refuse(column, words, f"is a word in a column with numbers; correct it, or {AS_CATEGORIES}")
        return True
    if typed and numbers.any():
        refuse(column, numbers, f"is a number stored as text; convert the column, or {AS_CATEGORIES}")
    codes = matches(text, r"0\d+")
    if codes.any():
        refuse(column, codes, f"has a leading zero, like a code; remove the zero, or {AS_CATEGORIES}")
    return False


def _are_measures(text: pd.Series) -> bool:
    """Whether these are whole numbers with one unit, such as 10kg: too many of them to be meant as categories."""
    distinct = pd.Series(text.unique())
    if len(distinct) <= 5 or not matches(distinct, r"-?\d+ ?[a-z°]{1,7}").all():
        return False
    return distinct.str.lower().str.lstrip("-0123456789 ").nunique() == 1


def refuse_stamps(column: pd.Series, numbers: Array | None) -> None:
    """Dates as numbers are known by their size and their column's name, or by all being Unix times of our era."""
    words = words_of(column.name)
    digits = 5 if words & {"date", "datetime", "timestamp"} else 10 if words & {"at", "time", "ts", "created"} else 0
    if not digits and (numbers is not None or holds_numbers(column)):
        numbers = column.to_numpy(dtype=float, na_value=np.nan) if numbers is None else numbers
        digits = 10 * _are_unix_times(numbers)
    if digits and (late := matches(as_text(column), rf"\d{{{digits},}}.*")).any():
        problem = (
            f"looks like a date; name it in time (--time), or {LEAVE_OUT}, "
            "or list it in features (--features) to use it as a number"
        )
        refuse(column, late, problem)


def _are_unix_times(numbers: Array) -> bool:
    """Since 2001, in seconds or their thousandths, millionths or billionths."""
    if not np.fmax.reduce(numbers[:100], initial=0) >= UNIX_TIMES[0]:
        return False
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    return any(UNIX_TIMES[0] * 1000**power <= low < high <= UNIX_TIMES[1] * 1000**power for power in range(4))


def words_of(name: object) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()))
