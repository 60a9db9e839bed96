"""Without past logs, a learner is called again and again on its method's own play."""

from collections import Counter, deque
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from banditmeta._support.checks import Array, Indices, read_only
from banditmeta._support.optional import copied, declared
from banditmeta.data.items import Catalogue, id_array, id_order
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.interface import WorldExtras
from banditmeta.learners import Learner, NoTransfer
from banditmeta.learners.interface import BLANK, FEWEST_TASKS, LearnerExtras
from banditmeta.model.prior import Prior
from banditmeta.policies import Setting, Uniform
from banditmeta.policies.interface import PolicyExtras
from banditmeta.simulation.learning import DEFAULT, Learning, default_prior, first_prior
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.methods import Method
from banditmeta.simulation.populations import Population, Separate
from banditmeta.simulation.protocols import Groups
from banditmeta.simulation.rounds import Action, Feedback, FeedbackTable, Offer, frozen

AT_RANDOM = "random choices"


class Refitting(Population):
    """Separate agents whose prior is learnt anew as rows come.

    Tasks in turn share nothing between two refits, so they play in step. A task that is under way at a refit starts
    again from the new prior, and learns its own rows again.

    A policy may take only what its own learner returns. If that has no `first_prior`, play is then at random until it
    is first called.
    """

    def __init__(
        self, method: Method, learner: Learner, setting: Setting, rng: np.random.Generator, world: object
    ) -> None:
        super().__init__(setting)
        T, n = setting.n_tasks, setting.rounds
        self.method = method
        self.learner = learner
        self.policy = copied(method.policy)
        self.rng = rng
        self.world = declared(WorldExtras, world)
        self.learns_from_ended_tasks = self.protocol.learns_from_ended_tasks
        self.counts_pending = bool(declared(PolicyExtras, self.policy).counts_pending)
        self.learning = Learning()

        self.rows = FeedbackTable([("new_tasks", T), ("rounds", n)], setting.dim, setting.slots)
        self.counts = np.zeros(T, dtype=int)
        self.n_rows = 0
        self.has_ended = np.zeros(T, dtype=bool)

        extras = declared(LearnerExtras, learner)
        asked = method.fewest_tasks or extras.fewest_tasks
        self.fewest_tasks, self.fewest_rows = asked or FEWEST_TASKS, extras.fewest_rows
        self.waits_for_rows = asked is None
        self.unit_rows = self.protocol.rows_in_a_unit(T, n)
        self.total = T * n // self.unit_rows
        stop = self.fewest_tasks if self.protocol.is_sequential else FEWEST_TASKS
        self.marks = deque(_schedule(self.total, method.growth, stop))

        #: For how many rows each stand-in for the learner has played.
        self.stood_in: Counter[str] = Counter()
        first = first_prior(learner, setting.dim)
        method.check_pair(None if first is None else type(first))
        #: None until the policy has been tried on a `Prior`, where no annotation tells.
        self.takes_a_prior = method.takes_a_prior if first is None else isinstance(first, Prior)
        if first is not None:
            self._restart(first, None)
        else:
            self._restart(default_prior(setting.dim), AT_RANDOM if self.takes_a_prior is False else DEFAULT)

    def _restart(self, prior: Any, stand_in: str | None) -> None:
        self.stand_in = stand_in
        policy = Uniform() if stand_in == AT_RANDOM else self.policy
        are_mixed = self.protocol.order == "mixed"
        self.agents = Separate(
            policy, Learnt(prior), self.setting, self.rng, are_mixed=are_mixed, later_rounds=self._later_rounds()
        )
        under_way = np.flatnonzero((self.counts > 0) & ~self.has_ended)
        if len(under_way):
            self.agents.start(np.arange(self.setting.n_tasks))
        for count in np.unique(self.counts[under_way]):
            alike = frozen(under_way[self.counts[under_way] == count])
            self.agents.learn_history(alike, self.rows[alike, :count])
        self.agents.totals = self.totals  # Only from here on, so that no row counts twice.

    def _later_rounds(self) -> int | None:
        """Those after the next refit, shared among the tasks that play until then. Each of them explores by itself."""
        if not self.protocol.is_sequential:
            return None
        done, mark = int(self.has_ended.sum()), self.marks[0]
        return (self.total - mark) * self.setting.rounds // max(mark - done, 1)

    def groups(self) -> Groups | None:
        if self.protocol.is_sequential:
            return tuple(tuple(range(*ends)) for ends in pairwise([0, *self.marks]))
        return self.agents.groups()

    def choose(self, tasks: Indices, offer: Offer) -> Action:
        if self._passes_a_mark() and self.n_rows:
            self._relearn()
        action = self._tried(tasks, offer) if self.takes_a_prior is None else self.agents.choose(tasks, offer)
        if self.stand_in:
            self.stood_in[self.stand_in] += len(tasks)
        return action

    def _tried(self, tasks: Indices, offer: Offer) -> Action:
        """The first choice of a pair without annotations. Only a failure shows that its policy takes no `Prior`.

        A policy that fails for another reason fails again once the learner is called.
        """
        self.takes_a_prior = True
        try:
            return self.agents.choose(tasks, offer)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.learning.notes.append(f"its policy could not start from {DEFAULT} ({type(error).__name__}: {error})")
        self.takes_a_prior = False
        self._restart(default_prior(self.setting.dim), AT_RANDOM)
        return self.agents.choose(tasks, offer)

    def _passes_a_mark(self) -> bool:
        before = len(self.marks)
        done = self.has_ended.sum() if self.protocol.is_sequential else self.n_rows // self.unit_rows
        while self.marks[0] <= done:
            self.marks.popleft()
        return len(self.marks) < before

    def update(self, tasks: Indices, feedback: Feedback) -> None:
        if not self.has_ended[tasks[0]]:
            self.agents.update(tasks, feedback)
        self.rows.put(tasks, self.counts[tasks], feedback)
        self.counts[tasks] += 1
        self.n_rows += len(tasks)

    def finish(self, tasks: Indices) -> None:
        if not self.has_ended[tasks[0]]:
            self.end(tasks)

    def end(self, tasks: Indices) -> None:
        self.agents.finish(tasks)
        self.has_ended[tasks] = True
        if self.stood_in and self.has_ended.all():
            spans = " and ".join(f"{who} in {rows // self.unit_rows}" for who, rows in self.stood_in.items())
            note = f"while the learner had too little to go on, play used {spans} of {self.total}"
            never = f"; it was never called, for lack of rows or of {self.fewest_tasks} tasks (fewest_tasks)"
            self.learning.notes.append(f"{note} {self.protocol.refits_by}" + never * (self.learning.prior is None))

    def estimates(self, tasks: Indices) -> Array:
        return self.agents.estimates(tasks)

    def predictions(self, tasks: Indices, offer: Offer) -> Array:
        return self.agents.predictions(tasks, offer)

    def intervals(self, tasks: Indices, offer: Offer) -> Array:
        return self.agents.intervals(tasks, offer)

    def _logs(self) -> TaskLogs:
        played = np.arange(self.setting.rounds) < self.counts[:, None]
        profiles = None if self.setting.profiles is None else self.setting.profiles[self.counts > 0]
        rows, schema = self.rows[played], self.world.schema
        task, slates = played.nonzero()[0], {}
        if self.setting.slots > 1:
            slate, _ = seen = np.nonzero(~np.isnan(rows.rewards))
            task, rows, slates = task[slate], rows.of(seen), {"slate": slate, "feedback": self.setting.feedback}
        logs = TaskLogs(task, rows.features, rows.rewards, schema=schema, profiles=profiles).changed(**slates)
        if rows.items is not None:
            ids = id_array(list(dict.fromkeys(rows.items.tolist())))
            name = schema.items.name if schema and schema.items else "item"
            items = Catalogue(name, read_only(ids[id_order(ids)]), (), np.zeros((len(ids), 0)))
            logs = logs.changed(items=items, item_codes=items.positions(rows.items))
        return logs if self.world.ordered else logs.unordered()

    def _relearn(self) -> None:
        """Restart from the best prior that the rows support, if there is a new one.

        `NoTransfer` stands in until there are enough tasks, and whenever the learner finds nothing at all. It
        needs two rows for each task and each feature, and so does the learner unless `fewest_tasks` is given.
        """
        logs = self._logs()
        learning = self.learning
        enough = self.n_rows >= 2 * max(logs.n_tasks, logs.dim)
        long_enough = np.count_nonzero(self.counts >= self.fewest_rows)
        if self.fewest_tasks <= long_enough and (enough or not self.waits_for_rows):
            prior = learning.prior = learning.fit(self.learner, logs, learning.prior)
            self.method.check_pair(type(prior))
            if isinstance(prior, Prior):
                subspace = Prior(prior.mean, prior.factor[:, : prior.rank], 1)
                learning.refits.append((self.n_rows // self.unit_rows, subspace))
            learning.notes[:] = [note for note in learning.notes if note != BLANK]  # Then another stands in.
            if not isinstance(prior, Prior) or not prior.is_blank:
                self._restart(prior, None)
                return
        if enough and self.takes_a_prior:
            self._restart(
                learning.fit(NoTransfer(), logs), None if isinstance(self.learner, NoTransfer) else "NoTransfer"
            )


def _schedule(total: int, growth: float, stop: int) -> list[int]:
    """1, 2, ... growing by `growth` up to `total`, with a mark at `stop`."""
    marks = [1]
    while (last := marks[-1]) < total:
        marks.append(min(max(ceil(growth * last), last + 1), min(stop, total) if last < stop else total))
    return marks
