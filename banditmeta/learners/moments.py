from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices, check_choice, check_flag, check_integer, check_rank
from banditmeta.data.logs import TaskLogs, check_logs
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.choices import are_yes_or_no, on_differences
from banditmeta.learners.features import learn_features
from banditmeta.learners.interface import in_canonical_order, noted_if_blank, refuse_weights
from banditmeta.learners.scaler import Scaler, task_average, weighted_gram
from banditmeta.learners.settings import Settings
from banditmeta.learners.solvers.proximal import balanced
from banditmeta.learners.solvers.subspace import residual_noise, shrunk_mean
from banditmeta.model.prior import Prior

#: The rank counts eigenvalues above the 5th highest of 99 top eigenvalues under the null, or above the highest
#: of 19 for logs with more rows than this. Both are exact 5% tests; the first has a little more power.
MANY_ROWS = 200_000

#: An estimator, prepared for some logs: it maps rewards (theirs, or a null's) to a (d, d) matrix.
Statistic = Callable[[Array], Array]


def _sums(logs: TaskLogs, y: Array, starts: Indices) -> Array:
    """Σ y·x over the runs of rows that begin at `starts`."""
    runs = csr_array((y, np.arange(logs.n_rows), np.append(starts, logs.n_rows)))
    return np.asarray(runs @ logs.features)


def _task_share(logs: TaskLogs, estimator: str) -> Array:
    """Equal weights for the tasks that have two rows to multiply."""
    paired = logs.counts > 1
    if not paired.any():
        raise ValueError(f'the "{estimator}" estimator needs a task with two rows or more; "squares" does not')
    return paired / int(np.count_nonzero(paired))


def _squares(logs: TaskLogs) -> Statistic:
    weights = task_average(logs)
    return lambda y: weighted_gram(logs, weights * y * y)


def _means(logs: TaskLogs) -> Statistic:
    def statistic(y: Array) -> Array:
        b = _sums(logs, y, logs.starts) / logs.counts[:, None]
        return b.T @ b / logs.n_tasks

    return statistic


def _split(logs: TaskLogs) -> Statistic:
    half = logs.counts // 2
    weights = _task_share(logs, "split") / np.maximum(half * (logs.counts - half), 1)
    starts = np.column_stack([logs.starts, logs.starts + half]).ravel()

    def statistic(y: Array) -> Array:
        sums = _sums(logs, y, starts)
        product: Array = (sums[::2].T * weights) @ sums[1::2]
        return (product + product.T) / 2

    return statistic


def _pairs(logs: TaskLogs) -> Statistic:
    weights = _task_share(logs, "pairs") / np.maximum(logs.counts * (logs.counts - 1), 1)
    # The terms with i = j, which flipping signs leaves as they are.
    diagonal = weighted_gram(logs, np.repeat(weights, logs.counts) * logs.reward**2)

    def statistic(y: Array) -> Array:
        sums = _sums(logs, y, logs.starts)
        product: Array = (sums.T * weights) @ sums
        return product - diagonal

    return statistic


ESTIMATORS = {"squares": _squares, "pairs": _pairs, "split": _split, "means": _means}


def _residuals(scaler: Scaler, mean: Array) -> TaskLogs:
    """The logs of y − xᵀμ, for a `mean` in the scaler's units."""
    logs = scaler.logs
    return logs.with_reward(
        logs.reward - scaler.offset - scaler.reward_scale * (logs.features @ (scaler.forward @ mean))
    )


@dataclass(frozen=True)
class Moments:
    """A basis B of the shared subspace: the leading eigenvectors of a moment matrix, on whitened features.

    With Σ_F the features' second moment, Σ_T the tasks', M = Σ_F Σ_T Σ_F, c = E y² and b_t the mean of y·x in
    a task of n rows:

    ========= ================================= ========================
    estimator formula                           expectation
    ========= ================================= ========================
    squares   mean of y²xxᵀ                     2M + cΣ_F (Gaussian x)
    pairs     mean of y_i y_j x_i x_jᵀ, i ≠ j   M
    split     b_t of one half times the other's M
    means     mean of b_t b_tᵀ                  M + (M + cΣ_F)/n (same)
    ========= ================================= ========================

    `squares` is from Tripuraneni, Jin and Jordan (2021); `split` and `means` are from Sun et al. (2021). All
    assume arms that were chosen without regard to the task: logs of an adaptive policy bias them. The
    square of a click or a choice does not tell how large η was, so on slates of those `pairs` stands in for `squares`.

    Parameters
    ----------
    estimator : "squares", "pairs", "split" or "means"
    rank : int, optional
        By default, the number of eigenvalues that stand out from a null in which the rewards are permuted
        (`squares`) or have their signs flipped (the others).
    centre : bool
        The tasks share a mean μ, which is the least-squares fit to all of them. The moments are then those of the
        residuals y − xᵀμ, so B spans the tasks' deviations from μ. `fit` shrinks μ by its own standard error.
    seed : int
        Draws the null.

    Examples
    --------
    >>> logs = bm.Gaussian(dim=8, rank=2).sample(0).logs
    >>> Moments("pairs").fit(logs).rank
    2
    """

    estimator: Literal["squares", "pairs", "split", "means"] = "squares"
    _: KW_ONLY
    rank: int | None = None
    centre: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("estimator", self.estimator, ESTIMATORS)
        check_integer("rank", self.rank, optional=True)
        check_flag("centre", self.centre)
        check_integer("seed", self.seed)

    @property
    def fewest_rows(self) -> int:
        """That some task must have."""
        return 2 if self.estimator in ("pairs", "split") else 1

    def matrix(self, logs: TaskLogs) -> Array:
        """The estimator's formula on the features as given, (d, d), with its bias still in it."""
        check_logs(logs)
        if self.centre:
            scaler = Scaler.whitened(logs)
            logs = _residuals(scaler, Blocks.of(scaler).pooled_fit())
        return ESTIMATORS[self.estimator](logs)(logs.reward)

    @on_differences
    def fit(self, logs: TaskLogs) -> Prior:
        if self.estimator == "squares" and are_yes_or_no(logs) and logs.counts.max() > 1:
            return replace(self, estimator="pairs").fit(logs)
        logs = learn_features(logs, Settings(seed=self.seed))
        refuse_weights(self, logs)
        check_rank("rank", self.rank, logs.dim)
        logs = in_canonical_order(logs)
        scaler = Scaler.whitened(logs)
        blocks = Blocks.of(scaler)
        even = balanced(blocks)
        mean = even.pooled_fit() if self.centre else np.zeros(scaler.dim)
        logs = _residuals(scaler, mean)
        statistic = ESTIMATORS[self.estimator](logs)
        weights = task_average(logs)
        inverse_n = float(np.mean(1 / logs.counts))
        bias, gain = {"squares": (1, 2), "means": (inverse_n, 1 + inverse_n)}.get(self.estimator, (0, 1))

        def canonical(y: Array) -> Array:
            """The estimate of M on whitened features, where Σ_F is the identity."""
            whitened = scaler.forward.T @ statistic(y) @ scaler.forward
            estimate: Array = whitened - bias * (weights @ y**2) * np.eye(scaler.dim)
            return estimate / (gain * scaler.reward_scale**2)

        values, vectors = np.linalg.eigh(canonical(logs.reward))
        values, vectors = values[::-1], vectors[:, ::-1]
        rank = self.rank
        if rank is None:
            rng = np.random.default_rng(self.seed)
            order = 1 if logs.n_rows > MANY_ROWS else 5
            tops = [np.linalg.eigvalsh(canonical(self._null(logs.reward, rng)))[-1] for _ in range(20 * order - 1)]
            rank = int(np.count_nonzero(values > max(sorted(tops)[-order], 0) + 1e-12))
        basis = vectors[:, :rank]
        # A noisy estimate has negative eigenvalues. A little variance keeps their directions in the subspace.
        factor = basis * np.sqrt(np.maximum(values[:rank], 1e-3 / logs.n_rows))
        mean = shrunk_mean(even, mean, basis)
        noise = residual_noise(blocks.less(mean), basis, centred=self.centre)
        return noted_if_blank(scaler.prior(factor, noise, mean=mean, rank=rank, spectrum=scaler.spectrum(values)))

    def _null(self, y: Array, rng: np.random.Generator) -> Array:
        return rng.permutation(y) if self.estimator == "squares" else np.where(rng.random(len(y)) < 0.5, y, -y)
