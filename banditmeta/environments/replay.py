"""Replaying real logs: a new task is offered rows of its own log, and earns the rewards recorded there."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator, check_choice, check_integer, read_only
from banditmeta.data.features import encode_like
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.arrivals import first_times
from banditmeta.environments.catalogue_replay import CatalogueWorld
from banditmeta.environments.contexts import CANDIDATES, Contexts
from banditmeta.environments.fitted_rewards import FittedWorld
from banditmeta.environments.shuffles import Shuffles
from banditmeta.environments.streams import Streams
from banditmeta.io.frames.duplicates import duplicate_rows
from banditmeta.learners.features import learn_features
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior
from banditmeta.model.recoding import in_terms_of

PAST_SHARE = 0.8
#: `arms="all"` pads every task to the longest one; this many numbers are 2 GB.
MAX_OFFER = 2**28
ReplayedWorld: TypeAlias = "ReplayWorld | CatalogueWorld | FittedWorld"


class Division(NamedTuple):
    """The past's rows, the positions of the held-out tasks that can play, and the `players` among them."""

    past: TaskLogs
    able: Indices
    players: TaskLogs
    #: None stands for all.
    arms: int | None
    rounds: int
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Replay:
    """The sizes that `MovieLens` and `Table` share."""

    arms: int | Literal["all", "catalogue"] | None = None
    rounds: int | None = None
    past_tasks: int | None = None
    past_rounds: int | None = None
    new_tasks: int | None = None
    acting: int | None = None
    rewards: Literal["recorded", "fitted"] = "recorded"

    def __post_init__(self) -> None:
        check_choice("rewards", self.rewards, ("recorded", "fitted"))
        if self.arms not in ("all", "catalogue"):
            check_integer('arms, unless "all" or "catalogue",', self.arms, 1, optional=True)
        for name in ("rounds", "past_tasks", "past_rounds", "new_tasks", "acting"):
            check_integer(name, getattr(self, name), 1, optional=True)

    usual_repeats: ClassVar = 5
    knows_truth: ClassVar = False

    @property
    def replayed(self) -> TaskLogs:
        raise NotImplementedError

    @property
    def by_time(self) -> bool:
        return False

    @property
    def past_share(self) -> float:
        if self.by_time:
            return 0.0
        return min(self.past_tasks / self.replayed.n_tasks, 1.0) if self.past_tasks else PAST_SHARE

    @cached_property
    def _distinct(self) -> TaskLogs:
        logs = self.replayed
        if logs.weight is not None and logs.own_schema and "trials" in logs.own_schema.roles:
            raise ValueError("a replay offers single rows, and these are totals of many trials")
        if logs.are_choices:
            raise ValueError(
                "a replay pays each row's own reward, and a choice depends on the rest of its slate; "
                "use `fit` to test a model of choices, or leave out slate to replay the rows as clicks"
            )
        if logs.is_implicit:
            return logs
        logs = logs.changed(slate=None, feedback=None)
        others = [values for values in (logs.item_codes, logs.time) if values is not None]
        again = duplicate_rows(logs.owners, logs.reward, [*others, *logs.own_features.T])
        return logs if again is None else logs.take(~again)

    def sample(self, rng: Seed, slots: int = 1) -> ReplayedWorld:
        """A round of so many `slots` uses up as many rows."""
        world = self.world_of(self._distinct, as_generator(rng), self.by_time, slots)
        dropped = self.replayed.n_rows - self._distinct.n_rows
        if dropped:
            world.notes.append(f"the replay leaves out {dropped:,} rows that repeat another, which would give it away")
        return world

    def sample_within_past(self, outer: Seed, rng: Seed, slots: int = 1) -> ReplayedWorld:
        """For tuning: a world of the same sizes, made of the past tasks of `sample(outer)` alone."""
        past, _, _, arms, rounds, _ = self._divide(self._distinct, as_generator(outer), self.by_time, slots)
        inner = Replay(
            arms=arms or self.arms or "all", rounds=rounds, past_rounds=self.past_rounds, rewards=self.rewards
        )
        return inner.world_of(past, as_generator(rng), self.by_time, slots)

    def world_of(self, logs: TaskLogs, rng: np.random.Generator, by_time: bool, slots: int) -> ReplayedWorld:
        """The players' item vectors come from the past tasks alone."""
        past, able, players, arms, rounds, notes = self._divide(logs, rng, by_time, slots)
        # A replay offers rows in random order, so no learner should expect them in any other.
        learnt = _at_most(past, self.past_rounds, rng).unordered()
        if not by_time:  # The players are no later than the past, so the latest levels are not theirs.
            learnt = learnt.changed(time=None)
        if learnt.needs_features:
            learnt = learn_features(learnt, Settings(seed=int(rng.spawn(1)[0].integers(2**31))))
        if logs.is_implicit:
            return CatalogueWorld(learnt, players, rounds, notes)
        if self.rewards == "fitted":
            return FittedWorld(learnt, encode_like(logs.select(able), learnt.schema), players, arms, rounds, notes)
        return ReplayWorld(learnt, encode_like(players, learnt.schema), arms, rounds, notes)

    def _divide(self, logs: TaskLogs, rng: np.random.Generator, by_time: bool, slots: int) -> Division:
        counts = logs.counts
        order = rng.permutation(logs.n_tasks)
        arms, rounds, needed = self._sizes(logs, slots)
        sizes = (
            f"{rounds} rounds of {arms or 'all'} arms{f' and {slots} slots' * (slots > 1)}, which take {needed} rows"
        )
        time = logs.time if by_time else None
        past, held_out = self._past_and_held_out(
            order if time is None else order[time[logs.starts[order]].argsort(kind="stable")]
        )
        able = held_out[counts[held_out] >= needed]
        if len(able) < (self.new_tasks or 1):
            advice = f"lower rounds, arms{' or new_tasks' * bool(self.new_tasks)}"
            raise ValueError(
                f"only {len(able)} of the {len(held_out)} held-out tasks are long enough for {sizes} (the median "
                f"task has {np.median(counts):g}); {advice if needed > 2 else 'a replay needs longer tasks'}"
            )
        short = np.count_nonzero(counts < needed)
        note = f"{short:,} of {len(counts):,} tasks are too short to play {sizes}; they can only be past tasks"
        players = able[: self.new_tasks]
        known = np.repeat(np.isin(np.arange(len(counts)), past), counts)
        if time is not None and not (known := known & (time < time[logs.starts[players]].min())).any():
            raise ValueError('no row is older than the first of the new tasks, so split="time" leaves no past')
        return Division(logs.take(known), able, logs.select(players), arms, rounds, [note] * bool(short))

    def _past_and_held_out(self, order: Indices) -> tuple[Indices, Indices]:
        """The two ends of an order of tasks, so that the players stay the same when `past_tasks` is swept."""
        n = len(order)
        if n < 2:
            raise ValueError("a replay needs at least two tasks: one for the past, and one to play")
        n_past = self.past_tasks or min(round(PAST_SHARE * n), n - 1)
        if n_past >= n:
            raise ValueError(f"past_tasks={n_past} leaves none of the {n} tasks to play")
        first_held_out = n_past if self.new_tasks else max(n_past, int(PAST_SHARE * n))
        return order[:n_past], order[first_held_out:][::-1]

    def _sizes(self, logs: TaskLogs, slots: int) -> tuple[int | None, int, int]:
        """The arms (None for all), the rounds, and the rows that a task needs to play.

        Unless set, they are 10 arms and 30 rounds, shrunk until the median task can play.
        """
        if logs.items is not None and logs.is_implicit:
            return None, self.rounds or min(30, max(len(logs.items.ids) // (2 * slots), 1)), 1
        if self.rewards == "fitted":  # An arm may come again, so a task needs only the rows that give it a residual.
            return None if isinstance(self.arms, str) else self.arms or 10, self.rounds or 30, 2
        typical = int(np.median(logs.counts))
        room = typical - (self.rounds - 1) * slots if self.rounds else typical // 4
        arms = None if isinstance(self.arms, str) else self.arms or max(min(10, room), slots + 1)
        last = arms or slots
        rounds = self.rounds or max(min(30, (typical - last) // slots + 1, typical * 3 // 4 // slots), 1)
        return arms, rounds, (rounds - 1) * slots + last

    def check_arms(self, *, is_implicit: bool) -> None:
        """The catalogue's replay is for logs of choices, and it is the only one for them."""
        if self.arms == "catalogue" and not is_implicit:
            raise ValueError('arms="catalogue" pays for chosen items: set liked (--liked), or leave out reward')
        if is_implicit and self.rewards == "fitted":
            raise ValueError('rewards="fitted" needs a reward in each row, and neither liked nor arms="catalogue"')
        if is_implicit and self.arms not in (None, "catalogue"):
            raise ValueError('all the rows of logs of choices pay alike, so they need arms="catalogue"')


def _at_most(logs: TaskLogs, most: int | None, rng: np.random.Generator) -> TaskLogs:
    """A random `most` rows of each task."""
    if most is None:
        return logs
    keep = np.empty(logs.n_rows, dtype=bool)
    keep[np.argsort(logs.owners + rng.random(logs.n_rows) / 2)] = (
        np.arange(logs.n_rows) - logs.starts[logs.owners] < most
    )
    return logs.take(keep)


class ReplayWorld:
    """One split of the tasks. Real data has no true prior."""

    true_prior = None
    ordered = False

    def __init__(self, logs: TaskLogs, players: TaskLogs, arms: int | None, rounds: int, notes: list[str]) -> None:
        self.logs = logs
        self.players = players
        self.arms = arms
        self.rounds = rounds
        self.notes = notes
        self.starts = players.starts
        self.schema = logs.schema
        self.contexts = Contexts(players) if self.schema and self.schema.crossing else None
        if self.contexts:
            if arms is None:
                raise ValueError('arms="all" would let a method choose the context; give a number of arms')
            self.notes = notes + self.contexts.notes(arms)
        if self.arms is None and players.n_tasks * int(players.counts.max()) * players.dim > MAX_OFFER:
            raise ValueError(
                f"offering all arms to {players.n_tasks:,} tasks of up to {players.counts.max():,} rows would take "
                "more than 2 GB; lower new_tasks"
            )

    def in_terms_of(self, prior: Prior) -> tuple[Prior, "ReplayWorld"]:
        prior, players = in_terms_of(prior, self.players)
        return prior, ReplayWorld(in_terms_of(prior, self.logs)[1], players, self.arms, self.rounds, self.notes)

    def episode(self, rng: Seed) -> "ReplayEpisode":
        rng = as_generator(rng)
        # The tasks come in random order: in a lifelong run, a file's order must not decide who is first.
        arrival = rng.permutation(self.players.n_tasks)
        return ReplayEpisode(self, arrival, Streams(int(rng.integers(2**63)), arrival))


class ReplayEpisode:
    """Each task and round has one random order of rows, and offers its first unplayed ones.

    The orders do not depend on the choices, so methods that start from one seed stay paired.
    """

    def __init__(self, world: ReplayWorld, tasks: Indices, streams: Streams) -> None:
        self.world = world
        self.tasks = tasks
        self.streams = streams
        #: How many rows each task has played.
        self.round = 0
        self.counts = world.players.counts[tasks]
        # A slot is a row of one of these tasks. Each task's slots lie together, from its start.
        self.shuffles = Shuffles(self.counts, streams)
        self.starts = self.shuffles.starts
        self.rows = np.arange(self.counts.sum()) + np.repeat(world.starts[tasks] - self.starts, self.counts)
        self.played = np.zeros(len(self.rows), dtype=bool)
        self.available: Mask | None = None
        self.task_ids = world.players.task_ids[tasks]
        self.profiles = None if world.players.profiles is None else world.players.profiles[tasks]

    @property
    def times(self) -> Array | None:
        return first_times(self.world.players, self.tasks, self.world.rounds)

    def subset(self, tasks: Indices) -> "ReplayEpisode":
        return ReplayEpisode(self.world, self.tasks[tasks], self.streams.subset(tasks))

    def offer(self) -> tuple[Array, Mask | None]:
        if self.world.contexts and self.world.arms:
            slots, free = self._in_random_order(CANDIDATES * self.world.arms + self.round, self.world.arms)
            nearest, self.available = self.world.contexts.nearest(self.rows[slots], free, self.world.arms)
            self.slots = np.take_along_axis(slots, nearest, axis=1)
            self.features = self.world.contexts.features(self.rows[self.slots])
        elif self.world.arms or not self.round:
            self.slots = self._first_unplayed(self.world.arms) if self.world.arms else self._all_shuffled()
            self.features = read_only(self.world.players.features[self.rows[self.slots]])
        if not self.world.arms:
            self.available = (np.arange(self.slots.shape[1]) < self.counts[:, None]) & ~self.played[self.slots]
        players = self.world.players
        if players.items and players.item_codes is not None and (self.world.arms or not self.round):
            self.offered_items = read_only(players.items.ids[players.item_codes[self.rows[self.slots]]])
        return self.features, self.available

    @property
    def arm_regrets(self) -> Array:
        rewards = self.world.players.reward[self.rows[self.slots]]
        best = rewards.max(axis=1, where=True if self.available is None else self.available, initial=-np.inf)
        return np.asarray(best[:, None] - rewards)

    def regrets_of(self, choices: Indices) -> Array:
        return np.asarray(self.arm_regrets[np.arange(len(choices)), choices])

    def step(self, choices: Indices) -> tuple[Array, Array]:
        chosen = np.arange(len(choices)), choices
        self.played[self.slots[chosen]] = True
        self.round += 1
        return self.world.players.reward[self.rows[self.slots[chosen]]], self.regrets_of(choices)

    def step_list(self, lists: Indices) -> tuple[Array, Array]:
        listed, rewards = (np.arange(len(lists))[:, None], lists), self.world.players.reward[self.rows[self.slots]]
        self.played[self.slots[listed]] = True
        self.round += lists.shape[1]
        return rewards[listed], rewards

    def _all_shuffled(self) -> Indices:
        exists = np.arange(self.counts.max()) < self.counts[:, None]
        order = np.where(exists, self.streams.draw("random", exists.shape[1]), 1).argsort(axis=1)
        # Padding repeats a row of the task's own, so that no task ever sees another's features.
        slots: Indices = self.starts[:, None] + order * exists
        return slots

    def _first_unplayed(self, arms: int) -> Indices:
        # At most `round` rows are played, so only this much of the order is needed.
        slots, free = self._in_random_order(arms + self.round, arms)
        first: Indices = slots[free & (free.cumsum(axis=1) <= arms)].reshape(-1, arms)
        return first

    def _in_random_order(self, length: int, arms: int) -> tuple[Indices, Mask]:
        """Each task's first slots in a new order, and which are unplayed. A short task repeats its last."""
        if arms + self.round > self.counts.min():
            raise ValueError("the episode is over: a task has too few unplayed rows left")
        slots = self.shuffles.first(length)
        return slots, ~self.played[slots] & (np.arange(length) < self.counts[:, None])
