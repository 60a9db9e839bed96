"""Tables for papers, through pandas' writer. Each is a float with a caption, and never wider than its column."""

import re
import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.report.tables import is_number, p_value
from banditmeta.report.view import TOLD, Ranking, View
from banditmeta.studies.estimates import total
from banditmeta.studies.verdicts import NOISY

#: A table has at most so many rows, and settings. With over so many characters in a row, it spans both columns.
MOST_ROWS, MOST_SETTINGS, COLUMN_WIDTH = 36, 4, 52
NEEDS = "% Needs \\usepackage{booktabs} and \\usepackage{graphicx}.\n"
#: All of pandas' options that would change such a table. A user may have set any of them.
STYLER: dict[str, Any] = {
    "styler.format.escape": None,
    "styler.format.formatter": None,
    "styler.latex.environment": None,
    "styler.latex.multicol_align": "r",
    "styler.render.max_columns": None,
    "styler.render.max_elements": 2**18,
    "styler.render.max_rows": None,
    "styler.sparse.columns": False,
}

_SIGNS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "√": "surd", "→": "to", "·": "cdot"}
_SIGNS |= {"±": "pm", "†": "dagger", "<": "<", ">": ">", "|": "|", "−": "-"}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":  # The other capitals look like Latin ones, and have no command.
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _SIGNS[_letter] = _name.title() if _letter.isupper() else _name
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"}
_LATEX |= {sign: f"$\\{name}$" if name.isalpha() else f"${name}$" for sign, name in _SIGNS.items()}
# After a line's closing \\, the last two would be read as its arguments.
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}"}


def _escaped(text: object) -> str:
    return re.sub(r"(?<![\w}])-(?=\.?\d)", "$-$", re.sub(r"\s+", " ", str(text)).translate(str.maketrans(_LATEX)))


def _floats(cells: pd.DataFrame, sides: str, caption: str) -> str:
    """The `cells` and their heads are LaTeX already."""
    floats = []
    for start in range(0, len(cells), MOST_ROWS):
        part = cells[start : start + MOST_ROWS]
        with pd.option_context(*chain.from_iterable(STYLER.items())):
            tabular = part.style.hide(axis="index").to_latex(column_format=sides, hrules=True)
        lines = re.sub(r"\\[a-zA-Z]+|[${}\\]", "", tabular).splitlines()
        kind = "table*" if max(map(len, lines)) > COLUMN_WIDTH else "table"
        fitted = rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{%{chr(10)}{tabular.strip()}}}"
        opening = rf"\begin{{{kind}}}[tp]", r"\centering\small", rf"\caption{{{_escaped(caption)}}}\smallskip"
        floats.append("\n".join([*opening, fitted, rf"\end{{{kind}}}", ""]))
    return "\n".join(floats)


def plain_latex(table: pd.DataFrame, caption: str) -> str:
    sides = "".join("r" if number else "l" for number in is_number(table))
    return NEEDS + _floats(table.map(_escaped).rename(columns=_escaped), sides, caption)


def _label(view: View, name: str) -> str:
    """Between dollar signs, a label that the user gave is mathematics."""
    pieces = re.split(r"(\$[^$]+\$)", view.label(name)) if name in view.labels else [view.label(name)]
    return "".join(piece if at % 2 else _escaped(piece) for at, piece in enumerate(pieces))


def _by_setting(view: View, names: list[str], head: str, cell: Callable[[Ranking, str], str], caption: str) -> str:
    """A row for each method, and a column for each setting."""
    tables = []
    caption += f" {TOLD}" * bool(view.told.keys() & names)
    for start in range(0, len(view.rankings), MOST_SETTINGS):
        rankings = view.rankings[start : start + MOST_SETTINGS]
        heads = [[*rankings[0].labels, "Method"], *([*ranking.labels.values(), head] for ranking in rankings)]
        columns = pd.MultiIndex.from_tuples([tuple(map(_escaped, column)) for column in heads])
        rows = [[_label(view, name), *(cell(r, name) if name in r.runs else "--" for r in rankings)] for name in names]
        cells = pd.DataFrame(rows, columns=columns if columns.nlevels > 1 else columns.get_level_values(0))
        tables.append(_floats(cells, "l" + "r" * len(rankings), caption))
    return "\n".join(tables)


def _estimate(view: View, measure: str, mean: float, high: float) -> tuple[str, str]:
    """The mean, and ± half of its interval to the same decimals."""
    half = "" if np.isnan(high) else _escaped(f" ± {view.number(high - mean, measure)}")
    return _escaped(view.number(mean, measure)) or "--", half


def to_latex(view: View) -> str:
    """A table for regret, and one for each further measure."""
    tables = []
    for measure in ["regret", *view.results.measures]:

        def cell(ranking: Ranking, name: str, measure: str = measure) -> str:
            mean, half = _estimate(view, measure, *total(ranking.runs[name], measure)[::2])
            is_bold = measure == view.objective and name in ranking.leaders
            is_noisy = measure == view.objective and view.has_intervals and ranking.verdict(name) == NOISY
            return (rf"\textbf{{{mean}}}" if is_bold else mean) + half + r"$^?$" * is_noisy

        caption = f"The mean {measure} per new {view.task}"
        caption += f", ± half of its 95% interval over {view.covered}." if view.has_intervals else "."
        caption += f" {view.bold}" * (measure == view.objective)
        if measure == view.objective and view.has_intervals and any(r.having(NOISY) for r in view.rankings):
            caption += " A question mark says that the gap to the best is too noisy to tell. The others are behind."
        tables.append(_by_setting(view, view.methods, measure.capitalize(), cell, caption))
    return NEEDS + "\n".join(tables)


def differences_to_latex(view: View) -> str:
    def cell(ranking: Ranking, name: str) -> str:
        if name not in (gaps := view.from_baseline(ranking)):
            return "--"
        mean, _, high, _, adjusted = gaps[name]
        return (
            "".join(_estimate(view, view.objective, mean, high))
            + _escaped(f" ({p_value(adjusted)})") * view.has_intervals
        )

    caption = f"Each method's {view.objective} less that of {view.label(view.baseline)}, on the same draws."
    tested = " With it are half of its 95% interval, and its p-value, corrected by Holm's method for all in this table."
    others = [name for name in view.methods if name != view.baseline]
    return NEEDS + _by_setting(view, others, "Difference", cell, caption + tested * view.has_intervals)
