"""How figures look: each method's colour and line, and the page they sit on."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, product
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Colours are from Okabe and Ito's and Paul Tol's palettes for colour-blind readers. Close ones differ in line.
NAMED = {
    "random": ("#999999", ":", "x"),
    "popularity": ("#BBBBBB", "--", "1"),
    "item-mean": ("#8C510A", ":", "2"),
    "no-transfer": ("#E69F00", "-", "s"),
    "no-transfer-greedy": ("#E69F00", "--", "X"),
    "pooled": ("#999933", "-.", "D"),
    "trace-norm": ("#009E73", "-", "^"),
    "trace-norm-bayes": ("#117733", "-.", "h"),
    "moments": ("#CC79A7", "--", "v"),
    "moments-bayes": ("#AA4499", "-.", "p"),
    "pair-moments": ("#882255", "-.", "<"),
    "group-lasso": ("#44AA99", "-.", "d"),
    "eigen-weighting": ("#56B4E9", "--", ">"),
    "empirical-bayes": ("#0072B2", "-", "o"),
    "hedged": ("#D55E00", "--", "P"),
    "auto": ("#B2182B", "-", "8"),
    "oracle-greedy": ("#555555", "-.", "+"),
    "oracle": ("#000000", ":", "*"),
    "oful": ("#E69F00", ":", "s"),
    "biased-oful": ("#8C510A", "-.", "D"),
    "trace-norm-bandit": ("#009E73", "--", "^"),
    "mlin-greedy": ("#999933", ":", "v"),
    "altgd-min": ("#999933", "--", "<"),
    "club": ("#CC79A7", "-", ">"),
    "meta-ts": ("#56B4E9", ":", "p"),
    "ada-ts": ("#56B4E9", "-", "H"),
    "hier-ts": ("#6A3D9A", "--", "h"),
    "mtts": ("#6A3D9A", ":", "d"),
    "mix-ts": ("#882255", "-", "X"),
    "pege": ("#E69F00", "-.", "p"),
    "pege-oracle": ("#555555", "--", "3"),
    "seq-repl": ("#009E73", ":", "H"),
    "boss": ("#6A3D9A", "-", "4"),
    "optimal-design": ("#332288", "-.", "d"),
    "glm-ucb": ("#CC6677", "--", "s"),
    "glm-ts": ("#882255", ":", "o"),
    "e2tc": ("#999933", "-", "h"),
}
OTHERS = ["#332288", "#CC6677", "#44AA99", "#AA4499", "#117733", "#DDCC77"]

_RC: Any = {
    "text.parse_math": False,  # A dollar sign in a user's name is a dollar sign.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
}


def method_styles(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Named methods look the same in every study. The user's own take the other colours, in order."""
    spare = ((colour, *line) for line, colour in cycle(product([("-", "h"), ("--", "d"), (":", "X")], OTHERS)))
    looks = {method: NAMED.get(method) or next(spare) for method in methods}
    return {method: dict(zip(("color", "linestyle", "marker"), look, strict=True)) for method, look in looks.items()}


def wrapped(label: object, width: int = 28) -> str:
    return fill(str(label), width, max_lines=3, placeholder="…", break_on_hyphens=False)


@contextmanager
def panels(
    titles: list[str], *, width: float = 3.6, height: float = 3.0, shared: bool = False
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure with a panel for each title, in the house style while it is drawn."""
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = ceil(len(titles) / columns)
    with mpl.rc_context(_RC):
        figure = Figure(figsize=(width * columns + 1.5, height * rows + 0.2), layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1, title=wrapped(title, 48)) for i, title in enumerate(titles)]
        for other in axes[1:] if shared else ():
            other.sharex(axes[0])
            other.sharey(axes[0])
        yield figure, axes


def render(figure: Figure, kind: str, *, dpi: int = 200) -> bytes:
    buffer = io.BytesIO()
    # Type 42 embeds real fonts, which publishers ask for.
    with mpl.rc_context({"pdf.fonttype": 42, "text.usetex": False}):
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()
