"""The canonical covariance, and what is read from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from banditmeta._support.checks import Array, as_covariance, check_integer, check_number, check_rank
from banditmeta._support.linalg import whitening


def checked_pair(task_cov: ArrayLike, feature_cov: ArrayLike) -> tuple[Array, Array]:
    tasks = as_covariance("task_cov", task_cov)
    return tasks, as_covariance("feature_cov", feature_cov, len(tasks))


def roots(feature_cov: Array) -> tuple[Array, Array]:
    """A square root of Σ_F and the matching inverse root, both (d, rank Σ_F).

    Risks are the same for every choice of root. This one is taken on a unit diagonal, so that a feature of
    small scale is not mistaken for a singular direction.
    """
    inverse = whitening(feature_cov)
    return feature_cov @ inverse, inverse


def canonical_covariance(task_cov: ArrayLike, feature_cov: ArrayLike) -> Array:
    """Σ_F^½ Σ_T Σ_F^½, (d, d): the covariance of tasks once features are whitened."""
    tasks, features = checked_pair(task_cov, feature_cov)
    U, s, _ = np.linalg.svd(roots(features)[0], full_matrices=False)
    root: Array = U * s @ U.T
    return root @ tasks @ root


@dataclass(frozen=True)
class Reduction:
    """The problem in its R leading canonical directions.

    Attributes
    ----------
    projection : (d, R)
        Σ_F^−½ U_R, which maps x to R white features. It is the representation with equal weights.
    variances : (R,)
        The tasks' variance s₁ ≥ … ≥ s_R along them.
    noise : float
        The equivalent noise σ_R, where σ_R² = σ² + Σ_{i>R} s_i.
    """

    projection: Array
    variances: Array
    noise: float

    def keep(self, directions: int) -> "Reduction":
        """Reduce further."""
        noise = float(np.sqrt(self.noise**2 + self.variances[directions:].sum()))
        return Reduction(self.projection[:, :directions], self.variances[:directions], noise)


def reduction(task_cov: ArrayLike, feature_cov: ArrayLike, noise: float, *, directions: int | None = None) -> Reduction:
    """Keep `directions` (default: all) and count the rest as noise.

    Where Σ_F is singular, columns beyond its rank are zero.
    """
    tasks, features = checked_pair(task_cov, feature_cov)
    check_number("noise", noise)
    check_integer("directions", directions, optional=True)
    check_rank("directions", directions, len(tasks))
    root, inverse = roots(features)
    values, vectors = np.linalg.eigh(root.T @ tasks @ root)
    missing = (0, len(tasks) - len(values))
    whole = Reduction(
        np.pad(inverse @ vectors[:, ::-1], [(0, 0), missing]), np.pad(np.maximum(values[::-1], 0), missing), noise
    )
    return whole if directions is None else whole.keep(directions)


def effective_rank(covariance: ArrayLike) -> float:
    """The trace over the largest eigenvalue: how many directions a covariance really uses."""
    values = np.linalg.eigvalsh(as_covariance("covariance", covariance))
    return float(values.sum() / values[-1]) if values[-1] > 0 else 0.0


def alignment(task_cov: ArrayLike, feature_cov: ArrayLike, *, against: ArrayLike | None = None) -> float:
    """The cosine between the canonical covariance and Σ_F, or another covariance to hold it `against`.

    A score above the identity's means that tasks vary where features do, which helps the moment estimators.
    """
    canonical = canonical_covariance(task_cov, feature_cov)
    other = as_covariance("against", feature_cov if against is None else against, len(canonical))
    norms = np.linalg.norm(canonical) * np.linalg.norm(other)
    return float(np.vdot(canonical, other) / norms) if norms else 0.0
