"""From scores to choices and rankings, with ties broken at random."""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled

#: Scores this close to the best, relatively, tie with it: BLAS can round identical arms differently.
TIE = 1e-13


def best_of(scores: Array, rng: np.random.Generator) -> Indices:
    """The highest of each row of scores (M, K)."""
    best = np.empty(len(scores), dtype=int)
    if _sole_best(np.ascontiguousarray(scores, dtype=float), best):
        return best
    top = scores[np.arange(len(best)), best][:, None]
    return np.asarray(
        np.where((scores == top) | (scores >= top - TIE * abs(top)), rng.random(scores.shape), -1).argmax(axis=1)
    )


def best_one(scores: Array, rng: np.random.Generator) -> int:
    """`best_of` for one task's scores (1, K), in a third of the time."""
    best = _sole_best_of_row(scores, 0)
    return best if best >= 0 else int(best_of(scores, rng)[0])


@compiled
def _sole_best(scores: Array, best: Indices) -> bool:
    """Write each row's highest, and tell whether none has a tie."""
    are_sole = True
    for row in range(len(scores)):
        at = _sole_best_of_row(scores, row)
        best[row] = at if at >= 0 else ~at
        are_sole &= at >= 0
    return are_sole


@compiled
def _sole_best_of_row(scores: Array, row: int) -> int:
    """The position of its highest, or ~position if another ties with it."""
    best, top, second = 0, -np.inf, -np.inf
    for at in range(scores.shape[1]):
        score = scores[row, at]
        best = at if score > top else best
        second = max(second, min(score, top))
        top = max(top, score)
    return best if second < top - TIE * abs(top) else ~best


def top_of(scores: Array, k: int, rng: np.random.Generator) -> Indices:
    """The positions of the k highest of some scores (K,), best first. A score of −∞ is never among them."""
    least = kth_highest(scores, k).item()
    near = np.flatnonzero(scores >= least - TIE * abs(least) if least > -np.inf else scores > least)
    near = near[np.argsort(-scores[near], kind="stable")]
    tied = -np.diff(scores[near]) <= TIE * np.abs(scores[near][1:])
    if tied.any():
        near = near[np.lexsort([rng.random(len(near)), np.append(0, np.cumsum(~tied))])]
    return near[:k]


def top_of_each(scores: Array, k: int, rng: np.random.Generator) -> Indices:
    """`top_of` for each row of scores (M, K), as (M, min(k, K)). A row that has too few ends with −1."""
    count = min(k + 1, scores.shape[1])
    tasks = np.arange(len(scores))[:, None]
    near = np.argpartition(scores, -count)[:, -count:]
    near = near[tasks, np.argsort(-scores[tasks, near])]
    highest = scores[tasks, near]
    best = np.where(highest > -np.inf, near, -1)
    tied = (best[:, 1:] >= 0) & (highest[:, 1:] >= highest[:, :-1] - TIE * np.abs(highest[:, :-1]))
    for task in np.flatnonzero(tied.any(axis=1)):
        drawn = top_of(scores[task], k, rng)
        best[task, : len(drawn)] = drawn
    return best[:, :k]


def kth_highest(scores: Array, k: int) -> Array:
    """Along the last axis, which is kept. It is −∞ if there are fewer."""
    if k > scores.shape[-1]:
        return np.full((*scores.shape[:-1], 1), -np.inf)
    return np.partition(scores, -k)[..., -k, None]
