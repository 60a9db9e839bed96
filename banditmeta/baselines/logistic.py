"""For rewards of 0 and 1: each task alone, with a logistic regression of its own rows.

    ŵ minimises Σ (log(1 + e^xᵀw) − y·xᵀw) + penalty·‖w‖²/2        A = Σ p(1 − p)·xxᵀ + penalty·I

The penalty keeps ŵ finite while the rewards are all 0, or are separable.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from banditmeta._support.checks import Array, Indices, Seed, check_size
from banditmeta._support.solves import inverse_cholesky
from banditmeta.baselines.base import Baseline, ScoringPopulation
from banditmeta.inference.conditioning import means_and_variances
from banditmeta.inference.products import rewards_under
from banditmeta.model.likelihoods.bernoulli import logistic, softplus
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting

#: Newton's method ends when a step would gain less than this, or after so many steps or halvings.
SETTLED, MOST_STEPS = 1e-10, 50


@dataclass(frozen=True, kw_only=True)
class GLMUCB(Baseline):
    """Play the highest xᵀŵ + scale·√(xᵀA⁻¹x) (Filippi, Cappé, Garivier and Szepesvári 2010; Li, Lu and Zhou 2017).

    It is told nothing, and takes the features as they are. Departures: A is the Hessian, where the papers have Σxxᵀ
    over the link's least slope; and a penalty stands for their first rounds of random play.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, signal=3, likelihood="bernoulli", new_tasks=20)
    >>> results = bm.compare(world, ["random", bm.Method("mine", None, GLMUCB())], repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    scale: float = 1.0
    penalty: float = 1.0

    grid: ClassVar = {"scale": [0.0, 0.25, 0.5, 1.0, 2.0], "penalty": [0.1, 1.0, 10.0, 100.0]}

    def start_population(self, prior: Prior, setting: Setting, *, rng: Seed = None) -> ScoringPopulation:
        return ScoringPopulation(self, setting, rng)  # No briefing may rescale its rewards.

    def scorer(self, setting: Setting, rng: np.random.Generator) -> "_Scorer":
        return _Scorer(self, setting, rng)


@dataclass(frozen=True, kw_only=True)
class GLMTS(GLMUCB):
    """Play the best arm under a draw from N(ŵ, scale²·A⁻¹) (Kveton et al. 2020). All else is as for `GLMUCB`.

    Examples
    --------
    >>> world = bm.Gaussian(dim=5, rank=2, signal=3, likelihood="bernoulli", new_tasks=20)
    >>> results = bm.compare(world, ["random", bm.Method("mine", None, GLMTS())], repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """


class Regressions:
    """Each task's rows, padded with zeros; and [S ŵ], with SSᵀ = A⁻¹."""

    def __init__(self, setting: Setting, penalty: float) -> None:
        T, n, d = setting.n_tasks, setting.rounds * setting.slots, setting.dim
        check_size([("new_tasks", T), ("the larger of rows and features", max(n, d)), ("features", d)])
        self.penalty = penalty
        self.X, self.y = np.zeros((T, n, d)), np.zeros((T, n))
        self.counts = np.zeros(T, dtype=int)
        self.matrix = np.tile(np.eye(d, d + 1) / np.sqrt(penalty), (T, 1, 1))

    def estimates(self, tasks: Indices) -> Array:
        return self.matrix[tasks, :, -1]

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        if len(wrong := rewards[(rewards != 0) & (rewards != 1)]):
            raise ValueError(f"it needs rewards of 0 and 1, and one is {wrong[0]:g}")
        self.X[tasks, self.counts[tasks]], self.y[tasks, self.counts[tasks]] = features, rewards
        self.counts[tasks] += 1
        rows = tasks, slice(self.counts[tasks].max())
        self.matrix[tasks] = _fitted(self.X[rows], self.y[rows], self.estimates(tasks), self.penalty)


class _Scorer(Regressions):
    separate = True

    def __init__(self, policy: GLMUCB, setting: Setting, rng: np.random.Generator) -> None:
        super().__init__(setting, policy.penalty)
        self.policy = policy
        self.rng = rng

    def scores(self, tasks: Indices, arms: Array) -> Array:
        if isinstance(self.policy, GLMTS):
            draws = self.policy.scale * self.rng.standard_normal((len(tasks), arms.shape[2] + 1))
            draws[:, -1] = 1
            return rewards_under(np.matvec(self.matrix[tasks], draws), arms)
        mean, variance = means_and_variances(self.matrix[tasks], arms)
        return np.asarray(mean + self.policy.scale * np.sqrt(variance))


def _fitted(X: Array, y: Array, w: Array, penalty: float) -> Array:
    """[S ŵ] for each task, by Newton's method from w. A step is halved until it lowers the loss."""

    def loss(w: Array) -> Array:
        eta = np.matvec(X, w)
        return np.asarray(np.sum(softplus(eta) - y * eta, axis=1) + penalty * np.vecdot(w, w) / 2)

    for _ in range(MOST_STEPS):
        p = logistic(np.matvec(X, w))
        S = inverse_cholesky(X.mT @ (X * (p * (1 - p))[..., None]) + penalty * np.eye(w.shape[1])).mT
        whitened = np.vecmat(np.vecmat(y - p, X) - penalty * w, S)
        if np.vecdot(whitened, whitened).max() < SETTLED:
            break
        step, before = np.matvec(S, whitened), loss(w) + SETTLED
        for _ in range(MOST_STEPS):
            if not (is_worse := loss(w + step) > before).any():
                break
            step[is_worse] /= 2
        w = w + step
    return np.dstack([S, w])
