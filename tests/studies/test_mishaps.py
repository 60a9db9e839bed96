"""Faults of the machine, of workers and of downloads."""

import os
import pickle
import ssl
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import filelock
import psutil
import pytest
import requests

import banditmeta as bm
from banditmeta.io import download
from banditmeta.studies import pools, workers

PLUGIN = """
import os, time
class Crash:
    def start(self, prior, rng=None):
        os._exit(1)
class Slow:
    def start(self, prior, rng=None):
        open(f"pid-{os.getpid()}", "w").close()
        time.sleep(600)
class Broken:
    def start(self): ...
"""
SMALL = [
    "compare",
    "--dim",
    "3",
    "--new-tasks",
    "2",
    "--rounds",
    "2",
    "--repeats",
    "2",
    "--out",
    "r",
    "--learner",
    "none",
]


@pytest.fixture(autouse=True)
def plugin(tmp_path):
    (tmp_path / "p.py").write_text(PLUGIN)


def test_a_run_in_which_all_fails_leaves_the_last_report(cli):
    cli(*SMALL[:-2], "--methods", "random")
    before = {path: path.read_bytes() for path in Path("r").glob("*.*")}
    assert cli(*SMALL, "--methods", "", "--policy", "p.py:Broken")[0] == 1
    assert {path: path.read_bytes() for path in Path("r").glob("*.*")} == before
    assert bm.load_results("r").methods == ["random"]


def test_a_plugin_that_crashes_its_process_fails_alone(cli):
    status, _, err = cli(*SMALL, "--methods", "random", "--policy", "p.py:Crash", "--jobs", 2)
    assert (status, bm.load_results("r").summary()[["method", "repeats"]].to_numpy().tolist()) == (1, [["random", 2]])
    assert "Crash failed in 2 of 4 pieces: its worker process died" in err


def test_workers_end_with_a_killed_parent_and_resuming_tidies_up(tmp_path, cli):
    command = [sys.executable, "-m", "banditmeta", *SMALL, "--methods", "", "--policy", "p.py:Slow", "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        while len(pids := [int(path.name[4:]) for path in tmp_path.glob("pid-*")]) < 2 and parent.poll() is None:
            time.sleep(0.1)
        parent.kill()

    def running():
        return [
            p for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != psutil.STATUS_ZOMBIE
        ]

    for _ in range(100):
        time.sleep(0.1 * bool(running()))
    assert (len(pids), running()) == (2, [])
    (tmp_path / f"r/.{'0' * 32}.part").touch()
    cli(*SMALL, "--methods", "", "--policy", "p.py:Broken")
    assert not list(tmp_path.rglob("*.part"))


def test_a_locked_file_does_not_stop_the_others(cli, monkeypatch):
    replace = Path.replace

    def as_on_windows(draft, target):
        if target.name == "summary.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    out = cli(*SMALL[:-2], "--methods", "random")[1]
    assert f"could not replace {Path('r/summary.csv')}" in out
    assert "random has a regret" in out
    assert Path("r/report.html").exists()


def test_a_file_keeps_its_mode_and_a_missing_one_is_both_errors(tmp_path):
    (path := tmp_path / "prior.json").touch(0o600)
    bm.Prior([0], [[1]], 1).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    for load in (bm.Prior.load, bm.load_agent):
        with pytest.raises(FileNotFoundError, match=r"absent\.json") as caught:
            load(tmp_path / "absent.json")
        assert isinstance(caught.value, ValueError)


def test_a_worker_on_another_python_is_named():
    with pytest.raises(ValueError, match=r"a worker has Python .* and this process 3\.0"):
        workers.run_packed(b"", b"", None, None, "", "3.0")


def test_pieces_record_their_workers_versions(tiny, monkeypatch):
    monkeypatch.setattr(workers, "package_versions", lambda: {"numpy": "1.0"})
    assert "computed with numpy 1.0" in bm.compare(tiny, ["random"], repeats=1).notes[0]


def test_workers_limit_accelerate_too(tiny, monkeypatch):
    monkeypatch.setattr(pools, "ProcessPoolExecutor", pool := mock.Mock(side_effect=pickle.PickleError))
    with pytest.raises(pickle.PickleError):
        bm.compare(tiny, ["random"], jobs=2)
    assert pool.call_args.kwargs["env"]["VECLIB_MAXIMUM_THREADS"] == "1"


def test_a_scheduler_without_workers_or_a_lost_one_takes_one_line(tiny, monkeypatch, capsys):
    client = mock.MagicMock(**{"nthreads.return_value": {}, "__exit__.return_value": False})
    client.submit.side_effect = lambda *_, **__: mock.Mock(**{"result.side_effect": CancelledError})
    monkeypatch.setattr("distributed.Client", lambda *_, **__: client)
    monkeypatch.setattr("distributed.as_completed", lambda futures, loop: futures)
    with pytest.raises(ValueError, match=r"^lost the scheduler at mock; finished pieces are kept, so run again$"):
        bm.compare(tiny, ["random"], scheduler="mock", progress=False)
    assert "has no workers" in capsys.readouterr().err


def test_a_lapsed_certificate_is_named_after_retries(monkeypatch, tmp_path):
    get = mock.Mock(side_effect=requests.exceptions.SSLError(ssl.SSLError("[SSL: CERTIFICATE_VERIFY_FAILED] expired")))
    monkeypatch.setattr(requests, "get", get)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setenv("BANDITMETA_CACHE", os.fspath(tmp_path))
    with pytest.raises(ValueError, match=r"certificate is not valid.*--data"):
        download.fetch("100k")
    assert get.call_count == 3
    assert get.call_args.kwargs.keys() & {"timeout", "verify"} == {"timeout"}


def test_a_folder_of_another_edition_is_refused(write_movielens):
    with pytest.raises(ValueError, match="holds the latest-small edition, not 32m"):
        bm.read_movielens(write_movielens("latest-small"), edition="32m")


@pytest.mark.parametrize("fault", [filelock.Timeout("lock"), OSError(95, "Not supported"), OSError(524, "Unknown")])
def test_a_file_system_without_locks_is_an_error_and_not_a_wait(tiny, tmp_path, monkeypatch, fault):
    if isinstance(fault, OSError) and sys.platform != "linux":
        pytest.skip("these are Linux's numbers")
    monkeypatch.setattr("filelock.FileLock.acquire", mock.Mock(side_effect=fault))
    with pytest.raises(ValueError, match="has no file locks"):
        bm.compare(tiny, ["random"], out=tmp_path / "r")


def test_a_file_that_is_open_elsewhere_for_a_moment_is_replaced(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def as_on_windows(draft, target):
        if refusals:
            raise refusals.pop()
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    bm.Prior([3], [[1]], 1).save(tmp_path / "prior.json")
    assert bm.Prior.load(tmp_path / "prior.json").mean == [3]


@pytest.mark.parametrize("name", ["delay", "batch"])
def test_a_huge_lag_is_refused(tiny, name):
    with pytest.raises(ValueError, match=f"{name} is 1,000,.* the limit"):
        bm.compare(tiny, ["random"], **{name: 10**30})


def test_numbas_version_is_recorded(tiny):
    assert bm.compare(tiny, ["random"], repeats=1).manifest.versions["numba"] == version("numba")
