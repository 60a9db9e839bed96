from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array, check_number
from banditmeta.policies.posterior import Posterior, PosteriorRule


@dataclass(frozen=True, kw_only=True)
class LinUCB(PosteriorRule):
    """Play the arm with the highest xᵀŵ + alpha·√(xᵀΣx), for the posterior N(ŵ, Σ).

    LinUCB (Li, Chu, Langford and Schapire 2010) with one weight vector for all arms, started from the prior.
    A fixed `alpha` carries no worst-case guarantee.
    """

    alpha: float = 0.5

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha)

    def _scores(self, belief: Posterior, arms: Array, rng: np.random.Generator) -> Array:
        return belief.upper_bound(arms, self.alpha)
