import cvxpy as cp
import numpy as np
import pytest

import banditmeta as bm


def objective(logs, W, penalty):
    loss = sum(np.sum((y - X @ w) ** 2) for (X, y), w in zip(logs.by_task(), W, strict=True))
    return loss / logs.n_rows + penalty * np.linalg.norm(W, "nuc")


@pytest.fixture(params=["even", "uneven", "short", "collinear", "few tasks", "mixed scales"])
def logs(request, make_logs):
    counts = {"uneven": [1, 2, 3, 5, 6, 7, 20, 21, 60, 9], "short": [3] * 12, "few tasks": [12] * 3}
    logs = make_logs(counts.get(request.param, [10] * 12), 6)
    X = logs.features
    changed = {"collinear": X[:, [0, 1, 2, 3, 3, 3]] * [1, 1, 1, 1, 2, 0], "mixed scales": X * [0.1, 1, 1, 1, 3, 10]}
    return bm.TaskLogs(logs.task, changed.get(request.param, X), logs.reward)


def test_objective_matches_cvxpy(logs):
    W = cp.Variable((logs.n_tasks, logs.dim))
    loss = sum(cp.sum_squares(y - X @ W[t]) for t, (X, y) in enumerate(logs.by_task()))
    optimum = cp.Problem(cp.Minimize(loss / logs.n_rows + 0.05 * cp.normNuc(W))).solve(solver=cp.SCS, eps=1e-10)
    for solver in ("proximal", "cvxpy"):
        solution = bm.TraceNorm(penalty=0.05, solver=solver).solve(logs)
        assert solution.objective == pytest.approx(optimum, rel=1e-6)
        assert solution.objective == pytest.approx(objective(logs, solution.weights, 0.05), rel=1e-9)


def test_the_gap_bounds_the_error_and_an_early_stop_warns(logs):
    optimum = bm.TraceNorm(penalty=0.05, tol=1e-9).solve(logs).objective
    with pytest.warns(bm.ConvergenceWarning, match="max_iterations"):
        early = bm.TraceNorm(penalty=0.05, max_iterations=3).solve(logs)
    assert 0 < 1 - optimum / early.objective <= early.gap


def test_rank_falls_as_the_penalty_rises(make_logs):
    logs = make_logs([15] * 30, 8)
    ranks = [np.linalg.matrix_rank(bm.TraceNorm(penalty=p).solve(logs).weights, 1e-8) for p in (1e-3, 0.03, 0.15, 10)]
    assert ranks[0] == 8 > ranks[1] >= ranks[2] == 2 > ranks[3] == 0


@pytest.mark.parametrize("settings", [{"penalty": "cv"}, {"penalty": 0.15}, {"solver": "cvxpy"}])
def test_each_way_to_fit_finds_the_subspace(settings):
    world = bm.Gaussian(dim=8, rank=2, past_tasks=30, noise=0.3).sample(0)
    prior = bm.TraceNorm(**settings).fit(world.logs)
    assert prior.rank == 2
    assert prior.subspace_error(world.true_prior) < 0.2
    assert prior.noise == pytest.approx(0.3, rel=0.15)


def test_a_set_rank_is_kept_even_above_the_solutions(make_logs):
    prior = bm.TraceNorm(rank=5).fit(make_logs([15] * 30, 8))
    assert prior.rank == np.linalg.matrix_rank(prior.factor) == 5


def test_one_huge_task_does_not_hide_the_others(make_logs):
    assert bm.TraceNorm().fit(make_logs([20_000] + [20] * 100, 10, rank=3)).rank == 3


def test_solve_needs_a_number(make_logs):
    with pytest.raises(ValueError, match="needs a number"):
        bm.TraceNorm().solve(make_logs([3], 2))


def test_the_centred_objective_matches_cvxpy(logs):
    logs = logs.with_reward(logs.reward + logs.features @ np.linspace(-1, 1, logs.dim))
    V, mean = cp.Variable((logs.n_tasks, logs.dim)), cp.Variable(logs.dim)
    loss = sum(cp.sum_squares(y - X @ (mean + V[t])) for t, (X, y) in enumerate(logs.by_task()))
    optimum = cp.Problem(cp.Minimize(loss / logs.n_rows + 0.05 * cp.normNuc(V))).solve(solver=cp.SCS, eps=1e-10)
    for solver in ("proximal", "cvxpy"):
        solution = bm.TraceNorm(penalty=0.05, centre=True, solver=solver).solve(logs)
        reached = objective(logs, solution.weights, 0) + 0.05 * np.linalg.norm(solution.deviations, "nuc")
        assert (solution.objective, reached) == pytest.approx((optimum, optimum), rel=1e-6)


CENTRED = [bm.TraceNorm(centre=True), bm.TraceNorm(centre=True, penalty="cv"), bm.Moments(centre=True)]


@pytest.mark.parametrize("learner", [*CENTRED, bm.Moments("pairs", centre=True)], ids=repr)
def test_a_centred_learner_keeps_the_mean_out_of_the_subspace(learner):
    world = bm.Gaussian(dim=8, rank=2, mean_norm=2, past_tasks=400, level=3).sample(0)
    prior = learner.fit(world.logs)
    assert prior.rank == 2
    assert np.linalg.norm(prior.mean - world.true_prior.mean) < 0.2
    assert prior.noise == pytest.approx(0.5, rel=0.25)
    bm.testing.check_learner(learner)


@pytest.mark.parametrize("learner", CENTRED, ids=repr)
def test_tasks_without_a_mean_get_less_of_one_than_least_squares_gives(learner):
    logs = bm.Gaussian(dim=30, rank=2).sample(0).logs
    pooled = np.linalg.lstsq(logs.features, logs.reward)[0]
    assert np.linalg.norm(learner.fit(logs).mean) < np.linalg.norm(pooled) / 2


def test_centred_moments_are_those_of_the_pooled_residuals(make_logs):
    logs = make_logs([10] * 20, 4)
    X = logs.features
    residuals = logs.reward - X @ np.linalg.lstsq(X, logs.reward)[0]
    np.testing.assert_allclose(bm.Moments(centre=True).matrix(logs), X.T * residuals**2 @ X / len(X))
