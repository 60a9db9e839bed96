"""Peak memory of a whole process, the data included (Linux only)"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import banditmeta as bm
from benchmarks.measure import alone, header, row
from benchmarks.scaling import LEARNERS, label


def fit_million(learner: Any, lopsided: bool) -> None:
    """The user's own arrays stay alive beside the logs' copy of them."""
    rng = np.random.default_rng(0)
    task = np.arange(1_000_000) // 20
    if lopsided:
        task[:500_000] = 0
    X = rng.standard_normal((len(task), 50))
    y = np.vecdot(X[:, :3], rng.standard_normal((50_000, 3))[task]) / np.sqrt(3) + 0.5 * rng.standard_normal(len(task))
    learner.fit(bm.TaskLogs(task, X, y))


def play(rounds: int) -> None:
    bm.compare(bm.Gaussian(rounds=rounds), ["trace-norm", "hedged"], repeats=1, progress=False)


def write_10m(folder: Path) -> None:
    """Made-up ratings in the layout and shape of MovieLens 10M: 69,878 users, 10,681 films, ten million rows."""
    rng, users, films = np.random.default_rng(0), 69_878, 10_681
    counts = rng.lognormal(0, 1.25, users)
    counts = 20 + np.minimum(counts * (10_000_000 - 20 * users) / counts.sum(), 7339).round().astype(int)
    user, film = (np.repeat(np.arange(users), counts), np.concatenate([rng.choice(films, n, False) for n in counts]))
    taste = np.vecdot(rng.standard_normal((users, 3))[user], rng.standard_normal((films, 3))[film])
    stars = 3.5 + 0.4 * rng.standard_normal(films)[film] + 0.3 * taste + 0.7 * rng.standard_normal(len(user))
    columns = [user + 1, "", film + 1, "", np.clip(np.round(2 * stars) / 2, 0.5, 5), "", 838985046]
    pd.DataFrame(dict(enumerate(columns))).to_csv(folder / "ratings.dat", sep=":", header=False, index=False)
    lines = (f"{i + 1}::Film ({1915 + i % 94})::G{i % 19}|G{i * i // 7 % 19}\n" for i in range(films))
    (folder / "movies.dat").write_text("".join(lines))


def compare_10m(folder: Path) -> None:
    bm.compare(bm.MovieLens(folder), repeats=2, out=folder / "results", progress=False)


def main() -> None:
    header("a million rows at d=50", "50,000 tasks of 20 rows", "one task with half the rows")
    for learner in LEARNERS:
        row(label(learner), alone(fit_million, learner, False), alone(fit_million, learner, True))
    print()
    header("run", "peak")
    for rounds in (500, 5000):
        row(f"200 tasks of {rounds:,} rounds", alone(play, rounds))
    with tempfile.TemporaryDirectory() as folder:
        alone(write_10m, Path(folder))
        row("`compare` on MovieLens 10M's shape, all methods, 2 repeats", alone(compare_10m, Path(folder)))
