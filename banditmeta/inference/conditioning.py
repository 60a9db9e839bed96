"""Updates of a Gaussian belief that is kept as one matrix [S a]: a root S of its covariance, and its mean a."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.compiled import compiled


@compiled
def _project(z: Array, matrix: Array, f: Array) -> None:
    """Write f = zᵀ·matrix."""
    f.fill(0)
    for i in range(len(z)):
        for j in range(len(f)):
            f[j] += z[i] * matrix[i, j]


@compiled
def _step(matrix: Array, f: Array, shrink: float, move: float, Sf: Array) -> None:
    """For one task: write `Sf`, and then S −= Sf·fᵀ·shrink and a += Sf·move. The last entry of f is not used."""
    k = len(f) - 1
    for i in range(len(matrix)):
        total = 0.0
        for j in range(k):
            total += matrix[i, j] * f[j]
        Sf[i] = total
        for j in range(k):
            matrix[i, j] -= total * shrink * f[j]
        matrix[i, k] += total * move


@compiled
def condition_one(matrix: Array, z: Array, reward: float, sigma: float, Sf: Array) -> tuple[float, float]:
    """Condition one task's [S a] on a row, in place (Potter). With f = Sᵀz, e = reward − zᵀa and v = fᵀf + σ²:

        a += S f·e/v        S −= S f fᵀ/(v + σ√v)

    Writes S f, and returns e and v.
    """
    if len(z) != len(matrix):
        raise ValueError("a row has another number of features than the belief")
    f = np.empty(matrix.shape[1])
    _project(z, matrix, f)
    error, variance = reward - f[-1], sigma * sigma
    for j in range(len(f) - 1):
        variance += f[j] * f[j]
    _step(matrix, f, 1 / (variance + sigma * np.sqrt(variance)), error / variance, Sf)
    return error, variance


@compiled
def condition(matrix: Array, z: Array, reward: Array, sigma: float) -> tuple[Array, Array, Array]:
    """`condition_one` for each task. Returns e, v and S f."""
    if not len(matrix) == len(z) == len(reward):
        raise ValueError("there must be one row and one reward for each task")
    error, variance, Sf = np.empty(len(z)), np.empty(len(z)), np.empty(z.shape)
    for t in range(len(z)):
        error[t], variance[t] = condition_one(matrix[t], z[t], reward[t], sigma, Sf[t])
    return error, variance, Sf


def means_and_variances(matrix: Array, z: Array) -> tuple[Array, Array]:
    """`moments_under`, for arms that may be any view. Tasks that share one array of arms get no copies of it."""
    return moments_under(np.ascontiguousarray(matrix), np.ascontiguousarray(z if z.strides[0] else z[:1], dtype=float))


@compiled
def moments_under(matrix: Array, z: Array) -> tuple[Array, Array]:
    """zᵀa and ‖Sᵀz‖², (M, K) each, for each task's [S a] and arms z (M, K, d). Arms (1, K, d) are every task's."""
    M, K, k = len(matrix), z.shape[1], matrix.shape[2] - 1
    mean, variance, product = np.empty((M, K)), np.empty((M, K)), np.empty((K, k + 1))
    for t in range(M if K else 0):
        np.dot(z[t % len(z)], matrix[t], product)
        for arm in range(K):
            total = 0.0
            for j in range(k):
                total += product[arm, j] * product[arm, j]
            mean[t, arm], variance[t, arm] = product[arm, k], total
    return mean, variance


@compiled
def upper_bounds(matrix: Array, z: Array, alpha: float) -> Array:
    """The mean plus `alpha` standard deviations, (M, K)."""
    mean, variance = moments_under(matrix, z)
    for t in range(len(mean)):
        for arm in range(mean.shape[1]):
            mean[t, arm] += alpha * np.sqrt(variance[t, arm])
    return mean


@compiled
def condition_on_many(matrix: Array, z: Array, rewards: Array, noises: Array) -> float:
    """`condition_one` for n rows of one task. Returns their log-likelihood."""
    if not len(z) == len(rewards) == len(noises):
        raise ValueError("there must be one reward for each row")
    Sf, deviance = np.empty(len(matrix)), 0.0
    for row in range(len(z)):
        error, variance = condition_one(matrix, z[row], rewards[row], noises[row], Sf)
        deviance += error * error / variance + np.log(2 * np.pi * variance)
    return -deviance / 2


@compiled
def match_moments(matrix: Array, f: Array, slope: Array, curvature: Array) -> Array:
    """`condition` for any likelihood, from a row's slope g and curvature κ, and f = Sᵀz with a last entry of 0.

    Returns S f.

        a += S f·g        S −= S f fᵀ·κ/(1 + √(1 − κ fᵀf))
    """
    Sf = np.empty(matrix.shape[:2])
    for t in range(len(f)):
        left = 1.0
        for entry in f[t]:
            left -= curvature[t] * entry * entry
        _step(matrix[t], f[t], curvature[t] / (1 + np.sqrt(max(left, 0.0))), slope[t], Sf[t])
    return Sf


def let_drift(matrix: Array, drift: float) -> None:
    """One step of a Kalman filter's prediction, in the coordinates where the prior is N(0, I)."""
    S = matrix[:, :-1, :-1]
    kept = 1 - drift**2
    S[:] = np.linalg.cholesky(kept * S @ S.mT + max(drift**2, 1e-13) * np.eye(S.shape[1]))
    matrix[:, :-1, -1] *= np.sqrt(kept)
