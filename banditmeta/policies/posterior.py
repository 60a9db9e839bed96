"""The Gaussian posterior that the Bayesian policies share."""

from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.policies.agent import Rule
from banditmeta.prior import Prior


class Posterior:
    """The posteriors over w of M tasks, each kept as a mean and a square root S of its covariance.

    Potter's update of S costs O(k²), accepts a singular prior, and keeps the covariance positive where
    Sherman-Morrison does not. A thin factor is tracked in its own k coordinates. A wide one is tracked in
    feature space, which saves projecting every arm.
    """

    def __init__(self, prior: Prior, n_tasks: int) -> None:
        self.prior = prior
        d, k = prior.factor.shape
        # One matrix holds S with the mean as a last column, so that one product scores an arm and one
        # rank-one step updates both. In thin form a last coordinate carries xᵀ·prior.mean, at weight 1.
        if 2 * k < d:
            self.projection: Array | None = np.column_stack([prior.factor, prior.mean])
            start = np.eye(k + 1)
        else:
            self.projection = None
            root = prior.factor if k <= d else np.linalg.qr(prior.factor.T, mode="r").T
            start = np.column_stack([root, prior.mean])
        self.matrix: Array = np.tile(start, (n_tasks, 1, 1))

    @property
    def weights(self) -> Array:
        """The posterior means, (M, d)."""
        mean = self.matrix[:, :, -1]
        return mean.copy() if self.projection is None else mean @ self.projection.T

    def state(self) -> dict[str, Array]:
        return {"posterior": self.matrix}

    def _project(self, x: Array) -> Array:
        if self.projection is None:
            return x
        return (x.reshape(-1, x.shape[-1]) @ self.projection).reshape(*x.shape[:-1], -1)

    def predict(self, arms: Array) -> Array:
        """Each arm's expected reward, (M, K)."""
        return np.matvec(arms, self.weights)

    def upper_bound(self, arms: Array, alpha: float) -> Array:
        """Each arm's expected reward plus `alpha` standard deviations of it, (M, K)."""
        product = self._project(arms) @ self.matrix
        f = product[..., :-1]
        return product[..., -1] + alpha * np.sqrt(np.einsum("mki,mki->mk", f, f))

    def sample(self, arms: Array, rng: np.random.Generator) -> Array:
        """Each arm's reward under one draw of w for each task, (M, K)."""
        draw = rng.standard_normal(self.matrix.shape[::2])
        draw[:, -1] = 1
        # einsum treats every arm alike, so identical arms score the same to the last bit; BLAS may not.
        w = np.matvec(self.matrix, draw)
        return np.einsum("mkd,md->mk", arms, w if self.projection is None else w @ self.projection.T)

    def update(self, features: Array, rewards: Array) -> tuple[Array, Array]:
        """Take in one row for each task. Returns the prediction's error and variance, (M,) each."""
        sigma = self.prior.noise
        f = np.vecmat(self._project(features), self.matrix)
        error = rewards - f[:, -1]
        f[:, -1] = 0
        v = np.vecdot(f, f) + sigma * sigma
        gain = np.matvec(self.matrix, f)
        f /= (v + sigma * np.sqrt(v))[:, None]
        f[:, -1] = -error / v
        self.matrix -= np.einsum("mi,mj->mij", gain, f)
        return error, v


@dataclass(frozen=True)
class PosteriorRule(Rule[Posterior]):
    """A rule that scores arms from the posterior."""

    def _belief(self, prior: Prior, n_tasks: int) -> Posterior:
        return Posterior(prior, n_tasks)
