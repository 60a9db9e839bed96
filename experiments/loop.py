"""Deciding, evaluating and updating, against known truths."""

import warnings
from time import process_time

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.io.frames.arms import encode_with_items
from experiments.lab import Lab, show

ITEMS, USERS, ROWS_EACH = 6, 400, 8
#: Each item's chance of a click, in dry weather and in rain.
RATES = np.array([[0.2, 0.3, 0.4, 0.25, 0.35, 0.3], [0.45, 0.3, 0.2, 0.35, 0.25, 0.3]])
COLUMNS = {"task": "user", "item": "item", "reward": "click", "propensity": "p", "time": "at", "context": ["rain"]}


def _visits(
    rng: np.random.Generator, rates: np.ndarray, *, stock: float = 1.0, slate: int = 1
) -> tuple[pd.DataFrame, np.ndarray]:
    """Logs of a skewed policy, and which items were on offer. A user's level makes their clicks go together."""
    n = USERS * ROWS_EACH
    user, rain = np.arange(n) // ROWS_EACH, np.repeat(rng.integers(2, size=n // slate), slate)
    offered = (rng.random((n, ITEMS)) < stock) | (np.arange(ITEMS) == 0)
    chances = offered * np.geomspace(1, 3, ITEMS)
    chances /= chances.sum(axis=1, keepdims=True)
    item = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1).clip(max=ITEMS - 1)
    frame = pd.DataFrame({"user": user, "at": np.arange(n) // slate, "rain": rain, "item": item})
    clicks = rng.random(n) < rates[rain, item] + rng.uniform(-0.15, 0.15, USERS)[user]
    return frame.assign(p=chances[np.arange(n), item], click=1.0 * clicks), offered


def _logs(frame: pd.DataFrame, offered: np.ndarray | None = None) -> bm.TaskLogs:
    if offered is None:
        return bm.TaskLogs.from_frame(frame, **COLUMNS)
    lists = [np.flatnonzero(own).tolist() for own in offered]
    return bm.TaskLogs.from_frame(frame.assign(offered=lists), **COLUMNS, offered="offered")


def _cases(rng: np.random.Generator, saved: bm.Prior) -> dict[str, tuple[bm.TaskLogs, bm.Method, float]]:
    """Each one's logs, method and true value. `saved` never adapts, so its value is known."""
    by_prior = bm.Method("method", saved, bm.BayesGreedy())
    agent = bm.BayesGreedy().start(saved)
    arms = [pd.DataFrame({"item": range(ITEMS), "rain": rain}) for rain in (0, 1)]
    scores = np.array([agent.predict(own) for own in arms])
    by_rule = bm.Method("method", None, bm.Rule(lambda rows: np.where(rows["rain"], 0, 2)))
    value = RATES[[0, 1], scores.argmax(axis=1)].mean()

    varying, offered = _visits(rng, RATES, stock=0.5)
    best_on_offer = np.where(offered, scores[varying["rain"]], -np.inf).argmax(axis=1)
    decided = _visits(rng, RATES)[0]
    agent = bm.Hedged().start(saved, rng=rng)
    features = [encode_with_items(offer, saved.schema, "arms")[0] for offer in arms]
    decided[["item", "p"]] = [agent.decide(features[rain], floor=0.5) for rain in decided["rain"]]
    decided["item"] = decided["item"].astype(int)
    decided["click"] = 1.0 * (rng.random(len(decided)) < RATES[decided["rain"], decided["item"]])
    return {
        "offers that vary": (_logs(varying, offered), by_prior, RATES[varying["rain"], best_on_offer].mean()),
        "a saved prior": (_logs(_visits(rng, RATES)[0]), by_prior, value),
        "a rule": (_logs(_visits(rng, RATES)[0]), by_rule, RATES[[0, 1], [2, 0]].mean()),
        "slates of 4, items alike": (_logs(_visits(rng, 0 * RATES + 0.3, slate=4)[0]), "empirical-bayes", 0.3),
        "logs that `decide` wrote": (_logs(decided), "random", RATES.mean()),
    }


def verdicts(lab: Lab) -> None:
    """Of 100 draws of 3,200 clicks or misses: how many doubly robust intervals cover the truth, and false verdicts"""
    past = _visits(np.random.default_rng(1000), RATES)[0]
    saved = bm.Pooled().fit(_logs(past.assign(at=past["at"] - len(past))))  # From before the logs that are evaluated.
    covered: dict[str, int] = {}
    false = 0
    with warnings.catch_warnings(action="ignore", category=bm.DataWarning):
        for seed in lab.seeds(100):
            rng = np.random.default_rng(seed)
            for name, (logs, method, truth) in _cases(rng, saved).items():
                found = bm.evaluate(logs, [method], folds=2).summary().iloc[-1]
                covered[name] = covered.get(name, 0) + int(found["ci_low"] <= truth <= found["ci_high"])
            alike = bm.evaluate(_logs(_visits(rng, 0 * RATES + 0.3)[0]), folds=2)
            false += any(own.word == "better" for own in alike.verdicts.values())
    show(pd.Series(covered, name="intervals that cover the truth").rename_axis("case").to_frame())
    print(f"Where all items are alike, {false} of {len(lab.seeds(100))} verdicts on the usual methods call one better.")


def _tastes(rng: np.random.Generator, users: int, vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    return means + rng.normal(0, 0.3, (users, 1)) + rng.standard_normal((users, vectors.shape[1])) @ vectors.T


def _rated(rng: np.random.Generator, liking: np.ndarray, each: int, chances: np.ndarray | None = None) -> pd.DataFrame:
    user = np.repeat(np.arange(len(liking)), each)
    item = rng.choice(liking.shape[1], len(user), p=chances)
    return pd.DataFrame({"user": user, "item": item, "y": rng.normal(liking[user, item], 0.8)})


def new_items(lab: Lab) -> None:
    """20 new items join 180, and 5 of them are the best. 3,000 visitors come once each, with an update every 100"""
    rows = []
    for seed in lab.seeds(5):
        rng = np.random.default_rng(seed)
        means, vectors = rng.normal(0, 0.5, 200), rng.normal(0, 0.2, (200, 3))
        means[195:] = means[:195].max() + rng.uniform(0.2, 0.5, 5)
        past = _rated(rng, _tastes(rng, 500, vectors[:180], means[:180]), 30)
        first = bm.Auto().fit(bm.TaskLogs.from_frame(past, task="user", item="item", reward="y"))
        for name, updates in {"frozen": False, "updated": True}.items():
            prior, shown = first.with_items(list(range(180, 200))), []
            for _ in range(2 if lab.quick else 30):
                item = np.array([bm.Hedged().start(prior, rng=rng).decide(np.arange(200))[0] for _ in range(100)])
                frame = pd.DataFrame(
                    {"item": item, "y": rng.normal(_tastes(rng, 100, vectors, means)[range(100), item], 0.8)}
                )
                prior = prior.updated(bm.TaskLogs.from_frame(frame, item="item", reward="y")) if updates else prior
                shown += item.tolist()
            best = np.array(shown) >= 195
            rows.append((name, np.sum(means.max() - means[shown]), best.mean(), best[-500:].mean()))
    columns = ["prior", "regret", "share of the best 5", "in the last 500 visits"]
    show(pd.DataFrame(rows, columns=columns).groupby("prior").mean())


def _error_on(prior: bm.Prior, frame: pd.DataFrame, first_new: int) -> float:
    """The squared error of new users' ratings of new items, after their ratings of the others."""
    squares = []
    for _, own in frame.groupby("user"):
        agent = bm.BayesGreedy().start(prior)
        known, new = own[own["item"] < first_new], own[own["item"] >= first_new]
        agent.update(known, known["y"])
        squares += ((agent.predict(new) - new["y"]) ** 2).tolist() if len(new) else []
    return float(np.mean(squares))


def updates(lab: Lab) -> None:
    """An update with 1% new rows, a third of them on 20 new items, beside a full fit"""
    users = 300 if lab.quick else 5000
    rows = []
    for seed in lab.seeds(3):
        rng = np.random.default_rng(seed)
        means, vectors = rng.normal(0, 0.5, 520), rng.normal(0, 0.3, (520, 4))
        chances = np.append(np.full(500, 2 / 1500), np.full(20, 1 / 60))
        old = _rated(rng, _tastes(rng, users, vectors[:500], means[:500]), 40)
        new, test = (
            _rated(rng, _tastes(rng, count, vectors, means), 40, chances) for count in (users // 100, users // 10)
        )
        new["user"] += users
        before, fresh, both = (
            bm.TaskLogs.from_frame(own, task="user", item="item", reward="y")
            for own in (old, new, pd.concat([old, new]))
        )
        prior = bm.Auto().fit(before)
        start = process_time()
        updated = prior.updated(fresh)
        middle = process_time()
        full = bm.Auto().fit(both)
        seconds = middle - start, process_time() - middle
        frozen, quick, best = (
            _error_on(own.with_items(list(range(500, 520))), test, 500) for own in (prior, updated, full)
        )
        rows.append((*seconds, (frozen - quick) / (frozen - best)))
    columns = ["update (s)", "full fit (s)", "share of the full fit's gain on the new items"]
    show(pd.DataFrame(rows, columns=columns).rename_axis("seed"))


EXPERIMENTS = [verdicts, new_items, updates]
