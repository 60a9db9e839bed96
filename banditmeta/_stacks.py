"""Linear algebra on stacks of small matrices."""

from collections.abc import Callable

import numpy as np

from banditmeta._checks import Array


def inverse_cholesky(M: Array) -> Array:
    """R (n, k, k), lower triangular, with RᵀR = M⁻¹ for a stack of positive definite M.

    NumPy has no triangular solve for stacks, and its general inverse takes about twice as long as these k steps.
    """
    L = np.linalg.cholesky(M)
    scale = 1 / np.einsum("nii->ni", L)
    L *= -scale[:, :, None]
    R = np.zeros_like(L)
    for i in range(L.shape[1]):
        R[:, i : i + 1, :i] = L[:, i : i + 1, :i] @ R[:, :i, :i]
        R[:, i, i] = scale[:, i]
    return R


def for_each_task(change: Callable[[Array], Array], arms: Array) -> Array:
    """`change(arms)`. If all tasks share one array of arms, as a broadcast view, so does the result."""
    if arms.ndim < 3 or arms.strides[0] or len(arms) < 2:
        return change(arms)
    changed = change(arms[:1])
    return np.broadcast_to(changed, (len(arms), *changed.shape[1:]))
