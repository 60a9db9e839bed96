"""No command and no `save` replaces an input, a pipe or a read-only file."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

TABLE = "--task u --item i --reward y --items items.csv --profiles users.csv"
PLUG_IN = "import banditmeta as bm\nclass Mine(bm.Pooled):\n    pass\n"


@pytest.fixture(autouse=True)
def files(cli, rng):
    Path("logs").mkdir()
    rows = pd.DataFrame({"u": np.arange(60) // 6, "i": np.arange(60) % 5, "y": rng.random(60)})
    rows[:30].to_csv("logs/a.csv", index=False)
    rows[30:].to_csv("logs/b.csv", index=False)
    rows.assign(p=0.2).to_csv("chances.csv", index=False)
    pd.DataFrame({"i": range(5), "size": rng.random(5)}).to_csv("items.csv", index=False)
    pd.DataFrame({"u": range(10), "age": rng.random(10)}).to_csv("users.csv", index=False)
    Path("mine.py").write_text(PLUG_IN)
    bm.ItemMean().fit(bm.TaskLogs.from_frame(rows, task="u", item="i", reward="y")).save("prior.json")


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(cli, line, fault="would overwrite"):
    before = snapshot()
    status, _, error = cli(*line.split())
    assert (status, fault in error, snapshot()) == (1, True, before), error


COMMANDS = {
    f"fit SOURCE {TABLE} --learner mine.py:Mine": ["items.csv", "users.csv", "mine.py"],
    "update prior.json SOURCE --items items.csv --profiles users.csv": ["items.csv", "users.csv"],
    "recommend prior.json SOURCE --profiles users.csv": ["users.csv", "prior.json"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("source", ["logs/a.csv", "logs", "logs/*.csv", "l*"])
def test_a_file_is_not_written_over_an_input(cli, command, source):
    Path("soft.csv").symlink_to("logs/a.csv")
    Path("hard.csv").hardlink_to("logs/a.csv")
    for out in ["logs/a.csv", "logs/../logs/a.csv", "soft.csv", "hard.csv", *COMMANDS[command]]:
        assert_refused(cli, f"{command.replace('SOURCE', source)} --out {out}")


@pytest.mark.parametrize("name", ["chances.csv", "items.csv", "users.csv"])
@pytest.mark.parametrize(
    ("command", "ours"),
    [
        (f"evaluate chances.csv {TABLE} --propensity p --methods random", "evaluation.csv"),
        (f"compare --env table --data chances.csv {TABLE} --methods random", "summary.csv"),
    ],
)
def test_a_folder_is_not_written_over_an_input(cli, command, ours, name):
    shutil.copy(name, ours)
    assert_refused(cli, f"{command.replace(name, ours)} --out .")


def test_a_study_files_data_and_the_file_itself_are_inputs(cli):
    shutil.copy("chances.csv", "curves.csv")
    Path("a.toml").write_text('environment = {kind = "table", data = "curves.csv", task = "u", reward = "y"}')
    assert_refused(cli, "run a.toml --out .")
    Path("summary.md").write_text("environment = {dim = 3}")
    assert_refused(cli, "run summary.md --out .")


@pytest.mark.parametrize("command", [*COMMANDS, "survey --world 6", "compare --dim 3"])
def test_a_read_only_file_and_a_pipe_stay(cli, command):
    out = "summary.csv" if command in COMMANDS else "."
    Path("summary.csv").write_text("kept")
    Path("summary.csv").chmod(0o444)
    assert_refused(cli, f"{command.replace('SOURCE', 'logs')} --out {out}", "is read-only")
    if hasattr(os, "mkfifo"):
        Path("summary.csv").unlink()
        os.mkfifo("summary.csv")
        assert_refused(cli, f"{command.replace('SOURCE', 'logs')} --out {out}", "is a pipe")
        assert Path("summary.csv").is_fifo()


def test_save_spares_what_was_read_and_replaces_its_own_kind(cli):
    prior = bm.Pooled().fit(bm.read_logs("logs", task="u", item="i", reward="y", items="items.csv"))
    agent = bm.LinUCB().start(bm.Prior.load("prior.json"))
    before = snapshot()
    for save, path in [(prior.save, "logs/b.csv"), (prior.save, "items.csv"), (agent.save, "prior.json")]:
        with pytest.raises(ValueError, match="would overwrite"):
            save(path)
    assert snapshot() == before
    prior.save("prior.json")
    assert cli("update", "prior.json", "logs", "--out", "prior.json")[0] == 0
