"""Choices for a learner that knows only linear rewards.

Let every arm have the same chance, as in the logs on average. Near that point a slate's likelihood is that of a few
linear rows with a noise of 1; see `likelihoods.choice`. For a duel, the one row is half the difference of its arms,
and pays ±1. Far from that point chances saturate, so a linear fit finds weights that are too small. They are divided by
the variance that it leaves, which turns a linear probability model into a logit (Haggstrom 1983).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from banditmeta._support.checks import Array
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.data.slates import CHOICE_OR_NONE, rows_by_size, slate_starts
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import settings_of
from banditmeta.learners.scaler import Scaler
from banditmeta.model.likelihoods import Choice
from banditmeta.model.likelihoods.choice import SlateSite, differencing
from banditmeta.model.prior import Prior

#: What a line leaves of the variance of a duel that the better arm always wins.
LEAST_VARIANCE = 1 - 2 / np.pi
#: The `feedback` of linear rows.
DIFFERENCES = "differences"
Fit = TypeVar("Fit", bound=Callable[..., Prior])


def likelihood_of(logs: TaskLogs) -> Choice:
    return Choice(may_take_none=logs.feedback == CHOICE_OR_NONE)


def are_yes_or_no(logs: TaskLogs) -> bool:
    """Whether these are slates of clicks, or the `linear_rows` of choices. Such rows are mostly noise to a line."""
    return logs.feedback == DIFFERENCES or (logs.slate is not None and bool(np.isin(logs.reward, (0, 1)).all()))


def on_differences(fit: Fit) -> Fit:
    """Decorate a linear learner's `fit` or `refit`, so that it also learns from logs of choices.

    Examples
    --------
    >>> class Mine:
    ...     @on_differences
    ...     def fit(self, logs):
    ...         weights = np.linalg.lstsq(logs.features, logs.reward)[0]
    ...         return bm.Prior(weights, np.eye(logs.dim), np.std(logs.reward - logs.features @ weights))
    >>> Mine().fit(bm.Gaussian(dim=5).sample(0, slots=2, feedback="choice").logs).likelihood
    'choice'
    """

    @wraps(fit)
    def fit_any_logs(self: Any, logs: TaskLogs, *arguments: Any, **options: Any) -> Prior:
        check_logs(logs)
        if not logs.are_choices:
            return fit(self, logs, *arguments, **options)
        logs = learn_features(logs, settings_of(self))
        arguments = tuple(None if isinstance(value, Prior) else value for value in arguments)  # Its units differ.
        return _prior_of_choices(fit(self, linear_rows(logs), *arguments, **options), logs)

    return cast(Fit, fit_any_logs)


def _level(logs: TaskLogs, eta: Array) -> float:
    """What to add to the rows' η, so that slates go untaken as often as these did."""
    assert logs.slate is not None
    log_odds = np.logaddexp.reduceat(eta, slate_starts(logs.slate))
    share = (logs.reward.sum() + 0.5) / (len(log_odds) + 1)
    ends = logit(share) - log_odds.max() - 1, logit(share) - log_odds.min() + 1
    return float(brentq(lambda level: expit(log_odds + level).mean() - share, *ends))


def linear_rows(logs: TaskLogs) -> TaskLogs:
    """Each slate as one row for each of its differences."""
    assert logs.slate is not None
    has_none = likelihood_of(logs).may_take_none
    level = _level(logs, np.zeros(logs.n_rows)) if has_none else 0.0
    features, reward = np.zeros_like(logs.features), np.zeros(logs.n_rows)
    is_used = np.zeros(logs.n_rows, dtype=bool)
    for rows in rows_by_size(logs.slate):
        D = differencing(rows.shape[1], has_none=has_none)
        own = rows[:, : len(D)]
        usual: Array = np.full((1, len(D)), level)
        site = SlateSite.under(usual, np.zeros((1, len(D), len(D))), logs.reward[own])
        U, reward[own] = site.less(usual).rows()
        features[own] = U @ D @ logs.features[rows]
        is_used[own] = True
    plain = logs.with_features(features, None).changed(reward=reward, feedback=DIFFERENCES, items=None, item_codes=None)
    return plain.take(is_used)


def _prior_of_choices(linear: Prior, logs: TaskLogs) -> Prior:
    scaler = Scaler.scaled(logs)
    variance = float(np.clip(linear.noise**2, LEAST_VARIANCE, 1))
    mean, factor = linear.mean / variance, linear.factor / variance
    if likelihood_of(logs).may_take_none:
        eta = logs.features @ mean + np.sum((logs.features @ factor) ** 2, axis=1) / 2
        mean = mean + _level(logs, eta) * scaler.forward @ scaler.one
    effect = None if linear.profile_effect is None else linear.profile_effect / variance
    changes: dict[str, Any] = {"mean": mean, "factor": factor, "profile_effect": effect}
    changes |= {"noise": np.pi / np.sqrt(6), "likelihood": likelihood_of(logs)}
    return replace(linear, **changes | scaler.about)
