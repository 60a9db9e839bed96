"""The clock belongs to the bulk of the rows. A few rows far before or after it have wrong dates.

A shop that was closed for a while is no such case: its rows go on about as densely as before.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Mask, tell
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, day_length, is_dated, spelt

#: At most this share of a fit's rows lie beyond a gap on either side.
FEW = 0.05
#: A gap sets rows apart if it is `FAR` times the span; or if at the usual rate it would hold `SPARSE` times as many.
FAR, SPARSE = 10, 1000
#: It must also be so many times the longest pause within the bulk.
PAUSES = 3
#: In days: a gap that sets nothing apart, the longest that a shop is taken to close for, and a year.
WEEK, SEASON, YEAR = 7, 90, 365


class Bulk(NamedTuple):
    """The first and the last time of some rows, and how many they are."""

    first: float
    last: float
    rows: int


def wrong_dates(logs: TaskLogs, learnt: Bulk | None = None) -> Mask:
    """The rows whose times cannot be right. In an update, the bulk is what the prior has `learnt` from."""
    if logs.time is None:
        return np.zeros(logs.n_rows, dtype=bool)
    times = as_numbers(logs.time)
    dated = is_dated(logs.time)
    if learnt:
        return _outside(times, learnt, 0, is_dated=dated)
    first, lower, upper, last = np.quantile(times, [FEW, 1 / 4, 3 / 4, 1 - FEW], method="nearest")
    pause = np.diff(np.unique(times[(first <= times) & (times <= last)])).max(initial=0)
    wrong = _outside(times, Bulk(first, last, len(times)), pause, is_dated=dated)
    # More rows than a few are wrong only beyond all doubt: the logs of two eras are not.
    if day := day_length(lower, is_dated=dated):
        least = max(FAR**2 * 2 * (upper - lower), FAR * YEAR * day)
        wrong |= _apart(times - upper, least, 0, 0) | _apart(lower - times, least, 0, 0)
    return wrong


def _outside(times: Array, bulk: Bulk, pause: float, *, is_dated: bool) -> Mask:
    span, day = bulk.last - bulk.first, day_length(bulk.last, is_dated=is_dated)
    if not span and day is None:
        return np.zeros(len(times), dtype=bool)
    least = max(PAUSES * pause, span / 4 if day is None else WEEK * day)
    far = max(FAR * span, SEASON * (day or 0))
    rate = bulk.rows / max(span, day or 0)
    return _apart(times - bulk.last, least, far, rate) | _apart(bulk.first - times, least, far, rate)


def _apart(distances: Array, least: float, far: float, rate: float) -> Mask:
    """Those beyond the first gap that sets a minority apart. Rows within the bulk have no positive distance."""
    outside = np.sort(distances[distances > 0])
    gaps, beyond = np.diff(outside, prepend=0), np.arange(len(outside), 0, -1)
    is_apart = (gaps > least) & (2 * beyond < len(distances)) & ((gaps > far) | (rate * gaps > SPARSE * beyond))
    return np.asarray(distances >= outside[is_apart].min(initial=np.inf))


def without_wrong_dates(logs: TaskLogs, learnt: Bulk | None = None) -> TaskLogs:
    """Logs that a learner has taken already stay as they are."""
    if logs.source or logs.time is None or not (wrong := wrong_dates(logs, learnt)).any():
        return logs
    example = spelt(float(as_numbers(logs.time[wrong])[0]), is_dated=is_dated(logs.time))
    tell(f"{wrong.sum():,} row(s) are left out, since their times are far from all the others': {example}")
    return logs.take(~wrong)


def check_near(logs: TaskLogs, learnt: Bulk) -> None:
    """Refuse a lot of which half or more lies far from the prior's time, beyond a gap."""
    assert logs.time is not None
    dated = is_dated(logs.time)
    times, span = as_numbers(logs.time), learnt.last - learnt.first
    day = day_length(learnt.last, is_dated=dated)
    distances = np.abs(times - times.clip(learnt.first, learnt.last))
    nearer = np.argsort(distances)[: len(times) // 2 + 1]
    time, gap = float(times[nearer[-1]]), np.diff(distances[nearer], prepend=0).max()
    if gap > (FAR * span or FAR**3 * max(abs(learnt.last), 1) if day is None else max(PAUSES * span, SEASON * day)):
        raise ValueError(
            f"half or more of these rows are of about {spelt(time, is_dated=dated)}, and the prior's last was of "
            f"{spelt(learnt.last, is_dated=dated)}. Write their times alike and in the same units, as seconds and not "
            "milliseconds; if they are right, fit again on all the rows"
        )
