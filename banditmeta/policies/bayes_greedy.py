from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.policies.posterior import Posterior, PosteriorRule


@dataclass(frozen=True)
class BayesGreedy(PosteriorRule):
    """Play the arm with the highest posterior mean. It explores only as far as the arms vary."""

    def _scores(self, belief: Posterior, arms: Array, rng: np.random.Generator) -> Array:
        return belief.predict(arms)
