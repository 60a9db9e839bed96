"""`auto` off the named settings: the survey, and the safeguards over many seeds."""

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.report.survey import table, verdict
from experiments.lab import Lab, named, show

#: Run only to report, and replaced once its worlds have been looked at. Develop on the command's default, 0.
REPORTING_SEED = 21
#: A small world, for the quick run.
QUICK_WORLD = 6


def survey(lab: Lab) -> None:
    """`auto` in 120 random worlds, on the reporting seed"""
    worlds, seed = ([QUICK_WORLD], 0) if lab.quick else (120, REPORTING_SEED)
    found = bm.survey(worlds=worlds, seed=seed, jobs=lab.jobs, out=lab.out / "survey", progress=False)
    show(table(found).set_index("method"))
    print(*verdict(found), "", sep="\n")
    show(found.by_axis().query("axis == 'rewards'").set_index("value")[["gap", "behind", "worlds"]], 3)


@dataclass(frozen=True)
class AfterAWildReward:
    def fit(self, logs: bm.TaskLogs) -> bm.Prior:
        reward = np.where(np.arange(logs.n_rows) == logs.n_rows // 3, -999, logs.reward)
        return bm.Auto().fit(bm.TaskLogs(logs.task, logs.features, reward))


def safeguards(lab: Lab) -> None:
    """Over 10 seeds: one wild reward, probabilities at 3% of clicks, and shuffled MovieLens ratings"""
    options = {"repeats": len(lab.seeds(10)), "jobs": lab.jobs, "progress": False}
    methods = ["auto", bm.Method("wild", AfterAWildReward(), bm.Hedged())]
    clean, wild = bm.compare(bm.Gaussian(dim=10), methods, **options).summary()["regret"]
    print(f"One reward of -999 in the logs changes auto's regret by {wild / clean - 1:+.1%}")

    errors = _errors_by_fifth(lab)
    print(f"Each fifth of the predicted click rates is within {np.abs(errors).max():.1%} of the true ones")
    if lab.data and not lab.quick:
        ratings = bm.read_movielens(lab.data).ratings
        ratings = ratings.assign(rating=np.random.default_rng(0).permutation(ratings["rating"]))
        logs = bm.TaskLogs.from_frame(ratings[["user", "film", "rating"]], task="user", item="film", reward="rating")
        regret = bm.compare(bm.Table(logs, past_tasks=200, new_tasks=450), **options).summary()["regret"]
        shares = regret / regret.iloc[0]
        print(f"On shuffled ratings, every method has {shares.min():.3f} to {shares.max():.3f} of random's regret")


def _errors_by_fifth(lab: Lab) -> np.ndarray:
    tasks = bm.Gaussian(dim=5, rank=1, likelihood="bernoulli", level=-4, past_tasks=400, past_rounds=60, new_tasks=1500)
    pairs = []
    for seed in lab.seeds(10):
        world = tasks.sample(seed)
        agent, episode = bm.BayesGreedy().start_batch(bm.Auto().fit(world.logs), 1500), world.episode(seed)
        for _ in range(30):
            arms = episode.offer()[0]
            pairs.append([agent.predict(arms)[:, 0], world.likelihood.mean(episode.eta[:, 0])])
            agent.update(arms[:, 0], episode.step(np.zeros(1500, dtype=int))[0])
    predicted, true = np.hstack(pairs)
    return np.array([predicted[rows].mean() / true[rows].mean() - 1 for rows in np.array_split(predicted.argsort(), 5)])


def rare_clicks(lab: Lab) -> None:
    """`Auto` at 0.1% of clicks, with 100 rows a task: its time, and its predicted rate over that of the logs"""
    rows = {}
    for tasks in (50,) if lab.quick else (500, 5000):
        found = []
        for seed in lab.seeds(3):
            logs = replace(named("clicks"), level=-7.4, past_tasks=tasks).sample(seed).logs
            start = perf_counter()
            prior = bm.Auto().fit(logs)
            seconds = perf_counter() - start
            found.append(
                [seconds, bm.BayesGreedy().start(prior).predict(logs.features[:50_000]).mean(), logs.reward.mean()]
            )
        seconds, predicted, logged = np.mean(found, axis=0)
        rows[logs.n_rows] = {"seconds": seconds, "predicted over logged": predicted / logged}
    show(pd.DataFrame(rows).T.rename_axis("rows"), 3)


def populations(lab: Lab) -> None:
    """`auto` beside one Gaussian prior, learning alone, and the true prior"""
    cases = {f"{T} past task{'s' * (T > 1)}": bm.Gaussian(dim=20, past_tasks=T) for T in (1, 2, 5)}
    files = (
        "default nothing-shared moved-mean four-clusters heavy-tails drift clicks profiles task-covariance fixed-arms"
    )
    cases |= {file: named(file) for file in files.split()}
    table, methods = {}, ["no-transfer", "empirical-bayes", "hedged", "auto", "oracle"]
    for name in lab.grid(list(cases)):
        environment = replace(cases[name], new_tasks=10 if lab.quick else 100)
        summary = bm.compare(environment, methods, repeats=len(lab.seeds(10)), jobs=lab.jobs, progress=False).summary()
        seconds = summary.set_index("method")["fit_seconds"]
        table[name] = {
            **summary.set_index("method")["regret"],
            "fit time ratio": seconds["auto"] / seconds["empirical-bayes"],
        }
    show(pd.DataFrame(table).T.rename_axis("tasks"))


EXPERIMENTS = [survey, populations, safeguards, rare_clicks]
