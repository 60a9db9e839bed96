"""Whether a list of recommendations holds the items that a new task went on to choose."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.evaluation.held_out import MOST_ROWS
from banditmeta.learners import Learner
from banditmeta.learners.interface import refit
from banditmeta.learners.items.transformer import learn_features
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior
from banditmeta.policies import BayesGreedy

TOP = 10
#: The check after a fit uses at most so many new tasks, after these numbers of their items.
MOST_TASKS, EVENTS = 300, (0, 1, 3, 10)

#: From the ids that a task has chosen, and its profile if it has one, to the ids of its top items.
Recommender = Callable[[NDArray[Any], Array | None], Sequence[Any]]


def recommender_of(prior: Prior) -> Recommender:
    def recommend(history: NDArray[Any], profile: Array | None) -> Sequence[Any]:
        agent = BayesGreedy().start(prior, rng=0, profile=None if prior.profile_effect is None else profile)
        agent.update(history)
        return agent.recommend(TOP, exclude=history)

    return recommend


def precisions(recommend: Recommender, logs: TaskLogs, events: int, seed: int = 0) -> Array:
    """For each task with more than `events` items: the share of the top 10 that it chose, after a random `events`."""
    assert logs.items is not None and logs.item_codes is not None
    rng = np.random.default_rng(seed)
    found = []
    for task, rows in enumerate(np.split(logs.item_codes, logs.starts[1:])):
        history, others = np.split(logs.items.ids[rng.permutation(np.unique(rows))], [events])
        if len(others):
            best = recommend(history, None if logs.profiles is None else logs.profiles[task])
            found.append(len(set(best) & set(others.tolist())) / TOP)
    return np.array(found)


def held_out_precisions(logs: TaskLogs, learners: dict[str, Learner], seed: int) -> pd.DataFrame | None:
    """Each learner's mean precision by the number of events, on a fifth of the tasks. None if there is only one."""
    if logs.n_tasks < 2:
        return None
    logs, _ = logs.in_id_order()
    held = task_folds(logs.n_tasks, seed)[0]
    past = learn_features(logs.select(logs.some_tasks(MOST_ROWS, ~held, seed)), Settings(seed=seed))
    new = logs.select(np.random.default_rng(seed).permutation(np.flatnonzero(held))[:MOST_TASKS])
    rows = {}
    for number, (name, learner) in enumerate(learners.items()):
        recommend = recommender_of(refit(learner, past, None))
        progress("Checking on held-out tasks", number, len(learners))
        found = {events: precisions(recommend, new, events, seed) for events in EVENTS}
        rows[name] = {events: shares.mean() for events, shares in found.items() if len(shares)}
    return pd.DataFrame.from_dict(rows, orient="index")
