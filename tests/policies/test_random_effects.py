"""An item's own part, intervals and shortlists, against a Gaussian process and against scoring everything."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banditmeta as bm
from banditmeta.data.items import ItemTable
from banditmeta.model.likelihoods import StudentT
from banditmeta.model.model import RandomEffects
from banditmeta.policies.ties import top_of_each
from banditmeta.serving.events import Events
from banditmeta.serving.recommending import Lists, write_recommendations

SHARE = 0.6


def item_prior(rng, items=6, **changes):
    """Its arms, its items' own variances, and itself."""
    vectors, variances = rng.standard_normal((items, 3)) / 2, rng.uniform(0.05, 0.8, items + 1)
    table = ItemTable("film", np.arange(items), ("a", "b", "c"), vectors, 0, (), np.zeros(0), np.zeros((1, 3)))
    schema = bm.Schema((), True, items=table, roles={"task": "user", "reward": "y"})
    prior = bm.Prior(rng.standard_normal(4) / 2, rng.standard_normal((4, 3)) / 2, 0.9, schema=schema, **changes)
    prior = replace(prior, model=replace(prior.model, random_effects=RandomEffects(variances, SHARE)))
    return np.column_stack([np.ones(items), vectors]), variances[:-1], prior


def process(X, variances, prior, items, y):
    K, mean = X @ prior.covariance @ X.T + np.diag(variances), X @ prior.mean
    gain = np.linalg.solve(K[np.ix_(items, items)] + SHARE * 0.81 * np.eye(len(y)), K[items]).T
    return mean + gain @ (y - mean[items]), np.sqrt(np.diag(K - gain @ K[items]))


@pytest.mark.parametrize("items", [[0, 3, 5], [2, 2, 0, 2, 4, 0]], ids=["distinct", "repeated"])
def test_an_agent_is_the_gaussian_process_however_it_is_told(items, rng, tmp_path):
    X, variances, prior = item_prior(rng)
    y, every = rng.standard_normal(len(items)), list(range(6))
    mean, deviation = process(X, variances, prior, items, y)
    at_once, by_id, by_vector = (bm.LinUCB(alpha=2).start(prior) for _ in range(3))
    batch = bm.LinUCB(alpha=2).start_batch(prior, 2)
    at_once.update(items, y)
    for item, reward in zip(items, y, strict=True):
        by_id.update(item, reward)
        by_vector.update(X[item], reward)
        batch.update(X[[1, item]], [9, reward])
        by_id.save(tmp_path / "agent.json")
        by_id = bm.load_agent(tmp_path / "agent.json")
    for agent in (at_once, by_id, by_vector):
        assert agent.scores(every) == pytest.approx(mean + 2 * deviation)
        assert agent.interval(every, 0.8) == pytest.approx(np.transpose(stats.norm.interval(0.8, mean, deviation)))
    assert batch.predict([X, X])[1] == pytest.approx(mean)
    assert batch.interval([X, X])[1] == pytest.approx(at_once.interval(X))


def test_thompson_sampling_draws_the_own_parts_too(rng):
    X, variances, prior = item_prior(rng)
    draws = bm.LinTS().start_batch(prior, 4000, rng=0).scores(np.tile(X, (4000, 1, 1)))
    assert draws.var(axis=0) == pytest.approx(np.vecdot(X @ prior.covariance, X) + variances, rel=0.1)
    wins = np.bincount(draws.argmax(axis=1), minlength=6) / 4000
    assert bm.LinTS().start(prior).probabilities(X) == pytest.approx(wins, abs=0.04)


@pytest.mark.parametrize("policy", [bm.Greedy(), bm.BayesGreedy(), bm.Hedged(), bm.LinTS()], ids=repr)
def test_a_new_item_falls_alone(policy, film_prior):
    agent = policy.start(film_prior.with_items(["poor", "other"]), rng=0)
    agent.update(list(range(100, 112)), agent.predict(list(range(100, 112))))
    before = agent.predict(["other"]).item()
    agent.update(["poor"] * 10, [1.0] * 10)
    poor, other = agent.predict(["poor", "other"])
    assert poor < 1.3
    assert other > before - 0.7


def test_new_items_get_tried(film_prior):
    agent, tried = bm.Hedged().start(film_prior.with_items(["new"]), rng=0), []
    for _ in range(30):
        tried += agent.recommend(1, exclude=tried)
        agent.update(tried[-1], 3.0)
    assert "new" in tried


def test_a_mixtures_interval_has_its_quantiles():
    parts = [bm.Prior([mean], [[deviation]], 1) for mean, deviation in ((0, 1), (5, 0.5))]
    prior = bm.Prior([0], [[1]], 1, components=parts, weights=[3, 1])
    ends = bm.LinUCB().start(prior).interval([[1]], 0.8)[0]
    assert 0.75 * stats.norm.cdf(ends) + 0.25 * stats.norm.cdf(ends, 5, 0.5) == pytest.approx([0.1, 0.9], abs=1e-4)


@pytest.mark.parametrize("policy", [bm.Greedy(), bm.BayesGreedy(), bm.Hedged(), bm.Uniform()], ids=repr)
@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli", "ordinal", "amount"])
def test_an_interval_is_never_of_zero_width(policy, likelihood):
    agent = policy.start(bm.Prior([0.5, 0], np.zeros((2, 0)), 0.5, likelihood=likelihood))
    agent.update([1, 0], 1.0)
    low, high = agent.interval([[1, 0], [0, 0]]).T
    assert (low < high).all()
    with pytest.raises(ValueError, match="level must be below 1"):
        agent.interval([[1, 0]], 1)


@pytest.mark.parametrize("policy", [bm.BayesGreedy(), bm.LinUCB(), bm.Hedged()], ids=repr)
@pytest.mark.parametrize("likelihood", ["gaussian", StudentT(), "bernoulli", "ordinal", "count"], ids=str)
def test_a_shortlist_misses_no_item(policy, likelihood, rng):
    X, _, prior = item_prior(rng, 1500, likelihood=likelihood)
    agent = policy.start(prior, rng=0)
    for rows in (0, 3, 60):
        agent.update(X[rng.integers(20, size=rows)], np.ones(rows))
        best = np.argsort(-agent.scores(X))
        assert agent.recommend(5, exclude=best[:2]) == best[2:7].tolist()


@pytest.mark.parametrize("policy", [bm.BayesGreedy(), bm.LinUCB(), bm.Hedged(), bm.Greedy()], ids=repr)
@pytest.mark.parametrize("likelihood", ["gaussian", "bernoulli"])
@pytest.mark.parametrize(("keep_seen", "in_stock"), [(False, 300), (True, 150), (False, 6)])
def test_users_who_are_served_in_step_get_their_own_lists(policy, likelihood, keep_seen, in_stock, rng, tmp_path):
    """Many have as many events, with repeats in different places. A small stock leaves lists of uneven length."""
    X, _, prior = item_prior(rng, 300, likelihood=likelihood)
    bounds = np.cumsum([0, *rng.choice([0, 2, 7], 15)])
    items, y = rng.integers(9, size=bounds[-1]), 1.0 * rng.integers(2, size=bounds[-1])
    events = Events(np.arange(15), bounds, items, np.ones((len(y), 1)), y, None, is_implicit=False)
    lists = Lists(policy=policy, top=4, keep_seen=keep_seen, stock=np.arange(in_stock))
    with (tmp_path / "lists.csv").open("wb") as file:
        write_recommendations(prior, events, lists, file, True, jobs=1, seed=0)
    found = pd.read_csv(tmp_path / "lists.csv")
    for user, rows in enumerate(map(slice, bounds, bounds[1:])):
        agent, own = policy.start(prior), found[found["user"] == user]
        for item, reward in zip(items[rows], y[rows], strict=True):
            agent.update(item, reward)
        ranked = np.argsort(-agent.scores(X[:in_stock]))
        assert own["film"].tolist() == [item for item in ranked if keep_seen or item not in items[rows]][:4]
        assert own["expected_reward"].to_numpy(float) == pytest.approx(agent.predict(X)[own["film"]])


def test_each_users_ties_are_broken_at_random_and_a_short_list_is_padded(rng):
    best = top_of_each(np.array([[1, 3, 1, 1, 0]] * 300 + [[-np.inf, 2, -np.inf, -np.inf, -np.inf]]), 2, rng)
    assert (best[:, 0] == 1).all()
    assert best[-1, 1] == -1
    assert np.bincount(best[:-1, 1]) == pytest.approx([100, 0, 100, 100], abs=25)
