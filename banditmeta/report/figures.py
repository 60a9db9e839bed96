"""Charts as Matplotlib figures, for papers."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import MaxNLocator, NullLocator

from banditmeta.report.charts import Chart, Series, charts_of
from banditmeta.report.style import method_styles, panels, wrapped
from banditmeta.report.view import View
from banditmeta.studies.results import Results


def named_figure(results: Results, file: str) -> Figure:
    chart = next(chart for chart in charts_of(View(results)) if chart.file == file)
    return draw(chart, results.methods, {})


def check_labels(labels: Mapping[str, str]) -> None:
    for label in labels.values():
        try:
            MathTextParser("path").parse(label)
        except ValueError as error:
            raise ValueError(f"the label {label!r} is not valid mathematics: {str(error).splitlines()[-1]}") from None


def draw(
    chart: Chart, methods: list[str], labels: Mapping[str, str], size: tuple[float, float] | None = None
) -> Figure:
    """A method's own name is always text. One of the `labels` may hold mathematics."""
    if chart.kind == "values":
        return _draw_values(chart, methods, size)
    styles = method_styles(methods)
    names = list(dict.fromkeys(name for panel in chart.panels.values() for name in panel))
    rows = chart.kind == "rows"
    alone = len(chart.panels) == 1
    if chart.kind == "curves" and all(
        len(series.x) > 1 for panel in chart.panels.values() for series in panel.values()
    ):
        styles = {name: style | {"marker": ""} for name, style in styles.items()}
    height = 0.9 + 0.25 * len(names) if rows else max(3.5 if alone else 3.0, 0.2 * len(names) * (len(chart.panels) < 4))
    with panels(list(chart.panels), width=4.8 if alone else 3.6, height=height, shared=True) as (figure, all_axes):
        for axes, panel in zip(all_axes, chart.panels.values(), strict=True):
            for name, series in panel.items():
                if rows:
                    _row(axes, names.index(name), series, styles[name]["color"])
                else:
                    axes.plot(series.x, series.y, **styles[name])
                    axes.fill_between(
                        series.x,
                        series.low,
                        series.high,
                        color=styles[name]["color"],
                        alpha=min(0.15, 0.7 / len(panel)),
                        lw=0,
                    )
            axes.set(xlabel=wrapped(chart.x_label, 50), ylabel=wrapped(chart.y_label, 36))
        shown = [labels.get(name) or wrapped(name) for name in names]
        if rows:
            texts = _name_rows(all_axes, shown, zero=chart.file != "spread")
        else:
            _scale(all_axes[0], chart)
            handles = [Line2D([], [], **styles[name]) for name in names[::-1]]
            legend = figure.legend(handles, shown[::-1], loc="outside right center", handlelength=2.6)
            texts = legend.get_texts()[::-1]
        for position, text in enumerate(texts):
            text.set_parse_math(names[position % len(names)] in labels)
        if size:
            figure.set_size_inches(size)
    return figure


def _draw_values(chart: Chart, methods: list[str], size: tuple[float, float] | None) -> Figure:
    styles = method_styles(methods)
    with panels(list(chart.panels), width=3.2, height=1.6 + 0.25 * len(methods)) as (figure, all_axes):
        for axes, panel in zip(all_axes, chart.panels.values(), strict=True):
            values = list(dict.fromkeys(value for series in panel.values() for value in series.x))
            for name, series in panel.items():
                beside = 0.6 * ((methods.index(name) + 0.5) / len(methods) - 0.5)
                rows = [values.index(value) + beside for value in series.x]
                axes.hlines(rows, series.low, series.high, colors=styles[name]["color"], linewidth=1.2)
                axes.plot(series.y, rows, color=styles[name]["color"], marker=styles[name]["marker"], linestyle="")
            _name_rows([axes], values, zero=True)
            if axes is not all_axes[0]:
                axes.sharex(all_axes[0])
        all_axes[0].autoscale(axis="x")
        figure.supxlabel(chart.x_label, fontsize="medium")
        handles = [Line2D([], [], color=styles[name]["color"], marker=styles[name]["marker"]) for name in methods]
        figure.legend(handles, list(map(wrapped, methods)), loc="outside right upper")
        if size:
            figure.set_size_inches(size)
    return figure


def _row(axes: Axes, row: int, series: Series, colour: str) -> None:
    axes.hlines([row] * len(series.low), series.low, series.high, colors=colour, linewidth=[1.2, 6][: len(series.low)])
    axes.plot(series.y, [row], "o", color=colour if len(series.low) == 1 else "white", mec="black", mew=0.5)


def _name_rows(all_axes: list[Axes], names: list[str], *, zero: bool) -> list[Any]:
    all_axes[0].set_yticks(range(len(names)), names)
    all_axes[0].set_ylim(len(names) - 0.4, -0.6)
    for axes in all_axes:
        axes.grid(axis="y", visible=False)
        if zero:
            axes.axvline(0, color="black", linewidth=0.8)
    return [tick.label1 for axes in all_axes for tick in axes.yaxis.get_major_ticks(len(names))]


def _scale(axes: Axes, chart: Chart) -> None:
    everything = [series for panel in chart.panels.values() for series in panel.values()]
    values = list(dict.fromkeys(x for series in everything for x in series.x))
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    if isinstance(values[0], str):
        axes.set_xticks(values, [wrapped(value, 14) for value in values])
    elif chart.file.startswith("sweep"):
        ticks = sorted(values)[:: -(-len(values) // 8)]
        axes.set_xticks(ticks, [f"{value:g}" for value in ticks])
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.set_ylim(*chart.y_range or [0 if min(min(series.y) for series in everything) >= 0 else None])
