"""Regression with a norm as penalty, by accelerated proximal gradient (Ji and Ye 2009); and by CVXPY for reference."""

from dataclasses import dataclass, replace

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.learners.blocks import Block, Blocks
from banditmeta.learners.solvers.norms import TRACE, Norm

#: In a fit, no task weighs more than this many median tasks, or it would set the penalty and the step alone.
HEAVIEST = 10


@dataclass(frozen=True)
class Solution:
    """The minimiser of (1/N) Σ (y − xᵀ(μ + v_t))² + penalty·norm(V), and the evidence for it.

    Attributes
    ----------
    mean : (d,)
        μ. It is zero unless the problem is centred.
    deviations, weights : (T, d)
        v_t and μ + v_t: a row for each task, in the order of `task_ids`.
    objective : float
    gap : float
        The duality gap over the objective: a proven bound on the objective's relative error.
    iterations : int
    """

    mean: Array
    deviations: Array
    objective: float
    gap: float
    iterations: int

    @property
    def weights(self) -> Array:
        return self.mean + self.deviations


@dataclass(frozen=True)
class _Point:
    """Deviations and their mean, the loss's gradient there, and rᵀr and rᵀy over the stacked rows' residuals r."""

    W: Array
    mean: Array
    gradient: Array
    rr: float
    ry: float


def _evaluate(blocks: Blocks, W: Array, centre: bool) -> _Point:
    """With `centre`, μ is the least-squares fit to what W leaves.

    The loss at that μ is still a convex quadratic in W. Its residuals are orthogonal to the pooled features, as the
    dual of the centred problem requires.
    """
    mean = blocks.pooled_fit(less=W) if centre else np.zeros(blocks.dim)
    gradient = np.empty_like(W)
    rr = 0.0
    ry = 0.0
    for tasks, X, y in blocks:  # Both products of a block in turn, while it is in the cache.
        r = y - np.matvec(X, W[tasks] + mean if centre else W[tasks])
        gradient[tasks] = np.vecmat(r * (-2 / blocks.n_rows), X)
        rr += float(np.vdot(r, r))
        ry += float(np.vdot(r, y))
    return _Point(W, mean, gradient, rr, ry)


def balanced(blocks: Blocks) -> Blocks:
    """With the heaviest tasks weighed down."""
    weight = np.minimum(HEAVIEST * np.median(blocks.counts) / blocks.counts, 1)
    light = []
    for block in blocks:
        root = np.sqrt(weight[block.tasks, None])
        light.append(block if root.min() == 1 else Block(block.tasks, block.X * root[..., None], block.y * root))
    return replace(blocks, blocks=light, leftover=blocks.leftover * weight)


def _objective(blocks: Blocks, point: _Point, penalty: float, size: float) -> float:
    return (point.rr + float(blocks.leftover.sum())) / blocks.n_rows + penalty * size


def _gap(blocks: Blocks, point: _Point, penalty: float, objective: float, norm: Norm) -> float:
    """The residuals, scaled as far as the dual constraint dual(gradient) ≤ penalty allows, bound the optimum."""
    scale = max(point.ry, 0) / point.rr if point.rr else 0.0
    pull = norm.dual(point.gradient)
    if pull:
        scale = min(scale, penalty / pull)
    dual = (2 * scale * point.ry - scale**2 * point.rr + float(blocks.leftover.sum())) / blocks.n_rows
    return max(1 - dual / objective, 0.0) if objective else 0.0


def zeroing_penalty(blocks: Blocks, centre: bool) -> float:
    """The least penalty on the trace norm at which all deviations are zero."""
    return TRACE.dual(_evaluate(blocks, np.zeros((blocks.n_tasks, blocks.dim)), centre).gradient)


def solve_proximal(
    blocks: Blocks,
    penalty: float,
    tol: float,
    max_iterations: int,
    start: Array | None = None,
    norm: Norm = TRACE,
    *,
    centre: bool = False,
) -> Solution:
    """FISTA with restarts, and with a step that follows the curvature actually met.

    Along low-rank steps that curvature is several times below the Lipschitz constant. The loss is quadratic,
    so the gradient at the extrapolated point is the same extrapolation of the last two gradients, and an
    iteration reads the data once.
    """
    point = last = _evaluate(blocks, np.zeros((blocks.n_tasks, blocks.dim)) if start is None else start, centre)
    curvature = 2 * blocks.counts.max() / blocks.n_rows * _mean_square(blocks) or 1.0
    objective, t = np.inf, 1.0
    for iteration in range(1, max_iterations + 1):
        t_next = (1 + np.sqrt(1 + 4 * t * t)) / 2
        momentum = (t - 1) / t_next
        Y = point.W + momentum * (point.W - last.W)
        gradient = point.gradient + momentum * (point.gradient - last.gradient)
        while True:
            W, size = norm.shrink(Y - gradient / curvature, penalty / curvature)
            new = _evaluate(blocks, W, centre)
            step = W - Y
            length = float(np.vdot(step, step))
            # A step at the level of rounding error says nothing about curvature.
            met = np.vdot(step, new.gradient - gradient) / length if length > 1e-28 * size**2 else curvature
            if met <= curvature:
                break
            curvature = max(1.5 * curvature, met)
        curvature = max(0.9 * curvature, met)
        t = 1.0 if np.vdot(step, W - point.W) < 0 else t_next
        last, point = point, new
        before = objective
        objective = _objective(blocks, point, penalty, size)
        # While the objective still falls by more than the tolerance, the gap is not worth computing.
        is_due = before - objective <= tol * objective or iteration == max_iterations
        if is_due and (gap := _gap(blocks, point, penalty, objective, norm)) <= tol:
            break
    return Solution(point.mean, point.W, objective, gap, iteration)


def _mean_square(blocks: Blocks) -> float:
    return sum(float(np.vdot(b.X, b.X)) for b in blocks) / (blocks.n_rows * blocks.dim)


def solve_cvxpy(blocks: Blocks, penalty: float, tol: float, *, centre: bool = False) -> Solution:
    try:
        import cvxpy as cp
    except ImportError:
        raise ValueError('solver="cvxpy" needs the cvxpy extra: pip install ".[cvxpy]" in the checkout') from None

    W = cp.Variable((blocks.n_tasks, blocks.dim))
    mean = cp.Variable(blocks.dim) if centre else np.zeros(blocks.dim)
    loss = sum(cp.sum_squares(y - X @ (mean + W[task])) for block in blocks for task, X, y in zip(*block, strict=True))
    problem = cp.Problem(cp.Minimize(loss / blocks.n_rows + penalty * cp.normNuc(W)))
    problem.solve(solver=cp.SCS, eps=min(tol / 100, 1e-8))
    if W.value is None:
        raise ValueError(f"CVXPY found no solution: its status is {problem.status}")
    # The solver leaves tiny singular values where the optimum has none; they are not part of the rank.
    U, s, Vt = np.linalg.svd(W.value, full_matrices=False)
    s[s < 1e-6 * max(s[0], zeroing_penalty(blocks, centre) / (_mean_square(blocks) or 1))] = 0
    point = _evaluate(blocks, U * s @ Vt, centre)
    objective = _objective(blocks, point, penalty, float(s.sum()))
    gap = _gap(blocks, point, penalty, objective, TRACE)
    return Solution(point.mean, point.W, objective, gap, problem.solver_stats.num_iters)


def noise_level(blocks: Blocks, seed: int, norm: Norm = TRACE, noises: Array | None = None) -> float:
    """λ₀ = dual((2/N)[X_tᵀε_t]_t), averaged over a few draws of normal ε with the tasks' `noises`, by default 1."""
    rng = np.random.default_rng(seed)
    gradients = np.empty((4, blocks.n_tasks, blocks.dim))
    for tasks, X, y in blocks:
        gradients[:, tasks] = np.vecmat(rng.standard_normal((4, *y.shape)), X)
    if noises is not None:
        gradients *= noises[:, None]
    return 2 / blocks.n_rows * float(np.mean([norm.dual(G) for G in gradients])) or 1.0
