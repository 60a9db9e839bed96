"""Feedback that comes late, or in batches."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import MOST_NUMBERS, Array, Indices, check_integer, check_limit, check_size
from banditmeta.simulation.populations import Population
from banditmeta.simulation.protocols import Groups
from banditmeta.simulation.rounds import Action, Feedback, FeedbackTable, Offer, frozen

#: In the place of a round's number, where the ring has no row under way.
EMPTY = -1


class Timing(NamedTuple):
    """A reward arrives `delay` rounds late, and what has arrived is learnt after every `batch`-th round and the last.

    From several delays, each reward's is drawn.
    """

    delay: int | tuple[int, ...] = 0
    batch: int = 1

    @property
    def delays(self) -> tuple[int, ...]:
        return self.delay if isinstance(self.delay, tuple) else (self.delay,)

    @staticmethod
    def of(delay: Any, batch: Any) -> "Timing":
        """From a user's values."""
        is_list = isinstance(delay, Iterable) and not isinstance(delay, str | Mapping)
        delays = list(delay) if is_list else [delay]
        if not delays:
            raise ValueError("delay is an empty list; give a number of rounds, or some to draw from")
        for name, value, least in [*(("delay", value, 0) for value in delays), ("batch", batch, 1)]:
            check_integer(name, value, least)
            check_limit(name, value, MOST_NUMBERS)
        return Timing(tuple(map(int, delays)) if len(set(delays)) > 1 else int(delays[0]), int(batch))


AT_ONCE = Timing()


class Delayed(Population):
    """A population that gets its feedback as the setting's `delays` and `batch` allow. Rounds are each task's own.

    When a task ends, some of its rewards are still under way. A population in which tasks learn from each other gets
    them after the longest delay, and only then hears that the task has finished. Any other has no more use for them.
    """

    def __init__(self, inner: Population, rng: np.random.Generator) -> None:
        """The `rng` draws the delays, which are the same for every method."""
        super().__init__(setting := inner.setting)
        self.inner = inner
        self.totals = inner.totals
        T, n = setting.n_tasks, setting.rounds
        #: A task's rows that are under way lie in a ring of this size.
        self.size = min(setting.delay + setting.batch, n)
        self.ring = FeedbackTable([("new_tasks", T), ("delay + batch", self.size)], setting.dim, setting.slots)
        #: The round of each row in the ring, from 0.
        self.rounds = np.full((T, self.size), EMPTY)
        self.delays: Indices = np.broadcast_to(setting.delay, (T, n))
        if len(setting.delays) > 1:
            check_size([("with random delays, new_tasks", T), ("rounds", n)])
            self.delays = rng.choice(setting.delays, (T, n))
        self.played = np.zeros(T, dtype=int)
        self.steps = 0
        #: The tasks that have ended, each with the step from which its last rewards are there.
        self.ended: deque[tuple[int, int]] = deque()

    def groups(self) -> Groups | None:
        return self.inner.groups()

    def _now(self, task: int) -> int:
        """The steps before a task's next round. Tasks in turn follow each other, even if they are played in step."""
        return int(task * self.setting.rounds + self.played[task]) if self.protocol.is_sequential else self.steps

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        while self.ended and self.ended[0][1] <= self._now(tasks[0]):
            task = frozen(np.array([self.ended.popleft()[0]]))
            self._pass_on(task, self.played[task] + self.setting.delay)
            self.inner.finish(task)
        return self.inner.choose(
            tasks, offer._replace(pending=self._pending(tasks)) if self.inner.counts_pending else offer
        )

    def _pending(self, tasks: Indices) -> Feedback:
        """Without their rewards."""
        is_pending = self.rounds[tasks] != EMPTY
        places = np.argsort(~is_pending, kind="stable")[:, : is_pending.sum(axis=1).max()]
        rows = self.ring[tasks[:, None], places]
        features = rows.features.copy()
        features[~np.take_along_axis(is_pending, places, axis=1)] = np.nan
        return Feedback(frozen(features), np.full(rows.rewards.shape, np.nan), rows.items)

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        places = self.played[tasks] % self.size
        self.ring.put(tasks, places, feedback)
        self.rounds[tasks, places] = self.played[tasks]
        self.played[tasks] += 1
        self.steps += 1
        due = tasks[(self.played[tasks] % self.setting.batch == 0) | (self.played[tasks] == self.setting.rounds)]
        if len(due):
            self._pass_on(due, self.played[due])

    def _pass_on(self, tasks: Indices, now: Indices) -> None:
        """The rows that have arrived after so many rounds of each task, oldest first."""
        rounds = self.rounds[tasks]
        has_arrived = (rounds != EMPTY) & (rounds + self.delays[tasks[:, None], rounds] < now[:, None])
        counts = has_arrived.sum(axis=1)
        oldest_first = np.where(has_arrived, rounds, self.setting.rounds).argsort(axis=1, kind="stable")
        for number in range(counts.max()):
            some, places = frozen(tasks[counts > number]), oldest_first[counts > number, number]
            self.inner.update(some, self.ring[some, places])
            self.rounds[some, places] = EMPTY

    def finish(self, tasks: Indices) -> None:
        if not self.inner.learns_from_ended_tasks:
            self.inner.finish(tasks)
            return
        self.inner.end(tasks)
        self.ended += [(task, self._now(task) + self.setting.delay) for task in tasks.tolist()]

    def estimates(self, tasks: Indices) -> Array:
        return self.inner.estimates(tasks)

    def predictions(self, tasks: Indices, offer: Offer) -> Array:
        return self.inner.predictions(tasks, offer)

    def intervals(self, tasks: Indices, offer: Offer) -> Array:
        return self.inner.intervals(tasks, offer)
