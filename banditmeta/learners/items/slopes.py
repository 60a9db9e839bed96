"""How each item's reward changes with a centred context z, for rewards of variance one:

    y = b_i + g_iᵀz + noise        (b_i, g_i) ~ N(G·[1, covariates_i], diag Λ)

This is one side of a factorisation whose other side, (1, z) for each row, is known. So it is plain EM.
"""

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta._support.progress import progress
from banditmeta.learners.items.conditional import Gaussians, Regressors, Side
from banditmeta.learners.items.factorisation import FIRST_BIAS2, LEAST_NOISE2, Entries
from banditmeta.learners.settings import Settings


class Slopes:
    def __init__(self, rows: Entries, context: Array, covariates: Array, settings: Settings) -> None:
        n, q = context.shape
        self.scale = np.where(context.std(axis=0) > 0, context.std(axis=0), 1)
        X = np.column_stack([np.ones(n), context / self.scale]).astype(np.float32)
        self.regressors = Regressors(np.zeros(n, dtype=np.float32), X, np.zeros_like(X))
        variances = np.tile(FIRST_BIAS2 * np.append(1, np.full(q, 1 / (2 * q))), (len(covariates), 1))
        start = Gaussians(np.zeros_like(variances), variances)
        self.items = Side(rows.item, np.arange(n), rows.reward, rows.weight, covariates, start)
        self.noise2 = 1 - FIRST_BIAS2
        for sweep in range(settings.sweeps):
            progress("Learning what the context changes", sweep, settings.sweeps)
            posterior, squares = self.items.solved(self.regressors, self.noise2)
            self.items.adopt(posterior)
            self.noise2 = max(squares / rows.weight.sum(), LEAST_NOISE2)

    def vectors(self, rows: Mask) -> Array:
        """g for each item, from these rows alone."""
        return np.asarray(self.items.solved(self.regressors.only(rows), self.noise2)[0].mean[:, 1:] / self.scale)

    def from_covariates(self) -> Array:
        """The map from [1, covariates] to g."""
        return np.asarray(self.items.from_covariates()[:, 1:] / self.scale)
