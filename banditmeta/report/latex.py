"""LaTeX tables that fit an article's page, need only booktabs, and in which a user's text stays text."""

import re
import unicodedata
from collections.abc import Iterator
from textwrap import wrap
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditmeta.report.tables import is_number
from banditmeta.report.view import Ranking, View
from banditmeta.studies.estimates import total

#: In characters: the width of a page, of the space between columns, and of a line of text in the first and any other.
PAGE_WIDTH, GAP, FIRST_WIDTH, WIDTH = 62, 3, 22, 14
#: The lines of a page.
PAGE_HEIGHT = 38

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
_SIGNS = {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "√": "surd", "→": "to", "·": "cdot"}
#: The other capitals look like Latin ones, and have no command.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def _command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


_LATEX |= {sign: f"$\\{name}$" for sign, name in (_SIGNS | {letter: _command(letter) for letter in _GREEK}).items()} | {
    "−": "$-$"
}


class Cell(NamedTuple):
    """Its LaTeX, and about its size in characters and lines."""

    code: str
    width: int
    height: int = 1


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _text(text: str, width: int = WIDTH, side: str = "r") -> Cell:
    lines = wrap(" ".join(text.split()), width) or [""]
    code = r" \\ ".join(map(_escaped, lines))
    if len(lines) > 1:
        code = rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{code}\end{{tabular}}"
    return Cell(code, max(map(len, lines)), len(lines))


def _label(view: View, name: str) -> Cell:
    """Between dollar signs, a label is mathematics."""
    pieces = re.split(r"(\$[^$]+\$)", view.labels.get(name, ""))
    if len(pieces) == 1:
        return _text(view.label(name), FIRST_WIDTH, "l")
    code = "".join(piece if at % 2 else piece.translate(str.maketrans(_LATEX)) for at, piece in enumerate(pieces))
    return Cell(code, len(re.sub(r"\\[a-zA-Z]+|[${}^_]", "", view.labels[name])))


def _runs(sizes: list[int], room: int) -> Iterator[slice]:
    """Neighbours, as many at a time as fit."""
    start = 0
    while start < len(sizes):
        count = max(int(np.searchsorted(np.cumsum(sizes[start:]), room, "right")), 1)
        yield slice(start, start + count)
        start += count


def _tables(heads: list[list[Cell]], rows: list[list[Cell]], sides: str) -> list[str]:
    """What would pass the page goes on in further tables, with the first column and the heads again."""
    first, *widths = (max(cell.width for cell in column) + GAP for column in zip(*heads, *rows, strict=True))
    heights = [max(cell.height for cell in row) for row in (*heads, *rows)]
    lines = []
    for columns in _runs(widths, PAGE_WIDTH + GAP - first):
        for some in _runs(heights[len(heads) :], PAGE_HEIGHT - sum(heights[: len(heads)])):
            top, body = (
                [" & ".join(cell.code for cell in (row[0], *row[1:][columns])) + r" \\" for row in part]
                for part in (heads, rows[some])
            )
            lines += [rf"\begin{{tabular}}{{l{sides[columns]}}}", r"\toprule", *top, r"\midrule", *body]
            lines += [r"\bottomrule", r"\end{tabular}", ""]
    return lines


def plain_latex(table: pd.DataFrame) -> str:
    sides = "".join("r" if number else "l" for number in is_number(table))
    head, *rows = (
        [_text(str(cell), FIRST_WIDTH if is_body else WIDTH, side) for cell, side in zip(row, sides, strict=True)]
        for is_body, row in enumerate([table.columns, *table.to_numpy()])
    )
    return "\n".join(_tables([head], rows, sides[1:]))


def to_latex(view: View) -> str:
    """A table for regret and for each further measure, with a row for each method and a column for each setting.

    The least regret and its ties are bold.
    """
    rankings = view.rankings
    lines = ["% Needs \\usepackage{booktabs}. Regret" + ", and half its 95% interval" * view.has_intervals + "."]
    for measure in ["regret", *view.results.measures]:
        heads = [[key, *(str(ranking.labels[key]) for ranking in rankings)] for key in rankings[0].labels]
        if not heads or measure != "regret":
            heads.append(["Method", *["Regret" if measure == "regret" else measure] * len(rankings)])
        top = [[_text(first, FIRST_WIDTH, "l"), *map(_text, others)] for first, *others in heads]
        rows = [
            [_label(view, name), *(_number(view, ranking, name, measure) for ranking in rankings)]
            for name in view.methods
        ]
        lines += _tables(top, rows, "r" * len(rankings))
    return "\n".join(lines)


def _number(view: View, ranking: Ranking, name: str, measure: str) -> Cell:
    if name not in ranking.runs:
        return Cell("--", 2)
    mean, _, high = total(ranking.runs[name], measure)
    is_regret = measure == "regret"
    shown = view.number(mean) if is_regret else view.measured(ranking, name, measure)[0] or "--"
    half = "" if np.isnan(high) else view.number(high - mean) if is_regret else f"{high - mean:.2g}"
    code = rf"\textbf{{{shown}}}" if is_regret and name in (ranking.best, *ranking.ties) else shown
    return Cell(code + rf" $\pm$ {half}" * bool(half), len(shown) + len(half) + 3 * bool(half))
