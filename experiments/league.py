"""`auto` beside the published algorithms. The league itself is an example, so that an installed package has it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats.contingency import crosstab

import banditmeta as bm
from banditmeta.simulation.loop import Rules, enter, play
from banditmeta.simulation.methods import PUBLISHED
from banditmeta.simulation.repeat import Repeat
from banditmeta.simulation.seeds import Seeds
from examples.league import CLUSTERS, HOMES, LOW_RANK, Home, column_of, study_of, tables_of
from experiments.lab import Lab, by_method, named, show

#: In each setting, the best of the `league`'s algorithms that must learn what tasks share; and the repeats against it.
LEADERS = {
    "trace norm": ("trace-norm-bandit", 60),
    "Meta-TS": ("biased-oful", 100),
    "HierTS": ("oful", 30),
    "MTTS": ("oful", 5),
    "MLinGreedy": ("trace-norm-bandit", 8),
    "AltGD-Min": ("trace-norm-bandit", 6),
    "images": ("trace-norm-bandit", 6),
    "CLUB": ("club", 3),
    "E2TC": ("e2tc", 4),
    "MixTS": ("biased-oful", 5),
}


def _column(lab: Lab, name: str, home: Home, environment: object = None) -> pd.DataFrame:
    study = study_of(home, environment)
    if lab.quick:
        small = replace(study.environment, new_tasks=4, rounds=4)
        methods = ["auto", "oful", *home.hosts.split()]
        study = replace(study, environment=small, methods=methods, repeats=1, tune={"oful": True, "repeats": 1})
    out = None if lab.quick else lab.out / "league" / name
    return column_of(name, bm.run(study, jobs=lab.jobs, out=out, progress=False))


def _show(columns: dict[str, pd.DataFrame]) -> None:
    for table in tables_of(columns):
        show(table)


def league(lab: Lab) -> None:
    """Regret on the settings of the published algorithms' papers, with those algorithms tuned"""
    homes = {name: HOMES[name] for name in lab.grid(list(HOMES))}
    columns = {name: _column(lab, name, home) for name, home in homes.items()}
    _show(columns)
    for name, home in homes.items():
        regret = columns[name]["regret"]
        alone = "oful" if "oful" in regret else "pege"
        ratios = [f"{host} has {regret[host] / regret[alone]:.2f}" for host in home.hosts.split()]
        shortened = "".join(f"; here {key} = {value}" for key, value in home.shortened.items())
        print(f"{name}: {', '.join(ratios)} of tuned {alone}'s regret{shortened}")


def league_leaders(lab: Lab) -> None:
    """`auto` beside each setting's best algorithm that must learn, on another seed and with more repeats"""
    rows = {}
    for name, (rival, repeats) in list(LEADERS.items())[: 1 if lab.quick else None]:
        study = replace(study_of(HOMES[name]), methods=["auto", rival], repeats=repeats, seed=9)
        if lab.quick:
            study = replace(study, environment=replace(study.environment, new_tasks=4, rounds=4), repeats=2, tune={})
        results = bm.run(study, jobs=lab.jobs, progress=False)
        summary, gap = results.summary().set_index("method"), results.differences(baseline="auto").iloc[0]
        rows[name] = {
            "repeats": repeats,
            "auto": summary.loc["auto", "regret"],
            "its worst repeat": summary.loc["auto", "worst"],
            "rival": rival,
            "its regret": summary.loc[rival, "regret"],
            "±": gap["ci_high"] - gap["difference"],
        }
    show(pd.DataFrame(rows).T.rename_axis("setting"))


def league_real(lab: Lab) -> None:
    """The same on MovieLens 100K and, with --tables, on 1,000 past users of Jester"""
    worlds = {"MovieLens": lab.movielens(new_tasks=80)}
    if lab.tables and not lab.quick:
        jester = bm.read_logs(lab.tables / "jester.csv.gz", task="user", reward="rating", item="joke")
        worlds["Jester"] = bm.Table(jester, past_tasks=1000, new_tasks=80)
    homes = {
        f"{name}{how}": (Home("", "", f"{LOW_RANK} {CLUSTERS}", 3, 1, protocol=protocol), world)
        for name, world in worlds.items()
        for how, protocol in (("", "transfer"), (", in step", "concurrent"))
    }
    _show({name: _column(lab, name, *homes[name]) for name in list(homes)[: 1 if lab.quick else None]})


def club(lab: Lab) -> None:
    """CLUB's clusters and its regret against alpha2, on the league's column and on five times its rounds"""
    rows = {}
    for rounds, alpha2 in product(lab.grid([100, 500]), lab.grid([0.2, 0.7, 1.0])):
        sizes = {"new_tasks": 10, "rounds": 5} if lab.quick else {"rounds": rounds, "acting": 50}
        repeat = Repeat(named("paper-club", **sizes), Seeds(0, 0))
        method = bm.Method("club", None, bm.baselines.CLUB(alpha=0.1, alpha2=alpha2))
        (run,) = enter(repeat, [method], Rules("interleaved"))
        play(repeat.as_they_arrive(), [run])
        truth = np.unique(repeat.whole.true_weights, axis=0, return_inverse=True)[1]
        counts = crosstab(run.population.first.scorer.labels, truth).count
        outcome = run.outcome()
        rows[rounds, alpha2] = {
            "clusters found": counts.shape[0],
            "users in a cluster of mostly another kind": counts.sum() - counts.max(axis=1).sum(),
            "regret": outcome.task_regret.mean(),
            "in the last tenth of the rounds": outcome.regret[-max(repeat.rounds // 10, 1) :].sum() / repeat.n_tasks,
        }
    show(pd.DataFrame(rows).T.rename_axis(["rounds", "alpha2"]))


def e2tc(lab: Lab) -> None:
    """E2TC beside PEGE, both untuned, against the number of tasks"""
    environment = named("paper-e2tc", rounds=10 if lab.quick else 2000)
    sweep = {"new_tasks": [4] if lab.quick else [100, 1000]}
    study = bm.Study(environment, ["pege", "e2tc"], repeats=len(lab.seeds(3)), sweep=sweep)
    show(by_method(bm.run(study, jobs=lab.jobs, progress=False), "new_tasks"), 0)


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
        options = {"jobs": lab.jobs, "progress": False}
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


EXPERIMENTS = [league, league_leaders, league_real, club, e2tc, boss, boss_full, shared_mean]
