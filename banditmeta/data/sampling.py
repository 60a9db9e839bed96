"""Logs of clicks that kept only a sample of their misses, each with the weight of those that it stands for.

Such a weight is no count of one task's own misses. Were it fitted as one, a task with a kept miss would look like one
that never clicks. Under a logistic link, the rows as they were kept have the same model but for its intercept (Prentice
and Pyke 1979).
"""

import numpy as np

from banditmeta.data.logs import TaskLogs


def miss_weight(logs: TaskLogs) -> float:
    """How many misses a kept one stands for at the least, where all clicks weigh alike and less. Otherwise 1."""
    if logs.weight is None or logs.are_totals or logs.n_tasks == logs.n_rows:
        return 1.0
    clicks, misses = logs.weight[logs.reward == 1], logs.weight[logs.reward == 0]
    if not len(clicks) or not len(misses) or len(clicks) + len(misses) < logs.n_rows or np.ptp(clicks):
        return 1.0
    return max(float(misses.min() / clicks[0]), 1.0)


def as_kept(logs: TaskLogs) -> TaskLogs:
    """With the weights of the sample itself."""
    weight = logs.row_weights / np.where(logs.reward, 1, miss_weight(logs))
    return logs.changed(weight=None if np.ptp(weight) < 1e-9 else weight / weight[logs.reward.argmax()])


def as_visits_if_sampled(logs: TaskLogs) -> TaskLogs:
    """With each row as a task of its own, for a model without that link. Its mean is right, and no task is told."""
    if miss_weight(logs) == 1:
        return logs
    alone = {"task_ids": np.arange(logs.n_rows), "counts": np.ones(logs.n_rows, dtype=int), "source": logs.source}
    return logs.indexed(slice(None), logs.owners, **alone)
