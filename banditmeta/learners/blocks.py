"""Uneven tasks as a few dense arrays, so that no learner loops over tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.linalg import whitening
from banditmeta._support.threads import in_threads
from banditmeta.data.batches import BATCH, similar_tasks
from banditmeta.data.logs import TaskLogs
from banditmeta.learners.scaler import Scaler


class Block(NamedTuple):
    """Tasks of similar length: X is (tasks, rows, d) and y is (tasks, rows)."""

    tasks: Indices
    X: Array
    y: Array


@dataclass(frozen=True)
class Blocks:
    """Logs reduced to what a linear model needs of them.

    A task with more than d rows is rotated onto d rows with the same XᵀX and Xᵀy. The part of yᵀy that no
    weights can explain is its `leftover`. Memory is O(rows), and at most O(d²) a task. `counts` are each task's
    rows, `weights` the sum of their weights, and `observations` how many they count as toward the noise.
    """

    blocks: list[Block]
    counts: Indices
    leftover: Array
    weights: Array
    observations: Array

    @classmethod
    def of(cls, scaler: Scaler, *, orthogonal: bool = False) -> "Blocks":
        return cls.stack(scaler.logs, scaler.forward, scaler.reward, orthogonal=orthogonal)

    @classmethod
    def stack(
        cls,
        logs: TaskLogs,
        forward: Array | None = None,
        reward: Array | None = None,
        weight: Array | None = None,
        *,
        orthogonal: bool = False,
    ) -> "Blocks":
        """Stack x·forward and `reward`, each row times √`weight`; by default the logs as they are.

        `orthogonal` rotates each task's rows so that XXᵀ is diagonal.
        """
        reward = logs.reward if reward is None else reward
        weight = logs.relative_weights if weight is None and logs.weight is not None else weight
        leftover = np.zeros(logs.n_tasks)
        starts = logs.starts

        def block(tasks: Indices) -> Block:
            A = _reduced(logs.features, reward, weight, starts[tasks], logs.counts[tasks], forward)
            d = A.shape[2] - 1
            X = A[:, :d, :d].copy()
            y = A[:, :d, d].copy()
            leftover[tasks] = np.sum(A[:, d:, d] ** 2, axis=1)
            if not orthogonal:
                return Block(tasks, X, y)
            U = np.linalg.eigh(X @ X.mT).eigenvectors
            return Block(tasks, U.mT @ X, np.vecmat(y, U))

        blocks = _merged(in_threads(block, similar_tasks(logs.counts, logs.dim)))
        weights = 1.0 * logs.counts if weight is None else np.add.reduceat(weight, starts)
        return cls(blocks, logs.counts, leftover, weights, 1.0 * logs.counts)

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)

    @property
    def n_tasks(self) -> int:
        return len(self.counts)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def total_weight(self) -> float:
        """How many rows of weight one they are worth."""
        return float(self.weights.sum())

    @property
    def dim(self) -> int:
        return int(self.blocks[0].X.shape[2])

    def moment(self) -> Array:
        """The features' second moment, (d, d)."""
        return self._moment

    @cached_property
    def _moment(self) -> Array:
        return sum((back_project(b.X, b.X) for b in self.blocks), np.zeros((self.dim, self.dim))) / self.n_rows

    def pooled_fit(self, less: Array | None = None) -> Array:
        """Least-squares weights (d,) for all tasks together, to what weights `less` (T, d) leave."""
        blocks = self if less is None else self.less(less)
        return np.asarray(self._inverse_moment @ sum(np.tensordot(y, X, 2) for _, X, y in blocks) / self.n_rows)

    @cached_property
    def _inverse_moment(self) -> Array:
        root = whitening(self._moment)
        return root @ root.T

    def select(self, keep: Mask) -> "Blocks":
        position = np.cumsum(keep) - 1
        blocks = []
        for tasks, X, y in self.blocks:
            kept = keep[tasks]
            if kept.any():
                blocks.append(Block(position[tasks[kept]], X[kept], y[kept]))
        return Blocks(
            _merged(blocks), self.counts[keep], self.leftover[keep], self.weights[keep], self.observations[keep]
        )

    def less(self, weights: Array) -> "Blocks":
        """The same tasks, less what each one's own `weights` (T, d), or common ones (d,), predict."""
        weights = np.broadcast_to(weights, (self.n_tasks, self.dim))
        return replace(self, blocks=[Block(b.tasks, b.X, b.y - np.matvec(b.X, weights[b.tasks])) for b in self.blocks])

    def within(self, basis: Array) -> "Blocks":
        """The same tasks on the features x·basis."""
        return replace(self, blocks=[Block(b.tasks, project(b.X, basis), b.y) for b in self.blocks])


def project(X: Array, matrix: Array) -> Array:
    """X @ matrix for a stack X, as a single BLAS product."""
    tasks, rows, d = X.shape
    return (X.reshape(tasks * rows, d) @ matrix).reshape(tasks, rows, matrix.shape[1])


def back_project(X: Array, values: Array) -> Array:
    """Σ_t X_tᵀ·values_t for two stacks, as a single BLAS product."""
    rows = X.shape[0] * X.shape[1]
    return X.reshape(rows, X.shape[2]).T @ values.reshape(rows, values.shape[2])


def _reduced(
    features: Array, reward: Array, weight: Array | None, starts: Indices, counts: Indices, forward: Array | None
) -> Array:
    """Some tasks' [X y], padded with zeros, on at most d + 1 rows. A huge task is taken a window at a time."""
    dim = features.shape[1]
    window = max(BATCH // dim, 4 * dim)
    A: Array = np.zeros((len(counts), 0, 1 + (dim if forward is None else forward.shape[1])))
    for first in range(0, counts.max(), window):
        steps = np.arange(first, min(first + window, counts.max()))
        padding = steps >= counts[:, None]
        rows = np.where(padding, 0, starts[:, None] + steps)
        X = features[rows] if forward is None else project(features[rows], forward)
        new = np.dstack([X, reward[rows]])
        if weight is not None:
            new *= np.sqrt(weight[rows])[..., None]
        new[padding] = 0
        A = np.hstack([A, new]) if first else new
        if A.shape[1] >= A.shape[2]:
            A = np.asarray(np.linalg.qr(A, mode="r"))
    return A


def _merged(blocks: list[Block]) -> list[Block]:
    """Join neighbours that the rotation left small and of one shape."""
    merged = blocks[:1]
    for block in blocks[1:]:
        last = merged[-1]
        if last.X.shape[1:] == block.X.shape[1:] and last.X.size + block.X.size <= BATCH:
            merged[-1] = Block._make(map(np.concatenate, zip(last, block, strict=True)))
        else:
            merged.append(block)
    return merged
