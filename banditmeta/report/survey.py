"""A survey as a verdict, tables and a page."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.outputs import Outputs
from banditmeta.environments.random_worlds import ABOUT_AXES, AXES
from banditmeta.io.writing import marked, to_csv
from banditmeta.report.charts import Chart, Series
from banditmeta.report.origin import recipe
from banditmeta.report.view import TOLD, listing, told_methods
from banditmeta.studies.survey import BEHIND, SIMPLE, Survey

MEANING = (
    f"A gap is a method's regret less that of the best simple method in that world ({', '.join(SIMPLE)}), as a share "
    "of the regret of random play. Below 0 is ahead."
)
MEASURES = {
    "mean gap": "Over the worlds. The best is picked in hindsight, so even a simple method has a gap.",
    "95% interval": "Of that mean.",
    "behind in": f"The worlds in which the gap is above {BEHIND}.",
    "worst gap": "The largest in any world.",
}
#: The verdict names this many values of the axes, and the page this many worlds for each method.
WEAK_SPOTS, WORST_WORLDS = 3, 10
#: The worlds that a value needs to be drawn, and to be named as a weak spot.
FEWEST_DRAWN, FEWEST_NAMED = 4, 8
#: A survey's usual size, at which nearly every value can be drawn.
ENOUGH = 60


def _label(survey: Survey, name: str) -> str:
    return name + " †" * (name in told_methods(survey.results))


def table(survey: Survey) -> pd.DataFrame:
    rows = [
        {
            "method": _label(survey, row["method"]),
            "mean gap": f"{row['gap']:.3f}",
            "95% interval": "" if np.isnan(row["ci_low"]) else f"{row['ci_low']:.3f} to {row['ci_high']:.3f}",
            "behind in": f"{row['behind']} of {row['worlds']}",
            "worst gap": f"{row['worst']:.3f}",
        }
        for row in survey.summary().to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["method", *MEASURES])


def verdict(survey: Survey) -> list[str]:
    """A few sentences for each method: how often it is behind, in which kinds of world, and where most."""
    worlds = survey.worlds()
    by_axis = survey.by_axis()
    lines = []
    for name in survey.methods:
        played = worlds[worlds["method"] == name]
        behind = played[played["gap"] > BEHIND]
        if not len(played):
            lines.append(f"{name} finished in no world.")
            continue
        line = f"{_label(survey, name)} is behind by more than {BEHIND} in {len(behind)} of {len(played)} worlds."
        weak = by_axis[(by_axis["method"] == name) & (by_axis["worlds"] >= FEWEST_NAMED)]
        weak = weak[weak["ci_low"] > max(played["gap"].mean(), 0)]
        spots = [
            f"{row['axis']} = {row['value']} ({row['gap']:.2f} in {row['worlds']} worlds)"
            for row in weak.nlargest(WEAK_SPOTS, "gap").to_dict("records")
        ]
        line += f" Its mean gap is clearly larger with {listing(spots)}." if spots else " They show no sure weak spot."
        for worst in behind.nlargest(1, "gap").to_dict("records"):
            line += f" Its worst is world {worst['world']}, {worst['gap']:.2f} behind {worst['best']}."
        lines.append(line)
    count = worlds["world"].nunique()
    advice = (
        f"{count} worlds are too few to compare every value of every axis; run at least {ENOUGH} (--worlds {ENOUGH})."
    )
    return lines + [advice] * (1 < count < ENOUGH)


def described(world: dict[Any, Any]) -> str:
    return ", ".join(f"{axis} = {world[axis]}" for axis in AXES)


def write_survey(survey: Survey, folder: Path, **choices: Any) -> list[str]:
    """Returns a note for each file that could not be written."""
    from banditmeta.report import figures, latex, page  # Matplotlib loads only when it is needed.
    from banditmeta.report.folder import drawn, replace_report

    results = survey.results
    worlds = survey.worlds()
    shown = table(survey)
    frames = {"summary": survey.summary(), "worlds": worlds, "axes": survey.by_axis()}
    files = {f"{name}.csv": marked(to_csv(frame)) for name, frame in frames.items()}
    caption = MEANING + f" {TOLD}" * bool(told_methods(results))
    files["summary.tex"] = latex.plain_latex(shown, caption).encode()
    supported = frames["axes"].query("worlds >= @FEWEST_DRAWN")
    supported = supported[supported.groupby("axis")["value"].transform("nunique") > 1]  # One row compares nothing.
    charts = [_chart(supported)] if len(supported) else []
    labels = {name: _label(survey, name) for name in survey.methods}
    origin = results.manifest.origin
    alone = [
        _alone(origin, n) for n in worlds[worlds["method"].isin(labels)].nlargest(1, "gap")["world"] if len(worlds)
    ]
    worst = {
        f"The worst worlds of {name!s}": [
            (f"world {row['world']}: {row['gap']:.3f} behind {row['best']}", described(row))
            for row in behind.nlargest(WORST_WORLDS, "gap").to_dict("records")
        ]
        for name, behind in worlds[worlds["gap"] > 0].groupby("method", sort=False)
        if name in survey.methods
    }
    report = page.Page(
        title=f"A survey of {len(results.settings)} random world{'s' * (len(results.settings) > 1)}",
        setup=f"{caption} Seed: {results.manifest.seed}.",
        findings=verdict(survey),
        table=shown,
        leading=[name in labels.values() for name in shown["method"]],
        measures=MEASURES | {"bold": "The methods that the survey is about."} | ABOUT_AXES,
        charts=charts,
        methods=survey.methods,
        labels=labels,
        notes=survey.notes,
        recipe=recipe(origin, results.manifest.versions) + alone * (len(results.settings) > 1),
        failures=survey.failures,
        settings=worst,
    )
    files |= drawn(charts, figures.Look(survey.methods, labels, **choices))
    return replace_report(Outputs(folder, "report"), files, report)


def _alone(origin: dict[str, Any], number: int) -> tuple[str, str]:
    """The recipe of one world: the survey's own command, or else its program."""
    if origin.get("command"):
        origin = {"command": [*origin["command"], "--world", str(number)]}
    else:
        origin = {"program": re.sub(r"(?m)^    worlds=.*", f"    worlds=[{number}],", origin.get("program", ""))}
    return f"World {number} alone", "".join(text for _, text in recipe(origin, {})[:1])


def _chart(by_axis: pd.DataFrame) -> Chart:
    panels: dict[str, dict[str, Series]] = {}
    for (axis, name), rows in by_axis.groupby(["axis", "method"], sort=False):
        values = [f"{value} ({count})" for value, count in zip(rows["value"], rows["worlds"], strict=True)]
        series = Series(values, *(rows[key].tolist() for key in ("gap", "ci_low", "ci_high")))
        panels.setdefault(str(axis), {})[str(name)] = series
    caption = (
        f"The mean gap and its 95% interval, for each value that {FEWEST_DRAWN} worlds or more have. "
        "Their number is in brackets. Left is better."
    )
    return Chart("axes", "The gap by axis", caption, "values", "Gap to the best simple method", "", panels)
