"""What new rows teach of a prior's items, with everything else held as it is.

An item's η gains a mean m, which all tasks share, and its vector moves by t, which changes who likes it:

    η = xᵀw + m + (w − μ)ᵀt + δ        m ~ N(0, q)        t ~ N(0, u·Λ)        1/q = 1/V + n/σ²

n is the item's rows in the fitted logs, V the variance of items' means, u the item's uncertainty, and Λ the covariance
of the vectors about what their content predicts. The evidence on m adds up over all updates, so none forgets another.

A visitor who is met once has no reason to explore, but the visitors after them have. So the automatic bonus gains
√(2q·log⁺(N/(K·(n + 1)))) after N new rows, as in MOSS (Audibert and Bubeck 2009). There q and n count the new rows too,
and K is the sum of q/V: how many items are still unknown. Each task multiplies an item's bonus by the positive part of
a normal draw, or all visitors between two updates would try the same item.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import POPULARITY, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.inference.replay import replay
from banditmeta.learners.mixed_model.random_effects import LEAST_KNOWN
from banditmeta.learners.updates.population import pieces, simplified
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.likelihoods.quadrature import COARSE
from banditmeta.model.model import ItemUpdates, Model, RandomEffects
from banditmeta.model.prior import Prior

#: Steps of Newton's method for m under a non-linear link, each at most 1 long.
NEWTON_STEPS = 6
#: The values of V that are tried, over that of the fitted items; and the log-evidence that each doubling must gain.
WIDER, CHARGE = 2.0 ** np.arange(16), 0.5
#: V is at least this share of a row's variance.
LEAST_SHARE = 1e-3


class Innovations(NamedTuple):
    """For each new row, before its reward: η's `mean` and `variance`; the `share` of m that the task's own rows on the
    item have not made up for; and the task's `deviation` w − μ along the items' learnt features, (n, e)."""

    items: Indices
    rewards: Array
    mean: Array
    variance: Array
    share: Array
    deviation: Array


def with_item_updates(prior: Prior, logs: TaskLogs) -> Prior:
    """The `logs` have the prior's features, and it has all of their items."""
    assert prior.schema is not None and prior.schema.items is not None
    table = prior.schema.items
    count = len(table.ids)
    model = simplified(prior.model)
    population = model.components[0]
    learnt = prior.schema.item_features.start + np.arange(len(table.learnt))
    uncertainty = np.ones(count + 1)
    known = np.zeros(count) if table.uncertainty is None else table.uncertainty
    uncertainty[: len(known)] = known
    scatter = _scatter(table, uncertainty[:-1])
    fitted_variance = float(population.mean[learnt] @ scatter @ population.mean[learnt])
    effects = prior.model.random_effects or RandomEffects(uncertainty * fitted_variance, 1.0)
    effects = replace(effects, variances=effects.of(np.arange(count + 1)))
    model = replace(model, random_effects=effects, implicit=None)
    noise = population.noise * effects.noise_share**0.5

    rows = _rows(model, logs, uncertainty, learnt)
    curvatures = model.likelihood.tilt(rows.rewards, rows.mean, rows.variance, noise, COARSE).curvature.clip(0)
    before = (
        effects.updates.of_items(count)
        if effects.updates
        else _no_updates(table, uncertainty, fitted_variance, curvatures.mean())
    )
    updates, slopes, curvatures = _with_rows(before, rows, model.likelihood, noise)

    moves, left = _moves(rows, slopes, curvatures, uncertainty, _less_mean(scatter, population.mean[learnt]))
    # Agents tell bare features' items by their vectors, so no two updated items may share one.
    touched = np.unique(rows.items)
    moves[touched, table.learnt.index(POPULARITY)] += 1e-9 * (1 + touched) / count
    vectors = table.vectors + np.pad(moves[:-1], [(0, 0), (0, table.vectors.shape[1] - len(learnt))])
    residual = effects.variances.min()
    variances = residual + (effects.variances - residual - before.variances).clip(0) * left + updates.variances
    table = replace(table, vectors=vectors, uncertainty=(uncertainty * left)[:-1])
    model = replace(prior.model, random_effects=RandomEffects(variances, effects.noise_share, updates))
    return replace(prior, model=model, schema=replace(prior.schema, items=table))


def _scatter(table: ItemTable, uncertainty: Array) -> Array:
    """Λ, (e, e). A vector has come the share 1 − u of its way, in variance. Popularity is no estimate."""
    e = len(table.learnt)
    rated = np.flatnonzero(uncertainty < 1)
    content = table.vectors[rated, e : table.width] if table.width > e else table.average
    moved = (table.vectors[rated] - table.unrated(content))[:, :e] * (np.array(table.learnt) != POPULARITY)
    moved -= moved.mean(axis=0)
    return np.asarray(moved.T @ moved / len(rated) / max(1 - uncertainty[rated].mean(), LEAST_KNOWN))


def _less_mean(scatter: Array, mean: Array) -> Array:
    """The covariance of the moves that leave μᵀt at zero."""
    along = scatter @ mean
    return scatter - np.outer(along, along) / (along @ mean or 1)


def _rows(model: Model, logs: TaskLogs, uncertainty: Array, learnt: Indices) -> Innovations:
    """A task meets its best-known items first, so that its w is known when the others come."""
    assert logs.schema is not None
    items = positions_in(logs.schema, logs)
    assert items is not None
    rewards = logs.reward.clip(*model.likelihood.bounds)
    mean, variance, share = np.empty((3, logs.n_rows))
    deviation = np.empty((logs.n_rows, len(learnt)))
    for step in replay(model, logs, pieces(logs, uncertainty[items])):
        belief = step.belief
        upcoming, exists = step.upcoming
        rows, arms = upcoming[exists], step.arms[upcoming, None]
        mean[rows], variance[rows] = (moment[exists, 0] for moment in belief.moments(arms))
        deviation[rows] = (belief.weights - belief.prior.mean)[exists][:, learnt]
        share[rows] = belief.statistics.prior_share(arms.numbers)[exists, 0]
    return Innovations(items, rewards, mean, variance, share, deviation)


def _no_updates(table: ItemTable, uncertainty: Array, variance: float, row_precision: float) -> ItemUpdates:
    """An item's popularity tells its rows in the fitted logs."""
    row_precision = max(row_precision, np.finfo(float).tiny ** 0.25)
    popularity = table.vectors[:, table.learnt.index(POPULARITY)]
    fitted = np.append(np.expm1(popularity), 0) * (uncertainty < 1) * row_precision
    variance = max(variance, LEAST_SHARE / row_precision)
    zeros = np.zeros(len(fitted))
    return ItemUpdates(fitted, zeros, zeros, variance, variance, row_precision, 0)


def _with_rows(
    before: ItemUpdates, rows: Innovations, likelihood: Likelihood, noise: float
) -> tuple[ItemUpdates, Array, Array]:
    """Also tells each row's slope and curvature in η, under the new means."""
    count = len(before.fitted)
    means = before.means
    updates = replace(before, rows=before.rows + len(rows.items))
    for _ in range(2 if likelihood.is_conjugate else NEWTON_STEPS):
        eta = rows.mean + rows.share * (means - before.means)[rows.items]
        slopes, curvatures, _ = likelihood.tilt(rows.rewards, eta, rows.variance, noise, COARSE)
        curvatures = curvatures.clip(0)
        precision = np.bincount(rows.items, curvatures * rows.share**2, count)
        natural_mean = np.bincount(rows.items, slopes * rows.share, count) + precision * means
        updates = replace(
            updates, precision=before.precision + precision, natural_mean=before.natural_mean + natural_mean
        )
        updates = max((replace(updates, variance=value) for value in before.fitted_variance * WIDER), key=_log_evidence)
        means = updates.means if likelihood.is_linear else means + (updates.means - means).clip(-1, 1)
    return updates, slopes, curvatures


def _log_evidence(updates: ItemUpdates) -> float:
    """Of its V. New items may differ more than the fitted ones did."""
    told = np.flatnonzero(updates.precision)
    prior = 1 / updates.variance + updates.fitted[told]
    posterior = prior + updates.precision[told]
    evidence = np.sum(updates.natural_mean[told] ** 2 / posterior + np.log(prior / posterior)) / 2
    return float(evidence - CHARGE * np.log2(updates.variance / updates.fitted_variance))


def _moves(
    rows: Innovations, slopes: Array, curvatures: Array, uncertainty: Array, scatter: Array
) -> tuple[Array, Array]:
    """Each item's posterior mean of t, (I + 1, e); and the share of its uncertainty that is left."""
    values, vectors = np.linalg.eigh(scatter)
    root = vectors * np.sqrt(values.clip(0))
    touched, at = np.unique(rows.items, return_inverse=True)
    sizes = np.sqrt(uncertainty[touched])
    Z = rows.deviation @ root * (rows.share * sizes[at])[:, None]
    by_item = csr_array((np.ones(len(at)), (at, np.arange(len(at)))))
    grams = np.stack([by_item @ (Z * (curvatures * column)[:, None]) for column in Z.T], axis=1)
    covariances = np.linalg.inv(grams + np.eye(len(root)))
    moves = np.zeros((len(uncertainty), len(root)))
    moves[touched] = sizes[:, None] * np.matvec(covariances, by_item @ (Z * slopes[:, None])) @ root.T
    moment = (rows.deviation @ root).T @ (rows.deviation @ root)
    left = np.ones(len(uncertainty))
    if moment.any():
        left[touched] = np.einsum("ijk,jk->i", covariances, moment) / np.trace(moment)
    return moves, left
