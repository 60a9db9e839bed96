"""The variance of a task's own part δ for an item: s² = floor + novelty·u.

u is the item's *uncertainty*, the share of its vector that its rows left unknown, which is 1 for a new item. So
`novelty` is how far an item's η lies from what its content predicts. The `floor` is the liking that no vector tells.
Only a task that meets an item again can show it, since otherwise it is like noise.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from banditmeta._checks import Array, Indices
from banditmeta.catalogue import POPULARITY
from banditmeta.features.maps import positions_in
from banditmeta.fitting.calibration import least_variance
from banditmeta.fitting.marginal import Parameters
from banditmeta.fitting.sites import Sites
from banditmeta.fitting.units import Units

#: Vectors that are less known than this are mostly noise, and their scatter is not scaled up any further.
LEAST_KNOWN = 1 / 3
#: As a share of the rewards' deviation. A user who meets an item again often gives the same rating, and with a weight
#: for each item the likelihood would then grow without bound as σ falls.
LEAST_ITEM_NOISE = 0.1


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
        Novelty is tr(scatter·E wwᵀ). An item's vector has moved from its content's by the share 1 − u of the whole way,
        in variance. So this is the rows' covariance of those moves, over their mean of 1 − u.
    """

    items: Indices
    uncertainty: Array
    scatter: Array
    floor: float = 0.0
    novelty: float = 0.0

    @classmethod
    def of(cls, units: Units) -> Self | None:
        """None without item ids."""
        logs = units.logs
        schema = logs.schema
        if logs.items is None or schema is None or schema.items is None or schema.items.uncertainty is None:
            return None
        table = schema.items
        uncertainty = np.ones(len(table.ids) + 1)
        uncertainty[: len(schema.items.uncertainty)] = schema.items.uncertainty
        at = table.positions(logs.items.ids)
        items = positions_in(schema, logs)
        assert items is not None and logs.item_codes is not None
        shares = np.bincount(logs.item_codes, minlength=len(at)) / logs.n_rows
        # Popularity is no estimate: a new item's is known.
        learnt = np.flatnonzero(np.array(table.learnt) != POPULARITY)
        moved = (table.vectors[at] - table.unrated(logs.items.content))[:, learnt]
        moved = (moved - shares @ moved) @ units.forward[schema.item_features.start + learnt]
        return cls(items, uncertainty, moved.T * shares @ moved / max(1 - float(shares @ uncertainty[at]), LEAST_KNOWN))

    @property
    def variances(self) -> Array:
        """s² for each item, (I + 1,)."""
        return self.floor + self.novelty * self.uncertainty

    @property
    def typical(self) -> float:
        """The logged rows' mean s²."""
        return float(self.variances[self.items].mean())

    def under(self, theta: Parameters) -> Self:
        """With the novelty of that population."""
        return replace(self, novelty=float(np.vdot(self.scatter, theta.covariance + np.outer(theta.mean, theta.mean))))

    def refitted(self, sites: Sites, theta: Parameters, shifts: Array, share: float) -> tuple[Self, float]:
        """After that `share` of a step in s². Also tells the log-likelihood that the whole step should gain.

        The step is one of Fisher scoring, and stops a standard error short, so a few repeats show no floor. The own
        parts and Σ explain the same variance, so the novelty goes only half of its way, and the floor makes room.
        """
        aim = self.under(theta)
        moved = replace(self, novelty=(self.novelty + aim.novelty) / 2) if self.floor else aim
        score, information = _repeats(sites, theta, shifts)
        step = (score - information**0.5) / information if information > 0 else -np.inf
        step = min(step, max(self.floor, theta.sigma2 / 2))  # Sites hold only nearby.
        step = min(step, theta.sigma2 - LEAST_ITEM_NOISE**2)  # The floor gains what the noise loses.
        least = least_variance(float(sites.weight.mean()), theta.sigma2)
        moved = replace(moved, floor=max(self.floor + step - (moved.typical - self.typical), least))
        gain = information * (moved.typical - self.typical) ** 2 / 2
        return replace(moved, floor=self.floor + share * (moved.floor - self.floor)), gain


def _repeats(sites: Sites, theta: Parameters, shifts: Array) -> tuple[float, float]:
    """The score for more covariance between distinct rows of one cell, and its Fisher information.

    Let the sites have the covariance P⁻¹ and the residuals r, and let A be 1 for such pairs. With g = Pr,

        score = ½ (gᵀAg − tr PA)        information = ½ tr PAPA

    In the sites' precisions λ and the posterior of η, g_j = λ_j·(z_j − E η_j), and P = diag λ − λλᵀ ⊙ Cov η.
    The information takes that covariance to be one number c within a cell, and zero between cells.
    """
    cells = sites.units.logs.cells
    if cells is None:
        return 0.0, 0.0
    mean, variance, of_cell = sites.posteriors(theta, shifts)
    precision = sites.weight / theta.sigma2
    g = precision * (sites.mean - mean)
    total, squares, cubes = (np.bincount(cells, precision**power) for power in (1, 2, 3))
    c = np.bincount(cells, precision * of_cell) / total
    score = np.sum(np.bincount(cells, g) ** 2 + total**2 * c) - np.sum(g**2 + precision**2 * variance)
    information = np.sum((1 - c * total) ** 2 * (total**2 - 2 * squares) + squares - 2 * c * cubes + (c * squares) ** 2)
    return float(score / 2), float(information / 2)
