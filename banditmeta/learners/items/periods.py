"""Period effects: what moves all rewards at once, such as a weekend or a campaign.

They change no choice. But an item that had more of the traffic in good periods would look better than it is. So for a
row of the item i in the period p,

    z = b_i + g_p + noise        b_i ~ N(0, 1/prior precision_i)        g_p ~ N(0, G)

With b integrated out, items are compared only within periods. G maximises the evidence.
"""

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices
from banditmeta.data.logs import TaskLogs
from banditmeta.data.splits import task_folds
from banditmeta.data.times import as_numbers, periods_of
from banditmeta.learners.items.means import best_shrinkage, shrunk_means
from banditmeta.learners.settings import Settings
from banditmeta.learners.significance import is_clear_gain
from banditmeta.model.likelihoods import usual_likelihood

#: The values of G that are tried, times the precision of the best-known contrast of periods.
VARIANCES = np.logspace(-1, 7, 33)
ITEMS_AT_ONCE = 4096


def periods_in(times: Array, settings: Settings) -> Indices:
    return periods_of(times, min(len(times) // settings.rows_per_period, settings.most_periods))


def period_effects(
    item: Indices, period: Indices, precision: Array, natural_mean: Array, prior_precision: Array, settings: Settings
) -> Array:
    """The posterior mean of g, from each row's precision and natural mean. It is zero unless G pays for itself.

    With the precisions' sums C (items, periods) and D = diag(C·1 + prior precision), g has the precision
    diag(Cᵀ1) − CᵀD⁻¹C.
    """
    count = int(period.max()) + 1
    C = csr_array((precision, (item, period)), shape=(len(prior_precision), count))
    root = (C.sum(axis=1) + prior_precision + np.finfo(float).tiny ** 0.5) ** -0.5
    information: Array = np.diag(C.sum(axis=0))
    for items in np.array_split(np.unique(item), 1 + len(root) // ITEMS_AT_ONCE):
        block = C[items].toarray() * root[items, None]
        information -= block.T @ block
    score = np.bincount(period, natural_mean) - C.T @ (root**2 * np.bincount(item, natural_mean, len(root)))
    values, vectors = np.linalg.eigh(information)
    if not values[-1] > 1e-9 * precision.sum():
        return np.zeros(count)
    score = score @ vectors
    G = VARIANCES[:, None] / values[-1]
    posterior = values.clip(0) + 1 / G
    evidence = np.sum(score**2 / posterior - np.log(G * posterior), axis=1) / 2
    best = evidence.argmax()
    return np.asarray(vectors @ (score / posterior[best]) * (evidence[best] > settings.penalty_per_parameter))


def cross_fitted_periods(logs: TaskLogs, weight: Array, settings: Settings) -> Array | None:
    """Each row's period effect in units of reward, estimated without its fold of tasks.

    None unless that predicts the held-out tasks clearly better. A few busy tasks must not pass for a period.
    """
    if logs.time is None or logs.items is None or logs.item_codes is None or not settings.period_effects:
        return None
    item, n_items = logs.item_codes, len(logs.items.ids)
    period = periods_in(as_numbers(logs.time), settings)
    y = logs.reward - np.average(logs.reward, weights=weight)
    y = y.clip(*np.quantile(y, [0.001, 0.999], method="inverted_cdf", weights=weight))  # One wild reward is no period.
    y -= np.average(y, weights=weight)
    if not period.any() or not y.any():
        return None
    noise2 = np.average(y**2, weights=weight)
    shrinkage = best_shrinkage(item, y, weight, np.bincount(item, weight, n_items).astype(float))

    def effects(weight: Array) -> Array:
        prior_precision = np.full(n_items, shrinkage / noise2)
        return period_effects(item, period, weight / noise2, weight * y / noise2, prior_precision, settings)[period]

    def errors(residuals: Array, weight: Array) -> Array:
        return np.asarray(residuals - shrunk_means(item, residuals, weight, shrinkage)[item])

    if not effects(weight).any():
        return None
    found, gains = np.zeros((2, logs.n_rows))
    for tasks in task_folds(logs.n_tasks, settings.seed):
        held = np.repeat(tasks, logs.counts)
        others = weight * ~held
        g = effects(others)
        found[held] = g[held]
        gains[held] = (weight * (errors(y, others) ** 2 - errors(y - g, others) ** 2))[held]
    if not is_clear_gain(np.add.reduceat(gains, logs.starts), settings.sure_margin):
        return None
    return np.asarray(found - np.average(found, weights=weight))


def on_scale_of_eta(effects: Array, logs: TaskLogs) -> Array:
    """Effects in units of reward, through the link that such rewards usually have."""
    likelihood = usual_likelihood(logs.reward)
    if likelihood.is_linear:
        return effects
    mean = float(np.average(logs.reward, weights=logs.weight))
    low, high = (end + (mean - end) / 20 if np.isfinite(end) else end for end in likelihood.bounds)
    return np.asarray(likelihood.link(np.clip(mean + effects, low, high)) - likelihood.link(mean))
