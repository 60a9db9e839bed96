"""The chances of Thompson sampling's choices. They come from fixed draws, and so depend on the belief alone."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.inference.arms import Arms
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.policies.slates import Rankings
from banditmeta.policies.ties import TIE

#: The draws for one arm's chance, and for a slate. Where they would hold `MOST_NUMBERS`, they fall to a tenth.
DRAWS, SLATE_DRAWS = 10_000, 1000
MOST_NUMBERS, NUMBERS_AT_ONCE = 4_000_000, 2**20


def thompson_rankings(belief: Posterior | Mixture, arms: Arms, scale: float) -> Rankings:
    """Each arm's η under the draws from each component."""
    count = _affordable(SLATE_DRAWS, arms.features.shape[1])
    scores = [part for _, posterior in belief.parts() for part in _drawn(*posterior.loadings(arms), scale, count)]
    chances = np.column_stack([chance for chance, _ in belief.parts()])
    return Rankings(np.hstack(scores), np.repeat(chances / count, count, axis=1))


def win_chances(belief: Posterior | Mixture, arms: Arms, scale: float, available: Mask) -> Array:
    """The chance (M, K) that each available arm has the highest η. One more draw is shared by all arms that can win."""
    chances = np.zeros(available.shape)
    for chance, posterior in belief.parts():
        loadings, deviations = posterior.loadings(arms)
        for task, offered in enumerate(available):
            wins = _win_chances(loadings[task, offered], deviations[task, offered], scale)
            chances[task, offered] += chance[task] * wins
    return chances


def _win_chances(loadings: Array, deviations: Array, scale: float) -> Array:
    K, means = len(loadings), loadings[:, -1]
    count = _affordable(DRAWS, K)
    # Arms that move together never change their order, so only the best of them can win.
    movements = np.column_stack([scale * loadings[:, :-1] + 0.0, np.arange(K) * (scale * deviations > 0)])
    _, first, kind = np.unique(movements, axis=0, return_index=True, return_inverse=True)
    kind = kind.ravel()
    best = np.full(len(first), -np.inf)
    np.maximum.at(best, kind, means)
    leads = means >= best[kind] - TIE * np.abs(best[kind])
    drawn = _drawn(np.column_stack([loadings[first, :-1], best]), deviations[first], scale, count)
    wins = sum(np.bincount(part.argmax(axis=1), minlength=len(first)) for part in drawn)
    return np.asarray(((wins + 1 / len(best)) / (count + 1) / np.bincount(kind, leads))[kind] * leads)


def _affordable(draws: int, arms: int) -> int:
    return int(np.clip(MOST_NUMBERS // arms, draws // 10, draws))


def _drawn(loadings: Array, deviations: Array, scale: float, count: int) -> Iterator[Array]:
    """So many draws of η, in parts (..., draws, K).

    Each is the `loadings` (..., K, k + 1) times (scale·N(0, I), 1), and a draw of the arm's own with its deviation.
    """
    K, width = loadings.shape[-2:]
    rng = np.random.default_rng(1)
    for part in np.array_split(_normals(width - 1)[:count], 1 + count * K // NUMBERS_AT_ONCE):
        drawn = np.column_stack([scale * part, np.ones(len(part))]) @ loadings.mT
        if deviations.any():
            drawn += scale * deviations[..., None, :] * rng.standard_normal((len(part), K), dtype=np.float32)
        yield drawn


@lru_cache(maxsize=8)
def _normals(k: int) -> Array:
    """Standard normal draws, (DRAWS, k), in antithetic pairs."""
    half = np.random.default_rng(0).standard_normal((DRAWS // 2, 1, k))
    return np.hstack([half, -half]).reshape(DRAWS, k)
