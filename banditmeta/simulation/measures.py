"""Measures beside cumulative regret. Each is a function from a task's record to a number.

For its curve, a measure is also given the record as it was after up to 50 earlier rounds.
"""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, check_choice, check_size, read_only
from banditmeta.simulation.episodes import Playing
from banditmeta.simulation.outcomes import blaming, checkpoints
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.rounds import Feedback

#: The columns of the results' summary, and all other names that no measure can have.
SUMMARY = ["regret", "ci_low", "ci_high", "reward", "rank_found", "subspace_error", "fit_seconds", "repeats"]
TAKEN = {*SUMMARY, "method", "round", "repeat", "task", "baseline", "difference", "told", "task_id"}


@dataclass(frozen=True)
class TaskRecord:
    """What happened to one new task under one method. What is not known is NaN.

    Attributes
    ----------
    task : int
        Its number, from 0.
    features : (rounds, d)
        Of the arms that it played.
    rewards, regrets : (rounds,)
        For lists, `features` and `rewards` have an axis of slots; a slot that nobody saw has a reward of 0.
    weights, estimate : (d,)
        Its true w, and the method's estimate after the last round.
    simple_regret : float
        In the last round, the regret of the arm that the agent believed best, whatever it played. For a method
        with no estimate, that of the arm that it played, or that came first in its list.
    coverage : float
        The share of the offered arms whose expected reward lay in the agent's 90% interval, over up to 50 evenly spaced
        rounds. It is looked at only if the study has the measure of that name.
    profile : (p,) or None
    counters : mapping
        Its share so far of each total that the method or the episode counts.

    Examples
    --------
    >>> def late(record):
    ...     return record.regrets[-10:].sum()
    >>> results = bm.compare(bm.Gaussian(dim=5, new_tasks=10), ["oracle"], repeats=1, measures=[late], progress=False)
    >>> results.summary().eval("late < regret / 5").item()
    True
    """

    task: int
    features: Array
    rewards: Array
    regrets: Array
    weights: Array
    estimate: Array
    simple_regret: float
    profile: Array | None
    counters: Mapping[str, float] = field(default_factory=dict)
    coverage: float = np.nan


Measure: TypeAlias = Callable[[TaskRecord], float]


def simple_regret(record: TaskRecord) -> float:
    return record.simple_regret


def weight_error(record: TaskRecord) -> float:
    return float(np.linalg.norm(record.estimate - record.weights))


def coverage(record: TaskRecord) -> float:
    return record.coverage


MEASURES: dict[str, Measure] = {"simple-regret": simple_regret, "weight-error": weight_error, "coverage": coverage}


def named_measures(measures: Any) -> dict[str, Measure]:
    """From a list of names and functions, or a mapping from the names that they should have."""
    if isinstance(measures, str) or not isinstance(measures, Iterable):
        raise ValueError(f"measures must be a list, such as [{measures!r}]")
    pairs = measures.items() if isinstance(measures, Mapping) else [(_name(measure), measure) for measure in measures]
    named: dict[str, Measure] = {}
    for name, measure in pairs:
        if isinstance(measure, str):
            check_choice("measure", measure, MEASURES)
        elif not callable(measure):
            raise ValueError(f"measures holds {measure!r}; give a name, or a function of a task's record")
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ValueError(f"a measure's name must be one line of text, not {name!r}")
        if name in named:
            raise ValueError(f"two measures are named {name!r}; give a mapping from names to measures")
        named[name] = MEASURES[measure] if isinstance(measure, str) else measure
    return named


def _name(measure: object) -> str:
    return measure if isinstance(measure, str) else getattr(measure, "__name__", type(measure).__name__).strip("<>")


class Recorder:
    """Keeps one method's rounds, and measures each task at the checkpoints. `values` are (tasks, checkpoints)."""

    def __init__(self, measures: Mapping[str, Measure], repeat: Repeat) -> None:
        self.measures = measures
        self.profiles = repeat.profiles
        #: For ties: in an earlier round, and in the last.
        self.rngs = repeat.seeds.rng("curves"), repeat.seeds.rng("measures")
        self.checkpoints = checkpoints(repeat.rounds)
        self.values = {name: np.full((repeat.n_tasks, len(self.checkpoints)), np.nan) for name in measures}
        self.simple_regrets = np.full(repeat.n_tasks, np.nan)
        # Only a user's own measure can need the rounds.
        self.keeps_rounds = any(measure not in MEASURES.values() for measure in measures.values())
        shape = repeat.n_tasks, repeat.rounds * self.keeps_rounds
        slots = repeat.lists.slots
        check_size(
            [("with your own measures, new_tasks", shape[0]), ("rounds", shape[1]), ("features", slots * repeat.dim)]
        )
        self.regrets = np.empty(shape)
        self.rewards = np.empty(shape + (slots,) * (slots > 1))
        self.features = np.empty((*self.rewards.shape, repeat.dim))
        self.has_estimates = True
        self.asks_intervals = coverage in measures.values() and not repeat.ball
        self.coverages = np.full((repeat.n_tasks, len(self.checkpoints)), np.nan)

    def is_due(self, rounds: Indices) -> Mask:
        """Which of these rounds, counted from 0, are checkpoints."""
        return np.asarray(self.checkpoints[self.checkpoints.searchsorted(rounds + 1)] == rounds + 1)

    def examine(self, tasks: Indices, episode: Playing, believed_best: Any, played: Any) -> None:
        """Ask what the arms that seem best would cost. A method may not tell them."""
        self.has_estimates = believed_best is not None
        self.simple_regrets[tasks] = episode.regrets_of(believed_best if self.has_estimates else played)

    def note_coverage(self, tasks: Indices, rounds: Indices, shares: Array) -> None:
        """A round that is a checkpoint comes last before it, and so has the last word."""
        self.coverages[tasks, self.checkpoints.searchsorted(rounds + 1)] = shares

    def add(self, tasks: Indices, rounds: Indices, feedback: Feedback, regrets: Array) -> None:
        if self.keeps_rounds:
            self.features[tasks, rounds] = feedback.features
            self.rewards[tasks, rounds] = np.nan_to_num(feedback.rewards)
            self.regrets[tasks, rounds] = regrets

    def measure(
        self, tasks: Indices, rounds: Indices, weights: Array, estimates: Array, totals: Mapping[str, Array]
    ) -> None:
        """After a round. A measure that fails on a short record has no value there."""
        places = self.checkpoints.searchsorted(rounds + 1)
        with warnings.catch_warnings(action=None if places.max() + 1 == len(self.checkpoints) else "ignore"):
            for at in np.flatnonzero(self.is_due(rounds)):
                task, is_last = int(tasks[at]), places[at] + 1 == len(self.checkpoints)
                record = self._record(task, rounds[at] + 1, weights[at], estimates[at], totals)
                for name, measure in self.measures.items():
                    with blaming(measure) if is_last else suppress(Exception):
                        self.values[name][task, places[at]] = _number(measure(record))

    def _record(
        self, task: int, rounds: int, weights: Array, estimate: Array, totals: Mapping[str, Array]
    ) -> TaskRecord:
        features, rewards, regrets = (read_only(t[task, :rounds]) for t in (self.features, self.rewards, self.regrets))
        profile = None if self.profiles is None else self.profiles[task]
        simple = float(self.simple_regrets[task])
        counters = {name: float(total[task]) for name, total in totals.items()}
        covered = (
            float(self.coverages[task, : self.checkpoints.searchsorted(rounds) + 1].mean())
            if self.asks_intervals
            else np.nan
        )
        known = read_only(weights), read_only(estimate), simple, profile, counters, covered
        return TaskRecord(task, features, rewards, regrets, *known)

    def notes(self) -> list[str]:
        notes = [
            f"{name} is not known in some or all tasks"
            for name, numbers in self.values.items()
            if np.isnan(numbers[:, -1]).any()
        ]
        if self.asks_intervals and np.isnan(self.coverages).all():
            notes.append("coverage needs an agent's interval(arms, level), and an episode's expected_rewards")
        if not self.has_estimates and simple_regret in self.measures.values():
            notes.append("it gives no estimate of the weights, so its simple regret is that of its last choice")
        return notes


def _number(value: Any) -> float:
    if not isinstance(value, Real | np.bool_) or np.isinf(float(value)):
        raise ValueError(f"a measure must return one finite number, or NaN, not {value!r}")
    return float(value)
