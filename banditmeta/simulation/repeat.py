"""One repeat's world, with all that an environment hands over checked."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import (
    MOST_ROUNDS,
    Indices,
    as_array,
    check_integer,
    check_limit,
    check_number,
    read_only,
)
from banditmeta._support.optional import Optional, declared, shortcut
from banditmeta.data.logs import TaskLogs
from banditmeta.environments import arrivals
from banditmeta.environments.interface import (
    Environment,
    EnvironmentExtras,
    EpisodeExtras,
    World,
    WorldExtras,
    rounds_of,
)
from banditmeta.environments.lists import SINGLE, Lists
from banditmeta.environments.streams import Streams
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball
from banditmeta.simulation.episodes import Checked, CheckedLists, Joined, Playing
from banditmeta.simulation.outcomes import MismatchError, blamed
from banditmeta.simulation.rounds import frozen
from banditmeta.simulation.seeds import Seeds


class Step(NamedTuple):
    """The `tasks` that act now, the round (from 0) that each is in, any for which it is the last, and their episode."""

    tasks: Indices
    rounds: Indices
    ending: Indices | None
    episode: Playing


class Repeat:
    """Every episode in it starts from the same seed, so all methods meet the same tasks.

    For a `prior` that was fitted beforehand, a replay offers its rows in that prior's features. `given` is then the
    prior with any items that it lacked.
    """

    def __init__(
        self, environment: Environment, seeds: Seeds, prior: Prior | None = None, lists: Lists = SINGLE
    ) -> None:
        self.seeds = seeds
        self.lists = lists
        self.past_share = float(declared(EnvironmentExtras, environment).past_share)
        check_number("past_share", self.past_share, 0, 1)
        self.acting = declared(EnvironmentExtras, environment).acting
        within_past = declared(EnvironmentExtras, environment).sample_within_past
        sample: Callable[..., World] = environment.sample
        rngs = [seeds.rng("world")]
        if seeds.trial and within_past:
            sample, rngs = within_past, [seeds._replace(trial=0).rng("world"), *rngs]
        self.world = Optional(sample).call(sample, *rngs, **({} if lists == SINGLE else lists._asdict()))
        in_terms_of = declared(WorldExtras, self.world).in_terms_of
        self.given = None
        if prior and in_terms_of:
            self.given, self.world = in_terms_of(prior)
        self.rounds = rounds_of(environment, self.world)
        check_integer("rounds", self.rounds, 1)
        check_limit("rounds", self.rounds, MOST_ROUNDS)
        self.whole: Any = self.world.episode(seeds.rng("episode"))
        arms = self.whole.offer()[0]
        self.extras = _extras_of(self.whole)
        self.ball = isinstance(arms, Ball)
        if isinstance(arms, Ball):
            check_integer("with a Ball, the episode's n_tasks", self.extras.n_tasks, 1)
            self.n_tasks, self.arms, self.dim = self.extras.n_tasks or 0, 0, arms.dim
        else:
            self.n_tasks, self.arms, self.dim = as_array("offered arms", arms, "M", "K", "d").shape
        if not self.n_tasks:
            raise ValueError("the episode has no tasks")
        self.tasks = np.arange(self.n_tasks)
        self.profiles = self.extras.profiles
        if self.profiles is not None:
            self.profiles = read_only(as_array("profiles", self.profiles, self.n_tasks, "p").copy())
        if lists != SINGLE:
            self._try_lists(environment)

    def _try_lists(self, environment: Environment) -> None:
        """One round, so that an environment which cannot play them ends the study before any fit."""
        try:
            offer = (episode := self.episode(self.tasks)).offer()
            episode.step(offer.first_lists(self.lists.slots) if self.lists.slots > 1 else offer.first(self.n_tasks))
        except ValueError as error:
            raise MismatchError(str(blamed(environment, error))) from error

    @property
    def about(self) -> dict[str, Any]:
        """The sizes that were really used, and the new tasks' own ids if they have any."""
        sizes = {"new_tasks": self.n_tasks, "rounds": self.rounds, "arms": self.arms, "features": self.dim}
        if self.ball:
            del sizes["arms"]
        past = getattr(self.world, "__dict__", {}).get("logs")
        if isinstance(past, TaskLogs):  # Not drawn just for this.
            sizes |= {"past_tasks": past.n_tasks, "past_rows": past.n_rows}
        ids = self.extras.task_ids
        ids = None if ids is None else list(map(plain_id, np.asarray(ids).tolist()))
        return {"sizes": sizes, "task_ids": ids, "past_share": self.past_share}

    @property
    def has_logs(self) -> bool:
        return getattr(self.world, "logs", None) is not None

    @property
    def logs(self) -> TaskLogs:
        if not self.has_logs:
            raise ValueError("it needs past logs, and this environment has none")
        logs = self.world.logs
        if not isinstance(logs, TaskLogs) or logs.dim != self.dim:
            raise ValueError(f"the world's logs must be TaskLogs of {self.dim} features, like its arms: {logs!r}")
        return logs

    @property
    def true_prior(self) -> Prior | None:
        prior = getattr(self.world, "true_prior", None)
        if prior is not None and (not isinstance(prior, Prior) or prior.dim != self.dim):
            raise ValueError(f"the world's true_prior must be None or a Prior of {self.dim} features: {prior!r}")
        return prior

    def episode(self, tasks: Indices) -> Checked:
        """Some tasks, from their first round."""
        if self.extras.subset:
            episode, some = self.extras.subset(tasks), None
        else:
            episode = self.world.episode(self.seeds.rng("episode"))
            tasks, some = self.tasks, None if np.array_equal(tasks, self.tasks) else tasks
        if self.lists.slots == 1:
            return Checked(episode, len(tasks), self.dim, some, self.lists)
        streams = Streams(self.seeds.number("choices"), tasks)
        return CheckedLists(episode, len(tasks), self.dim, some, self.lists, streams)

    def with_other_tasks(self, number: int) -> "Repeat":
        """The same world, with another draw of its new tasks."""
        other = copy(self)
        other.seeds = self.seeds._replace(trial=number)
        other.whole = self.world.episode(other.seeds.rng("episode"))
        other.whole.offer()
        other.extras = _extras_of(other.whole)
        other.profiles = other.extras.profiles
        return other

    def in_groups(self, groups: Sequence[Sequence[int]]) -> Iterator[Step]:
        """One group after another, each in step from its first round to its last."""
        for group in groups:
            tasks = frozen(np.array(group))
            episode = self.episode(tasks)
            every_round = np.broadcast_to(np.arange(self.rounds)[:, None], (self.rounds, len(tasks)))
            for rounds in every_round[:-1]:
                yield Step(tasks, rounds, None, episode)
            yield Step(tasks, every_round[-1], tasks, episode)

    def as_they_arrive(self) -> Iterator[Step]:
        episodes = [self.episode(task) for task in self.tasks[:, None]]
        played = np.zeros(self.n_tasks, dtype=int)
        for tasks in map(frozen, self._arrivals()):
            rounds = played[tasks]
            ending = frozen(tasks[rounds + 1 == self.rounds])
            yield Step(tasks, rounds, ending if len(ending) else None, Joined([episodes[t] for t in tasks.tolist()]))
            played[tasks] += 1

    def _arrivals(self) -> Iterator[Indices]:
        check_integer("acting", self.acting, 1, optional=True)
        acting = self.acting or arrivals.USUALLY_ACTING
        if self.extras.times is None:
            return arrivals.at_random(self.n_tasks, self.rounds, acting, self.seeds.rng("arrivals"))
        times = np.asarray(self.extras.times)
        if times.shape != (self.n_tasks, self.rounds):
            raise ValueError(f"times must have the shape {self.n_tasks, self.rounds}, not {times.shape}")
        return arrivals.by_time(times, acting)


def _extras_of(episode: object) -> EpisodeExtras:
    """Methods cannot share an episode that counts what they do."""
    extras = declared(EpisodeExtras, episode)
    is_shared = bool(shortcut(episode, "shared_offers", "offer", "step", "step_list")) and extras.counters is None
    return extras._replace(shared_offers=is_shared, subset=shortcut(episode, "subset", "offer", "step", "step_list"))


def plain_id(value: object) -> object:
    return value if isinstance(value, int | float) else str(value)
