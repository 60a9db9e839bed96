"""Which logged rows make up a slate, and in which slots."""

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs

AS_SLATES = "a task's rows of one time are taken as slates of up to {}, with their slots in the order of {}"
AS_SINGLES = "a task's rows of one time repeat items, so they count as separate choices, and not as a slate"
#: A slot is part of a slate if it repeats an earlier one's item at most this share as often as by chance.
REPEATS = 0.1


def in_slots(logs: TaskLogs) -> tuple[TaskLogs, Indices, list[str]]:
    """The logs in order of time; each row's slot, counted from 0; and a note on how rows of one time were taken.

    A task's rows of one time and one offer are a *moment*. If times are coarse, it may hold several slates.
    """
    moments = _moments(logs)
    earlier = _earlier(moments)
    if not earlier.any():
        return logs.in_time_order(), earlier, []
    for name in _numeric_contexts(logs):
        if _numbers_slots(_numeric_contexts(logs)[name], moments, earlier):
            logs = logs.in_time_order()
            values = _numeric_contexts(logs)[name]
            slots = (values - values.min()).astype(int)
            return logs, slots, [AS_SLATES.format(slots.max() + 1, repr(name))]
    size = _slate_size(logs, moments, earlier)
    if size == 1:
        return logs.in_time_order(), 0 * earlier, [AS_SINGLES]
    logs = logs.in_time_order(ties=np.arange(logs.n_rows))
    return logs, _earlier(_moments(logs)) % size, [AS_SLATES.format(size, "the file's rows")]


def _numbers_slots(values: Array, moments: list[Indices | Array], earlier: Indices) -> bool:
    """Whether each moment's rows have the lowest value, the next whole number, and so on, once for each slate."""
    slots, wanted = values - values.min(), earlier % (np.ptp(values) + 1)
    found, wanted = (own[np.lexsort([own, *moments])] for own in (slots, wanted))
    return bool(slots.any() and np.array_equal(found, wanted))


def _slate_size(logs: TaskLogs, moments: list[Indices | Array], earlier: Indices) -> int:
    """A slate repeats no item, so it ends where a moment's rows begin to.

    Two independent choices are the same with the chance Σp², which is the mean propensity of either.
    """
    assert logs.propensity is not None and logs.item_codes is not None
    repeats = np.bincount(earlier, _earlier([*moments, logs.item_codes]))
    by_chance = np.bincount(earlier, earlier * logs.propensity)
    return int(np.append(repeats > REPEATS * by_chance, True).argmax())


def _moments(logs: TaskLogs) -> list[Indices | Array]:
    time = np.arange(logs.n_rows) if logs.time is None else logs.time
    return [logs.owners, time, *([] if logs.offer_codes is None else [logs.offer_codes])]


def _earlier(keys: list[Indices | Array]) -> Indices:
    """For each row, how many before it have the same keys."""
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).cumcount().to_numpy()


def _numeric_contexts(logs: TaskLogs) -> dict[str, Array]:
    """One of them may number the slots."""
    schema = logs.own_schema
    if schema is None or schema.crossing is None:
        return {}
    numeric = {column.name for column in schema.columns if column.categories is None}
    names = {at: schema.feature_names[at] for at in schema.crossing.context}
    return {name: logs.own_features[:, at] for at, name in names.items() if name in numeric}
