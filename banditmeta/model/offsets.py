"""From an item's level, in which its expected reward is linear, to the offset that agents add to its η."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.features import as_arms
from banditmeta.data.schema import Schema
from banditmeta.model.levels import ItemLevels
from banditmeta.model.model import Model
from banditmeta.model.summary import merged

#: A level leaves at least this share of the way from the fit's expected reward to a bound of the rewards.
LEAST_LEFT = 1e-3


class TypicalRows:
    """Each item's row for an unknown task at the average moment, and last any new item's, (I + 1,) each.

    Apart from the level, its η has the `mean`, and the `variance` plus that of its random effect. The fit's `line`
    through the link is for random effects with the variances `of_effects`.
    """

    def __init__(self, model: Model, schema: Schema, feature_mean: Array | None, of_effects: Array) -> None:
        assert schema.items is not None
        items = np.append(np.arange(len(schema.items.ids)), -1)
        average = np.ones(model.summary.dim) if feature_mean is None else feature_mean
        X = as_arms(schema, np.tile(average[: schema.item_features.start], (len(items), 1)), items)
        X = model.expansion(X) if model.expansion else X
        population = merged(model.components, model.weights)
        self.likelihood = model.likelihood
        self.mean = X @ population.mean
        self.variance = np.sum(np.square(X @ population.factor), axis=1)
        noise = population.noise * (model.random_effects.noise_share**0.5 if model.random_effects else 1)
        self.line = self.likelihood.linearised(self.mean, self.variance + of_effects, noise)

    def offsets(self, levels: ItemLevels, of_effects: Array) -> Array:
        """Those at which each item pays what its level says, if its random effect now has that variance.

        So an item is never expected to pay more for being less known.
        """
        if self.likelihood.is_linear:
            return levels.means
        expected, slope, _ = self.line
        change = (slope * levels.means).clip(
            *((1 - LEAST_LEFT) * (bound - expected) for bound in self.likelihood.bounds)
        )
        return self.likelihood.mean_of_eta(expected + change, self.variance + of_effects, self.mean) - self.mean
