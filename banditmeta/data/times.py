"""Times as numbers, and the periods that they fall into."""

from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices

Duration: TypeAlias = float | timedelta | np.timedelta64
DAY = np.timedelta64(1, "D")


def is_dated(time: NDArray[Any]) -> bool:
    return time.dtype.kind == "M"


def as_numbers(time: NDArray[Any]) -> Array:
    """Numbers as they are, and dates in days."""
    return np.asarray((time - np.datetime64(0, "s")) / DAY if is_dated(time) else time, dtype=float)


def length_of(duration: Duration) -> float:
    """A number as it is, and a timedelta in days."""
    if isinstance(duration, timedelta):
        return duration / timedelta(days=1)
    return float(duration / DAY if isinstance(duration, np.timedelta64) else duration)


def periods_of(times: Array, most: int) -> Indices:
    """Each row's period, counted from 0: its distinct time, or else one of `most` spans with equally many rows."""
    _, distinct, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(counts) <= most:
        return distinct
    spans = (np.cumsum(counts) - counts) * max(most, 1) // len(times)
    return np.unique(spans, return_inverse=True)[1][distinct]


def day_length(time: float, *, is_dated: bool) -> float | None:
    """In the units of this time: for dates, or for seconds or their thousandths since 1970. None for other numbers."""
    if is_dated:
        return 1.0
    return next((86_400.0 * unit for unit in (1, 1e3, 1e6, 1e9) if 5e8 < time / unit < 5e9), None)


def spelt(time: float, *, is_dated: bool) -> str:
    """One of `as_numbers`, for a message."""
    if not is_dated:
        return f"{time:.15g}"
    return str(np.datetime64(round(time * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")
