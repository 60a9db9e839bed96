"""A new task's prior, with the uncertainty of the population's own parameters.

They have one prior, whatever the size of the logs. With w = μ + Lα + ε:

    μ ~ N(0, qI)        Cov ε ~ inverse Wishart about τ²I, worth d tasks        log q and log τ² uniform

Given τ² and q, the log-likelihood is quadratic in μ, with a precision A and a natural mean b. So

    μ | logs ~ N(Vb, V)        V = (A + I/q)⁻¹        log-evidence = log p(logs | μ = 0) + (bᵀVb + log|V/q|)/2

The tasks' posteriors have E εεᵀ = τ²I + τ⁴·(observed − expected information), and T − 1 of them are free of μ. So

    S = E Cov ε ≈ τ²I + τ⁴·(observed − expected)·(T − 1)/(T − 1 + d)

A new task has w ~ N(Vb, V + LLᵀ + S). There is one such component for each τ² that the logs leave open, weighted by its
evidence. One task cannot tell what is shared from what is its own, and leaves many open. As tasks accumulate, V
vanishes and one τ² is left. L and σ are the calibrated ones, and Vb takes the place of calibration's shrunk μ.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from banditmeta._checks import Array
from banditmeta.fitting.calibration import least_tau2
from banditmeta.fitting.loop import Fit
from banditmeta.fitting.maximiser import MOST_NOISE
from banditmeta.fitting.sites import with_same_rate
from banditmeta.model import Component

#: The ratio between neighbouring values of τ².
SPACING = 3.0
#: The values of q, as shares of the rewards' variance that μ explains.
MEAN_SHARES = SPACING ** np.arange(-7, 4)
#: A lighter component is dropped, since each one costs an agent as much as a whole prior.
LEAST_WEIGHT = 0.03


class Hypothesis(NamedTuple):
    """A new task's prior given one τ², in the fit's units."""

    component: Component
    log_evidence: float


def predictive(fit: Fit) -> tuple[list[Component], Array]:
    """The components, and their weights."""
    fitted, calibrated = fit.optimum.parameters, fit.parameters
    # What calibration added to τ² is the error of μ and of L's k columns, in equal parts. V now covers that of μ.
    error = max(calibrated.tau2 - fitted.tau2, 0) * fitted.rank / (fitted.rank + 1)
    floor = least_tau2(fit.marginal, calibrated.sigma2)
    centre = max(fitted.tau2 + error, floor)
    # What calibration took from L was fitted to quirks of the logs' own tasks, and so belongs to their ε.
    quirks = max(float(np.vdot(fitted.L, fitted.L) - np.vdot(calibrated.L, calibrated.L)), 0) / len(fitted.L)

    def given(tau2: float) -> Hypothesis:
        return _integrated(fit, tau2, max(tau2 - error, 0) + quirks)

    found = [given(centre)]
    for ratio in (SPACING, 1 / SPACING):
        tau2 = centre * ratio
        while max(floor, error) <= tau2 <= MOST_NOISE**2:
            found.append(given(tau2))
            if softmax([own.log_evidence for own in found])[-1] < LEAST_WEIGHT:
                break
            tau2 *= ratio
    weights = softmax([own.log_evidence for own in found])
    kept = np.flatnonzero(weights >= min(LEAST_WEIGHT, weights.max()))
    return [found[at].component for at in kept], weights[kept] / weights[kept].sum()


def _integrated(fit: Fit, tau2: float, own_tau2: float) -> Hypothesis:
    """μ and q are integrated out, and q is then taken at its posterior mean.

    Where a new task has `tau2`, the logs' own tasks have `own_tau2`: L was fitted to them.
    """
    fitted, marginal = fit.optimum.parameters, fit.marginal
    T, d = marginal.blocks.n_tasks, marginal.blocks.dim
    at_zero = fitted._replace(mean=np.zeros(d), L=fit.parameters.L, tau2=own_tau2)
    loss, gradient = marginal.loss(at_zero)
    A = T * _positive(marginal.information(at_zero).expected)
    b = -gradient.mean

    def posterior(q: float) -> tuple[Array, float]:
        """A root of V, and the log-evidence. The level's prior is as wide as the rewards, whatever q is."""
        deviations = np.sqrt(np.where(fit.units.one, 1, q))
        cholesky = np.linalg.cholesky(np.eye(d) + A * deviations * deviations[:, None])
        root = deviations[:, None] * np.linalg.inv(cholesky).T
        return root, float(np.sum((b @ root) ** 2) / 2 - np.log(cholesky.diagonal()).sum() - loss)

    evidences = np.array([posterior(q)[1] for q in MEAN_SHARES / d])
    root, _ = posterior(float(softmax(evidences) @ MEAN_SHARES) / d)
    mean = root @ (b @ root)

    info = marginal.information(fitted._replace(mean=mean, tau2=tau2))
    S = tau2 * np.eye(d) + tau2**2 * (info.observed - info.expected) * (T - 1) / (T - 1 + d)
    shared = fit.component(fit.parameters._replace(tau2=0.0))
    factor = np.hstack([shared.factor, np.linalg.cholesky(_positive(S) + root @ root.T)])
    theta = with_same_rate(fitted._replace(mean=mean, L=factor, tau2=0.0), fitted, fit.likelihood, fit.units)
    return Hypothesis(replace(shared, mean=theta.mean, factor=factor), float(logsumexp(evidences)))


def _positive(matrix: Array) -> Array:
    """With rewards that have almost no noise, rounding can leave an eigenvalue far below zero."""
    values, vectors = np.linalg.eigh(matrix)
    return matrix if values[0] >= 0 else np.asarray(vectors * np.abs(values) @ vectors.T)
