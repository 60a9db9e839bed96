"""Study files: TOML in, a checked `Study` out."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from banditmeta._checks import suggest
from banditmeta._files import FilePath, naming
from banditmeta.simulation.methods import METHODS, Method
from banditmeta.study.definition import Study
from banditmeta.study.parts import build, build_environment, changed, read_toml


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


T = TypeVar("T", bound=_Table)


class _MethodTable(_Table):
    name: str | None = None
    learner: str | dict[str, Any] | None = None
    policy: str | dict[str, Any] | None = None


class _StudyTable(_Table):
    environment: str | dict[str, Any] = "gaussian"
    methods: list[str | dict[str, Any]] | None = None
    protocol: str = "transfer"
    repeats: int | None = None
    seed: int = 0
    sweep: dict[str, Any] = {}


def _validated(model: type[T], table: Mapping[str, Any]) -> T:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise ValueError(f"unknown key {key!r}; {suggest(key, model.model_fields)}") from None
        raise ValueError(f"{key}: {first['msg'].lower()}, not {first['input']!r}") from None


def load_study(path: FilePath) -> Study:
    path = Path(path).expanduser()
    content = read_toml(path)
    with naming(path):
        table = _validated(_StudyTable, content)
        methods = [m if isinstance(m, str) else build_method(m, path.parent) for m in table.methods or ()]
        sweep = {
            key: [str(path.parent / v) for v in values] if key.endswith("data") and _all_text(values) else values
            for key, values in _flat(table.sweep)
        }
        study = Study(
            build_environment(table.environment, path.parent),
            None if table.methods is None else methods,
            protocol=table.protocol,
            repeats=table.repeats,
            seed=table.seed,
            sweep=sweep,
        )
        study._points()
    return study


def build_method(content: Mapping[str, Any], folder: Path) -> Method:
    """What is left out comes from the named method of that name, or else from `empirical-bayes`."""
    table = _validated(_MethodTable, content)
    if table.learner is None and table.policy is None and table.name not in METHODS:
        raise ValueError(f"method {table.name!r} needs a learner or a policy; {suggest(str(table.name), METHODS)}")
    base = METHODS.get(table.name or "", METHODS["empirical-bayes"])
    parts: dict[str, Any] = {"learner": base.learner, "policy": base.policy}
    given = []
    for role in parts:
        if (spec := getattr(table, role)) is not None:
            only_settings = isinstance(spec, dict) and "kind" not in spec and parts[role] is not None
            parts[role] = changed(parts[role], spec) if only_settings else build(role, spec, folder)
            given.append(type(parts[role]).__name__)
    return Method(table.name or "+".join(given), parts["learner"], parts["policy"])


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `learner.penalty = ...` as nested tables."""
    for key, value in table.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _all_text(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)
