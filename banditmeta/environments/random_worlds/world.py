"""One draw of a random world: its past tasks' logs, and its new tasks."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from banditmeta._support.checks import Array, DataWarning, Indices, Seed, as_generator
from banditmeta.data.features import features_of
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.random_worlds.offers import ArmSource, Offer
from banditmeta.environments.random_worlds.rewards import REWARDS
from banditmeta.environments.random_worlds.tasks import Tastes
from banditmeta.environments.streams import Streams
from banditmeta.environments.synthetic import WILD
from banditmeta.learners.features import learn_features
from banditmeta.learners.settings import Settings

#: The past tasks, and a typical one's rows.
LOGS = {"a dozen tasks": (12, 60), "a hundred tasks": (100, 40), "many short tasks": (1000, 5)}
#: The standard deviation of an arm's score xᵀw. The noise has about 1.
SIGNALS = {"weak": 0.6, "strong": 1.5}
#: What a drifting task keeps of its own taste in a round: half is gone after 70.
KEPT = 0.99
#: An adaptive logging policy picks at random this often.
EXPLORING = 0.2
#: Over the logs: the deviation of a drifting item's change of score, and the rise of all scores as traffic moves.
WANDER, RISE = 1.0, 1.5


def shaped(latent: Array, shape: str) -> Array:
    """What the weights multiply, from true features (..., d). Each keeps a mean of about 0 and a size of about 1."""
    if shape == "straight":
        return latent
    seen = latent.copy()
    if shape == "curved":
        seen[..., 0::4] = 1.7 * (np.abs(latent[..., 0::4]) - 0.8)
        seen[..., 2::4] = 1.4 * np.cos(2.5 * latent[..., 2::4] + 1)
    else:
        seen[..., :-1:2] *= latent[..., 1::2]
    return seen


class Round:
    """One round of m tasks with `weights` (m, d), from each one's `SurveyWorld.draws` standard normal numbers.

    `levels` add to each item's score.
    """

    def __init__(self, world: "SurveyWorld", weights: Array, normals: Array, levels: Array) -> None:
        self.law = world.law
        self.luck = ndtr(normals[:, :2].T)
        self.offer = world.offers.offer(normals[:, 2:])
        self.scores = world.signal * np.matvec(shaped(self.offer.latent, world.axes.shape), weights)
        self.scores += 0 if self.offer.items is None else levels[self.offer.items]
        self.traits = self.offer.latent @ world.trait

    def paid(self, choices: Indices) -> Array:
        chosen = np.arange(len(choices)), choices
        return self.law.paid(self.scores[chosen], self.traits[chosen], *self.luck)


class SurveyWorld:
    """`axes` is a `RandomWorld` with a value on every axis."""

    true_prior = None

    def __init__(self, axes: Any, rng: np.random.Generator) -> None:
        d = axes.dim - 1
        self.axes = axes
        self.rounds = axes.rounds
        self.law = REWARDS[axes.rewards]
        self.signal = SIGNALS[axes.signal]
        self.offers = ArmSource(axes.offer, axes.features, axes.arms, d, rng)
        self.tastes = Tastes(axes.tasks, axes.mean == "shared", d, rng)
        self.trait = rng.standard_normal(d) / np.sqrt(d)
        self.draws = 2 + self.offers.draws
        self._logs_seed, self._play_seed = rng.integers(2**63, size=2).tolist()
        #: The items' levels at evenly spaced times, from the first past row to the last. New tasks meet the last.
        self.levels = np.zeros((33, len(self.offers.catalogue)))
        if axes.time == "drifting items":
            self.levels = WANDER * rng.standard_normal(self.levels.shape).cumsum(axis=0) / np.sqrt(len(self.levels))
        elif axes.time == "moving traffic":
            self.levels += RISE * np.linspace(-1, 0, len(self.levels))[:, None]

    def drifted(self, weights: Array, anchors: Array, normals: Array) -> Array:
        return np.asarray(anchors + KEPT * (weights - anchors) + np.sqrt(1 - KEPT**2) * normals @ self.tastes.root.T)

    @cached_property
    def logs(self) -> TaskLogs:
        task, latent, item, reward = self._past_rows(np.random.default_rng(self._logs_seed))
        if self.axes.offer != "item ids":
            return TaskLogs(task, self.offers.columns(latent), reward)
        frame = pd.DataFrame({"task": task, "item": item, "reward": reward, "time": np.arange(len(task))})
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # These columns are ours.
            return learn_features(
                TaskLogs.from_frame(frame, task="task", reward="reward", item="item", time="time"), Settings()
            )

    def _past_rows(self, rng: np.random.Generator) -> tuple[Indices, Array, Indices, Array]:
        """Each row's task, true features, item and reward, in order of time.

        The adaptive policy follows each task's sum of features times surprises, Σ (y − ȳ)·x.
        """
        n_tasks, typical = LOGS[self.axes.logs]
        lengths = np.full(n_tasks, typical)
        if self.axes.lengths == "uneven":
            lengths = np.ceil(typical * np.exp(rng.standard_normal(n_tasks).clip(max=2.5) - 0.5)).astype(int)
        weights, anchors = self.tastes.draw(n_tasks, rng)
        if self.axes.change == "wild past tasks":
            weights[::10] = WILD * rng.standard_normal(weights[::10].shape) / np.sqrt(weights.shape[1])
        liking = np.zeros_like(weights)
        rows = []
        for t in range(lengths.max()):
            tasks = np.flatnonzero(lengths > t)
            elapsed = np.minimum(lengths, t).sum() / np.minimum(lengths, lengths.max() - 1).sum()
            levels = self.levels[round(elapsed * (len(self.levels) - 1))]
            now = Round(self, weights[tasks], rng.standard_normal((len(tasks), self.draws)), levels)
            choices = rng.integers(self.axes.arms, size=len(tasks))
            if self.axes.logging == "adaptive" and t:
                liked = np.matvec(now.offer.latent, liking[tasks]).argmax(axis=1)
                explores = (rng.random(len(tasks)) < EXPLORING) | ~liking[tasks].any(axis=1)
                choices = np.where(explores, choices, liked)
            if self.axes.logging == "narrow":
                favoured = np.argsort(now.offer.latent @ self.trait, axis=1)
                choices = favoured[np.arange(len(tasks)), choices // 2]
            if self.axes.time == "moving traffic" and now.offer.items is not None:
                is_favoured = now.offer.items % 2 == (rng.random((len(tasks), 1)) < elapsed)
                others = (is_favoured + rng.random(is_favoured.shape)).argmax(axis=1)
                choices = np.where(is_favoured[np.arange(len(tasks)), choices], choices, others)
            chosen = np.arange(len(tasks)), choices
            latent = now.offer.latent[chosen]
            reward = now.paid(choices)
            rows.append((tasks, latent, choices if now.offer.items is None else now.offer.items[chosen], reward))
            usual = rows[0][3].mean()
            liking[tasks] += (reward - usual)[:, None] * latent
            if self.axes.change == "drift":
                weights = self.drifted(weights, anchors, rng.standard_normal((n_tasks, self.tastes.root.shape[1])))
        task, latent, item, reward = map(np.concatenate, zip(*rows, strict=True))
        return task, latent, item, reward

    @cached_property
    def _item_features(self) -> Array:
        """Of every item, as the past logs taught them. One that they lack is an average new item."""
        schema = self.logs.schema
        assert schema is not None and schema.items is not None
        at = schema.items.positions(np.arange(len(self.offers.catalogue)))
        return features_of(schema, np.ones((len(at), 1)), at)

    def seen(self, offer: Offer) -> Array:
        """The features that a method gets, (m, K, dim)."""
        return self._item_features[offer.items] if self.axes.offer == "item ids" else self.offers.columns(offer.latent)

    def episode(self, rng: Seed) -> "SurveyEpisode":
        rng = np.random.default_rng([self._play_seed, int(as_generator(rng).integers(2**63))])
        # Short runs have more tasks, so that every world's regret is about as sure.
        n_tasks = int(np.clip(1400 / np.sqrt(self.rounds), 20, 300))
        weights, anchors = self.tastes.draw(n_tasks, rng)
        if self.axes.change == "strangers":
            weights[::4] = anchors[::4] = rng.standard_normal(weights[::4].shape) / np.sqrt(weights.shape[1])
        return SurveyEpisode(self, weights, anchors, Streams(int(rng.integers(2**63)), np.arange(n_tasks)))


class SurveyEpisode:
    shared_offers = True

    def __init__(self, world: SurveyWorld, weights: Array, anchors: Array, streams: Streams) -> None:
        self.world = world
        self.first = self.weights = weights
        self.anchors = anchors
        self.streams = streams

    def subset(self, tasks: Indices) -> "SurveyEpisode":
        return SurveyEpisode(self.world, self.first[tasks], self.anchors[tasks], self.streams.subset(tasks))

    def offer(self) -> tuple[Array, None]:
        world = self.world
        self.now = Round(world, self.weights, self.streams.draw("standard_normal", world.draws), world.levels[-1])
        self.expected_rewards = world.law.expected(self.now.scores, self.now.traits)
        if world.axes.change == "drift":
            normals = self.streams.draw("standard_normal", world.tastes.root.shape[1])
            self.weights = world.drifted(self.weights, self.anchors, normals)
        self.offered_items = self.now.offer.items if world.axes.offer == "item ids" else None
        return world.seen(self.now.offer), None

    def step(self, choices: Indices) -> tuple[Array, Array]:
        return self.now.paid(choices), self.expected_rewards.max(axis=1) - self.expected_rewards[
            np.arange(len(choices)), choices
        ]
