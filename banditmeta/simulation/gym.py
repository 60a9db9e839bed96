"""An environment as Gymnasium has it."""

from typing import Any

import gymnasium
import numpy as np

from banditmeta._support.checks import Array, as_array, check_integer
from banditmeta.data.logs import TaskLogs
from banditmeta.simulation.repeat import Repeat

#: Gymnasium wants finite bounds.
LARGEST = float(np.finfo(np.float32).max)
#: Each seed has this many tasks of its own, and so many seeds differ. Their product fits into 64 bits.
TASKS_OF_A_SEED, SEEDS = 10**9, 2**32


class TaskEnv(gymnasium.Env[Array, Any]):
    """See `to_gymnasium`."""

    def __init__(self, repeat: Repeat) -> None:
        self.repeat = self.playing = repeat
        self.number = -1
        self.rounds_left = 0
        self.observation_space = gymnasium.spaces.Box(-LARGEST, LARGEST, (repeat.arms or 1, repeat.dim), np.float64)
        self.action_space: gymnasium.Space[Any] = (
            gymnasium.spaces.Box(-1, 1, (repeat.dim,), np.float64)
            if repeat.ball
            else gymnasium.spaces.Discrete(repeat.arms)
        )

    @property
    def logs(self) -> TaskLogs:
        """Of the past tasks."""
        return self.repeat.logs

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        before = self.number // self.repeat.n_tasks
        self.number = self.number + 1 if seed is None else seed % SEEDS * TASKS_OF_A_SEED
        if options and "task" in options:
            check_integer("task", options["task"])
            self.number = int(options["task"])
        draw, task = divmod(self.number, self.repeat.n_tasks)
        if draw != before:
            self.playing = self.repeat.with_other_tasks(draw) if draw else self.repeat
        self.episode = self.playing.episode(np.array([task]))
        self.profile = None if self.playing.profiles is None else self.playing.profiles[task]
        self.rounds_left = self.repeat.rounds
        self.offer = self.episode.offer()
        return self._observed()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if not self.rounds_left:
            raise ValueError("no task is under way; call reset")
        if self.repeat.ball:
            action = as_array("the action", action, self.repeat.dim)
            action = action / max(float(np.linalg.norm(action)), 1)
        elif not self.action_space.contains(action):
            raise ValueError(f"the action must be an arm's position, from 0 to {self.repeat.arms - 1}, not {action!r}")
        feedback, score = self.episode.step(self.offer.checked([action], 1))
        self.rounds_left -= 1
        if self.rounds_left:
            self.offer = self.episode.offer()
        observation, info = self._observed()
        return (
            observation,
            feedback.rewards.item(),
            not self.rounds_left,
            False,
            info | {"regret": score.regrets.item()},
        )

    def _observed(self) -> tuple[Array, dict[str, Any]]:
        observation = np.zeros((self.repeat.arms or 1, self.repeat.dim))
        info: dict[str, Any] = {"task": self.number, "rounds_left": self.rounds_left}
        if self.profile is not None:
            info["profile"] = self.profile.copy()
        arms, available, items, _ = self.offer
        if isinstance(arms, np.ndarray):
            count = arms.shape[1]
            if count > len(observation):
                raise ValueError(f"{count} arms are on offer, and Gymnasium's spaces have room for {len(observation)}")
            observation[:count] = arms[0]
            info["action_mask"] = np.zeros(len(observation), dtype=np.int8)
            info["action_mask"][:count] = True if available is None else available[0]
            if items is not None:
                info["items"] = np.resize(items[0], len(observation))
        return observation, info
