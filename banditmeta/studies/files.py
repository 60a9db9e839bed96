"""Study files: TOML in, the arguments of a `Study` out. The parts check their own settings."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from banditmeta._support.checks import check_choice, suggest, tell
from banditmeta.simulation.methods import NAMED, Method
from banditmeta.studies.parts import anchored, build, build_environment, build_measure, changed
from banditmeta.studies.settings import ROLES, SCHEDULE, flat


def study_settings(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    settings = {**table, "environment": build_environment(table.get("environment", "gaussian"), folder)}
    methods = table.get("methods")
    if isinstance(methods, list):
        settings["methods"] = [build_method(m, folder) if isinstance(m, dict) else m for m in methods]
    measures = table.get("measures")
    if isinstance(measures, list):
        settings["measures"] = [build_measure(measure, folder) for measure in measures]
    elif isinstance(measures, dict):
        settings["measures"] = {name: build_measure(measure, folder) for name, measure in measures.items()}
    if "objective" in table:
        settings["objective"] = build_measure(table["objective"], folder)
    sweep = table.get("sweep")
    if isinstance(sweep, dict):
        settings["sweep"] = {
            key: [_anchored(key, value, folder) for value in values] if isinstance(values, list) else values
            for key, values in flat(sweep)
        }
    return settings


def _anchored(key: str, value: Any, folder: Path) -> Any:
    keys = key.split(",")
    if len(keys) > 1 and isinstance(value, list) and len(value) == len(keys):
        return [anchored(name.strip(), entry, folder) for name, entry in zip(keys, value, strict=True)]
    return anchored(key, value, folder)


#: Of the first release. Study files were free to give any later name to a method of their own.
FIRST_NAMES = "random no-transfer pooled trace-norm moments pair-moments eigen-weighting hedged oracle-greedy oracle"


def build_method(table: Mapping[str, Any], folder: Path) -> Method:
    """What is left out comes from the named method `like`, or from that of its name, or from `empirical-bayes`."""
    for key in table:
        check_choice("key", key, ("name", "like", *ROLES, *SCHEDULE))
    name = table.get("name")
    has_parts = bool(table.keys() & ROLES)
    if "like" in table:
        check_choice("method", table["like"], NAMED)
        return _changed(NAMED[table["like"]], {"name": table["like"], **table}, folder)
    if not has_parts and str(name) not in NAMED:
        raise ValueError(f"method {name!r} needs a learner or a policy; {suggest(str(name), NAMED)}")
    usual = NAMED["empirical-bayes"]
    if has_parts and str(name) in NAMED.keys() - {*FIRST_NAMES.split(), usual.name}:
        with suppress(ValueError):
            method = _changed(usual, table, folder)
            if not table.keys() >= set(ROLES):
                tell(f'method {name!r} starts from empirical-bayes; to start from the named one, add like = "{name}"')
            return method
    return _changed(NAMED.get(str(name), usual), table, folder)


def _changed(base: Method, table: Mapping[str, Any], folder: Path) -> Method:
    parts = {key: table.get(key, getattr(base, key)) for key in (*ROLES, *SCHEDULE)}
    for role in table.keys() & ROLES:
        spec = table[role]
        usual = getattr(base, role)
        only_settings = isinstance(spec, dict) and "kind" not in spec and usual is not None
        parts[role] = changed(usual, spec) if only_settings else build(role, spec, folder)
    return Method(table.get("name") or "+".join(type(parts[role]).__name__ for role in ROLES if role in table), **parts)
