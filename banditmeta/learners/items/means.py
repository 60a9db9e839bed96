"""Averages for each item, pulled toward what other items say where it has few rows or none."""

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.columns import names_of
from banditmeta.data.items import Catalogue
from banditmeta.data.schema import Schema

#: The values of n₀, and of the ridge penalty, that are tried.
SHRINKAGES, PENALTIES = np.logspace(-1, 4, 31), np.logspace(-1, 7, 17)
_TINY = np.finfo(float).tiny


def best_shrinkage(item: Indices, reward: Array, weight: Array, counts: Array) -> float:
    """The n₀ in sum/(count + n₀) that makes centred rewards likeliest.

    The noise is N(0, σ²), and the items' means are N(0, σ²/n₀). With σ at its best,
    the deviance of N rows is N·log(yᵀy − Σ_i sum_i²/(n_i + n₀)) + Σ_i log(1 + n_i/n₀).
    """
    sums = np.bincount(item, weight * reward, len(counts))
    squares = weight @ reward**2

    def deviance(n0: float) -> float:
        left = max(squares - np.sum(sums**2 / (counts + n0)), _TINY)
        return float(counts.sum() * np.log(left) + np.log1p(counts / n0).sum())

    return float(min(SHRINKAGES, key=deviance))


def mean_from_content(content: Array, means: Array) -> Array:
    """The map from [1, content] to an item's mean, by ridge regression.

    The penalty has the least generalised cross-validation error: the squared residuals, over their degrees of freedom
    squared.
    """
    if len(means) < 3 or not content.size:
        return np.zeros(1 + content.shape[1])
    centre = content.mean(axis=0)
    scale = np.where(np.ptp(content, axis=0) > 0, content.std(axis=0), np.inf)
    X = (content - centre) / scale
    y = means - means.mean()
    values, V = np.linalg.eigh(X.T @ X)
    targets = y @ X @ V
    weights = targets / (values + PENALTIES[:, None])
    squares = y @ y - 2 * weights @ targets + weights**2 @ values
    freedom = len(y) - 1 - np.sum(values / (values + PENALTIES[:, None]), axis=1)
    slopes = V @ weights[np.argmin(squares / freedom**2)] / scale
    return np.append(means.mean() - centre @ slopes, slopes)


def usual_values(catalogue: Catalogue, item: Indices, schema: Schema, features: Array) -> Array | None:
    """Each item's mean of the features that follow it, such as a price, (I, f).

    With a feature's variance split into that between items and that within one, n rows that add up to `sum` above the
    centre give centre + between·sum/(between·n + within). An unrated item has the centre, unless the table of items has
    that column too.
    """
    if not schema.following_features:
        return None
    counts = np.bincount(item, minlength=len(catalogue.ids))
    repeats = len(item) - np.count_nonzero(counts)
    content_names = names_of(catalogue.columns)
    usual = []
    for at in schema.following_features:
        centre = features[:, at].mean()
        total = features[:, at].var()
        sums = np.bincount(item, features[:, at] - centre, len(counts))
        within = max(len(item) * total - np.sum(sums**2 / counts.clip(1)), 0) / repeats if repeats else 0
        between = max(total - within, 0)
        values = centre + between * sums / np.maximum(between * counts + within, _TINY)
        name = schema.feature_names[at]
        if name in content_names:
            values[counts == 0] = catalogue.content[counts == 0, content_names.index(name)]
        usual.append(values)
    return np.column_stack(usual)


def shrunk_means(entry: Indices, values: Array, weight: Array, pseudo_rows: float, count: int = 0) -> Array:
    """For each of at least `count` entries, its rows' weighted mean, as if it had so many more rows of zero."""
    return np.asarray(np.bincount(entry, weight * values, count) / (np.bincount(entry, weight, count) + pseudo_rows))
