"""How each item's reward changes with a centred context z:

    y = b_i + g_iᵀz + noise        (b_i, g_i) ~ N(μ_i, Λ)        μ_i = intercept + Gᵀcovariates_i

The design (1, z) is known, so this is plain EM. Rewards have a variance of one. An item whose rows are X and y has

    K = XΛXᵀ + σ²I        mean = μ_i + ΛXᵀK⁻¹(y − Xμ_i)        covariance = Λ − ΛXᵀK⁻¹XΛ

In `Blocks` X has at most as many rows as columns. So an item with few rows is cheap, however wide the context is.
"""

import numpy as np

from banditmeta._checks import Array, Indices, Mask
from banditmeta._progress import progress
from banditmeta._stacks import inverse_cholesky
from banditmeta.blocks import Block, Blocks, back_project, project
from banditmeta.features.latents import FIRST_BIAS2, FIRST_NOISE2, LEAST_NOISE2, LatentPrior
from banditmeta.logs import TaskLogs

SWEEPS = 10


class Slopes:
    """The items are the tasks of `logs`, whose features are 1 and the context, scaled to a variance of one."""

    def __init__(self, item: Indices, context: Array, reward: Array, covariates: Array) -> None:
        self.spread = np.where(context.std(axis=0) > 0, context.std(axis=0), 1)
        self.order = np.argsort(item, kind="stable")
        design = np.column_stack([np.ones(len(item)), context / self.spread])
        self.logs = TaskLogs(item[self.order], design[self.order], reward[self.order])
        q = context.shape[1]
        variances = np.append(FIRST_BIAS2, np.full(q, (1 - FIRST_NOISE2 - FIRST_BIAS2) / q))
        self.prior = LatentPrior(covariates, self.logs.task_ids, variances)
        self.noise2 = FIRST_NOISE2
        blocks = Blocks.stack(self.logs)
        for sweep in range(SWEEPS):
            progress("Learning what the context changes", sweep, SWEEPS)
            self._sweep(blocks)

    def _terms(self, block: Block, expected: Array) -> tuple[Array, Array, Array]:
        """XΛ, K and y − Xμ."""
        XL = project(block.X, self.prior.covariance)
        K = XL @ block.X.mT + self.noise2 * np.eye(block.y.shape[1])
        return XL, K, block.y - np.matvec(block.X, expected[block.tasks])

    def _sweep(self, blocks: Blocks) -> None:
        """With r = y − Xμ, an item's n rows have the expected squared error σ⁴‖K⁻¹r‖² + nσ² − σ⁴·tr K⁻¹."""
        means = self.prior.expected[self.prior.seen]
        covariances = blocks.n_tasks * self.prior.covariance
        squares = float(blocks.leftover.sum())
        for block in blocks:
            XL, K, residual = self._terms(block, means)
            R = inverse_cholesky(K)
            W = R @ XL
            white = np.matvec(R, residual)
            means[block.tasks] += np.vecmat(white, W)
            covariances -= back_project(W, W)
            squares += self.noise2 * (residual.size + self.noise2 * (np.sum(np.vecmat(white, R) ** 2) - np.sum(R**2)))
        self.noise2 = max(squares / blocks.n_rows, LEAST_NOISE2)
        self.prior.fit(means, (covariances + means.T @ means) / len(means))

    def vectors(self, rows: Mask) -> Array:
        """g for each item, from these rows alone."""
        means = self.prior.expected
        if rows.any():
            logs = self.logs.take(rows[self.order])
            expected = means[logs.task_ids]
            for block in Blocks.stack(logs):
                XL, K, residual = self._terms(block, expected)
                means[logs.task_ids[block.tasks]] += np.vecmat(np.linalg.solve(K, residual[..., None])[..., 0], XL)
        return np.asarray(means[:, 1:] / self.spread)

    def from_covariates(self) -> Array:
        """The map from [1, covariates] to g."""
        return np.asarray(self.prior.from_covariates()[:, 1:] / self.spread)
