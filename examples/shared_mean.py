"""A custom population. Run it with `banditmeta compare --policy shared_mean.py:SharedMean`."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SharedMean:
    """Play greedily on a ridge fit of each task's own rows, pulled toward the fit of everyone's."""

    pull: float = 10.0

    def start_population(self, prior, setting, rng=None) -> "Population":
        return Population(self.pull, setting.n_tasks, setting.dim)


class Population:
    def __init__(self, pull: float, n_tasks: int, dim: int) -> None:
        self.ridge = pull * np.eye(dim)
        self.grams, self.sums = np.zeros((n_tasks, dim, dim)), np.zeros((n_tasks, dim))
        self.all_grams, self.all_sums = np.eye(dim), np.zeros(dim)

    def choose(self, tasks: np.ndarray, arms: np.ndarray, available: np.ndarray | None) -> np.ndarray:
        shared = np.linalg.solve(self.all_grams, self.all_sums)
        own = np.linalg.solve(self.grams[tasks] + self.ridge, (self.sums[tasks] + self.ridge @ shared)[..., None])
        return np.where(True if available is None else available, (arms @ own)[..., 0], -np.inf).argmax(axis=1)

    def update(self, tasks: np.ndarray, features: np.ndarray, rewards: np.ndarray) -> None:
        self.grams[tasks] += features[:, :, None] * features[:, None, :]
        self.sums[tasks] += rewards[:, None] * features
        self.all_grams += features.T @ features
        self.all_sums += rewards @ features
