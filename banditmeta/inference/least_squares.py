"""Minimum-norm least squares, one row at a time."""

from typing import Any, Self

import numpy as np

from banditmeta._support.checks import Array, Indices, check_size
from banditmeta._support.compiled import compiled, subroutine
from banditmeta._support.products import add_product, multiply
from banditmeta.inference.arms import Arms
from banditmeta.inference.intervals import central_interval
from banditmeta.inference.products import rewards_under
from banditmeta.inference.subsets import changed
from banditmeta.model.likelihoods.choice import SlateSite, differencing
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

    def subset(self, tasks: Indices) -> Self:
        arrays = {name: array[tasks] for name, array in self.state().items()}
        return changed(self, mean=self.mean[tasks] if self.mean.ndim == 2 else self.mean, **arrays)

    def put(self, tasks: Indices, subset: Self) -> None:
        for array, part in zip(self.state().values(), subset.state().values(), strict=True):
            array[tasks] = part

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
        for row, y in enumerate(rewards.T):
            self.update(arms[:, row], y)

    def observe_implicit(self, arms: Arms) -> None:
        self.observe_history(arms, np.ones(arms.features.shape[:2]))

    def observe_choice(self, arms: Arms, taken: Array, *, has_none: bool) -> None:
        """A slate is the rows of its site at the prior's mean."""
        D = differencing(taken.shape[1], has_none=has_none)
        x = D @ arms.features
        U, values = SlateSite.under(np.matvec(x, self.mean), np.zeros((1, len(D), len(D))), taken[:, : len(D)]).rows()
        for features, y in zip((U @ x).swapaxes(0, 1), values.T, strict=True):
            self._fit_row(features, y)

    def update(self, arms: Arms, rewards: Array) -> None:
        self._fit_row(arms.features, rewards)

    def _fit_row(self, x: Array, rewards: Array) -> None:
        z = x @ self.factor
        error = rewards - np.vecdot(x, self.mean) - np.vecdot(z, self.alpha)
        self.alpha += _greville(z, self.root, self.unseen, self.touched) * error[:, None]


@compiled
def _greville(z: Array, root: Array, unseen: Array, touched: Array) -> Array:
    """Take in a row z for each task, in place. Returns the gain (M, rank): how α moves with the row's error."""
    M, k = z.shape
    if len(root) != M:
        raise ValueError("there must be one row for each task")
    gain, f, u, step = np.empty((M, k)), np.empty((1, k)), np.empty((1, k)), np.empty((1, k))
    for t in range(M):
        multiply(z[t : t + 1], root[t], f)
        is_new = False
        if 0 <= touched[t] < k:
            # Projecting twice removes the rounding error that one projection leaves along old directions.
            multiply(z[t : t + 1], unseen[t], step)
            multiply(step, unseen[t], u)
            is_new = _squares(u) > NEW_DIRECTION**2 * _squares(z[t : t + 1])
        if is_new:  # A new direction fits its row exactly, and leaves the fit of the earlier rows alone.
            to_gain = to_step = 1 / _squares(u)
        else:
            multiply(root[t], f.T, u.reshape(k, 1))
            v = 1 + _squares(f)
            to_gain, to_step = 1 / v, 1 / (v + np.sqrt(v))
        for i in range(k):
            gain[t, i], step[0, i] = to_gain * u[0, i], -to_step * u[0, i]
        add_product(step.T, f, root[t])
        if is_new:
            add_product(step.T, u, unseen[t])
            for i in range(k):
                root[t, i, int(touched[t])] = gain[t, i]
            touched[t] += 1
    return gain


@subroutine
def _squares(row: Array) -> float:
    total = 0.0
    for j in range(row.shape[1]):
        total += row[0, j] * row[0, j]
    return total
