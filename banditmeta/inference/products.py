"""The array products that agents spend their time in, each by the way that was measured fastest."""

import numpy as np

from banditmeta._support.checks import Array


def rewards_under(weights: Array, arms: Array) -> Array:
    """xᵀw for weights (M, d) and arms (M, K, d). Unlike BLAS, einsum rounds identical arms identically."""
    return np.asarray(np.einsum("mkd,md->mk", arms, weights))


def outer(a: Array, b: Array) -> Array:
    """The outer products of two stacks of vectors."""
    if a.shape[1] < 16:
        return np.asarray(np.einsum("mi,mj->mij", a, b))
    # NumPy hands a product to BLAS only if the inner dimension is at least two.
    left = np.zeros((len(a), 2, a.shape[1]))
    right = np.zeros((len(b), 2, b.shape[1]))
    left[:, 0] = a
    right[:, 0] = b
    return left.mT @ right
