"""Whether `auto`'s answers are right: its bonus, its sparse fits, its intervals, and rare revenue."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import Lab, show

FIXED_BONUSES = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0)
HORIZONS = (30, 300, 3000)


def _offers(kind: str, fixed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One round's arms (tasks, K, d), from the `fixed` ones."""
    if kind == "fresh":
        return rng.standard_normal(fixed.shape)
    arms = fixed + 1e-9 * rng.standard_normal(fixed.shape) if "jitter" in kind else fixed.copy()
    hour = np.sin(rng.integers(24, size=(len(arms), 1)) * np.pi / 12)
    if "beside the hour" in kind:
        arms[..., -1] = hour
    if "crossed with the hour" in kind:
        arms[..., 5:] *= hour[..., None]
    return arms


def _curve(kind: str, fixed: np.ndarray, prior: bm.Prior, alpha: object, rounds: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    tasks = np.arange(len(fixed))
    weights = rng.standard_normal((len(tasks), prior.rank)) @ prior.factor.T
    agent = bm.LinUCB(alpha=alpha).start_batch(prior, len(tasks), rng=0)
    regret = []
    for _ in range(rounds):
        arms = _offers(kind, fixed, rng)
        expected = np.matvec(arms, weights)
        chosen = tasks, agent.choose(arms)
        agent.update(arms[chosen], rng.normal(expected[chosen], prior.noise))
        regret.append(np.mean(expected.max(axis=1) - expected[chosen]))
    return np.cumsum(regret)


def bonus(lab: Lab) -> None:
    """The regret of `LinUCB(alpha="auto")` over that of the best fixed bonus, on the true prior"""
    tasks = 10 if lab.quick else 400
    normal = np.random.default_rng(1).standard_normal((tasks, 20, 10)) / np.sqrt(10)
    units = np.tile(np.eye(11)[:10], (tasks, 1, 1))
    cases = {
        "20 fixed": normal,
        "20 fixed, with a jitter of 1e-9": normal,
        "10 independent": units,
        "10 independent, beside the hour": units,
        "5 independent, crossed with the hour": np.tile(np.eye(5), (tasks, 1, 2)),
        "fresh": normal[:, :10],
    }
    table = {}
    for kind, fixed in cases.items():
        d = fixed.shape[2]
        prior = bm.Prior(np.zeros(d), np.eye(d, 3) / np.sqrt(3) if kind == "fresh" else np.eye(d), 0.5)
        horizons = np.array(HORIZONS[:1] if lab.quick else (30, 50, 300) if kind == "fresh" else HORIZONS)
        auto, *others = (_curve(kind, fixed, prior, a, horizons[-1])[horizons - 1] for a in ("auto", *FIXED_BONUSES))
        table[kind] = dict(zip(horizons, auto / np.min(others, axis=0), strict=True))
    show(pd.DataFrame(table).T.sort_index(axis=1).rename_axis("arms"))


@dataclass(frozen=True)
class ToldTheFeatures:
    """`EmpiricalBayes` on the features that matter."""

    support: np.ndarray

    def fit(self, logs: bm.TaskLogs) -> bm.Prior:
        small = bm.EmpiricalBayes().fit(bm.TaskLogs(logs.task, logs.features[:, self.support], logs.reward))
        lift = np.eye(logs.dim)[:, self.support]
        return bm.Prior(lift @ small.mean, lift @ small.factor, small.noise, rank=small.rank)


def _regret(world: object, learner: object, policy: object) -> float:
    episode = world.episode(0)
    agent, total = policy.start_batch(learner.fit(world.logs), 200, rng=0), 0.0
    for _ in range(bm.Gaussian.rounds):
        arms = episode.offer()[0]
        chosen = agent.choose(arms)
        rewards, regrets = episode.step(chosen)
        agent.update(arms[np.arange(len(arms)), chosen], rewards)
        total += regrets.mean()
    return total


def sparsity(lab: Lab) -> None:
    """Regret where 6 of 150 features matter, over 5 seeds"""
    sparse = bm.Gaussian(dim=20 if lab.quick else 150, support=6, rank=6)
    cases = {
        "rank 6; 100 tasks of 20 rows": replace(sparse, past_tasks=100),
        "rank 6; 30 tasks of 30 rows": replace(sparse, past_tasks=30, past_rounds=30),
        "rank 3; 60 tasks of 10 rows": replace(sparse, rank=3, past_tasks=60, past_rounds=10),
    }
    rows = []
    for name in list(cases)[: 1 if lab.quick else None]:
        for world in map(cases[name].sample, lab.seeds(5)):
            methods = {
                "told which": (ToldTheFeatures(world.true_prior.factor.any(axis=1)), bm.LinUCB()),
                "auto": (bm.Auto(), bm.Hedged()),
                "group-lasso": (bm.GroupLasso(), bm.LinUCB()),
                "empirical-bayes": (bm.EmpiricalBayes(), bm.LinUCB()),
            }
            rows.append({"tasks": name} | {method: _regret(world, *parts) for method, parts in methods.items()})
    show(pd.DataFrame(rows).groupby("tasks", sort=False).mean())


def _liking(rng: np.random.Generator, users: int, items: int) -> np.ndarray:
    """A level for each user and each item, three factors, and a part that no vector tells."""
    taste = rng.standard_normal((users, 3)) @ rng.standard_normal((3, items)) / 3
    return taste + rng.normal(0, 0.3, (users, 1)) + rng.normal(0, 0.5, items) + rng.normal(0, 0.2, (users, items))


def intervals(lab: Lab) -> None:
    """How often a new user's 90% interval holds the true expected reward, by the item's rows in the logs"""
    past, new, items, each = (100, 10, 60, 20) if lab.quick else (500, 100, 400, 30)
    shown = 1 / np.arange(1, items + 1) ** 1.3
    shown /= shown.sum()
    rows = []
    for seed in lab.seeds(4):
        rng = np.random.default_rng(seed)
        liking = _liking(rng, past + new, items)
        user, item = np.repeat(np.arange(past + new), each), rng.choice(items, (past + new) * each, p=shown)
        counts = np.bincount(item[user < past], minlength=items)
        rarity = np.array(["0", "1 to 5", "6 to 50", "more"])[np.searchsorted([0, 5, 50], counts)]
        for rewards, expected in {"normal": liking, "clicks": 1 / (1 + np.exp(1 - 1.5 * liking))}.items():
            mean = expected[user, item]
            y = rng.normal(mean, 0.7) if rewards == "normal" else 1.0 * (rng.random(len(mean)) < mean)
            frame = pd.DataFrame({"user": user, "item": item, "y": y, "at": np.arange(len(y))})
            prior = bm.Auto().fit(
                bm.TaskLogs.from_frame(frame[user < past], task="user", item="item", reward="y", time="at")
            )
            prior = prior.with_items(np.flatnonzero(counts == 0).tolist()) if counts.min() == 0 else prior
            for number, own in frame[user >= past].groupby("user"):
                agent = bm.Hedged().start(prior)
                agent.update(own["item"][: number % each].tolist(), own["y"][: number % each].tolist())
                low, high = agent.interval(list(range(items))).T
                covered = (low <= expected[number]) & (expected[number] <= high)
                rows.append(pd.DataFrame({"rewards": rewards, "rows": rarity, "covered": covered}))
    show(pd.concat(rows).pivot_table("covered", "rewards", "rows"))


def revenue(lab: Lab) -> None:
    """40 items that pay 5 to 200, each rarely, in 120,000 rows"""
    rows = {}
    for seed in lab.seeds(5):
        rng = np.random.default_rng(seed)
        price = np.geomspace(5, 200, 40)
        chance = np.geomspace(0.04, 0.005, 40) * rng.lognormal(0, 0.3, 40)
        item = rng.integers(40, size=4000 if lab.quick else 120_000)
        paid = price[item] * (rng.random(len(item)) < chance[item])
        frame = pd.DataFrame({"user": np.arange(len(item)) // 40, "item": item, "paid": paid, "at": range(len(item))})
        prior = bm.Auto().fit(bm.TaskLogs.from_frame(frame, task="user", item="item", reward="paid", time="at"))
        predicted = bm.BayesGreedy().start(prior).predict(list(range(40)))
        rows[seed] = {
            "likelihood": prior.likelihood,
            "correlation with the truth": np.corrcoef(predicted, price * chance)[0, 1],
            "that of the items' means": np.corrcoef(frame.groupby("item")["paid"].mean(), price * chance)[0, 1],
            "mean over the logs'": predicted.mean() / paid.mean(),
        }
    show(pd.DataFrame(rows).T.rename_axis("seed"))


def _users(seed: int) -> bm.TaskLogs:
    """200 users of one population, who come one after another. Their tastes differ, and so does their size."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(200), 16)
    weights = rng.lognormal(0, 0.5, (200, 1)) * rng.normal([1, -0.5, 0], 0.7, (200, 3))
    frame = pd.DataFrame(rng.standard_normal((len(user), 3)), columns=list("abc"))
    frame = frame.assign(y=rng.normal(np.vecdot(frame.to_numpy(), weights[user]), 0.5), user=user, t=frame.index)
    return bm.TaskLogs.from_frame(frame, task="user", reward="y", time="t")


def regret_intervals(lab: Lab) -> None:
    """Of 100 tables from one population, those whose 95% interval covers the mean of all tables"""
    table = {}
    for split in ("time", "random"):
        regrets, gaps = [], []
        for seed in lab.seeds(100):
            environment = bm.Table(_users(seed), split=split, arms=4, rounds=10)
            results = bm.compare(environment, ["no-transfer", "pooled"], seed=seed, progress=False)
            regrets.append(results.summary().loc[0, ["regret", "ci_low", "ci_high"]].tolist())
            gaps.append(results.differences().loc[0, ["difference", "ci_low", "ci_high"]].tolist())
        found = {"a regret": np.transpose(regrets), "a paired difference": np.transpose(gaps)}
        table[split] = {name: np.sum((low <= y.mean()) & (y.mean() <= high)) for name, (y, low, high) in found.items()}
    show(pd.DataFrame(table).T.rename_axis("split"))


EXPERIMENTS = [regret_intervals, bonus, sparsity, intervals, revenue]
