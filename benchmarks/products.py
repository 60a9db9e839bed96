"""What the posterior's dense parts buy: LinUCB's time with each in its plain form, as a multiple"""

from contextlib import nullcontext
from time import perf_counter
from unittest.mock import patch

import numpy as np

import banditmeta as bm
from benchmarks.measure import header, row

PLAIN = {
    "conditioning.outer": lambda a, b: a[..., :, None] * b[..., None, :],
    "posterior.CACHE": 2**60,
}


def _seconds(prior: bm.Prior, arms: np.ndarray) -> float:
    agent, rewards = bm.LinUCB().start_batch(prior, len(arms), rng=0), np.ones(len(arms))
    start = perf_counter()
    for _ in range(max(4000 // len(arms), 4) // (10 if len(arms) == 1 else 1)):
        agent.update(arms[np.arange(len(arms)), agent.choose(arms)], rewards)
    return perf_counter() - start


def main() -> None:
    rng = np.random.default_rng(0)
    header("tasks", "d", "rank", *PLAIN)
    for tasks, dim, rank in [(1, 20, 20), (200, 20, 20), (200, 50, 50), (200, 50, 5), (2000, 50, 50)]:
        prior, arms = bm.Prior(np.zeros(dim), np.eye(dim)[:, :rank], 1), rng.standard_normal((tasks, 10, dim))
        best = dict.fromkeys([None, *PLAIN], np.inf)
        for name in [*best] * 5:
            with patch(f"banditmeta.inference.{name}", PLAIN[name]) if name else nullcontext():
                best[name] = min(best[name], _seconds(prior, arms))
        row(tasks, dim, rank, *(f"{best[name] / best[None]:.2f}" for name in PLAIN))
