"""Prediction error on new tasks after a few samples, for any learner."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array, Indices, check_integer
from banditmeta.environments import Environment
from banditmeta.inference.ball import directions
from banditmeta.learners import Learner
from banditmeta.model.prior import Prior
from banditmeta.policies import BayesGreedy
from banditmeta.simulation.intervals import contributions, mean_interval, shared_variance
from banditmeta.simulation.loop import Rules, enter
from banditmeta.simulation.methods import Method, check_part, resolve_methods
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.rounds import FeedbackTable, Offer, frozen
from banditmeta.simulation.runs import MethodRun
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
        Names, `Method` values or bare learners. The prediction is that of the method's policy: `Greedy` gives the
        minimum-norm interpolator, and a bare learner the posterior mean.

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
    rows = _random_rows(repeat)
    errors = []
    for run in enter(repeat, methods, Rules()):
        if run.failure:
            raise ValueError(f"{run.method.name}: {run.failure.message}")
        with blaming(run.method.policy):
            groups = [frozen(np.array(group)) for group in run.population.groups() or ()]
            found = np.concatenate([_errors(run, tasks, rows, counts) for tasks in groups])
        if np.isnan(found).any():
            raise ValueError(f"{run.method.name}: its agents have neither `weights` nor `expected_rewards`")
        errors.append(found[np.argsort(np.concatenate(groups))])
    return np.hstack(errors)


def _errors(run: MethodRun, tasks: Indices, rows: FeedbackTable, counts: list[int]) -> Array:
    """(m, the numbers of shots)."""
    prior = run.learning.prior
    bounds = prior.model.likelihood.bounds if isinstance(prior, Prior) else (-np.inf, np.inf)
    test, errors = rows[tasks, counts[-1] :], []
    for t in range(counts[-1] + 1):
        if t in counts:
            predicted = run.population.predictions(tasks, Offer(test.features, None, test.items)).clip(*bounds)
            errors.append(np.mean((test.rewards - predicted) ** 2, axis=1))
        run.population.update(tasks, rows[tasks, t])
    run.population.finish(tasks)
    return np.column_stack(errors)


def _random_rows(repeat: Repeat) -> FeedbackTable:
    """From uniform play."""
    episode = repeat.episode(repeat.tasks)
    rng = repeat.seeds.rng("shots")
    rows = FeedbackTable([("new_tasks", repeat.n_tasks), ("rounds", repeat.rounds)], repeat.dim)
    for t in range(repeat.rounds):
        offer = episode.offer()
        if offer.is_ball:
            action = directions(rng.standard_normal((repeat.n_tasks, repeat.dim)), rng)
        else:
            available = True if offer.available is None else offer.available
            action = np.where(available, rng.random(offer.arms.shape[:2]), -1).argmax(axis=1)
        rows.put(repeat.tasks, np.full(repeat.n_tasks, t), episode.step(action)[0])
    return rows
