import numpy as np
import pytest
from scipy.stats import t, ttest_1samp

import banditmeta as bm
from banditmeta.report.charts import charts_of
from banditmeta.report.view import View
from banditmeta.simulation.intervals import contributions, mean_interval, shared_variance


def interval(ids, values):
    return mean_interval(np.mean(values, axis=1), shared_variance(list(map(contributions, ids, values))))[1:]


def test_the_same_users_in_every_repeat_give_the_interval_over_users(rng):
    values = rng.standard_normal(30)
    assert interval([range(30)] * 4, [values] * 4) == pytest.approx(ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize("ids", [[None] * 4, np.arange(120).reshape(4, 30).tolist()])
def test_other_users_in_every_repeat_give_the_interval_over_repeats(rng, ids):
    values = rng.standard_normal((4, 30))
    assert interval(ids, values) == pytest.approx(ttest_1samp(values.mean(axis=1), 0).confidence_interval())


@pytest.mark.parametrize("players", [20, 100])
def test_it_covers_the_populations_mean(rng, players):
    covered = 0
    for _ in range(400):
        users, ids = rng.standard_normal(100), [rng.permutation(100)[:players] for _ in range(5)]
        low, high = interval(ids, users[ids] + rng.normal(0, 0.5, (5, players)) + rng.normal(0, 0.05, (5, 1)))
        covered += low < 0 < high
    assert 0.92 < covered / 400 < 0.99


def test_a_split_by_time_has_the_users_width_in_tables_curves_charts_and_stored_results(shop, tmp_path):
    rows = shop[0].sort_values("user").assign(t=lambda frame: np.arange(len(frame)))
    table = bm.Table(bm.TaskLogs.from_frame(rows, task="user", item="item", time="t"), split="time", rounds=60)
    bm.compare(table, ["popularity", "random"], repeats=3, out=tmp_path, progress=False)
    results = bm.load_results(tmp_path)
    regrets = results.tasks().query("method == 'popularity' and repeat == 0")["regret"]
    row = results.summary().iloc[0]
    assert row["ci_high"] - row["regret"] == pytest.approx(t.ppf(0.975, len(regrets) - 1) * regrets.sem(), rel=0.1)
    curve = results.curves().query("method == 'popularity'")
    assert (curve["ci_high"] > curve["regret"]).all()
    assert curve["ci_high"].iloc[-1] == pytest.approx(row["ci_high"])
    charts = {chart.file: chart.panels[""] for chart in charts_of(View(results))}
    assert charts["regret"]["popularity"].high[-1] == pytest.approx(row["ci_high"])
    assert charts["gaps"]["random"].high[-1] == pytest.approx(results.differences()["ci_high"].item())
    assert "over repeats and users" in (tmp_path / "report.html").read_text("utf-8")
