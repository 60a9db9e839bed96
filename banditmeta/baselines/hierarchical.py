"""Thompson sampling in the hierarchy m ~ N(0, mean_std²·I), w ~ N(m, task_std²·I), y ~ N(xᵀw, noise²).

The papers allow any known covariances. Here both are multiples of the identity.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from banditmeta._checks import Array, Indices
from banditmeta.baselines.base import Baseline, Scorer
from banditmeta.baselines.ridges import Ridges
from banditmeta.beliefs.products import rewards_under
from banditmeta.fitting.blocks import Blocks
from banditmeta.logs import TaskLogs
from banditmeta.policies import Setting

#: The features times one more than the profile's: m's precision holds the square of this.
MOST_SHARED = 3000
IN_TURN = {"concurrent": "each task starts from the finished ones, and none finishes before the others; use hier-ts"}


@dataclass(frozen=True)
class HierTS(Baseline):
    """Every round, draw m given all rows so far, then each acting task's w given m (Hong, Kveton, Zaheer and
    Ghavamzadeh 2022). A setting that is None is told. `scale` multiplies the draws' deviations; the papers have 1.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), HierTS(None, None, None))
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    mean_std: Any = 1.0
    task_std: Any = 0.1
    noise: Any = 0.5
    scale: float = 1.0

    grid: ClassVar = {"scale": [0.0, 0.25, 0.5, 1.0]}

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        hierarchy = Hierarchy(self, setting, by_profile=isinstance(self, MTTS))
        # With nobody else's rows to come, drawing m and then w is drawing w from its marginal posterior.
        return _FromTheStart(hierarchy, rng, draws_mean=False) if hierarchy.frozen else _EveryRound(hierarchy, rng)


@dataclass(frozen=True)
class MTTS(HierTS):
    """`HierTS` whose mean is linear in the task's profile (Wan, Ge and Song 2021). Without profiles, it is that.

    Departure: profiles are standardised, and a profile as a whole may move w as far as tasks differ, where the paper
    is given a prior for it.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), MTTS(None, None, None))
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """


@dataclass(frozen=True)
class AdaTS(HierTS):
    """Each task runs Thompson sampling from N(m̂, V + task_std²·I), where m's posterior is N(m̂, V) (Basu, Kveton,
    Zaheer and Szepesvári 2021). It has no forced exploration.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), AdaTS(None, None, None))
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="lifelong", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    refuses: ClassVar = IN_TURN

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        return _FromTheStart(Hierarchy(self, setting), rng, draws_mean=False)


@dataclass(frozen=True)
class MetaTS(HierTS):
    """Each task draws m once from its posterior, and runs Thompson sampling from N(m, task_std²·I) (Kveton et al.
    2021). It has no forced exploration.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), MetaTS(None, None, None))
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="lifelong", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    refuses: ClassVar = IN_TURN

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        return _FromTheStart(Hierarchy(self, setting), rng, draws_mean=True)


class Hierarchy:
    """The joint posterior: m's `precision` and `pull` (precision times mean), and each task's w given m.

    Given m and its own rows, w has the mean G·m + c and the covariance task_std²·G, where `own` holds [√G c/task_std].
    So one more row is one observation of m: y − xᵀc = (Gx)ᵀm, with the variance of that prediction.
    With profiles, m is a matrix (1 + p, d), and a task's mean is its `traits` times that.
    """

    def __init__(self, policy: HierTS, setting: Setting, *, by_profile: bool = False) -> None:
        self.policy = policy
        self.dim = setting.dim
        self.frozen = setting.protocol == "transfer"
        self.std = max(policy.task_std, 1e-6 * policy.noise)
        logs = setting.logs
        self.own = Ridges(setting.n_tasks, self.dim, 1, policy.noise / self.std)
        profiles = setting.profiles if by_profile and setting.profiles is not None else np.zeros((setting.n_tasks, 0))
        self.centre = profiles.mean(axis=0)
        self.spread = np.where(profiles.std(axis=0) > 0, profiles.std(axis=0), 1)
        self.traits = self._traits(profiles)
        p = profiles.shape[1]
        if self.dim * (1 + p) > MOST_SHARED:
            raise ValueError(
                f"the features times the profile's give {self.dim * (1 + p):,}; the limit is {MOST_SHARED:,}"
            )
        stds = np.repeat([max(policy.mean_std, 1e-3 * self.std), *[self.std / np.sqrt(p or 1)] * p], self.dim)
        self.precision = np.diag(stds**-2.0)
        self.pull = np.zeros(len(stds))
        if logs is not None:
            self._read(logs)

    def _traits(self, profiles: Array) -> Array:
        return np.column_stack([np.ones(len(profiles)), (profiles - self.centre) / self.spread])

    def _read(self, logs: TaskLogs) -> None:
        """Rotated so that they are orthogonal, a task's rows are independent given m."""
        known = logs.profiles if logs.profiles is not None and len(self.centre) else self.centre
        traits = self._traits(np.broadcast_to(known, (logs.n_tasks, len(self.centre))))
        for tasks, X, y in Blocks.stack(logs, orthogonal=True):
            variance = self.policy.noise**2 + self.std**2 * np.vecdot(X, X)
            self._observe(
                np.repeat(traits[tasks], y.shape[1], axis=0), X.reshape(y.size, -1), y.ravel(), variance.ravel()
            )

    def _observe(self, traits: Array, h: Array, target: Array, variance: Array) -> None:
        design = (traits[:, :, None] * h[:, None, :]).reshape(len(h), -1) / np.sqrt(variance)[:, None]
        self.precision += design.T @ design
        self.pull += target / np.sqrt(variance) @ design

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        root = self.own.of(tasks)[..., :-1]
        h = np.matvec(root, np.vecmat(features, root))
        error, variance = self.own.update(tasks, features, rewards / self.std)
        self._observe(self.traits[tasks], h, error * self.std, variance * self.std**2)

    def shared(self) -> tuple[Array, Array]:
        """m's posterior mean, and the Cholesky factor of its precision."""
        root = np.linalg.cholesky(self.precision)
        return cho_solve((root, True), self.pull, check_finite=False), root

    def draw_means(self, tasks: Indices, rng: np.random.Generator, draws: int) -> Array:
        """Each task's mean (m, d), under one draw of m for all, or one for each."""
        mean, root = self.shared()
        noise = solve_triangular(root.T, rng.standard_normal((len(mean), draws)), check_finite=False).T
        drawn = (mean + self.policy.scale * noise).reshape(draws, -1, self.dim)
        return np.asarray(np.vecmat(self.traits[tasks], drawn))

    def given(self, tasks: Indices, means: Array, normals: Array) -> Array:
        """Each task's w, from its mean and from standard normal draws. Zeros give the conditional mean."""
        own = self.own.of(tasks)
        root = own[..., :-1]
        return np.asarray(self.std * own[..., -1] + np.matvec(root, np.vecmat(means, root) + self.std * normals))


class _EveryRound:
    separate = False

    def __init__(self, hierarchy: Hierarchy, rng: np.random.Generator) -> None:
        self.hierarchy = hierarchy
        self.rng = rng

    def scores(self, tasks: Indices, arms: Array) -> Array:
        means = self.hierarchy.draw_means(tasks, self.rng, 1)
        normals = self.hierarchy.policy.scale * self.rng.standard_normal(means.shape)
        return rewards_under(self.hierarchy.given(tasks, means, normals), arms)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.hierarchy.update(tasks, features, rewards)


class _FromTheStart:
    """Plain Thompson sampling, from the prior that the hierarchy gives a task when it begins."""

    def __init__(self, hierarchy: Hierarchy, rng: np.random.Generator, *, draws_mean: bool) -> None:
        self.hierarchy = hierarchy
        self.rng = rng
        self.draws_mean = draws_mean
        self.separate = hierarchy.frozen
        self.begun = np.zeros(len(hierarchy.traits), dtype=bool)
        self.ridges = Ridges(len(self.begun), hierarchy.dim, hierarchy.std, hierarchy.policy.noise)

    def _begin(self, tasks: Indices) -> None:
        new = tasks[~self.begun[tasks]]
        if not len(new):
            return
        h = self.hierarchy
        d = self.hierarchy.dim
        self.begun[new] = True
        if self.draws_mean:
            self.ridges.matrix[new, :, -1] = h.draw_means(new, self.rng, len(new))
            return
        (mean, root) = h.shared()
        traits = h.traits[new]
        q = h.traits.shape[1]
        V = cho_solve((root, True), np.eye(len(mean))).reshape(q, d, q, d)
        spread = np.tensordot(traits[:, :, None] * traits[:, None, :], V, ([1, 2], [0, 2])) + h.std**2 * np.eye(d)
        self.ridges.matrix[new] = np.dstack([np.linalg.cholesky(spread), traits @ mean.reshape(q, d)])

    def scores(self, tasks: Indices, arms: Array) -> Array:
        self._begin(tasks)
        normals = self.hierarchy.policy.scale * self.rng.standard_normal((len(tasks), self.hierarchy.dim))
        return rewards_under(np.matvec(self.ridges.of(tasks), np.column_stack([normals, np.ones(len(tasks))])), arms)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self._begin(tasks)
        self.ridges.update(tasks, features, rewards)
        if not self.separate:
            self.hierarchy.update(tasks, features, rewards)
