"""Components, likelihoods and drift, alone and together."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import banditmeta as bm
from banditmeta.inference.arms import Arms

D = 3
POLICIES = [
    bm.BayesGreedy(),
    bm.LinUCB(),
    bm.LinTS(scale=0.7),
    bm.EpsilonGreedy(0.3),
    bm.Hedged(),
    bm.Greedy(),
    bm.Uniform(),
]


def rich(likelihood="gaussian", count=1, drift=0.0):
    rng = np.random.default_rng(1)
    effect = rng.standard_normal((D, 2))
    parts = [
        bm.Prior(rng.standard_normal(D), rng.standard_normal((D, 1 + 3 * c)), 0.5 + c, profile_effect=effect)
        for c in range(count)
    ]
    more = {"components": parts, "weights": [1, 3]} if count > 1 else {}
    return replace(parts[0], likelihood=likelihood, degrees=3, drift=drift, **more)


KINDS = list(product(("gaussian", "student", "bernoulli"), (1, 2), (0.0, 0.3)))


@pytest.mark.parametrize(
    ("likelihood", "y", "spread"), [("bernoulli", 1, 1), ("bernoulli", 0, 5), ("student", 2, 1), ("student", -999, 1)]
)
def test_one_row_matches_the_moments_of_the_exact_posterior(likelihood, y, spread):
    u = np.linspace(-12, 12, 100_001) * spread - 1
    density = stats.t.pdf(y, 3, u, 0.5) if likelihood == "student" else expit(u if y else -u)
    density *= stats.norm.pdf(u, -1, spread)
    mean = np.average(u, weights=density)
    agent = bm.LinUCB().start(bm.Prior([-1], [[spread]], 0.5, likelihood=likelihood, degrees=3))
    agent.update([1.0], y)
    found = [part.item() for part in agent.belief.moments(Arms(np.ones((1, 1, 1))))]
    assert found == pytest.approx([mean, np.average((u - mean) ** 2, weights=density)], rel=3e-3)
    if likelihood == "bernoulli":
        assert agent.predict([[1.0]]) == pytest.approx(
            np.average(expit(u), weights=stats.norm.pdf(u, mean, found[1] ** 0.5)), rel=1e-3
        )


def test_a_drifting_mixture_is_a_bank_of_kalman_filters(rng):
    prior, X, y, rho = rich(count=2, drift=0.3), rng.standard_normal((12, D)), rng.standard_normal(12), np.sqrt(0.91)
    means, chances = [], np.array([1.0, 3.0])
    for c, part in enumerate(prior.components):
        w, P = part.mean, part.covariance
        for x, reward in zip(X, y, strict=True):
            variance = x @ P @ x + part.noise**2
            chances[c] *= stats.norm.pdf(reward, x @ w, variance**0.5)
            w, P = w + P @ x * (reward - x @ w) / variance, P - np.outer(P @ x, P @ x) / variance
            w, P = part.mean + rho * (w - part.mean), rho**2 * P + 0.09 * part.covariance
        means.append(w)
    agent = bm.LinUCB().start(prior)
    agent.update(X, y)
    assert agent.weights == pytest.approx(np.average(means, axis=0, weights=chances))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_one_task_a_batch_many_rows_and_a_saved_agent_agree(kind, rng, tmp_path):
    X, y, arms = rng.standard_normal((9, 2, D)), rng.integers(2, size=(9, 2)), rng.standard_normal((2, 4, D))
    prior, profiles = rich(*kind), rng.standard_normal((2, 2))
    for policy in POLICIES:
        batch, (single, at_once) = (
            policy.start_batch(prior, 2, profiles=profiles),
            (policy.start(prior, rng=0, profile=profiles[1]) for _ in range(2)),
        )
        for rows, rewards in zip(X, y, strict=True):
            batch.update(rows, rewards)
            single.update(rows[1], rewards[1])
        at_once.update(X[:, 1], y[:, 1])
        assert single.predict(arms[1]) == pytest.approx(batch.predict(arms)[1])
        assert single.predict(arms[1]) == pytest.approx(at_once.predict(arms[1]))
        assert single.probabilities(arms[1]) == pytest.approx(at_once.probabilities(arms[1]), abs=0.02)
        single.save(tmp_path / "agent.json")
        loaded = bm.load_agent(tmp_path / "agent.json")
        for agent in (single, loaded):
            agent.update(X[0, 0], 1)
        assert single.scores(arms[1]).tolist() == loaded.scores(arms[1]).tolist()


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[-1]], ids=str)
def test_probabilities_are_the_frequencies_of_choose(policy, kind, rng):
    arms, prior = rng.standard_normal((4, D))[[0, 1, 2, 3, 3]], rich(*kind)
    agent, twin, crowd = (
        policy.start(prior, rng=0),
        policy.start(prior, rng=0),
        policy.start_batch(prior, 20_000, rng=0),
    )
    chances = agent.probabilities(arms)
    frequencies = np.bincount(crowd.choose(np.tile(arms, (20_000, 1, 1))), minlength=5) / 20_000
    assert chances == pytest.approx(frequencies, abs=0.015)
    assert chances.sum() == pytest.approx(1)
    assert [agent.choose(arms) for _ in range(20)] == [twin.choose(arms) for _ in range(20)]


def test_thompson_gives_a_long_shot_a_chance_and_its_scale_multiplies_the_deviation():
    prior = bm.Prior([0.0, 1], [[1.0], [0]], 1)
    assert 0 < bm.LinTS().start(prior).probabilities([[1, 0], [0, 9]])[0] < 1e-3
    assert bm.LinTS(scale=0).start(prior).probabilities([[1, 0], [0, 9]]).tolist() == [0, 1]
    assert bm.LinTS(scale=3).start_batch(prior, 9000, rng=0).scores(np.ones((9000, 1, 2))).std() == pytest.approx(
        3, rel=0.03
    )


@pytest.mark.parametrize("columns", [1, 4])
def test_thompsons_draws_have_the_priors_mean_and_covariance(columns, rng):
    prior = bm.Prior(rng.standard_normal(D), rng.standard_normal((D, columns)), 1)
    draws = bm.LinTS().start_batch(prior, 20_000, rng=0).scores(np.tile(np.eye(D), (20_000, 1, 1)))
    assert draws.mean(axis=0) == pytest.approx(prior.mean, abs=0.06)
    assert np.cov(draws.T) == pytest.approx(prior.covariance, rel=0.05, abs=0.1)


def test_hedged_learns_a_level_under_a_prior_that_has_nothing_else():
    agent = bm.Hedged().start(bm.Prior([3.0], np.zeros((1, 0)), 1, feature_mean=[1], feature_scale=[1]))
    agent.update(np.ones((100, 1)), np.full(100, 1.0))
    assert agent.predict([[1]]) == pytest.approx(1, abs=0.1)


def test_many_rows_keep_their_accuracy_under_a_very_broad_prior(rng):
    X, agent = rng.standard_normal((2, 3)), bm.LinUCB().start(bm.Prior(np.zeros(3), 1e9 * np.eye(3), 1))
    agent.update(X, [1, 2])
    assert agent.weights == pytest.approx(np.linalg.pinv(X) @ [1, 2], abs=1e-5)


def test_a_click_is_from_0_to_1():
    agent = bm.LinUCB().start(rich("bernoulli"))
    with pytest.raises(ValueError, match="from 0 to 1, not 5"):
        agent.update(np.ones((2, D)), [1, 5])
    assert agent.weights == pytest.approx(rich().mean)


@pytest.mark.parametrize(
    "learner", [bm.Pooled(), bm.TraceNorm(), bm.EmpiricalBayes()], ids=lambda own: type(own).__name__
)
def test_hedged_falls_back_on_learning_alone(learner, regrets):
    moved = bm.Gaussian(dim=10, mean_norm=1, signal=0.1, mean_angle=90, rounds=100, new_tasks=50, level=7)
    found = regrets(moved, ["no-transfer", bm.Method("hedged", learner, bm.Hedged())], repeats=2)
    assert found["hedged"] < 1.25 * found["no-transfer"]
