"""The index of `Hedged`, `BayesUCB`, `InformationDirected`, and priors that know what they do not know."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import banditmeta as bm
from banditmeta.evaluation.findings import choices
from banditmeta.policies.thompson import thompson_rankings

PRIOR = bm.Prior(np.zeros(4), np.eye(4), 1.0)
META_TS = {"dim": 8, "rank": 0, "arms": 40, "arm_law": "sphere", "fixed_arms": True, "mean_std": 1, "tail_std": 0.1}


def index(rounds):
    return brentq(lambda z: z - rounds * norm.expect(lambda x: x - z, lb=z), 0, 8) if rounds else 0


@pytest.mark.parametrize("horizon", [4, 5, 30, 5000])
def test_an_untried_arm_among_fixed_ones_has_the_index_of_the_rounds_that_are_left(horizon):
    agent = bm.LinUCB(alpha="auto").start(PRIOR, horizon=horizon)
    agent.update([np.eye(4)[0]] * 3, np.zeros(3))
    assert agent.scores(np.eye(4))[1] == pytest.approx(index(horizon - 4), abs=1e-3)


def test_fresh_arms_get_half_a_deviation_however_long_the_task(rng):
    agents = bm.LinUCB(alpha="auto").start(PRIOR, horizon=10_000), bm.LinUCB(alpha=0.5).start(PRIOR)
    features, arms = rng.standard_normal((2, 5, 4))
    for agent in agents:
        agent.update(features, np.ones(5))
    assert agents[0].scores(arms) == pytest.approx(agents[1].scores(arms), abs=1e-3)


def test_without_a_horizon_a_task_lasts_as_past_ones_did_or_twice_as_long_again():
    for seen, left in (((10, 1000), 96), ((10, 20), 6)):
        agent = bm.LinUCB(alpha="auto").start(replace(PRIOR, seen=seen))
        agent.update([np.eye(4)[0]] * 3, np.zeros(3))
        assert agent.scores(np.eye(4))[1] == pytest.approx(index(left), abs=1e-3)


def test_in_its_last_round_a_task_scores_clicks_by_their_chance():
    agent = bm.Hedged().start(bm.Prior([-3, -2.5], np.diag([2, 0.1]), 1, likelihood="bernoulli"), horizon=1)
    assert agent.scores(np.eye(2)) == pytest.approx(agent.predict(np.eye(2)))


def test_the_horizon_saves_regret_on_fixed_arms(regrets):
    world = bm.Gaussian(dim=10, rank=0, arms=10, arm_law="independent", tail_std=1, noise=1, rounds=100, new_tasks=500)
    found = regrets(world, [bm.Method(type(p).__name__, bm.Oracle(), p) for p in (bm.Hedged(), bm.LinTS())])
    assert found["Hedged"] < 0.75 * found["LinTS"]


def untried_logs(rng):
    task, arm = np.repeat(np.arange(60), 30), rng.integers(5, size=1800)
    return bm.TaskLogs(task, np.eye(6)[arm], rng.normal(rng.normal(size=6)[arm]))


@pytest.mark.parametrize("learner", [bm.Auto(), bm.EmpiricalBayes()], ids=repr)
def test_an_arm_that_nobody_played_is_unknown_and_worth_more_where_later_tasks_learn(learner, rng, tmp_path):
    prior = learner.fit(untried_logs(rng))
    widths = np.ptp(bm.LinUCB().start(prior).interval(np.eye(6)), axis=1)
    assert widths[5] > 2 * widths[:5].max()
    alone, first = (bm.Hedged().start(prior, horizon=20, later_rounds=later) for later in (None, 2000))
    for agent in (alone, first):
        agent.update([np.eye(6)[0]] * 2, [0, 0])
    gains = first.scores(np.eye(6)) - alone.scores(np.eye(6))
    assert gains[5] > 3 * gains[:5].max() > 0
    first.save(tmp_path / "agent.json")
    assert bm.load_agent(tmp_path / "agent.json").scores(np.eye(6)) == pytest.approx(first.scores(np.eye(6)))


def test_the_error_of_the_mean_is_that_of_generalised_least_squares():
    logs = bm.Gaussian(dim=3, rank=0, tail_std=1, mean_norm=3, past_tasks=300, past_rounds=5).sample(0).logs
    prior = bm.EmpiricalBayes().fit(logs)
    error = prior.model.mean_error @ prior.model.mean_error.T
    covariances = [X @ (prior.covariance - error) @ X.T + prior.noise**2 * np.eye(5) for X, _ in logs.by_task()]
    information = sum(X.T @ np.linalg.solve(C, X) for (X, _), C in zip(logs.by_task(), covariances, strict=True))
    assert error == pytest.approx(np.linalg.inv(information), abs=0.1 * error.max())


def test_intervals_hold_after_greedy_logs():
    inside = []
    for seed in range(100, 108):
        world = bm.Gaussian(**META_TS, noise=1, past_tasks=15, past_rounds=100, logging_policy="greedy").sample(seed)
        episode = world.episode(seed)
        arms = episode.offer()[0][0]
        low, high = bm.LinUCB().start(bm.Auto().fit(world.logs)).interval(arms).T
        inside.append(np.mean((low <= episode.true_weights @ arms.T) & (episode.true_weights @ arms.T <= high)))
    assert 0.82 < np.mean(inside) < 0.97


def test_a_few_wild_tasks_do_not_move_the_fit_and_large_tame_ones_stay():
    tame = bm.Gaussian(dim=20, rank=2, past_tasks=30, past_rounds=60)
    world = replace(tame, outliers=0.1).sample(0)
    assert np.sum(np.any(world.past_weights != tame.sample(0).past_weights, axis=1)) == 3
    prior = bm.Auto().fit(world.logs)
    assert (prior.diagnostics["wild_tasks"], prior.rank, prior.seen.tasks) == (3, 2, 30)
    assert choices(prior, world.logs)[-1].startswith("Wild tasks: 3 left out")
    assert np.trace(prior.covariance) < 2
    along_one = replace(tame, rank=1, noise=0.05, past_tasks=100)
    assert bm.Auto().fit(along_one.sample(0).logs).diagnostics["wild_tasks"] == 0


def test_directions_that_are_too_weak_for_the_rank_are_kept():
    shares = []
    for seed in range(4):
        world = bm.Gaussian(dim=20, rank=3, past_tasks=60, past_rounds=4).sample(seed)
        prior = bm.EmpiricalBayes(rank=0).fit(world.logs)
        shares.append(np.trace(world.basis.T @ prior.covariance @ world.basis) / np.trace(prior.covariance))
    assert np.mean(shares) > 1.25 * 3 / 20


def test_bayes_ucb_scores_the_posterior_quantile(rng):
    agent, (X, arms), y = bm.BayesUCB().start(PRIOR), rng.standard_normal((2, 9, 4)), rng.standard_normal(9)
    agent.update(X, y)
    covariance = np.linalg.inv(np.eye(4) + X.T @ X)
    deviations = np.sqrt(np.diag(arms @ covariance @ arms.T))
    assert agent.scores(arms) == pytest.approx(norm.ppf(1 - 1 / 10, arms @ covariance @ X.T @ y, deviations))


@pytest.mark.parametrize(("seed", "likelihood"), list(product(range(4), ["gaussian", "bernoulli"])))
def test_information_directed_sampling_agrees_with_a_plain_loop(seed, likelihood):
    rng = np.random.default_rng(seed)
    prior = bm.Prior(rng.normal(0, 0.7, 6), np.diag(rng.uniform(0.1, 1.5, 6)), 1, likelihood=likelihood)
    agent, arms, available = (
        bm.InformationDirected().start_batch(prior, 1, rng=0),
        np.eye(6)[None],
        np.arange(6) != seed,
    )
    draws = prior.model.likelihood.mean(thompson_rankings(agent.belief, agent._offer(arms, None), 1).scores[0])
    draws = draws[:, available]
    best, means = draws.argmax(axis=1), draws.mean(axis=0)
    regret = draws.max(axis=1).mean() - means
    information = sum(np.mean(best == a) * (draws[best == a].mean(axis=0) - means) ** 2 for a in np.unique(best))
    mixes = [
        q * first + (1 - q) * second for first, second in product(np.eye(5), repeat=2) for q in np.linspace(0, 1, 201)
    ]
    wanted = min(mixes, key=lambda mix: (mix @ regret) ** 2 / (mix @ information))
    chances = agent.probabilities(arms, available[None])[0]
    assert chances[available] == pytest.approx(wanted, abs=0.01)
    many = bm.InformationDirected().start_batch(prior, 400, rng=0)
    chosen = many.choose(arms.repeat(400, axis=0), np.tile(available, (400, 1)))
    assert np.bincount(chosen, minlength=6) / 400 == pytest.approx(chances, abs=0.08)
