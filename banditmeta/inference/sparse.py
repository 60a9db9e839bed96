"""A few numbers for each of the items that each task has met."""

from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array
from banditmeta.data.items import MOST_NUMBER


def keys_of(items: Indices, tasks: Indices | None = None) -> Indices:
    """Each pair of a task and an item's number (M, K) as one number. By default the tasks are the first M."""
    return 2 * MOST_NUMBER * (np.arange(len(items)) if tasks is None else tasks)[:, None] + items


def pairs_of(keys: Indices) -> tuple[Indices, Indices]:
    """The tasks and the items' numbers of some keys."""
    tasks, shifted = np.divmod(keys + MOST_NUMBER, 2 * MOST_NUMBER)
    return tasks, shifted - MOST_NUMBER


class SparseSums:
    """The first row of `sums` is zeros, for every key that has none of its own."""

    def __init__(self, width: int) -> None:
        self.sums = np.zeros((1, width))
        #: In order, with each one's row of `sums`. The last is a sentinel.
        self.keys = np.array([np.iinfo(np.int64).max])
        self.rows = np.zeros(1, dtype=int)

    @property
    def items(self) -> Indices:
        """The keys. For one task, those are the numbers of its items."""
        return self.keys[:-1]

    def find(self, keys: Indices) -> Indices:
        """Their rows."""
        at = np.searchsorted(self.keys, keys)
        return np.asarray(self.rows[at] * (self.keys[at] == keys))

    def at(self, keys: Indices) -> Array:
        """Their sums."""
        return self.sums[self.find(keys)]

    def add(self, keys: Indices, values: Array) -> None:
        """`values` has a last axis more than the `keys`, which may repeat."""
        distinct, places = np.unique(keys, return_inverse=True)  # Keys in order are found far sooner.
        new = distinct[self.find(distinct) == 0]
        if len(new):
            at = np.searchsorted(self.keys, new)
            self.rows = np.insert(self.rows, at, len(self.keys) + np.arange(len(new)))
            self.keys = np.insert(self.keys, at, new)
            if len(self.sums) < len(self.keys):  # Doubling keeps the copies few.
                self.sums = np.vstack([self.sums, np.zeros((len(self.keys), self.sums.shape[1]))])
        np.add.at(self.sums, self.find(distinct)[places], values)

    def document(self) -> dict[str, Any]:
        return {"items": self.items, "sums": self.sums[self.rows[:-1]]}

    def restore(self, body: dict[str, Any]) -> None:
        items = as_array("items", body["items"], "n").astype(np.int64)
        if len(items):
            self.add(items, as_array("sums", body["sums"], len(items), self.sums.shape[1]))
