"""The one judge of whether another model is better.

Both candidates are fitted anew without a fold of the tasks. An agent then meets each held-out task's first rows in
turn, and predicts each reward before it learns from it. A task's score is its sum of squared errors. A bandit acts on
expected rewards, and their errors compare across likelihoods, where densities do not.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banditmeta._checks import Array
from banditmeta._progress import progress
from banditmeta.beliefs.mixture import belief_of
from banditmeta.fitting.blocks import padded_rows, similar_tasks, task_folds
from banditmeta.fitting.candidate import Candidate
from banditmeta.fitting.significance import is_clear_gain
from banditmeta.logs import TaskLogs
from banditmeta.model import Model

FOLDS = 3
#: The judge works on whole tasks with about this many rows, and an agent meets at most so many of a task's.
SAMPLE_ROWS, ROWS_EACH = 40_000, 100

Step = Callable[[Candidate], Candidate]


class Scores(NamedTuple):
    """For each held-out task: the sums of its squared errors and of its log-likelihoods, and its rows."""

    errors: Array
    log_likelihoods: Array
    rows: Array


class Judge:
    """Takes a candidate through steps that may make it better. `first` fits the first candidate to some logs.

    Attributes
    ----------
    best
        The best so far, of all the logs.
    gains
        For each step that won, by name: the log-likelihood that it gained for each held-out row.
    """

    def __init__(self, best: Candidate, first: Callable[[TaskLogs], Candidate], seed: int) -> None:
        self.best = best
        self.first = first
        self.seed = seed
        self.gains: dict[str, float] = {}
        #: Each fold's held-out tasks, and the best so far of the other tasks. Fitted when the first step is tried.
        self.folds: list[tuple[TaskLogs, Candidate]] | None = None
        #: Steps that the folds have yet to take.
        self.imposed: list[Step] = []

    def impose(self, step: Step) -> None:
        """Take a step that the user asked for."""
        self.best = step(self.best)
        self.imposed.append(step)

    def consider(self, name: str, step: Step) -> None:
        """Take a step if it finds something in all the logs, and then wins."""
        proposal = step(self.best)
        if proposal is not self.best and self._wins(name, step):
            self.best = proposal

    def consider_costly(self, name: str, step: Step) -> None:
        """The same for a step that fits anew, and so is taken on all the logs only once it has won."""
        if self._wins(name, step):
            self.best = step(self.best)

    def _wins(self, name: str, step: Step) -> bool:
        folds = self._folds()
        if not folds:
            return False
        challengers = []
        before = []
        after = []
        for number, (held_out, incumbent) in enumerate(folds):
            progress("Judging on held-out tasks", number, len(folds))
            challenger = step(incumbent)
            challengers.append((held_out, challenger))
            # Only drift and a column of times may make the file's order count.
            rows = held_out if challenger.drift or held_out.time is not None else held_out.shuffled(self.seed)
            before.append(play(incumbent.model(), rows))
            after.append(play(challenger.model(), rows))
        old, new = (Scores(*np.hstack(scores)) for scores in (before, after))
        if not is_clear_gain(old.errors - new.errors):
            return False
        self.folds = challengers
        self.gains[name] = float(np.sum(new.log_likelihoods - old.log_likelihoods) / new.rows.sum())
        return True

    def _folds(self) -> list[tuple[TaskLogs, Candidate]]:
        if self.folds is None:
            logs = self.best.fit.units.logs
            # A wild reward may spoil the whole fit, so the sample must not miss it.
            logs = logs.select(logs.some_tasks(SAMPLE_ROWS, seed=self.seed) | logs.extreme_tasks)
            masks = task_folds(logs.n_tasks, self.seed, folds=FOLDS, enough=logs.n_tasks)
            self.folds = [(logs.select(held), self.first(logs.select(~held))) for held in masks]
        while self.imposed:
            step = self.imposed.pop(0)
            self.folds = [(held_out, step(candidate)) for held_out, candidate in self.folds]
        return self.folds


def play(model: Model, logs: TaskLogs) -> Scores:
    """Hand each task's rows to an agent of its own, in their order."""
    errors, log_likelihoods = np.zeros((2, logs.n_tasks))
    counts = np.minimum(logs.counts, ROWS_EACH)
    for tasks in similar_tasks(counts, logs.dim):
        rows, mask = padded_rows(logs, tasks, ROWS_EACH)
        belief = belief_of(model, len(tasks))
        if logs.profiles is not None:
            belief.personalise(logs.profiles[tasks])
        for now, exists in zip(rows.T, mask.T, strict=True):
            x, y = logs.features[now], logs.reward[now]
            errors[tasks] += exists * (y - belief.predict(x[:, None])[:, 0]) ** 2
            log_likelihoods[tasks] += exists * belief.observe(x, y)
    return Scores(errors, log_likelihoods, 1.0 * counts)
