"""What ten times the work costs, as a multiple of the time"""

import contextlib
import tempfile
from dataclasses import replace
from functools import partial

import banditmeta as bm
from benchmarks.files import ROLES, command, ratings
from benchmarks.measure import alone, fastest, header, row

LEARNERS = [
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


def main() -> None:
    header("fit, from 500 tasks of 20 rows", "seconds", "10× tasks", "10× rows a task")
    base = bm.Gaussian(past_tasks=500)
    sizes = [env.sample(0).logs for env in (base, replace(base, past_tasks=5000), replace(base, past_rounds=200))]
    for learner in LEARNERS:
        small, *large = (fastest(partial(learner.fit, logs))[0] for logs in sizes)
        row(label(learner), f"{small:.3f}", *(f"{seconds / small:.1f}" for seconds in large))

    print()
    header("play, from 200 tasks of 50 rounds", "seconds", "10× tasks", "10× rounds")
    methods, base = ["no-transfer", "trace-norm", "hedged"], bm.Gaussian()
    for protocol in ("transfer", "concurrent", "lifelong"):
        small, *large = (
            fastest(partial(bm.compare, env, methods, protocol=protocol, repeats=1, progress=False), 1)[0]
            for env in (base, replace(base, new_tasks=2000), replace(base, rounds=500))
        )
        row(protocol, f"{small:.2f}", *(f"{seconds / small:.1f}" for seconds in large))

    print()
    header("command, from 50,000 rows of 1,000 users", "peak, time", "10× users")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found = []
        for rows in (50_000, 500_000):
            ratings(rows, rows // 50, 200).assign(p=1 / 200).to_csv("logs.csv", index=False)
            found.append([alone(command, arguments) for arguments in ON_LOGS])
        for arguments, *cells in zip(ON_LOGS, *found, strict=True):
            row(f"`{arguments.split()[0]}`", *cells)
