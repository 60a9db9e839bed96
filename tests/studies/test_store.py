"""What is run again, and what is not."""

import json
import os
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest

import banditmeta as bm
from banditmeta import experiment
from banditmeta.studies import workers
from banditmeta.studies.files import build_method
from banditmeta.studies.identity import Identity

METHODS = ["random", "trace-norm"]
POLICY = """
import helper
class Mine:
    def start(self, prior, rng=None):
        return self
    def choose(self, arms):
        return {}
    def update(self, features, reward):
        pass
"""


@pytest.fixture
def played(monkeypatch):
    """The names of the pieces that are really played. No report is written."""
    names, simulate = [], workers.simulate
    monkeypatch.setattr(workers, "simulate", lambda *a, **k: names.extend(m.name for m in a[1]) or simulate(*a, **k))
    monkeypatch.setattr(experiment, "_write_report", lambda *_: None)
    return names


def test_only_what_is_missing_or_changed_runs(tiny, tmp_path, played):
    def new_pieces(environment=tiny, methods=METHODS, **options):
        played.clear()
        options = {"repeats": 2, **options}
        stored, names = bm.compare(environment, methods, out=tmp_path, **options), list(played)
        pd.testing.assert_frame_equal(stored.curves(), bm.compare(environment, methods, **options).curves())
        return names

    assert new_pieces() == METHODS * 2
    assert new_pieces() == []
    assert new_pieces(methods=["hedged", *METHODS]) == ["hedged"] * 2
    assert new_pieces(repeats=3) == METHODS
    assert (
        new_pieces(methods=["random", bm.Method("trace-norm", bm.TraceNorm(rank=1), bm.Greedy())]) == ["trace-norm"] * 2
    )
    for changed in ({"environment": replace(tiny, noise=0.6)}, {"seed": 1}, {"protocol": "lifelong"}):
        assert new_pieces(**changed) == METHODS * 2


def test_adding_a_method_changes_no_other_number(tiny):
    few, many = (bm.compare(tiny, methods, repeats=2).curves() for methods in (METHODS, None))
    pd.testing.assert_frame_equal(few, many[many["method"].isin(METHODS)].reset_index(drop=True), check_exact=True)


def test_a_method_that_a_sweep_does_not_touch_runs_once(tiny, played):
    results = bm.run(bm.Study(tiny, METHODS, repeats=1, sweep={"learner.penalty": [0.1, 100]}))
    assert played == ["random", "trace-norm", "trace-norm"]
    assert results.summary().set_index(["learner.penalty", "method"])["rank_found"][100, "trace-norm"] == 0


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:40] + b"\xff" * 8 + b[48:]])
def test_a_damaged_piece_runs_again(tiny, tmp_path, played, damage):
    wanted = bm.compare(tiny, METHODS, repeats=2, out=tmp_path).curves()
    piece = min(tmp_path.glob("pieces/*.parquet"))
    piece.write_bytes(damage(piece.read_bytes()))
    assert "1 of 4 pieces are missing" in bm.load_results(tmp_path).notes[-1]
    pd.testing.assert_frame_equal(bm.compare(tiny, METHODS, repeats=2, out=tmp_path).curves(), wanted)
    assert len(played) == 5


def test_changed_data_runs_again(tmp_path, played):
    for last in (1, 1, 2):
        (tmp_path / "t.csv").write_text("u,x,y\n" + "a,1,1\nb,2,3\n" * 4 + f"b,1,{last}\n")
        bm.compare(bm.Table(tmp_path / "t.csv", task="u", reward="y"), ["random"], repeats=1, out=tmp_path)
    assert len(played) == 2


def test_a_changed_plugin_runs_again_and_a_failure_is_tried_again(cli, tmp_path, played):
    def run(choice, helper="ARM = 0"):
        (tmp_path / "helper.py").write_text(helper)
        (tmp_path / "mine.py").write_text(POLICY.format(choice))
        played.clear()
        options = "--dim 3 --rounds 2 --repeats 1 --methods random --learner none --policy mine.py:Mine"
        status, _, error = cli("compare", *options.split())
        return status, list(played), error

    status, names, error = run("1 // 0")
    assert (status, names) == (1, ["random", "Mine"])
    assert error.startswith("banditmeta: Mine failed in 1 of 2 pieces: Mine (mine.py, line 7): ZeroDivisionError")
    assert run("1 // 0")[:2] == (1, ["Mine"])
    assert run("helper.ARM")[:2] == (0, ["Mine"])
    assert run("helper.ARM")[:2] == (0, [])
    assert run("helper.ARM", "ARM = 1")[:2] == (0, ["Mine"])


def test_reuse_is_told_and_fresh_runs_everything(cli, played):
    command = "compare", "--dim", 3, "--methods", "random", "--repeats", 2
    assert "Reused" not in cli(*command)[1]
    assert "Reused 2 of 2 pieces" in cli(*command)[1]
    assert "Reused" not in cli(*command, "--fresh")[1]
    assert len(played) == 4


class Reader:
    def __init__(self, folder):
        self.folder = folder


def test_a_folder_that_a_plugin_names_counts(tmp_path):
    first, again = (Identity(Reader(str(tmp_path))).key for _ in range(2))
    (tmp_path / "new.csv").write_text("1")
    assert first == again != Identity(Reader(str(tmp_path))).key


@pytest.mark.parametrize("jobs", [1, 2])
def test_two_plugins_each_get_their_own_helper(tiny, tmp_path, jobs):
    methods = []
    for arm in "01":
        (tmp_path / arm).mkdir()
        (tmp_path / arm / "helper.py").write_text(f"def arm():\n    return {arm}")
        (tmp_path / arm / "mine.py").write_text(POLICY.format("helper.arm()"))
        methods.append(build_method({"name": arm, "learner": "none", "policy": f"{arm}/mine.py:Mine"}, tmp_path))
    assert [method.policy.choose(None) for method in methods] == [0, 1]
    assert bm.compare(tiny, methods, repeats=2, jobs=jobs).summary()["regret"].nunique() == 2


def test_a_full_disk_ends_in_one_line_and_loses_nothing(cli, tmp_path, played, monkeypatch):
    command, room = ("compare", "--dim", 3, "--methods", "random", "--repeats", 5, "--out", "out"), [None] * 4

    def fsync(_):
        if not room:
            raise OSError(28, "No space left on device")
        room.pop()

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        status, _, error = cli(*command)
    assert (status, error.count("\n")) == (1, 1)
    assert "No space left on device; finished pieces are kept" in error
    assert len(list(tmp_path.glob("out/pieces/*"))) == 3
    played.clear()
    assert (cli(*command)[0], len(played)) == (0, 2)


def test_a_piece_tells_where_it_came_from(tiny, tmp_path, played):
    bm.compare(tiny, ["hedged"], repeats=1, seed=7, out=tmp_path)
    about = json.loads(pq.read_schema(next(tmp_path.glob("pieces/*"))).metadata[b"banditmeta"])
    assert (about["version"], about["seed"], about["repeat"], about["environment"]["dim"]) == (5, 7, 0, 6)
    assert about["method"]["policy"] == {"class": "Hedged", "alpha": 0.5}
    assert about["versions"]["banditmeta"] == bm.__version__


def test_a_newer_folder_is_left_alone(tiny, tmp_path):
    (tmp_path / "study.json").write_text(text := '{"format": "banditmeta-study", "version": 99}')
    with pytest.raises(ValueError, match="newer banditmeta"):
        bm.compare(tiny, ["random"], out=tmp_path)
    assert (tmp_path / "study.json").read_text() == text
