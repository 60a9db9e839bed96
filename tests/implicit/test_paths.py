"""Logs of choices through files, commands and the catalogue's replay."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.evaluation.precision import list_scores

ROLES = {"task": "user", "item": "item"}
RATINGS = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": ["a", "b", "a", "c", "c"], "stars": [5, 4, 4, 2, 1]})


def test_liked_keeps_the_high_ratings_and_every_item():
    read = bm.TaskLogs.from_frame(RATINGS, **ROLES, reward="stars", liked=4)
    rated = bm.TaskLogs.from_frame(RATINGS, **ROLES, reward="stars")
    for logs in (read, bm.Table(rated, liked=4).dataset):
        assert (logs.task.tolist(), logs.item.tolist(), logs.reward.tolist()) == ([1, 1, 2], ["a", "b", "a"], [1] * 3)
        agent = bm.BayesGreedy().start(bm.Auto().fit(logs))
        assert agent.recommend() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="give the items rated 4 or more, and no rewards"):
        agent.update("a", 5)


def test_a_rows_own_columns_are_left_out_with_a_note_and_facts_of_the_item_stay(shop):
    frame = pd.concat([shop[0]] * 2).merge(shop[1][["item", "kind"]])
    frame = frame.assign(quantity=np.arange(len(frame)) % 4, day=[f"2024-03-1{n % 9}" for n in range(len(frame))])
    with pytest.warns(bm.DataWarning) as notes:
        logs = bm.TaskLogs.from_frame(frame, **ROLES)
    assert [str(note.message).partition("not used: ")[2] for note in notes] == [
        "'quantity', 'day'; if one is the reward, name it in reward (--reward)"
    ]
    assert ([column.name for column in logs.items.columns], logs.n_rows) == (["kind"], len(frame))


def test_equal_rewards_point_to_choices():
    with pytest.warns(bm.DataWarning, match="every reward is 1.* leave out reward"):
        bm.TaskLogs.from_frame(RATINGS.assign(stars=1), **ROLES, reward="stars")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "user"}, "name the reward column"),
        (ROLES | {"liked": 4}, "name the reward column"),
        ({"task": "user", "reward": "stars", "liked": 4}, "liked needs item ids"),
        (ROLES | {"reward": "stars", "liked": 6}, "nothing is liked; the highest is 5"),
        (ROLES | {"reward": "stars", "liked": "4"}, "liked must be a number"),
        (ROLES | {"context": ["stars"]}, "context, offered and propensity need a reward"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bm.TaskLogs.from_frame(RATINGS, **options)


def test_each_replay_refuses_the_others_logs(shop_logs):
    for make in (lambda: bm.Table(shop_logs, arms=5), lambda: bm.MovieLens(liked=4)):
        with pytest.raises(ValueError, match='need arms="catalogue"'):
            make()
    with pytest.raises(ValueError, match="set liked"):
        bm.Table("logs.csv", **ROLES, reward="stars", arms="catalogue")
    with pytest.raises(ValueError, match="91 rounds would show some of the 90 items twice"):
        bm.Table(shop_logs, rounds=91).sample(0)


def test_from_purchases_to_named_recommendations(cli, shop):
    shop[0].to_csv("bought.csv", index=False, sep=";")
    shop[1].to_csv("things.csv", index=False)
    status, out, err = cli("fit", "bought.csv", "--task", "user", "--item", "item", "--items", "things.csv")
    assert (status, err) == (0, "")
    assert "often chosen together: they count" in out
    auto, popularity = (
        float(row[2]) for row in map(str.split, out.splitlines()) if row[:2] in (["3", "auto"], ["3", "popularity"])
    )
    assert auto > 1.5 * popularity
    Path("events.csv").write_text("user,item\nann,30\nann,30\nann,3\n")
    assert cli("recommend", "prior.json", "events.csv", "--labels", "--top", 90)[0] == 0
    found = pd.read_csv("recommendations.csv")
    assert (found.iloc[0, :4].tolist(), len(found)) == (["ann", 61, "'=Thing 61", 1], 88)
    assert cli("recommend", "prior.json", "events.csv", "--keep-seen", "--top", 90)[0] == 0
    assert len(pd.read_csv("recommendations.csv")) == 90


def test_recommend_learns_from_the_liked_events_and_leaves_out_all(cli, shop):
    logs = bm.TaskLogs.from_frame(shop[0].assign(stars=5), **ROLES, reward="stars", liked=4)
    (prior := bm.Auto().fit(logs)).save("prior.json")
    Path("events.csv").write_text("user,item,stars\nann,2,5\nann,5,1\nann,0,2\n")
    assert cli("recommend", "prior.json", "events.csv")[0] == 0
    agent = bm.BayesGreedy().start(prior)
    agent.update(2)
    assert pd.read_csv("recommendations.csv")["item"].tolist() == agent.recommend(exclude=[0, 2, 5])
    assert "this prior has no names" in cli("recommend", "prior.json", "events.csv", "--labels")[2]


def test_precision_by_hand(shop_logs):
    chosen = [set(rows) for rows in np.split(shop_logs.item, shop_logs.starts[1:]) if len(rows) > 2]
    seen = []
    found = list_scores(lambda history, _: seen.append(set(history)) or range(10), shop_logs, 2)
    left = [items - shown for items, shown in zip(chosen, seen, strict=True)]
    assert found.precision.tolist() == [len(items & set(range(10))) / 10 for items in left]
    assert found.recall.tolist() == [len(items & set(range(10))) / len(items) for items in left]
    best = [sum(1 / np.log2(2 + place) for place in range(min(len(items), 10))) for items in left]
    assert found.ndcg * best == pytest.approx([sum(1 / np.log2(2 + i) for i in items if i < 10) for items in left])
    assert found.coverage == 10


class First:
    """A plug-in that always takes the first arm on offer."""

    def start(self, prior, rng=None):
        return self

    def choose(self, arms):
        return 0

    def update(self, features, reward):
        pass


def test_every_method_plays_the_catalogue(shop, shop_logs):
    shop_table = bm.Table(shop_logs, arms="catalogue", rounds=12, past_tasks=150, new_tasks=20)
    named = ["auto", "popularity", "random", "trace-norm", "moments", "oful", "hier-ts"]
    results = bm.compare(
        shop_table, [*named, bm.Method("first", None, First())], repeats=1, traces=True, progress=False
    )
    plays = results.plays()
    bought = set(shop[0].itertuples(index=False, name=None))
    assert plays["reward"].tolist() == [
        (task, item) in bought for task, item in zip(plays["task_id"], plays["item"], strict=True)
    ]
    assert not plays.duplicated(["method", "task", "item"]).any()
    assert set(plays.query("method == 'first'")["item"]) == set(range(12))
    regret = results.summary().set_index("method")["regret"]
    assert regret["auto"] < 0.8 * regret["popularity"] < 0.8 * regret["random"]
    arms = shop_table.sample(0).episode(0).offer()[0]
    assert (arms.shape[:2], arms.strides[0]) == ((20, 90), 0)


def test_regret_ends_when_a_tasks_items_are_gone(shop_logs):
    episode = bm.Table(shop_logs, past_tasks=20, new_tasks=5).sample(0).episode(0)
    last = [np.flatnonzero(row).max() + 1 - row.sum() for row in episode.left]
    assert sum(episode.step(np.full(5, item))[1] for item in range(90)).tolist() == last


@pytest.mark.parametrize("protocol", ["transfer", "concurrent", "lifelong"])
def test_a_study_file_of_movielens_catalogue(protocol, write_movielens, cli):
    folder = write_movielens("100k")
    Path("study.toml").write_text(
        f'protocol = "{protocol}"\nrepeats = 1\nmethods = ["auto", "trace-norm"]\n'
        f'[environment]\nkind = "movielens"\ndata = "{folder.name}"\narms = "catalogue"\nliked = 3\nrounds = 5\n'
    )
    assert 0 < bm.run("study.toml", progress=False).summary()["reward"].min() < 1
