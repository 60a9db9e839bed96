"""Walking logged tasks: in each row, what each method would have chosen, and what a model expects of that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.data.batches import similar_tasks
from banditmeta.data.features import as_arms
from banditmeta.data.logs import TaskLogs
from banditmeta.evaluation.estimates import Terms
from banditmeta.model.prior import Prior
from banditmeta.policies import BayesGreedy
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Adapter, usable

#: Tasks are walked together while their arms hold this many numbers.
AT_ONCE = 2**21


class Encoded:
    """The walked rows, in the features of one schema."""

    def __init__(self, logs: TaskLogs) -> None:
        assert logs.schema is not None and logs.schema.items is not None and logs.items is not None
        self.logs = logs
        self.schema = logs.schema
        self.positions = logs.schema.items.positions(logs.items.ids)

    def arms(self, rows: Indices, items: Indices) -> Array:
        """Some `items` (m, K) in each row's own context. A column that follows the item has each one's usual value.

        The logged item is no exception: arms that gave away which one was logged would bias every estimate.
        """
        contexts = np.repeat(self.logs.features[rows, : self.schema.item_features.start], items.shape[1], axis=0)
        return as_arms(self.schema, contexts, self.positions[items.ravel()]).reshape(*items.shape, -1)


class Contender(NamedTuple):
    policy: object
    population: Adapter
    rows: Encoded


class Walk:
    """Of some held-out tasks. A task's rows of one time are a *slate*: all are asked for before any is learnt from.

    Attributes
    ----------
    predicted : (n,)
        The `model`'s expected reward for each logged row.
    terms
        Of each player, and of each of the `rules`, which are given as each row's item.
    """

    def __init__(self, rows: Encoded, model: Prior, players: dict[str, Contender], rules: dict[str, Indices]) -> None:
        self.rows = rows
        self.logs = rows.logs
        self.model = model
        self.players = players
        self.rules = rules
        self.predicted = np.empty(self.logs.n_rows)
        self.terms = {name: Terms(*np.empty((2, self.logs.n_rows))) for name in (*players, *rules)}
        for tasks, slates in self._groups():
            self._walk(tasks, slates)

    def _groups(self) -> Iterator[tuple[Indices, Indices]]:
        """Tasks that can be walked in step, with the sizes of their slates."""
        logs = self.logs
        assert logs.items is not None
        begins = np.ones(logs.n_rows, dtype=bool) if logs.time is None else logs.time != np.roll(logs.time, 1)
        begins[logs.starts] = True
        sizes = np.diff(np.flatnonzero(begins), append=logs.n_rows).tolist()
        firsts = np.cumsum(begins)[logs.starts] - 1
        patterns: dict[tuple[int, ...], list[int]] = {}
        for task, span in enumerate(map(slice, firsts, [*firsts[1:], None])):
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
        profiles = None if self.model.profile_effect is None or logs.profiles is None else logs.profiles[tasks]
        self.modeller = BayesGreedy().start_batch(self.model, len(tasks), profiles=profiles)
        for steps in np.split(np.arange(slates.sum()), np.cumsum(slates)[:-1]):
            # A task that has ended goes through its last row again, and that is not counted.
            slate = logs.starts[tasks] + np.minimum(steps[:, None], logs.counts[tasks] - 1)
            for step, rows in zip(steps, slate, strict=True):
                self._ask(tasks, rows, step < logs.counts[tasks])
            for rows in slate:
                self.modeller.update(logs.features[rows], usable(self.model, logs.reward[rows]))
                for policy, population, encoded in self.players.values():
                    with blaming(policy):
                        population.update(tasks, encoded.logs.features[rows], logs.reward[rows])
        for player in self.players.values():
            player.population.finish(tasks)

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
        arms = {
            encoded: encoded.arms(rows, items)
            for encoded in {self.rows, *(player.rows for player in self.players.values())}
        }
        expected = self.modeller.predict(arms[self.rows])
        logged = np.arange(len(rows)), (items == self.logs.item_codes[rows, None]).argmax(axis=1)
        self.predicted[rows[live]] = expected[logged][live]
        chances: dict[str, Array] = {}
        for name, (policy, population, encoded) in self.players.items():
            with blaming(policy):
                chances[name] = population.probabilities(tasks, arms[encoded], available)
        for name, chosen in self.rules.items():
            chances[name] = 1.0 * ((items == chosen[rows, None]) & (True if available is None else available))
        for name, chance in chances.items():
            # A rule may choose an item that the logs never show. That counts as an average one.
            direct = np.vecdot(chance, expected) + (1 - chance.sum(axis=1)) * expected.mean(axis=1)
            self.terms[name].chance[rows[live]] = chance[logged][live]
            self.terms[name].direct[rows[live]] = direct[live]
