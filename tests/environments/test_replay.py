import numpy as np
import pandas as pd
import pytest

import banditmeta as bm


def numbered(counts):
    """Logs whose one feature is the row's number, and whose reward is too."""
    rows = np.arange(float(sum(counts)))
    return bm.TaskLogs(np.repeat(np.arange(len(counts)), counts), rows[:, None], rows)


@pytest.mark.parametrize("arms", [4, "all"])
def test_offers_are_a_tasks_own_unplayed_rows_and_regret_is_against_the_best(arms, rng):
    logs = numbered([9, 9, 30, 12] * 10)
    world = bm.Table(logs, arms=arms, rounds=6).sample(0)
    assert not set(world.logs.task_ids) & set(world.players.task_ids)
    episode, played = world.episode(0), set()
    for _ in range(6):
        offered, available = episode.offer()
        rows = [X[:, 0] if available is None else X[available[m], 0] for m, X in enumerate(offered)]
        choices = np.where(True if available is None else available, rng.random(offered.shape[:2]), -1).argmax(1)
        rewards, regrets = episode.step(choices)
        for own, reward, regret in zip(rows, rewards, regrets, strict=True):
            (task,) = set(logs.task[own.astype(int)])
            unplayed = set(logs.reward[logs.task == task]) - played
            assert set(own) <= unplayed
            assert len(set(own)) == (len(unplayed) if arms == "all" else 4)
            assert regret == own.max() - reward
        assert rewards.tolist() == offered[np.arange(len(choices)), choices, 0].tolist()
        played |= set(rewards)


def test_methods_stay_paired_and_offers_are_uniform():
    world = bm.Table(numbered([40] * 5000), arms=5).sample(0)
    first, second = world.episode(0), world.episode(0)
    for choice, episode in enumerate((first, second)):
        episode.offer()
        episode.step(np.full(1000, choice))
    a, b = first.offer()[0][..., 0], second.offer()[0][..., 0]
    assert min(len(set(x) & set(y)) for x, y in zip(a, b, strict=True)) == 4
    assert np.bincount(a.astype(int).ravel() % 40) / a.size == pytest.approx(np.full(40, 1 / 40), abs=0.008)


def test_defaults_shrink_and_short_tasks_are_counted():
    world = bm.Table(numbered([3] * 7 + [20] * 23)).sample(0)
    assert (world.arms, world.rounds) == (5, 15)
    assert world.notes[0].startswith("7 of 30 tasks are too short")
    with pytest.raises(ValueError, match="long enough for 50 rounds"):
        bm.Table(numbered([20] * 9), rounds=50).sample(0)


def test_sizes_are_honoured():
    world = bm.Table(numbered([20] * 50), past_tasks=7, past_rounds=3, new_tasks=30).sample(0)
    assert (world.logs.counts.tolist(), world.players.counts.tolist()) == ([3] * 7, [20] * 30)
    assert not set(world.logs.task_ids) & set(world.players.task_ids)


@pytest.mark.parametrize(("features", "dim"), [("content", 5), ("collaborative", 8), ("demographic", 16)])
def test_movielens_feature_sets_conform(write_movielens, features, dim):
    environment = bm.MovieLens(write_movielens("100k"), features=features, rounds=5)
    # These ratings are noise, so the number of taste factors is a matter of luck.
    assert sum("item factor" not in name for name in environment.sample(0).logs.schema.feature_names) == dim
    assert bm.testing.check_environment(environment) is None


def test_no_players_rating_reaches_a_feature(write_movielens):
    environment = bm.MovieLens(write_movielens("1m"), rounds=5)
    before, other = environment.sample(0), bm.MovieLens(environment.data, rounds=5)
    ratings = other.dataset.ratings
    ratings.loc[ratings["user"].isin(before.players.task_ids), "rating"] = 1.0
    after = other.sample(0)
    assert after.players.reward.max() == 1
    assert np.array_equal(after.logs.features, before.logs.features)
    assert np.array_equal(after.players.features, before.players.features)


def test_demographics_need_an_edition_that_has_them(write_movielens):
    with pytest.raises(ValueError, match="100K and 1M"):
        bm.MovieLens(write_movielens("10m"), features="demographic").sample(0)


def with_a_context(item, context, reward, rng):
    frame = pd.DataFrame({"user": np.arange(len(item)) // 40, "item": item, "when": context})
    frame["y"] = rng.normal(reward, 0.3)
    return bm.TaskLogs.from_frame(frame, task="user", reward="y", item="item", context=["when"])


@pytest.mark.parametrize("values", [2, 1000])
def test_no_method_earns_by_choosing_the_context(values, rng, regrets):
    when = rng.integers(values, size=12_000) / (values - 1)
    item = rng.integers(4, size=12_000)
    if values == 2:  # Some items were mostly shown at the good moment.
        item += 4 * np.where(rng.random(12_000) < 0.9, when == 1, when == 0)
    logs = with_a_context(item, when, 3 + 2 * when, rng)
    found = regrets(bm.Table(logs), ["random", "item-mean", "pooled"])
    assert found.to_numpy() == pytest.approx(found["random"], rel=0.05)
    assert any("nearest contexts" in note for note in bm.Table(logs).sample(0).notes) == (values > 2)
    with pytest.raises(ValueError, match="choose the context"):
        bm.Table(logs, arms="all").sample(0)


def test_a_round_offers_distinct_unplayed_rows_of_one_context(rng, regrets):
    item, when = rng.integers(4, size=4000), rng.integers(2, size=4000)
    logs = with_a_context(item, when, 2.0 * (item % 2 == when), rng)
    world, played = bm.Table(logs).sample(0), set()
    episode = world.episode(0)
    for _ in range(30):
        (offered, available), rows = episode.offer(), episode.rows[episode.slots]
        assert offered[available] == pytest.approx(world.players.features[rows[available]])
        assert (np.ptp(offered[..., 1], axis=1) == 0).all()
        assert len(set(rows[available]) - played) == available.sum()
        episode.step(last := available.sum(axis=1) - 1)
        played |= set(rows[np.arange(len(rows)), last])
    found = regrets(bm.Table(logs), ["item-mean", "pooled"])
    assert found["pooled"] < 0.4 * found["item-mean"]


@pytest.mark.parametrize("split", ["random", "time"])
def test_dates_replay_as_numbers_in_the_same_order_do(split, make_ratings, with_ids, regrets):
    ratings = make_ratings(users=40)[0].assign(when=range(1000))
    dated = ratings.assign(when=pd.date_range("2024-01-01", periods=1000, freq="h"))
    plain, found = (
        regrets(bm.Table(with_ids(frame, time="when"), split=split), ["item-mean"], repeats=1)
        for frame in (ratings, dated)
    )
    assert found.item() == plain.item()
