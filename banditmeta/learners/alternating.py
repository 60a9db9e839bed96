from dataclasses import KW_ONLY, dataclass

import numpy as np

from banditmeta._support.checks import check_integer, check_number, check_rank
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.choices import on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import warm_start, warn_unconverged
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.learners.solvers.factored import factorise, spectral_start
from banditmeta.learners.solvers.subspace import fit_within
from banditmeta.model.prior import Prior


@dataclass(frozen=True)
class AlternatingLeastSquares:
    """The factored fit: minimise Σ (y − xᵀBα_t)² over B (d, rank) and every task's α_t in turn.

    The problem is not convex; the search starts from the leading eigenvectors of the tasks' Xᵀy. It overfits
    when tasks have barely more rows than `rank`. It stops when a sweep lowers the loss by less than `tol`,
    relatively, and gives a `ConvergenceWarning` if `max_iterations` comes first.

    Examples
    --------
    >>> world = bm.Gaussian(dim=8, rank=2).sample(0)
    >>> AlternatingLeastSquares(rank=2).fit(world.logs).subspace_error(world.true_prior) < 0.1
    True
    """

    rank: int
    _: KW_ONLY
    tol: float = 1e-5
    max_iterations: int = 1000

    def __post_init__(self) -> None:
        check_integer("rank", self.rank, 1)
        check_number("tol", self.tol, strict=True)
        check_integer("max_iterations", self.max_iterations, 1)

    def fit(self, logs: TaskLogs) -> Prior:
        return self.refit(logs, None)

    @on_differences
    def refit(self, logs: TaskLogs, previous: Prior | None) -> Prior:
        """Like `fit`, but start from the subspace of an earlier prior of this rank."""
        logs = learn_features(logs, Settings())
        check_rank("rank", self.rank, logs.dim)
        previous = warm_start(previous, logs)
        scaler = Scaler.whitened(logs)
        blocks = Blocks.of(scaler)
        if previous is not None and previous.rank == self.rank:
            B = np.linalg.qr(scaler.to_scaled(previous.factor[:, : self.rank])).Q
        else:
            B = spectral_start(blocks, self.rank)
        B, _, iterations, converged = factorise(blocks, B, self.tol, self.max_iterations)
        if not converged:
            warn_unconverged(f"AlternatingLeastSquares did not converge; raise max_iterations from {iterations}")
        model = fit_within(blocks, B)
        return scaler.prior(
            model.L,
            np.sqrt(model.sigma2),
            rank=self.rank,
            converged=converged,
            iterations=iterations,
            spectrum=scaler.spectrum(np.sum(model.L**2, axis=0)),
        )
