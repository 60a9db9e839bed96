import cvxpy as cp
import numpy as np
import pytest

import banditmeta as bm

SPARSE = bm.Gaussian(dim=60, support=4, rank=4, past_tasks=40, new_tasks=60)


@pytest.mark.parametrize("counts", [[10] * 8, [1, 2, 3, 7, 20, 40]], ids=["even", "uneven"])
def test_the_group_lasso_matches_cvxpy(counts, make_logs):
    logs = make_logs(counts, 6, rank=1)
    W = cp.Variable((logs.n_tasks, logs.dim))
    loss = sum(cp.sum_squares(y - X @ W[t]) for t, (X, y) in enumerate(logs.by_task()))
    optimum = cp.Problem(cp.Minimize(loss / logs.n_rows + 0.15 * cp.sum(cp.norm(W, axis=0)))).solve(cp.CLARABEL)
    solution = bm.GroupLasso(0.15).solve(logs)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert solution.weights.any(axis=0).tolist() == (np.linalg.norm(W.value, axis=0) > 1e-5).tolist()
    assert 0 < solution.weights.any(axis=0).sum() < 6


@pytest.mark.parametrize("learner", [bm.Auto(), bm.GroupLasso()], ids=["auto", "group lasso"])
@pytest.mark.parametrize("seed", range(2))
def test_the_features_that_matter_are_found(learner, seed):
    world = SPARSE.sample(seed)
    wanted, prior = np.flatnonzero(world.true_prior.factor.any(axis=1)), learner.fit(world.logs)
    found = prior.diagnostics["support"]
    assert len(wanted) == 4
    assert set(wanted) <= set(found)
    assert len(found) <= 2 * len(wanted)
    assert np.flatnonzero(prior.covariance.diagonal()).tolist() == found


@pytest.mark.parametrize("sizes", [{"dim": 30, "past_tasks": 60}, {"dim": 150, "rank": 6, "past_tasks": 100}], ids=str)
def test_dense_tasks_keep_all_their_features(sizes):
    assert bm.Auto().fit(bm.Gaussian(**sizes).sample(0).logs).diagnostics["support"] is None


def test_bad_settings_are_named(make_logs):
    with pytest.raises(ValueError, match="needs a number"):
        bm.GroupLasso().solve(make_logs([3], 2))
    with pytest.raises(ValueError, match="support"):
        bm.Gaussian(dim=5, support=6)


@pytest.mark.parametrize("seed", range(3))
def test_scarce_logs_show_no_means_that_are_not_there(seed):
    world = bm.Gaussian(dim=80, support=6, rank=6, past_tasks=20, past_rounds=25).sample(seed)
    assert len(bm.Auto().fit(world.logs).diagnostics["support"]) <= 9
