"""From scores to choices, rankings and chances, with ties broken at random."""

from functools import lru_cache

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.compiled import compiled

#: Scores this close to the best, relatively, tie with it: BLAS can round identical arms differently.
TIE = 1e-13
#: Thompson sampling's probabilities come from this many draws, or fewer for over 400 arms.
DRAWS = 10_000


def best_of(scores: Array, rng: np.random.Generator) -> Indices:
    """The highest of each row of scores (M, K)."""
    best: Indices = scores.argmax(axis=1)
    top = scores[np.arange(len(best)), best][:, None]
    tied = scores >= top - TIE * abs(top)
    if np.count_nonzero(tied) > len(best):
        best = np.where(tied, rng.random(scores.shape), -1).argmax(axis=1)
    return best


def best_one(scores: Array, rng: np.random.Generator) -> int:
    """`best_of` for one task's scores (1, K), in a tenth of the time."""
    best = _sole_best(scores)
    return best if best >= 0 else int(best_of(scores, rng)[0])


@compiled
def _sole_best(scores: Array) -> int:
    """−1 if another ties with it."""
    best, top, second = 0, -np.inf, -np.inf
    for at in range(scores.shape[1]):
        if scores[0, at] > top:
            best, top, second = at, scores[0, at], top
        else:
            second = max(second, scores[0, at])
    return best if second < top - TIE * abs(top) else -1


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


def win_chances(loadings: Array, deviations: Array, scale: float, available: Mask) -> Array:
    """The chance (M, K) that each available arm has the highest of `loadings` (M, K, k + 1) times (scale·N(0, I), 1).

    Each arm also draws with its own one of the `deviations` (M, K). The draws are fixed ones, so the answer depends on
    the belief alone. One more is shared by all arms that can win.
    """
    chances = np.zeros(loadings.shape[:2])
    for task, offered in enumerate(available):
        chances[task, offered] = _win_chances(loadings[task, offered], scale * deviations[task, offered], scale)
    return chances


def _win_chances(arms: Array, deviations: Array, scale: float) -> Array:
    K, width = arms.shape
    count = int(np.clip(4_000_000 // K, 1000, DRAWS))
    # Arms that move together never change their order, so only the best of them can win.
    movements = np.column_stack([scale * arms[:, :-1] + 0.0, np.arange(K) * (deviations > 0)])
    _, first, kind = np.unique(movements, axis=0, return_index=True, return_inverse=True)
    kind = kind.ravel()
    best = np.full(len(first), -np.inf)
    np.maximum.at(best, kind, arms[:, -1])
    leads = arms[:, -1] >= best[kind] - TIE * np.abs(best[kind])
    wins = np.zeros(len(first))
    rng = np.random.default_rng(1)
    for part in np.array_split(normals(width - 1)[:count], 1 + count * len(first) // 2**20):
        drawn = scale * part @ arms[first, :-1].T + best
        if deviations.any():
            drawn += deviations[first] * rng.standard_normal(drawn.shape, dtype=np.float32)
        wins += np.bincount(drawn.argmax(axis=1), minlength=len(first))
    return np.asarray(((wins + 1 / len(best)) / (count + 1) / np.bincount(kind, leads))[kind] * leads)


@lru_cache(maxsize=8)
def normals(k: int) -> Array:
    """Fixed standard normal draws, (DRAWS, k), in antithetic pairs."""
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, 1, k))
    return np.hstack([half, -half]).reshape(DRAWS, k)
