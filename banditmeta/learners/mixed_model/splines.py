"""The splines that may be tried: of a numeric column, and for a context also their products with its partners."""

from collections.abc import Iterator

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.schema import Schema
from banditmeta.model.basis import Spline

#: A context is crossed with its first this many partners.
MOST_PARTNERS = 30


def possible_splines(X: Array, schema: Schema | None, count: int) -> Iterator[Spline]:
    """For each of a row's own features that takes more than two values in the rows X, with this many knots."""
    columns = X[:, : schema.item_features.start] if schema else X
    crossing = schema.crossing if schema else None
    ordered = np.sort(columns.T)
    quantiles = np.quantile(ordered, np.linspace(0, 1, count), axis=1).T
    for column, values in enumerate(ordered):
        distinct = values[np.append(True, values[1:] > values[:-1])]
        knots = np.unique(quantiles[column]) if len(distinct) > count else distinct
        if len(distinct) > 2:
            yield Spline(column, knots)
        if len(distinct) > 2 and crossing and crossing.partners and column in crossing.context:
            yield Spline(column, knots, crossing.partners[:MOST_PARTNERS])
