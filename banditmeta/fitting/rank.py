"""Finding the rank: directions are added while they pay for their parameters, and dropped if they do not."""

import numpy as np

from banditmeta._checks import Array
from banditmeta._progress import progress
from banditmeta.fitting.marginal import MarginalLikelihood, Parameters
from banditmeta.fitting.maximiser import Maximiser, Optimum, inverse_root

#: The log-likelihood that any part of a fit must gain for each of its parameters. At AIC's 1, the best direction in
#: pure noise is a toss-up.
PENALTY_PER_PARAMETER = 1.2
#: A direction must also gain this for each row. In large logs fainter ones are real, but τ serves as well for them.
PENALTY_PER_ROW = 2e-4
#: A task counts for at most so many rows in that: more of them tell little more about how tasks differ.
ROWS_EACH = 200
#: Logs of over twice this size are searched on a sample first: so many tasks, and so many of the blocks' rows.
SAMPLE_TASKS, SAMPLE_ROWS = 600, 15_000
#: A direction's gain is foreseen to within about this factor. A closer call takes a fit.
FORESIGHT = 2
#: A direction that is added starts with a little variance at least, since at zero its gradient is zero.
LEAST_RATIO = 1.01


def sample_of(marginal: MarginalLikelihood, seed: int) -> MarginalLikelihood:
    blocks = marginal.blocks
    rows = min(sum(block.y.size for block in blocks), blocks.total_weight)
    share = max(SAMPLE_TASKS / blocks.n_tasks, SAMPLE_ROWS / rows)
    keep = np.random.default_rng(seed).random(blocks.n_tasks) < share
    return marginal.select(keep) if share < 1 / 2 else marginal


def most_directions(marginal: MarginalLikelihood) -> int:
    """τ stands in for the last feature's direction, and μ for one task's."""
    return min(marginal.blocks.dim, marginal.blocks.n_tasks) - 1


def search_rank(
    marginal: MarginalLikelihood, maximise: Maximiser, start: Parameters, rank: int | None, seed: int
) -> Optimum:
    """The optimum at that `rank`, or at the one with the least loss plus penalties."""
    sample = sample_of(marginal, seed)
    is_large = sample is not marginal
    if is_large:
        start = search_rank(sample, maximise, start, rank, seed).parameters
    best = maximise(marginal, start)
    if rank is not None:
        while best.parameters.rank < rank:
            best = maximise(marginal, _grown(marginal, best.parameters, rank - best.parameters.rank)[0])
        return best

    return _with_fewer(marginal, maximise, _with_more(marginal, maximise, best, is_large), is_large)


def prune_rank(marginal: MarginalLikelihood, maximise: Maximiser, start: Parameters) -> Optimum:
    """Like `search_rank`, but directions are only dropped."""
    return _with_fewer(marginal, maximise, maximise(marginal, start), clear_only=False)


def _with_more(marginal: MarginalLikelihood, maximise: Maximiser, best: Optimum, clear_only: bool) -> Optimum:
    """In large logs a sample has decided the close calls, and only a clear one is worth a whole fit."""
    while best.parameters.rank < most_directions(marginal):
        k = best.parameters.rank
        progress(f"Looking beyond rank {k}")
        start, gain = _grown(marginal, best.parameters)
        if clear_only and gain < FORESIGHT * _penalty(marginal, k):
            break
        larger = maximise(marginal, start)
        if _cost(marginal, larger) >= _cost(marginal, best) and start.rank > k + 1:
            larger = maximise(marginal, start._replace(L=start.L[:, : k + 1]))
        if _cost(marginal, larger) >= _cost(marginal, best):
            break
        best = larger
    return best


def _with_fewer(marginal: MarginalLikelihood, maximise: Maximiser, best: Optimum, clear_only: bool) -> Optimum:
    while best.parameters.rank:
        start, gain = _pruned(marginal, best.parameters)
        if gain > _penalty(marginal, start.rank) * (1 / FORESIGHT if clear_only else FORESIGHT):
            break
        smaller = maximise(marginal, start)
        if _cost(marginal, smaller) >= _cost(marginal, best):
            break
        best = smaller
    return best


def _cost(marginal: MarginalLikelihood, optimum: Optimum) -> float:
    return optimum.loss + sum(_penalty(marginal, k) for k in range(optimum.parameters.rank))


def _penalty(marginal: MarginalLikelihood, rank: int) -> float:
    """Of the direction after the first `rank`, which has d − rank parameters."""
    rows = min(marginal.blocks.total_weight, ROWS_EACH * marginal.blocks.n_tasks)
    return max(PENALTY_PER_PARAMETER * (marginal.blocks.dim - rank), PENALTY_PER_ROW * rows)


def _gain(marginal: MarginalLikelihood, ratio: Array) -> Array:
    """In log-likelihood, from a direction in which T scores vary `ratio` times as much as is expected without it."""
    return np.asarray(marginal.blocks.n_tasks / 2 * (ratio - 1 - np.log(ratio)))


def _grown(marginal: MarginalLikelihood, theta: Parameters, count: int | None = None) -> tuple[Parameters, float]:
    """Add the directions in which tasks' scores vary more than is expected: `count`, or all that clearly pay.

    They are the leading eigenvectors of the observed information, relative to the expected one. Also tells the gain
    that is foreseen for the first.
    """
    info = marginal.information(theta)
    whiten = inverse_root(info.expected)
    ratios, vectors = np.linalg.eigh(whiten @ info.observed @ whiten)
    ratios = np.maximum(ratios[::-1], LEAST_RATIO)
    gains = _gain(marginal, ratios) / info.stiffening
    if count is None:
        clear = int(np.count_nonzero(gains > FORESIGHT * _penalty(marginal, theta.rank)))
        count = min(max(clear, 1), most_directions(marginal) - theta.rank)
    new = whiten @ vectors[:, ::-1][:, :count] * np.sqrt((ratios[:count] - 1) / info.stiffening)
    return theta._replace(L=np.hstack([theta.L, new])), gains[0]


def _pruned(marginal: MarginalLikelihood, theta: Parameters) -> tuple[Parameters, float]:
    """Drop the direction that the logs say least about. Also tells roughly what it had gained."""
    shares, directions = np.linalg.eigh(theta.L.T @ marginal.information(theta).expected @ theta.L)
    ratio = 1 / np.maximum(1 - shares[0], np.finfo(float).eps)
    return theta._replace(L=theta.L @ directions[:, 1:]), float(_gain(marginal, ratio))
