"""How a user's columns become features."""

from dataclasses import KW_ONLY, dataclass, field

from banditmeta.data.columns import Column, as_columns, names_of
from banditmeta.data.items import ItemTable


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

    If it `has_periods`, a last feature is the effect of a past row's period. For any other row that is 0, the average.

    If the feedback `is_implicit`, a row is an item that its task chose. It may be a rating from `liked` up.

    Examples
    --------
    >>> Schema((bm.Column("size"),), intercept=True).feature_names
    ['intercept', 'size']
    """

    columns: tuple[Column, ...]
    intercept: bool = False
    _: KW_ONLY
    items: ItemTable | None = None
    crossing: Crossing | None = None
    profile: tuple[Column, ...] = ()
    is_implicit: bool = False
    liked: float | None = None
    has_periods: bool = False
    #: The names that the logs' task, reward, time and other such columns had, by their part. A task
    #: may have several.
    roles: dict[str, str | list[str]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def feature_names(self) -> list[str]:
        names = ["intercept"] * self.intercept + names_of(self.columns)
        names += self.items.feature_names if self.items else []
        if self.crossing:
            names += [f"{names[z]} × {names[x]}" for z in self.crossing.context for x in self.crossing.partners]
        return names + ["period effect"] * self.has_periods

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
    def task_columns(self) -> list[str]:
        return as_columns(self.roles.get("task", "task"))


def check_schema(schema: object, dim: int) -> None:
    if schema is None:
        return
    if not isinstance(schema, Schema):
        raise ValueError(f"schema must be a Schema, not {type(schema).__name__}")
    if len(schema.feature_names) != dim:
        raise ValueError(f"schema describes {len(schema.feature_names)} features, but there are {dim}")
