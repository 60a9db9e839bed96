"""Calling learners: once on past logs, or again and again on a method's own play."""

import warnings
from collections import Counter, deque
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil
from time import perf_counter
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, check_size, is_built_in
from banditmeta._support.optional import declared
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.interface import WorldExtras
from banditmeta.learners import Learner, NoTransfer
from banditmeta.learners.interface import BLANK, FEWEST_TASKS, LearnerExtras, fit_any
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, Setting, Uniform
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Adapter, Apart, Groups, Separate

DEFAULT = "the default prior"


def default_prior(dim: int) -> Prior:
    return Prior(np.zeros(dim), np.eye(dim) / np.sqrt(dim), 1.0, briefing={"facts": {"rank": None}})


@dataclass
class Learning:
    """A learner's latest prior, or whatever else it returns; its time so far; and its warnings."""

    prior: Any = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    #: Each refit's tasks, rounds or rows so far, and its prior's subspace alone.
    refits: list[tuple[int, Prior]] = field(default_factory=list)

    def fit(self, learner: Learner, logs: TaskLogs, previous: Any = None) -> Any:
        start = perf_counter()
        with blaming(learner), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prior = fit_any(deepcopy(learner), logs, previous)  # A copy, so that no state leaks.
        self.seconds += perf_counter() - start
        self.notes += [str(warning.message) for warning in caught]
        return prior


class Refitting(Adapter):
    """Separate agents whose prior is learnt anew as rows come.

    Lifelong tasks between two refits share nothing, so they play in step. A task that is under way at a refit starts
    again from the new prior when it next acts, and replays its own rows.

    A policy may take only what its own learner returns. Until that is first called, play is then at random.
    """

    def __init__(
        self, method: Method, learner: Learner, setting: Setting, rng: np.random.Generator, world: object
    ) -> None:
        T, n = setting.n_tasks, setting.rounds
        check_size([("new_tasks", T), ("rounds", n), ("features", setting.dim)])
        self.world = declared(WorldExtras, world)
        self.extras = declared(LearnerExtras, learner)
        first = self.extras.first_prior if is_built_in(learner) else None
        super().__init__(deepcopy(method.policy), (first or default_prior)(setting.dim), setting, rng)
        self.method = method
        self.learner = learner
        self.learns_from_ended_tasks = setting.protocol != "concurrent"
        self.takes_a_prior = method.takes is None or issubclass(Prior, method.takes)
        self.learning = Learning()
        asked = method.fewest_tasks or self.extras.fewest_tasks
        self.fewest = asked or FEWEST_TASKS
        self.waits_for_rows = asked is None
        #: What the schedule counts, and the rows in one of those.
        self.unit, self.unit_rows = {"lifelong": ("tasks", n), "concurrent": ("rounds", T)}.get(
            setting.protocol, ("rows", 1)
        )
        self.total = T * n // self.unit_rows
        self.marks = deque(_schedule(self.total, method.growth, self.fewest if self.unit == "tasks" else FEWEST_TASKS))
        self.features = np.empty((T, n, setting.dim))
        self.rewards = np.empty((T, n))
        self.counts = np.zeros(T, dtype=int)
        self.rows = 0
        self.has_ended = np.zeros(T, dtype=bool)
        #: Who made the prior in place of the learner, and for how many rows each such one has played.
        self.stand_in: str | None = None if first else DEFAULT
        self.stood_in: Counter[str] = Counter()
        self._restart()

    def _restart(self) -> None:
        policy = self.policy
        if self.learning.prior is None and not self.takes_a_prior:
            policy, self.stand_in = Uniform(), "random choices"
        self.agents = (Apart if self.unit == "rows" else Separate)(policy, self.prior, self.setting, self.rng)
        #: The tasks whose agents have yet to replay their rows.
        self.behind = self.counts > 0

    def groups(self) -> Groups | None:
        if self.unit == "tasks":
            return tuple(tuple(range(*ends)) for ends in pairwise([0, *self.marks]))
        return self.agents.groups()

    def choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        if self._passes_a_mark() and self.rows and self._relearn():
            self._restart()
        choices = self._tried(lambda: self._choose(tasks, arms, available))
        if self.stand_in:
            self.stood_in[self.stand_in] += len(tasks)
        return choices

    def _tried(self, choose: Callable[[], Any]) -> Any:
        """A plug-in that has no annotation shows only by failing that it takes no `Prior`."""
        try:
            return choose()
        except Exception:
            if self.rows or not self.takes_a_prior or is_built_in(self.learner) or is_built_in(self.policy):
                raise
        self.takes_a_prior = False
        self._restart()
        return choose()

    def _choose(self, tasks: Indices, arms: Array | Ball, available: Mask | None) -> Any:
        behind = tasks[self.behind[tasks]]
        for n in set(self.counts[behind].tolist()):
            alike = behind[self.counts[behind] == n]
            self.agents.replay(alike, self.features[alike, :n], self.rewards[alike, :n])
        self.behind[behind] = False
        return self.agents.choose(tasks, arms, available)

    def _passes_a_mark(self) -> bool:
        before = len(self.marks)
        done = self.has_ended.sum() if self.unit == "tasks" else self.rows // self.unit_rows
        while self.marks[0] <= done:
            self.marks.popleft()
        return len(self.marks) < before

    def estimates(self, tasks: Indices) -> Array:
        return self.agents.estimates(tasks)

    def predictions(self, tasks: Indices, arms: Array) -> Array:
        return self.agents.predictions(tasks, arms)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        if not self.has_ended[tasks[0]]:
            self.agents.update(tasks, features, rewards)
        self.features[tasks, self.counts[tasks]] = features
        self.rewards[tasks, self.counts[tasks]] = rewards
        self.counts[tasks] += 1
        self.rows += len(tasks)

    def finish(self, tasks: Indices) -> None:
        if not self.has_ended[tasks[0]]:
            self.end(tasks)

    def end(self, tasks: Indices) -> None:
        self.agents.finish(tasks)
        self.has_ended[tasks] = True
        if self.stood_in and self.has_ended.all():
            spans = " and ".join(f"{who} in {rows // self.unit_rows}" for who, rows in self.stood_in.items())
            note = f"while the learner had too little to go on, play used {spans} of {self.total} {self.unit}"
            never = f"; it was never called, for lack of rows or of {self.fewest} tasks (fewest_tasks)"
            self.learning.notes.append(note + never * (self.learning.prior is None))

    def _logs(self) -> TaskLogs:
        played = np.arange(self.setting.rounds) < self.counts[:, None]
        profiles = None if self.setting.profiles is None else self.setting.profiles[self.counts > 0]
        task = played.nonzero()[0]
        logs = TaskLogs(task, self.features[played], self.rewards[played], schema=self.world.schema, profiles=profiles)
        return logs if self.world.ordered else logs.unordered()

    def _relearn(self) -> bool:
        """Take the best prior that the rows support, and tell whether there is a new one.

        `NoTransfer` stands in until there are enough tasks, and whenever the learner finds nothing at all. It
        needs two rows for each task and each feature, and so does the learner unless `fewest_tasks` is given.
        """
        logs = self._logs()
        learning = self.learning
        enough = self.rows >= 2 * max(logs.n_tasks, logs.dim)
        long_enough = np.count_nonzero(self.counts >= self.extras.fewest_rows)
        if self.fewest <= long_enough and (enough or not self.waits_for_rows):
            learning.prior = learning.fit(self.learner, logs, learning.prior)
            self.method.check_pair(type(learning.prior))
            is_prior = isinstance(learning.prior, Prior)
            if is_prior:
                subspace = Prior(learning.prior.mean, learning.prior.factor[:, : learning.prior.rank], 1)
                learning.refits.append((self.rows // self.unit_rows, subspace))
            learning.notes[:] = [note for note in learning.notes if note != BLANK]  # Then another stands in.
            if not is_prior or not learning.prior.is_blank:
                self.prior = learning.prior
                self.stand_in = None
                return True
        enough = enough and self.takes_a_prior
        if enough:
            self.prior = learning.fit(NoTransfer(), logs)
            self.stand_in = None if self.learner == NoTransfer() else "NoTransfer"
        return enough


def _schedule(total: int, growth: float, stop: int) -> list[int]:
    """1, 2, ... growing by `growth` up to `total`, with a mark at `stop`."""
    marks = [1]
    while (last := marks[-1]) < total:
        marks.append(min(max(ceil(growth * last), last + 1), min(stop, total) if last < stop else total))
    return marks
