"""Each task's own regression, for algorithms in which any tasks may act."""

import numpy as np

from banditmeta._support.checks import Array, Indices, check_size
from banditmeta.inference.conditioning import condition


class Ridges:
    """For each task, the posterior of w as one matrix [S a]: a root of the covariance, and the mean.

    At first a is 0, and S is `std`: a number, or a (d, d) matrix.
    """

    def __init__(self, n_tasks: int, dim: int, std: float | Array, noise: float) -> None:
        check_size([("new_tasks", n_tasks), ("dim", dim), ("dim", dim)])
        self.matrix = np.tile(np.dot(std, np.eye(dim, dim + 1)), (n_tasks, 1, 1))
        self.noise = noise

    def of(self, tasks: Indices) -> Array:
        """A view if the tasks are a run, as the simulator's are, and else a copy."""
        return self.matrix[tasks[0] : tasks[-1] + 1] if (np.diff(tasks) == 1).all() else self.matrix[tasks]

    def update(self, tasks: Indices, features: Array, rewards: Array) -> tuple[Array, Array]:
        """Returns each prediction's error and variance."""
        matrices = self.of(tasks)
        error, variance, _ = condition(
            matrices, np.array(features, float, order="C"), np.array(rewards, float), self.noise
        )
        if matrices.base is not self.matrix:
            self.matrix[tasks] = matrices
        return error, variance
