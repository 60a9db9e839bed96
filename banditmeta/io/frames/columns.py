"""Reading a table's feature columns, and laying their values out as features."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, Mask, tell
from banditmeta.data.columns import Column, fold
from banditmeta.io.frames import cells, kinds, numerals
from banditmeta.io.frames.header import AS_CATEGORIES, LEAVE_OUT, MAX_CATEGORIES, MAX_CELLS, Header, check_width
from banditmeta.io.layout import Layout

#: Text is free text, not categories, if it has more values than this and most rows have their own.
FEW_VALUES = 20
AS_ITEMS = "if they are ids, name the column in item (--item) or task (--task)"
AS_LISTS = "if they are lists, name the column in tags (--tags) or offered (--offered)"


class Part(NamedTuple):
    """A column as read: numbers (n,), codes of categories (n,) with −1 for none, or a matrix for tags."""

    column: Column
    values: NDArray[Any]

    @property
    def holds_codes(self) -> bool:
        return self.column.categories is not None and not self.column.tags

    @property
    def missing(self) -> Mask:
        if self.holds_codes:
            return self.values < 0
        return np.asarray(np.isnan(self.values if self.values.ndim == 1 else self.values.sum(axis=1, dtype=float)))

    def with_missing_category(self, source: pd.Series) -> "Part":
        """Among words, a cell without a value is one more category. A spreadsheet's error is none."""
        categories = self.column.categories
        if not self.holds_codes or not categories or not self.missing.any():
            return self
        if cells.matches(cells.as_text(source[self.missing]), cells.SPREADSHEET_ERROR).any():
            return self
        categories += (cells.NO_CATEGORY,) * (cells.NO_CATEGORY not in categories)
        codes = np.where(self.missing, categories.index(cells.NO_CATEGORY), self.values)
        return Part(replace(self.column, categories=categories), codes)

    def where(self, keep: Mask) -> "Part":
        """Some rows, without the categories that only the others had."""
        if keep.all():
            return self
        if not self.holds_codes:
            return Part(self.column, self.values[keep])
        used, codes = np.unique(self.values[keep], return_inverse=True)
        return Part(replace(self.column, categories=tuple((self.column.categories or ())[c] for c in used)), codes)


def assemble(parts: Sequence[Part], rows: Indices, *, intercept: bool = False) -> Array:
    """The features of some rows. A missing value gives NaN in all of its column's features."""
    features = np.zeros((len(rows), intercept + sum(part.column.width for part in parts)))
    # In pieces that stay in the cache, since the columns are written one by one.
    for start in range(0, len(rows), step := 4096):
        piece = features[start : start + step]
        at = int(intercept)
        piece[:, :at] = 1
        for part in parts:
            values = part.values[rows[start : start + step]]
            block = piece[:, at : at + part.column.width]
            if part.holds_codes:
                block[np.arange(len(values)), values] = 1
                block[values < 0] = np.nan
            else:
                block[:] = values.reshape(len(values), -1)
            at += part.column.width
    return features


def read_parts(
    header: Header, positions: list[int], layout: Layout, numbers: Sequence[pd.Series] = (), *, most: int
) -> tuple[list[Part], list[Array]]:
    """The feature columns, and some other columns of `numbers`, which share the file's decimal mark."""
    declared = set(map(fold, layout.categorical))
    tags = set(map(fold, layout.tags))
    parts: dict[int, Part] = {}
    proven: set[str] = set()
    # Text first: a table past the limits is refused before its numbers are read.
    for p in positions:
        column = header.column(p)
        if fold(column.name) in tags:
            parts[p] = _tags(column)
        elif fold(column.name) in declared:
            parts[p] = _categories(column, declared=True)
        elif header.plain_numbers(p) is None and kinds.is_categorical(column, typed=header.separator is None):
            parts[p] = _categories(column, declared=False)
        elif layout.features is None and fold(column.name) not in map(fold, layout.context):
            kinds.refuse_stamps(column, header.plain_numbers(p))
        plain = None if p in parts or layout.decimal == "," else header.plain_numbers(p)
        if plain is not None and numerals.has_decimal_point(column):
            parts[p] = Part(Column(header.names[p]), plain)
            proven = {"."}
            del column
            header.forget_text(p)
    width = len(positions) + sum(part.column.width - 1 for part in parts.values())
    check_width(width, most)
    if width * len(header.frame) > MAX_CELLS:
        raise ValueError(f"{len(header.frame):,} rows of {width} features pass the limit of {MAX_CELLS:,} cells")

    numeric = [p for p in positions if p not in parts]
    read = read_number_columns(header, [*(header.column(p) for p in numeric), *numbers], layout.decimal, proven)
    parts |= {p: Part(Column(header.names[p]), values) for p, values in zip(numeric, read, strict=False)}
    return [parts[p] for p in positions], read[len(numeric) :]


def read_number_columns(header: Header, columns: list[pd.Series], decimal: str | None, proven: set[str]) -> list[Array]:
    plain = [header.plain_numbers(header.find(column.name)) for column in columns]
    marks: list[str | None] = [decimal or "."] * len(columns)
    if header.separator and not decimal:
        marks = numerals.choose_decimals(columns, header.separator, [values is not None for values in plain], proven)
    return [
        values if values is not None and mark == "." else numerals.read_numbers(column, mark)
        for column, mark, values in zip(columns, marks, plain, strict=True)
    ]


def _categories(column: pd.Series, *, declared: bool) -> Part:
    codes, distinct = cells.distinct_text(column)
    if len(distinct) > max(FEW_VALUES, len(column) / 2) and not declared:
        are_lists = distinct.str.contains("|", regex=False).any()
        raise ValueError(
            f"column {column.name!r} looks like free text or ids, with {len(distinct):,} values in "
            f"{len(column):,} rows; {LEAVE_OUT}, or {AS_CATEGORIES}; {AS_LISTS if are_lists else AS_ITEMS}"
        )
    # A declared column keeps words such as NA, which may be a country.
    present = distinct[~cells.matches(distinct, f"|{cells.SPREADSHEET_ERROR}" if declared else cells.MISSING)]
    spellings = _spellings(column, present)
    if not declared and (several := present[present.str.contains("|", regex=False)]).size:
        tell(f"column {column.name!r} has cells such as {several.iloc[0]!r}; to split them, name it in tags (--tags)")
    order = {key: code for code, key in enumerate(spellings)}
    recode = np.array([order.get(fold(value), -1) for value in distinct], dtype=np.int16)
    return Part(Column(str(column.name), tuple(spellings.values())), recode[codes])


def _spellings(column: pd.Series, values: Iterable[str]) -> dict[str, str]:
    """Each category's first spelling, by its folded form, in alphabetical order."""
    spellings: dict[str, str] = {}
    for value in (values := list(values)):
        spellings.setdefault(fold(value), value)
        if len(spellings) > MAX_CATEGORIES:
            raise ValueError(
                f"column {column.name!r} has {len(values):,} categories, and the limit is {MAX_CATEGORIES}; "
                f"group the rare ones, or {LEAVE_OUT}; {AS_ITEMS}"
            )
    merged = [value for value in values if spellings[fold(value)] != value]
    if merged:
        tell(f"column {column.name!r}: read {merged[0]!r} as {spellings[fold(merged[0])]!r}, and so for all such")
    dotted = [value for key, value in spellings.items() if key[-1] in ".,;" and key[:-1] in spellings]
    if dotted:
        tell(f"column {column.name!r}: {dotted[0]!r} and {dotted[0][:-1]!r} count as two categories")
    return dict(sorted(spellings.items()))


def _tags(column: pd.Series) -> Part:
    """Indicators of the tags in each cell; or, if every cell holds as many numbers, those."""
    codes, distinct = (np.arange(len(column)), column) if column.dtype == object else cells.distinct_text(column)
    lists = [cells.split_tags(cell) for cell in distinct]
    lengths = {len(values) for values in lists} - {0}
    if max(lengths, default=0) > 1 and (numbers := cells.as_floats(list(chain(*lists)))) is not None:
        if len(lengths) == 1:
            matrix = np.full((len(lists), length := lengths.pop()), np.nan)
            matrix[[bool(values) for values in lists]] = numbers.reshape(-1, length)
            return Part(Column(str(column.name), length=length), np.where(np.isinf(matrix), np.nan, matrix)[codes])
        if (numbers % 1).any():
            sizes = np.array([len(values) for values in lists])[codes]
            usual = np.bincount(sizes[sizes > 0]).argmax()
            cells.refuse(column, (sizes > 0) & (sizes != usual), f"is not a list of {usual} numbers, as the others are")
    tags = Counter(map(cells.category_text, chain(*lists)))
    if len(tags) > MAX_CATEGORIES:
        tell(f"column {column.name!r} has {len(tags):,} tags; all but the {MAX_CATEGORIES} commonest are left out")
    kept = set(sorted(tags, key=lambda tag: (-tags[tag], tag))[:MAX_CATEGORIES])
    spellings = _spellings(column, [tag for tag in tags if tag in kept])
    if not spellings:
        raise ValueError(f"column {column.name!r} has no values; fill it, or {LEAVE_OUT}")
    # Where no cell has several tags, a space may have been meant to part them.
    marks = "[,;]" if max(lengths) > 1 else "[,; ]"
    pieces = Counter(piece.strip() for key in spellings for piece in set(re.split(marks, key)))
    joined = [
        tag
        for key, tag in spellings.items()
        if re.search(marks, key) and max(pieces[piece.strip()] for piece in re.split(marks, key)) > 1
    ]
    if joined:
        tell(f"column {column.name!r}: {joined[0]!r} counts as one tag; to make it several, put | between them")
    order = {key: at for at, key in enumerate(spellings)}
    indicators = np.zeros((len(lists), len(spellings)), bool)
    for row, values in zip(indicators, lists, strict=True):
        row[[order[key] for key in map(fold, map(cells.category_text, values)) if key in order]] = True
    return Part(Column(str(column.name), tuple(spellings.values()), tags=True), indicators[codes])
