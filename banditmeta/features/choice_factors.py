"""Factors from what tasks chose, by mean-field variational Bayes. Task u chooses item i with the chance σ(η), where

    η = b_i + c_u + v_iᵀa_u        (b_i, v_i) ~ N(G·[1, content_i], Λ)        (c_u, a_u) ~ N(H·[1, profile_u], Σ)

Λ and Σ are diagonal, and are learnt, so a factor that is not needed fades. The two sides have one update. It is exact
in the pairs that were chosen, and takes the others from a weighted sample, so its cost grows with the rows alone.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds
from scipy.special import expit

from banditmeta._checks import Array, Indices, Mask
from banditmeta._progress import progress
from banditmeta.features.factors import ITEMS_EACH, LEAST_POPULARITY, PSEUDO_ROWS, TASKS_EACH

MOST_FACTORS = 64
#: A member meets so many others for each one that it chose, and at least the second number.
SAMPLED_EACH, FEWEST_SAMPLED = 8, 256
#: Others are sampled in proportion to their rows to this power, as in word2vec: between popularity and evenness.
SAMPLING_POWER = 0.75
#: Members are updated together if their rows differ by less than this ratio, up to so many of them and of their rows.
ALIKE, MOST_MEMBERS, MOST_ROWS = 1.25, 256, 16_000
#: The share of the other side's variance that a member is charged for. Mean-field charges all, and so drops real
#: factors.
CHARGED = 0.5
TINY = 1e-12


class Design(NamedTuple):
    """What one side sees of the other's m members: η = offset + Xw, with the `variance` (m, 1 + k) of X."""

    offset: Array
    X: Array
    variance: Array
    #: In the sample, (m,), adding up to 1.
    shares: Array


def sample_by(shares: Array, size: int, rng: np.random.Generator) -> tuple[Indices, Array]:
    """A systematic sample of at most `size` positions, with weights that make a sum over it unbiased."""
    chances = np.minimum(shares * size, 1) if len(shares) > size else np.ones(len(shares))
    start = rng.random()
    taken = np.flatnonzero(np.diff(np.floor(start + np.cumsum(chances)), prepend=0))
    return taken, 1 / chances[taken]


def sampling_shares(rows: Indices) -> Array:
    sizes = (rows + 1.0) ** SAMPLING_POWER
    return np.asarray(sizes / sizes.sum())


class Members:
    """The tasks or the items: whom each `chose` (n, m), and the `mean` and `variance` (n, 1 + k) of its posterior."""

    def __init__(self, chose: csr_array, covariates: Array, mean: Array, variance: Array) -> None:
        self.chose = chose
        self.rows = np.diff(chose.indptr)
        self.mean = mean.astype(np.float32)
        self.variance = variance.astype(np.float32)
        self.centre = covariates.mean(axis=0)
        self.scale = np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), np.inf)
        self.covariates = (covariates - self.centre) / self.scale
        # The ridge expects all covariates together to explain about as much as they leave.
        c = covariates.shape[1]
        self.inverse_gram = np.linalg.inv(self.covariates.T @ self.covariates + c * np.eye(c))
        self.learn_prior()

    def learn_prior(self) -> None:
        """Its mean is `intercept` + covariates·`slopes`, and `spread` its variances."""
        self.intercept = self.mean.mean(axis=0, dtype=float)
        self.slopes = self.inverse_gram @ (self.covariates.T @ self.mean)
        self.expected = (self.intercept + self.covariates @ self.slopes).astype(np.float32)
        self.spread = np.mean((self.mean - self.expected) ** 2 + self.variance, axis=0) + np.float32(TINY)

    def covariance(self) -> Array:
        """Of a member that is drawn at random."""
        return np.asarray(np.cov(self.mean.T, bias=True) + np.diag(self.variance.mean(axis=0)))

    def design(self) -> Design:
        X = self.mean.copy()
        X[:, 0] = 1
        variance = CHARGED * self.variance
        variance[:, 0] = 0
        return Design(self.mean[:, 0].copy(), X, variance, sampling_shares(self.rows))

    def update(self, other: Design, pace: float, rng: np.random.Generator) -> None:
        """One step for each member's w. With p = σ(η) and h = p(1 − p) for each of the others,

            gradient = Σ (y − p)·x − Σ h·Var x ⊙ w − (w − prior mean)/spread
            precision = Σ h·(x² + Var x) + 1/spread

        The direction is gradient/precision, and the step along it is `pace` times Newton's.
        """
        for members, chosen, exists in self._blocks():
            sampled, weights = sample_by(other.shares, max(SAMPLED_EACH * chosen.shape[1], FEWEST_SAMPLED), rng)
            w = self.mean[members]
            X1 = other.X[chosen]  # A 1 marks the pairs that were chosen, and a 0 the others.
            X0 = other.X[sampled]
            p1 = expit(np.matvec(X1, w) + other.offset[chosen])
            p0 = expit(w @ X0.T + other.offset[sampled])
            g1 = (1 - p1) * exists
            g0 = p0 * (1 - self.chose[members][:, sampled].toarray()) * weights.astype(np.float32)
            h1 = g1 * p1
            h0 = g0 * (1 - p0)
            # In the precision, the sample stands in for the chosen pairs too.
            h = h0 * (1 + h1.sum(axis=1) / (h0.sum(axis=1) + TINY))[:, None]
            ridge = h @ other.variance[sampled] + 1 / self.spread
            precision = h @ X0**2 + ridge
            gradient = np.vecmat(g1, X1) - g0 @ X0 - ridge * w + self.expected[members] / self.spread

            direction = gradient / precision
            along_chosen = np.vecdot(h1, np.matvec(X1, direction) ** 2)
            curvature = along_chosen + np.vecdot(h0, (direction @ X0.T) ** 2) + np.vecdot(ridge, direction**2)
            newton = np.vecdot(gradient, direction) / (curvature + TINY)
            trusted = np.sqrt((h1.sum(axis=1) + TINY) / (along_chosen + TINY))  # It moves a chosen pair's η by 1.
            self.mean[members] = w + np.minimum(pace * newton, trusted)[:, None] * direction
            self.variance[members] = 1 / precision
        self.learn_prior()

    def _blocks(self) -> Iterator[tuple[Indices, Indices, Mask]]:
        """Some members (t,), whom they chose (t, rows), and which of those are not padding."""
        order = np.argsort(self.rows, kind="stable")
        rows = self.rows[order]
        start = 0
        while start < len(order):
            widest = int(ALIKE * rows[start]) + 1
            stop = min(np.searchsorted(rows, widest, "right"), start + np.clip(MOST_ROWS // widest, 1, MOST_MEMBERS))
            members = order[start:stop]
            steps = np.arange(max(rows[stop - 1], 1))
            exists = steps < self.rows[members, None]
            yield members, self.chose.indices[(self.chose.indptr[members, None] + steps) * exists], exists
            start = int(stop)


class ChoiceFactors(NamedTuple):
    tasks: Members
    items: Members

    @classmethod
    def start(cls, Y: csr_array, profiles: Array, content: Array, rng: np.random.Generator) -> Self:
        """By correspondence analysis of Y (tasks, items), which is the answer where the factors are weak."""
        n_tasks, n_items = Y.shape
        per_task = np.diff(Y.indptr)
        per_item = np.bincount(Y.indices, minlength=n_items)
        k = min(MOST_FACTORS, n_items // ITEMS_EACH, int(np.count_nonzero(per_task > 1)) // TASKS_EACH)
        left = (per_task + PSEUDO_ROWS).astype(np.float32) ** -0.5
        right = (per_item + LEAST_POPULARITY * np.mean(per_item[Y.indices])).astype(np.float32) ** -0.5
        A, V = np.zeros((n_tasks, 0)), np.zeros((n_items, 0))
        if k:
            damped = diags_array(left) @ Y @ diags_array(right)
            U, sizes, Vt = svds(damped, k + 1, tol=0.1, v0=rng.standard_normal(min(Y.shape)))
            # The strongest pair, which comes last, is the popularity.
            A = U[:, :-1] * left[:, None] * np.float32(Y.nnz / 2) ** 0.5
            V = Vt[:-1].T * sizes[:-1] * right[:, None] * np.float32(Y.nnz / 2) ** 0.5
        tasks = np.column_stack([np.log(per_task / per_task.mean()), A])
        items = np.column_stack([np.log((per_item + 0.5) / n_tasks), V])
        return cls(
            Members(Y, profiles, tasks, np.broadcast_to(1 / (per_task[:, None] + 1), tasks.shape)),
            Members(Y.T.tocsr(), content, items, np.broadcast_to(1 / (per_item[:, None] + PSEUDO_ROWS), items.shape)),
        )

    def with_tasks(self, Y: csr_array, profiles: Array, content: Array, rng: np.random.Generator) -> Self:
        """For a Y with more tasks below the present ones. They are fitted before any item hears of them."""
        new = Y.shape[0] - len(self.tasks.mean), 1
        mean = np.vstack([self.tasks.mean, np.tile(self.tasks.intercept.astype(np.float32), new)])
        tasks = Members(Y, profiles, mean, np.vstack([self.tasks.variance, np.tile(self.tasks.spread, new)]))
        for _ in range(2):
            tasks.update(self.items.design(), 1, rng)
        return type(self)(tasks, Members(Y.T.tocsr(), content, self.items.mean, self.items.variance))

    def sweep(self, paces: tuple[float, ...], rng: np.random.Generator) -> None:
        for number, pace in enumerate(paces):
            progress("Learning item vectors", number, len(paces))
            self.tasks.update(self.items.design(), pace, rng)
            self.items.update(self.tasks.design(), pace, rng)
