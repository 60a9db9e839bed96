"""The model of logs of choices. `features.choices` has fitted all of it but the weight of the tight pairs."""

from dataclasses import replace

import numpy as np

from banditmeta._checks import Array, Indices
from banditmeta._progress import progress
from banditmeta.beliefs.own_parts import ItemPosterior
from banditmeta.features.choices import ChoiceFit, LearntChoices
from banditmeta.features.maps import features_of
from banditmeta.fitting.significance import is_clear_gain
from banditmeta.fitting.units import Units
from banditmeta.logs import TaskLogs
from banditmeta.model import summarise
from banditmeta.prior import Prior

#: The weights that are tried. At 10, a lift of 0.1 multiplies an item's odds by e.
PAIR_WEIGHTS = np.array([0, 1, 2, 4, 6, 9, 13, 20])
#: A held-out task shows so many of its items, or at most half; and then the best few of the others are scored.
EVENTS, TOP = (2, 16), 10
#: Beside the items with a lift, so many with the highest mean η are ranked.
RANKED = 200


def prior_of_choices(logs: TaskLogs, seed: int) -> Prior:
    """Of logs that `learn_choices` made."""
    assert logs.choices is not None
    model = logs.choices.whole.model
    assert model.choices is not None
    weight = pair_weight(logs.choices, seed)
    units = Units.scaled(logs)
    summary = summarise(model.components, model.weights, model.likelihood, units.users_arm)
    model = replace(model, summary=summary, choices=replace(model.choices, lifts=weight * model.choices.lifts))
    return Prior.of(model, diagnostics={"pair_weight": weight}, **units.about)


def pair_weight(learnt: LearntChoices, seed: int) -> float:
    """The one under which held-out tasks' items rank highest, if that is a clear gain over none."""
    trial, held_out = learnt.trial, learnt.held_out
    if trial is None or held_out is None or held_out.item_codes is None:
        return 0.0
    rng = np.random.default_rng(seed)
    assert trial.schema.items is not None
    every = np.arange(len(trial.schema.items.ids))
    arms = np.column_stack([features_of(trial.schema, np.ones((len(every), 1)), every), every])
    scores = np.zeros((held_out.n_tasks, len(PAIR_WEIGHTS)))
    for task, rows in enumerate(np.split(held_out.item_codes, held_out.starts[1:])):
        progress("Judging on held-out tasks", task, held_out.n_tasks)
        own = np.unique(rows)
        profile = None if held_out.profiles is None else held_out.profiles[[task]]
        for shown in np.unique(np.minimum(EVENTS, len(own) // 2)) if len(own) > 1 else ():
            history, others = np.split(rng.permutation(own), [shown])
            scores[task] += _gains(trial, arms, profile, history, others)
    best = scores.sum(axis=0).argmax()
    return float(PAIR_WEIGHTS[best]) if is_clear_gain(scores[:, best] - scores[:, 0]) else 0.0


def _gains(fit: ChoiceFit, arms: Array, profile: Array | None, history: Indices, others: Indices) -> Array:
    """The discounted gain of the top of the list, for each weight. Lifts are linear in it, so one agent serves all."""
    belief = ItemPosterior(fit.model.components[0], fit.model, 1)
    if profile is not None:
        belief.personalise(profile)
    belief.observe_choices(arms[history])
    likely = np.argpartition(-arms[:, :-1] @ belief.weights[0], min(RANKED, len(arms) - 1))[:RANKED]
    ranked = np.setdiff1d(np.append(likely, belief.tally.lifts.items), history)
    mean, variance = (own[0] for own in belief.moments(arms[None, ranked]))
    lifts = belief.tally.lifts.sums[belief.tally.lifts.find(ranked), 0]
    # This ranks as E σ(η) does, by MacKay's approximation.
    keys = (mean + (PAIR_WEIGHTS[:, None] - 1) * lifts) / np.sqrt(1 + np.pi * variance / 8)
    hits = np.isin(ranked[np.argsort(-keys, axis=1)[:, :TOP]], others)
    return np.asarray(hits @ (1 / np.log2(2 + np.arange(hits.shape[1]))))
