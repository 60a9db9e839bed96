"""A method in one repeat: how it becomes a population under each protocol, and what it scores."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import is_dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, check_size, is_built_in
from banditmeta._support.optional import declared
from banditmeta.baselines import Briefing
from banditmeta.environments.interface import WorldExtras
from banditmeta.learners import Learner
from banditmeta.learners.interface import BLANK
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting, Uniform
from banditmeta.simulation.episodes import Offer, features_of
from banditmeta.simulation.feedback import AT_ONCE, Delayed
from banditmeta.simulation.learning import DEFAULT, Learning, Refitting, default_prior
from banditmeta.simulation.measures import Measure, Recorder
from banditmeta.simulation.methods import SEEN_BEFORE, Method, Oracle
from banditmeta.simulation.outcomes import Failure, Outcome, PartError, Trace, blaming, checkpoints, failure
from banditmeta.simulation.populations import Adapter, Apart, Separate, Sharing, shares
from banditmeta.simulation.repeat import Repeat, Step

PROTOCOLS = ("transfer", "concurrent", "lifelong", "interleaved")


class MethodRun:
    """A failure inside `guard` ends this method alone."""

    def __init__(
        self, method: Method, repeat: Repeat, traces: bool = False, measures: Mapping[str, Measure] | None = None
    ) -> None:
        self.method = method
        self.repeat = repeat
        self.learning = Learning()
        self.regret, self.reward = np.zeros((2, repeat.rounds))
        self.task_regret = np.zeros(repeat.n_tasks)
        self.checkpoints = checkpoints(repeat.rounds)
        #: Where tasks have ids: each one's regret between one checkpoint and the next.
        self.spans = None if repeat.extras.task_ids is None else np.zeros((repeat.n_tasks, len(self.checkpoints)))
        self.failure: Failure | None = None
        self.population: Adapter
        self.played: dict[str, NDArray[Any]] | None = {} if traces else None
        self.recorder = Recorder(measures, repeat) if measures else None

    def act(self, step: Step, offer: Offer) -> None:
        """Choose, be paid, and learn. Only here do an episode and a population meet."""
        tasks, rounds, episode = step
        ends = rounds + 1 == self.repeat.rounds
        some_end = ends.any()
        examiner = self.recorder if self.recorder and self.recorder.is_due(rounds).any() else None
        with self.guard():
            choices = self.population.choose(tasks, *offer)
            believed = self.population.believed_best(tasks, *offer, examiner.rngs[bool(some_end)]) if examiner else None
        if self.failure:
            return
        if examiner:
            examiner.examine(tasks, episode, believed, choices)
        features = features_of(offer[0], choices)
        rewards, regrets = episode.step(choices)
        self._count(step, choices, features, rewards, regrets)
        weights = episode.true_weights() if examiner else np.empty(0)
        with self.guard():
            self.population.update(tasks, features, rewards)
            if examiner:
                examiner.measure(tasks, rounds, weights, self.population.estimates(tasks))
            if some_end:
                self.population.finish(tasks[ends])

    def _count(self, step: Step, choices: Any, features: Array, rewards: Array, regrets: Array) -> None:
        np.add.at(self.regret, step.rounds, regrets)
        np.add.at(self.reward, step.rounds, rewards)
        self.task_regret[step.tasks] += regrets
        if self.spans is not None:
            self.spans[step.tasks, self.checkpoints.searchsorted(step.rounds + 1)] += regrets
        if self.recorder:
            self.recorder.add(step.tasks, step.rounds, features, rewards, regrets)
        if self.played is None:
            return
        for name, values in {"choices": choices, "rewards": rewards, "items": step.episode.played_items()}.items():
            if values is not None and name not in self.played:
                shape = self.repeat.rounds, self.repeat.n_tasks, *values.shape[1:]
                check_size(list(zip(("with traces, rounds", "new_tasks", "features"), shape, strict=False)))
                self.played[name] = np.zeros(shape, values.dtype)
            if values is not None:
                self.played[name][step.rounds, step.tasks] = values

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with blaming(self.method.policy):
                yield
        except PartError as error:
            self.failure = self.failure or failure(self._with_the_learner(error))

    def _with_the_learner(self, error: PartError) -> PartError:
        """A policy that fails at once on what it was given may not fit its learner."""
        learner, policy, given = self.method.learner, self.method.policy, self.learning.prior
        is_early = given is not None and not self.reward.any() and str(error).startswith(type(policy).__name__)
        if is_early and isinstance(error.__cause__, AttributeError | TypeError):
            error.args = (f"{error}; it started from the {type(given).__name__} of {type(learner).__name__}",)
        return error

    def enter(self, setting: Setting, fits: dict[object, Learning]) -> None:
        """Start the population. `fits` lets the methods of one learner share its fit of the past logs."""
        population = self._population(setting, fits)
        self.population = population if (setting.delay, setting.batch) == AT_ONCE else Delayed(population)

    def _population(self, setting: Setting, fits: dict[object, Learning]) -> Adapter:
        method = self.method
        rng = self.repeat.seeds.rng("policy", method.name)
        reason = method.refusal_of_offer(ball=setting.ball)
        if reason:
            raise ValueError(reason)
        learning = self._before_play(setting, fits)
        if learning is None and not shares(method.policy):
            refitting = Refitting(method, cast(Learner, method.learner), setting, rng, self.repeat.world)
            self.learning = refitting.learning
            return refitting
        no_refits = f"in all {setting.n_tasks} tasks, since a population is started once, before there are rows"
        self.learning = learning or Learning(notes=[f"{DEFAULT} stood in for the learner {no_refits}"])
        # Built-in agents on a fixed prior cannot tell in which order they play, and are far quicker in step.
        is_mixed = setting.protocol == "interleaved" and not is_built_in(method.policy)
        adapter = Sharing if shares(method.policy) else Apart if is_mixed else Separate
        policy = deepcopy(method.policy)  # A copy, so that no state leaks.
        if type(policy) is Uniform and not self.recorder:  # Nothing will ask for its estimate.
            policy = Uniform(learns=False)
        prior = default_prior(setting.dim) if self.learning.prior is None else self.learning.prior
        method.check_pair(type(prior))
        return adapter(policy, prior, setting, rng)

    def _before_play(self, setting: Setting, fits: dict[object, Learning]) -> Learning | None:
        """The prior that is told, given or fitted to past logs. None if the learner has only its own play to go on."""
        learner, repeat = self.method.learner, self.repeat
        if learner is None:
            return Learning()
        if isinstance(learner, Oracle) or (self.method.takes_truth and is_linear(repeat.true_prior)):
            with blaming(learner):
                if repeat.true_prior is None:
                    raise ValueError("this environment does not know its true prior")
            return Learning(repeat.true_prior)
        if isinstance(learner, Prior):
            if learner.dim != setting.dim:
                raise ValueError(f"its prior has {learner.dim} features, and the arms have {setting.dim}")
            return Learning(repeat.given or learner, notes=[SEEN_BEFORE] * (repeat.given is not None))
        if isinstance(learner, Briefing) and not repeat.has_logs:
            return Learning(notes=[f"with no true prior and no past logs, its facts are those of {DEFAULT}"])
        if setting.protocol != "transfer" and not isinstance(learner, Briefing):
            return None
        key = _fit_key(learner)
        if key not in fits:
            fitted = Learning()
            fitted.prior = fitted.fit(learner, repeat.logs)
            fits[key] = fitted
        prior = fits[key].prior
        return replace(fits[key], notes=fits[key].notes + [BLANK] * (isinstance(prior, Prior) and prior.is_blank))

    def outcome(self) -> Outcome | Failure:
        prior, M = self.learning.prior, self.repeat.n_tasks
        if isinstance(self.method.learner, Briefing) or not isinstance(prior, Prior):  # It found no subspace.
            prior = None
        with self.guard(), blaming(self.method.learner):
            spectrum = np.array(prior.diagnostics.get("spectrum", ()) if prior else (), dtype=float).ravel()
        if self.failure:
            return self.failure
        notes = self.learning.notes + (self.recorder.notes() if self.recorder else [])
        named = [f"{self.method.name}: {note}" for note in notes]
        measured = self.recorder.values if self.recorder else {}
        return Outcome(
            self.regret / M,
            self.reward / M,
            self.task_regret,
            float(prior.rank) if prior else np.nan,
            self._subspace_error(prior),
            self.learning.seconds,
            spectrum,
            tuple(dict.fromkeys([*map(str, declared(WorldExtras, self.repeat.world).notes), *named])),
            self.repeat.about,
            self._trace(prior),
            {name: curves[:, -1] for name, curves in measured.items()},
            np.zeros(0) if self.spans is None else self.spans.cumsum(axis=1)[:, :-1].ravel(),
            {name: curves[:, :-1].ravel() for name, curves in measured.items()},
        )

    def _subspace_error(self, prior: Prior | None) -> float:
        """A prior on all of feature space contains every subspace without having found it."""
        truth = self.repeat.true_prior
        if not prior or not truth or prior.model.expansion or truth.model.expansion:
            return np.nan
        return prior.subspace_error(truth) if truth.rank and prior.rank < prior.dim else np.nan

    def _trace(self, prior: Prior | None) -> Trace | None:
        if self.played is None:
            return None
        fits = self.learning.refits or ([(0, prior)] if prior else [])
        refits = np.array([(after, fitted.rank, self._subspace_error(fitted)) for after, fitted in fits]).reshape(-1, 3)
        return Trace(self.played["choices"], self.played["rewards"], self.played.get("items"), refits, prior)


def is_linear(truth: Prior | None) -> bool:
    """Whether the published algorithms, which all assume linear rewards, can be told facts from it."""
    return truth is not None and truth.model.likelihood.is_linear and not truth.model.expansion


def _fit_key(learner: Learner) -> object:
    """A plug-in's equality is not trusted to tell two settings apart, even inside a built-in learner."""
    inner = [value for value in getattr(learner, "__dict__", {}).values() if hasattr(value, "fit")]
    return learner if is_dataclass(learner) and all(map(is_built_in, [learner, *inner])) else id(learner)
