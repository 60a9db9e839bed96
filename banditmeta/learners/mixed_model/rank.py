"""Finding the rank: the one with the least loss plus a penalty for each direction.

Directions are added while they pay their penalty, and then dropped if they do not. A score test foresees what a
direction will gain, which spares most of the fits.
"""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.maximiser import Maximiser, Optimum
from banditmeta.learners.settings import Settings

#: The score test is right to within about this factor. A closer call takes a fit.
SLACK = 2
#: A direction that is added starts with a little variance at least, since at zero its gradient is zero.
LEAST_RATIO = 1.01


def sample_of(marginal: MarginalLikelihood, settings: Settings) -> MarginalLikelihood:
    """Of some of the tasks, if that is under half of them."""
    blocks = marginal.blocks
    rows = min(sum(block.y.size for block in blocks), blocks.total_weight)
    share = max(settings.sample_tasks / blocks.n_tasks, settings.sample_rows / rows)
    keep = np.random.default_rng(settings.seed).random(blocks.n_tasks) < share
    return marginal.select(keep) if share < 1 / 2 else marginal


def most_directions(marginal: MarginalLikelihood) -> int:
    """τ stands in for the last feature's direction, and μ for one task's."""
    return min(marginal.blocks.dim, marginal.blocks.n_tasks) - 1


def search_rank(
    marginal: MarginalLikelihood, maximise: Maximiser, start: Parameters, rank: int | None, settings: Settings
) -> Optimum:
    """The optimum at that `rank`, or at the best one. In large logs, a sample decides the close calls."""
    sample = sample_of(marginal, settings)
    is_large = sample is not marginal
    if is_large:
        start = search_rank(sample, maximise, start, rank, settings).parameters
    best = maximise(marginal, start)
    search = _Search(marginal, maximise, settings, clear_only=is_large)
    if rank is None:
        return search.with_fewer(search.with_more(best))
    while best.parameters.rank < rank:
        best = maximise(marginal, search.grown(best.parameters, rank - best.parameters.rank)[0])
    return best


def prune_rank(marginal: MarginalLikelihood, maximise: Maximiser, start: Parameters, settings: Settings) -> Optimum:
    """Like `search_rank`, but directions are only dropped."""
    return _Search(marginal, maximise, settings, clear_only=False).with_fewer(maximise(marginal, start))


def weak_directions(marginal: MarginalLikelihood, theta: Parameters, most: int) -> Array:
    """Those that would be added next, each with the size that one step of Fisher scoring gives it."""
    count = min(most, most_directions(marginal) - theta.rank)
    return _candidates(marginal, theta)[1][:, :count] if count > 0 else theta.L[:, :0]


def _candidates(marginal: MarginalLikelihood, theta: Parameters) -> tuple[Array, Array]:
    """The eigenvalues of the observed information relative to the expected one, largest first; and their directions."""
    info = marginal.information(theta)
    whiten = info.whitening
    ratios, vectors = np.linalg.eigh(whiten @ info.observed @ whiten)
    ratios = np.maximum(ratios[::-1], LEAST_RATIO)
    return ratios, whiten @ vectors[:, ::-1] * np.sqrt((ratios - 1) / info.curvature_ratio)


class _Search:
    """If `clear_only`, a rank is fitted only where the score test clearly foresees a better cost."""

    def __init__(
        self, marginal: MarginalLikelihood, maximise: Maximiser, settings: Settings, *, clear_only: bool
    ) -> None:
        self.marginal = marginal
        self.maximise = maximise
        self.settings = settings
        self.clear_only = clear_only

    def penalty(self, rank: int) -> float:
        """Of the direction after the first `rank`, which has d − rank parameters."""
        blocks, settings = self.marginal.blocks, self.settings
        rows = min(blocks.total_weight, settings.rows_per_task * blocks.n_tasks)
        return max(settings.penalty_per_parameter * (blocks.dim - rank), settings.penalty_per_row * rows)

    def cost(self, optimum: Optimum) -> float:
        return optimum.loss + sum(map(self.penalty, range(optimum.parameters.rank)))

    def with_more(self, best: Optimum) -> Optimum:
        while (k := best.parameters.rank) < most_directions(self.marginal):
            progress(f"Looking beyond rank {k}")
            start, gain = self.grown(best.parameters)
            if self.clear_only and gain < SLACK * self.penalty(k):
                break
            larger = self.maximise(self.marginal, start)
            if self.cost(larger) >= self.cost(best) and start.rank > k + 1:
                larger = self.maximise(self.marginal, start._replace(L=start.L[:, : k + 1]))
            if self.cost(larger) >= self.cost(best):
                break
            best = larger
        return best

    def with_fewer(self, best: Optimum) -> Optimum:
        while best.parameters.rank:
            start, gain = self.pruned(best.parameters)
            if gain > self.penalty(start.rank) * (1 / SLACK if self.clear_only else SLACK):
                break
            smaller = self.maximise(self.marginal, start)
            if self.cost(smaller) >= self.cost(best):
                break
            best = smaller
        return best

    def gain(self, ratio: Array) -> Array:
        """In log-likelihood, from a direction in which T scores vary `ratio` times as much as expected."""
        return np.asarray(self.marginal.blocks.n_tasks / 2 * (ratio - 1 - np.log(ratio)))

    def grown(self, theta: Parameters, count: int | None = None) -> tuple[Parameters, float]:
        """Add the directions in which tasks' scores vary more than is expected: `count`, or all that clearly pay.

        Also tells the gain that is foreseen for the first.
        """
        ratios, directions = _candidates(self.marginal, theta)
        gains = self.gain(ratios) / self.marginal.information(theta).curvature_ratio
        if count is None:
            clear = int(np.count_nonzero(gains > SLACK * self.penalty(theta.rank)))
            count = min(max(clear, 1), most_directions(self.marginal) - theta.rank)
        return theta._replace(L=np.hstack([theta.L, directions[:, :count]])), gains[0]

    def pruned(self, theta: Parameters) -> tuple[Parameters, float]:
        """Drop the direction that the logs say least about. Also tells roughly what it had gained."""
        shares, directions = np.linalg.eigh(theta.L.T @ self.marginal.information(theta).expected @ theta.L)
        ratio = 1 / np.maximum(1 - shares[0], np.finfo(float).eps)
        return theta._replace(L=theta.L @ directions[:, 1:]), float(self.gain(ratio))
