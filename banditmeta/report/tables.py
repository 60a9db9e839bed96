"""Frames as CSV, Markdown and LaTeX, in which a user's text stays text."""

import re
from collections import Counter
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.report.view import Ranking, View
from banditmeta.simulation.intervals import mean_interval
from banditmeta.study.results import totals

TEXT = ("told", "tuned", "verdict", "estimator", "rests on")
#: A larger sweep goes on in another LaTeX table.
MOST_COLUMNS = 5

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line's closing \\, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}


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
                **dict(zip([f"mean {view.reward}", "rank found", "subspace error", "fit (s)"], means, strict=True)),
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
    counts = {key: Counter(str(own[key]) for own in chosen if own) for key in max(chosen, key=len, default={})}
    return ", ".join(
        f"{key.partition('.')[2] or key}={'/'.join(dict(own.most_common()))}" for key, own in counts.items()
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


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def plain_latex(table: pd.DataFrame) -> str:
    header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in [table.columns, *table.to_numpy()])
    start = rf"\begin{{tabular}}{{{''.join('r' if number else 'l' for number in is_number(table))}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def to_latex(view: View) -> str:
    """A table for regret and for each further measure, with a row for each method and a column for each setting.

    The least regret and its ties are bold.
    """
    lines = ["% Needs \\usepackage{booktabs}. Regret" + ", and half its 95% interval" * view.has_intervals + "."]
    for measure, start in product(["regret", *view.results.measures], range(0, len(view.rankings), MOST_COLUMNS)):
        rankings = view.rankings[start : start + MOST_COLUMNS]
        heads = [[key, *(str(own.labels[key]) for own in rankings)] for key in rankings[0].labels]
        if not heads or measure != "regret":
            heads.append(["Method", *["Regret" if measure == "regret" else measure] * len(rankings)])
        lines += [rf"\begin{{tabular}}{{l{'r' * len(rankings)}}}", r"\toprule"]
        lines += [*(" & ".join(map(_escaped, head)) + r" \\" for head in heads), r"\midrule"]
        for name in view.methods:
            pieces = re.split(r"(\$[^$]+\$)", view.labels[name]) if name in view.labels else [name]
            label = "".join(own if at % 2 else own.translate(str.maketrans(_LATEX)) for at, own in enumerate(pieces))
            lines.append(" & ".join([label, *(_latex_cell(view, own, name, measure) for own in rankings)]) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)


def _latex_cell(view: View, ranking: Ranking, name: str, measure: str) -> str:
    if name not in ranking.runs:
        return "--"
    regret, _, high = map(float, mean_interval(totals(ranking.runs[name], measure)))
    if measure != "regret":
        mean = view.measured(ranking, name, measure)[0] or "--"
        return mean + ("" if np.isnan(high) else rf" $\pm$ {high - regret:.2g}")
    number = rf"\textbf{{{view.number(regret)}}}" if name in (ranking.best, *ranking.ties) else view.number(regret)
    return number + ("" if np.isnan(high) else rf" $\pm$ {view.number(high - regret)}")
