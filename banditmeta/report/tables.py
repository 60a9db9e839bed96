"""Frames for people and as Markdown, in which a user's text stays text."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.report.view import Ranking, View

TEXT = ("told", "tuned", "verdict", "estimator", "rests on")


def readable(view: View) -> pd.DataFrame:
    """The summary as text for people: best first in each setting, and without the columns that are empty."""
    rows = []
    for ranking in view.rankings:
        for name, runs in ranking.runs.items():
            (regret, *ends) = ranking.regret[name]
            (gap, *gap_ends) = ranking.gaps.get(name, [np.nan] * 3)
            measures = [[o.reward.mean(), o.rank, o.subspace_error, o.fit_seconds] for o in runs.values()]
            formats = (f".{view.decimals + 1}f", ".1f", ".3f", ".2f")
            described = ranking.setting.methods[name]
            means = [
                "" if np.isnan(v) else format(v, f) for v, f in zip(np.mean(measures, axis=0), formats, strict=True)
            ]
            cells = {
                "method": view.label(name),
                "regret": view.number(regret),
                "95% interval": view.span(*ends),
                "gap to best": "best" if name == ranking.best and len(ranking.runs) > 1 else view.number(gap),
                "gap's interval": view.span(*gap_ends),
                **_further(view, ranking, name),
                **dict(
                    zip(
                        [f"mean {view.reward}", "rank found", "subspace error", "fit's wall time (s)"],
                        means,
                        strict=True,
                    )
                ),
                "repeats": str(len(runs)) * (len(runs) < view.results.manifest.repeats),
                "told": described.get("told", ""),
                "tuned": _tuned(described.get("tuned", [])),
            }
            rows.append({key: str(value) for key, value in ranking.labels.items()} | cells)
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def _further(view: View, ranking: Ranking, method: str) -> dict[str, str]:
    cells = {}
    for name in view.results.measures:
        cells[name], cells[f"{name}'s interval"] = view.measured(ranking, method, name)
    return cells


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
