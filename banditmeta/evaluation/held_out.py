"""Whether a learner predicts tasks that it has not seen."""

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta.data.features import encode_like
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.inference.replay import first_rows, replay
from banditmeta.learners import Learner
from banditmeta.learners.interface import refit
from banditmeta.learners.items.transformer import learn_features
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior

#: A held-out task shows half its rows, up to this many, before up to so many others are predicted.
MOST_SHOTS, MOST_TESTS = 10, 100
#: The folds' fits see about this many rows in all, so that the check never takes much longer than a large fit.
MOST_ROWS = 200_000


def held_out_errors(logs: TaskLogs, learners: dict[str, Learner], seed: int, dim: int) -> pd.DataFrame | None:
    """Each learner's root mean squared error on held-out tasks, before and after a few of their rows.

    Every task counts the same. `dim` is the number of features in a fit. None if there is only one task.
    """
    if logs.n_tasks < 2:
        return None
    errors: dict[str, list[Array]] = {name: [] for name in learners}
    # Past some fifty features, a fit's cost grows with their square.
    work = logs.n_rows * max(dim / 50, 1) ** 2
    logs, _ = logs.in_id_order()
    folds = task_folds(logs.n_tasks, seed, enough=1000)[: max(int(MOST_ROWS / work), 1)]
    for number, held in enumerate(folds):
        progress("Checking on held-out tasks", number, len(folds))
        train = learn_features(logs.select(logs.some_tasks(MOST_ROWS, ~held, seed)), Settings(seed=seed))
        test = encode_like(logs.select(logs.some_tasks(MOST_ROWS, held, seed)).shuffled(seed), train.schema)
        for name, learner in learners.items():
            errors[name].append(_task_errors(refit(learner, train, None), test))
    rows = {name: np.sqrt(np.hstack(parts).mean(axis=1)) for name, parts in errors.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["before", "after"])


def _task_errors(prior: Prior, logs: TaskLogs) -> Array:
    """Each task's mean squared error on its test rows, (2, T): before any row, and after its first few."""
    shots = np.minimum(logs.counts // 2, MOST_SHOTS)
    errors = np.empty((2, logs.n_tasks))
    for step in replay(prior.model, logs, first_rows(logs, shots)):
        tasks = step.batch.tasks
        tests = shots[tasks, None] + np.arange(min(logs.counts[tasks].max(), MOST_TESTS))
        exists = tests < logs.counts[tasks, None]
        rows = logs.starts[tasks, None] + tests * exists
        squares = (step.belief.predict(step.arms[rows]).clip(*prior.model.likelihood.bounds) - logs.reward[rows]) ** 2
        if not step.after:
            errors[0, tasks] = squares.mean(axis=1, where=exists)
        errors[1, tasks[step.ended]] = squares.mean(axis=1, where=exists)[step.ended]
    return errors
