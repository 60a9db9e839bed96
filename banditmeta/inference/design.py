"""Which arm tells most about which is best: a transductive design (Yu, Bi and Tresp 2006, from memory).

Let each arm's expected reward be its mean plus fᵀu, for standard normal u. Observing an arm, whose reward has the
variance s = ‖f‖² + noise, takes (zᵀf)²/s from the variance of a target with the loadings z. Only differences between
targets decide which is best. So the arm's score is

    Var_z(zᵀf)/s

A non-linear link is replaced by its mean slope under the belief, and a mixture by the Gaussian with its moments.
"""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.inference.arms import Arms
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior
from banditmeta.model.likelihoods.quadrature import COARSE, expectation

#: In η, half of the step over which a slope is measured.
STEP = 0.05


class Linearised(NamedTuple):
    """The `loadings` f (M, K, k); and the variances (M, K) of each arm's random `effect` and of its `noise`."""

    loadings: Array
    effect: Array
    noise: Array


def linearised(belief: Posterior | Mixture, arms: Arms) -> Linearised:
    """In units of reward."""
    chances = np.array([chance for chance, _ in belief.parts()])[..., None]
    means, loadings, effects, noises = zip(*(_of_one(part, arms) for _, part in belief.parts()), strict=True)
    between = np.array(means) - np.sum(chances * means, axis=0)
    parts = [np.sqrt(c)[..., None] * np.dstack([f, d]) for c, f, d in zip(chances, loadings, between, strict=True)]
    return Linearised(np.dstack(parts), np.sum(chances * effects, axis=0), np.sum(chances * noises, axis=0))


def _of_one(posterior: Posterior, arms: Arms) -> tuple[Array, Array, Array, Array]:
    shared, deviation = posterior.loadings(arms)
    f, mean, likelihood = shared[..., :-1], shared[..., -1], posterior.likelihood
    if likelihood.is_linear:
        return mean, f, deviation**2, likelihood.variance(mean, posterior.noise)
    variance = np.vecdot(f, f) + deviation**2
    below, above = (expectation(likelihood.mean, mean + step, variance, COARSE) for step in (-STEP, STEP))
    slope = (above - below) / (2 * STEP)
    noise = expectation(lambda eta: likelihood.variance(eta, posterior.noise), mean, variance, COARSE)
    return (below + above) / 2, slope[..., None] * f, (slope * deviation) ** 2, noise


def design_scores(arms: Linearised) -> Array:
    """(M, K), where the targets are the arms themselves. An arm's random effect moves that one target."""
    F, effect, noise = arms
    K = F.shape[1]
    Z = F - F.mean(axis=1, keepdims=True)
    along = np.sum((F @ Z.mT) ** 2, axis=2) if F.shape[2] > K else np.vecdot(F @ (Z.mT @ Z), F)
    squares = along + 2 * effect * np.vecdot(Z, F) + effect**2 * (1 - 1 / K)
    return np.asarray(squares / K / (np.vecdot(F, F) + effect + noise))


def best_questions(questions: Linearised, targets: Array, k: int, *, are_compared: bool) -> Indices:
    """For one task: the positions of k, each the best given those before it. The `targets` are loadings (m, k).

    A covariance does not depend on the answers, so none is needed. Questions that `are_compared` make up one slate,
    which tells only how the others differ from its first.
    """
    F, noise = questions.loadings[0].copy(), questions.effect[0] + questions.noise[0]
    F -= are_compared * F.mean(axis=0)
    Z = targets - targets.mean(axis=0)
    moment = Z.T @ Z
    chosen: list[int] = []
    for _ in range(min(k, len(F))):
        s = np.vecdot(F, F) + noise
        scores = np.vecdot(F @ moment, F) / s
        scores[chosen] = -np.inf
        chosen.append(best := int(scores.argmax()))
        if are_compared and len(chosen) == 1:
            F = F - F[best]
            continue
        # Potter's update, as in `conditioning`.
        shrink = np.eye(len(moment)) - np.outer(F[best], F[best]) / (s[best] + np.sqrt(s[best] * noise[best]))
        F, moment = F @ shrink, shrink @ moment @ shrink
    return np.array(chosen, dtype=int)
