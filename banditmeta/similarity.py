"""Which items are alike: those whose η rise and fall together from task to task."""

import numpy as np

from banditmeta._checks import Array
from banditmeta.model import Model, merged
from banditmeta.schema import Schema


def similarities(model: Model, schema: Schema, item: int) -> Array:
    """The correlation of each item's η with this one's, (I,), once the average item's is taken from both.

    An item's own part counts in its variance, so one of which little is known is like no other. A tight pair's lift
    counts as covariance. If the prior has no variance along the items, their standardised vectors stand in.
    """
    assert schema.items is not None
    vectors = schema.items.vectors[:, : schema.items.width]
    vectors = vectors - vectors.mean(axis=0)
    Z = vectors @ merged(model.components, model.weights).factor[schema.item_features]
    if not Z.any():
        Z = vectors / np.where(vectors.any(axis=0), vectors.std(axis=0), 1)
    covariances = Z @ Z[item]
    if model.choices and item < len(model.choices.lifts):
        np.add.at(covariances, model.choices.neighbours[item], model.choices.lifts[item])
    variances = np.vecdot(Z, Z) + np.finfo(float).tiny ** 0.5
    if model.own_parts:
        variances += model.own_parts.of(np.arange(len(Z)))
    return np.asarray(covariances / np.sqrt(variances * variances[item]))
