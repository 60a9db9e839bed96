"""The time of a fit to all of MovieLens 1M, beside a peer's at the setting that `quality` or `choices` finds best"""

import os
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

import banditmeta as bm
from benchmarks.choices import ALS, read
from benchmarks.measure import fastest, header, row
from benchmarks.quality import LensKit

TURNS = 4


def main() -> None:
    if not (folder := os.environ.get("BANDITMETA_DATA")):
        return
    ratings = bm.read_logs(Path(folder, "ml-1m/ratings.csv.gz"), task="user", reward="rating", item="film")
    liked = bm.TaskLogs.from_frame(read(Path(folder))["MovieLens 1M"], task="user", item="item")
    cases = {
        "ratings": (ratings, "LensKit", partial(LensKit, size=40, penalty=0.1)),
        "implicit feedback": (liked, "`implicit`'s ALS", partial(ALS, factors=64, penalty=100, alpha=2)),
    }
    header("logs", "`Auto` (s)", "peer", "its time (s)", "ratio")
    for name, (logs, peer, fit) in cases.items():
        # They take turns, so that a slow spell of the machine falls on both.
        with threadpool_limits(1):
            turns = [[fastest(partial(each, logs), 1)[0] for each in (bm.Auto().fit, fit)] for _ in range(TURNS)]
        ours, theirs = map(min, zip(*turns, strict=True))
        row(name, f"{ours:.1f}", peer, f"{theirs:.1f}", f"{ours / theirs:.1f}")
