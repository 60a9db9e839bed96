"""The factorisation's step for implicit feedback, where every pair without a row is a reward of 0: a *negative*.

Negatives are sampled, so the sums of `conditional` are noisy, and x is long. The step therefore takes only the
precision's diagonal, with a line search. With p = σ(η), a pair's slope is y − p, and its curvature is p(1 − p).
"""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled
from banditmeta._support.threads import in_threads
from banditmeta.data.batches import similar_tasks
from banditmeta.learners.items.conditional import TINY, Gaussians, Regressors, Side
from banditmeta.learners.settings import Settings

#: A batch has at most this many entries. They share a sample of negatives, of at least as many.
BATCH_ENTRIES = 256


class Sampler:
    """Systematic samples of positions, in proportion to their `shares`."""

    def __init__(self, shares: Array) -> None:
        self.shares = shares
        self.cumulative = np.cumsum(shares)

    def sample(self, size: int, start: float) -> tuple[Indices, Array]:
        """At most `size`, with weights that make a sum over them unbiased if `start` is uniform from 0 to 1."""
        if len(self.shares) <= size:
            return np.arange(len(self.shares)), np.ones(len(self.shares))
        drawn = np.searchsorted(self.cumulative[:-1], (start + np.arange(size)) / size, "right")
        taken = drawn[np.diff(drawn, prepend=-1) > 0]
        return taken, 1 / np.minimum(self.shares[taken] * size, 1)


def stepped(
    side: Side, other: Regressors, shares: Array, rate: float, settings: Settings, rng: np.random.Generator
) -> Gaussians:
    """In place. The direction is gradient/diag(precision), and the step along it is `rate` times Newton's."""
    mean, variance = side.posterior
    sampler = Sampler(shares)
    rows = side.starts, side.others, other.X
    row_curvatures = np.empty_like(side.rewards)

    def step(batch: tuple[Indices, float]) -> None:
        entries, start = batch
        size = max(settings.negatives_per_row * int(side.counts[entries].max()), BATCH_ENTRIES)
        sampled, weights = sampler.sample(size, start)
        w, X = mean[entries], other.X.take(sampled, axis=0)
        gradient, of_rows = _row_sums(entries, *rows, other.offset, side.rewards, side.row_weights, w, row_curvatures)
        p = -w @ X.T
        p -= other.offset[sampled]
        with np.errstate(over="ignore"):
            np.exp(p, out=p)
        h, of_negatives = _negative_terms(entries, side.starts, side.others, sampled, weights.astype(np.float32), p)
        # In the precision, the negatives stand in for the rows too.
        scale = (1 + of_rows / (of_negatives + TINY))[:, None]
        ridge = h @ other.variance.take(sampled, axis=0) * scale + 1 / side.prior_variance
        precision = h @ np.square(X) * scale + ridge
        gradient += side.prior_mean[entries] / side.prior_variance - ridge * w - p @ X

        direction = gradient / precision
        along_rows = _along_rows(entries, *rows, row_curvatures, direction)
        along_negatives = np.square(np.matmul(direction, X.T, out=p), out=p)
        curvature = along_rows + np.vecdot(h, along_negatives) + np.vecdot(ridge, direction**2)
        newton = np.vecdot(gradient, direction) / (curvature + TINY)
        longest = np.sqrt((of_rows + TINY) / (along_rows + TINY))  # It moves a row's η by 1.
        mean[entries] = w + np.minimum(rate * newton, longest)[:, None] * direction
        variance[entries] = 1 / precision

    groups = similar_tasks(side.counts.clip(1), 1)
    batches = [batch for group in groups for batch in np.array_split(group, -(-len(group) // BATCH_ENTRIES))]
    in_threads(step, zip(batches, rng.random(len(batches)), strict=True))
    return Gaussians(mean, variance)


@compiled
def _row_sums(
    entries: Indices,
    starts: Indices,
    others: Indices,
    X: Array,
    offset: Array,
    rewards: Array,
    weights: Array,
    w: Array,
    curvatures: Array,
) -> tuple[Array, Array]:
    """For each entry, Σ slope·x and Σ curvature over its rows. Writes each row's curvature."""
    gradient, total = np.zeros_like(w), np.zeros(len(w), np.float32)
    one = np.float32(1)
    for e in range(len(w)):
        first, last = starts[entries[e]], starts[entries[e] + 1]
        for row in range(first, last):  # In a loop of their own, the rows' fetches from memory overlap.
            other = np.uint32(others[row])
            eta = offset[other]
            for j in range(w.shape[1]):
                eta += X[other, j] * w[e, j]
            curvatures[row] = eta
        for row in range(first, last):
            other = np.uint32(others[row])
            p = one / (one + np.exp(-curvatures[row]))
            slope = weights[row] * (rewards[row] - p)
            curvatures[row] = weights[row] * p * (one - p)
            total[e] += curvatures[row]
            for j in range(w.shape[1]):
                gradient[e, j] += slope * X[other, j]
    return gradient, total


@compiled
def _negative_terms(
    entries: Indices, starts: Indices, others: Indices, sampled: Indices, weights: Array, p: Array
) -> tuple[Array, Array]:
    """`p` (t, S) comes as e^−η, and is left as weight·p. Returns the weighted curvatures, and their sums.

    A pair that has a row is no negative, and gets zeros. The `sampled` ascend.
    """
    h, total, one = np.empty_like(p), np.empty(len(p), np.float32), np.float32(1)
    first = sampled[0]
    places = np.zeros(sampled[-1] + 1 - first, np.int32)
    for at in range(len(sampled)):
        places[sampled[at] - first] = at + 1
    for e in range(len(p)):
        for row in range(starts[entries[e]], starts[entries[e] + 1]):
            if first <= others[row] <= sampled[-1] and places[others[row] - first]:
                p[e, places[others[row] - first] - 1] = np.inf
        running = np.float32(0)
        for at in range(len(sampled)):
            chance = one / (one + p[e, at])
            p[e, at] = weights[at] * chance
            h[e, at] = weights[at] * chance * (one - chance)
            running += h[e, at]
        total[e] = running
    return h, total


@compiled
def _along_rows(
    entries: Indices, starts: Indices, others: Indices, X: Array, curvatures: Array, direction: Array
) -> Array:
    """For each entry, Σ curvature·(xᵀdirection)² over its rows."""
    total = np.zeros(len(entries), np.float32)
    for e in range(len(entries)):
        for row in range(starts[entries[e]], starts[entries[e] + 1]):
            other, change = others[row], np.float32(0)
            for j in range(direction.shape[1]):
                change += X[other, j] * direction[e, j]
            total[e] += curvatures[row] * change * change
    return total
