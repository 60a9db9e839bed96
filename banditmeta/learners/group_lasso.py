from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from banditmeta._support.checks import Array, check_choice, check_integer, check_number
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.choices import on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import in_canonical_order, noted_if_blank, warn_unconverged
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.learners.solvers.norms import GROUPS
from banditmeta.learners.solvers.proximal import Solution, balanced, noise_level, solve_proximal
from banditmeta.model.likelihoods import Normal
from banditmeta.model.prior import Prior

#: The relative duality gap that `solve` needs, and that `fit` does: the features settle long before the objective.
TOL, FIT_TOL = 1e-7, 1e-4
MOST_ITERATIONS = 20_000
#: "auto" ends when the penalty changes by less than this share, or after this many solves.
SETTLED, MOST_SOLVES = 0.02, 10
#: And takes no task's noise as less than this. Without noise, a penalty of zero would leave the features undecided.
LEAST_NOISE = 0.01


@dataclass(frozen=True)
class GroupLasso:
    """For tasks that share a few features: those left by the minimiser of (1/N) Σ (y − xᵀw_t)² + λ Σ_j ‖W_j‖₂.

    W_j has feature j's weight in every task (Kassraie, Rothfuss and Krause 2022; Cella and Pontil 2021). The prior on
    those features and the intercept is then fitted by marginal likelihood, so the penalty shrinks nothing in it.

    Parameters
    ----------
    penalty : float or "auto"
        λ. `fit` applies it to standardised features, and `solve` to the features as given. "auto" is the λ that just
        silences pure noise, where each task's noise is the size of its own residuals.
    seed : int
        Draws that noise.

    Notes
    -----
    The prior's `diagnostics` hold the `support`, as positions among the features, the `penalty` and `converged`.

    Examples
    --------
    >>> world = bm.Gaussian(dim=30, support=4, rank=4).sample(0)
    >>> GroupLasso().fit(world.logs).subspace_error(world.true_prior) < 0.1
    True
    """

    penalty: float | Literal["auto"] = "auto"
    _: KW_ONLY
    seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.penalty, str):
            check_choice("penalty", self.penalty, ["auto"])
        else:
            check_number("penalty", self.penalty, strict=True)
        check_integer("seed", self.seed)

    def solve(self, logs: TaskLogs) -> Solution:
        """The optimisation alone, on the features as given. The penalty must be a number."""
        check_logs(logs)
        if isinstance(self.penalty, str):
            raise ValueError(f"solve needs a number as penalty, not {self.penalty!r}; fit chooses one itself")
        return _solve(Blocks.stack(logs), self.penalty, TOL, None)

    @one_blas_thread()
    @on_differences
    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs, Settings(seed=self.seed))
        scaler = Scaler.standardised(in_canonical_order(logs))
        blocks = balanced(Blocks.of(scaler))
        W = None
        if self.penalty == "auto":
            *_, (penalty, W) = lasso_path(blocks, self.seed)
        else:
            penalty = self.penalty / scaler.reward_scale
        solution = _solve(blocks, penalty, FIT_TOL, W)
        support = solution.weights.any(axis=0) | (scaler.one != 0)
        found: dict[str, Any] = {
            "support": np.flatnonzero(support).tolist(),
            "penalty": float(penalty * scaler.reward_scale),
            "converged": bool(solution.gap <= FIT_TOL),
        }
        if not support.any():
            return noted_if_blank(scaler.prior(np.zeros((scaler.dim, 0)), 1, **found))
        fit = fit_population(logs, Normal(), Settings(seed=self.seed), support=support)
        # All kept features span the subspace, so that `Greedy` learns each of them.
        whole = replace(fit.component(fit.parameters), factor=fit.parameters.root, rank=fit.scaler.dim)
        return Prior(**vars(fit.scaler.to_original(whole)), diagnostics=found, **scaler.about)


def lasso_path(blocks: Blocks, seed: int, tol: float = FIT_TOL) -> Iterator[tuple[float, Array]]:
    """Falling penalties with their weights (T, d), down to the "auto" one.

    As in the square-root lasso, the noise is all that the penalised weights leave: a null feature sees that.
    """
    W: Array = np.zeros((blocks.n_tasks, blocks.dim))
    before = np.inf
    for _ in range(MOST_SOLVES):
        squares = blocks.leftover.copy()
        for tasks, X, y in blocks:
            squares[tasks] += np.sum((y - np.matvec(X, W[tasks])) ** 2, axis=1)
        penalty = noise_level(blocks, seed, GROUPS, np.sqrt(squares / blocks.counts).clip(LEAST_NOISE))
        if abs(penalty - before) < SETTLED * penalty:
            return
        W = _solve(blocks, penalty, tol, W).weights
        before = penalty
        yield penalty, W


def _solve(blocks: Blocks, penalty: float, tol: float, start: Array | None) -> Solution:
    solution = solve_proximal(blocks, penalty, tol, MOST_ITERATIONS, start, GROUPS)
    if solution.gap > tol:
        warn_unconverged(f"GroupLasso stopped at a duality gap of {solution.gap:.1e}; try a larger penalty")
    return solution
