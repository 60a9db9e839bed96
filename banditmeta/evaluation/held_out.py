"""Whether a learner predicts tasks that it has not seen."""

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta.data.features import encode_like
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import in_id_order, in_time_order, shuffled
from banditmeta.data.slates import slate_starts, slots_of
from banditmeta.data.splits import forward_split, task_folds
from banditmeta.inference.choices import choice_log_likelihoods
from banditmeta.inference.replay import first_rows, replay
from banditmeta.learners import Learner
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import refit
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior

#: A held-out task shows half its rows, up to this many, before up to so many others are predicted.
MOST_SHOTS, MOST_TESTS = 10, 100
#: Of choices, a task shows two thirds, up to this many.
MOST_CHOICES = 8
#: The folds' fits see about this many rows in all, so that the check never takes much longer than a large fit.
MOST_ROWS = 200_000


def held_out_errors(logs: TaskLogs, learners: dict[str, Learner], seed: int, dim: int) -> pd.DataFrame | None:
    """Each learner's root mean squared error on held-out tasks, before and after a few of their rows.

    For choices it is the mean log-likelihood of a choice instead.

    With times they come after a cut, and in order. Every task counts the same, unless rows have weights. `dim` is
    the number of features in a fit. None if there is only one task.
    """
    if logs.n_tasks < 2:
        return None
    errors: dict[str, list[Array]] = {name: [] for name in learners}
    # Past some fifty features, a fit's cost grows with their square.
    work = logs.n_rows * max(dim / 50, 1) ** 2
    logs, _ = in_id_order(logs)
    folds = task_folds(logs.n_tasks, seed, enough=1000)[: max(int(MOST_ROWS / work), 1)]
    forward = forward_split(logs, seed)
    splits = [forward] if forward else [(logs.select(~held), logs.select(held)) for held in folds]
    weights = []
    for number, (past, new) in enumerate(splits):
        progress("Checking on held-out tasks", number, len(splits))
        train = learn_features(past.select(past.some_tasks(MOST_ROWS, seed=seed)), Settings(seed=seed))
        new = new.select(new.some_tasks(MOST_ROWS, seed=seed))
        test = encode_like(in_time_order(new) if forward else shuffled(new, seed), train.schema)
        weights.append(np.ones(test.n_tasks) if test.weight is None else np.add.reduceat(test.weight, test.starts))
        for name, learner in learners.items():
            errors[name].append((choice_scores if logs.are_choices else task_errors)(refit(learner, train, None), test))
    rows = {name: np.average(np.hstack(parts), 1, np.hstack(weights)) for name, parts in errors.items()}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["before", "after"]) ** (
        1 if logs.are_choices else 0.5
    )
    table.attrs["is_after_a_cut"] = bool(forward)
    return table


def task_errors(prior: Prior, logs: TaskLogs) -> Array:
    """Each task's mean squared error on its test rows, (2, T): before any row, and after its first few."""
    shots = np.minimum(logs.counts // 2, MOST_SHOTS) * (not logs.are_visits)
    weights = logs.relative_weights
    errors = np.empty((2, logs.n_tasks))
    for step in replay(prior.model, logs, first_rows(logs, shots)):
        tasks = step.batch.tasks
        tests = shots[tasks, None] + np.arange(min(logs.counts[tasks].max(), MOST_TESTS))
        exists = tests < logs.counts[tasks, None]
        rows = logs.starts[tasks, None] + tests * exists
        squares = (step.belief.predict(step.arms[rows]).clip(*prior.model.likelihood.bounds) - logs.reward[rows]) ** 2
        means = np.average(squares, axis=1, weights=weights[rows] * exists)
        if not step.after:
            errors[0, tasks] = means
        errors[1, tasks[step.ended]] = means[step.ended]
    return errors


def choice_scores(prior: Prior, logs: TaskLogs) -> Array:
    """Each task's mean log-likelihood of its test choices, (2, T): before any choice, and after its first few."""
    assert logs.slate is not None
    owners = logs.owners[slate_starts(logs.slate)]
    shots = np.minimum(np.bincount(owners) * 2 // 3, MOST_CHOICES)
    most = MOST_CHOICES + MOST_TESTS
    is_test = (shots[owners] <= slots_of(owners)) & (slots_of(owners) < most)
    found = (choice_log_likelihoods(prior.model, logs, known, most) for known in (0 * shots, shots))
    return np.array([np.bincount(owners[is_test], own[is_test]) / np.bincount(owners[is_test]) for own in found])
