"""Logs of clicks that kept only a sample of their misses, each with the weight of those that it stands for.

Such a weight is no count of one task's own misses. Were it fitted as one, a task with a kept miss would look like one
that never clicks. Under a logistic link, the rows as they were kept have the same model but for its intercept (Prentice
and Pyke 1979).
"""

import numpy as np

from banditmeta.data.logs import TaskLogs

#: Misses count as sampled if they weigh this many times as much as clicks.
LEAST_RATIO = 1.5


def miss_weight(logs: TaskLogs) -> float:
    """How many misses a kept one typically stands for, relative to a click; or 1 if they were not sampled."""
    if logs.weight is None or logs.are_totals or logs.are_choices or logs.n_tasks == logs.n_rows:
        return 1.0
    clicks, misses = logs.weight[logs.reward == 1], logs.weight[logs.reward == 0]
    if not len(clicks) or not len(misses) or len(clicks) + len(misses) < logs.n_rows:
        return 1.0
    of_clicks, of_misses = (np.quantile(own, 0.5, method="inverted_cdf", weights=own) for own in (clicks, misses))
    return float(of_misses / of_clicks) if of_misses > LEAST_RATIO * of_clicks else 1.0


def as_kept(logs: TaskLogs) -> TaskLogs:
    """With the weights of the sample itself."""
    weight = logs.row_weights / np.where(logs.reward, 1, miss_weight(logs))
    return logs.changed(weight=None if np.allclose(weight, 1) else weight)


def as_visits_if_sampled(logs: TaskLogs) -> TaskLogs:
    """With each row as a task of its own, for a model without that link. Its mean is right, and no task is told."""
    if miss_weight(logs) == 1:
        return logs
    alone = {"task_ids": np.arange(logs.n_rows), "counts": np.ones(logs.n_rows, dtype=int), "source": logs.source}
    return logs.indexed(slice(None), logs.owners, **alone)
