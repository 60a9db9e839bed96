"""What the marginal likelihood of sites gets wrong about Σ, under a non-linear link.

Let a row have the slope g and the curvature κ at its cavity. A task's score for Σ is then a sum over single rows, of
(g² − κ)/2·xxᵀ, and a sum over pairs of rows. The single rows are the trouble, since g² is far from a normal's square.
Each correction adds a term to an average row's loss, and tells its gradients in L and τ².
"""

from collections.abc import Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.learners.scaler import Scaler

#: The curvature is measured on about this many rows.
CURVATURE_ROWS = 2000


class CurvatureCorrection(NamedTuple):
    """For a likelihood that is right about the noise: the curvature in Σ that its sites lack.

    Sites made at Σ₀ have the true likelihood's gradient there, but not its curvature. For rare clicks a wider Σ also
    means more clicks, which the sites cannot see, so a fit of them overshoots. A row whose Fisher information about its
    variance v = xᵀΣx is `excess` above its site's adds

        excess·(δv − mean δv)²/2        δv = xᵀ(Σ − Σ₀)x

    to the loss. The mean is taken off if there is an intercept, since that makes up for it. The term is flat at
    Σ₀, so it shortens the sweeps' steps and leaves their fixed point alone. It also makes the loss nearer to the true
    one wherever else Σ is varied: for the rank, and in the shrinkage.

    Attributes
    ----------
    X, anchor, excess : (n, d), (n,) and (n,)
        Of a sample of rows: their features, their v at Σ₀, and their excess, scaled to add up to an average row's.
    """

    X: Array
    anchor: Array
    excess: Array
    has_intercept: bool

    @classmethod
    def of(cls, scaler: Scaler, covariance: Array, slope: Array, curvature: Array, seed: int) -> Self | None:
        """The square of a row's score estimates its information, and has the mean κ²/2 if the row is Gaussian."""
        logs = scaler.logs
        excess = (slope**2 - curvature) ** 2 / 4 - curvature**2 / 2
        excess *= logs.row_weights
        if excess.mean() <= 0:
            return None
        among = np.add.reduceat(excess, logs.starts) > 0
        tasks = logs.some_tasks(int(CURVATURE_ROWS / np.mean(excess > 0)), among, seed)
        rows = tasks[logs.owners] & (excess > 0)
        X = logs.features[rows] @ scaler.forward
        shares = excess[rows] / excess[rows].sum()
        return cls(X, np.vecdot(X @ covariance, X), excess.mean() * shares, scaler.intercept is not None)

    def loss(self, L: Array, tau2: float) -> tuple[float, Array, float]:
        Z = self.X @ L
        squared_norms = np.einsum("nd,nd->n", self.X, self.X)
        delta = np.einsum("nk,nk->n", Z, Z) + tau2 * squared_norms - self.anchor
        delta -= self.has_intercept * np.average(delta, weights=self.excess)
        slopes = self.excess * delta
        return float(slopes @ delta / 2), 2 * self.X.T @ (slopes[:, None] * Z), float(slopes @ squared_norms)

    def observed(self, total: Array, rows: int) -> Array:
        """The tasks' total observed information, as it should be; see `Information`."""
        return total

    def curvature_ratio(self, expected: Array, rows: float) -> float:
        """From a task's expected information and its rows.

        Let Σ grow by δ along a direction u in which xᵀu is standard normal, and a task has the information a. The
        sites' information about δ is a²/2 for each task. The correction adds Var (xᵀu)² = 2 for each unit of excess.
        """
        a = np.trace(expected) / np.mean(np.sum(self.X**2, axis=1))
        return float(1 + 4 * rows * self.excess.sum() / a**2)


class Overdispersion(NamedTuple):
    """For a likelihood that may be wrong about the noise: single rows cannot widen Σ.

    If dear items pay more unevenly than the likelihood says, their rows would pass for tasks that differ on them, and
    the mean would be fitted to the typical reward. So the loss gets tr(GΣ), for the positive part G of the rows' mean
    of (g² − κ)/2·x̃x̃ᵀ. Only rows of one task that vary together then show that tasks differ.

    While directions are added, x̃ is x, as it is where Σ is zero. That would keep long tasks far too close together. So
    afterwards x̃ is what a task's other rows leave of x.
    """

    G: Array

    @classmethod
    def of(cls, batches: Iterable[tuple[Indices | slice, Array]], scores: Array) -> Self:
        """The `batches` hold rows and their x̃. The `scores` are each row's weight times (g² − κ)/2."""
        return cls(_positive_part(np.asarray(sum(X.T * scores[rows] @ X for rows, X in batches)) / len(scores)))

    def loss(self, L: Array, tau2: float) -> tuple[float, Array, float]:
        trace = float(np.trace(self.G))
        return float(np.vdot(L, self.G @ L)) + tau2 * trace, 2 * self.G @ L, trace

    def observed(self, total: Array, rows: int) -> Array:
        return _positive_part(total - 2 * rows * self.G)

    def curvature_ratio(self, expected: Array, rows: float) -> float:
        return 1.0


def _positive_part(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * values.clip(0) @ vectors.T)


Correction: TypeAlias = CurvatureCorrection | Overdispersion
