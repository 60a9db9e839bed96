"""Agents: a rule and a belief, behind input checks, for one task or for many in step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any, Generic, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._checks import (
    Array,
    Indices,
    Mask,
    Seed,
    as_array,
    as_generator,
    check_integer,
    check_number,
    is_built_in,
    tell,
)
from banditmeta._files import FilePath
from banditmeta._stacks import for_each_task
from banditmeta.beliefs.ball import Ball, directions
from banditmeta.beliefs.own_parts import Tally
from banditmeta.bend import Bend
from banditmeta.catalogue import ITEM_MEAN, POPULARITY, id_key
from banditmeta.policies.saving import write_agent
from banditmeta.policies.ties import best_of, best_one, chances_of, top_of
from banditmeta.prior import Prior, items_of
from banditmeta.serving.catalogue import CatalogueArms, catalogue_arms, id_list, offered
from banditmeta.serving.requests import as_rows, checked_rewards, encoded_profiles, encoded_rows, item_numbers


class Belief(Protocol):
    """What the agents of M tasks have learnt so far. If it has `tallies`, each arm ends with its item's number."""

    @property
    def bend(self) -> Bend | None:
        """The map whose features it takes, if not an arm's own."""

    @property
    def weights(self) -> Array:
        """The estimates of w, (M, d)."""

    def update(self, features: Array, rewards: Array) -> object:
        """Take in one row for each task."""

    def observe_history(self, features: Array, rewards: Array) -> object:
        """For one task: take in n rows."""

    def observe_choices(self, features: Array) -> object:
        """For one task: take in n items that it chose by itself."""

    def predict(self, arms: Array) -> Array:
        """Arms (M, K, d) to expected rewards (M, K)."""

    def interval(self, arms: Array, level: float) -> Array:
        """Where those lie with the chance `level`, (M, K, 2)."""

    def tallies(self) -> list[Tally]:
        """What it remembers of single items, if it has own parts."""

    def personalise(self, profiles: Array) -> None:
        """Before any row, move each task's mean to that of its profile, (M, p)."""

    def state(self) -> dict[str, Array]:
        """The arrays that change, themselves and not copies: an agent is saved and restored through them."""


_FLOAT = np.dtype(float)
B = TypeVar("B", bound=Belief)


@dataclass(frozen=True)
class Rule(ABC, Generic[B]):
    """A built-in policy: a belief and a way to score arms, written once for M tasks."""

    @abstractmethod
    def _belief(self, prior: Prior, n_tasks: int) -> B: ...

    @abstractmethod
    def _scores(self, belief: B, arms: Array, rng: np.random.Generator) -> Array:
        """Arms (M, K, d) to scores (M, K). The highest is played, and ties are broken at random."""

    def _begin(self, belief: B, rng: np.random.Generator) -> None:
        """Draw whatever a task keeps for good."""
        return

    def _aim(self, belief: B, rng: np.random.Generator) -> Array:
        """On the ball: vectors (M, d) whose directions are played. This is right for a greedy rule."""
        return belief.weights

    @property
    def plays_ball(self) -> bool:
        """A user's subclass may have changed how arms are chosen, so it must say so itself."""
        return is_built_in(self)

    def _chances(self, belief: B, arms: Array, available: Mask) -> Array:
        """That each arm is played, (M, K). This is right for a rule whose scores are not drawn."""
        return chances_of(np.where(available, self._scores(belief, arms, np.random.default_rng(0)), -np.inf))

    def _shortlist(
        self, belief: B, catalogue: CatalogueArms, k: int, excluded: Indices, scores: Callable[[Indices], Array]
    ) -> Indices | None:
        """For one task: items among which the best k must be, if that can be told from the `scores` of a few."""
        return None

    def start(self, prior: Prior, *, rng: Seed = None, profile: Any = None) -> "Agent":
        """An agent for one new task. `profile` has its fields by name; a missing one means the average."""
        return Agent(self, prior, rng, profile)

    def start_batch(self, prior: Prior, n_tasks: int, *, rng: Seed = None, profiles: Any = None) -> "BatchAgent":
        """An agent that plays `n_tasks` separate tasks in step. `profiles` has a row for each."""
        return BatchAgent(self, prior, n_tasks, rng, profiles)


class _Core:
    def __init__(self, policy: Rule[Any], prior: Prior, n_tasks: int, rng: Seed, profiles: Any = None) -> None:
        if not isinstance(prior, Prior):
            raise ValueError(f"prior must be a Prior, such as a learner's fit(logs), not {type(prior).__name__}")
        check_integer("n_tasks", n_tasks, 1)
        self.policy = policy
        self.prior = prior
        self._dim = prior.dim
        self._n_tasks = n_tasks
        self._bounds = prior.model.likelihood.bounds
        self.rng = as_generator(rng)
        self.belief: Belief = policy._belief(prior, n_tasks)
        policy._begin(self.belief, self.rng)
        self._knows_items = bool(self.belief.tallies())
        self._takes_arms_as_they_are = isinstance(self, Agent) and not self._knows_items and not self.belief.bend
        self.profiles = encoded_profiles(prior, profiles, n_tasks)
        if self.profiles is not None:
            self.belief.personalise(self.profiles)

    def _read(self, name: str, value: Any, *shape: int | str) -> Array:
        """Arms in any form, as the belief takes them."""
        items = None
        if type(value) is not np.ndarray or value.ndim != len(shape) or value.dtype is not _FLOAT:
            value, items = encoded_rows(self.prior, value, name, one=len(shape) == 1)
        elif self._takes_arms_as_they_are and value.shape[-1] == self._dim and isfinite(np.vdot(value, value)):
            return value
        return self._arms(as_array(name, self._without_tastes(value), *shape), items)

    def _without_tastes(self, arms: Any) -> Any:
        """A prior of item means or popularity has no factors. `logs.features` starts with all that it gives weight."""
        is_wider = isinstance(arms, np.ndarray) and arms.ndim and arms.shape[-1] > self._dim
        items = self.prior.schema and self.prior.schema.items
        return arms[..., : self._dim] if is_wider and items and items.learnt == (ITEM_MEAN, POPULARITY) else arms

    def _arms(self, features: Array, items: Indices | None = None) -> Array:
        bend = self.belief.bend
        return self._numbered(for_each_task(bend, features) if bend else features, items)

    def _numbered(self, features: Array, items: Indices | None) -> Array:
        """Without their `items`' numbers, those are told from the features."""
        if not self._knows_items:
            return features

        def numbered(own: Array) -> Array:
            numbers = item_numbers(self.prior, own) if items is None else items
            return np.concatenate([own, numbers.reshape(*own.shape[:-1], 1)], axis=-1)

        return for_each_task(numbered, features)

    def _score(self, arms: Array) -> Array:
        return self.policy._scores(self.belief, _some(arms), self.rng)

    def _actions(self, ball: Ball) -> Array:
        if self._knows_items:
            raise ValueError("a prior with item ids chooses among items, and not on a Ball")
        if ball.dim != self._dim:
            raise ValueError(f"the Ball has {ball.dim} features, and the prior {self._dim}")
        return directions(self.policy._aim(self.belief, self.rng)[:, : self._dim], self.rng)

    def _predict(self, arms: Array) -> Array:
        expected = self.belief.predict(arms) if arms.size else np.zeros(arms.shape[:2])
        return expected.clip(*self._bounds)  # A straight line, as `Greedy`'s always is, may leave them.

    def _interval(self, arms: Array, level: float) -> Array:
        check_number("level", level, 0, 1, strict=True)
        if level == 1:
            raise ValueError("level must be below 1, such as 0.9")
        return self.belief.interval(arms, level) if arms.size else np.zeros((*arms.shape[:2], 2))


def _some(arms: Array) -> Array:
    if not arms.shape[1]:
        raise ValueError("arms is empty: there is nothing to choose from")
    return arms


def _mask(available: ArrayLike | None, arms: Array) -> Mask:
    mask = np.ones(arms.shape[:2], dtype=bool) if available is None else np.asarray(available)
    if mask.dtype != bool or mask.shape != arms.shape[:2]:
        raise ValueError(f"available must be booleans of shape {arms.shape[:2]}")
    offered = mask.any(axis=1)
    if not offered.all():
        raise ValueError(f"available leaves task {offered.argmin()} with no arm")
    return mask


class BatchAgent(_Core):
    """Plays M tasks in step. The tasks share nothing but their prior."""

    @property
    def weights(self) -> Array:
        """The current estimates of w, (M, d). Where rewards bend, those of the best straight line."""
        return self.belief.weights[:, : self._dim]

    def _offer(self, arms: ArrayLike) -> Array:
        return self._arms(as_array("arms", self._without_tastes(arms), self._n_tasks, "K", self._dim))

    def scores(self, arms: ArrayLike) -> Array:
        """The policy's scores (M, K) for `arms` (M, K, d). A randomised policy draws afresh."""
        return self._score(self._offer(arms))

    def predict(self, arms: ArrayLike) -> Array:
        """The expected rewards (M, K) of `arms` (M, K, d)."""
        return self._predict(self._offer(arms))

    def interval(self, arms: ArrayLike, level: float = 0.9) -> Array:
        """Where they lie with the chance `level`, (M, K, 2)."""
        return self._interval(self._offer(arms), level)

    def probabilities(self, arms: ArrayLike, available: ArrayLike | None = None) -> Array:
        """The chance (M, K) that `choose` returns each of `arms` (M, K, d)."""
        arms = _some(self._offer(arms))
        return self.policy._chances(self.belief, arms, _mask(available, arms))

    def choose(self, arms: ArrayLike | Ball, available: ArrayLike | None = None) -> Any:
        """Each task's arm (M,) among `arms` (M, K, d), within `available` (M, K); or on a `Ball`, its vector (M, d)."""
        if isinstance(arms, Ball):
            return self._actions(arms)
        arms = self._offer(arms)
        if available is None:
            return best_of(self._score(arms), self.rng)
        return best_of(np.where(_mask(available, arms), self._score(arms), -np.inf), self.rng)

    def update(self, features: ArrayLike, rewards: ArrayLike) -> None:
        """Learn from one row for each task: `features` (M, d) and `rewards` (M,)."""
        X = self._read("features", features, self._n_tasks, self._dim)
        self.belief.update(X, checked_rewards(self.prior, "rewards", rewards, self._n_tasks))

    def unclipped_predictions(self, arms: Array) -> Array:
        """For the simulator: `predict`, in which arms beyond the end of a scale keep their order."""
        return self.belief.predict(self._offer(arms))

    def replay(self, features: Array, rewards: Array) -> None:
        """For the simulator: n rows of each task, (M, n, d) and (M, n)."""
        if self._n_tasks == 1:
            self.belief.observe_history(self._arms(features[0]), rewards[0])
            return
        for x, y in zip(features.swapaxes(0, 1), rewards.T, strict=True):
            self.belief.update(self._arms(x), y)


class Agent(_Core):
    """Plays one task.

    Arms are an array (K, d). If the prior has a schema they may also be a frame or a list of dicts in the user's
    own columns, or item ids, and one arm may be a row, a dict or an id.
    Bad input raises and leaves the agent as it was.
    """

    def __init__(self, policy: Rule[Any], prior: Prior, rng: Seed, profile: Any = None) -> None:
        super().__init__(policy, prior, 1, rng, profile)
        # A reward between these needs no other check. It can also be squared.
        self._lowest, self._highest = np.clip(self._bounds, -1e150, 1e150).tolist()

    @property
    def weights(self) -> Array:
        """The current estimate of w, (d,). Where rewards bend, that of the best straight line."""
        return self.belief.weights.reshape(-1)[: self._dim]

    def scores(self, arms: Any) -> Array:
        """The policy's score for each arm, (K,). A randomised policy draws afresh."""
        return self._score(self._read("arms", arms, "K", self._dim)[None]).reshape(-1)

    @overload
    def choose(self, arms: Ball) -> Array: ...  # type: ignore[overload-overlap]

    @overload
    def choose(self, arms: object) -> int: ...

    def choose(self, arms: object) -> int | Array:
        """The position of the arm to play; K may change from round to round. On a `Ball`, the vector (d,) to play."""
        if isinstance(arms, Ball):
            return self._actions(arms).reshape(-1)
        offer = _some(self._read("arms", arms, "K", self._dim)[None])
        return best_one(self.policy._scores(self.belief, offer, self.rng), self.rng)

    def predict(self, arms: Any) -> Array:
        """Each arm's expected reward (K,), with no bonus and no draw. For clicks, a probability."""
        return self._predict(self._read("arms", arms, "K", self._dim)[None]).reshape(-1)

    def interval(self, arms: Any, level: float = 0.9) -> Array:
        """Where each arm's expected reward lies with the chance `level`, (K, 2). Single rewards scatter more widely."""
        return self._interval(self._read("arms", arms, "K", self._dim)[None], level).reshape(-1, 2)

    def probabilities(self, arms: Any) -> Array:
        """The chance (K,) that `choose` returns each arm. It changes no later choice.

        It is exact, except for Thompson sampling: that is sampled, and is never zero for an arm that can win.
        """
        arms = _some(self._read("arms", arms, "K", self._dim)[None])
        return self.policy._chances(self.belief, arms, _mask(None, arms)).reshape(-1)

    def decide(self, arms: Any, floor: float = 0.05) -> tuple[int, float]:
        """The position of an arm to play, and its propensity: the exact chance that it had. Log both.

        With the chance `floor` the arm is uniform, so that any other policy can later be evaluated on the logs.
        """
        check_number("floor", floor, 0, 1)
        chances = self.probabilities(arms)
        chances = (1 - floor) * chances / chances.sum() + floor / len(chances)
        position = int(self.rng.choice(len(chances), p=chances))
        return position, min(float(chances[position]), 1.0)

    def rank(self, arms: Any, k: int) -> Indices:
        """The positions of the best k arms, or of all if there are fewer, exploring as `choose` does."""
        check_integer("k", k, 1)
        return top_of(self.scores(arms), k, self.rng)

    def recommend(self, k: int = 10, *, among: Any = None, exclude: Any = (), context: Any = None) -> list[Any]:
        """The ids of the best k items, best first.

        Parameters
        ----------
        among, exclude : ids
            The items on offer (default: all that the prior knows), and those to leave out, such as the seen ones.
        context : dict or row, optional
            The logs' columns that are not the item's. One that is missing counts as its average.
        """
        check_integer("k", k, 1)
        table = items_of(self.prior)
        catalogue = catalogue_arms(self.prior, context)
        exclude = id_list("exclude", exclude, table.name)
        if among is None:
            excluded = table.positions(exclude)
            if excluded.min(initial=0) < 0:
                tell(f"exclude has ids that the prior never saw, such as {id_key(exclude[excluded.argmin()])!r}")
            return list(table.ids[self.best_on(catalogue, k, excluded[excluded >= 0])].tolist())
        ids, features, items = offered(self.prior, catalogue, among, exclude)
        if not ids:
            return []
        return [ids[at] for at in top_of(self._score(self._arms(features, items)[None])[0], k, self.rng)]

    def best_on(self, catalogue: CatalogueArms, k: int, excluded: Indices) -> Indices:
        """`recommend`, in positions among the prior's items."""
        catalogue = catalogue.through(self.belief.bend)

        def scores(items: Indices) -> Array:
            return np.asarray(self._score(self._numbered(catalogue.features[items], items)[None])[0])

        few = self.policy._shortlist(self.belief, catalogue, k, excluded, scores)
        if few is not None:
            return few[top_of(scores(few), k, self.rng)]
        every = self._score(self._numbered(catalogue.features, np.arange(len(catalogue.features)))[None])[0]
        every[excluded] = -np.inf
        return top_of(every, k, self.rng)

    def update(self, features: Any, reward: Any = None) -> None:
        """Learn that an arm paid a reward, or that n arms paid n rewards, oldest first.

        If the prior is of logs of choices, items without rewards are those that the user chose by themselves. With
        rewards of 0 and 1, they were shown to the user.
        """
        if reward is None:
            self._learn_choices(features)
        elif isinstance(reward, float) or not np.ndim(reward):
            is_sound = isinstance(reward, float) and self._lowest <= float(reward) <= self._highest
            y = np.array([reward]) if is_sound else checked_rewards(self.prior, "reward", reward)[None]
            self.belief.update(self._read("features", features, self._dim)[None], y)
        elif len(reward) or len(features):
            X = self._read("features", features, "n", self._dim)
            self.belief.observe_history(X, checked_rewards(self.prior, "reward", reward, len(X)))

    def _learn_choices(self, items: Any) -> None:
        if self.prior.schema is None or not self.prior.schema.of_choices:
            raise ValueError("reward is missing; only a prior of logs without a reward, or with liked, can do without")
        rows = as_rows(items)
        if len(rows):
            self.belief.observe_choices(self._read("items", rows, "n", self._dim))

    def save(self, path: FilePath) -> None:
        """Write the agent and its generator's state as versioned JSON, atomically. See `load_agent`."""
        write_agent(path, self)
