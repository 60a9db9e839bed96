"""Processor seconds beside those of the clone in BANDITMETA_BEFORE: the least of some turns, each in a new process"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import header, row

TURNS = 3
#: Each program defines `work`. One that counts `decisions` is timed for each of those, in microseconds.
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
}
FRAME = """
import os, time, threadpoolctl, scipy.linalg, banditmeta as bm
threadpoolctl.threadpool_limits(1)
data, decisions = os.environ.get("BANDITMETA_DATA"), 1e6
{}
start = time.process_time()
work()
print((time.process_time() - start) * 1e6 / decisions)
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
