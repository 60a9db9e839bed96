"""Forward selection by cross-validated prequential error.

The current candidate and a proposed one are both refitted without a fold of the tasks. An agent then meets each
held-out task's first rows in turn, and predicts each reward before it learns from it. A task's loss is its sum of
squared errors, weighted and made robust as `task_losses` tells. A bandit acts on expected rewards, and their errors
compare across likelihoods, where densities do not.
Another likelihood need only win. Any other proposal must win by a standard error.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta._support.progress import progress
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import shuffled
from banditmeta.data.slates import slate_starts
from banditmeta.data.splits import task_folds
from banditmeta.inference.choices import choice_log_likelihoods
from banditmeta.inference.replay import prequential_errors
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.significance import is_clear_gain
from banditmeta.model.likelihoods import Normal
from banditmeta.model.model import Model

Extension = Callable[[Candidate], Candidate]


class ForwardSelection:
    """Takes a candidate through steps that may make it better. `first` fits the first candidate to some logs.

    Attributes
    ----------
    best
        The best so far, fitted to all the logs.
    gains
        For each step that won, by name: the log-likelihood that it gained for each held-out row, were errors normal.
        That is half the logarithm of the ratio of their squares.
    """

    def __init__(self, best: Candidate, first: Callable[[TaskLogs], Candidate]) -> None:
        self.best = best
        self.logs = best.fit.logs
        self.settings = best.fit.settings
        self.first = first
        self.gains: dict[str, float] = {}
        #: The steps that `best` has taken.
        self.steps: list[Extension] = []
        #: For each fold that was needed so far: the best on the other tasks, and how many of the steps it has taken.
        self.by_fold: dict[int, tuple[Candidate, int]] = {}

    def impose(self, step: Extension) -> None:
        """Take a step that the user asked for."""
        self.best = step(self.best)
        self.steps.append(step)

    def consider(self, name: str, step: Extension) -> None:
        """Take a step if it finds something in all the logs, and then wins."""
        proposal = step(self.best)
        if proposal is not self.best and self.wins(name, step, self.settings.margin):
            self.best = proposal

    def consider_costly(self, name: str, step: Extension) -> None:
        """The same for a step that refits, and so is taken on all the logs only once it has won."""
        if self.wins(name, step, self.settings.margin):
            self.best = step(self.best)

    def wins(self, name: str, step: Extension, margin: float) -> bool:
        """If it does, the folds take the step, and `best` is left to the caller.

        A step that is clearly behind after a fold, or surely ahead, is spared the others.
        """
        settings = self.settings
        proposals = []
        old = new = np.zeros(0)
        for number, held in enumerate(self._folds):
            progress("Selecting on held-out tasks", number, len(self._folds))
            current = self._current(number)
            proposal = step(current)
            proposals.append(proposal)
            # Only drift and a column of times may make the file's order count.
            held_out = self._sample.select(held)
            rows = held_out if proposal.drift or held_out.time is not None else shuffled(held_out, settings.seed)
            old_losses, new_losses = task_losses(current.model(), proposal.model(), rows, settings.rows_per_task)
            old = np.append(old, old_losses)
            new = np.append(new, new_losses)
            if is_clear_gain(new - old, settings.margin):
                return False
            if len(old) >= settings.fewest_held_out and is_clear_gain(old - new, settings.sure_margin):
                break
        if not is_clear_gain(old - new, margin):
            return False
        self.steps.append(step)
        self.by_fold |= {number: (proposal, len(self.steps)) for number, proposal in enumerate(proposals)}
        self.gains[name] = float(np.log(old.sum() / max(new.sum(), old.sum() * np.finfo(float).eps)) / 2)
        return True

    @cached_property
    def _sample(self) -> TaskLogs:
        """A wild reward may spoil the whole fit, so the sample must not miss it."""
        tasks = self.logs.some_tasks(self.settings.selection_rows, seed=self.settings.seed)
        return self.logs.select(tasks | self.logs.extreme_tasks)

    @cached_property
    def _folds(self) -> list[Mask]:
        """Of held-out tasks. The first leaves any wild reward in the fit, where its harm shows."""
        logs = self._sample
        masks = task_folds(logs.n_tasks, self.settings.seed, folds=self.settings.selection_folds)
        return sorted(masks, key=lambda held: bool(logs.extreme_tasks[held].any()))

    def _current(self, fold: int) -> Candidate:
        candidate, taken = self.by_fold.get(fold) or (self.first(self._sample.select(~self._folds[fold])), 0)
        for step in self.steps[taken:]:
            candidate = step(candidate)
        self.by_fold[fold] = candidate, len(self.steps)
        return candidate


def task_losses(current: Model, proposed: Model, logs: TaskLogs, most_rows: int) -> list[Array]:
    """Each model's loss for each task. It is robust to outliers only if both have a likelihood that is.

    The largest reward is learnt from but not scored, since were it wild, that one row would decide. A row has one
    weight for both, from the mean of their predictions. It is free of the row's reward, so the better expectation still
    wins.
    """
    if logs.are_choices and logs.slate is not None:  # Both have one likelihood, so their densities compare.
        starts, known = slate_starts(logs.slate), np.full(logs.n_tasks, most_rows)
        found = (np.nan_to_num(choice_log_likelihoods(model, logs, known, most_rows)) for model in (current, proposed))
        return [-1.0 * np.bincount(logs.owners[starts], own * logs.relative_weights[starts]) for own in found]
    family = current.likelihood if current.likelihood.name == proposed.likelihood.name else Normal()
    errors = [prequential_errors(model, logs, most_rows) for model in (current, proposed)]
    expected = logs.reward - np.mean(errors, axis=0)
    weights = np.minimum(current.likelihood.row_weight(expected), proposed.likelihood.row_weight(expected))
    weights = weights * logs.relative_weights
    sizes = np.abs(logs.reward - np.median(logs.reward))
    weights *= sizes <= np.sort(sizes)[-2:][0]
    return [np.add.reduceat(weights * family.loss(error, current.summary.noise), logs.starts) for error in errors]
