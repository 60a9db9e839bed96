"""Building environments, learners and policies from names and tables of settings."""

import inspect
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, cast

from banditmeta._support.bundled import bundled, name_of
from banditmeta._support.checks import suggest
from banditmeta._support.files import naming, protect
from banditmeta.baselines import BASELINES, Briefing, MixtureBriefing
from banditmeta.environments import ENVIRONMENTS, Environment
from banditmeta.io.layout import COLUMNS, FILE, KEY, OPTIONS
from banditmeta.io.text import decode
from banditmeta.learners import ITEM_LEARNERS, LEARNERS, Learner
from banditmeta.policies import POLICIES, ScoringRule
from banditmeta.simulation.methods import Oracle, check_part
from banditmeta.studies.plugins import is_reference, load_class, load_function

#: A name, `FILE.py:Class`, or a table with one of those as its `kind`, and settings.
Spec = str | Mapping[str, Any]

KINDS: dict[str, Mapping[str, Callable[..., Any]]] = {
    "environment": ENVIRONMENTS,
    "learner": {
        **LEARNERS,
        **ITEM_LEARNERS,
        "Briefing": Briefing,
        "MixtureBriefing": MixtureBriefing,
        "Oracle": Oracle,
        "none": lambda: None,
    },
    "policy": {**POLICIES, **BASELINES},
}


def read_toml(path: Path) -> dict[str, Any]:
    protect(path, "study file")
    with naming(path):
        table = tomllib.loads(decode(path.read_bytes()))
        if not table:
            raise ValueError("it has no settings")
        return table


def settings_of(factory: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(factory).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def construct(factory: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
    """Call a class with settings. An unknown or missing one is refused by name, with the nearest right one."""
    name = factory.__name__
    parameters = inspect.signature(factory).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key in settings:
        if key not in parameters and not takes_any:
            raise ValueError(f"{name} has no setting {key!r}; {suggest(key, parameters)}")
    for key in settings_of(factory):
        if key not in settings and parameters[key].default is inspect.Parameter.empty:
            raise ValueError(f"{name} needs the setting {key!r}")
    try:
        return factory(**settings)
    except Exception as error:
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise ValueError(f"{name}: {kind}{error}") from None


def changed(part: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of a part with some settings changed. A dotted key reaches a part within it."""
    names = settings_of(type(part)) if hasattr(part, "__dict__") else []
    missing = [name for name in names if not hasattr(part, name)]
    if missing:
        raise ValueError(f"to be swept, {type(part).__name__} must keep {missing[0]!r} as an attribute of that name")
    settings = {name: getattr(part, name) for name in names}
    for key, value in changes.items():
        name, _, rest = key.partition(".")
        if rest and hasattr(settings.get(name), "__dict__"):
            settings[name] = changed(settings[name], {rest: value})
        else:
            settings[key] = value
    return construct(type(part), settings)


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def build(role: str, spec: Spec, folder: Path) -> Any:
    """Files are found relative to `folder`. Names of built-in parts may be in any letter case."""
    if not isinstance(spec, str | Mapping):
        raise ValueError(f"the {role} must be a name or a table, not {spec!r}")
    settings: dict[str, Any] = {"kind": spec} if isinstance(spec, str) else dict(spec)
    kind = settings.pop("kind", None)
    if not isinstance(kind, str):
        raise ValueError(f"the {role} needs a `kind`: {', '.join(KINDS[role])} or FILE.py:Class")
    known = {_plain(name): factory for name, factory in KINDS[role].items()}
    factory = load_class(kind, folder) if is_reference(kind) else known.get(_plain(kind))
    if factory is None:
        raise ValueError(f"unknown {role} {kind!r}; {suggest(kind, KINDS[role])}")
    for setting in fields(factory) if is_dataclass(factory) else ():
        holds = setting.metadata.get("holds")
        value = settings.get(setting.name)
        if holds in KINDS and value is not None:
            settings[setting.name] = build(holds, value, folder)
        elif holds in (COLUMNS, KEY) and isinstance(value, str):
            settings[setting.name] = [name.strip() for name in value.split(",") if name.strip()]
    return construct(factory, settings)


def build_environment(spec: Spec, folder: Path, overrides: Mapping[str, Any] | None = None) -> Environment:
    """Also takes a TOML file of settings, as the spec or as its `file`, and a named environment. Later settings win."""
    if isinstance(spec, str):
        spec = {"file" if spec.lower().endswith(".toml") else "kind": spec}
    if not isinstance(spec, Mapping):
        raise ValueError(f"the environment must be a name or a table, not {spec!r}")
    settings = anchored("environment", dict(spec), folder)
    if "file" in settings:
        file = folder / Path(str(settings.pop("file"))).expanduser()
        if not file.exists() and name_of(file.name) in bundled("environments"):
            raise ValueError(
                f"{file}: No such file; the environment that comes with banditmeta is {name_of(file.name)}"
            )
        settings = _settings_in(file) | settings
    settings = {"kind": "gaussian", **settings, **(overrides or {})}
    kind = settings["kind"]
    if isinstance(kind, str) and not is_reference(kind) and _plain(kind) not in map(_plain, ENVIRONMENTS):
        del settings["kind"]
        settings = _named_environment(kind) | settings
    environment: Environment = build("environment", settings, Path())
    check_part("environment", environment, "sample")
    return environment


def _settings_in(file: Path) -> dict[str, Any]:
    settings = anchored("environment", read_toml(file), file.parent)
    return {**settings.pop("environment", {}), **settings}


def _named_environment(name: str) -> dict[str, Any]:
    """The settings of a file of `environments/`. A Python file there holds a class of its own name."""
    files = bundled("environments")
    file = next((path for stem, path in files.items() if _plain(stem) == _plain(name)), None)
    if file is None:
        raise ValueError(f"unknown environment {name!r}; {suggest(name, [*ENVIRONMENTS, *files])}")
    return _settings_in(file) if file.suffix == ".toml" else {"kind": f"{file}:{file.stem.title().replace('_', '')}"}


def anchored(key: str, value: Any, folder: Path) -> Any:
    """A setting's value, with any path in it made relative to the file that it was written in."""
    if key == "environment" and isinstance(value, dict):
        return {name: anchored(name, inner, folder) for name, inner in value.items()}
    key = key.rpartition(".")[2]
    if key == "data" and isinstance(value, list) and all(isinstance(entry, str) for entry in value):
        return [anchored(key, entry, folder) for entry in value]
    if isinstance(value, str) and (key == "data" or (key == "kind" and is_reference(value))):
        return str(folder / Path(value).expanduser())
    # A plug-in may use these names for something else, so they count only if there is such a file.
    if key in OPTIONS and OPTIONS[key].metadata["holds"] == FILE and value and (folder / str(value)).exists():
        return str(folder / str(value))
    return value


def build_learner(name: str) -> Learner:
    """A learner that can be fitted, by name or as `FILE.py:Class`."""
    learner = build("learner", name, Path())
    check_part("learner", learner, "fit")
    return cast(Learner, learner)


def build_measure(spec: Any, folder: Path) -> Any:
    """`FILE.py:function` as that function. A `Study` checks anything else."""
    return load_function(spec, folder) if isinstance(spec, str) and is_reference(spec) else spec


def build_rule(name: str) -> ScoringRule[Any]:
    policy = build("policy", name, Path())
    if not isinstance(policy, ScoringRule):
        able = [
            policy for policy, rule in POLICIES.items() if all(field.default is not MISSING for field in fields(rule))
        ]
        raise ValueError(f"{name} cannot rank a catalogue; choose from {', '.join(able)}")
    return policy
