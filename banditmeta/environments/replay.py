"""Replaying real logs: a new task is offered rows of its own log, and earns the rewards recorded there."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditmeta._checks import Array, Indices, Mask, Seed, as_generator, check_integer
from banditmeta.logs import TaskLogs

PAST_SHARE = 0.8
#: `arms="all"` pads every task to the longest one; this many numbers are 2 GB.
MAX_OFFER = 2**28


@dataclass(frozen=True, kw_only=True)
class Replay:
    """The sizes that `MovieLens` and `Table` share."""

    arms: int | Literal["all"] | None = None
    rounds: int | None = None
    past_tasks: int | None = None
    past_rounds: int | None = None
    new_tasks: int | None = None

    def __post_init__(self) -> None:
        if self.arms != "all":
            check_integer('arms, unless "all",', self.arms, 1, optional=True)
        for name in ("rounds", "past_tasks", "past_rounds", "new_tasks"):
            check_integer(name, getattr(self, name), 1, optional=True)

    def _split(self, counts: Indices, rng: np.random.Generator) -> "Split":
        """Divide tasks of `counts` rows into the past and the players."""
        if len(counts) < 2:
            raise ValueError("a replay needs at least two tasks: one for the past, and one to play")
        arms, rounds = self._sizes(counts)
        needed = rounds if arms is None else rounds + arms - 1
        n_past = self.past_tasks or min(round(PAST_SHARE * len(counts)), len(counts) - 1)
        if n_past >= len(counts):
            raise ValueError(f"past_tasks={n_past} leaves none of the {len(counts)} tasks to play")
        order = rng.permutation(len(counts))
        # The players come from the far end, so they stay the same when past_tasks is swept.
        reserved = 0 if self.new_tasks else int(PAST_SHARE * len(counts))
        past, others = order[:n_past], order[max(n_past, reserved) :][::-1]
        long_enough = counts[others] >= needed
        sizes = f"{rounds} rounds of {arms or 'all'} arms, which take {needed} rows"
        if long_enough.sum() < (self.new_tasks or 1):
            raise ValueError(
                f"only {long_enough.sum()} of the {len(others)} held-out tasks are long enough for {sizes} (the "
                f"median task has {np.median(counts):g}); lower rounds, arms{' or new_tasks' * bool(self.new_tasks)}"
            )
        players = others[long_enough][: self.new_tasks]
        note = (
            f"{np.count_nonzero(counts < needed):,} of {len(counts):,} tasks are too short to play {sizes}; "
            "they can only be past tasks"
        )
        return Split(_rows(counts, past, self.past_rounds, rng), _rows(counts, players, None, rng), arms, rounds, note)

    def _sizes(self, counts: Indices) -> tuple[int | None, int]:
        """The arms (None for all) and rounds. Unless set, 10 and 30, shrunk until the median task can play."""
        typical = int(np.median(counts))
        room = typical - self.rounds + 1 if self.rounds else typical // 4
        arms = None if self.arms == "all" else self.arms or min(10, max(room, 2))
        return arms, self.rounds or max(min(30, typical - (arms or 1) + 1, max(typical * 3 // 4, 1)), 1)


@dataclass(frozen=True)
class Split:
    """The rows of the past tasks and of the players, as masks."""

    past: Mask
    players: Mask
    arms: int | None
    rounds: int
    note: str


def _rows(counts: Indices, tasks: Indices, most: int | None, rng: np.random.Generator) -> Mask:
    """The rows of some tasks: all of them, or a random `most` of each."""
    keep = np.repeat(np.isin(np.arange(len(counts)), tasks), counts)
    if most is not None:
        place_in_task = np.arange(len(keep)) - np.repeat(np.cumsum(counts) - counts, counts)
        keep[_shuffled(counts, rng)[place_in_task >= most]] = False
    return keep


def _shuffled(counts: Indices, rng: np.random.Generator) -> Indices:
    """A permutation of the rows that keeps each in its task."""
    return np.argsort(np.repeat(np.arange(len(counts)), counts) + rng.random(counts.sum()) / 2)


class ReplayWorld:
    """One split of the tasks. Real data has no true prior."""

    true_prior = None

    def __init__(self, logs: TaskLogs, players: TaskLogs, split: Split) -> None:
        self.logs, self.players, self.arms, self.rounds = logs, players, split.arms, split.rounds
        self.notes = [split.note]
        if self.arms is None and players.n_tasks * int(players.counts.max()) * players.dim > MAX_OFFER:
            raise ValueError(
                f"offering all arms to {players.n_tasks:,} tasks of up to {players.counts.max():,} rows would take "
                "more than 2 GB; lower new_tasks"
            )

    def episode(self, rng: Seed) -> "ReplayEpisode":
        return ReplayEpisode(self.players, self.arms, as_generator(rng))


class ReplayEpisode:
    """Each task and round has one random order of rows, and offers its first unplayed ones.

    The orders do not depend on the choices, so methods that start from one seed stay paired.
    """

    def __init__(self, players: TaskLogs, arms: int | None, rng: np.random.Generator) -> None:
        self.players, self.arms, self.rng, self.round = players, arms, rng, 0
        # The tasks come in random order too: in a lifelong run, a file's order must not decide who is first.
        arrival = rng.permutation(players.n_tasks)
        self.starts, self.counts = players.starts[arrival], players.counts[arrival]
        self.order = _shuffled(players.counts, rng)
        self.played = np.zeros(players.n_rows, dtype=bool)
        self.exists: Mask | None = None
        if arms is None:
            steps = np.arange(self.counts.max())
            self.exists = steps < self.counts[:, None]
            # Padding repeats a row of the task's own, so that no task ever sees another's features.
            self.rows = self.order[self.starts[:, None] + steps * self.exists]
            self.features = players.features[self.rows]

    def offer(self) -> tuple[Array, Mask | None]:
        if self.exists is None:
            self.rows = self._first_unplayed(self.arms or 0)
            self.features, self.available = self.players.features[self.rows], None
        else:
            self.available = self.exists & ~self.played[self.rows]
        return self.features, self.available

    def step(self, choices: Indices) -> tuple[Array, Array]:
        rewards = self.players.reward[self.rows]
        best = rewards.max(axis=1, where=True if self.available is None else self.available, initial=-np.inf)
        chosen = np.arange(len(choices)), choices
        self.played[self.rows[chosen]] = True
        self.round += 1
        return rewards[chosen], best - rewards[chosen]

    def _first_unplayed(self, arms: int) -> Indices:
        # At most `round` rows are played, so only this much of the order is needed: a partial Fisher-Yates.
        length = arms + self.round
        if length > self.counts.min():
            raise ValueError("the episode is over: a task has too few unplayed rows left")
        here = self.starts + np.arange(length)[:, None]
        there = self.rng.integers(here, self.starts + self.counts)
        for a, b in zip(here, there, strict=True):
            self.order[a], self.order[b] = self.order[b], self.order[a]
        rows = self.order[here.T]
        free = ~self.played[rows]
        first: Indices = rows[free & (free.cumsum(axis=1) <= arms)].reshape(-1, arms)
        return first
