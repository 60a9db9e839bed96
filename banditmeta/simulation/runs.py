"""One method's play in one world: its state while it lasts, and its outcome."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from banditmeta._checks import Array, Indices, Mask
from banditmeta.learners import Learner
from banditmeta.learners.interface import refit
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior
from banditmeta.simulation.methods import Method
from banditmeta.simulation.teams import Team, start_team


@dataclass(frozen=True)
class Outcome:
    """What is kept of a run. `regret` and `reward` are each round's mean over tasks; NaN is "does not apply"."""

    regret: Array
    reward: Array
    task_regret: Array
    rank: float
    subspace_error: float
    fit_seconds: float
    spectrum: Array
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""


def failure(part: object, error: BaseException) -> Failure:
    """One line that names the part and, for a plug-in, the line of its own that it had reached."""
    name = type(part).__name__
    frames = traceback.walk_tb(error.__traceback__)
    own = [(f, line) for f, line in frames if f.f_globals.get("__name__") == type(part).__module__]
    is_ours = type(part).__module__.partition(".")[0] == "banditmeta"
    place = ""
    if own and not is_ours:
        frame, line = own[-1]
        # On a worker, only `__file__` still names the user's file.
        place = f" ({Path(frame.f_globals.get('__file__') or frame.f_code.co_filename).name}, line {line})"
    cause = " ".join(str(error).split())
    if "read-only" in cause or "WRITEABLE" in cause:
        cause += "; copy an array before changing it"
    kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
    return Failure(f"{name}{place}: {kind}{cause}", "".join(traceback.format_exception(error)))


class Run:
    """A failure inside `guard` ends this run alone. The learner and policy are copies, so no state leaks."""

    def __init__(self, method: Method, rng: np.random.Generator, n_tasks: int, rounds: int) -> None:
        self.method, self.rng = method, rng
        self.regret, self.reward, self.task_regret = np.zeros(rounds), np.zeros(rounds), np.zeros(n_tasks)
        self.failure: Failure | None = None
        self.fit_seconds = 0.0
        self.notes: list[str] = []
        #: The learner's latest result, if any; and the prior that agents now start from.
        self.learnt: Prior | None = None
        self.prior: Prior
        self.team: Team

    @contextmanager
    def guard(self, part: object) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.failure = self.failure or failure(part, error)

    def fit(self, learner: Learner, logs: TaskLogs, previous: Prior | None) -> Prior:
        start = perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prior = refit(deepcopy(learner), logs, previous)
        self.fit_seconds += perf_counter() - start
        self.notes += [f"{self.method.name}: {warning.message}" for warning in caught]
        return prior

    def start(self, n_tasks: int) -> None:
        if self.failure is None:
            with self.guard(self.method.policy):
                self.team = start_team(deepcopy(self.method.policy), self.prior, n_tasks, self.rng)

    def choose(self, arms: Array, available: Mask | None) -> Indices | None:
        if self.failure is None:
            with self.guard(self.method.policy):
                return self.team.choose(arms, available)
        return None

    def update(self, features: Array, rewards: Array) -> None:
        if self.failure is None:
            with self.guard(self.method.policy):
                self.team.update(features, rewards)

    def outcome(self, truth: Prior | None, notes: list[str]) -> Outcome | Failure:
        prior, M = self.learnt, len(self.task_regret)
        with self.guard(self.method.learner):
            spectrum = np.array(prior.diagnostics.get("spectrum", ()) if prior else (), dtype=float).ravel()
        if self.failure:
            return self.failure
        # A prior on all of feature space contains every subspace without having found it.
        error = prior.subspace_error(truth) if prior and truth and truth.rank and prior.rank < prior.dim else np.nan
        return Outcome(
            self.regret / M,
            self.reward / M,
            self.task_regret,
            float(prior.rank) if prior else np.nan,
            error,
            self.fit_seconds,
            spectrum,
            tuple(dict.fromkeys([*notes, *self.notes])),
        )
