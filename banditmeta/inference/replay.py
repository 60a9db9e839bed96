"""Predicting, and then learning, along logged rows. Tasks of similar length go in step."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.batches import padded_rows, similar_tasks
from banditmeta.data.logs import TaskLogs
from banditmeta.inference.arms import Arms, arms_for
from banditmeta.inference.mixture import belief_of
from banditmeta.model.model import Model


class Batch(NamedTuple):
    """Some `tasks` (m,), the `rows` (m, n) that each learns from in turn, and which of those are no padding."""

    tasks: Indices
    rows: Indices
    mask: Mask


class ReplayStep(NamedTuple):
    """The `belief` of a batch's tasks after this many rows, and the `arms` of all the logs' rows."""

    belief: Any
    arms: Arms
    batch: Batch
    after: int

    @property
    def upcoming(self) -> tuple[Indices, Mask]:
        """Each task's next row, and whether it has one."""
        _, rows, mask = self.batch
        at = min(self.after, rows.shape[1] - 1)
        return rows[:, at], mask[:, at] & (at == self.after)

    @property
    def ended(self) -> Mask:
        """The tasks that have just learnt their last row. After this step their belief means nothing."""
        return np.asarray(self.batch.mask.sum(axis=1) == self.after)


def first_rows(logs: TaskLogs, counts: Indices | int) -> Iterator[Batch]:
    """Every task's first rows, up to this many."""
    lengths = np.minimum(logs.counts, counts)
    for tasks in similar_tasks(lengths.clip(1), logs.dim, in_turn=True):
        rows, _ = padded_rows(logs, tasks, max(int(lengths[tasks].max()), 1))
        yield Batch(tasks, rows, np.arange(rows.shape[1]) < lengths[tasks, None])


def replay(
    model: Model, logs: TaskLogs, batches: Iterable[Batch], start: Callable[[Model, int], Any] = belief_of
) -> Iterator[ReplayStep]:
    """Give each task a fresh belief, and yield it before each of its rows and after the last."""
    rewards = logs.reward.clip(*model.likelihood.bounds)
    arms = None
    for batch in batches:
        belief = start(model, len(batch.tasks))
        arms = arms or _arms(belief, logs)
        if logs.profiles is not None:
            belief.personalise(logs.profiles[batch.tasks])
        for after, rows in enumerate(batch.rows.T):
            yield ReplayStep(belief, arms, batch, after)
            belief.update(arms[rows], rewards[rows])
        yield ReplayStep(belief, arms, batch, batch.rows.shape[1])


def _arms(belief: Any, logs: TaskLogs) -> Arms:
    schema = logs.schema if belief.item_statistics() else None
    items = None
    if schema and schema.items and logs.items:
        items = schema.items.numbers(logs.items.ids, schema.items.positions(logs.items.ids))[logs.item_codes]
    return arms_for(belief.expansion, schema, logs.features, items)


def prequential_errors(model: Model, logs: TaskLogs, most_rows: int) -> Array:
    """Each reward less its prediction from its task's earlier rows, (n,). It is 0 after a task's first `most_rows`."""
    predicted = logs.reward.copy()
    is_normal = model.likelihood.is_conjugate and len(model.components) == 1 and not model.drift
    if is_normal and not model.random_effects and logs.dim > min(logs.counts.max(), most_rows):
        for tasks in similar_tasks(np.minimum(logs.counts, most_rows), logs.dim):
            rows, mask = padded_rows(logs, tasks, most_rows)
            predicted[rows[mask]] = _predictions_from_covariance(model, logs, tasks, rows)[mask]
    else:
        for step in replay(model, logs, first_rows(logs, most_rows)):
            rows, exists = step.upcoming
            if exists.any():
                predicted[rows[exists]] = step.belief.predict(step.arms[rows, None])[exists, 0]
    bounds = model.likelihood.bounds
    return np.asarray(logs.reward.clip(*bounds) - predicted.clip(*bounds))


def _predictions_from_covariance(model: Model, logs: TaskLogs, tasks: Indices, rows: Indices) -> Array:
    """The same predictions for jointly normal rows (m, n). It is quicker where they are fewer than the features.

    If the rows' residuals r have the covariance LLᵀ, row i's error is L_ii·(L⁻¹r)_i.
    """
    (prior,) = model.components
    X = arms_for(model.expansion, None, logs.features[rows]).features
    y = logs.reward[rows].clip(*model.likelihood.bounds)
    mean = prior.mean
    if logs.profiles is not None and prior.profile_effect is not None:
        mean = mean + prior.shifts(logs.profiles[tasks])
    Z = np.tensordot(X, prior.factor, 1)
    noise = np.broadcast_to(prior.noise * np.eye(rows.shape[1]), (*rows.shape, rows.shape[1]))
    # To form ZZᵀ would lose the noise beside a huge feature.
    L = np.asarray(np.linalg.qr(np.dstack([Z, noise]).mT, mode="r")).mT
    whitened = y - np.matvec(X, mean)
    for i in range(rows.shape[1]):
        whitened[:, i] = (whitened[:, i] - np.vecdot(L[:, i, :i], whitened[:, :i])) / L[:, i, i]
    return np.asarray(y - whitened * np.einsum("mii->mi", L))
