"""Linear algebra that several parts share, most of it on stacks of small matrices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array
from banditmeta._support.solves import inverse_cholesky


class RidgePosterior(NamedTuple):
    """Of α ~ N(0, I), given rows r = Zα + noise with the diagonal precision Λ. For a stack of t problems:

    Attributes
    ----------
    root : (t, k, k)
        R, with the posterior covariance RRᵀ = (I + ZᵀΛZ)⁻¹.
    weighted : (t, m, k)
        ΛZ.
    """

    root: Array
    weighted: Array


def ridge_posterior(Z: Array, precision: Array) -> RidgePosterior:
    """For Z (t, m, k) and the diagonal of Λ (t, m)."""
    weighted = Z * precision[..., None]
    return RidgePosterior(inverse_cholesky(weighted.mT @ Z + np.eye(Z.shape[2])).mT, weighted)


def whitening(moment: Array, *, scale: Array | None = None, least: float = 1e-11) -> Array:
    """W (d, r) with Wᵀ·moment·W = I. Its columns go from the least variance to the most.

    Features are first divided by their `scale`, by default their own. Directions that then have a variance below
    `least` count as exactly collinear, and are dropped.
    """
    scale = np.sqrt(moment.diagonal().clip(0)) if scale is None else scale
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(moment / scale / scale[:, None])
    kept = values > least * max(values.max(initial=0), 1)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None])


def left_inverse(root: Array) -> Array:
    """The pseudo-inverse (k, d) of a covariance's root (d, k), whatever the scales of its rows."""
    scale = np.linalg.norm(root, axis=1) + np.finfo(float).tiny ** 0.5
    return np.asarray(np.linalg.pinv(root / scale[:, None]) / scale)


def for_each_task(change: Callable[[Array], NDArray[Any]], arms: Array) -> NDArray[Any]:
    """`change(arms)`. If all tasks share one array of arms, as a broadcast view, so does the result."""
    if arms.ndim < 3 or arms.strides[0] or len(arms) < 2:
        return change(arms)
    changed = change(arms[:1])
    return np.broadcast_to(changed, (len(arms), *changed.shape[1:]))


def chosen(values: NDArray[Any], choices: Any) -> NDArray[Any]:
    """Each task's entry of values (M, K, ...) at its choice (M,). For one task, `take` is thrice as quick."""
    return values[0].take(choices, 0) if len(values) == 1 else values[np.arange(len(values)), choices]  # type: ignore[no-any-return]
