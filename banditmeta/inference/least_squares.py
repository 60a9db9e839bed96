"""Minimum-norm least squares, one row at a time."""

from typing import Any

import numpy as np

from banditmeta._support.checks import Array, check_size
from banditmeta._support.compiled import compiled
from banditmeta.inference.arms import Arms
from banditmeta.inference.intervals import central_interval
from banditmeta.inference.products import rewards_under
from banditmeta.model.model import Model

#: A row opens a new direction if more than this share of its length lies outside the rows before it.
NEW_DIRECTION = 1e-10


class LeastSquares:
    """For each of M tasks, the shortest α that best fits y − xᵀmean on z = factor[:, :rank]ᵀx.

    This is Greville's recursion in square-root form, O(rank²) a row. `unseen` projects onto the directions
    that no row has touched, and `root` is a square root of (ZᵀZ)⁺ with a column for each touched one.
    """

    expansion = None

    def __init__(self, model: Model, n_tasks: int) -> None:
        self.prior = prior = model.summary
        self.bounds = model.likelihood.bounds
        self.mean = prior.mean
        self.factor = np.ascontiguousarray(prior.factor[:, : prior.rank])
        check_size([("the tasks that play together (new_tasks)", n_tasks), ("rank", prior.rank), ("rank", prior.rank)])
        self.alpha = np.zeros((n_tasks, prior.rank))
        self.unseen = np.tile(np.eye(prior.rank), (n_tasks, 1, 1))
        self.root = np.zeros_like(self.unseen)
        self.touched = np.zeros(n_tasks)

    @property
    def weights(self) -> Array:
        return self.mean + self.alpha @ self.factor.T

    def state(self) -> dict[str, Array]:
        return {"alpha": self.alpha, "unseen": self.unseen, "root": self.root, "touched": self.touched}

    def item_statistics(self) -> list[Any]:
        return []

    def personalise(self, profiles: Array) -> None:
        self.mean = self.mean + self.prior.shifts(profiles)

    def predict(self, arms: Arms) -> Array:
        return rewards_under(self.weights, arms.features)

    def variances(self, arms: Arms) -> Array:
        """Of the errors of `predict`: the noise's along directions that rows touched, and the prior's elsewhere."""
        z = arms.features @ self.factor
        errors = (
            self.prior.noise * z @ self.root,
            z @ self.unseen,
            arms.features @ self.prior.factor[:, self.prior.rank :],
        )
        return np.asarray(sum(np.vecdot(error, error) for error in errors))

    def interval(self, arms: Arms, level: float) -> Array:
        moments = self.predict(arms)[None], self.variances(arms)[None]
        return central_interval(np.ones((1, len(self.alpha))), *moments, self.prior.noise, level, self.bounds)

    def observe_history(self, arms: Arms, rewards: Array) -> None:
        for row in range(len(rewards)):
            self.update(arms[[row]], rewards[[row]])

    def observe_implicit(self, arms: Arms) -> None:
        self.observe_history(arms, np.ones(len(arms.features)))

    def update(self, arms: Arms, rewards: Array) -> None:
        z = arms.features @ self.factor
        error = rewards - np.vecdot(arms.features, self.mean) - np.vecdot(z, self.alpha)
        self.alpha += _greville(z, self.root, self.unseen, self.touched) * error[:, None]


@compiled
def _greville(z: Array, root: Array, unseen: Array, touched: Array) -> Array:
    """Take in a row z for each task, in place. Returns the gain (M, rank): how α moves with the row's error."""
    M, k = z.shape
    if len(root) != M:
        raise ValueError("there must be one row for each task")
    gain = np.empty((M, k))
    f, u, step = np.empty(k), np.empty(k), np.empty(k)
    for t in range(M if k else 0):
        np.dot(z[t], root[t], f)
        is_new, length = False, 0.0
        if 0 <= touched[t] < k:
            # Projecting twice removes the rounding error that one projection leaves along old directions.
            np.dot(unseen[t], z[t], step)
            np.dot(unseen[t], step, u)
            length = np.dot(u, u)
            is_new = length > NEW_DIRECTION**2 * np.dot(z[t], z[t])
        if is_new:  # A new direction fits its row exactly, and leaves the fit of the earlier rows alone.
            for i in range(k):
                gain[t, i] = step[i] = u[i] / length
                for j in range(k):
                    unseen[t, i, j] -= gain[t, i] * u[j]
        else:
            v = 1 + np.dot(f, f)
            np.dot(root[t], f, u)
            for i in range(k):
                gain[t, i] = u[i] / v
                step[i] = u[i] / (v + np.sqrt(v))
        for i in range(k):
            for j in range(k):
                root[t, i, j] -= step[i] * f[j]
            if is_new:
                root[t, i, int(touched[t])] = gain[t, i]
        touched[t] += is_new
    return gain
