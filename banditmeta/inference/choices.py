"""What a belief expects of a slate, and a walk along logged choices."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.batches import BATCH
from banditmeta.data.logs import TaskLogs
from banditmeta.data.slates import CHOICE_OR_NONE, slate_sizes, slate_starts, slots_of
from banditmeta.inference.arms import Arms, arms_for
from banditmeta.inference.belief import Belief
from banditmeta.inference.mixture import Mixture, belief_of
from banditmeta.inference.posterior import Posterior
from banditmeta.model.likelihoods.choice import normal_points, softmax
from banditmeta.model.model import Model

#: The points over which an agent's chances are averaged, and those of a walk.
POINTS, WALKING_POINTS = 1024, 128


class Chances(NamedTuple):
    """Each arm's chance among its slate under R `draws` of η, (M, K, R), and the draws' `weights` (M, R)."""

    draws: Array
    weights: Array

    @classmethod
    def of(cls, belief: Belief, arms: Arms, *, has_none: bool, points: int = POINTS) -> "Chances":
        if not isinstance(belief, Posterior | Mixture):
            return cls(softmax(belief.predict(arms)[..., None], has_none=has_none), np.ones((len(arms.features), 1)))
        draws, weights = [], []
        for chance, posterior in belief.parts():
            shared = posterior.loadings(arms)[0]
            F, mean = shared[..., :-1], shared[..., -1]
            F = F if has_none else F - F.mean(axis=1, keepdims=True)
            # The leading directions come first, where the points are most even. No order of the arms changes them.
            U, sizes, directions = np.linalg.svd(F, full_matrices=False)
            signs = np.sign(directions.sum(axis=2))
            z = normal_points(points, sizes.shape[1])
            draws.append(softmax(mean[..., None] + U * (signs * sizes)[:, None] @ z.T, has_none=has_none))
            weights.append(np.repeat(chance[:, None] / len(z), len(z), axis=1))
        return cls(np.dstack(draws), np.hstack(weights))

    @property
    def mean(self) -> Array:
        return np.asarray(np.matvec(self.draws, self.weights))

    def interval(self, level: float) -> Array:
        """(M, K, 2)."""
        weights = np.broadcast_to(self.weights[:, None], self.draws.shape)
        ends = np.quantile(self.draws, [(1 - level) / 2, (1 + level) / 2], 2, method="inverted_cdf", weights=weights)
        return np.moveaxis(ends, 0, -1)


def choice_log_likelihoods(model: Model, logs: TaskLogs, known: Indices, most: int) -> Array:
    """Of each slate, given its task's earlier ones but at most `known` (T,); NaN after a task's first `most`."""
    assert logs.slate is not None
    starts, has_none = slate_starts(logs.slate), logs.feedback == CHOICE_OR_NONE
    owners, sizes = logs.owners[starts], slate_sizes(logs.slate)
    places = slots_of(owners)
    found = np.full(len(starts), np.nan)
    step = max(BATCH // max(logs.dim**2, WALKING_POINTS), 1)
    for first in range(0, logs.n_tasks, step):
        belief: Any = belief_of(model, min(step, logs.n_tasks - first))
        if logs.profiles is not None:
            belief.personalise(logs.profiles[first : first + step])
        for slates in _in_turn(np.flatnonzero((owners // step == first // step) & (places < most)), places, sizes):
            rows, tasks = starts[slates, None] + np.arange(sizes[slates[0]]), owners[slates] - first
            arms, taken = arms_for(belief.expansion, None, logs.features[rows]), logs.reward[rows]
            chances = Chances.of(belief.subset(tasks), arms, has_none=has_none, points=WALKING_POINTS).mean
            chance = np.where(taken.any(axis=1), np.vecdot(chances, taken), 1 - chances.sum(axis=1))
            found[slates] = np.log(np.maximum(chance, np.finfo(float).eps))
            if (learns := places[slates] < known[owners[slates]]).any():
                (some := belief.subset(tasks[learns])).observe_choice(arms[learns], taken[learns], has_none=has_none)
                belief.put(tasks[learns], some)
    return found


def _in_turn(slates: Indices, places: Indices, sizes: Indices) -> Iterator[Indices]:
    """Those of one size that are their tasks' first, and so on."""
    keys = places[slates] * (sizes.max() + 1) + sizes[slates]
    order = np.argsort(keys, kind="stable")
    return iter(np.split(slates[order], slate_starts(keys[order])[1:]))
