"""Trace-norm regression, to within 1e-6 of the optimum"""

import warnings
from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np
import pyproximal
from pyproximal.optimization.primal import ProximalGradient

import banditmeta as bm
from benchmarks.measure import fastest, header, require, row


class Problem:
    def __init__(self, dim: int, tasks: int, rows: int) -> None:
        self.logs = bm.Gaussian(dim=dim, rank=5, noise=1, past_tasks=tasks, past_rounds=rows).sample(0).logs
        self.X, self.y = self.logs.features.reshape(tasks, rows, dim), self.logs.reward.reshape(tasks, rows)
        self.penalty = 2 * (np.sqrt(tasks) + np.sqrt(dim)) / (tasks * np.sqrt(rows))  # The noise level.
        self.optimum = bm.TraceNorm(penalty=self.penalty, tol=1e-11).solve(self.logs).objective
        self.name = f"d={dim}, {tasks:,} tasks of {rows} rows"

    def excess(self, W: np.ndarray) -> float:
        loss = np.mean((self.y - np.matvec(self.X, W)) ** 2)
        return float((loss + self.penalty * np.linalg.norm(W, "nuc")) / self.optimum - 1)

    def ours(self, iterations: int, tol: float = 1e-15) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=bm.ConvergenceWarning):
            return bm.TraceNorm(penalty=self.penalty, tol=tol, max_iterations=iterations).solve(self.logs).weights

    def fista(self, iterations: int, step: float) -> np.ndarray:
        shape = self.X.shape[::2]
        nuclear = pyproximal.Nuclear(shape, self.penalty)
        start = np.zeros(shape).ravel()
        return ProximalGradient(Loss(self), nuclear, start, tau=step, niter=iterations, acceleration="fista").reshape(
            shape
        )

    def cvxpy(self, eps: float) -> np.ndarray:
        W = cp.Variable(self.X.shape[::2])
        loss = sum(cp.sum_squares(y - X @ W[t]) for t, (X, y) in enumerate(zip(self.X, self.y, strict=True)))
        cp.Problem(cp.Minimize(loss / self.y.size + self.penalty * cp.normNuc(W))).solve(solver=cp.SCS, eps=eps)
        return W.value


class Loss(pyproximal.ProxOperator):
    """The squared loss as batched products, which is much faster than PyLops' block-diagonal operator."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(None, True)
        self.X, self.y = problem.X, problem.y

    def _residual(self, flat: np.ndarray) -> np.ndarray:
        return np.matvec(self.X, flat.reshape(len(self.X), -1)) - self.y

    def __call__(self, flat: np.ndarray) -> float:
        return float(np.mean(self._residual(flat) ** 2))

    def grad(self, flat: np.ndarray) -> np.ndarray:
        return np.vecmat(self._residual(flat) * (2 / self.y.size), self.X).ravel()


def least_effort(problem: Problem, solve: Callable[..., np.ndarray], efforts: list[float]) -> tuple[float, float]:
    """The seconds at the first effort (iterations, or a tolerance) that comes within 1e-6, and that effort."""
    enough = next((effort for effort in efforts if problem.excess(solve(effort)) <= 1e-6), None)
    require(enough is not None, "a solver never came within 1e-6")
    return fastest(partial(solve, enough), 5)[0], enough


def main() -> None:
    header("problem", "solver", "effort", "seconds", "× ours")
    counts: list[float] = list(range(1, 200))
    for problem, peer in ((Problem(100, 1600, 25), "PyProximal"), (Problem(30, 60, 15), "CVXPY")):
        ours, iterations = least_effort(problem, problem.ours, counts)
        row(problem.name, "banditmeta", f"{iterations} iterations", f"{ours:.4f}", "1.0")
        seconds, solution = fastest(partial(bm.TraceNorm(penalty=problem.penalty, tol=1e-6).solve, problem.logs), 5)
        require(problem.excess(solution.weights) <= 1e-6, "our gap is not a bound")
        effort = f"{solution.iterations} iterations"
        row(problem.name, "banditmeta, stopping on its gap", effort, f"{seconds:.4f}", f"{seconds / ours:.1f}")
        if peer == "CVXPY":
            seconds, eps = least_effort(problem, problem.cvxpy, [10.0**-power for power in range(2, 10)])
            effort = f"SCS, eps={eps:g}"
        else:  # The exact Lipschitz step is given to it, off the clock.
            step = problem.y.size / (2 * np.linalg.norm(problem.X, 2, axis=(1, 2)).max() ** 2)
            seconds, iterations = least_effort(problem, partial(problem.fista, step=step), counts)
            effort = f"{iterations} iterations"
        row(problem.name, peer, effort, f"{seconds:.4f}", f"{seconds / ours:.1f}")
