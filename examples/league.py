"""The league: `auto` beside the published algorithms, which are tuned, on the settings of their papers.

`python league.py --jobs 2` plays every column, and `python league.py HierTS MixTS` only those. It resumes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import banditmeta as bm

OURS = ["random", "no-transfer", "trace-norm", "auto"]
#: They have large grids, so they play only where tasks have few directions, or come in clusters.
LOW_RANK, CLUSTERS = "trace-norm-bandit mlin-greedy altgd-min", "club"
#: To be told one of these is to be handed what the tasks share, which the other methods must learn.
SHARED = ("task_cov", "prior")
#: Two methods are level if their gap is known to be under this share of the lower regret.
MARGIN = 0.05


class Home(NamedTuple):
    """A column: its named environment, the algorithms that are at home there, those with large grids
    that visit, and what keeps the run short."""

    environment: str
    hosts: str
    guests: str = ""
    repeats: int = 10
    tuning_repeats: int = 3
    shortened: Mapping[str, int] = {}
    #: By default the environment's own.
    protocol: str | None = None


HOMES = {
    "trace norm": Home("paper-trace-norm", "trace-norm-bandit", LOW_RANK, 30, 10),
    "Meta-TS": Home("paper-meta-ts", "biased-oful meta-ts ada-ts", "", 10, 12),
    "HierTS": Home("paper-hier-ts", "hier-ts", "", 30, 10),
    "MTTS": Home("paper-mtts", "mtts", "", 10, 1),
    "MLinGreedy": Home("paper-mlin-greedy", "mlin-greedy", LOW_RANK, 5, 1, {"rounds": 300}),
    "AltGD-Min": Home("paper-altgd-min", "altgd-min", LOW_RANK, 4, 1),
    "images": Home("paper-image-pairs", "mlin-greedy altgd-min", LOW_RANK, 4, 1),
    "CLUB": Home("paper-club", "club", "", 3, 1, {"acting": 50, "rounds": 100}),
    "MixTS": Home("four-clusters", "mix-ts"),
    "E2TC": Home("paper-e2tc", "e2tc", "", 4, 1, {"rounds": 2000}),
}


def study_of(home: Home, environment: object = None) -> bm.Study:
    """Ours untuned, and every published algorithm that can play there, tuned on other seeds."""
    everyone = bm.Study(
        environment or {"kind": home.environment, **home.shortened}, ["published"], protocol=home.protocol
    )
    absent = {*LOW_RANK.split(), CLUSTERS} - {*home.hosts.split(), *home.guests.split()}
    rivals = [method.name for method in everyone.points()[0].methods if method.name not in absent]
    methods = [*OURS, *["item-mean"] * getattr(environment, "has_items", False), *rivals]
    tune = {"published": True, "repeats": home.tuning_repeats}
    return bm.Study(everyone.environment, methods, protocol=everyone.protocol, repeats=home.repeats, tune=tune)


def column_of(name: str, results: bm.Results) -> pd.DataFrame:
    """For each method: its regret, its paired difference from `auto`'s, and what it was told."""
    for note in results.notes:
        if "edge" in note:
            print(f"{name}: {note}", flush=True)
    summary = results.summary().set_index("method")[["regret", "told"]]
    gaps = results.differences(baseline="auto").set_index("method")[["difference", "ci_low", "ci_high"]]
    return summary.join(gaps)


def _cell(row: pd.Series) -> str:
    """The regret, and half the interval of its paired difference from `auto`'s."""
    if np.isnan(row["ci_high"]):
        return f"{row['regret']:.2f}"
    return f"{row['regret']:.2f} ± {row['ci_high'] - row['difference']:.2f}"


def _verdict(column: pd.DataFrame, rivals: pd.DataFrame) -> str:
    if not len(rivals):
        return ""
    name = rivals["regret"].idxmin()
    best = rivals.loc[name]
    is_small = max(-best["ci_low"], best["ci_high"]) <= MARGIN * min(best["regret"], column.loc["auto", "regret"])
    word = "ahead" if best["ci_low"] > 0 else "behind" if best["ci_high"] < 0 else "level" if is_small else "too noisy"
    return f"{word}, {column.loc['auto', 'regret'] / best['regret']:.2f} of `{name}`"


def tables_of(columns: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Methods by settings; and for each setting, `auto` beside the best published algorithm."""
    every = pd.concat(columns, names=["setting"])
    regrets = (
        every.apply(_cell, axis=1).unstack("setting", fill_value="").loc[every.index.unique("method"), list(columns)]
    )
    regrets.insert(0, "told", every["told"].groupby("method").agg(lambda own: " or ".join(own.unique())))
    verdicts = {}
    for name, column in columns.items():
        rivals = column.drop([*OURS, "item-mean"], errors="ignore")
        learners = rivals[~rivals["told"].str.contains("|".join(SHARED))]
        verdicts[name] = {
            "all": _verdict(column, rivals),
            "those that learn what is shared": _verdict(column, learners),
        }
    return regrets, pd.DataFrame(verdicts).T.rename_axis("`auto` beside the best of")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="COLUMN", help=f"any of {', '.join(HOMES)}; by default all")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run")
    parser.add_argument("--out", type=Path, default=Path("results", "league"), help="gets a report for each column")
    options = parser.parse_args()
    if not set(options.names) <= set(HOMES):
        parser.error(f"choose from {', '.join(HOMES)}")
    columns = {}
    for name in options.names or HOMES:
        try:
            results = bm.run(study_of(HOMES[name]), jobs=options.jobs, out=options.out / name)
        except ValueError as error:  # The images may not be installed.
            print(f"{name} is left out: {error}")
        else:
            columns[name] = column_of(name, results)
    for file, table in zip(["regrets.csv", "verdicts.csv"], tables_of(columns) if columns else (), strict=False):
        table.to_csv(options.out / file)
        print(table.to_string(), end="\n\n")


if __name__ == "__main__":
    main()
