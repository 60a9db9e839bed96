from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Literal

from banditmeta._support.checks import check_choice, check_number
from banditmeta._support.files import FilePath, check_path
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.replay import Replay
from banditmeta.io.layout import OPTIONS, Layout
from banditmeta.io.tables import read_logs


@dataclass(frozen=True)
class _Source:
    """Listed last among the bases, so that `data` is the first argument."""

    data: FilePath | TaskLogs


@dataclass(frozen=True)
class Table(Replay, Layout, _Source):
    """Replay any table of logs: four fifths of its tasks are the past, and the others play.

    Each round offers a task `arms` of its own unplayed rows, and pays the recorded reward.

    Parameters
    ----------
    data : path, list of paths, or TaskLogs
        A path comes with the options of `read_logs`.
    arms : int, "all" or "catalogue", optional
        "catalogue" is for logs without a `reward`, or with `liked`, and is their default. Every item that was not yet
        shown is then on offer, and pays 1 if the task chose it.
    rounds : int, optional
        By default 10 arms and 30 rounds, or fewer if the median task is too short for that.
    rewards : "recorded" or "fitted"
        With "fitted", each new task has known expected rewards: a ridge fit to its own rows, with its residuals as
        noise. Any item may then be offered, for any number of rounds.
    acting : int, optional
        Under the interleaved protocol, so many tasks act in a step.
    past_tasks, past_rounds, new_tasks : int, optional
        Use only this many past tasks, rows of each, and players.
    split : "random" or "time"
        With "time", the tasks that began last are the new ones, and only rows from before them are learnt from.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> Table(logs, arms=5, rounds=10).sample(0).logs
    TaskLogs(160 tasks, 3200 rows, 8 features)
    """

    split: Literal["random", "time"] = field(default="random", kw_only=True)

    def __post_init__(self) -> None:
        Replay.__post_init__(self)
        check_choice("split", self.split, ("random", "time"))
        if self.split == "time" and (self.data if isinstance(self.data, TaskLogs) else self).time is None:
            raise ValueError('split="time" needs the column of times; name it with time (--time)')
        if not isinstance(self.data, TaskLogs):
            for path in self.data if isinstance(self.data, list | tuple) else [self.data]:
                check_path("data", path)
            if self.task is None:
                raise ValueError("a replay needs tasks of several rows; name the task column with task (--task)")
            Layout.__post_init__(self)
            self.check_arms(is_implicit=self.is_implicit)
            return
        given = [name for name, option in OPTIONS.items() if not _is(getattr(self, name), option.default)]
        if self.liked is not None and not self.data.is_implicit:
            check_number("liked", self.liked, -inf)
            given.remove("liked")
        if given:
            raise ValueError(f"{given[0]} tells how to read a file, and data is already a TaskLogs; leave it out")
        self.check_arms(is_implicit=self.data.is_implicit or self.liked is not None)

    @cached_property
    def dataset(self) -> TaskLogs:
        """The whole table, read on first use."""
        if isinstance(self.data, TaskLogs):
            return self.data if self.liked is None else self.data.as_implicit(self.liked)
        return read_logs(self.data, **{name: getattr(self, name) for name in OPTIONS})

    @property
    def has_items(self) -> bool:
        return self.data.items is not None if isinstance(self.data, TaskLogs) else self.item is not None

    @property
    def replayed(self) -> TaskLogs:
        return self.dataset

    @property
    def by_time(self) -> bool:
        return self.split == "time"


def _is(value: object, default: object) -> bool:
    return value is default or (isinstance(value, list | tuple) and not value and default == ())
