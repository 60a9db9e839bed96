"""The norms of W (T, d) that make tasks share something, each with what a proximal solver needs of it."""

from typing import Protocol

import numpy as np

from banditmeta._support.checks import Array


class Norm(Protocol):
    def shrink(self, A: Array, threshold: float) -> tuple[Array, float]:
        """The W that minimises ‖W − A‖²/2 + threshold·norm(W), and its norm."""

    def dual(self, G: Array) -> float:
        """The largest ⟨G, W⟩ over W of norm one."""


class NuclearNorm:
    """The sum of W's singular values. Tasks then share a subspace."""

    def shrink(self, A: Array, threshold: float) -> tuple[Array, float]:
        values, vectors = np.linalg.eigh(_smaller_gram(A))
        keep = values > threshold**2
        s = np.sqrt(values[keep])
        V = vectors[:, keep]
        shrunk = V * (1 - threshold / s)
        W = (A @ shrunk) @ V.T if A.shape[0] >= A.shape[1] else shrunk @ (V.T @ A)
        return W, float(np.sum(s - threshold))

    def dual(self, G: Array) -> float:
        return float(np.sqrt(max(np.linalg.eigvalsh(_smaller_gram(G))[-1], 0)))


class GroupNorm:
    """The sum over features of the length of their weights in all tasks. Tasks then share a few features."""

    def shrink(self, A: Array, threshold: float) -> tuple[Array, float]:
        lengths = np.maximum(np.linalg.norm(A, axis=0), threshold)
        return A * (1 - threshold / lengths), float(np.sum(lengths - threshold))

    def dual(self, G: Array) -> float:
        return float(np.linalg.norm(G, axis=0).max())


TRACE, GROUPS = NuclearNorm(), GroupNorm()


def _smaller_gram(A: Array) -> Array:
    return A.T @ A if A.shape[0] >= A.shape[1] else A @ A.T
