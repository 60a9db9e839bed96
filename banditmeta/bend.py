"""A map from an arm's features x to more features, on which rewards are linear:

    φ(x) = (x, ψ(x), beyond(x))        ψ(x) = [x̄, h(x̄)]·mixing

x̄ is x clipped to the logs' range, and h is some `curves`: splines, or a network's units. So ψ is bounded, and far
outside that range a prediction is linear. Over the logs, ψ is orthonormal, and orthogonal to x. So the weights of x
alone are the best linear summary. `beyond` is the distance from the range, in the features' deviations. No logged row
has any, so its weight stays unknown, and an agent is less sure the farther out an arm lies.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from banditmeta._checks import Array, as_array, check_choice

#: Rows that are mapped at once, to stay in the cache.
ROWS_AT_ONCE = 2048
#: A combination of curves is dropped if less than this share of the curves' mean square is its own.
LEAST_SHARE = 1e-6


def softplus(z: Array) -> Array:
    return np.asarray(np.maximum(z, 0) + np.log(1 + np.exp(-np.minimum(np.abs(z), 40))))


#: The last two have the mean 0 and a variance of about 1 for a standard normal z.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "softplus": softplus,
    "square": lambda z: (z**2 - 1) / np.sqrt(2),
    "sine": lambda z: np.sqrt(2) * np.sin(2 * z),
}


@dataclass(frozen=True, eq=False)
class Network:
    """h(x) = activation(x·weights + biases)·outputs, for weights (d, H), biases (H,) and outputs (H, m)."""

    weights: Array
    biases: Array
    outputs: Array
    activation: str = "softplus"

    name: ClassVar = "network"

    def __call__(self, x: Array) -> Array:
        return ACTIVATIONS[self.activation](x @ self.weights + self.biases) @ self.outputs

    @classmethod
    def from_document(cls, body: dict[str, Any], dim: int) -> Self:
        check_choice("activation", body["activation"], ACTIVATIONS)
        weights = as_array("weights", body["weights"], dim, "H")
        biases = as_array("biases", body["biases"], weights.shape[1])
        return cls(weights, biases, as_array("outputs", body["outputs"], len(biases), "m"), body["activation"])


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


@dataclass(frozen=True, eq=False)
class Splines:
    terms: Sequence[Spline]

    name: ClassVar = "splines"

    def __call__(self, x: Array) -> Array:
        return np.hstack([term(x) for term in self.terms])

    @classmethod
    def from_document(cls, body: dict[str, Any], dim: int) -> Self:
        terms = [Spline(own["column"], as_array("knots", own["knots"], "k"), own["partners"]) for own in body["terms"]]
        if any(at not in range(dim) for term in terms for at in (term.column, *term.partners)):
            raise ValueError(f"a spline is of a feature outside the prior's {dim}")
        return cls(terms)


CURVES: dict[str, type[Network | Splines]] = {"splines": Splines, "network": Network}


@dataclass(frozen=True, eq=False)
class Bend:
    """`low`, `high` and `spread` are each feature's range and deviation in the logs, (d,) each."""

    curves: Network | Splines
    mixing: Array
    low: Array
    high: Array
    spread: Array

    @classmethod
    def of(cls, curves: Network | Splines, X: Array) -> Self:
        """Orthonormal over the rows X. It keeps only what the curves add to the features, which may be nothing."""
        H = curves(X)
        scale = np.sqrt(np.mean(X**2, axis=0)) + np.finfo(float).tiny
        sizes = np.sqrt(np.mean(H**2, axis=0)) + np.finfo(float).tiny
        linear = np.linalg.lstsq(X / scale, H / sizes, rcond=1e-9)[0] / scale[:, None]
        left = H / sizes - X @ linear
        values, vectors = np.linalg.eigh(left.T @ left / len(X))
        whiten = vectors[:, values > LEAST_SHARE] / np.sqrt(values[values > LEAST_SHARE])
        mixing = np.vstack([-linear, np.diag(1 / sizes)]) @ whiten[:, ::-1]
        # A constant feature has no range to leave.
        spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), scale + 1)
        return cls(curves, mixing, X.min(axis=0), X.max(axis=0), spread)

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
            features[part, d:-1] = within @ self.mixing[:d] + self.curves(within) @ self.mixing[d:]
            features[part, -1] = np.linalg.norm((rows[part] - within) / self.spread, axis=1)
        return features.reshape(*x.shape[:-1], self.dim)

    def document(self) -> dict[str, Any]:
        return asdict(self) | {"kind": self.curves.name}

    @classmethod
    def from_document(cls, body: dict[str, Any], dim: int) -> Self:
        check_choice("representation", body["kind"], CURVES)
        curves = CURVES[body["kind"]].from_document(body["curves"], dim)
        low, high, spread = (as_array(name, body[name], dim) for name in ("low", "high", "spread"))
        mixing = as_array("mixing", body["mixing"], dim + curves(low[None]).shape[1], "m")
        return cls(curves, mixing, low, high, spread)
