"""A prior that has also learnt from new rows, without its old ones at hand.

The new rows become sites under the fitted model, as in the fit. They then move the items, or for choices and without
ids the population; see `levels.rewards`, `implicit.update` and `mixed_model.online`.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Mask, check_choice, tell
from banditmeta._support.threads import one_blas_thread
from banditmeta.data.clock import Bulk, check_near, without_wrong_dates
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.lots import doubtful_rows, known_rows, lots_of
from banditmeta.data.ordering import in_id_order
from banditmeta.data.outliers import without_outliers
from banditmeta.data.slates import CHOICE_OR_NONE, choice_feedback
from banditmeta.data.times import as_numbers, is_dated, spelt
from banditmeta.learners.implicit.update import with_new_choices, with_new_clicks
from banditmeta.learners.levels.rewards import with_new_rewards
from banditmeta.learners.mixed_model.online import with_new_tasks
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice
from banditmeta.model.prior import Prior, Seen
from banditmeta.model.recoding import in_terms_of

#: What a prior is worth if it does not say what it was fitted on.
USUAL = Seen(tasks=200, rows=4000)


@one_blas_thread()
def updated(prior: Prior, logs: TaskLogs, overlap: str | None) -> Prior:
    check_logs(logs)
    if overlap is not None:
        check_choice("overlap", overlap, ["add"])
    seen = prior.seen or USUAL
    new = _new_rows(_on_the_clock(_checked(prior, logs), seen), seen, are_new=overlap == "add")
    if new is None:
        return prior
    after = Seen(seen.tasks + new.n_tasks, seen.rows + new.n_rows, seen.weight_unit, lots_of(new, seen.lots))
    likelihood = prior.model.likelihood
    may_be_scale = likelihood.is_linear or np.isfinite(likelihood.bounds[1])  # Counts and sums have no ceiling.
    prior, logs = in_terms_of(prior, in_id_order(without_outliers(new, may_have_codes=bool(may_be_scale)))[0])
    if prior.model.implicit:
        prior = (with_new_choices if new.is_implicit else with_new_clicks)(prior, logs, Settings())
    elif prior.schema and prior.schema.items and not isinstance(likelihood, Choice):
        prior = with_new_rewards(prior, logs, Settings())
    else:
        if prior.seen is None:
            tell(f"this prior does not say what it was fitted on, so it counts as {seen.rows:,} rows")
        prior = prior.with_model(with_new_tasks(prior.model, logs, seen, Settings()))
    return replace(prior, seen=after)


def _on_the_clock(logs: TaskLogs, seen: Seen) -> TaskLogs:
    """Less the rows with wrong dates."""
    lots = [lot for lot in seen.lots if lot.has_times]
    learnt = Bulk(min(lot.first for lot in lots), max(lot.last for lot in lots), seen.rows) if lots else None
    if learnt and logs.time is not None:
        check_near(logs, learnt)
    elif learnt:
        tell("the prior's rows had times and these have none (--time), so they count as no later than its last")
    return without_wrong_dates(logs, learnt)


def _new_rows(logs: TaskLogs, seen: Seen, *, are_new: bool) -> TaskLogs | None:
    """Less the rows that the prior has learnt from. Those that it may have learnt from must be said to be new."""
    known = known_rows(logs, seen.lots, beyond_chance=are_new)
    doubtful = doubtful_rows(logs, () if are_new else seen.lots) & ~known
    if doubtful.any():
        raise ValueError(
            f"{_describe_overlap(logs, doubtful, seen)}, so they may count twice. The prior is unchanged. If they are "
            'all new, pass overlap="add" (--overlap add). If some were learnt, or their rewards came late, leave them '
            "out, or update the prior from before them, or fit again on all the rows"
        )
    if known.any():
        tell(f"the prior has already learnt from {known.sum():,} of these {logs.n_rows:,} rows, so they are left out")
    return None if known.all() else logs.take(~known) if known.any() else logs


def _describe_overlap(logs: TaskLogs, doubtful: Mask, seen: Seen) -> str:
    if logs.time is None or not all(lot.has_times for lot in seen.lots if lot.sample):
        return "these rows overlap with an earlier fit or update, and both need times (--time) to tell which are new"
    times = as_numbers(logs.time[doubtful])
    ends = times.min(), times.max(), max(lot.last for lot in seen.lots)
    first, last, latest = (spelt(time, is_dated=is_dated(logs.time)) for time in ends)
    return (
        f"{len(times):,} of these rows, from {first} to {last}, overlap with times that the prior has learnt, which "
        f"end at {latest}. They are not exactly the rows that it had"
    )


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
    if isinstance(likelihood, Choice):
        logs = logs.changed(feedback=choice_feedback(logs.slate, logs.reward, logs.task))
        if logs.feedback == CHOICE_OR_NONE and not likelihood.may_take_none:
            raise ValueError("in the prior's logs an arm of every slate was taken, and not in these; fit again on all")
    wrong = logs.reward[~likelihood.admits(logs.reward)]
    if likelihood.is_exhaustive and len(wrong):
        raise ValueError(f"this prior is of rewards of {likelihood.rewards}, and one is {wrong[0]:g}")
    levels = prior.model.random_effects and prior.model.random_effects.levels
    if levels and levels.wandering and logs.time is not None and is_dated(logs.time) != levels.wandering.is_dated:
        kinds = ("numbers", "dates") if is_dated(logs.time) else ("dates", "numbers")
        raise ValueError("the prior's times were {}, and these are {}; write them alike".format(*kinds))
    return logs
