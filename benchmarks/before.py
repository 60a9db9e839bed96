"""Processor seconds beside those of the clone in BANDITMETA_BEFORE: the least of some turns, each in a new process"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import header, row

TURNS = 3
FIXED_ARMS = """
world = bm.Gaussian(
    dim=8, rank=0, mean_std=1, tail_std=0.1, noise=1,
    arms=40, arm_law="sphere", fixed_arms=True, new_tasks=20, rounds=200,
)
def warmed(method, protocol, repeats, with_fits=True):
    global decisions
    decisions = repeats * world.new_tasks * world.rounds
    bm.compare(world, [method], protocol=protocol, repeats=1, progress=False)
    def work():
        results = bm.compare(world, [method], protocol=protocol, repeats=repeats, progress=False)
        return 0 if with_fits else sum(outcome.fit_seconds for outcome in results.outcomes.values())
    return work
"""
#: Each program defines `work`, which may return seconds that do not count. One that sets `decisions` is timed for each
#: of those, in microseconds.
PROGRAMS = {
    "the demo": """
from banditmeta.cli import main
def work():
    main(["compare", "--fresh"])
""",
    "`Auto` on MovieLens 1M": """
logs = bm.read_logs(f"{data}/ml-1m/ratings.csv.gz", task="user", reward="rating", item="film")
def work():
    bm.Auto().fit(logs)
""",
    "a decision of an empty population, lifelong (µs)": FIXED_ARMS
    + """
class Empty:
    def start_population(self, prior, setting, rng=None):
        return self
    def choose(self, tasks, arms, available):
        return [0]
    def update(self, tasks, features, rewards):
        pass
work = warmed(bm.Method("empty", None, Empty()), "lifelong", 20)
""",
    "a decision of `auto`, interleaved (µs)": FIXED_ARMS + "work = warmed('auto', 'interleaved', 2)",
    "the same without its fits (µs)": FIXED_ARMS + "work = warmed('auto', 'interleaved', 2, with_fits=False)",
}
FRAME = """
import os, time, threadpoolctl, scipy.linalg, banditmeta as bm
threadpoolctl.threadpool_limits(1)
data, decisions = os.environ.get("BANDITMETA_DATA"), 1e6
{}
start = time.process_time()
left_out = work() or 0
print((time.process_time() - start - left_out) * 1e6 / decisions)
"""


def seconds(program: str, clone: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": clone}, "text": True}
        return float(subprocess.check_output([sys.executable, "-c", FRAME.format(program)], **options).split()[-1])


def main() -> None:
    if not (before := os.environ.get("BANDITMETA_BEFORE")):
        return
    clones = str(Path(__file__).parents[1]), str(Path(before).resolve())
    header("work", "now", "before", "ratio")
    for title, program in PROGRAMS.items():
        if "{data}" not in program or os.environ.get("BANDITMETA_DATA"):
            turns = [[seconds(program, clone) for clone in clones] for _ in range(TURNS)]
            now, then = map(min, zip(*turns, strict=True))
            row(title, f"{now:.1f}", f"{then:.1f}", f"{now / then:.2f}")
