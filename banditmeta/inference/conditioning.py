"""Updates of a Gaussian belief that is kept as one matrix [S a]: a root S of its covariance, and its mean a."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.inference.products import outer


def condition(matrix: Array, z: Array, reward: Array, sigma: float) -> tuple[Array, Array, Array]:
    """Condition each task's [S a] on one row, in place. With f = Sᵀz, e = reward − zᵀa and v = fᵀf + σ²:

        a += S f·e/v        S −= S f fᵀ/(v + σ√v)

    Both subtract S f times a number from a column, so they are one outer product. Returns e, v and S f.
    """
    f = np.vecmat(z, matrix)
    error = reward - f[:, -1]
    f[:, -1] = 0
    variance = np.vecdot(f, f) + sigma * sigma
    direction = np.matvec(matrix, f)
    f /= (variance + sigma * np.sqrt(variance))[:, None]
    f[:, -1] = -error / variance
    matrix -= outer(direction, f)
    return error, variance, direction


def condition_one(matrix: Array, z: Array, reward: float, sigma: float) -> None:
    """`condition` with no axis of tasks. On Python's floats and with `dot`, it takes half the time."""
    f = z.dot(matrix)
    error = reward - f.item(-1)
    f[-1] = 0
    variance = f.dot(f).item() + sigma * sigma
    direction = matrix.dot(f)
    f *= 1 / (variance + sigma * variance**0.5)
    f[-1] = -error / variance
    matrix -= direction[:, None].dot(f[None])


def condition_on_many(matrix: Array, z: Array, rewards: Array, noises: Array) -> float:
    """`condition` for n rows of one task, by one factorisation. Returns their log-likelihood."""
    k = matrix.shape[1] - 1
    rows = z @ matrix
    rows[:, -1] = rewards - rows[:, -1]
    R = _root_with_identity(rows / noises[:, None])
    matrix[:, :k] = matrix[:, :k] @ np.linalg.inv(R[:k, :k])
    matrix[:, k] += matrix[:, :k] @ R[:k, k]
    log_det = 2 * np.log(np.abs(R.diagonal()[:k])).sum() + np.log(2 * np.pi * noises**2).sum()
    return float(-(log_det + R[k, k] ** 2 - 1) / 2)


def _root_with_identity(A: Array) -> Array:
    """Triangular R with RᵀR = I + AᵀA. Cholesky is quicker, and QR keeps its accuracy when A dwarfs the identity."""
    if np.vdot(A, A) < 1e6:
        return np.linalg.cholesky(A.T @ A + np.eye(A.shape[1])).T
    return np.asarray(np.linalg.qr(np.vstack([A, np.eye(A.shape[1])]), mode="r"))


def match_moments(matrix: Array, f: Array, slope: Array, curvature: Array) -> Array:
    """`condition` for any likelihood, from a row's slope g and curvature κ, and f = Sᵀz with a last entry of 0.

    Returns S f.

        a += S f·g        S −= S f fᵀ·κ/(1 + √(1 − κ fᵀf))
    """
    step = f * (curvature / (1 + np.sqrt(np.maximum(1 - curvature * np.vecdot(f, f), 0))))[:, None]
    step[:, -1] = -slope
    direction: Array = np.matvec(matrix, f)
    matrix -= outer(direction, step)
    return direction


def let_drift(matrix: Array, drift: float) -> None:
    """One step of a Kalman filter's prediction, in the coordinates where the prior is N(0, I)."""
    S = matrix[:, :-1, :-1]
    kept = 1 - drift**2
    S[:] = np.linalg.cholesky(kept * S @ S.mT + max(drift**2, 1e-13) * np.eye(S.shape[1]))
    matrix[:, :-1, -1] *= np.sqrt(kept)
