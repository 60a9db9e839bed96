"""The one interval that every table and figure uses.

Let R repeats give the means m_r, with the sample variance S². On real data the repeats share users, so any two have a
covariance c, which S² does not show. Then (two-way clustering; Cameron, Gelbach and Miller 2011)

    Var mean(m_r) = S²/R + c        c = Σ_u Σ_{r ≠ r'} a_ru·a_r'u/(R(R − 1))

where a_ru is user u's contribution to the error of m_r. The degrees of freedom are Satterthwaite's.

Where users are split at random, one who plays in a repeat is in the past of others. If u's rows help v, then v's help
u. Such a pair is in both users' contributions, and c lacks the covariance of the two (Bengio and Grandvalet 2004).
No run shows its size, but it is at most c itself. So c grows by the share of the users that are past ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from banditmeta._support.checks import Array

#: c, and its degrees of freedom.
Shared: TypeAlias = tuple[Array | float, int]


class Contributions(NamedTuple):
    """The `ids` of one repeat's n tasks, and each one's part (n, ...) of the error in that repeat's mean.

    `past_share` is the chance that one of them is a past task in another repeat.
    """

    ids: Sequence[Any]
    errors: Array
    past_share: float = 0.0


def contributions(ids: Sequence[Any] | None, values: Array, past_share: float = 0.0) -> Contributions | None:
    """To the mean of `values` (n, ...) over the tasks that have one. Tasks without ids are new in each repeat."""
    if ids is None:
        return None
    known = ~np.isnan(values)
    count = known.sum(axis=0)
    deviations = np.where(known, values - np.nansum(values, axis=0) / np.maximum(count, 1), 0)
    return Contributions(ids, deviations / np.sqrt(np.maximum(count * (count - 1), 1)), past_share)


def shared_variance(repeats: Sequence[Contributions | None]) -> Shared:
    """c, and its degrees of freedom: one less than the tasks that are in several repeats."""
    found = [repeat for repeat in repeats if repeat is not None]
    if len(found) < max(len(repeats), 2):
        return 0.0, 1
    numbers: dict[Any, int] = {}
    tasks = [numbers.setdefault(task, len(numbers)) for repeat in found for task in repeat.ids]
    errors = np.concatenate([repeat.errors for repeat in found])
    sums = np.zeros((len(numbers), *errors.shape[1:]))
    np.add.at(sums, tasks, errors)
    products = np.sum(sums**2, axis=0) - np.sum(errors**2, axis=0)
    products *= 1 + found[0].past_share
    shared = int(np.count_nonzero(np.bincount(tasks) > 1))
    return np.maximum(products, 0) * bool(shared) / (len(found) * (len(found) - 1)), max(shared - 1, 1)


def mean_interval(values: Array, shared: Shared = (0.0, 1), miss: float = 0.05) -> tuple[Array, Array, Array]:
    """The mean over repeats (axis 0) and its Student's t interval, which is NaN for one repeat.

    `shared` is the repeats' `shared_variance`, and `miss` the chance that the interval misses.
    """
    mean = values.mean(axis=0)
    error, degrees = _standard_error(values, shared)
    half = stdtrit(degrees, 1 - miss / 2) * error
    return mean, mean - half, mean + half


def repeats_for(values: Array, shared: Shared, half_width: float) -> float:
    """About how many repeats like these give an interval of this half-width. Infinite if c alone is too much."""
    if len(values) == 1:
        return np.nan
    room = (half_width / ndtri(0.975)) ** 2 - float(shared[0])
    # Student's t asks for about two more than the normal would (Guenther 1981).
    return max(float(values.var(ddof=1)) / room + 2, len(values)) if room > 0 else np.inf


def repeats_for_skew(values: Array) -> float:
    """28 + 25γ², from which Student's interval holds for values of skewness γ (Sugden, Smith and Jones 2000)."""
    deviations = values - values.mean()
    cubed = np.mean(deviations**2) ** 3
    return 28 + 25 * float(np.mean(deviations**3) ** 2 / cubed if cubed else 0)


def p_value(values: Array, shared: Shared = (0.0, 1)) -> float:
    """Two-sided, that the mean is zero, by the same t."""
    error, degrees = _standard_error(values, shared)
    return float(2 * stdtr(degrees, -abs(values.mean()) / (error + np.finfo(float).tiny ** 0.5)))


def holm(p_values: Array) -> Array:
    """Corrected for their number (Holm 1979): the k-th lowest of m is multiplied by m − k + 1; the order is kept."""
    order = np.argsort(p_values)
    factors = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    return np.minimum(np.maximum.accumulate(p_values[order] * factors), 1)[np.argsort(order)]


def _standard_error(values: Array, shared: Shared) -> tuple[Array, Array | float]:
    """With its degrees of freedom."""
    R = len(values)
    if R == 1:
        return values[0] + np.nan, 1.0
    c, freedom = shared
    variance = values.var(axis=0, ddof=1) / R + c
    share = c / (variance + np.finfo(float).tiny)
    return np.sqrt(variance), 1 / ((1 - share) ** 2 / (R - 1) + share**2 / freedom)
