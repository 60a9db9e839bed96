"""A random stream for each task, so that a task meets the same draws whichever others play beside it."""

import numpy as np

from banditmeta._support.checks import Array, Indices


class Streams:
    def __init__(self, key: int, tasks: Indices) -> None:
        self.key = key
        self.tasks = tasks
        self._generators: list[np.random.Generator] = []

    def subset(self, positions: Indices) -> "Streams":
        """Those of some tasks, from their beginning."""
        return Streams(self.key, self.tasks[positions])

    def other(self) -> "Streams":
        """Further streams of the same tasks, whose draws move none of these."""
        return Streams(self.key + 1, self.tasks)

    def draw(self, law: str, count: int) -> Array:
        """The next `count` numbers of each task, (m, count), from "random" or "standard_normal"."""
        if not self._generators:
            self._generators = [np.random.Generator(np.random.SFC64([self.key, t])) for t in self.tasks.tolist()]
        numbers = np.empty((len(self.tasks), count))
        fill = getattr(np.random.Generator, law)
        for generator, row in zip(self._generators, numbers, strict=True):
            fill(generator, out=row)
        return numbers
