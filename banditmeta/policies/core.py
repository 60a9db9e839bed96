"""What both kinds of agent are made of: a scoring rule and a belief, behind input checks."""

from itertools import product
from math import isfinite
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import (
    FLOAT,
    Array,
    Indices,
    Mask,
    Seed,
    as_array,
    as_generator,
    check_integer,
    check_limit,
    check_number,
    check_size,
)
from banditmeta.data.slates import CHOICE, EACH, MOST_ARMS
from banditmeta.inference.arms import Arms, arms_for
from banditmeta.inference.ball import Ball, directions
from banditmeta.inference.belief import Belief
from banditmeta.inference.choices import Chances
from banditmeta.inference.index import Horizon
from banditmeta.inference.subsets import changed
from banditmeta.model.likelihoods import Choice
from banditmeta.model.prior import Prior, items_of
from banditmeta.model.profiles import given_profiles
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.lists import filled_lists
from banditmeta.policies.requests import encoded_profiles, encoded_rows
from banditmeta.policies.shortlist import Pairs
from banditmeta.policies.ties import top_of_each

if TYPE_CHECKING:
    from banditmeta.policies.scoring import ScoringRule


class AgentCore:
    #: Whether arms come with a leading axis of tasks.
    _is_batch = True
    _is_read_only = _is_of_choices = _has_none = False

    def __init__(
        self,
        policy: "ScoringRule[Any]",
        prior: Prior,
        n_tasks: int,
        rng: Seed,
        profiles: Any,
        horizon: int | None,
        later_rounds: int | None,
    ) -> None:
        if not isinstance(prior, Prior):
            raise ValueError(f"prior must be a Prior, such as a learner's fit(logs), not {type(prior).__name__}")
        check_integer("n_tasks", n_tasks, 1)
        check_size([("n_tasks", n_tasks), ("features", prior.dim)])
        check_integer("horizon", horizon, 1, optional=True)
        check_integer("later_rounds", later_rounds, optional=True)
        self.horizon = horizon and int(horizon)
        self.later_rounds = later_rounds and int(later_rounds)
        self.policy = policy
        self.prior = prior
        self._dim = prior.dim
        self._n_tasks = n_tasks
        self._bounds = prior.model.likelihood.bounds
        likelihood = prior.model.likelihood
        self._is_of_choices = isinstance(likelihood, Choice)
        self._has_none = isinstance(likelihood, Choice) and likelihood.may_take_none
        self.rng = as_generator(rng)
        self.profiles = encoded_profiles(prior, profiles, n_tasks)
        model, filled = given_profiles(prior.model, self.profiles)
        self.belief: Belief = policy.new_belief(prior if model is prior.model else prior.with_model(model), n_tasks)
        usual = prior.seen.rows / prior.seen.tasks if prior.seen else Horizon().usual
        policy.plan(self.belief, Horizon(float(horizon or 0), usual, float(later_rounds or 0)), self.rng)
        if filled is not None:
            self.belief.personalise(filled)
        self._knows_items = bool(self.belief.item_statistics())
        self._takes_arms_as_they_are = not self._is_batch and not self._knows_items and not self.belief.expansion

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._is_read_only = not all(array.flags.writeable for array in self.belief.state().values())

    def _check_learns(self, *, from_choice: bool = False) -> None:
        if self._is_of_choices and not self._has_none and not from_choice:
            raise ValueError(
                "under this prior one arm of each slate is taken, so an arm has no reward of its own; "
                'use update_choice(arms, position), or in a study feedback="choice"'
            )
        if self._is_read_only:
            raise ValueError(
                "this agent's arrays are read-only, as when joblib maps them into memory, so it cannot learn; "
                "use copy.deepcopy(agent), or load it without mmap_mode"
            )

    def _read(self, name: str, value: Any, *shape: int | str, items: Any = None) -> Arms:
        """Arms in any form, with any ids of theirs, as the belief takes them. One task's get the axis of tasks."""
        numbers = None
        if type(value) is not np.ndarray or value.ndim != len(shape) or value.dtype is not FLOAT:
            value, numbers = encoded_rows(self.prior, value, name, one=len(shape) == 1)
        elif self._takes_arms_as_they_are and value.shape[-1] == self._dim and isfinite(np.vdot(value, value)):
            return Arms(value[None])
        features = as_array(name, value, *shape)
        if items is not None and self._knows_items:
            numbers = self._numbers(items, features.shape[:-1])
        return self._arms(features if self._is_batch else features[None], numbers)

    def _numbers(self, items: Any, shape: tuple[int, ...]) -> Indices:
        ids = items if isinstance(items, np.ndarray) else np.array(items, dtype=object)
        if ids.shape != shape:
            raise ValueError(f"there must be an item id for each arm, of shape {shape}, not {ids.shape}")
        return items_of(self.prior).numbers_of(ids)

    def _arms(self, features: Array, numbers: Indices | None = None) -> Arms:
        return arms_for(self.belief.expansion, self.prior.schema if self._knows_items else None, features, numbers)

    def _score(self, arms: Arms) -> Array:
        return self.policy.score_arms(self.belief, nonempty(arms), self.rng)

    def _actions(self, ball: Ball) -> Array:
        if self._knows_items:
            raise ValueError("a prior with item ids chooses among items, and not on a Ball")
        if ball.dim != self._dim:
            raise ValueError(f"the Ball has {ball.dim} features, and the prior {self._dim}")
        return directions(self.policy.direction_on_ball(self.belief, self.rng)[:, : self._dim], self.rng)

    def _expecting(self, pending: Any, items: Any, feedback: str | None = None) -> Self:
        """An agent that also counts on what some choices will tell: (M, p, d) or lists (M, p, slots, d), or NaN."""
        rows = np.asarray(pending, dtype=float)
        if rows.ndim - self._is_batch not in (2, 3) or rows.shape[-1] != self._dim:
            raise ValueError(f"pending must have a row of {self._dim} features for each choice, or a list of such rows")
        slots = rows.shape[-2] if rows.ndim - self._is_batch == 3 else 1
        rows = rows.reshape(self._n_tasks, rows.size // (self._n_tasks * slots * self._dim), slots, self._dim)
        is_real, compares = ~np.isnan(rows).any(axis=(2, 3)), feedback == CHOICE
        ids = None if items is None or not self._knows_items else np.reshape(np.array(items, object), rows.shape[:3])
        # A task with fewer choices has its first again, and it counts for nothing.
        places = np.arange(self._n_tasks)[:, None], np.arange(rows.shape[1]) * is_real
        arms = self._arms(np.nan_to_num(rows[places]), None if ids is None else self._numbers(ids[places], ids.shape))
        belief = self.belief
        for at, slot in product(range(rows.shape[1]), range(compares, slots)):
            arm = Arms(arms.features[:, at, slot] - compares * arms.features[:, at, 0], arms[:, at, slot].items)
            belief = self.policy.with_pending(belief, arm, is_compared=compares, where=is_real[:, at])
        return changed(self, belief=belief)

    def _lists(self, arms: Arms, available: ArrayLike | None, slots: int, feedback: str | None) -> Indices:
        feedback = (CHOICE if self._is_of_choices else EACH) if feedback is None else feedback
        mask = availability(available, nonempty(arms))
        return filled_lists(self.policy, self.belief, arms, mask, slots, feedback, self.rng)

    def _learn_choices(self, arms: Arms, positions: Indices) -> None:
        """A position of −1 is none of the arms."""
        self._check_learns(from_choice=True)
        check_limit("the arms of a choice", size := nonempty(arms).features.shape[1], MOST_ARMS)
        if positions.min() < 0 and self._is_of_choices and not self._has_none and self.prior.seen:
            raise ValueError(
                "in this prior's logs an arm of every slate was taken, so it cannot tell what none is worth"
            )
        taken = 1.0 * (positions[:, None] == np.arange(size))
        self.belief.observe_choice(arms, taken, has_none=self._has_none or bool(positions.max() < 0))

    def _predict(self, arms: Arms) -> Array:
        if self._is_of_choices and arms.features.size:
            return Chances.of(self.belief, arms, has_none=self._has_none).mean
        expected = self.belief.predict(arms) if arms.features.size else np.zeros(arms.features.shape[:2])
        return expected.clip(*self._bounds)  # A linear model, as `Greedy`'s always is, may leave them.

    def _interval(self, arms: Arms, level: float) -> Array:
        check_number("level", level, 0, 1, strict=True)
        if level == 1:
            raise ValueError("level must be below 1, such as 0.9")
        if self._is_of_choices and arms.features.size:
            return Chances.of(self.belief, arms, has_none=self._has_none).interval(level)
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


def nonempty(arms: Arms) -> Arms:
    if not arms.features.shape[1]:
        raise ValueError("arms is empty: there is nothing to choose from")
    return arms


def availability(available: ArrayLike | None, arms: Arms) -> Mask:
    shape = arms.features.shape[:2]
    mask = np.ones(shape, dtype=bool) if available is None else np.asarray(available)
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(f"available must be booleans of shape {shape}")
    offered = mask.any(axis=1)
    if not offered.all():
        raise ValueError(f"available leaves task {offered.argmin()} with no arm")
    return mask
