import numpy as np
import pytest

import banditmeta as bm
from banditmeta import fewshot


def test_learned_weights_are_near_optimal_and_beat_every_projection():
    world = bm.Gaussian(dim=100, rank=20, signal=19**0.5, tail_std=0.05**0.5, past_rounds=200).sample(0)
    problem = world.true_prior.covariance, np.eye(100), 0.5
    prior = bm.EigenWeighting(40).fit(world.logs)
    risk = fewshot.risk(prior.factor, *problem, 40)
    assert prior.diagnostics["chosen_by"] == "held-out tasks"
    assert risk <= 1.25 * fewshot.risk(fewshot.optimal_representation(*problem, 40), *problem, 40)
    axes = fewshot.reduction(*problem).projection
    assert risk < min(fewshot.risk(axes[:, :R], *problem, 40) for R in range(101))


def test_short_tasks_fall_back_on_the_risk_formula():
    prior = bm.EigenWeighting(12).fit(bm.Gaussian(dim=20, past_tasks=400, past_rounds=8).sample(0).logs)
    assert (prior.diagnostics["chosen_by"], prior.rank) == ("risk formula", 3)


def test_an_indefinite_moment_estimate_and_singular_features_work(make_logs):
    base = make_logs([4] * 30, 12)
    logs = bm.TaskLogs(base.task, base.features[:, [*range(12), 0]], base.reward)
    source = bm.Moments("split", rank=13)
    assert np.linalg.eigvalsh(source.matrix(logs))[0] < -0.01
    prior = bm.EigenWeighting(4, directions=13, source=source).fit(logs)
    F = logs.features.T @ logs.features / logs.n_rows
    assert np.vdot(prior.covariance, F) == pytest.approx(np.vdot(source.fit(logs).covariance, F))
