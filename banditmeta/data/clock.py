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
#: In days: a gap that sets nothing apart, and the longest that a shop is taken to close for.
WEEK, SEASON = 7, 90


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
    if learnt is None:
        first, last = np.quantile(times, [FEW, 1 - FEW], method="nearest")
        pause = np.diff(np.unique(times[(first <= times) & (times <= last)])).max(initial=0)
        learnt = Bulk(first, last, len(times))
    else:
        pause = 0
    span, day = learnt.last - learnt.first, day_length(learnt.last, is_dated=is_dated(logs.time))
    if not span and day is None:
        return np.zeros(logs.n_rows, dtype=bool)
    least = max(PAUSES * pause, span / 4 if day is None else WEEK * day)
    far = max(FAR * span, SEASON * (day or 0))
    rate = learnt.rows / max(span, day or 0)
    return _apart(times - learnt.last, least, far, rate) | _apart(learnt.first - times, least, far, rate)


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
    """Refuse a lot that is far from the prior's time as a whole."""
    assert logs.time is not None
    dated = is_dated(logs.time)
    times, span = as_numbers(logs.time), learnt.last - learnt.first
    time, day = float(np.quantile(times, 0.5, method="lower")), day_length(learnt.last, is_dated=dated)
    gap = np.quantile(np.abs(times - times.clip(learnt.first, learnt.last)), FEW, method="higher")
    if gap > (FAR * span or np.inf if day is None else max(PAUSES * span, SEASON * day)):
        raise ValueError(
            f"these rows are of about {spelt(time, is_dated=dated)}, and the prior's last was of "
            f"{spelt(learnt.last, is_dated=dated)}. Write their times alike and in the same units, as seconds and not "
            "milliseconds; if they are right, fit again on all the rows"
        )
