"""Holding tasks out: at random, or after a cut in time."""

import numpy as np

from banditmeta._support.checks import Mask
from banditmeta.data.logs import TaskLogs


def task_folds(n_tasks: int, seed: int, *, folds: int = 5, enough: int | None = None) -> list[Mask]:
    """Masks of held-out tasks: none for a single task, and only as many as it takes to hold out `enough` tasks.

    Learners get their tasks in the order of the ids, so a task's fold does not depend on where its rows stood.
    """
    folds = min(folds, n_tasks)
    labels = np.random.default_rng(seed).permutation(n_tasks) % folds
    needed = min(folds, -(-(enough or n_tasks) * folds // n_tasks)) if folds > 1 else 0
    return [labels == fold for fold in range(needed)]


def forward_split(logs: TaskLogs, seed: int) -> tuple[TaskLogs, TaskLogs] | None:
    """The rows before a cut, and the latest fifth or so. None without two distinct times.

    No task is on both sides. One that has rows on both is among the later ones with a chance of a fifth.
    """
    if logs.time is None:
        return None
    times = np.sort(logs.time)
    cut = max(times[len(times) * 4 // 5], times[min(np.searchsorted(times, times[0], "right"), len(times) - 1)])
    is_late = logs.time >= cut
    is_held = is_late[logs.starts] | (np.random.default_rng(seed).random(logs.n_tasks) < 1 / 5)
    is_held &= np.logical_or.reduceat(is_late, logs.starts)
    past, new = ~is_late & ~is_held[logs.owners], is_late & is_held[logs.owners]
    return (logs.take(past), logs.take(new)) if past.any() and new.any() else None
