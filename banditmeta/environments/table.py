from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from banditmeta._checks import Mask, Seed, as_generator
from banditmeta._files import FilePath, check_path
from banditmeta.datasets import read_logs
from banditmeta.environments.replay import Replay, ReplayWorld
from banditmeta.frames import Layout
from banditmeta.logs import TaskLogs


@dataclass(frozen=True)
class Table(Replay):
    """Replay any table of logs: four fifths of its tasks are the past, and the others play.

    Each round offers a task `arms` of its own unplayed rows, and pays the recorded reward.

    Parameters
    ----------
    data : path or TaskLogs
    task, reward, features, ignore, categorical, intercept, drop_missing, decimal
        How to read the file, as in `read_logs`.
    arms : int or "all", optional
    rounds : int, optional
        By default 10 arms and 30 rounds, or fewer if the median task is too short for that.
    past_tasks, past_rounds, new_tasks : int, optional
        Use only this many past tasks, rows of each, and players.
    """

    data: FilePath | TaskLogs
    _: KW_ONLY
    task: str | None = None
    reward: str | None = None
    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    intercept: bool = True
    drop_missing: bool = False
    decimal: Literal[".", ","] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.data, TaskLogs):
            check_path("data", self.data)
            Layout(**self._layout())
        elif given := [f.name for f in fields(self) if f.name in self._layout() and getattr(self, f.name) != f.default]:
            raise ValueError(f"{given[0]} tells how to read a file, and data is already a TaskLogs; leave it out")

    def _layout(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Layout)}

    @cached_property
    def dataset(self) -> TaskLogs:
        """The whole table, read on first use."""
        return self.data if isinstance(self.data, TaskLogs) else read_logs(self.data, **self._layout())

    def sample(self, rng: Seed) -> ReplayWorld:
        logs = self.dataset
        split = self._split(logs.counts, as_generator(rng))

        def part(rows: Mask) -> TaskLogs:
            tasks, counts = np.unique(logs._owners[rows], return_counts=True)
            return TaskLogs._adopt(logs.task_ids[tasks], counts, logs.features[rows], logs.reward[rows], logs.schema)

        return ReplayWorld(part(split.past), part(split.players), split)
