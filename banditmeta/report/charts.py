"""What each chart shows. Matplotlib draws these for papers, and Plotly in the page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta.report.view import Ranking, View
from banditmeta.simulation.intervals import mean_interval
from banditmeta.studies.estimates import Runs, measure_curve, paired, regret_curve, total, weighted_sums

#: In a figure, a larger sweep shows this many of its settings, evenly spaced; a longer curve, this many points.
MOST_PANELS, MOST_POINTS = 12, 101
#: The page has every setting, and as many points as fit: so many in a chart, and at least the second number in a curve.
PAGE_POINTS, FEWEST_POINTS = 45_000, 6


class Series(NamedTuple):
    """One method: `y` and its interval at each `x`. In a chart of rows, one value, and one or two intervals.

    A row may also have `dots`.
    """

    x: list[Any]
    y: list[float]
    low: list[float]
    high: list[float]
    dots: Sequence[float] = ()

    @classmethod
    def of(cls, x: Any, estimates: Iterable[Array], most: int = MOST_POINTS) -> "Series":
        kept = _spaced(len(x), most)
        return cls(np.asarray(x)[kept].tolist(), *(part[kept].tolist() for part in estimates))


@dataclass(frozen=True)
class Chart:
    """`kind` is "curves", "points" (with markers, at the values of a sweep), "rows" (one for each method) or "values"
    (a row for each `x`, with a dot for each method). Panels share their scales."""

    file: str
    title: str
    caption: str
    kind: str
    x_label: str
    y_label: str
    panels: dict[str, dict[str, Series]]
    log_x: bool = False
    #: The values to show first, where a few far ones would hide the rest.
    y_range: tuple[float, float] | None = None


def _spaced(count: int, most: int) -> Any:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def charts_of(view: View, *, whole: bool = False) -> list[Chart]:
    """For figures, or `whole` for the page."""
    return [chart for chart in _Charts(view, whole).all() if chart.panels]


class _Charts:
    def __init__(self, view: View, whole: bool) -> None:
        self.view = view
        curves = sum(len(ranking.runs) for ranking in view.rankings)
        self.most_panels = PAGE_POINTS // FEWEST_POINTS // len(view.methods) if whole else MOST_PANELS
        self.most_points = max(PAGE_POINTS // curves, FEWEST_POINTS) if whole else MOST_POINTS
        # Of keys that move together, the first stands for all.
        columns = {
            key: tuple(pd.factorize(pd.Series([r.labels[key] for r in view.rankings]))[0]) for key in view.results.sweep
        }
        self.firsts = [
            key for key, column in columns.items() if list(columns.values()).index(column) == list(columns).index(key)
        ]
        self.swept = [(number, key) for number, key in enumerate(columns, 1) if key in self.firsts]
        self.per = f"per {view.task}"
        self.bands = f" Bands are 95% intervals over {view.covered}." * view.has_intervals

    def _panels(self, series: Callable[[Ranking, str], Series | None], *, by_arrival: bool = False) -> dict[str, Any]:
        rankings = [ranking for ranking in self.view.rankings if ranking.is_sequential or not by_arrival]
        shown = [rankings[at] for at in _spaced(len(rankings), self.most_panels)]
        panels = {r.title: {name: own for name in r.runs if (own := series(r, name))} for r in shown}
        return {title: panel for title, panel in panels.items() if panel}

    def all(self) -> Iterator[Chart]:
        view = self.view
        task = self.view.task
        per = self.per
        panels = self._panels(lambda ranking, name: self._curve(ranking.runs[name]))
        caption = f"The mean over each new {task}.{self.bands}"
        yield Chart("regret", "Regret", caption, "curves", "Round", f"Cumulative regret {per}", panels)
        if len(view.methods) > 1 and view.objective == "regret":
            yield self._gaps()
        for number, key in self.swept:
            yield self._sweep(f"sweep-{number}-regret", key, f"Regret {per}", total)
            yield self._sweep(f"sweep-{number}-rank", key, "Rank found", _rank)
        order = f"{task[:1].upper()}{task[1:]}, in order of arrival"
        panels = self._panels(lambda r, name: self._cumulative(r.runs[name]), by_arrival=True)
        caption = (
            f"The sum over every {task} so far. A curve that flattens has learnt from the earlier ones.{self.bands}"
        )
        yield Chart("cumulative", "Regret over the whole run", caption, "curves", order, "Cumulative regret", panels)
        yield self._arrival("arrival", "regret", "Regret", order)
        for number, measure in enumerate(view.results.measures, 1):
            yield from self._further(f"measure-{number}", measure, order)
        baseline = view.label(view.baseline)
        caption = f"Each repeat gives one difference, on the same draws.{self.bands.replace('Bands', 'Bars')}"
        caption += f" {'Right' if view.maximise else 'Left'} is better."
        label = f"{view.objective.capitalize()} less that of {baseline}"
        yield Chart(
            "differences", f"Differences from {baseline}", caption, "rows", label, "", self._panels(self._difference)
        )
        caption = f"Over each new {task}: the median, the middle half, and the 5th to 95th percentile."
        caption += " Each tick is one repeat's mean." * view.has_intervals
        title, panels = f"From one {task} or repeat to another", self._panels(_spread)
        yield Chart("spread", title, caption, "rows", f"Regret of one {task}", "", panels)
        caption = "What each learner found in its first repeat, as a share of its own strongest direction."
        caption += " Of methods that share a fit, one is drawn."
        yield Chart(
            "spectrum", "Directions found", caption, "points", "Direction", "Relative variance", self._panels(_spectrum)
        )

    def _curve(self, runs: Runs) -> Series:
        estimates = [np.append(part[0] * 0, part) for part in regret_curve(runs)]
        return Series.of(np.arange(len(estimates[0])), estimates, self.most_points)

    def _cumulative(self, runs: Runs) -> Series:
        tasks = _tasks_in_all(runs)
        counts = _spaced(tasks + 1, min(self.most_points, MOST_POINTS))
        return Series.of(counts, weighted_sums(runs, 1.0 * (np.arange(tasks)[:, None] < counts)))

    def _arrival(self, file: str, measure: str, title: str, order: str) -> Chart:
        panels = self._panels(lambda ranking, name: _by_arrival(ranking.runs[name], measure), by_arrival=True)
        caption = f"In up to 20 groups.{self.bands}"
        return Chart(file, f"{title} by order of arrival", caption, "curves", order, f"{title} {self.per}", panels)

    def _further(self, file: str, measure: str, order: str) -> Iterator[Chart]:
        """A measure other than regret: by round, by method, against each swept setting, and by order of arrival."""

        def mean(ranking: Ranking, name: str) -> Series | None:
            found = total(ranking.runs[name], measure)
            return None if np.isnan(found[0]) else Series([], *([float(part)] for part in found))

        def curve(ranking: Ranking, name: str) -> Series | None:
            rounds, *estimates = measure_curve(ranking.runs[name], measure)
            known = ~np.isnan(estimates[0])
            return Series.of(rounds[known], (part[known] for part in estimates)) if known.any() else None

        caption = f"The mean over each new {self.view.task}.{self.bands}"
        label = f"{measure} {self.per}"
        yield Chart(f"{file}-curves", f"{measure} by round", caption, "curves", "Round", label, self._panels(curve))
        caption = caption.replace("Bands", "Bars")
        yield Chart(file, measure, caption, "rows", label, "", self._panels(mean))
        for number, key in self.swept:
            yield self._sweep(f"sweep-{number}-{file}", key, label, lambda runs: total(runs, measure))
        yield self._arrival(f"{file}-arrival", measure, measure, order)

    def _gaps(self) -> Chart:
        def gap(ranking: Ranking, name: str) -> Series | None:
            both = paired(ranking.runs[name], ranking.runs[ranking.best])
            return self._curve(both) if both else None

        panels = self._panels(gap)
        curves = [sorted(panel.values(), key=lambda series: series.y[-1]) for panel in panels.values()]
        near = np.concatenate([series.y for panel in curves for series in panel[: max(len(panel) // 2, 3)]])
        everything = np.concatenate([series.y for panel in curves for series in panel])
        top = 1.5 * near.max()
        cut = bool(0 < 2 * top < everything.max())
        caption = f"Each method's regret less the best one's, on the same draws.{self.bands}"
        caption += " The axis is cut to the closer methods." * cut
        shown = (min(everything.min() * 1.2, -0.1 * top), top) if cut else None
        return Chart(
            "gaps", "Gap to the best", caption, "curves", "Round", "Regret above the best", panels, y_range=shown
        )

    def _sweep(self, file: str, key: str, measure: str, value: Callable[[Runs], tuple[float, ...]]) -> Chart:
        """A measure against one swept setting, with a panel for each combination of the others."""
        values = [ranking.labels[key] for ranking in self.view.rankings]
        numeric = all(isinstance(label, Real) and not isinstance(label, bool) for label in values)
        # A setting that moves with this one makes no panels.
        pairs = {
            other: {(r.labels[key], r.labels[other]) for r in self.view.rankings} for other in self.view.results.sweep
        }
        others = [other for other, found in pairs.items() if len(found) > len(set(values))]
        points: dict[str, dict[str, list[tuple[Any, ...]]]] = {}
        for ranking in sorted(self.view.rankings, key=lambda ranking: ranking.labels[key] if numeric else 0):
            title = ", ".join(f"{other} = {ranking.labels[other]}" for other in others if other in self.firsts)
            for name, runs in ranking.runs.items():
                found = value(runs)
                # The rank of learning alone is just the dimension, and would flatten the rest.
                if not np.isnan(found[0]) and not (name == "no-transfer" and "rank" in file):
                    x = ranking.labels[key] if numeric else str(ranking.labels[key])
                    points.setdefault(title, {}).setdefault(name, []).append((x, *map(float, found)))
        titles = [list(points)[at] for at in _spaced(len(points), self.most_panels)]
        panels = {
            t: {name: Series(*map(list, zip(*rows, strict=True))) for name, rows in points[t].items()} for t in titles
        }
        log_x = numeric and min(values) > 0 and max(values) >= 8 * min(values)
        caption = f"At the last round.{self.bands}"
        moving = [other for other in pairs if other not in others and len(self.view.names[other]) > 1]
        label = ", with ".join(dict.fromkeys([key, *moving]))
        return Chart(file, f"{measure} against {key}", caption, "points", label, measure, panels, log_x)

    def _difference(self, ranking: Ranking, name: str) -> Series | None:
        gap = self.view.from_baseline(ranking).get(name)
        return Series([], *([part] for part in gap[:3])) if gap else None


def _rank(runs: Runs) -> tuple[float, ...]:
    return tuple(map(float, mean_interval(np.array([outcome.rank for outcome in runs.values()]))))


def _tasks_in_all(runs: Runs) -> int:
    """How many tasks every repeat has."""
    return min(len(outcome.task_regret) for outcome in runs.values())


def _by_arrival(runs: Runs, measure: str) -> Series | None:
    tasks = np.arange(_tasks_in_all(runs))
    groups = np.array_split(tasks, min(len(tasks), 20))
    estimates = weighted_sums(runs, np.transpose([np.isin(tasks, group) / len(group) for group in groups]), measure)
    return None if np.isnan(estimates[0]).any() else Series.of([group.mean() + 1 for group in groups], estimates)


def _spread(ranking: Ranking, name: str) -> Series:
    regrets = np.concatenate([outcome.task_regret for outcome in ranking.runs[name].values()])
    median, *ends = np.percentile(regrets, [50, 5, 25, 95, 75]).tolist()
    means = [outcome.mean() for outcome in ranking.runs[name].values()]
    return Series([], [median], ends[:2], ends[2:], means if len(means) > 1 else ())


def _spectrum(ranking: Ranking, name: str) -> Series | None:
    """Methods that share a learner would hide each other, so the best of them stands for all."""
    firsts = {method: next(iter(runs.values())) for method, runs in ranking.runs.items()}
    spectrum = firsts[name].spectrum
    first = next(
        method for method, outcome in firsts.items() if np.array_equal(outcome.spectrum, spectrum, equal_nan=True)
    )
    if first != name or not len(spectrum) or not spectrum.max() > 0:
        return None
    length = max([15, *(int(outcome.rank) + 5 for outcome in firsts.values() if len(outcome.spectrum))])
    return Series.of(np.arange(len(spectrum[:length])) + 1, mean_interval(spectrum[None, :length] / spectrum.max()))
