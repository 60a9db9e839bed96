"""A prior's mixture with the one that learning alone would use, and its guard against settling too early."""

from dataclasses import replace

import numpy as np

from banditmeta._checks import Array
from banditmeta.beliefs.mixture import Mixture
from banditmeta.model import Component
from banditmeta.prior import Prior

#: The weight of learning alone, before any reward is seen.
DOUBT = 0.05
#: The least share of the rewards' variance that learning alone expects to explain.
LEAST_SIGNAL = 1 / 3


class Hedge(Mixture):
    """It also counts the rows that repeat the one before. Only arms that vary explore by themselves."""

    def __init__(self, prior: Prior, n_tasks: int) -> None:
        components = (*prior.model.components, alone(prior))
        weights = np.append((1 - DOUBT) * prior.model.weights, DOUBT)
        super().__init__(replace(prior.model, components=components, weights=weights), n_tasks)
        self.last_row = np.zeros((n_tasks, prior.dim))
        self.repeats = np.zeros(n_tasks)
        #: Part of the state, since an agent of format version 1 does not widen.
        self.widening = np.array([2.0])

    def state(self) -> dict[str, Array]:
        return super().state() | {"last_row": self.last_row, "repeats": self.repeats, "widening": self.widening}

    def widened(self, alpha: float) -> Array:
        """Each task's `alpha`, (M, 1). It grows as UCB's does, with the repeats in place of the rounds."""
        return np.asarray(alpha * np.sqrt(1 + self.widening * np.log1p(self.repeats))[:, None])

    def observe(self, features: Array, rewards: Array) -> Array:
        self.repeats += (features == self.last_row).all(axis=1)
        self.last_row[:] = features
        return super().observe(features, rewards)

    def observe_history(self, features: Array, rewards: Array) -> float:
        rows = np.concatenate([self.last_row, features])
        self.repeats += (rows[1:] == rows[:-1]).all(axis=1).sum()
        self.last_row[:] = rows[-1]
        return super().observe_history(features, rewards)


def alone(prior: Prior) -> Component:
    """Like `NoTransfer` on tasks drawn from `prior`: the rewards' level, and E w² spread evenly over the features."""
    parts, chances = prior.model.components, prior.model.weights
    is_constant = prior.constant_features
    scale = np.ones(prior.dim) if prior.feature_scale is None else prior.feature_scale
    centre = np.zeros(prior.dim) if prior.feature_mean is None else prior.feature_mean * is_constant.any()
    spread = np.sqrt(np.where(is_constant, scale**2, scale**2 - centre**2))

    squares = chances @ [part.mean**2 + np.vecdot(part.factor, part.factor) for part in parts]
    signal = float(squares @ (spread**2 * ~is_constant))
    noise2 = float(chances @ [part.noise**2 for part in parts])
    if prior.model.likelihood.is_linear:
        # A prior that explains little has put the tasks' differences into its noise, so some of that is taken back.
        moved = max(LEAST_SIGNAL * (signal + noise2) - signal, 0)
        signal += moved
        noise2 -= moved
    else:
        signal = max(signal, 1)
    std = np.sqrt(signal / max(int(np.sum(~is_constant)), 1))

    mean = np.zeros(prior.dim)
    factor = np.diag(std / spread)
    if is_constant.any():  # It carries the level, and centres the other features.
        at = is_constant.argmax()
        levels = np.array([centre @ part.mean for part in parts])
        level = chances @ levels
        within = chances @ [np.sum((centre @ part.factor) ** 2) for part in parts]
        factor[at] = -centre * std / spread / centre[at]
        factor[at, at] = np.sqrt(std**2 + within + chances @ (levels - level) ** 2) / centre[at]
        mean[at] = level / centre[at]
    return Component(mean, factor, float(np.sqrt(noise2)))
