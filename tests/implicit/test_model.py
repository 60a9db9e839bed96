"""The model of implicit feedback, against dense formulas and against a shop whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

import banditmeta as bm
from banditmeta.evaluation.precision import list_scores, recommender_of
from banditmeta.inference.implicit_feedback import implicit_posterior

EVERY = list(range(90))


def test_choices_move_a_belief_to_the_mode_of_its_posterior(rng, monkeypatch):
    monkeypatch.setattr("banditmeta.inference.implicit_feedback.SETTLED", 1e-9)
    X, weights = rng.standard_normal((30, 3)), rng.uniform(1, 3, 30)
    S, a = np.tril(rng.standard_normal((3, 3))) / 2 + np.eye(3), rng.standard_normal(3)

    def loss(w):
        p, u = expit(X @ w), np.linalg.solve(S, w - a)
        return u @ u / 2 - np.log(p[:4] / (weights @ p)).sum()

    # Beside it, a task with other rows that do not count.
    chosen, counted = np.array([X[:5], X[5:10]]), np.arange(5) < [[4], [0]]
    found = implicit_posterior(np.array([a, a]), np.array([S, S]), chosen, counted, X, weights)
    mode = minimize(loss, a).x
    p = expit(X @ mode)
    information = 4 * np.cov((X * (1 - p)[:, None]).T, aweights=weights * p, bias=True)
    assert a + found.mode @ S.T == pytest.approx(np.array([mode, a]), abs=5e-3)
    assert found.precision == pytest.approx(np.eye(3) + np.array([S.T @ information @ S, 0 * S]), abs=2e-2)
    assert found.log_posterior == pytest.approx([-loss(mode), 0], abs=5e-3)


def test_with_no_events_an_item_has_its_share_of_the_users(shop):
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(shop[0], task="user", item="item"))
    shares = shop[0].groupby("item").size() / 451
    assert bm.BayesGreedy().start(prior).predict(EVERY) == pytest.approx(shares, rel=0.01)


@pytest.mark.parametrize("policy", [bm.BayesGreedy(), bm.Hedged(), bm.LinUCB(), bm.Greedy()], ids=repr)
def test_choices_a_profile_and_misses_each_tell_the_department(policy, shop_prior):
    chose, passed = policy.start(shop_prior, rng=0), policy.start(shop_prior, rng=0)
    chose.update([2, 5, 11])
    passed.update([0, 1, 3, 4, 6, 7, 9, 10, 2], [0] * 8 + [1])
    agents = [policy.start(shop_prior, rng=0, profile={"group": "tools"})] + [chose, passed] * (policy != bm.Greedy())
    for agent in agents:
        assert [item % 3 for item in agent.recommend(6, exclude=range(12))] == [2] * 6


def test_a_known_profile_leaves_less_open(shop_prior):
    unknown, known = (bm.BayesGreedy().start(shop_prior, profile=own) for own in (None, {"group": "toys"}))
    widths = [np.diff(logit(agent.interval([4]))).item() for agent in (unknown, known)]
    assert widths[1] < 0.6 * widths[0]
    assert bm.BayesGreedy().start(shop_prior, profile={"group": None}).interval([4]) == pytest.approx(
        unknown.interval([4])
    )


def test_the_item_to_item_term_counts_both_ways(shop_prior):
    chose, shown, passed, plain = (bm.BayesGreedy().start(shop_prior) for _ in range(4))
    chose.update(30)
    shown.update(30, 1)
    passed.update(30, 0)
    assert chose.recommend(1, exclude=[30]) == shown.recommend(1, exclude=[30]) == shop_prior.similar(30, 1) == [61]
    assert passed.predict([61]) < 0.7 * plain.predict([61])


def test_a_new_item_goes_by_its_content(shop_prior):
    prior = shop_prior.with_items(pd.DataFrame({"item": [200, 201], "kind": ["tea", "toys"]}))
    agent = bm.BayesGreedy().start(prior)
    agent.update([1, 4, 7])
    tea, toys = agent.predict([200, 201])
    assert toys > 2 * tea
    assert [item % 3 for item in prior.similar(201, 5)] == [1] * 5


def test_every_way_to_give_choices_is_the_same_and_survives_saving(shop_prior, tmp_path):
    frame, wanted = pd.DataFrame({"item": [30, 4]}), bm.Hedged().start(shop_prior)
    wanted.update([4, 30])
    for given in ({30, 4}, ["4", 30.0, 4], frame, frame["item"], frame.to_dict("records"), {"item": [30, 4]}):
        agent = bm.Hedged().start(shop_prior)
        agent.update(given)
        agent.save(tmp_path / "agent.json")
        agent = bm.load_agent(tmp_path / "agent.json")
        for again in (4, {"item": 30}, frame.iloc[0], [], np.append(1, shop_prior.schema.items.vectors[4])):
            agent.update(again)
        assert agent.scores(EVERY).tolist() == wanted.scores(EVERY).tolist()


def test_a_batch_on_one_shared_array_plays_as_single_agents_do(shop_prior, rng):
    X = np.column_stack([np.ones(90), shop_prior.schema.items.vectors])
    batch, agents = bm.Hedged().start_batch(shop_prior, 3), [bm.Hedged().start(shop_prior) for _ in range(3)]
    for items, rewards in zip(rng.choice([30, 61, 5, 7], (5, 3)), rng.integers(2, size=(5, 3)), strict=True):
        batch.update(X[items], rewards)
        for agent, item, reward in zip(agents, items, rewards, strict=True):
            agent.update(item, reward)
    assert batch.scores(np.broadcast_to(X, (3, *X.shape))) == pytest.approx(np.array([a.scores(X) for a in agents]))


def test_shuffled_logs_give_no_more_than_popularity(shop, rng):
    frame = shop[0].assign(item=rng.permutation(shop[0]["item"]))
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item")
    past, new = logs.select(np.arange(250)), logs.select(np.arange(250, logs.n_tasks))
    auto, popular = (
        list_scores(recommender_of(own.fit(past)), new, 3).precision.mean() for own in (bm.Auto(), bm.Popularity())
    )
    assert auto == pytest.approx(popular, abs=0.015)


def test_the_order_of_rows_and_repeats_change_no_vector(shop, shop_logs):
    again = pd.concat([shop[0], shop[0][::7]]).sample(frac=1, random_state=0)
    logs = bm.TaskLogs.from_frame(again, task="user", item="item", items=shop[1], profiles=shop[2])
    assert logs.schema.items.vectors == pytest.approx(shop_logs.schema.items.vectors)


@pytest.mark.parametrize(
    "rows", [[(1, 1)], [(1, 1), (1, 2)], [(u, 1) for u in range(9)], [(u, u) for u in range(30)]], ids=len
)
def test_tiny_logs_give_finite_scores(rows):
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(pd.DataFrame(rows, columns=["u", "i"]), task="u", item="i"))
    agent = bm.Hedged().start(prior)
    agent.update(1)
    assert np.isfinite(agent.scores(agent.recommend())).all()


def test_similar_items_of_any_prior(film_prior, make_ratings):
    kind = make_ratings()[1].set_index("film")["kind"]
    assert np.mean([np.mean(kind[film_prior.similar(film, 5)] == kind[film]) for film in kind.index]) > 0.8
    assert len(replace(film_prior, factor=film_prior.factor[:, :0], rank=0).similar("100", 99)) == 59
    with pytest.raises(ValueError, match="the prior has no item '7'"):
        film_prior.similar(7)
    with pytest.raises(ValueError, match="reward is missing"):
        bm.Hedged().start(film_prior).update([100])
