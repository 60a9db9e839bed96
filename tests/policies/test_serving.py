import runpy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.policies.catalogue import catalogue_arms
from banditmeta.serving.events import Events
from banditmeta.serving.recommending import _in_step


@pytest.fixture(scope="module")
def large(film_prior):
    """Over 2,000 items, with distinct vectors."""
    table, rng = film_prior.schema.items, np.random.default_rng(0)
    vectors = table.vectors[rng.integers(60, size=2100)] + 0.1 * rng.standard_normal((2100, table.vectors.shape[1]))
    return replace(
        film_prior, schema=replace(film_prior.schema, items=replace(table, ids=np.arange(2100)[::-1], vectors=vectors))
    )


@pytest.mark.parametrize(
    "policy", [bm.Greedy(), bm.BayesGreedy(), bm.LinUCB(), bm.LinUCB(alpha=4), bm.Hedged()], ids=repr
)
def test_recommend_equals_sorting_all_scores(policy, large, rng):
    agent, ids, seen = policy.start(large, profile={"group": "old"}), np.arange(2100), []
    for k in (10, 1, 25, 3000):
        order = [film for film in np.argsort(-agent.scores(ids)).tolist() if film not in seen]
        assert agent.recommend(k, exclude=seen) == order[:k]
        assert agent.recommend(k, among=ids[::2], exclude=set(seen)) == [film for film in order if film % 2 == 0][:k]
        assert agent.rank(ids, k).tolist() == np.argsort(-agent.scores(ids))[:k].tolist()
        seen += order[:4]
        agent.update(order[:4], rng.normal(3, 1, 4))


def test_a_ranking_explores_as_choose_does(film_prior):
    for policy in (bm.EpsilonGreedy(1), bm.Uniform()):
        agent = policy.start(film_prior, rng=0)
        assert len({film for _ in range(60) for film in agent.recommend(10)}) == 60


def test_a_history_in_the_users_own_columns(film_prior, make_ratings):
    seen = make_ratings()[0].query("user == 3")
    agent, slow = (bm.Hedged().start(film_prior) for _ in range(2))
    agent.update(seen[:0], seen["rating"][:0])
    agent.update(seen, seen["rating"])
    for film, rating in zip(seen["film"], seen["rating"], strict=True):
        slow.update(film, rating)
    assert agent.weights == pytest.approx(slow.weights)
    assert len(set(agent.recommend(99, exclude=seen["film"])) | set(seen["film"])) == 60
    for same in (seen.to_dict("records"), seen.to_dict("list"), seen):
        assert agent.recommend(99, exclude=same) == agent.recommend(99, exclude=seen["film"])
        assert agent.recommend(among=same) == agent.recommend(among=seen["film"])
    with pytest.warns(bm.DataWarning, match="never saw"):
        assert sorted(agent.recommend(among=["101", "new", 101])) == ["101", "new"]
    with pytest.raises(ValueError, match="list of item ids"):
        agent.recommend(exclude=101)


def test_a_context_reaches_recommend(with_ids, rng, cli):
    drink, night = rng.integers(2, size=2000), rng.integers(2, size=2000)
    frame = pd.DataFrame({"user": np.arange(2000) // 20, "film": np.array(["coffee", "cocoa"])[drink], "night": night})
    prior = bm.Auto().fit(with_ids(frame.assign(rating=(drink == night) + rng.normal(0, 1, 2000)), context=["night"]))
    assert [bm.Hedged().start(prior).recommend(1, context={"night": n}) for n in (0, 1)] == [["coffee"], ["cocoa"]]
    assert bm.Hedged().start(prior).recommend(among=frame[:0]) == []
    prior.save("prior.json")
    pd.DataFrame({"user": [1, 2], "film": "coffee", "night": [0, None], "rating": 1}).to_csv("events.csv", index=False)
    assert "row 3, column 'night'" in cli("recommend", "prior.json", "events.csv")[2]
    assert "for 1 users" in cli("recommend", "prior.json", "events.csv", "--drop-missing", "--context", "night=1")[1]


@pytest.mark.parametrize(("out", "jobs"), [("best.csv", 1), ("best.parquet", 2)])
def test_the_command_serves_every_user_as_an_agent_would(out, jobs, cli, film_prior, make_ratings, monkeypatch):
    monkeypatch.setattr("banditmeta.serving.recommending.USERS", 2)
    ratings, _, users = make_ratings()
    events = ratings[ratings["user"] < 3].assign(user=lambda own: own["user"].map({0: "007", 1: "7", 2: "=1+1"}))
    events.rename(columns=str.upper).to_csv("events.csv", sep=";", decimal=",", index=False)
    users = users[:4].assign(user=["007", "7", "=1+1", "new"])
    users.to_csv("users.csv", index=False)
    film_prior.save("prior.json")
    status, _, err = cli(
        "recommend", "prior.json", "events.csv", "--profiles", "users.csv", "--top", 3, "--out", out, "--jobs", jobs
    )
    assert (status, err) == (0, "")
    found = pd.read_csv(out, dtype={"user": str}) if "csv" in out else pd.read_parquet(out)
    assert found["user"].unique().tolist() == ["007", "7", "'=1+1" if "csv" in out else "=1+1", "new"]
    for (_, profile), (_, own) in zip(users.iterrows(), found.groupby("user", sort=False), strict=True):
        agent, seen = bm.BayesGreedy().start(film_prior, profile=profile), events[events["user"] == profile["user"]]
        agent.update(seen, seen["rating"])
        assert (own["film"].tolist(), own["rank"].tolist()) == (agent.recommend(3, exclude=seen), [1, 2, 3])
        assert own["expected_reward"].to_numpy() == pytest.approx(agent.predict(own))
    assert "would overwrite the events" in cli("recommend", "prior.json", "events.csv", "--out", "events.csv")[2]


def test_the_sqlite_example_logs_what_evaluate_needs(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(root / "examples/make_ratings.py")
    assert runpy.run_path(root / "examples/serve_with_sqlite.py", run_name="__main__")["logs"].propensity.max() <= 1


def test_what_a_request_cannot_use_gets_a_note(film_prior, make_ratings, with_ids, cli, rng):
    agent = bm.Hedged().start(film_prior)
    assert agent.recommend(exclude=None) == agent.recommend()
    with pytest.warns(bm.DataWarning, match="exclude has ids .* such as '7'"):
        agent.recommend(exclude=[101, 7])

    ratings, _, users = make_ratings()
    users = users.assign(age=rng.integers(20, 60, len(users)))
    prior = bm.EmpiricalBayes().fit(with_ids(ratings.assign(rain=ratings.index % 2), None, users, context=["rain"]))
    with pytest.warns(bm.DataWarning, match="'group' is not used here; give it in the profile"):
        bm.Hedged().start(prior).recommend(context={"rain": 1, "group": "old"})
    with pytest.raises(ValueError, match="an id is not enough; give rows that also have rain"):
        bm.Hedged().start(prior).predict([101, 102])
    prior.save("prior.json")
    ratings[:0].to_csv("events.csv", index=False)
    users.rename(columns={"group": "tier"}).to_csv("users.csv", index=False)
    assert (
        "users.csv lacks the column 'group'"
        in cli("recommend", "prior.json", "events.csv", "--profiles", "users.csv")[2]
    )


def test_the_command_serves_the_moment_that_it_is_given(with_ids, rng, cli):
    drink, night = rng.integers(2, size=(2, 2000))
    frame = pd.DataFrame({"user": np.arange(2000) // 20, "film": np.array(["coffee", "cocoa"])[drink], "night": night})
    frame["rating"] = rng.normal(drink == night, 0.5)
    bm.EmpiricalBayes().fit(with_ids(frame, context=["night"])).save("prior.json")
    frame[:1].assign(film="water").to_csv("events.csv", index=False)
    for moment, best in ((0, "coffee"), (1, "cocoa")):
        cli("recommend", "prior.json", "events.csv", "--context", f"night={moment}", "--top", 1)
        assert pd.read_csv("recommendations.csv")["film"].tolist() == [best]


def test_an_event_of_an_unknown_item_counts_as_an_average_one(film_prior, cli):
    film_prior.save("prior.json")
    pd.DataFrame({"user": 1, "film": ["new"] * 3, "rating": [5.0, 4.5, 4.8]}).to_csv("events.csv", index=False)
    assert "never saw, such as 'new'" in cli("recommend", "prior.json", "events.csv", "--top", 60)[2]
    found, agent = pd.read_csv("recommendations.csv"), bm.BayesGreedy().start(film_prior)
    with pytest.warns(bm.DataWarning, match="never saw"):
        agent.update(["new"] * 3, [5.0, 4.5, 4.8])
    assert len(found) == 60
    assert found["expected_reward"].to_numpy() == pytest.approx(agent.predict(found))


def test_users_with_large_beliefs_are_served_a_few_at_a_time(film_prior):
    wide = SimpleNamespace(expansion=None, state=lambda: {"posterior": np.empty(2**21)}, item_statistics=list)
    events = Events(np.arange(7), np.zeros(8, dtype=int), *np.zeros((3, 0)), None, is_implicit=False)
    batches = _in_step(
        events, film_prior, SimpleNamespace(new_belief=lambda *_: wide), catalogue_arms(film_prior, None)
    )
    assert [len(users) for users, _ in batches] == [3, 3, 1]


def test_numbers_of_the_other_byte_order_are_read():
    agent = bm.LinUCB().start(bm.Prior([0, 0], np.eye(2), 1))
    agent.update(np.eye(2, dtype=">f8"), np.array([2, 4], dtype=">f8"))
    assert agent.scores(np.eye(2, dtype=">f8")) == pytest.approx(np.array([1, 2]) + 0.5 * 0.5**0.5)
