"""Recognising rows that a prior has learnt from, without keeping them.

A *lot* is the rows of one fit or one update. Each row has a hash of its task, item, time, reward and weight, and a lot
is known by the sum of those. With times, each of its days is known in the same way. So an export that overlaps an
earlier one by whole days is recognised too. Where there is neither item nor time, the features are hashed instead.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Mask
from banditmeta.data.items import canonical, id_key, whole_number
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, is_dated

#: Of a lot, only so many last days are known one by one. Where times are numbers, each value counts as a day.
MOST_DAYS = 100
#: Fewer rows without a task's id may well come again by chance, unless their rewards or their times are fractions.
FEWEST_ROWS = 50


class Lot(NamedTuple):
    """The first and the last time of some rows, which are 0 without times; and their hash."""

    first: float
    last: float
    digest: int


def lots_of(logs: TaskLogs) -> tuple[Lot, ...]:
    """All the rows as one lot, and then each of their last days, as far as they can be recognised."""
    rows = _Rows(logs)
    days = np.floor(rows.times) if logs.time is not None and is_dated(logs.time) else rows.times
    starts = np.flatnonzero(np.diff(days, prepend=-np.inf))[-MOST_DAYS:]
    spans = [slice(0, logs.n_rows), *map(slice, starts, [*starts[1:], logs.n_rows])]
    return tuple(dict.fromkeys(rows.lot(span) for span in spans if rows.can_be_recognised(span)))


def known_rows(logs: TaskLogs, lots: Iterable[Lot]) -> Mask:
    """Those that make up one of the lots, (n,)."""
    rows = _Rows(logs)
    known = np.zeros(logs.n_rows, dtype=bool)
    for lot in lots:
        span = slice(np.searchsorted(rows.times, lot.first), np.searchsorted(rows.times, lot.last, "right"))
        if span.start < span.stop and rows.lot(span) == lot:
            known[rows.order[span]] = True
    return known


class _Rows:
    """In `order` of time."""

    def __init__(self, logs: TaskLogs) -> None:
        times = np.zeros(logs.n_rows) if logs.time is None else as_numbers(logs.time)
        self.order = np.argsort(times, kind="stable")
        self.times: Array = times[self.order]
        self.rewards = logs.reward[self.order]
        self.are_visits = logs.are_visits
        columns: list[NDArray[Any]] = [
            times.round(9),
            logs.reward,
            np.ones(logs.n_rows) if logs.weight is None else logs.weight,
        ]
        if logs.items is not None:
            columns.append(_hashes(logs.items.ids)[logs.item_codes])
        elif logs.time is None:  # The sum is the same in any order of the columns, and with any indicators of zero.
            columns.append(logs.own_features.astype(np.float32).view(np.uint32).sum(axis=1, dtype=np.uint64))
        if not self.are_visits:
            columns.append(np.repeat(_hashes(logs.task_ids), logs.counts))
        hashes = np.zeros(logs.n_rows, dtype=np.uint64)
        for column in columns:
            hashes = _mixed(hashes ^ column.view(np.uint64))
        self.hashes: NDArray[np.uint64] = hashes[self.order]

    def can_be_recognised(self, span: slice) -> bool:
        is_long = span.stop - span.start >= FEWEST_ROWS and np.ptp(self.hashes[span]) > 0
        return bool(not self.are_visits or is_long or (self.rewards[span] % 1).any() or (self.times[span] % 1).any())

    def lot(self, span: slice) -> Lot:
        """Visits that are not all distinct may have the same totals by chance, so then their order counts too."""
        hashes = self.hashes[span]
        if self.are_visits and not np.diff(np.sort(hashes)).all():
            hashes = hashes * (2 * np.arange(len(hashes), dtype=np.uint64) + 1) ** 3
        return Lot(float(self.times[span][0]), float(self.times[span][-1]), int(hashes.sum()) >> 12)


def _hashes(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """A whole number is its own hash, also where it came as text."""
    if ids.dtype.kind in "iu":
        return ids.astype(np.uint64)
    return np.array([_hash(canonical(id_key(value))) for value in ids.tolist()], dtype=np.uint64)


def _hash(key: str) -> int:
    if (number := whole_number(key)) is not None:
        return number % 2**64
    return int.from_bytes(blake2b(key.encode(errors="replace"), digest_size=8).digest())


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The output function of SplitMix64. Stored priors depend on it."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
