"""The item-to-item term, for pairs such as one mug in two colours, which a few factors cannot hold.

Among the n_j tasks that chose item j, O_ji chose i too, where the factors expect E_ji. The pair's *residual
co-occurrence* is

    (O_ji − E_ji)/(n_j + pseudo-rows)

Each item keeps a few neighbours. Its pair with itself counts the tasks that chose it again.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices
from banditmeta._support.progress import progress
from banditmeta.learners.items.conditional import Regressors
from banditmeta.learners.items.factorisation import Factorisation

#: Products of rows that are formed at once.
AT_ONCE = 4_000_000


def residual_cooccurrence(fitted: Factorisation, times: csr_array) -> tuple[Indices, Array]:
    """Each item's neighbours and their terms, (I, 1 + neighbours) each. `times` (tasks, I) counts the rows.

    The neighbours are the surest among the items that most often go with it.
    """
    settings, tasks, items = fitted.settings, fitted.tasks, fitted.items
    regressors = Regressors.of(items.posterior)
    Y = times.sign()
    # A task counts for a limited number of its items, so that the work grows with the rows and not their square.
    support = Y.T.tocsr()
    support.data *= fitted.rng.random(support.nnz) * tasks.counts[support.indices] < 2 * settings.rows_per_task
    support.eliminate_zeros()
    neighbours = np.tile(np.arange(Y.shape[1])[:, None], 1 + settings.neighbours)
    terms = np.zeros(neighbours.shape)
    terms[:, 0] = np.bincount(times.indices[times.data > 1], minlength=Y.shape[1]) / (
        items.counts + settings.pseudo_rows
    )
    for j, others, observed in _together(support, Y):
        cosines = observed / np.sqrt(items.counts[others] + settings.pseudo_rows)
        likely = np.argsort(-cosines, kind="stable")[: 3 * settings.neighbours]
        others = others[likely]
        choosers = support.indices[support.indptr[j] : support.indptr[j + 1]]
        eta = tasks.posterior.mean[choosers] @ regressors.X[others].T + regressors.offset[others]
        expected = fitted.likelihood.mean(eta).sum(axis=0)
        excess = observed[likely] - expected
        surest = np.argsort(-excess / np.sqrt(expected + 1), kind="stable")[: settings.neighbours]
        neighbours[j, 1 : 1 + len(surest)] = others[surest]
        terms[j, 1 : 1 + len(surest)] = excess[surest].clip(0) / (len(choosers) + settings.pseudo_rows)
    return neighbours, terms


def _together(support: csr_array, Y: csr_array) -> Iterator[tuple[int, Indices, Array]]:
    """Each item, the others that at least two tasks of its `support` chose, and how many did."""
    work = np.cumsum(support @ np.diff(Y.indptr))
    for block in np.split(np.arange(len(work)), 1 + np.flatnonzero(np.diff(work // AT_ONCE))):
        progress("Finding items that go together", int(block[0]), len(work))
        counts = support[block] @ Y
        for j, start, stop in zip(block.tolist(), counts.indptr, counts.indptr[1:], strict=False):
            others = counts.indices[start:stop]
            observed = counts.data[start:stop]
            kept = (observed > 1) & (others != j)
            yield j, others[kept], observed[kept]
