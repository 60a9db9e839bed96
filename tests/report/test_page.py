"""The page in a real browser."""

import re
import shutil
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import banditmeta as bm
from banditmeta.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"), pytest.mark.xdist_group("browser")]
NAME = '<img src=x onerror="window.hit=1"></script><b>%{y}'
STUDY = f"""
repeats = 3
methods = [
  "random", "no-transfer", {{ name = '{NAME}', policy = "mine.py:Mine" }},
  {{ name = "broken", policy = "mine.py:Broken" }},
]
environment = {{ kind = "table", data = "DATA", task = "customer_id", reward = "stars" }}
sweep = {{ rounds = [3, 6] }}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_logs):
    folder, logs = tmp_path_factory.mktemp("private"), make_logs([20] * 60, 4, rank=1)
    pd.DataFrame(logs.features, columns=list("abcd")).assign(customer_id=logs.task, stars=logs.reward).to_csv(
        folder / "own.csv", index=False
    )
    (folder / "mine.py").write_text(
        "from banditmeta import LinUCB\nclass Mine(LinUCB): ...\nclass Broken:\n def start(self): ..."
    )
    (folder / "s.toml").write_text(STUDY.replace("DATA", (folder / "own.csv").as_posix()))
    with pytest.raises(SystemExit):
        main(["run", str(folder / "s.toml"), "--out", str(folder / "out")])
    shutil.copy(folder / "out/report.html", folder / "alone.html")
    return folder


@pytest.fixture(scope="module")
def visit():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def visit(file, width=1200, scheme="light", **options):
            page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme, **options)
            faults = []
            page.on("pageerror", faults.append)
            page.route(
                lambda url: url != file.as_uri(), lambda route: (faults.append(route.request.url), route.abort())
            )
            page.goto(file.as_uri())
            page.wait_for_selector("body[data-drawn=yes]")
            assert faults == []
            return page

        yield visit


def check_seen(page, label):
    """It has a size, lies in the window, and changes what the screen shows."""
    expect(label).to_be_visible()
    page.wait_for_timeout(150)  # Plotly may still move it.
    expect(label).to_be_in_viewport(ratio=0.99)
    box = label.bounding_box()
    shown = page.screenshot(clip=box)
    assert page.screenshot(clip=box, style=".hoverlayer text { visibility: hidden; }") != shown


@pytest.mark.parametrize(("width", "scheme"), [(390, "dark"), (1200, "light")])
def test_a_tap_on_any_chart_shows_its_values(visit, folder, width, scheme):
    page = visit(folder / "alone.html", width, scheme, has_touch=True)
    for chart in page.locator(".panels").all():
        area = chart.locator(".nsewdrag").first
        area.evaluate("area => area.scrollIntoView({block: 'center'})")
        box = area.bounding_box()
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        check_seen(page, chart.locator(".hoverlayer text").filter(has_text=re.compile(r"\d \(|: -?\d")).first)


def test_wide(visit, folder):
    page = visit(folder / "alone.html")
    text = page.inner_text("body")
    assert page.inner_text("#finding").startswith(f"{NAME} is best in 2 of 2 settings")
    for wanted in (
        "per new customer",
        "mean stars",
        "banditmeta run s.toml",
        "mine.py",
        "(plug-in)",
        "12 new customers",
    ):
        assert wanted in page.text_content("body")
    assert "broken failed" in text
    assert "broken" not in page.inner_text("#picker")
    assert folder.parent.name not in page.content()
    assert (folder / "alone.html").stat().st_size < 8e6

    def of_plots(expression):
        return page.eval_on_selector_all("#chart-regret .js-plotly-plot", f"plots => plots.map(plot => {expression})")

    first, second = of_plots("plot.layout.yaxis.range")
    assert first == second
    page.locator("#chart-regret .nsewdrag").last.scroll_into_view_if_needed()
    box = page.locator("#chart-regret .nsewdrag").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] / 2)
    label = page.locator("#chart-regret .hoverlayer .legendtext").filter(has_text="random")
    check_seen(page, label)
    shown = label.text_content()
    regret = pd.read_csv(folder / "out/summary.csv").query("method == 'random'")["regret"].iloc[-1]
    assert float(shown.split(":")[1].split()[0]) == pytest.approx(regret, rel=1e-3)
    assert NAME[:23] in page.locator("#chart-regret .hoverlayer").last.text_content()

    page.get_by_role("button", name="random").click()
    page.wait_for_selector("body[data-drawn=yes]")
    assert of_plots("plot.data.filter(trace => trace.name).length") == [2, 2]
    assert of_plots("plot.layout.yaxis.range")[0][1] < 0.7 * first[1]
    assert page.evaluate("window.hit") is None

    for name in ("summary.csv", "summary.tex", "gaps.pdf"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert download.value.path().read_bytes() == (folder / "out" / name).read_bytes()


def test_narrow_and_dark(visit, folder):
    page = visit(folder / "alone.html", 390, "dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    assert set(page.eval_on_selector_all(".js-plotly-plot", "plots => plots.map(p => p.layout.plot_bgcolor)")) == {
        "#16181c"
    }
    sizes = page.eval_on_selector_all(".xtick text", "texts => texts.map(text => text.getBoundingClientRect().height)")
    assert min(sizes) >= 11
    assert page.locator("td.name").first.inner_text().endswith("rounds: 3")
    for scrolled in (0, 2000):
        page.eval_on_selector(".wide", f"box => box.scrollLeft = {scrolled}")
        name, regret = (page.locator(f"td.{part}").first.bounding_box() for part in ("name", "value"))
        assert 0 <= name["x"] <= name["x"] + name["width"] - 1 <= regret["x"] <= 390 - regret["width"]


def test_print_is_light_and_fits_the_paper(visit, folder):
    page = visit(folder / "alone.html", 1200, "dark")
    page.emulate_media(media="print")
    page.wait_for_function("document.querySelector('.js-plotly-plot').layout.width === 620")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.eval_on_selector(".js-plotly-plot", "plot => plot.layout.plot_bgcolor") == "#fff"
    assert page.locator("#files").is_hidden()
    assert page.locator("#summary").bounding_box()["width"] <= 700


@pytest.mark.figures
def test_the_keyboard_reaches_every_setting_and_every_round(visit, tmp_path):
    world = bm.Gaussian(dim=3, rank=1, past_tasks=5, new_tasks=2, rounds=150)
    study = bm.Study(world, ["random"], repeats=1, sweep={"noise": [0.5, 2], "arms": [2, 3, 4, 5]})
    curve = bm.run(study, out=tmp_path).curves().query("noise == 2 and arms == 5")["regret"].tolist()
    page = visit(tmp_path / "report.html")
    reached = []
    for _ in range(3):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.tagName"))
    assert reached == ["DIV", "BUTTON", "SELECT"]
    page.keyboard.press("End")
    page.wait_for_selector("body[data-drawn=yes]")
    assert page.locator("#chart-spread select").input_value() == "noise = 2, arms = 5"
    page.keyboard.press("Tab")
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#chart-regret .hoverlayer")).to_contain_text(f"{curve[1]:.4g}")
    check_seen(page, page.locator("#chart-regret .hoverlayer .legendtext"))
    assert page.inner_text("#chart-regret .reading") == f"Round 2; random: {curve[1]:.4g}"
    assert page.text_content("#chart-regret .hoverlayer .legendtitletext") == "2"


def test_an_evaluation_has_the_same_kind_of_page(visit, cli, tmp_path, rng):
    item = rng.integers(2, size=1000)
    pd.DataFrame({"u": np.arange(1000) // 10, "i": item, "gain": item + rng.random(1000), "p": 0.5}).to_csv(
        "logs.csv", index=False
    )
    out = cli(
        "evaluate",
        "logs.csv",
        "--task",
        "u",
        "--reward",
        "gain",
        "--item",
        "i",
        "--propensity",
        "p",
        "--methods",
        "random,item-mean",
    )[1]
    page = visit(tmp_path / "results/evaluation/report.html", 390)
    assert " ".join(page.inner_text("#finding").split()) in " ".join(out.split())
    assert out.startswith("item-mean is ") and "better than what ran" in out
    assert page.locator(".js-plotly-plot").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    names = page.locator("td.name").all_inner_texts()
    assert len(set(names)) == len(names)
    check_printing(visit(tmp_path / "results/evaluation/report.html", 1280))


def check_printing(page):
    """On A4, nothing is under 7 pt or off the paper. Afterwards the screen is as it was. Returns the pages' text."""
    before = page.screenshot(full_page=True)
    sizes, lefts = [], []

    def note(text, placing, own, _, size):
        if text.strip():
            sizes.append(size * np.hypot(*own[:2]) * np.hypot(*placing[:2]))
            lefts.append(own[4] * placing[0] + own[5] * placing[2] + placing[4])

    margin = dict.fromkeys(["left", "right", "top", "bottom"], "1cm")
    texts = [
        own.extract_text(visitor_text=note) for own in PdfReader(BytesIO(page.pdf(format="A4", margin=margin))).pages
    ]
    assert min(sizes) >= 7
    assert max(lefts) < 595 - 28
    page.wait_for_function(
        "document.body.dataset.drawn && document.querySelector('.js-plotly-plot')?.layout.width != 620"
    )
    assert page.screenshot(full_page=True) == before
    return texts


def test_a_sweep_prints_with_a_key_beside_each_chart(visit, folder):
    texts = check_printing(visit(folder / "alone.html", 1280))
    assert all("no-transfer" in text for text in texts if "Round" in text)


def test_a_comparison_and_a_survey_print(visit, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("banditmeta.report.survey.FEWEST_DRAWN", 1)
    methods, measures = ["empirical-bayes", "trace-norm", "ada-ts", "oracle"], ["simple-regret", "weight-error"]
    bm.compare(tiny, methods, repeats=2, measures=measures, out=tmp_path / "comparison")
    bm.survey(["pooled"], worlds=[0, 6], out=tmp_path / "survey")
    for name in ("survey", "comparison"):
        check_printing(page := visit(tmp_path / name / "report.html", 1280))
    page.emulate_media(media="print")
    assert page.eval_on_selector("td.name", "cell => cell.offsetWidth") >= 60  # Else a word of a name is broken.
    drawn(page := visit(tmp_path / "survey/report.html", 360))
    overhang = "title => title.getBoundingClientRect().right - title.closest('svg').getBoundingClientRect().right"
    assert max(title.evaluate(overhang) for title in page.locator(".xtitle").all()) <= 0


def drawn(page):
    page.wait_for_selector("body[data-drawn=yes]")


def test_a_reading_is_in_view_and_only_of_what_is_shown(visit, folder):
    page = visit(folder / "alone.html", 360)
    page.set_viewport_size({"width": 360, "height": 500})
    drawn(page)
    plot, reading = page.locator("#chart-regret .js-plotly-plot").first, page.locator("#chart-regret .reading").first
    plot.evaluate("plot => { plot.scrollIntoView({block: 'end'}); plot.focus({preventScroll: true}); }")
    page.keyboard.press("ArrowRight")
    expect(reading).to_be_in_viewport(ratio=0.9)
    assert "random" in reading.inner_text()
    page.get_by_role("button", name="random").click()
    drawn(page)
    assert "random" not in reading.inner_text()


def test_a_zoom_outlasts_hiding_a_method_and_printing(visit, folder):
    page = visit(folder / "alone.html", 1280)
    plot = page.locator("#chart-regret .js-plotly-plot").first
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")

    def ranges():
        drawn(page)
        return plot.evaluate("plot => [plot.layout.xaxis.range, plot.layout.yaxis.range]")

    whole, box = ranges(), plot.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 60, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 150, steps=3)
    page.mouse.up()
    page.wait_for_function("Object.keys(document.querySelector('.js-plotly-plot').zoom).length")
    zoomed = ranges()
    assert zoomed != whole
    page.get_by_role("button", name="random").click()
    assert ranges() == zoomed
    page.get_by_role("button", name="random").click()
    page.emulate_media(media="print")
    assert ranges() == zoomed
    page.emulate_media(media="screen")
    plot.hover()
    plot.get_by_role("button", name="Reset the zoom").click()
    assert ranges() == whole


def test_what_a_method_was_told_is_in_view(visit, tiny, tmp_path):
    bm.compare(tiny, ["empirical-bayes", "trace-norm", "mtts", "biased-oful"], repeats=2, out=tmp_path)
    page = visit(tmp_path / "report.html", 1280)
    assert page.eval_on_selector(".wide", "box => box.scrollWidth <= box.clientWidth")


def test_an_evaluation_breaks_no_number_and_no_word(visit, cli, tmp_path, rng):
    item = rng.integers(30, size=1500)
    frame = pd.DataFrame({"u": np.arange(1500) // 10, "i": item, "gain": 1e-4 * rng.random(1500), "p": 1 / 30})
    frame.to_csv("logs.csv", index=False)
    cli("evaluate", "logs.csv", "--task=u", "--reward=gain", "--item=i", "--propensity=p", "--methods=random,item-mean")
    page = visit(tmp_path / "results/evaluation/report.html", 360)
    assert "seed: 0" in page.inner_text("body")
    # Beside the two pinned columns, there must be room to scroll any other wholly into view.
    widths = page.eval_on_selector_all("thead th", "heads => heads.map(head => [head.className, head.offsetWidth])")
    pinned = sum(width for kind, width in widths if "pinned" in kind)
    assert pinned + max(width for kind, width in widths if "pinned" not in kind) <= 360 - 32
    assert "unknown" in " ".join(check_printing(visit(tmp_path / "results/evaluation/report.html", 1280))).split()
