"""Reading the columns that place a row: its ids and its time."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from banditmeta._support.checks import Indices, Mask, tell
from banditmeta.data.columns import fold
from banditmeta.data.items import canonical, id_key
from banditmeta.io.frames import cells, numerals

FOOTER = r"(grand )?(totals?|sum|average|mean):?"
ROUNDED = "is an id that was rounded to a float, so ids may have merged; export them as text"
#: So many long ids that all end in 0 are no chance.
FEWEST_TELLING = 4


def read_ids(column: pd.Series) -> tuple[Indices, NDArray[Any]]:
    """Each row's position (−1 if missing) among the distinct ids, and those in order of first appearance.

    Ids are never retyped, so 007 and 7 stay two.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if cells.holds_numbers(column):
        if column.dtype.kind == "f":
            numbers = numerals.read_numbers(column)
            exact = 2 ** (np.finfo(f"f{getattr(column.dtype, 'itemsize', 8)}").nmant + 1)
            inexact = np.abs(numbers) >= exact
            if inexact.any():
                cells.refuse(column, inexact, ROUNDED)
            column = column.mask(np.isnan(numbers))
        numbered, ids = pd.factorize(column)
        whole = infer_dtype(ids) == "decimal" and all(value == int(value) for value in ids)
        return numbered, np.array(list(map(int, ids)), dtype=object) if whole else np.asarray(ids)
    codes, text = cells.distinct_text(
        column.map(id_key, na_action="ignore") if infer_dtype(column) == "bytes" else column
    )
    for at in np.flatnonzero(cells.matches(text, r"\d(?:[.,]\d+)?e\+\d\d")):
        digits, _, power = text[at].lower().partition("e+")
        if len(digits) - 2 < int(power) or int(power) > 15:  # Too few digits to give the units.
            cells.refuse(column, codes == at, ROUNDED)
    long = text[cells.matches(text, r"\d{16,}")]
    if len(long) >= FEWEST_TELLING and long.str.fullmatch(r"\d{15}0+").all():  # A spreadsheet keeps 15 digits.
        cells.refuse(column, codes == long.index[0], ROUNDED)
    if cells.matches(text, r"-?\d+\.0*|.*[^\x00-\x7f].*").any():  # One id may have two spellings.
        spelling = text.map(canonical)
        merged, distinct = pd.factorize(text.mask(spelling.duplicated(keep=False), spelling))
        codes, text = merged[codes], pd.Series(distinct, dtype=cells.TEXT)
    if re.fullmatch(FOOTER, fold(text[codes[-1]])) and (last := codes == codes[-1]).sum() == 1:
        cells.refuse(column, last, "looks like a summary below the table; remove that row")
    present = ~cells.matches(text, cells.MISSING) | cells.matches(text, "(?-i:Na|Nan|None)")
    return np.where(present, np.cumsum(present) - 1, -1)[codes], text[present].to_numpy(dtype=object)


def read_key(columns: list[pd.Series]) -> tuple[Indices, NDArray[Any]]:
    """`read_ids` for a task that several columns name together. Its id is then their `id_key`."""
    codes, ids = zip(*map(read_ids, columns), strict=True)
    if len(columns) == 1:
        return codes[0], ids[0]
    present = np.min(codes, axis=0) >= 0
    numbers = np.full(len(present), -1)
    numbers[present], rows = pd.MultiIndex.from_arrays([column[present] for column in codes]).factorize()
    keys = [id_key(tuple(column[at] for column, at in zip(ids, row, strict=True))) for row in rows]
    return numbers, np.array(keys, dtype=object)


def read_times(column: pd.Series, decimal: str | None) -> tuple[NDArray[Any], Mask]:
    """Numbers as they are, or dates as datetime64 in UTC; and which are missing."""
    if _are_compact_dates(column):
        column = pd.to_datetime(cells.as_text(column).str[:8], format="%Y%m%d", errors="coerce")
    if cells.holds_numbers(column):
        missing = np.isnan(numbers := numerals.read_numbers(column))
        is_single = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8
        if is_single and (step := np.spacing(np.float32(np.nanmax(np.abs(numbers), initial=0)))) > 1:
            tell(f"column {column.name!r} holds times only to the nearest {step:.0f}; store them as 64-bit numbers")
        return column.mask(missing, 0).to_numpy(dtype=int if column.dtype.kind in "iu" else float), missing
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy(), column.isna().to_numpy()
    text = cells.as_text(column)
    missing = cells.matches(text, cells.MISSING)
    if (missing | cells.matches(text, r"-?\d{1,18}|[1-8]\d{18}")).all():  # Nanoseconds are too long for a float.
        return text.mask(missing, "0").astype("int64").to_numpy(), missing
    if (missing | cells.matches(text, f"{numerals.number_pattern('.')}|{numerals.number_pattern(',')}")).all():
        decimal = decimal or numerals.choose_decimals([column], ",", [False], set())[0]
        return numerals.read_numbers(column, decimal), missing
    # Browsers write GMT+0100 (CET) for an hour ahead. dateutil would take it for an hour behind.
    text = text.mask(missing).str.replace(r"(?i) ?(?:gmt|utc) ?([+-][\d:]+)(?: \(.*\))?$", r" \1", regex=True)
    text = _without_zone_names(column, text)
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    other = dates.isna() & ~missing
    if other.any():
        yearless = other & ~text.str.contains(r"\d{4}|\d[-/. ].+[-/., ]\d\d\b", na=False)
        if yearless.any():
            cells.refuse(column, yearless.to_numpy(), "is neither a number nor a date with its year")
        with warnings.catch_warnings(action="ignore"):
            first = _day_first(column, text)
            dates = dates.mask(
                other, pd.to_datetime(text[other], format="mixed", dayfirst=first, utc=True, errors="coerce")
            )
    unread = dates.isna().to_numpy() & ~missing
    if unread.any():
        cells.refuse(column, unread, "is neither a number nor a date; write dates as 2024-03-01")
    return dates.dt.tz_localize(None).to_numpy(), missing


def _are_compact_dates(column: pd.Series) -> bool:
    """Such as 20240301. As numbers, they would jump at the end of each month."""
    compact = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0)?"
    parts = (column.iloc[:20], column)  # The first rows clear most columns.
    are_dates = all(cells.matches(cells.as_text(part), f"{compact}|{cells.MISSING}").all() for part in parts)
    return are_dates and bool(cells.matches(cells.as_text(column), compact).any())


def utc_offsets(column: pd.Series) -> tuple[float, ...]:
    """In days: how far ahead of UTC the zones of a column of times are, as a sample of its rows shows them."""
    text = column.iloc[:: 1 + len(column) // 1000].astype(str)
    found = text.str.extract(r":\d\d[\d.,]* ?(?:[A-Za-z]+ ?)*([+-])(\d\d):?(\d\d)?").dropna(subset=0).drop_duplicates()
    zones = found.fillna("0").itertuples(index=False)
    return tuple(sorted(int(f"{sign}1") * (int(hours) + int(minutes) / 60) / 24 for sign, hours, minutes in zones))


def _without_zone_names(column: pd.Series, text: pd.Series) -> pd.Series:
    """Refuse times whose order depends on a guess at their zones. Versions of pandas guess differently, in silence."""
    if not text.str.contains(r":\d\d[\d.,]* ?(?:[-+(]|[A-Za-z]{2})", na=False).any():  # Most have no zone.
        return text
    text = text.str.replace(r"([+-]\d\d:?\d\d) \(?[A-Z]{2,5}\)?$", r"\1", regex=True)
    clock = r".*\d:\d\d[\d.,]* ?(?:[ap]m ?)?"
    filled = text.fillna("")
    in_utc = cells.matches(filled, rf"{clock}(?:z|utc|gmt)\b.*")
    named = cells.matches(filled, rf"{clock}(?-i:[A-Z]{{1,4}}[STK])\b.*") & ~in_utc
    if named.any():
        cells.refuse(
            column, named, "names its time zone, and such names are ambiguous; write an offset, such as -04:00"
        )
    has_offset = cells.matches(filled, rf"{clock}[+-]\d.*")
    without = text.notna().to_numpy() & ~has_offset & ~in_utc
    if without.any() and cells.matches(filled, rf"{clock}[+-][0:]*[1-9].*").any():
        cells.refuse(column, without, "has no time zone, and other times have one; give all an offset, or none")
    return text


def _day_first(column: pd.Series, text: pd.Series) -> bool:
    """In dates such as 01/02/2024. Some date of the column must tell."""
    first, second = text.str.extract(r"(?:^|^[A-Za-z]+,? )(\d\d?)[-/.] ?(\d\d?)[-/.]").astype(float).to_numpy().T
    if (first > 31).any() or ((first > 12).any() and (second > 12).any()):
        cells.refuse(column, (first > 31) | (second > 12), "is not in the other dates' order; write them as 2024-03-01")
    if not (np.fmax(first, second) > 12).any() and (unsure := np.abs(first - second) > 0).any():
        cells.refuse(column, unsure, "may have the day or the month first; write dates as 2024-03-01")
    return bool((first > 12).any())
