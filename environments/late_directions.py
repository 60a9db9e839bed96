"""The tasks of Duong, Wang and Zhang (2024): any unit vector may be played, and directions appear one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

import banditmeta as bm

PAST_TASKS, PAST_ROUNDS = 100, 100


@dataclass(frozen=True)
class LateDirections:
    """w is Bα for α uniform on [−1, 1], rescaled to a length uniform on [0.8, 1]. Direction j has no weight before the
    task `directions_from[j]`. If `hidden`, the square-numbered tasks have only the first direction, and the other tasks
    only the later ones, once there are any."""

    dim: int = 10
    directions_from: Sequence[int] = (0, 1, 2)
    hidden: bool = False
    noise: float = 1.0
    new_tasks: int = 6000
    rounds: int = 2000

    offers_ball: ClassVar = True
    protocol: ClassVar = "lifelong"

    def __post_init__(self) -> None:
        if not 0 < len(self.directions_from) <= self.dim or self.directions_from[0] != 0:
            raise ValueError("directions_from must begin with 0, and list at most dim tasks")

    def sample(self, rng: np.random.Generator) -> "World":
        return World(self, rng)


class World:
    def __init__(self, settings: LateDirections, rng: np.random.Generator) -> None:
        self.settings = settings
        rank = len(settings.directions_from)
        self.basis = np.linalg.qr(rng.standard_normal((settings.dim, rank))).Q
        self.true_prior = bm.Prior(np.zeros(settings.dim), 0.9 * self.basis / np.sqrt(rank), settings.noise)
        self.logs_seed = rng.integers(2**63)

    def weights(self, numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        present = numbers[:, None] >= np.array(self.settings.directions_from)
        if self.settings.hidden:
            present[np.sqrt(numbers) % 1 == 0, 1:] = False
            present[:, 0] = ~present[:, 1:].any(axis=1)
        alphas = present * rng.uniform(-1, 1, present.shape)
        lengths = rng.uniform(0.8, 1, (len(numbers), 1))
        return lengths * alphas / np.linalg.norm(alphas, axis=1, keepdims=True) @ self.basis.T

    @cached_property
    def logs(self) -> bm.TaskLogs:
        """The paper has no past tasks. These are like the first new one."""
        rng = np.random.default_rng(self.logs_seed)
        task = np.repeat(np.arange(PAST_TASKS), PAST_ROUNDS)
        weights = self.weights(np.zeros(PAST_TASKS), rng)[task]
        X = rng.standard_normal(weights.shape)
        X /= np.linalg.norm(X, axis=1, keepdims=True)
        return bm.TaskLogs(task, X, rng.normal(np.vecdot(X, weights), self.settings.noise))

    def episode(self, rng: np.random.Generator) -> "Episode":
        settings = self.settings
        weights = self.weights(np.arange(settings.new_tasks), rng)
        return Episode(weights, rng.normal(0, settings.noise, (settings.rounds, settings.new_tasks)))


class Episode:
    shared_offers = True

    def __init__(self, weights: np.ndarray, noises: np.ndarray) -> None:
        self.true_weights = weights
        self.noises = noises
        self.n_tasks = len(weights)
        self.best = np.linalg.norm(weights, axis=1)
        self.round = -1

    def subset(self, tasks: np.ndarray) -> "Episode":
        return Episode(self.true_weights[tasks], self.noises[:, tasks])

    def offer(self) -> tuple[bm.Ball, None]:
        self.round += 1
        return bm.Ball(self.true_weights.shape[1]), None

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        expected = np.vecdot(actions, self.true_weights)
        return expected + self.noises[self.round], self.best - expected
