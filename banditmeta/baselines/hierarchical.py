"""Thompson sampling in the hierarchy m ~ N(0, mean_std²·I), w ~ N(m, Σ), y ~ N(xᵀw, noise²).

Σ is `task_cov`, or task_std²·I. If both are None, the whole of Σ is told, as the papers allow.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import cho_solve

from banditmeta._support.checks import Array, Indices, as_covariance
from banditmeta.baselines.base import Baseline, Scorer
from banditmeta.baselines.briefing import covariance_facts
from banditmeta.baselines.hierarchy import Hierarchy, root_of
from banditmeta.baselines.ridges import Ridges
from banditmeta.inference.products import rewards_under
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting

IN_TURN = dict.fromkeys(
    ("concurrent", "interleaved"),
    "each task starts from the finished ones, and none finishes before the others; use hier-ts",
)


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
    task_cov: Any = field(default=None, kw_only=True)

    grid: ClassVar = {"scale": [0.0, 0.25, 0.5, 0.75, 1.0, 1.5]}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.task_cov is not None:  # As tuples, so that the settings stay frozen and comparable.
            object.__setattr__(self, "task_cov", tuple(map(tuple, as_covariance("task_cov", self.task_cov).tolist())))

    @property
    def asks(self) -> list[str]:
        asks = ["task_cov" if name == "task_std" else name for name in super().asks]
        return [name for name in asks if getattr(self, name) is None]

    @property
    def gives_facts(self) -> bool:
        return super().gives_facts or self.task_cov is not None

    def known(self, prior: Prior, setting: Setting, units: dict[str, Any]) -> dict[str, Any]:
        told = covariance_facts(prior, setting.profiles, units, given=isinstance(self, MTTS))
        return super().known(prior, setting, units) | told

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        hierarchy = Hierarchy(self, setting, by_profile=isinstance(self, MTTS))
        # With nobody else's rows to come, drawing m and then w is drawing w from its marginal posterior.
        return _FromTheStart(hierarchy, rng, draws_mean=False) if hierarchy.frozen else _EveryRound(hierarchy, rng)


@dataclass(frozen=True)
class MTTS(HierTS):
    """`HierTS` whose mean is linear in the task's profile (Wan, Ge and Song 2021). Without profiles, it is that.

    Each standardised field of the profile moves each weight by N(0, effect_std²). That is told along with `task_cov`.
    If it is neither told nor given, a profile as a whole may move w as far as tasks differ.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), MTTS(None, None, None))
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    effect_std: float | None = field(default=None, kw_only=True)

    @property
    def asks(self) -> list[str]:
        asks = super().asks
        return asks + ["effect_std"] * ("task_cov" in asks and self.effect_std is None)


@dataclass(frozen=True)
class AdaTS(HierTS):
    """Each task runs Thompson sampling from N(m̂, V + Σ), where m's posterior is N(m̂, V) (Basu, Kveton,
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
    """Each task draws m once from its posterior, and runs Thompson sampling from N(m, Σ) (Kveton et al.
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


class _EveryRound:
    separate = False

    def __init__(self, hierarchy: Hierarchy, rng: np.random.Generator) -> None:
        self.hierarchy = hierarchy
        self.rng = rng

    def scores(self, tasks: Indices, arms: Array) -> Array:
        means = self.hierarchy.draw_means(tasks, self.rng, 1)
        normals = self.hierarchy.policy.scale * self.rng.standard_normal(means.shape)
        return rewards_under(self.hierarchy.given(tasks, means, normals), arms)

    def estimates(self, tasks: Indices) -> Array:
        h = self.hierarchy
        means = h.traits[tasks] @ h.shared()[0].reshape(-1, h.dim)
        return h.given(tasks, means, np.zeros_like(means))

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
        self.ridges = Ridges(len(self.begun), hierarchy.dim, hierarchy.root, hierarchy.policy.noise)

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
        spread = np.tensordot(traits[:, :, None] * traits[:, None, :], V, ([1, 2], [0, 2])) + h.root @ h.root.T
        self.ridges.matrix[new] = np.dstack([root_of(spread), traits @ mean.reshape(q, d)])

    def estimates(self, tasks: Indices) -> Array:
        return self.ridges.matrix[tasks, :, -1]

    def scores(self, tasks: Indices, arms: Array) -> Array:
        self._begin(tasks)
        normals = self.hierarchy.policy.scale * self.rng.standard_normal((len(tasks), self.hierarchy.dim))
        return rewards_under(np.matvec(self.ridges.of(tasks), np.column_stack([normals, np.ones(len(tasks))])), arms)

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self._begin(tasks)
        self.ridges.update(tasks, features, rewards)
        if not self.separate:
            self.hierarchy.update(tasks, features, rewards)
