"""Conformance checks for plug-in authors. Every built-in part passes them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from banditmeta._checks import Array
from banditmeta.environments import Environment
from banditmeta.learners import Learner
from banditmeta.learners.interface import refit
from banditmeta.logs import TaskLogs
from banditmeta.policies import Policy
from banditmeta.prior import Prior
from banditmeta.simulation.arena import Arena
from banditmeta.simulation.methods import check_part
from banditmeta.simulation.runs import failure
from banditmeta.simulation.seeds import Seeds
from banditmeta.simulation.teams import Looped, Team, start_team

__all__ = ["ConformanceError", "check_environment", "check_learner", "check_policy"]


class ConformanceError(AssertionError, ValueError):
    """A part broke its contract."""


@contextmanager
def _trying(part: object, situation: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ConformanceError(f"{failure(part, error).message} [{situation}]") from error


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _same(first: list[Array], second: list[Array]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def check_policy(policy: Policy, *, dim: int = 6) -> None:
    """Raise `ConformanceError` unless the policy's agents choose valid arms, leave the arms alone, cope with any
    prior and any number of arms, share no state, and take all their randomness from `rng`."""
    with _trying(policy, "as an argument"):
        check_part("policy", policy, "start")
    rng = np.random.default_rng(0)
    mean, thin = rng.standard_normal(dim), rng.standard_normal((dim, 1))
    priors = {
        "a full-rank prior": Prior(np.zeros(dim), np.eye(dim), 0.5),
        "a singular prior": Prior(mean, thin, 0.5),
        "a prior of rank 0": Prior(mean, np.zeros((dim, 0)), 0.5),
        "a factor with more columns than rows": Prior(mean, np.hstack([thin, 0.1 * np.eye(dim)]), 0.5, rank=1),
    }
    for situation, prior in priors.items():
        for start in (Looped, start_team):
            with _trying(policy, f"with {situation}"):
                first = _play(start(policy, prior, 3, np.random.default_rng(1)), dim, 0)
                team = start(policy, prior, 3, np.random.default_rng(1))
                _play(start(policy, prior, 3, np.random.default_rng(2)), dim, 1)
                fault = "one seed gave two courses of play: draw only from `rng`, and keep state in the agent"
                _require(_same(first, _play(team, dim, 0)), fault)


def _play(team: Team, dim: int, seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((3, dim))
    choices: list[Array] = []
    for n_arms in [5, 1, 2, 9, 5, 5] * 5:
        arms = rng.standard_normal((3, n_arms, dim))
        available = np.arange(n_arms) >= rng.integers(n_arms, size=(3, 1)) if n_arms == 9 else None
        chosen = team.choose(arms, available)
        features = arms[np.arange(3), chosen]
        team.update(features, np.vecdot(features, weights))
        choices.append(features)
    return choices


def check_learner(learner: Learner, *, dim: int = 8) -> None:
    """Raise `ConformanceError` unless the learner returns a `Prior` of the right size, the same one on every
    call, also for uneven tasks and degenerate columns. `dim` must be at least 4, and at least any set rank."""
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
            first = refit(learner, logs, None)
            refit(learner, logs.select(np.arange(30)), first)
            again = refit(learner, logs, None)
            same = _same([first.mean, first.factor], [again.mean, again.factor]) and first.noise == again.noise
            _require(same, "two fits of the same logs differ: seed any draws, and keep no state")


def check_environment(environment: Environment) -> None:
    """Raise `ConformanceError` unless logs, arms, rewards and regrets have the right shapes, regrets are never
    negative, and worlds and episodes depend on their `rng` and on nothing else."""
    with _trying(environment, "playing an episode"):
        check_part("environment", environment, "sample")
        arena = Arena(environment, Seeds(0, 0))
        first = _transcript(arena)
        _require(_same(first, _transcript(arena)), "two episodes from one seed differ: draw only from `rng`")
        again, other = (_transcript(Arena(environment, Seeds(0, repeat))) for repeat in (0, 1))
        _require(_same(first, again), "two worlds from one seed differ: draw only from `rng`")
        _require(not _same(first, other), "two seeds give the same world, so repeats would all be alike")
        if arena.shared_offers:
            fault = "shared_offers is set, but `step` changes the episode"
            _require(_same(first, _transcript(arena, rival=True)), fault)


def _transcript(arena: Arena, *, rival: bool = False) -> list[Array]:
    """All that a method sees when it takes the first arm; with `rival`, after another method took the last."""
    prior, episode = arena.true_prior, arena.episode()
    seen = [arena.logs.features, arena.logs.reward, np.zeros(0) if prior is None else prior.factor]
    for _ in range(arena.rounds):
        arms, available = arena.offer(episode)
        offered = np.ones(arms.shape[:2], dtype=bool) if available is None else available
        if rival:
            arena.step(episode, offered.cumsum(axis=1).argmax(axis=1))
        rewards, regrets = arena.step(episode, offered.argmax(axis=1))
        _require(regrets.min() >= -1e-9, f"a regret is negative: {regrets.min():.3g}")
        seen += [arms.sum(axis=1), rewards.copy(), regrets.copy()]
    return seen
