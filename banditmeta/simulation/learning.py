"""Calling a learner, and keeping what it made: its prior, its time and its warnings."""

import warnings
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from banditmeta._support.optional import copied, declared
from banditmeta.data.logs import TaskLogs
from banditmeta.learners import Learner
from banditmeta.learners.interface import LearnerExtras, fit_any
from banditmeta.model.prior import Prior
from banditmeta.simulation.outcomes import blaming

DEFAULT = "the default prior"


def default_prior(dim: int) -> Prior:
    return Prior(np.zeros(dim), np.eye(dim) / np.sqrt(dim), 1.0, briefing={"facts": {"rank": None}})


def first_prior(learner: object, dim: int) -> Any:
    """What a learner has for play before any logs, or None."""
    first = declared(LearnerExtras, learner).first_prior
    if not callable(first):
        return None
    with blaming(learner):
        prior = copied(learner).first_prior(dim)  # type: ignore[attr-defined]
        if isinstance(prior, Prior) and prior.dim != dim:
            raise ValueError(f"first_prior returned a prior of {prior.dim} features for arms of {dim}")
    return prior


@dataclass
class Learning:
    """A learner's latest prior, or whatever else it returns; its time so far; and its warnings."""

    prior: Any = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    #: Each refit's tasks, rounds or rows so far, and its prior's subspace alone.
    refits: list[tuple[int, Prior]] = field(default_factory=list)

    def fit(self, learner: Learner, logs: TaskLogs, previous: Any = None) -> Any:
        start = perf_counter()
        with blaming(learner), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            prior = fit_any(copied(learner), logs, previous)  # A copy, so that no state leaks.
        self.seconds += perf_counter() - start
        self.notes += [str(warning.message) for warning in caught]
        return prior
