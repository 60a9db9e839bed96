"""Updates of a Gaussian belief that is kept as one matrix [S a]: a root S of its covariance, and its mean a."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.compiled import compiled, subroutine
from banditmeta._support.products import multiply

#: A task's arms are scored so many at a time, to stay in the cache.
ARMS_AT_ONCE = 40


@subroutine
def _step(matrix: Array, t: int, f: Array, shrink: float, move: float, Sf: Array) -> None:
    """For task t: write `Sf[t]`, and then S −= Sf·fᵀ·shrink and a += Sf·move. Here f is (1, k + 1), and ends with 0."""
    _, d, width = matrix.shape
    for i in range(d):
        total = 0.0
        for j in range(width):
            total += matrix[t, i, j] * f[0, j]
        Sf[t, i] = total
        for j in range(width):
            matrix[t, i, j] -= total * shrink * f[0, j]
        matrix[t, i, width - 1] += total * move


@subroutine
def _potter(matrix: Array, t: int, z: Array, reward: float, sigma: float, f: Array, Sf: Array) -> tuple[float, float]:
    """Condition task t's [S a] on a row z (1, d), in place. With f = Sᵀz, e = reward − zᵀa and v = fᵀf + σ²:

        a += S f·e/v        S −= S f fᵀ/(v + σ√v)

    Writes `Sf[t]`, and returns e and v.
    """
    multiply(z, matrix[t], f)
    error, variance = reward - f[0, -1], sigma * sigma
    f[0, -1] = 0
    for j in range(f.shape[1]):
        variance += f[0, j] * f[0, j]
    _step(matrix, t, f, 1 / (variance + sigma * np.sqrt(variance)), error / variance, Sf)
    return error, variance


@compiled
def condition(matrix: Array, z: Array, reward: Array, sigma: float) -> tuple[Array, Array, Array]:
    """Potter's update for one row of each task. Returns e, v and S f."""
    if z.shape != matrix.shape[:2] or len(z) != len(reward):
        raise ValueError("each task must have one reward, and one row of the belief's features")
    error, variance, f, Sf = np.empty(len(z)), np.empty(len(z)), np.empty((1, matrix.shape[2])), np.empty(z.shape)
    for t in range(len(z)):
        error[t], variance[t] = _potter(matrix, t, z[t : t + 1], reward[t], sigma, f, Sf)
    return error, variance, Sf


@compiled
def condition_one(matrix: Array, z: Array, reward: float, sigma: float) -> None:
    """`condition` for one task. To hand no array back halves its time."""
    if z.shape != matrix.shape[:2] or len(z) != 1:
        raise ValueError("there must be one row of the belief's features")
    _potter(matrix, 0, z, reward, sigma, np.empty((1, matrix.shape[2])), np.empty(z.shape))


@compiled
def condition_on_many(matrix: Array, z: Array, rewards: Array, noises: Array) -> Array:
    """`condition` for n rows of each task: z (M, n, d), and the others (M, n). Returns their log-likelihood, (M,)."""
    M, n, d = z.shape
    if not (M, n) == rewards.shape == noises.shape or (M, d) != matrix.shape[:2]:
        raise ValueError("each task must have as many rewards as rows of the belief's features")
    evidence, f, Sf = np.zeros(M), np.empty((1, matrix.shape[2])), np.empty((M, d))
    for t in range(M):
        for row in range(n):
            error, variance = _potter(matrix, t, z[t, row : row + 1], rewards[t, row], noises[t, row], f, Sf)
            evidence[t] -= (error * error / variance + np.log(2 * np.pi * variance)) / 2
    return evidence


def means_and_variances(matrix: Array, z: Array) -> tuple[Array, Array]:
    """`moments_under`, for arms that may be any view. Tasks that share one array of arms get no copies of it."""
    return moments_under(np.ascontiguousarray(matrix), np.ascontiguousarray(z if z.strides[0] else z[:1], dtype=float))


@compiled
def moments_under(matrix: Array, z: Array) -> tuple[Array, Array]:
    """zᵀa and ‖Sᵀz‖², (M, K) each, for each task's [S a] and arms z (M, K, d). Arms (1, K, d) are every task's."""
    M, K, k = len(matrix), z.shape[1], matrix.shape[2] - 1
    if z.shape[2] != matrix.shape[1]:
        raise ValueError("the arms have another number of features than the belief")
    mean, variance, product = np.empty((M, K)), np.empty((M, K)), np.empty((min(K, ARMS_AT_ONCE), k + 1))
    for t in range(M):
        for first in range(0, K, ARMS_AT_ONCE):
            count = min(ARMS_AT_ONCE, K - first)
            multiply(z[t % len(z), first : first + count], matrix[t], product[:count])
            for arm in range(count):
                total = 0.0
                for j in range(k):
                    total += product[arm, j] * product[arm, j]
                mean[t, first + arm], variance[t, first + arm] = product[arm, k], total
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
def match_moments(matrix: Array, f: Array, slope: Array, curvature: Array) -> Array:
    """`condition` for any likelihood, from a row's slope g and curvature κ, and f = Sᵀz with a last entry of 0.

    Returns S f, and overwrites f.

        a += S f·g        S −= S f fᵀ·κ/(1 + √(1 − κ fᵀf))
    """
    Sf = np.empty(matrix.shape[:2])
    for t in range(len(f)):
        left = 1.0
        for entry in f[t]:
            left -= curvature[t] * entry * entry
        _step(matrix, t, f[t : t + 1], curvature[t] / (1 + np.sqrt(max(left, 0.0))), slope[t], Sf)
    return Sf


def let_drift(matrix: Array, drift: float) -> None:
    """One step of a Kalman filter's prediction, in the coordinates where the prior is N(0, I)."""
    S = matrix[:, :-1, :-1]
    kept = 1 - drift**2
    S[:] = np.linalg.cholesky(kept * S @ S.mT + max(drift**2, 1e-13) * np.eye(S.shape[1]))
    matrix[:, :-1, -1] *= np.sqrt(kept)
