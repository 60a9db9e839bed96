"""The rows that item vectors are learnt from, so that no one task and no stray reward decides about an item."""

import numpy as np

from banditmeta.likelihoods.scales import scale_of
from banditmeta.logs import TaskLogs

#: A task has no more rows on an item than this quantile of all tasks' numbers of rows on their items.
USUAL = 0.9


def evenly_heard(logs: TaskLogs, rng: np.random.Generator) -> TaskLogs:
    """A task's rows on one item share its own liking for it, so more than the usual number tell little of the item.

    Only so many are kept, at random, and are moved to have the mean reward of all. A stray below a scale of stars
    counts as its lowest value.
    """
    scale = scale_of(logs.reward)
    if scale is not None and logs.reward.min() < scale[0]:
        logs = logs.with_reward(np.maximum(logs.reward, scale[0]))
    cells = logs.cells
    if cells is None:
        return logs
    sizes = np.bincount(cells)
    order = np.argsort(cells + rng.random(len(cells)) / 2)
    place = np.empty(len(cells), dtype=int)
    place[order] = np.arange(len(cells)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    kept = place < np.quantile(sizes, USUAL, method="lower")
    shifts = np.bincount(cells, logs.reward) / sizes - np.bincount(cells, logs.reward * kept) / np.bincount(cells, kept)
    return logs.with_reward(logs.reward + shifts[cells]).take(kept)
