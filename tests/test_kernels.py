"""The compiled loops, against NumPy's general routines."""

import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from banditmeta._support.compiled import compiled
from banditmeta._support.products import add_product, inner_products, multiply
from banditmeta._support.solves import (
    ROWS_AT_ONCE,
    inverse_cholesky,
    padded,
    sparse_regressions,
    woodbury,
    woodbury_on_features,
)
from banditmeta.inference.conditioning import condition, condition_on_many, moments_under, upper_bounds
from banditmeta.learners.weighting.interpolator import nearly_shortest_fit


def all_products(A, B, written, added, from_rows):
    multiply(A, B, written)
    add_product(A, B, added)
    inner_products(A, B.T, from_rows, len(B), False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_of_every_small_shape_are_right_and_touch_nothing_else(rng, dtype):
    products = compiled(all_products)
    for m, depth, n in itertools.product([0, 2, 5, 11], [0, 3, 4, 9], [*range(10), 33]):
        # Whole numbers, so that every sum is exact. All are views inside larger arrays.
        A, B, before = (rng.integers(-9, 9, (40, 40)).astype(dtype) for _ in range(3))
        A, B, inside = A[:depth, :m].T, B[:depth, :n], np.s_[1 : 1 + m, 1 : 1 + n]
        found, wanted = np.array([before] * 3), np.array([before] * 3)
        products(A, B, *(own[inside] for own in found))
        wanted[0][inside] = wanted[2][inside] = A @ B
        wanted[1][inside] += A @ B
        assert (found == wanted).all(), (m, depth, n)


@pytest.mark.parametrize("k", [0, 1, 3, 21])
def test_the_inverse_root(rng, k):
    Z = rng.standard_normal((5, 30, k))
    M = Z.mT @ Z + np.eye(k)
    assert inverse_cholesky(M) == pytest.approx(np.linalg.inv(np.linalg.cholesky(M)))


@pytest.mark.parametrize("corner", [-1, 0.25, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(corner):
    with pytest.raises(np.linalg.LinAlgError):
        inverse_cholesky(np.array([[[1, 0.5], [0.5, corner]]]))


@pytest.mark.parametrize(("m", "k"), [(1, 1), (4, 0), (3, 7), (20, 4)])
def test_woodbury(rng, m, k):
    given, D = rng.standard_normal((3, m, 1 + k)), rng.uniform(0.5, 2, (3, m))
    terms, alpha, diagonal = given.copy(), np.empty((3, k)), np.empty((3, m))
    total = woodbury(terms, 1 / D, alpha, diagonal) + np.log(D).sum()
    for t in range(3):
        r, Z = given[t, :, 0], given[t, :, 1:]
        inverse = np.linalg.inv(np.diag(D[t]) + Z @ Z.T)
        Cr = inverse @ r
        assert terms[t] == pytest.approx(np.column_stack([Cr, (inverse - np.outer(Cr, Cr)) @ Z]))
        assert (alpha[t], diagonal[t]) == (pytest.approx(Cr @ Z), pytest.approx(inverse.diagonal() - Cr**2))
        total -= r @ Cr - np.linalg.slogdet(inverse)[1]
    assert total == pytest.approx(0, abs=1e-9)


def test_woodbury_on_more_features_than_are_taken_at_once(rng):
    X, y, weights = rng.standard_normal((50, 7, 20)), rng.standard_normal((50, 7)), rng.standard_normal((20, 3))
    inverse_D = rng.uniform(0.5, 2, y.shape)
    terms, alpha, diagonal = X @ weights + y[..., None] * [1, 0, 0], np.empty((50, 2)), np.empty(y.shape)
    wanted = woodbury(terms, inverse_D, alpha, diagonal), terms, alpha, diagonal, np.einsum("tmk,tmd->kd", terms, X)
    for found, right in zip(woodbury_on_features(X, y, weights, inverse_D), wanted, strict=True):
        assert found == pytest.approx(right)


@pytest.mark.parametrize("k", [1, 4, 16])
def test_regressions_of_no_rows_and_of_very_many(rng, k):
    starts = np.cumsum([0, 0, 1, 2 * ROWS_AT_ONCE + 3])
    others = rng.integers(50, size=starts[-1], dtype=np.int32)
    y, h = rng.random((2, len(others)), dtype=np.float32)
    X, variance = rng.random((2, 50, k), dtype=np.float32)
    offset = rng.random(50, dtype=np.float32)
    mean, precision = np.ones((3, k), dtype=np.float32), np.full((3, k), 2, dtype=np.float32)
    sparse_regressions(starts, others, y, h, offset, padded(X), padded(variance), mean, precision)
    for e, rows in enumerate(map(slice, starts, starts[1:])):
        x = X[others[rows]].astype(float)
        A = x.T * h[rows] @ x + np.diag(2 + h[rows] @ variance[others[rows]])
        assert mean[e] == pytest.approx(np.linalg.solve(A, 2 + h[rows] * (y - offset[others])[rows] @ x), abs=1e-4)
        assert precision[e] == pytest.approx(A.diagonal(), rel=1e-4)


@pytest.mark.parametrize("k", [0, 2, 5])
def test_conditioning_is_bayes_rule(rng, k):
    start, X, y = rng.standard_normal((5, k + 1)), rng.standard_normal((7, 5)), rng.standard_normal(7)
    mean, covariance = start[:, -1], start[:, :-1] @ start[:, :-1].T
    C = X @ covariance @ X.T + 0.25 * np.eye(7)
    gain = covariance @ X.T @ np.linalg.inv(C)
    wanted = X @ (mean + gain @ (y - X @ mean)), np.diag(X @ (covariance - gain @ X @ covariance) @ X.T)

    matrices = np.array([start, start])
    assert condition_on_many(matrices[:1], X[None], y[None], np.full((1, 7), 0.5)) == pytest.approx(
        [multivariate_normal(X @ mean, C).logpdf(y)]
    )
    for row in range(7):
        condition(matrices[1:], X[[row]], y[[row]], 0.5)
    for found, right in zip(moments_under(matrices, X[None]), wanted, strict=True):
        assert found == pytest.approx(np.array([right, right]))
    assert upper_bounds(matrices[:1], X[None], 2.0)[0] == pytest.approx(wanted[0] + 2 * np.sqrt(wanted[1]))


@pytest.mark.parametrize(("tasks", "rows", "dim", "rewards"), [(1, 3, 3, 3), (1, 1, 4, 1), (2, 2, 3, 1)])
def test_rows_of_the_wrong_shape_are_refused_and_change_nothing(tasks, rows, dim, rewards):
    matrices = np.ones((3, 3, 4))
    with pytest.raises(ValueError, match="row"):
        condition(matrices[:tasks], np.ones((rows, dim)), np.ones(rewards), 1.0)
    assert (matrices == 1).all()


@pytest.mark.parametrize("directions", [0, 2, 5, 9])
def test_a_vanishing_ridge_is_the_pseudo_inverse(rng, directions):
    Z, y = rng.standard_normal((4, 5, directions)), rng.standard_normal((4, 5))
    assert nearly_shortest_fit(Z, y) == pytest.approx(np.matvec(np.linalg.pinv(Z), y), rel=1e-3, abs=1e-3)
