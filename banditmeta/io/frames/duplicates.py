"""Rows that were exported more than once."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Mask

#: Fewer rows cannot tell a doubled export from chance.
FEWEST_ROWS = 20
MOST_COPIES = 12


def duplicate_rows(task: NDArray[Any], reward: NDArray[Any], others: list[NDArray[Any]]) -> Mask | None:
    """The rows that repeat an earlier one in all these columns, if chance cannot explain them."""
    if len(task) < FEWEST_ROWS:
        return None
    key = pd.util.hash_array(task)
    for number, values in enumerate(others, 1):
        key = _joined(key, values)
        if number == min(3, len(others)) and _repeats(key) < len(task) / 20:  # Most tables are cleared by now.
            return None
    again = _repeats(key)
    whole = pd.Series(_joined(key, reward))
    if _repeats(whole.to_numpy()) < len(task) / 20:
        return None
    repeated = whole.duplicated().to_numpy()
    sizes = whole.value_counts().to_numpy()
    # Where rewards take many values, one task rarely gives an arm the same one twice. Where they take few it
    # often does, but only in copies of an export is nearly every row's count a multiple of one number.
    counts = pd.Series(reward).value_counts()
    if len(counts) > 12 and counts.iloc[0] < len(task) / 5 and repeated.sum() > 0.9 * again:
        return repeated
    copies = [times for times in range(2, MOST_COPIES + 1) if len(sizes) >= 10 and np.mean(sizes % times == 0) > 0.9]
    return whole.groupby(whole).cumcount().to_numpy() % copies[-1] != 0 if copies else None


def _joined(key: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(key * np.uint64(1_000_003) + pd.util.hash_array(np.ascontiguousarray(values)))


def _repeats(keys: NDArray[Any]) -> int:
    return int(np.count_nonzero(np.diff(np.sort(keys)) == 0))
