"""Period effects, items' levels that wander, and the check that looks forward."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.data.splits import forward_split
from banditmeta.learners.items import periods
from banditmeta.learners.levels.filter import Evidence, updated_levels
from banditmeta.learners.settings import Settings
from banditmeta.model.levels import ItemLevels, Wandering

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def logs_of(frame, **options):
    roles = {"task": "user", "item": "item", "reward": "y", "time": "day"}
    return bm.TaskLogs.from_frame(frame, **{role: name for role, name in roles.items() if name in frame}, **options)


def agent_of(prior):
    return bm.BayesGreedy().start(prior, rng=0)


def wandering(rng, step, *, clicks=False, users=1200):
    levels = np.cumsum(rng.normal(0, step, (60, 20)), axis=0) + rng.normal(0, 0.3, 20)
    user = np.repeat(np.arange(users), 8)
    day, item = rng.integers(60, size=users)[user], rng.integers(20, size=len(user))
    eta = levels[day, item] + rng.normal(0, 0.3, users)[user]
    y = 1.0 * (rng.logistic(size=len(eta)) < eta) if clicks else rng.normal(eta, 1)
    return pd.DataFrame({"user": user, "item": item, "day": day, "y": y}), levels[-1]


def fashions(rng, users=300):
    day = rng.integers(100, size=5 * users)
    item = rng.integers(10, size=len(day)) + 10 * (day >= 80)
    return pd.DataFrame({"user": np.arange(len(day)) // 5, "item": item, "day": day})


def test_period_effects_are_those_of_a_dense_two_way_ridge_regression(rng, monkeypatch):
    item, period, precision = rng.integers(6, size=200), rng.integers(4, size=200), rng.uniform(0.5, 2, 200)
    z = rng.normal(item + 2 * period, 1)
    X = np.column_stack([np.eye(6)[item], np.eye(4)[period]])
    gram, prior = X.T * precision @ X, rng.uniform(0.1, 1, 6)
    schur = gram[6:, 6:] - gram[6:, :6] @ np.linalg.solve(gram[:6, :6] + np.diag(prior), gram[:6, 6:])
    monkeypatch.setattr(periods, "VARIANCES", np.array([3 * np.linalg.eigvalsh(schur)[-1]]))
    wanted = np.linalg.solve(gram + np.diag([*prior, *[1 / 3] * 4]), X.T @ (precision * z))[6:]
    assert periods.period_effects(item, period, precision, precision * z, prior, Settings()) == pytest.approx(wanted)


@pytest.mark.parametrize("n_items", [2, 40])
@pytest.mark.parametrize("clicks", [True, False])
def test_an_item_that_is_worse_on_every_day_is_not_helped_by_the_good_days(n_items, clicks, rng):
    day = rng.integers(10, size=20_000)
    is_worse = rng.random(len(day)) < 0.05 + 0.1 * day
    mean = 0.15 + 0.04 * day - 0.06 * is_worse
    y = 1.0 * (rng.random(len(day)) < mean) if clicks else rng.normal(mean, 0.3)
    frame = pd.DataFrame({"item": 2 * rng.integers(n_items // 2, size=len(day)) + is_worse, "day": day, "y": y})
    assert frame["y"][is_worse].mean() > frame["y"][~is_worse].mean() + 0.03
    updated = bm.Auto().fit(logs_of(frame[day < 3]))
    for today in range(3, 10):
        updated = updated.updated(logs_of(frame[day == today]))
    for prior in (bm.Auto().fit(logs_of(frame)), bm.ItemMean().fit(logs_of(frame)), updated):
        better, worse = agent_of(prior).predict(np.arange(n_items)).reshape(-1, 2).mean(axis=0)
        assert 0.02 < better - worse < 0.09


def test_the_filter_is_a_plain_discounted_sum_however_rows_come(rng):
    items, times, precision, z = rng.integers(3, size=50), rng.uniform(0, 9, 50), rng.random(50), rng.normal(size=50)
    fitted, zeros, scores = np.array([4.0, 1, 0, 0]), np.zeros((1, 4)), np.zeros((1, 1))
    wandering = Wandering(np.array([3.0]), np.array([0.5]), zeros, zeros, scores, scores, 0.0, 9.0, False, (0, 0))
    levels = replace(ItemLevels.unmoved(fitted, 2.0, 1.0), wandering=wandering)
    for lot in np.split(np.arange(50), [7, 30]):
        rows = Evidence(items[lot], times[lot], precision[lot], precision[lot] * z[lot])
        levels = updated_levels(levels, rows, Settings())
    for item in range(3):
        weight = precision * (items == item)
        b = weight @ z / (weight.sum() + fitted[item] + 1 / 2)
        weight *= 0.5 ** ((times.max() - times) / 3)
        assert levels.means[item] == pytest.approx(b + weight @ (z - b) / (weight.sum() + 1 / 0.5))


@pytest.mark.parametrize("clicks", [False, True])
def test_agents_play_the_latest_levels_after_a_fit_and_after_daily_updates(clicks, rng, tmp_path):
    frame, latest = wandering(rng, 0.2, clicks=clicks)
    fitted, never = (bm.Auto(half_life=given).fit(logs_of(frame)) for given in (None, np.inf))
    bm.Auto().fit(logs_of(frame[frame["day"] < 46])).save(tmp_path / "prior.json")
    updated = bm.Prior.load(tmp_path / "prior.json")
    for day in range(46, 60):
        updated = updated.updated(logs_of(frame[frame["day"] == day]))
    misses = [1 - np.corrcoef(agent_of(p).predict(np.arange(20)), latest)[0, 1] for p in (fitted, updated, never)]
    assert max(misses[:2]) < 0.6 * misses[2]
    assert (1 < fitted.half_life < 20, never.half_life) == (True, np.inf)


@pytest.mark.parametrize("seed", range(3))
def test_where_nothing_changes_times_change_nothing(seed):
    rng = np.random.default_rng(seed)
    still = fashions(rng).assign(day=lambda rows: rng.permutation(rows["day"]))
    for frame in (wandering(rng, 0, users=400)[0], still):
        with_times, without = (bm.Auto().fit(logs_of(rows)) for rows in (frame, frame.drop(columns="day")))
        assert with_times.half_life == np.inf
        assert agent_of(with_times).predict(range(20)) == pytest.approx(agent_of(without).predict(range(20)), abs=0.01)


def test_what_no_longer_sells_is_not_recommended(rng):
    frame = fashions(rng)
    dated = frame.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"], "D"))
    priors = [bm.Auto().fit(logs_of(frame)), bm.Auto(half_life=timedelta(days=5)).fit(logs_of(dated))]
    priors.append(
        bm.Auto(half_life=5).fit(logs_of(frame[frame["day"] < 80])).updated(logs_of(frame[frame["day"] >= 80]))
    )
    assert [min(agent_of(prior).recommend(10)) for prior in priors] == [10] * 3
    assert priors[1].half_life == 5
    assert max(agent_of(bm.Auto(half_life=np.inf).fit(logs_of(frame))).recommend(10)) == 9
    with pytest.raises(ValueError, match="times were dates, and these are numbers"):
        priors[1].updated(logs_of(frame.assign(user=-1)))


def test_a_half_life_that_cannot_be_used_is_refused(rng):
    frame = fashions(rng, 20)
    with pytest.raises(ValueError, match=r"needs item ids .* and times"):
        bm.Auto(half_life=3).fit(logs_of(frame.drop(columns="day")))
    with pytest.raises(ValueError, match="plain numbers"):
        bm.Auto(half_life=timedelta(days=3)).fit(logs_of(frame))
    for wrong in (0, -1, np.nan, "7", timedelta(0)):
        with pytest.raises(ValueError, match="half_life must"):
            bm.Auto(half_life=wrong)


def test_the_check_learns_before_a_cut_and_scores_other_tasks_after_it(rng, cli, tmp_path):
    frame = fashions(rng).assign(item=lambda rows: rows["item"] % 10 + 10 * (rows["day"] >= 65))
    past, new = forward_split(logs_of(frame), 0)
    assert past.time.max() < new.time.min()
    assert not set(past.task_ids) & set(new.task_ids)
    frame.to_csv("sales.csv", index=False)
    printed = cli("fit", "sales.csv", "--task", "user", "--item", "item", "--time", "day")[1]
    recall = {" ".join(row[1:-4]): float(row[-3]) for row in map(str.split, printed.splitlines()) if row[:1] == ["0"]}
    assert recall["auto"] == recall["recent popularity"] == 1
    assert recall["popularity"] < 0.2
    assert "they wander, with a half-life of" in printed
    cli("fit", "sales.csv", "--task", "user", "--item", "item", "--time", "day", "--half-life", "inf")
    assert bm.Prior.load("prior.json").half_life == np.inf
