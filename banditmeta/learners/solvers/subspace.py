"""From a subspace to a whole prior: how tasks vary inside it, and how much noise is left."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.learners.blocks import Blocks, project
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.maximiser import Maximiser


def task_coefficients(Z: Array, y: Array, ridge: float = 1e-9) -> Array:
    """Each task's least-squares α in a stack. The ridge only makes it unique, for features of size one."""
    return np.linalg.solve(Z.mT @ Z + ridge * np.eye(Z.shape[2]), np.vecmat(y, Z)[..., None])[..., 0]


def residual_noise(blocks: Blocks, basis: Array, *, centred: bool = False) -> float:
    """σ from the residuals of each task's fit in `basis`, on N − r(T + d − r) degrees of freedom.

    Blocks that were `centred` on a fitted mean have d − r fewer.
    Only as many leading columns are used as leave a tenth of the rows free.
    """
    N, d = blocks.n_rows, blocks.dim
    for r in range(basis.shape[1], -1, -1):
        freedom = N - np.minimum(blocks.counts, r).sum() - (r + centred) * (d - r)
        if freedom >= N / 10:
            break
    squares = blocks.leftover.sum()
    for _, X, y in blocks:
        Z = project(X, basis[:, :r])
        squares += np.sum((y - np.matvec(Z, task_coefficients(Z, y))) ** 2)
    return float(np.sqrt(squares / max(freedom, N / 10)))


def fit_within(blocks: Blocks, basis: Array, *, centred: bool = False) -> Parameters:
    """The most likely zero-mean model inside an orthonormal `basis` of whitened features."""
    r = basis.shape[1]
    sigma2 = max(residual_noise(blocks, basis, centred=centred), 0.01) ** 2
    if not r:
        return Parameters(np.zeros(blocks.dim), basis, 0.0, sigma2)
    start = Parameters(np.zeros(r), np.eye(r) * np.sqrt(max(1 - sigma2, 0.1) / r), 0.0, sigma2)
    model = Maximiser(free_tau=False, tolerance=0.2)(MarginalLikelihood(blocks.within(basis)), start).parameters
    # No direction is left without variance, or the factor would not span the subspace.
    U, s, _ = np.linalg.svd(model.L)
    s = np.maximum(s, np.sqrt(model.sigma2 / blocks.n_rows))
    return Parameters(np.zeros(blocks.dim), basis @ U * s, 0.0, model.sigma2)


def shrunk_mean(blocks: Blocks, mean: Array, basis: Array) -> Array:
    """A fitted μ of whitened features. Its parts inside and outside an orthonormal `basis` are each multiplied by
    James and Stein's factor (1 − tr V/‖part‖²)₊, so tasks that share no mean get almost none.

    V = Σ_t g_t g_tᵀ/N² is the sandwich estimate of the part's covariance, from that part of g_t = X_tᵀ(y_t − X_t μ).
    """
    errors = np.vstack([np.vecmat(y - X @ mean, X) for _, X, y in blocks]) / blocks.n_rows
    inside = basis @ basis.T
    shrunk = np.zeros_like(mean)
    for projection in (inside, np.eye(len(mean)) - inside):
        part = projection @ mean
        if part.any():
            shrunk += part * max(1 - np.sum((errors @ projection) ** 2) / (part @ part), 0)
    return shrunk
