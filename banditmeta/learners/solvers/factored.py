"""The factored fit, min Σ (y − xᵀBα_t)², by alternating least squares."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from banditmeta._support.checks import Array
from banditmeta.learners.blocks import Blocks, project
from banditmeta.learners.solvers.subspace import task_coefficients

#: On whitened features this is a hundredth of a row: it only keeps α finite in tasks with too few rows.
RIDGE = 0.01


def spectral_start(blocks: Blocks, rank: int) -> Array:
    """The leading eigenvectors of the tasks' Xᵀy."""
    b = np.vstack([np.vecmat(y, X) / blocks.counts[tasks, None] for tasks, X, y in blocks])
    return np.linalg.eigh(b.T @ b).eigenvectors[:, ::-1][:, :rank]


def factorise(blocks: Blocks, B: Array, tol: float, max_iterations: int) -> tuple[Array, list[Array], int, bool]:
    """B, each block's α, the number of sweeps, and whether the last lowered the loss by less than `tol`."""
    alphas, loss = _fit_tasks(blocks, B)
    iterations, converged = 0, False
    while not converged and iterations < max_iterations:
        B = np.linalg.qr(_fit_basis(blocks, B, alphas)).Q
        before = loss
        (alphas, loss) = _fit_tasks(blocks, B)
        iterations = iterations + 1
        converged = before - loss <= tol * loss
    return B, alphas, iterations, converged


def _fit_tasks(blocks: Blocks, B: Array) -> tuple[list[Array], float]:
    alphas = []
    loss = float(blocks.leftover.sum())
    for _, X, y in blocks:
        Z = project(X, B)
        alphas.append(alpha := task_coefficients(Z, y, RIDGE))
        loss += float(np.sum((y - np.matvec(Z, alpha)) ** 2) + RIDGE * np.sum(alpha**2))
    return alphas, loss


def _fit_basis(blocks: Blocks, B: Array, alphas: list[Array]) -> Array:
    """A few conjugate-gradient steps on the normal equations of B, which are too large to form."""
    pairs = list(zip(blocks, alphas, strict=True))
    target = sum((np.vecmat(y, X).T @ alpha for (_, X, y), alpha in pairs), np.zeros_like(B))
    # With whitened features the equations are close to B·Σ n_t α_t α_tᵀ = target.
    spread = sum(
        ((alpha.T * blocks.counts[block.tasks]) @ alpha for block, alpha in pairs), np.zeros((B.shape[1],) * 2)
    )
    guess = np.linalg.pinv(spread, hermitian=True)

    def normal(flat: Array) -> Array:
        V = flat.reshape(B.shape)
        out = np.zeros_like(B)
        for (_, X, _), alpha in pairs:
            W = alpha @ V.T
            out += (np.vecmat(np.matvec(X, W), X) + RIDGE * W).T @ alpha
        return out.ravel()

    shape = (B.size, B.size)
    solved, _ = cg(
        LinearOperator(shape, normal, dtype=float),
        target.ravel(),
        x0=B.ravel(),
        M=LinearOperator(shape, lambda flat: (flat.reshape(B.shape) @ guess).ravel(), dtype=float),
        rtol=1e-9,
        maxiter=4,
    )
    return np.asarray(solved).reshape(B.shape)
