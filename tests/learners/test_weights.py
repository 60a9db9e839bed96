"""Rows with weights, and totals of trials."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import banditmeta as bm

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def logs_of(frame, **options):
    roles = {"task": "user", "item": "item", "reward": "y", "weight": "w", "trials": "n"}
    return bm.TaskLogs.from_frame(frame, **{role: name for role, name in roles.items() if name in frame}, **options)


def predictions(prior, n_items):
    return bm.BayesGreedy().start(prior).predict(np.arange(n_items))


def totals(rng, n_items, most, rows=60):
    item, n = np.arange(rows) % n_items, rng.integers(most // 2, most, rows)
    return pd.DataFrame({"item": item, "n": n, "y": rng.binomial(n, np.linspace(0.02, 0.2, n_items)[item])})


@pytest.mark.parametrize("with_users", [False, True])
def test_successes_in_trials_give_the_prior_of_rows_of_0_and_1(with_users, rng):
    frame = totals(rng, 5, 30)
    frame = frame.assign(user=np.arange(60) // 3) if with_users else frame
    rows = frame.loc[frame.index.repeat(frame["n"])].drop(columns="n")
    rows["y"] = 1.0 * (rows.groupby(level=0).cumcount() < rows["y"])
    short, long = (bm.Auto().fit(logs_of(table.sample(frac=1, random_state=0))) for table in (frame, rows))
    assert short.mean == pytest.approx(long.mean)
    assert short.covariance == pytest.approx(long.covariance)


@pytest.mark.parametrize("n_items", [4, 40])
def test_millions_of_trials_take_few_rows_and_give_their_rates(n_items, rng):
    frame = totals(rng, n_items, 10**7, rows=200)
    logs = logs_of(frame)
    assert logs.n_rows < 110_000
    assert (logs.weight @ logs.reward, logs.weight.sum()) == (frame["y"].sum(), frame["n"].sum())
    assert predictions(bm.Auto().fit(logs), n_items) == pytest.approx(np.linspace(0.02, 0.2, n_items), abs=0.003)


def test_weighted_clicks_agree_with_a_weighted_logistic_regression(rng):
    frame = pd.DataFrame({"x": rng.standard_normal(40_000)})
    frame["y"] = 1.0 * (rng.logistic(size=40_000) < frame["x"] - 3)
    frame = frame[(frame["y"] == 1) | (rng.random(40_000) < 0.1)].assign(w=lambda rows: 10 - 9 * rows["y"])
    X = sm.add_constant(frame["x"])
    wanted = sm.GLM(frame["y"], X, sm.families.Binomial(), freq_weights=frame["w"]).fit().predict(X[:50])
    agent = bm.BayesGreedy().start(bm.Auto().fit(logs_of(frame)))
    assert agent.predict(frame[:50]) == pytest.approx(wanted.to_numpy(), rel=0.06, abs=0.001)


@pytest.mark.parametrize("learner", [bm.Auto(), bm.ItemMean(), bm.Pooled(), bm.TraceNorm(centre=True)], ids=repr)
def test_no_weight_is_no_row_a_faint_one_nearly_so_and_their_unit_is_free(learner, make_ratings):
    frame = make_ratings(users=100, films=20, each=12)[0].set_axis(["user", "item", "y"], axis=1)
    frame["item"] -= 100
    others = frame.assign(user=frame["user"] + 1000, y=6 - frame["y"])
    plain = predictions(learner.fit(logs_of(frame)), 20)
    for weight, tolerance in ((0, 1e-9), (1e-3, 0.1)):
        both = pd.concat([frame.assign(w=7.0), others.assign(w=weight)])
        assert predictions(learner.fit(logs_of(both)), 20) == pytest.approx(plain, abs=tolerance)


def test_an_update_weighs_rows_as_the_fit_did(rng):
    prior = bm.Auto().fit(logs_of(totals(rng, 4, 50)))
    after = prior.updated(logs_of(pd.DataFrame({"item": [0, 9], "n": [10**6] * 2, "y": [50_000, 300_000]})))
    assert bm.BayesGreedy().start(after).predict([0, 9]) == pytest.approx([0.05, 0.3], rel=0.05)


def test_a_strong_choice_counts_for_more(rng):
    frame = pd.DataFrame({"user": np.arange(900) // 3, "item": rng.integers(12, size=900)})
    prior = bm.Auto().fit(logs_of(frame.assign(w=np.where(frame["item"] < 3, 5, 1))))
    assert sorted(bm.BayesGreedy().start(prior).recommend(3)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": [1, -2, 1]}, "row 1.*negative"),
        ({"n": [5, 5, 2]}, "row 2.*more successes than"),
        ({"n": [5, 5.5, 5]}, "row 1.*whole number of trials"),
        ({"n": [5, 5, 5], "y": [0.1, 0, 0]}, "row 0.*whole number of successes"),
        ({"n": [5, 5, 2e9]}, "row 2.*billion"),
        ({"w": [0, 0, 0]}, "no row counts"),
    ],
)
def test_a_wrong_weight_is_named_with_its_row(change, message):
    with pytest.raises(ValueError, match=message):
        logs_of(pd.DataFrame({"item": [1, 2, 3], "y": [0, 1, 3]}).assign(**change))


def test_what_cannot_weigh_rows_says_so(rng):
    logs = logs_of(totals(rng, 4, 10**6).assign(user=np.arange(60) // 6, p=0.25), propensity="p")
    with pytest.raises(ValueError, match="Moments cannot weigh rows"):
        bm.Moments().fit(logs)
    with pytest.raises(ValueError, match="totals of many trials"):
        bm.Table(logs).sample(0)
    with pytest.raises(ValueError, match="each row must be one decision"):
        bm.evaluate(logs)
