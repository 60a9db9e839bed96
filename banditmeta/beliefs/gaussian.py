"""The Gaussian posterior that the Bayesian policies share. The likelihood and the drift are parts of it."""

import numpy as np

from banditmeta._checks import Array, check_size
from banditmeta.beliefs.products import outer, rewards_under
from banditmeta.likelihoods import Likelihood
from banditmeta.likelihoods.normal import log_normal
from banditmeta.model import Component

#: Tasks are worked on in batches whose matrices hold this many numbers, so that they stay in the cache.
CACHE = 2**17


class Posterior:
    """The posteriors over w of M tasks, each kept as a mean and a square root S of its covariance.

    Potter's update of S costs O(k²), accepts a singular prior, and keeps the covariance positive where
    Sherman-Morrison does not. A thin factor is tracked in its own k coordinates. A wide one is tracked in
    feature space, which saves projecting every arm.
    """

    def __init__(self, prior: Component, likelihood: Likelihood, drift: float, n_tasks: int) -> None:
        self.prior = prior
        self.noise = prior.noise
        self.likelihood = likelihood
        self.drift = drift
        d, k = prior.factor.shape
        root = prior.factor if k <= d else np.linalg.qr(prior.factor.T).R.T
        # One matrix holds S with the mean as a last column, so that one product scores an arm and one
        # rank-one step updates both. In thin form a last coordinate carries xᵀ·prior.mean, at weight 1.
        start = np.concatenate([root, prior.mean[:, None]], axis=1)
        self.projection: Array | None = None
        if 2 * k < d or self.drift:
            self.projection = start
            start = np.eye(start.shape[1])
        check_size([("the tasks that play together (new_tasks)", n_tasks), ("the numbers in a belief", start.size)])
        self.matrix: Array = start[None].repeat(n_tasks, axis=0)
        #: In thin form, what each task's profile adds to the mean.
        self.shifts: Array | None = None
        self.root_columns = np.ones(start.shape[1])
        self.root_columns[-1] = 0
        self.batch = max(CACHE // start.size, 1)

    @property
    def weights(self) -> Array:
        """The posterior means, (M, d)."""
        return self._in_features(self.matrix[:, :, -1].copy())

    def state(self) -> dict[str, Array]:
        return {"posterior": self.matrix}

    def personalise(self, profiles: Array) -> None:
        if self.prior.profile_effect is not None and self.projection is not None:
            self.shifts = self.prior.shifts(profiles)
        elif self.prior.profile_effect is not None:
            self.matrix[:, :, -1] += self.prior.shifts(profiles)

    def _in_features(self, w: Array) -> Array:
        w = w if self.projection is None else w @ self.projection.T
        return w if self.shifts is None else w + self.shifts

    def _project(self, x: Array) -> Array:
        if self.projection is None:
            return x
        z: Array = x.reshape(-1, x.shape[-1]).dot(self.projection).reshape(*x.shape[:-1], -1)
        if self.shifts is not None:
            z[..., -1] += np.einsum("m...d,md->m...", x, self.shifts)
        return z

    def moments(self, arms: Array) -> tuple[Array, Array]:
        """The mean and variance of each arm's xᵀw, (M, K) each."""
        z = self._project(arms)
        if len(arms) <= self.batch:
            return self._moments(self.matrix, z)
        means, variances = zip(*(self._moments(self.matrix[part], z[part]) for part in self._parts()), strict=True)
        return np.concatenate(means), np.concatenate(variances)

    def _moments(self, matrix: Array, z: Array) -> tuple[Array, Array]:
        product = z @ matrix if len(z) > 1 else z[0].dot(matrix[0])[None]  # `dot` has less overhead.
        # A single BLAS product sums the squares, where a reduction would crawl along each short row.
        variance = np.square(product).reshape(-1, matrix.shape[2]).dot(self.root_columns)
        return product[..., -1], variance.reshape(z.shape[:2])

    def predict(self, arms: Array) -> Array:
        """Each arm's expected reward, (M, K)."""
        if self.likelihood.is_linear:
            return rewards_under(self.weights, arms)
        return self.likelihood.expected_reward(*self.moments(arms))

    def upper_bound(self, arms: Array, alpha: float | Array) -> Array:
        """Each arm's reward if xᵀw is `alpha` standard deviations above its mean, (M, K)."""
        mean, variance = self.moments(arms)
        bound = np.sqrt(variance, out=variance)
        bound *= alpha
        bound += mean
        return self.likelihood.mean(bound)

    def sample(self, arms: Array, rng: np.random.Generator, scale: float) -> Array:
        """Each arm's reward under one draw of w for each task, (M, K)."""
        draw = scale * rng.standard_normal(self.matrix.shape[::2])
        draw[:, -1] = 1
        return self.likelihood.mean(rewards_under(self._in_features(np.matvec(self.matrix, draw)), arms))

    def parts(self) -> list[tuple[Array, "Posterior"]]:
        """The Gaussian posteriors that this belief is a mixture of, each with its chance in each task."""
        return [(np.ones(len(self.matrix)), self)]

    def loadings(self, arms: Array) -> Array:
        """(M, K, k + 1), whose product with k standard normal draws and a 1 is a draw of each xᵀw."""
        return np.asarray(self._project(arms) @ self.matrix)

    def update(self, features: Array, rewards: Array) -> None:
        """Take in one row for each task."""
        if len(features) == 1 and self.likelihood.is_conjugate and not self.drift:
            # With no axis of tasks, half of the arithmetic is on scalars, which is far quicker.
            condition(self.matrix[0], self._project(features)[0], rewards[0], self.noise)
        else:
            self.observe(features, rewards)

    def observe(self, features: Array, rewards: Array) -> Array:
        """Like `update`, and tell each reward's log-likelihood beforehand, (M,)."""
        z = self._project(features)
        evidence = np.empty(len(rewards))
        for part in self._parts():
            row = self.matrix[part], z[part], rewards[part]
            if self.likelihood.is_conjugate:
                evidence[part] = log_normal(*condition(*row, self.noise))
            else:
                evidence[part] = match_moments(*row, self.noise, self.likelihood)
            if self.drift:
                let_drift(self.matrix[part], self.drift)
        return evidence

    def observe_history(self, features: Array, rewards: Array) -> float:
        """For one task: take in n rows, and tell their log-likelihood. Plain Gaussian rows take one factorisation."""
        if self.drift or not self.likelihood.is_conjugate:
            return sum(self.observe(x[None], y[None]).item() for x, y in zip(features, rewards, strict=True))
        matrix = self.matrix[0]
        k = self.matrix.shape[2] - 1
        rows = self.loadings(features[None])[0]
        rows[:, -1] = rewards - rows[:, -1]
        # RᵀR = I + rowsᵀ·rows. Cholesky is quicker, and QR keeps its accuracy when the rows dwarf the prior.
        rows = np.concatenate([rows / self.noise, np.eye(k + 1)])
        is_mild = np.vdot(rows, rows) < 1e6
        R = np.asarray(np.linalg.cholesky(rows.T @ rows).T if is_mild else np.linalg.qr(rows, mode="r"))
        matrix[:, :k] = matrix[:, :k] @ np.linalg.inv(R[:k, :k])
        matrix[:, k] += matrix[:, :k] @ R[:k, k]
        log_det = 2 * np.log(np.abs(R.diagonal()[:k])).sum() + len(rewards) * np.log(2 * np.pi * self.noise**2)
        return float(-(log_det + R[k, k] ** 2 - 1) / 2)

    def _parts(self) -> list[slice]:
        return [slice(start, start + self.batch) for start in range(0, len(self.matrix), self.batch)]


def condition(matrix: Array, z: Array, reward: Array, sigma: float) -> tuple[Array, Array]:
    """Condition [S a] on one row, in place. With f = Sᵀz, e = reward − zᵀa and v = fᵀf + σ²:

        a += S f·e/v        S −= S f fᵀ/(v + σ√v)

    Both subtract S f times a number from a column, so they are one outer product.
    """
    f = np.vecmat(z, matrix)
    by_column = f.T  # A view whose last entry belongs to the mean's column, for one task or for many.
    error = reward - by_column[-1]
    by_column[-1] = 0
    variance = np.vecdot(f, f) + sigma * sigma
    direction = np.matvec(matrix, f)
    by_column /= variance + sigma * variance**0.5
    by_column[-1] = -error / variance
    matrix -= outer(direction, f)
    return error, variance


def match_moments(matrix: Array, z: Array, reward: Array, noise: float, likelihood: Likelihood) -> Array:
    """`condition` for any likelihood, from its slope g and curvature κ (assumed-density filtering):

        a += S f·g        S −= S f fᵀ·κ/(1 + √(1 − κ fᵀf))

    Returns the log-evidence.
    """
    f = np.vecmat(z, matrix)
    mean = f[:, -1].copy()
    f[:, -1] = 0
    variance = np.vecdot(f, f)
    slope, curvature, evidence = likelihood.tilt(reward, mean, variance, noise)
    step = f * (curvature / (1 + np.sqrt(np.maximum(1 - curvature * variance, 0))))[:, None]
    step[:, -1] = -slope
    matrix -= outer(np.matvec(matrix, f), step)
    return evidence


def let_drift(matrix: Array, drift: float) -> None:
    """One step of a Kalman filter's prediction, in the coordinates where the prior is N(0, I)."""
    S = matrix[:, :-1, :-1]
    kept = 1 - drift**2
    S[:] = np.linalg.cholesky(kept * S @ S.mT + max(drift**2, 1e-13) * np.eye(S.shape[1]))
    matrix[:, :-1, -1] *= np.sqrt(kept)
