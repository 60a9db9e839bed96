"""Numbers that a part reports of itself, such as messages sent. Its `counters` map names to running totals.

A total is one number for each of the part's tasks, or one for all. What that one gains is shared equally among the
tasks that were acting.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, as_array


def counters_of(part: object) -> Mapping[str, Any]:
    """An attribute of that name which does not map text to values is the part's own affair."""
    counters = getattr(part, "counters", None)
    if counters is None or not isinstance(counters, Mapping) or not all(isinstance(name, str) for name in counters):
        return {}
    return counters


class Meter:
    """Reads one part, which has this many tasks."""

    def __init__(self, part: object, n_tasks: int) -> None:
        self.part = part
        self.n_tasks = n_tasks
        self.last: dict[str, Any] = {}

    def gains(self, places: Indices) -> dict[str, Array]:
        """Since the last reading, for the tasks at these places."""
        if getattr(self.part, "counters", None) is None:
            return {}
        return {name: self._gain(name, total, places) for name, total in counters_of(self.part).items()}

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What the part counts meanwhile is left out."""
        before = {name: np.array(total, dtype=float) for name, total in counters_of(self.part).items()}
        yield
        for name, total in counters_of(self.part).items():
            self.last[name] = self.last.get(name, 0) + np.array(total, dtype=float) - before.get(name, 0)

    def _gain(self, name: str, total: Any, places: Indices) -> Array:
        if not name.strip() or not name.isprintable():
            raise ValueError(f"a counter's name must be one line of text, not {name!r}")
        if isinstance(total, Real) or not np.ndim(total):
            now = float(as_array(f"the counter {name!r}", total))
            gain, self.last[name] = now - self.last.get(name, 0), now
            return np.full(len(places), gain / len(places))
        totals = as_array(f"the counter {name!r}", total, self.n_tasks)[places]
        last = self.last.setdefault(name, np.zeros(self.n_tasks))
        gains, last[places] = totals - last[places], totals
        return np.asarray(gains)


class Totals(dict[str, Array]):
    """Each counter's total for each task of a run, (n_tasks,). Those of one name add up."""

    def __init__(self, n_tasks: int) -> None:
        self.n_tasks = n_tasks

    def add(self, tasks: Indices, gains: Mapping[str, Array]) -> None:
        for name, gain in gains.items():
            if name not in self:
                self[name] = np.zeros(self.n_tasks)
            self[name][tasks] += gain
