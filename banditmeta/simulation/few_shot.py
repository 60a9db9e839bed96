"""Prediction error on new tasks after a few samples, for any learner."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, check_integer
from banditmeta.environments import Environment
from banditmeta.inference.ball import Ball, directions
from banditmeta.learners import Learner
from banditmeta.policies import BayesGreedy, ScoringRule
from banditmeta.simulation.episodes import features_of
from banditmeta.simulation.intervals import contributions, mean_interval, shared_variance
from banditmeta.simulation.loop import Rules, enter
from banditmeta.simulation.methods import Method, check_part, resolve_methods
from banditmeta.simulation.populations import usable
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds


def few_shot_error(
    environment: Environment,
    methods: Iterable[str | Method | Learner],
    shots: int | Sequence[int],
    *,
    repeats: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """The mean squared error of predicted rewards on new tasks, noise included, after each number of `shots`.

    Each new task gets the environment's `rounds` random rows. The first are the shots, and those after the
    largest number of shots are the test.

    Parameters
    ----------
    methods
        Names, `Method` values or bare learners. The prediction is that of the method's
        built-in policy: `Greedy` gives the minimum-norm interpolator, and a bare learner the posterior
        mean.

    Returns
    -------
    A frame with `method`, `shots`, `error`, and its 95% interval in `ci_low` and `ci_high`.
    """
    check_part("environment", environment, "sample")
    check_integer("repeats", repeats, 1)
    check_integer("seed", seed)
    counts = list(shots) if isinstance(shots, Iterable) else [shots]
    if not counts:
        raise ValueError("shots is empty")
    for count in counts:
        check_integer("shots", count)
    counts = sorted(set(counts))
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    resolved = resolve_methods(m if isinstance(m, str | Method) else Method(repr(m), m, BayesGreedy()) for m in methods)
    means, parts = [], []
    for number in range(repeats):
        repeat = Repeat(environment, Seeds(seed, number))
        errors = _one_repeat(repeat, resolved, counts)
        means.append(errors.mean(axis=0))
        parts.append(contributions(repeat.about["task_ids"], errors))
    index = pd.MultiIndex.from_product([[method.name for method in resolved], counts], names=["method", "shots"])
    columns = zip(("error", "ci_low", "ci_high"), mean_interval(np.array(means), shared_variance(parts)), strict=True)
    return pd.DataFrame(dict(columns), index=index).reset_index()


def _one_repeat(repeat: Repeat, methods: Sequence[Method], counts: list[int]) -> Array:
    """Each task's error, with a column for each method and number of shots."""
    if counts[-1] >= repeat.rounds:
        raise ValueError(f"{counts[-1]} shots leave no test row among {repeat.rounds}; raise the environment's rounds")
    X, y = _random_rows(repeat)
    errors = []
    for run in enter(repeat, methods, Rules()):
        if run.failure or not isinstance(policy := run.method.policy, ScoringRule):
            cause = run.failure.message if run.failure else "few-shot predictions need a built-in policy"
            raise ValueError(f"{run.method.name}: {cause}")
        prior = run.population.prior
        profiles = None if prior.profile_effect is None else repeat.profiles
        agent = policy.start_batch(prior, repeat.n_tasks, rng=0, profiles=profiles)
        for t in range(counts[-1] + 1):
            if t in counts:
                errors.append(np.mean((y[counts[-1] :] - agent.predict(X[counts[-1] :].swapaxes(0, 1)).T) ** 2, axis=0))
            agent.update(X[t], usable(prior, y[t]))
    return np.column_stack(errors)


def _random_rows(repeat: Repeat) -> tuple[Array, Array]:
    """Features (rounds, M, d) and rewards (rounds, M) from uniform play."""
    episode = repeat.episode(repeat.tasks)
    rng = repeat.seeds.rng("shots")
    X = np.empty((repeat.rounds, repeat.n_tasks, repeat.dim))
    y = np.empty((repeat.rounds, repeat.n_tasks))
    for t in range(repeat.rounds):
        arms, available = episode.offer()
        if isinstance(arms, Ball):
            choices: Any = directions(rng.standard_normal(X[t].shape), rng)
        else:
            choices = np.where(True if available is None else available, rng.random(arms.shape[:2]), -1).argmax(axis=1)
        X[t] = features_of(arms, choices)
        y[t] = episode.step(choices)[0]
    return X, y
