"""Optimism within a confidence set."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from banditmeta._support.checks import Array, Indices, check_choice
from banditmeta.baselines.base import Baseline
from banditmeta.baselines.ridges import Ridges
from banditmeta.inference.conditioning import means_and_variances
from banditmeta.inference.products import outer
from banditmeta.policies import Setting


@dataclass(frozen=True, kw_only=True)
class OFUL(Baseline):
    """Each task alone (Abbasi-Yadkori, Pál and Szepesvári 2011).

    With V = λI + Σxxᵀ and the ridge estimate ŵ, it plays the highest xᵀŵ + scale·β·√(xᵀV⁻¹x), where
    β = σ√(log det V − d log λ + 2 log 1/δ) + √λ·S. It is told the `noise` σ, and a `norm` S that bounds ‖w‖.
    The `penalty` λ is by default σ²d/S². The guarantee needs `scale=1`; a smaller one usually plays better.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), OFUL())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="transfer", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    noise: Any = None
    norm: Any = None
    penalty: float | None = None
    delta: float = 0.05
    scale: float = 1.0

    grid: ClassVar[Any] = {"scale": [0.0, 0.03, 0.1, 0.3, 1.0, 2.0]}

    def scorer(self, setting: Setting, rng: np.random.Generator) -> "Ellipsoids":
        return Ellipsoids(self, setting)


@dataclass(frozen=True, kw_only=True)
class BiasedOFUL(OFUL):
    """OFUL whose ridge pulls toward a bias h from the finished tasks (Cella, Lazaric and Pontil 2020).

    The paper has two: the "average" of those tasks' estimates, and one "pooled" ridge fit of all their rows.
    Past logs count as finished tasks. It is also told `task_std`, how far each weight differs between tasks.
    Departures: S is the size of w − h, task_std·√(d + d/n) after n tasks, where the paper has a bound with
    constants; and the estimates in h use OFUL's first penalty, so that they are not pulled toward h themselves.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), BiasedOFUL())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="lifelong", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    task_std: Any = None
    bias: str = "average"

    refuses: ClassVar = dict.fromkeys(
        ("concurrent", "interleaved"), "it learns from finished tasks, and none finishes before the others"
    )
    grid: ClassVar = {**OFUL.grid, "bias": ["average", "pooled"]}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("bias", self.bias, self.grid["bias"])

    def scorer(self, setting: Setting, rng: np.random.Generator) -> "Ellipsoids":
        return _Biased(self, setting)


class Ellipsoids:
    """Each task's confidence set {w : ‖w − ŵ‖_V ≤ β}. A task takes the `bias` and `bound` of the time it begins."""

    separate = True

    def __init__(self, policy: OFUL, setting: Setting) -> None:
        T, d = setting.n_tasks, setting.dim
        self.policy = policy
        self.bias: Array = np.zeros(d)
        self.bound = policy.norm
        self.ridges = Ridges(T, d, 1, 1)
        self.begun = np.zeros(T, dtype=bool)
        self.log_det, self.offset = np.zeros((2, T))

    def penalty(self) -> float:
        return float(self.policy.penalty or self.policy.noise**2 * len(self.bias) / self.bound**2)

    def _begin(self, tasks: Indices) -> None:
        new = tasks[~self.begun[tasks]]
        if len(new):
            self.ridges.matrix[new] = np.column_stack([np.eye(len(self.bias)) / np.sqrt(self.penalty()), self.bias])
            self.begun[new], self.offset[new] = True, np.sqrt(self.penalty()) * self.bound

    def radius(self, tasks: Indices) -> Array:
        noise_part = self.policy.noise * np.sqrt(self.log_det[tasks] - 2 * np.log(self.policy.delta))
        return np.asarray(noise_part + self.offset[tasks])

    def estimates(self, tasks: Indices) -> Array:
        return self.ridges.matrix[tasks, :, -1]

    def scores(self, tasks: Indices, arms: Array) -> Array:
        self._begin(tasks)
        mean, variance = means_and_variances(self.ridges.of(tasks), arms)
        return np.asarray(mean + self.policy.scale * self.radius(tasks)[:, None] * np.sqrt(variance))

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self._begin(tasks)
        self.log_det[tasks] += np.log(self.ridges.update(tasks, features, rewards)[1])


class _Biased(Ellipsoids):
    def __init__(self, policy: BiasedOFUL, setting: Setting) -> None:
        super().__init__(policy, setting)
        T, d = setting.n_tasks, setting.dim
        self.task_std = policy.task_std
        self.pools = policy.bias == "pooled"
        self.separate = setting.protocol == "transfer"
        self.ridge = self.penalty() * np.eye(d)
        #: Each task's sum of x·[x y], and the finished tasks' total of that.
        self.moments = np.zeros((T * (not self.separate), d, d + 1))
        self.total = np.zeros((d, d + 1))
        self.finished = 0
        for X, y in setting.logs.by_task() if setting.logs is not None else ():
            self._count(X.T @ np.column_stack([X, y]))

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        super().update(tasks, features, rewards)
        if not self.separate:
            self.moments[tasks] += outer(features, np.column_stack([features, rewards]))

    def finish(self, tasks: Indices) -> None:
        for task in () if self.separate else tasks:
            self._count(self.moments[task])

    def _fit(self, moments: Array) -> Array:
        return np.linalg.solve(moments[:, :-1] + self.ridge, moments[:, -1])

    def _count(self, moments: Array) -> None:
        self.finished += 1
        self.total += moments
        self.bias = (
            self._fit(self.total) if self.pools else self.bias + (self._fit(moments) - self.bias) / self.finished
        )
        spread = self.task_std * np.sqrt(len(self.bias) * (1 + 1 / self.finished))
        self.bound = max(spread, 1e-3 * self.policy.norm)
