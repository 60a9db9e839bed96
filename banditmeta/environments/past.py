"""The logs of a `Gaussian` world's past tasks. An adaptive policy learnt each one alone."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditmeta._support.checks import Array, check_size
from banditmeta.data.logs import TaskLogs
from banditmeta.data.slates import CHOICE
from banditmeta.model.prior import Prior
from banditmeta.policies import Ball, BayesGreedy, LinTS, LinUCB, ScoringRule
from banditmeta.policies.batch import BatchAgent

if TYPE_CHECKING:
    from banditmeta.environments.synthetic import GaussianWorld, Tasks

LOGGING_POLICIES: dict[str, ScoringRule[Any] | None] = {
    "uniform": None,
    "greedy": BayesGreedy(),
    "linucb": LinUCB(),
    "lints": LinTS(),
}


def past_logs(world: "GaussianWorld", rng: np.random.Generator) -> TaskLogs:
    s, lists = world.settings, world.lists
    profiles = world.past.profiles if s.profile_dim else None
    if lists.slots == 1:
        X, y = _single_rows(world, rng)
        return TaskLogs(np.arange(len(y)).repeat(y.shape[1]), X.reshape(-1, s.dim), y.ravel(), profiles=profiles)
    X, y = _lists(world, rng)
    task, round_, _ = seen = np.nonzero(~np.isnan(y))
    slates = {"slate": task * s.past_rounds + round_, "feedback": lists.feedback}
    return TaskLogs(task, X[seen], y[seen], profiles=profiles).changed(**slates)


def _logging_agent(world: "GaussianWorld", rng: np.random.Generator) -> BatchAgent | None:
    s, policy = world.settings, LOGGING_POLICIES[world.settings.logging_policy]
    if policy is None:
        return None
    alone = np.sqrt(np.mean(world.past.weights**2)) * np.eye(s.dim)
    return policy.start_batch(Prior(np.zeros(s.dim), alone, max(s.noise, 1e-6)), s.past_tasks, rng=rng)


def _a_round_later(world: "GaussianWorld", tasks: "Tasks", rng: np.random.Generator) -> "Tasks":
    drift, root = world.settings.drift, world.own_root
    return tasks.drifted(drift, rng.standard_normal((len(tasks.weights), root.shape[1])) @ root.T) if drift else tasks


def _single_rows(world: "GaussianWorld", rng: np.random.Generator) -> tuple[Array, Array]:
    """The features (T, n, d) and rewards (T, n)."""
    s, tasks = world.settings, world.past
    T, n = s.past_tasks, s.past_rounds
    y = rng.standard_normal((T, n))
    agent = _logging_agent(world, rng)
    if agent is not None:
        X = np.empty((T, n, s.dim))
    elif world.fixed is None:
        X = world.arms_from(rng.standard_normal((T, n, s.dim)))
    else:
        X = world.fixed[rng.integers(s.arms, size=(T, n))]
    for t in range(n):
        if agent is not None and s.offers_ball:
            X[:, t] = agent.choose(Ball(s.dim))
        elif agent is not None:
            arms = world.offer_from(rng.standard_normal((T, s.arms, s.dim)))
            X[:, t] = arms[np.arange(T), agent.choose(arms)]
        y[:, t] = world.likelihood.draw(world.eta(X[:, t, None], tasks.weights)[:, 0], y[:, t], s.noise)
        if agent is not None:
            agent.update(X[:, t], y[:, t])
        tasks = _a_round_later(world, tasks, rng)
    return X, y


def _lists(world: "GaussianWorld", rng: np.random.Generator) -> tuple[Array, Array]:
    """The features (T, n, slots, d) and the answers (T, n, slots)."""
    s, lists, tasks = world.settings, world.lists, world.past
    T, n, k = s.past_tasks, s.past_rounds, lists.slots
    lists.check_arms(s.arms)
    check_size([("past_tasks", T), ("past_rounds", n), ("slots", k), ("dim", s.dim)])
    X, y = np.empty((T, n, k, s.dim)), np.empty((T, n, k))
    agent = _logging_agent(world, rng)
    for t in range(n):
        arms = world.offer_from(rng.standard_normal((T, s.arms, s.dim)))
        listed = agent.choose_list(arms, k, feedback=lists.feedback) if agent else rng.random((T, s.arms)).argsort()
        X[:, t] = arms[np.arange(T)[:, None], listed[:, :k]]
        eta = world.eta(X[:, t], tasks.weights)
        y[:, t] = lists.answers(world.likelihood.draw(eta, rng.standard_normal((T, k)), s.noise), eta, rng.random(T))
        if agent and lists.feedback == CHOICE:
            agent.update_choice(X[:, t], y[:, t].argmax(axis=1))
        elif agent:
            for slot, seen in enumerate(~np.isnan(y[:, t]).T):
                if seen.any():
                    agent.update(X[seen, t, slot], y[seen, t, slot], slot=slot, tasks=np.flatnonzero(seen))
        tasks = _a_round_later(world, tasks, rng)
    return X, y
