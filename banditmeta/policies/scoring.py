"""What the built-in policies have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from banditmeta._support.checks import (
    Array,
    Indices,
    Mask,
    Seed,
)
from banditmeta._support.optional import shortcut
from banditmeta.inference.arms import Arms
from banditmeta.inference.belief import Belief
from banditmeta.inference.index import Horizon
from banditmeta.model.prior import Prior
from banditmeta.policies.agent import Agent
from banditmeta.policies.batch import BatchAgent
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.shortlist import Pairs, Scores
from banditmeta.policies.slates import Rankings

B = TypeVar("B", bound=Belief)


@dataclass(frozen=True)
class ScoringRule(ABC, Generic[B]):
    """A built-in policy: a belief and a way to score arms, written once for M tasks."""

    @abstractmethod
    def new_belief(self, prior: Prior, n_tasks: int) -> B: ...

    @abstractmethod
    def score_arms(self, belief: B, arms: Arms, rng: np.random.Generator) -> Array:
        """The scores (M, K). The highest is played, and ties are broken at random."""

    def score_available(self, belief: B, arms: Arms, available: Mask, rng: np.random.Generator) -> Array:
        """The same, with −∞ for an arm that is not available. This is right if no score depends on the other arms."""
        return np.where(available, self.score_arms(belief, arms, rng), -np.inf)

    def with_pending(self, belief: B, arms: Arms, *, is_compared: bool, where: Mask | bool = True) -> B:
        """The belief to score by, once each task has chosen an arm whose reward has not come; see `policies.lists`."""
        return belief

    def plan(self, belief: B, horizon: Horizon, rng: np.random.Generator) -> None:
        """Before any row: take note of the horizon, and draw whatever a task keeps for good."""
        return

    @abstractmethod
    def direction_on_ball(self, belief: B, rng: np.random.Generator) -> Array:
        """Vectors (M, d) whose directions are played."""

    @property
    def plays_ball(self) -> bool:
        """A subclass that changes how arms are chosen must say so itself."""
        return shortcut(self, "direction_on_ball", "score_arms", "start", "start_batch") is not None

    def rankings(self, belief: B, arms: Arms) -> Rankings:
        """The scores that it may draw. This is right for a rule that draws none."""
        return Rankings.certain(self.score_arms(belief, arms, np.random.default_rng(0)))

    def choice_probabilities(self, belief: B, arms: Arms, available: Mask) -> Array:
        """The chance that each arm is played, (M, K)."""
        return self.rankings(belief, arms).slot_chances(np.zeros(len(available), dtype=int), available)

    def shortlist(self, belief: B, catalogue: CatalogueArms, k: int, excluded: Pairs, scores: Scores) -> Indices | None:
        """Items among which each task's best k must be, if that can be told from the `scores` of a few."""
        return None

    def start(
        self,
        prior: Prior,
        *,
        rng: Seed = None,
        profile: Any = None,
        horizon: int | None = None,
        later_rounds: int | None = None,
    ) -> Agent:
        """An agent for one new task. `profile` has its fields by name; a missing one is integrated out.

        The `horizon` is the rounds that the task will play, if that is known. `later_rounds` are those of later tasks,
        if their prior will have learnt from this one's rows.
        """
        return Agent(self, prior, rng, profile, horizon, later_rounds)

    def start_batch(
        self,
        prior: Prior,
        n_tasks: int,
        *,
        rng: Seed = None,
        profiles: Any = None,
        horizon: int | None = None,
        later_rounds: int | None = None,
    ) -> BatchAgent:
        """An agent that plays `n_tasks` separate tasks together. `profiles` has a row for each."""
        return BatchAgent(self, prior, n_tasks, rng, profiles, horizon, later_rounds)
