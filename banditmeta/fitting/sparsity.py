"""Which features matter, by sparse Bayesian learning (Tipping and Faul 2003). The others get no mean and no variance.

The search has a simpler model, in which features are independent:

    w_j ~ N(μ_j, a_j)        μ_j ~ N(0, m_j)

A feature matters with the chance π, and then has a_j and m_j from a grid; otherwise both are zero. With the others as
they are, all that some rows say of one weight is a precision s and a natural mean q. A prior variance v for that weight
then adds (v·q²/(1 + vs) − log(1 + vs))/2 to the log-evidence.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from banditmeta._checks import Array, Mask
from banditmeta._stacks import inverse_cholesky
from banditmeta.blocks import Blocks, back_project
from banditmeta.fitting.loop import Fit
from banditmeta.fitting.rank import sample_of

#: The grid, besides zero, reaches from this share of an even part of the rewards' variance to all of it.
LEAST_SHARE, GRID = 0.1, 7
#: The search ends when the variances move by less than this share, or after so many sweeps.
SETTLED, MOST_SWEEPS = 0.1, 15
#: As a share of the rewards' deviation. It keeps C far from singular.
LEAST_NOISE = 0.01
#: A feature is kept from this chance on. To miss one that matters costs more than to keep one that does not.
LEAST_CHANCE = 0.2
#: The values of π that are tried, as log-odds.
LOG_ODDS = np.linspace(-7, 7, 57)


def fit_support(fit: Fit, seed: int) -> Mask | None:
    """The features that matter, with the intercept; or None, unless they are at most half of all."""
    theta = fit.optimum.parameters
    is_level = fit.units.one != 0
    d = len(is_level)
    if np.sum(~is_level) < 2:
        return None
    # What profiles add is a way of mattering too.
    blocks = sample_of(fit.marginal if fit.effect is None else fit.sites.marginal(), seed).blocks
    grid = np.append(0, np.geomspace(LEAST_SHARE / d, 1, GRID))
    # Short tasks cannot tell noise from variance in every feature, so the search starts between the two.
    a = theta.covariance.diagonal() + LEAST_SHARE / d
    m = np.maximum(theta.mean**2, a)
    sigma2 = max(theta.sigma2, LEAST_SHARE)
    for _ in range(MOST_SWEEPS):
        for_a, for_m, better_sigma2 = _evidence(blocks, a, np.where(is_level, 1, m), sigma2, grid)
        joint = for_a[:, :, None] + for_m[:, None, :]
        joint[:, 0, 0] = -np.inf
        chances = np.ones(d)
        chances[~is_level] = _chances(logsumexp(joint[~is_level], axis=(1, 2)) - np.log(len(grid) ** 2 - 1))
        posterior = softmax(joint, axis=(1, 2)) * chances[:, None, None]
        aim = posterior.sum(axis=2) @ grid
        if np.abs(aim - a).sum() < SETTLED * (a.sum() + LEAST_SHARE):
            break
        # All features move at once, so each goes half of the way.
        a = (a + aim) / 2
        m = (m + posterior.sum(axis=1) @ grid) / 2
        sigma2 = better_sigma2 if fit.likelihood.is_linear else sigma2
    support = chances > LEAST_CHANCE
    return support if 0 < np.sum(support & ~is_level) <= np.sum(~is_level) / 2 else None


def _chances(log_factors: Array) -> Array:
    """That each feature matters, from its Bayes factor. π has a uniform prior, and is averaged over."""
    pi = expit(LOG_ODDS)
    log_evidence = np.logaddexp(np.log(pi)[:, None] + log_factors, np.log1p(-pi)[:, None]).sum(axis=1)
    return np.asarray(softmax(log_evidence + np.log(pi * (1 - pi))) @ expit(LOG_ODDS[:, None] + log_factors))


def _evidence(blocks: Blocks, a: Array, m: Array, sigma2: float, grid: Array) -> tuple[Array, Array, float]:
    """What each value on the grid would add as a feature's a_j, and as its m_j, (d, grid) each; and a better σ².

    A task's rows have the covariance C = X·diag(a)·Xᵀ + σ²I.
    """
    roots = [inverse_cholesky((X * a) @ X.mT + sigma2 * np.eye(X.shape[1])) for _, X, _ in blocks]
    whitened = [(root @ X, np.matvec(root, y)) for root, (_, X, y) in zip(roots, blocks, strict=True)]
    A = sum((back_project(X, X) for X, _ in whitened), np.zeros((len(a), len(a))))
    b = sum((np.vecmat(y, X).sum(axis=0) for X, y in whitened), np.zeros(len(a)))
    deviations = np.sqrt(m)
    V = deviations[:, None] * np.linalg.inv(np.eye(len(a)) + A * deviations * deviations[:, None]) * deviations
    mean = V @ b
    whitened = [(X, y - X @ mean) for X, y in whitened]

    # Rows that the blocks' rotation removed are pure noise.
    leftover = blocks.leftover.sum() / sigma2
    dispersion = (leftover + sum(np.vdot(r, r) for _, r in whitened)) / blocks.n_rows or 1
    for_m = _gains(np.diag(A - A @ V @ A)[None], (b - A @ mean)[None], m, grid, dispersion)
    for_a = sum(_gains(np.einsum("tmd,tmd->td", X, X), np.vecmat(r, X), a, grid, dispersion) for X, r in whitened)

    # MacKay's update multiplies σ² by ‖C⁻¹r‖²/tr C⁻¹.
    squares = leftover / sigma2 + sum(np.sum(np.vecmat(r, R) ** 2) for R, (_, r) in zip(roots, whitened, strict=True))
    trace = (blocks.n_rows - sum(r.size for _, r in whitened)) / sigma2 + sum(np.vdot(R, R) for R in roots)
    return np.asarray(for_a), for_m, max(float(sigma2 * np.clip(squares / trace, 1 / 2, 2)), LEAST_NOISE**2)


def _gains(precision: Array, natural_mean: Array, present: Array, grid: Array, dispersion: float) -> Array:
    """From xᵀC⁻¹x and xᵀC⁻¹r, (T, d), where C has each feature's `present` variance in it. That is taken out first.

    C is taken times the residuals' `dispersion`. Were it too small, every feature would seem to matter.
    """
    kept = np.maximum(1 - present * precision, np.finfo(float).eps ** 0.5)
    s = precision.clip(0) / kept / dispersion
    q2 = (natural_mean / kept / dispersion) ** 2
    return np.column_stack([np.sum(v * q2 / (1 + v * s) - np.log1p(v * s), axis=0) / 2 for v in grid])
