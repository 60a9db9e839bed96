import csv
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.image import imread
from scipy import stats

import banditmeta as bm
from banditmeta.evaluation.held_out import held_out_errors
from banditmeta.report.latex import to_latex
from banditmeta.report.origin import without_folders
from banditmeta.report.style import method_styles
from banditmeta.report.tables import readable
from banditmeta.report.view import View
from banditmeta.simulation import simulate
from banditmeta.simulation.intervals import mean_interval
from banditmeta.simulation.loop import Rules
from banditmeta.simulation.methods import NAMED
from banditmeta.simulation.seeds import Seeds

NAMES = ["=1+1", "<script>alert(1)</script>", r"_a $\frac$ 5% & |b| [red]"]


def test_intervals_and_paired_differences_match_scipy(tiny):
    results = bm.compare(tiny, ["trace-norm", "no-transfer"], repeats=6)
    totals = results.tasks().pivot_table("regret", "repeat", "method")
    alone, paired = results.summary().iloc[0], results.differences().iloc[0]
    assert alone["regret"] == pytest.approx(totals["trace-norm"].mean())
    assert alone[["ci_low", "ci_high"]].tolist() == pytest.approx(
        stats.ttest_1samp(totals["trace-norm"], 0).confidence_interval()
    )
    wanted = stats.ttest_rel(totals["trace-norm"], totals["no-transfer"]).confidence_interval()
    assert paired[["ci_low", "ci_high"]].tolist() == pytest.approx(wanted)
    assert results.curves().iloc[7][["regret", "ci_low"]].tolist() == pytest.approx(
        alone[["regret", "ci_low"]].tolist()
    )


def test_intervals_cover_the_true_mean():
    environment, truth = bm.Gaussian(dim=1, rank=1, arms=2, new_tasks=40, rounds=2), 2 * np.sqrt(2) / np.pi
    regret = [simulate(environment, [NAMED["random"]], Rules(), Seeds(0, r))[0].regret.sum() for r in range(1500)]
    _, low, high = mean_interval(np.reshape(regret, (3, 500)))
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


def test_one_repeat_has_no_interval(tiny):
    assert bm.compare(tiny, ["random"], repeats=1).summary()[["ci_low", "ci_high"]].isna().all(axis=None)


@pytest.mark.figures
def test_users_names_stay_text_everywhere(tiny, tmp_path, cli):
    methods = [bm.Method(name, bm.TraceNorm(), bm.Greedy()) for name in NAMES]
    results = bm.run(bm.Study(tiny, methods, repeats=2, sweep={"protocol": ["transfer", "lifelong"]}), out=tmp_path)
    assert sorted(text.get_text() for text in results.plot().legends[0].get_texts()) == sorted(NAMES)

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "report.html").read_text())
    assert set(NAMES) <= set(texts)
    assert [tag for tag, _ in tags].count("script") == 3
    assert all(own[key].startswith("data:") for _, own in tags for key in own.keys() & {"src", "href"})
    assert len(list(tmp_path.glob("*.png"))) == len(list(tmp_path.glob("*.pdf"))) == 9

    for name in ("summary.csv", "curves.csv", "differences.csv"):
        cells = {cell for row in csv.reader((tmp_path / name).read_text().splitlines()) for cell in row}
        assert "'=1+1" in cells
        assert "=1+1" not in cells
    unwrapped = (tmp_path / "summary.tex").read_text().replace(r" \\ ", " ")
    assert r"\_a \$\textbackslash{}frac\$ 5\% \& \textbar{}b\textbar{} {[}red]" in unwrapped
    assert r"\<script\>" in (tmp_path / "summary.md").read_text()

    bm.compare(tiny, methods[2:], repeats=1, out=tmp_path)
    assert not list(tmp_path.glob("sweep*"))
    assert NAMES[2] in cli("report", tmp_path)[1]


def test_a_method_keeps_its_look_and_no_two_look_alike():
    styles = method_styles(["mine", *NAMED, *"abcdefgh"])
    assert styles["hedged"] == method_styles(["hedged"])["hedged"]
    assert len({(style["color"], style["linestyle"]) for style in styles.values()}) == len(styles)


def test_held_out_errors_reach_the_signal_before_and_near_the_noise_after(make_logs):
    logs = make_logs([1] + [20, 60] * 150, 5, rank=1, noise=0.5)
    errors = held_out_errors(logs, {"learned": bm.EmpiricalBayes(), "pooled": bm.Pooled()}, 0, logs.dim)
    before = np.sqrt(pd.Series(logs.reward**2).groupby(logs.task).mean().mean())
    assert errors.to_numpy().ravel() == pytest.approx([before, 0.5 * np.sqrt(1.11), before, before], rel=0.04)


def test_the_finding_names_the_best_its_ties_and_the_gain(tiny):
    twin = bm.Method("twin", bm.EmpiricalBayes(), bm.LinUCB(alpha=0.55))
    results = bm.compare(tiny, ["random", "no-transfer", "empirical-bayes", twin, "oracle"], repeats=6)
    regret, view = results.summary().set_index("method")["regret"], View(results)
    best, tie = regret[["empirical-bayes", "twin"]].sort_values().index
    gap = results.differences(baseline=best).set_index("method").loc["no-transfer"]
    assert view.findings() == [
        f"{best} has the least regret, {regret[best]:.2f} per new task. That is "
        f"{1 - regret[best] / regret['no-transfer']:.0%} below the strongest baseline, no-transfer: less by "
        f"{gap['difference']:.2f} (95% interval {gap['ci_low']:.2f} to {gap['ci_high']:.2f}). {tie} ties for best."
    ]
    assert readable(view)["method"].tolist() == regret.sort_values().index.tolist()
    assert [line.split()[0] for line in to_latex(view).splitlines() if "textbf" in line] == [best, tie]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")
def test_the_latex_table_compiles(tiny, tmp_path):
    methods = ["random", *(bm.Method(name, None, bm.LinUCB()) for name in (*NAMES, "λ ≤ Σ", "a long name " * 5))]
    results = bm.run(bm.Study(tiny, methods, repeats=2, sweep={"tail_std": [0, 0.1, 0.123456789012345], "dim": [3, 4]}))
    table = to_latex(View(results, labels={"random": r"$\varepsilon_0 = 1$ & co_"}))
    assert r"$\varepsilon_0 = 1$ \& co\_" in table
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, capture_output=True, check=True)
    assert b"Overfull" not in done.stdout


@pytest.mark.figures
def test_report_chooses_methods_labels_a_baseline_and_a_size(tiny, cli, tmp_path):
    bm.compare(tiny, ["random", "pooled"], repeats=2, out="r")
    assert "not valid mathematics" in cli("report", "r", "--label", r"pooled=$\frak{$")[2]
    out = cli(
        "report",
        "r",
        "--methods",
        "pooled",
        "--label",
        r"pooled=$\bar w$",
        "--baseline",
        "pooled",
        "--figure-size",
        "4x2.5",
    )[1]
    assert r"$\bar w$ has a regret of" in out
    assert "This leaves out random, which also ran and may be better." in out
    assert "random" not in (tmp_path / "r/summary.csv").read_text()
    assert imread(tmp_path / "r/regret.png").shape[:2] == (500, 800)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/a b/x.csv", "x.csv"),
        (r"C:\Users\ann\p.py:Mine", "p.py:Mine"),
        ("--data=../../up/x.csv", "--data=x.csv"),
        ('data = "/home/a b/x.csv" # 1/2', 'data = "x.csv" # 1/2'),
        ("/home/ann/x.csv: row 3 of ~/own/y.csv", "x.csv: row 3 of y.csv"),
        ("examples/p.py at tcp://host/a, </b>", "examples/p.py at tcp://host/a, </b>"),
    ],
)
def test_local_folders_are_left_out(text, shown):
    assert without_folders(text) == shown


def test_few_repeats_make_no_tie(tiny):
    twin = bm.Method("twin", None, bm.Uniform())
    view = View(bm.compare(tiny, ["random", twin], repeats=2))
    assert "too few repeats to tell it from" in view.findings()[0]
    assert "--repeats 10" in view.findings()[0]
    assert view.rankings[0].ties == []


def test_a_lifelong_run_tells_how_regret_falls(tiny):
    results = bm.compare(replace(tiny, new_tasks=30), ["hedged"], protocol="lifelong", repeats=1)
    regret = results.tasks()["regret"]
    wanted = f"falls from {regret[:3].mean():.2f} for the first 3 to arrive to {regret[-3:].mean():.2f} for the last."
    assert View(results).findings()[0].endswith(wanted)


def test_files_of_one_name_stay_apart_and_other_letters_are_marked_for_excel(tmp_path, rng):
    paths = [tmp_path / folder / "logs.csv" for folder in ("north", "süd")]
    for path in paths:
        path.parent.mkdir()
        pd.DataFrame({"u": np.arange(200) // 10, "x": rng.random(200), "y": rng.random(200)}).to_csv(path, index=False)
    table = bm.Table(paths[0], task="u", reward="y")
    bm.run(bm.Study(table, ["random"], repeats=1, sweep={"data": list(map(str, paths))}), out=tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/summary.csv")["data"].tolist() == ["north/logs.csv", "süd/logs.csv"]
    assert (tmp_path / "out/summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def shown_recipe(folder, title):
    page = BeautifulSoup((folder / "report.html").read_text("utf-8"), "html.parser")
    return page.find("h3", string=title).find_next("pre").text


def test_the_pages_study_file_and_program_reproduce_the_run(tmp_path, monkeypatch, rng):
    for folder in ("data", "work/own"):
        (tmp_path / folder).mkdir(parents=True)
    frame = pd.DataFrame({"u": np.arange(200) // 10, "x": rng.random(200), "y": rng.random(200)})
    frame.to_csv(tmp_path / "data/a.csv", index=False)
    frame[::-1].to_csv(tmp_path / "work/own/b.csv", index=False)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(tmp_path / "work")
    Path("recipe_parts.py").write_text("import banditmeta as bm\nclass Mine(bm.LinUCB): ...")
    Path("s.toml").write_text(
        f"""repeats = 1
        methods = ["ada-ts", {{name = "mine", policy = {{kind = "recipe_parts.py:Mine", alpha = 2}}}}]
        measures = ["simple-regret"]
        tune = {{"ada-ts.policy.scale" = [0, 1]}}
        environment = {{kind = "table", data = "../data/a.csv", task = "u", reward = "y", rounds = 3}}
        sweep = {{data = ["../data/a.csv", "{Path("own/b.csv").resolve().as_posix()}"]}}"""
    )
    columns = ["method", "regret", "simple-regret"]
    wanted = bm.run("s.toml", out="first").summary()[columns]
    Path("again.toml").write_text(shown_recipe(Path("first"), "Study file"))
    assert bm.run("again.toml").summary()[columns].equals(wanted)

    bm.run(bm.Study.load("s.toml"), out="second")
    program = shown_recipe(Path("second"), "In Python")
    assert tmp_path.name not in program
    exec(program, names := {})
    assert names["results"].summary()[columns].equals(wanted)
