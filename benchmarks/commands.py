"""Whole commands: processor seconds from start to exit, beside those of the clone in BANDITMETA_BEFORE, if any"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.files import categories, purchases, ratings
from benchmarks.measure import fastest, header, row
from benchmarks.paths import catalogue_prior

#: Each runs in a folder of its own, with the folder of the data above it. `report` reads what the one before it wrote.
COMMANDS = {
    "`--help`": "--help",
    "`compare`, the demo": "compare --out demo",
    "`report` on that": "report demo",
    "a lifelong run of `auto`": "compare --protocol lifelong --methods auto --repeats 3",
    "`survey`": "survey",
    "`fit`, 20,000 rows with 500 categories": "fit ../categories.csv --task user --reward reward",
    "`fit`, a million purchases of 30,000 items": "fit ../purchases.csv --task user --item item",
    "`recommend`, 100,000 users with 50 events": "recommend ../prior.json ../events.csv",
}


def seconds(arguments: str, folder: Path, **variables: str) -> float:
    folder.mkdir(exist_ok=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "banditmeta", *arguments.split()]
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def plain_top_ten(events: pd.DataFrame) -> None:
    """The least that `recommend` must do: one product and a partial sort for each user."""
    vectors = catalogue_prior(3700).schema.items.vectors
    weights = vectors[events["film"].to_numpy()[:100_000]]
    for start in range(0, len(weights), 1000):
        (weights[start : start + 1000] @ vectors.T).argpartition(-10, axis=1)


def main() -> None:
    before = os.environ.get("BANDITMETA_BEFORE")
    header("command", "seconds", "before", "ratio")
    with tempfile.TemporaryDirectory() as name:
        folder, events = Path(name), ratings(5_000_000, 100_000, 3700)
        categories().to_csv(folder / "categories.csv", index=False)
        purchases(1_000_000, 40_000, 30_000).to_csv(folder / "purchases.csv", index=False)
        events.to_csv(folder / "events.csv", index=False)
        catalogue_prior(3700).save(folder / "prior.json")
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        row("the demo's first run, which compiles", f"{seconds('compare', folder / 'first', **cache):.1f}", "", "")
        for title, arguments in COMMANDS.items():
            now = seconds(arguments, folder / "now")
            # An earlier release does not open today's priors.
            if not before or "prior.json" in arguments:
                row(title, f"{now:.1f}", "", "")
                continue
            then = seconds(arguments, folder / "before", PYTHONPATH=before)
            row(title, f"{now:.1f}", f"{then:.1f}", f"{now / then:.2f}")
        row("NumPy's product and top 10 for as many", f"{fastest(lambda: plain_top_ten(events), 1)[0]:.1f}", "", "")
