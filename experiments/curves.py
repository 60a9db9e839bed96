"""Rewards that are not linear in the features."""

from time import process_time

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import COLOURS, Lab, show

LINEAR = bm.Auto(representation="linear")
HOURS = np.linspace(0, 23.9, 240)
#: Each of five items' expected reward at some hours, (n, 5).
MENUS = {
    "A wave": lambda hours: np.cos(2 * np.pi * (hours[:, None] / 24 - np.arange(5) / 5)),
    "Bands": lambda hours: 1.0 * (hours[:, None] * 5 // 24 == np.arange(5)),
}


def links(lab: Lab) -> None:
    """Tasks that share three non-linear directions, at d=10 with 300 past tasks of 30 rows"""
    methods = [bm.Method("auto, held linear", LINEAR, bm.Hedged()), "auto", "oracle"]
    sizes = {"past_tasks": 10, "new_tasks": 5} if lab.quick else {"past_tasks": 300}
    rows = {}
    for link in lab.grid([None, "square", "sine"]):
        world = bm.Gaussian(dim=10, past_rounds=30, link=link, **sizes)
        summary = bm.compare(world, methods, repeats=len(lab.seeds(5)), jobs=lab.jobs, progress=False).summary()
        summary = summary.set_index("method")
        rows[link or "none"] = {**summary["regret"], "`auto`'s fit (s)": summary.loc["auto", "fit_seconds"]}
    show(pd.DataFrame(rows).T.rename_axis("link"), 1)


def straight(lab: Lab) -> None:
    """What the choice of a representation does on linear tasks"""
    worlds = {
        "d=50, 200 tasks of 20 rows": bm.Gaussian(),
        "d=10, 300 of 30": bm.Gaussian(dim=10, past_tasks=300, past_rounds=30),
    }
    rows = {}
    for name, world in worlds.items():
        seconds = dict.fromkeys([bm.Auto(), LINEAR], 0.0)
        kept = 0
        for seed in lab.seeds(20):
            logs = world.sample(seed).logs
            for learner in seconds:
                start = process_time()
                kept += learner.fit(logs).representation == "linear" and learner is not LINEAR
                seconds[learner] += process_time() - start
        rows[name] = {
            "stays linear, of 20 seeds": str(kept),
            "time over a linear fit's": seconds[bm.Auto()] / seconds[LINEAR],
        }
    show(pd.DataFrame(rows).T.rename_axis("tasks"))


def _menu_logs(truth: object, rng: np.random.Generator) -> bm.TaskLogs:
    user, item, hour = np.arange(4000) // 20, rng.integers(5, size=4000), rng.uniform(0, 24, 4000)
    y = truth(hour)[np.arange(4000), item] + rng.normal(0, 0.3, 200)[user] + rng.normal(0, 0.5, 4000)
    frame = pd.DataFrame({"user": user, "item": item, "hour": hour, "y": y})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", context=["hour"])


def _curves(prior: bm.Prior) -> np.ndarray:
    arms = pd.DataFrame({"hour": np.repeat(HOURS, 5), "item": np.tile(np.arange(5), len(HOURS))})
    return bm.BayesGreedy().start(prior).predict(arms).reshape(-1, 5)


def hours(lab: Lab) -> None:
    """The best of five items follows the hour: the share of the gain from random choice to the oracle that is won"""
    rows = []
    with lab.figure(*MENUS) as panels:
        for axes, (name, truth) in zip(panels, MENUS.items(), strict=True):
            true = truth(HOURS)
            for seed in lab.seeds(5):
                logs = _menu_logs(truth, np.random.default_rng(seed))
                for method, learner in {"`auto`, held linear": LINEAR, "`auto`": bm.Auto()}.items():
                    learnt = _curves(learner.fit(logs))
                    earned = true[np.arange(len(HOURS)), learnt.argmax(axis=1)].mean()
                    rows.append((name, method, (earned - true.mean()) / (true.max(axis=1).mean() - true.mean())))
            for item, colour in enumerate(COLOURS):
                axes.plot(HOURS, true[:, item], ":", color=colour, label=None if item else "true")
                axes.plot(HOURS, learnt[:, item], color=colour, label=None if item else "learnt")
            axes.set(xlabel="Hour", ylabel="Each item's expected reward", xticks=range(0, 25, 6))
            axes.set_ylim(top=1.7)
    show(pd.DataFrame(rows, columns=["shape", "method", "share"]).pivot_table("share", "shape", "method"))


EXPERIMENTS = [links, straight, hours]
