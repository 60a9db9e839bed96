from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import banditmeta as bm
from banditmeta.studies.parts import build_environment


@pytest.mark.parametrize("settings", [{}, {"mean_norm": 2, "tail_std": 0.3}, {"off_subspace": 0.5, "signal": 2}])
def test_new_tasks_follow_the_true_prior(settings):
    world = bm.Gaussian(dim=5, rank=2, new_tasks=100_000, **settings).sample(0)
    W, truth = world.episode(1).weights, world.true_prior
    assert W.mean(axis=0) == pytest.approx(truth.mean, abs=0.02)
    assert np.cov(W.T) == pytest.approx(truth.covariance, abs=0.03)
    assert np.trace(truth.covariance) == pytest.approx(
        settings.get("signal", 1) ** 2 + 5 * settings.get("tail_std", 0) ** 2
    )
    assert np.linalg.norm(truth.mean) == pytest.approx(settings.get("mean_norm", 0))


def test_new_tasks_are_fresh_and_differ_from_each_other(tiny):
    world = tiny.sample(0)
    W = np.vstack([world.past_weights, world.episode(1).weights])
    assert len(np.unique(W.round(8), axis=0)) == len(W)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"correlation": 0.5}, [[1, 0.5], [0.5, 1]]),
        ({"feature_cov": [4, 0]}, [[4, 0], [0, 0]]),
        ({"feature_cov": np.array([[2, -1], [-1, 1]])}, [[2, -1], [-1, 1]]),
    ],
)
def test_logs_and_arms_have_the_feature_covariance(settings, wanted):
    world = bm.Gaussian(dim=2, rank=1, past_tasks=3000, new_tasks=6000, **settings).sample(0)
    for X in (world.logs.features, world.episode(0).offer()[0].reshape(-1, 2)):
        assert np.cov(X.T) == pytest.approx(np.array(wanted), abs=0.06)


def test_regret_is_free_of_noise(tiny):
    episode = replace(tiny, new_tasks=5000).sample(0).episode(0)
    expected = np.einsum("mkd,md->mk", episode.offer()[0], episode.weights)
    rewards, regrets = episode.step(np.ones(5000, dtype=int))
    assert regrets == pytest.approx(expected.max(axis=1) - expected[:, 1])
    assert np.std(rewards - expected[:, 1]) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("policy", ["greedy", "linucb", "lints"])
def test_adaptive_logs_earn_more_than_uniform_ones(tiny, policy):
    assert replace(tiny, logging_policy=policy).sample(0).logs.reward.mean() > tiny.sample(0).logs.reward.mean() + 0.2


@pytest.mark.parametrize(
    "settings",
    [{"rank": 51}, {"dim": 0}, {"noise": -1}, {"noise": np.nan}, {"arms": "all"}, {"feature_cov": np.eye(3)}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        bm.Gaussian(**settings)


def test_every_named_environment_loads_and_conforms(root, write_movielens):
    files = sorted(root.glob("environments/*.toml"))
    assert build_environment("default.toml", root / "environments") == bm.Gaussian()
    for file in files:
        if "image" in file.name:
            continue
        small = {"rounds": 3} | ({"data": write_movielens("100k")} if "movielens" in file.name else {})
        assert bm.testing.check_environment(build_environment(str(file), root, small)) is None


@pytest.mark.parametrize(
    "file",
    [
        path
        for path in sorted(Path(__file__).parents[2].glob("environments/*.toml"))
        if '"gaussian"' in path.read_text()
    ],
    ids=lambda path: path.stem,
)
def test_each_file_conforms_and_its_true_prior_is_that_of_its_tasks(file):
    environment = build_environment(str(file), Path(), {"past_tasks": 5, "new_tasks": 4, "rounds": 3})
    assert bm.testing.check_environment(environment) is None
    world = replace(environment, new_tasks=8000).sample(0)
    episode, prior = world.episode(0), world.true_prior
    prior = prior.components[0] if prior.likelihood == "bernoulli" else prior
    W = episode.weights - (0 if episode.profiles is None else prior.model.summary.shifts(episode.profiles))
    size = prior.covariance.max()
    assert W.mean(axis=0) == pytest.approx(prior.mean, abs=0.06 * size**0.5)
    assert np.cov(W.T) == pytest.approx(prior.covariance, abs=0.08 * size)


def test_arms_of_a_round_correlate():
    arms = bm.Gaussian(dim=4, arms=3, arm_correlation=0.7, new_tasks=5000).sample(0).episode(0).offer()[0]
    assert np.cov(arms.mT.reshape(-1, 3).T) == pytest.approx(0.7 + 0.3 * np.eye(3), abs=0.03)


def test_directions_appear_when_they_should():
    world = bm.Gaussian(dim=6, rank=3, directions_from=[0, 10, 20], new_tasks=30).sample(0)
    weights = world.episode(0).true_weights
    assert [np.linalg.matrix_rank(weights[:count]) for count in (10, 11, 20, 21)] == [1, 2, 2, 3]
    assert np.linalg.matrix_rank(world.past_weights) == 1


def test_arms_follow_their_law():
    def two_rounds(**settings):
        episode = bm.Gaussian(dim=4, arms=4, new_tasks=3, **settings).sample(0).episode(0)
        return np.array([episode.offer()[0], episode.offer()[0]])

    assert np.linalg.norm(two_rounds(arm_law="sphere"), axis=-1) == pytest.approx(1)
    assert (two_rounds(arm_law="independent") == np.eye(4)).all()
    assert len(np.unique(two_rounds(fixed_arms=True))) == 16


def test_rewards_follow_their_likelihood():
    still = {"dim": 2, "rank": 0, "past_tasks": 2000}
    assert stats.kstest(bm.Gaussian(**still, likelihood="student").sample(0).logs.reward / 0.5, "t", (3,)).pvalue > 0.01
    clicks = bm.Gaussian(**still, likelihood="bernoulli", level=-2).sample(0).logs.reward
    assert clicks.mean() == pytest.approx(1 / (1 + np.exp(2)), abs=0.005)


def test_tasks_drift_and_the_mean_moves():
    episode = bm.Gaussian(dim=3, drift=0.6, new_tasks=5000).sample(0).episode(0)
    first, _, third = (episode.offer() and episode.weights.ravel() for _ in range(3))
    assert np.cov(first, third) * 3 == pytest.approx(np.array([[1, 0.64], [0.64, 1]]), abs=0.04)
    world = bm.Gaussian(signal=0, mean_norm=2, mean_angle=60).sample(0)
    assert world.past_weights[0] @ world.true_prior.mean == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "size"), [("dim", 10**6), ("rounds", 10**12), ("new_tasks", 10**9), ("past_rounds", 10**8)]
)
@pytest.mark.usefixtures("capped_memory")
def test_a_size_past_its_limit_is_refused_by_name(name, size):
    with pytest.raises(ValueError, match=f"{name}.*limit"):
        bm.Gaussian(**{name: size})
