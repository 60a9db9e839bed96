"""The item-to-item term, for pairs such as one mug in two colours, which a few factors cannot hold.

Among the n_j tasks that chose item j, O_ji chose i too, where the factors expect E_ji. The pair's *residual
co-occurrence* is

    (O_ji − E_ji)/(n_j + pseudo-rows)

Each item keeps a few neighbours. Its pair with itself counts the tasks that chose it again.
"""

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled
from banditmeta._support.products import multiply
from banditmeta._support.progress import progress
from banditmeta._support.threads import in_threads
from banditmeta.learners.items.conditional import Regressors
from banditmeta.learners.items.factorisation import Factorisation

#: Items are taken so many at a time. Each has this many times as many candidates as neighbours.
AT_ONCE, CANDIDATES = 1024, 3
#: Their choosers are taken so many at a time.
CHOOSERS_AT_ONCE = 4096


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
    sizes = np.sqrt(items.counts + settings.pseudo_rows)
    choosers, chosen = ((matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)) for matrix in (support, Y))

    W = np.column_stack([tasks.posterior.mean, np.ones(len(tasks.counts), np.float32)])
    X = np.column_stack([regressors.X, regressors.offset])

    def find(first: int) -> None:
        some = np.arange(first, min(first + AT_ONCE, len(terms)))
        others, observed = _together(some, *choosers, *chosen, sizes, CANDIDATES * settings.neighbours)
        expected = _expected(support.indptr[first : some[-1] + 2], choosers[1], others, W, X)
        excess = observed - expected
        surprise = np.where(observed > 0, excess / np.sqrt(expected + 1), -np.inf)
        surest = np.arange(len(some))[:, None], np.argsort(-surprise, kind="stable")[:, : settings.neighbours]
        neighbours[some, 1:] = others[surest]
        terms[some, 1:] = excess[surest].clip(0) / (np.diff(support.indptr)[some, None] + settings.pseudo_rows)

    progress("Finding items that go together")
    in_threads(find, range(0, len(terms), AT_ONCE))
    return neighbours, terms


@compiled
def _together(
    some: Indices, item_starts: Indices, choosers: Indices, task_starts: Indices, chosen: Indices, sizes: Array, m: int
) -> tuple[Indices, Array]:
    """For each of `some` items, the m others with the highest O over their size, and that O, which is at least 2.

    Where there are fewer, the item itself fills in, with an O of 0.
    """
    others, observed = np.empty((len(some), m), np.int64), np.zeros((len(some), m))
    counts, met = np.zeros(len(sizes), np.int32), np.empty(len(sizes) + 1, np.int64)
    for at, item in enumerate(some):
        found = 0
        for task in choosers[item_starts[item] : item_starts[item + 1]]:
            for other in chosen[task_starts[task] : task_starts[task + 1]]:
                met[found] = other
                found += counts[other] == 0
                counts[other] += 1
        others[at] = item
        for other in met[:found]:
            count, place = counts[other], m
            counts[other] = 0
            if count < 2 or other == item:
                continue
            while place and count / sizes[other] > observed[at, place - 1] / sizes[others[at, place - 1]]:
                place -= 1
                if place + 1 < m:
                    others[at, place + 1], observed[at, place + 1] = others[at, place], observed[at, place]
            if place < m:
                others[at, place], observed[at, place] = other, count
    return others, observed


def _expected(starts: Indices, choosers: Indices, others: Indices, W: Array, X: Array) -> Array:
    """E = Σ σ(xᵀw) over each item's choosers, for each of its `others`. NumPy's exponential is the quicker one."""
    expected = np.zeros(others.shape)
    items = np.repeat(np.arange(len(others)), np.diff(starts))
    choosers = choosers[starts[0] : starts[-1]]
    for first in range(0, len(items), CHOOSERS_AT_ONCE):
        some = slice(first, first + CHOOSERS_AT_ONCE)
        runs = np.flatnonzero(np.diff(items[some], prepend=-1))
        own = items[some][runs]
        eta = _products(np.append(runs, len(items[some])), W[choosers[some]], others[own], X)
        with np.errstate(over="ignore"):
            expected[own] += np.add.reduceat(1 / (1 + np.exp(-eta)), runs)
    return expected


@compiled
def _products(starts: Indices, W: Array, others: Indices, X: Array) -> Array:
    """For each run of W's rows, their products with its own rows of X."""
    products, columns = np.empty((len(W), others.shape[1]), W.dtype), np.empty((X.shape[1], others.shape[1]), X.dtype)
    for run in range(len(others)):
        for place in range(others.shape[1]):
            for j in range(X.shape[1]):
                columns[j, place] = X[others[run, place], j]
        multiply(W[starts[run] : starts[run + 1]], columns, products[starts[run] : starts[run + 1]])
    return products
