"""Finding a table's columns by name."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditmeta._support.checks import Array, suggest, tell
from banditmeta._support.threads import in_threads
from banditmeta.data.columns import fold
from banditmeta.io.layout import Layout

#: Beyond these, a full covariance for each live task no longer fits in an ordinary machine.
MAX_FEATURES, MAX_CATEGORIES, MAX_CELLS = 1000, 500, 500_000_000
#: The features that an item's columns may give, and the items.
MAX_CONTENT, MAX_ITEMS = 4096, 5_000_000
#: Above this many rows, memory is given back as soon as it can be, though that takes time.
LARGE = 500_000

LEAVE_OUT = "leave it out with ignore (--ignore)"
AS_CATEGORIES = "name it in categorical (--categorical)"


def as_pandas(frame: Any) -> pd.DataFrame:
    """A frame of pandas, polars, Arrow, or any other library that speaks Arrow's interface."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ValueError(f"a table must be a frame of pandas, polars or Arrow, not {type(frame).__name__}")
    table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    for at, field in enumerate(table.schema):
        if "_view" in str(field.type) and pa.types.is_nested(field.type):  # Arrow cannot convert polars' lists of text.
            table = table.set_column(at, field.name, pa.array(table[at].to_pylist()))
        elif field.type == pa.uuid():  # Some versions of Arrow would give its bytes.
            texts = [value and str(value) for value in table[at].to_pylist()]
            table = table.set_column(at, field.name, pa.array(texts, pa.string()))
    converted: pd.DataFrame = table.to_pandas(integer_object_nulls=True)
    return converted


class Header:
    """Finds a frame's columns by name, whatever their letter case and stray spaces.

    `separator` is given when the frame is the bare text of a file, and `label` names it in messages.
    """

    def __init__(self, frame: Any, separator: str | None = None, label: str = "") -> None:
        self.frame = as_pandas(frame)
        self.separator = separator
        self.label = label
        self.names = [" ".join(str(name).split()) for name in self.frame.columns]
        self.positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self.positions.setdefault(fold(name), []).append(position)
        self._plain: dict[int, Array | None] = {}

    def plain_numbers(self, position: int) -> Array | None:
        """A file's column, if it is all finite numbers as programs write them. Most are, and need no patterns."""
        if self.separator and position not in self._plain:
            self._plain[position] = _cast(pa.array(self.column(position)))
        return self._plain.get(position)

    def forget_text(self, *positions: int) -> None:
        """Of a large file's columns that have been read, since text takes more room than numbers."""
        if self.separator and len(self.frame) > LARGE:
            for at in positions:
                self.frame.isetitem(at, pd.arrays.ArrowExtensionArray(pa.nulls(len(self.frame))))
            pa.default_memory_pool().release_unused()

    def find(self, name: object) -> int:
        found = self.positions.get(fold(name), [])
        if not found:
            is_data = self.separator and any(re.fullmatch(r"[-+]?\d+[.,]?\d*", name) for name in self.names)
            advice = ". If the file has no header, give its columns' names (--names)" * bool(is_data)
            raise ValueError(f"there is no column {name!r}; {suggest(str(name), filter(None, self.names))}{advice}")
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        return found[0]

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position].rename(self.names[position])

    def features(self, layout: Layout, roles: set[int], most: int = MAX_FEATURES) -> list[int]:
        """The positions of the feature columns: not those in `roles`, nor those that another table has."""
        ignored = set(map(fold, layout.ignore))
        if layout.features is None:
            check_width(len(self.names) - len(ignored) - len(roles) - 1, most, exact=False)
            names = [n for p, n in enumerate(self.names) if p not in roles and not self._is_filler(p)]
        else:
            unlisted = [name for name in layout.context if fold(name) not in map(fold, layout.features)]
            names = [name for name in (*layout.features, *unlisted) if fold(name) in self.positions]
        chosen = [self.find(name) for name in names if fold(name) not in ignored]
        if len(set(chosen)) < len(chosen):
            raise ValueError("features names a column twice")
        return chosen

    def _is_filler(self, position: int) -> bool:
        """Whether a column is nameless and either empty or a row index. Any other nameless one is an error."""
        if not re.fullmatch(r"|unnamed: ?\d+|__index_level_0__", fold(self.names[position])):
            return False
        cells = self.column(position).dropna().astype(str).str.strip()
        if (cells == "").all():
            return True
        if position == 0 and cells.str.fullmatch(r"\d+").all():
            tell("left out the unnamed first column, which numbers the rows")
            return True
        raise ValueError(f"column {position + 1} has no name; name it, or list the features (--features)")


def _cast(text: Any) -> Array | None:
    numbers = np.empty(len(text))
    step = 2**16

    def is_plain(rows: slice) -> bool:
        try:
            numbers[rows] = parsed = np.asarray(pc.cast(text[rows], pa.float64()))
        except pa.ArrowException:
            return False
        # A leading zero makes a code, not a number. Such a cell starts with 0, though its number is 1 or more.
        return bool(
            np.isfinite(parsed).all() and not (np.asarray(pc.starts_with(text[rows], "0")) & (parsed >= 1)).any()
        )

    pieces = (slice(start, start + step) for start in range(0, len(text), step))
    return numbers if is_plain(slice(100)) and all(in_threads(is_plain, pieces)) else None


def check_width(features: int, most: int, *, exact: bool = True) -> None:
    if features > most:
        raise ValueError(
            f"the columns give {'' if exact else 'at least '}{features:,} features, and the limit is "
            f"{most:,}; choose fewer with features (--features) or ignore (--ignore)"
        )
