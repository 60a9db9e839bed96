import warnings

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

RATINGS = pd.DataFrame({"user": list("abab"), "film": [7, 8, 9, 7], "rating": [1.0, 2, 3, 4]})
FILMS = pd.DataFrame({"film": ["9", "8", "7", "10"], "genres": ["a|b", "b", "", "c|a"], "year": [1, 2, 3, 6]})


def test_tables_join_on_ids_of_either_type(with_ids):
    logs = with_ids(RATINGS, FILMS, pd.DataFrame({"user": list("cba"), "age": [1, 2, 3]}), tags=["genres"])
    assert logs.item.tolist() == [7, 9, 8, 7]
    assert logs.items.ids.tolist() == [7, 8, 9, 10]
    assert logs.items.content.tolist() == [[0, 0, 0, 3], [0, 1, 0, 2], [1, 1, 0, 1], [1, 0, 1, 6]]
    assert logs.profiles.tolist() == [[3], [2]]
    assert logs.own_features.shape == (4, 1)


def test_lists_are_tags_or_an_embedding(with_ids):
    films = pd.DataFrame({"film": [7, 8, 9], "tags": [["x"], ["y", "x"], []], "code": [[0.5, 1], [2, 3], [4, 5]]})
    logs = with_ids(RATINGS, films, tags=["tags", "code"])
    assert logs.items.content.tolist() == [[1, 0, 0.5, 1], [1, 1, 2, 3], [0, 0, 4, 5]]


def test_a_lacking_id_is_average_and_a_doubled_one_an_error(with_ids):
    with pytest.warns(bm.DataWarning, match="lacks 1 of the 3 items"):
        assert with_ids(RATINGS, FILMS[1:], ignore=["genres"]).items.content[2].tolist() == [11 / 3]
    with pytest.raises(ValueError, match="'8' is the id of row 1 too"):
        with_ids(RATINGS, FILMS.assign(film=["9", "8", "7", "8"]), ignore=["genres"])


def test_ids_used_as_a_number_get_a_note(make_ratings):
    with pytest.warns(bm.DataWarning, match=r"'film' looks like ids.*--item"):
        bm.TaskLogs.from_frame(make_ratings()[0], task="user", reward="rating")


@pytest.mark.parametrize(
    "times",
    [
        [3, 2, 1, 4],
        ["2024-03-13", "2024-03-02", "2024-02-01", "2024-04-01T08:00"],
        ["13/03/2024", "02/03/2024", "01/02/2024", "01/04/2024"],
        ["3/13/2024", "3/2/2024", "2/1/2024", "4/1/2024"],
        ["13 Mar 2024", "2 Mar 2024", "1 Feb 2024", "1 Apr 2024"],
    ],
)
def test_time_orders_each_tasks_rows(times, with_ids):
    logs = with_ids(RATINGS.assign(at=times), time="at")
    assert logs.reward.tolist() == [3, 1, 2, 4]
    assert "at" not in logs.schema.feature_names


def test_dates_that_read_both_ways_are_refused(with_ids):
    with pytest.raises(ValueError, match="day or the month first"):
        with_ids(RATINGS.assign(at=["01/02/2024", "02/03/2024", "03/04/2024", "01/01/2024"]), time="at")


def test_a_split_by_time_learns_only_from_before_the_new_tasks(make_ratings, with_ids, rng):
    ratings = make_ratings(users=50)[0]
    ratings["at"] = ratings["user"] + 20 * rng.random(len(ratings)) * ratings["user"].duplicated()
    world = bm.Table(with_ids(ratings, time="at"), split="time", rounds=5).sample(0)
    assert sorted(world.players.task_ids) == list(range(40, 50))
    assert world.logs.n_rows == np.count_nonzero(ratings["at"] < 40)


def test_the_commands_take_the_tables(cli, make_ratings):
    for frame, name in zip(make_ratings(), ("r.csv", "films.csv", "users.csv"), strict=True):
        (frame.assign(title=[f"Film {i}" for i in frame["film"]]) if "kind" in frame else frame).to_csv(
            name, index=False
        )
    options = "--task user --reward rating --item film --items films.csv --profiles users.csv --ignore title"
    status, out, err = cli("fit", "r.csv", *options.split())
    assert (status, err) == (0, "")
    assert "items at one end: Film 1" in out
    assert "group=young: likes Film 1" in out
    assert "would overwrite the items" in cli("fit", "r.csv", *options.split(), "--out", "films.csv")[2]
    out = cli(
        "compare", "--env", "table", "--data", "r.csv", *options.split(), "--repeats", 1, "--methods", "item-mean"
    )[1]
    assert "item-mean" in out


REAL = {
    "coat/chosen.csv": {"item": "item", "items": "coat/items.csv", "profiles": "coat/users.csv"},
    "verbagg.csv": {"task": "id", "reward": "yes", "item": "item"},
    "jester.csv.gz": {"item": "joke"},
    "computer-survey.csv": {"task": "task", "reward": "reward"},
    "parkinsons.csv": {"task": "task", "reward": "reward"},
    "heartsteps.csv": {"reward": "log_steps", "item": "send", "time": "time", "propensity": "propensity"},
    "ml-latest-small/ratings.csv": {"task": "userId", "item": "movieId", "time": "timestamp"},
}


@pytest.mark.parametrize("file", REAL)
def test_real_data_gets_no_note(file, real_data, monkeypatch):
    monkeypatch.chdir(real_data)
    with warnings.catch_warnings(record=True, action="always") as caught:
        bm.read_logs(file, **{"task": "user", "reward": "rating"} | REAL[file])
    assert [str(warning.message) for warning in caught] == []
