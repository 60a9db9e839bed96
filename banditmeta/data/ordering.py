"""Arranging logs by their content, so that no result depends on the order of a file's rows."""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.items import id_order
from banditmeta.data.logs import TaskLogs
from banditmeta.data.slates import slate_sizes


def in_id_order(logs: TaskLogs) -> tuple[TaskLogs, Indices | None]:
    """The same logs, arranged by their content alone; and where each row came from, unless none has moved.

    Tasks go by their ids, as the catalogue does. Rows that are not `ordered` go by item, then by a hash of their
    features, and then by reward. Folds and samples are drawn by position, so this makes them follow the ids.
    """
    if logs.is_in_id_order:
        return logs, None
    tasks = id_order(logs.task_ids)
    key = np.repeat(np.argsort(tasks), logs.counts)
    is_loose = not logs.ordered and logs.slate is None
    if is_loose and logs.items is not None and logs.item_codes is not None:
        key = key * len(logs.items.ids) + logs.item_codes
    rows = np.argsort(key, kind="stable")
    if is_loose and not np.diff(key[rows]).all():
        rows = np.lexsort([*contents(logs), key])
    if (np.diff(rows) > 0).all():
        return logs.changed(is_in_id_order=True), None
    return logs.indexed(rows, tasks, counts=logs.counts[tasks], is_in_id_order=True), rows


def contents(logs: TaskLogs) -> list[Array]:
    """Keys for `np.lexsort` that order one item's rows by what they hold: reward, and a hash of all else."""
    irrational = 1e3 * np.sqrt(2 + np.arange(logs.own_features.shape[1]))
    hashes = np.einsum("nd,d->n", logs.own_features, irrational)  # BLAS would round by position.
    if logs.propensity is not None:
        hashes += 1e3 * logs.propensity
    if logs.weight is not None:
        hashes += 1e2 * logs.weight
    if logs.offers is not None:
        hashes += np.add.reduceat(np.sin(logs.offers.items), logs.offers.starts[:-1])[logs.offer_codes]
    return [logs.reward, np.sin(hashes)]


def in_time_order(logs: TaskLogs) -> TaskLogs:
    """Tasks go by their ids, and rows by their time. Rows of one time are shuffled.

    Without times, or in slates, the rows keep their order.
    """
    tasks = id_order(logs.task_ids)
    key = [np.repeat(np.argsort(tasks), logs.counts)]
    rows = np.lexsort(key)
    if logs.time is not None and logs.slate is None:
        items = [] if logs.item_codes is None else [logs.item_codes]
        rows = np.lexsort([*contents(logs), *items, logs.time, *key])
        rows = rows[np.lexsort([np.random.default_rng(0).random(logs.n_rows), logs.time[rows], key[0][rows]])]
    return logs.indexed(rows, tasks, counts=logs.counts[tasks], is_in_id_order=False)


def shuffled(logs: TaskLogs, seed: int) -> TaskLogs:
    """With each task's rows or slates in a random order. For rows, that does not depend on their present one."""
    logs, _ = in_id_order(logs.unordered())
    keys = np.random.default_rng(seed).random(logs.n_rows)
    if logs.slate is not None:
        sizes = slate_sizes(logs.slate)
        keys = np.repeat(keys[: len(sizes)], sizes)
    rows = np.lexsort([keys, logs.owners])
    return logs.indexed(rows, slice(None), is_in_id_order=False)
