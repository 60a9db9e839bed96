"""A study's results as a reader meets them: ranked, named in the data's own words, and with the finding spelt out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from banditmeta._support.checks import check_choice
from banditmeta.data.columns import as_columns
from banditmeta.report import numbers
from banditmeta.report.origin import told_apart
from banditmeta.simulation.protocols import PROTOCOLS
from banditmeta.studies.estimates import tested_differences, total
from banditmeta.studies.results import Results
from banditmeta.studies.store import StoredPoint
from banditmeta.studies.verdicts import LEVEL, NOISY, Gap, Standings, margin_of, standings

TOLD = "† marks a method that was told beforehand what others must learn."


@dataclass(frozen=True)
class Ranking(Standings):
    """One setting's standings, with its swept values."""

    setting: StoredPoint
    labels: dict[str, Any]

    @property
    def title(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.labels.items())

    @property
    def is_sequential(self) -> bool:
        return PROTOCOLS[self.setting.protocol].is_sequential

    @property
    def leaders(self) -> list[str]:
        """The best, and those that are level with it. They are set in bold."""
        return [self.best, *self.having(LEVEL)] * self.has_scores


class View:
    def __init__(
        self,
        results: Results,
        *,
        methods: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        baseline: str | None = None,
    ) -> None:
        if isinstance(methods, str):
            raise ValueError(f"methods must be a list, such as [{methods!r}]")
        for name in [*(methods or ()), *(labels or ())]:
            check_choice("method", name, results.methods)
        self.results = results
        self.objective = results.objective
        self.labels = dict(labels or {})
        self.told = told_methods(results)
        self.curve_files = {name: f"measure-{number}-curves" for number, name in enumerate(results.measures, 1)}
        self.given_baseline = baseline
        self.left_out = [name for name in results.methods if methods and name not in methods]
        #: For each swept setting, what each of its values is called.
        self.names = {}
        for key in results.sweep:
            values = list(dict.fromkeys(results.labels(setting)[key] for setting in results.settings))
            self.names[key] = dict(zip(values, told_apart(values), strict=True))
        self.rankings = [
            own for setting in results.settings if (own := self._rank(setting, methods or results.methods))
        ]
        self.methods = list(dict.fromkeys(name for ranking in self.rankings for name in ranking.runs))
        if not self.methods:
            raise ValueError("there is nothing to show: no piece of these methods has finished")
        if len(set(map(self.label, self.methods))) < len(self.methods):
            raise ValueError("two methods would have the same label")
        if baseline is not None:
            check_choice("baseline", baseline, self.methods)
        self.baseline = baseline or (results.baseline() if results.baseline() in self.methods else self.methods[-1])
        self.task, self.arm, self.reward = words_of(results.settings[0].environment)
        self.has_intervals = any(len(outcomes) > 1 for ranking in self.rankings for outcomes in ranking.runs.values())
        has_ids = any(outcome.task_ids for outcome in results.outcomes.values())
        #: What the intervals are over.
        self.covered = f"repeats and {self.task.removesuffix('s')}s" if has_ids else "repeats"
        self.maximise = results.manifest.maximise
        self.least, self.less = ("most", "more") if self.maximise else ("least", "less")
        self.margin = f"{100 * margin_of(results.manifest):.3g}%"
        self.bold = (
            f"Bold type marks the {self.least} {self.objective}, and whatever is level with it: known to be within "
            f"{self.margin}. An oracle is never bold."
        )
        #: For each measure, enough to show three digits of its smallest mean, whatever its unit.
        self.decimals = {}
        for measure in ("regret", *results.measures):
            means = [abs(total(runs, measure)[0]) for ranking in self.rankings for runs in ranking.runs.values()]
            least = min((mean for mean in means if mean > 0), default=1)
            self.decimals[measure] = numbers.decimals_for(least)

    def _rank(self, setting: StoredPoint, methods: Sequence[str]) -> Ranking | None:
        runs = {name: outcomes for name, outcomes in self.results.runs(setting).items() if name in methods}
        if not runs:
            return None
        labels = {key: self.names[key][value] for key, value in self.results.labels(setting).items()}
        return Ranking(**vars(standings(self.results.manifest, setting, runs)), setting=setting, labels=labels)

    def label(self, method: str) -> str:
        return self.labels.get(method, method) + " †" * (method in self.told)

    def number(self, value: float, measure: str | None = None) -> str:
        return numbers.number(value, self.decimals[measure or self.objective])

    def span(self, low: float, high: float, measure: str | None = None) -> str:
        return numbers.span(low, high, self.decimals[measure or self.objective])

    def from_baseline(self, ranking: Ranking) -> dict[str, tuple[float, ...]]:
        """Each other method's difference, with its interval and its p-values."""
        return self._tested[id(ranking)]

    @cached_property
    def _tested(self) -> dict[int, dict[str, tuple[float, ...]]]:
        tested = tested_differences([ranking.runs for ranking in self.rankings], self.baseline, self.objective)
        return dict(zip(map(id, self.rankings), tested, strict=True))

    def needed(self, gap: Gap) -> str:
        """What would settle a gap that is too noisy."""
        if np.isinf(gap.needed):
            return f"more {self.task.removesuffix('s')}s"
        return "more repeats" if np.isnan(gap.needed) else f"about {float(f'{np.ceil(gap.needed):.2g}'):,.0f} repeats"

    def verdict(self, ranking: Ranking, name: str) -> str:
        verdict = ranking.verdict(name)
        return f"{verdict} ({self.needed(ranking.gaps[name])})" if verdict == NOISY else verdict


def told_methods(results: Results) -> dict[str, str]:
    """What each one that was told anything knew beforehand."""
    return {name: d["told"] for setting in results.settings for name, d in setting.methods.items() if d.get("told")}


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def words_of(environment: Mapping[str, Any]) -> tuple[str, str, str]:
    """What the data call a task, an arm and a reward."""
    pays_hits = environment.get("arms") == "catalogue"
    if environment["class"] == "MovieLens":
        return "user", "film", "hit" if pays_hits else "rating"
    names = environment if environment["class"] == "Table" else {}
    logs = names.get("data")
    if isinstance(logs, dict):
        names = {**(logs.get("own_schema") or {}).get("roles", {}), "item": (logs.get("items") or {}).get("name")}
    names = {**names, "task": key[0] if len(key := as_columns(names.get("task"))) == 1 else None}
    task, arm, reward = (
        re.sub(r"(?i)[ _-]ids?$|(?-i:I[dD]$)|^ids?$", "", str(names.get(part) or "")) or usual
        for part, usual in (("task", "task"), ("item", "arm"), ("reward", "reward"))
    )
    return task, arm, "hit" if pays_hits else reward
