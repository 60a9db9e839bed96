"""Choices as Gaussian rows: a slate's site is one row for each of its differences; see `likelihoods.choice`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.linalg import ridge_posterior
from banditmeta.data.batches import BATCH, padded_rows, similar_tasks
from banditmeta.data.slates import rows_by_size
from banditmeta.learners.blocks import Blocks, project
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.sites import Sites
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice, Likelihood
from banditmeta.model.likelihoods.choice import POINTS, STEP, SlateSite, differencing

#: The sites follow their posteriors so many times in a sweep.
PASSES = 2


@dataclass(frozen=True, kw_only=True)
class SlateSites(Sites):
    """Row i says that `features[i]`ᵀw is `mean[i]`, with the variance 1/`weight[i]`. Spare rows have no weight.

    The `slates` are their rows (S, k) and their D, in batches of one size. Each batch has its `sites`.
    """

    features: Array
    slates: list[tuple[Indices, Array]]
    sites: list[SlateSite]

    @classmethod
    def of(cls, scaler: Scaler, likelihood: Choice) -> Self:
        """They say nothing yet. A slate counts by the mean weight of its rows."""
        logs = scaler.logs
        assert logs.slate is not None
        slates = [
            (rows, differencing(rows.shape[1], has_none=likelihood.may_take_none))
            for alike in rows_by_size(logs.slate)
            for rows in np.array_split(alike, min(1 + alike.size * POINTS // BATCH, len(alike)))
            if likelihood.may_take_none or alike.shape[1] > 1
        ]
        sites = [SlateSite.empty(len(rows), len(D)) for rows, D in slates]
        return cls(**vars(Sites.empty(scaler)), features=logs.features, slates=slates, sites=sites)

    def marginal(self) -> MarginalLikelihood:
        rows = self.scaler.logs.with_features(self.features, None)
        return MarginalLikelihood(Blocks.stack(rows, self.scaler.forward, self.mean, self.weight, orthogonal=True))

    def updated(
        self,
        likelihood: Likelihood,
        theta: Parameters,
        shifts: Array,
        step: float,
        settings: Settings,
        is_late: bool = False,
    ) -> tuple[Likelihood, "SlateSites"]:
        sites = self
        for _ in range(PASSES):
            sites = sites._moved(theta, shifts, step * STEP if sites.weight.any() else 1.0)
        return likelihood, sites

    def with_fresh_intercept(
        self, likelihood: Likelihood, theta: Parameters, shifts: Array, settings: Settings
    ) -> Parameters:
        return theta

    def _moved(self, theta: Parameters, shifts: Array, share: float) -> Self:
        """That share of the way to the sites of the present posteriors."""
        logs, offset = self.scaler.logs, self.scaler.offset
        means, loadings = self._predictors(theta, shifts)
        features, weight, mean = np.zeros_like(logs.features), np.zeros(logs.n_rows), np.zeros(logs.n_rows)
        sites = []
        for (rows, D), old in zip(self.slates, self.sites, strict=True):
            F, own = D @ loadings[rows], rows[:, : len(D)]
            new = SlateSite.under((offset + means[rows]) @ D.T, F @ F.mT, logs.reward[own])
            sites.append(old.toward(new, share))
            U, z = sites[-1].less(offset * D.sum(axis=1)).rows()
            pivots = np.einsum("sii->si", U)
            features[own] = U @ D @ logs.features[rows] / pivots[..., None]
            mean[own] = z / pivots
            weight[own] = pivots**2 * self.row_weights[rows].mean(axis=1, keepdims=True)
        return replace(self, features=features, weight=weight, mean=mean, sites=sites)

    def _predictors(self, theta: Parameters, shifts: Array) -> tuple[Array, Array]:
        """Given its task's sites, a row's η less the offset is its mean (n,) plus its loadings (n, d) times N(0, I)."""
        logs, forward = self.scaler.logs, self.scaler.forward
        root, prior_means = forward @ theta.root, (theta.mean + shifts) @ forward.T
        means, loadings = np.empty(logs.n_rows), np.empty((logs.n_rows, root.shape[1]))
        for tasks in similar_tasks(logs.counts, logs.dim):
            rows, mask = padded_rows(logs, tasks)
            X, of_sites = logs.features[rows], self.features[rows]
            R, weighted = ridge_posterior(project(of_sites, root), self.weight[rows] * mask)
            residual = self.mean[rows] - np.matvec(of_sites, prior_means[tasks])
            F = project(X, root) @ R
            moved = np.matvec(F, np.vecmat(np.vecmat(residual, weighted), R))
            means[rows[mask]] = (np.matvec(X, prior_means[tasks]) + moved)[mask]
            loadings[rows[mask]] = F[mask]
        return means, loadings
