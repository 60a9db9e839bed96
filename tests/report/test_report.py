import csv
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy import stats
from statsmodels.stats.multitest import multipletests

import banditmeta as bm
from banditmeta.evaluation.held_out import held_out_errors
from banditmeta.report.findings import findings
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


def test_p_values_match_scipy_and_are_corrected_over_the_whole_sweep(tiny):
    study = bm.Study(tiny, ["moments", "pooled", "no-transfer"], repeats=5, sweep={"noise": [0.5, 3]})
    results = bm.run(study)
    totals = results.tasks().pivot_table("regret", "repeat", ["noise", "method"])
    found = results.differences()
    raw = [
        stats.ttest_rel(totals[r.noise, r.method], totals[r.noise, "no-transfer"]).pvalue for r in found.itertuples()
    ]
    assert found["p_value"].tolist() == pytest.approx(raw)
    assert found["p_adjusted"].tolist() == pytest.approx(multipletests(raw, method="holm")[1])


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
    assert r"\_a \$\textbackslash{}frac\$ 5\% \& $|$b$|$ {[}red]" in unwrapped
    assert r"\<script\>" in (tmp_path / "summary.md").read_text()

    bm.compare(tiny, methods[2:], repeats=1, out=tmp_path)
    assert not list(tmp_path.glob("sweep*"))
    assert NAMES[2] in cli("report", tmp_path)[1]


def test_a_method_keeps_its_look_and_no_two_look_alike_in_grey():
    styles = method_styles(["mine", *NAMED, *"abcdefgh"])
    assert styles["hedged"] == method_styles(["hedged"])["hedged"]
    assert len({(style["linestyle"], style["marker"]) for style in styles.values()}) == len(styles)


def test_held_out_errors_reach_the_signal_before_and_near_the_noise_after(make_logs):
    logs = make_logs([1] + [20, 60] * 150, 5, rank=1, noise=0.5)
    errors = held_out_errors(logs, {"learned": bm.EmpiricalBayes(), "pooled": bm.Pooled()}, 0, logs.dim)
    before = np.sqrt(pd.Series(logs.reward**2).groupby(logs.task).mean().mean())
    assert errors.to_numpy().ravel() == pytest.approx([before, 0.5 * np.sqrt(1.11), before, before], rel=0.04)


def test_the_finding_names_the_best_the_runner_up_and_the_baseline(tiny):
    twin = bm.Method("twin", bm.EmpiricalBayes(), bm.LinUCB())
    results = bm.compare(tiny, ["random", "no-transfer", "empirical-bayes", twin, "oracle"], repeats=6)
    regret, view = results.summary().set_index("method")["regret"], View(results)
    best, tie = "empirical-bayes", "twin"
    gap = results.differences(baseline=best).set_index("method").loc["no-transfer"]
    assert findings(view) == [
        f"Apart from oracle †, which is told the truth, {best} has the least regret, {regret[best]:.2f} "
        "per new task. That is 0.0% below the runner-up, twin: less by 0.00 (95% interval 0.00 to 0.00). It is "
        f"{1 - regret[best] / regret['no-transfer']:.0%} below the strongest baseline, no-transfer: less by "
        f"{gap['difference']:.2f} (95% interval {gap['ci_low']:.2f} to {gap['ci_high']:.2f}). twin is level with it, "
        "to within 5%. † marks a method that was told beforehand what others must learn."
    ]
    assert readable(view)["method"].str.removesuffix(" †").tolist() == regret.sort_values(kind="stable").index.tolist()
    assert [line.split()[0] for line in to_latex(view).splitlines() if "textbf{" in line] == [best, tie]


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


def test_a_lifelong_run_tells_how_regret_falls(tiny):
    results = bm.compare(replace(tiny, new_tasks=30), ["hedged"], protocol="lifelong", repeats=1)
    regret = results.tasks()["regret"]
    first, last = regret[:3].mean(), regret[-3:].mean()
    wanted = f"falls from a mean of {first:.2f} for the first 3 to arrive to {last:.2f} for the last 3."
    assert findings(View(results))[0].endswith(wanted)


def test_files_of_one_name_stay_apart_and_other_letters_are_marked_for_excel(tmp_path, rng):
    paths = [tmp_path / folder / "logs.csv" for folder in ("north", "süd")]
    for path in paths:
        path.parent.mkdir()
        pd.DataFrame({"u": np.arange(200) // 10, "x": rng.random(200), "y": rng.random(200)}).to_csv(path, index=False)
    table = bm.Table(paths[0], task="u", reward="y")
    bm.run(bm.Study(table, ["random"], repeats=1, sweep={"data": list(map(str, paths))}), out=tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/summary.csv")["data"].tolist() == ["north/logs.csv", "süd/logs.csv"]
    assert (tmp_path / "out/summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.figures
def test_a_told_method_is_marked_wherever_it_stands(tiny, tmp_path):
    results = bm.compare(tiny, ["ada-ts", "random"], protocol="lifelong", repeats=2, out=tmp_path)
    (finding,) = findings(View(results))
    assert finding.startswith("ada-ts † has the least regret")
    assert "Of those that were told nothing, random is best" in finding
    assert "ada-ts †" in [text.get_text() for text in results.plot().legends[0].get_texts()]
    assert "ada-ts †" in (tmp_path / "summary.md").read_text("utf-8")
    assert r"ada-ts $\dagger$" in (tmp_path / "summary.tex").read_text()
    assert pd.read_csv(tmp_path / "summary.csv")["told"].notna().tolist() == [True, False]


def test_after_a_cut_a_task_learns_from_its_first_rows_alone(rng):
    """Only a task's first ten rows are alike, so they teach nothing of the others unless the rows are shuffled."""
    user, step = np.divmod(np.arange(4000), 20)
    y = rng.normal(size=(200, 2))[user, step // 10] + rng.normal(0, 0.1, 4000)
    frame = pd.DataFrame({"user": user, "at": np.arange(4000), "x": rng.normal(size=4000), "y": y})
    logs = bm.TaskLogs.from_frame(frame, task="user", reward="y", time="at")
    errors = held_out_errors(logs, {"learned": bm.EmpiricalBayes()}, 0, logs.dim)
    assert errors.attrs["is_after_a_cut"] and errors["after"].item() > errors["before"].item()
