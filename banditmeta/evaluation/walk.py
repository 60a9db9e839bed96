"""Walking logged tasks: in each row, what each method would have chosen, and what a model expects of that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.batches import similar_tasks
from banditmeta.data.features import as_arms
from banditmeta.data.logs import TaskLogs
from banditmeta.data.times import as_numbers
from banditmeta.evaluation.estimates import Terms
from banditmeta.evaluation.history import History
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Population, Separate
from banditmeta.simulation.rounds import Feedback, Offer, frozen

#: Tasks are walked together while their arms hold this many numbers.
AT_ONCE = 2**21


class Encoded:
    """The walked rows, in the features of one schema."""

    def __init__(self, logs: TaskLogs) -> None:
        assert logs.schema is not None and logs.schema.items is not None and logs.items is not None
        self.logs = logs
        self.schema = logs.schema
        self.ids = logs.items.ids
        self.feedback = Feedback(logs.features, logs.reward, logs.item)
        self.positions = logs.schema.items.positions(logs.items.ids)
        #: Of the rows' own features.
        self.average = logs.features[:, : self.schema.item_features.start].mean(axis=0)

    def offer(self, rows: Indices, items: Indices, available: Mask | None) -> Offer:
        """Some `items` (m, K) in each row's own context. A column that follows the item has each one's usual value.

        The logged item is no exception: arms that gave away which one was logged would bias every estimate.
        """
        contexts = np.repeat(self.logs.features[rows, : self.schema.item_features.start], items.shape[1], axis=0)
        arms = as_arms(self.schema, contexts, self.positions[items.ravel()]).reshape(*items.shape, -1)
        return Offer(frozen(arms), available if available is None else frozen(available), frozen(self.ids[items]))


class Contender(NamedTuple):
    policy: object
    population: Population
    rows: Encoded


class Walk:
    """Of some held-out tasks. A task's rows of one time are all asked for before any is learnt from.

    Each row is asked for at its one of the `slots`. Before it, agents learn the task's `history` up to its time.

    Attributes
    ----------
    predicted : (n,)
        The `modeller`'s expected reward for each logged row.
    terms
        Of each player, and of each of the `rules`, which are given as each row's item.
    """

    def __init__(
        self,
        rows: Encoded,
        slots: Indices,
        modeller: Separate,
        players: dict[str, Contender],
        rules: dict[str, Indices],
        history: History | None,
    ) -> None:
        self.rows = rows
        self.logs = rows.logs
        self.slots = slots
        self.has_slates = bool(slots.any())
        self.modeller = modeller
        self.history = history
        self.events = history.rows_of(self.logs) if history else [np.zeros(0, dtype=int)] * self.logs.n_tasks
        self.players = players
        self.rules = rules
        self.predicted = np.empty(self.logs.n_rows)
        self.terms = {name: Terms(*np.empty((2, self.logs.n_rows))) for name in (*players, *rules)}
        for tasks, slates in self._groups():
            self._walk(frozen(tasks), slates)

    def _groups(self) -> Iterator[tuple[Indices, Indices]]:
        """Tasks that can be walked in step, with the sizes of their slates."""
        logs = self.logs
        assert logs.items is not None
        begins = self.slots == 0 if logs.time is None else logs.time != np.roll(logs.time, 1)
        begins[logs.starts] = True
        sizes = np.diff(np.flatnonzero(begins), append=logs.n_rows).tolist()
        firsts = np.cumsum(begins)[logs.starts] - 1
        patterns: dict[tuple[int, ...], list[int]] = {}
        for task, span in enumerate(map(slice, firsts, [*firsts[1:], None])):
            if len(self.events[task]):
                yield np.array([task]), np.array(sizes[span])
                continue
            # Tasks whose slates all have one size are alike, however many they have.
            patterns.setdefault(tuple(sizes[span][: 1 if len(set(sizes[span])) == 1 else None]), []).append(task)
        width = len(logs.items.ids) if logs.offers is None else logs.offers.widest
        is_alone = any(player.population.copies for player in self.players.values())
        most = 1 if is_alone else max(AT_ONCE // (max(width, logs.dim) * logs.dim), 1)
        for pattern, members in patterns.items():
            for similar in similar_tasks(logs.counts[members], 1):
                for tasks in np.array_split(np.array(members)[similar], -(-len(similar) // most)):
                    yield tasks, np.tile(pattern, logs.counts[tasks].max() // sum(pattern))

    def _walk(self, tasks: Indices, slates: Indices) -> None:
        logs = self.logs
        everyone = [Contender(self.modeller.policy, self.modeller, self.rows), *self.players.values()]
        for steps in np.split(np.arange(slates.sum()), np.cumsum(slates)[:-1]):
            # A task that has ended goes through its last row again, and that is not counted.
            slate = logs.starts[tasks] + np.minimum(steps[:, None], logs.counts[tasks] - 1)
            self._catch_up(tasks, slate[0, 0], everyone)
            for step, rows in zip(steps, slate, strict=True):
                self._ask(tasks, rows, step < logs.counts[tasks])
            for rows in slate:
                for policy, population, encoded in everyone:
                    with blaming(policy):
                        population.update(tasks, encoded.feedback.of(rows))
        for policy, population, _ in everyone:
            with blaming(policy):
                population.finish(tasks)

    def _catch_up(self, task: Indices, row: int, everyone: list[Contender]) -> None:
        """Pass on a lone task's events from before this row's time. One at the same time may be its result."""
        history, events = self.history, self.events[task[0]]
        if history is None or self.logs.time is None:
            return
        is_due = history.times[events] < as_numbers(self.logs.time[[row]])
        due, self.events[task[0]] = events[is_due], events[~is_due]
        if not len(due):
            return
        feedback = {own: history.feedback(due, own.schema, own.average) for own in {each.rows for each in everyone}}
        # What a rewardless event "pays" is a method's own belief. The model of the rewards must not learn it.
        for policy, population, own in everyone[int(history.events.is_implicit) :]:
            with blaming(policy):
                population.learn_history(task, feedback[own].of(None), is_implicit=history.events.is_implicit)

    def _offer(self, rows: Indices) -> tuple[Indices, Mask | None]:
        """The items (m, K) in the order of their ids, and which of them are no padding."""
        logs = self.logs
        assert logs.items is not None
        if logs.offers is None or logs.offer_codes is None:
            return np.tile(logs.items.order, (len(rows), 1)), None
        items, available = logs.offers.padded(logs.offer_codes[rows])
        places = np.argsort(logs.items.order)[items] + len(logs.items.ids) * ~available
        return np.take_along_axis(items, places.argsort(axis=1), axis=1), None if available.all() else available

    def _ask(self, tasks: Indices, rows: Indices, live: Mask) -> None:
        assert self.logs.item_codes is not None
        items, available = self._offer(rows)
        encodings = {self.rows, *(player.rows for player in self.players.values())}
        offers = {encoded: encoded.offer(rows, items, available) for encoded in encodings}
        bounds = self.modeller.learnt.value.model.likelihood.bounds
        expected = self.modeller.predictions(tasks, offers[self.rows]).clip(*bounds)
        logged = np.arange(len(rows)), (items == self.logs.item_codes[rows, None]).argmax(axis=1)
        self.predicted[rows[live]] = expected[logged][live]
        slots = np.minimum(self.slots[rows], (items.shape[1] if available is None else available.sum(axis=1)) - 1)
        chances: dict[str, Array] = {}
        for name, (policy, population, encoded) in self.players.items():
            with blaming(policy):
                if self.has_slates:
                    chances[name] = population.slot_probabilities(tasks, offers[encoded], slots)
                else:
                    chances[name] = population.probabilities(tasks, offers[encoded])
        for name, chosen in self.rules.items():
            chances[name] = 1.0 * ((items == chosen[rows, None]) & (True if available is None else available))
        for name, chance in chances.items():
            # A rule may choose an item that the logs never show. That counts as an average one.
            direct = np.vecdot(chance, expected) + (1 - chance.sum(axis=1)) * expected.mean(axis=1)
            self.terms[name].chance[rows[live]] = chance[logged][live]
            self.terms[name].direct[rows[live]] = direct[live]
