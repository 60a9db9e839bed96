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

from banditmeta._checks import Array, Indices
from banditmeta.beliefs.own_parts import ItemPosterior
from banditmeta.catalogue import POPULARITY, ItemTable
from banditmeta.features.maps import positions_in
from banditmeta.fitting.own_parts import LEAST_KNOWN
from banditmeta.fitting.population_step import pieces, simplified
from banditmeta.likelihoods import Likelihood
from banditmeta.likelihoods.quadrature import COARSE
from banditmeta.logs import TaskLogs
from banditmeta.model import Model, News, OwnParts
from banditmeta.prior import Prior

#: Steps of Newton's method for m under a likelihood that bends, each at most 1 long.
NEWTON_STEPS = 6
#: The values of V that are tried, over that of the fitted items; and the log-evidence that each doubling must gain.
WIDER, CHARGE = 2.0 ** np.arange(16), 0.5
#: V is at least this share of a row's variance.
LEAST_SHARE = 1e-3


class Rows(NamedTuple):
    """For each new row, before its reward: η's `mean` and `variance`; the `share` of m that the task's own rows on the
    item have not made up for; and the task's `taste` w − μ along the items' learnt features, (n, e)."""

    items: Indices
    rewards: Array
    mean: Array
    variance: Array
    share: Array
    taste: Array


def with_news(prior: Prior, logs: TaskLogs) -> Prior:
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
    fitted_spread = float(population.mean[learnt] @ scatter @ population.mean[learnt])
    own = prior.model.own_parts or OwnParts(uncertainty * fitted_spread, 1.0)
    own = replace(own, variances=own.of(np.arange(count + 1)))
    model = replace(model, own_parts=own, choices=None)
    noise = population.noise * own.noise_share**0.5

    rows = _rows(model, logs, uncertainty, learnt)
    curvatures = model.likelihood.tilt(rows.rewards, rows.mean, rows.variance, noise, COARSE).curvature.clip(0)
    before = own.news.of_items(count) if own.news else _no_news(table, uncertainty, fitted_spread, curvatures.mean())
    news, slopes, curvatures = _with_rows(before, rows, model.likelihood, noise)

    moves, left = _moves(rows, slopes, curvatures, uncertainty, _less_mean(scatter, population.mean[learnt]))
    # Agents tell bare features' items by their vectors, so no two items with news may share one.
    touched = np.unique(rows.items)
    moves[touched, table.learnt.index(POPULARITY)] += 1e-9 * (1 + touched) / count
    vectors = table.vectors + np.pad(moves[:-1], [(0, 0), (0, table.vectors.shape[1] - len(learnt))])
    floor = own.variances.min()
    variances = floor + (own.variances - floor - before.variances).clip(0) * left + news.variances
    table = replace(table, vectors=vectors, uncertainty=(uncertainty * left)[:-1])
    model = replace(prior.model, own_parts=OwnParts(variances, own.noise_share, news))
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


def _rows(model: Model, logs: TaskLogs, uncertainty: Array, learnt: Indices) -> Rows:
    """A task meets its best-known items first, so that its taste is known when the others come."""
    assert logs.schema is not None and model.own_parts is not None
    items = positions_in(logs.schema, logs)
    assert items is not None
    arms = np.column_stack([model.bend(logs.features) if model.bend else logs.features, items])
    rewards = logs.reward.clip(*model.likelihood.bounds)
    mean, variance, share = np.empty((3, logs.n_rows))
    taste = np.empty((logs.n_rows, len(learnt)))
    for tasks, rows, mask in pieces(logs, uncertainty[items]):
        belief = ItemPosterior(model.components[0], model, len(tasks))
        if logs.profiles is not None:
            belief.personalise(logs.profiles[tasks])
        for step, (now, exists) in enumerate(zip(rows.T, mask.T, strict=True), 1):
            own = now[exists]
            mean[own], variance[own] = (part[exists, 0] for part in belief.moments(arms[now, None]))
            taste[own] = (belief.weights - belief.prior.mean)[exists][:, learnt]
            share[own] = belief.tally.unexplained(arms[now, None])[exists, 0]
            if step < rows.shape[1]:
                belief.update(arms[now], rewards[now])
    return Rows(items, rewards, mean, variance, share, taste)


def _no_news(table: ItemTable, uncertainty: Array, spread: float, row_precision: float) -> News:
    """An item's popularity tells its rows in the fitted logs."""
    row_precision = max(row_precision, np.finfo(float).tiny ** 0.25)
    popularity = table.vectors[:, table.learnt.index(POPULARITY)]
    fitted = np.append(np.expm1(popularity), 0) * (uncertainty < 1) * row_precision
    spread = max(spread, LEAST_SHARE / row_precision)
    zeros = np.zeros(len(fitted))
    return News(fitted, zeros, zeros, spread, spread, row_precision, 0)


def _with_rows(before: News, rows: Rows, likelihood: Likelihood, noise: float) -> tuple[News, Array, Array]:
    """Also tells each row's slope and curvature in η, under the new means."""
    count = len(before.fitted)
    means = before.means
    news = replace(before, rows=before.rows + len(rows.items))
    for _ in range(2 if likelihood.is_conjugate else NEWTON_STEPS):
        eta = rows.mean + rows.share * (means - before.means)[rows.items]
        slopes, curvatures, _ = likelihood.tilt(rows.rewards, eta, rows.variance, noise, COARSE)
        curvatures = curvatures.clip(0)
        precision = np.bincount(rows.items, curvatures * rows.share**2, count)
        pull = np.bincount(rows.items, slopes * rows.share, count) + precision * means
        news = replace(news, precision=before.precision + precision, pull=before.pull + pull)
        news = max((replace(news, spread=own) for own in before.least_spread * WIDER), key=_log_evidence)
        means = news.means if likelihood.is_linear else means + (news.means - means).clip(-1, 1)
    return news, slopes, curvatures


def _log_evidence(news: News) -> float:
    """Of its V. New items may differ more than the fitted ones did."""
    told = np.flatnonzero(news.precision)
    prior = 1 / news.spread + news.fitted[told]
    posterior = prior + news.precision[told]
    evidence = np.sum(news.pull[told] ** 2 / posterior + np.log(prior / posterior)) / 2
    return float(evidence - CHARGE * np.log2(news.spread / news.least_spread))


def _moves(rows: Rows, slopes: Array, curvatures: Array, uncertainty: Array, scatter: Array) -> tuple[Array, Array]:
    """Each item's posterior mean of t, (I + 1, e); and the share of its uncertainty that is left."""
    values, vectors = np.linalg.eigh(scatter)
    root = vectors * np.sqrt(values.clip(0))
    touched, at = np.unique(rows.items, return_inverse=True)
    sizes = np.sqrt(uncertainty[touched])
    Z = rows.taste @ root * (rows.share * sizes[at])[:, None]
    by_item = csr_array((np.ones(len(at)), (at, np.arange(len(at)))))
    grams = np.stack([by_item @ (Z * (curvatures * column)[:, None]) for column in Z.T], axis=1)
    covariances = np.linalg.inv(grams + np.eye(len(root)))
    moves = np.zeros((len(uncertainty), len(root)))
    moves[touched] = sizes[:, None] * np.matvec(covariances, by_item @ (Z * slopes[:, None])) @ root.T
    tastes = (rows.taste @ root).T @ (rows.taste @ root)
    left = np.ones(len(uncertainty))
    if tastes.any():
        left[touched] = np.einsum("ijk,jk->i", covariances, tastes) / np.trace(tastes)
    return moves, left
