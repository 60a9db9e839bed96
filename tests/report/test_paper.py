"""Figures and tables as they go into a paper."""

import re
import shutil
import subprocess
from io import BytesIO
from itertools import combinations

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from pypdf import PdfReader

import banditmeta as bm
from banditmeta.report.latex import plain_latex, to_latex
from banditmeta.report.style import render
from banditmeta.report.view import View

WORLD = bm.Gaussian(dim=4, rank=2, arms=4, past_tasks=20, past_rounds=8, new_tasks=5, rounds=100)
OWN = [bm.Method(name, None, bm.LinUCB(alpha=at)) for at, name in enumerate(["my_ucb", "5% & co"])]


@pytest.fixture(scope="module")
def sweep():
    return bm.run(bm.Study(WORLD, ["trace-norm", "no-transfer", "oracle", *OWN], repeats=2, sweep={"noise": [0.5, 1]}))


@pytest.mark.figures
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_a_paper_of_two_columns_compiles_with_no_overfull_box(tmp_path, monkeypatch):
    monkeypatch.setattr("banditmeta.report.survey.FEWEST_DRAWN", 1)
    odd = [bm.Method(name, None, bm.Uniform()) for name in (r"_a $\frac$ |b| [red] <c>", "λ ≤ Σ", "a long name " * 5)]
    bm.compare(WORLD, ["oracle", *OWN, *odd], repeats=2, out=tmp_path / "comparison")
    bm.run(bm.Study(WORLD, OWN, repeats=2, sweep={"tail_std": [0, 0.123456789012345]}), out=tmp_path / "sweep")
    bm.survey(OWN, worlds=[0, 6], out=tmp_path / "survey")
    body = []
    for name, width in (("comparison", 6.75), ("sweep", 3.25), ("survey", 3.25)):
        if width != 6.75:
            bm.write_report(tmp_path / name, figure_size=width)
        kind = "figure*" if width == 6.75 else "figure"
        for path in sorted((tmp_path / name).glob("*.pdf")):
            body.append(rf"\begin{{{kind}}}\includegraphics{{{name}/{path.name}}}\end{{{kind}}}")
        body += [rf"\input{{{name}/{path.name}}}" for path in (tmp_path / name).glob("*.tex")] + [r"\clearpage"]
    opening = (
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\usepackage[textwidth=6.75in,columnsep=0.25in,textheight=9in]{geometry}\begin{document}"
    )
    (tmp_path / "paper.tex").write_text("\n".join([opening, *body, r"\end{document}"]))
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True)
    assert not re.search(b"Overfull|too large", done.stdout)
    assert b"survey/axes.pdf" in done.stdout.replace(b"\n", b"")
    assert "5% & co" in PdfReader(tmp_path / "paper.pdf").pages[0].extract_text()


def test_a_mean_and_its_interval_have_the_same_decimals_and_a_label_may_be_mathematics(sweep):
    table = to_latex(View(sweep, labels={"my_ucb": r"$\varepsilon_0 = 1$ & co_"}))
    assert r"$\varepsilon_0 = 1$ \& co\_" in table
    pairs = re.findall(r"\.(\d+)\}? \$\\pm\$ \d+\.(\d+)", table)
    assert len(pairs) == 10
    assert all(len(mean) == len(half) for mean, half in pairs)


@pytest.mark.parametrize("size", [(3.25, 2.2), 6.75])
@pytest.mark.parametrize("chart", ["regret", "differences", "sweep-1-regret"])
def test_no_labels_overlap_and_no_panel_is_a_sliver(sweep, chart, size):
    figure = sweep.plot(chart, size=size)
    FigureCanvasAgg(figure).draw()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    for axes in figure.axes:
        assert min(axes.bbox.size) / figure.dpi > 0.6
        low, high = axes.get_xlim()
        ticks = [tick for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *ticks]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())


def test_a_pdf_has_its_fonts_and_no_picture(sweep):
    (page,) = PdfReader(BytesIO(render(sweep.plot(size=3.25), "pdf"))).pages
    assert page.mediabox.width == 3.25 * 72
    assert not page.images
    for font in page["/Resources"]["/Font"].values():
        assert "/FontFile2" in font["/DescendantFonts"][0].get_object()["/FontDescriptor"]


def test_users_draw_chosen_methods_on_their_own_axes(sweep):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert sweep.plot(ax=[left, right], methods=["my_ucb"], labels={"my_ucb": "Ours"}, log_y=True) is figure
    assert [text.get_text() for text in left.get_legend().texts] == ["Ours"]
    assert right.get_yscale() == "log"
    wanted = sweep.curves().query("method == 'my_ucb' and noise == 1")["regret"]
    assert right.lines[0].get_ydata()[1:] == pytest.approx(wanted.to_numpy())
    assert right.lines[0].get_color() in [line.get_color() for line in sweep.plot().axes[0].lines]
    with pytest.raises(ValueError, match="each of the 2 panel"):
        sweep.plot(ax=left)


def test_the_users_style_is_honoured(sweep):
    with mpl.rc_context({"font.size": 11, "font.family": "serif", "lines.linewidth": 3}):
        axes = sweep.plot().axes[0]
    assert (axes.title.get_fontsize(), axes.title.get_fontfamily(), axes.lines[0].get_lw()) == (11, ["serif"], 3)


def test_a_users_options_for_pandas_change_no_table():
    table = pd.DataFrame({"method": ["50%", "x", "y"], "n": ["1", "2", "3"]})
    wanted = plain_latex(table, "")
    options = "styler.format.escape", "latex", "styler.render.max_rows", 1, "styler.latex.environment", "longtable"
    with pd.option_context(*options):
        assert plain_latex(table, "") == wanted
    assert r"50\% & 1" in wanted
