"""The marginal likelihood of Gaussian rows: that of y = Xw + σε, with each task's w ~ N(μ, LLᵀ + τ²I) integrated out.

A task's residuals r = y − Xμ have the covariance

    C = D + ZZᵀ        Z = XL        D = σ²I + τ²XXᵀ

Its rows are rotated so that D is diagonal. Woodbury's identity then leaves one k×k system, M = I + ZᵀD⁻¹Z:

    C⁻¹ = D⁻¹ − D⁻¹Z M⁻¹ ZᵀD⁻¹        log|C| = log|D| + log|M|
"""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from math import log, pi
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta._support.solves import check_definite, woodbury_on_features
from banditmeta.learners.blocks import Blocks, back_project, project
from banditmeta.learners.mixed_model.corrections import Correction

#: A direction with less than this share of the most information has none.
UNTOUCHED = 1e-12


class Parameters(NamedTuple):
    """μ (d,), L (d, k), τ² and σ²; also the gradient of a loss with respect to them."""

    mean: Array
    L: Array
    tau2: float
    sigma2: float

    @property
    def rank(self) -> int:
        return int(self.L.shape[1])

    @property
    def root(self) -> Array:
        """A square root (d, d) of the covariance, even a singular one."""
        return np.linalg.qr(np.vstack([self.L.T, np.sqrt(self.tau2) * np.eye(len(self.mean))])).R.T

    @property
    def covariance(self) -> Array:
        """Σ = LLᵀ + τ²I."""
        return self.L @ self.L.T + self.tau2 * np.eye(len(self.mean))


class Information:
    """The logs' Fisher information at `theta`. Its matrices are costly, and so are made only when needed.

    Attributes
    ----------
    tau2, log_sigma2
        Roughly all the logs' information about those.
    expected, observed : (d, d)
        Two estimates of a task's information about μ, which are equal if the model is right. One is the tasks' mean of
        XᵀC⁻¹X, and the other that of the outer product of their scores, XᵀC⁻¹r.
    curvature_ratio
        The true information about L, over that of the sites alone. It is 1 without a correction.
    """

    def __init__(self, marginal: "MarginalLikelihood", theta: Parameters) -> None:
        self.theta = theta
        self._blocks = marginal.blocks
        self._correction = marginal.correction
        self._shared = marginal.shared
        self._solved = marginal.solved(theta)
        diagonals = [s.diagonal + s.Cr**2 for s in self._solved]
        in_tau2 = sum(np.sum((C * norms) ** 2) for C, norms in zip(diagonals, marginal.squared_norms, strict=True))
        in_sigma2 = marginal.spare_rows + sum(np.sum((C * theta.sigma2) ** 2) for C in diagonals)
        self.tau2 = max(float(in_tau2) / 2, 1.0)
        self.log_sigma2 = max(float(in_sigma2) / 2, 1.0)

    @cached_property
    def expected(self) -> Array:
        if self._shared:
            return self._shared.expected
        total = np.zeros((self._blocks.dim,) * 2)
        for (_, X, _), s in zip(self._blocks, self._solved, strict=True):
            weighted = X * np.sqrt(s.inverse_D)[..., None]
            total += back_project(weighted, weighted)
            if self.theta.rank:
                CZ, DZ = s.factors(X, self.theta.L)
                total -= back_project(CZ.mT @ X, DZ.mT @ X)
        return total / self._blocks.n_tasks

    @cached_property
    def whitening(self) -> Array:
        """expected^−½."""
        return inverse_root(self.expected)

    @cached_property
    def observed(self) -> Array:
        scores = np.vstack([np.vecmat(s.Cr, X) for (_, X, _), s in zip(self._blocks, self._solved, strict=True)])
        total: Array = scores.T @ scores
        if self._correction and self.expected.any():
            total = self._correction.observed(total, self._blocks.n_rows)
        return total / self._blocks.n_tasks

    @cached_property
    def curvature_ratio(self) -> float:
        if not self._correction or not self.expected.any():
            return 1.0
        return self._correction.curvature_ratio(self.expected, self._blocks.n_rows / self._blocks.n_tasks)


def inverse_root(matrix: Array) -> Array:
    """The symmetric matrix^−½, and zero along directions that the data do not touch."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values > UNTOUCHED * values.max(initial=0)
    return np.asarray(vectors[:, keep] / np.sqrt(values[keep]) @ vectors[:, keep].T)


class _Solved(NamedTuple):
    """For one block of t tasks with m rows."""

    #: The diagonals of D⁻¹ and of G = C⁻¹ − C⁻¹rrᵀC⁻¹, (t, m).
    inverse_D: Array
    diagonal: Array
    #: [C⁻¹r, GZ], (t, m, 1 + k).
    terms: Array
    #: ZᵀC⁻¹r, (t, k), which is the posterior mean of α in w = μ + Lα + τε.
    alpha: Array
    #: Σ_t log|C| + rᵀC⁻¹r.
    deviance: float
    #: Σ_t termsᵀX, (1 + k, d).
    sums: Array

    @property
    def Cr(self) -> Array:
        return self.terms[..., 0]

    def factors(self, X: Array, L: Array) -> tuple[Array, Array]:
        """C⁻¹Z and D⁻¹Z, (t, m, k) each."""
        return self.terms[..., 1:] + self.Cr[..., None] * self.alpha[:, None], project(X, L) * self.inverse_D[..., None]


class MarginalLikelihood:
    """Of blocks with orthogonal rows; any blocks will do while τ is zero."""

    def __init__(self, blocks: Blocks, correction: Correction | None = None) -> None:
        self.blocks = blocks
        self.correction = correction
        #: The diagonal of XXᵀ, for each block.
        self.squared_norms = [np.einsum("tmd,tmd->tm", block.X, block.X) for block in blocks]
        self.observations = float(blocks.observations.sum())
        # Rows that the rotation removed are pure noise. Rows of padding count against them.
        self.spare_rows = self.observations - sum(block.y.size for block in blocks)
        self.leftover = float(blocks.leftover.sum())
        #: The information of more tasks, whose `expected` then stands in for that of these.
        self.shared: Information | None = None
        #: A search comes back to its best point after each trial.
        self._latest = deque[Information](maxlen=2)

    def select(self, tasks: Mask) -> "MarginalLikelihood":
        return MarginalLikelihood(self.blocks.select(tasks), self.correction)

    def less(self, shifts: Array) -> "MarginalLikelihood":
        """Of what is left when each task's mean is μ plus its row of `shifts` (T, d)."""
        return MarginalLikelihood(self.blocks.less(shifts), self.correction) if shifts.any() else self

    def solved(self, theta: Parameters) -> list[_Solved]:
        weights = np.empty((len(theta.mean), 1 + theta.rank))
        weights[:, 0], weights[:, 1:] = -theta.mean, theta.L
        solved = []
        for (_, X, y), squared_norms in zip(self.blocks, self.squared_norms, strict=True):
            inverse_D = 1 / (theta.sigma2 + theta.tau2 * squared_norms)
            deviance, terms, alpha, diagonal, sums = woodbury_on_features(X, y, weights, inverse_D)
            check_definite(deviance)
            solved.append(_Solved(inverse_D, diagonal, terms, alpha, deviance - np.log(inverse_D).sum(), sums))
        return solved

    def loss(self, theta: Parameters) -> tuple[float, Parameters]:
        """The negative log-likelihood, and its gradient. With G = C⁻¹ − C⁻¹rrᵀC⁻¹, each task adds

        ∂μ = −XᵀC⁻¹r        ∂L = XᵀGZ        ∂τ² = tr(GXXᵀ)/2        ∂σ² = tr(G)/2
        """
        sigma2 = theta.sigma2
        deviance = self.observations * log(2 * pi) + self.spare_rows * log(sigma2) + self.leftover / sigma2
        sums = np.zeros((1 + theta.rank, len(theta.mean)))
        d_tau2 = 0.0
        d_sigma2 = (self.spare_rows - self.leftover / sigma2) / sigma2 / 2
        for s, squared_norms in zip(self.solved(theta), self.squared_norms, strict=True):
            deviance += s.deviance
            d_sigma2 += s.diagonal.sum() / 2
            d_tau2 += np.vdot(s.diagonal, squared_norms) / 2
            sums += s.sums
        d_mean, d_L = -sums[0], sums[1:].T
        if self.correction:
            added, in_L, in_tau2 = self.correction.loss(theta.L, theta.tau2)
            deviance += 2 * self.blocks.n_rows * added
            d_L += self.blocks.n_rows * in_L
            d_tau2 += self.blocks.n_rows * in_tau2
        return float(deviance / 2), Parameters(d_mean, d_L, d_tau2, d_sigma2)

    def scores(self, theta: Parameters) -> Callable[[Array], Array]:
        """A function from a shift s of each task's mean, (T, d), to each task's score XᵀC⁻¹(r − Xs), (T, d)."""
        solved = self.solved(theta)
        factors = [s.factors(block.X, theta.L) for block, s in zip(self.blocks, solved, strict=True)]

        def at(shifts: Array) -> Array:
            g = np.empty_like(shifts)
            for (tasks, X, _), s, (CZ, DZ) in zip(self.blocks, solved, factors, strict=True):
                moved = np.matvec(X, shifts[tasks])
                g[tasks] = np.vecmat(s.Cr - s.inverse_D * moved + np.matvec(CZ, np.vecmat(moved, DZ)), X)
            return g

        return at

    def on_latents(self, theta: Parameters) -> tuple[Array, Array]:
        """Each task's log-likelihood of α is bᵀα − αᵀAα/2, for A = ZᵀD⁻¹Z (T, k, k) and b = ZᵀD⁻¹r (T, k)."""
        A = np.empty((self.blocks.n_tasks, theta.rank, theta.rank))
        b = np.empty((self.blocks.n_tasks, theta.rank))
        for (tasks, X, y), squared_norms in zip(self.blocks, self.squared_norms, strict=True):
            Z = project(X, theta.L)
            DZ = Z / (theta.sigma2 + theta.tau2 * squared_norms)[..., None]
            A[tasks] = DZ.mT @ Z
            b[tasks] = np.vecmat(y - X @ theta.mean, DZ)
        return A, b

    def information(self, theta: Parameters) -> Information:
        found = next((info for info in self._latest if info.theta is theta), None)
        if found is None:
            self._latest.append(found := Information(self, theta))
        return found
