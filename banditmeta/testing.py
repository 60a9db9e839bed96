"""Conformance checks for plug-in authors. Every built-in part passes them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from numbers import Real
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.optional import copied, declared, shortcut
from banditmeta.data.logs import TaskLogs
from banditmeta.data.slates import EACH
from banditmeta.environments import Environment
from banditmeta.environments.lists import Lists
from banditmeta.learners import Learner
from banditmeta.learners.interface import fit_any
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, Policy, Setting, SharingPolicy
from banditmeta.policies.interface import PolicyExtras
from banditmeta.simulation.counters import counters_of
from banditmeta.simulation.learning import first_prior
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.looped import Looped
from banditmeta.simulation.measures import TAKEN
from banditmeta.simulation.methods import check_part
from banditmeta.simulation.outcomes import PartError, blaming
from banditmeta.simulation.populations import Population, Separate
from banditmeta.simulation.protocols import PROTOCOLS, USUAL_PROTOCOL
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.rounds import Feedback, Offer, frozen
from banditmeta.simulation.seeds import Seeds
from banditmeta.simulation.sharing import Sharing, shares

__all__ = ["ConformanceError", "check_environment", "check_learner", "check_policy"]

#: How many arms each round of `check_policy` offers.
_ARMS = [5, 1, 2, 9, 5, 5] * 5
_TASKS = 3
#: A warm start may find another optimum, but not one whose tasks differ so many times more, or less.
_MOST_RATIO = 10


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
    """Raise `ConformanceError` unless the policy chooses valid arms, copes with any prior and any number of arms,
    changes nothing that it is given, keeps no state between starts, and takes all its randomness from
    `rng`. Its `start_batch`, `counters` and `independent_groups` must be what they claim.

    A population is tried under every protocol. What `plays_ball` is also tried on a `Ball`. Given a `prior`, or any
    other object for arms of `dim` features, the policy is tried on that alone. One whose `feedbacks` lack "each" plays
    lists of two.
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
    extras = declared(PolicyExtras, policy)
    protocols = [name for name in PROTOCOLS if name not in extras.refuses] if shares(policy) else [USUAL_PROTOCOL]
    balls = [False] * bool(extras.plays_arms) + [True] * bool(extras.plays_ball)
    priors = usual if prior is None else {"the given prior": prior}
    for (situation, given), protocol, ball in product(priors.items(), protocols, balls):
        if ball and isinstance(given, Prior) and given.model.random_effects:
            continue
        trial = _Trial(policy, given, _setting(dim, protocol, ball))
        if EACH not in extras.feedbacks:
            trial = trial._replace(setting=replace(trial.setting, slots=2, feedback=extras.feedbacks[0]))
        with _trying(policy, f"with {situation}" + f", under {protocol}" * shares(policy) + ", on a Ball" * ball):
            _check_population(trial) if shares(policy) else _check_agents(trial)


def _setting(dim: int, protocol: str, ball: bool) -> Setting:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, dim))
    logs = TaskLogs(np.arange(200) // 20, X, X[:, 0] + rng.standard_normal(200))
    past = logs if PROTOCOLS[protocol].has_past else None
    return Setting(dim, _TASKS, len(_ARMS), past, None, protocol, ball, horizon=len(_ARMS))


class _Trial(NamedTuple):
    policy: Any
    given: Any
    setting: Setting

    def start(self, seed: int) -> Population:
        """Agents get the object itself and no copy, so that a change to it shows."""
        learnt = Learnt(self.given)
        learnt.value, learnt.is_safe = self.given, False
        kind = Sharing if shares(self.policy) else Separate
        return kind(self.policy, learnt, self.setting, np.random.default_rng(seed))

    def repeated(self) -> Array:
        """What each task played, (tasks, rounds, d), once that has come out alike twice."""
        before = _numbers_in(self.given, set())
        first = _play(self.start(1), 0)
        is_unchanged = np.array_equal(before, _numbers_in(self.given, set()), equal_nan=True)
        _require(is_unchanged, "it changed the object that it started from: copy what an agent will change")
        again = self.start(1)
        _play(self.start(2), 1)
        fault = "one seed gave two courses of play: draw only from `rng`, and keep state in the agent"
        _require(np.array_equal(first, _play(again, 0)), fault)
        return first


def _check_agents(trial: _Trial) -> None:
    trial = trial._replace(given=Learnt(trial.given).for_an_agent())
    one_by_one = trial._replace(policy=SimpleNamespace(start=trial.policy.start))
    alone = one_by_one.repeated()
    if shortcut(trial.policy, "start_batch", "start"):
        batched = trial.repeated()
        is_certain = all(np.array_equal(alone, _play(one_by_one.start(seed), 0)) for seed in range(2, 6))
        _require(not is_certain or np.allclose(alone, batched, atol=1e-4), "`start_batch` plays otherwise than `start`")


def _check_population(trial: _Trial) -> None:
    trial = trial._replace(given=Learnt(trial.given).for_an_agent())
    usual = trial.repeated()
    population = trial.start(1)
    assert isinstance(population, Sharing)
    if groups := population.own_groups:
        first, *others = groups[0]
        others += [task for group in groups[1:] for task in group] * population.protocol.has_past
        fault = "a task learnt from another, though `independent_groups` says that they share nothing"
        _require(np.array_equal(usual[others], _play(population, 0, unlike=first)[others]), fault)


def _play(population: Population, seed: int, unlike: int | None = None) -> Array:
    """The features that each task plays. The one that is `unlike` has other rewards than usual."""
    rng = np.random.default_rng(seed)
    setting, dim = population.setting, population.setting.dim
    weights = rng.standard_normal((_TASKS, dim)) * np.where(np.arange(_TASKS) == unlike, -5, 1)[:, None]
    played = np.empty((_TASKS, len(_ARMS), setting.slots * dim))
    for group in population.groups() or [tuple(range(_TASKS))]:
        tasks, rows = frozen(np.array(group)), np.arange(len(group))
        for number, n_arms in enumerate(np.maximum(_ARMS, setting.slots)):
            arms = frozen(rng.standard_normal((len(tasks), n_arms, dim)))
            available = (
                frozen(np.arange(n_arms) >= rng.integers(n_arms + 1 - setting.slots, size=(len(tasks), 1)))
                if n_arms == 9
                else None
            )
            items = frozen(np.tile(rng.permutation(20)[:n_arms], (len(tasks), 1)))
            offer = Offer(Ball(dim)) if setting.ball else Offer(arms, available, items)
            action = population.choose(tasks, offer)
            listed = (rows[:, None] if setting.slots > 1 else rows), action
            features = frozen(action if setting.ball else arms[listed])
            played[tasks, number] = features.reshape(len(tasks), -1)
            rewards = np.einsum("m...d,md->m...", features, weights[tasks])
            if setting.slots > 1:
                rewards = Lists(setting.slots, setting.feedback).answers(
                    1.0 * (rewards > 0), rewards, rng.random(len(tasks))
                )
            ids = None if offer.items is None else frozen(offer.items[listed])
            population.update(tasks, Feedback(features, frozen(rewards), ids))
        _check_counters(*_parts_of(population))
        population.finish(tasks)
    return played


def _parts_of(population: Any) -> list[object]:
    if isinstance(population, Sharing):
        return [population.playing]
    return population.agent.agents if isinstance(population.agent, Looped) else [population.agent]


def _check_counters(*parts: object) -> None:
    for part in parts:
        counters = getattr(part, "counters", None)
        is_mapping = counters is None or (isinstance(counters, Mapping) and counters_of(part) is counters)
        _require(is_mapping, "`counters` must map names, which are text, to running totals; it would be ignored")
        for name in TAKEN.intersection(counters or ()):
            raise ValueError(f"the results have a column {name!r} already; give that counter another name")


def check_learner(learner: Learner, *, dim: int = 8) -> None:
    """Raise `ConformanceError` unless the learner returns a `Prior` of the right size or another object, the same on
    every call, also for uneven tasks and degenerate columns. Its `refit` must be like its `fit`, and so must the type
    of its `first_prior`.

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
            _check_shortcuts(learner, logs, first)


def _check_shortcuts(learner: Learner, logs: TaskLogs, fitted: Any) -> None:
    before = first_prior(learner, logs.dim)
    fault = f"first_prior returns a {type(before).__name__}, and fit a {type(fitted).__name__}"
    _require(before is None or isinstance(before, Prior) == isinstance(fitted, Prior), fault)
    warm = fit_any(copied(learner), logs, fitted)
    _require(type(warm) is type(fitted), f"refit returns a {type(warm).__name__}, and fit a {type(fitted).__name__}")
    if isinstance(fitted, Prior):
        low, high = sorted(float(np.sum((logs.features @ prior.factor) ** 2)) for prior in (fitted, warm))
        _require(high <= _MOST_RATIO * low, "`refit` gives quite another prior than `fit`: change both, or only `fit`")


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
        offer = episode.offer()
        first = offer.first(len(tasks))
        if offer.is_ball:
            last = -first
        else:
            offered = offer.mask()
            last = offered.cumsum(axis=1).argmax(axis=1)
            seen.append((offer.arms * offered[..., None]).sum(axis=1))
        if rival:
            episode.step(last)
        feedback, score = episode.step(first)
        regrets = score.regrets
        _require(regrets.min() >= -1e-9, f"a regret is negative: {regrets.min():.3g}")
        seen += [feedback.rewards, regrets]
    _check_counters(episode.episode)
    return seen
