"""Events that no policy chose, such as organic purchases. Agents learn from them, and no estimate counts them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.files import naming
from banditmeta.data.columns import fold
from banditmeta.data.features import features_of
from banditmeta.data.items import Ids
from banditmeta.data.logs import TaskLogs
from banditmeta.data.lots import known_rows
from banditmeta.data.ordering import in_time_order
from banditmeta.data.schema import Schema
from banditmeta.data.times import as_numbers, day_length, is_dated
from banditmeta.io.frames.recoding import columns_of
from banditmeta.io.frames.request import Request
from banditmeta.io.tables import read_logs
from banditmeta.model.prior import Prior
from banditmeta.serving.options import header_of, options_like
from banditmeta.simulation.rounds import Feedback


class History:
    """The `events` of the tasks of some `logs`, which are in order of time.

    An event without a reward is a choice to a prior of implicit feedback. To any other it pays the median of the logs'
    rewards above zero: 1 for clicks.
    """

    def __init__(self, events: Any, logs: TaskLogs) -> None:
        if logs.time is None or logs.are_visits:
            raise ValueError("with a history, the logs need task (--task) and time (--time), to tell what came first")
        with naming("history"):
            self.events = _checked(events if isinstance(events, TaskLogs) else read_history(events, logs), logs)
        assert self.events.time is not None
        self.times = _latest_times(self.events, logs)
        self.start = float(as_numbers(logs.time).min())
        self.rewards = self.events.reward
        self.notes = []
        if self.events.is_implicit:
            paid = logs.reward[logs.reward > 0]
            self.rewards = self.rewards * (usual := np.quantile(paid, 0.5, method="lower") if len(paid) else 1)
            self.notes += [f"the history has no rewards, so each of its events pays {usual:g}"] * int(usual != 1)
        self.tasks = Ids("", self.events.task_ids)
        if (self.tasks.positions(logs.task_ids) < 0).all():
            raise ValueError("history: none of its tasks is in the logs; write their ids alike")
        used = np.concatenate(self.rows_of(logs))
        self.notes.append(f"agents learn {len(used):,} of the history's {len(self.times):,} events: those before a row")
        assert logs.items is not None and self.events.items is not None
        if (logs.items.positions(self.events.items.ids) < 0).all():
            self.notes.append("none of the history's items is in the logs; one that a prior lacks counts as average")

    def check_unseen(self, name: str, prior: Prior) -> None:
        if prior.seen and (self.times[known_rows(self.events, prior.seen.lots)] > self.start).any():
            raise ValueError(f"{name}: its prior has learnt from history that came after the logs began")

    def rows_of(self, logs: TaskLogs) -> list[Indices]:
        """For each task, its events before its last logged row."""
        assert logs.time is not None
        starts, counts, found = self.events.starts, self.events.counts, []
        ends = as_numbers(logs.time)[logs.starts + logs.counts - 1]
        for task, end in zip(self.tasks.positions(logs.task_ids), ends, strict=True):
            rows = starts[task] + np.arange(counts[task] * (task >= 0))
            found.append(rows[self.times[rows] < end])
        return found

    def feedback(self, rows: Indices, schema: Schema, average: Array) -> Feedback:
        """Of some events. A column that they lack has its `average` in the logs."""
        events = self.events
        assert schema.items is not None and events.items is not None and events.item_codes is not None
        own = np.tile(average, (len(rows), 1))
        if schema.columns and len((frame := self._frame).columns):
            first = int(schema.intercept)
            own[:, first:] = Request(frame.iloc[rows]).read(schema.columns, average[first:])
        ids = events.items.ids[events.item_codes[rows]]
        return Feedback(features_of(schema, own, schema.items.positions(ids)), self.rewards[rows], ids)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return columns_of(self.events)


def read_history(source: Any, logs: TaskLogs, **options: Any) -> TaskLogs:
    """From a frame or a path, with the logs' names for the task, the item, the time and any other columns."""
    roles = logs.own_schema.roles if logs.own_schema else {}
    if logs.items is None or not {"task", "time"} <= roles.keys():
        raise ValueError("the logs need item (--item), task (--task) and time (--time), to tell what came first")
    is_frame = hasattr(source, "columns")
    header = list(source.columns) if is_frame else header_of([Path(source)], [logs.items.name], options)
    named: dict[str, Any] = {"task": roles["task"], "item": logs.items.name}
    named |= {"reward": roles["reward"]} if fold(roles.get("reward")) in map(fold, header) else {}
    assert logs.own_schema is not None
    read: Any = TaskLogs.from_frame if is_frame else read_logs
    options = options_like(replace(logs.own_schema, profile=()), named, header, options | {"time": roles["time"]})
    return read(source, **options)  # type: ignore[no-any-return]


def _latest_times(events: TaskLogs, logs: TaskLogs) -> Array:
    """An event whose time is coarser than the rows', as a date alone is, may have come at any moment of its span."""
    assert events.time is not None and logs.time is not None
    times, rows = as_numbers(events.time), as_numbers(logs.time)
    day = day_length(rows[0], is_dated=is_dated(logs.time))

    def are_whole(times: Array, grain: float, zones: tuple[float, ...]) -> Mask:
        return np.asarray(np.any([np.abs(((times + zone) / grain + 0.5) % 1 - 0.5) < 1e-5 for zone in zones or [0]], 0))

    spans = np.zeros(len(times))
    for grain in day / np.array([24 * 3600, 24 * 60, 24, 1]) if day else [1.0]:
        is_coarse = are_whole(times, grain, events.utc_offsets)
        if not are_whole(rows, grain, logs.utc_offsets).all() and (is_coarse.all() or grain == day):
            spans[is_coarse] = grain * (1 - 1e-4)
    if day and not events.utc_offsets:  # A date without a zone may be one of the logs' own zone, which ends later.
        spans -= are_whole(times, day, ()) * min((0, *logs.utc_offsets))
    return times + spans


def _checked(events: TaskLogs, logs: TaskLogs) -> TaskLogs:
    assert logs.time is not None
    if events.items is None or events.time is None or events.are_visits:
        raise ValueError("it needs the columns task, item and time")
    if is_dated(events.time) != is_dated(logs.time):
        raise ValueError("its times and the logs' must both be dates, or both numbers")
    return in_time_order(events)
