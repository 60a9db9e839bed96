"""How much wider a bonus gets for an arm that was neglected.

An arm of the posterior variance v has the *leverage* h = v/(v + σ²): the share of v that one more row would remove.
After t rows, which have taught D directions, its bonus is

    α·√v·√(1 + 8·log⁺((t + 1)·h/(2D + 1)))

The rows' own leverages average D/t. So the logarithm is zero until an arm is half as well known as those that were
played, which fresh arms seldom are, and it grows for one that is passed over. At α = ½ the bonus then nears
√(2v·log t), which is UCB's. It needs no horizon, and no test of whether arms repeat.

D is the trace of what the posterior has lost of the prior's covariance, in units of the prior's. A row adds h·v/v₀ to
it, for its arm's prior variance v₀. That is exact for independent arms, and otherwise a little less than the truth.
"""

import numpy as np

from banditmeta._checks import Array

#: The α of `LinUCB(alpha="auto")`, and the default of a fixed bonus.
USUAL_ALPHA = 0.5
TINY = np.finfo(float).tiny


class Experience:
    """Three sums over each task's rows, (3, M): of 1, of their shares of D, and of their precisions 1/σ².

    Under any other likelihood than the normal, σ² for an arm is that of the task's average site.
    """

    def __init__(self, n_tasks: int) -> None:
        self.sums = np.zeros((3, n_tasks))

    def add(self, leverage: Array, variance: Array, prior_variance: Array, precision: Array | float) -> None:
        """Rows (n, M), each with its arm's variance just before it."""
        self.sums[0] += len(leverage)
        self.sums[1] += np.sum(leverage * variance / np.maximum(prior_variance, variance + TINY), axis=0)
        self.sums[2] += len(leverage) * precision

    def widening(self, variance: Array) -> Array:
        """The factor for α·√v, of arms with these variances (M, K). It rises with the variance."""
        t, D, precision = self.sums[..., None]
        signal = variance * precision
        leverage = signal / (np.maximum(t, 1) + signal)
        ratio = leverage * ((t + 1) / (2 * D + 1))
        return np.asarray(np.sqrt(1 + 2 / USUAL_ALPHA**2 * np.log(np.maximum(ratio, 1))))
