"""Tasks in clusters: found online, or known beforehand."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from banditmeta._support.checks import Array, Indices
from banditmeta._support.solves import inverse_cholesky
from banditmeta.baselines.base import Baseline, Scorer
from banditmeta.baselines.hierarchical import HierTS
from banditmeta.baselines.ridges import Ridges
from banditmeta.inference.conditioning import means_and_variances
from banditmeta.inference.products import outer
from banditmeta.policies import LinTS, Setting

#: The graph is dense.
MOST_TASKS = 5000


@dataclass(frozen=True, kw_only=True)
class CLUB(Baseline):
    """All tasks begin joined, and each plays on the pooled rows of its component (Gentile, Li and Zappella 2014).

    The edge i–j is cut once the tasks' own ridge estimates differ by more than alpha2·(c_i + c_j), where
    c = √((1 + log(1 + n))/(1 + n)) after n rows. The score is xᵀw̄ + alpha·√(xᵀV̄⁻¹x·log(t + 1)) after t rows in all.
    It is told nothing, and the paper tunes both settings. Departures: the graph starts complete, not random; tasks
    that act together choose before any is updated; and an edge is judged only once both its tasks have acted.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), CLUB())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    alpha: float = 0.25
    alpha2: float = 0.7

    refuses: ClassVar = {"transfer": "it clusters the tasks that it serves, and under transfer they may share nothing"}
    grid: ClassVar = {"alpha": [0.0, 0.1, 0.3, 1.0], "alpha2": [0.0, 0.2, 0.4, 0.7, 1.0, 2.0, 8.0, 32.0]}

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        if setting.n_tasks > MOST_TASKS:
            raise ValueError(f"it keeps a graph of all tasks, and the limit is {MOST_TASKS:,}; lower new_tasks")
        return _Graph(self, setting.n_tasks, setting.dim)


@dataclass(frozen=True, kw_only=True)
class MixTS(LinTS):
    """Thompson sampling from a known mixture prior (Hong, Kveton, Zaheer, Ghavamzadeh and Boutilier 2022).

    Each round it draws a component by its posterior weight, and then w. Its learner is `MixtureBriefing`.

    Examples
    --------
    >>> results = bm.compare(bm.Gaussian(dim=5, clusters=2, new_tasks=10), ["mix-ts"], repeats=1, progress=False)
    >>> results.summary()["told"].item()
    'true prior'
    """

    asks: ClassVar = ["prior"]
    grid: ClassVar = HierTS.grid
    saved_as: ClassVar = "LinTS"


class _Graph:
    separate = False

    def __init__(self, policy: CLUB, T: int, d: int) -> None:
        self.policy = policy
        self.own = Ridges(T, d, 1, 1)
        self.edges = np.ones((T, T), dtype=bool)
        self.grams = np.zeros((T, d, d))
        self.sums = np.zeros((T, d))
        self.counts = np.zeros(T)
        self.labels: Any = np.zeros(T, dtype=int)

    def _pools(self, tasks: Indices) -> Array:
        """Each task's [S a] from the rows of its component."""
        pools = self.own.of(tasks).copy()
        d = pools.shape[1]
        joined = np.bincount(self.labels, self.counts > 0)[self.labels[tasks]] > (self.counts[tasks] > 0)
        if joined.any():
            labels, at = np.unique(self.labels[tasks[joined]], return_inverse=True)
            members = csr_array(labels[:, None] == self.labels, dtype=float)
            root = inverse_cholesky((members @ self.grams.reshape(-1, d * d)).reshape(-1, d, d) + np.eye(d)).mT
            pools[joined] = np.dstack([root, np.matvec(root, np.vecmat(members @ self.sums, root))])[at]
        return pools

    def estimates(self, tasks: Indices) -> Array:
        return self._pools(tasks)[..., -1]

    def scores(self, tasks: Indices, arms: Array) -> Array:
        mean, variance = means_and_variances(self._pools(tasks), arms)
        return np.asarray(mean + self.policy.alpha * np.sqrt(variance * np.log1p(self.counts.sum())))

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        self.own.update(tasks, features, rewards)
        self.grams[tasks] += outer(features, features)
        self.sums[tasks] += rewards[:, None] * features
        self.counts[tasks] += 1
        acted = np.flatnonzero(self.counts)
        weights = self.own.matrix[..., -1]
        width = self.policy.alpha2 * np.sqrt((1 + np.log1p(self.counts)) / (1 + self.counts))
        near = cdist(weights[tasks], weights[acted]) <= width[tasks, None] + width[acted]
        before = self.edges[np.ix_(tasks, acted)]
        if (before & ~near).any() or (self.counts[tasks] == 1).any():
            self.edges[np.ix_(tasks, acted)], self.edges[np.ix_(acted, tasks)] = before & near, (before & near).T
            # A task that has yet to act would keep every cluster joined through itself.
            self.labels[acted] = connected_components(csr_array(self.edges[np.ix_(acted, acted)]), directed=False)[1]
            self.labels[self.counts == 0] = np.bincount(self.labels[acted]).argmax()
