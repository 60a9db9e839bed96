"""What a part may leave out. What it may do follows from what it has, and never from where it was defined.

Each interface lists its optional attributes in a named tuple, with types and defaults.
"""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T", bound=NamedTuple)
P = TypeVar("P")


def declared(extras: type[T], part: object) -> T:
    """The part's own value for each field that it has, and the default for the others.

    A runtime-checkable protocol would not do: from Python 3.12 on, it misses what a wrapper gives by `__getattr__`.
    """
    return extras._make(getattr(part, name, default) for name, default in extras._field_defaults.items())


def shortcut(part: object, name: str, *plain: str) -> Any:
    """An attribute that stands in for some `plain` methods, as `refit` does for `fit`; or None.

    It does not count if a subclass or a wrapper has changed one of those and not it, since it would bypass the change.
    """
    for owner in (part, *type(part).__mro__):
        own = getattr(owner, "__dict__", {})
        if name in own:
            break
        if any(method in own for method in plain):
            return None
    return getattr(part, name, None)


class Optional:
    """The optional arguments that a method takes: those that it names, and with `**kwargs` any that is not None."""

    def __init__(self, method: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(method).parameters.values())
        except (TypeError, ValueError):  # A function of a compiled library may have no signature.
            parameters = []
        self.named = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        #: A wrapper may hand its `**kwargs` to a method that does not take them all. Only a call shows that.
        self.refused: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.named or (self.takes_any and name not in self.refused)

    def call(self, method: Callable[..., Any], *arguments: Any, **optional: Any) -> Any:
        """With those `optional` arguments that it takes. The `method` is that one, or one like it."""
        given = {}
        for name, value in optional.items():
            if name in self.named or (value is not None and name in self):
                given[name] = value
        try:
            return method(*arguments, **given)
        except TypeError as error:
            refused = {name for name in given.keys() - self.named if f"keyword argument {name!r}" in str(error)}
            if not refused - {"tasks"}:  # Without that one, rows would go to other tasks.
                raise
        self.refused |= refused
        return self.call(method, *arguments, **optional)


def forwards(part: object) -> bool:
    """Whether it is a wrapper whose empty copy, asked for `__setstate__`, would look for what it wraps for good."""
    kind = type(part)
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    is_plain &= kind.__new__ is object.__new__ and not hasattr(kind, "__setstate__")
    return is_plain and hasattr(kind, "__getattr__") and hasattr(part, "__dict__")


def copied(part: P, shared: dict[int, Any] | None = None) -> P:
    """A deep copy, but for what is `shared`, by its id. It also takes a wrapper that hands on every attribute."""
    shared = {} if shared is None else shared
    if not forwards(part):
        return deepcopy(part, shared)
    copy = shared[id(part)] = object.__new__(type(part))
    vars(copy).update({name: copied(value, shared) for name, value in vars(part).items()})
    return copy
