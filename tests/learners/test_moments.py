from itertools import permutations

import numpy as np
import pytest

import banditmeta as bm

ESTIMATORS = ["squares", "pairs", "split", "means"]
FEATURES = np.array([[1.0, 0.5, 0.0], [0.5, 2.0, -0.4], [0.0, -0.4, 0.6]])
TASKS = np.array([[0.5, -0.2, 0.1], [-0.2, 0.3, 0.0], [0.1, 0.0, 0.8]])


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(150_000), rng.integers(1, 8, 150_000))
    X = rng.multivariate_normal(np.zeros(3), FEATURES, len(task))
    W = rng.multivariate_normal(np.zeros(3), TASKS, 150_000)
    return bm.TaskLogs(task, X, np.vecdot(X, W[task]) + 0.5 * rng.standard_normal(len(task)))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_mean_matches_the_formula(many, estimator):
    M, c = FEATURES @ TASKS @ FEATURES, np.trace(TASKS @ FEATURES) + 0.25
    expected = {"squares": 2 * M + c * FEATURES, "means": M + (M + c * FEATURES) * np.mean(1 / many.counts)}
    wanted = expected.get(estimator, M)
    assert np.linalg.norm(bm.Moments(estimator).matrix(many) - wanted) < 0.025 * np.linalg.norm(wanted)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fit_removes_the_bias_and_the_feature_covariance(many, estimator):
    assert bm.Moments(estimator, rank=3).fit(many).covariance == pytest.approx(TASKS, abs=0.03)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_matrix_equals_a_plain_loop(make_logs, estimator):
    logs, parts = make_logs([1, 2, 5, 4, 9], 3), []
    for X, y in logs.by_task():
        b, half = X * y[:, None], len(y) // 2
        if estimator == "squares":
            parts.append(b.T @ b / len(y))
        elif estimator == "means":
            parts.append(np.outer(b.mean(0), b.mean(0)))
        elif half and estimator == "pairs":
            parts.append(np.mean([np.outer(u, v) for u, v in permutations(b, 2)], axis=0))
        elif half:
            cross = np.outer(b[:half].mean(0), b[half:].mean(0))
            parts.append((cross + cross.T) / 2)
    assert bm.Moments(estimator).matrix(logs) == pytest.approx(np.mean(parts, axis=0))


def test_pairs_need_two_rows(make_logs):
    with pytest.raises(ValueError, match="two rows"):
        bm.Moments("pairs").fit(make_logs([1] * 9, 3))
