"""The representation of least risk."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from banditmeta._support.checks import Array, as_array, check_integer, check_number, check_rank
from banditmeta.learners.weighting.covariances import Reduction, reduction
from banditmeta.learners.weighting.theory import risk_of_theta, risk_of_weights


def optimal_theta(variances: ArrayLike, noise: float, shots: int, *, theta_min: float = 0) -> Array:
    """The θ (R,) of least risk with Σθ = m and theta_min ≤ θ ≤ 1 − theta_min·(R − m)/m, for R > m.

    `variances` and `noise` are those of a `Reduction`. The optimum is θ_i = clip(1 − C/(s_i + c)) with
    c = risk/m; the paper's Lemma 1 prints s_i squared. Solving for C and c in turn is Dinkelbach's method for
    a ratio, which converges superlinearly.
    """
    s = as_array("variances", variances, "R")
    check_number("noise", noise)
    check_integer("shots", shots, 1)
    R = len(s)
    m = shots
    if m >= R:
        raise ValueError(f"θ is defined only for more directions than shots, not for {R} and {m}")
    if s.min() < 0:
        raise ValueError("variances must not be negative")
    check_number("theta_min", theta_min, 0, m / R)
    low = theta_min
    high = 1 - theta_min * (R - m) / m
    theta = np.full(R, m / R)
    if high - low < 1e-12 or not s.any():
        return theta

    def theta_at(log_C: float, total: Array) -> Array:
        clipped: Array = np.clip(1 - np.exp(log_C) / total, low, high)
        return clipped

    for _ in range(100):
        # Without noise the risk can reach zero, where the weights would be infinite.
        total = s + max(risk_of_theta(theta, s, noise**2, m) / m, 1e-12 * s.max())
        bracket = np.log(total.min()) - 40, np.log(total.max()) + 1
        log_C = brentq(lambda x, total: theta_at(x, total).sum() - m, *bracket, args=(total,), xtol=1e-15)
        before = theta
        theta = theta_at(log_C, total)
        if np.abs(theta - before).max() < 1e-12:
            break
    return theta


def optimal_representation(
    task_cov: ArrayLike,
    feature_cov: ArrayLike,
    noise: float,
    shots: int,
    *,
    directions: int | None = None,
    theta_min: float = 0,
) -> Array:
    """The Λ (d, R) of least risk: Σ_F^−½ U_R diag(λ), with λ = √(θ/(1 − θ)).

    The paper's Algorithm 1 prints the exponent −2 for −½. With no more directions than shots the weights do
    not change the risk; they are then the tasks' standard deviations.

    Parameters
    ----------
    task_cov, feature_cov : (d, d)
    directions : int, optional
        R; by default the number that gives the least risk.
    theta_min : float
        The robust bound on θ, at most shots/R. It keeps Λ well conditioned when Σ_T is only an estimate.
    """
    check_integer("shots", shots, 1)
    check_integer("directions", directions, optional=True)
    check_number("theta_min", theta_min, 0, 1)
    whole = reduction(task_cov, feature_cov, noise)
    check_rank("directions", directions, len(whole.variances))
    if directions is None:
        directions = least_risk_directions(whole, shots, theta_min)
    return weighted(whole.keep(directions), shots, theta_min)


def _usable(problem: Reduction) -> int:
    return int(problem.projection.any(axis=0).sum())


def _weights(problem: Reduction, shots: int, theta_min: float) -> Array:
    s = problem.variances[: _usable(problem)]
    if len(s) <= shots:
        return np.sqrt(s + (1e-8 * s.max(initial=0) or 1))
    theta = optimal_theta(s, problem.noise, shots, theta_min=theta_min)
    return np.sqrt(theta / (1 - theta))


def weighted(problem: Reduction, shots: int, theta_min: float = 0) -> Array:
    """The optimal Λ on all of a reduction's directions."""
    weights = _weights(problem, shots, theta_min)
    return problem.projection * np.pad(weights, (0, len(problem.variances) - len(weights)))


def candidate_directions(whole: Reduction, shots: int) -> list[int]:
    """The values of R worth comparing, away from the peak: all below it, and a grid above it."""
    d = _usable(whole)
    above = sorted(set(np.geomspace(shots + 2, d, 12).round())) if d >= shots + 2 else []
    return [0, *range(1, min(d + 1, shots - 1)), *map(int, above)]


def least_risk_directions(whole: Reduction, shots: int, theta_min: float = 0) -> int:
    def risk_at(R: int) -> float:
        problem = whole.keep(R)
        weights = _weights(problem, shots, theta_min)
        used = weights > 0
        unused = problem.variances[~used].sum()
        return risk_of_weights(weights[used], problem.variances[used], problem.noise**2 + unused, shots)

    feasible = [R for R in candidate_directions(whole, shots) if shots >= R or R * theta_min <= shots]
    return min(feasible, key=risk_at)
