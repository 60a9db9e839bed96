"""The model of `Hedged`: a prior's mixture with one more component, which transfers nothing but the rewards' level."""

from dataclasses import replace

import numpy as np

from banditmeta.model.model import Component, Model
from banditmeta.model.prior import Prior

#: The least share of the rewards' variance that learning alone expects to explain.
LEAST_SIGNAL = 1 / 3


def hedged(prior: Prior) -> Model:
    model = prior.model
    weights = np.append((1 - model.doubt) * model.weights, model.doubt)
    return replace(model, components=(*model.components, no_transfer(prior)), weights=weights)


def no_transfer(prior: Prior) -> Component:
    """Like `NoTransfer` on tasks drawn from `prior`: the rewards' level, and E w² spread evenly over the features."""
    parts, chances = prior.model.components, prior.model.weights
    scale = np.ones(prior.dim) if prior.feature_scale is None else prior.feature_scale
    centre = np.zeros(prior.dim) if prior.feature_mean is None else prior.feature_mean * prior.constant_features.any()
    padding = (0, parts[0].dim - prior.dim)  # The features of a basis expansion are standardised.
    is_constant = np.pad(prior.constant_features, padding)
    scale = np.pad(scale, padding, constant_values=1)
    centre = np.pad(centre, padding)
    deviation = np.sqrt(np.where(is_constant, scale**2, scale**2 - centre**2))

    squares = chances @ [part.mean**2 + np.vecdot(part.factor, part.factor) for part in parts]
    signal = float(squares @ (deviation**2 * ~is_constant))
    noise2 = float(chances @ [part.noise**2 for part in parts])
    if prior.model.likelihood.is_linear:
        # A prior that explains little has put the tasks' differences into its noise, so some of that is taken back.
        moved = max(LEAST_SIGNAL * (signal + noise2) - signal, 0)
        signal += moved
        noise2 -= moved
    else:
        signal = max(signal, 1)
    std = np.sqrt(signal / max(int(np.sum(~is_constant)), 1))

    mean = np.zeros(len(scale))
    factor = np.diag(std / deviation)
    if is_constant.any():  # It carries the level, and centres the other features.
        at = is_constant.argmax()
        levels = np.array([centre @ part.mean for part in parts])
        level = chances @ levels
        within = chances @ [np.sum((centre @ part.factor) ** 2) for part in parts]
        factor[at] = -centre * std / deviation / centre[at]
        factor[at, at] = np.sqrt(std**2 + within + chances @ (levels - level) ** 2) / centre[at]
        mean[at] = level / centre[at]
    return Component(mean, factor, float(np.sqrt(noise2)))
