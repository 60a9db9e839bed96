"""Splines of the logs' numeric columns. One that is a context also bends what it does to each of its partners."""

from collections.abc import Iterator

import numpy as np

from banditmeta._checks import Array
from banditmeta.bend import Spline
from banditmeta.schema import Schema

#: They lie at a column's quantiles. So many can follow about three waves, or as many steps.
KNOTS = 10
#: A context is crossed with its first so many partners.
MOST_PARTNERS = 30


def possible_splines(X: Array, schema: Schema | None) -> Iterator[Spline]:
    """For each of a row's own features that takes more than two values in the rows X."""
    own = X[:, : schema.item_features.start] if schema else X
    crossing = schema.crossing if schema else None
    for column, values in enumerate(own.T):
        distinct = np.unique(values)
        knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS))) if len(distinct) > KNOTS else distinct
        if len(distinct) > 2:
            yield Spline(column, knots)
        if len(distinct) > 2 and crossing and crossing.partners and column in crossing.context:
            yield Spline(column, knots, crossing.partners[:MOST_PARTNERS])
