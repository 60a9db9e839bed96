"""A method in one repeat: it acts, and is scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, check_size
from banditmeta._support.optional import declared
from banditmeta.environments.interface import WorldExtras
from banditmeta.model.prior import Prior
from banditmeta.simulation.entering import Entrance
from banditmeta.simulation.episodes import Score
from banditmeta.simulation.learning import Learning
from banditmeta.simulation.measures import TAKEN, Measure, Recorder
from banditmeta.simulation.methods import Method
from banditmeta.simulation.outcomes import Failure, Outcome, PartError, Trace, blamed, blaming, checkpoints, failure
from banditmeta.simulation.populations import Population
from banditmeta.simulation.repeat import Repeat, Step
from banditmeta.simulation.rounds import Action, Feedback, Offer, room_for

#: So many steps are added up at a time, since NumPy takes as long for one.
STEPS_AT_ONCE = 500


class MethodRun:
    """What goes wrong in its learner, its policy or its measures ends this method alone."""

    def __init__(
        self, method: Method, repeat: Repeat, traces: bool = False, measures: Mapping[str, Measure] | None = None
    ) -> None:
        self.method = method
        self.repeat = repeat
        self.learning = Learning()
        self.population: Population
        self.failure: Failure | None = None
        self.regret, self.reward = np.zeros((2, repeat.rounds))
        self.task_regret = np.zeros(repeat.n_tasks)
        self.checkpoints = checkpoints(repeat.rounds)
        #: Where tasks have ids: each one's regret between one checkpoint and the next.
        self.spans = None if repeat.extras.task_ids is None else np.zeros((repeat.n_tasks, len(self.checkpoints)))
        #: Each counter's total for each task at each checkpoint.
        self.counters: dict[str, Array] = {}
        self.uncounted: list[tuple[Any, ...]] = []
        self.played: dict[str, NDArray[Any]] | None = {} if traces else None
        self.recorder = Recorder(measures, repeat) if measures else None

    def enter(self, entrance: Entrance) -> None:
        try:
            self.population, self.learning = entrance.enter(self.method)
        except (Exception, SystemExit) as error:
            self._fail(error)

    def act(self, step: Step, offer: Offer) -> None:
        """Choose, be paid, and learn. Only here do an episode and a population meet."""
        tasks, rounds, ending, episode = step
        population = self.population
        examiner = self.recorder if self.recorder and self.recorder.is_due(rounds).any() else None
        # What seems best is asked before the round's reward. In batches, that would leave out the whole last one.
        asks_late = population.setting.batch > 1
        try:
            action = population.choose(tasks, offer)
            believed = self._believed_best(step, offer) if examiner and not asks_late else None
            intervals = population.intervals(tasks, offer) if examiner and examiner.asks_intervals else None
        except (Exception, SystemExit) as error:
            return self._fail(error)
        first = action[:, 0] if self.repeat.lists.slots > 1 else action
        if examiner and not asks_late:
            examiner.examine(tasks, episode, believed, first)
        if examiner and intervals is not None:
            examiner.note_coverage(tasks, rounds, episode.coverage(intervals))
        best = None if self.played is None or offer.is_ball else episode.best()
        feedback, score = episode.step(action)
        self._keep(step, action, best, feedback, score)
        weights = episode.true_weights() if examiner else score.regrets
        try:
            population.update(tasks, feedback)
            if examiner and asks_late:
                examiner.examine(tasks, episode, self._believed_best(step, offer), first)
            estimates = population.estimates(tasks) if examiner else score.regrets
            if ending is not None:
                population.finish(ending)
            if population.totals:
                self._keep_counters(step)
            if examiner:
                examiner.measure(tasks, rounds, weights, estimates, population.totals)
        except (Exception, SystemExit) as error:
            self._fail(error)

    def _believed_best(self, step: Step, offer: Offer) -> Action | None:
        assert self.recorder is not None
        return self.population.believed_best(step.tasks, offer, self.recorder.rngs[step.ending is not None])

    def _keep(self, step: Step, action: Action, best: Action | None, feedback: Feedback, score: Score) -> None:
        self.uncounted.append((step.tasks, step.rounds, *score))
        if len(self.uncounted) == STEPS_AT_ONCE:
            self._add_up()
        if feedback.counters:
            self.population.totals.add(step.tasks, feedback.counters)
        if self.recorder:
            self.recorder.add(step.tasks, step.rounds, feedback, score.regrets)
        if self.played is None:
            return
        if best is not None and best.ndim == 1:  # Of arms that tie, the one that was played.
            best = np.where(score.regrets == 0, action, best)
        played = {"choices": action, "rewards": feedback.rewards, "items": feedback.items}
        for name, values in (played | {"regrets": score.regrets, "best": best}).items():
            if values is not None and name not in self.played:
                shape = self.repeat.rounds, self.repeat.n_tasks, *values.shape[1:]
                check_size(list(zip(("with traces, rounds", "new_tasks", "features"), shape, strict=False)))
            if values is not None:
                self.played[name] = room_for(values, self.played.get(name), (self.repeat.rounds, self.repeat.n_tasks))
                self.played[name][step.rounds, step.tasks] = values

    def _add_up(self) -> None:
        if not self.uncounted:
            return
        tasks, rounds, rewards, regrets = map(np.concatenate, zip(*self.uncounted, strict=True))
        self.uncounted.clear()
        np.add.at(self.regret, rounds, regrets)
        np.add.at(self.reward, rounds, rewards)
        np.add.at(self.task_regret, tasks, regrets)
        if self.spans is not None:
            np.add.at(self.spans, (tasks, self.checkpoints.searchsorted(rounds + 1)), regrets)

    def _keep_counters(self, step: Step) -> None:
        for name, totals in self.population.totals.items():
            if name not in self.counters:
                if name in TAKEN or (self.recorder and name in self.recorder.measures):
                    raise ValueError(f"the results have a column {name!r} already; give that counter another name")
                self.counters[name] = np.zeros((self.repeat.n_tasks, len(self.checkpoints)))
            self.counters[name][step.tasks, self.checkpoints.searchsorted(step.rounds + 1)] = totals[step.tasks]

    def _fail(self, error: BaseException) -> None:
        self._add_up()
        self.failure = self.failure or failure(self._with_the_learner(blamed(self.method.policy, error)))

    def _with_the_learner(self, error: PartError) -> PartError:
        """A policy that fails at once on what it was given may not fit its learner."""
        learner, policy, given = self.method.learner, self.method.policy, self.learning.prior
        is_early = given is not None and not self.reward.any() and str(error).startswith(type(policy).__name__)
        if is_early and isinstance(error.__cause__, AttributeError | TypeError):
            error.args = (f"{error}; it started from the {type(given).__name__} of {type(learner).__name__}",)
        return error

    def outcome(self) -> Outcome | Failure:
        prior, M = self.learning.prior, self.repeat.n_tasks
        if self.method.is_briefed or not isinstance(prior, Prior):  # It found no subspace.
            prior = None
        try:
            with blaming(self.method.learner):
                spectrum = np.array(prior.diagnostics.get("spectrum", ()) if prior else (), dtype=float).ravel()
        except PartError as error:
            self._fail(error)
        if self.failure:
            return self.failure
        self._add_up()
        for name, curves in self.counters.items():  # Late feedback may have added to a task that had ended.
            curves[:, -1] = self.population.totals[name]
        notes = self.learning.notes + (self.recorder.notes() if self.recorder else [])
        named = [f"{self.method.name}: {note}" for note in notes]
        measured = (self.recorder.values if self.recorder else {}) | self.counters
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
        return Trace(**{"items": None, **self.played}, refits=refits, prior=prior)  # type: ignore[arg-type]
