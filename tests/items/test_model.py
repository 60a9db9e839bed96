import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.learners.features import learn_features
from banditmeta.learners.settings import Settings


def test_a_tasks_rows_get_vectors_that_never_saw_them(make_ratings, with_ids, rng):
    ratings = make_ratings(films=400, each=10)[0].assign(rating=rng.standard_normal(2000))
    logs = with_ids(ratings)
    at = logs.schema.feature_names.index("item mean")
    served = logs.schema.items.vectors[logs.item_codes, 0]
    assert np.corrcoef(served, logs.reward)[0, 1] > 0.3
    for column in logs.features.T[at:]:
        assert abs(np.corrcoef(column, logs.reward)[0, 1]) < 0.1


def test_the_factors_and_one_more_are_kept_and_the_learner_finds_their_rank(make_ratings, with_ids):
    for taste, rank, factors in ((1, 2, 3), (0, 0, 0)):
        prior = bm.EmpiricalBayes().fit(with_ids(make_ratings(taste=taste)[0]))
        assert prior.rank == rank
        assert sum(name.startswith("item factor") for name in prior.schema.feature_names) == factors


def test_every_learner_gains_from_ids(make_ratings, with_ids, regrets):
    table = bm.Table(with_ids(make_ratings()[0]), arms=5, rounds=15)
    found = regrets(table, ["random", "item-mean", "trace-norm", "pair-moments", "empirical-bayes"], repeats=1)
    assert found["item-mean"] < 0.9 * found["random"]
    assert found[["trace-norm", "pair-moments"]].max() < found["item-mean"]
    assert found["empirical-bayes"] < 0.4 * found["item-mean"]


@pytest.mark.parametrize("kind", ["skewed", "alike", "mostly seen once"])
def test_it_is_not_worse_than_the_item_mean(kind, make_ratings, with_ids, regrets, rng):
    ratings = make_ratings(users=400, each=40, taste=0.3 * (kind == "mostly seen once"))[0]
    if kind == "skewed":
        ratings["rating"] = np.exp(ratings["rating"] + rng.standard_normal(len(ratings)))
    if kind == "mostly seen once":
        ratings["film"] = np.where(rng.random(len(ratings)) < 0.3, 1000 + ratings.index, ratings["film"])
    found = regrets(bm.Table(with_ids(ratings)), ["item-mean", "empirical-bayes", "auto"], repeats=3)
    assert found[["empirical-bayes", "auto"]].max() < 1.03 * found["item-mean"]


def test_the_item_mean_is_shrunk_and_popularity_counts(with_ids, rng):
    film = np.repeat(["good", "fair", "poor", "lucky"], [60, 90, 30, 1])
    rating = pd.Series(film).map({"good": 4.0, "fair": 3.0, "poor": 2.0, "lucky": 4.5}) + rng.normal(0, 1.5, 181)
    rating.iloc[-1] = 4.5
    logs = with_ids(pd.DataFrame({"user": np.arange(181), "film": film, "rating": rating}))
    for learner, order in ((bm.ItemMean(), "good lucky fair poor"), (bm.Popularity(), "fair good poor lucky")):
        assert (np.diff(bm.BayesGreedy().start(learner.fit(logs)).scores(order.split())) < 0).all()


@pytest.mark.parametrize("drinks", [2, 80])
def test_a_context_changes_which_item_wins(drinks, with_ids, rng):
    film, night = rng.integers(drinks, size=6000), rng.random(6000) < 0.5
    rating = np.where(film % 2 == night, 1.0, -1.0) + rng.normal(0, 0.5, 6000)
    when = np.where(night, "night", "morning")
    frame = pd.DataFrame({"user": np.arange(6000) // 30, "film": film, "when": when, "rating": rating})
    agent = bm.BayesGreedy().start(bm.EmpiricalBayes().fit(with_ids(frame, context=["when"])))
    for moment, signs in (("morning", [1, -1]), ("night", [-1, 1])):
        scores = agent.scores(pd.DataFrame({"film": [0, 1], "when": moment}))
        assert scores == pytest.approx(signs, abs=0.3)


def test_a_profile_moves_the_first_ranking(film_prior, make_ratings):
    films = make_ratings()[1]

    def taste(profile):
        scores = bm.BayesGreedy().start(film_prior, profile=profile).scores(films["film"])
        return scores[films["kind"] == "loud"].mean() - scores[films["kind"] == "calm"].mean()

    assert taste({"group": "young"}) - taste({"group": "old"}) == pytest.approx(3, rel=0.25)
    assert taste({"group": None}) == pytest.approx(taste(None))
    assert taste({"group": "old"}) < taste(None) < taste({"group": "young"})


def test_profiles_reach_the_replay(make_ratings, with_ids, regrets):
    ratings, films, users = make_ratings()
    found = [
        regrets(bm.Table(with_ids(ratings, films, known), rounds=2), ["empirical-bayes"], repeats=2).item()
        for known in (None, users)
    ]
    assert found[1] < 0.7 * found[0]


def test_new_items_are_scored_from_their_content(film_prior, tmp_path):
    new = pd.DataFrame({"film": ["n1", "n2"], "kind": ["calm", "loud"]})
    with pytest.warns(bm.DataWarning, match="2 of 2 rows have an item that the prior never saw"):
        scores = bm.BayesGreedy().start(film_prior, profile={"group": "young"}).scores(new)
    assert scores[1] - scores[0] > 0.8
    film_prior.with_items(new).save(tmp_path / "prior.json")
    agent = bm.BayesGreedy().start(bm.Prior.load(tmp_path / "prior.json"), profile={"group": "young"})
    assert agent.scores(["n1", "n2"]) == pytest.approx(scores)
    assert agent.scores([100, 101]).tolist() == agent.scores([{"film": "100"}, {"film": 101.0}]).tolist()


def test_huge_logs_are_fitted_on_a_sample_with_vectors_from_all(make_ratings, with_ids, film_prior):
    logs = with_ids(*make_ratings())
    sample = learn_features(logs, Settings(fitted_rows=3000))
    prior = bm.EmpiricalBayes().fit(sample)
    assert (sample.n_rows, logs.features.shape) == (3000, (5000, prior.dim))
    assert np.array_equal(prior.schema.items.vectors, film_prior.schema.items.vectors)
    assert prior.noise == pytest.approx(film_prior.noise, rel=0.05)


@pytest.mark.parametrize("films", [12, 40])
def test_an_unrated_item_is_ordinary_where_all_were_shown_equally_often(films, make_ratings, with_ids):
    ratings = make_ratings(users=300, films=films, each=films - 1)[0]
    prior = bm.EmpiricalBayes().fit(with_ids(ratings)).with_items(["new"])
    for _, own in ratings[ratings["user"] < 20].groupby("user"):
        agent = bm.BayesGreedy().start(prior)
        agent.update(own[:6], own["rating"][:6])
        known = agent.predict(own["film"].rename(None))
        assert abs(agent.predict(["new"]).item() - known.mean()) < 2 * known.std()


def test_repeated_ratings_do_not_drive_the_noise_to_zero(with_ids, rng):
    known, user, film = rng.standard_normal((100, 8)), np.arange(2000) // 20, rng.integers(8, size=2000)
    with pytest.warns(bm.DataWarning, match="repeat an earlier row"):
        logs = with_ids(pd.DataFrame({"user": user, "film": film, "rating": known[user, film]}))
    prior = bm.EmpiricalBayes().fit(logs)
    assert prior.noise * prior.model.random_effects.noise_share**0.5 == pytest.approx(0.1 * logs.reward.std(), rel=0.1)


def test_reading_logs_and_selecting_from_them_learns_nothing(make_ratings, with_ids, monkeypatch):
    monkeypatch.setattr("banditmeta.learners.features.ItemVectors", None)
    logs = with_ids(*make_ratings()).select(ids=[3, 5])
    assert (repr(logs), len(logs.item)) == ("TaskLogs(2 tasks, 50 rows, 60 items)", 50)


def test_a_plugin_gets_each_rows_own_item_vector(make_ratings, with_ids):
    logs = with_ids(make_ratings(films=12, each=8)[0].sample(frac=1, random_state=0))
    indicators = logs.features[:, [name.startswith("film=") for name in logs.schema.feature_names]]
    assert (100 + indicators.argmax(axis=1)).tolist() == logs.item.tolist()
    assert logs.dim == logs.features.shape[1]


@pytest.mark.parametrize("learner", [bm.ItemMean(), bm.Popularity()])
def test_a_ranking_trains_no_factors(learner, make_ratings, with_ids):
    logs = with_ids(make_ratings()[0])
    quick, full = (bm.BayesGreedy().start(learner.fit(own)) for own in (logs, learn_features(logs, Settings())))
    assert quick.prior.dim == 3 < full.prior.dim
    assert quick.predict(logs.item) == pytest.approx(full.predict(logs.item), abs=0.01)
