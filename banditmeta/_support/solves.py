"""Many small linear systems, one after another, so that each stays in the processor's cache."""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled


@compiled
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
    if not np.isfinite(log_det):
        raise np.linalg.LinAlgError("a matrix is not positive definite")


@compiled
def woodbury(terms: Array, inverse_D: Array, alpha: Array, diagonal: Array) -> float:
    """For t problems with C = D + ZZᵀ, and M = I + ZᵀD⁻¹Z. Returns Σ log|M| + rᵀC⁻¹r.

    `terms` (t, m, 1 + k) comes as [r, Z], and is left as [C⁻¹r, C⁻¹Z − C⁻¹r·αᵀ], where C⁻¹Z = D⁻¹ZM⁻¹.
    Also written are α = ZᵀC⁻¹r, (t, k), and the `diagonal` of C⁻¹, (t, m).
    """
    _, m, width = terms.shape
    k = width - 1
    Z, DZ, CZ = np.empty((m, k)), np.empty((m, k)), np.empty((m, k))
    M, R = np.empty((k, k)), np.zeros((k, k))
    total = 0.0
    for t in range(len(terms)):
        for i in range(m):
            for j in range(k):
                Z[i, j] = terms[t, i, 1 + j]
                DZ[i, j] = inverse_D[t, i] * Z[i, j]
        if k:
            np.dot(DZ.T, Z, M)
            for j in range(k):
                M[j, j] += 1
            total += _invert(M, R)
            np.dot(R.T, R, M)
            np.dot(DZ, M, CZ)
        for j in range(k):
            alpha[t, j] = 0
        for i in range(m):
            for j in range(k):
                alpha[t, j] += terms[t, i, 0] * CZ[i, j]
        for j in range(k):
            total += alpha[t, j] ** 2
        for i in range(m):
            residual, diagonal[t, i] = terms[t, i, 0], inverse_D[t, i]
            explained = 0.0
            for j in range(k):
                residual -= Z[i, j] * alpha[t, j]
                explained += CZ[i, j] * DZ[i, j]
            diagonal[t, i] -= explained
            terms[t, i, 0] = Cr = inverse_D[t, i] * residual
            total += residual * Cr
            for j in range(k):
                terms[t, i, 1 + j] = CZ[i, j] - Cr * alpha[t, j]
    return total


#: A regression's rows are gathered so many at a time.
ROWS_AT_ONCE = 240


@compiled
def _add_products(columns: Array, count: int, sums: Array) -> None:
    """To the lower triangle of `sums`, the products of the first `count` entries of each two columns.

    Taken four at a time, they are quicker than BLAS at these sizes. Both arrays have room for three more columns.
    """
    for p in range(len(sums)):
        for q in range(0, p + 1, 4):
            a = b = c = d = np.float32(0)
            for i in range(count):
                a += columns[p, i] * columns[q, i]
                b += columns[p, i] * columns[q + 1, i]
                c += columns[p, i] * columns[q + 2, i]
                d += columns[p, i] * columns[q + 3, i]
            sums[p, q] += a
            sums[p, q + 1] += b
            sums[p, q + 2] += c
            sums[p, q + 3] += d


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

    Its `offset`, and the mean `X` and the `variance` of its regressors x, are those at `others[row]`. `mean` and
    `precision` (n, k) come as the prior's, and are left as the posterior's mean and the diagonal of

        A = Σ h·xxᵀ + diag(Σ h·Var x + the prior's precision)

    Returns Σ h·E(y − offset − xᵀw)² under the factorised posterior.
    """
    k = mean.shape[1]
    columns, sums = np.zeros((k + 4, ROWS_AT_ONCE), np.float32), np.empty((k + 1, k + 4))
    A, R = np.empty((k, k)), np.zeros((k, k))
    from_variance, b, w = np.empty(k, np.float32), np.empty(k), np.empty(k)
    squares = 0.0
    for e in range(len(mean)):
        sums.fill(0)
        from_variance.fill(0)
        for first in range(starts[e], starts[e + 1], ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, starts[e + 1] - first)
            for i in range(count):
                other, weight = others[first + i], h[first + i]
                root = np.sqrt(weight)
                for j in range(k):
                    columns[j, i] = root * X[other, j]
                columns[k, i] = root * (y[first + i] - offset[other])
                for j in range(k):
                    from_variance[j] += weight * variance[other, j]
            _add_products(columns, count, sums)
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
