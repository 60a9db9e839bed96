"""A custom environment: users come in a few types. Run it with `--env clusters.py:Clusters`."""

from dataclasses import dataclass

import numpy as np

import banditmeta as bm


@dataclass(frozen=True)
class Clusters:
    dim: int = 20
    types: int = 4
    arms: int = 10
    noise: float = 0.5
    past_tasks: int = 100
    new_tasks: int = 100
    rounds: int = 30

    def sample(self, rng: np.random.Generator) -> "World":
        return World(self, rng)


class World:
    true_prior = None  # A mixture of types is not Gaussian, so there is no oracle.

    def __init__(self, settings: Clusters, rng: np.random.Generator) -> None:
        self.settings = settings
        self.centres = rng.standard_normal((settings.types, settings.dim)) / np.sqrt(settings.dim)
        task = np.repeat(np.arange(settings.past_tasks), settings.rounds)
        weights = rng.choice(self.centres, settings.past_tasks)[task]
        X = rng.standard_normal(weights.shape)
        self.logs = bm.TaskLogs(task, X, np.vecdot(X, weights) + rng.normal(0, settings.noise, len(X)))

    def episode(self, rng: np.random.Generator) -> "Episode":
        return Episode(self.settings, rng.choice(self.centres, self.settings.new_tasks), rng)


class Episode:
    def __init__(self, settings: Clusters, weights: np.ndarray, rng: np.random.Generator) -> None:
        self.settings, self.weights, self.rng = settings, weights, rng

    def offer(self) -> tuple[np.ndarray, None]:
        arms = self.rng.standard_normal((len(self.weights), self.settings.arms, self.settings.dim))
        self.expected_rewards = np.matvec(arms, self.weights)
        return arms, None

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chosen = self.expected_rewards[np.arange(len(choices)), choices]
        return chosen + self.rng.normal(0, self.settings.noise, len(chosen)), self.expected_rewards.max(axis=1) - chosen

    def step_list(self, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Only for `slots`: what each slot pays, and what every arm is expected to."""
        listed = np.take_along_axis(self.expected_rewards, lists, axis=1)
        return listed + self.rng.normal(0, self.settings.noise, listed.shape), self.expected_rewards
