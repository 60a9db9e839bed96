"""Episodes as the round loop holds them: checked, cut down to some tasks, or joined from single ones."""

from typing import Any, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, as_array
from banditmeta._support.optional import declared
from banditmeta.environments.interface import Episode, EpisodeExtras
from banditmeta.policies import Ball

Offer: TypeAlias = tuple[Array | Ball, Mask | None]


class Checked:
    """What the episode cannot tell is NaN."""

    def __init__(self, episode: Episode, n_tasks: int, dim: int) -> None:
        self.episode = episode
        self.n_tasks = n_tasks
        self.dim = dim

    def offer(self) -> Offer:
        arms, available = self.episode.offer()
        if isinstance(arms, Ball):
            return arms, None
        arms = as_array("offered arms", arms, self.n_tasks, "K", self.dim)
        if available is not None:
            available = np.asarray(available)
            if available.dtype != bool or available.shape != arms.shape[:2] or not available.any(axis=1).all():
                raise ValueError(f"available must be booleans of shape {arms.shape[:2]}, with an arm for each task")
        return arms, available

    def step(self, choices: Any) -> tuple[Array, Array]:
        rewards, regrets = self.episode.step(choices)
        return as_array("rewards", rewards, self.n_tasks), as_array("regrets", regrets, self.n_tasks)

    def played_items(self) -> Any:
        return getattr(self.episode, "played_items", None)

    def true_weights(self) -> Array:
        weights = declared(EpisodeExtras, self.episode).true_weights
        if weights is None:
            return np.full((self.n_tasks, self.dim), np.nan)
        return as_array("true_weights", weights, self.n_tasks, self.dim)

    def regrets_of(self, choices: Any) -> Array:
        extras = declared(EpisodeExtras, self.episode)
        if extras.regrets_of:
            return as_array("regrets", extras.regrets_of(choices), self.n_tasks)
        return self.step(choices)[1] if extras.shared_offers else np.full(self.n_tasks, np.nan)


class Hiding:
    """Some tasks of an episode that can only play all. The others take their first arm, and are not counted."""

    def __init__(self, whole: Checked, tasks: Indices) -> None:
        self.whole = whole
        self.tasks = tasks

    def offer(self) -> Offer:
        arms, available = self.whole.offer()
        self.first = first_choices(arms, available, self.whole.n_tasks)
        if isinstance(arms, Ball):
            return arms, None
        return arms[self.tasks], None if available is None else available[self.tasks]

    def _everyone(self, choices: Any) -> Any:
        everyone = self.first.copy()
        everyone[self.tasks] = choices
        return everyone

    def step(self, choices: Any) -> tuple[Array, Array]:
        rewards, regrets = self.whole.step(self._everyone(choices))
        return rewards[self.tasks], regrets[self.tasks]

    def played_items(self) -> None:
        return None

    def true_weights(self) -> Array:
        return self.whole.true_weights()[self.tasks]

    def regrets_of(self, choices: Any) -> Array:
        return self.whole.regrets_of(self._everyone(choices))[self.tasks]


class Joined:
    """Episodes of one task each, which may be in different rounds. Short offers are padded with their own arms."""

    def __init__(self, episodes: list[Checked | Hiding]) -> None:
        self.episodes = episodes

    def offer(self) -> Offer:
        offers: list[Any] = [episode.offer() for episode in self.episodes]
        if len(offers) == 1 or isinstance(offers[0][0], Ball):
            return offers[0][0], offers[0][1]
        slots = np.arange(max(arms.shape[1] for arms, _ in offers))
        available = np.zeros((len(offers), len(slots)), dtype=bool)
        for row, (arms, own) in zip(available, offers, strict=True):
            row[: arms.shape[1]] = True if own is None else own[0]
        padded = np.array([arms[0, slots % arms.shape[1]] for arms, _ in offers])
        return padded, None if available.all() else available

    def step(self, choices: Any) -> tuple[Array, Array]:
        rewards, regrets = np.hstack(
            [episode.step(c) for episode, c in zip(self.episodes, choices[:, None], strict=True)]
        )
        return rewards, regrets

    def played_items(self) -> Any:
        items: list[Any] = [episode.played_items() for episode in self.episodes]
        return None if items[0] is None else np.concatenate(items)

    def true_weights(self) -> Array:
        return np.concatenate([episode.true_weights() for episode in self.episodes])

    def regrets_of(self, choices: Any) -> Array:
        return np.concatenate(
            [episode.regrets_of(c) for episode, c in zip(self.episodes, choices[:, None], strict=True)]
        )


Playing: TypeAlias = Checked | Hiding | Joined


def first_choices(arms: Array | Ball, available: Mask | None, n_tasks: int) -> Any:
    """Each task's first arm on offer; on a `Ball`, the first axis."""
    if isinstance(arms, Ball):
        return np.eye(1, arms.dim).repeat(n_tasks, axis=0)
    return np.zeros(n_tasks, dtype=int) if available is None else available.argmax(axis=1)


def features_of(arms: Array | Ball, choices: Any) -> Array:
    return np.asarray(choices if isinstance(arms, Ball) else arms[np.arange(len(choices)), choices])
