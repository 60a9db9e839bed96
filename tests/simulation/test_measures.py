from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.simulation.seeds import Seeds

WORLD = bm.Gaussian(dim=4, rank=2, arms=4, arm_law="independent", new_tasks=12, rounds=10)
BOTH = ["simple-regret", "weight-error"]


class FirstArm:
    def start(self, prior, rng=None):
        return self

    def choose(self, arms):
        return 0

    def update(self, features, reward):
        pass


def last(record):
    return record.regrets[-1]


@pytest.mark.parametrize("protocol", ["transfer", "interleaved"])
def test_both_are_what_a_plain_loop_gives_and_change_no_regret(protocol):
    options = {"protocol": protocol, "repeats": 1, "progress": False}
    method = bm.Method("mine", None, bm.LinTS())
    results = bm.compare(WORLD, [method], measures=BOTH, traces=True, **options)
    truth = WORLD.sample(Seeds(0, 0).rng("world")).episode(Seeds(0, 0).rng("episode")).weights
    for (_, rows), w, (_, found) in zip(
        results.plays().groupby("task"), truth, results.tasks().iterrows(), strict=True
    ):
        X, y = np.eye(4)[rows["choice"]], rows["reward"].to_numpy()
        before, after = (np.linalg.solve(X[:n].T @ X[:n] + 4 * np.eye(4), y[:n] @ X[:n]) for n in (9, 10))
        assert found["weight-error"] == pytest.approx(np.linalg.norm(after - w))
        assert np.isclose(found["simple-regret"], w.max() - w[np.isclose(before, before.max())]).any()
    assert results.summary()["regret"].item() == bm.compare(WORLD, [method], **options).summary()["regret"].item()


@pytest.mark.parametrize("protocol", ["concurrent", "lifelong"])
def test_published_algorithms_have_estimates(protocol):
    world = bm.Gaussian(dim=4, rank=2, new_tasks=8, rounds=40)
    blind = bm.Method("blind", None, bm.Uniform(learns=False))
    summary = bm.compare(world, [blind, "published"], protocol=protocol, repeats=1, measures=BOTH).summary()
    assert (summary[BOTH][1:] < 0.6 * summary[BOTH].iloc[0]).all(axis=None)


def test_what_is_not_known_is_empty_and_noted(make_logs):
    methods = ["pooled", bm.Method("mine", None, FirstArm())]
    results = bm.compare(bm.Table(make_logs([30] * 20, 3)), methods, repeats=2, measures=[*BOTH, last])
    tasks = results.tasks()
    assert tasks["weight-error"].isna().all()
    assert tasks["simple-regret"].equals(tasks["last"])
    assert "every method: weight-error is not known in some or all tasks" in results.notes
    assert any(note.startswith("mine: it gives no estimate") for note in results.notes)


@pytest.mark.figures
def test_they_reach_the_tables_the_figures_and_the_page(cli):
    Path("mine.py").write_text("def best(record):\n    return record.rewards.max()\n")
    command = "compare", "--dim", 4, "--new-tasks", 6, "--rounds", 5, "--methods", "random,oracle", "--repeats", 2
    command += "--protocol", "lifelong", "--out", "found", "--measures"
    status, out, _ = cli(*command, "weight-error,mine.py:best")
    assert status == 0
    results = bm.load_results("found")
    by_repeat = results.tasks().groupby(["method", "repeat"], sort=False)["best"].mean()
    summary = pd.read_csv("found/summary.csv")
    assert summary["best"].tolist() == pytest.approx(by_repeat.groupby("method", sort=False).mean().tolist())
    assert (summary["best_ci_low"] < summary["best"]).all()
    gap = results.differences(baseline="random", measure="best")["difference"].item()
    assert gap == pytest.approx((by_repeat["oracle"] - by_repeat["random"]).mean())
    for text in (
        out,
        *(Path("found", name).read_text("utf-8") for name in ("summary.md", "summary.tex", "report.html")),
    ):
        assert format(summary["weight-error"][1], "#.3g") in text
    assert {"measure-2.pdf", "measure-2-arrival.png"} <= {path.name for path in Path("found").iterdir()}


def test_a_study_file_names_them_and_a_changed_function_runs_again(tmp_path):
    (tmp_path / "study.toml").write_text(
        'methods = ["random"]\nrepeats = 1\nmeasures = {mine = "mine.py:f"}\nenvironment = {dim = 3, new_tasks = 2}'
    )
    for value in (1, 2):
        (tmp_path / "mine.py").write_text(f"def f(record):\n    return {value}\n")
        assert bm.run(tmp_path / "study.toml", out=tmp_path / "out").summary()["mine"].item() == value


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ("simple-regret", "measures must be a list"),
        (["simple_regret"], "did you mean 'simple-regret'"),
        ([3], "give a name, or a function"),
        ([last, last], "two measures are named 'last'"),
        ({"reward": last}, "have a column 'reward' already"),
        ([lambda record: record.rewards], "must return one finite number"),
        ([lambda record: 1 / 0], r"test_measures.py, line \d+\): ZeroDivisionError"),
    ],
)
def test_bad_measures_are_named(measures, message):
    with pytest.raises(ValueError, match=message):
        bm.compare(WORLD, ["random"], repeats=1, measures=measures)


@pytest.mark.parametrize("protocol", ["transfer", "interleaved"])
def test_uniform_play_is_scored_on_its_posterior(protocol):
    def simple_regret(policy):
        world, methods = bm.Gaussian(dim=6, new_tasks=200), [bm.Method("mine", bm.Oracle(), policy)]
        return bm.compare(world, methods, protocol=protocol, repeats=1, measures=BOTH).summary()["simple-regret"].item()

    assert max(simple_regret(bm.Uniform()), simple_regret(bm.EpsilonGreedy(1.0))) < 0.04
    assert simple_regret(bm.Uniform(learns=False)) > 1


def test_the_arm_believed_best_follows_curves_that_the_weights_lack():
    world = bm.Gaussian(dim=4, rank=1, link="square", new_tasks=50)
    methods = [bm.Method("mine", bm.Oracle(), bm.Uniform())]
    assert bm.compare(world, methods, repeats=1, measures=["simple-regret"]).summary()["simple-regret"].item() < 0.05
