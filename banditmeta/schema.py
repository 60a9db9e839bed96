"""How a user's columns become features."""

from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Self
from unicodedata import normalize

if TYPE_CHECKING:
    from banditmeta.catalogue import ItemTable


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


def columns_from(documents: list[dict[str, Any]]) -> tuple[Column, ...]:
    return tuple(
        Column(
            str(c["name"]),
            None if c["categories"] is None else tuple(map(str, c["categories"])),
            tags=bool(c.get("tags")),
            length=int(c.get("length", 0)),
            follows_item=bool(c.get("follows_item")),
        )
        for c in documents
    )


@dataclass(frozen=True)
class Crossing:
    """Each feature at a position in `context`, less its `centre`, times each at a position in `partners`."""

    context: tuple[int, ...]
    centre: tuple[float, ...]
    partners: tuple[int, ...]


@dataclass(frozen=True)
class Schema:
    """What is behind the features, in order: an intercept if one was added, a row's own `columns`, its item's
    vector from `items`, and the products of a `crossing`. `profile` has the columns that describe a task.

    In logs `of_choices` a row is an item that its task chose. They may have been the ratings from `liked` up.

    Examples
    --------
    >>> Schema((Column("size"),), intercept=True).feature_names
    ['intercept', 'size']
    """

    columns: tuple[Column, ...]
    intercept: bool = False
    _: KW_ONLY
    items: "ItemTable | None" = None
    crossing: Crossing | None = None
    profile: tuple[Column, ...] = ()
    of_choices: bool = False
    liked: float | None = None
    #: The names that the logs' task, reward, time, propensity and offered columns had, by their part. A task
    #: may have several.
    roles: dict[str, str | list[str]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def feature_names(self) -> list[str]:
        names = ["intercept"] * self.intercept + names_of(self.columns)
        names += self.items.feature_names if self.items else []
        if self.crossing:
            names += [f"{names[z]} × {names[x]}" for z in self.crossing.context for x in self.crossing.partners]
        return names

    @property
    def item_features(self) -> range:
        """The positions of the features that depend on the item alone."""
        start = self.intercept + len(names_of(self.columns))
        return range(start, start + (self.items.width if self.items else 0))

    @property
    def following_features(self) -> list[int]:
        """The positions of a row's own features that follow its item."""
        follows = [False] * self.intercept + [c.follows_item for c in self.columns for _ in range(c.width)]
        return [at for at, flag in enumerate(follows) if flag]

    @property
    def item_indicators(self) -> list[int]:
        """The positions of the features that each stand for one item, as they do when there are few."""
        start, items = self.item_features.start, self.items
        return (
            [start + at for at, name in enumerate(items.learnt) if name.startswith(f"{items.name}=")] if items else []
        )

    @property
    def task_columns(self) -> list[str]:
        return as_columns(self.roles.get("task", "task"))

    @property
    def is_plain(self) -> bool:
        """Whether format version 1 can hold it."""
        return not (self.items or self.crossing or self.profile or any(c.tags or c.length for c in self.columns))

    def document(self) -> dict[str, Any]:
        return {
            "columns": list(map(asdict, self.columns)),
            "intercept": self.intercept,
            "items": self.items and self.items.document(),
            "crossing": self.crossing and asdict(self.crossing),
            "profile": list(map(asdict, self.profile)),
            "roles": self.roles,
            "of_choices": self.of_choices,
            "liked": self.liked,
        }

    @classmethod
    def from_document(cls, body: dict[str, Any], items: "ItemTable | None") -> Self:
        crossing = body.get("crossing") and Crossing(**{key: tuple(v) for key, v in body["crossing"].items()})
        columns = columns_from(body["columns"])
        profile = columns_from(body.get("profile", []))
        return cls(
            columns,
            bool(body["intercept"]),
            items=items,
            crossing=crossing,
            profile=profile,
            of_choices=bool(body.get("of_choices")),
            liked=None if body.get("liked") is None else float(body["liked"]),
            roles=dict(body.get("roles", {})),
        )


def check_schema(schema: object, dim: int) -> None:
    if schema is None:
        return
    if not isinstance(schema, Schema):
        raise ValueError(f"schema must be a Schema, not {type(schema).__name__}")
    if len(schema.feature_names) != dim:
        raise ValueError(f"schema describes {len(schema.feature_names)} features, but there are {dim}")
