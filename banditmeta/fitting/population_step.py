"""One step of a population toward new tasks, weighed against the tasks that it has seen.

In the coordinates α in which it is N(0, I), a new task has the posterior N(a, C). Its score for the mean is a, with the
information I − C. So with the earlier tasks' information J, and T tasks in all, new and old:

    mean += (J + Σ (I − C))⁻¹·Σ a        covariance += Σ (aaᵀ + C − I)/T − (Σ a)(Σ a)ᵀ/T²

The first is a step of Newton's method, and the second one of EM.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from banditmeta._checks import Array, Indices, Mask
from banditmeta.beliefs.gaussian import Posterior
from banditmeta.blocks import similar_tasks
from banditmeta.logs import TaskLogs
from banditmeta.model import Component, Model, merged
from banditmeta.prior import Seen

#: A longer task is dealt into several, so that an update takes few steps.
ROWS_EACH = 64


def simplified(model: Model) -> Model:
    """As one Gaussian that does not drift."""
    return replace(model, components=(merged(model.components, model.weights),), weights=np.ones(1), drift=0.0)


def pieces(logs: TaskLogs, key: Array) -> Iterator[tuple[Indices, Indices, Mask]]:
    """Batches of pieces of tasks: each one's task (m,), its rows (m, n) in the order of `key`, and which exist."""
    order = np.lexsort([key, logs.owners])
    shares = -(-logs.counts // ROWS_EACH)
    tasks = np.repeat(np.arange(logs.n_tasks), shares)
    first = np.arange(len(tasks)) - np.repeat(np.cumsum(shares) - shares, shares)
    lengths = -(-(logs.counts[tasks] - first) // shares[tasks])
    # Few and wide batches, since it is their steps that take the time.
    for some in similar_tasks(8 ** np.ceil(np.log2(lengths) / 3).astype(int), 1):
        steps = np.arange(lengths[some].max())
        mask = steps < lengths[some, None]
        own = tasks[some, None]
        yield tasks[some], order[logs.starts[own] + first[some, None] + shares[own] * steps * mask], mask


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
    # An earlier task knew as much more as its rows were more.
    longer = seen.rows / seen.tasks * count / logs.n_rows
    information = count * shares + seen.tasks * longer * shares / (1 - shares + longer * shares)
    shift = root @ axes @ (total @ axes / (information + 1))
    tasks = count + seen.tasks
    spread = identity + (outer + covariance - count * identity - np.outer(total, total) / tasks) / tasks
    change = root @ (np.linalg.cholesky(spread) - identity) @ inverse

    def moved(own: Component) -> Component:
        mean = own.mean + shift + change @ (own.mean - population.mean)
        return _with(own, mean, own.factor + change @ own.factor)

    components = tuple(map(moved, model.components))
    if model.is_own_summary:
        return replace(model, components=components, summary=components[0])
    summary, d = model.summary, model.summary.dim
    mean, factor = summary.mean + model.slope * shift[:d], summary.factor + change[:d, :d] @ summary.factor
    return replace(model, components=components, summary=_with(summary, mean, factor))


def _with(own: Component, mean: Array, factor: Array) -> Component:
    return Component(mean, factor, own.noise, own.rank, own.profile_effect, own.profile_mean)


def _posterior_sums(model: Model, logs: TaskLogs, inverse: Array) -> tuple[int, Array, Array, Array]:
    """The tasks' number, and their sums of a, of aaᵀ and of C."""
    features = model.bend(logs.features) if model.bend else logs.features
    rewards = logs.reward.clip(*model.likelihood.bounds)
    means = []
    covariance = np.zeros((len(inverse), len(inverse)))
    for tasks, rows, mask in pieces(logs, np.zeros(logs.n_rows)):
        belief = Posterior(model.components[0], model, len(tasks))
        if logs.profiles is not None:
            belief.personalise(logs.profiles[tasks])
        start = belief.weights
        for now, exists in zip(rows.T, mask.T, strict=True):
            belief.update(features[now] * exists[:, None], rewards[now])  # A row of zeros teaches nothing.
        means.append((belief.weights - start) @ inverse.T)
        roots = inverse @ belief.roots
        covariance += np.tensordot(roots, roots, ([0, 2], [0, 2]))
    a = np.vstack(means)
    return len(a), a.sum(axis=0), a.T @ a, covariance
