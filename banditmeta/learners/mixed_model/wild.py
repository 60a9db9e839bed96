"""Wild tasks: a few whose weights are large and unrelated to the others', as those of bots may be.

A Gaussian population would give each a direction of its own, or widen in all. As under a population with heavy tails,
they get no weight in the fit. A task is *suspect* if its rewards scatter far more than is usual. It is *wild* if a fit
of the others still predicts it far worse than those. A task that is only far out along a shared direction is not.
"""

from collections.abc import Callable

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta.data.logs import TaskLogs
from banditmeta.inference.replay import prequential_errors
from banditmeta.learners.mixed_model.candidate import Candidate

#: A task is far out from this many times the usual size, and from so many standard errors.
TIMES, ERRORS = 2, 3
#: The standard error of the logarithm of a median size, times the root of its rows.
MEDIAN_ERROR = 1.17
#: Suspects are at most the first share of the tasks. Unless they hold the second of all variance, they move no fit.
MOST_TASKS, LEAST_VARIANCE = 1 / 4, 1 / 3


def without_wild_tasks(logs: TaskLogs, fit: Callable[[TaskLogs], Candidate]) -> Candidate:
    """The `fit` of all other tasks."""
    sizes = _sizes(logs.reward - np.median(logs.reward), logs)
    is_suspect = _are_far_out(sizes, logs, float(np.median(sizes)))
    if not 0 < is_suspect.mean() <= MOST_TASKS or np.sum(sizes[is_suspect] ** 2) < LEAST_VARIANCE * np.sum(sizes**2):
        return fit(logs)
    tame = fit(_of(logs, ~is_suspect))
    most_rows = tame.fit.settings.rows_per_task
    compared = is_suspect | logs.some_tasks(tame.fit.settings.sample_rows, seed=tame.fit.settings.seed)
    rows = logs.take(compared[logs.owners] & (np.arange(logs.n_rows) - logs.starts[logs.owners] < most_rows))
    errors = _sizes(prequential_errors(tame.model(), rows, most_rows), rows)
    is_wild = is_suspect.copy()
    is_wild[compared] &= _are_far_out(errors, rows, float(np.median(errors)))
    return tame if (is_wild == is_suspect).all() else fit(_of(logs, ~is_wild))


def _of(logs: TaskLogs, tasks: Mask) -> TaskLogs:
    return logs.select(tasks).changed(source=logs.source)


def _sizes(values: Array, logs: TaskLogs) -> Array:
    """Each task's median size, which one wild reward does not move."""
    ordered = np.abs(values)[np.lexsort([np.abs(values), logs.owners])]
    return np.asarray(ordered[logs.starts + (logs.counts - 1) // 2])


def _are_far_out(sizes: Array, logs: TaskLogs, usual: float) -> Mask:
    times = np.maximum(TIMES, np.exp(ERRORS * MEDIAN_ERROR / np.sqrt(logs.counts)))
    return np.asarray((sizes > times * usual) & (usual > 0))
