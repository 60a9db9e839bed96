"""A service that shows one offer to each visitor, for three simulated days: decide, log, evaluate and update."""

import numpy as np
import pandas as pd

import banditmeta as bm

COLUMNS = {"item": "offer", "reward": "spent", "propensity": "chance", "offered": "in stock", "time": "at"}
VISITS_A_DAY, VISITS_AN_UPDATE = 1000, 100

rng = np.random.default_rng(0)
# The world, which the service never sees: what each offer earns. Two new ones arrive each day.
worth = dict(enumerate(rng.normal(10, 2, 12)))


def visit(prior: bm.Prior | None, at: int) -> dict[str, object]:
    """One row of the log. Before there is a prior, the offer is drawn at random."""
    in_stock = [offer for offer in worth if rng.random() < 0.7] or [0]
    if prior is None:
        position, chance = rng.integers(len(in_stock)), 1 / len(in_stock)
    else:
        position, chance = bm.Hedged().start(prior, rng=rng).decide(in_stock, floor=0.5)
    offer = in_stock[position]
    return {"at": at, "offer": offer, "chance": chance, "in stock": in_stock, "spent": rng.normal(worth[offer], 3)}


def logs_of(rows: list[dict[str, object]]) -> bm.TaskLogs:
    return bm.TaskLogs.from_frame(pd.DataFrame(rows), **COLUMNS)


history = [visit(None, at) for at in range(VISITS_A_DAY)]
prior = first_prior = bm.Auto().fit(logs_of(history))
for day in range(1, 4):
    new = {len(worth) + number: rng.normal(12, 2) for number in range(2)}
    worth |= new
    prior = prior.with_items(list(new))
    for _ in range(VISITS_A_DAY // VISITS_AN_UPDATE):
        rows = [visit(prior, len(history) + at) for at in range(VISITS_AN_UPDATE)]
        prior = prior.updated(logs_of(rows))
        history += rows
    today = pd.DataFrame(history[-VISITS_A_DAY:])
    print(f"Day {day}: a visit earned {today['spent'].mean():.1f}, and offer {today['offer'].mode()[0]} was shown most")

# Would something else have earned more in those days? The first prior never saw their rows.
newest = bm.Rule(lambda rows: rows["in stock"].map(max))
methods = ["random", bm.Method("never updated", first_prior, bm.Hedged()), bm.Method("the newest offer", None, newest)]
evaluation = bm.evaluate(logs_of(history[VISITS_A_DAY:]), methods, folds=2)
print(evaluation.summary().query("estimator in ('logged', 'doubly-robust')")[["method", "value", "verdict"]])
