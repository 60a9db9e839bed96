import warnings

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from statsmodels.regression.mixed_linear_model import MixedLM

import banditmeta as bm
from banditmeta.data.splits import task_folds
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.mixed_model import maximiser as module
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.shrinkage import shrunk
from banditmeta.learners.settings import Settings


def dense_log_likelihood(logs, mean, covariance, noise):
    return sum(
        multivariate_normal(X @ mean, X @ covariance @ X.T + noise**2 * np.eye(len(y))).logpdf(y)
        for X, y in logs.by_task()
    )


def test_likelihood_and_gradient_match_the_dense_formula(make_logs, rng):
    logs = make_logs([1, 2, 4, 5, 5, 6, 17, 20], 5)
    model = Parameters(rng.standard_normal(5), rng.standard_normal((5, 2)), 0.3, 0.7)
    step = Parameters(rng.standard_normal(5), rng.standard_normal((5, 2)), 0.5, -0.4)

    def dense(t):
        mean, L, tau2, sigma2 = (a + t * b for a, b in zip(model, step, strict=True))
        return -dense_log_likelihood(logs, mean, L @ L.T + tau2 * np.eye(5), np.sqrt(sigma2))

    loss, gradient = MarginalLikelihood(Blocks.stack(logs, orthogonal=True)).loss(model)
    assert loss == pytest.approx(dense(0))
    slope = sum(np.vdot(a, b) for a, b in zip(gradient, step, strict=True))
    assert slope == pytest.approx((dense(1e-6) - dense(-1e-6)) / 2e-6, rel=1e-5)


def test_full_rank_agrees_with_statsmodels(make_logs, rng):
    base = make_logs(rng.integers(2, 25, 80), 3, rank=3)
    logs = bm.TaskLogs(base.task, base.features * [1, 3, 0.5], base.reward + base.features @ [1, -2, 0])
    with warnings.catch_warnings(action="ignore"):
        theirs = MixedLM(logs.reward, logs.features, logs.task, exog_re=logs.features).fit(reml=False)
    ours = bm.EmpiricalBayes(rank=3).fit(logs)
    reached = dense_log_likelihood(logs, ours.mean, ours.covariance, ours.noise)
    assert ours.diagnostics["log_likelihood"] == pytest.approx(reached)
    assert reached >= theirs.llf - 1e-6
    assert ours.mean == pytest.approx(theirs.fe_params, abs=1e-3)
    assert ours.covariance == pytest.approx(np.asarray(theirs.cov_re), abs=5e-3)
    assert ours.noise**2 == pytest.approx(theirs.scale, rel=1e-3)


def test_recovers_mean_rank_tail_and_noise():
    world = bm.Gaussian(dim=12, mean_norm=1, tail_std=0.1, correlation=0.5, past_tasks=1500).sample(0)
    prior, truth = bm.EmpiricalBayes().fit(world.logs), world.true_prior
    assert (prior.rank, prior.diagnostics["converged"]) == (3, True)
    assert prior.mean == pytest.approx(truth.mean, abs=0.04)
    assert prior.covariance == pytest.approx(truth.covariance, abs=0.03)
    assert (prior.noise, prior.diagnostics["leftover_std"]) == pytest.approx((0.5, 0.1), rel=0.07)


@pytest.mark.parametrize(("tasks", "rows"), [(10, 10), (30, 5), (100, 2)])
def test_scarce_logs_are_not_fitted_exactly(regrets, tasks, rows):
    environment = bm.Gaussian(dim=30, past_tasks=tasks, past_rounds=rows, new_tasks=100)
    regret = regrets(environment, ["empirical-bayes", "no-transfer"])
    assert regret["empirical-bayes"] <= 1.1 * regret["no-transfer"]


def test_reports_when_it_does_not_converge(make_logs, monkeypatch):
    monkeypatch.setattr(module, "STEPS", 1)
    monkeypatch.setattr(module, "RESTARTS", 1)
    with pytest.warns(bm.ConvergenceWarning):
        assert not bm.EmpiricalBayes(rank=2).fit(make_logs([10] * 40, 6)).diagnostics["converged"]


@pytest.mark.parametrize("rank", [None, 4])
def test_with_an_intercept_the_zero_of_a_feature_or_the_reward_does_not_matter(make_logs, rank):
    base = make_logs([12] * 60, 3)
    X = np.column_stack([base.features, np.ones(base.n_rows)])
    moved = X + np.array([2020, 0, -50, 0])
    plain = bm.EmpiricalBayes(rank=rank).fit(bm.TaskLogs(base.task, X, base.reward))
    shifted = bm.EmpiricalBayes(rank=rank).fit(bm.TaskLogs(base.task, moved, base.reward + 1e4))
    assert moved @ shifted.mean - 1e4 == pytest.approx(X @ plain.mean, abs=1e-3)
    assert np.sum((moved @ shifted.factor) ** 2, axis=1) == pytest.approx(np.sum((X @ plain.factor) ** 2, axis=1), 1e-2)


def test_the_penalised_gradient_in_the_optimisers_coordinates_matches_differences(make_logs, rng):
    likelihood = MarginalLikelihood(Blocks.stack(make_logs([3, 9] * 6, 4), orthogonal=True))
    maximise = module.Maximiser(mean_precision=np.arange(1.0, 5), restricted=True)
    start = Parameters(rng.standard_normal(4), rng.standard_normal((4, 2)), 2.0, 0.7)
    coordinates = module._Preconditioner(likelihood.information(start), 12, start, maximise)
    point = 0.1 * rng.standard_normal(coordinates.size)
    steps = [
        [maximise.penalised(likelihood, coordinates.parameters(point + h * e))[0] for h in (1e-6, -1e-6)]
        for e in np.eye(14)
    ]
    slope = coordinates.gradient(model := coordinates.parameters(point), maximise.penalised(likelihood, model)[1])
    assert slope == pytest.approx(np.dot(steps, [1, -1]) / 2e-6, abs=1e-5)


def test_shrinkage_finds_the_scales_that_held_out_tasks_like_best(make_logs, monkeypatch):
    base = make_logs([6] * 20, 3, rank=3)
    logs = bm.TaskLogs(base.task, base.features, base.reward + base.features[:, 0])
    given = Parameters(np.array([3.0, 0, 0]), np.array([[0], [4.0], [1]]), 0.3, 0.2)
    blocks = Blocks.stack(logs, orthogonal=True)
    monkeypatch.setattr(
        "banditmeta.learners.mixed_model.shrinkage._refitted", lambda whole, masks, *_: [(whole, given)] * len(masks)
    )
    found, _ = shrunk(MarginalLikelihood(blocks), module.Maximiser(), given, np.zeros(3), Settings(weak_directions=0))

    def loss(p):
        covariance = p[1] ** 2 * given.L @ given.L.T + p[2] * np.eye(3)
        return -dense_log_likelihood(logs, p[0] * given.mean, covariance, np.sqrt(p[3])) - np.log(p[0] * p[1])

    assert np.sum(task_folds(20, 0), axis=0).tolist() == [1] * 20
    best = minimize(loss, [0.5] * 4, bounds=[(0.01, 1), (0.01, 1), (0.01, 9), (0.01, 9)])
    assert loss([found.mean[0] / 3, found.L[1, 0] / 4, found.tau2, found.sigma2]) == pytest.approx(best.fun, abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_logs_without_noise_give_the_subspace(seed):
    world = bm.Gaussian(dim=6, rank=2, noise=0, past_tasks=30, past_rounds=10).sample(seed)
    assert bm.EmpiricalBayes().fit(world.logs).subspace_error(world.true_prior) < 1e-4
