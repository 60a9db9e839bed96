"""The `Model` of implicit feedback, which is the factorisation itself; and the weight of its item-to-item term.

An item's features end with its bias and its factors z, scaled so that η = bias + zᵀu for a standard normal u. So the
model gives the bias a weight of 1, and z standard normal weights.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from banditmeta._support.checks import Array, Indices
from banditmeta._support.progress import progress
from banditmeta.data.features import features_of
from banditmeta.data.logs import TaskLogs
from banditmeta.data.schema import Schema
from banditmeta.inference.arms import Arms
from banditmeta.inference.random_effects import ItemPosterior
from banditmeta.learners.implicit.cooccurrence import residual_cooccurrence
from banditmeta.learners.items.factorisation import Factorisation
from banditmeta.learners.items.negatives import Sampler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli
from banditmeta.model.model import Component, ImplicitFeedback, Model, RandomEffects

#: A held-out task shows this many of its items, or at most half; and then the best few of the others are scored.
EVENTS, TOP = (2, 16), 10
#: Beside the neighbours of those, so many items with the highest mean η are ranked.
RANKED = 200
#: An item's share, its popularity and its bias come before its factors.
FIRST_FACTOR = 3


def implicit_model(
    schema: Schema, chosen: Indices, fitted: Factorisation, root: Array, variances: Array, times: csr_array
) -> Model:
    """With an item-to-item term of weight 1. The factorisation is of the `chosen` items, which have z = rootᵀ(1, v)."""
    d, r = len(schema.feature_names), root.shape[1]
    population = Component(np.eye(d)[d - r - 1], np.eye(d)[:, d - r :], 1.0, r)
    found, terms = residual_cooccurrence(fitted, times)
    neighbours = np.tile(np.arange(len(variances) - 1)[:, None], found.shape[1])
    cooccurrence = np.zeros(neighbours.shape)
    neighbours[chosen] = chosen[found]
    cooccurrence[chosen] = terms
    sampler = Sampler(fitted.sampling_shares(fitted.items))
    negatives, weights = sampler.sample(fitted.settings.agent_negatives, fitted.rng.random())
    features = features_of(schema, np.ones((len(negatives), 1)), chosen[negatives])
    implicit = ImplicitFeedback(features, weights, neighbours, cooccurrence)
    tasks = fitted.tasks
    if len(tasks.G):
        effect = tasks.G @ np.linalg.solve(tasks.covariance(), root)
        explained = effect.T @ (tasks.covariates.T @ tasks.covariates) @ effect / len(tasks.counts)
        implicit = replace(implicit, profile_factor=np.linalg.cholesky(np.eye(r) - explained))
        effect = population.factor @ (effect.T / tasks.scale)
        population = replace(population, profile_effect=effect, profile_mean=tasks.centre)
    return Model((population,), np.ones(1), Bernoulli(), 0.0, population, RandomEffects(variances, 1.0), implicit)


def with_weight(model: Model, weight: float) -> Model:
    """From a model whose item-to-item term has the weight 1."""
    terms = model.implicit
    assert terms is not None
    return replace(model, implicit=replace(terms, cooccurrence=weight * terms.cooccurrence, weight=weight))


def cooccurrence_weight(model: Model, schema: Schema, held_out: TaskLogs, settings: Settings) -> float:
    """The one under which held-out tasks' items rank highest."""
    assert schema.items is not None and held_out.item_codes is not None
    rng = np.random.default_rng(settings.seed)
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
    belief.observe_implicit(arms[None, history])
    item_to_item = belief.statistics.item_to_item
    likely = np.argpartition(arms.features @ -belief.weights[0], min(RANKED, len(arms.features) - 1))[:RANKED]
    ranked = np.setdiff1d(np.append(likely, item_to_item.items), history)
    mean, variance = belief.moments(arms[None, ranked])
    # This ranks as E σ(η) does, by MacKay's approximation.
    keys = (mean + (weights[:, None] - 1) * item_to_item.at(ranked)[:, 0]) / np.sqrt(1 + np.pi * variance / 8)
    hits = np.isin(ranked[np.argsort(-keys, axis=1)[:, :TOP]], others)
    return np.asarray(hits @ (1 / np.log2(2 + np.arange(hits.shape[1]))))
