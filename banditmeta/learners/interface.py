"""What a learner must have to run here, and what the built-in ones have in common."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np

from banditmeta._support.checks import tell
from banditmeta._support.optional import declared, shortcut
from banditmeta.data.clock import without_wrong_dates
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import in_id_order
from banditmeta.learners.features import learn_features
from banditmeta.learners.scaler import root_mean_square
from banditmeta.learners.settings import Settings
from banditmeta.model.prior import Prior, Seen

#: Most learners do more harm than good on fewer tasks. One that is safe has a `fewest_tasks` of its own.
FEWEST_TASKS = 10
BLANK = "the learner found no direction and no mean, so play is at random; try empirical-bayes or auto"


class Learner(Protocol):
    """Settings that turn logs into a prior, or into whatever else a policy takes. See also `LearnerExtras`."""

    def fit(self, logs: TaskLogs, /) -> Any: ...


class LearnerExtras(NamedTuple):
    """What a learner may also have."""

    #: Like `fit`, from an earlier prior as a start. A subclass that changes `fit` alone has none.
    refit: Callable[[TaskLogs, Prior], Prior] | None = None
    #: The tasks, and the rows of each, from which it is safe to call.
    fewest_tasks: int | None = None
    fewest_rows: int = 1
    #: From the number of features to a prior for play before any logs.
    first_prior: Callable[[int], Any] | None = None
    #: A whole number also draws the item vectors.
    seed: Any = 0
    needs_items: bool = False
    #: Whether it tells a policy what that `asks`. It then fits the past logs under every protocol; or, if it
    #: `takes_truth`, the true prior stands in where there is one.
    is_briefing: bool = False
    takes_truth: bool = False
    #: For each setting, the values that tuning tries.
    grid: Mapping[str, Sequence[Any]] = {}


class ConvergenceWarning(UserWarning):
    """An optimiser ran out of iterations before it reached its tolerance."""


def warn_unconverged(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def noted_if_blank(prior: Prior) -> Prior:
    if prior.is_blank:
        tell(BLANK)
    return prior


def refuse_weights(learner: Learner, logs: TaskLogs) -> None:
    if logs.weight is not None:
        raise ValueError(f"{type(learner).__name__} cannot weigh rows; leave out weight and trials, or use Auto")


def settings_of(learner: Learner) -> Settings:
    seed = declared(LearnerExtras, learner).seed
    return Settings(seed=int(seed) if isinstance(seed, Integral) and int(seed) >= 0 else 0)


def refit(learner: Learner, logs: TaskLogs, previous: Prior | None) -> Prior:
    """`fit_any`, where only a `Prior` will do."""
    prior = fit_any(learner, logs, previous)
    if not isinstance(prior, Prior):
        raise ValueError(f"here fit must return a Prior, not {type(prior).__name__}")
    return prior


def fit_any(learner: Learner, logs: TaskLogs, previous: Any) -> Any:
    """What a learner makes of logs, with a warm start if there is one to give and the learner can take it.

    A `Prior` gets the logs' schema, with its item vectors, and their features' sizes, even if a plug-in left those out.
    """
    warm = shortcut(learner, "refit", "fit")
    logs = learn_features(logs, settings_of(learner)) if logs.needs_features else without_wrong_dates(logs)
    prior = learner.fit(logs) if warm is None or previous is None else warm(logs, previous)
    if prior is None:
        raise ValueError("fit must return a Prior, or whatever else its policy takes, not None")
    if not isinstance(prior, Prior):
        return prior
    if prior.dim != logs.dim:
        raise ValueError(f"fit returned a prior of {prior.dim} features for logs of {logs.dim}")
    if prior.feature_scale is None:
        prior = replace(prior, feature_scale=root_mean_square(logs.features), feature_mean=logs.features.mean(axis=0))
    prior = prior if prior.seen else replace(prior, seen=Seen.of(logs))
    return prior if prior.schema or not logs.schema else replace(prior, schema=logs.schema)


def warm_start(previous: Prior | None, logs: TaskLogs) -> Prior | None:
    """`previous`, if it can start a fit of these logs. After a new category, say, it cannot."""
    if previous is not None and not isinstance(previous, Prior):
        raise ValueError(f"previous must be a Prior, not {type(previous).__name__}")
    _note_loss(logs, previous)
    return previous if previous is not None and previous.dim == logs.dim else None


def _note_loss(logs: TaskLogs, previous: Prior | None) -> None:
    old = previous.schema.items if previous and previous.schema else None
    new = logs.schema.items if logs.schema else None
    lost = np.count_nonzero(new.positions(old.ids) < 0) if old and new and old is not new else 0
    if old and lost:
        loss = f"{lost:,} of the earlier prior's {len(old.ids):,} items"
    elif previous and previous.seen and logs.n_rows < previous.seen.rows / 2:
        loss = f"most of what the earlier prior knew: it had {previous.seen.rows:,} rows, and these are {logs.n_rows:,}"
    else:
        return
    tell(
        f"a refit learns from these logs alone, so it loses {loss}; give it the earlier rows too, or use prior.updated"
    )


def in_canonical_order(logs: TaskLogs) -> TaskLogs:
    """For a learner that draws a number for each row: a table's rows in an order that the file's does not change."""
    return in_id_order(logs.unordered())[0] if logs.schema and logs.time is None else logs
