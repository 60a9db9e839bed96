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
from banditmeta.simulation.methods import PUBLISHED
from banditmeta.simulation.outcomes import Outcome
from banditmeta.simulation.protocols import PROTOCOLS
from banditmeta.studies.estimates import paired_differences, tested_differences, total
from banditmeta.studies.results import Results
from banditmeta.studies.store import StoredPoint

BASELINES = {"random", "popularity", "item-mean", "no-transfer", "no-transfer-greedy", "pooled", *PUBLISHED}
BASELINES |= {"glm-ucb", "glm-ts"}
#: With fewer repeats, an interval is so wide that nearly anything would tie.
FEWEST_REPEATS = 5
TOLD = "† marks a method that was told beforehand what others must learn."


@dataclass(frozen=True)
class Ranking:
    """One setting. `runs` are in order of their `scores` on the objective. `gaps` are paired, to the `best`."""

    setting: StoredPoint
    labels: dict[str, Any]
    runs: dict[str, dict[int, Outcome]]
    scores: dict[str, tuple[float, ...]]
    contenders: list[str]
    gaps: dict[str, tuple[float, ...]]

    @property
    def title(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.labels.items())

    @property
    def is_sequential(self) -> bool:
        return PROTOCOLS[self.setting.protocol].is_sequential

    @property
    def best(self) -> str:
        return self.contenders[0]

    @property
    def close(self) -> list[str]:
        """Those whose gap to the best may be zero."""
        return [name for name in self.contenders[1:] if name in self.gaps and self.gaps[name][1] <= 0]

    @property
    def ties(self) -> list[str]:
        return [name for name in self.close if len(self.runs[name].keys() & self.runs[self.best]) >= FEWEST_REPEATS]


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
        self.bold = f"Bold type marks the least {self.objective}, and whatever ties with it; an oracle is never bold."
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
        scores = {name: total(outcomes, self.objective) for name, outcomes in runs.items()}
        order = sorted(runs, key=lambda name: np.nan_to_num(scores[name][0], nan=np.inf))
        fair = [name for name in order if (setting.methods[name]["learner"] or {}).get("class") != "Oracle"] or order
        labels = {key: self.names[key][value] for key, value in self.results.labels(setting).items()}
        runs = {name: runs[name] for name in order}
        return Ranking(setting, labels, runs, scores, fair, paired_differences(runs, fair[0], self.objective))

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

    def findings(self, most: int = 6) -> list[str]:
        """In words: who is best, who ties, and the gain over the strongest baseline."""
        caution = " One repeat cannot tell a lead from luck." * (len(self.methods) > 1 and not self.has_intervals)
        if any(ranking.close != ranking.ties for ranking in self.rankings):
            caution += " Run it again with --repeats 10, or repeats = 10; the finished ones are reused."
        if self.left_out:
            caution += f" This leaves out {listing(self.left_out)}, which also ran and may be better."
        caution += f" {TOLD}" * any(
            name in self.told for r in self.rankings for name in (r.best, *r.close, self._rival(r))
        )
        if len(self.rankings) == 1:
            return [self._finding(self.rankings[0]) + caution]
        leads = {name: sum(name in (r.best, *r.ties) for r in self.rankings) for name in self.methods}
        top = [self.label(name) for name, count in leads.items() if count == max(leads.values())]
        verb = f"{'are' if len(top) > 1 else 'is'} best{' or tied for best' * any(r.ties for r in self.rankings)}"
        overall = f"{listing(top)} {verb} in {max(leads.values())} of {len(self.rankings)} settings."
        gains = [r.gaps[rival][0] / r.scores[rival][0] for r in self.rankings if (rival := self._rival(r))]
        if gains:
            shares = " to ".join(dict.fromkeys(f"{gain:.0%}" for gain in (min(gains), max(gains))))
            overall += f" A setting's best has {shares} less {self.objective} than the next baseline there."
        unsure = sum(ranking.close != ranking.ties for ranking in self.rankings)
        overall += f" In {unsure} of them, there are too few repeats to tell." * bool(unsure) + caution
        return [overall, *(f"{r.title}: {self._finding(r)}" for r in self.rankings if len(self.rankings) <= most)]

    def _learning(self, ranking: Ranking) -> str:
        """How the best method's objective changes as tasks accumulate."""
        values = [outcome.by_task(self.objective) for outcome in ranking.runs[ranking.best].values()]
        count = max(min(map(len, values)) // 10, 1)
        first, last = (float(np.mean([row[part] for row in values])) for part in (slice(count), slice(-count, None)))
        tasks = f"{count} to arrive" if count > 1 else "to arrive"
        verb = "falls" if last < first else "goes"
        change = f"from {self.number(first)} for the first {tasks} to {self.number(last)} for the last"
        return f" Its {self.objective} {verb} {change}."

    def _rival(self, ranking: Ranking) -> str | None:
        """The baseline that the best is measured against."""
        wanted = [self.given_baseline] if self.given_baseline else BASELINES
        rivals = (name for name in ranking.contenders[1:] if name in ranking.gaps and name in wanted)
        return next((name for name in rivals if ranking.scores[name][0] > 0), None)

    def _finding(self, ranking: Ranking) -> str:
        best = ranking.best
        others = [name for name in ranking.contenders[1:] if name in ranking.gaps]
        amount = f"{self.number(ranking.scores[best][0])} per new {self.task}"
        has = f"the least {self.objective}," if others else f"a {self.objective} of"
        text = f"{self.label(best)} has {has} {amount}."
        if rival := self._rival(ranking):
            gap, low, high = ranking.gaps[rival]
            theirs = ranking.scores[rival][0]
            whose = "the baseline" if self.given_baseline else "the strongest baseline"
            whose = whose if best not in BASELINES or self.given_baseline else "the next baseline"
            interval = f" (95% interval {span})" if (span := self.span(low, high)) else ""
            text += f" That is {gap / theirs:.0%} below {whose}, {self.label(rival)}: "
            text += f"less by {self.number(gap)}{interval}."
        ties = [self.label(name) for name in ranking.ties]
        unsure = [self.label(name) for name in ranking.close if name not in ranking.ties]
        if ties:
            text += f" {listing(ties)} tie{'s' * (len(ties) == 1)} for best."
        if unsure:
            text += f" There are too few repeats to tell it from {listing(unsure)}."
        if not ranking.close and others and not np.isnan(ranking.gaps[others[0]][1]):
            text += " No other method ties with it."
        untold = [name for name in ranking.contenders if name not in self.told]
        if best in self.told and untold:
            amount = self.number(ranking.scores[untold[0]][0])
            text += f" Of those that were told nothing, {self.label(untold[0])} is best, with {amount}."
        return text + (self._learning(ranking) if ranking.is_sequential else "")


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
