"""The Gaussian posterior of w under one mixture component.

A normal row is conditioned on exactly. For any other likelihood, each row is followed by the Gaussian with the exact
posterior's mean and covariance (assumed-density filtering). With drift, it is a Kalman filter.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, check_size
from banditmeta._support.linalg import left_inverse
from banditmeta.inference.arms import Arms
from banditmeta.inference.conditioning import (
    condition,
    condition_on_many,
    condition_one,
    let_drift,
    match_moments,
    means_and_variances,
    upper_bounds,
)
from banditmeta.inference.index import LEAST_ALPHA, USUAL_ALPHA, Experience, Horizon
from banditmeta.inference.intervals import reward_interval
from banditmeta.inference.products import rewards_under
from banditmeta.inference.subsets import changed
from banditmeta.model.likelihoods.choice import SlateSite, differencing, log_evidence
from banditmeta.model.likelihoods.normal import log_normal
from banditmeta.model.likelihoods.quadrature import COARSE
from banditmeta.model.model import Component, Model

#: Tasks are worked on in batches whose arms hold this many numbers.
ARMS_AT_ONCE = 2**19
ALL = slice(0, None)


class Conditional(NamedTuple):
    """η | w ~ N(featuresᵀw + offset, variance), for arms (M, K)."""

    features: Array
    offset: Array
    variance: Array


class Posterior:
    """The posteriors over w of M tasks, each kept as a mean and a square root S of its covariance.

    Potter's update of S costs O(k²), accepts a singular prior, and keeps the covariance positive where
    Sherman-Morrison does not. A thin factor is tracked in its own k coordinates. A wide one is tracked in
    feature space, which saves projecting every arm. One that `explores` keeps the `experience` for its bonus.
    """

    def __init__(self, prior: Component, model: Model, n_tasks: int, *, explores: bool = False) -> None:
        self.prior = prior
        self.noise = prior.noise
        self.likelihood = model.likelihood
        self.drift = model.drift
        self.expansion = model.expansion
        self.takes_rows_at_once = self.likelihood.is_conjugate and not self.drift
        self.experience = Experience(n_tasks, self.drift) if explores else None
        self.mean_error = model.mean_error
        #: One task with no further part. NumPy's overhead is then most of a decision's time, so it gets a short path.
        self.is_plain = n_tasks == 1 and self.takes_rows_at_once and not explores and not model.random_effects
        d, k = prior.factor.shape
        self.root = prior.factor if k <= d else np.linalg.qr(prior.factor.T).R.T
        # One matrix holds S with the mean as a last column, so that one product scores an arm and one
        # rank-one step updates both. In thin form a last coordinate carries xᵀ·prior.mean, at weight 1.
        start = np.concatenate([self.root, prior.mean[:, None]], axis=1)
        self.projection: Array | None = None
        if 2 * k < d or self.drift:
            self.projection = start
            start = np.eye(start.shape[1])
        check_size([("the tasks that play together (new_tasks)", n_tasks), ("the numbers in a belief", start.size)])
        self.matrix: Array = start[None].repeat(n_tasks, axis=0)
        #: In thin form, what each task's profile adds to the mean.
        self.shifts: Array | None = None

    @property
    def weights(self) -> Array:
        """The posterior means, (M, d)."""
        return self._in_features(self.matrix[:, :, -1].copy())

    @property
    def roots(self) -> Array:
        """Of the posterior covariances, (M, d, k)."""
        return self.matrix[:, :, :-1] if self.projection is None else self.root @ self.matrix[:, :-1, :-1]

    def state(self) -> dict[str, Array]:
        own = {"experience": self.experience.sums, "recent": self.experience.arms} if self.experience else {}
        return {"posterior": self.matrix} | own

    def subset(self, tasks: Indices) -> Self:
        if experience := self.experience:
            experience = changed(experience, sums=experience.sums.take(tasks, axis=1), arms=experience.arms[tasks])
        shifts = None if self.shifts is None else self.shifts[tasks]
        known = {"_to_prior": self._to_prior} if experience else {}
        return changed(self, matrix=self.matrix[tasks], experience=experience, shifts=shifts, **known)

    def put(self, tasks: Indices, subset: Self) -> None:
        self.matrix[tasks] = subset.matrix
        if self.experience and subset.experience:
            self.experience.sums[:, tasks] = subset.experience.sums
            self.experience.arms[tasks] = subset.experience.arms

    def item_statistics(self) -> list[Any]:
        return []

    def plan(self, horizon: Horizon, rng: np.random.Generator) -> None:
        """Before any row."""
        if self.experience:
            self.experience.horizon = horizon

    def personalise(self, profiles: Array) -> None:
        if self.prior.profile_effect is not None and self.projection is not None:
            self.shifts = self.prior.shifts(profiles) + (0 if self.shifts is None else self.shifts)
        elif self.prior.profile_effect is not None:
            self.matrix[:, :, -1] += self.prior.shifts(profiles)

    def _in_features(self, w: Array) -> Array:
        w = w if self.projection is None else w @ self.projection.T
        return w if self.shifts is None else w + self.shifts

    def _project(self, x: Array, tasks: slice = ALL) -> Array:
        if self.projection is None:
            return x
        z: Array = x.reshape(-1, x.shape[-1]).dot(self.projection).reshape(*x.shape[:-1], self.projection.shape[1])
        if self.shifts is not None:
            z[..., -1] += np.einsum("m...d,md->m...", x, self.shifts[tasks])
        return z

    def moments(self, arms: Arms) -> tuple[Array, Array]:
        """The mean and variance of each arm's η, (M, K) each."""
        if len(self.matrix) == 1 or arms.features.size <= ARMS_AT_ONCE:
            return self._moments(arms, ALL)
        size = max(ARMS_AT_ONCE // arms.features[0].size, 1)
        parts = [slice(start, start + size) for start in range(0, len(self.matrix), size)]
        means, variances = zip(*(self._moments(arms[part], part) for part in parts), strict=True)
        return np.concatenate(means), np.concatenate(variances)

    def _moments(self, arms: Arms, tasks: slice) -> tuple[Array, Array]:
        return means_and_variances(self.matrix[tasks], self._project(arms.features, tasks))

    def means(self, arms: Arms) -> Array:
        """The means alone, which is quicker."""
        return rewards_under(self.weights, arms.features)

    def draws(self, arms: Arms, rng: np.random.Generator, scale: float) -> Array:
        """Each arm's η under one draw of w for each task, (M, K)."""
        return rewards_under(self.drawn_weights(rng, scale), arms.features)

    def drawn_weights(self, rng: np.random.Generator, scale: float) -> Array:
        """One draw of w for each task, (M, d)."""
        draw = scale * rng.standard_normal(self.matrix.shape[::2])
        draw[:, -1] = 1
        return self._in_features(np.matvec(self.matrix, draw))

    def loadings(self, arms: Arms) -> tuple[Array, Array]:
        """(M, K, k + 1), whose product with k standard normal draws and a 1 is a draw of each xᵀw.

        Also the deviation that each arm has by itself, (M, K).
        """
        return self._project(arms.features) @ self.matrix, np.zeros(arms.features.shape[:2])

    def predict(self, arms: Arms) -> Array:
        """Each arm's expected reward, (M, K)."""
        return self.means(arms) if self.likelihood.is_linear else self.likelihood.expected_reward(*self.moments(arms))

    def interval(self, arms: Arms, level: float) -> Array:
        """Where each arm's expected reward lies, (M, K, 2)."""
        mean, variance = self.moments(arms)
        return reward_interval(self.likelihood, np.ones((1, len(mean))), mean[None], variance[None], self.noise, level)

    def upper_bound(self, arms: Arms, alpha: float) -> Array:
        """Each arm's reward if η is `alpha` standard deviations above its mean, or as many as its index, (M, K)."""
        if self.is_plain:
            return upper_bounds(self.matrix, np.ascontiguousarray(self._project(arms.features)), float(alpha))
        mean, variance = self.moments(arms)
        if not self.experience:
            return self.likelihood.mean(mean + alpha * np.sqrt(variance))
        z = self.experience.deviations(variance)
        bonus = z * np.sqrt(variance) + self.shared_bonus(arms, variance, z)
        bound = self.likelihood.mean(mean + alpha / USUAL_ALPHA * bonus)
        if self.likelihood.is_linear or not (ending := (1 - z / LEAST_ALPHA).clip(0)).any():
            return bound
        # With no rounds left, the index is the expected reward, and not the reward at the expected η.
        more = self.likelihood.expected_reward(mean, variance) - self.likelihood.mean(mean)
        return np.asarray(bound + ending * more)

    def shared_bonus(self, arms: Arms, variance: Array, z: Array) -> Array | float:
        """What the rounds of later tasks add, for the part of each `variance` that they share."""
        if self.mean_error is None or not self.experience or not self.experience.horizon.later:
            return 0.0
        errors = arms.features @ self.mean_error
        shared = np.minimum(np.vecdot(errors, errors), variance)
        return np.asarray((self.experience.deviations(variance, is_shared=True) - z) * np.sqrt(shared))

    def sample(self, arms: Arms, rng: np.random.Generator, scale: float) -> Array:
        """Each arm's reward under one draw for each task, (M, K)."""
        return self.likelihood.mean(self.draws(arms, rng, scale))

    def parts(self) -> list[tuple[Array, "Posterior"]]:
        """The Gaussian posteriors that this belief is a mixture of, each with its chance in each task."""
        return [(np.ones(len(self.matrix)), self)]

    def update(self, arms: Arms, rewards: Array) -> None:
        """Take in one row for each task."""
        if self.is_plain:
            condition_one(self.matrix, np.ascontiguousarray(self._project(arms.features)), rewards.item(), self.noise)
        elif self.takes_rows_at_once and not self.experience and not self.item_statistics():
            self._condition(arms, rewards)
        else:
            self.observe(arms, rewards)

    def observe(self, arms: Arms, rewards: Array) -> Array:
        """Like `update`, and tell each reward's log-likelihood beforehand, (M,)."""
        if self.experience and not arms.slot:
            self.experience.meet(arms.features[:, None])
        if not self.likelihood.is_conjugate:
            return self._match(arms.features, rewards, 0, 0, 0)[0]
        error, variance, Sf = self._condition(arms, rewards)
        self._move_on(Sf, 0, 1 / variance, self.noise**-2)
        return log_normal(error, variance)

    def _condition(self, arms: Arms, rewards: Array) -> tuple[Array, Array, Array]:
        z = np.array(self._project(arms.features), dtype=float, order="C")
        return condition(self.matrix, z, np.array(rewards, dtype=float), self.noise)

    def _match(
        self, x: Array, y: Array, offset: Array | float, extra: Array | float, share: Array | float
    ) -> tuple[Array, Array, Array]:
        """`observe` by assumed-density filtering, for any likelihood, of arms with η = xᵀw + offset + N(0, extra).

        `extra` is the `share` of its own prior variance that a random effect has left.

        Returns the log-evidence, and the site's precision and natural mean. An outlier's precision is below zero, and
        counts as zero.
        """
        f = np.vecmat(self._project(x), self.matrix)
        mean = f[:, -1] + offset
        f[:, -1] = 0
        variance = np.vecdot(f, f) + extra
        slope, curvature, evidence = self.likelihood.tilt(y, mean, variance, self.noise)
        Sf = match_moments(self.matrix, f, slope, curvature)
        curvature = np.maximum(curvature, 0)
        precision = curvature / np.maximum(1 - curvature * variance, np.finfo(float).eps)
        self._move_on(Sf, extra * share, curvature, precision)
        return evidence, precision, precision * mean + slope * (1 + precision * variance)

    @cached_property
    def _to_prior(self) -> Array:
        """The map from the matrix's rows to the coordinates in which the prior is N(0, I)."""
        return left_inverse(self.root) if self.projection is None else np.eye(self.root.shape[1], self.matrix.shape[1])

    def _move_on(self, Sf: Array, from_effect: Array | float, curvature: Array, precision: Array | float) -> None:
        self._count(Sf, from_effect, curvature, precision)
        self._let_time_pass()

    def _count(self, Sf: Array, from_effect: Array | float, curvature: Array, precision: Array | float) -> None:
        """A row that took curvature·(Sf)(Sf)ᵀ from the covariance."""
        if self.experience:
            taken = Sf @ self._to_prior.T
            self.experience.add(1, curvature * (np.vecdot(taken, taken) + from_effect), precision)

    def _let_time_pass(self) -> None:
        if self.drift:
            let_drift(self.matrix, self.drift)
            if self.experience:
                self.experience.sums *= 1 - self.drift**2

    def given_w(self, arms: Arms) -> Conditional:
        """Of arms (M, K)."""
        return Conditional(arms.features, *np.zeros((2, *arms.features.shape[:2])))

    def observe_choice(self, arms: Arms, taken: Array, *, has_none: bool) -> Array:
        """Take in a slate (M, k) for each task, through its site. Tells the choice's log-likelihood beforehand."""
        D = differencing(taken.shape[1], has_none=has_none)
        if not len(D):
            return np.zeros(len(taken))
        x, offset, variance = self.given_w(arms)
        z, offset, of_effects = self._project(D @ x), offset @ D.T, D * variance[:, None] @ D.T
        f = z @ self.matrix
        before = f[..., -1] + offset, f[..., :-1] @ f[..., :-1].mT + of_effects, taken[:, : len(D)]
        site = SlateSite.of_new(*before)
        U, values = site.less(offset).without_noise(of_effects).rows()
        for row, (features, y) in enumerate(zip((U @ z).swapaxes(0, 1), values.T, strict=True)):
            _, total, Sf = condition(self.matrix, features.copy(), y.copy(), 1.0)
            self._count(Sf, 0, 1 / total, U[:, row, row] ** 2)
        self._note_choice(arms, D.T @ site.precision @ D, site.natural_mean @ D)
        self._let_time_pass()
        return log_evidence(*before)

    def _note_choice(self, arms: Arms, precision: Array, natural_mean: Array) -> None:
        """What else there is to keep of a slate, whose site on its arms' η is given."""
        if self.experience:
            self.experience.meet(arms.features[:, :1])

    def with_pending(self, arms: Arms, *, is_compared: bool, where: Mask | bool) -> Self:
        """A copy in which the tasks `where` have had what they expect of an arm. If it `is_compared`, odds are even."""
        x, offset, extra = (term[:, 0] for term in self.given_w(arms[:, None]))
        f = np.vecmat(self._project(x), self.matrix)
        mean = f[:, -1] + offset
        f[:, -1] = 0
        variance = np.vecdot(f, f) + extra
        line = self.likelihood.linearised(mean, variance, self.noise, COARSE)
        noise2 = 4.0 if is_compared else line.noise2 / line.slope**2
        matrix = self.matrix.copy()
        match_moments(matrix, f, np.zeros(len(f)), where / (variance + noise2))
        return self._with_site(arms, np.broadcast_to(where / noise2, mean.shape), mean, matrix)

    def _with_site(self, arms: Arms, precision: Array, mean: Array, matrix: Array) -> Self:
        """A copy with the `matrix` that this site has led to."""
        return changed(self, matrix=matrix)

    def observe_history(self, arms: Arms, rewards: Array) -> Array:
        """Take in n rows of each task, (M, n), and tell their log-likelihood, (M,)."""
        if not self.takes_rows_at_once:
            return self._one_by_one(arms, rewards)
        if self.experience:
            self.experience.meet(arms.features)
        return self._all_at_once(arms.features, rewards, np.full(rewards.shape, self.noise))

    def observe_implicit(self, arms: Arms) -> Array:
        """Take in n items that each task chose by itself, (M, n). Without implicit terms, each is a reward of 1."""
        return self.observe_history(arms, np.ones(arms.features.shape[:2]))

    def _one_by_one(self, arms: Arms, rewards: Array) -> Array:
        return sum((self.observe(arms[:, row], y) for row, y in enumerate(rewards.T)), np.zeros(len(rewards)))

    def _all_at_once(self, x: Array, rewards: Array, noises: Array) -> Array:
        z = np.array(self._project(x), dtype=float, order="C")
        before = self._to_prior @ self.matrix[:, :, :-1] if self.experience else None
        evidence = condition_on_many(self.matrix, z, np.array(rewards, dtype=float, order="C"), noises)
        if self.experience and before is not None:
            after = self.matrix[:, :, :-1]
            of_w = np.sum(before**2 - (self._to_prior @ after) ** 2, axis=(1, 2))
            # A random effect's part is s²·(C⁻¹)_ii, for the rows' covariance C.
            inverse_diagonal = (1 - np.sum((z @ after) ** 2, axis=2) / noises**2) / noises**2
            of_effects = np.vecdot(noises**2 - self.noise**2, inverse_diagonal)
            self.experience.add(rewards.shape[1], of_w + of_effects, self.noise**-2)
        return evidence
