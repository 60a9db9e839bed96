"""What an environment must have to run here."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.optional import declared
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball


class Episode(Protocol):
    """All M new tasks in step. Each round is one `offer` and then one `step`. See also `EpisodeExtras`."""

    def offer(self) -> tuple[Array | Ball, Mask | None]:
        """The arms (M, K, d) or a `Ball`, and which arms are available (M, K), or None if all are."""

    def step(self, choices: Any, /) -> tuple[Array, Array]:
        """The rewards (M,) and regrets (M,) of the `choices`: indices (M,), or on a `Ball` vectors (M, d)."""


class World(Protocol):
    """One repeat: the past tasks' logs, and new tasks. See also `WorldExtras`."""

    @property
    def logs(self) -> TaskLogs: ...

    @property
    def true_prior(self) -> Prior | None: ...

    def episode(self, rng: np.random.Generator, /) -> Episode: ...


class Environment(Protocol):
    """Settings from which worlds are drawn. See also `EnvironmentExtras`."""

    @property
    def rounds(self) -> int | None:
        """How long each new task plays. If None, the world has `rounds` and decides."""

    def sample(self, rng: np.random.Generator, /) -> World:
        """It may also take a study's `slots` and `feedback`, as for past logs of the same kind."""


class EpisodeExtras(NamedTuple):
    """What an episode may also have."""

    #: Offers do not depend on the choices, and `step` changes and draws nothing. All methods then play it together.
    shared_offers: bool = False
    #: Gives a new episode of some tasks alone, from their first round, with the draws that they would have met among
    #: all. Without it, tasks that play in turn each cost a whole episode.
    subset: Callable[[Indices], Episode] | None = None
    #: In the place of `step`, for lists (M, slots): each slot's reward (M, slots), and every arm's expected reward
    #: (M, K). A choice goes by e^η. If η is not the expected reward, it comes third, (M, K).
    step_list: Callable[[Indices], tuple[Array, ...]] | None = None
    #: After an offer: the ids of its arms, (M, K), or (K,) if all tasks have the same.
    offered_items: Any = None
    #: From names to running totals: one for each task, (M,), or one for all.
    counters: Mapping[str, Any] | None = None
    profiles: Array | None = None
    task_ids: Any = None
    #: M, which an offer of a `Ball` does not show.
    n_tasks: int | None = None
    #: The time of each task's rounds, (M, rounds), for the interleaved protocol.
    times: Array | None = None
    #: For measures: each task's w in the latest round, (M, d).
    true_weights: Array | None = None
    #: After an offer: each arm's expected reward (M, K), for `coverage`; or where there is none, each one's regret.
    #: Traces take the best arm from either.
    expected_rewards: Any = None
    arm_regrets: Any = None
    #: For measures: what other choices would cost in this round. It changes nothing. With shared offers, `step` does.
    regrets_of: Callable[[Indices], Array] | None = None


class WorldExtras(NamedTuple):
    """What a world may also have."""

    #: Lines of text for the user.
    notes: Sequence[str] = ()
    rounds: int | None = None
    #: Of the arms' features.
    schema: Schema | None = None
    #: Whether the order of a task's rounds means anything. A replay offers rows at random.
    ordered: bool = True
    #: From a prior of other logs, to that prior with any items that it lacked, and this world in its features.
    in_terms_of: Callable[[Prior], tuple[Prior, Any]] | None = None


class EnvironmentExtras(NamedTuple):
    """What an environment may also have."""

    #: Whether its worlds have a true prior. If None, one is drawn to see.
    knows_truth: bool | None = None
    is_linear: bool = True
    #: Whether its logs have item ids. If None, that shows only when a learner needs them.
    has_items: bool | None = None
    offers_ball: bool = False
    #: How many tasks act in a step of the interleaved protocol.
    acting: int | None = None
    usual_repeats: int = 10
    #: The protocol of a study that names none.
    protocol: str | None = None
    #: The user set sizes which only the transfer protocol uses.
    sizes_the_past: bool = False
    #: On real data: the chance that one repeat's new task is a past task in another. It widens the intervals.
    past_share: float = 0.0
    #: On real data: from a repeat's generator and another, a world for tuning made of that repeat's past tasks alone.
    sample_within_past: Callable[[np.random.Generator, np.random.Generator], World] | None = None


def rounds_of(environment: Environment, world: World) -> int:
    rounds = environment.rounds or declared(WorldExtras, world).rounds
    if rounds is None:
        raise ValueError("neither the environment nor its world has `rounds`")
    return int(rounds)
