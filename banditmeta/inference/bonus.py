"""The exploration bonus of `alpha="auto"`, which widens for an arm that was neglected.

An arm of the posterior variance v has the *leverage* h = v/(v + σ²): the share of v that one more row would remove.
After t rows with D effective degrees of freedom, its bonus is

    α·√v·√(1 + 8·log⁺((t + 1)·h/(2D + 1)))

D = tr(I − Σ₀⁻¹Σ) for the prior's covariance Σ₀ and the posterior's Σ, and the rows' own leverages average D/t. So the
logarithm is zero until an arm's leverage is twice that. Fresh arms seldom get there, and a fixed arm that is passed
over does. At α = ½ its bonus then nears √(2v·log t), which is UCB's. It needs no horizon.
"""

import numpy as np

from banditmeta._support.checks import Array

#: The α of `LinUCB(alpha="auto")`, and the default of a fixed bonus.
USUAL_ALPHA = 0.5


class LeverageSums:
    """Three sums over each task's rows, (3, M): of 1, of their parts of D, and of their precisions 1/σ².

    Under any other likelihood than the normal, σ² for an arm is that of the task's average site.
    """

    def __init__(self, n_tasks: int) -> None:
        self.sums = np.zeros((3, n_tasks))

    def add(self, rows: int, freedom: Array | float, precision: Array | float) -> None:
        """Count this many more rows of each task, which add `freedom` to D."""
        self.sums[0] += rows
        self.sums[1] += freedom
        self.sums[2] += rows * precision

    def widening(self, variance: Array) -> Array:
        """The factor for α·√v, of arms with these variances (M, K). It rises with the variance."""
        t, D, precision = self.sums[..., None]
        signal = variance * precision
        leverage = signal / (np.maximum(t, 1) + signal)
        ratio = leverage * ((t + 1) / (2 * D + 1))
        return np.asarray(np.sqrt(1 + 2 / USUAL_ALPHA**2 * np.log(np.maximum(ratio, 1))))
