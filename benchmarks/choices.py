"""Recommending from the whole catalogue, beside EASE and ALS, each tuned on the past users (needs BANDITMETA_DATA)"""

import os
from collections.abc import Callable
from copy import copy
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import banditmeta as bm
from banditmeta.evaluation.precision import TOP, list_scores, recommender_of
from banditmeta.learners.features import learn_features
from banditmeta.learners.settings import Settings
from benchmarks.measure import fastest, header, row

PLAYERS, ROUNDS, EVENTS, FEWEST_USERS = 500, 40, (0, 1, 3, 20), 5
NO_ITEMS = np.zeros(0, dtype=int)
#: The values of `Peer.miss` that tuning tries.
MISSES = (0.0, -0.1, -0.3)


class Peer:
    """Popularity. A subclass scores a history of hits and misses, and falls back on this until there is a hit."""

    #: What a shown item that the user passed over counts as, where a hit is 1.
    miss = 0.0

    def __init__(self, logs: bm.TaskLogs) -> None:
        self.items = logs.items
        shape = logs.n_tasks, len(logs.items.ids)
        self.Y = csr_matrix((np.ones(logs.n_rows, dtype=np.float32), (logs.owners, logs.item_codes)), shape).sign()
        self.counts = np.asarray(self.Y.sum(axis=0)).ravel()

    def told_of_misses(self, miss: float) -> "Peer":
        told = copy(self)
        told.miss = miss
        return told

    def scores(self, history: np.ndarray, misses: np.ndarray) -> np.ndarray:
        return self.counts

    def order(self, history: np.ndarray, misses: np.ndarray = NO_ITEMS) -> np.ndarray:
        scores = np.array(self.scores(history, misses) if len(history) else self.counts, dtype=float)
        scores[history] = -np.inf
        scores[misses] = -np.inf
        return np.argpartition(-scores, range(TOP))[:TOP]

    def __call__(self, history: np.ndarray, profile: object) -> list[Any]:
        return self.items.ids[self.order(self.items.positions(history))].tolist()

    def hits(self, new: bm.TaskLogs) -> np.ndarray:
        """It shows its best unshown item, and learns from the hits and the misses."""
        found = []
        for own in np.split(new.item_codes, new.starts[1:]):
            hits = misses = NO_ITEMS
            for _ in range(ROUNDS):
                item = self.order(hits, misses)[0]
                hits, misses = (np.append(hits, item), misses) if item in own else (hits, np.append(misses, item))
            found.append(len(hits))
        return np.array(found)


class EASE(Peer):
    """Steck (2019)."""

    def __init__(self, logs: bm.TaskLogs, penalty: float) -> None:
        super().__init__(logs)
        P = np.linalg.inv((self.Y.T @ self.Y).toarray() + np.float32(penalty) * np.eye(len(self.counts), dtype="f"))
        self.B = -P / P.diagonal()

    def scores(self, history: np.ndarray, misses: np.ndarray) -> np.ndarray:
        return self.B[history].sum(axis=0) + self.miss * self.B[misses].sum(axis=0)


class ALS(Peer):
    def __init__(self, logs: bm.TaskLogs, factors: int, penalty: float, alpha: float) -> None:
        super().__init__(logs)
        self.model = AlternatingLeastSquares(factors, penalty, alpha, num_threads=1, random_state=0)
        self.model.fit(self.Y, show_progress=False)

    def scores(self, history: np.ndarray, misses: np.ndarray) -> np.ndarray:
        """The user's step of ALS. A hit has the confidence alpha, and a miss asks for `miss` with that confidence."""
        V, alpha = self.model.item_factors, self.model.alpha
        told = V[np.append(history, misses if self.miss else NO_ITEMS)]
        targets = np.where(np.arange(len(told)) < len(history), 1, self.miss)
        system = self.model.YtY + (alpha - 1) * told.T @ told + self.model.regularization * np.eye(V.shape[1])
        return V @ np.linalg.solve(system, alpha * targets @ told).astype(V.dtype)


class Ours:
    def __init__(self, logs: bm.TaskLogs) -> None:
        self.logs = learn_features(logs, Settings())
        self.prior = bm.Auto().fit(self.logs)
        self.recommend = recommender_of(self.prior)

    def __call__(self, history: np.ndarray, profile: object) -> list[Any]:
        return self.recommend(history, None)

    def hits(self, new: bm.TaskLogs) -> np.ndarray:
        found = []
        for own in np.split(new.item, new.starts[1:]):
            agent, shown = bm.Hedged().start(self.prior, rng=0), []
            for _ in range(ROUNDS):
                shown += agent.recommend(1, exclude=shown)
                agent.update(self.arm(shown[-1]), float(shown[-1] in own))
            found.append(np.isin(shown, own).sum())
        return np.array(found)

    def arm(self, item: object) -> np.ndarray:
        table = self.prior.schema.items
        return np.append(1, table.vectors[table.positions([item])[0]])


GRIDS: dict[str, list[Callable[[bm.TaskLogs], Any]]] = {
    "`auto`": [Ours],
    "popularity": [Peer],
    "EASE": [partial(EASE, penalty=penalty) for penalty in (100, 300, 1000, 3000, 10_000, 100_000)],
    "`implicit`'s ALS": [
        partial(ALS, factors=factors, penalty=penalty, alpha=alpha)
        for factors, penalty, alpha in ((16, 30, 2), (64, 30, 2), (64, 100, 2), (64, 300, 4), (64, 100, 8))
    ],
}


def split(logs: bm.TaskLogs) -> tuple[bm.TaskLogs, bm.TaskLogs]:
    order = np.random.default_rng(0).permutation(logs.n_tasks)
    count = min(PLAYERS, logs.n_tasks // 5)
    return logs.select(order[count:]), logs.select(order[:count])


def measures(peer: Peer, new: bm.TaskLogs) -> list[np.ndarray]:
    """Each user's precision after each number of events, and then their hits under each way to count a miss."""
    found = [list_scores(peer, new, events).precision for events in EVENTS]
    return found + [peer.told_of_misses(miss).hits(new) for miss in MISSES]


def tuned(grid: list[Any], past: bm.TaskLogs, new: bm.TaskLogs) -> tuple[list[np.ndarray], float]:
    """Each measure at the setting that is best for it within the past users; and the seconds of one fit."""
    best = np.zeros(len(EVENTS) + len(MISSES), dtype=int)
    miss = None
    if len(grid) > 1:
        inner, trial = split(past)
        scores = np.array([[own.mean() for own in measures(make(inner), trial)] for make in grid])
        best = scores.argmax(axis=0)
        best[0] = best[1]  # Without events all settings are alike.
        miss = int(scores[:, len(EVENTS) :].max(axis=0).argmax())
    fitted = cache(lambda at: fastest(partial(grid[at], past), 1))
    found = [list_scores(fitted(at)[1], new, events).precision for at, events in zip(best, EVENTS, strict=False)]
    player = fitted(0)[1] if miss is None else fitted(best[len(EVENTS) + miss])[1].told_of_misses(MISSES[miss])
    return [*found, player.hits(new)], fitted(best[len(EVENTS) - 1])[0]


def read(folder: Path) -> dict[str, pd.DataFrame]:
    films = pd.read_csv(folder / "ml-1m/ratings.csv.gz").query("rating >= 4")
    shop = pd.read_csv(folder / "retail/purchases.csv.gz")
    frames = {"MovieLens 1M": films[["user", "film"]], "Online Retail": shop[["customer", "product"]]}
    return {name: frame.set_axis(["user", "item"], axis=1) for name, frame in frames.items()}


def main() -> None:
    if not (folder := os.environ.get("BANDITMETA_DATA")):
        return
    header("data", "method", *(f"after {events}" for events in EVENTS), f"hits in {ROUNDS} rounds", "fit (s)")
    for name, frame in read(Path(folder)).items():
        frame = frame[frame.groupby("item")["user"].transform("nunique") >= FEWEST_USERS]
        past, new = split(bm.TaskLogs.from_frame(frame, task="user", item="item"))
        for method, grid in GRIDS.items():
            with threadpool_limits(1):
                found, seconds = tuned(grid, past, new)
            cells = (f"{own.mean():.3g} ± {2 * own.std() / np.sqrt(len(own)):.2g}" for own in found)
            row(name, method, *cells, f"{seconds:.1f}")
