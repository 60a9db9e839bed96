"""Tight pairs of items, such as one mug in two colours, which a few factors cannot hold.

Among the n_j tasks that chose item j, O_ji chose i too, where the factors expect E_ji. The pair's *lift* is

    (O_ji − E_ji)/(n_j + pseudo-rows)

Each item keeps a few pairs. Its pair with itself counts the tasks that chose it again.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from banditmeta._checks import Array, Indices
from banditmeta._progress import progress
from banditmeta.features.choice_factors import ChoiceFactors
from banditmeta.features.factors import PSEUDO_ROWS

#: An item keeps so many pairs, among the second number of items that most often go with it.
NEIGHBOURS, CANDIDATES = 20, 60
#: A task counts for at most about this many of its items, so that the work grows with the rows and not their square.
MOST_EACH = 200
#: Products of rows that are formed at once.
AT_ONCE = 4_000_000


def tight_pairs(factors: ChoiceFactors, repeats: Indices, rng: np.random.Generator) -> tuple[Indices, Array]:
    """Each item's neighbours and their lifts, (I, 1 + NEIGHBOURS) each. `repeats` (I,) are the O_jj."""
    tasks, items = factors
    design = items.design()
    witnesses = items.chose.copy()
    witnesses.data *= rng.random(witnesses.nnz) * tasks.rows[witnesses.indices] < MOST_EACH
    witnesses.eliminate_zeros()
    neighbours = np.tile(np.arange(len(repeats))[:, None], 1 + NEIGHBOURS)
    lifts = np.zeros(neighbours.shape)
    lifts[:, 0] = repeats / (items.rows + PSEUDO_ROWS)
    for j, others, observed in _together(witnesses, tasks.chose):
        likely = np.argsort(-observed / np.sqrt(items.rows[others] + PSEUDO_ROWS), kind="stable")[:CANDIDATES]
        others = others[likely]
        own = witnesses.indices[witnesses.indptr[j] : witnesses.indptr[j + 1]]
        expected = expit(tasks.mean[own] @ design.X[others].T + design.offset[others]).sum(axis=0)
        excess = observed[likely] - expected
        surest = np.argsort(-excess / np.sqrt(expected + 1), kind="stable")[:NEIGHBOURS]
        neighbours[j, 1 : 1 + len(surest)] = others[surest]
        lifts[j, 1 : 1 + len(surest)] = excess[surest].clip(0) / (len(own) + PSEUDO_ROWS)
    return neighbours, lifts


def _together(witnesses: csr_array, Y: csr_array) -> Iterator[tuple[int, Indices, Array]]:
    """Each item, the others that at least two of its witnesses chose, and how many did."""
    work = np.cumsum(witnesses @ np.diff(Y.indptr))
    for block in np.split(np.arange(len(work)), 1 + np.flatnonzero(np.diff(work // AT_ONCE))):
        progress("Finding tight pairs", int(block[0]), len(work))
        counts = witnesses[block] @ Y
        for j, start, stop in zip(block.tolist(), counts.indptr, counts.indptr[1:], strict=False):
            others = counts.indices[start:stop]
            observed = counts.data[start:stop]
            kept = (observed > 1) & (others != j)
            yield j, others[kept], observed[kept]
