"""What the published algorithms share: being told what their papers assume, and playing the highest score."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Protocol

import numpy as np

from banditmeta._checks import Array, Indices, Mask, Seed, as_generator, check_integer, check_number
from banditmeta._optional import declared
from banditmeta._stacks import for_each_task
from banditmeta.features.learning import learn_features
from banditmeta.fitting.units import Units, feature_moment
from banditmeta.learners import EmpiricalBayes
from banditmeta.logs import TaskLogs
from banditmeta.policies import Setting
from banditmeta.policies.interface import AgentExtras
from banditmeta.policies.ties import best_of
from banditmeta.prior import Prior

#: The settings that a paper takes as known. One that is left at None is read from the prior.
FACTS = ("rank", "noise", "norm", "mean_std", "task_std")


@dataclass(frozen=True)
class Briefing:
    """The learner of the named published methods: the true prior where it is known, and else a fit of the past logs.

    The papers assume centred rewards, and features of one scale. So a fit also tells how to make them so. Its prior's
    `briefing` has the map `forward` for the features, the rewards' `level` and `unit`, and the `facts` in those units.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> Briefing().fit(logs).briefing["facts"]["rank"]
    2
    """

    def fit(self, logs: TaskLogs) -> Prior:
        logs = learn_features(logs)
        units = Units.standardised(logs)
        standard = logs.with_reward(units.reward).with_features(logs.features @ units.forward, None)
        found = EmpiricalBayes().fit(standard)
        # Weights may be huge along a direction in which the features hardly vary. Only their effect on rewards counts.
        values, vectors = np.linalg.eigh(feature_moment(standard))
        root = (vectors * np.sqrt(values.clip(0) / (values.mean() or 1))).T
        felt = Prior(root @ found.mean, root @ found.factor, found.noise, rank=found.rank)
        known = facts(felt) | {"rank": facts(found)["rank"]}
        told = {"forward": units.forward, "level": units.offset, "unit": units.reward_scale, "facts": known}
        return replace(units.prior(found.factor, found.noise, mean=found.mean, rank=found.rank), briefing=told)


def facts(prior: Prior) -> dict[str, float]:
    """`norm` bounds ‖w‖ for 19 tasks in 20. A shared mean outside the subspace adds one to the rank."""
    mean = prior.mean
    variances = np.linalg.eigvalsh(prior.covariance).clip(0)
    outside = np.linalg.norm(mean - prior.basis @ (prior.basis.T @ mean)) > 0.1 * np.sqrt(variances.sum())
    return {
        "rank": max(prior.rank + int(outside), 1),
        "noise": prior.noise,
        "norm": float(np.sqrt(mean @ mean + variances.sum()) + 2.5 * np.sqrt(variances[-1])) or prior.noise,
        "mean_std": float(np.sqrt(np.mean(mean**2))),
        "task_std": float(np.sqrt(variances.mean())),
    }


class Scorer(Protocol):
    """An algorithm's state. `separate` tells that its tasks share nothing from here on, and may play in step."""

    separate: bool

    def scores(self, tasks: Indices, arms: Array) -> Array: ...

    def update(self, tasks: Indices, features: Array, rewards: Array) -> object: ...


@dataclass(frozen=True)
class Baseline(ABC):
    #: The protocols that make no sense for it, each with the reason; and the values that tuning tries.
    refuses: ClassVar[Mapping[str, str]] = {}
    grid: ClassVar[Mapping[str, list[float]]] = {}

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("rank", "iterations"):
                check_integer(name, value, 1, optional=name == "rank")
            elif value is not None or name not in (*FACTS, "penalty"):
                high = 1 if name == "delta" else np.inf
                may_be_zero = name in ("scale", "alpha", "mean_std", "task_std")
                check_number(name, value, 0, high, strict=not may_be_zero)

    @property
    def asks(self) -> list[str]:
        """The facts that it takes from the prior."""
        return [field.name for field in fields(self) if field.name in FACTS and getattr(self, field.name) is None]

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "ScoringPopulation":
        reason = self.refuses.get(setting.protocol)
        if reason:
            raise ValueError(f"it cannot play the {setting.protocol} protocol: {reason}")
        briefing = dict(prior.briefing)
        known = facts(prior) | briefing.pop("facts", {})
        if briefing and len(self.asks) < sum(field.name in FACTS for field in fields(self)):
            briefing = {}  # Some fact was given in the user's own units, so nothing is standardised.
            known = facts(prior)
        if "rank" in self.asks and known["rank"] is None:
            raise ValueError("it needs the rank, and there is no prior to tell it; set rank")
        return ScoringPopulation(replace(self, **{name: known[name] for name in self.asks}), setting, rng, **briefing)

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
        self.separate = self.scorer.separate

    def choose(self, tasks: Indices, arms: Array, available: Mask | None = None) -> Indices:
        scores = self.scorer.scores(np.asarray(tasks), self._standard(arms))
        return best_of(scores if available is None else np.where(available, scores, -np.inf), self.rng)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.scorer.update(np.asarray(tasks), self._standard(features), (np.asarray(rewards) - self.level) / self.unit)

    def finish(self, tasks: Indices) -> None:
        finish = declared(AgentExtras, self.scorer).finish
        if finish:
            finish(np.asarray(tasks))

    def _standard(self, x: Array) -> Array:
        return for_each_task(lambda own: own if self.forward is None else own @ self.forward, np.asarray(x, float))
