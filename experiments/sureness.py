"""Whether intervals and verdicts are as sure as they say."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import Lab, show

#: Of a repeat's difference between two methods. Each has a mean of 0 and a deviation of about 1.
NOISES = {
    "normal": lambda rng: rng.standard_normal(),
    "Student's t, 3": lambda rng: rng.standard_t(3) / 3**0.5,
    "lognormal": lambda rng: (rng.lognormal(0, 1) - np.exp(0.5)) / 2.16,
    "one repeat in ten is wild": lambda rng: (rng.standard_normal() + 6 * ((rng.random() < 0.1) - 0.1)) / 2.06,
}


@dataclass(frozen=True)
class TwoArms:
    """One task and one round. The first arm costs about 10, and the second `gap` more on average."""

    noise: str
    gap: float
    rounds: int = 1

    def sample(self, rng: np.random.Generator) -> "Costs":
        return Costs(10 + rng.standard_normal() + np.array([0, self.gap + 2 * NOISES[self.noise](rng)]))


@dataclass(frozen=True)
class Costs:
    costs: np.ndarray
    shared_offers = True

    def episode(self, rng: np.random.Generator) -> "Costs":
        return self

    def offer(self) -> tuple[np.ndarray, None]:
        return np.eye(2)[None], None

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -self.costs[choices], self.costs[choices]


def precision(lab: Lab) -> None:
    """After precision=0.05: how often the interval covers a known gap, and how often one method is called behind"""
    methods = [bm.Method(str(arm), bm.Prior(np.eye(2)[arm], np.zeros((2, 0)), 1), bm.BayesGreedy()) for arm in (0, 1)]
    rows = {}
    for number, (noise, gap) in enumerate(product(NOISES, lab.grid([0.0, 0.5, 3.0]))):
        found = []
        for seed in lab.seeds(100):
            results = bm.compare(TwoArms(noise, gap), methods, precision=0.05, seed=100 * number + seed, progress=False)
            (low, high), summary = results.differences()[["ci_low", "ci_high"]].iloc[0], results.summary()
            found.append([low <= gap <= high, "behind" in set(summary["verdict"]), summary["repeats"].max()])
        rows[noise, gap] = np.mean(found, axis=0)
    table = pd.DataFrame(rows, index=["covered", "called behind", "repeats"]).T.rename_axis(["noise", "gap"])
    show(table)
    show(table.groupby("gap").mean(), 3)


def _table(users: int, seed: int) -> bm.Table:
    """Every table has the same 25 items, and users of its own."""
    items, rng = np.random.default_rng(1), np.random.default_rng([2, seed])
    quality, vectors = items.normal(0, 0.3, 25), items.normal(0, 0.4, (25, 2))
    user, item = np.arange(users).repeat(20), rng.random((users, 25)).argsort()[:, :20].ravel()
    reward = (
        quality[item] + np.vecdot(rng.standard_normal((users, 2))[user], vectors[item]) + rng.normal(0, 0.8, len(user))
    )
    frame = pd.DataFrame({"user": user, "item": item, "reward": reward})
    return bm.Table(bm.TaskLogs.from_frame(frame, task="user", item="item", reward="reward"), arms=5, rounds=8)


def small_tables(lab: Lab) -> None:
    """How often the 95% interval of one made-up table holds the mean over 400 such tables"""
    rows = {}
    for users in (60, 300):
        studies = [
            bm.compare(_table(users, seed), ["random", "item-mean"], repeats=20, progress=False)
            for seed in lab.seeds(400)
        ]
        regrets = pd.concat([results.summary().query("method == 'item-mean'") for results in studies])
        gaps = pd.concat([results.differences() for results in studies])
        rows[users] = {
            name: float(np.mean((own["ci_low"] <= own[column].mean()) & (own[column].mean() <= own["ci_high"])))
            for name, own, column in (("regret", regrets, "regret"), ("paired gap", gaps, "difference"))
        }
    show(pd.DataFrame(rows).T.rename_axis("users"), 3)


EXPERIMENTS = [precision, small_tables]
