"""What a page or a folder says will reproduce it, does."""

import shlex
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import banditmeta as bm
from banditmeta.studies.recipe import Recipe

PLUG_IN = """
import banditmeta as bm
from far_helper import WIDTH

class Mine(bm.LinUCB):
    def __init__(self):
        super().__init__(alpha=WIDTH)
"""


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"u": np.arange(200) // 10, "x": rng.normal(size=200), "y": rng.random(200)})


def page_of(folder):
    return BeautifulSoup((Path(folder) / "report.html").read_text("utf-8"), "html.parser")


def shown_recipe(folder, title):
    return page_of(folder).find("h3", string=title).find_next("pre").text


def names_after(program):
    exec(program, names := {})
    return names


def numbers(folder, file="summary.csv"):
    return pd.read_csv(Path(folder) / file).drop(columns="fit_seconds", errors="ignore")


def in_new_process(*arguments, cwd):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split()), " ".join(done.stderr.split())


def test_the_pages_study_file_and_program_reproduce_the_run(tmp_path, monkeypatch, frame):
    for folder in ("data", "work/own"):
        (tmp_path / folder).mkdir(parents=True)
    frame.to_csv(tmp_path / "data/a.csv", index=False)
    frame[::-1].to_csv(tmp_path / "work/own/b.csv", index=False)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.syspath_prepend(tmp_path / "work")
    Path("recipe_parts.py").write_text("import banditmeta as bm\nclass Mine(bm.LinUCB): ...")
    Path("s.toml").write_text(
        f"""repeats = 1
        methods = ["ada-ts", {{name = "mine", policy = {{kind = "recipe_parts.py:Mine", alpha = 2}}}}]
        measures = ["simple-regret"]
        tune = {{"ada-ts.policy.scale" = [0.25, 0.5]}}
        environment = {{kind = "table", data = "../data/a.csv", task = "u", reward = "y", rounds = 3}}
        sweep = {{data = ["../data/a.csv", "{Path("own/b.csv").resolve().as_posix()}"]}}"""
    )
    columns = ["method", "regret", "simple-regret"]
    first = bm.run("s.toml", out="first")
    wanted = first.summary()[columns]
    Path("again.toml").write_text(shown_recipe("first", "Study file"))
    assert bm.run("again.toml").summary()[columns].equals(wanted)
    assert f"scale={first.tuned()['value'][0]}" in page_of("first").find("details").text

    program = shown_recipe("first", "In Python")
    assert tmp_path.name not in program
    assert names_after(program)["results"].summary()[columns].equals(wanted)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (
            "compare --dim 3 --rank 1 --past-tasks 9 --new-tasks 3 --repeats 2 --methods moments --delay 2",
            "summary.csv",
        ),
        ("survey --worlds 1 --methods pooled", "worlds.csv"),
        ("evaluate logs.csv --task u --reward y --item i --propensity p --methods item-mean", "evaluation.csv"),
    ],
)
def test_a_pages_command_gives_its_numbers(cli, frame, command, file):
    frame.assign(i=np.arange(200) % 2, p=0.5).drop(columns="x").to_csv("logs.csv", index=False)
    assert cli(*command.split(), "--out", "out")[0] == 0
    shown = shlex.split(shown_recipe("out", "Command"))
    Path("out").rename("first")
    assert cli(*shown[1:])[0] == 0
    assert numbers("out", file).equals(numbers("first", file))


def test_a_surveys_programs_run_and_one_world_leaves_the_survey_alone(cli):
    found = bm.survey([bm.Method("mine", None, bm.LinUCB(alpha=0.3))], worlds=[0, 6], out="out")
    assert names_after(shown_recipe("out", "In Python"))["found"].worlds().equals(found.worlds())
    worst = found.worlds().query("method == 'mine'").nlargest(1, "gap").iloc[0]
    alone = names_after(shown_recipe("out", f"World {worst['world']} alone"))["found"]
    assert alone.worlds()["regret"][0] == worst["regret"]

    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert cli("survey", "--methods", "pooled", "--world", 6, "--out", "out")[0] == 0
    assert {path: path.read_bytes() for path in before} == before
    assert Path("out/world-6/report.html").exists()
    assert "the same as the first run's" in cli("run", "out", "--out", "again")[1]


def test_a_folder_moved_alone_runs_again_and_names_changed_data(tmp_path, frame):
    home, away = tmp_path / "home", tmp_path / "away"
    home.mkdir()
    frame.to_csv(home / "logs.csv", index=False)
    (home / "mine.py").write_text(PLUG_IN)
    (home / "far_helper.py").write_text("WIDTH = 0.7")
    (home / "script.py").write_text(
        "import banditmeta as bm, banditmeta.report.folder, mine\n"
        "banditmeta.report.folder.drawn = lambda *_: {}\n"
        "share = {}\n"
        "share['own'] = 0.3\n"
        "class Own:\n"
        "    def start(self, prior, rng=None): return bm.EpsilonGreedy(share['own']).start(prior, rng=rng)\n"
        "    def unused(self, share): ...\n"
        "methods = [bm.Method('mine', bm.Pooled(), mine.Mine()), bm.Method('own', None, Own())]\n"
        "bm.compare(bm.Table('logs.csv', task='u', reward='y', rounds=3), methods, repeats=2, out='out')"
    )
    in_new_process("script.py", cwd=home)
    shutil.move(home / "out", away / "moved")
    shutil.rmtree(home)

    again = (
        "import sys, banditmeta.report.folder as f; f.drawn = lambda *_: {}\n"
        "from banditmeta.cli import main; main(['run', 'moved', '--out', *sys.argv[1:]])"
    )
    with pytest.raises(ValueError, match=r"logs\.csv is no longer at hand"):
        bm.run(away / "moved")
    frame.to_csv(away / "logs.csv", index=False)
    assert "the numbers are the same" in in_new_process("-c", again, "new", cwd=away)[0]
    assert numbers(away / "new").equals(numbers(away / "moved"))

    frame.assign(y=frame["y"] ** 2).to_csv(away / "edited.csv", index=False)
    out, errors = in_new_process("-c", again, "other", "--data", "edited.csv", cwd=away)
    assert "the data differs from the first run's" in errors
    assert "mine: its numbers differ" in out


def test_only_run_runs_a_folders_code_and_never_into_the_folder(tiny, cli):
    bm.compare(tiny, ["random"], repeats=1, out="out")
    program = Path("out/code/run_again.py")
    program.write_text("open('../../ran', 'w').close()\n" + program.read_text())
    bm.load_results("out")
    assert cli("report", "out")[0] == 0
    assert "would replace the first run" in cli("run", "out", "--out", "out")[2]
    assert not Path("ran").exists()
    assert cli("run", "out", "--out", "new")[0] == 0
    assert Path("ran").exists()


def test_logs_in_memory_are_asked_for(frame, tmp_path):
    logs = bm.TaskLogs.from_frame(frame, task="u", reward="y")
    bm.compare(bm.Table(logs, rounds=3), ["random"], repeats=1, out=tmp_path)
    with pytest.raises(ValueError, match="could not be written down; set data_"):
        bm.run(tmp_path)


@pytest.mark.parametrize("week", [timedelta(7), pd.Timedelta(days=7), np.timedelta64(7, "D").astype("m8[ns]")])
def test_a_duration_is_written_as_it_was_meant(week):
    assert Recipe().code(bm.Auto(half_life=week)) == "bm.Auto(half_life=datetime.timedelta(days=7))"


def test_one_of_two_files_may_have_moved_and_a_column_is_no_path(cli, frame):
    frame.to_csv("logs.csv", index=False)
    frame.groupby("u")[["x"]].mean().add_prefix("mean ").to_csv("users.csv")
    Path("y").touch()
    bm.compare(bm.Table("logs.csv", task="u", reward="y", profiles="users.csv"), ["pooled"], repeats=1, out="out")
    Path("logs.csv").rename("moved.csv")
    assert bm.run("out", data="moved.csv").notes[-1] == "the numbers are the same as the first run's"
