"""The array products that agents spend their time in, each by the way that was measured fastest."""

import numpy as np

from banditmeta._checks import Array

#: Up to this many multiplications, OpenBLAS does a thin product without repacking it, at twice the speed.
SMALL_PRODUCT = 2**18


def rewards_under(weights: Array, arms: Array) -> Array:
    """xᵀw for weights (M, d) and arms (M, K, d). Unlike BLAS, einsum rounds identical arms identically."""
    return np.asarray(np.einsum("mkd,md->mk", arms, weights))


def thin_product(x: Array, matrix: Array) -> Array:
    """x @ matrix, for x (..., d) and a matrix of few columns."""
    rows = x.reshape(-1, x.shape[-1])
    z = np.empty((len(rows), matrix.shape[1]))
    step = max(SMALL_PRODUCT // matrix.size, 64)
    for start in range(0, len(rows), step):
        rows[start : start + step].dot(matrix, z[start : start + step])
    return z.reshape(*x.shape[:-1], -1)


def outer(a: Array, b: Array) -> Array:
    """The outer product of two vectors, or those of two stacks of vectors."""
    if a.ndim == 1:
        return np.asarray(a[:, None].dot(b[None]))
    if a.shape[1] < 16:
        return np.asarray(np.einsum("mi,mj->mij", a, b))
    # NumPy hands a product to BLAS only if the inner dimension is at least two.
    left, right = np.zeros((len(a), 2, a.shape[1])), np.zeros((len(b), 2, b.shape[1]))
    left[:, 0], right[:, 0] = a, b
    return left.mT @ right
