"""Random effects in a fit: against dense formulas, and the answers that they should mend."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

import banditmeta as bm
from banditmeta.learners.mixed_model.marginal import Parameters
from banditmeta.learners.mixed_model.random_effects import _repeats, _Scores
from banditmeta.learners.mixed_model.sites import Sites
from banditmeta.learners.scaler import Scaler

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def agent_of(frame, learner=None):
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y")
    return bm.BayesGreedy().start((learner or bm.Auto()).fit(logs), rng=0)


def shown(rng, items, users, each):
    return pd.DataFrame({"user": np.arange(users * each) // each, "item": rng.integers(items, size=users * each)})


@pytest.mark.parametrize("items", [3, 10**6], ids=["repeated", "distinct"])
def test_cavities_the_marginal_likelihood_and_the_residual_variances_score(items, rng):
    frame = shown(rng, items, 3, 7).assign(y=rng.standard_normal(21))
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y")
    logs = logs.with_features(rng.standard_normal((21, 4)), None)
    theta = Parameters(rng.standard_normal(4), rng.standard_normal((4, 2)), 0.3, 0.7)
    own = 0.2 + logs.item_codes % 3
    sites = Sites(Scaler.standardised(logs), rng.uniform(0.1, 2, 21), logs.reward, np.ones(21), ratios=own)
    X, z = logs.features @ sites.scaler.forward, sites.mean
    same_task = logs.owners[:, None] == logs.owners
    same_cell = same_task * (logs.item_codes[:, None] == logs.item_codes)
    K, mean = same_task * (X @ theta.covariance @ X.T) + same_cell * 0.7 * own, X @ theta.mean
    C = K + np.diag(0.7 / sites.weight)
    P = np.linalg.inv(C)
    g = P @ (z - mean)
    found = sites.cavities(theta, np.zeros((3, 4)))
    assert found.mean == pytest.approx(z - g / P.diagonal())
    assert found.variance == pytest.approx(1 / P.diagonal() - 0.7 / sites.weight)
    [(rows, unexplained)] = sites.unexplained_features(theta)
    assert unexplained == pytest.approx((P @ X / P.diagonal()[:, None])[rows])
    log_likelihood = sites.log_jacobian() + np.log(sites.weight).sum() / 2 - sites.marginal().loss(theta)[0]
    assert log_likelihood == pytest.approx(multivariate_normal(mean, C).logpdf(z))
    if logs.groups is not None:
        cells = np.unique(same_cell[same_cell.sum(axis=1) > 1], axis=0)
        for A, found in zip((same_cell - np.eye(21), same_cell), _repeats(sites, theta, np.zeros((3, 4))), strict=True):
            scores = cells @ np.sum(A * (np.outer(g, g) - P), axis=1) / 2
            assert np.sort(found.scores) == pytest.approx(np.sort(scores))


def test_scores_that_scatter_more_than_their_information_says_have_a_wider_error():
    assert [_Scores(np.array([3.0, -4]), information).step(errors=1) for information in (5, 100)] == [4 / 5, 9 / 100]


@pytest.mark.parametrize("likelihood", ["count", "student"])
def test_repeats_that_agree_better_than_the_noise_allows_do_not_inflate_the_residual_variance(likelihood, rng):
    """Skewed watch times, of which half are the user's usual one for that video."""
    frame = shown(rng, 150, 300, 30)
    usual, other = np.round(rng.lognormal(9, 1.4, (2, 45000)) * (rng.random((2, 45000)) > 0.12))
    frame["y"] = np.where(rng.random(9000) < 0.5, usual[150 * frame["user"] + frame["item"]], other[:9000])
    agent = agent_of(frame, bm.Auto(likelihood=likelihood, representation="linear", components=1))
    assert agent.prior.diagnostics["converged"]
    assert agent.predict(list(range(150))).mean() == pytest.approx(frame["y"].mean(), rel=0.1)


def test_repeats_show_the_residual_variance_and_the_noise(rng):
    frame = shown(rng, 40, 150, 40)
    frame["y"] = rng.normal(rng.normal(0, 0.8, (150, 40))[frame["user"], frame["item"]], 0.5)
    agent = agent_of(frame, bm.EmpiricalBayes())
    prior, own = agent.prior, agent.prior.model.random_effects
    # The vectors of so few items take some of the likings, so only the sum of the two is the 0.8².
    deviations = np.diff(agent.interval(list(range(40)), level=0.6827)) / 2
    assert (np.mean(deviations**2), own.noise_share * prior.noise**2) == pytest.approx((0.64, 0.25), rel=0.15)
    assert own.variances.min() > 0.64 * 2 / 3
    assert replace(prior, schema=None).model.random_effects is None


@pytest.mark.parametrize("items", [10, 40])
def test_a_busy_account_counts_as_one_user(items, rng):
    frame = shown(rng, items, 300, 10)
    frame["y"] = rng.normal(3.0 + (frame["item"] == 0), 0.7)
    robot = pd.DataFrame({"user": -1, "item": np.arange(3000) % items})
    robot["y"] = rng.normal(3.0 - 2 * (robot["item"] == 0), 0.7)
    once, often = (agent_of(pd.concat([frame, rows]), bm.EmpiricalBayes()) for rows in (robot[:items], robot))
    assert often.predict([0]) == pytest.approx(once.predict([0]), abs=0.15)  # Its rows' own mean is 1.5 lower.


def test_stars_stay_on_their_scale_whatever_one_row_says(make_ratings):
    frame = make_ratings(users=120, films=40)[0].rename(columns={"film": "item"})
    frame["y"] = np.clip(np.round(frame.pop("rating") + 0.7), 1, 5)
    films, once = list(range(100, 140)), pd.DataFrame({"user": [3], "item": [999], "y": [5.0]})
    clean = agent_of(frame).predict(films)
    agent = agent_of(pd.concat([frame.assign(y=frame["y"].mask(frame.index == 7, -999)), once]))
    assert agent.predict(films) == pytest.approx(clean, abs=0.15)
    assert agent.recommend(1) != [999]
    agent.update(films * 30, [5.0] * 1200)
    assert 4.85 < agent.predict(films).max() <= agent.interval(films).max() <= 5


def test_a_rare_large_payment_counts_in_full(rng):
    frame = shown(rng, 2, 500, 40)
    frame["y"] = np.where(frame["item"], 200 * (rng.random(20_000) < 0.005), 5 * (rng.random(20_000) < 0.04))
    assert agent_of(frame).predict([0, 1]) == pytest.approx(frame.groupby("item")["y"].mean(), rel=0.15)


def test_a_lucky_item_is_shrunk_to_the_others(rng):
    frame = shown(rng, 80, 10_000, 1).assign(y=1.0 * (rng.random(10_000) < 0.004))
    lucky = pd.DataFrame({"user": 10_000 + np.arange(40), "item": 80, "y": [1.0, 1.0] + [0.0] * 38})
    assert agent_of(pd.concat([frame, lucky])).predict([80]) < 0.01


def test_a_fit_of_skewed_rewards_settles_in_a_few_sweeps(rng, monkeypatch):
    monkeypatch.setattr("banditmeta.learners.mixed_model.fit.MOST_SWEEPS", 20)
    user, item = np.repeat(np.arange(300), 80), rng.integers(600, size=24000)
    scale = rng.normal(0, 0.6, 600)[item] + rng.normal(0, 0.3, 300)[user] + 0.4 * rng.standard_t(5, 24000)
    frame = pd.DataFrame({"user": user, "item": item, "y": np.exp(scale)})
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y")
    assert bm.Auto(likelihood="student", representation="linear", components=1).fit(logs).diagnostics["converged"]


def test_a_liking_that_repeats_show_is_not_taken_for_factors(rng):
    pairs = shown(rng, 150, 400, 12).drop_duplicates()
    frame = pairs.assign(y=rng.standard_normal(len(pairs))).loc[pairs.index.repeat(rng.geometric(1 / 4, len(pairs)))]
    prior = agent_of(frame.assign(y=rng.normal(frame["y"], 0.6)), bm.EmpiricalBayes()).prior
    assert "item factor 1" not in prior.schema.feature_names
    assert prior.schema.items.most_repeats == pytest.approx(1 + 0.6**2, rel=0.1)
    assert prior.model.random_effects.variances[:-1].mean() == pytest.approx(1, rel=0.15)
