"""Learning from items that a task chose by itself, with no word of those that it passed over.

The task takes item i with the chance p_i = σ(η_i). One of its items, drawn at random, is then i with the chance

    p_i/Σ_j p_j

over the whole catalogue. So a choice tells what the task prefers, and how many it made tells nothing.
"""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.model.likelihoods.bernoulli import logistic, softplus

#: Fisher scoring ends when a step gains less log-likelihood than this, or after this many steps or halvings.
SETTLED, MOST_STEPS = 0.05, 20


def condition_on_implicit(matrix: Array, chosen: Array, negatives: Array, weights: Array) -> float:
    """Condition [S a] on n choices, in place, by Laplace's approximation. Returns their log-likelihood.

    `chosen` (n, k + 1) and the sampled `negatives` are arms times the matrix: each is (z, η₀), with η = zᵀu + η₀ for a
    standard normal u. The negatives' sum, with their `weights`, stands for the catalogue's. With s = ∂ log p/∂u =
    (1 − p)·z, and moments over the negatives in proportion to p,

        gradient = Σ_chosen s − n·E s − u        precision = I + n·Cov s
    """
    n, k = len(chosen), matrix.shape[1] - 1
    Z = negatives[:, :k].astype(np.float32)  # They are only a sample, and this halves the time.

    def at(u: Array) -> tuple[float, Array]:
        """The log-posterior, and the negatives' p."""
        p = logistic(Z @ u.astype(np.float32) + negatives[:, k])
        return float(-softplus(-chosen @ np.append(u, 1)).sum() - n * np.log(weights @ p) - u @ u / 2), p

    u: Array = np.zeros(k)
    log_posterior, p = at(u)
    for _ in range(MOST_STEPS):
        roots = np.sqrt(weights * p / (weights @ p))
        scaled = Z * (roots * (1 - p)).astype(np.float32)[:, None]
        usual = roots.astype(np.float32) @ scaled
        precision = np.eye(k) + n * (scaled.T @ scaled - np.outer(usual, usual))
        gradient = logistic(-chosen @ np.append(u, 1)) @ chosen[:, :k] - n * usual - u
        step = np.linalg.solve(precision, gradient)
        before = log_posterior
        for _ in range(MOST_STEPS):
            log_posterior, p = at(u + step)
            if log_posterior > before:
                break
            step /= 2
        u = u + step
        if log_posterior - before < SETTLED:
            break
    root = np.linalg.cholesky(precision)
    matrix[:, k] += matrix[:, :k] @ u
    matrix[:, :k] = np.linalg.solve(root, matrix[:, :k].T).T
    return log_posterior - float(np.log(root.diagonal()).sum())
