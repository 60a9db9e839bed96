from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.study.parts import build_environment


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
        small = {"rounds": 3} | ({"data": write_movielens("100k")} if "movielens" in file.name else {})
        assert bm.testing.check_environment(build_environment(str(file), root, small)) is None
