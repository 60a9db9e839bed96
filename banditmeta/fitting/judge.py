"""The one judge of whether another model is better.

Both candidates are fitted anew without a fold of the tasks. An agent then meets each held-out task's first rows in
turn, and predicts each reward before it learns from it. A task's score is its sum of squared errors. A bandit acts on
expected rewards, and their errors compare across likelihoods, where densities do not.
"""

from collections.abc import Callable

import numpy as np

from banditmeta._checks import Array
from banditmeta._progress import progress
from banditmeta.beliefs.mixture import belief_of
from banditmeta.features.maps import positions_in
from banditmeta.fitting.blocks import padded_rows, similar_tasks, task_folds
from banditmeta.fitting.candidate import Candidate
from banditmeta.fitting.significance import is_clear_gain
from banditmeta.likelihoods import Normal
from banditmeta.logs import TaskLogs
from banditmeta.model import Model

FOLDS = 3
#: The judge works on whole tasks with about this many rows, and an agent meets at most so many of a task's.
SAMPLE_ROWS, ROWS_EACH = 40_000, 100

Step = Callable[[Candidate], Candidate]


class Judge:
    """Takes a candidate through steps that may make it better. `first` fits the first candidate to some logs.

    Attributes
    ----------
    best
        The best so far, of all the logs.
    gains
        For each step that won, by name: the log-likelihood that it gained for each held-out row, were errors normal.
        That is half the logarithm of the ratio of their squares.
    """

    def __init__(self, best: Candidate, first: Callable[[TaskLogs], Candidate], seed: int) -> None:
        self.best = best
        self.logs = best.fit.units.logs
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
            old_losses, new_losses = _losses(incumbent.model(), challenger.model(), rows)
            before.append(old_losses)
            after.append(new_losses)
        old, new = np.hstack(before), np.hstack(after)
        if not is_clear_gain(old - new):
            return False
        self.folds = challengers
        self.gains[name] = float(np.log(old.sum() / max(new.sum(), old.sum() * np.finfo(float).eps)) / 2)
        return True

    def _folds(self) -> list[tuple[TaskLogs, Candidate]]:
        if self.folds is None:
            # A wild reward may spoil the whole fit, so the sample must not miss it.
            logs = self.logs.select(self.logs.some_tasks(SAMPLE_ROWS, seed=self.seed) | self.logs.extreme_tasks)
            masks = task_folds(logs.n_tasks, self.seed, folds=FOLDS, enough=logs.n_tasks)
            self.folds = [(logs.select(held), self.first(logs.select(~held))) for held in masks]
        while self.imposed:
            step = self.imposed.pop(0)
            self.folds = [(held_out, step(candidate)) for held_out, candidate in self.folds]
        return self.folds


def _losses(incumbent: Model, challenger: Model, logs: TaskLogs) -> list[Array]:
    """Each one's for each task. A row counts as an outlier only if both have a likelihood that says so.

    The largest reward is learnt from but not scored, since were it wild, the luck of that one row would decide.
    A row has one weight for both, from the mean of their predictions. It is free of the row's reward, so the better
    expectation still wins.
    """
    family = incumbent.likelihood if incumbent.likelihood.name == challenger.likelihood.name else Normal()
    errors = play(incumbent, logs), play(challenger, logs)
    expected = logs.reward - np.mean(errors, axis=0)
    weights = np.minimum(incumbent.likelihood.row_weight(expected), challenger.likelihood.row_weight(expected))
    sizes = np.abs(logs.reward - np.median(logs.reward))
    weights *= sizes <= np.sort(sizes)[-2:][0]
    return [np.add.reduceat(weights * family.loss(own, incumbent.summary.noise), logs.starts) for own in errors]


def play(model: Model, logs: TaskLogs) -> Array:
    """Hand each task's rows to an agent of its own, in their order. Tells each row's error, or 0 if it was not met."""
    errors = np.zeros(logs.n_rows)
    bounds = model.likelihood.bounds
    items = positions_in(logs.schema, logs) if model.own_parts and logs.schema else None
    features = model.bend(logs.features) if model.bend else logs.features
    for tasks in similar_tasks(np.minimum(logs.counts, ROWS_EACH), features.shape[1]):
        rows, mask = padded_rows(logs, tasks, ROWS_EACH)
        belief = belief_of(model, len(tasks))
        if logs.profiles is not None:
            belief.personalise(logs.profiles[tasks])
        for now, exists in zip(rows.T, mask.T, strict=True):
            x = features[now] if items is None else np.column_stack([features[now], items[now]])
            y = logs.reward[now].clip(*bounds)
            errors[now[exists]] = (y - belief.predict(x[:, None])[:, 0].clip(*bounds))[exists]
            belief.update(x, y)
    return errors
