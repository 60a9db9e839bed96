"""Which logged rows make up a slate, and in which slots."""

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs

AS_SLATES = "a task's rows of one time are a slate, with its slots in the order of {}"
AS_SINGLES = "a task's rows of one time repeat items, so they count as separate choices, and not as a slate"


def in_slots(logs: TaskLogs) -> tuple[TaskLogs, Indices, list[str]]:
    """The logs in order of time; each row's slot, counted from 0; and a note on how rows of one time were taken.

    A task's rows of one time and one offer are a slate, or else independent choices. A slate repeats no item. Two
    independent choices are the same with the chance Σp², which is the mean propensity of either. The logs are of slates
    if they have fewer than half as many repeats as that would give.
    """
    assert logs.propensity is not None and logs.item_codes is not None
    moments = _moments(logs)
    earlier = _earlier(moments)
    if not earlier.any():
        return logs.in_time_order(), earlier, []
    if 2 * _earlier([*moments, logs.item_codes]).sum() >= earlier @ logs.propensity:
        return logs.in_time_order(), 0 * earlier, [AS_SINGLES]
    positions = {
        name: values
        for name, values in _numeric_contexts(logs).items()
        if np.isin(values - values.min(), np.arange(earlier.max() + 1)).all() and not _earlier([*moments, values]).any()
    }
    name = next(iter(positions), None)
    logs = logs.in_time_order(ties=np.arange(logs.n_rows) if name is None else positions[name])
    return logs, _earlier(_moments(logs)), [AS_SLATES.format("the file's rows" if name is None else repr(name))]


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
