"""Recognising rows that a prior has learnt from, without keeping them.

A *lot* is the rows of one fit or one update. Each row has a hash of its task, item, time, reward and weight, and a lot
is known by the sum of those. With times, so are its last days and hours. Where there is neither item nor time, the
features are hashed instead.

Other rows from a time that was learnt may be new, or may be old ones that have changed. Nothing here can tell which.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Mask
from banditmeta.data.items import canonical, id_key, whole_number
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers, day_length, is_dated

#: So many last days are known one by one, and half hours too, for days that begin in another time zone.
#: Where times are other numbers, each value counts as a day.
MOST_DAYS, MOST_HALF_HOURS = 100, 336
#: Fewer rows without a task's id may well come again by chance, unless their rewards or their times are fractions.
FEWEST_ROWS = 50
#: A lot keeps so many of the lowest hashes of its rows apart from their times. They are a random sample of the rows.
SAMPLE = 16


class Lot(NamedTuple):
    """The first and the last time of some rows, which are 0 without times; and their hash."""

    first: float
    last: float
    digest: int
    sample: tuple[int, ...] = ()

    @property
    def has_times(self) -> bool:
        return bool(self.first or self.last)


def lots_of(logs: TaskLogs, earlier: Sequence[Lot] = ()) -> tuple[Lot, ...]:
    """Some `earlier` ones, and then these rows, with their last days and half hours one by one."""
    rows = _Rows(logs)
    everything = slice(0, len(rows.times))
    if logs.time is None:
        is_known = rows.can_be_recognised(everything)
        return (*earlier, *[rows.lot(everything)._replace(sample=rows.sample())] * is_known)
    day = day_length(rows.times[-1], is_dated=is_dated(logs.time))
    spans = [everything, *_runs(rows.times, MOST_DAYS)]
    if day:  # The days stand alone, so that one without rows is known not to have been learnt.
        days = _runs(rows.times // day, MOST_DAYS)
        half_hours = _runs(np.floor((rows.times / day * 48).round(7)), MOST_HALF_HOURS)
        spans = [*[slice(0, days[0].start)] * bool(days[0].start), *days, *half_hours]
    first, *others = dict.fromkeys(map(rows.lot, spans))
    return _without_old_parts([*earlier, first._replace(sample=rows.sample()), *others])


def _runs(values: Array, most: int) -> list[slice]:
    """The last runs of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf))[-most:]
    return list(map(slice, starts, [*starts[1:], len(values)]))


def _without_old_parts(lots: list[Lot]) -> tuple[Lot, ...]:
    """Of the lots that lie within another, only the latest stay. So the times that were learnt are never forgotten."""
    parts, end = [], -np.inf
    for lot in sorted(lots, key=lambda lot: (lot.first, -lot.last)):
        parts += [lot] * (lot.has_times and lot.last <= end and not lot.sample)
        end = max(end, lot.last)
    old = set(sorted(parts, key=lambda lot: lot.last)[: -2 * (MOST_DAYS + MOST_HALF_HOURS)])
    return tuple(lot for lot in lots if lot not in old)


def known_rows(logs: TaskLogs, lots: Iterable[Lot], *, beyond_chance: bool = True) -> Mask:
    """Those that make up one of the lots, (n,). Unless `beyond_chance`, a few visits that agree count too."""
    rows = _Rows(logs)
    known = np.zeros(logs.n_rows, dtype=bool)
    for lot in lots:
        span = rows.within(lot)
        if span.start < span.stop and rows.lot(span)[:3] == lot[:3]:
            known[rows.order[span]] |= not beyond_chance or rows.can_be_recognised(span)
    return known


def doubtful_rows(logs: TaskLogs, lots: Iterable[Lot]) -> Mask:
    """Those of a time that one of the lots spans.

    Where either has no times, it is all of them, if they hold over half of the lot's sample.
    """
    rows = _Rows(logs)
    doubtful = np.zeros(logs.n_rows, dtype=bool)
    for lot in lots:
        if lot.has_times and rows.has_times:
            doubtful[rows.order[rows.within(lot)]] = True
        elif lot.sample and 2 * np.isin(np.array(lot.sample, dtype=np.uint64), rows.timeless).sum() > len(lot.sample):
            return np.ones_like(doubtful)
    return doubtful


class _Rows:
    """In `order` of time."""

    def __init__(self, logs: TaskLogs) -> None:
        times = np.zeros(logs.n_rows) if logs.time is None else as_numbers(logs.time)
        self.order = np.argsort(times, kind="stable")
        self.times: Array = times[self.order]
        self.rewards = logs.reward[self.order]
        self.are_visits = logs.are_visits
        self.has_times = logs.time is not None
        # Totals are dealt into pieces at random, so a piece counts as that many rows.
        weights = np.ones(logs.n_rows) if logs.weight is None else logs.weight
        self.copies = (weights.round() if logs.are_totals else np.ones(logs.n_rows)).astype(np.uint64)[self.order]
        columns: list[NDArray[Any]] = [times.round(9), logs.reward, weights ** (not logs.are_totals)]
        if logs.items is not None:
            columns.append(_hashes(logs.items.ids)[logs.item_codes])
        elif logs.time is None:  # The sum is the same in any order of the columns, and with any indicators of zero.
            columns.append(logs.own_features.astype(np.float32).view(np.uint32).sum(axis=1, dtype=np.uint64))
        if not self.are_visits:
            columns.append(np.repeat(_hashes(logs.task_ids), logs.counts))
        self.columns = columns
        self.hashes = _hashed(columns)[self.order]

    @cached_property
    def timeless(self) -> NDArray[np.uint64]:
        """The hashes that the rows would have without their times, cut short as a stored one is."""
        return _hashed([np.zeros(len(self.times)), *self.columns[1:]]) >> np.uint64(12)

    def within(self, lot: Lot) -> slice:
        return slice(np.searchsorted(self.times, lot.first), np.searchsorted(self.times, lot.last, "right"))

    def can_be_recognised(self, span: slice) -> bool:
        is_long = self.copies[span].sum() >= FEWEST_ROWS and np.ptp(self.hashes[span]) > 0
        return bool(not self.are_visits or is_long or (self.rewards[span] % 1).any() or (self.times[span] % 1).any())

    def lot(self, span: slice) -> Lot:
        """Visits without times may have the same totals by chance, so unless all differ their order counts too."""
        hashes = self.hashes[span] * self.copies[span]
        if self.are_visits and not self.has_times and not np.diff(np.sort(hashes)).all():
            hashes = hashes * (2 * np.arange(len(hashes), dtype=np.uint64) + 1) ** 3
        return Lot(float(self.times[span][0]), float(self.times[span][-1]), int(hashes.sum()) >> 12)

    def sample(self) -> tuple[int, ...]:
        """None where rows mostly repeat each other, since new ones would then repeat them too."""
        ordered = np.sort(self.timeless)
        distinct = ordered[np.diff(ordered, append=ordered[:1] - np.uint64(1)) != 0]
        return tuple(distinct[:SAMPLE].tolist()) if 2 * len(distinct) > len(ordered) >= SAMPLE else ()


def _hashed(columns: list[NDArray[Any]]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes = _mixed(hashes ^ column.view(np.uint64))
    return hashes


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
