"""The marginal likelihood of logs under w ~ N(μ, LLᵀ + τ²I) with noise σ, and its maximisation.

A task's rewards have covariance C = D + ZZᵀ, with Z = XL and D = σ²I + τ²XXᵀ. The blocks are rotated so that
D is diagonal, and Woodbury's identity leaves one small k×k system for each task.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from banditmeta._checks import Array
from banditmeta.learners.blocks import Block, Blocks, back_project, project
from banditmeta.learners.units import MIN_NOISE

#: L-BFGS gets a fresh preconditioner after this many steps, up to this many times.
STEPS, RESTARTS = 30, 30


class Model(NamedTuple):
    """μ (d,), L (d, k), τ² and σ²; also the gradient of a loss with respect to them."""

    mean: Array
    L: Array
    tau2: float
    sigma2: float

    @property
    def rank(self) -> int:
        return int(self.L.shape[1])


class Fit(NamedTuple):
    model: Model
    loss: float
    iterations: int
    converged: bool


class Information(NamedTuple):
    """Averages over tasks of A = XᵀC⁻¹X and of ggᵀ for g = XᵀC⁻¹(y − Xμ), equal if the model is right;
    and roughly the Fisher information of all the logs for τ² and log σ²."""

    expected: Array
    observed: Array
    tau2: float
    log_sigma2: float


class _Solved(NamedTuple):
    """For one block: D⁻¹, D⁻¹Z, C⁻¹Z, C⁻¹r and ZᵀC⁻¹r for r = y − Xμ, and Σ log|C| + rᵀC⁻¹r."""

    w: Array
    Zw: Array
    CZ: Array
    e: Array
    a: Array
    deviance: float

    def diagonal(self) -> Array:
        """Of C⁻¹."""
        diagonal: Array = self.w - np.einsum("tmk,tmk->tm", self.CZ, self.Zw)
        return diagonal


class Likelihood:
    """Of blocks with orthogonal rows; any blocks will do while τ is zero."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.lengths = [np.einsum("tmd,tmd->tm", block.X, block.X) for block in blocks]
        # Rows that the rotation removed are pure noise. Rows of padding count against them.
        self.spare_rows = blocks.n_rows - sum(block.y.size for block in blocks)
        self.leftover = float(blocks.leftover.sum())

    def _solve(self, block: Block, lengths: Array, model: Model) -> _Solved:
        w = 1 / (model.sigma2 + model.tau2 * lengths)
        r = block.y - project(block.X, model.mean[:, None])[..., 0]
        Z = project(block.X, model.L)
        Zw = Z * w[..., None]
        inverse, log_det = _invert(Zw.mT @ Z + np.eye(model.rank))
        CZ = Zw @ inverse
        a = np.vecmat(r, CZ)
        residual = r - np.matvec(Z, a)
        e = w * residual
        return _Solved(w, Zw, CZ, e, a, log_det - np.log(w).sum() + np.vdot(residual, e) + np.vdot(a, a))

    def loss(self, model: Model) -> tuple[float, Model]:
        """The negative log-likelihood, and its gradient."""
        sigma2 = model.sigma2
        deviance = self.blocks.n_rows * np.log(2 * np.pi) + self.spare_rows * np.log(sigma2) + self.leftover / sigma2
        d_sigma2, d_tau2 = (self.spare_rows - self.leftover / sigma2) / sigma2, 0.0
        d_mean, d_L = np.zeros_like(model.mean), np.zeros_like(model.L)
        for block, lengths in zip(self.blocks, self.lengths, strict=True):
            s = self._solve(block, lengths, model)
            deviance += s.deviance
            surprise = s.diagonal() - s.e * s.e
            d_sigma2 += surprise.sum()
            d_tau2 += np.vdot(surprise, lengths)
            d_mean -= back_project(block.X, s.e[..., None])[:, 0]
            d_L += back_project(block.X, s.CZ - np.einsum("tm,tk->tmk", s.e, s.a))
        return float(deviance / 2), Model(d_mean, d_L, d_tau2 / 2, d_sigma2 / 2)

    def information(self, model: Model) -> Information:
        d, T = self.blocks.dim, self.blocks.n_tasks
        expected, observed = np.zeros((d, d)), np.zeros((d, d))
        tau2, log_sigma2 = 0.0, float(self.spare_rows)
        for block, lengths in zip(self.blocks, self.lengths, strict=True):
            s = self._solve(block, lengths, model)
            expected += back_project(block.X, block.X * s.w[..., None])
            expected -= back_project(s.CZ.mT @ block.X, s.Zw.mT @ block.X)
            g = np.vecmat(s.e, block.X)
            observed += g.T @ g
            diagonal = s.diagonal()
            tau2 += np.sum((diagonal * lengths) ** 2)
            log_sigma2 += np.sum((diagonal * model.sigma2) ** 2)
        return Information(expected / T, observed / T, max(tau2 / 2, 1.0), max(log_sigma2 / 2, 1.0))


def _invert(M: Array) -> tuple[Array, float]:
    """The inverses of a stack of positive definite matrices, and the sum of their log-determinants."""
    return np.linalg.inv(M), float(np.linalg.slogdet(M).logabsdet.sum())


def free_parameters(d: int, k: int) -> int:
    """Of a (d, k) factor, which counts only up to rotation."""
    return d * k - k * (k - 1) // 2


def inverse_root(matrix: Array, ridge: float = 0) -> Array:
    """The symmetric (matrix + ridge·I)^−½, and zero along directions that the data do not touch."""
    values, vectors = np.linalg.eigh(matrix)
    keep = values + ridge > 1e-12 * values.max(initial=0)
    root: Array = vectors[:, keep] / np.sqrt(values[keep] + ridge) @ vectors[:, keep].T
    return root


@dataclass(frozen=True, kw_only=True)
class Maximiser:
    """L-BFGS in coordinates where the Fisher information is near the identity, whatever the features.

    `mean_precision` puts the prior N(0, I/mean_precision) on μ; None holds μ fixed. `restricted` charges σ
    for the rows that fitting μ and L uses up, as REML does: without that, scarce logs can be fitted exactly,
    and the likelihood grows without bound as σ falls. `tolerance` bounds the
    gradient in those coordinates, so it is about the distance to the optimum in standard errors.
    """

    mean_precision: float | None = None
    restricted: bool = False
    free_tau: bool = True
    tolerance: float = 0.05

    def __call__(self, likelihood: Likelihood, model: Model) -> Fit:
        iterations = 0
        for _ in range(RESTARTS):
            fit = self._descend(likelihood, model)
            model, iterations = fit.model, iterations + fit.iterations
            if fit.converged:
                break
        return fit._replace(iterations=iterations)

    def to_tolerance(self, tolerance: float) -> "Maximiser":
        return replace(self, tolerance=tolerance)

    def _descend(self, likelihood: Likelihood, start: Model) -> Fit:
        (d, k), T = start.L.shape, likelihood.blocks.n_tasks
        info = likelihood.information(start)
        precision = self.mean_precision or 0.0
        mean_step = inverse_root(T * info.expected, precision) * (self.mean_precision is not None)
        left = inverse_root(T * info.expected)
        # The ridge stands for the curvature that a vanishing column still has.
        right = inverse_root(start.L.T @ info.expected @ start.L, 1 / np.sqrt(T))
        tau_step, sigma_step = info.tau2**-0.5, info.log_sigma2**-0.5

        spent = d + free_parameters(d, k) if self.restricted else 0

        def penalty(model: Model) -> float:
            return float(precision * model.mean @ model.mean + spent * np.log1p(1 / model.sigma2)) / 2

        def unpack(p: Array) -> Model:
            return Model(
                start.mean + mean_step @ p[2 : d + 2],
                start.L + left @ p[d + 2 :].reshape(d, k) @ right,
                max(start.tau2 + tau_step * p[0], 0.0),
                start.sigma2 * np.exp(sigma_step * p[1]),
            )

        def objective(p: Array) -> tuple[float, Array]:
            model = unpack(p)
            loss, g = likelihood.loss(model)
            d_log_sigma2 = g.sigma2 * model.sigma2 - spent / 2 / (1 + model.sigma2)
            return loss + penalty(model), np.concatenate([
                [tau_step * g.tau2 * self.free_tau, sigma_step * d_log_sigma2],
                mean_step @ (g.mean + precision * model.mean),
                (left @ g.L @ right).ravel(),
            ])  # fmt: skip

        lower, upper = np.full(2 + d + d * k, -np.inf), np.full(2 + d + d * k, np.inf)
        lower[0] = -start.tau2 / tau_step
        lower[1], upper[1] = np.log(np.array([MIN_NOISE**2, 1e2]) / start.sigma2) / sigma_step
        result = minimize(
            objective,
            np.zeros(len(lower)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(lower, upper),
            options={"maxiter": STEPS, "gtol": self.tolerance, "ftol": 1e-13},
        )
        # Status 2 is a line search that found nothing lower: rounding has the last word.
        model = unpack(result.x)
        return Fit(model, float(result.fun) - penalty(model), result.nit, result.status != 1)


def fit_isotropic(likelihood: Likelihood) -> Fit:
    """Mean zero and the same variance in every direction: what a task can assume of itself alone."""
    d = likelihood.blocks.dim
    return Maximiser(tolerance=0.01)(likelihood, Model(np.zeros(d), np.zeros((d, 0)), 0.5 / d, 0.5))
