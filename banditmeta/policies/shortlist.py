"""The items among which a task's best k must be, found without scoring them all.

Each item gets a ceiling on its score, from its mean η and its deviation under the prior. Those take one product in
single precision. Only items whose ceiling reaches the k-th best score of a few likely ones can be among the best.
"""

from collections.abc import Callable

import numpy as np

from banditmeta._support.checks import Array, Indices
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
#: One item in so many tells roughly where the highest ceilings begin, without a partial sort of all.
STRIDE = 16


def shortlist(
    belief: Posterior | Mixture,
    alpha: float | None,
    catalogue: CatalogueArms,
    k: int,
    excluded: Indices,
    scores: Callable[[Indices], Array],
) -> Indices | None:
    """The `scores` of items are their upper bounds at `alpha`, or if that is None their expected rewards."""
    if len(catalogue.features) < len(excluded) + ITEMS_EACH * k:
        return None
    ceilings = ceilings_of(belief, alpha, catalogue)
    for statistics in belief.item_statistics()[:1]:  # An item that was met has more than its features tell.
        ceilings[statistics.items[(statistics.items >= 0) & (statistics.items < len(ceilings))]] = np.inf
    ceilings[excluded] = -np.inf
    likely = np.flatnonzero(ceilings >= kth_highest(ceilings[::STRIDE], k))
    least = kth_highest(scores(likely[ceilings[likely] > -np.inf]), k)
    return np.flatnonzero(ceilings >= least - ROUNDING * abs(least))


def ceilings_of(belief: Posterior | Mixture, alpha: float | None, catalogue: CatalogueArms) -> Array:
    """For items that the task has not met, (I,)."""
    likelihood = belief.likelihood
    parts = [(float(chance[0]), posterior) for chance, posterior in belief.parts()]
    levels = _from_levels(parts[0][1], alpha, len(catalogue.features))
    if likelihood.is_linear:
        total = _means(belief.weights, catalogue)[0]
        total += levels
        for chance, posterior in parts if alpha else ():
            total += _bonuses(posterior, chance * (alpha or 0), catalogue)
        return np.asarray(total)

    total = np.zeros(len(catalogue.features), dtype=np.float32)
    for (chance, posterior), eta in zip(
        parts, _means(np.vstack([posterior.weights for _, posterior in parts]), catalogue), strict=True
    ):
        eta += levels
        if alpha is None:
            total += chance * _staircase(likelihood, eta, float(_variances(posterior, catalogue).max() ** 0.5))
        else:
            total += chance * _staircase(likelihood, eta + _bonuses(posterior, alpha, catalogue), 0)
    return total


def _from_levels(belief: Posterior, alpha: float | None, count: int) -> Array | float:
    """At least what its level adds to each item's η."""
    if not isinstance(belief, ItemPosterior) or not belief.statistics.effects.levels:
        return 0.0
    every = np.arange(count)
    added = belief.statistics.effects.means(every) + belief.shared_bonuses(every[None], alpha or 0)[0]
    return np.asarray(added + ROUNDING * np.abs(added), dtype=np.float32)


def _means(weights: Array, catalogue: CatalogueArms) -> Array:
    """At least xᵀw, (C, I), for weights (C, d)."""
    slack = ROUNDING * np.abs(weights) @ catalogue.largest
    means = weights.astype(np.float32) @ catalogue.columns
    means += slack.astype(np.float32)[:, None]
    return np.asarray(means)


def _variances(belief: Posterior, catalogue: CatalogueArms) -> Array:
    """At least each item's, (I,). If the posterior's root is the prior's times T, then ‖T‖₂² bounds their ratio."""
    before, inverse = catalogue.under(belief.root)
    T = inverse @ belief.roots[0]
    variances = before * np.float32((1 + ROUNDING) * np.linalg.eigvalsh(T.T @ T).max(initial=0))
    for statistics in belief.item_statistics():
        variances += catalogue.variances_of(statistics.effects)
    return np.asarray(variances)


def _bonuses(belief: Posterior, alpha: float, catalogue: CatalogueArms) -> Array:
    """At least each item's, (I,)."""
    variances = _variances(belief, catalogue)
    widest = belief.experience.widening(np.full((1, 1), float(variances.max()))).item() if belief.experience else 1
    bonuses = np.sqrt(variances, out=variances)
    bonuses *= (1 + ROUNDING) * alpha * widest
    return np.asarray(bonuses)


def _staircase(likelihood: Likelihood, eta: Array, deviation: float) -> Array:
    """At least E mean(η + s·z) for a standard normal z and any s up to `deviation`, since s·z ≤ deviation·z⁺."""
    low = float(eta.min())
    step = max(float(eta.max()) - low, ROUNDING) / STAIRS
    stairs = low + step * np.arange(2, STAIRS + 4)  # One step more covers the rounding.
    rises, weights = (deviation * FINE.z.clip(0), FINE.weights) if deviation else (np.zeros(1), np.ones(1))
    heights = (likelihood.mean(stairs[:, None] + rises) @ weights).astype(np.float32)
    return np.asarray(heights.take(((eta - low) / step).astype(np.intp)))
