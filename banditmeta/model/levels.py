"""What the latest rows tell of each item's level: an offset to its η that all tasks share.

    level_i(t) = b_i + m_i(t)        b_i ~ N(0, 1/(1/V + fitted_i))        m_i(t) ~ N(0, W)

b is what the fit missed of the item's long-run level, and V is the variance of such levels between items. m wanders
about it. Each row is a Gaussian observation of the level, with some precision and some natural mean, which is the
precision times the value. Let P and N be their sums over the rows since the fit. Let P′ and N′ be their sums over all
rows, each discounted by 2^(−age/half-life). Then

    b = N/(P + fitted + 1/V)        m = (N′ − P′·b)/(P′ + 1/W)

For implicit feedback the level multiplies the item's share of all choices. A precision is then an expected count E, and
a natural mean is the observed count O less that. The same sums give the gamma-Poisson posterior:

    1 + b = (O + fitted)/(E + fitted)        1 + m = (O′ + 1/W)/((1 + b)·E′ + 1/W)        level = log (1 + b)(1 + m)
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from banditmeta._support.checks import Array, Indices


def level_means(
    long_run: Array, precision: Array, natural_mean: Array, variance: Array | float, *, is_ratio: bool
) -> Array:
    """From b, P′, N′ and W, which broadcast."""
    surprise = natural_mean - precision * long_run
    if is_ratio:
        return np.asarray(np.log1p(long_run) + np.log1p(surprise / (precision * (1 + long_run) + 1 / variance)))
    return np.asarray(long_run + surprise / (precision + 1 / variance))


@dataclass(frozen=True, eq=False)
class Wandering:
    """W; and P′ and N′, (I + 1,) each, as of the `time` of the last row. Dates are in days."""

    half_life: float
    variance: float
    time: float
    is_dated: bool
    precision: Array
    natural_mean: Array

    def with_rows(self, items: Indices, times: Array | None, precision: Array, natural_mean: Array) -> Self:
        """The filter's next step. Rows without times count as no later than the last."""
        times = np.full(len(items), self.time) if times is None else times
        now = max(self.time, float(times.max()))
        kept = 0.5 ** ((now - self.time) / self.half_life)
        discounts = 0.5 ** ((now - times) / self.half_life)
        count = len(self.precision)
        return replace(
            self,
            time=now,
            precision=kept * self.precision + np.bincount(items, discounts * precision, count),
            natural_mean=kept * self.natural_mean + np.bincount(items, discounts * natural_mean, count),
        )


@dataclass(frozen=True, eq=False)
class ItemLevels:
    """The posterior of the levels. Each array is (I + 1,), and its last entry is any new item's.

    Attributes
    ----------
    fitted, precision, natural_mean
        The precision of the fitted logs about b; and P and N.
    variance, fitted_variance
        V: now, and as it was at the fit.
    row_precision, rows
        That of one typical row; and how many items were shown since the fit.
    common
        The mean period effect of all rows, relative to that of the fitted ones. It is added to every level.
    wandering
        None if the half-life is infinite.
    unit
        What the levels are multiplied by.
    """

    fitted: Array
    precision: Array
    natural_mean: Array
    variance: float
    fitted_variance: float
    row_precision: float
    rows: int
    common: float = 0.0
    wandering: Wandering | None = None
    is_ratio: bool = False
    unit: float = 1.0

    @cached_property
    def long_run_variances(self) -> Array:
        return np.asarray(1 / (1 / self.variance + self.fitted + self.precision))

    @cached_property
    def variances(self) -> Array:
        """Of b + m."""
        recent = self.wandering
        return self.long_run_variances + (1 / (recent.precision + 1 / recent.variance) if recent else 0)

    @cached_property
    def means(self) -> Array:
        b = self.natural_mean * self.long_run_variances
        recent = self.wandering
        sums = (recent.precision, recent.natural_mean, recent.variance) if recent else (0 * b, 0 * b, 1.0)
        return self.unit * (self.common + level_means(b, *sums, is_ratio=self.is_ratio))

    @cached_property
    def bonuses(self) -> Array:
        """√(2·Var b·log⁺(rows/(K·(n + 1)))) for an item of n rows, as in MOSS (Audibert and Bubeck 2009).

        K counts the items that are still unknown.
        """
        variances = self.long_run_variances
        unknown = variances.sum() / variances[-1]
        counts = (self.fitted + self.precision) / self.row_precision
        logarithms = np.log(np.maximum(self.rows / unknown / (counts + 1), 1))
        return np.asarray(self.unit * np.sqrt(2 * variances * logarithms))

    def with_rows(self, items: Indices, times: Array | None, precision: Array, natural_mean: Array) -> Self:
        """After some rows that the fit has not seen."""
        count = len(self.fitted)
        return replace(
            self.with_recent_rows(items, times, precision, natural_mean),
            precision=self.precision + np.bincount(items, precision, count),
            natural_mean=self.natural_mean + np.bincount(items, natural_mean, count),
        )

    def with_recent_rows(self, items: Indices, times: Array | None, precision: Array, natural_mean: Array) -> Self:
        """The same for the fit's own rows, which `fitted` counts already."""
        wandering = self.wandering and self.wandering.with_rows(items, times, precision, natural_mean)
        return replace(self, wandering=wandering)

    def of_items(self, count: int) -> Self:
        """For a table that has grown to this many items."""
        at = np.arange(count + 1).clip(max=len(self.fitted) - 1)
        recent = self.wandering
        return replace(
            self,
            fitted=self.fitted[at],
            precision=self.precision[at],
            natural_mean=self.natural_mean[at],
            wandering=recent and replace(recent, precision=recent.precision[at], natural_mean=recent.natural_mean[at]),
        )
