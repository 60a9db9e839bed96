"""On a `Ball`: explore for a while, and then play the direction of a ridge estimate for good.

A task explores *everywhere*, with random unit vectors, or *inside* a frame of r orthonormal directions, which it plays
in turn. PEGE, SeqRepL and BOSS follow the code of Duong, Wang and Zhang (2024). Their default lengths are those
authors' at d=10, r=3 and 2,000 rounds, and grow with the number of directions and the root of the rounds.
"""

from abc import abstractmethod
from collections import deque
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any, ClassVar, Protocol

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator, check_size
from banditmeta.baselines.base import Published
from banditmeta.baselines.ridges import Ridges
from banditmeta.inference.ball import directions
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, Setting

SCALES = [0.125, 0.25, 0.5, 1.0, 2.0]


@dataclass(frozen=True, kw_only=True)
class _OnTheBall(Published):
    explore: int | None = None
    scale: float = 1.0

    plays_ball: ClassVar = True
    plays_arms: ClassVar = False
    grid: ClassVar[Any] = {"scale": SCALES}

    def length(self, given: int | None, each: float, n_directions: int, setting: Setting) -> int:
        """The rounds of exploring: as `given`, or `each` for a direction at 2,000 rounds; times `scale`."""
        return ceil(self.scale * (given or each * n_directions * sqrt(setting.rounds / 2000)))


@dataclass(frozen=True, kw_only=True)
class PEGE(_OnTheBall):
    """Each task alone explores for `explore` rounds, and then commits (Rusmevichientong and Tsitsiklis 2010).

    With `subspace`, it explores inside the prior's subspace: on the true prior, that is its oracle. Departure, as in
    the code that it follows: one phase of each kind, where the paper alternates.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, arm_law="ball", new_tasks=10, rounds=200)
    >>> results = bm.compare(world, ["random", bm.Method("mine", None, PEGE())], repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    subspace: bool = False

    @property
    def asks(self) -> list[str]:
        return ["subspace"] * self.subspace

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "Committing":
        population = Committing(setting, rng, self.length(self.explore, 20, setting.dim, setting))
        if self.subspace and prior.rank:
            population.confine(
                np.arange(setting.n_tasks), prior.basis, self.length(self.explore, 50 / 3, prior.rank, setting)
            )
        return population


@dataclass(frozen=True, kw_only=True)
class _InTurn(_OnTheBall):
    rank: Any = None
    explore_inside: int | None = None
    chance: float | None = None

    refuses: ClassVar = dict.fromkeys(
        ("transfer", "concurrent", "interleaved"), "it learns from tasks that it has finished"
    )

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "Committing":
        return _Sequential(self.told(prior, setting, {}), setting, as_generator(rng))

    @abstractmethod
    def frames(self, dim: int, rng: np.random.Generator) -> "Frames": ...


@dataclass(frozen=True, kw_only=True)
class SeqRepL(_InTurn):
    """Some tasks explore everywhere, for `explore` rounds. The others explore for `explore_inside` rounds within the
    leading singular vectors of the estimates of those (Qin, Menara, Oymak, Ching and Pasqualetti 2022).

    The first task explores everywhere, and a later one with the `chance`, or by default if its number is a square. It
    is told the `rank`.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, arm_law="ball", new_tasks=10, rounds=200)
    >>> method = bm.Method("mine", None, SeqRepL(rank=2))
    >>> results = bm.compare(world, ["random", method], protocol="lifelong", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    def frames(self, dim: int, rng: np.random.Generator) -> "Frames":
        return _Leading(dim, self.rank)


@dataclass(frozen=True, kw_only=True)
class BOSS(_InTurn):
    """`SeqRepL`'s two kinds of task, with a frame that is drawn by exponential weights (Duong, Wang and Zhang 2024).

    There are so many random frames, the `experts`. One that lies farther than `radius` from an exploring task's
    estimate has its weight divided by e^`rate`. The authors' rate is so high that only the best experts are drawn.
    It is told the `rank`.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, arm_law="ball", new_tasks=10, rounds=200)
    >>> method = bm.Method("mine", None, BOSS(rank=2, experts=1000))
    >>> results = bm.compare(world, ["random", method], protocol="lifelong", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    chance: float | None = 0.065
    experts: int = 100_000
    radius: float = 0.607
    rate: float = 1000.0

    def frames(self, dim: int, rng: np.random.Generator) -> "Frames":
        return _Experts(self, dim, rng)


@dataclass(frozen=True, kw_only=True)
class E2TC(_OnTheBall):
    """All tasks explore everywhere, and then inside the leading eigenvectors of Σ y²xxᵀ (Yang, Hu, Lee and Du 2021).

    By default that takes d^1.5·r·√(N/T) rounds, but at most half of all N, and then r·√N. It is told the `rank` r.
    Departures: the paper leaves both constants open; and a ridge stands for its least squares.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, arm_law="ball", new_tasks=50, rounds=200)
    >>> method = bm.Method("mine", None, E2TC(rank=2))
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    rank: Any = None
    explore_inside: int | None = None

    refuses: ClassVar = dict.fromkeys(
        ("transfer", "lifelong", "interleaved"), "it fits all tasks together, as they play in step"
    )

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "Committing":
        return _Together(self.told(prior, setting, {}), setting, rng)


class Committing:
    """Each task explores `until` some round: everywhere, or `inside` its frame."""

    def __init__(self, setting: Setting, rng: Seed, until: int) -> None:
        T = setting.n_tasks
        self.rng = as_generator(rng)
        self.ridges = Ridges(T, setting.dim, 1, 1)
        #: The rounds that each has chosen in, and those whose rewards have come.
        self.chosen, self.played = np.zeros((2, T), dtype=int)
        self.until = np.full(T, until)
        self.inside = np.zeros(T, dtype=bool)
        self.frames = np.zeros((T, 0, setting.dim))
        self.independent_groups: list[Indices] | None = [np.arange(T)]

    def confine(self, tasks: Indices, frames: Array, until: int) -> None:
        """To one frame (d, r), or to one each."""
        if not self.frames.size:
            self.frames = np.zeros((len(self.inside), *frames.mT.shape[-2:]))
        self.frames[tasks] = frames.mT
        self.inside[tasks] = True
        self.until[tasks] = until

    def estimates(self, tasks: Indices) -> Array:
        return self.ridges.matrix[tasks, :, -1]

    def choose(self, tasks: Indices, arms: Ball, available: Mask | None = None) -> Array:
        explores = self.played[tasks] < self.until[tasks]
        aims = self.estimates(tasks) * ~explores[:, None]
        confined = explores & self.inside[tasks]
        if confined.any():
            aims[confined] = self.frames[tasks[confined], self.chosen[tasks[confined]] % self.frames.shape[1]]
        self.chosen[tasks] += 1
        return directions(aims, self.rng)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        explores = self.played[tasks] < self.until[tasks]
        if explores.any():
            self.ridges.update(tasks[explores], features[explores], rewards[explores])
        self.played[tasks] += 1


class Frames(Protocol):
    """From the estimates of the tasks that explored everywhere so far, to the next task's frame (d, r)."""

    def learn(self, estimate: Array) -> None: ...

    def next(self) -> Array: ...


class _Sequential(Committing):
    """A task that explores everywhere needs no other, and the others need only those before them. So all of the first
    kind can play in step, and then all of the second, with the outcome that they would have had in turn."""

    def __init__(self, policy: _InTurn, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(setting, rng, policy.length(policy.explore, 100, setting.dim, setting))
        self.inside_until = policy.length(policy.explore_inside, 100, policy.rank, setting)
        self.source = policy.frames(setting.dim, rng)
        numbers = np.arange(setting.n_tasks)
        self.scouts = np.sqrt(numbers) % 1 == 0 if policy.chance is None else rng.random(len(numbers)) < policy.chance
        self.scouts[0] = True
        self.unread = deque(numbers[self.scouts])
        self.independent_groups = [numbers[self.scouts], numbers[~self.scouts]]

    def choose(self, tasks: Indices, arms: Ball, available: Mask | None = None) -> Array:
        for task in tasks[~self.scouts[tasks] & ~self.inside[tasks]]:
            while self.unread and self.unread[0] < task:
                self.source.learn(self.estimates(self.unread.popleft()))
            self.confine(task, self.source.next(), self.inside_until)
        return super().choose(tasks, arms)


class _Leading:
    def __init__(self, dim: int, rank: int) -> None:
        self.moment = np.zeros((dim, dim))
        self.rank = rank

    def learn(self, estimate: Array) -> None:
        self.moment += np.outer(estimate, estimate)

    def next(self) -> Array:
        return np.linalg.eigh(self.moment).eigenvectors[:, ::-1][:, : self.rank]


class _Experts:
    def __init__(self, policy: BOSS, dim: int, rng: np.random.Generator) -> None:
        check_size([("experts", policy.experts), ("dim", dim), ("rank", policy.rank)])
        self.policy = policy
        self.rng = rng
        self.experts = np.linalg.qr(rng.standard_normal((policy.experts, dim, policy.rank))).Q
        self.misses = np.zeros(policy.experts)
        self.running_weight = np.arange(1.0, policy.experts + 1)

    def learn(self, estimate: Array) -> None:
        within = estimate @ self.experts
        self.misses += estimate @ estimate - np.vecdot(within, within) > self.policy.radius**2
        self.running_weight = np.cumsum(np.exp(-self.policy.rate * (self.misses - self.misses.min())))

    def next(self) -> Array:
        drawn = self.running_weight.searchsorted(self.rng.random() * self.running_weight[-1], side="right")
        return np.asarray(self.experts[drawn])


class _Together(Committing):
    def __init__(self, policy: E2TC, setting: Setting, rng: Seed) -> None:
        d, r, N = setting.dim, policy.rank, setting.rounds
        first = policy.explore or min(d**1.5 * r * sqrt(N / setting.n_tasks), N / 2)
        self.first_stage = ceil(policy.scale * first)
        self.second_stage = ceil(policy.scale * (policy.explore_inside or r * sqrt(N)))
        super().__init__(setting, rng, self.first_stage)
        self.source = _Leading(d, r)
        self.independent_groups = None

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        super().update(tasks, features, rewards)
        if self.inside.any():
            return
        self.source.moment += features.T * rewards**2 @ features
        if self.played.min() >= self.first_stage:
            self.ridges = Ridges(len(self.played), features.shape[1], 1, 1)
            self.confine(np.arange(len(self.played)), self.source.next(), self.first_stage + self.second_stage)
