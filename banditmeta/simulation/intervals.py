"""The one interval that every table and figure uses."""

import numpy as np
from scipy.special import stdtrit

from banditmeta._checks import Array


def mean_interval(values: Array) -> tuple[Array, Array, Array]:
    """The mean over repeats (axis 0) and its 95% Student's t interval, which is NaN for one repeat."""
    n = len(values)
    mean = values.mean(axis=0)
    half = stdtrit(n - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(n) if n > 1 else np.nan
    return mean, mean - half, mean + half
