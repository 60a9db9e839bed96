"""A study's results, as pandas frames."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import check_choice, check_integer
from banditmeta.data.items import id_array
from banditmeta.environments import Environment
from banditmeta.environments.lists import Lists
from banditmeta.simulation.measures import SUMMARY, TAKEN
from banditmeta.simulation.outcomes import Outcome, Trace
from banditmeta.simulation.seeds import Seeds
from banditmeta.studies.estimates import Runs, means_of, measure_curve, regret_curve, tested_differences, total
from banditmeta.studies.notes import failure_lines, note_lines
from banditmeta.studies.store import Manifest, StoredPoint
from banditmeta.studies.verdicts import NOISY, standings
from banditmeta.studies.worlds import RepeatedWorld, stored_environment

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDS = ("", "_ci_low", "_ci_high")
STANDING = ("median", "worst", "verdict", "repeats_needed")


class Results:
    """What `compare`, `run` and `load_results` return.

    Every frame starts with a column for each swept setting. Intervals are 95%, and empty for one repeat. They cover
    other seeds, and on real data other users too.

    Attributes
    ----------
    notes : list of str
        What a reader should know, such as dropped rows or a fit that did not converge.
    failures : list of str
        One line for each way in which pieces failed.
    reused : int
        How many pieces this run took from its folder, and did not play.

    Examples
    --------
    >>> results = bm.compare(bm.Gaussian(dim=5, new_tasks=10), ["random", "no-transfer"], repeats=2, progress=False)
    >>> results.summary().set_index("method")["regret"].idxmin()
    'no-transfer'
    """

    def __init__(
        self,
        manifest: Manifest,
        outcomes: dict[str, Outcome],
        reused: int = 0,
        environments: Sequence[Environment] = (),
    ) -> None:
        self._environments = environments
        self.manifest = manifest
        #: The study's own, and then the counters of any method or episode.
        self.measures = list(
            dict.fromkeys([*manifest.measures, *sorted({n for o in outcomes.values() for n in o.measures})])
        )
        self.outcomes = {key: outcome.with_measures(self.measures) for key, outcome in outcomes.items()}
        self.reused = reused
        self.settings = manifest.settings
        self.methods = manifest.methods
        self.objective = manifest.objective
        self.sweep = list(self.labels(self.settings[0]))
        self.failures = failure_lines(manifest, outcomes)
        self.notes = note_lines(manifest, outcomes)

    @property
    def is_survey(self) -> bool:
        return "surveyed" in self.manifest.origin

    def summary(self) -> pd.DataFrame:
        """A row for each setting and method.

        `regret` is the mean cumulative regret of a new task at the last round, and `reward` the mean reward of a
        round. `rank_found`, `subspace_error` and `fit_seconds` are means over the repeats. `told` is what
        the method knew beforehand. Each further measure has its mean over the new tasks, and the columns
        `NAME_ci_low` and `NAME_ci_high`.

        `median` and `worst` are of the objective, over the repeats. The `verdict` is "best", "level", "behind" or
        "too noisy"; an oracle has none. For the last, `repeats_needed` is about how many would settle it.
        """
        columns = SUMMARY + [name + end for name in self.measures for end in ENDS]
        rows = []
        for setting in self.settings:
            runs = self.runs(setting)
            ranked = standings(self.manifest, setting, runs) if runs else None
            for method, outcomes in runs.items():
                assert ranked is not None
                found = outcomes.values()
                rest = np.mean([[o.reward.mean(), o.rank, o.subspace_error, o.fit_seconds] for o in found], axis=0)
                further = [value for name in self.measures for value in total(outcomes, name)]
                row = self.labels(setting) | {"method": method, "told": setting.methods[method].get("told", "")}
                row |= dict(zip(columns, [*total(outcomes), *rest, len(found), *further], strict=True))
                verdict = ranked.verdict(method)
                needed = np.ceil(ranked.gaps[method].needed) if verdict == NOISY else np.nan
                # A user's own measure keeps its name, even if it is one of these.
                rows.append(dict(zip(STANDING, [*self.spread(outcomes), verdict, needed], strict=True)) | row)
        return pd.DataFrame(rows, columns=list(dict.fromkeys([*self.sweep, "method", *columns, "told", *STANDING])))

    def spread(self, runs: Runs) -> tuple[float, float]:
        """The objective in the median repeat, and in the worst."""
        means = means_of(runs, self.objective)[0]
        return float(np.median(means)), float(means.min() if self.manifest.maximise else means.max())

    def world(self, repeat: int, setting: Mapping[str, Any] | None = None) -> RepeatedWorld:
        """That repeat's world, drawn again: its `logs`, its `true_prior`, and `episode()` for its new tasks.

        In a sweep, `setting` has the swept values, by the names of their columns.
        """
        check_integer("repeat", repeat)
        if not isinstance(setting, Mapping | None):
            raise ValueError(f"setting must be a dict of swept values, not {setting!r}")
        wanted = {key: value if isinstance(value, Real) else str(value) for key, value in (setting or {}).items()}
        found = [at for at, own in enumerate(self.settings) if wanted.items() <= self.labels(own).items()]
        if len({repr((own.environment, own.slots, own.feedback)) for own in (self.settings[at] for at in found)}) != 1:
            raise ValueError(f"setting must name one of the study's, such as {self.labels(self.settings[0])}")
        stored = self.settings[found[0]]
        repeats = max(len(keys) for at in found for keys in self.settings[at].pieces.values())
        if repeat >= repeats:
            raise ValueError(f"repeat is {repeat}, and the repeats are numbered from 0 to {repeats - 1}")
        environment = self._environments[found[0]] if self._environments else stored_environment(self.manifest, stored)
        return RepeatedWorld(environment, Seeds(self.manifest.seed, repeat), Lists(stored.slots, stored.feedback))

    def curves(self) -> pd.DataFrame:
        """The mean cumulative `regret` after each `round` (from 1), with `ci_low` and `ci_high`.

        Each further measure has its three columns, as in `summary`. It is known after up to 50 evenly spaced rounds.
        """
        parts = []
        for labels, outcomes in self._each():
            mean, low, high = regret_curve(outcomes)
            part = {**labels, "round": np.arange(len(mean)) + 1, "regret": mean, "ci_low": low, "ci_high": high}
            for name in self.measures:
                rounds, *estimates = measure_curve(outcomes, name)
                for end, values in zip(ENDS, estimates, strict=True):
                    part[name + end] = pd.Series(values, rounds).reindex(part["round"]).to_numpy()
            parts.append(part)
        return self._joined(parts, ["round", "regret", "ci_low", "ci_high"])

    def tasks(self) -> pd.DataFrame:
        """Each new task's total `regret` in each `repeat`. In a lifelong run, `task` is the order of arrival.

        `task_id` is the task's own id in the data, or else its number. Each further measure has a column.
        """
        parts = [
            {**labels, "repeat": repeat, "task": np.arange(len(o.task_regret)), "regret": o.task_regret}
            | {"task_id": _task_ids(o), **{name: o.measures[name] for name in self.measures}}
            for labels, outcomes in self._each()
            for repeat, o in outcomes.items()
        ]
        return self._joined(parts, ["repeat", "task", "regret", "task_id", *self.measures])

    def tuned(self) -> pd.DataFrame:
        """The `value` that tuning chose for each method's `setting`, in each `repeat`."""
        rows = [
            {**self.labels(setting), "method": method, "repeat": repeat, "setting": key, "value": value}
            for setting in self.settings
            for method, described in setting.methods.items()
            for repeat, chosen in enumerate(described.get("tuned", ()))
            for key, value in chosen.items()
        ]
        return pd.DataFrame(rows, columns=[*self.sweep, "method", "repeat", "setting", "value"])

    def plays(self) -> pd.DataFrame:
        """With traces: each task's `choice` among the offered arms and its `reward`, in each `round` (from 1).

        `regret` is that round's, and `best` the arm that had none, where the environment can tell. In a list, the
        slots share the regret equally, and `best` is the best list.

        Where there are item ids, `item` is the chosen one. On a `Ball`, a choice is a vector. A list has a row for each
        `slot` (from 1), whose reward is NaN if nobody saw it, and for a choice 1 if that arm was taken.
        """
        parts = []
        for labels, outcome, trace in self._traces():
            rounds, tasks, *slots = np.indices(trace.rewards.shape).reshape(trace.rewards.ndim, -1)
            choices = trace.choices.reshape(len(rounds), *trace.choices.shape[trace.rewards.ndim :])
            where = {"task": tasks, "task_id": _task_ids(outcome)[tasks], "round": rounds + 1}
            where |= {"slot": slots[0] + 1} if slots else {}
            played: dict[str, Any] = {
                "choice": choices if choices.ndim == 1 else list(choices),
                "reward": trace.rewards.ravel(),
            }
            played |= {} if trace.items is None else {"item": trace.items.ravel()}
            if trace.regrets is not None:
                played["regret"] = trace.regrets[rounds, tasks] * trace.regrets.size / trace.rewards.size
            if trace.best is not None:
                played["best"] = pd.arrays.IntegerArray(trace.best.ravel(), trace.best.ravel() < 0)
            parts.append(labels | where | played)
        return self._joined(parts, ["repeat", "task", "task_id", "round", "choice", "reward"])

    def refits(self) -> pd.DataFrame:
        """With traces: the `rank` and `subspace_error` of each fit, made `after` so many tasks, rounds or rows."""
        names = ["after", "rank", "subspace_error"]
        parts = [labels | dict(zip(names, trace.refits.T, strict=True)) for labels, _, trace in self._traces()]
        return self._joined(parts, ["repeat", *names]).astype({"after": int, "rank": int})

    def priors(self) -> pd.DataFrame:
        """With traces: each repeat's last fitted `prior`."""
        rows = [labels | {"prior": trace.prior} for labels, _, trace in self._traces() if trace.prior]
        return pd.DataFrame(rows, columns=[*self.sweep, "method", "repeat", "prior"])

    def _traces(self) -> Iterator[tuple[dict[str, Any], Outcome, Trace]]:
        for labels, outcomes in self._each():
            for repeat, outcome in outcomes.items():
                if outcome.trace is None:
                    raise ValueError("this run kept no traces; run it with traces=True (--traces)")
                yield labels | {"repeat": repeat}, outcome, outcome.trace

    def differences(self, *, baseline: str | None = None, measure: str | None = None) -> pd.DataFrame:
        """Each method's objective, or another `measure`, less the `baseline`'s, paired by repeat.

        The default baseline is `no-transfer` if it ran, and otherwise the first method. `p_value` is two-sided, and
        `p_adjusted` is that corrected by Holm's method for the number of rows.
        """
        baseline = self.baseline() if baseline is None else baseline
        measure = measure or self.objective
        check_choice("baseline", baseline, self.methods)
        check_choice("measure", measure, ["regret", *self.measures])
        columns = ["difference", "ci_low", "ci_high", "p_value", "p_adjusted"]
        tested = tested_differences(list(map(self.runs, self.settings)), baseline, measure)
        rows = [
            {**self.labels(setting), "method": method, "baseline": baseline} | dict(zip(columns, gap, strict=True))
            for setting, gaps in zip(self.settings, tested, strict=True)
            for method, gap in gaps.items()
        ]
        return pd.DataFrame(rows, columns=[*self.sweep, "method", "baseline", *columns])

    def plot(
        self,
        chart: str | None = None,
        *,
        methods: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        log_x: bool = False,
        log_y: bool = False,
        size: tuple[float, float] | float | None = None,
        ax: Any = None,
    ) -> "Figure":
        """A Matplotlib figure, in the style that is in force. By default, the objective's curves with their bands.

        Parameters
        ----------
        chart : str, optional
            A measure; or the name of any figure's file in a results folder, such as "differences".
        methods, labels, log_x, log_y, size
            As for `write_report`.
        ax : Axes, or one for each panel
            To draw on, in the place of a new figure.
        """
        from banditmeta.report.figures import named_figure  # Matplotlib loads only when it is needed.

        return named_figure(self, chart, ax, methods, labels, size=size, log_x=log_x, log_y=log_y)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    def baseline(self) -> str:
        ran = list(dict.fromkeys(labels["method"] for labels, _ in self._each())) or self.methods
        return "no-transfer" if "no-transfer" in ran else str(ran[0])

    def labels(self, setting: StoredPoint) -> dict[str, Any]:
        """The swept values under their column names."""
        labels = {}
        for key, value in setting.values.items():
            short = key.removeprefix("environment.")
            name = f"environment.{short}" if short in TAKEN or short in self.measures else short
            labels[name] = value if isinstance(value, int | float) else str(value)
        return labels

    def runs(self, setting: StoredPoint) -> dict[str, dict[int, Outcome]]:
        """The finished pieces of a setting, by method and repeat."""
        return setting.runs(self.outcomes)

    def _each(self) -> Iterator[tuple[dict[str, Any], dict[int, Outcome]]]:
        for setting in self.settings:
            for method, outcomes in self.runs(setting).items():
                yield {**self.labels(setting), "method": method}, outcomes

    def _joined(self, parts: list[dict[str, Any]], columns: list[str]) -> pd.DataFrame:
        empty = pd.DataFrame(columns=[*self.sweep, "method", *columns])
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True) if parts else empty


def _task_ids(outcome: Outcome) -> NDArray[Any]:
    ids = outcome.task_ids
    return np.arange(len(outcome.task_regret)) if ids is None else id_array(ids)
