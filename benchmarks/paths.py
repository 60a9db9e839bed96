"""The paths that a user with a file takes, each over its yardstick"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.data.items import ItemTable
from benchmarks.measure import fastest, header, row


def ratio(path: str, yardstick: str, ours: Callable[[], object], theirs: Callable[[], object], turns: int) -> None:
    own, other = np.min([[fastest(work, 1)[0] for work in (ours, theirs)] for _ in range(turns)], axis=0)
    row(path, f"{own * 1000:,.3g}" if own < 1 else f"{own * 1000:,.0f}", yardstick, f"{own / other:.2f}")


def orders(rows: int, numbers: int = 10) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(20, 5, (rows, numbers)).round(2)).add_prefix("x")
    user, kind = np.arange(rows) // 50, rng.choice(["Indian", "Italian", "Thai"], rows)
    reward = rng.standard_normal(user[-1] + 1)[user] * (frame["x0"] - 20) / 5 + rng.standard_normal(rows)
    return frame.assign(user=user, kind=kind, reward=reward.round(2))


def catalogue_prior(items: int, dim: int = 32) -> bm.Prior:
    """Made up, with a rating's sizes: items differ by 0.5 for the mean user, and users by 0.5 about that."""
    rng, names = np.random.default_rng(0), tuple(f"f{number}" for number in range(dim - 1))
    vectors = rng.standard_normal((items, dim - 1)) / np.sqrt(dim)
    table = ItemTable("film", np.arange(items), names, vectors, 0, (), np.zeros(0), np.zeros((1, dim - 1)))
    schema = bm.Schema((), True, items=table, roles={"task": "user", "reward": "rating"})
    return bm.Prior(np.append(3.5, 0.5 * rng.standard_normal(dim - 1)), 0.5 * np.eye(dim), 0.8, schema=schema)


def main() -> None:
    header("path", "milliseconds", "yardstick", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        orders(300_000).to_csv(file := Path(folder, "logs.csv"), index=False)
        read = lambda: bm.read_logs(file, task="user", reward="reward")  # noqa: E731
        ratio("`read_logs`, 300,000 rows of 13 columns", "`pandas.read_csv`", read, lambda: pd.read_csv(file), 5)

    frame = orders(5000, 3)
    logs = bm.TaskLogs.from_frame(frame, task="user", reward="reward")
    agent, array = bm.LinUCB().start(bm.NoTransfer().fit(logs)), logs.features[:10]
    for name, arms in {"ten dicts": frame[:10].to_dict("records"), "a frame of ten rows": frame[:10]}.items():
        ratio(
            f"`choose` on {name}", "on an array", lambda arms=arms: agent.choose(arms), lambda: agent.choose(array), 300
        )

    prior, rng = catalogue_prior(50_000), np.random.default_rng(1)
    features = np.column_stack([np.ones(50_000), prior.schema.items.vectors])
    X, y = features[:50], features[:50] @ (prior.mean + 0.5 * rng.standard_normal(32)) + rng.normal(0, 0.8, 50)
    for policy in (bm.LinUCB(), bm.Hedged()):
        agent, name = policy.start(prior), type(policy).__name__
        agent.update(X, y)
        w = agent.weights

        def one_by_one(policy: bm.LinUCB = policy) -> None:
            fresh = policy.start(prior)
            for x, reward in zip(X, y.tolist(), strict=True):
                fresh.update(x, reward)

        top = lambda agent=agent: agent.recommend(10, exclude=range(50))  # noqa: E731
        plain = lambda w=w: np.argpartition(features @ w, -10)  # noqa: E731
        ratio(f"{name}: the top 10 of 50,000 items", "a product and a partial sort", top, plain, 100)
        ratio(f"{name}: five questions among them", "the top 10", agent.questions, top, 30)
        rebuild = lambda policy=policy: policy.start(prior).update(X, y)  # noqa: E731
        ratio(f"{name}: starting, with 50 events", "with 50 single updates", rebuild, one_by_one, 100)

    large = bm.Gaussian(dim=30, past_tasks=3000, past_rounds=100).sample(0).logs
    row(
        "`EmpiricalBayes`, 3,000 tasks of 100 rows, d=30",
        f"{1000 * fastest(lambda: bm.EmpiricalBayes().fit(large))[0]:,.0f}",
        "",
        "",
    )
