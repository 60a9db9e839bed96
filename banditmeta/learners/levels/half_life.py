"""Choosing how fast items' levels wander, by forward validation. `model.levels` has the filter.

The rows are cut into blocks of time. Each block's rows are predicted from the levels as of its start, under every pair
of a half-life and a variance W, and under levels that never change. The pair with the highest log-likelihood is taken
only if it clearly beats those.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.times import periods_of
from banditmeta.learners.settings import Settings
from banditmeta.learners.significance import is_clear_gain
from banditmeta.model.levels import level_means

#: The half-lives that are tried, as shares of the logs' span.
HALF_LIVES = 2.0 ** -np.arange(1, 9)
#: The values of W that are tried; for rewards, relative to the variance of one row.
VARIANCES = 4.0 ** -np.arange(-1, 6)
#: Those that go with a given half-life where the logs show no change: for rewards, and for implicit feedback.
USUAL = 1 / 4, 1.0
#: Only so many items with the most rows are scored.
MOST_ITEMS = 5000


class Evidence(NamedTuple):
    """Gaussian observations of levels, (n,) each. For implicit feedback they are choices, with their weights."""

    items: Indices
    times: Array
    precision: Array
    natural_mean: Array


def choose_wandering(
    rows: Evidence, given: float | None, settings: Settings, *, is_ratio: bool = False
) -> tuple[float, float] | None:
    """The half-life and W, or None for never. At a `given` half-life, W alone is chosen."""
    counts = np.bincount(rows.items)
    scored = np.argsort(-counts, kind="stable")[: min(MOST_ITEMS, np.count_nonzero(counts))]
    numbers = np.full(len(counts), -1)
    numbers[scored] = np.arange(len(scored))
    kept = numbers[rows.items] >= 0
    rows = Evidence(numbers[rows.items[kept]], *(values[kept] for values in rows[1:]))
    span = np.ptp(np.quantile(rows.times, [0.01, 0.99]))
    half_lives = HALF_LIVES * span if given is None else np.array([given])
    unit = 1.0 if is_ratio else 1 / float(rows.precision.mean())
    variances = unit * VARIANCES
    if not half_lives.all():
        return None
    gains = _forward_gains(rows, half_lives, variances, is_ratio, settings)
    h, w = np.unravel_index(gains.sum(axis=2).argmax(), gains.shape[:2])
    if is_clear_gain(gains[h, w], settings.time_margin):
        return float(half_lives[h]), float(variances[w])
    return None if given is None else (given, unit * USUAL[is_ratio])


def _forward_gains(rows: Evidence, half_lives: Array, variances: Array, is_ratio: bool, settings: Settings) -> Array:
    """The gain in log-likelihood of each item in each block, (half-lives, W, ·)."""
    count = int(rows.items.max()) + 1
    block = periods_of(rows.times, settings.forward_blocks)
    order = np.argsort(block, kind="stable")
    rates = np.append(0, np.log(2) / half_lives)[:, None]  # The first sums are never discounted.
    sums = np.zeros((2, len(rates), count))
    gains: list[Array] = [np.zeros((len(half_lives), len(variances), 0))]
    before = rows.times.min()
    for at in np.split(order, np.cumsum(np.bincount(block))[:-1]):
        now = rows.times[at].max()
        discounts = np.exp(rates * (rows.times[at] - now))
        cells = (np.arange(len(rates))[:, None] * count + rows.items[at]).ravel()
        totals = [np.bincount(cells, (discounts * values[at]).ravel(), sums[0].size) for values in rows[2:]]
        new = np.array(totals, dtype=float).reshape(sums.shape)
        if sums.any():
            gains.append((_choices_gain if is_ratio else _rewards_gain)(sums, new[:, 0], variances[:, None]))
        sums = sums * np.exp(rates * (before - now)) + new
        before = now
    return np.concatenate(gains, axis=2)


def _rewards_gain(past: Array, block: Array, variances: Array) -> Array:
    """An item's mean in the block is set against its mean so far, with the errors of both."""
    met = np.flatnonzero((past[0, 0] > 0) & (block[0] > 0))
    (P, N), (precision, natural_mean) = past[..., met], block[:, met]
    b = N[0] / P[0]
    m = level_means(b, P[1:, None], N[1:, None], variances, is_ratio=False) - b
    return np.asarray(m * (natural_mean / precision - b - m / 2) / (1 / precision + 1 / P[0]))


def _choices_gain(past: Array, block: Array, variances: Array) -> Array:
    """In the Poisson log-likelihood of the items' counts, given their total."""
    counts, observed = past[0], block[0]
    shares = (counts[0] + 0.5) / np.sum(counts[0] + 0.5)
    expected = counts[1:].sum(axis=1)[:, None, None] * shares
    ratios = np.exp(level_means(0 * shares, expected, counts[1:, None] - expected, variances, is_ratio=True))
    ratios /= (ratios @ shares)[..., None]
    return np.asarray(observed * np.log(ratios) - observed.sum() * shares * (ratios - 1))
