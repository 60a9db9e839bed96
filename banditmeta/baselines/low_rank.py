"""Greedy play on a low-rank fit of all the tasks, which act in step. Before the first fit, play is random."""

from abc import abstractmethod
from dataclasses import dataclass
from math import ceil, log2
from typing import Any, ClassVar

import numpy as np

from banditmeta._support.checks import Array, Indices, check_size
from banditmeta.baselines.base import Baseline, Scorer
from banditmeta.inference.products import rewards_under
from banditmeta.learners.blocks import Block, Blocks, project
from banditmeta.learners.solvers.factored import factorise, spectral_start
from banditmeta.learners.solvers.proximal import solve_proximal
from banditmeta.learners.solvers.subspace import task_coefficients
from banditmeta.policies import Setting


@dataclass(frozen=True)
class _InStep(Baseline):
    refuses: ClassVar = dict.fromkeys(
        ("transfer", "lifelong", "interleaved"), "it fits all tasks together, as they play in step"
    )

    def scorer(self, setting: Setting, rng: np.random.Generator) -> Scorer:
        return _Refitted(self, setting)

    @abstractmethod
    def epochs(self, rounds: int) -> dict[int, int]:
        """After which rounds it fits, each with the first round that the fit uses."""

    @abstractmethod
    def fit(self, X: Array, y: Array, before: Array) -> Array:
        """Each task's weights (T, d), from rows X (T, n, d) and y (T, n), and the weights so far."""


@dataclass(frozen=True, kw_only=True)
class _InEpochs(_InStep):
    """Epoch m ends at round N^(1 − 2^−m). There are so many `batches`, by default log₂log₂N.

    The papers fit on the last epoch's rows alone, for the sake of their proofs. With `reuse`, a fit has all the rows.
    """

    batches: int | None = None
    reuse: bool = False

    def epochs(self, rounds: int) -> dict[int, int]:
        batches = self.batches or max(ceil(log2(max(log2(rounds), 1))), 2)
        ends = sorted({ceil(rounds ** (1 - 0.5**m)) for m in range(1, min(batches, 64))})
        return dict.fromkeys(ends, 0) if self.reuse else dict(zip(ends, [0, *ends], strict=False))


@dataclass(frozen=True, kw_only=True)
class TraceNormBandit(_InStep):
    """Every round, minimise (1/N) Σ (y − xᵀw_t)² + λ‖W‖_* from the last solution, and play greedily on Ŵ itself
    (Cella, Lounici, Pacreau and Pontil 2023).

    It is told the `noise`. Departure: the paper's λ has unknown constants. Here it is `level` times the λ that just
    silences pure noise, 2σ(√T + √d)/(T√n) for n rounds of features of size one.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), TraceNormBandit())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    noise: Any = None
    level: float = 0.75
    tol: float = 1e-3

    grid: ClassVar = {"level": [0.06, 0.125, 0.25, 0.5, 0.75, 1.0, 1.5, 2.5]}

    def epochs(self, rounds: int) -> dict[int, int]:
        return dict.fromkeys(range(1, rounds), 0)

    def fit(self, X: Array, y: Array, before: Array) -> Array:
        T, n, d = X.shape
        penalty = self.level * 2 * self.noise * (np.sqrt(T) + np.sqrt(d)) / (T * np.sqrt(n))
        return solve_proximal(_blocks(X, y), penalty * np.sqrt(np.vdot(X, X) / X.size), self.tol, 2000, before).weights


@dataclass(frozen=True, kw_only=True)
class MLinGreedy(_InEpochs):
    """After each epoch, fit B and every α by least squares on that epoch's rows (Yang, Hu, Lee and Du 2021).

    It is told the `rank`. Departure: the paper assumes the global minimum. This alternates from a spectral start,
    with a ridge of a hundredth of a row on α. `batches` is the number of epochs, and with `reuse` a fit has all rows.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), MLinGreedy())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    rank: Any = None
    tol: float = 1e-4

    grid: ClassVar = {"batches": [2, 3, 4, 6, 12, 24], "reuse": [False, True]}

    def fit(self, X: Array, y: Array, before: Array) -> Array:
        blocks = _blocks(X, y)
        B, alphas, *_ = factorise(blocks, spectral_start(blocks, self.rank), self.tol, 300)
        return np.asarray(alphas[0] @ B.T)


@dataclass(frozen=True, kw_only=True)
class AltGDMin(_InEpochs):
    """After each epoch, alternate the exact α's with a gradient step on B and a QR (Lin, Moothedath and Vaswani 2024).

    The first B comes from Xᵀy without the rewards whose square is above nine times the mean, and the step is `step`
    over n·‖W‖₂². It is told the `rank`. Departure: every iteration uses all the epoch's rows, and not fresh ones.
    `batches` and `reuse` are as for `MLinGreedy`.

    Examples
    --------
    >>> method = bm.Method("mine", bm.baselines.Briefing(), AltGDMin())
    >>> world = bm.Gaussian(dim=5, rank=2, mean_std=0.5, new_tasks=10, rounds=20)
    >>> results = bm.compare(world, ["random", method], protocol="concurrent", repeats=1, progress=False)
    >>> results.differences()["difference"].item() < 0
    True
    """

    rank: Any = None
    step: float = 0.4
    iterations: int = 100

    grid: ClassVar = {"iterations": [1, 3, 10, 30, 100, 300], "reuse": [False, True]}

    def fit(self, X: Array, y: Array, before: Array) -> Array:
        start = before if before.any() else np.vecmat(y * (y**2 <= 9 * np.mean(y**2)), X)
        B = np.linalg.svd(start, full_matrices=False).Vh[: self.rank].T
        for _ in range(self.iterations):
            alphas = task_coefficients(Z := project(X, B), y)
            gradient = np.vecmat(np.matvec(Z, alphas) - y, X).T @ alphas
            B = np.linalg.qr(B - self.step / (X.shape[1] * np.linalg.norm(alphas, 2) ** 2 or 1) * gradient).Q
        return np.asarray(task_coefficients(project(X, B), y) @ B.T)


def _blocks(X: Array, y: Array) -> Blocks:
    counts = np.full(len(X), X.shape[1])
    return Blocks([Block(np.arange(len(X)), X, y)], counts, np.zeros(len(X)), 1.0 * counts, 1.0 * counts)


class _Refitted:
    """A slot that nobody saw is a row of zeros."""

    separate = False

    def __init__(self, policy: _InStep, setting: Setting) -> None:
        T, n, d = setting.n_tasks, setting.rounds, setting.dim
        self.policy = policy
        self.epochs = policy.epochs(n)
        self.weights: Array = np.zeros((T, d))
        check_size([("new_tasks", T), ("rounds", n), ("slots", setting.slots), ("features", d)])
        self.X = np.zeros((T, n, setting.slots, d))
        self.y = np.zeros(self.X.shape[:3])
        self.counts = np.zeros(T, dtype=int)
        self.rounds_fitted = 0

    def scores(self, tasks: Indices, arms: Array) -> Array:
        return rewards_under(self.estimates(tasks), arms)

    def estimates(self, tasks: Indices) -> Array:
        """An epoch ends once every task's rewards of it have come."""
        while self.rounds_fitted < self.counts.min():
            self.rounds_fitted += 1
            if self.rounds_fitted in self.epochs:
                rows = np.s_[:, self.epochs[self.rounds_fitted] : self.rounds_fitted]
                X = self.X[rows].reshape(len(self.X), -1, self.X.shape[3]).copy()
                self.weights = self.policy.fit(X, self.y[rows].reshape(X.shape[:2]).copy(), self.weights)
        return self.weights[tasks]

    def update(self, tasks: Indices, features: Array, rewards: Array, slot: int = 0) -> None:
        self.counts[tasks] += not slot
        places = tasks, self.counts[tasks] - 1, slot
        self.X[places], self.y[places] = features, rewards
