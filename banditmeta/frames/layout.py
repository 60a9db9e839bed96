"""Which column of a table plays which part."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from banditmeta._checks import check_choice, suggest
from banditmeta.schema import fold

#: Beyond these, a full covariance for each live task no longer fits in an ordinary machine.
MAX_FEATURES, MAX_CATEGORIES, MAX_CELLS = 1000, 500, 500_000_000

LEAVE_OUT = "leave it out with ignore (--ignore)"
AS_CATEGORIES = "name it in categorical (--categorical)"


class DataWarning(UserWarning):
    """Rows or columns of a table were left out or merged."""


def tell(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=4)


@dataclass(frozen=True)
class Layout:
    """The user's choices, as `read_logs` describes them."""

    task: str
    reward: str
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    intercept: bool = True
    drop_missing: bool = False
    decimal: Literal[".", ","] | None = None

    def __post_init__(self) -> None:
        for role in ("task", "reward"):
            if getattr(self, role) is None or not fold(getattr(self, role)):
                raise ValueError(f"name the {role} column with {role} (--{role})")
        if fold(self.task) == fold(self.reward):
            raise ValueError(f"task and reward are the same column, {self.task!r}")
        for option in ("features", "ignore", "categorical"):
            if isinstance(names := getattr(self, option), str):
                raise ValueError(f"{option} must be a list of column names, such as [{names!r}]")
        for option in ("intercept", "drop_missing"):
            if not isinstance(getattr(self, option), bool):
                raise ValueError(f"{option} must be true or false, not {getattr(self, option)!r}")
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))


class Header:
    """Finds a frame's columns by name, whatever their letter case and stray spaces."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.names = [" ".join(str(name).split()) for name in frame.columns]
        self.positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self.positions.setdefault(fold(name), []).append(position)

    def find(self, name: str) -> int:
        found = self.positions.get(fold(name), [])
        if not found:
            raise ValueError(f"there is no column {name!r}; {suggest(str(name), filter(None, self.names))}")
        if len(found) > 1:
            raise ValueError(f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}; rename one")
        return found[0]

    def column(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position].rename(self.names[position])

    def features(self, layout: Layout) -> list[int]:
        """The positions of the feature columns."""
        roles = {self.find(layout.task), self.find(layout.reward)}
        for name in layout.ignore:
            if fold(name) not in self.positions:
                self.find(name)
        ignored = set(map(fold, layout.ignore))
        names = self.names if layout.features is None else list(layout.features)
        check_width(len(names) - len(ignored) - 3 * (layout.features is None), exact=False)
        if layout.features is None:
            names = [n for p, n in enumerate(names) if p not in roles and not self._is_filler(p)]
        chosen = [self.find(name) for name in names if fold(name) not in ignored]
        if roles & set(chosen):
            raise ValueError("features must not include the task or the reward column")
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


def check_width(features: int, *, exact: bool = True) -> None:
    if features > MAX_FEATURES:
        raise ValueError(
            f"the columns give {'' if exact else 'at least '}{features:,} features, and the limit is "
            f"{MAX_FEATURES:,}; choose fewer with features (--features) or ignore (--ignore)"
        )
