"""Integrating out the random effect δ ~ N(0, s²) that a task's rows on one item share. Those rows are a *group*.

Let a group's sites have the total precision Λ, and γ = s²Λ/(1 + s²Λ). A bar is their mean by precision. Then

    x − θx̄  and  z − θz̄,  for θ = 1 − √(1 − γ),  are rows with independent noise (Fuller and Battese 1973)
    η | w ~ N((x − γx̄)ᵀw + γz̄, (1 − γ)·s²)

So however many rows a group has, they tell no more of w than one row with the noise s².
"""

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices


class Groups:
    """Of some rows, in an array of any shape: their `weight`s, and their `ratios` s²/σ².

    `numbers` tells each row's group, and is None where no group has two rows.
    """

    def __init__(self, numbers: Indices | None, weight: Array, ratios: Array) -> None:
        self.total = weight
        self._averaging: csr_array | None = None
        if numbers is not None:
            self._group = np.unique(numbers.ravel(), return_inverse=True)[1]
            totals = np.bincount(self._group, weight.ravel()).astype(float)
            shares = weight.ravel() / np.where(totals > 0, totals, 1)[self._group]
            self._averaging = csr_array((shares, (self._group, np.arange(weight.size))))
            self.total = totals[self._group].reshape(weight.shape)
        self.gamma = ratios * self.total / (1 + ratios * self.total)
        self.theta = 1 - np.sqrt(1 - self.gamma)

    def mean(self, values: Array) -> Array:
        """Of each row's group. `values` has a number or a vector for each row."""
        if self._averaging is None:
            return values
        return np.asarray((self._averaging @ values.reshape(len(self._group), -1))[self._group].reshape(values.shape))

    def less_mean(self, values: Array, share: Array) -> Array:
        """values − share·mean."""
        if not share.any():
            return values
        return values - share.reshape(share.shape + (1,) * (values.ndim - share.ndim)) * self.mean(values)
