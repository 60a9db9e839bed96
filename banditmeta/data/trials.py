"""Rows of k successes in n trials, as rows of 0 and 1.

A fit holds tasks out, and a few huge rows would leave it nothing to hold out. So a row's trials are dealt at random
into pieces. A piece becomes a row of 1 that weighs as its successes, and a row of 0 that weighs as its failures. In
small logs every piece is a single trial.
"""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import contents

#: All rows together are dealt into about this many pieces.
PIECES = 50_000
#: In one row. NumPy draws from no larger urn.
MOST_TRIALS = 10**9 - 1


def as_zeros_and_ones(logs: TaskLogs, trials: Array, *, are_visits: bool) -> TaskLogs:
    """The `logs` have the successes as their rewards. If their rows `are_visits`, each piece is a task of its own."""
    keys = [trials, *contents(logs), *(values for values in (logs.item_codes, logs.time) if values is not None)]
    order = np.lexsort(keys)  # The draws must not depend on the order of the file.
    pieces = np.ceil(trials * min(PIECES / trials.sum(), 1))
    rows, successes, sizes = _dealt(order, *(values[order].astype(int) for values in (logs.reward, trials, pieces)))
    by_row = np.argsort(rows, kind="stable")
    counts = np.column_stack([successes, sizes - successes])[by_row]
    piece, is_failure = counts.nonzero()
    rows = rows[by_row][piece]
    weight = counts[piece, is_failure] * (1.0 if logs.weight is None else logs.weight[rows])
    changes = {"reward": 1.0 - is_failure, "weight": None if (weight == 1).all() else weight}
    if are_visits:
        return logs.indexed(rows, slice(None), task_ids=np.arange(len(counts)), counts=np.bincount(piece), **changes)
    return logs.indexed(rows, slice(None), counts=np.bincount(logs.owners[rows]), **changes)


def _dealt(rows: Indices, successes: Indices, trials: Indices, pieces: Indices) -> tuple[Indices, Indices, Indices]:
    """Each piece's row, successes and trials. Rows are halved again and again, by draws without replacement."""
    rng = np.random.default_rng(0)
    while pieces.max() > 1:
        half = pieces // 2
        drawn = trials * half // pieces
        won = rng.hypergeometric(successes, trials - successes, drawn)
        parts = np.hstack([[rows, won, drawn, half], [rows, successes - won, trials - drawn, pieces - half]])
        rows, successes, trials, pieces = parts[:, parts[3] > 0]
    return rows, successes, trials
