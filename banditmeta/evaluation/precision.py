"""Whether a list of recommendations holds the items that a new task went on to choose."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import in_id_order, in_time_order
from banditmeta.data.splits import forward_split, task_folds
from banditmeta.data.times import as_numbers
from banditmeta.evaluation.held_out import MOST_ROWS
from banditmeta.learners import Learner
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import refit
from banditmeta.learners.levels.filter import HALF_LIVES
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


class ListScores(NamedTuple):
    """Of each task's top 10, against the other items that it chose. `coverage` counts the items on any list."""

    precision: Array
    recall: Array
    ndcg: Array
    coverage: int


@one_blas_thread()
def list_scores(recommend: Recommender, logs: TaskLogs, events: int, seed: int | None = 0) -> ListScores:
    """For each task with more than `events` items, after so many of them: random ones, or without a seed its first."""
    assert logs.items is not None and logs.item_codes is not None
    rng = np.random.default_rng(seed)
    discounts = 1 / np.log2(2 + np.arange(TOP))
    found = []
    listed: set[Any] = set()
    for task, rows in enumerate(np.split(logs.item_codes, logs.starts[1:])):
        items = pd.unique(rows) if seed is None else rng.permutation(np.unique(rows))
        history, others = np.split(logs.items.ids[items], [events])
        if len(others):
            best = recommend(history, None if logs.profiles is None else logs.profiles[task])
            chosen = set(others.tolist())
            hits = np.array([item in chosen for item in best])
            gain = hits @ discounts[: len(hits)] / discounts[: len(others)].sum()
            found.append((hits.sum() / TOP, hits.sum() / len(others), gain))
            listed.update(best)
    precision, recall, ndcg = np.reshape(found, (-1, 3)).T
    return ListScores(precision, recall, ndcg, len(listed))


def faded_popularity(logs: TaskLogs, half_life: float) -> Recommender:
    """The items that most tasks chose, where a task's last choice of one fades with its age."""
    assert logs.items is not None and logs.item_codes is not None and logs.time is not None
    times = as_numbers(logs.time)
    weights = pd.Series(0.5 ** ((times.max() - times) / half_life)).groupby([logs.item_codes, logs.owners]).max()
    ranking = logs.items.ids[weights.groupby(level=0).sum().sort_values(ascending=False, kind="stable").index]
    return lambda history, _: [item for item in ranking[: TOP + len(history)].tolist() if item not in history][:TOP]


def held_out_lists(logs: TaskLogs, learners: dict[str, Learner], seed: int) -> pd.DataFrame | None:
    """Mean scores by the number of events and the learner, on tasks after a cut or else on a random fifth.

    After a cut, recent popularity competes too, with whichever half-life does best there. None for only one task.
    """
    if logs.n_tasks < 2:
        return None
    logs, _ = in_id_order(logs)
    assert logs.items is not None
    forward = forward_split(logs, seed)
    held = task_folds(logs.n_tasks, seed)[0]
    past, new = forward or (logs.select(~held), logs.select(held))
    new = new.select(np.random.default_rng(seed).permutation(new.n_tasks)[:MOST_TASKS])
    new = in_time_order(new) if forward else new
    past = past.select(past.some_tasks(MOST_ROWS, seed=seed))
    train = learn_features(past, Settings(seed=seed))
    recommenders = {name: recommender_of(refit(learner, train, None)) for name, learner in learners.items()}
    if forward and past.time is not None:
        half_lives = HALF_LIVES * (np.ptp(as_numbers(past.time)) or 1)
        recent = [faded_popularity(past, half_life) for half_life in half_lives]
        recommenders["recent popularity"] = max(recent, key=lambda each: list_scores(each, new, 0).ndcg.mean())
    rows = {}
    for number, events in enumerate(EVENTS):
        progress("Checking on held-out tasks", number, len(EVENTS))
        for name, recommend in recommenders.items():
            found = list_scores(recommend, new, events, None if forward else seed)
            if found.coverage:
                rows[events, name] = [*np.mean(found[:3], axis=1), found.coverage / len(logs.items.ids)]
    columns = ["precision", "recall", "NDCG", "coverage"]
    table = pd.DataFrame(list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["known", "model"]), columns)
    table.attrs["is_after_a_cut"] = bool(forward)
    return table
