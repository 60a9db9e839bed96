"""Standardising the features and the rewards for a fit, and mapping the result back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Mask
from banditmeta._support.linalg import whitening
from banditmeta.data.batches import row_batches
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import shuffled
from banditmeta.data.slates import CHOICE, slate_sizes, slate_starts
from banditmeta.model.likelihoods import Choice, Likelihood, Normal
from banditmeta.model.model import Component
from banditmeta.model.prior import Prior, Seen
from banditmeta.model.summary import TypicalArm

#: The least noise that a learner reports, as a share of the rewards' root mean square.
MIN_NOISE = 1e-4
#: A feature whose standard deviation is below this share of its size is constant, but for rounding.
CONSTANT = 1e-9
#: So many logged rows stand for the arms in an average.
SAMPLE_ARMS = 1000


def weighted_gram(logs: TaskLogs, row_weights: Array) -> Array:
    """Σ weight·xxᵀ over the rows, for weights of at least zero."""
    gram = np.zeros((logs.dim, logs.dim))
    roots = np.sqrt(row_weights)[:, None]
    for rows in row_batches(logs):
        X = logs.features[rows] * roots[rows]
        gram += X.T @ X
    return gram


def task_average(logs: TaskLogs) -> Array:
    """Row weights that average within each task and then over tasks, so that heavy users do not dominate."""
    return np.repeat(1 / (logs.n_tasks * logs.counts), logs.counts)


def feature_moment(logs: TaskLogs) -> Array:
    """Σ_F, the features' second moment, with every task counting the same."""
    return weighted_gram(logs, task_average(logs))


def root_mean_square(values: Array) -> Array:
    """Of each column; 1 for a column of zeros."""
    rms = np.sqrt(np.einsum("n...,n...->...", values, values) / len(values))
    return np.where(rms > 0, rms, 1.0)


def _intercept(X: Array) -> int | None:
    """A column that is constant and not zero, if there is one: of ones, if there is such."""
    likely = np.flatnonzero((X[-1] == X[0]) & (X[0] != 0) & (len(X) > 1))
    constant = [int(j) for j in likely if (X[:, j] == X[0, j]).all()]
    return max(constant, key=lambda j: X[0, j] == 1, default=None)


def _when_active(logs: TaskLogs, deviation: Array, varies: Mask) -> Array:
    """Each feature's `deviation` over the root of its share of rows that are not zero, relative to the mean share.

    How often an indicator was on says nothing of its weight. Scaled by its deviation alone, an arm that was given up
    would look the most uncertain, and one that was never tried the least. Dense features keep their deviation.
    """
    share = np.sum([np.count_nonzero(logs.features[rows], axis=0) for rows in row_batches(logs)], axis=0) / logs.n_rows
    if not np.any(share * varies):
        return deviation
    active = deviation / np.sqrt(np.where(share > 0, share, 1))
    return np.where(varies, active * np.sqrt(share[varies].mean()), deviation)


def _less_slate_means(logs: TaskLogs) -> Array:
    assert logs.slate is not None
    starts, sizes = slate_starts(logs.slate), slate_sizes(logs.slate)
    return np.asarray(logs.features - (np.add.reduceat(logs.features, starts) / sizes[:, None]).repeat(sizes, axis=0))


@dataclass(frozen=True)
class Scaler:
    """Features x·forward and rewards (y − offset)/reward_scale, both of size about one.

    Centring would change a model that has no intercept. So only logs with a constant column are ever centred:
    that column then carries the offsets, exactly.
    """

    logs: TaskLogs
    forward: Array
    feature_scale: Array
    reward_scale: float
    offset: float = 0.0
    intercept: int | None = None
    #: The features that are kept, if not all.
    support: Mask | None = None

    @classmethod
    def scaled(cls, logs: TaskLogs, likelihood: Likelihood | None = None) -> "Scaler":
        """Each feature divided by its root mean square. The likelihood, by default the normal, scales the rewards."""
        scale = root_mean_square(logs.features)
        at = _intercept(logs.features)
        offset, reward_scale = (likelihood or Normal()).location_and_scale(logs.reward, centred=at is not None)
        return cls(logs, np.diag(1 / scale), scale, reward_scale, offset, at)

    @classmethod
    def standardised(
        cls, logs: TaskLogs, likelihood: Likelihood | None = None, *, by_active_rows: bool = True
    ) -> "Scaler":
        """Scaled about their means if there is an intercept, or else a year would look like a second intercept."""
        scaler = cls.scaled(logs, likelihood)
        at = scaler.intercept
        varies = np.arange(logs.dim) != at
        rescaled = varies & by_active_rows
        if isinstance(likelihood, Choice) and not likelihood.may_take_none:
            within = np.sqrt(np.mean(_less_slate_means(logs) ** 2, axis=0))
            return scaler.divided_by(np.where(within > CONSTANT * scaler.feature_scale, within, scaler.feature_scale))
        if at is None:
            return scaler.divided_by(_when_active(logs, scaler.feature_scale, rescaled))
        mean = scaler.feature_mean
        squares = sum(np.sum((logs.features[rows] - mean) ** 2, axis=0) for rows in row_batches(logs))
        deviation = np.sqrt(squares / logs.n_rows)
        deviation = np.where(deviation > CONSTANT * scaler.feature_scale, deviation, scaler.feature_scale)
        return scaler.divided_by(_when_active(logs, deviation, rescaled))

    def divided_by(self, deviation: Array) -> "Scaler":
        """The features over these, and less their means if there is an intercept."""
        forward, at = np.diag(1 / deviation), self.intercept
        if at is not None:
            forward[at] -= (np.arange(len(forward)) != at) * self.feature_mean / deviation / self.feature_mean[at]
        return replace(self, forward=forward)

    @classmethod
    def whitened(cls, logs: TaskLogs) -> "Scaler":
        """Features with the identity as their second moment. Collinear directions are dropped."""
        scaler = cls.scaled(logs)
        forward = whitening(feature_moment(logs), scale=scaler.feature_scale)
        return replace(scaler, forward=forward) if forward.size else scaler

    def within(self, support: Mask | None) -> "Scaler":
        """Of a scaled or standardised one: only some features, with the intercept among them."""
        return self if support is None else replace(self, forward=self.forward[:, support], support=support)

    @property
    def dim(self) -> int:
        return int(self.forward.shape[1])

    @property
    def reward(self) -> Array:
        return (self.logs.reward - self.offset) / self.reward_scale

    @cached_property
    def feature_mean(self) -> Array:
        return np.asarray(self.logs.features.mean(axis=0))

    @property
    def one(self) -> Array:
        """In these coordinates, the weights that give 1 for every row; zeros if there is no intercept."""
        one = np.where(np.arange(self.logs.dim) == self.intercept, np.sign(self.logs.features[0]), 0)
        return one if self.support is None else one[self.support]

    @cached_property
    def typical_arm(self) -> TypicalArm:
        """In these coordinates. Where one arm of each slate is taken, only its difference from the others counts."""
        moment = np.zeros((self.dim, self.dim))
        features = _less_slate_means(self.logs) if self.logs.feedback == CHOICE else self.logs.features
        for rows in row_batches(self.logs):
            X = features[rows] @ self.forward
            moment += X.T @ X / self.logs.n_rows
        return TypicalArm(self.feature_mean @ self.forward, moment, self.one)

    @cached_property
    def sample(self) -> Array:
        """The features of about `SAMPLE_ARMS` rows, in these coordinates, whatever the order of a task's rows."""
        logs = shuffled(self.logs.select(self.logs.some_tasks(10 * SAMPLE_ARMS)), 0)
        return logs.features[:: 1 + logs.n_rows // SAMPLE_ARMS] @ self.forward

    @property
    def original_arm(self) -> TypicalArm:
        """The same in the user's coordinates."""
        back = self.to_scaled(np.eye(self.logs.dim)) * self.reward_scale
        return TypicalArm(self.feature_mean, back.T @ self.typical_arm.moment @ back, self.forward @ self.one)

    def to_scaled(self, weights: Array) -> Array:
        """The user's weights, (d,) or (d, k), in these coordinates."""
        scale = self.feature_scale
        return np.linalg.lstsq(self.forward * scale[:, None], (weights.T * scale).T)[0] / self.reward_scale

    def spectrum(self, variances: Array) -> tuple[float, ...]:
        """The reward variance that each direction explains, largest first, in the user's units."""
        return tuple((np.sort(variances)[::-1][: self.logs.dim] * self.reward_scale**2).tolist())

    def to_original(self, component: Component) -> Component:
        """A component in these coordinates, in the user's."""
        back = self.reward_scale * self.forward
        mean = back @ component.mean
        if self.intercept is not None:
            mean[self.intercept] += self.offset / self.logs.features[0, self.intercept]
        noise = self.reward_scale * max(component.noise, MIN_NOISE)
        effect = None if component.profile_effect is None else back @ component.profile_effect
        return replace(component, mean=mean, factor=back @ component.factor, noise=noise, profile_effect=effect)

    @property
    def about(self) -> dict[str, Any]:
        """What a prior keeps of the logs."""
        about = {"schema": self.logs.schema, "seen": Seen.of(self.logs)}
        return about | {"feature_scale": self.feature_scale, "feature_mean": self.feature_mean}

    def prior(
        self, factor: Array, noise: float, *, mean: Array | None = None, rank: int | None = None, **diagnostics: Any
    ) -> Prior:
        """A plain prior in the user's units. A `rank` that collinear features cannot fill is padded with zeros."""
        factor = np.pad(factor, [(0, 0), (0, max((rank or 0) - factor.shape[1], 0))])
        component = self.to_original(Component(np.zeros(self.dim) if mean is None else mean, factor, noise))
        return Prior(
            component.mean, component.factor, component.noise, rank=rank, diagnostics=diagnostics, **self.about
        )
