"""The round loop: the only code that sees both an episode and the agents."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banditmeta._checks import Array, Indices, Mask, as_array, check_integer
from banditmeta.environments.interface import Environment, Episode, rounds_of
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior
from banditmeta.simulation.runs import Run
from banditmeta.simulation.seeds import Seeds


class Rows(NamedTuple):
    """What one run's tasks saw in one round."""

    features: Array
    rewards: Array


class Arena:
    """One repeat's world. Every episode in it starts from the same seed, so all methods meet the same tasks."""

    def __init__(self, environment: Environment, seeds: Seeds) -> None:
        self.seeds, self.world = seeds, environment.sample(seeds.rng("world"))
        self.rounds = rounds_of(environment, self.world)
        check_integer("rounds", self.rounds, 1)
        probe = self.episode()
        self.shared_offers = bool(getattr(probe, "shared_offers", False))
        self.n_tasks, _, self.dim = as_array("offered arms", probe.offer()[0], "M", "K", "d").shape
        if not self.n_tasks:
            raise ValueError("the episode has no tasks")

    def episode(self) -> Episode:
        return self.world.episode(self.seeds.rng("episode"))

    @property
    def logs(self) -> TaskLogs:
        logs = self.world.logs
        if not isinstance(logs, TaskLogs) or logs.dim != self.dim:
            raise ValueError(f"the world's logs must be TaskLogs of {self.dim} features, like its arms: {logs!r}")
        return logs

    @property
    def true_prior(self) -> Prior | None:
        prior = self.world.true_prior
        if prior is not None and (not isinstance(prior, Prior) or prior.dim != self.dim):
            raise ValueError(f"the world's true_prior must be None or a Prior of {self.dim} features: {prior!r}")
        return prior

    def offer(self, episode: Episode) -> tuple[Array, Mask | None]:
        arms, available = episode.offer()
        arms = as_array("offered arms", arms, self.n_tasks, "K", self.dim)
        if available is not None:
            available = np.asarray(available)
            if available.dtype != bool or available.shape != arms.shape[:2] or not available.any(axis=1).all():
                raise ValueError(f"available must be booleans of shape {arms.shape[:2]}, with an arm for each task")
        return arms, available

    def step(self, episode: Episode, choices: Indices) -> tuple[Array, Array]:
        rewards, regrets = episode.step(choices)
        return as_array("rewards", rewards, self.n_tasks), as_array("regrets", regrets, self.n_tasks)

    def play(self, runs: list[Run], tasks: slice = slice(None)) -> Iterator[dict[Run, Rows]]:
        """Play `tasks` from their first round, and yield each round's rows. Several runs need shared offers.

        The other tasks take their first available arm, and are not counted.
        """
        episode, playing = self.episode(), np.arange(self.n_tasks)[tasks]
        for run in runs:
            run.start(len(playing))
        for t in range(self.rounds):
            if all(run.failure for run in runs):
                return
            arms, available = self.offer(episode)
            rows = {}
            for run in runs:
                chosen = run.choose(arms[tasks], None if available is None else available[tasks])
                if chosen is None:
                    continue
                choices = np.zeros(self.n_tasks, dtype=int) if available is None else available.argmax(axis=1)
                choices[tasks] = chosen
                features = arms[playing, chosen]
                rewards, regrets = (values[playing] for values in self.step(episode, choices))
                run.regret[t] += regrets.sum()
                run.reward[t] += rewards.sum()
                run.task_regret[tasks] += regrets
                run.update(features, rewards)
                rows[run] = Rows(features, rewards)
            yield rows
