from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit

import banditmeta as bm
from banditmeta.evaluation.held_out import held_out_errors
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli

PLAIN = bm.Gaussian(dim=10, new_tasks=60)
EB = "empirical-bayes"


@pytest.mark.parametrize(
    ("changes", "chosen", "rival", "ratio"),
    [
        ({}, ("gaussian", 1, 0), EB, 1.03),
        ({"rank": 10, "clusters": 4, "tail_std": 0.01}, ("gaussian", 4, 0), EB, 0.7),
        ({"likelihood": "student", "degrees": 2}, ("student", 1, 0), "hedged", 0.6),
        ({"likelihood": "count", "level": 1, "signal": 0.8, "past_tasks": 100}, ("count", 1, 0), EB, 0.8),
        ({"likelihood": "amount", "level": 0, "past_rounds": 40}, ("amount", 1, 0), EB, 0.8),
        ({"drift": 0.15, "rounds": 150}, ("gaussian", 1, 0.15), "oracle", 1.2),
        ({"likelihood": "student", "drift": 0.2, "past_rounds": 40}, ("student", 1, 0.2), "oracle", 1.2),
        ({"likelihood": "student", "rank": 10, "clusters": 3, "profile_dim": 2}, ("student", 3, 0), EB, 0.8),
    ],
    ids=str,
)
def test_it_finds_what_is_there_and_gains_by_it(changes, chosen, rival, ratio):
    results = bm.compare(replace(PLAIN, **changes), ["auto", rival], repeats=3, traces=True)
    prior, (auto, other) = results.priors()["prior"][0], results.summary()["regret"]
    assert (prior.likelihood, prior.diagnostics["components"]) == chosen[:2]
    assert prior.drift == pytest.approx(chosen[2], rel=0.3)
    assert auto <= ratio * other


@pytest.mark.parametrize("past_tasks", [1, 2, 5])
def test_it_is_safe_on_few_tasks(past_tasks, regrets):
    found = regrets(bm.Gaussian(dim=20, past_tasks=past_tasks, new_tasks=30), ["auto", "no-transfer"], repeats=6)
    assert found["auto"] <= 1.05 * found["no-transfer"]
    with pytest.warns(bm.DataWarning, match="Auto is safe"):
        bm.EmpiricalBayes().fit(bm.Gaussian(dim=3, past_tasks=past_tasks).sample(0).logs)


def test_the_second_task_already_gains():
    shared = bm.Gaussian(dim=10, rank=0, mean_std=1, tail_std=0.1, new_tasks=2)
    regret = bm.compare(shared, ["auto"], protocol="lifelong", repeats=4).tasks().groupby("task")["regret"].mean()
    assert regret[1] < 2.5


@pytest.mark.parametrize("wild", [-999, 1e9])
def test_one_wild_reward_costs_at_most_two_per_cent_of_regret(wild):
    class Spoilt:
        def fit(self, logs):
            reward = np.where(np.arange(logs.n_rows) == 77, wild, logs.reward)
            return bm.Auto().fit(bm.TaskLogs(logs.task, logs.features, reward))

    methods = ["auto", bm.Method("spoilt", Spoilt(), bm.Hedged())]
    results = bm.compare(replace(PLAIN, new_tasks=200), methods, repeats=5, traces=True)
    clean, spoilt = results.summary()["regret"]
    assert spoilt < 1.02 * clean
    assert max(prior.noise for prior in results.priors()["prior"]) < 0.6


def test_a_random_intercept_agrees_with_quadrature(rng):
    clicks = rng.random((500, 20)) < expit(rng.normal(-1, 1, (500, 1)))
    (z, w), k = np.polynomial.hermite_e.hermegauss(60), clicks.sum(axis=1, keepdims=True)

    def loss(point):
        return -np.log((expit(u := point[0] + point[1] * z) ** k * expit(-u) ** (20 - k)) @ w).sum()

    (found,) = bm.Auto().fit(bm.TaskLogs(np.arange(10_000) // 20, np.ones((10_000, 1)), clicks.ravel())).components
    assert [found.mean.item(), found.covariance.item() ** 0.5] == pytest.approx(minimize(loss, [0, 1]).x, abs=0.03)


def rare_noise(seed, dim):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(8000), rng.standard_normal((8000, dim - 1))])
    return bm.TaskLogs(np.arange(8000) // 20, X, rng.random(8000) < 0.01)


@pytest.mark.parametrize("seed", range(10))
def test_rare_noise_has_no_directions_and_keeps_its_rate(seed):
    logs = rare_noise(seed, 20)
    prior = bm.Auto().fit(logs)
    assert (prior.rank, prior.diagnostics["components"], prior.drift) == (0, 1, 0)
    assert bm.LinUCB().start(prior).predict(logs.features).mean() == pytest.approx(logs.reward.mean(), rel=0.05)


def test_rare_noise_looks_linear():
    fits = [Candidate.of(fit_population(rare_noise(seed, 20), Bernoulli(), Settings())) for seed in range(2)]
    assert not any(fit.residuals().are_nonlinear() for fit in fits)


def test_a_keen_user_outgrows_a_prior_of_rare_clicks(rng):
    logs = rare_noise(0, 8)
    X, prior = logs.features, bm.Auto().fit(logs)
    with pytest.warns(bm.DataWarning, match="clicks this rare"):
        plain = bm.EmpiricalBayes().fit(logs)
    for agent in (bm.LinUCB().start(prior), bm.LinUCB().start(plain), bm.Hedged().start(bm.Pooled().fit(logs))):
        agent.update(np.tile(X[0], (1000, 1)), rng.permutation(1000) % 2)
        assert agent.predict(X[:1]) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_each_fifth_of_the_probabilities_is_within_a_quarter(seed):
    """One world's clicks can show no less. The experiment `safeguards` pools ten."""
    world = bm.Gaussian(
        dim=5, rank=1, likelihood="bernoulli", level=-4, past_tasks=400, past_rounds=60, new_tasks=1500
    ).sample(seed)
    agent, episode, pairs = bm.BayesGreedy().start_batch(bm.Auto().fit(world.logs), 1500), world.episode(0), []
    for _ in range(30):
        arms = episode.offer()[0]
        pairs.append([agent.predict(arms)[:, 0], world.likelihood.mean(episode.eta[:, 0])])
        agent.update(arms[:, 0], episode.step(np.zeros(1500, dtype=int))[0])
    predicted, true = np.hstack(pairs)
    for fifth in np.array_split(predicted.argsort(), 5):
        assert predicted[fifth].mean() == pytest.approx(true[fifth].mean(), rel=0.25)


def test_what_is_set_is_not_chosen(make_logs, tmp_path):
    prior = bm.Auto(likelihood="student", components=3, drift=0.1).fit(make_logs([12] * 30, 4))
    prior.save(tmp_path / "prior.json")
    loaded = bm.Prior.load(tmp_path / "prior.json")
    assert (loaded.likelihood, len(loaded.components), loaded.drift) == ("student", 3, 0.1)
    with pytest.raises(ValueError, match="rewards of 0 and 1"):
        bm.Auto(likelihood="bernoulli").fit(make_logs([12] * 30, 4))


def test_mostly_zero_amounts_are_not_taken_for_outliers(make_logs, rng):
    logs = make_logs([30] * 100, 3, rank=1)
    amounts = np.where(logs.reward > 1.2, rng.lognormal(3, 1, 3000), 0)
    assert bm.Auto().fit(bm.TaskLogs(logs.task, logs.features, amounts)).likelihood != "student"
    with pytest.warns(bm.DataWarning, match="most rewards are 0, so Student's t takes every other"):
        bm.Auto(likelihood="student", components=1, drift=0).fit(bm.TaskLogs(logs.task, logs.features, amounts))


def test_drifting_clicks_keep_their_rate():
    logs = bm.Gaussian(dim=4, likelihood="bernoulli", level=-3, signal=1.5, drift=0.3, past_rounds=50).sample(0).logs
    prior = bm.Auto().fit(logs)
    assert prior.drift == pytest.approx(0.3, rel=0.3)
    assert bm.LinUCB().start(prior).predict(logs.features).mean() == pytest.approx(logs.reward.mean(), rel=0.05)


def test_fit_says_what_it_chose(cli):
    logs = replace(PLAIN, dim=4, likelihood="student", degrees=2).sample(0).logs
    np.savetxt(
        "logs.csv",
        np.column_stack([logs.task, logs.reward, logs.features]),
        delimiter=",",
        header="t,y,a,b,c,d",
        comments="",
    )
    out = cli("fit", "logs.csv", "--task", "t", "--reward", "y")[1]
    assert "Rewards: numbers with heavy tails (Student's t, 2 degrees of freedom)" in out
    assert "%\nFeatures that matter: all are kept\nShape: rewards are linear in the features\n" in out
    assert "Mixture components: one\nDrift: none found" in out


def test_held_out_errors_of_clicks_are_in_probabilities(rng):
    rates = np.repeat(rng.choice([0.05, 0.95], 100), 40)
    logs = bm.TaskLogs(np.arange(4000) // 40, np.ones((4000, 1)), rng.random(4000) < rates)
    errors = held_out_errors(logs, {"auto": bm.Auto(components=1, drift=0)}, 0, 1)
    assert errors.loc["auto"].tolist() == pytest.approx([0.5, np.sqrt(0.05 * 0.95)], abs=0.025)


def test_counts_that_began_as_clicks_play_on(rng):
    logs = bm.TaskLogs(np.arange(900) // 15, rng.standard_normal((900, 2)), rng.poisson(0.2, 900))
    assert bm.compare(bm.Table(logs, rounds=6), ["auto"], protocol="lifelong", repeats=1).summary()["regret"].item() > 0


def test_one_row_of_each_task_already_tells_what_profiles_add():
    tasks = bm.Gaussian(dim=5, rank=0, profile_dim=2, tail_std=0.1, past_tasks=80, past_rounds=1)
    for world in map(tasks.sample, range(5)):
        missed = bm.Auto().fit(world.logs).profile_effect - world.true_prior.profile_effect
        assert np.linalg.norm(missed) < 0.8 * np.linalg.norm(world.true_prior.profile_effect)


@pytest.mark.parametrize("users", [40, 1000])
def test_short_tasks_keep_the_shared_mean(users, rng):
    pays, item = np.array([9.0, 8, 7, 5]), rng.integers(4, size=4 * users)
    frame = pd.DataFrame({"user": np.arange(4 * users) // 4, "item": item, "y": rng.normal(pays[item], 0.3)})
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(frame, task="user", reward="y", item="item"))
    assert bm.Hedged().start(prior).predict([0, 1, 2, 3]) == pytest.approx(pays, abs=0.2)


def test_drift_is_looked_for_only_in_rows_that_have_an_order(with_ids, rng):
    # Each user's mood wanders along their rows, which are in the order of the films' ids.
    mood = rng.standard_normal((150, 20)).cumsum(axis=1) / 2
    film = np.sort(rng.random((150, 3000)).argsort()[:, :20])
    ratings = pd.DataFrame(
        {"user": np.arange(3000) // 20, "film": film.ravel(), "rating": rng.normal(mood.ravel(), 0.3)}
    )
    assert bm.Auto().fit(with_ids(ratings.assign(at=np.arange(3000)), time="at")).drift > 0.1
    assert bm.Auto().fit(with_ids(ratings)).drift == 0


def test_heavy_users_of_counts_are_not_wild(rng):
    rate, X = 3 * rng.lognormal(0, 1.2, 100).repeat(30), np.column_stack([np.ones(3000), rng.standard_normal(3000)])
    logs = bm.TaskLogs(np.arange(3000) // 30, X, rng.poisson(rate * np.exp(0.3 * X[:, 1])))
    prior = bm.Auto().fit(logs)
    assert (prior.likelihood, prior.diagnostics["wild_tasks"]) == ("count", 0)
    assert bm.BayesGreedy().start(prior).predict(X).mean() == pytest.approx(logs.reward.mean(), rel=0.2)
