"""Studies in real processes: pools, a Dask cluster on loopback, signals, and two runs at once."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")

PIECES = 3 * 24
STUDY = """
repeats = 24
methods = ["random", "empirical-bayes", {policy = "slow.py:Slow", learner = "TraceNorm"}]
environment = {kind = "table", data = "logs.csv", task = "user", reward = "y", arms = 3, rounds = 5}
"""
POLICY = """
import time
from functools import cached_property
import banditmeta as bm
from pause import SECONDS
class Slow:
    @cached_property
    def seconds(self):
        return SECONDS
    def start(self, prior, rng=None):
        time.sleep(self.seconds)
        return bm.LinTS().start(prior, rng=rng)
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory, make_logs):
    folder, logs = tmp_path_factory.mktemp("user"), make_logs([12] * 25, 4)
    pd.DataFrame(logs.features, columns=list("abcd")).assign(user=logs.task, y=logs.reward).to_csv(
        folder / "logs.csv", index=False
    )
    for name, text in {"study.toml": STUDY, "slow.py": POLICY, "pause.py": "SECONDS = 0.01"}.items():
        (folder / name).write_text(text)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def unbroken(study):
    return bm.run(study, progress=False).curves()


@pytest.fixture
def spawn(tmp_path):
    """Starts a module in a process group of its own, and ends the group afterwards if the module still runs."""
    started = []

    def start(*arguments, errors=subprocess.PIPE):
        command = [sys.executable, "-m", *map(str, arguments)]
        options = {"stdout": subprocess.DEVNULL, "stderr": errors, "text": True, "start_new_session": True}
        # A test runner in the background hands down an ignored Ctrl-C.
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
            )
        )
        return started[-1]

    yield start
    for process in started:
        signal_group(process, signal.SIGKILL)
        process.communicate()


def signal_group(process, number):
    """Only while the child is not reaped is its number sure to be its own, and its group's."""
    if process.poll() is None:
        os.killpg(process.pid, number)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def stored(folder):
    return len(list(folder.glob("pieces/*.parquet")))


def assert_same(folder, unbroken):
    pd.testing.assert_frame_equal(bm.load_results(folder).curves(), unbroken, rtol=1e-9, atol=0)


def test_two_jobs_give_the_same_numbers(study, unbroken):
    pd.testing.assert_frame_equal(bm.run(study, jobs=2).curves(), unbroken, rtol=1e-9, atol=0)


def test_killed_three_times_and_resumed(study, unbroken, spawn, tmp_path, rng):
    for count in np.sort(rng.choice(np.arange(1, PIECES - 6), 3, replace=False)):
        process = spawn("banditmeta", "run", study, "--out", tmp_path)
        wait_for(lambda count=count: stored(tmp_path) >= count)
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert spawn("banditmeta", "run", study, "--out", tmp_path).wait() == 0
    assert_same(tmp_path, unbroken)


@pytest.mark.parametrize(("jobs", "way"), [(1, "Ctrl-C"), (2, "Ctrl-C"), (2, "SIGTERM")])
def test_an_interruption_ends_in_one_line_and_keeps_what_is_done(study, spawn, tmp_path, jobs, way):
    process = spawn("banditmeta", "run", study, "--out", tmp_path, "--jobs", jobs)
    wait_for(lambda: stored(tmp_path) >= 3)
    if way == "Ctrl-C":
        signal_group(process, signal.SIGINT)
    else:
        process.terminate()
    error = process.communicate(timeout=60)[1]
    assert error.strip() == "banditmeta: interrupted; finished pieces are kept, so run the same command to go on"
    assert process.returncode == 130
    assert bm.load_results(tmp_path).summary()["repeats"].sum() == stored(tmp_path) >= 3


def test_two_runs_into_one_folder(study, unbroken, spawn, tmp_path):
    processes = [spawn("banditmeta", "run", study, "--out", tmp_path) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert_same(tmp_path, unbroken)


def test_a_cluster_gets_data_and_plugins_and_outlives_a_worker(study, unbroken, spawn, tmp_path):
    from distributed import Client

    file, local = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    spawn("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file, errors=subprocess.DEVNULL)
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]
    workers = [
        spawn("dask", "worker", address, *local, "--nthreads", 1, "--no-nanny", errors=subprocess.DEVNULL)
        for _ in range(2)
    ]
    with Client(address) as client:
        client.wait_for_workers(2, timeout=90)

    process = spawn("banditmeta", "run", study, "--out", tmp_path, "--scheduler", address)
    wait_for((tmp_path / "study.json").exists)
    hidden = study.parent.rename(study.parent.with_name("out of the workers' reach"))
    try:
        wait_for(lambda: stored(tmp_path) >= 6 or process.poll() is not None)
        workers[0].kill()
        assert (process.communicate(timeout=90)[1], process.returncode) == ("", 0)
    finally:
        hidden.rename(study.parent)
    assert_same(tmp_path, unbroken)
