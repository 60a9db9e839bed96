"""What a study is: an environment, methods, a protocol, and a grid over any of their settings."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import product, starmap
from math import prod
from pathlib import Path
from typing import Any

from banditmeta._support.checks import check_choice, check_flag, check_integer, check_number
from banditmeta._support.files import FilePath, naming
from banditmeta._support.optional import declared, shortcut
from banditmeta.environments import Environment, MovieLens
from banditmeta.environments.interface import EnvironmentExtras
from banditmeta.environments.lists import Lists
from banditmeta.simulation.delay import Timing
from banditmeta.simulation.measures import TAKEN, named_measures
from banditmeta.simulation.methods import PUBLISHED, Method, check_part, default_methods, resolve_methods
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.protocols import PROTOCOLS, USUAL_PROTOCOL
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.files import study_settings
from banditmeta.studies.parts import build_environment, changed, construct, read_toml, settings_of
from banditmeta.studies.settings import check_key, listed, with_settings
from banditmeta.studies.tuning import Grids

#: Settings times repeats. More is a typing error, not an experiment.
MAX_RUNS = 1_000_000
#: Where a precision is asked for, and no repeats.
MOST_REPEATS = 200


@dataclass(frozen=True)
class Point:
    """One setting of a sweep."""

    values: dict[str, Any]
    environment: Environment
    methods: tuple[Method, ...]
    protocol: str
    timing: Timing
    lists: Lists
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
        By default 5 on real data, and otherwise 10. With a `precision` it is the most, by default 200.
    seed : int
    sweep : mapping from a setting to its values, optional
        Every combination runs. A key is a setting of the environment, "protocol", "delay", "batch", "slots" or
        "feedback"; "learner.SETTING" or "policy.SETTING" for every method that has it; or "METHOD.learner.SETTING" for
        one. Keys that move together are a tuple, or are joined by commas, and each of their values is then a list.
    tune : mapping or True, optional
        Keys as in `sweep`, but each method takes the best of its own grid, on other seeds or within the past tasks.
        `METHOD = True` stands for the `grid` of its policy and learner, and `published = True`, or just True, for
        all of those. `repeats` sets how many worlds each candidate plays.
    traces : bool
        Keep each repeat's prior, choices, rewards and refits. See `Results`.
    measures : list, or mapping from names
        To report beside regret: "simple-regret", "weight-error", "coverage", or functions from a `TaskRecord` to a
        number.
    objective : name or function
        The measure that ranks and tunes the methods. Lower is better.
    maximise : bool
        Higher values of the objective are better.
    precision : float, optional
        Add repeats until each gap to the best is known to this share of the best's value, or is plainly large. Each
        setting of a sweep takes as many as it needs.
    delay : int or list of int
        A reward arrives so many rounds late. From a list, each reward's delay is drawn.
    batch : int
        Agents learn only after every `batch`-th round.
    slots : int
        An action is a list of so many distinct arms.
    feedback : "each", "cascade" or "choice"
        The user answers every slot; or goes down the list, and stops at the first 1; or takes one arm.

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
    sweep: Mapping[Any, Iterable[Any]] = field(default_factory=dict)
    tune: Mapping[str, Any] | bool = False
    traces: bool = False
    measures: Any = ()
    objective: Any = "regret"
    delay: int | Sequence[int] = 0
    batch: int = 1
    slots: int = 1
    feedback: str = "each"
    maximise: bool = False
    precision: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.environment, str | Mapping):
            object.__setattr__(self, "environment", build_environment(self.environment, Path()))
        check_part("environment", self.environment, "sample")
        if self.protocol is None:
            usual = declared(EnvironmentExtras, self.environment).protocol or USUAL_PROTOCOL
            object.__setattr__(self, "protocol", usual)
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_integer("repeats", self.repeats, 1, optional=True)
        check_integer("seed", self.seed)
        if self.methods is not None:
            object.__setattr__(self, "methods", _resolved(self.methods))
        if not isinstance(self.sweep, Mapping):
            raise ValueError("sweep must map each setting to a list of values")
        object.__setattr__(self, "sweep", dict(starmap(_swept, self.sweep.items())))
        keys = self.swept_keys
        object.__setattr__(self, "delay", self.timing.delay)
        if not {"slots", "feedback"} & set(keys):
            Lists.of(self.slots, self.feedback)
        check_flag("traces", self.traces)
        object.__setattr__(self, "measures", named_measures(self.measures))
        if self.objective != "regret" and not (isinstance(self.objective, str) and self.objective in self.measures):
            ((name, measure),) = named_measures([self.objective]).items()
            if self.measures.setdefault(name, measure) is not measure:
                raise ValueError(f"another measure than the objective is named {name!r}")
            object.__setattr__(self, "objective", name)
        check_flag("maximise", self.maximise)
        if self.maximise and self.objective in ("regret", "simple-regret", "weight-error"):
            raise ValueError(
                f"maximise is for an objective of which more is better, and the objective is {self.objective}"
            )
        if self.precision is not None:
            check_number("precision, as a share such as 0.05,", self.precision, 0, 1, strict=True)
        for name in self.measures:
            if name in TAKEN or name in keys:
                raise ValueError(f"the results have a column {name!r} already; give that measure another name")
        if "environment.protocol" in keys:
            raise ValueError("sweep: to vary the protocol, use the key protocol")
        twice = [key for key in keys if f"environment.{key}" in keys]
        if again := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"sweep: {again[0]} is there twice; keep one")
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
        usual = MOST_REPEATS if self.precision else declared(EnvironmentExtras, self.environment).usual_repeats
        return self.repeats or int(usual)

    @property
    def timing(self) -> Timing:
        return Timing.of(self.delay, self.batch)

    @property
    def swept_keys(self) -> list[str]:
        return [key for keys in self.sweep for key in (keys if isinstance(keys, tuple) else [keys])]

    def points(self) -> list[Point]:
        """The grid, with every setting checked."""
        given = self.methods or usual_methods(self.environment)
        named = [method.name for method in given if isinstance(method, Method)]
        group = [name for name in PUBLISHED if name not in named] if "published" in given else []
        methods = resolve_methods([member for m in given for member in (group if m == "published" else [m])])
        grids = Grids(self.tune, methods, self.swept_keys)
        first = Point(
            {}, self.environment, methods, str(self.protocol), self.timing, Lists(self.slots, self.feedback), {}, grids
        )
        points = []
        for combination in product(*self.sweep.values()):
            values: dict[str, Any] = {}
            for key, value in zip(self.sweep, combination, strict=True):
                values.update(zip(key, value, strict=True) if isinstance(key, tuple) else [(key, value)])
            try:
                point = _with_values(first, values)
            except ValueError as error:
                raise ValueError(f"sweep: {error}") from None
            points.append(_with_those_that_can_play(point, group))
        return points


def _swept(key: Any, values: Any) -> tuple[str | tuple[str, ...], list[Any]]:
    keys = tuple(part.strip() for part in key.split(",")) if isinstance(key, str) else key
    if not isinstance(keys, tuple) or not keys or not all(isinstance(part, str) for part in keys):
        raise ValueError(f"sweep: a key is a setting's name, or a tuple of names, not {key!r}")
    values = listed(f"sweep: {key}", values)
    if isinstance(key, str) and len(keys) == 1:
        return key, values
    for value in values:
        if isinstance(value, str | Mapping) or not isinstance(value, Sized) or len(value) != len(keys):
            raise ValueError(f"sweep: each value of {', '.join(keys)} must list {len(keys)} values, not {value!r}")
    return keys, values


def _with_values(point: Point, values: dict[str, Any]) -> Point:
    of_study = {"protocol"} | {*Timing._fields, *Lists._fields}.difference(settings_of(type(point.environment)))
    of_environment = {
        key.removeprefix("environment."): value
        for key, value in values.items()
        if key.startswith("environment.") or ("." not in key and key not in of_study)
    }
    # All at once: a rank may fit the new dimension and not the old.
    environment = changed(point.environment, of_environment) if of_environment else point.environment
    point = replace(point, values=values, environment=environment)
    for key, value in values.items():
        if key == "protocol":
            check_choice("protocol", value, PROTOCOLS)
            point = replace(point, protocol=value)
        elif key in of_study and key in Lists._fields:
            point = replace(point, lists=point.lists._replace(**{key: value}))
        elif key in of_study:
            point = replace(point, timing=Timing.of(**point.timing._asdict() | {key: value}))
        elif key.removeprefix("environment.") not in of_environment:
            check_key(point.methods, key)
            point = replace(point, methods=tuple(with_settings(method, {key: value}) for method in point.methods))
    return replace(point, lists=Lists.of(*point.lists))


def _with_those_that_can_play(point: Point, group: list[str]) -> Point:
    """Only a member of the `group` is left out. Any other that cannot play is an error."""
    ball = declared(EnvironmentExtras, point.environment).offers_ball
    conditions = {point.protocol: f"the {point.protocol} protocol"}
    conditions |= {"delay": "with a delay"} if point.timing.delay else {}
    conditions |= {"batch": "in batches"} if point.timing.batch > 1 else {}
    in_need = [method.name for method in point.methods if method.needs_items]
    if in_need and shortcut(point.environment, "has_items", "sample") is False:
        way = "the collaborative features" if isinstance(point.environment, MovieLens) else "a table with item (--item)"
        raise ValueError(f"{in_need[0]} ranks item ids, and here arms have only features; it needs {way}")
    left_out = {}
    for method, (condition, words) in product(point.methods, conditions.items()):
        if reason := method.refusal(condition, ball=ball, lists=point.lists):
            if method.name not in group:
                where = "here" if method.refusal_of_offer(ball=ball, lists=point.lists) else words
                raise ValueError(f"{method.name} cannot play {where}: {reason}")
            left_out[method.name] = reason
    return replace(point, methods=tuple(m for m in point.methods if m.name not in left_out), left_out=left_out)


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
    has_items = bool(declared(EnvironmentExtras, environment).has_items)
    return default_methods(oracles=knows_truth(environment), items=has_items)
