"""Agents: a scoring rule and a belief, behind input checks, for one task or for many in step."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import isfinite
from typing import Any, Generic, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import (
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
from banditmeta._support.files import FilePath
from banditmeta.inference.arms import Arms, arms_for
from banditmeta.inference.ball import Ball, directions
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.inference.random_effects import ItemStatistics
from banditmeta.model.basis import BasisExpansion
from banditmeta.model.prior import Prior, items_of
from banditmeta.model.profiles import given_profiles
from banditmeta.policies.catalogue import CatalogueArms, catalogue_arms, id_list, known_positions, offered
from banditmeta.policies.questions import questions_for
from banditmeta.policies.requests import as_rows, checked_rewards, encoded_profiles, encoded_rows
from banditmeta.policies.saving import write_agent
from banditmeta.policies.shortlist import Pairs, Scores
from banditmeta.policies.slates import Rankings
from banditmeta.policies.ties import best_of, best_one, top_of, top_of_each


class Belief(Protocol):
    """What the agents of M tasks have learnt so far."""

    @property
    def expansion(self) -> BasisExpansion | None:
        """The map whose features it takes, if any."""

    @property
    def weights(self) -> Array:
        """The estimates of w, (M, d)."""

    def update(self, arms: Arms, rewards: Array) -> object:
        """Take in one row for each task."""

    def observe_history(self, arms: Arms, rewards: Array) -> object:
        """Take in n rows of each task."""

    def observe_implicit(self, arms: Arms) -> object:
        """For one task: take in n items that it chose by itself."""

    def predict(self, arms: Arms) -> Array:
        """The expected rewards (M, K)."""

    def interval(self, arms: Arms, level: float) -> Array:
        """Where those lie with the chance `level`, (M, K, 2)."""

    def item_statistics(self) -> list[ItemStatistics]:
        """What it remembers of single items, if it has random effects."""

    def personalise(self, profiles: Array) -> None:
        """Before any row, move each task's mean to that of its profile, (M, p)."""

    def state(self) -> dict[str, Array]:
        """The arrays that change, themselves and not copies: an agent is saved and restored through them."""


_FLOAT = np.dtype(float)
B = TypeVar("B", bound=Belief)


@dataclass(frozen=True)
class ScoringRule(ABC, Generic[B]):
    """A built-in policy: a belief and a way to score arms, written once for M tasks."""

    @abstractmethod
    def new_belief(self, prior: Prior, n_tasks: int) -> B: ...

    @abstractmethod
    def score_arms(self, belief: B, arms: Arms, rng: np.random.Generator) -> Array:
        """The scores (M, K). The highest is played, and ties are broken at random."""

    def draw_for_task(self, belief: B, rng: np.random.Generator) -> None:
        """Draw whatever a task keeps for good."""
        return

    def direction_on_ball(self, belief: B, rng: np.random.Generator) -> Array:
        """Vectors (M, d) whose directions are played. This is right for a greedy rule."""
        return belief.weights

    @property
    def plays_ball(self) -> bool:
        """A user's subclass may have changed how arms are chosen, so it must say so itself."""
        return is_built_in(self)

    def rankings(self, belief: B, arms: Arms) -> Rankings:
        """The scores that it may draw. This is right for a rule that draws none."""
        return Rankings.certain(self.score_arms(belief, arms, np.random.default_rng(0)))

    def choice_probabilities(self, belief: B, arms: Arms, available: Mask) -> Array:
        """The chance that each arm is played, (M, K)."""
        return self.rankings(belief, arms).slot_chances(np.zeros(len(available), dtype=int), available)

    def shortlist(self, belief: B, catalogue: CatalogueArms, k: int, excluded: Pairs, scores: Scores) -> Indices | None:
        """Items among which each task's best k must be, if that can be told from the `scores` of a few."""
        return None

    def start(self, prior: Prior, *, rng: Seed = None, profile: Any = None) -> "Agent":
        """An agent for one new task. `profile` has its fields by name; a missing one is integrated out."""
        return Agent(self, prior, rng, profile)

    def start_batch(self, prior: Prior, n_tasks: int, *, rng: Seed = None, profiles: Any = None) -> "BatchAgent":
        """An agent that plays `n_tasks` separate tasks in step. `profiles` has a row for each."""
        return BatchAgent(self, prior, n_tasks, rng, profiles)


class _Core:
    def __init__(self, policy: ScoringRule[Any], prior: Prior, n_tasks: int, rng: Seed, profiles: Any = None) -> None:
        if not isinstance(prior, Prior):
            raise ValueError(f"prior must be a Prior, such as a learner's fit(logs), not {type(prior).__name__}")
        check_integer("n_tasks", n_tasks, 1)
        self.policy = policy
        self.prior = prior
        self._dim = prior.dim
        self._n_tasks = n_tasks
        self._bounds = prior.model.likelihood.bounds
        self.rng = as_generator(rng)
        self.profiles = encoded_profiles(prior, profiles, n_tasks)
        model, filled = given_profiles(prior.model, self.profiles)
        self.belief: Belief = policy.new_belief(prior if model is prior.model else prior.with_model(model), n_tasks)
        policy.draw_for_task(self.belief, self.rng)
        if filled is not None:
            self.belief.personalise(filled)
        self._knows_items = bool(self.belief.item_statistics())
        self._takes_arms_as_they_are = isinstance(self, Agent) and not self._knows_items and not self.belief.expansion

    def _read(self, name: str, value: Any, *shape: int | str) -> Arms:
        """Arms in any form, as the belief takes them. One task's get the leading axis of tasks."""
        items = None
        if type(value) is not np.ndarray or value.ndim != len(shape) or value.dtype is not _FLOAT:
            value, items = encoded_rows(self.prior, value, name, one=len(shape) == 1)
        elif self._takes_arms_as_they_are and value.shape[-1] == self._dim and isfinite(np.vdot(value, value)):
            return Arms(value[None])
        features = as_array(name, value, *shape)
        return self._arms(features[None] if isinstance(self, Agent) else features, items)

    def _arms(self, features: Array, items: Indices | None = None) -> Arms:
        return arms_for(self.belief.expansion, self.prior.schema if self._knows_items else None, features, items)

    def _score(self, arms: Arms) -> Array:
        return self.policy.score_arms(self.belief, _some(arms), self.rng)

    def _actions(self, ball: Ball) -> Array:
        if self._knows_items:
            raise ValueError("a prior with item ids chooses among items, and not on a Ball")
        if ball.dim != self._dim:
            raise ValueError(f"the Ball has {ball.dim} features, and the prior {self._dim}")
        return directions(self.policy.direction_on_ball(self.belief, self.rng)[:, : self._dim], self.rng)

    def _predict(self, arms: Arms) -> Array:
        expected = self.belief.predict(arms) if arms.features.size else np.zeros(arms.features.shape[:2])
        return expected.clip(*self._bounds)  # A linear model, as `Greedy`'s always is, may leave them.

    def _interval(self, arms: Arms, level: float) -> Array:
        check_number("level", level, 0, 1, strict=True)
        if level == 1:
            raise ValueError("level must be below 1, such as 0.9")
        return self.belief.interval(arms, level) if arms.features.size else np.zeros((*arms.features.shape[:2], 2))

    def best_on(self, catalogue: CatalogueArms, k: int, excluded: Pairs) -> Indices:
        """Each task's best k positions among the prior's items, (M, ·). A list that has too few ends with −1."""
        catalogue = catalogue.through(self.belief.expansion)

        def scores(items: Indices) -> Array:
            return np.where(items < 0, -np.inf, self._score(catalogue.at(items)))

        few = self.policy.shortlist(self.belief, catalogue, k, excluded, scores)
        if few is not None:
            best = top_of_each(scores(few), k, self.rng)
            return np.where(best < 0, -1, np.take_along_axis(few, best, axis=1))
        every = self._score(catalogue.offered_to(self._n_tasks))
        every[excluded] = -np.inf
        return top_of_each(every, k, self.rng)


def _some(arms: Arms) -> Arms:
    if not arms.features.shape[1]:
        raise ValueError("arms is empty: there is nothing to choose from")
    return arms


def _mask(available: ArrayLike | None, arms: Arms) -> Mask:
    shape = arms.features.shape[:2]
    mask = np.ones(shape, dtype=bool) if available is None else np.asarray(available)
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(f"available must be booleans of shape {shape}")
    offered = mask.any(axis=1)
    if not offered.all():
        raise ValueError(f"available leaves task {offered.argmin()} with no arm")
    return mask


class BatchAgent(_Core):
    """Plays M tasks in step. The tasks share nothing but their prior."""

    @property
    def weights(self) -> Array:
        """The current estimates of w, (M, d). Under a basis expansion, those of its linear part."""
        return self.belief.weights[:, : self._dim]

    def _offer(self, arms: ArrayLike) -> Arms:
        return self._arms(as_array("arms", arms, self._n_tasks, "K", self._dim))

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
        offer = _some(self._offer(arms))
        return self.policy.choice_probabilities(self.belief, offer, _mask(available, offer))

    def choose(self, arms: ArrayLike | Ball, available: ArrayLike | None = None) -> Any:
        """Each task's arm (M,) among `arms` (M, K, d), within `available` (M, K); or on a `Ball`, its vector (M, d)."""
        if isinstance(arms, Ball):
            return self._actions(arms)
        offer = self._offer(arms)
        if available is None:
            return best_of(self._score(offer), self.rng)
        return best_of(np.where(_mask(available, offer), self._score(offer), -np.inf), self.rng)

    def update(self, features: ArrayLike, rewards: ArrayLike) -> None:
        """Learn from one row for each task: `features` (M, d) and `rewards` (M,)."""
        played = self._read("features", features, self._n_tasks, self._dim)
        self.belief.update(played, checked_rewards(self.prior, "rewards", rewards, self._n_tasks))

    def slot_probabilities(self, arms: Array, available: Mask | None, slots: Indices) -> Array:
        """For evaluation: `probabilities`, at each task's slot of a slate."""
        return self.policy.rankings(self.belief, self._offer(arms)).slot_chances(slots, available)

    def learn_implicit(self, features: Array, items: Indices | None = None) -> None:
        """n items that its one task chose by itself, (n, d), with their numbers if those are known."""
        self.belief.observe_implicit(self._arms(features, items))

    def predict_items(self, catalogue: CatalogueArms, positions: Indices) -> Array:
        """`predict`, by positions (M, K) among the prior's items."""
        return self._predict(catalogue.through(self.belief.expansion).at(positions))

    def unclipped_predictions(self, arms: Array) -> Array:
        """For the simulator: `predict`, in which arms beyond the end of a scale keep their order."""
        return self.belief.predict(self._offer(arms))

    def replay(self, features: Array, rewards: Array, items: Indices | None = None) -> None:
        """n rows of each task, (M, n, d) and (M, n), with their items' numbers if those are known."""
        self.belief.observe_history(self._arms(features, items), rewards)


class Agent(_Core):
    """Plays one task.

    Arms are an array (K, d). If the prior has a schema they may also be a frame or a list of dicts in the user's
    own columns, or item ids, and one arm may be a row, a dict or an id.
    Bad input raises and leaves the agent as it was.
    """

    def __init__(self, policy: ScoringRule[Any], prior: Prior, rng: Seed, profile: Any = None) -> None:
        super().__init__(policy, prior, 1, rng, profile)
        # A reward between these needs no other check. It can also be squared.
        self._lowest, self._highest = np.clip(self._bounds, -1e150, 1e150).tolist()

    @property
    def weights(self) -> Array:
        """The current estimate of w, (d,). Under a basis expansion, that of its linear part."""
        return self.belief.weights.reshape(-1)[: self._dim]

    def scores(self, arms: Any) -> Array:
        """The policy's score for each arm, (K,). A randomised policy draws afresh."""
        return self._score(self._read("arms", arms, "K", self._dim)).reshape(-1)

    @overload
    def choose(self, arms: Ball) -> Array: ...  # type: ignore[overload-overlap]

    @overload
    def choose(self, arms: object) -> int: ...

    def choose(self, arms: object) -> int | Array:
        """The position of the arm to play; K may change from round to round. On a `Ball`, the vector (d,) to play."""
        if isinstance(arms, Ball):
            return self._actions(arms).reshape(-1)
        offer = _some(self._read("arms", arms, "K", self._dim))
        return best_one(self.policy.score_arms(self.belief, offer, self.rng), self.rng)

    def predict(self, arms: Any) -> Array:
        """Each arm's expected reward (K,), with no bonus and no draw. For clicks, a probability."""
        return self._predict(self._read("arms", arms, "K", self._dim)).reshape(-1)

    def interval(self, arms: Any, level: float = 0.9) -> Array:
        """Where each arm's expected reward lies with the chance `level`, (K, 2). Single rewards scatter more widely."""
        return self._interval(self._read("arms", arms, "K", self._dim), level).reshape(-1, 2)

    def probabilities(self, arms: Any) -> Array:
        """The chance (K,) that `choose` returns each arm. It changes no later choice.

        It is exact, except for Thompson sampling: that is sampled, and is never zero for an arm that can win.
        """
        offer = _some(self._read("arms", arms, "K", self._dim))
        return self.policy.choice_probabilities(self.belief, offer, _mask(None, offer)).reshape(-1)

    @overload
    def decide(self, arms: Any, floor: float = ..., *, k: None = None) -> tuple[int, float]: ...

    @overload
    def decide(self, arms: Any, floor: float = ..., *, k: int) -> tuple[Indices, Array]: ...

    def decide(self, arms: Any, floor: float = 0.05, *, k: int | None = None) -> tuple[Any, Any]:
        """The position of an arm to play, and its propensity: the exact chance that it had. Log both.

        With `k`, the positions (k,) of a slate of distinct arms, and each slot's propensity. That is marginal: the
        chance that this slot has this arm, whatever the others have.

        With the chance `floor` the choice is uniform, so that any other policy can later be evaluated on the logs.
        """
        check_number("floor", floor, 0, 1)
        if k is not None:
            return self.policy.rankings(self.belief, self._enough(arms, k)).with_uniform(floor).slate(k, self.rng)
        chances = self.probabilities(arms)
        chances = (1 - floor) * chances / chances.sum() + floor / len(chances)
        position = int(self.rng.choice(len(chances), p=chances))
        return position, min(float(chances[position]), 1.0)

    def _enough(self, arms: Any, k: int) -> Arms:
        """Arms that can fill a slate of k."""
        check_integer("k", k, 1)
        features, items = encoded_rows(self.prior, arms, "arms", one=False)
        features = as_array("arms", features, "K", self._dim)
        if k > len(features):
            raise ValueError(f"k is {k}, and there are only {len(features)} arms; a slate repeats none")
        if items is not None and len(np.unique(items)) < len(items):
            raise ValueError("arms has an item twice, and a slate repeats none; offer each once")
        return self._arms(features[None], items)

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
            excluded = known_positions(table, exclude)
            (best,) = self.best_on(catalogue, k, (0 * excluded, excluded))
            return list(table.ids[best[best >= 0]].tolist())
        ids, features, items = offered(self.prior, catalogue, among, exclude)
        if not ids:
            return []
        return [ids[at] for at in top_of(self._score(self._arms(features[None], items))[0], k, self.rng)]

    def questions(self, k: int = 5, among: Any = None, *, exclude: Any = (), context: Any = None) -> list[Any]:
        """The ids of k items to ask the user about, so as to find their best items soon. The most telling is first.

        Give the answers to `update`. Items that the user has met are left out. The options are those of `recommend`.
        """
        check_integer("k", k, 1)
        table, belief = items_of(self.prior), self.belief
        if not isinstance(belief, Posterior | Mixture):
            raise ValueError(f"{type(self.policy).__name__} keeps no posterior; ask an agent of BayesGreedy or Hedged")
        catalogue = catalogue_arms(self.prior, context)
        exclude = id_list("exclude", exclude, table.name)
        met = belief.item_statistics()[0].met if self._knows_items else np.zeros(0, dtype=int)
        excluded = np.append(known_positions(table, exclude), met[(met >= 0) & (met < len(table.ids))])
        expanded = catalogue.through(belief.expansion)
        if among is None:
            chosen = list(table.ids[questions_for(belief, expanded, k, excluded, None)].tolist())
        else:
            ids, features, items = offered(self.prior, catalogue, among, exclude)
            new = np.flatnonzero(~np.isin(items, met))
            arms = self._arms(features[new], items[new])
            chosen = [ids[at] for at in new[questions_for(belief, expanded, k, excluded, arms)]] if len(new) else []
        if len(chosen) < k:
            tell(f"k is {k}, and only {len(chosen)} items are left to ask about")
        return chosen

    def update(self, features: Any, reward: Any = None) -> None:
        """Learn that an arm paid a reward, or that n arms paid n rewards, oldest first.

        If the prior is of implicit feedback, items without rewards are those that the user chose by themselves. With
        rewards of 0 and 1, they were shown to the user.
        """
        if reward is None:
            self._check_implicit()
            if len(rows := as_rows(features)):
                self.belief.observe_implicit(self._rows("items", rows))
        elif isinstance(reward, float) or not np.ndim(reward):
            is_sound = isinstance(reward, float) and self._lowest <= float(reward) <= self._highest
            y = np.array([reward]) if is_sound else checked_rewards(self.prior, "reward", reward)[None]
            self.belief.update(self._read("features", features, self._dim), y)
        elif len(reward) or len(features):
            arms = self._rows("features", features)
            self.belief.observe_history(
                arms[None], checked_rewards(self.prior, "reward", reward, len(arms.features))[None]
            )

    def _check_implicit(self) -> None:
        if self.prior.schema is None or not self.prior.schema.is_implicit:
            raise ValueError("reward is missing; only a prior of logs without a reward, or with liked, can do without")

    def _rows(self, name: str, rows: Any) -> Arms:
        features, items = encoded_rows(self.prior, rows, name, one=False)
        return self._arms(as_array(name, features, "n", self._dim), items)

    def save(self, path: FilePath) -> None:
        """Write the agent and its generator's state as versioned JSON, atomically. See `load_agent`."""
        write_agent(path, self)
