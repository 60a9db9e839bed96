"""Logs in batches that fit the cache."""

from collections.abc import Iterator

import numpy as np

from banditmeta._support.checks import Indices, Mask
from banditmeta.data.logs import TaskLogs

#: Work is done on about this many numbers at a time.
BATCH = 2**17
#: Tasks are stacked with others of up to this many times their rows, and padded with rows of zeros.
PADDING, PADDING_IN_TURN = 1.25, 5


def similar_tasks(counts: Indices, dim: int, *, in_turn: bool = False) -> Iterator[Indices]:
    """Batches of tasks of similar length, shortest first.

    Rows that are taken `in_turn` cost a call for each step. Their batches are fewer, and each task holds a belief.
    """
    order = np.argsort(counts, kind="stable")
    lengths, start = counts[order], 0
    while start < len(order):
        stop = int(np.searchsorted(lengths, int((PADDING_IN_TURN if in_turn else PADDING) * lengths[start]), "right"))
        rows = dim / 4 if in_turn else lengths[stop - 1]
        stop = min(stop, start + max(int(max(BATCH, 8 * dim * dim) / (rows * dim)), 1))
        yield order[start:stop]
        start = stop


def padded_rows(logs: TaskLogs, tasks: Indices, most: int | None = None) -> tuple[Indices, Mask]:
    """The positions (tasks, n) of some tasks' first rows, at `most` so many, and a mask of those that exist."""
    counts = logs.counts[tasks, None]
    steps = np.arange(min(counts.max(), most or counts.max()))
    mask = steps < counts
    return logs.starts[tasks, None] + steps * mask, mask


def row_batches(logs: TaskLogs) -> Iterator[slice]:
    step = max(BATCH // logs.dim, 256)
    return (slice(start, start + step) for start in range(0, logs.n_rows, step))
