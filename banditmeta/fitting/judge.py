"""The one judge of whether another model is better.

Both candidates are fitted anew without a fold of the tasks. An agent then meets each held-out task's first rows in
turn, and predicts each reward before it learns from it. A task's score is its sum of squared errors. A bandit acts on
expected rewards, and their errors compare across likelihoods, where densities do not.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from banditmeta._checks import Array, Mask
from banditmeta._progress import progress
from banditmeta.beliefs.mixture import belief_of
from banditmeta.blocks import padded_rows, similar_tasks, task_folds
from banditmeta.features.maps import positions_in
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
        #: The steps that `best` has taken.
        self.steps: list[Step] = []
        #: For each fold that was needed so far: the best of the other tasks, and how many of the steps it has taken.
        self.incumbents: dict[int, tuple[Candidate, int]] = {}

    def impose(self, step: Step) -> None:
        """Take a step that the user asked for."""
        self.best = step(self.best)
        self.steps.append(step)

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
        """A step that is clearly behind after a fold is spared the others."""
        challengers = []
        old = new = np.zeros(0)
        for number, held in enumerate(self._folds):
            progress("Judging on held-out tasks", number, len(self._folds))
            incumbent = self._incumbent(number)
            challenger = step(incumbent)
            challengers.append(challenger)
            # Only drift and a column of times may make the file's order count.
            held_out = self._sample.select(held)
            rows = held_out if challenger.drift or held_out.time is not None else held_out.shuffled(self.seed)
            old_losses, new_losses = _losses(incumbent.model(), challenger.model(), rows)
            old = np.append(old, old_losses)
            new = np.append(new, new_losses)
            if is_clear_gain(new - old):
                return False
        if not is_clear_gain(old - new):
            return False
        self.steps.append(step)
        self.incumbents = {number: (own, len(self.steps)) for number, own in enumerate(challengers)}
        self.gains[name] = float(np.log(old.sum() / max(new.sum(), old.sum() * np.finfo(float).eps)) / 2)
        return True

    @cached_property
    def _sample(self) -> TaskLogs:
        """A wild reward may spoil the whole fit, so the sample must not miss it."""
        return self.logs.select(self.logs.some_tasks(SAMPLE_ROWS, seed=self.seed) | self.logs.extreme_tasks)

    @cached_property
    def _folds(self) -> list[Mask]:
        """Of held-out tasks. The first leaves any wild reward in the fit, where its harm shows."""
        logs = self._sample
        masks = task_folds(logs.n_tasks, self.seed, folds=FOLDS, enough=logs.n_tasks)
        return sorted(masks, key=lambda held: bool(logs.extreme_tasks[held].any()))

    def _incumbent(self, number: int) -> Candidate:
        candidate, taken = self.incumbents.get(number) or (self.first(self._sample.select(~self._folds[number])), 0)
        for step in self.steps[taken:]:
            candidate = step(candidate)
        self.incumbents[number] = candidate, len(self.steps)
        return candidate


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
    for tasks in similar_tasks(np.minimum(logs.counts, ROWS_EACH), features.shape[1], in_turn=True):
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
