"""A table's columns, and how their names are matched."""

from dataclasses import KW_ONLY, dataclass
from typing import Any
from unicodedata import normalize


def fold(text: object) -> str:
    """The form in which names and categories are matched: without letter case, stray spaces or Unicode variants."""
    return " ".join(normalize("NFKC", str(text)).split()).casefold()


def as_columns(names: Any) -> list[str]:
    """The names of none, one or several columns, as a list."""
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


@dataclass(frozen=True)
class Column:
    """A column of numbers, or one that gives an indicator feature for each of its `categories`.

    With `tags`, a cell may hold several categories. With a `length`, it holds that many numbers. One that
    `follows_item`, as a price does, differs from item to item, and may still vary within one.

    Examples
    --------
    >>> Column("colour", ("blue", "red")).feature_names
    ['colour=blue', 'colour=red']
    """

    name: str
    categories: tuple[str, ...] | None = None
    _: KW_ONLY
    tags: bool = False
    length: int = 0
    follows_item: bool = False

    @property
    def width(self) -> int:
        return self.length or 1 if self.categories is None else len(self.categories)

    @property
    def feature_names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.name}={category}" for category in self.categories]
        return [f"{self.name}[{i}]" for i in range(self.length)] or [self.name]


def names_of(columns: tuple[Column, ...]) -> list[str]:
    return [name for column in columns for name in column.feature_names]
