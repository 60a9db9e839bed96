"""How figures look: each method's colour and line, and the page they sit on."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from textwrap import fill
from typing import Any
from zlib import crc32

import matplotlib as mpl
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
    "biased-oful": ("#8C510A", "-.", "o"),
    "trace-norm-bandit": ("#009E73", "--", "^"),
    "mlin-greedy": ("#999933", ":", "v"),
    "altgd-min": ("#999933", "--", "<"),
    "club": ("#CC79A7", "-", ">"),
    "meta-ts": ("#56B4E9", ":", "p"),
    "ada-ts": ("#56B4E9", "-", "H"),
    "hier-ts": ("#6A3D9A", "--", "h"),
    "mtts": ("#6A3D9A", ":", "d"),
    "mix-ts": ("#882255", "-", "X"),
    "pege": ("#E69F00", "-.", "s"),
    "pege-oracle": ("#555555", "--", "3"),
    "seq-repl": ("#009E73", ":", "H"),
    "boss": ("#6A3D9A", "-", "4"),
    "optimal-design": ("#332288", "-.", "*"),
    "bayes-ucb": ("#88CCEE", "--", "8"),
    "ids": ("#661100", ":", "8"),
    "glm-ucb": ("#CC6677", "--", "s"),
    "glm-ts": ("#882255", ":", "o"),
    "colstim": ("#CC6677", "--", "D"),
    "e2tc": ("#999933", "-", "h"),
}
OTHERS = ["#332288", "#CC6677", "#44AA99", "#AA4499", "#117733", "#997700"]
LINES, MARKERS = ("-", "--", ":", "-."), "osD^vPX"

#: In inches: a page's text width; and for each point of the font's size, a letter's width and a line's height.
PAGE_WIDTH, LETTER, LINE = 6.75, 0.0078, 0.02
_RC: Any = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.handlelength": 2.4,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}


def method_styles(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """No two have the same line and marker. The user's own get a look by their name, or the next free one."""
    methods = list(methods)
    looks = {name: NAMED[name] for name in methods if name in NAMED}
    spare = [(OTHERS[at % 6], LINES[at % 4], MARKERS[at % 7]) for at in range(84)]
    for name in sorted(set(methods) - looks.keys()):
        start = crc32(name.encode())
        tried = [spare[(start + step) % len(spare)] for step in range(len(spare))]
        taken = looks.values()
        looks[name] = min(tried, key=lambda new: sum(2 * (new[1:] == old[1:]) + (new[0] == old[0]) for old in taken))
    return {name: dict(zip(("color", "linestyle", "marker"), looks[name], strict=True)) for name in methods}


def wrapped(label: object, width: int = 28) -> str:
    return fill(str(label), width, max_lines=3, placeholder="…", break_on_hyphens=False)


@contextmanager
def house_style(*, is_wanted: bool = True) -> Iterator[float]:
    """Ours, wherever the user's style has left Matplotlib's default. Yields the font's size."""
    ours = {key: value for key, value in _RC.items() if is_wanted and mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    # A dollar sign in a user's name is a dollar sign.
    with mpl.rc_context(ours | {"text.parse_math": False, "text.usetex": False}):
        yield mpl.rcParams["font.size"]


def render(figure: Figure, kind: str, *, dpi: int = 200) -> bytes:
    buffer = io.BytesIO()
    # Type 42 embeds real fonts, which publishers ask for.
    with mpl.rc_context({"pdf.fonttype": 42, "text.usetex": False, "savefig.bbox": None}):
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()
