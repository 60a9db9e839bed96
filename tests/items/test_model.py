import numpy as np
import pandas as pd
import pytest
from banditmeta.learners.items.factors import Factors, Ratings
from banditmeta.learners.items.latents import Latents, Pairs

import banditmeta as bm
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.items.slopes import Slopes
from banditmeta.learners.items.transformer import learn_features


def fitted(make_ratings):
    frame = make_ratings(users=60, films=20, each=18)[0]
    y = frame["rating"].to_numpy()
    ratings = Ratings(frame["user"].to_numpy(), frame["film"].to_numpy() - 100, (y - y.mean()) / y.std())
    rng = np.random.default_rng(0)
    return ratings, Factors(ratings, rng.standard_normal((20, 2)), rng.standard_normal((60, 1)), rng)


def plain_step(side, owner, other, reward, means, covariances, noise2):
    """Each member's mean-field posterior in y = bias + other's bias + vector · other's vector, row by row."""
    found = []
    for member, expected in enumerate(side.expected):
        precision = np.linalg.inv(side.covariance)
        pull = precision @ expected
        for j, y in zip(other[owner == member], reward[owner == member], strict=True):
            design, spread = np.append(1, means[j][1:]), covariances[j].copy()
            with_bias = np.append(0, spread[0, 1:])
            spread[0] = spread[:, 0] = 0
            precision = precision + (np.outer(design, design) + spread) / noise2
            pull = pull + ((y - means[j][0]) * design - with_bias) / noise2
        found.append((np.linalg.solve(precision, pull), np.linalg.inv(precision)))
    return tuple(map(np.array, zip(*found, strict=True)))


def test_a_sweep_equals_a_plain_loop(make_ratings, rng):
    (task, item, y), model = fitted(make_ratings)
    m, by_task = len(model.items.intercept), Pairs.of(task, item, y, (60, 20))
    assert m > 1
    start = rng.standard_normal((20, m))
    upper = np.triu_indices(m)
    message = Latents(start, np.array([np.outer(v, v)[upper] for v in start], dtype=np.float32)).design()
    tasks = model.tasks.posteriors(by_task, message, 0.3)
    items = model.items.posteriors(by_task.transposed(), tasks.design(), 0.3)
    of_tasks = plain_step(model.tasks, task, item, y, start, np.zeros((20, m, m)), 0.3)
    of_items = plain_step(model.items, item, task, y, *of_tasks, 0.3)
    for found, (means, covariances) in ((tasks, of_tasks), (items, of_items)):
        np.testing.assert_allclose(found.mean, means, atol=1e-4)
        second = covariances + means[:, :, None] * means[:, None, :]
        np.testing.assert_allclose(found.second, second[:, *upper], atol=1e-4)


def test_a_tasks_rows_get_vectors_that_never_saw_them(make_ratings, with_ids, rng):
    ratings = make_ratings(films=400, each=10)[0].assign(rating=rng.standard_normal(2000))
    logs = with_ids(ratings)
    at = logs.schema.feature_names.index("item mean")
    served = logs.schema.items.vectors[logs.item_codes, 0]
    assert np.corrcoef(served, logs.reward)[0, 1] > 0.3
    for column in logs.features.T[at:]:
        assert abs(np.corrcoef(column, logs.reward)[0, 1]) < 0.1


def test_the_number_of_factors_is_found(make_ratings, with_ids):
    for taste, factors in ((1, 2), (0, 0)):
        names = with_ids(make_ratings(taste=taste)[0]).schema.feature_names
        assert sum(name.startswith("item factor") for name in names) == factors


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
    found = regrets(bm.Table(with_ids(ratings)), ["item-mean", "empirical-bayes"], repeats=3)
    assert found["empirical-bayes"] < 1.03 * found["item-mean"]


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


def test_huge_logs_are_fitted_on_a_sample_with_vectors_from_all(make_ratings, with_ids, film_prior, monkeypatch):
    monkeypatch.setattr("banditmeta.data.logs.MOST_FITTED_ROWS", 3000)
    logs = with_ids(*make_ratings())
    prior = bm.EmpiricalBayes().fit(logs)
    assert (learn_features(logs).n_rows, logs.features.shape) == (3000, (5000, prior.dim))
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


def factorised(rng, noise):
    """400 users rate 12 of 150 films each. Gives the fitted model, its ratings, and all true ones."""
    truth = rng.normal([1.5, 0], 1, (400, 2)) @ rng.standard_normal((2, 150))
    truth = (truth - truth.mean()) / truth.std()
    user, film = np.repeat(np.arange(400), 12), rng.random((400, 150)).argsort()[:, :12].ravel()
    ratings = Ratings(user, film, rng.normal(truth[user, film], noise))
    return Factors(ratings, np.zeros((150, 0)), np.zeros((400, 0)), rng), ratings, truth


def test_an_items_appeal_is_what_the_average_user_gives_it(rng):
    model, _, truth = factorised(rng, 0.2)
    everyone = np.ones(400, dtype=bool)
    appeal = model.vectors(everyone)[:, 0]
    assert np.std(appeal - truth.mean(axis=0)) < 0.08
    # Moving every task by 1 along each factor adds each item's factors to its appeal.
    model.tasks.intercept[1:] += 1
    assert model.vectors(everyone)[:, 0] == pytest.approx(appeal + model.vectors(everyone)[:, 1:].sum(axis=1))


def test_rotating_the_factors_keeps_each_items_appeal(rng):
    model, ratings, _ = factorised(rng, 0.2)
    items, tasks = model._sweep(ratings, range(1))
    model.tasks.intercept[1:] += 1
    appeal = items.mean[:, 0] + items.mean[:, 1:] @ model.tasks.intercept[1:]
    model._drop_weak_factors(items, tasks, ratings)
    assert model.item_design.offset[:, 0] == pytest.approx(appeal, abs=1e-5)


def test_the_noise_is_learnt_and_the_factors_span_the_truth(rng):
    model, _, truth = factorised(rng, 0.2)
    everyone = np.ones(400, dtype=bool)
    assert (model.count, model.noise2**0.5) == (2, pytest.approx(0.2, rel=0.1))
    X = np.column_stack([np.ones(150), model.vectors(everyone)[:, 1:]])
    assert np.std(truth.T - X @ np.linalg.lstsq(X, truth.T)[0]) < 0.08


def test_reading_logs_and_selecting_from_them_learns_nothing(make_ratings, with_ids, monkeypatch):
    monkeypatch.setattr("banditmeta.learners.items.transformer.ItemVectors", None)
    logs = with_ids(*make_ratings()).select(ids=[3, 5])
    assert (repr(logs), len(logs.item)) == ("TaskLogs(2 tasks, 50 rows, 60 items)", 50)


def test_a_plugin_gets_each_rows_own_item_vector(make_ratings, with_ids):
    logs = with_ids(make_ratings(films=12, each=8)[0].sample(frac=1, random_state=0))
    indicators = logs.features[:, [name.startswith("film=") for name in logs.schema.feature_names]]
    assert (100 + indicators.argmax(axis=1)).tolist() == logs.item.tolist()
    assert logs.dim == logs.features.shape[1]


@pytest.mark.parametrize("learner", [bm.ItemMean(), bm.Popularity()])
def test_a_ranking_trains_no_factors_and_still_takes_the_logs_features(learner, make_ratings, with_ids):
    logs = with_ids(make_ratings()[0])
    quick, full = (bm.BayesGreedy().start(learner.fit(own)) for own in (logs, learn_features(logs)))
    assert quick.prior.dim == 3 < full.prior.dim
    assert quick.predict(logs.item) == pytest.approx(full.predict(logs.item), abs=0.01)
    assert quick.predict(logs.features) == pytest.approx(full.predict(logs.features), abs=0.01)


def test_slopes_match_em_item_by_item(rng):
    item, context, y = np.repeat([0, 2, 3], [2, 5, 30]), rng.standard_normal((37, 3)), rng.standard_normal(37)
    X = np.column_stack([np.ones(37), context / context.std(axis=0)])
    slopes = Slopes(item, context, y, np.zeros((4, 0)))
    precision, means, squares = np.linalg.inv(slopes.prior.covariance), slopes.prior.expected, 0
    for own in (0, 2, 3):
        rows, rewards = X[item == own], y[item == own]
        covariance = np.linalg.inv(precision + rows.T @ rows / slopes.noise2)
        means[own] = covariance @ (precision @ means[own] + rewards @ rows / slopes.noise2)
        squares += np.sum((rewards - rows @ means[own]) ** 2) + np.trace(rows @ covariance @ rows.T)
    assert slopes.vectors(np.ones(37, dtype=bool)) == pytest.approx(means[:, 1:] / context.std(axis=0))
    slopes._sweep(Blocks.stack(slopes.logs))
    assert slopes.noise2 == pytest.approx(squares / 37)
