"""Whole commands on ten times the rows, from ten times the users: peak memory and time (Linux only)"""

import contextlib
import tempfile

import numpy as np
import pandas as pd

from benchmarks.files import ROLES, command, ratings
from benchmarks.measure import alone, header, row
from benchmarks.paths import catalogue_prior

FILMS = 3700


def shown_at_random(rows: int) -> pd.DataFrame:
    """About ten rows for each user, of 20 films whose chances are alike."""
    frame = ratings(rows, rows // 10, 20)
    return frame.assign(film=np.random.default_rng(1).integers(20, size=rows), p=1 / 20)


#: Each command's fewer rows, how they are made, and its arguments.
CASES = {
    "fit": (300_000, lambda rows: ratings(rows, rows // 100, FILMS), f"logs.csv {ROLES} --item film"),
    "evaluate": (50_000, shown_at_random, f"logs.csv {ROLES} --item film --propensity p"),
    "recommend": (500_000, lambda rows: ratings(rows, rows // 50, FILMS), "served.json logs.csv"),
}


def main() -> None:
    header("command", "rows", "peak, time", "with ten times the rows")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        catalogue_prior(FILMS).save("served.json")
        for name, (rows, make, arguments) in CASES.items():
            found = []
            for count in (rows, 10 * rows):
                make(count).to_csv("logs.csv", index=False)
                found.append(alone(command, f"{name} {arguments}"))
            row(f"`{name}`", f"{rows:,}", *found)
