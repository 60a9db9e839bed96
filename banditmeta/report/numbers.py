"""Numbers as tables show them. NaN is an empty cell."""

import numpy as np


def decimals_for(size: float) -> int:
    """Enough to show three digits of a number of this size."""
    return int(np.clip(2 - np.floor(np.log10(size)), 0, 12))


def number(value: float, decimals: int) -> str:
    return "" if np.isnan(value) else f"{value + 0:.{decimals}f}"


def span(low: float, high: float, decimals: int) -> str:
    return "" if np.isnan(low) else f"{number(low, decimals)} to {number(high, decimals)}"
