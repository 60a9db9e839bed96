"""The order in which tasks act when they come mixed. A step is the tasks that act together, each once."""

from collections.abc import Iterator

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs

#: The tasks in a step, unless the environment says otherwise.
USUALLY_ACTING = 5


def at_random(n_tasks: int, rounds: int, acting: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Each step is drawn from the tasks that have rounds left."""
    left = np.full(n_tasks, rounds)
    while left.any():
        waiting = np.flatnonzero(left)
        tasks = rng.choice(waiting, min(acting, len(waiting)), replace=False)
        left[tasks] -= 1
        yield tasks


def by_time(times: Array, acting: int) -> Iterator[Indices]:
    """The rounds in the order of their `times`, (M, rounds). A step ends when it is full, or before a task repeats."""
    step: list[int] = []
    for task in (np.argsort(times, axis=None, kind="stable") // times.shape[1]).tolist():
        if len(step) == acting or task in step:
            yield np.array(step)
            step = []
        step.append(task)
    yield np.array(step)


def first_times(logs: TaskLogs, tasks: Indices, rounds: int) -> Array | None:
    """Those of some tasks' first rows, (m, rounds), if the logs have any. A short task repeats its last."""
    if logs.time is None:
        return None
    return logs.time[logs.starts[tasks, None] + np.minimum(np.arange(rounds), logs.counts[tasks, None] - 1)]
