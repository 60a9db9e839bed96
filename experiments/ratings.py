"""Real tables: ids, items and users, clicks, and logs with propensities. These need --tables."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import Lab, show


def _tables(folder: Path) -> dict[str, tuple[str, dict]]:
    ids, films = {"task": "user", "reward": "rating"}, folder / "ml-1m"
    both = {"items": films / "films.csv", "tags": ["genres"], "ignore": ["title"]}
    people = {"profiles": films / "users.csv", "categorical": ["occupation"]}
    coats = {"items": folder / "coat/items.csv", "profiles": folder / "coat/users.csv"}
    return {
        "Coat": ("coat/chosen.csv", {**ids, "item": "item", **coats}),
        "verbal aggression": ("verbagg.csv", {"task": "id", "reward": "yes", "item": "item"}),
        "computer survey": ("computer-survey.csv", {"task": "task", "reward": "reward"}),
        "Parkinson's": ("parkinsons.csv", {"task": "task", "reward": "reward"}),
        "MovieLens small": (
            "ml-latest-small/ratings.csv",
            {"task": "userId", "reward": "rating", "item": "movieId", "time": "timestamp"},
        ),
        "Online Retail, quantities": (
            "retail/purchases.csv.gz",
            {"task": "customer", "reward": "quantity", "item": "product", "ignore": ["time"]},
        ),
        "Jester": ("jester.csv.gz", {**ids, "item": "joke"}),
        "1M, ids": ("ml-1m/ratings.csv.gz", {**ids, "item": "film"}),
        "1M, films": ("ml-1m/ratings.csv.gz", {**ids, "item": "film", **both}),
        "1M, films and users": ("ml-1m/ratings.csv.gz", {**ids, "item": "film", **both, **people}),
    }


def read(lab: Lab, name: str) -> bm.TaskLogs:
    file, options = _tables(lab.tables)[name]
    return bm.read_logs(lab.tables / file, **options)


def ratings(lab: Lab) -> None:
    """Regret on each real table, and in its first three rounds"""
    table = {}
    for name in lab.grid(list(_tables(lab.tables))):
        logs = read(lab, name)
        by_item = ["item-mean"] if logs.items else []
        methods = ["random", *by_item, "no-transfer", "pooled", "empirical-bayes", "hedged", "auto"]
        repeats = len(lab.seeds(10 if logs.n_rows < 50_000 else 3))
        results = bm.compare(bm.Table(logs), methods, repeats=repeats, jobs=lab.jobs, progress=False)
        early = results.curves().query("round == 3 and method == 'empirical-bayes'")["regret"].item()
        table[name] = {**results.summary().set_index("method")["regret"], "empirical-bayes, 3 rounds": early}
    show(pd.DataFrame(table).T.rename_axis("data"))


def coat(lab: Lab) -> None:
    """The mean rating of each user's best three among 16 random coats, after the coats that they chose"""
    logs, drawn, table = read(lab, "Coat"), pd.read_csv(lab.tables / "coat/random.csv"), {}
    chosen, users = (pd.read_csv(lab.tables / f"coat/{name}.csv", index_col="user") for name in ("chosen", "users"))
    for name, learner in {
        "item-mean": bm.ItemMean(),
        "empirical-bayes": bm.EmpiricalBayes(),
        "auto": bm.Auto(),
    }.items():
        prior, means = learner.fit(logs), []
        for user, own in drawn.groupby("user"):
            agent = bm.BayesGreedy().start(prior, rng=0, profile=None if name == "item-mean" else users.loc[user])
            agent.update(chosen.loc[user], chosen.loc[user, "rating"])
            means.append(own.set_index("item")["rating"][agent.recommend(3, among=own["item"])].mean())
        table[name] = np.mean(means)
    show(pd.DataFrame({"mean rating": {"random": drawn["rating"].mean(), **table}}).T.rename_axis(""))


def log_loss(lab: Lab) -> None:
    """Log loss on the verbal aggression answers of a held-out quarter of the people, who show 10 rows each"""
    frame, losses = pd.read_csv(lab.tables / "verbagg.csv"), []
    for seed in lab.seeds(10):
        rng = np.random.default_rng(seed)
        held = frame["id"].isin(rng.choice(frame["id"].unique(), 79, replace=False))
        prior = bm.Auto().fit(bm.TaskLogs.from_frame(frame[~held], task="id", reward="yes", item="item"))
        for _, own in frame[held].sample(frac=1, random_state=rng).groupby("id"):
            agent = bm.BayesGreedy().start(prior)
            agent.update(own[:10], own["yes"][:10])
            losses += list(-np.log(np.abs(1 - own["yes"][10:] - agent.predict(own[10:]))))
    print(f"Log loss: {np.mean(losses):.3f}")


@dataclass(frozen=True)
class Always:
    """The item at one position, in the order of the ids."""

    position: int

    def start(self, prior: bm.Prior, rng: object = None) -> "Always":
        return self

    def choose(self, arms: np.ndarray) -> int:
        return self.position

    def update(self, features: np.ndarray, reward: float) -> None:
        pass


def off_policy(lab: Lab) -> None:
    """Off-policy values on HeartSteps and Open Bandit"""
    roles = {"task": "user", "reward": "log_steps", "item": "send", "propensity": "propensity", "time": "time"}
    methods = [bm.Method("never", None, Always(0)), bm.Method("always", None, Always(1))]
    steps = bm.evaluate(bm.read_logs(lab.tables / "heartsteps.csv", **roles), methods).summary()
    show(steps.query("estimator == 'snips'").set_index("method")[["value", "ci_low", "ci_high"]], 4)
    if not lab.quick:
        frame = pd.read_csv(lab.tables / "open-bandit/bts.csv.gz").reset_index()
        roles = {"task": "index", "reward": "click", "item": "item_id", "propensity": "propensity_score"}
        clicks = bm.evaluate(bm.TaskLogs.from_frame(frame, **roles, features=[]), ["random"]).summary()
        show(clicks.set_index(["method", "estimator"])[["value", "ci_low", "ci_high", "effective_rows"]], 5)


def coverage(lab: Lab) -> None:
    """How often intervals cover the truth, on logs of 500 users and 20 rows drawn from 20 of Jester's jokes"""
    known = pd.read_csv(lab.tables / "jester.csv.gz").pivot_table("rating", "user", "joke").to_numpy()[:, :20]
    chances, best, rows = np.geomspace(1, 8, 20) / np.geomspace(1, 8, 20).sum(), int(known.mean(axis=0).argmax()), []
    for seed in lab.seeds(100):
        rng = np.random.default_rng(seed)
        user, joke = np.repeat(rng.integers(len(known), size=500), 20), rng.choice(20, 10_000, p=chances)
        frame = pd.DataFrame(
            {"user": np.arange(10_000) // 20, "joke": joke, "rating": known[user, joke], "p": chances[joke]}
        )
        with warnings.catch_warnings(action="ignore", category=bm.DataWarning):  # A user may meet a joke twice.
            logs = bm.TaskLogs.from_frame(frame, task="user", reward="rating", item="joke", propensity="p")
            rows.append(bm.evaluate(logs, [bm.Method("best", None, Always(best))], folds=2).summary()[1:])
    found, truth = pd.concat(rows), known[:, best].mean()
    found = found.assign(
        covered=found["ci_low"].le(truth) & found["ci_high"].ge(truth), error=(found["value"] - truth) ** 2
    )
    show(found.groupby("estimator").agg({"covered": "mean", "error": lambda squares: squares.mean() ** 0.5}))


EXPERIMENTS = [ratings, coat, log_loss, off_policy, coverage]
