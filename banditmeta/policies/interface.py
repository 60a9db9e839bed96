"""What a policy must have to run here, and what it may have. It is given each optional argument that a method names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.logs import TaskLogs
from banditmeta.model.prior import Prior


class Player(Protocol):
    """Anything that plays one task. It may also have `choose_list(arms, slots)` and `update_choice(arms, position)`."""

    def choose(self, arms: Array, /) -> int:
        """The index of the arm to play among the read-only `arms` (K, d). It may also take their ids, `items`."""

    def update(self, features: Array, reward: float, /) -> object:
        """Learn that the arm with `features` (d,) paid `reward`. It may also take its id, `item`."""


class Policy(Protocol):
    """Settings that start a fresh agent for each task. `start` may also take its rounds, the `horizon`."""

    def start(self, prior: Prior, *, rng: np.random.Generator | None = None) -> Player: ...


@dataclass(frozen=True)
class Setting:
    """What a population is told before it plays.

    Attributes
    ----------
    logs : TaskLogs or None
        The past tasks' logs, under the transfer protocol.
    profiles : (n_tasks, p) or None
        What is known of each new task beforehand.
    ball : bool
        Whether every offer is a `Ball`.
    delay, batch : int
        A reward comes at most `delay` rounds late, and rewards come only after every `batch`-th round.
    delays : tuple of int
        Each reward's delay is drawn from these.
    horizon : int or None
        The `rounds`; but None in an evaluation on logs, where those are only the most that any task has.
    slots, feedback
        An action is a list of so many arms, with feedback on "each", as a "cascade" or as a "choice".
    """

    dim: int
    n_tasks: int
    rounds: int
    logs: TaskLogs | None = None
    profiles: Array | None = None
    protocol: str = "concurrent"
    ball: bool = False
    delay: int = 0
    batch: int = 1
    delays: tuple[int, ...] = (0,)
    horizon: int | None = None
    slots: int = 1
    feedback: str = "each"


class Population(Protocol):
    """All the new tasks of one repeat. Both methods may also take `items`. See also `PopulationExtras`."""

    def choose(self, tasks: Indices, arms: Any, available: Mask | None, /) -> Any:
        """An arm (m,) for each of the `tasks` (m,) that act now, among `arms` (m, K, d) and within the mask.

        On a `Ball`, a vector for each, (m, d).
        """

    def update(self, tasks: Indices, features: Array, rewards: Array, /) -> object:
        """Learn that the chosen arms, with `features` (m, d), paid `rewards` (m,)."""


class SharingPolicy(Protocol):
    """Settings that start one population, which shares what it likes between tasks."""

    def start_population(
        self, prior: Prior, setting: Setting, *, rng: np.random.Generator | None = None
    ) -> Population: ...


class PolicyExtras(NamedTuple):
    """What a policy may also have."""

    start_batch: Callable[..., Any] | None = None
    start_population: Callable[..., Population] | None = None
    #: The protocols that it cannot play, and "delay" or "batch" if it cannot take those, each with the reason.
    refuses: Mapping[str, str] = {}
    #: For each setting, the values that tuning tries.
    grid: Mapping[str, Sequence[Any]] = {}
    #: The facts that it takes from a briefing.
    asks: Sequence[str] = ()
    #: Whether its agents take a `Ball` for arms, and return vectors; and whether they take listed arms.
    plays_ball: bool = False
    plays_arms: bool = True
    #: The kinds of feedback that it can learn from, and the longest list that it plays.
    feedbacks: Sequence[str] = ("each", "cascade", "choice")
    most_slots: int | None = None
    #: Whether `choose` wants `pending`: under a delay or a batch, the features of choices that are still unanswered.
    counts_pending: bool = False


class PopulationExtras(NamedTuple):
    """What a population may also have."""

    #: From the tasks, their arms, the slots and the mask to their lists (m, slots). Without it, `choose` fills those.
    choose_list: Callable[..., Indices] | None = None
    #: Is told the tasks, their lists' features (m, slots, d), and the positions (m,) of the arms that were taken.
    update_choice: Callable[..., object] | None = None
    #: Is told of tasks that play no more.
    finish: Callable[[Indices], object] | None = None
    #: From the tasks, their arms and a `level` to where each arm's expected reward lies, (m, K, 2).
    interval: Callable[..., Array] | None = None
    #: Its estimates (m, d) of some tasks' w.
    estimates: Callable[[Indices], Array] | None = None
    #: Groups of tasks. Each then plays in step, after the one before it. No task may learn from another of its group.
    independent_groups: Sequence[Sequence[int]] | None = None
