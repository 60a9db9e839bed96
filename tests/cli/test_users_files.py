"""A command replaces or deletes only what banditmeta wrote there, and the user has not changed since."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.cli import main

SMALL = "--dim 3 --rank 1 --new-tasks 3 --past-tasks 8 --rounds 2 --repeats 2"
TABLE = "--task u --item i --reward y"
FOLDERS = [
    f"compare {SMALL} --methods pooled --policy mine.py:Mine --measures simple-regret",
    "run study.toml",
    "survey --world 6 --methods pooled",
    f"evaluate logs.csv {TABLE} --propensity p --methods item-mean",
]
FILES = {
    f"fit logs.csv {TABLE} --ignore p --learner item-mean": "prior.json",
    "update own.json more.csv": "updated.json",
    "recommend own.json logs.csv --keep-seen": "recommendations.csv",
    "recommend own.json logs.csv --keep-seen --out lists.parquet": "lists.parquet",
    "questions own.json -k 2": "questions.csv",
    "example softmax-policy": "softmax_policy.py",
}


@pytest.fixture(autouse=True)
def files(cli, rng, monkeypatch):
    def drawn(charts, _):
        return {f"{chart.file}.{kind}": rng.bytes(9) for chart in charts for kind in ("png", "pdf")}

    monkeypatch.setattr("banditmeta.report.folder.drawn", drawn)
    rows = pd.DataFrame({"u": np.arange(1200) // 20, "i": rng.integers(4, size=1200), "y": rng.random(1200)})
    rows.assign(p=0.25).to_csv("logs.csv", index=False)
    rows[:100].eval("u = u + 100").to_csv("more.csv", index=False)
    bm.ItemMean().fit(bm.TaskLogs.from_frame(rows, task="u", item="i", reward="y")).save("own.json")
    Path("mine.py").write_text("import banditmeta as bm\nclass Mine(bm.Greedy):\n    pass\n")
    Path("study.toml").write_text(
        'methods = ["pooled"]\nrepeats = 1\nenvironment = {dim = 3, new_tasks = 3}\nsweep = {rounds = [2, 3]}'
    )


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"mine")


@pytest.mark.parametrize("command", FOLDERS)
def test_a_users_files_under_every_name_keep_their_bytes(cli, command):
    assert cli(*command.split(), "--out", "ours")[0] == 0
    names = [*contents("ours"), Path(".download.part"), Path("tuned.csv"), Path("axes.png"), Path("lift.pdf")]
    # All at once; and then some of each kind alone, so that no other file's refusal shields them.
    kinds = {(name.parent, name.suffix or name.name): name for name in names[::-1]}
    for number, own in enumerate([names, *([name] for name in kinds.values())]):
        fill(folder := Path(f"mine{number}"), own)
        if "evaluate" not in command and not any(name.parts[0] == "pieces" for name in own):
            shutil.copytree("ours/pieces", folder / "pieces")  # To save time.
        status, _, error = cli(*command.split(), "--out", folder)
        assert [(folder / name).read_bytes() for name in own] == [b"mine"] * len(own), own
        assert status == 0 or any(name.name in error for name in own) or "holds a study" in error, error


def test_report_keeps_every_file_that_was_changed_and_goes_on_once_it_is_moved(cli):
    cli(*FOLDERS[0].split(), "--out", "r")
    for path in sorted(Path("r").glob("[!.]*.*")):
        if path.name != "study.json":
            path.write_bytes(edited := path.read_bytes() + b" ")
            before = contents("r")
            status, _, error = cli("report", "r", "--label", "pooled=P")
            assert (status, f"{path} was changed" in error, contents("r")) == (1, True, before)
            assert path.read_bytes() == edited
            path.unlink()
    assert cli("report", "r")[0] == 0


def test_an_edited_program_is_kept_and_the_refusal_comes_before_the_work(cli):
    cli("run", "study.toml", "--out", "r")
    Path("r/code/run_again.py").write_text("mine")
    before = contents("r")
    assert "run_again.py was changed" in cli(*FOLDERS[0].split(), "--out", "r")[2]
    assert contents("r") == before


def test_the_last_studys_files_go_unless_they_are_the_users(cli):
    cli("run", "study.toml", "--out", "r")
    cli("recommend", "own.json", "logs.csv", "--out", "r/lists.csv")
    fill(Path("r"), own := ["sweep-1-regret.pdf", "worlds.csv", "tuned.csv", "axes.png"])
    assert Path("r/sweep-1-regret.png").exists()
    assert cli(*FOLDERS[0].split(), "--out", "r")[0] == cli("report", "r")[0] == 0
    assert not Path("r/sweep-1-regret.png").exists()
    assert {Path("r", name).read_bytes() for name in own} == {b"mine"}
    assert Path("r/lists.csv").exists()


@pytest.mark.parametrize("command", [*FOLDERS, "report r"])
def test_a_folder_without_a_record_goes_on_and_loses_nothing(cli, command):
    """As earlier releases left theirs."""
    is_report = command == "report r"
    cli(*(FOLDERS[0] if is_report else command).split(), "--out", "r")
    Path("r/.banditmeta").unlink()
    Path("r/report.html").write_bytes(edited := Path("r/report.html").read_bytes() + b"mine")
    fill(Path("r"), ["tuned.csv"])
    for _ in range(2):
        assert cli(*command.split(), *["--out", "r"] * (not is_report))[0] == 0
    assert Path("r/_earlier/report.html").read_bytes() == edited != Path("r/report.html").read_bytes()
    assert Path("r/tuned.csv").read_bytes() == b"mine"
    assert not Path("r/_earlier-2").exists()


@pytest.mark.parametrize(("command", "name"), FILES.items())
def test_a_single_file_replaces_only_its_like(cli, command, name):
    Path(name).write_text("my,own\n1,2\n")
    status, _, error = cli(*command.split())
    assert (status, "did not write it" in error, Path(name).read_text()) == (
        1,
        True,
        "my,own\n1,2\n",
    )
    Path(name).write_text("")
    assert cli(*command.split())[0] == cli(*command.split())[0] == 0


@pytest.mark.parametrize("command", list(FILES)[2:5])
def test_a_list_that_was_edited_stays_and_an_earlier_releases_is_moved(cli, command):
    path = Path(FILES[command])
    cli(*command.split())
    path.write_bytes(edited := path.read_bytes() + b"\n" * (path.suffix == ".csv"))
    if path.suffix == ".csv":
        assert "was changed" in cli(*command.split())[2]
    Path(".banditmeta").unlink()
    assert cli(*command.split())[0] == 0
    assert Path("_earlier", path).read_bytes() == edited


def test_two_updates_of_one_prior_take_turns(monkeypatch):
    pd.read_csv("more.csv").eval("u = u + 100").to_csv("most.csv", index=False)
    Path("link.json").symlink_to("own.json")
    updated, both = bm.Prior.updated, threading.Barrier(2)

    def once_both_have_read(prior, logs, overlap):
        with pytest.raises(threading.BrokenBarrierError):
            both.wait(0.5)
        return updated(prior, logs, overlap)

    monkeypatch.setattr(bm.Prior, "updated", once_both_have_read)
    commands = ["update own.json more.csv --out own.json", "update link.json most.csv --out link.json"]
    runs = [threading.Thread(target=main, args=[command.split()]) for command in commands]
    for step in ("start", "join"):
        for run in runs:
            getattr(run, step)()
    assert bm.Prior.load("own.json").seen.rows == 1400
    assert not list(Path().glob(".*.lock"))
