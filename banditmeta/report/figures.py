"""Charts as Matplotlib figures, for papers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from banditmeta._support.checks import check_choice, check_number
from banditmeta.report.charts import Chart, Series, charts_of
from banditmeta.report.style import LETTER, LINE, PAGE_WIDTH, house_style, method_styles, wrapped
from banditmeta.report.view import View
from banditmeta.studies.results import Results

#: In inches: the least width and height of a panel, with its labels; and the height that a page has for a figure.
NARROWEST, LOWEST, HIGHEST = 1.4, 1.15, 8.5


@dataclass(frozen=True)
class Look:
    """`methods` are all, in the order that settles their styles. Only the `labels` of some, in `math`, are not text."""

    methods: Sequence[str]
    labels: Mapping[str, str] = field(default_factory=dict)
    math: Sequence[str] = ()
    size: Sequence[float] | float | None = None
    log_x: bool = False
    log_y: bool = False

    def __post_init__(self) -> None:
        for inches in self.inches:
            check_number("a figure's width or height, in inches,", inches, 1, 40)
        for label in (self.labels[name] for name in self.math):
            try:
                MathTextParser("path").parse(label)
            except ValueError as error:
                reason = str(error).splitlines()[-1]
                raise ValueError(f"the label {label!r} is not valid mathematics: {reason}") from None

    @classmethod
    def of(cls, view: View, **choices: Any) -> "Look":
        labels = {name: view.label(name) for name in view.results.methods}
        return cls(view.results.methods, labels, list(view.labels), **choices)

    @property
    def inches(self) -> Sequence[float]:
        return self.size if isinstance(self.size, Sequence) else [self.size or PAGE_WIDTH]


def named_figure(results: Results, chart: str | None, ax: Any, methods: Any, labels: Any, **choices: Any) -> Figure:
    view = View(results, methods=methods, labels=labels)
    charts = {found.file: found for found in charts_of(view)}
    charts |= {name: charts[file] for name, file in view.curve_files.items() if file in charts}
    check_choice("chart", chart or view.objective, charts)
    return draw(charts[chart or view.objective], Look.of(view, **choices), ax)


def draw(chart: Chart, look: Look, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """In a figure of its own; or on the user's axes, one for each panel, which then keep their own style."""
    names = list(dict.fromkeys(name for panel in chart.panels.values() for name in panel))
    is_crowded = chart.kind == "rows" and len(chart.panels) > 2 * look.inches[0] / NARROWEST
    if ax is None and (is_crowded or chart.kind == "values"):
        chart = _in_one_panel(chart)
    labels = [look.labels[name] if name in look.math else wrapped(look.labels.get(name, name)) for name in names]
    styles = method_styles(look.methods)
    with house_style(is_wanted=ax is None) as font:
        letters = max(map(len, "\n".join(labels).splitlines()))
        legend_columns = int(max(min(look.inches[0] / (font * (LETTER * letters + 0.07)), len(names)), 1))
        legend_rows = -(-len(names) // legend_columns)
        all_axes = _axes(chart, look, names, legend_rows, font) if ax is None else _given(ax, chart)
        figure: Any = all_axes[0].get_figure(root=True)
        room = int(figure.get_figwidth() * all_axes[0].get_position().width / (font * LETTER))
        texts = []
        for axes, (title, panel) in zip(all_axes, chart.panels.items(), strict=True):
            if title:
                axes.set_title(wrapped(title.replace(" = ", "="), max(room, 12)), parse_math=False)
            if chart.kind in ("curves", "points"):
                _curves(axes, chart, panel, styles, look, room)
            else:
                texts += _rows(axes, chart, panel, styles, names, labels)
        _label_axes(all_axes, chart, figure if ax is None else None, font)
        if chart.kind != "rows":
            handles = [Line2D([], [], **styles[name]) for name in names]
            place: dict[str, Any] = {"loc": "outside upper center", "ncols": legend_columns, "columnspacing": 1.0}
            legend = figure.legend(handles, labels, **place) if ax is None else all_axes[0].legend(handles, labels)
            texts = legend.texts
        for position, text in enumerate(texts):
            text.set_parse_math(names[position % len(names)] in look.math)
    return figure  # type: ignore[no-any-return]


def _in_one_panel(chart: Chart) -> Chart:
    """Where the panels would not fit on a page, each becomes rows of a single one."""
    merged: dict[str, Series] = {}
    for title, panel in chart.panels.items():
        for name, series in panel.items():
            rows = [f"{title}: {value}" for value in series.x] or [wrapped(title, 20)]
            merged[name] = Series(*map(add, merged.get(name, [[]] * 4), series._replace(x=rows)[:4]))
    return replace(chart, kind="values", panels={"": merged})


def _given(ax: Any, chart: Chart) -> list[Axes]:
    all_axes = [ax] if isinstance(ax, Axes) else list(getattr(ax, "flat", ax))
    if len(all_axes) != len(chart.panels):
        raise ValueError(f"ax must hold an Axes for each of the {len(chart.panels)} panel(s), not {len(all_axes)}")
    return all_axes


def _axes(chart: Chart, look: Look, names: list[str], legend_rows: int, font: float) -> list[Axes]:
    """As many columns as fit. A height that would leave only slivers is raised."""
    width, count = look.inches[0], len(chart.panels)
    is_rows, is_curves = chart.kind == "rows", chart.kind in ("curves", "points")
    most = max(min(int((width - 1.2 * is_rows) / NARROWEST), 4), 1)
    rows = -(-count // most)
    columns = -(-count // rows)
    values = max(len(series.x) for panel in chart.panels.values() for series in panel.values())
    lines = len(names) if is_rows else values * max(len(names) / 3, 1)
    lowest = LOWEST if is_curves else font * LINE * (lines + 3)
    margins = font * LINE * (2 + legend_rows * (not is_rows))
    usual = margins + rows * (max(min(0.7 * width / columns, 2.8), lowest) if is_curves else 1.15 * lowest)
    height = (
        max(look.inches[1], margins + rows * lowest * (0.8 if is_curves else 1))
        if len(look.inches) > 1
        else min(usual, HIGHEST)
    )
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    for spare in range(count, len(grid)):
        grid[spare].remove()
        grid[spare - columns].tick_params(labelbottom=True)
    return list(grid[:count])


def _label_axes(all_axes: list[Axes], chart: Chart, figure: Figure | None, font: float) -> None:
    """Once for all the panels of a figure of our own."""
    width, height = all_axes[0].get_figure(root=True).get_size_inches()  # type: ignore[union-attr]
    x_label = wrapped(chart.x_label, int(0.55 * width / (font * LETTER)))
    y_label = wrapped(chart.y_label, int(0.55 * height / (font * LETTER)))
    if figure is not None and len(all_axes) > 1:
        figure.supxlabel(x_label, fontsize="medium")
        figure.supylabel(y_label, fontsize="medium")
        return
    for axes in all_axes:
        axes.set_xlabel(x_label, parse_math=False)
        axes.set_ylabel(y_label, parse_math=False)


def _curves(axes: Axes, chart: Chart, panel: dict[str, Series], styles: Any, look: Look, room: int) -> None:
    """Markers tell methods apart in grey. Each curve's start elsewhere, so that they do not hide each other."""
    for number, (name, series) in enumerate(panel.items()):
        step = max(len(series.x) // 4, 1) if chart.kind == "curves" else 1
        axes.plot(series.x, series.y, markevery=(number * 3 % step, step), **styles[name])
        shade = min(0.15, 0.7 / len(panel))
        axes.fill_between(series.x, series.low, series.high, color=styles[name]["color"], alpha=shade, lw=0)
    everything = [series for each in chart.panels.values() for series in each.values()]
    values = list(dict.fromkeys(x for series in everything for x in series.x))
    is_text = isinstance(values[0], str)
    for axis, is_log in ((axes.xaxis, (chart.log_x or look.log_x) and not is_text), (axes.yaxis, look.log_y)):
        if is_log:
            axes.set(**{f"{axis.axis_name}scale": "log"})
            axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
    if is_text:
        axes.set_xticks(values, [wrapped(value, max(room // len(values), 6)) for value in values], parse_math=False)
    elif chart.file.startswith("sweep"):
        ticks = _apart(sorted(values), room, is_log=chart.log_x or look.log_x)
        axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
    elif not look.log_x:
        axes.xaxis.set_major_locator(MaxNLocator(min(max(room // 7, 2), 6), integer=all(x % 1 == 0 for x in values)))
    if not look.log_y and (chart.y_range or min(min(series.y) for series in everything) >= 0):
        axes.set_ylim(*chart.y_range or (0, 1.05 * max(y for s in everything for y in (*s.y, *s.high) if y == y) or 1))


def _apart(values: list[float], room: int, *, is_log: bool) -> list[float]:
    """Those of some rising values whose labels do not touch, on an axis of so many letters."""
    places = np.log(np.maximum(values, np.finfo(float).tiny)) if is_log and values[0] > 0 else np.array(values, float)
    places = room * places / (np.ptp(places) or 1)
    width = max(len(f"{value:g}") for value in values) + 2
    kept = [0]
    for at, place in enumerate(places):
        kept += [at] * bool(place - places[kept[-1]] >= width)
    return [values[at] for at in kept]


def _rows(axes: Axes, chart: Chart, panel: dict[str, Series], styles: Any, names: list[str], labels: list[str]) -> Any:
    """A row for each method; or one for each of the series' values, with a dot for each method."""
    values = list(dict.fromkeys(value for series in panel.values() for value in series.x))
    for name, series in panel.items():
        beside = 0.6 * ((names.index(name) + 0.5) / len(names) - 0.5)
        rows = [values.index(value) + beside for value in series.x] or [names.index(name)]
        widths = [1.2, 4][: len(series.low) // len(rows)]
        axes.hlines(np.repeat(rows, len(widths)), series.low, series.high, styles[name]["color"], lw=widths)
        axes.plot(series.dots, [rows[0] + 0.3] * len(series.dots), "|", color=styles[name]["color"], ms=4)
        axes.plot(series.y, rows, **styles[name] | {"linestyle": ""} | ({"mfc": "white"} if len(widths) > 1 else {}))
    axes.set_yticks(range(len(values or labels)), values or labels)
    axes.set_ylim(len(values or labels) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="y", visible=False)
    if chart.file != "spread":
        axes.axvline(0, color="black", linewidth=0.8)
    return [tick.label1 for tick in axes.yaxis.get_major_ticks(len(values or labels))]
