"""A mixture of Gaussians, fitted by EM on the coordinates α in which the fitted population is N(0, I).

All that a task's sites say of its α is the log-likelihood bᵀα − αᵀAα/2, so EM needs only A (T, k, k) and b (T, k).
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans, vq

from banditmeta._support.checks import Array
from banditmeta._support.progress import progress
from banditmeta._support.solves import inverse_cholesky
from banditmeta.learners.mixed_model.fit import Fit
from banditmeta.learners.mixed_model.marginal import Parameters, inverse_root
from banditmeta.learners.mixed_model.shrinkage import least_tau2
from banditmeta.learners.settings import Settings

#: The search ends when this many numbers of components in a row bring no gain.
PATIENCE = 2
#: EM stops after this many steps, or when one gains less log-likelihood than this for each task.
MOST_STEPS, SETTLED = 100, 2e-3
#: A direction whose variance is within this factor of the least is left to τ.
LEAST_RATIO = 2
#: Keeps an empty component's size, and a flat one's covariance, above zero.
TINY = 1e-9


class GaussianMixture(NamedTuple):
    """α ~ Σ_c weights_c·N(means_c, roots_c·roots_cᵀ), with shapes (C,), (C, k) and (C, k, k)."""

    weights: Array
    means: Array
    roots: Array


class _Posteriors(NamedTuple):
    """Each task's log-evidence (T,); and given each component, its chance (C, T) and α's mean and root."""

    log_evidence: Array
    chances: Array
    means: Array
    roots: Array


def fit_components(fit: Fit, count: int | None) -> tuple[list[Parameters], Array]:
    """`count` components and their weights; or if that is None, as many as pay for their parameters."""
    settings = fit.settings
    rng = np.random.default_rng(settings.seed)
    theta = _strongest_first(fit)
    k = min(theta.rank, settings.component_directions)
    A, b = fit.marginal.on_latents(theta)
    tasks = rng.permutation(len(b))[: settings.sample_tasks]
    A, b = _leading(A[tasks], b[tasks], k)
    mixture = _best_count(A, b, settings, rng) if count is None else _em(A, b, count, rng)[0]
    leading, others = theta.L[:, :k], theta.L[:, k:]
    components = [
        theta._replace(mean=theta.mean + leading @ mean, L=np.hstack([leading @ root, others]))
        for mean, root in zip(mixture.means, mixture.roots, strict=True)
    ]
    return components, mixture.weights


def one_task_components(fit: Fit) -> tuple[list[Parameters], Array]:
    """One past task cannot tell how alike tasks are, so the mixture has a component for each correlation ρ.

    If every w is N(0, qI), and the past task's has the posterior N(m, V), a new one's is N(ρm, ρ²V + (1 − ρ²)·qI).
    """
    fitted, shrunk = fit.optimum.parameters, fit.parameters
    floor = least_tau2(fit.marginal, shrunk.sigma2, fit.settings)
    information = fit.marginal.information(shrunk._replace(tau2=0.0)).expected
    root = inverse_root(information + np.eye(fit.scaler.dim) / shrunk.tau2)
    components = [
        Parameters(
            np.where(fit.scaler.one, 1, rho) * fitted.mean,
            rho * root,
            (1 - rho**2) * shrunk.tau2 + floor,
            shrunk.sigma2,
        )
        for rho in (0, 0.7, 1)
    ]
    return components, np.full(3, 1 / 3)


def _strongest_first(fit: Fit) -> Parameters:
    """The same population, with L's directions in order. With few features, those that τ stands for are in L too."""
    theta = fit.parameters
    if fit.scaler.dim <= fit.settings.component_directions:
        tau2 = min(theta.tau2, least_tau2(fit.marginal, theta.sigma2, fit.settings))
        values, vectors = np.linalg.eigh(theta.covariance)
        theta = theta._replace(
            L=(vectors * np.sqrt((values - tau2).clip(0)))[:, values > LEAST_RATIO * tau2], tau2=tau2
        )
    strength = theta.L.T @ fit.marginal.blocks.moment() @ theta.L
    return theta._replace(L=theta.L @ np.linalg.eigh(strength).eigenvectors[:, ::-1])


def _leading(A: Array, b: Array, k: int) -> tuple[Array, Array]:
    """The likelihood of the first k coordinates, with the others integrated out: a Schur complement."""
    through = np.linalg.solve(A[:, k:, k:] + np.eye(b.shape[1] - k), A[:, k:, :k])
    return A[:, :k, :k] - A[:, :k, k:] @ through, b[:, :k] - np.vecmat(b[:, k:], through)


def _best_count(A: Array, b: Array, settings: Settings, rng: np.random.Generator) -> GaussianMixture:
    """Each component is charged for a weight, a mean and k variances: the rest of its covariance is mostly shared."""
    T, k = b.shape
    penalty = settings.penalty_per_parameter * (1 + 2 * k)
    best, best_score = _em(A, b, 1, rng)
    misses = 0
    for number, count in enumerate(settings.component_counts):
        if misses == PATIENCE or not k or count > T / 2:  # A component needs two tasks to have a variance.
            break
        progress("Looking for mixture components", number, len(settings.component_counts))
        mixture, log_evidence = _em(A, b, count, rng)
        misses += 1
        if log_evidence - (count - 1) * penalty > best_score:
            best = mixture
            best_score = log_evidence - (count - 1) * penalty
            misses = 0
    return best


def _em(A: Array, b: Array, count: int, rng: np.random.Generator) -> tuple[GaussianMixture, float]:
    """From k-means on the tasks' posterior means. Also gives the log-evidence."""
    T, k = b.shape
    posteriors = _expect(A, b, GaussianMixture(np.ones(1), np.zeros((1, k)), np.eye(k)[None]))
    labels = np.zeros(T)
    if k and count > 1:
        centres, _ = kmeans(posteriors.means[0], min(count, T), iter=6, thresh=1e-3, seed=rng)
        labels, _ = vq(posteriors.means[0], centres)
    posteriors = posteriors._replace(chances=(labels == np.arange(count)[:, None]) + TINY)
    before = -np.inf
    for _ in range(MOST_STEPS):
        mixture = _maximise(posteriors)
        posteriors = _expect(A, b, mixture)
        if posteriors.log_evidence.mean() - before < SETTLED:
            break
        before = posteriors.log_evidence.mean()
    return mixture, float(posteriors.log_evidence.sum())


def _expect(A: Array, b: Array, mixture: GaussianMixture) -> _Posteriors:
    """Given N(m, RRᵀ), α has the posterior covariance S = R(I + RᵀAR)⁻¹Rᵀ and the mean m + Sh, for h = b − Am.

    The log-evidence is (bᵀm + hᵀm + hᵀSh − log|I + RᵀAR|)/2.
    """
    C, k = mixture.means.shape
    R = mixture.roots[:, None]
    m = mixture.means[:, None]
    whiten = inverse_cholesky((R.mT @ A @ R + np.eye(k)).reshape(C * len(b), k, k)).reshape(C, len(b), k, k)
    root = R @ whiten.mT
    h = b - np.matvec(A, m)
    u = np.vecmat(h, root)
    joint = (np.vecdot(b + h, m) + np.vecdot(u, u)) / 2 + np.log(np.einsum("ctii->cti", whiten)).sum(axis=2)
    joint += np.log(mixture.weights)[:, None]
    evidence = np.logaddexp.reduce(joint, axis=0)
    return _Posteriors(evidence, np.exp(joint - evidence), m + np.matvec(root, u), root)


def _maximise(posteriors: _Posteriors) -> GaussianMixture:
    """Each component's share, mean and covariance. The last is pulled toward the pooled one, as by k + 2 more tasks."""
    _, chances, means, roots = posteriors
    (C, T) = chances.shape
    k = means.shape[2]
    sizes = chances.sum(axis=1) + TINY
    centres = np.vecmat(chances, means) / sizes[:, None]
    # Each task adds chance·(S + (mean − centre)(mean − centre)ᵀ), which is one product of stacked roots.
    deviations = np.concatenate([np.broadcast_to(roots, (C, T, k, k)), (means - centres[:, None])[..., None]], axis=3)
    deviations = (deviations * np.sqrt(chances)[..., None, None]).transpose(0, 2, 1, 3).reshape(C, k, T * (k + 1))
    scatter = deviations @ deviations.mT
    covariances = (scatter + (k + 2) * scatter.sum(axis=0) / T) / (sizes + k + 2)[:, None, None]
    return GaussianMixture((sizes + 1) / np.sum(sizes + 1), centres, np.linalg.cholesky(covariances + TINY * np.eye(k)))
