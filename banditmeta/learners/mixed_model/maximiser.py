"""Maximising the marginal likelihood at one rank."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from banditmeta._support.checks import Array
from banditmeta.learners.mixed_model.marginal import Information, MarginalLikelihood, Parameters, inverse_root
from banditmeta.learners.scaler import MIN_NOISE

#: L-BFGS gets a fresh preconditioner after this many steps, up to this many times.
STEPS, RESTARTS = 30, 30
#: Rewards are of size one, so no noise is near this.
MOST_NOISE = 10.0
#: Stands for infinity where L-BFGS-B needs a number.
HUGE = 1e12


class Optimum(NamedTuple):
    """`loss` is the negative log-likelihood, without the maximiser's penalties."""

    parameters: Parameters
    loss: float
    iterations: int
    converged: bool


def vague(d: int) -> Parameters:
    """A start for rewards of size one: half of their variance is noise, and half is spread over the features."""
    return Parameters(np.zeros(d), np.zeros((d, 0)), 0.5 / d, 0.5)


def free_parameters(d: int, k: int) -> int:
    """Of a (d, k) factor, which counts only up to rotation."""
    return d * k - k * (k - 1) // 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Maximiser:
    """L-BFGS in coordinates where the Fisher information is near the identity, whatever the features. It minimises

        −log-likelihood + Σ_j mean_precision_j·μ_j²/2 + (p/2)·log(1 + 1/σ²)

    Attributes
    ----------
    mean_precision : (d,), optional
        Of a normal prior on μ. None holds μ fixed.
    restricted
        Makes p the number of parameters in μ and L, and otherwise it is 0. As in REML, σ is thus charged for the rows
        that they use up. Without that, scarce logs are fitted exactly, and the likelihood grows without bound.
    tolerance
        Bounds the gradient in those coordinates, so it is about the distance to the optimum in standard errors.
    """

    mean_precision: Array | None = None
    restricted: bool = False
    free_tau: bool = True
    free_sigma: bool = True
    least_noise: float = MIN_NOISE
    tolerance: float = 0.05

    def __call__(self, marginal: MarginalLikelihood, start: Parameters) -> Optimum:
        iterations = 0
        for _ in range(RESTARTS):
            optimum = self._descend(marginal, start)
            iterations += optimum.iterations
            if optimum.converged:
                break
            start = optimum.parameters
        return optimum._replace(iterations=iterations)

    def penalised(self, marginal: MarginalLikelihood, theta: Parameters) -> tuple[float, Parameters]:
        """What is minimised, and its gradient."""
        loss, g = marginal.loss(theta)
        d_mean = g.mean + self.precision(theta) * theta.mean
        d_sigma2 = g.sigma2 - self._spent(theta) / 2 / (theta.sigma2 * (1 + theta.sigma2))
        return loss + self.penalty(theta), g._replace(mean=d_mean, sigma2=d_sigma2)

    def penalty(self, theta: Parameters) -> float:
        return float(self.precision(theta) @ theta.mean**2 + self._spent(theta) * np.log1p(1 / theta.sigma2)) / 2

    def precision(self, theta: Parameters) -> Array:
        return np.zeros_like(theta.mean) if self.mean_precision is None else self.mean_precision

    def _spent(self, theta: Parameters) -> int:
        return len(theta.mean) + free_parameters(*theta.L.shape) if self.restricted else 0

    def _descend(self, marginal: MarginalLikelihood, start: Parameters) -> Optimum:
        preconditioner = _Preconditioner(marginal.information(start), marginal.blocks.n_tasks, start, self)

        def objective(point: Array) -> tuple[float, Array]:
            theta = preconditioner.parameters(point)
            try:
                value, gradient = self.penalised(marginal, theta)
            except np.linalg.LinAlgError:  # A trial step so wild that rounding breaks it: the line search turns back.
                return HUGE**2, point
            return value, preconditioner.gradient(theta, gradient)

        options: dict[str, float] = {"maxiter": STEPS, "gtol": self.tolerance, "ftol": 1e-13}
        result = minimize(  # type: ignore[call-overload]
            objective,
            np.zeros(preconditioner.size),
            jac=True,
            method="L-BFGS-B",
            bounds=preconditioner.bounds(),
            options=options,
        )
        theta = preconditioner.parameters(result.x)
        # Status 1 is the limit of steps. Status 2 is a line search that found nothing lower: rounding has the last
        # word.
        return Optimum(theta, float(result.fun) - self.penalty(theta), result.nit, result.status != 1)


class _Preconditioner:
    """Coordinates (τ², log σ², μ, L) about a `start`, in which a step of one is about a standard error.

    With A the tasks' mean information, that of μ is T·A, and that of L is about T·A ⊗ LᵀAL.
    """

    def __init__(self, info: Information, T: int, start: Parameters, maximiser: Maximiser) -> None:
        self.start = start
        self.maximiser = maximiser
        self.size = 2 + start.mean.size + start.L.size
        self.tau2 = info.tau2**-0.5
        self.log_sigma2 = info.log_sigma2**-0.5
        d, k = start.L.shape
        self.mean: Array = np.zeros((d, d))
        self.left: Array = np.zeros((d, d))
        self.right: Array = np.zeros((k, k))
        if maximiser.mean_precision is not None:
            self.mean = inverse_root(T * info.expected + np.diag(maximiser.mean_precision))
        if k:
            self.left = info.whitening / np.sqrt(T * info.curvature_ratio)
            # The ridge stands for the curvature that a vanishing column still has.
            self.right = inverse_root(start.L.T @ info.expected @ start.L + np.eye(k) / np.sqrt(T))

    def parameters(self, point: Array) -> Parameters:
        start = self.start
        d = len(start.mean)
        return Parameters(
            start.mean + self.mean @ point[2 : d + 2],
            start.L + self.left @ point[d + 2 :].reshape(start.L.shape) @ self.right,
            max(start.tau2 + self.tau2 * point[0], 0.0),
            start.sigma2 * np.exp(self.log_sigma2 * point[1]),
        )

    def gradient(self, theta: Parameters, g: Parameters) -> Array:
        """A gradient at `theta`, in these coordinates."""
        in_tau2 = self.tau2 * g.tau2 * self.maximiser.free_tau
        in_sigma2 = self.log_sigma2 * g.sigma2 * theta.sigma2 * self.maximiser.free_sigma
        return np.concatenate([[in_tau2, in_sigma2], self.mean @ g.mean, (self.left @ g.L @ self.right).ravel()])

    def bounds(self) -> Bounds:
        """All are finite: only then does L-BFGS-B begin with a whole step, which here is Fisher scoring's."""
        lower = np.full(self.size, -HUGE)
        upper = np.full(self.size, HUGE)
        lower[0] = -self.start.tau2 / self.tau2
        lower[1] = min(np.log(self.maximiser.least_noise**2 / self.start.sigma2), 0) / self.log_sigma2
        upper[1] = max(np.log(MOST_NOISE**2 / self.start.sigma2), 0) / self.log_sigma2
        return Bounds(lower, upper)


def fit_isotropic(marginal: MarginalLikelihood) -> Optimum:
    """Mean zero and the same variance in every direction: what a task can assume of itself alone."""
    return Maximiser(tolerance=0.01)(marginal, vague(marginal.blocks.dim))
