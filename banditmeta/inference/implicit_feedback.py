"""Learning from items that a task chose by itself, with no word of those that it passed over.

The task takes item i with the chance p_i = σ(η_i). One of its items, drawn at random, is then i with the chance

    p_i/Σ_j p_j

over the whole catalogue. So a choice tells what the task prefers, and how many it made tells nothing.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.model.likelihoods.bernoulli import logistic, softplus

#: Fisher scoring ends when a step gains less log-likelihood than this, or after this many steps or halvings.
SETTLED, MOST_STEPS = 0.05, 20


class Laplace(NamedTuple):
    """For each of M tasks, u ~ N(`mode`, `precision`⁻¹); and the log-posterior there, but for its normaliser."""

    mode: Array
    precision: Array
    log_posterior: Array


def implicit_posterior(
    means: Array, roots: Array, chosen: Array, counted: Mask, negatives: Array, weights: Array
) -> Laplace:
    """Laplace's approximation, for tasks with w = means + roots·u and a standard normal u: (M, d) and (M, d, k).

    Of the features `chosen` (M, ·, d), each task has n that are `counted`. A sum over the sampled `negatives`, with
    their `weights`, stands for the catalogue's. With s = ∂ log p/∂w = (1 − p)·x, and moments over the negatives in
    proportion to p,

        gradient = rootsᵀ(Σ_chosen s − n·E s) − u        precision = I + n·rootsᵀ(Cov s)·roots
    """
    M, _, k = roots.shape
    n = np.count_nonzero(counted, axis=1)

    def at(u: Array, tasks: Indices) -> tuple[Array, Array, Array]:
        """The log-posterior, the negatives' p, and the chosen items' η."""
        w = means[tasks] + np.matvec(roots[tasks], u)
        p, eta = logistic(w @ negatives.T), np.matvec(chosen[tasks], w)
        log_likelihood = -np.vecdot(softplus(-eta), counted[tasks]) - n[tasks] * np.log(p @ weights)
        return log_likelihood - np.vecdot(u, u) / 2, p, eta

    u, precision, moving = np.zeros((M, k)), np.empty((M, k, k)), np.arange(M)
    log_posterior, p, eta = at(u, moving)
    for _ in range(MOST_STEPS):
        R, before, step = roots[moving], log_posterior.copy(), np.zeros((M, k))
        usual, covariance = _moments_of_scores(p[moving], negatives, weights)
        precision[moving] = np.eye(k) + n[moving, None, None] * (R.mT @ covariance @ R)
        score = np.vecmat(logistic(-eta[moving]) * counted[moving], chosen[moving]) - n[moving, None] * usual
        step[moving] = np.linalg.solve(precision[moving], (np.vecmat(score, R) - u[moving])[..., None])[..., 0]
        trying = moving
        for _ in range(MOST_STEPS):
            log_posterior[trying], p[trying], eta[trying] = at(u[trying] + step[trying], trying)
            if not len(trying := trying[log_posterior[trying] < before[trying]]):
                break
            step[trying] /= 2
        u += step
        if not len(moving := np.flatnonzero(log_posterior - before >= SETTLED)):
            break
    return Laplace(u, precision, log_posterior)


def _moments_of_scores(p: Array, negatives: Array, weights: Array) -> tuple[Array, Array]:
    """E s (M, d) and Cov s (M, d, d), from each task's p of the negatives. Tasks that start alike share one."""
    p = p[:1] if (p == p[0]).all() else p
    shares = weights * p / (p @ weights)[:, None]
    mean = shares * (1 - p) @ negatives
    # Single precision halves the time. It costs few digits if x is centred, and the centre's terms are added after.
    centre = weights @ negatives / weights.sum()
    centred = (negatives - centre).astype(np.float32)
    squares = shares * (1 - p) ** 2
    scaled = (centred * own[:, None] for own in np.sqrt(squares, dtype=np.float32))  # Each stays in the cache.
    cross = (squares @ negatives - squares.sum(axis=1, keepdims=True) * centre / 2)[:, :, None] * centre
    return mean, np.array([X.T @ X for X in scaled]) + cross + cross.mT - mean[:, :, None] * mean[:, None]
