"""Whether a learner predicts tasks that it has not seen."""

import numpy as np
import pandas as pd

from banditmeta._checks import Array
from banditmeta._progress import progress
from banditmeta.blocks import task_folds
from banditmeta.features.learning import learn_features
from banditmeta.features.maps import encode_like
from banditmeta.learners import Learner
from banditmeta.learners.interface import refit
from banditmeta.logs import TaskLogs
from banditmeta.policies import BayesGreedy
from banditmeta.prior import Prior
from banditmeta.simulation.populations import usable

#: A held-out task shows half its rows, up to this many, before up to so many others are predicted.
MOST_SHOTS, MOST_TESTS = 10, 100
#: The folds' fits see about this many rows in all, so that the check never takes much longer than a large fit.
MOST_ROWS = 200_000


def held_out_errors(logs: TaskLogs, learners: dict[str, Learner], seed: int) -> pd.DataFrame | None:
    """Each learner's root mean squared error on held-out tasks, before and after a few of their rows.

    Every task counts the same. None if there is only one task.
    """
    if logs.n_tasks < 2:
        return None
    errors: dict[str, list[Array]] = {name: [] for name in learners}
    # Past some fifty features, a fit's cost grows with their square.
    work = logs.n_rows * max(learn_features(logs).dim / 50, 1) ** 2
    logs, _ = logs.in_id_order()
    folds = task_folds(logs.n_tasks, seed)[: max(int(MOST_ROWS / work), 1)]
    for number, held in enumerate(folds):
        progress("Checking on held-out tasks", number, len(folds))
        train = learn_features(logs.select(logs.some_tasks(MOST_ROWS, ~held, seed)))
        test = encode_like(logs.select(logs.some_tasks(MOST_ROWS, held, seed)), train.schema)
        for name, learner in learners.items():
            errors[name].append(_task_errors(refit(learner, train, None), test, np.random.default_rng(seed)))
    rows = {name: np.sqrt(np.hstack(parts).mean(axis=1)) for name, parts in errors.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["before", "after"])


def _task_errors(prior: Prior, logs: TaskLogs, rng: np.random.Generator) -> Array:
    """Each task's mean squared error on its test rows, (2, T): before any row, and after the shots."""
    order = np.lexsort([rng.random(logs.n_rows), logs.owners])
    shots = np.minimum(logs.counts // 2, MOST_SHOTS)
    errors = np.empty((2, logs.n_tasks))
    at_once = max(2**22 // (logs.dim * max(logs.dim, MOST_TESTS)), 1)
    for count in np.unique(shots):
        alike = np.flatnonzero(shots == count)
        for tasks in np.array_split(alike, -(-len(alike) // at_once)):
            steps = np.arange(min(logs.counts[tasks].max(), count + MOST_TESTS))
            mask = steps < logs.counts[tasks, None]
            rows = order[logs.starts[tasks, None] + steps * mask]
            X, y = logs.features[rows], logs.reward[rows]
            profiles = None if prior.profile_effect is None or logs.profiles is None else logs.profiles[tasks]
            agent = BayesGreedy().start_batch(prior, len(tasks), profiles=profiles)
            before = agent.predict(X[:, count:])
            for shot in range(count):
                agent.update(X[:, shot], usable(prior, y[:, shot]))
            squares = (np.array([before, agent.predict(X[:, count:])]) - y[:, count:]) ** 2
            errors[:, tasks] = squares.mean(axis=2, where=mask[:, count:])
    return errors
