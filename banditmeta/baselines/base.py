"""What the published algorithms share: settings that may be told, and playing the highest score."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator, check_flag, check_integer, check_number
from banditmeta._support.linalg import for_each_task
from banditmeta._support.optional import Optional, declared
from banditmeta.baselines.briefing import facts, over_profiles
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.policies.interface import PopulationExtras
from banditmeta.policies.ties import best_of, top_of_each

#: The settings that a paper takes as known. One that is left at None is read from the prior.
FACTS = ("rank", "noise", "norm", "mean_std", "task_std")
WHOLE_NUMBERS = ("rank", "iterations", "batches", "explore", "explore_inside", "experts")
MAY_BE_ZERO = ("scale", "alpha", "alpha2", "mean_std", "task_std", "effect_std", "chance", "rate")
#: Each class checks these itself.
NOT_NUMBERS = ("bias", "task_cov")


@dataclass(frozen=True)
class Published(ABC):
    #: The protocols that make no sense for it, each with the reason; and the values that tuning tries.
    refuses: ClassVar[Mapping[str, str]] = {}
    grid: ClassVar[Mapping[str, list[Any]]] = {}

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name in NOT_NUMBERS or (value is None and (name in FACTS or field.default is None)):
                continue
            if isinstance(field.default, bool):
                check_flag(name, value)
            elif name in WHOLE_NUMBERS:
                check_integer(name, value, 1)
            else:
                check_number(
                    name, value, 0, 1 if name in ("delta", "chance") else np.inf, strict=name not in MAY_BE_ZERO
                )

    @property
    def asks(self) -> list[str]:
        """The facts that it takes from the prior."""
        return [name for name, value in vars(self).items() if name in FACTS and value is None]

    @property
    def gives_facts(self) -> bool:
        """Whether the user set one. It is then in their own units, so nothing is standardised."""
        return any(value is not None for name, value in vars(self).items() if name in FACTS)

    def known(self, prior: Prior, setting: Setting, units: dict[str, Any]) -> dict[str, Any]:
        """All that it could be told: in a briefing's `units`, or if that is empty in the prior's own."""
        briefed = {} if self.gives_facts and "forward" in prior.briefing else prior.briefing.get("facts", {})
        return {**facts(over_profiles(prior, setting.profiles)), **briefed}

    def told(self, prior: Prior, setting: Setting, units: dict[str, Any]) -> Self:
        """With every fact filled in."""
        reason = self.refuses.get(setting.protocol)
        if reason:
            raise ValueError(f"it cannot play the {setting.protocol} protocol: {reason}")
        known = self.known(prior, setting, units)
        if "rank" in self.asks and known["rank"] is None:
            raise ValueError("it needs the rank, and there is no prior to tell it; set rank")
        return replace(self, **{name: known[name] for name in self.asks})

    @abstractmethod
    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> Any: ...


class Scorer(Protocol):
    """An algorithm's state. `separate` tells that its tasks share nothing from here on, and may play in step."""

    separate: bool

    def scores(self, tasks: Indices, arms: Array) -> Array: ...

    def estimates(self, tasks: Indices) -> Array: ...

    def update(self, tasks: Indices, features: Array, rewards: Array) -> object: ...


@dataclass(frozen=True)
class Baseline(Published):
    """One that chooses among listed arms. A list has its highest scores."""

    feedbacks: ClassVar[tuple[str, ...]] = ("each", "cascade")

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "ScoringPopulation":
        units = {} if self.gives_facts else {key: fact for key, fact in prior.briefing.items() if key != "facts"}
        return ScoringPopulation(self.told(prior, setting, units), setting, rng, **units)

    @abstractmethod
    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        """Called with every fact filled in."""


class ScoringPopulation:
    """Plays a scorer on the features x·forward and the rewards (y − level)/unit, and breaks ties at random."""

    def __init__(
        self, policy: Baseline, setting: Setting, rng: Seed, forward: Any = None, level: float = 0, unit: float = 1
    ) -> None:
        self.forward = forward
        self.level = level
        self.unit = unit
        self.rng = as_generator(rng)
        logs = setting.logs
        if logs is not None and forward is not None:
            logs = logs.with_reward((logs.reward - level) / unit).with_features(logs.features @ forward, None)
        self.scorer = policy.scorer(replace(setting, logs=logs), self.rng)
        self.independent_groups = [np.arange(setting.n_tasks)] if self.scorer.separate else None
        self._takes = Optional(self.scorer.update)

    def choose(self, tasks: Indices, arms: Array, available: Mask | None = None) -> Indices:
        scores = self.scorer.scores(np.asarray(tasks), self._standard(arms))
        return best_of(scores if available is None else np.where(available, scores, -np.inf), self.rng)

    def choose_list(self, tasks: Indices, arms: Array, slots: int, available: Mask | None = None) -> Indices:
        scores = self.scorer.scores(np.asarray(tasks), self._standard(arms))
        return top_of_each(scores if available is None else np.where(available, scores, -np.inf), slots, self.rng)

    def update(self, tasks: Indices, features: Array, rewards: Array, slot: int = 0) -> None:
        rows = self._standard(features), (np.asarray(rewards) - self.level) / self.unit
        self._takes.call(self.scorer.update, np.asarray(tasks), *rows, slot=slot)

    def estimates(self, tasks: Indices) -> Array:
        """Of w, but for the rewards' level."""
        weights = self.scorer.estimates(np.asarray(tasks))
        return self.unit * (weights if self.forward is None else weights @ np.transpose(self.forward))

    def finish(self, tasks: Indices) -> None:
        finish = declared(PopulationExtras, self.scorer).finish
        if finish:
            finish(np.asarray(tasks))

    def _standard(self, x: Array) -> Array:
        return for_each_task(lambda arms: arms if self.forward is None else arms @ self.forward, np.asarray(x, float))
