"""Telling a rating scale from counts, sums and other numbers."""

import numpy as np

from banditmeta._support.checks import Array

#: A scale has at most this many values: 0 to 10 in halves.
MOST_VALUES = 21
#: The top of a scale holds at least this share of the rewards. Counts and sums thin out instead, and have no ceiling.
LEAST_TOP = 0.01


def scale_of(y: Array) -> Array | None:
    """The values of the scale that some rewards are on, if there is one: three or more, about evenly spaced."""
    values, counts = np.unique(y, return_counts=True)
    if not 3 <= len(values) <= min(MOST_VALUES, len(y) / 2) or counts[-1] < max(LEAST_TOP * len(y), 2):
        return None
    gaps = np.diff(values)
    return values if gaps.max() < 2.5 * gaps.min() else None  # A value that nobody gave leaves a double gap.
