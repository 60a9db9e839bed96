"""Columns that say something of the item. In all these logs, a reward is 10 − 0.3·price and noise."""

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

pytestmark = pytest.mark.filterwarnings("ignore:each item is ranked at its own average")


def priced(items, spread, seed=0, rows=2000):
    rng = np.random.default_rng(seed)
    listed, film = rng.uniform(5, 20, items), rng.integers(items, size=rows)
    price = rng.normal(listed[film], spread)
    frame = pd.DataFrame({"user": np.arange(rows) // 20, "film": film, "price": price})
    return frame.assign(rating=rng.normal(10 - 0.3 * price, 0.3)), listed


@pytest.mark.parametrize("seed", range(4))
def test_a_price_counts_once(seed, with_ids):
    frame, listed = priced(40, 0.3, seed)
    agent = bm.BayesGreedy().start(bm.EmpiricalBayes().fit(with_ids(frame)))
    assert agent.predict({"film": np.arange(40), "price": listed}) == pytest.approx(10 - 0.3 * listed, abs=0.25)


@pytest.mark.parametrize(("items", "spread", "rows"), [(40, 8, 2000), (200_000, 0, 1000)])
def test_cheap_items_win_if_prices_vary_widely_or_items_are_seen_once(items, spread, rows, with_ids):
    frame, listed = priced(items, spread, rows=rows)
    with pytest.warns(bm.DataWarning, match="own average of column 'price'"):
        prior = bm.EmpiricalBayes().fit(with_ids(frame))
    assert listed[bm.BayesGreedy().start(prior).recommend(5)].mean() < 8


def test_an_unlogged_item_takes_its_price_from_the_table(with_ids):
    frame, listed = priced(40, 0.3)
    items = pd.DataFrame({"film": np.arange(42), "price": [*listed, 3, 22]})
    ranking = bm.BayesGreedy().start(bm.EmpiricalBayes().fit(with_ids(frame, items))).recommend(42)
    assert (ranking[0], ranking[-1]) == (40, 41)


@pytest.mark.parametrize("items", [20, 200])
@pytest.mark.parametrize("learner", [bm.EmpiricalBayes(), bm.Pooled()], ids=["empirical-bayes", "pooled"])
def test_a_new_item_is_predicted_from_its_price(items, learner, with_ids):
    new = pd.DataFrame({"film": [1000, 1001], "price": [7.0, 18]})
    for seed in range(3):
        prior = learner.fit(with_ids(priced(items, 0, seed)[0])).with_items(new)
        assert bm.BayesGreedy().start(prior).predict(new) == pytest.approx([7.9, 4.6], abs=0.6)


def test_columns_of_the_moment_or_the_user_do_not_follow_the_item(with_ids, rng):
    frame = priced(40, 0)[0]
    frame = frame.assign(hour=rng.integers(24, size=2000), age=rng.integers(20, 60, 100)[frame["user"]])
    assert with_ids(frame).schema.following_features == []
