"""Basis expansions: maps from an arm's features x to more features, on which η is linear.

    φ(x) = (x, ψ(x), distance(x))        ψ(x) = [x̄, h(x̄)]·mixing

x̄ is x clipped to the logs' range, and h is a `basis`: splines, or the outputs of a small network. So ψ is bounded, and
far outside that range a prediction is linear. Over the logs, ψ is orthonormal, and orthogonal to x, so the weights of x
alone are the best linear approximation. The last feature is the distance from the range, in standard deviations. It is
zero in every logged row, so its weight stays unknown, and an agent is less sure the farther it extrapolates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from banditmeta._support.checks import Array
from banditmeta._support.linalg import whitening
from banditmeta.model.likelihoods.bernoulli import softplus

#: Rows that are mapped at once, to stay in the cache.
ROWS_AT_ONCE = 2048
#: A combination of basis functions is dropped if it adds less than this share of their mean square.
LEAST_SHARE = 1e-6


#: The last two have the mean 0 and a variance of about 1 for a standard normal z.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "softplus": softplus,
    "square": lambda z: (z**2 - 1) / np.sqrt(2),
    "sine": lambda z: np.sqrt(2) * np.sin(2 * z),
}


class Network(Struct, frozen=True, eq=False, tag="network"):
    """h(x) = activation(x·weights + biases)·outputs, for weights (d, H), biases (H,) and outputs (H, m)."""

    weights: Array
    biases: Array
    outputs: Array
    activation: str = "softplus"

    name: ClassVar[str] = "network"

    def __call__(self, x: Array) -> Array:
        return ACTIVATIONS[self.activation](x @ self.weights + self.biases) @ self.outputs


@dataclass(frozen=True, eq=False)
class Spline:
    """Cubic B-splines of one `column`, on the scale on which its `knots` are evenly spaced.

    With `partners`, also their products with each of those features, as for a context.
    """

    column: int
    knots: Array
    partners: Sequence[int] = ()

    def basis(self, x: Array) -> Array:
        """Without the products, (n, knots + 2)."""
        place = np.interp(x[:, self.column], self.knots, np.arange(len(self.knots)))
        distance = np.abs(place[:, None] - np.arange(-1, len(self.knots) + 1))
        far, near = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
        return np.asarray((far * far * far - 4 * near * near * near) / 6)

    def __call__(self, x: Array) -> Array:
        factors = np.column_stack([np.ones(len(x)), x[:, list(self.partners)]])
        return (factors[:, :, None] * self.basis(x)[:, None]).reshape(len(x), -1)


class Splines(Struct, frozen=True, eq=False, tag="splines"):
    terms: Sequence[Spline]

    name: ClassVar[str] = "splines"

    def __call__(self, x: Array) -> Array:
        return np.hstack([term(x) for term in self.terms])


BASES = Splines.name, Network.name


@dataclass(frozen=True, eq=False)
class BasisExpansion:
    """`low`, `high` and `scale` are each feature's range and standard deviation in the logs, (d,) each."""

    basis: Network | Splines
    mixing: Array
    low: Array
    high: Array
    scale: Array

    @classmethod
    def of(cls, basis: Network | Splines, X: Array) -> Self:
        """Orthonormal over the rows X. It keeps only what the basis adds to the features, which may be nothing."""
        H = basis(X)
        rms = np.sqrt(np.mean(X**2, axis=0)) + np.finfo(float).tiny
        sizes = np.sqrt(np.mean(H**2, axis=0)) + np.finfo(float).tiny
        linear = np.linalg.lstsq(X / rms, H / sizes, rcond=1e-9)[0] / rms[:, None]
        left = H / sizes - X @ linear
        whiten = whitening(left.T @ left / len(X), scale=np.ones(H.shape[1]), least=LEAST_SHARE)
        mixing = np.vstack([-linear, np.diag(1 / sizes)]) @ whiten[:, ::-1]
        # A constant feature has no range to leave.
        scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), rms + 1)
        return cls(basis, mixing, X.min(axis=0), X.max(axis=0), scale)

    @property
    def dim(self) -> int:
        """The length of φ."""
        return len(self.low) + int(self.mixing.shape[1]) + 1

    def __call__(self, x: Array) -> Array:
        """From (..., d) to (..., dim)."""
        rows = x.reshape(-1, x.shape[-1])
        d = rows.shape[1]
        features = np.empty((len(rows), self.dim))
        features[:, :d] = rows
        for part in (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(rows), ROWS_AT_ONCE)):
            within = rows[part].clip(self.low, self.high)
            features[part, d:-1] = within @ self.mixing[:d] + self.basis(within) @ self.mixing[d:]
            features[part, -1] = np.linalg.norm((rows[part] - within) / self.scale, axis=1)
        return features.reshape(*x.shape[:-1], self.dim)
