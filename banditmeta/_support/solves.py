"""Many small linear systems, one after another, so that each stays in the processor's cache."""

from math import isfinite

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled, subroutine
from banditmeta._support.products import add_product, inner_products, multiply

#: Tasks are taken together until their features are so many numbers.
NUMBERS_AT_ONCE = 2048
#: A regression's rows are gathered so many at a time.
ROWS_AT_ONCE = 128
#: The numbers of single precision in the widest vector registers.
LANES = 16


@subroutine
def _invert(M: Array, R: Array) -> float:
    """Write the lower triangle of R = L⁻¹, for M = LLᵀ. Returns log|M|, which is NaN unless M is positive definite.

    Row i of L is R·M[i], for the rows of R above it. Row i of R then follows from LR = I.
    """
    log_det = 0.0
    for i in range(len(M)):
        pivot = M[i, i]
        for j in range(i):
            R[i, j] = 0
        for p in range(i):
            entry = 0.0
            for j in range(p + 1):
                entry += R[p, j] * M[i, j]
            pivot -= entry * entry
            for j in range(p + 1):
                R[i, j] -= entry * R[p, j]
        R[i, i] = 1 / np.sqrt(pivot)
        for j in range(i):
            R[i, j] *= R[i, i]
        log_det += np.log(pivot)
    return log_det


@compiled
def _invert_each(M: Array, R: Array) -> float:
    log_det = 0.0
    for t in range(len(M)):
        log_det += _invert(M[t], R[t])
    return log_det


def inverse_cholesky(M: Array) -> Array:
    """R (n, k, k), lower triangular, with RᵀR = M⁻¹ for a stack of positive definite M."""
    R = np.zeros(M.shape)
    check_definite(_invert_each(np.ascontiguousarray(M, dtype=float), R))
    return R


def check_definite(log_det: float) -> None:
    if not isfinite(log_det):
        raise np.linalg.LinAlgError("a matrix is not positive definite")


@compiled
def woodbury(terms: Array, inverse_D: Array, alpha: Array, diagonal: Array) -> float:
    """For t problems with C = D + ZZᵀ, and M = I + ZᵀD⁻¹Z. Returns Σ log|M| + rᵀC⁻¹r.

    `terms` (t, m, 1 + k) comes as [r, Z], and is left as [C⁻¹r, GZ] for G = C⁻¹ − C⁻¹rrᵀC⁻¹. Also written are
    α = M⁻¹ZᵀD⁻¹r, (t, k), and the `diagonal` of G, (t, m). By Woodbury's identity,

        [C⁻¹r, GZ] = D⁻¹[r, Z]·P        P = (1, −α)(1, −α)ᵀ + diag(0, M⁻¹)
    """
    _, m, width = terms.shape
    k = width - 1
    weighted, P = np.empty((m, width)), np.empty((width, width))
    columns, weighted_columns = np.empty((width, m)), np.empty((width, m))
    M, R = np.empty((k, k)), np.zeros((k, k))
    total = 0.0
    for t in range(len(terms)):
        for i in range(m):
            for j in range(width):
                columns[j, i] = terms[t, i, j]
                weighted[i, j] = weighted_columns[j, i] = inverse_D[t, i] * terms[t, i, j]
        inner_products(weighted_columns, columns, P, m, True)
        for i in range(k):
            for j in range(i + 1):
                M[i, j] = P[1 + i, 1 + j] + (i == j)
        total += _invert(M, R)
        multiply(R.T, R, M)
        for i in range(k):
            entry = 0.0
            for j in range(k):
                entry += M[i, j] * P[1 + j, 0]
            alpha[t, i] = entry
            total += entry * entry
        P[0, 0] = 1
        for i in range(k):
            P[0, 1 + i] = P[1 + i, 0] = -alpha[t, i]
            for j in range(k):
                P[1 + i, 1 + j] = M[i, j] + alpha[t, i] * alpha[t, j]
        inner_products(weighted, P, terms[t], width, False)
        for i in range(m):
            entry = inverse_D[t, i]
            for j in range(width):
                entry -= terms[t, i, j] * weighted[i, j]
            diagonal[t, i] = entry
            total += terms[t, i, 0] ** 2 / inverse_D[t, i]
    return total


@compiled
def woodbury_on_features(
    X: Array, y: Array, weights: Array, inverse_D: Array
) -> tuple[float, Array, Array, Array, Array]:
    """`woodbury` for [r, Z] = [y, 0] + X·weights, with X (t, m, d). It fetches X from memory only once.

    Returns its sum, `terms`, α and `diagonal`; and Σ termsᵀX, (1 + k, d).
    """
    (n, m, d), width = X.shape, weights.shape[1]
    terms, alpha, diagonal = np.empty((n, m, width)), np.empty((n, width - 1)), np.empty((n, m))
    flat_X, flat_terms = X.reshape(n * m, d), terms.reshape(n * m, width)
    weight_columns = weights.T.copy()
    total, sums = 0.0, np.zeros((width, d))
    step = 1 + NUMBERS_AT_ONCE // max(m * d, 1)
    for first in range(0, n, step):
        last = min(first + step, n)
        rows, own = flat_X[first * m : last * m], flat_terms[first * m : last * m]
        inner_products(rows, weight_columns, own, d, False)
        for t in range(first, last):
            for i in range(m):
                terms[t, i, 0] += y[t, i]
        total += woodbury(terms[first:last], inverse_D[first:last], alpha[first:last], diagonal[first:last])
        add_product(own.T, rows, sums)
    return total, terms, alpha, diagonal, sums


def padded(X: Array) -> Array:
    """In single precision, and with at least one more column: zeros, up to a whole number of vector registers."""
    wider = np.zeros((len(X), (X.shape[1] // LANES + 1) * LANES), np.float32)
    wider[:, : X.shape[1]] = X
    return wider


@compiled
def sparse_regressions(
    starts: Indices,
    others: Indices,
    y: Array,
    h: Array,
    offset: Array,
    X: Array,
    variance: Array,
    mean: Array,
    precision: Array,
) -> float:
    """Regression e has the rows from `starts[e]` to `starts[e + 1]`, each with a reward y and a precision h.

    Its `offset`, and the mean `X` and the `variance` of its regressors x, are those at `others[row]`, `padded`.
    `mean` and `precision` (n, k) come as the prior's, and are left as the posterior's mean and the diagonal of

        A = Σ h·xxᵀ + diag(Σ h·Var x + the prior's precision)

    Returns Σ h·E(y − offset − xᵀw)² under the factorised posterior.
    """
    k, width = mean.shape[1], X.shape[1]
    rows, columns = np.empty((ROWS_AT_ONCE, width), np.float32), np.empty((k + 1, ROWS_AT_ONCE), np.float32)
    part, sums = np.empty((k + 1, k + 1), np.float32), np.empty((k + 1, k + 1))
    A, R = np.empty((k, k)), np.zeros((k, k))
    from_variance, b, w = np.empty(width, np.float32), np.empty(k), np.empty(k)
    squares = 0.0
    for e in range(len(mean)):
        sums.fill(0)
        from_variance.fill(0)
        for first in range(starts[e], starts[e + 1], ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, starts[e + 1] - first)
            for i in range(count):
                other, weight = np.uint32(others[first + i]), h[first + i]
                root = np.sqrt(weight)
                for j in range(width):
                    rows[i, j] = root * X[other, j]
                rows[i, k] = root * (y[first + i] - offset[other])
                for j in range(width):
                    from_variance[j] += weight * variance[other, j]
            depth = -(-count // LANES) * LANES  # Zeros fill the last vector register.
            for j in range(k + 1):
                for i in range(count):
                    columns[j, i] = rows[i, j]
                for i in range(count, depth):
                    columns[j, i] = 0
            inner_products(columns, columns, part, depth, True)
            for i in range(k + 1):
                for j in range(i + 1):
                    sums[i, j] += part[i, j]
        for i in range(k):
            sums[i, i] += from_variance[i]
            for j in range(i + 1):
                A[i, j] = sums[i, j]
            # Single precision blurs the sums by about this share, which must not leave A indefinite.
            A[i, i] += precision[e, i] + 1e-6 * sums[i, i]
            b[i] = sums[k, i] + precision[e, i] * mean[e, i]
        _invert(A, R)
        w.fill(0)
        for i in range(k):
            whitened = 0.0
            for j in range(i + 1):
                whitened += R[i, j] * b[j]
            for j in range(i + 1):
                w[j] += whitened * R[i, j]
        squares += float(sums[k, k])
        for i in range(k):
            squares += w[i] * (b[i] - precision[e, i] * w[i] - 2 * sums[k, i]) + sums[i, i] / A[i, i]
            mean[e, i], precision[e, i] = w[i], A[i, i]
    return squares
