"""An item's vector, in order: its shrunk mean reward, its log popularity, its identity, its content, and its slopes.

Its identity is an indicator if items are few, and otherwise its appeal and its taste factors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from banditmeta._checks import Array, Indices, Mask
from banditmeta.catalogue import APPEAL, ITEM_MEAN, POPULARITY, ItemTable
from banditmeta.features.factors import Factors, Ratings
from banditmeta.features.means import best_shrinkage, mean_from_content
from banditmeta.features.slopes import Slopes
from banditmeta.logs import TaskLogs
from banditmeta.schema import Crossing

#: Up to this many items each get an indicator, which is exact, if crossing them gives no more than so many features.
FEW_ITEMS, MOST_EXACT_CROSSES = 30, 150
#: Content of up to this many columns is among the features itself, besides steering the factors.
NARROW_CONTENT = 32
#: Factors and content are crossed with a context up to this many features.
MOST_CROSSES = 40
#: The item's mean and its popularity come before its identity.
IDENTITY_START = 2
#: Among the rarest items, which have this share of the rows, popularity falls only by this share of its true amount.
RARE_ROWS, RARE_SLOPE = 0.01, 0.01


class ItemVectors:
    """Fitted to logs with item ids, whose context has the centre of `crossing`. Only `tastes` add an identity."""

    def __init__(self, logs: TaskLogs, crossing: Crossing | None, rng: np.random.Generator, *, tastes: bool) -> None:
        assert logs.items is not None and logs.item_codes is not None
        self.catalogue = logs.items
        self.item = logs.item_codes
        self.rows_each = logs.counts
        self.reward = logs.reward - logs.reward.mean()
        counts = np.bincount(self.item, minlength=len(self.catalogue.ids))
        self.rated = np.flatnonzero(counts)
        self.rare = float(np.log1p(np.quantile(counts[self.item], RARE_ROWS, method="lower")))
        self.fewest = counts[self.rated].min()
        self.rarest = float(self._popularity(np.zeros(1))[0])
        self.shrinkage = best_shrinkage(self.item, self.reward, counts)
        content = self.catalogue.content
        self.shown_content = content if content.shape[1] <= NARROW_CONTENT else content[:, :0]
        crosses = len(self.rated) * (len(crossing.context) if crossing else 0)
        self.has_indicators = tastes and len(self.rated) <= FEW_ITEMS and crosses <= MOST_EXACT_CROSSES
        self.slopes: Slopes | None = None
        self.factors: Factors | None = None
        self.indicated = self.rated if self.has_indicators else self.rated[:0]
        if self.has_indicators or not tastes:
            self.identity_names = [f"{self.catalogue.name}={value}" for value in self.catalogue.ids[self.indicated]]
            return

        y = _standardised_residuals(_normal_scores(self.reward), logs.own_features)
        covariates = np.column_stack([content, self._popularity(counts)])
        if crossing:
            context = logs.own_features[:, list(crossing.context)] - np.array(crossing.centre)
            self.slopes = Slopes(self.item, context, y, covariates)
            y = y - np.vecdot(self.slopes.vectors(np.ones(len(y), dtype=bool))[self.item], context)
        profiles = np.zeros((logs.n_tasks, 0)) if logs.profiles is None else logs.profiles
        self.factors = Factors(Ratings(logs.owners, self.item, y), covariates, profiles, rng)
        self.identity_names = [APPEAL, *(f"item factor {j + 1}" for j in range(self.factors.count))]

    def vectors(self, tasks: Mask) -> Array:
        """For every item, from some tasks' rows. Popularity is scaled up to what all rows would give."""
        rows = np.repeat(tasks, self.rows_each)
        counts, means, _ = self._means(rows)
        popularity = self._popularity(counts * len(rows) / max(counts.sum(), 1))
        if self.factors is None:  # An unrated item is the average of the rated ones.
            identity = np.full((len(counts), len(self.indicated)), 1 / len(self.rated))
            identity[self.indicated] = np.eye(len(self.indicated))
        else:
            identity = self.factors.vectors(tasks)
        slopes = [self.slopes.vectors(rows)] if self.slopes else []
        return np.column_stack([means, popularity, identity, self.shown_content, *slopes])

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
            identity = to_covariates @ self.factors.from_covariates()
        content = np.eye(1 + c, self.shown_content.shape[1], -1)
        slopes = to_covariates @ self.slopes.from_covariates() if self.slopes else np.zeros((1 + c, 0))
        # With an indicator, all that is unknown of a rated item is in w.
        uncertainty = np.ones(len(catalogue.ids))
        uncertainty[self.rated] = 0 if self.factors is None else self.factors.uncertainty()[self.rated]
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
            labels=catalogue.labels,
        )

    def crossed(self, crossing: Crossing, own_width: int) -> Crossing:
        """Also cross the context with all the indicators, or with the leading factors and then the content."""
        first = 0 if self.has_indicators else 1  # The slopes already tell what the context does to the appeal.
        positions = (
            own_width + IDENTITY_START + np.arange(first, len(self.identity_names) + self.shown_content.shape[1])
        )
        most = (MOST_EXACT_CROSSES if self.has_indicators else MOST_CROSSES) // len(crossing.context)
        return replace(crossing, partners=(*crossing.partners, *positions[:most].tolist()))

    def _popularity(self, counts: Array | Indices) -> Array:
        """log(1 + rows), kept near the values that the logs have.

        A line through the common items says little of one that is far rarer, so the rarest differ only enough to keep
        their order. An unrated item counts as the rarest rated one.
        """
        logs = np.log1p(np.maximum(counts, self.fewest))
        return np.asarray(np.maximum(logs, self.rare + RARE_SLOPE * (logs - self.rare)))

    def _means(self, rows: Mask) -> tuple[Indices, Array, Array]:
        """Each item's rows and shrunk mean, and the map from [1, shown content] that gives an unrated item's."""
        n_items = len(self.catalogue.ids)
        counts = np.bincount(self.item[rows], minlength=n_items)
        means = np.bincount(self.item[rows], self.reward[rows], n_items) / (counts + self.shrinkage)
        affine = mean_from_content(self.shown_content[counts > 0], means[counts > 0])
        means[counts == 0] = affine[0] + self.shown_content[counts == 0] @ affine[1:]
        return counts, means, affine


def _normal_scores(reward: Array) -> Array:
    """The normal quantile of each reward's mid-rank, centred.

    On the rewards themselves, each of a few huge ones would get a factor of its own. The scores only shape the vectors:
    a learner weighs those on the real rewards.
    """
    values, counts = np.unique(reward, return_counts=True)
    scores = ndtri((counts.cumsum() - counts / 2) / len(reward))
    return np.asarray((scores - np.average(scores, weights=counts))[np.searchsorted(values, reward)])


def _standardised_residuals(scores: Array, own: Array) -> Array:
    """What the rows' own columns leave of some centred scores, by ridge regression, with a variance of one."""
    U = own[:, np.ptp(own, axis=0) > 0]
    U = (U - U.mean(axis=0)) / U.std(axis=0)
    y = scores - U @ np.linalg.solve(U.T @ U + np.eye(U.shape[1]), scores @ U)
    return np.asarray(y / (y.std() or 1))
