import numpy as np
import pandas as pd
import pytest

import banditmeta as bm


@pytest.mark.figures
def test_compare_is_the_library_call(cli, tmp_path):
    options = "--dim 5 --rank 2 --noise 0.1 --arms 3 --past-tasks 20 --past-rounds 9 --new-tasks 7 --rounds 4"
    status, out, _ = cli("compare", *options.split(), "--set", "tail-std=0.2", "--repeats", 2, "--seed", 3)
    environment = bm.Gaussian(
        dim=5, rank=2, noise=0.1, arms=3, past_tasks=20, past_rounds=9, new_tasks=7, rounds=4, tail_std=0.2
    )
    wanted, folder = bm.compare(environment, repeats=2, seed=3), tmp_path / "results/gaussian"
    assert status == 0
    pd.testing.assert_frame_equal(pd.read_csv(folder / "curves.csv").drop(columns="told"), wanted.curves())
    assert pd.read_csv(folder / "summary.csv")["regret"].tolist() == pytest.approx(wanted.summary()["regret"].tolist())
    assert all(word in out for word in ("95%", "rank", "subspace", "fit", *wanted.summary()["method"]))
    assert (folder / "regret.png").read_bytes().startswith(b"\x89PNG")


def test_compare_on_a_table_tells_what_it_left_out(cli, tmp_path):
    rows = [f"u{u};{x},5;{(u + x) % 5};x" for u in range(20) for x in range(12 if u > 2 else 2)]
    (tmp_path / "t.csv").write_text("\n".join(["user;x;y;note", "u0;;1;x", *rows]))
    options = "--env table --data t.csv --task user --reward y --features x --drop-missing --methods pooled"
    status, out, _ = cli("compare", *options.split())
    assert status == 0
    assert "dropped 1 of 211 rows" in out
    assert "3 of 20 tasks are too short" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare --rank 60", "rank 60 is above the dimension 50"),
        ("compare --rounds 0", "rounds must be"),
        ("compare --rounds many", "--rounds"),
        ("compare --noise nan", "noise must be"),
        ("compare --round 3", "--rounds"),
        ("compare --jobs 0", "jobs"),
        ("compare --seed -1", "seed"),
        ("compare --methods hegded", "did you mean 'hedged'"),
        ("compare --env movielens --dim 5", "MovieLens has no setting 'dim'"),
        ("compare --env movielens --data nowhere", "no such folder"),
        ("compare --env movielens --edition 2m", "unknown MovieLens edition"),
        ("compare --env nowhere.toml", "No such file"),
        ("compare --env lowrnak", "did you mean 'low-rank'"),
        ("compare --env environments/low-rank.toml", "comes with banditmeta is low-rank"),
        ("example lague", "did you mean 'league'"),
        ("compare --env table", "needs the setting 'data'"),
        ("compare --env table --data t.csv", "--task"),
        ("compare --data t.csv", "--env"),
        ("compare --policy mine.py", "FILE.py:Class"),
        ("compare --set dim", "KEY=VALUE"),
        ("run nowhere.toml", "No such file"),
        ("report nowhere", "no results"),
        ("fit nowhere.csv --task a --reward b", "no such file"),
        ("fit nowhere.csv --task a", "--reward"),
        ("fly", "fly"),
    ],
)
@pytest.mark.usefixtures("capped_memory")
def test_an_error_is_one_line(cli, arguments, message):
    status, _, error = cli(*arguments.split())
    assert status in (1, 2)
    assert error.count("\n") == 1
    assert message in error


def test_fit_never_overwrites_the_logs(cli, tmp_path):
    (tmp_path / "t.csv").write_text(text := "u,x,y\na,1,2\n")
    assert "overwrite" in cli("fit", "t.csv", "--task", "u", "--reward", "y", "--out", "t.csv")[2]
    assert (tmp_path / "t.csv").read_text() == text


def test_an_example_comes_with_its_plugins_and_overwrites_no_edit(cli, tmp_path, root):
    assert cli("example", "study")[1] == "Wrote study.toml and softmax_policy.py\n"
    assert bm.Study.load("study.toml").environment == bm.Gaussian(new_tasks=50)
    assert cli("example", "Softmax_Policy.py")[0] == 0
    (tmp_path / "softmax_policy.py").write_text("mine")
    (tmp_path / "study.toml").unlink()
    assert "softmax_policy.py was changed" in cli("example", "study")[2]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    written = [cli("example", name)[1] for name in ("shared-mean", "shared-mean.toml")]
    assert written == ["Wrote shared_mean.py\n", "Wrote shared-mean.toml\n"]


def test_a_named_environment_is_its_file(root):
    for path in root.glob("environments/*.toml"):
        assert bm.Study(path.stem).environment == bm.Study(str(path)).environment
    assert bm.Study({"kind": "Low_Rank", "dim": 7}).environment == bm.Gaussian(dim=7, new_tasks=30, rounds=40)
    assert type(bm.Study("late-directions").environment).__name__ == "LateDirections"


def test_commands_take_bare_files_skip_other_columns_and_notice_rows_twice(cli, rng):
    def day(count):
        return pd.DataFrame(
            {"u": rng.integers(20, size=count), "i": rng.integers(3, size=count), "y": rng.random(count)}
        )

    day(200).to_csv("past.csv", index=False, header=False)
    cli("fit", "past.csv", "--names", "u,i,y", "--task", "u", "--item", "i", "--reward", "y", "--learner", "pooled")
    out = cli("recommend", "prior.json", "past.csv", "--names", "u,i,y", "--keep-seen", "--top", 4)[1]
    assert "60 recommendations for 20 users" in out and "fewer than 4 items" in out

    day(90).assign(p=1 / 3, remark=[f"text {n}" for n in range(90)]).to_csv("new.csv", index=False)
    assert cli("update", "prior.json", "new.csv")[::2] == (0, "")
    assert "already learnt" in cli("update", "updated.json", "new.csv", "--out", "twice.json")[2]
    options = ["--item", "i", "--reward", "y", "--propensity", "p", "--ignore", "remark", "--prior", "updated.json"]
    assert "has learnt from these rows" in cli("evaluate", "new.csv", "--task", "u", *options)[2]


def test_recommend_tells_apart_items_that_share_a_vector(cli, film_prior):
    prior = film_prior.with_items(["n1", "n2"])
    prior.save("prior.json")
    events = pd.DataFrame({"user": 1, "film": ["n2", "n2", "unknown", "other"], "rating": [6.0, 6.5, 1, 2]})
    events.to_csv("events.csv", index=False)
    assert cli("recommend", "prior.json", "events.csv", "--keep-seen", "--top", 62)[0] == 0
    found, agent = pd.read_csv("recommendations.csv"), bm.BayesGreedy().start(prior)
    with pytest.warns(bm.DataWarning, match="never saw"):
        agent.update(events["film"], events["rating"])
    assert found["expected_reward"].tolist() == pytest.approx(agent.predict(found["film"]))
    assert agent.predict(["n2"]) > agent.predict(["n1"])


def test_recommend_refuses_events_that_are_totals(cli, rng):
    frame = pd.DataFrame({"user": np.arange(60) // 3, "ad": np.arange(60) % 3, "shown": 20})
    frame.assign(clicks=rng.binomial(20, 0.2, 60)).to_csv("logs.csv", index=False)
    assert (
        cli(
            "fit",
            "logs.csv",
            "--task",
            "user",
            "--item",
            "ad",
            "--reward",
            "clicks",
            "--trials",
            "shown",
            "--learner",
            "pooled",
        )[0]
        == 0
    )
    status, _, errors = cli("recommend", "prior.json", "logs.csv")
    assert status and "totals over 'shown'" in errors


def test_no_command_fits_item_vectors_only_to_read_the_logs_features(cli, make_ratings, monkeypatch):
    monkeypatch.delattr("banditmeta.learners.features.encoded_row_for_row")
    ratings = make_ratings(users=60, films=35)[0].assign(p=1 / 35)
    ratings[ratings["user"] < 40].to_csv("past.csv", index=False)
    ratings[ratings["user"] >= 40].to_csv("new.csv", index=False)
    columns = "--task user --item film --reward rating --propensity p"
    for command in (
        f"fit past.csv {columns} --learner empirical-bayes",
        f"evaluate new.csv {columns} --prior prior.json --methods random",
        "update prior.json new.csv --out prior.json",
        "recommend prior.json new.csv",
        f"compare --env table --data past.csv {columns} --methods pooled --repeats 1 --rounds 3",
    ):
        status, _, errors = cli(*command.split())
        assert not status, errors
