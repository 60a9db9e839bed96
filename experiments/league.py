"""`auto` beside the published algorithms, on the settings of their papers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats.contingency import crosstab

import banditmeta as bm
from banditmeta.simulation.loop import enter, play
from banditmeta.simulation.methods import METHODS, PUBLISHED
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds
from experiments.lab import Lab, named, show

OURS = ["random", "no-transfer", "trace-norm", "auto"]
#: They have large grids, so they play only where tasks have few directions, or come in clusters.
LOW_RANK, CLUSTERS = "trace-norm-bandit mlin-greedy altgd-min", "club"
#: To be told one of these is to be handed what the tasks share, which the other methods must learn.
SHARED = ("task_cov", "prior")


class Home(NamedTuple):
    """A column: its file in environments/, the algorithms that are at home there, those with large grids
    that visit, and what keeps the run short."""

    file: str
    protocol: str
    hosts: str
    guests: str = ""
    repeats: int = 10
    tuning_repeats: int = 3
    shortened: Mapping[str, int] = {}


HOMES = {
    "trace norm": Home("paper-trace-norm", "concurrent", "trace-norm-bandit", LOW_RANK, 30, 10),
    "Meta-TS": Home("paper-meta-ts", "lifelong", "biased-oful meta-ts ada-ts", "", 10, 3),
    "HierTS": Home("paper-hier-ts", "interleaved", "hier-ts", "", 30, 10),
    "MTTS": Home("paper-mtts", "concurrent", "mtts", "", 10, 1),
    "MLinGreedy": Home("paper-mlin-greedy", "concurrent", "mlin-greedy", LOW_RANK, 5, 1, {"rounds": 300}),
    "AltGD-Min": Home("paper-altgd-min", "concurrent", "altgd-min", LOW_RANK, 4, 1),
    "images": Home("paper-image-pairs", "concurrent", "mlin-greedy altgd-min", LOW_RANK, 4, 1),
    "CLUB": Home("paper-club", "interleaved", "club", "", 3, 1, {"acting": 50, "rounds": 100}),
    "MixTS": Home("four-clusters", "transfer", "mix-ts"),
    "E2TC": Home("paper-e2tc", "concurrent", "e2tc", "", 4, 1, {"rounds": 2000}),
}


def _column(lab: Lab, name: str, environment: object, home: Home) -> pd.DataFrame:
    """For each method: its regret, `auto`'s paired difference from it, and what it was told."""
    absent = {*LOW_RANK.split(), CLUSTERS} - {*home.hosts.split(), *home.guests.split()}
    ball = getattr(environment, "offers_ball", False)
    rivals = [
        own for own, method in PUBLISHED.items() if own not in absent and not method.refusal(home.protocol, ball=ball)
    ]
    methods = [*OURS, *["item-mean"] * getattr(environment, "has_items", False), *rivals]
    tune = {"published": True, "repeats": home.tuning_repeats}
    if lab.quick:
        environment, methods = replace(environment, new_tasks=4, rounds=4), ["auto", "oful", *home.hosts.split()]
        tune = {"oful": True, "repeats": 1}
    study = bm.Study(environment, methods, protocol=home.protocol, repeats=len(lab.seeds(home.repeats)), tune=tune)
    results = bm.run(study, jobs=lab.jobs, out=None if lab.quick else lab.out / "league" / name, progress=False)
    edges = [note for note in results.notes if "edge" in note]
    print(*(f"{name}: {note}" for note in edges), sep="\n", end="\n" * bool(edges), flush=True)
    summary = results.summary().set_index("method")[["regret", "told"]]
    gaps = results.differences(baseline="auto").set_index("method")[["difference", "ci_low", "ci_high"]]
    return summary.join(gaps)


def _cell(row: pd.Series) -> str:
    """The regret, and half the interval of its paired difference from `auto`'s. A tie with `auto` is marked."""
    if np.isnan(row["ci_high"]):
        return f"{row['regret']:.2f}"
    tie = " =" * bool(row["ci_low"] <= 0 <= row["ci_high"])
    return f"{row['regret']:.2f} ± {row['ci_high'] - row['difference']:.2f}{tie}"


def _verdict(column: pd.DataFrame, rivals: pd.DataFrame) -> str:
    if not len(rivals):
        return ""
    name = rivals["regret"].idxmin()
    best = rivals.loc[name]
    word = "wins" if best["ci_low"] > 0 else "loses" if best["ci_high"] < 0 else "ties"
    return f"{word}, {column.loc['auto', 'regret'] / best['regret']:.2f} of `{name}`"


def _show(lab: Lab, columns: dict[str, pd.DataFrame]) -> None:
    every = pd.concat(columns, names=["setting"])
    every.to_csv(lab.out / f"{lab.name}.csv")
    table = every.apply(_cell, axis=1).unstack("setting")[list(columns)]
    table.insert(0, "told", every["told"].groupby("method").agg(lambda own: " or ".join(own.unique())))
    show(table.reindex([*METHODS, *PUBLISHED]).dropna(how="all"))
    verdicts = {}
    for name, column in columns.items():
        rivals = column[column.index.isin(PUBLISHED)]
        learners = rivals[~rivals["told"].str.contains("|".join(SHARED))]
        verdicts[name] = {
            "all": _verdict(column, rivals),
            "those that learn what is shared": _verdict(column, learners),
        }
    show(pd.DataFrame(verdicts).T.rename_axis("`auto` beside the best of"))


def league(lab: Lab) -> None:
    """Regret on the settings of the published algorithms' papers, with those algorithms tuned"""
    homes = {name: HOMES[name] for name in lab.grid(list(HOMES))}
    columns = {name: _column(lab, name, named(home.file, **home.shortened), home) for name, home in homes.items()}
    _show(lab, columns)
    for name, home in homes.items():
        regret = columns[name]["regret"]
        alone = "oful" if "oful" in regret else "pege"
        ratios = [f"{host} has {regret[host] / regret[alone]:.2f}" for host in home.hosts.split()]
        shortened = "".join(f"; here {key} = {value}" for key, value in home.shortened.items())
        print(f"{name}: {', '.join(ratios)} of tuned {alone}'s regret{shortened}")


def league_real(lab: Lab) -> None:
    """The same on MovieLens 100K and, with --tables, on 1,000 past users of Jester"""
    worlds = {"MovieLens": lab.movielens(new_tasks=80)}
    if lab.tables and not lab.quick:
        jester = bm.read_logs(lab.tables / "jester.csv.gz", task="user", reward="rating", item="joke")
        worlds["Jester"] = bm.Table(jester, past_tasks=1000, new_tasks=80)
    homes = {
        f"{name}{how}": (world, Home("", protocol, "", f"{LOW_RANK} {CLUSTERS}", 3, 1))
        for name, world in worlds.items()
        for how, protocol in (("", "transfer"), (", in step", "concurrent"))
    }
    _show(lab, {name: _column(lab, name, *homes[name]) for name in list(homes)[: 1 if lab.quick else None]})


def club(lab: Lab) -> None:
    """Whether CLUB ends with the true clusters, on its paper's setting"""
    environment = named("paper-club", **{"new_tasks": 10, "rounds": 5} if lab.quick else {})
    rows = {}
    for seed in lab.seeds(3):
        repeat = Repeat(environment, Seeds(0, seed))
        (entrant,) = enter(repeat, [bm.Method("club", None, bm.baselines.CLUB(alpha=0.1, alpha2=0.7))], "interleaved")
        play(repeat.as_they_arrive(), [entrant])
        truth = np.unique(repeat.whole.true_weights, axis=0, return_inverse=True)[1]
        counts = crosstab(entrant.population.first.scorer.labels, truth).count
        rows[seed] = {
            "true clusters": counts.shape[1],
            "found": counts.shape[0],
            "users in a cluster of mostly another kind": counts.sum() - counts.max(axis=1).sum(),
            "users outside their kind's main cluster": counts.sum() - counts.max(axis=0).sum(),
        }
    show(pd.DataFrame(rows).T.rename_axis("seed"))


#: Regret per task in the stored runs of Duong, Wang and Zhang (2024).
AUTHORS = {
    "diverse": {"pege": 520, "pege-oracle": 169, "seq-repl": 390, "boss": 564},
    "not-diverse": {"pege": 523, "pege-oracle": 170, "seq-repl": 1090, "boss": 496},
}


def _boss(lab: Lab, **sizes: int) -> None:
    table = {}
    for name, stored in AUTHORS.items():
        chance = {"chance": 0.15} if name == "diverse" else {}
        theirs = [
            replace(own, policy=replace(own.policy, **chance)) for own in (PUBLISHED["seq-repl"], PUBLISHED["boss"])
        ]
        environment = named(f"paper-boss-{name}", **{"new_tasks": 4, "rounds": 10} if lab.quick else sizes)
        methods = ["pege", "pege-oracle", *theirs]
        options = {"protocol": "lifelong", "jobs": lab.jobs, "progress": False}
        # `auto` takes far longer, and varies less.
        runs = [(methods, len(lab.seeds(10))), (["auto"], 1)]
        results = [bm.compare(environment, own, repeats=repeats, **options).summary() for own, repeats in runs]
        table[name] = pd.concat(results).set_index("method")["regret"]
        table[f"{name}, the authors' (6,000 tasks)"] = pd.Series(stored, dtype=float)
    show(pd.DataFrame(table).rename_axis("method"), 0)


def boss(lab: Lab) -> None:
    """BOSS's two settings, shortened from 6,000 tasks to 1,500; `boss_full` has them all"""
    _boss(lab, new_tasks=1500)


def boss_full(lab: Lab) -> None:
    """BOSS's two settings at their full size"""
    _boss(lab)


def shared_mean(lab: Lab) -> None:
    """The hierarchical algorithms as published, untuned, over 100 repeats"""
    environment = named("shared-mean", **{"new_tasks": 3} if lab.quick else {})
    methods = ["meta-ts", "ada-ts", "hier-ts"]
    repeats = len(lab.seeds(100))
    results = bm.compare(environment, methods, protocol="lifelong", repeats=repeats, jobs=lab.jobs, progress=False)
    second = results.tasks().query("task == 1").groupby("method")["regret"].mean()
    show(results.summary().set_index("method")[["regret", "ci_low", "ci_high"]].assign(**{"second task": second}))


EXPERIMENTS = [league, league_real, club, boss, boss_full, shared_mean]
