"""The filter of items' levels, for rewards and for purchases. `model.levels` has its equations.

Rows come in blocks of time. Each block is first predicted from the levels as of its start: under every pair of a
half-life and a variance W, and under levels that never change. The pair with the highest log-likelihood so far is
played only if it clearly beats those. All of this is running sums, so a fit is one long update.
"""

from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.times import periods_of
from banditmeta.learners.settings import Settings
from banditmeta.learners.significance import is_clear_total
from banditmeta.model.levels import ItemLevels, Wandering, level_means

#: The half-lives that are tried, as shares of the logs' span.
HALF_LIVES = 2.0 ** -np.arange(1, 9)
#: The values of W that are tried, relative to the variance of one row.
VARIANCES = 4.0 ** -np.arange(-1, 6)
#: The positions of those that go with a given half-life while the logs show no change: for rewards, and for ratios.
USUAL = 2, 1
#: In a block, only so many items with the most evidence are scored.
MOST_ITEMS = 5000
#: That of logs which are all of one moment.
LEAST_SPAN = 1e-9


class Evidence(NamedTuple):
    """Gaussian observations of levels, (n,) each.

    Choices come with every item's `shares`, (I + 1,). Each counts its natural mean as observed of its own item, and as
    expected of every item by its share. So a busy period moves no level.
    """

    items: Indices
    times: Array | None
    precision: Array
    natural_mean: Array
    shares: Array | None = None

    def sums(self, rows: Indices | slice, discounts: Array, count: int) -> tuple[Array, Array]:
        """Each item's precision and natural mean from some rows, (H, count) each, under these discounts (H, rows)."""
        items = self.items[rows]
        P, N = (
            np.array([np.bincount(items, own * values[rows], count) for own in discounts], dtype=float)
            for values in (self.precision, self.natural_mean)
        )
        if self.shares is None:
            return P, N
        expected = np.outer(N.sum(axis=1), self.shares)
        return expected, N - expected


def fitted_levels(
    unmoved: ItemLevels, rows: Evidence, given: float | None, settings: Settings, *, is_dated: bool
) -> ItemLevels:
    """After a fit's own rows, at a `given` half-life or else a chosen one. The fit has their long-run levels."""
    assert rows.times is not None
    span = _span(rows.times, settings)
    half_lives = HALF_LIVES * span if given is None else np.array([given])
    sums = np.zeros((2, len(half_lives), len(unmoved.fitted)))
    scores = np.zeros((2, len(half_lives), len(VARIANCES)))
    chosen = None if given is None else (0, USUAL[unmoved.is_ratio])
    variances, start = VARIANCES / unmoved.row_precision, float(rows.times.min())
    wandering = Wandering(half_lives, variances, sums[0], sums[1], scores[0], scores[1], start, span, is_dated, chosen)
    empty = replace(unmoved, fitted=0 * unmoved.fitted, wandering=wandering)
    return replace(unmoved, wandering=_run(empty, rows, settings.forward_blocks, settings).wandering)


def updated_levels(levels: ItemLevels, rows: Evidence, settings: Settings) -> ItemLevels:
    """After rows that the fit has not seen. Rows without times count as no later than the last."""
    recent = levels.wandering
    if recent is None or rows.times is None:
        times = np.full(len(rows.items), recent.time if recent else 0)
        return _run(levels, rows._replace(times=times), 1, settings)
    recent = _for_span(recent, recent.span + max(float(rows.times.max()) - recent.time, 0))
    blocks = ceil(settings.forward_blocks * min(float(np.ptp(rows.times)) / recent.span, 1))
    return _run(replace(levels, wandering=recent), rows, blocks, settings)


def _span(times: Array, settings: Settings) -> float:
    """From the usual length of a block, so that a long gap counts for nothing."""
    lengths = np.diff(np.unique(np.quantile(times, np.linspace(0, 1, settings.forward_blocks + 1), method="lower")))
    return len(lengths) * float(np.median(lengths)) if len(lengths) else LEAST_SPAN


def _for_span(recent: Wandering, span: float) -> Wandering:
    """Each time that the span doubles, so do the half-lives. A new one starts from the sums of the longest so far."""
    doublings = int(np.log2(span * HALF_LIVES[0] / recent.half_lives[0])) if len(recent.half_lives) > 1 else 0
    at = (np.arange(len(recent.half_lives)) - doublings).clip(0)
    moved = {name: getattr(recent, name)[at] for name in ("precision", "natural_mean", "gains", "squared_losses")}
    return replace(recent, **moved, half_lives=recent.half_lives * 2.0**doublings, span=span)


def _run(levels: ItemLevels, rows: Evidence, blocks: int, settings: Settings) -> ItemLevels:
    assert rows.times is not None
    block = periods_of(rows.times, blocks)
    count = len(levels.fitted)
    for at in np.split(np.argsort(block, kind="stable"), np.cumsum(np.bincount(block))[:-1]):
        (P,), (N,) = rows.sums(at, np.ones((1, len(at))), count)
        if recent := levels.wandering:
            gains = _gains(levels, recent, P, N)
            now = max(recent.time, float(rows.times[at].max()))
            half_lives = recent.half_lives[:, None]
            kept = 0.5 ** ((now - recent.time) / half_lives)
            precision, natural_mean = rows.sums(at, np.exp2((rows.times[at] - now) / half_lives), count)
            recent = replace(
                recent,
                time=now,
                precision=kept * recent.precision + precision,
                natural_mean=kept * recent.natural_mean + natural_mean,
                gains=recent.gains + gains.sum(axis=2),
                squared_losses=recent.squared_losses + np.sum(np.minimum(gains, 0) ** 2, axis=2),
            )
        levels = replace(levels, precision=levels.precision + P, natural_mean=levels.natural_mean + N, wandering=recent)
    return replace(levels, wandering=levels.wandering and _with_best_pair(levels.wandering, settings))


def _with_best_pair(recent: Wandering, settings: Settings) -> Wandering:
    h, k = divmod(int(recent.gains.argmax()), len(recent.variances))
    if is_clear_total(recent.gains[h, k], recent.squared_losses[h, k], settings.sure_margin):
        return replace(recent, chosen=(h, k))
    return replace(recent, chosen=None) if len(recent.half_lives) > 1 else recent


def _gains(levels: ItemLevels, recent: Wandering, P: Array, N: Array) -> Array:
    """In the log-likelihood of a block with the sums P and N, for each item in it, (H, K, ·).

    The rival is each item's mean so far. An item's mean reward is set against that with the errors of both. Choices
    have the Poisson log-likelihood of the items' counts, given their total.
    """
    known = levels.fitted + levels.precision
    met = np.flatnonzero((known > 0) & (P > 0))
    met = met[np.argsort(-known[met], kind="stable")[:MOST_ITEMS]]
    P, N, known = P[met], N[met], known[met] + levels.is_ratio / levels.variance
    b = levels.natural_mean[met] / known
    sums = recent.precision[:, None, met], recent.natural_mean[:, None, met], recent.variances[:, None]
    m = level_means(b, *sums, is_ratio=levels.is_ratio) - b
    if not levels.is_ratio or not len(met):
        return np.asarray(m * (N / P - b - m / 2) / (1 / P + 1 / known))
    observed, shares = N + P, P * (1 + b) / (P @ (1 + b))
    ratios = 1 + m / (1 + b)
    ratios /= (ratios @ shares)[..., None]
    return np.asarray(observed * np.log(ratios) - observed.sum() * shares * (ratios - 1))
