"""For duels: each task alone, with a logistic regression on the differences of the arms that it compared."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator
from banditmeta.baselines.base import Published
from banditmeta.baselines.logistic import Regressions
from banditmeta.baselines.ridges import Ridges
from banditmeta.inference.conditioning import means_and_variances
from banditmeta.inference.products import rewards_under
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.policies.ties import best_of


@dataclass(frozen=True, kw_only=True)
class CoLSTIM(Published):
    """Play a perturbed greedy arm against its toughest rival (Bengs, Saha and Hüllermeier 2022), from memory.

    Let ŵ be the logistic fit, M = penalty·I + Σ zzᵀ over the duels' differences z, and c = scale·√(d·log T). Then

        first = argmax xᵀŵ + ε·‖x‖        second = argmax (x − first)ᵀŵ + c·‖x − first‖

    in the norm of M⁻¹. Each ε is a Gumbel draw that is cut off at ±c. With the chance min(1, d·log(dT)/√t) each arm has
    its own, and otherwise all share one. It is told nothing, and takes the features as they are. Departures: the
    `penalty` stands for the paper's first rounds of random play, and the second arm is never the first.

    Examples
    --------
    >>> world, method = bm.Gaussian(dim=5, rank=2, signal=3, new_tasks=20), bm.Method("mine", None, CoLSTIM())
    >>> results = bm.compare(world, ["random", method], slots=2, feedback="choice", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    scale: float = 0.1
    penalty: float = 1.0

    grid: ClassVar = {"scale": [0.0, 0.03, 0.1, 0.3, 1.0], "penalty": [0.1, 1.0, 10.0, 100.0]}
    feedbacks: ClassVar = ("choice",)
    most_slots: ClassVar = 2

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> "_Duels":
        return _Duels(self, setting, as_generator(rng))


class _Duels:
    def __init__(self, policy: CoLSTIM, setting: Setting, rng: np.random.Generator) -> None:
        T, n, d = setting.n_tasks, setting.rounds, setting.dim
        self.rng = rng
        self.fits = Regressions(setting, policy.penalty)
        self.designs = Ridges(T, d, policy.penalty**-0.5, 1.0)
        self.width = policy.scale * np.sqrt(d * np.log(n))
        self.uncoupled = d * np.log(d * n)
        self.independent_groups = [np.arange(T)]

    def _norms(self, tasks: Indices, arms: Array) -> Array:
        return np.sqrt(means_and_variances(self.designs.of(tasks), arms)[1])

    def choose(self, tasks: Indices, arms: Array, available: Mask | None = None) -> Indices:
        """The first arm."""
        draws = self.rng.gumbel(size=arms.shape[:2]).clip(-self.width, self.width)
        has_own = self.rng.random(len(tasks)) * np.sqrt(self.fits.counts[tasks] + 1) < self.uncoupled
        draws = np.where(has_own[:, None], draws, draws[:, :1])
        scores = rewards_under(self.estimates(tasks), arms) + draws * self._norms(tasks, arms)
        return best_of(scores if available is None else np.where(available, scores, -np.inf), self.rng)

    def choose_list(self, tasks: Indices, arms: Array, slots: int, available: Mask | None = None) -> Indices:
        first = self.choose(tasks, arms, available)
        differences = arms - arms[np.arange(len(tasks)), first, None]
        scores = rewards_under(self.estimates(tasks), differences) + self.width * self._norms(tasks, differences)
        is_rival = (np.arange(arms.shape[1]) != first[:, None]) & (True if available is None else available)
        return np.column_stack([first, best_of(np.where(is_rival, scores, -np.inf), self.rng)])

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        """Learn whether the first arms won, by their differences from the second."""
        self.fits.update(tasks, features, rewards)
        self.designs.update(tasks, features, rewards)

    def update_choice(self, tasks: Indices, arms: Array, positions: Indices) -> None:
        self.update(tasks, arms[:, 0] - arms[:, 1], 1.0 - positions)

    def estimates(self, tasks: Indices) -> Array:
        return self.fits.estimates(tasks)
