"""The protocols with no past logs, in which a learner refits on its own method's play."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import numpy as np

from banditmeta.learners import NoTransfer
from banditmeta.logs import TaskLogs
from banditmeta.simulation.arena import Arena, Rows
from banditmeta.simulation.methods import Oracle
from banditmeta.simulation.runs import Run

#: Refit whenever the rows have grown by this ratio, so that all the fits together cost a few times the last.
GROWTH = 1.25
#: A prior learnt from fewer tasks does more harm than good.
FEWEST_TASKS = 10


def concurrent(arena: Arena, runs: list[Run]) -> None:
    """All tasks play in step. After a refit, each agent restarts from the new prior and replays its own rows."""
    history: dict[Run, list[Rows]] = {run: [] for run in runs if _learns(run)}
    refits = set(_schedule(arena.rounds)[:-1])
    for t, rows in enumerate(arena.play(runs), 1):
        for run, seen in history.items():
            if run.failure:
                continue
            seen.append(rows[run])
            if t in refits and _relearn(run, [seen]):
                run.start(arena.n_tasks)
                for features, rewards in seen:
                    run.update(features, rewards)


def lifelong(arena: Arena, runs: list[Run]) -> None:
    """Tasks arrive one after another. Those between two refits share a prior, so they can play as a batch."""
    history: dict[Run, list[list[Rows]]] = {run: [] for run in runs if _learns(run)}
    for first, stop in pairwise(_schedule(arena.n_tasks)):
        for run, stages in history.items():
            if stages and not run.failure:
                _relearn(run, stages)
            stages.append([])
        for rows in arena.play(runs, slice(first, stop)):
            for run in history.keys() & rows.keys():
                history[run][-1].append(rows[run])


def _schedule(total: int) -> list[int]:
    """0, 1, 2, ... growing by `GROWTH` up to `total`, with a stop at `FEWEST_TASKS`."""
    marks = [0]
    while (last := marks[-1]) < total:
        limit = min(FEWEST_TASKS, total) if last < FEWEST_TASKS else total
        marks.append(min(max(ceil(GROWTH * last), last + 1), limit))
    return marks


def _learns(run: Run) -> bool:
    return run.method.learner is not None and not isinstance(run.method.learner, Oracle)


def _relearn(run: Run, stages: Sequence[Sequence[Rows]]) -> bool:
    """Give the run the best prior that its rows support, and tell whether there was one.

    The default prior stays until there are two rows for each task and each feature. `NoTransfer` then stands
    in until there are enough tasks, and whenever the learner finds nothing at all.
    """
    X = np.concatenate([np.stack([rows.features for rows in stage], axis=1) for stage in stages])
    y = np.concatenate([np.stack([rows.rewards for rows in stage], axis=1) for stage in stages])
    T, n, d = X.shape
    learner = run.method.learner
    if y.size < 2 * max(T, d) or learner is None or isinstance(learner, Oracle):
        return False
    logs = TaskLogs(np.repeat(np.arange(T), n), X.reshape(-1, d), y.ravel())
    with run.guard(learner):
        if T >= FEWEST_TASKS:
            run.learnt = run.fit(learner, logs, run.learnt)
        elif len(run.task_regret) < FEWEST_TASKS:
            run.notes.append(f"with fewer than {FEWEST_TASKS} tasks, NoTransfer stands in for every learner")
        found = run.learnt and (run.learnt.factor.any() or run.learnt.mean.any())
        run.prior = run.learnt if run.learnt and found else run.fit(NoTransfer(), logs, None)
    return True
