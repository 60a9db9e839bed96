"""Replaying logs of choices: every item is on offer, and pays 1 if the new task chose it."""

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, Seed, as_generator, check_size, read_only
from banditmeta.data.features import features_of
from banditmeta.data.logs import TaskLogs
from banditmeta.environments.arrivals import first_times
from banditmeta.model.prior import Prior
from banditmeta.model.recoding import in_terms_of


class CatalogueWorld:
    """One split of the tasks. All players share one array of the items' features, which the past `logs` taught."""

    true_prior = None
    ordered = False

    def __init__(self, logs: TaskLogs, players: TaskLogs, rounds: int, notes: list[str]) -> None:
        schema = logs.schema
        assert schema is not None and schema.items is not None
        assert players.items is not None
        self.ids = players.items.ids
        if rounds > len(self.ids):
            raise ValueError(f"{rounds} rounds would show some of the {len(self.ids):,} items twice; lower rounds")
        check_size([("new_tasks", players.n_tasks), ("the items", len(self.ids))])
        self.logs = logs
        self.players = players
        self.rounds = rounds
        self.notes = notes
        self.schema = schema
        self.arms = read_only(features_of(schema, np.ones((len(self.ids), 1)), schema.items.positions(self.ids)))
        self.chose = np.zeros((players.n_tasks, len(self.ids)), dtype=bool)
        self.chose[players.owners, players.item_codes] = True

    def in_terms_of(self, prior: Prior) -> tuple[Prior, "CatalogueWorld"]:
        if prior.schema is None or prior.schema.items is None or prior.schema.columns:
            raise ValueError("to play the catalogue, a prior must know items by their ids alone")
        prior, players = in_terms_of(prior, self.players)
        return prior, CatalogueWorld(in_terms_of(prior, self.logs)[1], players, self.rounds, self.notes)

    def episode(self, rng: Seed) -> "CatalogueEpisode":
        return CatalogueEpisode(self, as_generator(rng).permutation(self.players.n_tasks))


class CatalogueEpisode:
    """A miss is a regret of 1, for as long as one of the task's items is left."""

    def __init__(self, world: CatalogueWorld, tasks: Indices) -> None:
        self.world = world
        self.tasks = tasks
        self.left = world.chose[tasks]
        #: As of the latest offer.
        self.was_left = self.left
        self.unshown = np.ones(self.left.shape, dtype=bool)
        self.offered_items = world.ids
        self.task_ids = world.players.task_ids[tasks]
        self.profiles = None if world.players.profiles is None else world.players.profiles[tasks]

    @property
    def times(self) -> Array | None:
        return first_times(self.world.players, self.tasks, self.world.rounds)

    def subset(self, tasks: Indices) -> "CatalogueEpisode":
        return CatalogueEpisode(self.world, self.tasks[tasks])

    def offer(self) -> tuple[Array, Mask]:
        self.was_left = self.left.copy()
        return np.broadcast_to(self.world.arms, (len(self.tasks), *self.world.arms.shape)), self.unshown.copy()

    @property
    def arm_regrets(self) -> Array:
        return np.asarray(1.0 * self.was_left.any(axis=1, keepdims=True) - self.was_left)

    def regrets_of(self, choices: Indices) -> Array:
        return np.asarray(1.0 * self.was_left.any(axis=1) - self.was_left[np.arange(len(choices)), choices])

    def step(self, choices: Indices) -> tuple[Array, Array]:
        shown = np.arange(len(choices)), choices
        regrets = self.regrets_of(choices)
        rewards = self.left[shown].astype(float)
        self.left[shown] = False
        self.unshown[shown] = False
        return rewards, regrets

    def step_list(self, lists: Indices) -> tuple[Array, Array]:
        shown, expected = (np.arange(len(lists))[:, None], lists), self.left.astype(float)
        self.left[shown] = self.unshown[shown] = False
        return expected[shown], expected
