"""Matrix factorisation with covariates, by mean-field variational Bayes. For task u and item i:

    η = b_i + c_u + v_iᵀa_u        y ~ likelihood(η)
    (b_i, v_i) ~ N(G·[1, covariates_i], diag Λ)        (c_u, a_u) ~ N(H·[1, profile_u], diag Σ)

Ratings have a normal likelihood, and a variance of one. Implicit feedback has a Bernoulli one, and each pair without a
row is a negative. A sweep updates the tasks given the items and then the items given the tasks, each with its prior;
see `conditional`. Λ and Σ are learnt, so a factor that is not needed fades.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.progress import progress
from banditmeta.learners.items.conditional import Gaussians, Regressors, Side
from banditmeta.learners.items.means import best_shrinkage, shrunk_means
from banditmeta.learners.items.negatives import stepped
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Likelihood

#: The items, and the tasks with two items or more, that each factor needs.
ITEMS_EACH, TASKS_EACH = 3, 5
#: For ratings: the last sweeps, after which idle factors are dropped.
FADING_SWEEPS = 5
#: A factor that explains less than this share of the noise's variance is on its way to zero.
FADED = 1e-4
#: For ratings of variance one: the variance of a bias at the start, and the least of the noise.
FIRST_BIAS2, LEAST_NOISE2 = 0.2, 1e-3


class Entries(NamedTuple):
    """The rows of a sparse matrix of tasks by items, (n,) each. Every task has one."""

    task: Indices
    item: Indices
    reward: Array
    weight: Array


class Factorisation:
    """Its two sides are `tasks` and `items`. An entry's w is its bias, and then its factors."""

    def __init__(
        self,
        rows: Entries,
        profiles: Array,
        covariates: Array,
        likelihood: Likelihood,
        settings: Settings,
        start: tuple[Gaussians, Gaussians] | None = None,
    ) -> None:
        self.likelihood = likelihood
        self.has_negatives = not likelihood.is_linear
        self.settings = settings
        self.variance_share = settings.variance_share
        self.rng = np.random.default_rng(settings.seed)
        self.total_weight = float(rows.weight.sum())
        tasks, items = start or self._start(rows, len(covariates))
        self.tasks = Side(rows.task, rows.item, rows.reward, rows.weight, profiles, tasks)
        self.items = Side(rows.item, rows.task, rows.reward, rows.weight, covariates, items)
        self.noise2 = 1 - FIRST_BIAS2

    @classmethod
    def of_ratings(
        cls, rows: Entries, profiles: Array, covariates: Array, likelihood: Likelihood, settings: Settings
    ) -> Self:
        fitted = cls(rows, profiles, covariates, likelihood, settings)
        fitted.sweep([1] * settings.sweeps)
        fitted.variance_share = 1  # The real factors have grown by now, and those of noise fade.
        fitted._rotate()
        fitted.sweep([1] * FADING_SWEEPS)
        fitted._drop_idle_factors()
        fitted.sweep([1])
        return fitted

    @property
    def count(self) -> int:
        """Of the factors."""
        return len(self.items.intercept) - 1

    def sweep(self, rates: list[float]) -> None:
        """Once for each learning rate. Only sampled negatives have use for one below 1, to average out their noise."""
        for number, rate in enumerate(rates):
            progress("Learning item vectors", number, len(rates))
            self.update(self.tasks, self.items, rate)
            self.update(self.items, self.tasks, rate)

    def update(self, side: Side, other: Side, rate: float) -> None:
        regressors = self._regressors(other.posterior)
        if self.has_negatives:
            shares = self.sampling_shares(other)
            side.adopt(stepped(side, regressors, shares, rate, self.settings, self.rng))
            return
        posterior, squares = side.solved(regressors, self.noise2)
        side.adopt(posterior)
        if side is self.items:
            squares += float(self.tasks.weights @ other.posterior.variance[:, 0])
            self.noise2 = max(squares / self.total_weight, LEAST_NOISE2)

    def _regressors(self, other: Gaussians) -> Regressors:
        return Regressors.of(other, self.variance_share)

    def sampling_shares(self, side: Side) -> Array:
        sizes = (side.counts + 1.0) ** self.settings.sampling_power
        return np.asarray(sizes / sizes.sum())

    def item_vectors(self, tasks: Mask) -> Array:
        """For ratings: each item's w from some tasks' rows alone, with its bias as that of the average task.

        These tasks' own vectors were fitted beside the items', and so hold a trace of all other ratings. A learner
        would find it, so they are fitted once more without.
        """
        regressors = self._regressors(self.tasks.posterior).only(tasks)
        if not tasks.all():
            items, _ = self.items.solved(regressors, self.noise2)
            regressors = self._regressors(self.tasks.solved(self._regressors(items), self.noise2)[0]).only(tasks)
        return self.for_average_task(self.items.solved(regressors, self.noise2)[0].mean)

    def for_average_task(self, w: Array) -> Array:
        """From (b, v) to (b + vᵀE a, v)."""
        return np.column_stack([w[:, 0] + w[:, 1:] @ self.tasks.intercept[1:], w[:, 1:]])

    def unknown_variances(self) -> tuple[Array, float]:
        """Of b + vᵀa for a typical task: given each item's rows, and for an item without any."""
        tasks = self.tasks.posterior
        moment = np.append(1, np.mean(tasks.mean**2 + tasks.variance, axis=0)[1:])
        return self.items.posterior.variance @ moment, float(self.items.prior_variance @ moment)

    def _drop_idle_factors(self) -> None:
        """Keep as many as raise the evidence's lower bound, and if any does, the next one that has not faded.

        The bound is too hard on a weak factor, and a learner weighs each again. More of them would only dilute the
        baselines that give all features one variance. Where the tasks are at their optimum,

        2·gain = Σ_u (a²/Var a − (prior mean of a)²/Σ − log(Σ/Var a)) − Σ_i log(Λ/Var v)
        """
        tasks, items = self.tasks, self.items
        fit = tasks.posterior.mean**2 / tasks.posterior.variance - tasks.prior_mean**2 / tasks.prior_variance
        cost = sum(np.log(side.prior_variance / side.posterior.variance).sum(axis=0) for side in (tasks, items))
        explained = tasks.posterior.mean.var(axis=0) * np.average(items.posterior.mean**2, 0, items.weights)
        alive = np.flatnonzero(explained[1:] > FADED * self.noise2) + 1
        paying = np.count_nonzero((fit.sum(axis=0) > cost)[alive])
        kept = np.append(0, alive[: paying + bool(paying)])
        for side in (tasks, items):
            side.adopt(Gaussians(*(part[:, kept] for part in side.posterior)))

    def _rotate(self) -> None:
        """So that a is white and v's variances descend, which changes no prediction."""
        if not self.count:
            return
        tasks, items = self.tasks.posterior, self.items.posterior
        root = np.linalg.cholesky(self.tasks.covariance()[1:, 1:])
        covariance = np.cov((items.mean[:, 1:] @ root).T, aweights=self.items.counts, bias=True)
        directions = np.linalg.eigh(np.atleast_2d(covariance)).eigenvectors
        on_items = np.eye(self.count + 1)
        on_items[1:, 1:] = root @ directions[:, ::-1]
        on_tasks = np.linalg.inv(on_items).T
        # The average task's share moves into b, so that dropping a factor loses only how tasks differ.
        average = np.append(0, self.tasks.intercept[1:])
        on_items[:, 0] += average
        self.tasks.adopt(Gaussians((tasks.mean - average) @ on_tasks, tasks.variance @ on_tasks**2))
        self.items.adopt(Gaussians(items.mean @ on_items, items.variance @ on_items**2))

    def _start(self, rows: Entries, n_items: int) -> tuple[Gaussians, Gaussians]:
        """Biases from averages, and factors from the leading singular vectors of what those leave."""
        settings = self.settings
        per_task, per_item = np.bincount(rows.task), np.bincount(rows.item, minlength=n_items)
        most = settings.implicit_factors if self.has_negatives else settings.factors
        an_item = np.zeros(len(per_task), dtype=int)
        an_item[rows.task] = rows.item
        with_several = np.count_nonzero(np.bincount(rows.task, rows.item != an_item[rows.task]))
        k = min(most, len(per_item) // ITEMS_EACH, int(with_several) // TASKS_EACH)
        if self.has_negatives:  # This is correspondence analysis. Its strongest pair is the popularity.
            c = np.log(per_task / per_task.mean())
            b = np.log((per_item + 0.5) / len(per_task))
            A, V = (
                np.sqrt(len(rows.item) / 2) * F[:, 1:]
                for F in self._singular_vectors(rows, per_item, rows.reward, k + (k > 0))
            )
            variances = 1 / (per_task[:, None] + 1), 1 / (per_item[:, None] + settings.pseudo_rows)
        else:
            counts = np.bincount(rows.item, rows.weight).astype(float)
            shrinkage = best_shrinkage(rows.item, rows.reward, rows.weight, counts)
            b = shrunk_means(rows.item, rows.reward, rows.weight, shrinkage)
            c = shrunk_means(rows.task, rows.reward - b[rows.item], rows.weight, settings.pseudo_rows)
            c *= with_several > 0  # Tasks of one item each cannot show their own biases, which then stay at zero.
            residuals = rows.reward - b[rows.item] - c[rows.task]
            _, V = self._singular_vectors(rows, per_item, residuals, k if residuals.any() else 0)
            V *= np.sqrt(FIRST_BIAS2 / (np.average(np.sum(V**2, axis=1), weights=per_item) or 1))
            A = np.zeros((len(c), V.shape[1]))
            variances = (
                np.append(FIRST_BIAS2 * (with_several > 0), np.ones(V.shape[1])),
                np.eye(1, 1 + V.shape[1]) / (counts[:, None] + shrinkage),
            )
        tasks, items = np.column_stack([c, A]), np.column_stack([b, V])
        return Gaussians(tasks, variances[0] + 0 * tasks), Gaussians(items, variances[1] + 0 * items)

    def _singular_vectors(self, rows: Entries, per_item: Indices, values: Array, k: int) -> tuple[Array, Array]:
        """A and V, strongest first, of the matrix whose rows and columns are divided by the roots of their counts."""
        per_task = np.bincount(rows.task)
        if not k:
            return np.zeros((len(per_task), 0)), np.zeros((len(per_item), 0))
        left = (per_task + self.settings.pseudo_rows) ** -0.5
        right = (per_item + np.mean(per_item[rows.item]) / self.settings.pseudo_rows) ** -0.5
        scaled = (values * rows.weight * left[rows.task] * right[rows.item]).astype(np.float32)
        matrix = csr_array((scaled, (rows.task, rows.item)), shape=(len(per_task), len(per_item)))
        U, sizes, Vt = svds(matrix, k, tol=0.1, v0=self.rng.standard_normal(min(matrix.shape)))
        return (U * left[:, None])[:, ::-1], (Vt.T * sizes * right[:, None])[:, ::-1]
