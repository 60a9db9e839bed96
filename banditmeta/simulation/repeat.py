"""One repeat's world, with all that an environment hands over checked."""

from typing import Any

import numpy as np

from banditmeta._checks import MOST_ROUNDS, Array, Indices, Mask, as_array, check_integer, check_limit, read_only
from banditmeta._optional import declared
from banditmeta.environments.interface import Environment, EnvironmentExtras, Episode, EpisodeExtras, rounds_of
from banditmeta.logs import TaskLogs
from banditmeta.prior import Prior
from banditmeta.simulation.seeds import Seeds


class Repeat:
    """Every episode in it starts from the same seed, so all methods meet the same tasks."""

    def __init__(self, environment: Environment, seeds: Seeds) -> None:
        self.seeds = seeds
        within_past = declared(EnvironmentExtras, environment).sample_within_past
        if seeds.trial and within_past:
            self.world = within_past(seeds._replace(trial=0).rng("world"), seeds.rng("world"))
        else:
            self.world = environment.sample(seeds.rng("world"))
        self.rounds = rounds_of(environment, self.world)
        check_integer("rounds", self.rounds, 1)
        check_limit("rounds", self.rounds, MOST_ROUNDS)
        self.whole: Any = self.world.episode(seeds.rng("episode"))
        self.n_tasks, self.arms, self.dim = as_array("offered arms", self.whole.offer()[0], "M", "K", "d").shape
        if not self.n_tasks:
            raise ValueError("the episode has no tasks")
        self.tasks = np.arange(self.n_tasks)
        self.extras = declared(EpisodeExtras, self.whole)
        self.profiles = self.extras.profiles
        if self.profiles is not None:
            self.profiles = read_only(as_array("profiles", self.profiles, self.n_tasks, "p").copy())

    @property
    def about(self) -> dict[str, Any]:
        """The sizes that were really used, and the new tasks' own ids if they have any."""
        sizes = {"new_tasks": self.n_tasks, "rounds": self.rounds, "arms": self.arms, "features": self.dim}
        past = getattr(self.world, "__dict__", {}).get("logs")
        if isinstance(past, TaskLogs):  # Not drawn just for this.
            sizes |= {"past_tasks": past.n_tasks, "past_rows": past.n_rows}
        ids = self.extras.task_ids
        return {"sizes": sizes, "task_ids": None if ids is None else list(map(plain_id, np.asarray(ids).tolist()))}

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

    def episode(self, tasks: Indices) -> Episode:
        """Some tasks, from their first round."""
        if self.extras.subset:
            return _Checked(self.extras.subset(tasks), len(tasks), self.dim)
        whole = _Checked(self.world.episode(self.seeds.rng("episode")), self.n_tasks, self.dim)
        return whole if len(tasks) == self.n_tasks else _Hiding(whole, tasks)


def plain_id(value: object) -> object:
    return value if isinstance(value, int | float) else str(value)


class _Checked:
    def __init__(self, episode: Episode, n_tasks: int, dim: int) -> None:
        self.episode = episode
        self.n_tasks = n_tasks
        self.dim = dim

    @property
    def played_items(self) -> Any:
        return getattr(self.episode, "played_items", None)

    def offer(self) -> tuple[Array, Mask | None]:
        arms, available = self.episode.offer()
        arms = as_array("offered arms", arms, self.n_tasks, "K", self.dim)
        if available is not None:
            available = np.asarray(available)
            if available.dtype != bool or available.shape != arms.shape[:2] or not available.any(axis=1).all():
                raise ValueError(f"available must be booleans of shape {arms.shape[:2]}, with an arm for each task")
        return arms, available

    def step(self, choices: Indices) -> tuple[Array, Array]:
        rewards, regrets = self.episode.step(choices)
        return as_array("rewards", rewards, self.n_tasks), as_array("regrets", regrets, self.n_tasks)


class _Hiding:
    """Some tasks of an episode that can only play all. The others take their first arm, and are not counted."""

    def __init__(self, whole: Episode, tasks: Indices) -> None:
        self.whole = whole
        self.tasks = tasks

    def offer(self) -> tuple[Array, Mask | None]:
        arms, available = self.whole.offer()
        self.first = np.zeros(len(arms), dtype=int) if available is None else available.argmax(axis=1)
        return arms[self.tasks], None if available is None else available[self.tasks]

    def step(self, choices: Indices) -> tuple[Array, Array]:
        everyone = self.first.copy()
        everyone[self.tasks] = choices
        rewards, regrets = self.whole.step(everyone)
        return rewards[self.tasks], regrets[self.tasks]
