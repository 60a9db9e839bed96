"""Trace-norm regression by accelerated proximal gradient (Ji and Ye 2009), and by CVXPY for reference."""

from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.fitting.blocks import Blocks


@dataclass(frozen=True)
class Solution:
    """The minimiser of (1/N) Σ (y − xᵀw_t)² + penalty·‖W‖_*, and the evidence for it.

    Attributes
    ----------
    weights : (T, d)
        A row for each task, in the order of `task_ids`.
    objective : float
    gap : float
        The duality gap over the objective: a proven bound on the objective's relative error.
    iterations : int
    """

    weights: Array
    objective: float
    gap: float
    iterations: int


@dataclass(frozen=True)
class _Point:
    """Weights, the gradient of the loss there, and rᵀr and rᵀy over the stacked rows' residuals r."""

    W: Array
    gradient: Array
    rr: float
    ry: float


def _evaluate(blocks: Blocks, W: Array) -> _Point:
    gradient = np.empty_like(W)
    rr = 0.0
    ry = 0.0
    for tasks, X, y in blocks:  # Both products of a block in turn, while it is in the cache.
        r = y - np.matvec(X, W[tasks])
        gradient[tasks] = np.vecmat(r * (-2 / blocks.n_rows), X)
        rr += float(np.vdot(r, r))
        ry += float(np.vdot(r, y))
    return _Point(W, gradient, rr, ry)


def _smaller_gram(A: Array) -> Array:
    return A.T @ A if A.shape[0] >= A.shape[1] else A @ A.T


def spectral_norm(A: Array) -> float:
    return float(np.sqrt(max(np.linalg.eigvalsh(_smaller_gram(A))[-1], 0)))


def _soft_threshold(A: Array, threshold: float) -> tuple[Array, float]:
    """A with its singular values lowered by `threshold`, and its trace norm then."""
    values, vectors = np.linalg.eigh(_smaller_gram(A))
    keep = values > threshold**2
    s = np.sqrt(values[keep])
    V = vectors[:, keep]
    shrunk = V * (1 - threshold / s)
    W = (A @ shrunk) @ V.T if A.shape[0] >= A.shape[1] else shrunk @ (V.T @ A)
    return W, float(np.sum(s - threshold))


def _objective(blocks: Blocks, point: _Point, penalty: float, norm: float) -> float:
    return (point.rr + float(blocks.leftover.sum())) / blocks.n_rows + penalty * norm


def _gap(blocks: Blocks, point: _Point, penalty: float, objective: float) -> float:
    """The residuals, scaled as far as the dual constraint ‖gradient‖₂ ≤ penalty allows, bound the optimum."""
    scale = max(point.ry, 0) / point.rr if point.rr else 0.0
    norm = spectral_norm(point.gradient)
    if norm:
        scale = min(scale, penalty / norm)
    dual = (2 * scale * point.ry - scale**2 * point.rr + float(blocks.leftover.sum())) / blocks.n_rows
    return max(1 - dual / objective, 0.0) if objective else 0.0


def zeroing_penalty(blocks: Blocks) -> float:
    """The least penalty at which all weights are zero."""
    return spectral_norm(_evaluate(blocks, np.zeros((blocks.n_tasks, blocks.dim))).gradient)


def solve_proximal(
    blocks: Blocks, penalty: float, tol: float, max_iterations: int, start: Array | None = None
) -> Solution:
    """FISTA with restarts, and with a step that follows the curvature actually met.

    Along low-rank steps that curvature is several times below the Lipschitz constant. The loss is quadratic,
    so the gradient at the extrapolated point is the same extrapolation of the last two gradients, and an
    iteration reads the data once.
    """
    point = last = _evaluate(blocks, np.zeros((blocks.n_tasks, blocks.dim)) if start is None else start)
    curvature = 2 * blocks.counts.max() / blocks.n_rows * _mean_square(blocks) or 1.0
    objective, t = np.inf, 1.0
    for iteration in range(1, max_iterations + 1):
        t_next = (1 + np.sqrt(1 + 4 * t * t)) / 2
        momentum = (t - 1) / t_next
        Y = point.W + momentum * (point.W - last.W)
        gradient = point.gradient + momentum * (point.gradient - last.gradient)
        while True:
            W, norm = _soft_threshold(Y - gradient / curvature, penalty / curvature)
            new = _evaluate(blocks, W)
            step = W - Y
            length = float(np.vdot(step, step))
            # A step at the level of rounding error says nothing about curvature.
            met = np.vdot(step, new.gradient - gradient) / length if length > 1e-28 * norm**2 else curvature
            if met <= curvature:
                break
            curvature = max(1.5 * curvature, met)
        curvature = max(0.9 * curvature, met)
        t = 1.0 if np.vdot(step, W - point.W) < 0 else t_next
        last, point = point, new
        before = objective
        objective = _objective(blocks, point, penalty, norm)
        # While the objective still falls by more than the tolerance, the gap is not worth computing.
        is_due = before - objective <= tol * objective or iteration == max_iterations
        if is_due and (gap := _gap(blocks, point, penalty, objective)) <= tol:
            break
    return Solution(point.W, objective, gap, iteration)


def _mean_square(blocks: Blocks) -> float:
    return sum(float(np.vdot(b.X, b.X)) for b in blocks) / (blocks.n_rows * blocks.dim)


def solve_cvxpy(blocks: Blocks, penalty: float, tol: float) -> Solution:
    try:
        import cvxpy as cp
    except ImportError:
        raise ValueError('solver="cvxpy" needs the cvxpy extra: pip install ".[cvxpy]" in the checkout') from None

    W = cp.Variable((blocks.n_tasks, blocks.dim))
    loss = sum(cp.sum_squares(y - X @ W[task]) for block in blocks for task, X, y in zip(*block, strict=True))
    problem = cp.Problem(cp.Minimize(loss / blocks.n_rows + penalty * cp.normNuc(W)))
    problem.solve(solver=cp.SCS, eps=min(tol / 100, 1e-8))
    if W.value is None:
        raise ValueError(f"CVXPY found no solution: its status is {problem.status}")
    # The solver leaves tiny singular values where the optimum has none; they are not part of the rank.
    U, s, Vt = np.linalg.svd(W.value, full_matrices=False)
    s[s < 1e-6 * max(s[0], zeroing_penalty(blocks) / (_mean_square(blocks) or 1))] = 0
    point = _evaluate(blocks, U * s @ Vt)
    objective = _objective(blocks, point, penalty, float(s.sum()))
    return Solution(point.W, objective, _gap(blocks, point, penalty, objective), problem.solver_stats.num_iters)


def noise_level(blocks: Blocks, seed: int) -> float:
    """λ₀ = ‖(2/N)[X_tᵀε_t]_t‖₂ for standard normal ε, averaged over a few draws."""
    rng = np.random.default_rng(seed)
    gradients = np.empty((4, blocks.n_tasks, blocks.dim))
    for tasks, X, y in blocks:
        gradients[:, tasks] = np.vecmat(rng.standard_normal((4, *y.shape)), X)
    return 2 / blocks.n_rows * float(np.mean([spectral_norm(G) for G in gradients])) or 1.0
