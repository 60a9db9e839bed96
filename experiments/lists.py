"""Lists and duels: does what was learnt help when a user only clicks in a list, or only picks one of two?"""

from dataclasses import replace

import pandas as pd

import banditmeta as bm
from experiments.lab import Lab, show

METHODS = ["random", "no-transfer", "moments", "trace-norm", "moments-bayes", "trace-norm-bayes", "auto"]
CASCADES, DUELS = {"slots": 3, "feedback": "cascade"}, {"slots": 2, "feedback": "choice"}


def _show(lab: Lab, columns: dict[str, tuple[object, dict[str, object], list[str]]], repeats: int) -> None:
    """Each method's regret, and half the interval of its paired difference from `auto`'s."""
    table = {}
    for name, (world, lists, others) in columns.items():
        world = replace(world, new_tasks=6, rounds=4) if lab.quick else world
        methods = ["no-transfer", "auto"] if lab.quick else METHODS
        tune = {method: not lab.quick for method in others if method in ("oful", "glm-ucb", "colstim")}
        options = {"repeats": len(lab.seeds(repeats)), "seed": 11, "jobs": lab.jobs, "progress": False}
        results = bm.compare(
            world, methods + others, tune=tune | {"repeats": 1} if any(tune.values()) else False, **options, **lists
        )
        gaps = results.differences(baseline="auto").set_index("method")
        table[name] = results.summary().set_index("method")["regret"]
        table[f"± ({name})"] = gaps["ci_high"] - gaps["difference"]
    show(pd.DataFrame(table).rename_axis("method"))


def lists(lab: Lab) -> None:
    """Regret on cascades and duels in a low-rank world, with the published algorithms tuned"""
    world = bm.Gaussian(dim=5 if lab.quick else 30, rank=3, signal=2, new_tasks=60)
    clicks = replace(world, likelihood="bernoulli", level=-2)
    columns = {
        "cascades": (clicks, CASCADES, ["oful", "glm-ucb", "oracle"]),
        "duels": (world, DUELS, ["colstim", "oracle"]),
    }
    _show(lab, columns, 10)


def movielens_lists(lab: Lab) -> None:
    """The same on MovieLens 100K: cascades over the whole catalogue, and duels among ten rated films"""
    columns = {
        "cascades": (lab.movielens(arms="catalogue", rounds=15, new_tasks=100), CASCADES, ["popularity"]),
        "duels": (lab.movielens(rounds=20), DUELS, ["item-mean", "colstim"]),
    }
    _show(lab, columns, 5)


EXPERIMENTS = [lists, movielens_lists]
