"""The risk of the weighted minimum-norm interpolator, on both sides of the interpolation peak."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit

from banditmeta._support.checks import Array, as_array, check_integer, check_number
from banditmeta.learners.weighting.covariances import checked_pair, roots


def risk(representation: ArrayLike, task_cov: ArrayLike, feature_cov: ArrayLike, noise: float, shots: int) -> float:
    """E (y − xᵀβ̂)² for β̂ = Λ(XΛ)⁺y on a new task with Gaussian features, noise included.

    With R the rank of Σ_F^½Λ, it is exact for R < m − 1, infinite from m − 1 to m + 1, and asymptotic above.

    Parameters
    ----------
    representation : (d, R)
        Any Λ.
    task_cov, feature_cov : (d, d)
    """
    tasks, features = checked_pair(task_cov, feature_cov)
    weights = as_array("representation", representation, len(tasks), "R")
    check_number("noise", noise)
    check_integer("shots", shots, 1)
    root = roots(features)[0]
    canonical = root.T @ tasks @ root
    U, singular, _ = np.linalg.svd(root.T @ weights, full_matrices=False)
    used = singular > 1e-12 * singular.max(initial=0)
    s = np.sum(U * (canonical @ U), axis=0)[used]
    return risk_of_weights(singular[used], s, noise**2 + max(np.trace(canonical) - s.sum(), 0), shots)


def risk_of_weights(weights: Array, s: Array, noise2: float, m: int) -> float:
    """For positive `weights` λ on directions of task variance `s`, with the equivalent noise σ_R² = `noise2`."""
    R = len(weights)
    if R == 0:
        return float(noise2)
    if m - 1 > R:
        return float(noise2 * (1 + R / (m - R - 1)))
    if m + 1 >= R:
        return np.inf
    # θ_i = ξλ_i²/(1 + ξλ_i²) is a logistic function of log ξ, and the θ must sum to m.
    logits = 2 * np.log(weights / weights.max())
    log_xi = brentq(lambda x: expit(x + logits).sum() - m, -50, 50 - logits.min(), xtol=1e-14)
    return risk_of_theta(expit(log_xi + logits), s, noise2, m)


def risk_of_theta(theta: Array, s: Array, noise2: float, m: int) -> float:
    """The paper's Equation 3.3, with m·σ_R² as its noise term where the paper prints (‖θ‖² + 1)·σ_R²."""
    slack = theta @ (1 - theta)  # m − ‖θ‖², without the cancellation.
    return float(m * ((1 - theta) ** 2 @ s + noise2) / slack) if slack > 0 else np.inf
