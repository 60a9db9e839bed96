"""A survey as a verdict, tables and a page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.environments.random_worlds import AXES
from banditmeta.io.writing import marked, to_csv
from banditmeta.report.charts import Chart, Series
from banditmeta.report.origin import recipe
from banditmeta.report.view import listing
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


def table(survey: Survey) -> pd.DataFrame:
    rows = [
        {
            "method": row["method"],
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
        line = f"{name} is behind by more than {BEHIND} in {len(behind)} of {len(played)} worlds."
        weak = by_axis[(by_axis["method"] == name) & (by_axis["behind"] > 0) & (by_axis["gap"] > played["gap"].mean())]
        spots = [
            f"{row['axis']} = {row['value']} ({row['gap']:.2f})"
            for row in weak.nlargest(WEAK_SPOTS, "gap").to_dict("records")
        ]
        if spots:
            line += f" Its mean gap is largest with {listing(spots)}."
        for worst in behind.nlargest(1, "gap").to_dict("records"):
            line += f" Its worst is world {worst['world']}, {worst['gap']:.2f} behind {worst['best']}."
        lines.append(line)
    return lines


def described(world: dict[Any, Any]) -> str:
    return ", ".join(f"{axis} = {world[axis]}" for axis in AXES)


def write_survey(survey: Survey, folder: Path, size: tuple[float, float] | None = None) -> list[str]:
    """Returns a note for each file that could not be written."""
    from banditmeta.report import page  # Matplotlib loads only when it is needed.
    from banditmeta.report.folder import drawn, replace_report

    results = survey.results
    worlds = survey.worlds()
    shown = table(survey)
    frames = {"summary": survey.summary(), "worlds": worlds, "axes": survey.by_axis()}
    files = {f"{name}.csv": marked(to_csv(frame)) for name, frame in frames.items()}
    charts = [_chart(frames["axes"])] if len(frames["axes"]) else []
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
        setup=f"{MEANING} Seed: {results.manifest.seed}.",
        findings=verdict(survey),
        table=shown,
        leading=[name in survey.methods for name in shown["method"]],
        measures=MEASURES,
        charts=charts,
        methods=survey.methods,
        labels={name: name for name in survey.methods},
        notes=survey.notes,
        recipe=[*recipe(results.manifest, call=_call(survey)), ("One world alone", "Add --world NUMBER.")],
        failures=survey.failures,
        settings=worst,
    )
    return replace_report(folder, files | drawn(charts, survey.methods, {}, size), report)


def _call(survey: Survey) -> str:
    numbers = [setting.values["number"] for setting in survey.results.settings]
    worlds = len(numbers) if numbers == list(range(len(numbers))) else numbers
    seed = survey.results.manifest.seed
    return f"import banditmeta as bm\n\nbm.survey({survey.methods!r}, worlds={worlds}, seed={seed})"


def _chart(by_axis: pd.DataFrame) -> Chart:
    panels: dict[str, dict[str, Series]] = {}
    for (axis, name), own in by_axis.groupby(["axis", "method"], sort=False):
        series = Series(list(map(str, own["value"])), *(own[key].tolist() for key in ("gap", "ci_low", "ci_high")))
        panels.setdefault(str(axis), {})[str(name)] = series
    caption = "The mean gap in the worlds that have each value, with its 95% interval. Left is better."
    return Chart("axes", "The gap by axis", caption, "values", "Gap to the best simple method", "", panels)
