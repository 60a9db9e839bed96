"""A survey: one study over many random worlds, read as how far each method is behind the best simple one."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import check_integer, check_limit
from banditmeta._support.files import FilePath
from banditmeta.environments.random_worlds import AXES, RandomWorld
from banditmeta.learners import EmpiricalBayes
from banditmeta.policies import LinUCB
from banditmeta.simulation.intervals import mean_interval
from banditmeta.simulation.methods import NAMED, Method
from banditmeta.studies.definition import Study
from banditmeta.studies.notes import study_notes
from banditmeta.studies.results import Results
from banditmeta.studies.store import Store, StoredPoint

#: What anyone would try first: one model for all, learning alone, and one Gaussian prior at two bonuses.
SIMPLE = {name: NAMED[name] for name in ("pooled", "no-transfer", "empirical-bayes")}
SIMPLE["empirical-bayes-wide"] = Method("empirical-bayes-wide", EmpiricalBayes(), LinUCB(alpha=2.0))
#: A method is called behind in a world when its gap is above this.
BEHIND = 0.05
MOST_WORLDS = 10_000


def survey_study(methods: Sequence[str | Method], worlds: int | Iterable[int], seed: int) -> tuple[Study, list[str]]:
    """The study, and the names of the methods that it is about."""
    if not isinstance(worlds, Iterable) or isinstance(worlds, str):
        check_integer("worlds", worlds, 1)
        check_limit("worlds", int(worlds), MOST_WORLDS)
        worlds = range(int(worlds))
    environment = RandomWorld(seed=seed)
    yardsticks = {"random": NAMED["random"], **SIMPLE}
    if isinstance(methods, list | tuple):
        methods = [yardsticks.get(method, method) if isinstance(method, str) else method for method in methods]
    surveyed = {method.name: method for method in Study(environment, methods).points()[0].methods}
    for name in surveyed.keys() & yardsticks.keys():
        if surveyed[name] != yardsticks[name]:
            raise ValueError(f"the survey has a method of its own named {name!r}; give yours another name")
    everyone = list((surveyed | yardsticks).values())
    return Study(environment, everyone, repeats=1, seed=seed, sweep={"number": worlds}), list(surveyed)


def folder_for_worlds(out: FilePath, worlds: Sequence[int]) -> Path:
    """`out`, unless it holds a survey with other worlds. These few must not replace that."""
    folder = Path(out).expanduser()
    earlier = Store(folder).earlier_manifest() if folder.is_dir() else None
    if earlier is None or {setting.values.get("number") for setting in earlier.settings} <= {*worlds}:
        return folder
    return folder / f"world-{'-'.join(map(str, worlds[:10]))}"


class Survey:
    """What `survey` returns.

    A method's *gap* in a world is its regret less that of the best simple method there, as a share of the regret of
    random play. Below zero it is ahead. The best is picked in hindsight, so a small gap may be luck.

    Attributes
    ----------
    methods : list of str
        Those that the survey is about.
    failures : list of str
        A line for each way in which a method failed, with the worlds.
    notes : list of str
        What a reader should know. The simple methods' own notes are left out.
    results : Results
        The study behind it.

    Examples
    --------
    >>> found = bm.survey(["pooled"], worlds=[6], progress=False)
    >>> found.by_axis().columns[:4].tolist()
    ['method', 'axis', 'value', 'gap']
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.methods: list[str] = results.manifest.origin["surveyed"]
        self.failures = self._failures()

    @property
    def notes(self) -> list[str]:
        befell: dict[str, list[str]] = {}
        for setting in self.results.settings:
            runs = self.results.runs(setting)
            for note in (note for name in self.methods if name in runs for note in runs[name][0].notes):
                befell.setdefault(note, []).append(str(setting.values["number"]))
        of_worlds = [
            f"{note} (world{'s' * (len(own) > 1)} {', '.join(dict.fromkeys(own))})" for note, own in befell.items()
        ]
        return of_worlds + study_notes(self.results.manifest, self.results.outcomes)

    def worlds(self) -> pd.DataFrame:
        """A row for each `world` and `method`: its `regret` and `gap`, the `best` simple method, and the axes."""
        rows = []
        for setting in self.results.settings:
            regret = {name: runs[0].regret.sum() for name, runs in self.results.runs(setting).items()}
            simple = [name for name in SIMPLE if name in regret]
            if not simple or not regret.get("random"):
                continue
            best = min(simple, key=regret.__getitem__)
            world = _world_of(setting)
            for name in regret:
                gap = (regret[name] - regret[best]) / regret["random"]
                rows.append([world.number, name, regret[name], gap, best, *(vars(world)[axis] for axis in AXES)])
        return pd.DataFrame(rows, columns=["world", "method", "regret", "gap", "best", *AXES])

    def summary(self) -> pd.DataFrame:
        """A row for each method, the simple ones too.

        It has the mean `gap` over its `worlds`, with a 95% interval; how many it is `behind` in, by more than 0.05;
        and its `worst` gap.
        """
        by_method = self.worlds().query("method != 'random' or method in @self.methods").groupby("method", sort=False)
        return pd.DataFrame(
            [{"method": name, **_gaps(played)} for name, played in by_method], columns=["method", *_GAPS]
        )

    def by_axis(self) -> pd.DataFrame:
        """The same, for each `value` of each `axis`."""
        rows = [
            {"method": name, "axis": axis, "value": value, **_gaps(played[played[axis] == value])}
            for name, played in self.worlds().groupby("method", sort=False)
            for axis, values in AXES.items()
            for value in dict.fromkeys(values)
            if name in self.methods and (played[axis] == value).any()
        ]
        return pd.DataFrame(rows, columns=["method", "axis", "value", *_GAPS])

    def _failures(self) -> list[str]:
        failures = self.results.manifest.failures
        befell: dict[tuple[str, str], list[str]] = {}
        for setting in self.results.settings:
            for name, (key,) in setting.pieces.items():
                if key in failures and key not in self.results.outcomes:
                    befell.setdefault((name, failures[key]["message"]), []).append(str(setting.values["number"]))
        return [
            f"{name} failed in world{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {message}"
            for (name, message), numbers in befell.items()
        ]

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)


_GAPS = ("gap", "ci_low", "ci_high", "worlds", "behind", "worst")


def _gaps(rows: pd.DataFrame) -> dict[str, float]:
    gaps = rows["gap"].to_numpy()
    measures = [*map(float, mean_interval(gaps)), len(gaps), int(np.sum(gaps > BEHIND)), gaps.max()]
    return dict(zip(_GAPS, measures, strict=True))


def _world_of(setting: StoredPoint) -> RandomWorld:
    """Surveys before format version 4 had no axis of time."""
    values: dict[str, Any] = {"time": "still"} | setting.environment
    return RandomWorld(**{field.name: values[field.name] for field in fields(RandomWorld)}).settled()
