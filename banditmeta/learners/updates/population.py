"""One step of a population toward new tasks, weighed against the tasks that it has seen.

In the coordinates α in which it is N(0, I), a new task has the posterior N(a, C). Its score for the mean is a, with the
information I − C. So with the earlier tasks' information J, and T tasks in all, new and old:

    mean += (J + Σ (I − C))⁻¹·Σ a        covariance += Σ (aaᵀ + C − I)/T − (Σ a)(Σ a)ᵀ/T²

The first is a step of Newton's method, and the second one of EM.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.data.batches import similar_tasks
from banditmeta.data.logs import TaskLogs
from banditmeta.inference.replay import Batch, replay
from banditmeta.model.model import Component, Model
from banditmeta.model.prior import Seen
from banditmeta.model.summary import link_slope, merged

#: A longer task is dealt into several, so that an update takes few steps.
PIECE_ROWS = 64


def simplified(model: Model) -> Model:
    """As one Gaussian that does not drift."""
    return replace(model, components=(merged(model.components, model.weights),), weights=np.ones(1), drift=0.0)


def pieces(logs: TaskLogs, key: Array) -> Iterator[Batch]:
    """Batches of pieces of tasks, whose rows are in the order of `key`."""
    order = np.lexsort([key, logs.owners])
    shares = -(-logs.counts // PIECE_ROWS)
    tasks = np.repeat(np.arange(logs.n_tasks), shares)
    first = np.arange(len(tasks)) - np.repeat(np.cumsum(shares) - shares, shares)
    lengths = -(-(logs.counts[tasks] - first) // shares[tasks])
    # Few and wide batches, since it is their steps that take the time.
    for some in similar_tasks(8 ** np.ceil(np.log2(lengths) / 3).astype(int), 1):
        steps = np.arange(lengths[some].max())
        mask = steps < lengths[some, None]
        task = tasks[some, None]
        yield Batch(tasks[some], order[logs.starts[task] + first[some, None] + shares[task] * steps * mask], mask)


def stepped(model: Model, logs: TaskLogs, seen: Seen) -> Model:
    """Every component, and the summary, move by one affine map."""
    simple = simplified(model)
    population = simple.components[0]
    scale = np.linalg.norm(population.factor, axis=1) + np.finfo(float).tiny ** 0.5
    U, sizes, _ = np.linalg.svd(population.factor / scale[:, None], full_matrices=False)
    U, sizes = U[:, sizes > 1e-9], sizes[sizes > 1e-9]
    root, inverse = scale[:, None] * U * sizes, (U / sizes).T / scale
    count, total, outer, covariance = _posterior_sums(simple, logs, inverse)

    identity = np.eye(len(sizes))
    shares, axes = np.linalg.eigh(identity - covariance / count)
    # The earlier tasks' information is scaled by their relative length.
    longer = seen.rows / seen.tasks * count / logs.n_rows
    information = count * shares + seen.tasks * longer * shares / (1 - shares + longer * shares)
    shift = root @ axes @ (total @ axes / (information + 1))
    tasks = count + seen.tasks
    widened = identity + (outer + covariance - count * identity - np.outer(total, total) / tasks) / tasks
    change = root @ (np.linalg.cholesky(widened) - identity) @ inverse

    def moved(component: Component) -> Component:
        mean = component.mean + shift + change @ (component.mean - population.mean)
        return replace(component, mean=mean, factor=component.factor + change @ component.factor)

    components = tuple(map(moved, model.components))
    if model.is_own_summary:
        return replace(model, components=components, summary=components[0])
    summary, d = model.summary, model.summary.dim
    mean, factor = summary.mean + link_slope(model) * shift[:d], summary.factor + change[:d, :d] @ summary.factor
    return replace(model, components=components, summary=replace(summary, mean=mean, factor=factor))


def _posterior_sums(model: Model, logs: TaskLogs, inverse: Array) -> tuple[int, Array, Array, Array]:
    """The tasks' number, and their sums of a, of aaᵀ and of C."""
    means = []
    covariance = np.zeros((len(inverse), len(inverse)))
    for step in replay(model, logs, pieces(logs, np.zeros(logs.n_rows))):
        if not step.after:
            start = step.belief.weights
        if (ended := step.ended).any():
            means.append((step.belief.weights - start)[ended] @ inverse.T)
            roots = inverse @ step.belief.roots[ended]
            covariance += np.tensordot(roots, roots, ([0, 2], [0, 2]))
    a = np.vstack(means)
    return len(a), a.sum(axis=0), a.T @ a, covariance
