"""The options for reading a table, as one value. `read_logs`, `Table` and the command line all derive from it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from itertools import combinations
from math import isfinite
from numbers import Real
from typing import Any, Literal

from banditmeta.data.columns import as_columns, fold

#: What an option holds. The command line shows these words, and they tell study files how to read the value.
COLUMN, COLUMNS, KEY, FILE, FLAG, NUMBER = "COL", "A,B", "COL[,COL]", "FILE", "", "X"


def _option(default: object, holds: str, meaning: str) -> Any:
    return field(default=default, metadata={"holds": holds, "help": meaning})


@dataclass(frozen=True)
class Layout:
    """Which column plays which part, as `read_logs` describes."""

    task: str | Sequence[str] | None = _option(
        None, KEY, "The column or columns of user or task ids. Without it, each row is someone's only one."
    )
    reward: str | None = _option(
        None, COLUMN, "The column of rewards. Without it, each row is an item that was chosen."
    )
    features: Sequence[str] | None = _option(None, COLUMNS, "The feature columns; by default all others.")
    ignore: Sequence[str] = _option((), COLUMNS, "Columns to leave out.")
    categorical: Sequence[str] = _option((), COLUMNS, "Columns to read as categories.")
    intercept: bool = _option(True, FLAG, "Add no column of ones.")
    drop_missing: bool = _option(False, FLAG, "Drop rows that lack a value.")
    decimal: Literal[".", ","] | None = _option(None, ".|,", "The decimal mark, if the file leaves it open.")
    _: KW_ONLY
    item: str | None = _option(None, COLUMN, "The column of item ids.")
    items: Any = _option(None, FILE, "A table with a row for each item.")
    profiles: Any = _option(None, FILE, "A table with a row for each user or task.")
    tags: Sequence[str] = _option((), COLUMNS, "Columns with several values in a cell, such as a|b.")
    context: Sequence[str] = _option((), COLUMNS, "Columns that describe the moment, and change which item wins.")
    time: str | None = _option(None, COLUMN, "The column that orders each task's rows.")
    propensity: str | None = _option(None, COLUMN, "The column with the logging policy's chance of the item.")
    encoding: str | None = _option(None, "NAME", "The text files' encoding, such as cp1251.")
    liked: float | None = _option(None, NUMBER, "A reward from this up counts as chosen, and any other item as not.")
    offered: str | None = _option(None, COLUMN, "The column that lists the items on offer in each row, as a|b.")
    names: Sequence[str] | None = _option(None, COLUMNS, "The columns' names, for a file without a header.")
    weight: str | None = _option(None, COLUMN, "The column that tells how much each row counts: 0 or more.")
    trials: str | None = _option(None, COLUMN, "The column of showings, of which the reward counts the successes.")
    slate: str | None = _option(None, COLUMN, "The column in which a task's rows with one value were shown together.")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Layout":
        """From a function's arguments or an object's fields, which include every option."""
        return cls(**{name: values[name] for name in OPTIONS})

    @property
    def task_columns(self) -> list[str]:
        return as_columns(self.task)

    @property
    def role_columns(self) -> list[str]:
        """The columns that are never features."""
        return [*self.task_columns, *self.roles.values()]

    @property
    def roles(self) -> dict[str, str]:
        """Those but the task's, by their part."""
        parts = (name for name, option in OPTIONS.items() if option.metadata["holds"] == COLUMN)
        return {part: getattr(self, part) for part in parts if getattr(self, part) is not None}

    @property
    def key_columns(self) -> list[str]:
        """Those by which a file's header is known."""
        return (self.task_columns or as_columns(self.item)) + as_columns(self.reward or self.item)

    @property
    def is_implicit(self) -> bool:
        return self.reward is None or self.liked is not None

    def __post_init__(self) -> None:
        is_blank = self.task is not None and not all(map(fold, self.task_columns or [""]))
        if is_blank or (self.task is None and (self.is_implicit or self.profiles is not None)):
            raise ValueError(
                "name the task column with task (--task); only logs with rewards and no profiles can do without"
            )
        if not fold(self.reward) or (self.reward is None and (self.item is None or self.liked is not None)):
            raise ValueError("name the reward column with reward (--reward); logs of purchases need only item (--item)")
        liked: object = self.liked
        if liked is not None and (isinstance(liked, bool) or not isinstance(liked, Real) or not isfinite(liked)):
            raise ValueError(f"liked must be a number, not {liked!r}")
        if self.is_implicit and self.item is None:
            raise ValueError("liked needs item ids; name their column with item (--item)")
        if self.is_implicit and (self.context or self.propensity or self.offered):
            raise ValueError("context, offered and propensity need a reward for each item that was shown, and no liked")
        if self.trials and self.is_implicit:
            raise ValueError("trials needs the column of successes as the reward (--reward), and no liked")
        if self.slate and (self.is_implicit or self.trials):
            raise ValueError(
                "slate needs a row with a reward for each arm that was shown, and neither liked nor trials"
            )
        if self.offered and self.item is None:
            raise ValueError("offered lists item ids; name the column of the chosen one with item (--item)")
        parts = [*(("task", name) for name in self.task_columns), *self.roles.items()]
        for (first, name), (second, other) in combinations(parts, 2):
            if fold(name) == fold(other) and (first, second) not in [("task", "slate"), ("time", "slate")]:
                raise ValueError(f"{first} and {second} are the same column, {name!r}")
        if self.items is not None and self.item is None:
            raise ValueError("a table of items is joined on their ids; name that column with item (--item)")
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if option.metadata["holds"] == COLUMNS and isinstance(value, str):
                raise ValueError(f"{name} must be a list of column names, such as [{value!r}]")
            if option.metadata["holds"] == FLAG and not isinstance(value, bool):  # `checks` would load NumPy.
                raise ValueError(f"{name} must be true or false, not {value!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"unknown decimal mark {self.decimal!r}; choose from . and ,")


OPTIONS = {option.name: option for option in fields(Layout)}
