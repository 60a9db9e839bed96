"""An item's vector, in order: its shrunk mean reward, its log popularity, its identity, its content, and its slopes.

Its identity is an indicator if items are few, and otherwise its bias and its latent factors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit, ndtri

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.items import ITEM_BIAS, ITEM_MEAN, POPULARITY, ItemTable
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Crossing
from banditmeta.learners.items.factorisation import Entries, Factorisation
from banditmeta.learners.items.means import best_shrinkage, mean_from_content, shrunk_means
from banditmeta.learners.items.slopes import Slopes
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli, Normal

#: The item's mean and its popularity come before its identity.
IDENTITY_START = 2
#: Among the rarest items, which have this share of the rows, popularity falls only by this share of its true amount.
RARE = 0.01


class ItemVectors:
    """Fitted to logs with item ids, whose context has the centre of `crossing`. Each row has a `weight`.

    The rewards are taken less their `periods`' effects, if there are any.
    """

    def __init__(
        self,
        logs: TaskLogs,
        weight: Array,
        periods: Array | None,
        crossing: Crossing | None,
        settings: Settings,
        *,
        identity: bool,
    ) -> None:
        assert logs.items is not None and logs.item_codes is not None
        self.settings = settings
        self.catalogue = logs.items
        self.item = logs.item_codes
        self.rows_each = logs.counts
        self.weight = weight
        self.mean_reward = float(np.average(logs.reward, weights=weight))
        centred = logs.reward - self.mean_reward
        self.reward = centred if periods is None else centred - periods
        self.are_clicks = bool(Bernoulli().admits(logs.reward).all() and 0 < self.mean_reward < 1)
        counts = np.bincount(self.item, self.weight, len(self.catalogue.ids)).astype(float)
        self.rated = np.flatnonzero(counts)
        self.rare = float(np.log1p(np.quantile(counts[self.item], RARE, method="lower")))
        self.fewest = counts[self.rated].min()
        self.rarest = float(self._popularity(np.zeros(1))[0])
        self.shrinkage = best_shrinkage(self.item, self.reward, self.weight, counts)
        content = self.catalogue.content
        self.shown_content = content if content.shape[1] <= settings.narrow_content else content[:, :0]
        crosses = len(self.rated) * (len(crossing.context) if crossing else 0)
        is_few = len(self.rated) <= settings.few_items and crosses <= settings.most_indicator_crosses
        self.has_indicators = identity and is_few
        self.slopes: Slopes | None = None
        self.factors: Factorisation | None = None
        self.indicated = self.rated if self.has_indicators else self.rated[:0]
        if self.has_indicators or not identity:
            self.identity_names = [f"{self.catalogue.name}={value}" for value in self.catalogue.ids[self.indicated]]
            return

        scores = _normal_scores(centred, logs.weight) if settings.normal_scores else centred
        if periods is not None:
            scores = scores - periods * (weight * scores @ centred) / (weight * centred @ centred)
        y = _standardised_residuals(scores, logs.own_features, logs.weight)
        rows = Entries(logs.owners, (np.cumsum(counts > 0) - 1)[self.item], y, self.weight)
        self.covariates = np.column_stack([np.ones(len(counts)), content, self._popularity(counts)])
        covariates = self.covariates[self.rated, 1:]
        if crossing:
            context = logs.own_features[:, list(crossing.context)] - np.array(crossing.centre)
            self.slopes = Slopes(rows, context, covariates, settings)
            effects = np.vecdot(self.slopes.vectors(np.ones(len(y), dtype=bool))[rows.item], context)
            rows = rows._replace(reward=y - effects)
        profiles = np.zeros((logs.n_tasks, 0)) if logs.profiles is None else logs.profiles
        self.factors = Factorisation.of_ratings(rows, profiles, covariates, Normal(), settings)
        self.identity_names = [ITEM_BIAS, *(f"item factor {j + 1}" for j in range(self.factors.count))]

    def vectors(self, tasks: Mask) -> Array:
        """For every item, from some tasks' rows. Popularity is scaled up to what all rows would give."""
        rows = np.repeat(tasks, self.rows_each)
        counts, means, _ = self._means(rows)
        popularity = self._popularity(counts * self.weight.sum() / max(counts.sum(), 1))
        if self.factors is None:  # An unrated item is the average of the rated ones.
            identity = np.full((len(counts), len(self.indicated)), 1 / len(self.rated))
            identity[self.indicated] = np.eye(len(self.indicated))
            return np.column_stack([means, popularity, identity, self.shown_content])
        identity = self.covariates @ self.factors.for_average_task(self.factors.items.from_covariates())
        identity[self.rated] = self.factors.item_vectors(tasks)
        if self.are_clicks:
            identity[:, 0] = _as_log_odds(identity[:, 0], self.mean_reward)
        slopes = np.zeros((len(counts), 0))
        if self.slopes:
            slopes = self.covariates @ self.slopes.from_covariates()
            slopes[self.rated] = self.slopes.vectors(rows)
        return np.column_stack([means, popularity, identity, self.shown_content, slopes])

    def table(self) -> ItemTable:
        """From all rows, with each part's map from an unrated item's [1, content]."""
        catalogue = self.catalogue
        rows = np.ones(len(self.item), dtype=bool)
        c = catalogue.content.shape[1]
        constant = np.eye(1 + c, 1)
        to_covariates = np.column_stack([np.eye(1 + c), self.rarest * constant])
        mean = np.pad(self._means(rows)[2], (0, c - self.shown_content.shape[1]))
        if self.factors is None:
            identity = constant * np.full(len(self.indicated), 1 / len(self.rated))
        else:
            identity = to_covariates @ self.factors.for_average_task(self.factors.items.from_covariates())
        content = np.eye(1 + c, self.shown_content.shape[1], -1)
        slopes = to_covariates @ self.slopes.from_covariates() if self.slopes else np.zeros((1 + c, 0))
        # With an indicator, all that is unknown of a rated item is in w.
        uncertainty = np.ones(len(catalogue.ids))
        uncertainty[self.rated] = (
            0 if self.factors is None else np.divide(*self.factors.unknown_variances()).clip(max=1)
        )
        return ItemTable(
            catalogue.name,
            catalogue.ids,
            learnt=(ITEM_MEAN, POPULARITY, *self.identity_names),
            vectors=self.vectors(np.ones(len(self.rows_each), dtype=bool)),
            n_slopes=slopes.shape[1],
            columns=catalogue.columns,
            average=catalogue.content.mean(axis=0),
            from_content=np.column_stack([mean, self.rarest * constant, identity, content, slopes]),
            uncertainty=uncertainty,
            counts=self._means(rows)[0],
            labels=catalogue.labels,
        )

    def crossed(self, crossing: Crossing, own_width: int) -> Crossing:
        """Also cross the context with all the indicators, or with the leading factors and then the content."""
        first = 0 if self.has_indicators else 1  # The slopes already tell what the context does to the bias.
        positions = (
            own_width + IDENTITY_START + np.arange(first, len(self.identity_names) + self.shown_content.shape[1])
        )
        most = self.settings.most_indicator_crosses if self.has_indicators else self.settings.most_crosses
        return replace(crossing, partners=(*crossing.partners, *positions[: most // len(crossing.context)].tolist()))

    def _popularity(self, counts: Array) -> Array:
        """log(1 + rows), kept near the values that the logs have.

        A line through the common items says little of one that is far rarer, so the rarest differ only enough to keep
        their order. An unrated item counts as the rarest rated one.
        """
        logs = np.log1p(np.maximum(counts, self.fewest))
        return np.asarray(np.maximum(logs, self.rare + RARE * (logs - self.rare)))

    def _means(self, rows: Mask) -> tuple[Array, Array, Array]:
        """Each item's rows and shrunk mean, and the map from [1, shown content] that gives an unrated item's."""
        n_items = len(self.catalogue.ids)
        counts = np.bincount(self.item, self.weight * rows, n_items).astype(float)
        means = shrunk_means(self.item, self.reward, self.weight * rows, self.shrinkage, n_items)
        affine = mean_from_content(self.shown_content[counts > 0], means[counts > 0])
        means[counts == 0] = affine[0] + self.shown_content[counts == 0] @ affine[1:]
        return counts, means, affine


def _repeats(logs: TaskLogs, groups: Indices) -> Array:
    """Each group's rows. A known task's trials count one by one."""
    return np.bincount(groups, logs.weight if logs.are_totals and not logs.are_visits else None).astype(float)


def repeats_cap(logs: TaskLogs, quantile: float) -> float:
    """That quantile of the rows that a task has on one item. Rows of the correlation ρ are worth at most 1/ρ."""
    if logs.groups is None:
        return float(np.quantile(_repeats(logs, np.arange(logs.n_rows)), quantile, method="lower"))
    usual = float(np.quantile(_repeats(logs, logs.groups), quantile, method="lower"))
    return usual if logs.are_totals else 1 / max(_correlation_of_repeats(logs, logs.groups), 1 / usual)


def _correlation_of_repeats(logs: TaskLogs, groups: Indices) -> float:
    """Between two rows of one task and item, in what their item's and their task's means leave of the normal scores."""
    assert logs.item_codes is not None
    sizes, left = np.bincount(groups)[groups], _normal_scores(logs.reward, logs.weight)
    for entry in (logs.item_codes, logs.owners):
        left = left - shrunk_means(entry, left, 1 / sizes, pseudo_rows=1)[entry]
    others = (np.bincount(groups, left)[groups] - left) / np.maximum(sizes - 1, 1)
    weighted = left * (sizes > 1) / sizes  # Each group counts once.
    return float(weighted @ others / (weighted @ left or 1))


def repeat_weights(logs: TaskLogs, cap: float) -> Array:
    """A task's repeats of one item share its random effect, so together they count as `cap` rows at most."""
    if logs.are_visits:
        return np.ones(logs.n_rows)
    groups = np.arange(logs.n_rows) if logs.groups is None else logs.groups
    return np.asarray(np.minimum(cap / _repeats(logs, groups), 1)[groups])


def _normal_scores(reward: Array, weight: Array | None) -> Array:
    """The normal quantile of each reward's mid-rank, centred.

    On the rewards themselves, each of a few huge ones would get a factor of its own. The scores only shape the vectors:
    a learner weighs those on the real rewards.
    """
    ranks = np.searchsorted(np.unique(reward), reward)
    counts = np.bincount(ranks, weight)
    scores = ndtri(((counts.cumsum() - counts / 2) / counts.sum()).clip(1e-15, 1 - 1e-15))
    return np.asarray((scores - np.average(scores, weights=counts))[ranks])


def _as_log_odds(biases: Array, rate: float) -> Array:
    """Biases of standardised clicks, mapped so that the log-odds are linear in them. Small ones stay as they are."""
    deviation = np.sqrt(rate * (1 - rate))
    chances = np.clip(rate + deviation * biases, rate / 20, 1 - (1 - rate) / 20)
    return np.asarray(deviation * (logit(chances) - logit(rate)))


def _standardised_residuals(scores: Array, columns: Array, weight: Array | None) -> Array:
    """What the rows' own columns leave of some centred scores, by ridge regression, with a variance of one."""
    U = columns[:, np.ptp(columns, axis=0) > 0]
    U = (U - U.mean(axis=0)) / U.std(axis=0)
    weighted = U if weight is None else U * (weight / weight.mean())[:, None]
    y = scores - U @ np.linalg.solve(weighted.T @ U + np.eye(U.shape[1]), scores @ weighted)
    return np.asarray(y / (np.sqrt(np.cov(y, aweights=weight, bias=True)) or 1))
