"""A prior that learns from new rows."""

import runpy

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.data.lots import known_rows, lots_of

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def logs_of(frame):
    return bm.TaskLogs.from_frame(frame, task="user" if "user" in frame else None, item="item", reward="y")


def expected(prior, items):
    return bm.BayesGreedy().start(prior).predict(items)


def rated(rng, vectors, means, users, each=20):
    user, item = np.repeat(np.arange(users), each), rng.integers(len(means), size=users * each)
    liking = means[item] + np.vecdot(rng.standard_normal((users, 1))[user], vectors[item])
    return pd.DataFrame({"user": user, "item": item, "y": rng.normal(liking, 0.5)})


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    vectors, means = rng.standard_normal((51, 1)), rng.normal(0, 0.5, 51)
    vectors[50], means[50] = 1.5, 1
    return vectors, means, bm.Auto().fit(logs_of(rated(rng, vectors[:50], means[:50], 300)))


def test_a_new_items_mean_is_the_conjugate_posterior_however_its_rows_are_batched(shop, rng):
    prior = shop[2].with_items(["new"])
    frame = pd.DataFrame({"item": "new", "y": rng.normal(0.4, 1, 40)})
    updated = prior.updated(logs_of(frame))
    before, spread = expected(prior, ["new"]).item(), updated.model.random_effects.levels.variance
    agent = bm.BayesGreedy().start(prior)
    row = agent.belief.moments(agent._read("arms", ["new"], 1, prior.dim))[1].item() + agent.belief.noise**2
    row -= updated.model.random_effects.levels.fitted_variance  # That part is shared by the rows.
    wanted = before + (frame["y"].mean() - before) * spread / (spread + row / 40)
    assert expected(updated, ["new"]) == pytest.approx(wanted, abs=1e-3)
    for part in (frame[:10], frame[10:25], frame[25:]):
        prior = prior.updated(logs_of(part))
    assert expected(prior, ["new"]) == pytest.approx(wanted, abs=0.05)
    assert expected(prior, list(range(50))) == pytest.approx(expected(shop[2], list(range(50))))


def test_it_learns_who_likes_a_new_item(shop, rng):
    vectors, means, prior = shop
    prior = prior.updated(logs_of(rated(rng, vectors, means, 150)))
    for taste in (-1, 1):
        agent = bm.BayesGreedy().start(prior)
        agent.update(list(range(30)), means[:30] + taste * vectors[:30, 0])
        assert agent.predict([50]) == pytest.approx(1 + 1.5 * taste, abs=0.35)


@pytest.mark.parametrize("learner", [bm.Auto(), bm.ItemMean(), bm.EmpiricalBayes()], ids=repr)
def test_a_new_item_may_be_clicked_far_more_than_items_that_were_all_alike(learner, rng):
    old = pd.DataFrame({"item": rng.integers(4, size=6000), "y": 1.0 * (rng.random(6000) < 0.03)})
    new = pd.DataFrame({"item": 9, "y": 1.0 * (rng.random(600) < 0.3)})
    prior = learner.fit(logs_of(old)).updated(logs_of(new))
    assert expected(prior, [0, 9]) == pytest.approx([0.03, new["y"].mean()], abs=0.03)


def test_visitors_spread_over_new_items_and_agents_are_saved_whole(shop, rng, tmp_path):
    prior = shop[2].with_items(list(range(100, 400, 30)))
    prior = prior.updated(logs_of(pd.DataFrame({"item": 0, "y": rng.normal(shop[1][0], 1, 3000)})))
    assert len({bm.Hedged().start(prior, rng=rng).recommend(1)[0] for _ in range(200)} - set(range(50))) == 10
    agent, every = bm.Hedged().start(prior, rng=rng), prior.schema.items.ids
    agent.update([0, 100], [1.0, 2.0])
    agent.save(tmp_path / "agent.json")
    assert bm.load_agent(tmp_path / "agent.json").scores(every) == pytest.approx(agent.scores(every))
    assert agent.recommend(2) == every[np.argsort(-agent.scores(every))[:2]].tolist()
    one_by_one = bm.BayesGreedy().start(prior)
    for item, reward in ((0, 1.0), (100, 2.0)):
        one_by_one.update(item, reward)
    at_once = bm.BayesGreedy().start(prior)
    at_once.update([0, 100], [1.0, 2.0])
    assert at_once.predict(every) == pytest.approx(one_by_one.predict(every))


@pytest.mark.parametrize("learner", [bm.EmpiricalBayes(), bm.Auto()], ids=repr)
def test_without_items_it_comes_near_a_fit_of_all_the_rows(learner, rng):
    def logs(first, mean):
        task, X = first + np.arange(4000) // 20, rng.standard_normal((4000, 3))
        return task, X, rng.normal(np.vecdot(X, rng.normal(mean, 1, (200, 3))[task - first]), 0.5)

    old, new = logs(0, [0, 0, 0]), logs(200, [2, 0, 0])
    updated = learner.fit(bm.TaskLogs(*old)).updated(bm.TaskLogs(*new))
    full = learner.fit(bm.TaskLogs(*map(np.concatenate, zip(old, new, strict=True))))
    assert updated.mean == pytest.approx(full.mean, abs=0.05)
    assert updated.covariance == pytest.approx(full.covariance, abs=0.2)
    assert updated.seen[:2] == (400, 8000)


def test_a_refit_on_few_rows_speaks_and_bad_updates_are_named(make_logs, shop):
    prior = bm.EmpiricalBayes().fit(make_logs([10] * 60, 3))
    with pytest.warns(bm.DataWarning, match="loses most of what the earlier prior knew.*prior.updated"):
        bm.EmpiricalBayes().refit(make_logs([10] * 12, 3), prior)
    with pytest.raises(ValueError, match="3 features have no names"):
        prior.updated(make_logs([10] * 3, 4))
    with pytest.raises(ValueError, match="name that column with item"):
        shop[2].updated(bm.TaskLogs.from_frame(pd.DataFrame({"x": [1, 2], "y": [1, 2]}), reward="y"))


def test_the_example_serves_new_offers_and_earns_more(root):
    example = runpy.run_path(root / "examples/daily_loop.py")
    assert example["today"]["offer"].mode()[0] >= 12
    assert example["evaluation"].verdicts["random"].word == "worse"


def test_neither_a_bot_nor_a_wild_reward_lifts_the_worst_item(shop, rng):
    vectors, means, prior = shop
    worst, day = int(means.argmin()), rated(rng, vectors[:50], means[:50], 50)
    bot = pd.DataFrame({"user": 999, "item": [worst] * 1000, "y": rng.normal(3, 0.1, 1000)})
    wild = pd.DataFrame({"user": [0], "item": worst, "y": 999.0})
    clean = expected(prior.updated(logs_of(day)), [worst])
    for rows in (bot, wild):
        assert expected(prior.updated(logs_of(pd.concat([day, rows]))), [worst]) == pytest.approx(clean, abs=0.1)
    assert expected(prior.updated(logs_of(wild)), [worst]) == pytest.approx(expected(prior, [worst]), abs=0.02)


def test_a_wild_reward_does_not_move_a_population(make_logs):
    logs = make_logs([10] * 60, 3)
    prior, new = bm.EmpiricalBayes().fit(logs), make_logs([10] * 20, 3)
    wild = bm.TaskLogs(new.task + 100, new.features, np.append(999, new.reward[1:]))
    assert prior.updated(wild).covariance == pytest.approx(prior.covariance, abs=0.2)


def test_many_lots_give_what_one_does(shop, rng):
    vectors, means, prior = shop
    rows, items = rated(rng, vectors, means, 200), list(range(51))
    whole = prior.updated(logs_of(rows))
    for _, lot in rows.groupby("user"):
        prior = prior.updated(logs_of(lot))
    one, many = (np.diff(bm.BayesGreedy().start(each).interval(items)) for each in (whole, prior))
    assert many.mean() == pytest.approx(one.mean(), rel=0.03)
    assert np.abs(expected(prior, items) - expected(whole, items)).mean() < 0.02


def test_rows_are_never_counted_twice(shop, rng, tmp_path):
    frame = rated(rng, *shop[:2], 90).assign(day=lambda rows: pd.to_datetime(rows["user"] // 10 + 0.5, unit="D"))
    days = frame["user"] // 10

    def logs(rows):
        return bm.TaskLogs.from_frame(rows.sample(frac=1), task="user", item="item", reward="y", time="day")

    first = bm.EmpiricalBayes().fit(logs(frame[days < 5]))
    first.updated(logs(frame[days == 5])).updated(logs(frame[days == 6])).save(tmp_path / "prior.json")
    prior = bm.Prior.load(tmp_path / "prior.json")
    for again in (frame[days == 5], frame[days < 5], frame[days.between(3, 6)].astype({"user": str})):
        with pytest.warns(bm.DataWarning, match="already learnt"):
            assert prior.updated(logs(again)) is prior
    overlapping, fresh = (prior.updated(logs(rows)) for rows in (frame[days >= 2], frame[days >= 7]))
    assert expected(overlapping, range(50)) == pytest.approx(expected(fresh, range(50)))
    assert len(prior.seen.lots) == 7


def test_visits_with_the_same_totals_are_new_rows(rng):
    frame = pd.DataFrame({"item": np.arange(400) % 2, "y": 1.0 * (np.arange(400) % 5 == 0)})
    prior = bm.Auto().fit(logs_of(frame))
    assert prior.updated(logs_of(frame)) is prior
    assert prior.updated(logs_of(frame.sample(frac=1, random_state=0))).seen.rows == 800
    assert prior.updated(logs_of(frame[:1])).updated(logs_of(frame[:1])).seen.rows == 402


def test_purchases_teach_how_well_a_new_item_sells_and_to_whom(rng):
    def purchases(first):
        user = first + np.repeat(np.arange(300), 8)
        return pd.DataFrame({"user": user, "item": user % 5 * 10 + rng.integers(10, size=len(user))})

    def logs(frame, **options):
        return bm.TaskLogs.from_frame(frame, task="user", item="item", **options)

    prior = bm.Auto().fit(logs(purchases(0)))
    new = pd.concat([purchases(1000), pd.DataFrame({"user": range(1000, 1300, 5), "item": 99})])
    after = prior.updated(logs(new))
    fan, other = (bm.BayesGreedy().start(after) for _ in range(2))
    fan.update([0, 1, 2])
    other.update([10, 11, 12])
    assert fan.recommend(51).index(99) <= 10
    assert fan.predict([99]) > 3 * other.predict([99])
    assert expected(prior.updated(logs(new.assign(y=1), reward="y")), [0, 99]) == pytest.approx(
        expected(after, [0, 99])
    )
    shown = pd.DataFrame({"item": np.arange(400) % 2, "y": 1.0 * (np.arange(400) % 4 == 0)})
    assert np.divide(*expected(prior.updated(logs_of(shown)), [0, 1])) > 2
    with pytest.raises(ValueError, match="only a prior that Auto fitted to implicit feedback"):
        bm.Popularity().fit(logs(purchases(0))).updated(logs(new))


def test_the_same_users_and_clicks_on_other_arms_are_new_rows(rng):
    task, clicks = np.arange(60) // 6, np.arange(60) % 2
    first, second = (bm.TaskLogs(task, rng.standard_normal((60, 2)), clicks) for _ in range(2))
    assert bm.EmpiricalBayes().fit(first).updated(second).seen.rows == 120


@pytest.mark.parametrize("user", [-1, 1234567890123456789, 7])
def test_rows_are_recognised_whether_their_ids_came_as_numbers_or_as_text(user):
    frame = pd.DataFrame({"user": user, "item": np.arange(20), "y": np.linspace(0, 1, 20)})
    numbers, text = (
        bm.TaskLogs.from_frame(own, task="user", item="item", reward="y")
        for own in (frame, frame.astype({"user": str}))
    )
    assert known_rows(text, lots_of(numbers)).all()


def test_one_keen_user_with_many_rows_counts_as_one_user(rng):
    def clicks(rows, levels):
        task = np.repeat(np.arange(len(rows)), rows)
        X = np.column_stack([np.ones(len(task)), rng.normal(0, 0.5, len(task))])
        return bm.TaskLogs(task, X, rng.logistic(size=len(task)) < levels[task] + X[:, 1] - 4)

    prior = bm.Auto().fit(clicks([30] * 300, rng.standard_normal(300)))
    updated = prior.updated(clicks([30] * 30 + [2000], np.append(rng.standard_normal(30), 5)))
    before, after = (bm.BayesGreedy().start(own).predict(np.array([[1.0, 0]])) for own in (prior, updated))
    assert after == pytest.approx(before, rel=0.2)
