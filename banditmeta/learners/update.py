"""A prior that has also learnt from new rows, without its old ones at hand.

The new rows become sites under the fitted model, as in the fit. They then move the items, or if there are no ids the
population; see `levels.rewards`, `levels.implicit` and `mixed_model.online`.
"""

from dataclasses import replace

from banditmeta._support.checks import tell
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.lots import known_rows, lots_of
from banditmeta.data.outliers import without_outliers
from banditmeta.data.times import is_dated
from banditmeta.learners.levels.implicit import with_new_choices
from banditmeta.learners.levels.rewards import with_new_rewards
from banditmeta.learners.mixed_model.online import with_new_tasks
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior, Seen
from banditmeta.model.recoding import in_terms_of

#: What a prior is worth if it does not say what it was fitted on.
USUAL = Seen(tasks=200, rows=4000)


@one_blas_thread()
def updated(prior: Prior, logs: TaskLogs) -> Prior:
    check_logs(logs)
    logs = _checked(prior, logs)
    seen = prior.seen or USUAL
    known = known_rows(logs, seen.lots)
    if known.any():
        tell(f"the prior has already learnt from {known.sum():,} of these {logs.n_rows:,} rows, so they are left out")
        if known.all():
            return prior
        logs = logs.take(~known)
    after = Seen(seen.tasks + logs.n_tasks, seen.rows + logs.n_rows, seen.weight_unit, seen.lots + lots_of(logs))
    logs, _ = without_outliers(logs).in_id_order()
    is_implicit = logs.is_implicit
    prior, logs = in_terms_of(prior, logs)
    if prior.model.implicit:
        prior = with_new_choices(prior, logs, Settings(), were_shown=not is_implicit)
    elif prior.schema and prior.schema.items:
        prior = with_new_rewards(prior, logs, Settings())
    else:
        if prior.seen is None:
            tell(f"this prior does not say what it was fitted on, so it counts as {seen.rows:,} rows")
        prior = prior.with_model(with_new_tasks(prior.model, logs, seen, Settings()))
    return replace(prior, seen=after)


def _checked(prior: Prior, logs: TaskLogs) -> TaskLogs:
    """Under implicit feedback, ratings become choices as they did in the fit, and so do rows that all pay 1."""
    schema = prior.schema
    if schema and schema.is_implicit and not logs.is_implicit and logs.items:
        is_binary = prior.model.likelihood.admits(logs.reward).all() and logs.reward.max() <= 1
        if schema.liked is not None and not is_binary:
            logs = logs.as_implicit(schema.liked)
        elif (logs.reward == 1).all():
            logs = logs.as_implicit(None)
    if logs.is_implicit and not prior.model.implicit:
        raise ValueError(
            "only a prior that Auto fitted to implicit feedback learns from rows without a reward; "
            "name their reward column (--reward), or fit again on all the rows"
        )
    likelihood = prior.model.likelihood
    wrong = logs.reward[~likelihood.admits(logs.reward)]
    if likelihood.is_exhaustive and len(wrong):
        raise ValueError(f"this prior is of rewards of {likelihood.rewards}, and one is {wrong[0]:g}")
    levels = prior.model.random_effects and prior.model.random_effects.levels
    if levels and levels.wandering and logs.time is not None and is_dated(logs.time) != levels.wandering.is_dated:
        kinds = ("numbers", "dates") if is_dated(logs.time) else ("dates", "numbers")
        raise ValueError("the prior's times were {}, and these are {}; write them alike".format(*kinds))
    return logs
