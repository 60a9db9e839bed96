"""One draw of a `Gaussian` environment: its tasks, their arms and their rewards."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, Seed, as_generator, read_only
from banditmeta._support.linalg import chosen
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.links import SAMPLE_ARMS, Link
from banditmeta.environments.lists import Lists
from banditmeta.environments.past import past_logs
from banditmeta.environments.streams import Streams
from banditmeta.model.likelihoods import Likelihood
from banditmeta.model.prior import Prior
from banditmeta.model.summary import TypicalArm, summarise
from banditmeta.policies import Ball

#: An episode draws rounds ahead until their arms are so many numbers.
NUMBERS_AT_ONCE = 2**14
#: A wild task's weights are so many times the usual size.
WILD = 5


class Tasks:
    """Some tasks' weights (T, d), the `anchors` that they drift about, and their profiles (T, p)."""

    def __init__(self, weights: Array, anchors: Array, profiles: Array) -> None:
        self.weights = weights
        self.anchors = anchors
        self.profiles = profiles

    def __getitem__(self, tasks: Indices) -> "Tasks":
        return Tasks(self.weights[tasks], self.anchors[tasks], self.profiles[tasks])

    def drifted(self, drift: float, fresh: Array) -> "Tasks":
        moved = np.sqrt(1 - drift**2) * (self.weights - self.anchors) + drift * fresh
        return Tasks(self.anchors + moved, self.anchors, self.profiles)


class GaussianWorld:
    """One draw of B, of the mean and of the past tasks."""

    def __init__(self, settings: Any, rng: np.random.Generator, lists: Lists) -> None:
        self.settings = s = settings
        self.lists = lists
        self.likelihood: Likelihood = s.family
        d, r = s.dim, s.rank
        direction = rng.standard_normal(d)
        #: 1 for each feature that matters, and otherwise 0.
        self.matters = np.ones(d) if s.support is None else 1.0 * (rng.permutation(d) < s.support)
        size = self.matters.sum()
        direction *= self.matters
        self.basis = np.zeros((d, r))
        self.basis[self.matters > 0] = np.linalg.qr(rng.standard_normal((int(size), r))).Q
        self.factor = self.basis * s.signal / np.sqrt(max(r, 1))
        self.link = Link(self.basis, s.link) if s.link else None
        if s.task_cov is not None:
            values, vectors = np.linalg.eigh(np.diag(s.task_cov) if np.ndim(s.task_cov) == 1 else s.task_cov)
            self.factor = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-12 * values[-1]][:, ::-1]
        self.spread = np.linalg.norm(self.factor) / np.sqrt(size)
        self.feature_root, self.feature_scale = _feature_root(s)
        # The rarer options draw from a generator of their own, so that setting one moves no other draw.
        options = np.random.default_rng(direction.view(np.uint64))
        mean = s.mean_norm * direction / np.linalg.norm(direction) + s.mean_std * options.standard_normal(d)
        mean *= self.matters
        level = np.eye(1, d)[0] * (s.level or 0)
        self.past_mean = level + mean
        self.mean = level + _turned(mean, s.mean_angle, options.standard_normal(d) * self.matters)
        self.effect = s.profile_norm * options.standard_normal((d, s.profile_dim)) / np.sqrt(size * s.profile_dim or 1)
        self.effect *= self.matters[:, None]
        self.centres = options.standard_normal((s.clusters or 0, self.factor.shape[1])) @ self.factor.T
        self.fixed: Array | None = np.eye(d) if s.arm_law == "independent" else None
        if s.fixed_arms and self.fixed is None:
            self.fixed = self.offer_from(options.standard_normal((s.arms, d)))
        #: A root of the covariance about a task's anchor.
        self.own_root = np.hstack([self.factor * (not s.clusters), self._everywhere(s.tail_std)])
        self.past = self._tasks(np.zeros(s.past_tasks, dtype=int), self.past_mean, 0, rng)
        if wild := round(s.outliers * s.past_tasks):
            typical = np.sqrt(np.mean(np.sum((self.past.weights - level) ** 2, axis=1)) / size)
            at = options.permutation(s.past_tasks)[:wild]
            drawn = level + WILD * typical * options.standard_normal((wild, d)) * self.matters
            self.past.weights[at] = self.past.anchors[at] = drawn
        self.past_weights = self.past.weights
        self._logs_seed = rng.integers(2**63)

    def _everywhere(self, std: float) -> Array:
        """A root of that spread in each feature that matters. It has no columns if there is none."""
        return np.asarray(std * np.eye(len(self.matters))[:, std * self.matters > 0])

    @cached_property
    def true_prior(self) -> Prior:
        """That of the new tasks. Those that leave the subspace count only in the covariance."""
        s, d = self.settings, self.settings.dim
        tail = self._everywhere(np.sqrt(s.tail_std**2 + s.off_subspace * self.spread**2))
        mean = self.mean
        shared = self.factor
        if s.clusters:
            mean = mean + self.centres.mean(axis=0)
            _, sizes, directions = np.linalg.svd(self.centres - self.centres.mean(axis=0), full_matrices=False)
            shared = (directions.T * sizes / np.sqrt(s.clusters))[:, : min(s.clusters - 1, shared.shape[1])]
        shared = np.sqrt(1 - s.off_subspace) * shared
        effect = self.effect if s.profile_dim else None
        prior = Prior(
            mean,
            np.hstack([shared, tail]),
            max(s.noise, 1e-6),
            rank=shared.shape[1] * int(shared.any()),
            feature_scale=self.feature_scale,
            feature_mean=None if s.level is None else np.eye(1, d)[0],
            profile_effect=effect,
            briefing={"facts": {"mean_std": s.mean_std}} if s.mean_std and not (s.mean_norm or s.level) else None,
        )
        components = [Prior(self.mean + c, tail, prior.noise, profile_effect=effect) for c in self.centres]
        model = Prior(
            **vars(prior.model.summary), components=components, likelihood=self.likelihood, drift=s.drift
        ).model
        if not self.likelihood.is_linear:  # The summary is the link's tangent at the usual level.
            one = np.eye(1, d)[0] * (s.level is not None)
            at_level = TypicalArm(one, np.outer(one, one), one)
            model = replace(model, summary=summarise([prior.model.summary], np.ones(1), self.likelihood, at_level))
        if self.link:
            normals = np.random.default_rng(0).standard_normal((1 + SAMPLE_ARMS // s.arms, s.arms, d))
            model = self.link.expanded(model, self.offer_from(normals).reshape(-1, d))
        return prior.with_model(model)

    def eta(self, arms: Array, weights: Array) -> Array:
        """Of arms (m, K, d) under their tasks' weights (m, d)."""
        return np.asarray(np.matvec(self.link.seen(arms) if self.link else arms, weights))

    @cached_property
    def logs(self) -> TaskLogs:
        return past_logs(self, np.random.default_rng(self._logs_seed))

    def episode(self, rng: Seed) -> "GaussianEpisode":
        rng = as_generator(rng)
        tasks = self._tasks(np.arange(self.settings.new_tasks), self.mean, self.settings.off_subspace, rng)
        kind = BallEpisode if self.settings.offers_ball else GaussianEpisode
        return kind(self, tasks, Streams(int(rng.integers(2**63)), np.arange(self.settings.new_tasks)))

    def offer_from(self, normals: Array) -> Array:
        """The arms of a round (..., K, d). A share of their mean makes them correlate, and keeps their variance."""
        rho = self.settings.arm_correlation
        if rho:
            independent = np.sqrt(1 - rho)
            shared = np.sqrt(1 + (normals.shape[-2] - 1) * rho) - independent
            normals = independent * normals + shared * normals.mean(axis=-2, keepdims=True)
        return self.arms_from(normals)

    def arms_from(self, normals: Array) -> Array:
        """Arms (..., d) from standard normal draws of that shape."""
        if self.fixed is not None:
            return np.broadcast_to(self.fixed, normals.shape)
        arms = normals if self.feature_root is None else normals @ self.feature_root.T
        if self.settings.arm_law in ("sphere", "ball"):
            arms /= np.maximum(np.linalg.norm(arms, axis=-1, keepdims=True), 1e-300)
        if self.settings.level is not None:
            arms[..., 0] = 1
        return arms

    def _tasks(self, numbers: Indices, mean: Array, off_subspace: float, rng: np.random.Generator) -> Tasks:
        """Each one's number tells which directions have appeared."""
        s = self.settings
        count = len(numbers)
        (d, r) = self.factor.shape
        appeared = numbers[:, None] >= np.array(s.directions_from or 0)
        inside = appeared * rng.standard_normal((count, r)) @ self.factor.T
        anywhere = self.spread * rng.standard_normal((count, d)) * self.matters
        leaves = rng.random((count, 1)) < off_subspace
        tail = s.tail_std * rng.standard_normal((count, d)) * self.matters
        profiles = rng.standard_normal((count, s.profile_dim))
        anchors = mean + profiles @ self.effect.T
        if s.clusters:
            anchors = anchors + self.centres[rng.integers(s.clusters, size=count)] * ~leaves
            inside = 0 * inside
        return Tasks(anchors + np.where(leaves, anywhere, inside) + tail, anchors, profiles)


class GaussianEpisode:
    """Where its tasks are few, it draws many rounds at once. Those are the draws that they would meet one by one."""

    shared_offers = True

    def __init__(self, world: GaussianWorld, tasks: Tasks, streams: Streams) -> None:
        self.world = world
        self.first = tasks
        self.streams = streams
        self.weights = tasks.weights
        self.n_tasks = len(tasks.weights)
        self.profiles = tasks.profiles if world.settings.profile_dim else None
        self.tasks = tasks
        self.eta: Array = np.zeros((self.n_tasks, 0))
        #: In a list, each arm has a noise of its own.
        self.list_streams = streams.other()
        #: The rounds that are drawn and still to come, the next one last.
        self.drawn: list[tuple[Any, ...]] = []

    @property
    def true_weights(self) -> Array | None:
        return None if self.world.link else self.weights

    @property
    def expected_rewards(self) -> Array | None:
        return None if self.world.settings.offers_ball else self.world.likelihood.mean(self.eta)

    def subset(self, tasks: Indices) -> "GaussianEpisode":
        return type(self)(self.world, self.first[tasks], self.streams.subset(tasks))

    def offer(self) -> tuple[Any, None]:
        if not self.drawn:
            self._draw_rounds()
        (arms, self.eta, self.regrets), self.normals = self.drawn.pop()
        self.list_normals: Array | None = None
        return arms, None

    def step(self, choices: Any) -> tuple[Array, Array]:
        rewards = self.world.likelihood.draw(chosen(self.eta, choices), self.normals, self.world.settings.noise)
        return rewards, chosen(self.regrets, choices)

    def step_list(self, lists: Indices) -> tuple[Array, Array, Array]:
        if self.list_normals is None:
            self.list_normals = self.list_streams.draw("standard_normal", self.eta.shape[1])
        likelihood, listed = self.world.likelihood, (np.arange(self.n_tasks)[:, None], lists)
        rewards = likelihood.draw(self.eta[listed], self.list_normals[listed], self.world.settings.noise)
        return rewards, likelihood.mean(self.eta), self.eta

    def _draw_rounds(self) -> None:
        world, s = self.world, self.world.settings
        count = 1 if s.drift else max(min(NUMBERS_AT_ONCE // (self.n_tasks * s.arms * s.dim), s.rounds), 1)
        draws = self._normals(count, s.arms * s.dim)
        normals = draws[..., 1:].reshape(count, self.n_tasks, s.arms, s.dim)
        is_fixed = world.fixed is not None
        arms = read_only(world.offer_from(normals[:1] if is_fixed else np.ascontiguousarray(normals)))
        eta = world.eta(arms, self.weights)
        expected = world.likelihood.mean(eta)
        offers = list(zip(arms, eta, expected.max(axis=2, keepdims=True) - expected, strict=True))
        self.drawn = list(zip(offers * (count if is_fixed else 1), draws[..., 0], strict=True))[::-1]

    def _normals(self, rounds: int, count: int) -> Array:
        """For so many rounds, each task's noise and `count` more numbers, (rounds, M, 1 + count). Then tasks drift."""
        drift, root = self.world.settings.drift, self.world.own_root
        draws = self.streams.draw("standard_normal", rounds * (1 + count))
        self.weights = self.tasks.weights
        if drift:
            self.tasks = self.tasks.drifted(drift, self.streams.draw("standard_normal", root.shape[1]) @ root.T)
        return draws.reshape(self.n_tasks, rounds, 1 + count).swapaxes(0, 1)


class BallEpisode(GaussianEpisode):
    shared_offers = True
    subset = GaussianEpisode.subset

    def offer(self) -> tuple[Ball, None]:
        self.normals = self._normals(1, 0)[0, :, 0]
        return Ball(self.world.settings.dim), None

    def step(self, choices: Array) -> tuple[Array, Array]:
        likelihood = self.world.likelihood
        eta = np.vecdot(choices, self.weights)
        regrets = likelihood.mean(np.linalg.norm(self.weights, axis=1)) - likelihood.mean(eta)
        return likelihood.draw(eta, self.normals, self.world.settings.noise), regrets.clip(0)


def _turned(mean: Array, degrees: float, other: Array) -> Array:
    """`mean`, turned toward `other`."""
    if not degrees or not mean.any() or np.count_nonzero(other) == 1:
        return -mean if degrees > 90 else mean
    other = other - mean * (mean @ other) / (mean @ mean)
    angle = np.radians(degrees)
    return np.asarray(np.cos(angle) * mean + np.sin(angle) * other * np.linalg.norm(mean) / np.linalg.norm(other))


def _feature_root(settings: Any) -> tuple[Array | None, Array]:
    """A square root of the arms' covariance, or None for the identity; and each feature's scale."""
    root = None
    scale = np.ones(settings.dim)
    if settings.feature_cov is not None or settings.correlation:
        given = scale if settings.feature_cov is None else np.array(settings.feature_cov)
        std = np.sqrt(given if given.ndim == 1 else np.diag(given))
        scale = np.where(std > 0, std, 1)
        lag = np.arange(settings.dim)
        unit = (
            float(settings.correlation) ** abs(lag - lag[:, None])
            if given.ndim == 1
            else given / scale / scale[:, None]
        )
        values, vectors = np.linalg.eigh(unit)
        root = std[:, None] * (vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)
    scale = scale if settings.arm_law == "normal" else scale / np.linalg.norm(scale)
    return root, scale if settings.level is None else np.append(1, scale[1:])
