from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.policies.posterior import Posterior, PosteriorRule


@dataclass(frozen=True)
class LinTS(PosteriorRule):
    """Thompson sampling: draw one w from the posterior each round, and play the best arm under it."""

    def _scores(self, belief: Posterior, arms: Array, rng: np.random.Generator) -> Array:
        return belief.sample(arms, rng)
