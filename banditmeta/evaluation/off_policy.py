"""What a method would have earned on logs with propensities, before it is launched."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from banditmeta._checks import Array, Indices, check_integer, is_built_in, tell
from banditmeta._progress import progress
from banditmeta.catalogue import id_order
from banditmeta.evaluation.estimates import Evaluation, Terms
from banditmeta.features.learning import learn_features
from banditmeta.features.maps import as_arms, encode_like, positions_in
from banditmeta.fitting.blocks import similar_tasks, task_folds
from banditmeta.learners import Auto
from banditmeta.likelihoods import Normal, usual_likelihood
from banditmeta.logs import TaskLogs
from banditmeta.policies import BayesGreedy, Setting
from banditmeta.prior import Prior
from banditmeta.simulation.learning import Learning, default_prior
from banditmeta.simulation.methods import PUBLISHED, Method, Oracle, resolve_methods
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Adapter, Separate, Sharing, shares
from banditmeta.simulation.seeds import Seeds

USUAL = ("random", "popularity", "item-mean", "empirical-bayes", "auto")
#: Tasks are walked together while their arms hold this many numbers. All rows times all items may be this many.
AT_ONCE, MOST_PAIRS = 2**21, 2 * 10**10


def evaluate(
    logs: TaskLogs, methods: Iterable[str | Method] | None = None, *, folds: int = 5, seed: int = 0
) -> Evaluation:
    """Estimate each method's mean reward from logs that have an `item` and a `propensity` column.

    A method's prior comes from the other folds of tasks. Each task's rows are walked in order: the agent gives its
    probabilities over all items, in the order of their ids, and then learns from the logged row. So the value is that
    of choosing one item after the logged history, not of a history that the method made itself. Every item is taken
    to have been on offer.
    """
    if isinstance(methods, list | tuple) and "published" in methods:
        able = [name for name, own in PUBLISHED.items() if not own.refusal("transfer") and name not in methods]
        methods = [method for method in methods if method != "published"] + able
    resolved = resolve_methods(USUAL if methods is None else methods)
    _check(logs, resolved, folds, seed)
    assert logs.propensity is not None
    terms = {method.name: Terms(*np.empty((2, logs.n_rows))) for method in resolved}
    predicted = np.empty(logs.n_rows)
    notes = list[str]()
    # One model of the mean reward serves every method. It scores every item in every row, so it is a quick one.
    usual = usual_likelihood(logs.reward)
    model = Auto(likelihood=usual.name if usual.is_exhaustive else Normal.name, components=1, drift=0)
    places = np.argsort(id_order(logs.task_ids))
    masks = [mask[places] for mask in task_folds(logs.n_tasks, seed, folds=folds, enough=logs.n_tasks)]
    for number, held in enumerate(masks):
        progress("Walking the logs", number, len(masks))
        train = learn_features(logs.select(~held))
        seeds = Seeds(seed, number)
        walk = _Walk(logs.select(held), train)
        rows = np.repeat(held, logs.counts)
        players = {method.name: walk.enter(method, seeds, notes) for method in resolved}
        predicted[rows], found = walk.run(Learning().fit(model, train), players)
        for name, own in found.items():
            terms[name].chance[rows], terms[name].direct[rows] = own
    evaluation = Evaluation(logs, terms, predicted, notes)
    for note in evaluation.warnings:
        tell(note)
    return evaluation


def _check(logs: TaskLogs, methods: tuple[Method, ...], folds: int, seed: int) -> None:
    check_integer("folds", folds, 2)
    check_integer("seed", seed)
    if not isinstance(logs, TaskLogs):
        raise ValueError(f"logs must be a TaskLogs, not {type(logs).__name__}")
    if logs.propensity is None:
        raise ValueError(
            "each row needs the chance with which the logging policy chose its item; name that column with propensity "
            "(--propensity). If items were drawn uniformly, fill it with 1 over their number"
        )
    if logs.items is None:
        raise ValueError("the logs need item ids; name their column with item (--item)")
    if logs.n_tasks < 2:
        raise ValueError("priors come from other tasks, so the logs need at least two")
    pairs = logs.n_rows * len(logs.items.ids)
    if pairs > MOST_PAIRS:
        raise ValueError(f"the rows times the items are {pairs:,}, and the limit is {MOST_PAIRS:,}; use fewer tasks")
    for method in methods:
        if isinstance(method.learner, Oracle) or method.refusal("transfer"):
            raise ValueError(
                f"{method.name} cannot be evaluated: {method.refusal('transfer') or 'logs have no true prior'}"
            )
        if method.name == "logging":
            raise ValueError("the name 'logging' stands for the logging policy; give the method another")


@dataclass(frozen=True)
class _OneByOne:
    """A plug-in's batched agent may lack the `probabilities` that its single one has."""

    start: object


class _Walk:
    """One fold's held-out tasks."""

    def __init__(self, held: TaskLogs, train: TaskLogs) -> None:
        assert train.schema is not None and train.schema.items is not None
        self.train = train
        self.schema = train.schema
        self.own = held.own_features
        self.logs = encode_like(held, train.schema)
        #: The arms, as positions in the schema's table; and each row's arm.
        self.items = train.schema.items.order
        self.logged = np.argsort(self.items)[positions_in(train.schema, held)]
        self.setting = Setting(train.dim, held.n_tasks, int(held.counts.max()), train, held.profiles, "transfer")

    def enter(self, method: Method, seeds: Seeds, notes: list[str]) -> tuple[object, Adapter]:
        policy: Any = deepcopy(method.policy)
        learning = Learning()
        prior = default_prior(self.train.dim)
        if method.learner is not None and not isinstance(method.learner, Oracle):
            prior = learning.fit(method.learner, self.train)
        notes += [f"{method.name}: {note}" for note in learning.notes]
        prior = prior if prior.schema else replace(prior, schema=self.schema)
        rng = seeds.rng("policy", method.name)
        with blaming(policy):
            if shares(policy):
                return policy, Sharing(policy, prior, self.setting, rng)
            return policy, Separate(
                policy if is_built_in(policy) else _OneByOne(policy.start), prior, self.setting, rng
            )

    def run(self, model: Prior, players: dict[str, tuple[object, Adapter]]) -> tuple[Array, dict[str, Terms]]:
        """The model's prediction for each logged row, and each player's terms."""
        logs = self.logs
        predicted = np.empty(self.logs.n_rows)
        terms = {name: Terms(*np.empty((2, logs.n_rows))) for name in players}
        for tasks in self._groups(alone=any(player.copies for _, player in players.values())):
            profiles = None if model.profile_effect is None or logs.profiles is None else logs.profiles[tasks]
            modeller = BayesGreedy().start_batch(model, len(tasks), profiles=profiles)
            each = np.arange(len(tasks))
            for step in range(logs.counts[tasks].max()):
                # A task that has ended goes through its last row again, and that is not counted.
                live = step < logs.counts[tasks]
                rows = logs.starts[tasks] + np.minimum(step, logs.counts[tasks] - 1)
                arms = self._arms(rows)
                row = (logs.features[rows], logs.reward[rows])
                expected = modeller.predict(arms)
                logged = self.logged[rows]
                counted = rows[live]
                predicted[counted] = expected[each, logged][live]
                modeller.update(*row)
                for name, (policy, player) in players.items():
                    with blaming(policy):
                        chances = player.probabilities(tasks, arms)
                        player.update(tasks, *row)
                    terms[name].chance[counted] = chances[each, logged][live]
                    terms[name].direct[counted] = np.vecdot(chances, expected)[live]
            for _, player in players.values():
                player.finish(tasks)
        return predicted, terms

    def _groups(self, *, alone: bool) -> Iterator[Indices]:
        size = 1 if alone else max(AT_ONCE // (max(len(self.items), self.logs.dim) * self.logs.dim), 1)
        for tasks in similar_tasks(self.logs.counts, 1):
            yield from np.array_split(tasks, -(-len(tasks) // size))

    def _arms(self, rows: Indices) -> Array:
        """Every item, in each row's own context. A column that follows the item has each one's usual value.

        The logged item is no exception: arms that gave away which one was logged would bias every estimate.
        """
        own = np.repeat(self.own[rows], len(self.items), axis=0)
        return as_arms(self.schema, own, np.tile(self.items, len(rows))).reshape(len(rows), len(self.items), -1)
