"""The slates of logs that are evaluated, and two tests of what the estimates assume of them."""

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import in_time_order
from banditmeta.data.slates import EACH, slate_starts, slots_of
from banditmeta.data.times import as_numbers
from banditmeta.evaluation.verdicts import SURE, Overlap

#: Rows that are apart by at most this share of the logs' span may have been shown together: in a day, about a second.
MOMENT = 1e-5
#: The share of chance's pairs of paying slots that is still no sign of competition. Tastes alone remove a few.
FEWEST_PAIRS = 3 / 4
HIDDEN_SLATES = (
    "rows that follow each other at once repeat an item too seldom for separate choices. If they were shown together, "
    "name their column with slate (--slate); if an item could not come again, list those that could (offered)"
)
COMPETING_SLOTS = (
    "the slots compete: where one pays, the others of its slate pay less, as when users take at most one. A slot's "
    "propensity cannot tell what it would pay beside other items"
)


def in_slots(logs: TaskLogs) -> tuple[TaskLogs, Indices, list[str]]:
    """The logs in order of time; each row's slot, counted from 0; and a note on how slates were taken.

    Without `slate`, the times stand for it, unless a task then has an item twice in a slate.
    """
    assert logs.item_codes is not None
    slate = _moments(logs) if logs.slate is None else logs.slate
    repeats = pd.DataFrame({"slate": slate, "item": logs.item_codes}).duplicated().to_numpy()
    if repeats.any() and logs.slate is not None:
        row = [repeats.argmax()]
        raise ValueError(f"a slate of task {logs.task[row].tolist()[0]!r} has an item twice, and a slate repeats none")
    if repeats.any() or len(np.unique(slate)) == logs.n_rows:
        return in_time_order(logs.changed(slate=None, feedback=None)), np.zeros(logs.n_rows, dtype=int), []
    whose = "a task's rows of one time are taken as slates" if logs.slate is None else "there are slates"
    logs = in_time_order(logs.changed(slate=slate, feedback=EACH))
    assert logs.slate is not None
    slots, order = slots_of(logs.slate), "their times, or else of the file's rows"
    for name, values in _numeric_contexts(logs).items():
        rows = np.lexsort([values, np.cumsum(slots == 0)])
        if np.array_equal(values[rows] - values.min(), slots):
            logs, order = logs.indexed(rows, slice(None)), repr(name)
            break
    return logs, slots, [f"{whose} of up to {slots.max() + 1}, with their slots in the order of {order}"]


def _moments(logs: TaskLogs) -> Indices:
    """A number for each run of a task's rows that have one time and one offer."""
    if logs.time is None:
        return np.arange(logs.n_rows)
    keys = [logs.owners, logs.time, *([] if logs.offer_codes is None else [logs.offer_codes])]
    return np.cumsum(np.any([key != np.roll(key, 1) for key in keys], axis=0))


def _numeric_contexts(logs: TaskLogs) -> dict[str, Array]:
    """One of them may number the slots."""
    schema = logs.own_schema
    if schema is None or schema.crossing is None:
        return {}
    numeric = {column.name for column in schema.columns if column.categories is None}
    names = {at: schema.feature_names[at] for at in schema.crossing.context}
    return {name: logs.own_features[:, at] for at, name in names.items() if name in numeric}


def contradiction(logs: TaskLogs) -> str:
    """Why no method's value can be estimated, if so."""
    return HIDDEN_SLATES * _hide_slates(logs) if logs.slate is None else COMPETING_SLOTS * _slots_compete(logs)


def _hide_slates(logs: TaskLogs) -> bool:
    """Were rows separate choices, the logs would also cover the method that shows the last item again."""
    assert logs.propensity is not None and logs.item_codes is not None
    follows = (np.diff(logs.owners) == 0) & (logs.propensity[1:] < 1)
    if logs.offer_codes is not None:
        follows &= np.diff(logs.offer_codes) == 0
    if logs.time is not None:
        times = as_numbers(logs.time)
        follows &= np.diff(times) <= MOMENT * np.ptp(times)
    is_repeat = np.diff(logs.item_codes) == 0
    return bool(follows.any()) and not Overlap(1.0 * is_repeat[follows], logs.propensity[1:][follows]).is_identified


def _slots_compete(logs: TaskLogs) -> bool:
    """Whether two slots of a slate clearly pay together too seldom, given how often each item pays in each slot."""
    assert logs.slate is not None
    pays = 1.0 * (logs.reward > logs.reward.min())
    rates = pd.Series(pays).groupby([slots_of(logs.slate), logs.item_codes]).transform("mean").to_numpy()
    starts = slate_starts(logs.slate)
    pairs, by_chance = (np.sum(np.add.reduceat(own, starts) ** 2) / 2 - own @ own / 2 for own in (pays, rates))
    return bool(pairs < min(FEWEST_PAIRS * by_chance, by_chance - SURE * np.sqrt(max(by_chance, 0))))
