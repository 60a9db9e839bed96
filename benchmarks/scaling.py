"""What ten times the work costs, as a multiple of the time and of the memory"""

import contextlib
import tempfile
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np

import banditmeta as bm
from benchmarks.files import ROLES, command, ratings
from benchmarks.measure import alone, fastest, header, row

LEARNERS = [
    bm.Auto(),
    bm.EmpiricalBayes(),
    bm.TraceNorm(),
    bm.Moments("squares"),
    bm.Moments("pairs"),
    bm.EigenWeighting(10),
    bm.AlternatingLeastSquares(3),
    bm.Pooled(),
    bm.NoTransfer(),
]
ON_LOGS = [
    f"fit logs.csv {ROLES} --item film --ignore p",
    "recommend prior.json logs.csv",
    f"evaluate logs.csv {ROLES} --item film --propensity p --methods empirical-bayes --folds 2",
]


def label(learner: object) -> str:
    return f"`{type(learner).__name__}` {getattr(learner, 'estimator', '')}".strip()


def cost(environment: bm.Gaussian, protocol: str, slots: int) -> np.ndarray:
    """The seconds, and the peak of memory."""
    methods = ["no-transfer", "trace-norm", "hedged"]
    play = partial(bm.compare, environment, methods, protocol=protocol, repeats=1, slots=slots, progress=False)
    tracemalloc.start()
    seconds, _ = fastest(play, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def main() -> None:
    header("fit, from 500 tasks of 20 rows", "seconds", "10× tasks", "10× rows a task")
    base = bm.Gaussian(past_tasks=500)
    sizes = [env.sample(0).logs for env in (base, replace(base, past_tasks=5000), replace(base, past_rounds=200))]
    for learner in LEARNERS:
        small, *large = (fastest(partial(learner.fit, logs))[0] for logs in sizes)
        row(label(learner), f"{small:.3f}", *(f"{seconds / small:.1f}" for seconds in large))

    print()
    header(
        "play, from 200 tasks, 50 rounds, 30 arms, 2 slots",
        "seconds",
        "10× tasks",
        "10× rounds",
        "10× arms",
        "10× slots",
    )
    base = bm.Gaussian(dim=20, arms=30)
    larger = [replace(base, new_tasks=2000), replace(base, rounds=500), replace(base, arms=300)]
    for protocol in ("transfer", "concurrent", "lifelong"):
        plays = [(base, 2), *((environment, 2) for environment in larger), (base, 20)]
        small, *large = (cost(environment, protocol, slots) for environment, slots in plays)
        row(protocol, f"{small[0]:.2f}", *("{:.1f}, memory {:.1f}".format(*own / small) for own in large))

    print()
    header("command, from 50,000 rows of 1,000 users", "peak, time", "10× users")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found = []
        for rows in (50_000, 500_000):
            ratings(rows, rows // 50, 200).assign(p=1 / 200).to_csv("logs.csv", index=False)
            found.append([alone(command, arguments) for arguments in ON_LOGS])
        for arguments, *cells in zip(ON_LOGS, *found, strict=True):
            row(f"`{arguments.split()[0]}`", *cells)
