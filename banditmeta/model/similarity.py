"""Which items are alike: those whose η rise and fall together from task to task."""

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.schema import Schema
from banditmeta.model.model import Model
from banditmeta.model.summary import merged


def similarities(model: Model, schema: Schema, item: int) -> Array:
    """The correlation of each item's η with this one's, (I,), once the average item's is taken from both.

    An item's random effect counts in its variance, so one of which little is known is like no other. The item-to-item
    term counts as covariance. If the prior has no variance along the items, their vectors stand in.
    """
    assert schema.items is not None
    vectors = schema.items.vectors[:, : schema.items.width]
    vectors = vectors - vectors.mean(axis=0)
    Z = vectors @ merged(model.components, model.weights).factor[schema.item_features]
    if not Z.any():
        Z = vectors / np.where(vectors.any(axis=0), vectors.std(axis=0), 1)
    covariances = Z @ Z[item]
    if model.implicit and item < len(model.implicit.cooccurrence):
        np.add.at(covariances, model.implicit.neighbours[item], model.implicit.cooccurrence[item])
    variances = np.vecdot(Z, Z) + np.finfo(float).tiny ** 0.5
    if model.random_effects:
        variances += model.random_effects.of(np.arange(len(Z)))
    return np.asarray(covariances / np.sqrt(variances * variances[item]))
