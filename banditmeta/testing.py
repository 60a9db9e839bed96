"""Conformance checks for plug-in authors. Every built-in part passes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from numbers import Real
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.optional import declared
from banditmeta.data.logs import TaskLogs
from banditmeta.environments import Environment
from banditmeta.learners import Learner
from banditmeta.learners.interface import fit_any
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, Policy, Setting, SharingPolicy
from banditmeta.policies.interface import PolicyExtras
from banditmeta.simulation.episodes import features_of, first_choices
from banditmeta.simulation.methods import check_part
from banditmeta.simulation.outcomes import PartError, blaming
from banditmeta.simulation.populations import Adapter, Separate, Sharing, shares
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds

__all__ = ["ConformanceError", "check_environment", "check_learner", "check_policy"]

#: How many arms each round of `check_policy` offers.
_ARMS = [5, 1, 2, 9, 5, 5] * 5


class ConformanceError(AssertionError, ValueError):
    """A part broke its contract."""


@contextmanager
def _trying(part: object, situation: str) -> Iterator[None]:
    try:
        with blaming(part):
            yield
    except PartError as error:
        raise ConformanceError(f"{error} [{situation}]") from error.__cause__


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _same(first: list[Array], second: list[Array]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def check_policy(policy: Policy | SharingPolicy, *, dim: int = 6, prior: Any = None) -> None:
    """Raise `ConformanceError` unless the policy chooses valid arms, leaves the arms alone, copes with any prior
    and any number of arms, keeps no state between starts, and takes all its randomness from `rng`.

    A population is tried in step, in turn and after logs. What `plays_ball` is also tried on a `Ball`. Given a `prior`,
    or any other object for arms of `dim` features, the policy is tried on that alone.
    """
    with _trying(policy, "as an argument"):
        check_part("policy", policy, "start", "start_population")
    dim = prior.dim if isinstance(prior, Prior) else dim
    rng = np.random.default_rng(0)
    mean = rng.standard_normal(dim)
    thin = rng.standard_normal((dim, 1))
    usual = {
        "a full-rank prior": Prior(np.zeros(dim), np.eye(dim), 0.5),
        "a singular prior": Prior(mean, thin, 0.5),
        "a prior of rank 0": Prior(mean, np.zeros((dim, 0)), 0.5),
        "a factor with more columns than rows": Prior(mean, np.hstack([thin, 0.1 * np.eye(dim)]), 0.5, rank=1),
    }
    ways = ["concurrent", "lifelong", "transfer"] if shares(policy) else ["one agent a task", "batched if it can be"]
    extras = declared(PolicyExtras, policy)
    balls = [False] * bool(extras.plays_arms) + [True] * bool(extras.plays_ball)
    priors = usual if prior is None else {"the given prior": prior}
    for (situation, given), way, ball in product(priors.items(), ways, balls):
        if way in extras.refuses or (ball and isinstance(given, Prior) and given.model.random_effects):
            continue
        with _trying(policy, f"with {situation}, {way}" + ", on a Ball" * ball):
            first = _play(_start(policy, given, dim, way, ball, 1), 0)
            again = _start(policy, given, dim, way, ball, 1)
            _play(_start(policy, given, dim, way, ball, 2), 1)
            fault = "one seed gave two courses of play: draw only from `rng`, and keep state in the agent"
            _require(_same(first, _play(again, 0)), fault)


def _start(policy: Any, prior: Any, dim: int, way: str, ball: bool, seed: int) -> Adapter:
    rng = np.random.default_rng(seed)
    data = np.random.default_rng(0)
    if not shares(policy):
        policy = SimpleNamespace(start=policy.start) if way == "one agent a task" else policy
        return Separate(policy, prior, Setting(dim, 3, len(_ARMS), ball=ball), rng)
    X = data.standard_normal((200, dim))
    logs = TaskLogs(np.arange(200) // 20, X, X[:, 0] + data.standard_normal(200)) if way == "transfer" else None
    return Sharing(policy, prior, Setting(dim, 3, len(_ARMS), logs, None, way, ball), rng)


def _play(population: Adapter, seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    dim = population.setting.dim
    chosen: list[Array] = []
    for tasks in map(np.array, population.groups() or ()):
        weights = rng.standard_normal((len(tasks), dim))
        for n_arms in _ARMS:
            arms: Array | Ball = rng.standard_normal((len(tasks), n_arms, dim))
            available = np.arange(n_arms) >= rng.integers(n_arms, size=(len(tasks), 1)) if n_arms == 9 else None
            if population.setting.ball:
                arms, available = Ball(dim), None
            chosen.append(features_of(arms, population.choose(tasks, arms, available)))
            population.update(tasks, chosen[-1], np.vecdot(chosen[-1], weights))
        population.finish(tasks)
    return chosen


def check_learner(learner: Learner, *, dim: int = 8) -> None:
    """Raise `ConformanceError` unless the learner returns a `Prior` of the right size or another object, the same on
    every call, also for uneven tasks and degenerate columns.

    `dim` must be at least 4, and at least any set rank.
    """
    with _trying(learner, "as an argument"):
        check_part("learner", learner, "fit")
    rng = np.random.default_rng(0)
    task = np.repeat(np.arange(40), [1, *rng.integers(2, 3 * dim, 39)])
    X = rng.standard_normal((len(task), dim))
    weights = rng.standard_normal((40, 2)) @ rng.standard_normal((2, dim))
    y = np.vecdot(X, weights[task]) + rng.standard_normal(len(task))
    degenerate = np.column_stack([np.ones(len(X)), np.zeros(len(X)), X[:, 3], X[:, 3:]])
    cases = {"uneven tasks": X, "a constant, an all-zero and a duplicated column": degenerate}
    for situation, features in cases.items():
        logs = TaskLogs(task, features, y)
        with _trying(learner, f"on {situation}"):
            first = fit_any(learner, logs, None)
            numbers = _numbers_in(first, set())
            fit_any(learner, logs.select(np.arange(30)), first)
            same = np.array_equal(numbers, _numbers_in(fit_any(learner, logs, None), set()), equal_nan=True)
            _require(same, "two fits of the same logs differ: seed any draws, and keep no state")


def _numbers_in(value: Any, met: set[int]) -> list[float]:
    """Those of a `Prior`'s summary; or of any other object's arrays, containers and attributes."""
    if isinstance(value, Real):
        return [float(value)]
    if isinstance(value, Prior):
        value = [value.mean, value.factor, value.noise]
    elif hasattr(value, "tolist"):
        value = [value.tolist()]
    elif not isinstance(value, list | tuple):
        is_new = id(value) not in met and not isinstance(value, type | ModuleType)
        met.add(id(value))
        value = list((value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()) * is_new
    return [number for part in value for number in _numbers_in(part, met)]


def check_environment(environment: Environment) -> None:
    """Raise `ConformanceError` unless logs, arms, rewards and regrets have the right shapes, regrets are never
    negative, and worlds and episodes depend on their `rng` and on nothing else."""
    with _trying(environment, "playing an episode"):
        check_part("environment", environment, "sample")
        repeat = Repeat(environment, Seeds(0, 0))
        first = _transcript(repeat)
        _require(_same(first, _transcript(repeat)), "two episodes from one seed differ: draw only from `rng`")
        again, other = (_transcript(Repeat(environment, Seeds(0, n))) for n in (0, 1))
        _require(_same(first, again), "two worlds from one seed differ: draw only from `rng`")
        _require(not _same(first, other), "two seeds give the same world, so repeats would all be alike")
        if repeat.extras.shared_offers:
            fault = "shared_offers is set, but `step` changes the episode"
            _require(_same(first, _transcript(repeat, rival=True)), fault)
        if repeat.extras.subset:
            last = _transcript(repeat, repeat.tasks[-1:])[3:]
            same = all(np.allclose(a[-1:], b) for a, b in zip(first[3:], last, strict=True))
            _require(same, "a task meets other draws in a `subset` than among all tasks")


def _transcript(repeat: Repeat, tasks: Indices | None = None, *, rival: bool = False) -> list[Array]:
    """All that a method sees when it takes the first arm; with `rival`, after another method took the last."""
    prior = repeat.true_prior
    tasks = repeat.tasks if tasks is None else tasks
    episode = repeat.episode(tasks)
    nothing = np.zeros(0)
    seen: list[Array] = [repeat.logs.features, repeat.logs.reward] if repeat.has_logs else [nothing, nothing]
    seen.append(nothing if prior is None else prior.factor)
    for _ in range(repeat.rounds):
        arms, available = episode.offer()
        first = first_choices(arms, available, len(tasks))
        if isinstance(arms, Ball):
            last = -first
        else:
            offered = np.ones(arms.shape[:2], dtype=bool) if available is None else available
            last = offered.cumsum(axis=1).argmax(axis=1)
            seen.append((arms * offered[..., None]).sum(axis=1))
        if rival:
            episode.step(last)
        rewards, regrets = episode.step(first)
        _require(regrets.min() >= -1e-9, f"a regret is negative: {regrets.min():.3g}")
        seen += [rewards.copy(), regrets.copy()]
    return seen
