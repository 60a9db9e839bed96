"""Rows that are plainly no observations. Every fit gives them a weight of zero, and says so."""

import re

import numpy as np

from banditmeta._support.checks import Array, Mask, tell
from banditmeta.data.logs import TaskLogs
from banditmeta.data.scales import scale_of
from banditmeta.data.slates import in_whole_slates

#: Fewer values cannot show an outlier.
FEWEST_VALUES = 20
#: At most one value in this many is an outlier, and it lies this many times as far out as any ordinary one.
RARITY, GAP = 500, 5


def outliers(values: Array, centre: float | None = None) -> Mask:
    """The very few values that a gap sets apart, if they hold most of the variation about the median or a `centre`.

    Skewed data has a long tail too, but no gap before it; a rare flag has nothing else that varies.
    """
    squares = np.square(values - (np.median(values[:: 1 + len(values) // 1000]) if centre is None else centre))
    few = 1 + len(values) // RARITY
    total = squares.sum()
    if len(values) < FEWEST_VALUES or squares.max() <= total / 2 / few:
        return np.zeros(len(values), dtype=bool)
    top = np.sort(np.partition(squares, -few - 1)[-few - 1 :])[::-1]
    is_apart = (top[:-1] > GAP**2 * top[1:]) & (top[1:] > 0) & (np.cumsum(top[:-1]) > total / 2)
    return np.asarray(squares >= top[:-1][is_apart].min(initial=np.inf))


def missing_value_codes(y: Array) -> Mask:
    """Rewards such as −999, 77 or 98: a negative number, nines or one digit repeated, well off the others' scale."""
    values = np.unique(y)
    ends = {*values[:2].tolist(), *values[-4:].tolist()}
    suspects = [value for value in ends if value < 0 or re.fullmatch(r"9+[5-9]?|([1-8])\1+", f"{value:g}")]
    others = values[~np.isin(values, suspects)]
    if not len(others):
        return np.zeros(len(y), dtype=bool)
    distance = np.maximum(others[0] - values, values - others[-1])
    is_price = (values > 0) & (values < 100) & (np.diff(others).max(initial=0) > 2)  # As 99 is beside 0, 19 and 29.
    is_code = np.isin(y, values[(distance > np.ptp(others)) & ~is_price])
    return is_code & bool(0 < is_code.mean() < 1 / 2 and scale_of(y[~is_code]) is not None)


def without_outliers(logs: TaskLogs, *, may_have_codes: bool = True) -> TaskLogs:
    """Less the rows whose reward is a code for "not rated", or one of whose own features is an outlier.

    A weight that is an outlier is capped, or its one row would be the whole fit. A weight on 0 or 1 is a count.
    """
    if logs.weight is not None and not np.isin(logs.reward, (0, 1)).all() and (huge := outliers(logs.weight, 0)).any():
        most = logs.weight[~huge].max()
        tell(f"{huge.sum():,} row(s) have a weight far above all others, {logs.weight.max():g}; it counts as {most:g}")
        logs = logs.changed(weight=np.minimum(logs.weight, most))
    left_out = missing_value_codes(logs.reward) & may_have_codes
    if left_out.any():
        code = logs.reward[left_out][0]
        tell(f"{left_out.sum():,} rewards such as {code:g} are far off the others' scale, and are left out as missing")
    schema = logs.own_schema
    X = logs.own_features[:, : schema.item_features.start if schema else None]
    # A quick bound: no outlier holds most of a column's variation, unless its range is many deviations.
    sums, squares, low, high = X.sum(axis=0), np.einsum("nd,nd->d", X, X), X.min(axis=0), X.max(axis=0)
    is_wide = (high - low) ** 2 * 2 * (1 + len(X) // RARITY) > squares - sums**2 / len(X)
    is_flag = (low == 0) & (high == 1) & (sums == squares)
    for at in np.flatnonzero(is_wide & ~is_flag).tolist():
        values = X[:, at]
        if (rows := outliers(values)).any() and np.count_nonzero(values) >= FEWEST_VALUES:
            name = repr(schema.feature_names[at]) if schema else at
            tell(f"{rows.sum():,} row(s) are left out, since feature {name} is an outlier there: {values[rows][0]:g}")
            left_out |= rows
    if logs.are_choices and logs.slate is not None:
        left_out = ~in_whole_slates(logs.slate, ~left_out)
    return logs.take(~left_out) if left_out.any() and not left_out.all() else logs
