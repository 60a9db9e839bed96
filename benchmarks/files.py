"""Whole commands on large files: the peak memory of the process, and its time (Linux only)"""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from banditmeta.cli import main as run
from benchmarks.measure import alone, header, row
from benchmarks.paths import orders

ROLES = "--task user --reward rating"


def command(arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        run(arguments.split())


def ratings(rows: int, users: int, films: int) -> pd.DataFrame:
    """Made up, with MovieLens' skew in users and in films, and eight factors."""
    rng = np.random.default_rng(0)
    busy, liked = rng.lognormal(0, 1.2, users), 1 / (np.arange(films) + 100.0) ** 1.3
    user, film = np.sort(rng.choice(users, rows, p=busy / busy.sum())), rng.choice(films, rows, p=liked / liked.sum())
    stars = 3.5 + rng.normal(0, 0.4, films)[film] + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.7, rows)
    for _ in range(8):
        stars += rng.normal(0, 0.4, films)[film] * rng.normal(0, 0.4, users)[user]
    return pd.DataFrame({"user": user, "film": film, "rating": np.clip(np.round(2 * stars) / 2, 0.5, 5)})


def purchases(rows: int, users: int, items: int) -> pd.DataFrame:
    """Made up, with that skew, and 20 departments. Each user buys half of their items in one."""
    rng = np.random.default_rng(0)
    busy, liked = rng.lognormal(0, 1, users), 1 / (np.arange(items) + 100.0)
    user, item = np.sort(rng.choice(users, rows, p=busy / busy.sum())), rng.choice(items, rows, p=liked / liked.sum())
    return pd.DataFrame({"user": user, "item": np.where(rng.random(rows) < 0.5, item, item // 20 * 20 + user % 20)})


def categories() -> pd.DataFrame:
    drawn = np.random.default_rng(0).integers(500, size=20_000)
    return orders(len(drawn), 1).assign(kind=[f"kind {chr(97 + n % 26)}{chr(97 + n // 26)}" for n in drawn])


def cases() -> Iterator[tuple[str, pd.DataFrame | None, str]]:
    if folder := os.environ.get("BANDITMETA_DATA"):
        fit = f"fit {folder}/ml-1m/ratings.csv.gz {ROLES} --item film"
        tables = f"--items {folder}/ml-1m/films.csv --profiles {folder}/ml-1m/users.csv"
        yield "`fit`, MovieLens 1M's ids", None, fit
        yield (
            "`fit`, with both its tables",
            None,
            f"{fit} {tables} --tags genres --ignore title --categorical occupation",
        )
    yield "`fit`, 20,000 rows with 500 categories", categories(), "fit logs.csv --task user --reward reward"
    yield "`fit`, 5 million rows of 14 features", orders(5_000_000), "fit logs.csv --task user --reward reward"
    bought = purchases(10_000_000, 400_000, 100_000)
    yield "`fit`, 10 million purchases of 100,000 items", bought, "fit logs.csv --task user --item item"
    yield (
        "`fit`, 32 million ratings of 85,000 films",
        ratings(32_000_000, 200_000, 85_000),
        f"fit logs.csv {ROLES} --item film",
    )


def main() -> None:
    header("command", "peak, time")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, frame, arguments in cases():
            if frame is not None:
                pyarrow.csv.write_csv(pa.table(frame), Path("logs.csv"), pyarrow.csv.WriteOptions(quoting_style="none"))
            row(name, alone(command, arguments))
