"""Means and paired differences over a study's repeats, with their intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta.simulation.intervals import Contributions, contributions, holm, mean_interval, p_value, shared_variance
from banditmeta.simulation.outcomes import Outcome, checkpoints

#: One method's outcomes in one setting, by repeat.
Runs: TypeAlias = Mapping[int, Outcome]


def total(runs: Runs, measure: str = "regret") -> tuple[float, ...]:
    """The mean of a task's regret, or of another measure, and the two ends of its interval."""
    return tuple(map(float, mean_interval(*means_of(runs, measure))))


def means_of(runs: Runs, measure: str) -> tuple[Array, tuple[Array | float, int]]:
    """Each repeat's mean, and the repeats' `shared_variance`."""
    means = np.array([outcome.mean(measure) for outcome in runs.values()])
    return means, shared_variance([contributions(o.task_ids, o.by_task(measure), o.past_share) for o in runs.values()])


def regret_curve(runs: Runs) -> tuple[Array, Array, Array]:
    """The same for the cumulative regret after each round. The tasks' part is interpolated between checkpoints."""
    means = np.cumsum([outcome.regret for outcome in runs.values()], axis=1)
    variance, freedom = shared_variance([contributions(o.task_ids, o.task_curves, o.past_share) for o in runs.values()])
    rounds = means.shape[1]
    known = np.append(0, checkpoints(rounds, np.size(variance)))
    deviations = np.interp(np.arange(rounds) + 1, known, np.append(0, np.sqrt(variance)))
    return mean_interval(means, (deviations**2, freedom))


def measure_curve(runs: Runs, measure: str) -> tuple[Indices, Array, Array, Array]:
    """The checkpoints, and at each a further measure's mean over the tasks in which it is known, with its interval."""
    curves = [outcome.measure_curves(measure) for outcome in runs.values()]
    means = np.array([np.ma.masked_invalid(curve).mean(axis=0).filled(np.nan) for curve in curves])
    shared = shared_variance(
        [contributions(o.task_ids, curve, o.past_share) for o, curve in zip(runs.values(), curves, strict=True)]
    )
    rounds = len(next(iter(runs.values())).regret)
    return checkpoints(rounds, means.shape[1]), *mean_interval(means, shared)


def weighted_sums(runs: Runs, weights: Array, measure: str = "regret") -> tuple[Array, Array, Array]:
    """The same for sums over the first n tasks to arrive, with a column of `weights` (n, k) for each sum."""
    values = np.array([outcome.by_task(measure)[: len(weights)] for outcome in runs.values()])
    repeats = [
        Contributions(outcome.task_ids[: len(weights)], (row - row.mean())[:, None] * weights, outcome.past_share)
        if outcome.task_ids
        else None
        for outcome, row in zip(runs.values(), values, strict=True)
    ]
    return mean_interval(values @ weights, shared_variance(repeats))


def paired(runs: Runs, baseline: Runs) -> Runs:
    """A method's outcomes less a baseline's, task by task, in the repeats that both have finished."""
    return {repeat: _less(runs[repeat], baseline[repeat]) for repeat in sorted(runs.keys() & baseline.keys())}


def _less(outcome: Outcome, other: Outcome) -> Outcome:
    return replace(
        outcome,
        regret=outcome.regret - other.regret,
        task_regret=outcome.task_regret - other.task_regret,
        earlier_regret=outcome.earlier_regret - other.earlier_regret,
        measures={name: values - other.measures[name] for name, values in outcome.measures.items()},
        earlier_measures={
            name: values - other.earlier_measures[name] for name, values in outcome.earlier_measures.items()
        },
    )


def tested_differences(
    settings: Sequence[Mapping[str, Runs]], baseline: str, measure: str
) -> list[dict[str, tuple[float, ...]]]:
    """For each setting, the `total` of each other method less the baseline, with its p-value, plain and corrected."""
    pairs = [
        (number, method, both)
        for number, runs in enumerate(settings)
        for method, found in runs.items()
        if method != baseline and (both := paired(found, runs.get(baseline, {})))
    ]
    p_values = np.array([p_value(*means_of(both, measure)) for _, _, both in pairs])
    tested: list[dict[str, tuple[float, ...]]] = [{} for _ in settings]
    for (number, method, both), plain, adjusted in zip(pairs, p_values, holm(p_values), strict=True):
        tested[number][method] = (*total(both, measure), float(plain), float(adjusted))
    return tested
