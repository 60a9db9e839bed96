"""Learn from the past tasks' logs, then play the new tasks."""

import numpy as np

from banditmeta.learners import LEARNERS
from banditmeta.prior import Prior
from banditmeta.simulation.arena import Arena
from banditmeta.simulation.methods import Oracle
from banditmeta.simulation.runs import Run


def give_default_priors(arena: Arena, runs: list[Run]) -> None:
    """Oracles get the true prior, and all others w ~ N(0, I/d) with a noise of 1."""
    for run in runs:
        run.prior = Prior(np.zeros(arena.dim), np.eye(arena.dim) / np.sqrt(arena.dim), 1.0)
        if isinstance(run.method.learner, Oracle):
            run.learnt = truth = arena.true_prior
            with run.guard(run.method.learner):
                if truth is None:
                    raise ValueError("this environment does not know its true prior")
                run.prior = truth


def fit_on_past(arena: Arena, runs: list[Run]) -> None:
    """Fit each learner once, for all its policies."""
    fitted: dict[object, Run] = {}
    for run in runs:
        learner = run.method.learner
        if learner is None or isinstance(learner, Oracle):
            continue
        # A plug-in's equality is not trusted to tell two settings apart.
        is_plain = type(learner) in LEARNERS.values() and not hasattr(learner, "source")
        first = fitted.setdefault(learner if is_plain else id(learner), run)
        if first is run:
            logs = arena.logs
            with run.guard(learner):
                run.learnt = run.fit(learner, logs, None)
        run.learnt, run.failure, run.fit_seconds = first.learnt, first.failure, first.fit_seconds
        run.notes = list(first.notes)
        run.prior = run.learnt or run.prior


def transfer(arena: Arena, runs: list[Run]) -> None:
    for _ in arena.play(runs):
        pass
