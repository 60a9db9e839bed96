from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditmeta._checks import Array, check_choice, check_integer, check_number
from banditmeta.blocks import Blocks, task_folds
from banditmeta.fitting.marginal import MarginalLikelihood
from banditmeta.fitting.units import Units
from banditmeta.learners.interface import check_logs, in_content_order, noted_if_blank, warn_unconverged
from banditmeta.learners.solvers.proximal import (
    Solution,
    balanced,
    noise_level,
    solve_cvxpy,
    solve_proximal,
    zeroing_penalty,
)
from banditmeta.learners.solvers.subspace import fit_within, residual_noise
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior

#: "auto" is this multiple of the penalty that just silences pure noise. At 1.25 the rank can run away.
MARGIN = 1.5
#: The relative gap that `fit` needs: B settles long before the objective does.
FIT_TOL = 1e-4
#: "cv" lowers the penalty by this ratio, until this many steps in a row bring no gain.
PATH_RATIO, PATIENCE = 0.8, 4


@dataclass(frozen=True, kw_only=True)
class TraceNorm:
    """B from the minimiser of (1/N) Σ (y − xᵀw_t)² + λ‖W‖_* (Cella, Lounici, Pacreau and Pontil 2023).

    Parameters
    ----------
    penalty : float, "auto" or "cv"
        λ. "auto" is 1.5 times the noise level of λ, with σ estimated in turn; "cv" scores held-out tasks.
        `fit` applies it to whitened features, and `solve` to the features as given.
    rank : int, optional
        Keep this many singular vectors; by default all that the solution has.
    solver : "proximal" or "cvxpy"
        CVXPY is the slow reference, and needs the `cvxpy` extra.
    tol : float, optional
        The relative duality gap at which to stop: by default 1e-7 in `solve` and 1e-4 in `fit`.
    max_iterations : int
        Reaching it gives a `ConvergenceWarning`.
    seed : int
        Draws the noise for "auto" and the folds for "cv".

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> TraceNorm().fit(logs).rank
    2
    """

    penalty: float | Literal["auto", "cv"] = "auto"
    rank: int | None = None
    solver: Literal["proximal", "cvxpy"] = "proximal"
    tol: float | None = None
    max_iterations: int = 20_000
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ("auto", "cv"))
        else:
            check_number("penalty", self.penalty, strict=True)
        check_integer("rank", self.rank, optional=True)
        check_choice("solver", self.solver, ("proximal", "cvxpy"))
        if self.tol is not None:
            check_number("tol", self.tol, strict=True)
        check_integer("max_iterations", self.max_iterations, 1)
        check_integer("seed", self.seed)

    def solve(self, logs: TaskLogs) -> Solution:
        """The optimisation alone, on the features as given. The penalty must be a number."""
        check_logs(logs)
        if isinstance(self.penalty, str):
            raise ValueError(f"solve needs a number as penalty, not {self.penalty!r}; fit chooses one itself")
        return self._solve(Blocks.stack(logs), self.penalty, self.tol or 1e-7, None)

    def fit(self, logs: TaskLogs) -> Prior:
        return self.refit(logs, None)

    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but "auto" starts from the noise of an earlier prior, and so needs fewer solves."""
        logs, previous = check_logs(logs, self.rank, previous)
        units = Units.whitened(in_content_order(logs))
        blocks = Blocks.of(units)
        even = balanced(blocks)
        W = None
        if self.penalty == "auto":
            # From σ = rms(y), scarce data would stick at rank 0.
            noise = 0.5 if previous is None else min(previous.noise / units.reward_scale, 0.5)
            penalty, W = self._auto_penalty(blocks, even, noise)
        elif self.penalty == "cv":
            penalty = self._cv_penalty(blocks, even)
        else:
            penalty = self.penalty / units.reward_scale
        solution = self._solve(even, penalty, self.tol or FIT_TOL, W)
        values, basis = _directions(solution.weights)
        if self.rank is not None:
            basis = _with_rank(even, solution.weights, self.rank)
        model = fit_within(blocks, basis)
        prior = units.prior(
            model.L,
            np.sqrt(model.sigma2),
            rank=self.rank,
            penalty=float(penalty * units.reward_scale),
            gap=solution.gap,
            iterations=solution.iterations,
            converged=bool(solution.gap <= (self.tol or FIT_TOL)),
            spectrum=units.spectrum(np.pad(values**2 / logs.n_tasks, (0, units.dim - len(values)))),
        )
        return noted_if_blank(prior)

    def _solve(self, blocks: Blocks, penalty: float, tol: float, start: Array | None) -> Solution:
        if self.solver == "cvxpy":
            return solve_cvxpy(blocks, penalty, tol)
        solution = solve_proximal(blocks, penalty, tol, self.max_iterations, start)
        if solution.gap > tol:
            warn_unconverged(
                f"TraceNorm stopped at a duality gap of {solution.gap:.1e}, above tol={tol:g}; "
                f"raise max_iterations from {self.max_iterations}"
            )
        return solution

    def _rough(self, blocks: Blocks, penalty: float, start: Array | None) -> Array:
        """Weights good enough to steer the search for a penalty."""
        return solve_proximal(blocks, penalty, 1e-3, min(self.max_iterations, 500), start).weights

    def _auto_penalty(self, blocks: Blocks, even: Blocks, noise: float) -> tuple[float, Array | None]:
        level = MARGIN * noise_level(even, self.seed)
        W = None
        for _ in range(10):
            W = self._rough(even, level * noise, W)
            # Without noise, a penalty of zero would leave the rank undecided.
            before = noise
            noise = max(residual_noise(blocks, _directions(W)[1]), 0.01)
            if abs(noise - before) < 0.02 * before:
                break
        return level * noise, W

    def _cv_penalty(self, blocks: Blocks, even: Blocks) -> float:
        """Walk down a warm-started path. Penalties are in noise levels, which carry over from fold to whole."""
        folds = task_folds(blocks.n_tasks, self.seed)
        if not folds:
            raise ValueError('penalty="cv" holds tasks out, so it needs at least two')
        level = noise_level(even, self.seed)
        multiples = 1.25 * (zeroing_penalty(even) or level) / level * PATH_RATIO ** np.arange(40)
        losses = np.zeros(len(multiples))
        for held in folds:
            train = even.select(~held)
            test = MarginalLikelihood(blocks.select(held))
            fold_level = noise_level(train, self.seed)
            W = None
            path = np.full(len(multiples), np.inf)
            for step, multiple in enumerate(multiples):
                W = self._rough(train, multiple * fold_level, W)
                path[step] = test.loss(fit_within(train, _directions(W)[1]))[0]
                if W.any() and step - path.argmin() >= PATIENCE:
                    break
            losses += path
        return float(multiples[losses.argmin()] * level)


def _directions(W: Array) -> tuple[Array, Array]:
    """The singular values of W that are not zero, and their vectors on the feature side."""
    values, vectors = np.linalg.eigh(W.T @ W)
    keep = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    return np.sqrt(values[keep]), vectors[:, keep]


def _with_rank(blocks: Blocks, W: Array, rank: int) -> Array:
    """The leading singular vectors of W; if it has too few, then those that a lower penalty would add next."""
    basis = _directions(W)[1][:, :rank]
    outside = np.linalg.svd(basis).U[:, basis.shape[1] :]
    pull = np.zeros((outside.shape[1],) * 2)
    for tasks, X, y in blocks:
        G = np.vecmat(y - np.matvec(X, W[tasks]), X) @ outside
        pull += G.T @ G
    return np.hstack([basis, outside @ np.linalg.eigh(pull).eigenvectors[:, ::-1]])[:, :rank]
