from dataclasses import dataclass

import numpy as np

from banditmeta._checks import Array
from banditmeta.policies.agent import Rule
from banditmeta.policies.least_squares import LeastSquares
from banditmeta.policies.products import rewards_under
from banditmeta.prior import Prior


@dataclass(frozen=True)
class Greedy(Rule[LeastSquares]):
    """Play the best arm under the minimum-norm least-squares fit in the shared subspace.

    The policy of Cella, Lounici, Pacreau and Pontil (2023). It ignores the noise and whatever lies outside
    the subspace, so its regret grows linearly on tasks that are only nearly low-rank.
    """

    def _belief(self, prior: Prior, n_tasks: int) -> LeastSquares:
        return LeastSquares(prior, n_tasks)

    def _scores(self, belief: LeastSquares, arms: Array, rng: np.random.Generator) -> Array:
        return rewards_under(belief.weights, arms)
