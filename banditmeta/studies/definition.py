"""What a study is: an environment, methods, a protocol, and a grid over any of their settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from banditmeta._support.checks import check_choice, check_integer
from banditmeta._support.files import FilePath, naming
from banditmeta._support.optional import declared
from banditmeta.environments import Environment
from banditmeta.environments.interface import EnvironmentExtras
from banditmeta.simulation.measures import named_measures
from banditmeta.simulation.methods import PUBLISHED, Method, check_part, default_methods, resolve_methods
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.runs import PROTOCOLS
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.files import study_settings
from banditmeta.studies.parts import build_environment, changed, construct, read_toml
from banditmeta.studies.results import TAKEN
from banditmeta.studies.settings import check_key, listed, with_settings
from banditmeta.studies.tuning import Grids

#: Settings times repeats. More is a typing error, not an experiment.
MAX_RUNS = 1_000_000


@dataclass(frozen=True)
class Point:
    """One setting of a sweep."""

    values: dict[str, Any]
    environment: Environment
    methods: tuple[Method, ...]
    protocol: str
    #: The published methods that cannot play this protocol, with the reasons.
    left_out: dict[str, str]
    grids: Grids


@dataclass(frozen=True)
class Study:
    """An experiment, ready for `run`.

    Parameters
    ----------
    environment
        Or a name, a TOML file or a table of settings, as in a study file.
    methods : list of names and `Method` values, optional
        By default the usual ones that the environment allows. "published" stands for all the published
        algorithms that can play the protocol.
    protocol : "transfer", "concurrent", "lifelong" or "interleaved", optional
        By default the environment's own, as a paper's setting has, and otherwise "transfer".
    repeats : int, optional
        By default 5 on real data, and otherwise 10.
    seed : int
    sweep : mapping from a setting to its values, optional
        Every combination runs. A key is a setting of the environment, "protocol", "learner.SETTING" or
        "policy.SETTING" for every method that has it, or "METHOD.learner.SETTING" for one.
    tune : mapping or True, optional
        Keys as in `sweep`, but each method takes the best of its own grid, on other seeds or within the past tasks.
        `METHOD = True` stands for the `grid` of its policy and learner, and `published = True`, or just True, for
        all of those. `repeats` sets how many worlds each candidate plays.
    traces : bool
        Keep each repeat's prior, choices, rewards and refits. See `Results`.
    measures : list, or mapping from names
        To report beside regret: "simple-regret", "weight-error", or functions from a `TaskRecord` to a number.

    Examples
    --------
    >>> study = Study(bm.Gaussian(dim=5, new_tasks=10), ["no-transfer"], repeats=1, sweep={"noise": [0.1, 1.0]})
    >>> bm.run(study, progress=False).summary()["noise"].tolist()
    [0.1, 1.0]
    """

    environment: Environment | Any
    methods: Sequence[str | Method] | None = None
    _: KW_ONLY
    protocol: str | None = None
    repeats: int | None = None
    seed: int = 0
    sweep: Mapping[str, Iterable[Any]] = field(default_factory=dict)
    tune: Mapping[str, Any] | bool = False
    traces: bool = False
    measures: Any = ()

    def __post_init__(self) -> None:
        if isinstance(self.environment, str | Mapping):
            object.__setattr__(self, "environment", build_environment(self.environment, Path()))
        check_part("environment", self.environment, "sample")
        if self.protocol is None:
            object.__setattr__(self, "protocol", declared(EnvironmentExtras, self.environment).protocol or "transfer")
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_integer("repeats", self.repeats, 1, optional=True)
        check_integer("seed", self.seed)
        if self.methods is not None:
            object.__setattr__(self, "methods", _resolved(self.methods))
        if not isinstance(self.sweep, Mapping):
            raise ValueError("sweep must map each setting to a list of values")
        object.__setattr__(self, "sweep", {key: listed(f"sweep: {key}", values) for key, values in self.sweep.items()})
        if not isinstance(self.traces, bool):
            raise ValueError(f"traces must be true or false, not {self.traces!r}")
        object.__setattr__(self, "measures", named_measures(self.measures))
        for name in self.measures:
            if name in TAKEN or name in self.sweep:
                raise ValueError(f"the results have a column {name!r} already; give that measure another name")
        if "environment.protocol" in self.sweep:
            raise ValueError("sweep: to vary the protocol, use the key protocol")
        twice = [key for key in self.sweep if f"environment.{key}" in self.sweep]
        if twice:
            raise ValueError(f"sweep: {twice[0]} and environment.{twice[0]} are the same setting; keep one")
        runs = prod(len(list(values)) for values in self.sweep.values()) * self.n_repeats
        if runs > MAX_RUNS:
            raise ValueError(f"the settings times the repeats are {runs:,}, and the limit is {MAX_RUNS:,}")

    @staticmethod
    def load(path: FilePath) -> "Study":
        """Read a study file. Paths in it are relative to the file."""
        path = Path(path).expanduser()
        table = read_toml(path)
        with naming(path):
            study: Study = construct(Study, study_settings(table, path.parent))
            study.points()
        return study

    @property
    def n_repeats(self) -> int:
        return self.repeats or int(declared(EnvironmentExtras, self.environment).usual_repeats)

    def points(self) -> list[Point]:
        """The grid, with every setting checked."""
        given = self.methods or usual_methods(self.environment)
        named = [method.name for method in given if isinstance(method, Method)]
        group = [name for name in PUBLISHED if name not in named] if "published" in given else []
        methods = resolve_methods([member for m in given for member in (group if m == "published" else [m])])
        grids = Grids(self.tune, methods, list(self.sweep))
        points = []
        for values in product(*self.sweep.values()):
            point = Point(
                dict(zip(self.sweep, values, strict=True)), self.environment, methods, str(self.protocol), {}, grids
            )
            of_environment = {
                key.removeprefix("environment."): v for key, v in point.values.items() if _is_environments(key)
            }
            try:
                # All at once: a rank may fit the new dimension and not the old.
                point = replace(
                    point,
                    environment=changed(point.environment, of_environment) if of_environment else point.environment,
                )
                for key, value in point.values.items():
                    if key == "protocol":
                        check_choice("protocol", value, PROTOCOLS)
                        point = replace(point, protocol=value)
                    elif not _is_environments(key):
                        check_key(methods, key)
                        point = replace(point, methods=tuple(with_settings(m, {key: value}) for m in point.methods))
            except ValueError as error:
                raise ValueError(f"sweep: {error}") from None
            ball = declared(EnvironmentExtras, point.environment).offers_ball
            left_out = {m.name: reason for m in point.methods if (reason := m.refusal(point.protocol, ball=ball))}
            for method in point.methods:
                if method.name in left_out and method.name not in group:
                    what = "here" if method.refusal_of_offer(ball=ball) else f"the {point.protocol} protocol"
                    raise ValueError(f"{method.name} cannot play {what}: {left_out[method.name]}")
            playing = tuple(method for method in point.methods if method.name not in left_out)
            points.append(replace(point, methods=playing, left_out=left_out))
        return points


def _resolved(methods: Any) -> tuple[str | Method, ...]:
    """Methods for names. The word "published" stays, since what it stands for depends on the protocol."""
    if isinstance(methods, str) or not isinstance(methods, Iterable) or "published" not in (methods := list(methods)):
        return resolve_methods(methods)
    others = [method for method in methods if method != "published"]
    resolved = resolve_methods(others) if others else ()
    at = methods.index("published")
    return (*resolved[:at], "published", *resolved[at:])


def knows_truth(environment: Environment) -> bool:
    knows = declared(EnvironmentExtras, environment).knows_truth
    if knows is None:
        with blaming(environment):
            knows = getattr(environment.sample(Seeds(0, 0).rng("world")), "true_prior", None) is not None
    return knows


def usual_methods(environment: Environment) -> tuple[Method, ...]:
    """The oracles are among them only if the environment knows its true prior, and likewise for item ids."""
    return default_methods(oracles=knows_truth(environment), items=declared(EnvironmentExtras, environment).has_items)


def _is_environments(key: str) -> bool:
    return key.startswith("environment.") or ("." not in key and key != "protocol")
