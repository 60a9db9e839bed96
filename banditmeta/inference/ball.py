"""Actions on the unit ball, where the best action under w is its direction."""

from dataclasses import dataclass

import numpy as np

from banditmeta._support.checks import Array, check_integer
from banditmeta.inference.arms import arms_for
from banditmeta.inference.mixture import Mixture
from banditmeta.inference.posterior import Posterior

#: Steps of the search for the most optimistic action.
STEPS = 6


@dataclass(frozen=True)
class Ball:
    """An offer of every vector of `dim` features whose length is at most 1. `choose` then returns the vector.

    Examples
    --------
    >>> prior = bm.Prior(mean=[3, 4], factor=[[1], [0]], noise=1)
    >>> bm.BayesGreedy().start(prior).choose(Ball(2)).tolist()
    [0.6, 0.8]
    """

    dim: int

    def __post_init__(self) -> None:
        check_integer("dim", self.dim, 1)


def directions(vectors: Array, rng: np.random.Generator) -> Array:
    """Each of (..., d) at length one. Under a vector of zeros all actions tie, so it gets a random direction."""
    is_zero = ~vectors.any(axis=-1, keepdims=True)
    if is_zero.any():
        vectors = np.where(is_zero, rng.standard_normal(vectors.shape), vectors)
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors))[..., None])


def most_optimistic(belief: Posterior | Mixture, alpha: float, rng: np.random.Generator) -> Array:
    """For each task, about the unit x with the highest Σ_c π_c·(xᵀŵ_c + α‖S_cᵀx‖), where S_c S_cᵀ is a covariance.

    That is convex in x, so a step to the direction of its gradient never lowers it. It can have two peaks, one at each
    end of the least known direction. So the search starts twice, on opposite sides of ŵ. Under a basis
    expansion, it climbs the linear part.
    """
    dim = len(belief.expansion.low) if belief.expansion else None
    parts = [(chance[:, None, None], posterior.roots[:, :dim]) for chance, posterior in belief.parts()]
    mean = belief.weights[:, None, :dim]
    aside = sum(
        chance * rng.standard_normal((len(root), 1, root.shape[2])) @ root.mT / np.sqrt(max(root.shape[2], 1))
        for chance, root in parts
    )
    x = directions(mean + alpha * aside * np.array([[1], [-1]]), rng)
    for _ in range(STEPS):
        gradient = mean
        for chance, root in parts:
            loadings = x @ root
            deviations = np.sqrt(np.vecdot(loadings, loadings) + np.finfo(float).tiny)[..., None]
            gradient = gradient + alpha * chance * (loadings / deviations) @ root.mT
        x = directions(gradient, rng)
    return np.asarray(
        x[np.arange(len(x)), belief.upper_bound(arms_for(belief.expansion, None, x), alpha).argmax(axis=1)]
    )
