"""Item vectors from ids, by mean-field variational Bayes. For item i and task u, with rewards of variance one:

    y = b_i + c_u + v_iᵀa_u + noise
    (b_i, v_i) ~ N(intercept + Gᵀcovariates_i, Λ)        (c_u, a_u) ~ N(intercept + Hᵀprofile_u, Σ)

A sweep finds each task's posterior given the items', then each item's given the tasks', and then the noise and the two
priors. `latents` has those updates.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import svds

from banditmeta._checks import Array, Indices, Mask
from banditmeta._progress import progress
from banditmeta.features.latents import (
    FIRST_BIAS2,
    FIRST_NOISE2,
    LEAST_NOISE2,
    Design,
    LatentPrior,
    Latents,
    Pairs,
    sums,
)

#: The most factors; the items and the tasks that each one needs; and the most numbers in all second moments.
MOST_FACTORS, ITEMS_EACH, TASKS_EACH, MOST_MOMENTS = 20, 3, 5, 1e8
#: Sweeps before the weak factors are dropped, and after.
SWEEPS, LAST_SWEEPS = 10, 3
#: The log-likelihood that a factor must gain for each row.
LEAST_GAIN = 1e-3
#: At the start, an item or a task counts as having this many more rows, all average.
PSEUDO_ROWS = 10
#: And an item is damped as if it were more popular, by this share of a typical row's item.
LEAST_POPULARITY = 0.1


class Ratings(NamedTuple):
    task: Indices
    item: Indices
    reward: Array


class Factors:
    """`items` and `tasks` are the two priors, and `item_design` and `task_design` what each side sees of the other."""

    def __init__(self, ratings: Ratings, covariates: Array, profiles: Array, rng: np.random.Generator) -> None:
        T, n_items = self.shape = len(profiles), len(covariates)
        rated = np.flatnonzero(np.bincount(ratings.item))
        fits_memory = int(np.sqrt(2 * MOST_MOMENTS / (T + n_items))) - 1
        able = np.count_nonzero(np.bincount(ratings.task) > 1)  # One row shows no taste.
        most = min(MOST_FACTORS, len(rated) // ITEMS_EACH, int(able) // TASKS_EACH, fits_memory)
        start = _leading_vectors(ratings, self.shape, most, rng)
        variances = np.maximum(np.mean(start[rated] ** 2, axis=0), LEAST_NOISE2 / 10)
        self.items = LatentPrior(covariates, rated, np.append(FIRST_BIAS2, variances))
        self.tasks = LatentPrior(profiles, np.arange(T), np.append(FIRST_BIAS2, np.ones(start.shape[1])))
        self.item_design = Design.known(np.column_stack([np.ones(n_items), start]))
        self.noise2 = FIRST_NOISE2
        self.by_task = Pairs.of(ratings.task, ratings.item, ratings.reward, self.shape)
        self.by_item = self.by_task.transposed()
        items, tasks = self._sweep(ratings, range(SWEEPS))
        if self.count:
            self._drop_weak_factors(items, tasks, ratings)
        self._sweep(ratings, range(SWEEPS, SWEEPS + LAST_SWEEPS))

    @property
    def count(self) -> int:
        return len(self.items.intercept) - 1

    def vectors(self, tasks: Mask) -> Array:
        """(appeal, v) for each item, from some tasks' ratings.

        These tasks' own vectors were fitted beside the items', and so hold a trace of all other ratings. A learner
        would find it, so they are fitted once more without.
        """
        design = self.task_design.only(tasks)
        if not tasks.all():
            items = self.items.posteriors(self.by_item, design, self.noise2)
            design = self.tasks.posteriors(self.by_task, items.design(), self.noise2).design().only(tasks)
        return self._with_appeal(self.items.means(*sums(self.by_item, design), self.noise2))

    def uncertainty(self) -> Array:
        """The share of each item's b + vᵀa that its ratings leave unknown, for a typical task."""
        grams, _ = sums(self.by_item, self.task_design)
        return self.items.uncertainty(grams, self.noise2, self.task_design.outer.mean(axis=0, dtype=float))

    def from_covariates(self) -> Array:
        """The map from [1, covariates] to (appeal, v)."""
        return self._with_appeal(self.items.from_covariates())

    def _with_appeal(self, latents: Array) -> Array:
        """An item's appeal is what the average task pays for it, b + vᵀE a."""
        return np.column_stack([latents[:, 0] + latents[:, 1:] @ self.tasks.intercept[1:], latents[:, 1:]])

    def _sweep(self, ratings: Ratings, sweeps: range) -> tuple[Latents, Latents]:
        """The noise's variance is the rows' mean expected squared error: E (y − c)², less what the items explain."""
        y = ratings.reward
        counts = np.bincount(ratings.task, minlength=self.shape[0])
        totals = np.bincount(ratings.task, y, self.shape[0])
        for sweep in sweeps:
            progress("Learning item vectors", sweep, SWEEPS + LAST_SWEEPS)
            tasks = self.tasks.posteriors(self.by_task, self.item_design, self.noise2)
            self.task_design = tasks.design()
            items = self.items.posteriors(self.by_item, self.task_design, self.noise2)
            self.item_design = items.design()
            less_bias = y @ y - 2 * totals @ tasks.mean[:, 0] + counts @ tasks.second[:, 0]
            self.noise2 = max(float(less_bias - items.explained) / len(y), LEAST_NOISE2)
            self.tasks.learn(tasks)
            self.items.learn(items)
        return items, tasks

    def _drop_weak_factors(self, items: Latents, tasks: Latents, ratings: Ratings) -> None:
        """Rotate so that a is white and v's variances descend, which changes no prediction. Keep the leading ones."""
        k = self.count
        root = np.linalg.cholesky((self.tasks.covariance + np.cov(self.tasks.expected.T, bias=True))[1:, 1:])
        rows = np.bincount(ratings.item, minlength=self.shape[1])
        spread = np.atleast_2d(np.cov((items.mean[:, 1:] @ root).T, aweights=rows, bias=True))
        variances, directions = np.linalg.eigh(spread)
        on_items = np.eye(k + 1)
        on_items[1:, 1:] = root @ directions[:, ::-1]
        on_tasks = np.linalg.inv(on_items).T
        # The average task's share moves into b, so that dropping a factor loses only how tasks differ.
        on_items[1:, 0] = self.tasks.intercept[1:]
        self.tasks.intercept[1:] = 0

        # What a factor's posterior means explain of a row, in log-likelihood. Variational Bayes shrinks noise to
        # nothing.
        gains = variances[::-1] * (tasks.mean @ on_tasks)[:, 1:].var(axis=0) / (2 * self.noise2)
        kept = 1 + int(np.cumprod(gains > LEAST_GAIN).sum())
        self.items.remap(on_items[:, :kept])
        self.tasks.remap(on_tasks[:, :kept])
        self.item_design = items.mapped(on_items[:, :kept]).design()


def _leading_vectors(ratings: Ratings, shape: tuple[int, int], k: int, rng: np.random.Generator) -> Array:
    """A start for v, (items, k): the leading singular vectors of what the biases leave, with busy members damped.

    They are scaled to explain as much of the variance as a bias does.
    """
    residual = ratings.reward
    for owner in (ratings.item, ratings.task):
        residual = residual - (np.bincount(owner, residual) / (np.bincount(owner) + PSEUDO_ROWS))[owner]
    if not k or not residual.any():
        return np.zeros((shape[1], 0))
    per_task = np.bincount(ratings.task)
    per_item = np.bincount(ratings.item, minlength=shape[1])
    damping = 1 / np.sqrt(per_item + np.mean(per_item[ratings.item]) * LEAST_POPULARITY)
    damped = residual * damping[ratings.item] / np.sqrt(per_task[ratings.task] + PSEUDO_ROWS)
    matrix = Pairs.of(ratings.task, ratings.item, damped, shape).sums
    _, sizes, Vt = svds(matrix, k, tol=0.1, v0=rng.standard_normal(min(shape)))
    V = (Vt.T * sizes * damping[:, None])[:, ::-1]
    return np.asarray(V * np.sqrt(FIRST_BIAS2 / np.average(np.sum(V**2, axis=1), weights=per_item)))
