"""The `Model` of implicit feedback, which is the factorisation itself; and the weight of its item-to-item term.

An item's features end with its bias and its factors z, scaled so that η = bias + zᵀu for a standard normal u. So the
model gives the bias a weight of 1, and z standard normal weights.
"""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.progress import progress
from banditmeta.data.features import features_of
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema
from banditmeta.inference.arms import Arms
from banditmeta.inference.random_effects import ItemPosterior
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli
from banditmeta.model.model import Component, ImplicitFeedback, Model, RandomEffects
from banditmeta.model.prior import Prior
from banditmeta.model.summary import summarise

#: A held-out task shows this many of its items, or at most half; and then the best few of the others are scored.
EVENTS, TOP = (2, 16), 10
#: Beside the neighbours of those, so many items with the highest mean η are ranked.
RANKED = 200
#: An item's share, its popularity and its bias come before its factors.
FIRST_FACTOR = 3


def implicit_model(schema: Schema) -> Model:
    assert schema.items is not None and schema.items.implicit is not None
    terms = schema.items.implicit
    d = len(schema.feature_names)
    r = len(schema.items.learnt) - FIRST_FACTOR
    population = Component(np.eye(d)[d - r - 1], np.eye(d)[:, d - r :], 1.0, r)
    if terms.profile_effect is not None:
        effect = population.factor @ terms.profile_effect
        population = replace(population, profile_effect=effect, profile_mean=terms.profile_mean)
    negatives = features_of(schema, np.ones((len(terms.negatives), 1)), terms.negatives)
    cooccurrence = terms.weight * terms.cooccurrence
    implicit = ImplicitFeedback(negatives, terms.negative_weights, terms.neighbours, cooccurrence, terms.profile_factor)
    return Model((population,), np.ones(1), Bernoulli(), 0.0, population, RandomEffects(terms.variances, 1.0), implicit)


def implicit_prior(logs: TaskLogs) -> Prior:
    """Of logs that `learn_features` made from implicit feedback."""
    assert logs.schema is not None and logs.schema.items is not None and logs.schema.items.implicit is not None
    terms = logs.schema.items.implicit
    model = implicit_model(logs.schema)
    scaler = Scaler.scaled(logs)
    summary = summarise(model.components, model.weights, model.likelihood, scaler.original_arm)
    return Prior.of(replace(model, summary=summary), diagnostics={"cooccurrence_weight": terms.weight}, **scaler.about)


def cooccurrence_weight(schema: Schema, held_out: TaskLogs, settings: Settings) -> float:
    """The one under which held-out tasks' items rank highest."""
    assert schema.items is not None and held_out.item_codes is not None
    rng = np.random.default_rng(settings.seed)
    model = implicit_model(schema)
    weights = np.array(settings.cooccurrence_weights)
    every = np.arange(len(schema.items.ids))
    arms = Arms(features_of(schema, np.ones((len(every), 1)), every), every)
    scores = np.zeros((held_out.n_tasks, len(weights)))
    for task, rows in enumerate(np.split(held_out.item_codes, held_out.starts[1:])):
        progress("Selecting on held-out tasks", task, held_out.n_tasks)
        items = np.unique(rows)
        for shown in np.unique(np.minimum(EVENTS, len(items) // 2)) if len(items) > 1 else ():
            belief = ItemPosterior(model.components[0], model, 1)
            if held_out.profiles is not None:
                belief.personalise(held_out.profiles[[task]])
            history, others = np.split(rng.permutation(items), [shown])
            scores[task] += _discounted_gains(belief, arms, history, others, weights)
    return float(weights[scores.sum(axis=0).argmax()])


def _discounted_gains(belief: ItemPosterior, arms: Arms, history: Indices, others: Indices, weights: Array) -> Array:
    """Of the top of the list, for each weight. The term is linear in it, so one belief of weight 1 serves all."""
    belief.observe_implicit(arms[history])
    item_to_item = belief.statistics.item_to_item
    likely = np.argpartition(arms.features @ -belief.weights[0], min(RANKED, len(arms.features) - 1))[:RANKED]
    ranked = np.setdiff1d(np.append(likely, item_to_item.items), history)
    mean, variance = belief.moments(arms[None, ranked])
    # This ranks as E σ(η) does, by MacKay's approximation.
    keys = (mean + (weights[:, None] - 1) * item_to_item.at(ranked)[:, 0]) / np.sqrt(1 + np.pi * variance / 8)
    hits = np.isin(ranked[np.argsort(-keys, axis=1)[:, :TOP]], others)
    return np.asarray(hits @ (1 / np.log2(2 + np.arange(hits.shape[1]))))
