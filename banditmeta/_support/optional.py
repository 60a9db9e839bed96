"""What a plug-in may leave out. Each interface lists that in a named tuple, with types and defaults."""

from typing import NamedTuple, TypeVar

T = TypeVar("T", bound=NamedTuple)


def declared(extras: type[T], part: object) -> T:
    """The part's own value for each field that it has, and the default for the others.

    A runtime-checkable protocol would not do: from Python 3.12 on, it misses what a wrapper gives by `__getattr__`.
    """
    return extras._make(getattr(part, name, default) for name, default in extras._field_defaults.items())
