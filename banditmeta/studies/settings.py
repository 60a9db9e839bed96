"""Changing one setting of a method, by the dotted key that sweeps and tuning use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from banditmeta._support.checks import suggest
from banditmeta.simulation.methods import Method
from banditmeta.studies.parts import changed, settings_of

ROLES = ("learner", "policy")
SCHEDULE = ("growth", "fewest_tasks")


def flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `learner.penalty = ...` as nested tables."""
    for key, value in table.items():
        yield from flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(prefix + key, value)]


def listed(key: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"{key} must have a list of values")
    if len(set(map(repr, values))) < len(values):
        raise ValueError(f"{key} has a value twice")
    return list(values)


def _keys(method: Method) -> dict[str, str]:
    """Every key that names a setting of this method, with that setting's own path."""
    paths = [f"{role}.{name}" for role in ROLES if (part := getattr(method, role)) for name in settings_of(type(part))]
    general = {path: path for path in paths} | {f"method.{name}": name for name in SCHEDULE}
    return general | {f"{method.name}.{path}": path for path in (*paths, *SCHEDULE)}


def own_path(method: Method, key: str) -> str | None:
    """Such as "policy.alpha", if the key names a setting of this method, or one within such a setting."""
    found = (path + key.removeprefix(full) for full, path in _keys(method).items() if f"{key}.".startswith(f"{full}."))
    return next(found, None)


def check_key(methods: Iterable[Method], key: str) -> None:
    if not any(own_path(method, key) for method in methods):
        raise ValueError(
            f"no method has the setting {key!r}; {suggest(key, {k: 0 for m in methods for k in _keys(m)})}"
        )


def with_settings(method: Method, values: Mapping[str, Any]) -> Method:
    """The method with those of the settings that are its own."""
    for key, value in values.items():
        role, _, name = (own_path(method, key) or "").partition(".")
        if role:
            method = replace(method, **{role: changed(getattr(method, role), {name: value}) if name else value})
    return method
