"""Random orders of each task's candidates, of which only the first few are needed."""

import numpy as np

from banditmeta._support.checks import Indices
from banditmeta.environments.streams import Streams


class Shuffles:
    """Task t has `counts[t]` slots, which are numbered from `starts[t]`."""

    def __init__(self, counts: Indices, streams: Streams) -> None:
        self.counts = counts
        self.streams = streams
        self.starts = np.cumsum(counts) - counts
        self.order = np.arange(counts.sum())

    def first(self, length: int) -> Indices:
        """Each task's first slots (m, length) in a new order, by Fisher and Yates. A short task repeats its last."""
        here = self.starts + np.minimum(np.arange(length)[:, None], self.counts - 1)
        there = here + (self.streams.draw("random", length).T * (self.starts + self.counts - here)).astype(int)
        for a, b in zip(here, there, strict=True):
            self.order[a], self.order[b] = self.order[b], self.order[a]
        return np.asarray(self.order[here.T])
