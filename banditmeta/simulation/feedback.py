"""Rewards that come late, or in batches."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, check_size
from banditmeta.policies import Ball
from banditmeta.simulation.populations import Adapter, Groups


class Feedback(NamedTuple):
    """A reward arrives `delay` rounds late, and what has arrived is learnt after every `batch`-th round."""

    delay: int = 0
    batch: int = 1


AT_ONCE = Feedback()


class Delayed(Adapter):
    """A population that hears of its rewards as the setting's `delay` and `batch` allow. Rounds are each task's own.

    When a task ends, some of its rewards are still under way. A population in which tasks learn from each other gets
    them `delay` steps later, and only then hears that the task has finished. Any other has no more use for them.
    """

    def __init__(self, inner: Adapter) -> None:
        super().__init__(inner.policy, inner.prior, inner.setting, inner.rng)
        self.inner = inner
        setting = inner.setting
        #: A task's rows that are under way lie in a ring of this size.
        self.size = min(setting.delay + setting.batch, setting.rounds)
        check_size([("new_tasks", setting.n_tasks), ("delay + batch", self.size), ("features", setting.dim)])
        self.features = np.empty((setting.n_tasks, self.size, setting.dim))
        self.rewards = np.empty((setting.n_tasks, self.size))
        self.played, self.learnt = np.zeros((2, setting.n_tasks), dtype=int)
        self.steps = 0
        #: The tasks that have ended, each with the step from which its last rewards are there.
        self.ended: deque[tuple[int, int]] = deque()

    def groups(self) -> Groups | None:
        return self.inner.groups()

    def _now(self, task: int) -> int:
        """The steps before a task's next round. Lifelong tasks follow each other, even if they are played in step."""
        is_in_turn = self.setting.protocol == "lifelong"
        return int(task * self.setting.rounds + self.played[task]) if is_in_turn else self.steps

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        while self.ended and self.ended[0][1] <= self._now(tasks[0]):
            task = np.array([self.ended.popleft()[0]])
            self._pass_on(task, self.played[task])
            self.inner.finish(task)
        return self.inner.choose(tasks, arms, available)

    def estimates(self, tasks: Indices) -> Array:
        return self.inner.estimates(tasks)

    def predictions(self, tasks: Indices, arms: Array) -> Array:
        return self.inner.predictions(tasks, arms)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        at = tasks, self.played[tasks] % self.size
        self.features[at], self.rewards[at] = features, rewards
        self.played[tasks] += 1
        self.steps += 1
        due = tasks[self.played[tasks] % self.setting.batch == 0]
        self._pass_on(due, self.played[due] - self.setting.delay)

    def _pass_on(self, tasks: Indices, until: Indices) -> None:
        """These tasks' rows up to those counts, oldest first."""
        while len(some := tasks[self.learnt[tasks] < until]):
            at = some, self.learnt[some] % self.size
            self.inner.update(some, self.features[at], self.rewards[at])
            self.learnt[some] += 1

    def finish(self, tasks: Indices) -> None:
        if not self.inner.learns_from_ended_tasks:
            self.inner.finish(tasks)
            return
        self.inner.end(tasks)
        self.ended += [(task, self._now(task) + self.setting.delay) for task in tasks.tolist()]
