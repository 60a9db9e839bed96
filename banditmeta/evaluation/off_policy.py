"""What a method would have earned on logs with propensities, before it is launched."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from banditmeta._support.checks import check_integer, tell
from banditmeta._support.progress import progress
from banditmeta.data.features import encode_like
from banditmeta.data.logs import TaskLogs
from banditmeta.data.lots import known_rows
from banditmeta.data.splits import task_folds
from banditmeta.data.times import as_numbers
from banditmeta.evaluation.estimates import Evaluation, Terms
from banditmeta.evaluation.history import History
from banditmeta.evaluation.rules import Rule
from banditmeta.evaluation.slates import contradiction, in_slots
from banditmeta.evaluation.walk import Contender, Encoded, Walk
from banditmeta.learners import Auto
from banditmeta.learners.features import learn_features
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice, Normal, usual_likelihood
from banditmeta.model.prior import Prior
from banditmeta.model.recoding import in_terms_of
from banditmeta.policies import BayesGreedy, Setting
from banditmeta.simulation.learning import Learning, default_prior
from banditmeta.simulation.learnt import Learnt
from banditmeta.simulation.methods import PUBLISHED, SEEN_BEFORE, Method, Oracle, resolve_methods
from banditmeta.simulation.outcomes import blaming
from banditmeta.simulation.populations import Separate
from banditmeta.simulation.protocols import USUAL_PROTOCOL
from banditmeta.simulation.seeds import Seeds
from banditmeta.simulation.sharing import population_of

USUAL = ("random", "popularity", "item-mean", "empirical-bayes", "auto")
#: All rows times their items may be this many.
MOST_PAIRS = 2 * 10**10
NO_TIME = (
    "the logs have no time (--time), so each task's rows are taken to have happened one by one, in the file's order"
)


def evaluate(
    logs: TaskLogs, methods: Iterable[str | Method] | None = None, *, folds: int = 5, seed: int = 0, history: Any = None
) -> Evaluation:
    """Estimate each method's mean reward from logs that have an `item` and a `propensity` column.

    A learner's prior comes from the other folds of tasks. A method may also have a fitted `Prior`, or a `Rule` as its
    policy. Each task's rows are walked in order of time: the agent gives its probabilities over the items on offer, in
    the order of their ids, and then learns from the logged row. Rows of one time are all asked for first. So the value
    is that of one choice after the logged history, not of a history that the method made itself. For slates, it is the
    mean over the slots. There is no estimate if the slots compete, or if rows plainly belong to slates that were not
    named.

    `history` has events that the logging policy did not choose, such as organic purchases: a `TaskLogs`, or a frame or
    a path with the logs' names for the task, the item, the time and perhaps the reward. An agent learns each of its
    task's events before its first row of a later time.
    """
    if isinstance(methods, list | tuple) and "published" in methods:
        able = [name for name, entry in PUBLISHED.items() if not entry.refusal(USUAL_PROTOCOL) and name not in methods]
        methods = [method for method in methods if method != "published"] + able
    resolved = resolve_methods(USUAL if methods is None else methods)
    _check(logs, resolved, folds, seed)
    as_read = logs.changed(slate=None)
    logs, slots, notes = in_slots(logs)
    rules = {method.name: method.policy.choices(logs) for method in resolved if isinstance(method.policy, Rule)}
    given = {m.name: _given(m, logs) for m in resolved if isinstance(m.learner, Prior) and m.name not in rules}
    notes += [NO_TIME] * (logs.time is None and logs.slate is None and logs.n_rows > logs.n_tasks)
    events = None if history is None else History(history, logs)
    if events:
        notes += events.notes
        for name, (prior, _) in given.items():
            events.check_unseen(name, prior)
    terms = {method.name: Terms(*np.empty((2, logs.n_rows))) for method in resolved}
    predicted = np.empty(logs.n_rows)
    # One model of the mean reward serves every method. It scores every item in every row, so it is a quick one.
    usual = usual_likelihood(logs.reward)
    model = Auto(
        likelihood=usual.name if usual.is_exhaustive else Normal.name, components=1, drift=0, representation="linear"
    )
    masks = task_folds(logs.n_tasks, seed, folds=folds)
    for number, held in enumerate(masks):
        progress("Walking the logs", number, len(masks))
        train = learn_features(logs.select(~held), Settings(seed=seed))
        encoded = Encoded(encode_like(logs.select(held), train.schema))
        longest = int(encoded.logs.counts.max() + (events.events.counts.max() if events else 0))
        players = {}
        for method in resolved:
            rng = Seeds(seed, number).rng("policy", method.name)
            if method.name in given:
                prior, recoded = given[method.name]
                own = Encoded(recoded.select(held))
                players[method.name] = _player(method, prior, recoded.select(~held), own, longest, rng)
            elif method.name not in rules:
                players[method.name] = _player(method, _fitted(method, train, notes), train, encoded, longest, rng)
        rows = np.repeat(held, logs.counts)
        setting = Setting(train.dim, encoded.logs.n_tasks, longest, profiles=encoded.logs.profiles)
        modeller = Separate(BayesGreedy(), Learnt(Learning().fit(model, train)), setting, np.random.default_rng(seed))
        walk = Walk(encoded, slots[rows], modeller, players, {name: own[rows] for name, own in rules.items()}, events)
        predicted[rows] = walk.predicted
        for name, found in walk.terms.items():
            terms[name].chance[rows], terms[name].direct[rows] = found
    objection = contradiction(as_read if logs.slate is None else logs)
    doubts = [f"{name}: {SEEN_BEFORE}" for name, (prior, _) in given.items() if not _is_from_before(prior, logs)]
    evaluation = Evaluation(logs, terms, predicted, notes, doubts, objection)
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
    if logs.weight is not None:
        raise ValueError("each row must be one decision; leave out weight and trials")
    if logs.n_tasks < 2:
        raise ValueError("priors come from other tasks, so the logs need at least two")
    pairs = logs.n_rows * (len(logs.items.ids) if logs.offers is None else logs.offers.widest)
    if pairs > MOST_PAIRS:
        raise ValueError(f"the rows times the items are {pairs:,}, and the limit is {MOST_PAIRS:,}; use fewer tasks")
    for method in methods:
        if isinstance(method.learner, Oracle) or method.refusal(USUAL_PROTOCOL):
            raise ValueError(
                f"{method.name} cannot be evaluated: {method.refusal(USUAL_PROTOCOL) or 'logs have no true prior'}"
            )
        if isinstance(prior := method.learner, Prior) and prior.seen and known_rows(logs, prior.seen.lots).any():
            raise ValueError(f"{method.name}: its prior has learnt from these rows; evaluate one from before them")
        if isinstance(prior, Prior) and prior.likelihood == Choice.name:
            raise ValueError(f"{method.name}: its prior is of choices, and an estimate needs each slot's own reward")
        if method.name == "logging":
            raise ValueError("the name 'logging' stands for the logging policy; give the method another")


def _is_from_before(prior: Prior, logs: TaskLogs) -> bool:
    """Whether it has learnt from nothing but earlier times."""
    lots = prior.seen.lots if prior.seen else ()
    start = -np.inf if logs.time is None else as_numbers(logs.time).min()
    return bool(lots) and all(lot.has_times and lot.last < start for lot in lots)


def _given(method: Method, logs: TaskLogs) -> tuple[Prior, TaskLogs]:
    """Its fitted prior, and the logs in that one's features."""
    prior = method.learner
    assert isinstance(prior, Prior)
    if prior.schema is None or prior.schema.items is None:
        raise ValueError(f"{method.name}: its prior has no items; fit it on logs with an item column (--item)")
    return in_terms_of(prior, logs)


def _fitted(method: Method, train: TaskLogs, notes: list[str]) -> Any:
    if isinstance(method.learner, Oracle | Prior | None):
        return replace(default_prior(train.dim), schema=train.schema)
    learning = Learning()
    prior = learning.fit(method.learner, train)
    notes += [f"{method.name}: {note}" for note in learning.notes]
    return prior


def _player(
    method: Method, prior: Prior, train: TaskLogs, rows: Encoded, rounds: int, rng: np.random.Generator
) -> Contender:
    setting = Setting(train.dim, rows.logs.n_tasks, rounds, train, rows.logs.profiles, USUAL_PROTOCOL)
    with blaming(method.policy):
        return Contender(
            method.policy, population_of(method.policy, Learnt(prior), setting, rng, is_evaluated=True), rows
        )
