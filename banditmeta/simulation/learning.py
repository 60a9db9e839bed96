"""Calling learners: once on past logs, or again and again on a method's own play."""

import warnings
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from math import ceil
from time import perf_counter

import numpy as np

from banditmeta._checks import Array, Indices, Mask, check_size, is_built_in
from banditmeta._optional import declared
from banditmeta.environments.interface import WorldExtras
from banditmeta.learners import Learner, NoTransfer
from banditmeta.learners.interface import BLANK, FEWEST_TASKS, LearnerExtras, refit
from banditmeta.logs import TaskLogs
from banditmeta.policies import Setting
from banditmeta.prior import Prior
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Separate

DEFAULT = "the default prior"


def default_prior(dim: int) -> Prior:
    return Prior(np.zeros(dim), np.eye(dim) / np.sqrt(dim), 1.0, briefing={"facts": {"rank": None}})


@dataclass
class Learning:
    """A learner's latest prior, its time so far, and its warnings."""

    prior: Prior | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    #: Each refit's tasks or rounds so far, and its prior's subspace alone.
    refits: list[tuple[int, Prior]] = field(default_factory=list)

    def fit(self, learner: Learner, logs: TaskLogs, previous: Prior | None = None) -> Prior:
        start = perf_counter()
        with blaming(learner), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prior = refit(deepcopy(learner), logs, previous)  # A copy, so that no state leaks.
        self.seconds += perf_counter() - start
        self.notes += [str(warning.message) for warning in caught]
        return prior


class Refitting(Separate):
    """Separate agents whose prior is learnt anew as rows come.

    Lifelong tasks between two refits share nothing, so they play in step. After a concurrent refit, each agent
    starts again from the new prior and replays its own rows.
    """

    def __init__(
        self, method: Method, learner: Learner, setting: Setting, rng: np.random.Generator, world: object
    ) -> None:
        check_size([("new_tasks", setting.n_tasks), ("rounds", setting.rounds), ("features", setting.dim)])
        self.world = declared(WorldExtras, world)
        self.extras = declared(LearnerExtras, learner)
        first = self.extras.first_prior if is_built_in(learner) else None
        super().__init__(deepcopy(method.policy), (first or default_prior)(setting.dim), setting, rng)
        self.learner = learner
        self.learning = Learning()
        self.lifelong = setting.protocol == "lifelong"
        asked = method.fewest_tasks or self.extras.fewest_tasks
        self.fewest = asked or FEWEST_TASKS
        self.waits_for_rows = asked is None
        self.total = setting.n_tasks if self.lifelong else setting.rounds
        self.marks = _schedule(self.total, method.growth, self.fewest if self.lifelong else FEWEST_TASKS)
        self.groups: list[list[tuple[Array, Array]]] = []
        #: Who made the prior in place of the learner, and for how many tasks or rounds each such one has played.
        self.stand_in: str | None = None if first else DEFAULT
        self.stood_in: Counter[str] = Counter()

    def stops(self) -> list[int]:
        return self.marks if self.lifelong else super().stops()

    def choose(self, tasks: Indices, arms: Array, available: Mask | None) -> Indices:
        begins = self.agents is None
        if begins and self.groups:
            self._relearn()
        if begins:
            self.groups.append([])
        elif not self.lifelong and len(self.groups[0]) in self.marks and self._relearn():
            self.start(tasks)
            for features, rewards in self.groups[0]:
                super().update(tasks, features, rewards)
        if self.stand_in:
            self.stood_in[self.stand_in] += len(tasks) * begins if self.lifelong else 1
        return super().choose(tasks, arms, available)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        super().update(tasks, features, rewards)
        self.groups[-1].append((features, rewards.copy()))

    def finish(self, tasks: Indices) -> None:
        super().finish(tasks)
        if self.stood_in and tasks[-1] + 1 == self.setting.n_tasks:
            spans = " and ".join(f"{who} in {count}" for who, count in self.stood_in.items())
            note = f"stand-ins played for the learner, {spans} of {self.total} {'tasks' if self.lifelong else 'rounds'}"
            never = f"; it was never called, for lack of rows or of {self.fewest} tasks (fewest_tasks)"
            self.learning.notes.append(note + never * (self.learning.prior is None))

    def _relearn(self) -> bool:
        """Take the best prior that the rows support, and tell whether there is a new one.

        `NoTransfer` stands in until there are enough tasks, and whenever the learner finds nothing at all. It
        needs two rows for each task and each feature, and so does the learner unless `fewest_tasks` is given.
        """
        X, y = (np.concatenate([np.stack([r[i] for r in group], axis=1) for group in self.groups]) for i in (0, 1))
        T, n, d = X.shape
        profiles = None if self.setting.profiles is None else self.setting.profiles[:T]
        learning = self.learning
        logs = TaskLogs(
            np.repeat(np.arange(T), n), X.reshape(-1, d), y.ravel(), schema=self.world.schema, profiles=profiles
        )
        logs = logs if self.world.ordered else logs.unordered()
        enough = bool(y.size >= 2 * max(T, d))
        if self.fewest <= T and (enough or not self.waits_for_rows) and n >= self.extras.fewest_rows:
            learning.prior = learning.fit(self.learner, logs, learning.prior)
            subspace = Prior(learning.prior.mean, learning.prior.factor[:, : learning.prior.rank], 1)
            learning.refits.append((T if self.lifelong else n, subspace))
            learning.notes[:] = [note for note in learning.notes if note != BLANK]  # Then another stands in.
            if not learning.prior.is_blank:
                self.prior = learning.prior
                self.stand_in = None
                return True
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
