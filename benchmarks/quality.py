"""Regret beside other recommenders, each tuned on the past users (needs BANDITMETA_DATA)"""

import os
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import vowpalwabbit
from lenskit.als import BiasedMFScorer
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.training import TrainingOptions

import banditmeta as bm
from benchmarks.measure import fastest, header, row

PLAYERS = 400


class Ours:
    def __init__(self, logs: bm.TaskLogs, learner: Any, policy: Any) -> None:
        self.prior, self.policy = learner.fit(logs), policy

    def start(self, user: object) -> None:
        self.agent = self.policy.start(self.prior, rng=0)

    def scores(self, items: np.ndarray) -> np.ndarray:
        return self.agent.scores(items)

    def update(self, item: int, rating: float) -> None:
        self.agent.update(item, rating)

    def top(self, catalogue: np.ndarray, seen: np.ndarray) -> Any:
        return self.agent.recommend(10, exclude=seen)


class Peer:
    def top(self, catalogue: np.ndarray, seen: np.ndarray) -> Any:
        return catalogue[np.argsort(np.where(np.isin(catalogue, seen), np.inf, -self.scores(catalogue)))[:10]]


class LensKit(Peer):
    """Biased matrix factorisation. A new user's vector is folded in from their ratings so far."""

    def __init__(self, logs: bm.TaskLogs, size: int, penalty: float) -> None:
        self.model = BiasedMFScorer(embedding_size=size, regularization=penalty, user_embeddings=False)
        frame = pd.DataFrame({"user_id": logs.owners, "item_id": logs.item, "rating": logs.reward})
        self.model.train(from_interactions_df(frame), TrainingOptions(rng=0))

    def start(self, user: object) -> None:
        self.items, self.ratings = [], []

    def scores(self, items: np.ndarray) -> np.ndarray:
        offered = ItemList(item_ids=items)
        plain = self.model.bias.compute_for_items(offered)[0]
        if not self.items:
            return plain
        history = ItemList(item_ids=self.items, rating=np.array(self.ratings, dtype=np.float32))
        scores = self.model(RecQuery(user_items=history), offered).scores()
        return np.where(np.isnan(scores), plain, scores)

    def update(self, item: int, rating: float) -> None:
        self.items.append(item)
        self.ratings.append(rating)


class Wabbit(Peer):
    """One model of user and item ids, with a low-rank interaction. It goes on learning from every new user.

    In its ranking mode it gives every action's expected cost.
    """

    def __init__(self, logs: bm.TaskLogs, rank: int, rate: float, decay: float, passes: int) -> None:
        self.level, self.unit = logs.reward.mean(), logs.reward.std()
        rows = np.random.default_rng(0).permutation(logs.n_rows)
        with tempfile.TemporaryDirectory() as folder:
            examples = map(self._example, logs.task[rows], logs.item[rows], logs.reward[rows])
            Path(folder, "past").write_text("".join("\n".join(lines) + "\n\n" for lines in examples))
            options = f"--cb_adf --rank_all -b 22 -l {rate} --power_t {decay} --quiet" + f" --lrq UI{rank}" * (rank > 0)
            self.model = vowpalwabbit.Workspace(f"{options} -d {folder}/past --passes {passes} -c --holdout_off")

    def _example(self, user: object, item: object, rating: float) -> list[str]:
        return [f"shared |U {user}", f"0:{(self.level - rating) / self.unit:.4f}:1 |I {item}"]

    def start(self, user: object) -> None:
        self.user = user

    def scores(self, items: np.ndarray) -> np.ndarray:
        return -np.array(self.model.predict([f"shared |U {self.user}", *(f"|I {item}" for item in items)]))

    def update(self, item: int, rating: float) -> None:
        self.model.learn(self._example(self.user, item, rating))


#: For each method: what makes it, and for each of its settings a ladder of values.
METHODS: dict[str, tuple[Any, dict[str, list[float]]]] = {
    "LensKit `BiasedMF`": (
        LensKit,
        {"size": [5, 10, 20, 40, 80, 160, 320], "penalty": [0.01, 0.03, 0.06, 0.1, 0.2, 0.4, 1]},
    ),
    "Vowpal Wabbit": (
        Wabbit,
        {
            "rank": [0, 2, 8, 32],
            "rate": [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3],
            "decay": [0, 0.25, 0.5, 0.75],
            "passes": [1, 2, 4, 8, 16],
        },
    ),
    "`popularity`": (partial(Ours, learner=bm.Popularity(), policy=bm.BayesGreedy()), {}),
    "`item-mean`": (partial(Ours, learner=bm.ItemMean(), policy=bm.BayesGreedy()), {}),
    "`empirical-bayes`": (partial(Ours, learner=bm.EmpiricalBayes(), policy=bm.LinUCB()), {}),
    "`auto`": (partial(Ours, learner=bm.Auto(), policy=bm.Hedged()), {}),
}
START = {"size": 40, "penalty": 0.1, "rank": 0, "rate": 0.1, "decay": 0.5, "passes": 1}


def tuned(make: Any, ladders: dict[str, list[float]], trial: Any) -> dict[str, float]:
    """Settings from which no step along one ladder lowers the regret on the `trial`."""

    @cache
    def regret(*values: float) -> float:
        return float(regrets(make(trial.logs, *values), trial).mean())

    best = {name: START[name] for name in ladders}
    before = None
    while ladders and best != before:
        before = best
        for name, ladder in ladders.items():
            at = ladder.index(best[name])
            steps = [best | {name: value} for value in ladder[max(at - 1, 0) : at + 2]]
            best = min(steps, key=lambda own: regret(*own.values()))
    return best


def regrets(model: Any, world: Any) -> np.ndarray:
    whole, items, found = world.episode(0), world.players.item, []
    for task in range(min(PLAYERS, world.players.n_tasks)):
        episode, total = whole.subset(np.array([task])), 0.0
        model.start(episode.task_ids[0])
        for _ in range(world.rounds):
            episode.offer()
            choice = np.argmax(model.scores(offered := items[episode.rows[episode.slots[0]]]))
            reward, regret = episode.step(np.array([choice]))
            model.update(offered[choice], reward.item())
            total += regret.item()
        found.append(total)
    return np.array(found)


def top_ten(model: Any, world: Any, liked: float) -> tuple[float, float]:
    """After 20 random ratings: the share of the top 10 that the user rated `liked` or more, and its seconds."""
    players, rng, catalogue, found = world.players, np.random.default_rng(0), np.unique(world.logs.item), []
    items = players.item
    for task, start, count in list(zip(players.task_ids, players.starts, players.counts, strict=True))[:PLAYERS]:
        shown, hidden = np.split(start + rng.permutation(count), [20])
        model.start(f"{task}again")
        for at in shown:
            model.update(items[at], players.reward[at].item())
        seconds, best = fastest(partial(model.top, catalogue, items[shown]), 1)
        found.append((np.isin(best, items[hidden][players.reward[hidden] >= liked]).mean(), seconds))
    return float(np.mean(found, axis=0)[0]), float(np.median(found, axis=0)[1])


def main() -> None:
    if not (folder := os.environ.get("BANDITMETA_DATA")):
        return
    header("data", "method", "tuned", "regret", "minus `auto`'s", "fit (s)", "top 10 (ms)", "precision at 10")
    for name, file, item, liked in (("1M", "ml-1m/ratings.csv.gz", "film", 4), ("Jester", "jester.csv.gz", "joke", 5)):
        logs = bm.read_logs(Path(folder, file), task="user", reward="rating", item=item)
        world, trial = bm.Table(logs).sample(0), bm.Table(logs).sample_within_past(0, 1)
        for method, (make, ladders) in reversed(METHODS.items()):
            settings = tuned(make, ladders, trial)
            seconds, model = fastest(partial(make, logs.select(ids=world.logs.task_ids), **settings), 1)
            found = regrets(model, world)
            if method == "`auto`":
                ours = found
            gap = f"{np.mean(found - ours):.2f} ± {2 * np.std(found - ours) / np.sqrt(len(found)):.2f}"
            chosen = ", ".join(
                f"{key} {value}{' (the highest tried)' * (value == ladders[key][-1])}"
                for key, value in settings.items()
            )
            precision, latency = top_ten(model, world, liked)
            times = f"{seconds:.1f}", f"{1000 * latency:.2f}"
            row(name, method, chosen, f"{found.mean():.2f}", gap, *times, f"{precision:.3f}")
