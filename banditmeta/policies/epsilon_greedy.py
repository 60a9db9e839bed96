from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array, check_number
from banditmeta.policies.posterior import Posterior, PosteriorRule


@dataclass(frozen=True)
class EpsilonGreedy(PosteriorRule):
    """Play a random arm with probability `epsilon`, and otherwise the highest posterior mean."""

    epsilon: float

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, 0, 1)

    def _scores(self, belief: Posterior, arms: Array, rng: np.random.Generator) -> Array:
        # An exploring task's arms all tie, and ties are broken at random.
        return np.where(rng.random((len(arms), 1)) < self.epsilon, 0.0, belief.predict(arms))
