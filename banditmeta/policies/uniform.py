from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.policies.posterior import Posterior, PosteriorRule
from banditmeta.prior import Prior


@dataclass(frozen=True)
class Uniform(PosteriorRule):
    """Play a random arm. It learns nothing: its estimate of w stays at the prior's mean."""

    def _belief(self, prior: Prior, n_tasks: int) -> Posterior:
        return Posterior(Prior(prior.mean, prior.factor[:, :0], prior.noise), n_tasks)

    def _scores(self, belief: Posterior, arms: Array, rng: np.random.Generator) -> Array:
        return np.zeros(arms.shape[:2])
