"""Some tasks of a belief may act alone. Their part is taken out, as a belief of its own, and is put back afterwards."""

from typing import Any, TypeVar

T = TypeVar("T")


def changed(value: T, **changes: Any) -> T:
    """A shallow copy with some other attributes. `copy.copy` would take a fifth of a small step's time."""
    copy = object.__new__(type(value))
    vars(copy).update(vars(value), **changes)
    return copy
