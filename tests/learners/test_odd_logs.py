"""Logs and requests on which a fit once gave a wrong answer."""

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.data.outliers import missing_value_codes, outliers

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def agent_of(rows, **options):
    named = {"item": "item"} if "item" in rows else {}
    return bm.BayesGreedy().start(
        bm.Auto().fit(bm.TaskLogs.from_frame(rows, task="user", reward="y", **named | options))
    )


def shown(rng, users, items, each):
    return pd.DataFrame({"user": np.arange(users * each) // each, "item": rng.integers(items, size=users * each)})


def test_an_unknown_profile_is_integrated_out(rng, tmp_path):
    profiles = pd.DataFrame({"user": range(400), "age": rng.normal(size=400), "shop": rng.choice(["a", "b"], 400)})
    slope = profiles["age"] + 2 * (profiles["shop"] == "a") + rng.normal(0, 0.3, 400)
    rows = pd.DataFrame({"user": np.arange(4000) // 10, "x": rng.normal(size=4000)})
    rows["y"] = slope.to_numpy()[rows["user"]] * rows["x"] + rng.normal(0, 0.5, 4000)
    prior = agent_of(rows, profiles=profiles).prior
    variances = {
        None: 2.09,
        (("age", 0),): 1.09,
        (("age", 0), ("shop", "new")): 1.09,
        (("age", 0), ("shop", "a")): 0.09,
    }
    for fields, variance in variances.items():
        bm.BayesGreedy().start(prior, profile=fields and dict(fields)).save(tmp_path / "agent.json")
        deviation = np.diff(bm.load_agent(tmp_path / "agent.json").interval([{"x": 1.0}], 0.6827)).item() / 2
        assert deviation == pytest.approx(variance**0.5, rel=0.15)


@pytest.mark.parametrize("code", [-999, -9, 99, 9999])
def test_codes_among_stars_are_left_out(code, rng):
    rows = shown(rng, 100, 10, 10)
    rows["y"] = np.round(rng.normal(2 + rows["item"] / 4, 1)).clip(1, 5)
    coded = rng.random(1000) < 0.015
    with pytest.warns(bm.DataWarning, match=f"such as {code} are far off"):
        found = agent_of(rows.assign(y=rows["y"].mask(coded, code)))
    assert found.predict(range(10)) == pytest.approx(agent_of(rows[~coded]).predict(range(10)))


def test_skewed_rewards_and_rare_flags_are_not_outliers(rng):
    for values in (
        rng.lognormal(0, 1, 5000),
        rng.poisson(3, 5000),
        rng.random(5000) < 0.001,
        rng.integers(-2, 3, 5000),
    ):
        assert not outliers(1.0 * values).any()
        assert not missing_value_codes(1.0 * values).any()


@pytest.mark.parametrize("learner", [bm.Auto(), bm.EmpiricalBayes(), bm.Pooled()], ids=repr)
def test_one_wild_feature_leaves_its_weight_alone(learner, rng):
    x = rng.normal(size=1500)
    logs = bm.TaskLogs(np.arange(1500) // 15, np.append(99999, x[1:])[:, None], x + rng.normal(0, 0.5, 1500))
    with pytest.warns(bm.DataWarning, match="feature 0 is an outlier there: 99999"):
        assert learner.fit(logs).mean == pytest.approx([1], abs=0.05)


def test_rare_revenue_is_never_below_zero(rng):
    rows = shown(rng, 150, 50, 20).assign(y=0.0)
    rows.loc[rng.choice(3000, 5, replace=False), "y"] = [20, 35, 12.5, 80, 45]
    agent = agent_of(rows)
    agent.update([0], [40.0])
    assert agent.interval(range(50)).min() >= 0


def test_amounts_of_one_short_task_keep_their_size(rng):
    arms = pd.DataFrame(rng.normal(size=(1000, 4)), columns=list("abcd"))
    agent = agent_of(arms[:15].assign(user=0, y=[0, 0, 30, 0, 0, 0, 12.5, 0, 0, 150, 0, 0, 8, 0, 0]))
    predicted, (low, high) = agent.predict(arms), agent.interval(arms).T
    assert ((low < predicted) & (predicted < high) & (predicted < 150)).all()


@pytest.mark.parametrize("seed", range(3))
def test_one_item_is_its_mean(seed):
    rng = np.random.default_rng(seed)
    rows = shown(rng, 60, 1, 15).assign(y=rng.normal(2, 1, 900))
    assert agent_of(rows).predict([0]) == pytest.approx(rows["y"].mean(), abs=0.02)


@pytest.mark.parametrize(
    "option", [{"components": 2}, {"drift": 0.1}, {"likelihood": "count"}, {"representation": "network"}]
)
def test_implicit_feedback_refuses_options_that_it_cannot_honour(option, shop):
    logs = bm.TaskLogs.from_frame(shop[0][:300], task="user", item="item")
    with pytest.raises(ValueError, match=f"leave {next(iter(option))} out"):
        bm.Auto(**option).fit(logs)


def test_the_seed_reaches_the_item_vectors(make_ratings, with_ids):
    logs = with_ids(make_ratings(users=60)[0])
    first, again, other = (bm.EmpiricalBayes(seed=seed).fit(logs).schema.items.vectors for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert np.array_equal(first, logs.schema.items.vectors)
    assert not np.array_equal(first, other)


def test_a_prior_of_implicit_feedback_counts_the_real_rows(shop_logs, shop_prior):
    assert shop_prior.seen[:2] == (shop_logs.n_tasks, shop_logs.n_rows)


@pytest.mark.parametrize("learner", [bm.EigenWeighting(), bm.TraceNorm(), bm.GroupLasso(), bm.Pooled()], ids=repr)
def test_a_prior_says_what_it_was_fitted_on(learner, make_logs):
    assert learner.fit(make_logs([15] * 40, 4)).seen[:2] == (40, 600)


@pytest.mark.parametrize(("tasks", "doubt"), [(10, 0.05), (50, 0.02), (500, 0.005)])
def test_hedged_doubts_a_prior_of_many_tasks_less(tasks, doubt, make_logs, tmp_path):
    bm.EmpiricalBayes().fit(make_logs([8] * tasks, 3)).save(tmp_path / "prior.json")
    assert bm.Hedged().start(bm.Prior.load(tmp_path / "prior.json")).belief.chances[-1] == pytest.approx(doubt)
