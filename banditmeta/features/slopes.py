"""How each item's reward changes with a centred context z:

    y = b_i + g_iᵀz + noise        (b_i, g_i) ~ N(intercept + Gᵀcovariates_i, Λ)

The design (1, z) is known, so this is plain EM. Rewards have a variance of one.
"""

import numpy as np

from banditmeta._checks import Array, Indices, Mask
from banditmeta._progress import progress
from banditmeta.features.latents import FIRST_BIAS2, FIRST_NOISE2, LEAST_NOISE2, Design, LatentPrior, Pairs, sums

SWEEPS = 10


class Slopes:
    """An item's partners are the distinct contexts, scaled to a variance of one."""

    def __init__(self, item: Indices, context: Array, reward: Array, covariates: Array) -> None:
        self.item = item
        self.reward = reward
        self.spread = np.where(context.std(axis=0) > 0, context.std(axis=0), 1)
        distinct, self.partner = np.unique(context / self.spread, axis=0, return_inverse=True)
        self.shape = len(covariates), len(distinct)
        self.design = Design.known(np.column_stack([np.ones(len(distinct)), distinct]))
        q = context.shape[1]
        variances = np.append(FIRST_BIAS2, np.full(q, (1 - FIRST_NOISE2 - FIRST_BIAS2) / q))
        self.prior = LatentPrior(covariates, np.unique(item), variances)
        self.noise2 = FIRST_NOISE2
        pairs = Pairs.of(item, self.partner, reward, self.shape)
        for sweep in range(SWEEPS):
            progress("Learning what the context changes", sweep, SWEEPS)
            latents = self.prior.posteriors(pairs, self.design, self.noise2)
            self.noise2 = max(float(reward @ reward - latents.explained) / len(reward), LEAST_NOISE2)
            self.prior.learn(latents)

    def vectors(self, rows: Mask) -> Array:
        """g for each item, from these rows alone."""
        pairs = Pairs.of(self.item[rows], self.partner[rows], self.reward[rows], self.shape)
        return np.asarray(self.prior.means(*sums(pairs, self.design), self.noise2)[:, 1:] / self.spread)

    def from_covariates(self) -> Array:
        """The map from [1, covariates] to g."""
        return np.asarray(self.prior.from_covariates()[:, 1:] / self.spread)
