"""A few rows that an agent is given, in any shape, read quickly by the columns of a prior."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, suggest, tell
from banditmeta.data.columns import Column, fold
from banditmeta.io.frames import cells, numerals
from banditmeta.io.frames.header import as_pandas

#: In cells.
SMALL_FRAME = 1000
_fold = lru_cache(maxsize=2**14)(fold)
#: A flag may be logged as 1 and served as True, or the reverse.
_FLAGS = {"true": "1", "false": "0", "1": "true", "0": "false"}


class Request:
    """Columns by name: from a frame, a row, a dict of values or of columns, or a list of rows."""

    def __init__(self, value: Any) -> None:
        self.frame: Any = None
        if hasattr(value, "columns"):
            self.frame = frame = as_pandas(value)
            names = frame.columns.tolist()
            self.n_rows = len(frame)
            # pandas hands out a small frame whole sooner than a few of its columns.
            self._cells = frame.to_numpy(dtype=object).T.tolist() if len(names) * self.n_rows <= SMALL_FRAME else None
        else:
            columns = _columns(value)
            lengths = set(map(len, columns.values()))
            if len(lengths) > 1:
                raise ValueError("its columns differ in length")
            names = list(columns)
            self._cells = list(columns.values())
            self.n_rows = max(lengths, default=0)
        self.names = list(map(str, names))
        self.positions = {_fold(name): at for at, name in enumerate(self.names)}

    def has(self, name: str) -> bool:
        return _fold(name) in self.positions

    def cells(self, name: str) -> Any:
        at = self.positions.get(_fold(name))
        if at is None:
            raise ValueError(f"there is no column {name!r}, which the prior needs; it has {', '.join(self.names[:20])}")
        if len(self.positions) < len(self.names) and sum(_fold(other) == _fold(name) for other in self.names) > 1:
            raise ValueError(f"two columns are named {name!r}; rename one")
        return self.frame.iloc[:, at].array if self._cells is None else self._cells[at]

    def series(self, name: str) -> pd.Series:
        """For the slow ways: text to be read as numbers, and errors."""
        shown = next(other for other in self.names if _fold(other) == _fold(name))
        return pd.Series(list(self.cells(name)), getattr(self.frame, "index", None), name=shown.strip())

    def read(self, columns: Sequence[Column], average: Array | None = None) -> Array:
        """(n, width). With an `average`, it stands for whatever is missing; otherwise that is an error."""
        values = np.full((self.n_rows, sum(column.width for column in columns)), np.nan)
        at = 0
        for column in columns:
            block = values[:, at : at + column.width]
            at += block.shape[1]
            if average is None or self.has(column.name):
                read = _several if column.tags or column.length else _categories if column.categories else _numbers
                read(self, column, block, average is not None)
        if average is not None:
            return np.where(np.isfinite(values), values, average)
        if not isfinite(np.vdot(values, values)) and (gaps := ~np.isfinite(values)).any():
            column = np.repeat(np.arange(len(columns)), [c.width for c in columns])[gaps.any(axis=0).argmax()]
            problem = "is a missing or infinite value; fill it in, or drop that arm"
            cells.refuse(self.series(columns[column].name), gaps[:, gaps.any(axis=0).argmax()], problem)
        return values


def _columns(value: Any) -> dict[Any, Any]:
    if getattr(getattr(value, "dtype", None), "names", None):
        value = {name: value[name] for name in value.dtype.names}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        rows = list(map(_as_mapping, value))
        return {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain.from_iterable(rows))}
    row = _as_mapping(value)
    is_row = any(np.ndim(cell) == 0 for cell in row.values())
    return {name: [cell] if is_row else cell for name, cell in row.items()}


def _as_mapping(row: Any) -> Mapping[Any, Any]:
    return (
        row if isinstance(row, dict) else dict(zip(row._fields, row, strict=True) if hasattr(row, "_fields") else row)
    )


def _numbers(request: Request, column: Column, block: Array, _: bool) -> None:
    values = np.asarray(request.cells(column.name))
    if values.dtype.kind not in "fiub" or values.ndim != 1:
        given = numerals.truth_as_number(request.series(column.name))
        # A comma in text could be either mark, and there is no file to tell which.
        commas = cells.matches(cells.as_text(given), ".*,.*")
        if commas.any():
            cells.refuse(given, commas, "is not a plain number; convert the column")
        values = numerals.read_numbers(given)
    block[:, 0] = values


@lru_cache(maxsize=256)
def _codes(column: Column) -> dict[str, int]:
    known = {fold(category): code for code, category in enumerate(column.categories or ())}
    return {_FLAGS[key]: code for key, code in known.items() if key in _FLAGS} | known


def _categories(request: Request, column: Column, block: Array, averaged: bool) -> None:
    given = request.cells(column.name)
    known = _codes(column)
    at, distinct = pd.factorize(pd.Series(given), use_na_sentinel=False) if len(given) > 200 else (slice(None), given)
    distinct = np.asarray(distinct, dtype=object).tolist() if hasattr(distinct, "dtype") else distinct
    texts = [cell if type(cell) is str else cells.category_text(cell) for cell in distinct]
    found = [known.get(_fold(text), -1) for text in texts]
    codes = np.array(found, dtype=int)[at]
    block[:] = codes[:, None] == np.arange(column.width)
    if -1 in found:
        empty = np.array([cells.is_missing(text) for text in texts])[at] & (codes < 0)
        block[codes < 0] = np.nan if averaged else 1 / column.width
        block[empty] = np.arange(column.width) == known[cells.NO_CATEGORY] if cells.NO_CATEGORY in known else np.nan
        new = (codes < 0) & ~empty
        if new.any():
            _tell_new(column, np.array(texts, dtype=object)[at][new.argmax()], "counts as an average one")


def _several(request: Request, column: Column, block: Array, averaged: bool) -> None:
    known = _codes(column)
    new = []
    for row, (features, cell) in enumerate(zip(block, request.cells(column.name), strict=True)):
        values = cells.split_tags(cell)
        is_unknown = averaged and not values and not isinstance(cell, np.ndarray | list | tuple | set)
        if column.tags and not is_unknown:
            tags = [cells.category_text(value) for value in values]
            features[:] = 0
            features[[known[_fold(tag)] for tag in tags if _fold(tag) in known]] = 1
            new += [tag for tag in tags if _fold(tag) not in known]
        elif values:
            numbers = cells.as_floats(values)
            if numbers is None or len(numbers) != column.length:
                problem = f"is not a list of {column.length} numbers"
                cells.refuse(request.series(column.name), np.arange(len(block)) == row, problem)
            features[:] = numbers
    if new:
        _tell_new(column, new[0], "is left out")


def _tell_new(column: Column, value: str, fate: str) -> None:
    hint = suggest(value, column.categories or ())
    tell(f"column {column.name!r}: the prior never saw the category {value!r}, so it {fate}; {hint}")
