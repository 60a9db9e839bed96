"""How well policies explore: for the rounds that a task has left, and for the visitors after the next update."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.inference.index import index_of
from banditmeta.policies.catalogue import catalogue_arms
from experiments.lab import Lab, show

BANNERS, UPDATES = 12, 14


@dataclass(frozen=True)
class PlainIndex:
    """The optimistic Gittins index as published, in which every round that is left counts. For normal rewards."""

    def start(self, prior: bm.Prior, rng: Any) -> Any:
        raise ValueError("it plays only batches of tasks")

    def start_batch(self, prior: bm.Prior, n_tasks: int, rng: Any, horizon: int) -> "_PlainAgent":
        return _PlainAgent(bm.BayesGreedy().start_batch(prior, n_tasks, rng=rng), horizon, rng)


@dataclass
class _PlainAgent:
    agent: Any
    left: int
    rng: np.random.Generator

    def choose(self, arms: np.ndarray, available: None) -> np.ndarray:
        self.left -= 1
        low, high = np.moveaxis(self.agent.interval(arms, 0.682689), -1, 0)  # One deviation on either side.
        scores = (high + low) / 2 + index_of(self.left) * (high - low) / 2
        return (scores + 1e-9 * self.rng.random(scores.shape)).argmax(axis=1)

    def update(self, features: np.ndarray, rewards: np.ndarray) -> None:
        self.agent.update(features, rewards)


@dataclass(frozen=True)
class Untold(bm.Hedged):
    """It is not told the horizon."""

    def start_batch(self, prior: bm.Prior, n_tasks: int, rng: Any) -> Any:
        return super().start_batch(prior, n_tasks, rng=rng)


@dataclass(frozen=True)
class _Cube:
    """Russo and Van Roy's linear bandit: each of 30 fixed arms' five features is uniform within ±1/√5."""

    rounds: int = 250
    new_tasks: int = 200

    def sample(self, rng: np.random.Generator) -> Any:
        sizes = {"rounds": self.rounds, "new_tasks": self.new_tasks, "past_tasks": 2}
        world = bm.Gaussian(dim=5, rank=0, arms=30, fixed_arms=True, tail_std=10**0.5, noise=1, **sizes).sample(rng)
        world.fixed = rng.uniform(-1, 1, (30, 5)) / np.sqrt(5)
        return world


def horizons(lab: Lab) -> None:
    """Regret under the true prior. `ids` plays a fifth of the tasks"""
    alone = bm.Gaussian(dim=10, rank=0, arms=10, arm_law="independent", tail_std=1, noise=1, past_tasks=2)
    fresh = bm.Gaussian(dim=20, past_tasks=2)
    cases = {f"10 independent, {n} rounds": replace(alone, rounds=n) for n in (20, 100, 1000)}
    cases["the same with a quarter of the spread, 500 rounds"] = replace(alone, tail_std=0.25, rounds=500)
    cases["30 fixed at d=5, 250 rounds"] = _Cube()
    cases["10 fresh at rank 3, 40 rounds"] = replace(fresh, rounds=40)
    cases["10 fresh at d=20, 100 rounds"] = replace(fresh, rank=20, rounds=100)
    policies = {"LinTS": bm.LinTS(), "BayesUCB": bm.BayesUCB(), "plain index": PlainIndex()}
    policies |= {"Hedged": bm.Hedged(), "Hedged, no horizon": Untold()}
    rows = {}
    for name, case in cases.items():
        case = replace(case, rounds=3) if lab.quick else case
        rows[name] = {}
        for group, tasks in ((policies, 200), ({"ids": bm.InformationDirected()}, 40)):
            methods = [bm.Method(label, bm.Oracle(), policy) for label, policy in group.items()]
            options = {"repeats": 1 if lab.quick else 20, "seed": 5, "jobs": lab.jobs, "progress": False}
            summary = bm.compare(replace(case, new_tasks=tasks), methods, **options).summary()
            rows[name] |= dict(zip(summary["method"], summary["regret"], strict=True))
    show(pd.DataFrame(rows).T.rename_axis("arms"))


def _two_weeks(rng: np.random.Generator, visitors: int, floor: float, rates: tuple[float, float], days: int) -> list:
    """The regrets of `auto` and of Beta-Bernoulli Thompson sampling, after a first day of random banners."""

    def logs(banners: np.ndarray, clicks: np.ndarray, day: int) -> bm.TaskLogs:
        frame = pd.DataFrame({"banner": banners, "click": 1 * clicks, "at": day + np.arange(visitors) / visitors})
        return bm.TaskLogs.from_frame(frame, item="banner", reward="click", time="at")

    chances, ids = rng.uniform(*rates, BANNERS), np.arange(BANNERS)
    ours = theirs = rng.permutation(visitors) % BANNERS
    luck = rng.random(visitors)
    prior, counts, regrets = bm.Auto().fit(logs(ours, luck < chances[ours], 0)), np.ones((2, BANNERS)), np.zeros(2)
    for day in range(1, days + 1):
        np.add.at(counts, (1 * (luck >= chances[theirs]), theirs), 1)
        arms = np.broadcast_to(catalogue_arms(prior, None).features, (visitors, BANNERS, prior.dim))
        ours = bm.Hedged().start_batch(prior, visitors, rng=rng).choose(arms, items=np.tile(ids, (visitors, 1)))
        theirs = rng.beta(*counts, (visitors, BANNERS)).argmax(axis=1)
        is_floor, luck = rng.random(visitors) < floor, rng.random(visitors)
        ours[is_floor] = theirs[is_floor] = rng.integers(BANNERS, size=is_floor.sum())
        regrets += [np.sum(chances.max() - chances[shown]) for shown in (ours, theirs)]
        prior = prior.updated(logs(ours, luck < chances[ours], day))
    return regrets.tolist()


def banners(lab: Lab) -> None:
    """Anonymous visitors, 12 banners and 14 daily updates: the total regret, beside Beta-Bernoulli Thompson sampling"""
    rng, rows = np.random.default_rng(500), {}
    for case in lab.grid([(300, 0.1, (0.05, 0.25)), (1000, 0.05, (0.01, 0.06)), (3000, 0.02, (0.02, 0.04))]):
        ours, theirs = np.transpose([_two_weeks(rng, *case, 2 if lab.quick else UPDATES) for _ in lab.grid(range(30))])
        interval = 2 * np.std(ours - theirs) / np.sqrt(len(ours))
        rows[case] = {"auto": ours.mean(), "Thompson sampling": theirs.mean(), "± on the difference": interval}
    show(pd.DataFrame(rows).T.rename_axis(["visitors a day", "floor", "click rates"]))


EXPERIMENTS = [horizons, banners]
