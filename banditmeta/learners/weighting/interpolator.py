"""The few-shot estimator itself."""

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import Array, as_array, check_number
from banditmeta._support.linalg import ridge_posterior

#: A ridge that is this share of Z's squares changes only directions under 1e-5 of its size.
VANISHING = 1e-11


def interpolate(representation: ArrayLike, X: ArrayLike, y: ArrayLike, *, ridge: float = 0) -> Array:
    """β̂ = Λ(XΛ)⁺y, (d,): of the β = Λα that fit best, the one with the shortest α.

    With `ridge`, α minimises ‖XΛα − y‖² + ridge·‖α‖²; this tends to the interpolator as `ridge` goes to zero.

    Parameters
    ----------
    representation : (d, R)
    X : (m, d)
    y : (m,)
    """
    weights = as_array("representation", representation, "d", "R")
    X = as_array("X", X, "m", len(weights))
    y = as_array("y", y, len(X))
    check_number("ridge", ridge)
    return weights @ shortest_fit(X @ weights, y, ridge)


def shortest_fit(Z: Array, y: Array, ridge: float = 0) -> Array:
    """The shortest least-squares α for Z (..., m, R) and y (..., m)."""
    U, s, Vt = np.linalg.svd(Z, full_matrices=False)
    used = s > np.finfo(float).eps * max(Z.shape[-2:]) * s[..., :1]
    gain = np.divide(s, s * s + ridge, out=np.zeros_like(s), where=used)
    alpha: Array = np.vecmat(np.vecmat(y, U) * gain, Vt)
    return alpha


def nearly_shortest_fit(Z: Array, y: Array) -> Array:
    """For a stack of problems, α = Zᵀ(ZZᵀ + εI)⁻¹y with a vanishing ε. That takes a tenth of an SVD's time."""
    ridge = VANISHING * np.sum(Z**2, axis=(1, 2))[:, None]
    root, scaled = ridge_posterior(Z.mT, 1 / np.where(ridge > 0, ridge, 1))
    return np.asarray(np.matvec(scaled, np.matvec(root, np.vecmat(y, root))))
