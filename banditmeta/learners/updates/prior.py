"""A prior that has also learnt from new rows, without its old ones at hand."""

import zlib
from dataclasses import replace

import numpy as np

from banditmeta._support.checks import tell
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.learners.updates.items import with_item_updates
from banditmeta.learners.updates.population import stepped
from banditmeta.model.prior import Prior, Seen
from banditmeta.model.recoding import in_terms_of

#: What a prior is worth if it does not say what it was fitted on.
USUAL = Seen(tasks=200, rows=4000)
#: Fewer rows are not recognised again.
FEWEST_ROWS = 50


@one_blas_thread()
def updated(prior: Prior, logs: TaskLogs) -> Prior:
    check_logs(logs)
    if logs.is_implicit:
        raise ValueError("an update needs a reward in each row; for implicit feedback, fit again on all the rows")
    likelihood = prior.model.likelihood
    wrong = logs.reward[~likelihood.admits(logs.reward)]
    if likelihood.is_exhaustive and len(wrong):
        raise ValueError(f"this prior is of rewards of {likelihood.rewards}, and one is {wrong[0]:g}")
    if was_last_update(prior, logs):
        tell("these look like the rows of this prior's last update; if they are, it now counts them twice")
    last = fingerprint(logs)
    prior, logs = in_terms_of(prior, logs.in_id_order()[0])
    seen = prior.seen or USUAL
    if prior.schema and prior.schema.items:
        prior = with_item_updates(prior, logs)
    else:
        if prior.seen is None:
            tell(f"this prior does not say what it was fitted on, so it counts as {seen.rows:,} rows")
        prior = prior.with_model(stepped(prior.model, logs, seen))
    return replace(prior, seen=Seen(seen.tasks + logs.n_tasks, seen.rows + logs.n_rows, last))


def was_last_update(prior: Prior, logs: TaskLogs) -> bool:
    """As when a daily job is run again. A few rewards, or equal ones, may well come twice."""
    is_distinctive = logs.n_rows >= FEWEST_ROWS and bool(np.ptp(logs.reward))
    return is_distinctive and prior.seen is not None and prior.seen.last == fingerprint(logs)


def fingerprint(logs: TaskLogs) -> int:
    """Of each item's, or else each task's, rows and rewards, whatever their order."""
    group = logs.owners if logs.item_codes is None else logs.item_codes
    rows = np.column_stack([np.bincount(group)[group], logs.reward])
    return 2 + zlib.crc32(rows[np.lexsort(rows.T)].tobytes())
