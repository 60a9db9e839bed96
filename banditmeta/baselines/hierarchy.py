"""The exact posterior of the hierarchy that the four Thompson samplers of `hierarchical` share."""

from typing import Any

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from banditmeta._support.checks import Array, Indices, as_covariance
from banditmeta._support.solves import inverse_cholesky
from banditmeta.baselines.ridges import Ridges
from banditmeta.data.logs import TaskLogs
from banditmeta.inference.products import outer
from banditmeta.learners.blocks import Blocks
from banditmeta.policies import Setting

#: The features times one more than the profile's: m's precision holds the square of this.
MOST_SHARED = 3000


def root_of(covariance: Array) -> Array:
    """The symmetric square root. The covariance may be singular."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.mT)


class Hierarchy:
    """The joint posterior: m's `precision` and `pull` (precision times mean), and each task's w given m.

    Given m and its own rows, w has the mean A·m + c and the covariance SSᵀ. `own` holds [S c], and `kept` holds A.
    So one more row is one observation of m: y − xᵀc = (Aᵀx)ᵀm, with the variance of that prediction.
    With profiles, m is a matrix (1 + p, d), and a task's mean is its `traits` times that.
    """

    def __init__(self, policy: Any, setting: Setting, *, by_profile: bool = False) -> None:
        self.policy = policy
        self.dim = setting.dim
        self.frozen = setting.protocol == "transfer"
        logs = setting.logs
        if policy.task_cov is None:
            self.root = policy.task_std * np.eye(self.dim)
        else:
            self.root = root_of(as_covariance("task_cov", policy.task_cov, self.dim))
        self.own = Ridges(setting.n_tasks, self.dim, self.root, policy.noise)
        self.kept = np.tile(np.eye(self.dim), (setting.n_tasks, 1, 1))
        profiles = setting.profiles if by_profile and setting.profiles is not None else np.zeros((setting.n_tasks, 0))
        self.centre = profiles.mean(axis=0)
        self.spread = np.where(profiles.std(axis=0) > 0, profiles.std(axis=0), 1)
        self.traits = self._traits(profiles)
        p = profiles.shape[1]
        if self.dim * (1 + p) > MOST_SHARED:
            raise ValueError(
                f"the features times the profile's give {self.dim * (1 + p):,}; the limit is {MOST_SHARED:,}"
            )
        std = max(float(np.linalg.norm(self.root)) / np.sqrt(self.dim), 1e-6 * policy.noise)
        effect_std = policy.effect_std if by_profile and policy.effect_std is not None else std / np.sqrt(p or 1)
        stds = np.repeat([policy.mean_std, *[effect_std] * p], self.dim).clip(1e-3 * std)
        self.precision = np.diag(stds**-2.0)
        self.pull = np.zeros(len(stds))
        if logs is not None:
            self._read(logs)

    def _traits(self, profiles: Array) -> Array:
        return np.column_stack([np.ones(len(profiles)), (profiles - self.centre) / self.spread])

    def _read(self, logs: TaskLogs) -> None:
        """Given m, a task's rewards have the covariance XΣXᵀ + noise²·I. Whitened by that, they are independent."""
        known = logs.profiles if logs.profiles is not None and len(self.centre) else self.centre
        traits = self._traits(np.broadcast_to(known, (logs.n_tasks, len(self.centre))))
        for tasks, X, y in Blocks.stack(logs):
            Z = X @ self.root
            whiten = inverse_cholesky(Z @ Z.mT + self.policy.noise**2 * np.eye(y.shape[1]))
            each = np.repeat(traits[tasks], y.shape[1], axis=0)
            self._observe(each, (whiten @ X).reshape(y.size, -1), np.matvec(whiten, y).ravel(), np.ones(y.size))

    def _observe(self, traits: Array, h: Array, target: Array, variance: Array) -> None:
        design = (traits[:, :, None] * h[:, None, :]).reshape(len(h), -1) / np.sqrt(variance)[:, None]
        self.precision += design.T @ design
        self.pull += target / np.sqrt(variance) @ design

    def update(self, tasks: Indices, features: Array, rewards: Array) -> None:
        root = self.own.of(tasks)[..., :-1]
        gain = np.matvec(root, np.vecmat(features, root))
        h = np.vecmat(features, self.kept[tasks])
        error, variance = self.own.update(tasks, features, rewards)
        self.kept[tasks] -= outer(gain / variance[:, None], h)
        self._observe(self.traits[tasks], h, error, variance)

    def shared(self) -> tuple[Array, Array]:
        """m's posterior mean, and the Cholesky factor of its precision."""
        root = np.linalg.cholesky(self.precision)
        return cho_solve((root, True), self.pull, check_finite=False), root

    def draw_means(self, tasks: Indices, rng: np.random.Generator, draws: int) -> Array:
        """Each task's mean (m, d), under one draw of m for all, or one for each."""
        mean, root = self.shared()
        noise = solve_triangular(root.T, rng.standard_normal((len(mean), draws)), check_finite=False).T
        drawn = (mean + self.policy.scale * noise).reshape(draws, -1, self.dim)
        return np.asarray(np.vecmat(self.traits[tasks], drawn))

    def given(self, tasks: Indices, means: Array, normals: Array) -> Array:
        """Each task's w, from its mean and from standard normal draws. Zeros give the conditional mean."""
        ridges = self.own.of(tasks)
        return np.asarray(np.matvec(self.kept[tasks], means) + ridges[..., -1] + np.matvec(ridges[..., :-1], normals))
