"""What the latest rows tell of each item's level, which all tasks share.

    level_i(t) = b_i + m_i(t)        b_i ~ N(0, 1/(1/V + fitted_i))        m_i(t) ~ N(0, W)

b is what the fit missed of the item's long-run level, and V is the variance of such levels between items. m wanders
about it. Each row is a Gaussian observation of the level, with some precision and some natural mean, which is the
precision times the value. Let P and N be their sums over the rows since the fit. Let P′ and N′ be their sums over all
rows, each discounted by 2^(−age/half-life). Then

    b = N/(P + fitted + 1/V)        m = (N′ − P′·b)/(P′ + 1/W)

So without rows m returns to 0. The expected reward is linear in the level, which keeps these sums exact under any link:

    E y = what the fit expects + its slope in η · level

For purchases the level is the relative change in an item's share of all choices. A precision is then an expected count
E, and a natural mean is the observed count less that. With W times 1 + b, the same sums give the gamma-Poisson
posterior.

`learners.levels` runs the filter. `model.offsets` turns levels into what agents add to η.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from banditmeta._support.checks import Array


def level_means(
    long_run: Array, precision: Array, natural_mean: Array, variance: Array | float, *, is_ratio: bool
) -> Array:
    """b + m, from b, P′, N′ and W, which broadcast."""
    variance = variance * (1 + long_run) if is_ratio else variance
    return np.asarray(long_run + (natural_mean - precision * long_run) / (precision + 1 / variance))


@dataclass(frozen=True, eq=False)
class Wandering:
    """The filter under every half-life and every W that is tried, as of the `time` of the last row.

    Attributes
    ----------
    half_lives, variances : (H,) and (K,)
        A lone half-life is one that the user gave.
    precision, natural_mean : (H, I + 1)
        P′ and N′.
    gains, squared_losses : (H, K)
        The log-likelihood of all rows so far, each predicted from earlier ones, less that under levels that never
        change; and the sum of the squares of its negative terms, which tells its standard error.
    span
        How long the logs have run. Dates are in days.
    chosen
        The positions of the half-life and the W that are played. None if levels never change.
    """

    half_lives: Array
    variances: Array
    precision: Array
    natural_mean: Array
    gains: Array
    squared_losses: Array
    time: float
    span: float
    is_dated: bool
    chosen: tuple[int, int] | None = None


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
        None where no change is looked for.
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

    @classmethod
    def unmoved(cls, fitted: Array, variance: float, row_precision: float, *, is_ratio: bool = False) -> Self:
        """As a fit leaves them."""
        return cls(fitted, 0 * fitted, 0 * fitted, variance, variance, row_precision, 0, is_ratio=is_ratio)

    @property
    def half_life(self) -> float:
        recent = self.wandering
        return float(recent.half_lives[recent.chosen[0]]) if recent and recent.chosen else np.inf

    @cached_property
    def _played(self) -> tuple[Array, Array, float] | None:
        """P′, N′ and W."""
        recent = self.wandering
        if recent is None or recent.chosen is None:
            return None
        h, k = recent.chosen
        return recent.precision[h], recent.natural_mean[h], float(recent.variances[k])

    @cached_property
    def long_run_variances(self) -> Array:
        return np.asarray(1 / (1 / self.variance + self.fitted + self.precision))

    @cached_property
    def variances(self) -> Array:
        """Of b + m. However long an item is absent, m is never more uncertain than the level of a new item."""
        if self._played is None:
            return self.long_run_variances
        precision, _, variance = self._played
        return np.asarray(self.long_run_variances + np.minimum(1 / (precision + 1 / variance), self.variance))

    @cached_property
    def means(self) -> Array:
        b = self.natural_mean * self.long_run_variances
        return self.common + (level_means(b, *self._played, is_ratio=self.is_ratio) if self._played else b)

    @property
    def rows_for_each(self) -> float:
        """The rows since the fit, for each item that is still unknown."""
        variances = self.long_run_variances
        return self.rows / float(variances.sum() / variances[-1])

    def of_items(self, count: int) -> Self:
        """For a table that has grown to this many items."""
        at = np.arange(count + 1).clip(max=len(self.fitted) - 1)
        recent = self.wandering
        if recent:
            recent = replace(recent, precision=recent.precision[:, at], natural_mean=recent.natural_mean[:, at])
        sums = {"fitted": self.fitted[at], "precision": self.precision[at], "natural_mean": self.natural_mean[at]}
        return replace(self, **sums, wandering=recent)
