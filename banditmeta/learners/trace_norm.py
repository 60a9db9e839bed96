from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditmeta._support.checks import Array, check_choice, check_flag, check_integer, check_number, check_rank
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.splits import task_folds
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.choices import are_yes_or_no, on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import in_canonical_order, noted_if_blank, warm_start, warn_unconverged
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.learners.solvers.proximal import (
    Solution,
    balanced,
    noise_level,
    solve_cvxpy,
    solve_proximal,
    zeroing_penalty,
)
from banditmeta.learners.solvers.subspace import fit_within, residual_noise, shrunk_mean
from banditmeta.model.prior import Prior

#: "auto" is this multiple of the penalty that just silences pure noise. At 1.25 the rank can run away.
MARGIN = 1.5
#: As a share of the rewards' deviation. Without noise, a penalty of zero would leave the rank undecided.
LEAST_NOISE = 0.01
#: The relative gap that `fit` needs: B settles long before the objective does.
FIT_TOL = 1e-4
#: "cv" lowers the penalty by this ratio, until this many steps in a row bring no gain, for at most this many steps.
PATH_RATIO, PATIENCE, PATH_STEPS = 0.75, 2, 30


@dataclass(frozen=True, kw_only=True)
class TraceNorm:
    """A basis B of the shared subspace, by the trace norm (Cella, Lounici, Pacreau and Pontil 2023).

    With the weights w_t of all tasks as the rows of W, and N rows in all, `solve` minimises

        (1/N) Σ (y − xᵀw_t)² + λ‖W‖_*

    by accelerated proximal gradient. `fit` first weighs down any task of over ten times the median's rows. B is W's
    right singular vectors. The covariance within B, and the noise, then maximise the marginal likelihood.

    Parameters
    ----------
    penalty : float, "auto" or "cv"
        λ. "auto" is 1.5 times the noise level of λ, with σ estimated in turn; "cv" scores held-out tasks. On slates
        of clicks or choices that margin would silence every direction, so there "auto" is "cv".
        `fit` applies it to whitened features, and `solve` to the features as given.
    rank : int, optional
        Keep this many singular vectors; by default all that the solution has.
    centre : bool
        The tasks share a mean: minimise (1/N) Σ (y − xᵀ(μ + v_t))² + λ‖V‖_* over μ and V together. B then spans the
        deviations v_t. `fit` shrinks μ by its own standard error.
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
    centre: bool = False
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
        check_flag("centre", self.centre)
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

    @on_differences
    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but "auto" starts from the noise of an earlier prior, and so needs fewer solves."""
        logs = learn_features(logs, Settings(seed=self.seed))
        check_rank("rank", self.rank, logs.dim)
        previous = warm_start(previous, logs)
        scaler = Scaler.whitened(in_canonical_order(logs))
        blocks = Blocks.of(scaler)
        even = balanced(blocks)
        W = None
        penalty = "cv" if self.penalty == "auto" and are_yes_or_no(logs) and logs.n_tasks > 1 else self.penalty
        if penalty == "auto":
            # From σ = rms(y), scarce data would stick at rank 0.
            noise = 0.5 if previous is None else min(previous.noise / scaler.reward_scale, 0.5)
            penalty, W = self._auto_penalty(blocks, even, noise)
        elif isinstance(penalty, str):
            penalty = self._cv_penalty(blocks, even)
        else:
            penalty = penalty / scaler.reward_scale
        solution = self._solve(even, penalty, self.tol or FIT_TOL, W)
        values, basis = _directions(solution.deviations)
        if self.rank is not None:
            basis = _with_rank(even, solution, self.rank)
        mean = shrunk_mean(even, solution.mean, basis)
        model = fit_within(blocks.less(mean), basis, centred=self.centre)
        prior = scaler.prior(
            model.L,
            np.sqrt(model.sigma2),
            mean=mean,
            rank=self.rank,
            penalty=float(penalty * scaler.reward_scale),
            gap=solution.gap,
            iterations=solution.iterations,
            converged=bool(solution.gap <= (self.tol or FIT_TOL)),
            spectrum=scaler.spectrum(np.pad(values**2 / logs.n_tasks, (0, scaler.dim - len(values)))),
        )
        return noted_if_blank(prior)

    def _solve(self, blocks: Blocks, penalty: float, tol: float, start: Array | None) -> Solution:
        if self.solver == "cvxpy":
            return solve_cvxpy(blocks, penalty, tol, centre=self.centre)
        solution = solve_proximal(blocks, penalty, tol, self.max_iterations, start, centre=self.centre)
        if solution.gap > tol:
            warn_unconverged(
                f"TraceNorm stopped at a duality gap of {solution.gap:.1e}, above tol={tol:g}; "
                f"raise max_iterations from {self.max_iterations}"
            )
        return solution

    def _rough(self, blocks: Blocks, penalty: float, start: Array | None) -> Solution:
        """A solution that is good enough to steer the search for a penalty."""
        return solve_proximal(blocks, penalty, 1e-3, min(self.max_iterations, 500), start, centre=self.centre)

    def _auto_penalty(self, blocks: Blocks, even: Blocks, noise: float) -> tuple[float, Array | None]:
        level = MARGIN * noise_level(even, self.seed)
        W = None
        for _ in range(10):
            solution = self._rough(even, level * noise, W)
            W = solution.deviations
            before = noise
            noise = self._noise(blocks, solution)
            if abs(noise - before) < 0.02 * before:
                break
        return level * noise, W

    def _cv_penalty(self, blocks: Blocks, even: Blocks) -> float:
        """The largest penalty whose held-out loss is within one standard error of the least.

        It is measured in noise levels, which carry over from a fold to the whole.
        """
        folds = task_folds(blocks.n_tasks, self.seed, enough=1000)
        if not folds:
            raise ValueError('penalty="cv" holds tasks out, so it needs at least two')
        level = noise_level(even, self.seed)
        multiples = (zeroing_penalty(even, self.centre) or level) / level * PATH_RATIO ** np.arange(-1, PATH_STEPS)
        paths = [self._path(even.select(~held), blocks.select(held), multiples) for held in folds]
        losses = []
        for found in zip(*paths, strict=True):
            fold_losses, ranks = zip(*found, strict=True)
            losses.append(fold_losses)
            best = int(np.sum(losses, axis=1).argmin())
            is_past_the_best = min(ranks) > 0 and len(losses) - 1 - best >= PATIENCE
            if is_past_the_best or min(ranks) == blocks.dim:
                break
        excess = np.array(losses) - losses[best]
        is_as_good = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(max(len(folds) - 1, 1))
        return float(multiples[is_as_good.argmax()] * level)

    def _path(self, train: Blocks, held_out: Blocks, multiples: Array) -> Iterator[tuple[float, int]]:
        """The held-out tasks' negative log-likelihood and the rank, at each penalty. A solve starts from the last.

        After k directions a task has about m = N/T − k free rows, and the penalty takes λN/2m off the next singular
        value s. So tasks vary along its direction by about (s + λN/2m)²/T − σ²/m, which spares a fit at every step.
        """
        marginal = MarginalLikelihood(held_out)
        T, N = train.n_tasks, train.n_rows
        W = None
        for penalty in multiples * noise_level(train, self.seed):
            solution = self._rough(train, penalty, W)
            W = solution.deviations
            values, basis = _directions(W)
            sigma2 = self._noise(train, solution) ** 2
            m = np.maximum(N / T - np.arange(len(values)), 1)
            variances = (values + penalty * N / (2 * m)) ** 2 / T - sigma2 / m
            model = Parameters(solution.mean, basis * np.sqrt(variances.clip(0)), 0.0, sigma2)
            yield marginal.loss(model)[0], len(values)

    def _noise(self, blocks: Blocks, solution: Solution) -> float:
        """σ from a refit inside the solution's subspace."""
        basis = _directions(solution.deviations)[1]
        return max(residual_noise(blocks.less(solution.mean), basis, centred=self.centre), LEAST_NOISE)


def _directions(W: Array) -> tuple[Array, Array]:
    """The singular values of W that are not zero, and their vectors on the feature side."""
    values, vectors = np.linalg.eigh(W.T @ W)
    keep = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    return np.sqrt(values[keep]), vectors[:, keep]


def _with_rank(blocks: Blocks, solution: Solution, rank: int) -> Array:
    """The solution's leading singular vectors; if it has too few, then those that a lower penalty would add next."""
    W = solution.weights
    basis = _directions(solution.deviations)[1][:, :rank]
    outside = np.linalg.svd(basis).U[:, basis.shape[1] :]
    pull = np.zeros((outside.shape[1],) * 2)
    for tasks, X, y in blocks:
        G = np.vecmat(y - np.matvec(X, W[tasks]), X) @ outside
        pull += G.T @ G
    return np.hstack([basis, outside @ np.linalg.eigh(pull).eigenvectors[:, ::-1]])[:, :rank]
