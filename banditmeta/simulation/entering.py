"""How a method becomes a population: where its prior comes from, and what wraps its policy."""

from dataclasses import replace
from typing import Any, cast

import joblib

from banditmeta.learners import Learner
from banditmeta.learners.interface import BLANK
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting
from banditmeta.simulation.delay import AT_ONCE, Delayed
from banditmeta.simulation.learning import DEFAULT, Learning, default_prior, first_prior
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.methods import SEEN_BEFORE, Method, Oracle
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Population
from banditmeta.simulation.protocols import PROTOCOLS
from banditmeta.simulation.refitting import Refitting
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.sharing import population_of, shares


class Entrance:
    """To one repeat. Learners that are alike in class and state share their fit of the past logs."""

    def __init__(self, repeat: Repeat, setting: Setting) -> None:
        self.repeat = repeat
        self.setting = setting
        self.fits: dict[object, tuple[Learning, Learnt]] = {}

    def enter(self, method: Method) -> tuple[Population, Learning]:
        population, learning = self._at_once(method)
        if (self.setting.delay, self.setting.batch) != AT_ONCE:
            population = Delayed(population, self.repeat.seeds.rng("delays"))
        return population, learning

    def _at_once(self, method: Method) -> tuple[Population, Learning]:
        setting, learner = self.setting, method.learner
        rng = self.repeat.seeds.rng("policy", method.name)
        if reason := method.refusal_of_offer(ball=setting.ball, lists=self.repeat.lists):
            raise ValueError(reason)
        learning = self._given(method)
        if learning is not None:
            learnt = Learnt(learning.prior or default_prior(setting.dim))
        elif PROTOCOLS[setting.protocol].has_past or method.is_briefed:
            learning, learnt = self._fitted(cast(Learner, learner))
        elif shares(method.policy):
            first = first_prior(learner, setting.dim)
            whose = DEFAULT if first is None else "its first prior"
            why = f"in all {setting.n_tasks} tasks, since a population is started once, before there are rows"
            learning = Learning(notes=[f"{whose} stood in for the learner {why}"])
            learnt = Learnt(default_prior(setting.dim) if first is None else first)
        else:
            refitting = Refitting(method, cast(Learner, learner), setting, rng, self.repeat.world)
            return refitting, refitting.learning
        method.check_pair(type(learnt.value))
        return population_of(method.policy, learnt, setting, rng), learning

    def _given(self, method: Method) -> Learning | None:
        """The prior that is told or given, which may be none. None if a learner must make it."""
        learner, repeat = method.learner, self.repeat
        if learner is None:
            return Learning()
        if isinstance(learner, Oracle) or (method.takes_truth and _is_linear(repeat.true_prior)):
            with blaming(learner):
                if repeat.true_prior is None:
                    raise ValueError("this environment does not know its true prior")
            return Learning(repeat.true_prior)
        if isinstance(learner, Prior):
            if learner.dim != repeat.dim:
                raise ValueError(f"its prior has {learner.dim} features, and the arms have {repeat.dim}")
            return Learning(repeat.given or learner, notes=[SEEN_BEFORE] * (repeat.given is not None))
        if method.is_briefed and not repeat.has_logs:
            return Learning(notes=[f"with no true prior and no past logs, its facts are those of {DEFAULT}"])
        return None

    def _fitted(self, learner: Learner) -> tuple[Learning, Learnt]:
        key = _state_of(learner)
        if key not in self.fits or not self.fits[key][1].is_safe:
            learning = Learning()
            learning.prior = learning.fit(learner, self.repeat.logs)
            self.fits[key] = learning, Learnt(learning.prior)
        learning, learnt = self.fits[key]
        is_blank = isinstance(learning.prior, Prior) and learning.prior.is_blank
        return replace(learning, notes=learning.notes + [BLANK] * is_blank), learnt


def _is_linear(truth: Prior | None) -> bool:
    """Whether the published algorithms, which all assume linear rewards, can be told facts from it."""
    return truth is not None and truth.model.likelihood.is_linear and not truth.model.expansion


def _state_of(learner: Any) -> object:
    """A learner's own equality is not trusted to tell two settings apart."""
    try:
        return type(learner), joblib.hash(learner)
    except Exception:  # It holds what cannot be pickled, so it is alike only to itself.
        return id(learner)
