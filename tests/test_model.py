"""A prior's summary and its model stay in step."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm

ARMS = np.array([[1.0, 0, 0], [1, 0.5, -0.5]])


@pytest.fixture(scope="module")
def clicks():
    world = bm.Gaussian(
        dim=3, rank=2, signal=0.6, mean_norm=0.4, likelihood="bernoulli", level=-1, past_tasks=400
    ).sample(0)
    return world.logs, bm.Auto().fit(world.logs)


@pytest.fixture(scope="module")
def kinds():
    return bm.Auto(components=2).fit(bm.Gaussian(dim=3, clusters=2, tail_std=0.1, profile_dim=1).sample(0).logs)


def test_the_summary_of_clicks_is_what_a_linear_fit_finds(clicks):
    logs, prior = clicks
    linear = bm.EmpiricalBayes().fit(logs)
    assert prior.mean == pytest.approx(linear.mean, abs=0.01)
    assert prior.covariance == pytest.approx(linear.covariance, abs=0.003)
    assert prior.noise == pytest.approx(linear.noise, rel=0.02)


def test_the_summary_of_a_mixture_has_its_moments(kinds):
    means = np.array([part.mean for part in kinds.components])
    within = sum(weight * part.covariance for weight, part in zip(kinds.weights, kinds.components, strict=True))
    assert kinds.mean == pytest.approx(kinds.weights @ means)
    assert kinds.covariance == pytest.approx(within + np.cov(means.T, aweights=kinds.weights, bias=True))


def test_a_new_mean_moves_a_prior_of_clicks(clicks):
    prior = clicks[1]
    before, after = (
        bm.BayesGreedy().start(own).predict(ARMS)
        for own in (prior, replace(prior, mean=np.add(prior.mean, [0.02, 0, 0])))
    )
    assert after - before == pytest.approx([0.02, 0.02], rel=0.2)


def test_each_part_of_the_summary_reaches_the_components(kinds):
    changed = replace(kinds, mean=kinds.mean + 1, noise=2 * kinds.noise, profile_effect=None)
    for old, new in zip(kinds.components, changed.components, strict=True):
        assert (new.mean, new.noise, new.profile_effect) == (pytest.approx(old.mean + 1), 2 * old.noise, None)
    assert bm.LinUCB(alpha=1).start(replace(kinds, factor=np.eye(3))).scores(ARMS[:1]) == pytest.approx(
        kinds.mean[0] + 1
    )


def test_other_changes_keep_the_model(kinds):
    wanted = bm.LinUCB().start(kinds, profile=[2.0]).scores(ARMS)
    for own in (replace(kinds, diagnostics={"default": True}), pickle.loads(pickle.dumps(kinds))):
        assert bm.LinUCB().start(own, profile=[2.0]).scores(ARMS).tolist() == wanted.tolist()
    assert bm.LinUCB().start(kinds.for_profile(np.array([2.0]))).scores(ARMS) == pytest.approx(wanted)
    assert replace(kinds, weights=[3, 1]).weights.tolist() == [0.75, 0.25]
    assert replace(kinds, components=()).components == ()


def test_a_briefing_survives_saving(make_logs, tmp_path):
    prior = bm.baselines.Briefing().fit(make_logs([9] * 20, 3))
    prior.save(tmp_path / "prior.json")
    assert bm.Prior.load(tmp_path / "prior.json").briefing["facts"] == prior.briefing["facts"]
