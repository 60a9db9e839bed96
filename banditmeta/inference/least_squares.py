"""Minimum-norm least squares, one row at a time."""

from typing import Any

import numpy as np

from banditmeta._support.checks import Array, check_size
from banditmeta.inference.arms import Arms
from banditmeta.inference.intervals import central_interval
from banditmeta.inference.products import outer, rewards_under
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
        f = np.vecmat(z, self.root)
        v = 1 + np.vecdot(f, f)[:, None]
        gain = np.matvec(self.root, f) / v
        step = gain / (1 + 1 / np.sqrt(v))

        opens = np.flatnonzero(self.touched < z.shape[1])
        # Projecting twice removes the rounding error that one projection leaves along old directions.
        unseen = self.unseen[opens]
        u = np.matvec(unseen, np.matvec(unseen, z[opens]))
        length = np.vecdot(u, u)
        is_new = length > NEW_DIRECTION**2 * np.vecdot(z[opens], z[opens])
        opens, u = opens[is_new], u[is_new]
        # A new direction fits its row exactly, and leaves the fit of the earlier rows alone.
        gain[opens] = step[opens] = u / length[is_new, None]
        self.unseen[opens] -= outer(gain[opens], u)

        self.alpha += gain * error[:, None]
        self.root -= outer(step, f)
        self.root[opens, :, self.touched[opens].astype(int)] = gain[opens]
        self.touched[opens] += 1
