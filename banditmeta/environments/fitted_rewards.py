"""Real users with known expected rewards, so that regret can flatten as a method learns.

Each held-out task gets a true w: the ridge fit to all of its rows, about the fit to the rows of all held-out tasks. No
low rank is imposed. An arm x pays xᵀw plus one of the task's own residuals, drawn at random. Rewards of 0 and 1 are
drawn with the chance xᵀw instead. The fit shares no code with any learner, and no learner sees these rows.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator, check_size
from banditmeta.data.features import as_arms, compose
from banditmeta.data.items import Ids
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.arrivals import first_times
from banditmeta.environments.shuffles import Shuffles
from banditmeta.environments.streams import Streams
from banditmeta.model.prior import Prior
from banditmeta.model.recoding import in_terms_of

#: The ridge penalties that are tried, on standardised features.
PENALTIES = np.logspace(-2, 4, 19)


class Truth(NamedTuple):
    """Each task's `weights` (T, d), and each row's residual (n,). A task's residuals have a mean of zero."""

    weights: Array
    residuals: Array


def fit_truth(logs: TaskLogs) -> Truth:
    """Where a feature is constant, each task has a level of its own, which is not shrunk."""
    X, y = logs.features, logs.reward
    constant = np.flatnonzero((np.ptp(X, axis=0) == 0) & X.any(axis=0))[:1]
    scale = X.std(axis=0) if len(constant) else np.sqrt(np.mean(X**2, axis=0))
    scale = np.where(X.any(axis=0) & ((np.ptp(X, axis=0) > 0) | (not len(constant))), scale, np.inf)
    Z = X / scale
    mean = _ridges([(Z, y)], has_level=bool(len(constant)))[0][0]
    tasks = list(zip(np.split(Z, logs.starts[1:]), np.split(y - Z @ mean, logs.starts[1:]), strict=True))
    deviations, residuals = _ridges(tasks, has_level=bool(len(constant)))
    weights = (mean + deviations) / scale
    levels = np.add.reduceat(y - np.vecdot(X, weights[logs.owners]), logs.starts) / logs.counts
    weights[:, constant] = levels[:, None] / X[0, constant]
    return Truth(weights, residuals)


def _ridges(tasks: Sequence[tuple[Array, Array]], *, has_level: bool) -> tuple[Array, Array]:
    """Each (X, y)'s ridge weights, at the one penalty with the least leave-one-out error; and all residuals.

    With X = U·diag(s)·Vᵀ, row i has the leverage h = Σ_k U_ik²·s_k²/(s_k² + penalty). Its residual e is e/(1 − h) when
    it is left out, and e/√(1 − h) has the noise's variance.
    """
    errors = np.zeros(len(PENALTIES))
    fits = []
    for X, y in tasks:
        X, y = X - has_level * X.mean(axis=0), y - has_level * y.mean()
        U, s, Vt = np.linalg.svd(X, full_matrices=False)
        kept = s[:, None] ** 2 / (s[:, None] ** 2 + PENALTIES)
        free = np.maximum(1 - U**2 @ kept - has_level / len(y), np.finfo(float).eps)
        residuals = y[:, None] - U @ (kept * (y @ U)[:, None])
        errors += np.sum((residuals / free) ** 2, axis=0)
        fits.append((Vt.T @ ((s * (y @ U))[:, None] / (s[:, None] ** 2 + PENALTIES)), residuals / np.sqrt(free)))
    best = errors.argmin()
    centred = [residuals[:, best] - residuals[:, best].mean() for _, residuals in fits]
    return np.array([weights[:, best] for weights, _ in fits]), np.concatenate(centred)


class FittedArms:
    """What the tasks of some `logs` can be offered: with item ids any item, and otherwise any of their own rows.

    All arms of a round share the context of one of the task's rows. Beside an item, so do a row's other columns.
    """

    def __init__(self, logs: TaskLogs) -> None:
        self.logs = logs
        self.starts = logs.starts
        table = logs.schema.items if logs.schema else None
        self.items = table.positions(logs.items.ids) if table and logs.items else None
        self.counts = logs.counts if self.items is None else np.full(logs.n_tasks, len(self.items))

    def features(self, tasks: Indices, candidates: Indices, moments: Indices) -> Array:
        """Of each task's `candidates` (m, K), at its row among the `moments` (m,)."""
        X, schema = self.logs.features, self.logs.schema
        rows = (self.starts[tasks, None] + candidates).ravel()
        if schema is None or (self.items is None and not schema.crossing):
            return np.asarray(X[rows]).reshape(*candidates.shape, -1)
        columns = X[np.repeat(moments, candidates.shape[1]), : schema.item_features.start]
        if self.items is not None:
            return as_arms(schema, columns, self.items[candidates.ravel()]).reshape(*candidates.shape, -1)
        assert schema.crossing is not None
        is_context = np.isin(np.arange(columns.shape[1]), schema.crossing.context)
        columns = np.where(is_context, columns, X[rows, : columns.shape[1]])
        return compose(schema, columns, None).reshape(*candidates.shape, -1)


class FittedWorld:
    """One split of the tasks. The truth is fitted to all `held_out` tasks, and the `players` among them play."""

    true_prior = None
    ordered = False

    def __init__(
        self, logs: TaskLogs, held_out: TaskLogs, players: TaskLogs, arms: int | None, rounds: int, notes: list[str]
    ) -> None:
        self.logs = logs
        self.held_out = held_out
        self.players = Ids("task", held_out.task_ids).positions(players.task_ids)
        self.rounds = rounds
        self.notes = notes
        self.schema = logs.schema
        self.truth = fit_truth(held_out)
        self.is_binary = bool(np.isin(held_out.reward, (0, 1)).all() and np.isin(logs.reward, (0, 1)).all())
        #: The arms in the features of the truth, and in those that the methods see.
        self.true_arms = self.seen_arms = FittedArms(held_out)
        most = int(self.true_arms.counts[self.players].max())
        self.arms = min(arms or most, most)
        check_size([("new_tasks", players.n_tasks), ("arms", self.arms), ("features", held_out.dim)])

    def in_terms_of(self, prior: Prior) -> tuple[Prior, Self]:
        prior, held_out = in_terms_of(prior, self.held_out)
        world = copy(self)
        world.logs = in_terms_of(prior, self.logs)[1]
        world.schema = world.logs.schema
        world.seen_arms = FittedArms(held_out)
        return prior, world

    def episode(self, rng: Seed) -> "FittedEpisode":
        rng = as_generator(rng)
        tasks = rng.permutation(self.players)
        return FittedEpisode(self, tasks, Streams(int(rng.integers(2**63)), tasks))


class FittedEpisode:
    shared_offers = True

    def __init__(self, world: FittedWorld, tasks: Indices, streams: Streams) -> None:
        self.world = world
        self.tasks = tasks
        self.streams = streams
        self.list_streams = streams.other()
        self.shuffles = Shuffles(world.true_arms.counts[tasks], streams)
        self.weights = world.truth.weights[tasks]
        self.task_ids = world.held_out.task_ids[tasks]
        profiles = world.seen_arms.logs.profiles
        self.profiles = None if profiles is None else profiles[tasks]

    @property
    def true_weights(self) -> Array | None:
        is_comparable = self.world.seen_arms is self.world.true_arms and not self.world.is_binary
        return self.weights if is_comparable else None

    @property
    def times(self) -> Array | None:
        return first_times(self.world.held_out, self.tasks, self.world.rounds)

    def subset(self, tasks: Indices) -> "FittedEpisode":
        return FittedEpisode(self.world, self.tasks[tasks], self.streams.subset(tasks))

    def offer(self) -> tuple[Array, Mask | None]:
        world, tasks = self.world, self.tasks
        self.candidates = self.shuffles.first(world.arms) - self.shuffles.starts[:, None]
        uniforms = self.streams.draw("random", 2).T
        arms = world.true_arms.features(tasks, self.candidates, moments := self._rows(uniforms[0, :, None])[:, 0])
        self.expected_rewards = np.matvec(arms, self.weights)
        self.expected_rewards = self.expected_rewards.clip(0, 1) if world.is_binary else self.expected_rewards
        self.rewards = self._rewards(uniforms[1, :, None])
        self.list_rewards: Array | None = None
        if world.seen_arms is not world.true_arms:
            arms = world.seen_arms.features(tasks, self.candidates, moments)
        if world.held_out.items is not None:
            self.offered_items = world.held_out.items.ids[self.candidates]
        available = np.arange(world.arms) < self.shuffles.counts[:, None]
        return arms, None if available.all() else available

    def step(self, choices: Indices) -> tuple[Array, Array]:
        chosen = np.arange(len(choices)), choices
        return self.rewards[chosen], self.expected_rewards.max(axis=1) - self.expected_rewards[chosen]

    def step_list(self, lists: Indices) -> tuple[Array, Array]:
        if self.list_rewards is None:  # Each arm has a noise of its own.
            self.list_rewards = self._rewards(self.list_streams.draw("random", self.expected_rewards.shape[1]))
        return np.take_along_axis(self.list_rewards, lists, axis=1), self.expected_rewards

    def _rows(self, uniforms: Array) -> Indices:
        """One of its own task's rows for each of the `uniforms` (m, ·)."""
        starts, counts = self.world.true_arms.starts[self.tasks], self.world.held_out.counts[self.tasks]
        return np.asarray(starts[:, None] + (uniforms * counts[:, None]).astype(int))

    def _rewards(self, uniforms: Array) -> Array:
        if self.world.is_binary:
            return np.asarray(1.0 * (uniforms < self.expected_rewards))
        return np.asarray(self.expected_rewards + self.world.truth.residuals[self._rows(uniforms)])
