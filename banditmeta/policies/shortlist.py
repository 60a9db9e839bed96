"""The items among which a task's best k must be, found without scoring them all.

Each item gets a ceiling on its score, from its mean η and its deviation under the prior. Those take one product in
single precision. Only items whose ceiling reaches the k-th best score of a few likely ones can be among the best.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.inference.index import USUAL_ALPHA
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.inference.random_effects import ItemPosterior
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.likelihoods.quadrature import FINE
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.ties import kth_highest

#: A shortlist pays from this many items for each one that is asked for.
ITEMS_EACH = 20
#: Above the relative error of a sum of products in single precision.
ROUNDING = 1e-5
#: A non-linear link is replaced by a staircase above it, of so many steps.
STAIRS = 512
#: The highest ceiling of each so many items tells where the highest of all begin, without a partial sort of all.
STRIDE = 16

#: Some tasks, and for each a position in the catalogue.
Pairs: TypeAlias = tuple[Indices, Indices]
#: From positions in the catalogue (M, K) to their scores. A position of −1 is padding, and scores −∞.
Scores: TypeAlias = Callable[[Indices], Array]


def shortlist(
    belief: Posterior | Mixture, alpha: float | None, catalogue: CatalogueArms, k: int, excluded: Pairs, scores: Scores
) -> Indices | None:
    """Positions (M, ·), padded with −1. The `scores` are upper bounds at `alpha`, or for None expected rewards."""
    count = len(catalogue.features)
    if count < np.bincount(excluded[0]).max(initial=0) + ITEMS_EACH * k:
        return None
    experience = belief.parts()[0][1].experience
    if experience and not belief.likelihood.is_linear and experience.is_ending:
        return None
    ceilings = ceilings_of(belief, alpha, catalogue)
    ceilings[excluded] = -np.inf
    highest = ceilings[:, : count // STRIDE * STRIDE].reshape(len(ceilings), STRIDE, -1).max(axis=1)
    # Bonuses have loose ceilings, so more items are needed to find a good k-th score.
    likely = min(k * (STRIDE if alpha else 1), max(k, highest.shape[1] // 4))
    least = kth_highest(scores(_reaching(ceilings, kth_highest(highest, likely))), k)
    for statistics in belief.item_statistics()[:1]:  # An item that was met has more than its features tell.
        tasks, items = statistics.moved
        is_listed = (items >= 0) & (items < count)
        ceilings[tasks[is_listed], items[is_listed]] = np.inf
        ceilings[excluded] = -np.inf
    return _reaching(ceilings, least - ROUNDING * np.abs(least))


def _reaching(ceilings: Array, least: Array) -> Indices:
    """The positions of each task's ceilings that are not −∞, and reach its `least` (M, 1)."""
    least = np.maximum(least, np.finfo(ceilings.dtype).min).astype(ceilings.dtype)
    tasks, items = np.divmod(np.flatnonzero(ceilings >= least), ceilings.shape[1])
    counts = np.bincount(tasks, minlength=len(ceilings))
    positions = np.full((len(counts), max(counts.max(), 1)), -1)
    positions[np.arange(positions.shape[1]) < counts[:, None]] = items
    return positions


def ceilings_of(belief: Posterior | Mixture, alpha: float | None, catalogue: CatalogueArms) -> Array:
    """For items that a task has not met, (M, I)."""
    likelihood = belief.likelihood
    parts = [(chance[:, None].astype(np.float32), posterior) for chance, posterior in belief.parts()]
    levels = _from_levels(parts[0][1], alpha, len(catalogue.features))
    if likelihood.is_linear:
        total = _means(belief.weights, catalogue, levels)
        for chance, posterior in parts if alpha else ():
            total += _bonuses(posterior, chance * (alpha or 0), catalogue)
        return total

    def ceiling(posterior: Posterior) -> Array:
        eta = _means(posterior.weights, catalogue, levels)
        if alpha is None:
            return _staircase(likelihood, eta, float(_variances(posterior, catalogue).max() ** 0.5))
        return _staircase(likelihood, eta + _bonuses(posterior, alpha, catalogue), 0)

    return np.asarray(sum(chance * ceiling(posterior) for chance, posterior in parts))


def _from_levels(belief: Posterior, alpha: float | None, count: int) -> Array | None:
    """At least what its level adds to each item's η, (M, I)."""
    if not isinstance(belief, ItemPosterior) or belief.statistics.effects.offsets is None:
        return None
    every = np.arange(count)
    added = belief.statistics.effects.means(every) + (alpha or 0) / USUAL_ALPHA * belief.level_bonuses(every[None])
    return np.asarray(added + ROUNDING * np.abs(added), dtype=np.float32)


def _means(weights: Array, catalogue: CatalogueArms, levels: Array | None) -> Array:
    """At least xᵀw and the `levels`, (M, I), for weights (M, d)."""
    slack = ROUNDING * np.abs(weights) @ catalogue.largest
    means = np.column_stack([weights, slack]).astype(np.float32) @ catalogue.columns
    return np.asarray(means if levels is None else means + levels)


def _variances(belief: Posterior, catalogue: CatalogueArms) -> Array:
    """At least each item's, (M, I). If the posterior's root is the prior's times T, then ‖T‖₂² bounds their ratio."""
    before, inverse = catalogue.under(belief.root)
    T = inverse @ belief.roots
    ratios = (1 + ROUNDING) * np.linalg.eigvalsh(T.mT @ T).max(axis=1, initial=0, keepdims=True)
    variances = before * ratios.astype(np.float32)
    for statistics in belief.item_statistics():
        variances += catalogue.variances_of(statistics.effects)
    return np.asarray(variances)


def _bonuses(belief: Posterior, alpha: Array | float, catalogue: CatalogueArms) -> Array:
    """At least each item's, (M, I)."""
    variances = _variances(belief, catalogue)
    widest = (
        belief.experience.deviations(variances.max(axis=1, keepdims=True)) / USUAL_ALPHA if belief.experience else 1
    )
    bonuses = np.sqrt(variances, out=variances)
    bonuses *= np.asarray((1 + ROUNDING) * alpha * widest, dtype=np.float32)
    return np.asarray(bonuses)


def _staircase(likelihood: Likelihood, eta: Array, deviation: float) -> Array:
    """At least E mean(η + s·z) for a standard normal z and any s up to `deviation`, since s·z ≤ deviation·z⁺."""
    low = float(eta.min())
    step = max(float(eta.max()) - low, ROUNDING) / STAIRS
    stairs = low + step * np.arange(2, STAIRS + 4)  # One step more covers the rounding.
    rises, weights = (deviation * FINE.z.clip(0), FINE.weights) if deviation else (np.zeros(1), np.ones(1))
    heights = (likelihood.mean(stairs[:, None] + rises) @ weights).astype(np.float32)
    return np.asarray(heights.take(((eta - low) / step).astype(np.intp)))
