"""Frames for people and as Markdown, in which a user's text stays text."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.report.view import View
from banditmeta.studies.estimates import total

TEXT = ("told", "tuned", "verdict", "estimator", "rests on")
DECIMALS = {"rank found": 1, "subspace error": 3, "fit's wall time (s)": 2}


def readable(view: View) -> pd.DataFrame:
    """The summary as text for people: best first in each setting, and without the columns that are empty."""
    rows = []
    fewest = min(len(runs) for ranking in view.rankings for runs in ranking.runs.values())
    for ranking in view.rankings:
        for name, runs in ranking.runs.items():
            gap, gap_low, gap_high = ranking.gaps[name][:3] if name in ranking.gaps else [np.nan] * 3
            means = np.mean([[o.reward.mean(), o.rank, o.subspace_error, o.fit_seconds] for o in runs.values()], axis=0)
            decimals = {f"mean {view.reward}": view.decimals["regret"] + 1, **DECIMALS}
            is_best = name == ranking.best and len(ranking.runs) > 1 and ranking.has_scores
            described = ranking.setting.methods[name]
            cells = {key: str(value) for key, value in ranking.labels.items()} | {"method": view.label(name)}
            for measure in dict.fromkeys([view.objective, "regret", *view.results.measures]):
                mean, low, high = total(runs, measure)
                cells[measure] = view.number(mean, measure)
                cells["95% interval" if measure == view.objective else f"{measure}'s interval"] = view.span(
                    low, high, measure
                )
                cells["gap to best"] = "best" if is_best else view.number(gap)
                cells["gap's interval"] = view.span(gap_low, gap_high)
                if measure == view.objective and view.has_intervals:
                    cells["verdict"] = view.verdict(ranking, name) * (name != ranking.best)
                    cells |= dict(zip(("median", "worst"), map(view.number, view.results.spread(runs)), strict=True))
            for (column, places), mean in zip(decimals.items(), means, strict=True):
                cells[column] = "" if np.isnan(mean) else f"{mean:.{places}f}"
            cells["repeats"] = str(len(runs)) * (fewest < view.results.manifest.repeats)
            rows.append(cells | {"told": described.get("told", ""), "tuned": _tuned(described.get("tuned", []))})
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def p_value(value: float) -> str:
    return "" if np.isnan(value) else "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def _tuned(chosen: list[dict[str, Any]]) -> str:
    """Each setting's values over the repeats, the commonest first."""
    counts = {key: Counter(str(values[key]) for values in chosen if values) for key in max(chosen, key=len, default={})}
    return ", ".join(
        f"{key.partition('.')[2] or key}={'/'.join(dict(counter.most_common()))}" for key, counter in counts.items()
    )


def is_number(table: pd.DataFrame) -> list[bool]:
    """Which columns are set flush right."""
    last_label = list(table.columns).index("method")
    return [at > last_label and name not in TEXT for at, name in enumerate(table.columns)]


def to_markdown(table: pd.DataFrame) -> str:
    header, *rows = (
        [re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", " ".join(str(cell).split())) for cell in row]
        for row in [table.columns, *table.to_numpy()]
    )
    rule = ["---:" if number else "---" for number in is_number(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
