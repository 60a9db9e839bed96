"""The variance of the user-item random effect δ: s² = residual + cold_start·u.

u is the item's *uncertainty*: the share of its vector's variance that its rows left, which is 1 for a new item. So
the cold-start variance is how far an item's η lies from what its content predicts. The residual variance is the liking
that no vector tells. Only a task that meets an item again can show it, since otherwise it is like noise.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.data.features import positions_in
from banditmeta.data.items import POPULARITY, ItemTable
from banditmeta.learners.mixed_model.marginal import Parameters
from banditmeta.learners.mixed_model.shrinkage import least_variance
from banditmeta.learners.mixed_model.sites import Sites
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Likelihood

#: Vectors that are less known than this are mostly noise, and their scatter is not scaled up any further.
LEAST_KNOWN = 1 / 3


@dataclass(frozen=True)
class ItemVariances:
    """In a fit's units.

    Attributes
    ----------
    items : (n,)
        Each row's item, as a position in `uncertainty`.
    uncertainty : (I + 1,)
        The last is a new item's.
    scatter : (d, d)
        The cold-start variance is tr(scatter·E wwᵀ); see `vector_scatter`.
    """

    items: Indices
    uncertainty: Array
    scatter: Array
    residual: float = 0.0
    cold_start: float = 0.0

    @classmethod
    def of(cls, scaler: Scaler) -> Self | None:
        """None without item ids."""
        logs = scaler.logs
        schema = logs.schema
        if logs.items is None or schema is None or schema.items is None or schema.items.uncertainty is None:
            return None
        table = schema.items
        items = positions_in(schema, logs)
        assert items is not None
        forward = scaler.forward[schema.item_features.start + np.arange(len(table.learnt))]
        items = np.where(items < 0, len(table.ids), items)  # A method's own play may have met new items.
        shares = np.bincount(items, logs.weight, len(table.ids) + 1)[:-1].astype(float)
        content = None
        if logs.items.content.shape[1] == len(table.average):
            content, places = np.zeros((len(table.ids), len(table.average))), table.positions(logs.items.ids)
            content[places[places >= 0]] = logs.items.content[places >= 0]
        return cls(items, table.uncertainties, forward.T @ vector_scatter(table, shares, content) @ forward)

    @property
    def variances(self) -> Array:
        """s² for each item, (I + 1,)."""
        return self.residual + self.cold_start * self.uncertainty

    @property
    def typical(self) -> float:
        """The logged rows' mean s²."""
        return float(self.variances[self.items].mean())

    def times(self, factor: float) -> Self:
        return replace(self, residual=factor * self.residual, cold_start=factor * self.cold_start)

    def refitted(
        self, sites: Sites, likelihood: Likelihood, theta: Parameters, shifts: Array, share: float, settings: Settings
    ) -> tuple[Self, float]:
        """After that `share` of a step in s². Also tells the log-likelihood that the whole step should gain.

        The cold-start variance follows from the population. It competes with Σ, so it goes only half of its way. The
        typical s² takes a step of Fisher scoring, and the residual variance is what the other leaves of it.

        The step stops a standard error short, so that a few repeats show no residual variance. Where repeats agree
        better than the noise allows, a normal's σ gives way, but under other likelihoods their pairs ask for more at
        any s². So there the step goes at most a standard error beyond what the groups' means ask for.
        """
        cold_start = float(np.vdot(self.scatter, theta.covariance + np.outer(theta.mean, theta.mean)))
        moved = replace(self, cold_start=(self.cold_start + cold_start) / 2 if self.residual else cold_start)
        step, information = -np.inf, 0.0
        if sites.scaler.logs.groups is not None:
            of_pairs, of_means = _repeats(sites, theta, shifts)
            most = np.inf if likelihood.is_conjugate else of_means.step(errors=1)
            step, information = min(of_pairs.step(errors=-1), most), of_pairs.information
        # Sites hold only nearby, and what s² gains σ² loses.
        longest = min(max(self.residual, theta.sigma2 / 2), theta.sigma2 - settings.least_item_noise**2)
        residual = self.residual + min(step, longest) - (moved.typical - self.typical)
        least = least_variance(float(sites.weight.mean()), theta.sigma2, settings.floor_rows)
        moved = replace(moved, residual=max(residual, least))
        gain = information * (moved.typical - self.typical) ** 2 / 2
        residual = self.residual + share * (moved.residual - self.residual)
        cold_start = self.cold_start + share * (moved.cold_start - self.cold_start)
        return replace(self, residual=residual, cold_start=cold_start), gain


def vector_scatter(table: ItemTable, weights: Array | None = None, content: Array | None = None) -> Array:
    """The covariance (e, e) of true vectors about what their content predicts, over items with these weights.

    A vector has come the share 1 − u of its way, in variance. Popularity is no estimate: a new item's is known. By
    default the rated items count alike, and the content is what the table has of it.
    """
    e, uncertainty = len(table.learnt), table.uncertainties[:-1]
    shares = np.asarray(uncertainty < 1 if weights is None else weights, dtype=float)
    shares /= shares.sum() or 1
    if content is None:
        content = table.vectors[:, e : table.width] if table.width > e else table.average
    moved = (table.vectors - table.unrated(content))[:, :e] * (np.array(table.learnt) != POPULARITY)
    moved -= shares @ moved
    return np.asarray(moved.T * shares @ moved / max(1 - shares @ uncertainty, LEAST_KNOWN))


class _Scores(NamedTuple):
    """Each group's score for s², and their Fisher information."""

    scores: Array
    information: float

    def step(self, errors: int) -> float:
        """Of Fisher scoring, and so many standard errors further. Heavy tails show in the scores' scatter."""
        error = np.sqrt(max(self.information, float(self.scores @ self.scores)))
        return float((self.scores.sum() + errors * error) / self.information) if self.information > 0 else -np.inf


def _repeats(sites: Sites, theta: Parameters, shifts: Array) -> tuple[_Scores, _Scores]:
    """From the groups of several rows: for more covariance between distinct rows, and for more variance of their mean.

    Let the sites have the covariance P⁻¹ and the residuals r. Let A be 1 for distinct rows of such a group, and for
    the means also for each of its rows with itself. With g = Pr,

        score = ½ (gᵀAg − tr PA)        information = ½ tr PAPA

    In the sites' precisions λ and the posterior of η, g_j = λ_j·(z_j − E η_j), and P = diag λ − λλᵀ ⊙ Cov η.
    The information takes that covariance to be one number c within a group, and zero between groups.
    """
    groups = sites.scaler.logs.groups
    assert groups is not None
    mean, variance, of_group = sites.posteriors(theta, shifts)
    precision = sites.weight / theta.sigma2
    g = precision * (sites.mean - mean)
    total, squares, cubes = (np.bincount(groups, precision**power) for power in (1, 2, 3))
    c = np.bincount(groups, precision * of_group) / total
    whole = np.bincount(groups, g) ** 2 + total**2 * c
    of_pairs = whole - np.bincount(groups, g**2 + precision**2 * variance)
    information = (1 - c * total) ** 2 * (total**2 - 2 * squares) + squares - 2 * c * cubes + (c * squares) ** 2
    repeated = np.bincount(groups) > 1
    return (
        _Scores(of_pairs[repeated] / 2, information[repeated].sum() / 2),
        _Scores((whole - total)[repeated] / 2, np.sum((total - total**2 * c)[repeated] ** 2) / 2),
    )
