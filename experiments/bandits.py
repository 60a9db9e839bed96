"""Regret on synthetic tasks."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import banditmeta as bm
from banditmeta.report.style import NAMED
from examples.federated import draw, study_of
from experiments.lab import Lab, by_method, named, show


def _lines(axes: Axes, results: bm.Results, key: str) -> None:
    for method, rows in results.summary().groupby("method", sort=False):
        colour, line, marker = NAMED.get(method, ("#332288", "--", "h"))
        axes.plot(rows[key], rows["regret"], color=colour, linestyle=line, marker=marker, label=method)
        axes.fill_between(rows[key], rows["ci_low"], rows["ci_high"], color=colour, alpha=0.15, linewidth=0)


def settings(lab: Lab) -> None:
    """Regret in the named synthetic environments"""
    table = {}
    for name in lab.grid(["default", "scarce", "greedy-logs", "correlated", "nothing-shared"]):
        environment = named(name, **{"new_tasks": 10} if lab.quick else {})
        results = bm.compare(environment, repeats=len(lab.seeds(10)), jobs=lab.jobs, progress=False)
        table[name] = results.summary().set_index("method")["regret"]
    show(pd.DataFrame(table))


def slides(lab: Lab) -> None:
    """The slides' synthetic regret figure"""
    results = lab.study("slides")
    lab.save(results.plot())
    show(results.summary().set_index("method")[["regret", "ci_low", "ci_high", "rank_found"]])


def penalty(lab: Lab) -> None:
    """Regret and rank against λ"""
    results, key = lab.study("penalty"), "trace-norm.learner.penalty"
    ranks = by_method(results, key, "rank_found")
    with lab.figure("Regret", "Rank") as (left, right):
        _lines(left, results, key)
        left.set(xscale="log", xlabel="λ", ylabel="Final regret per task", ylim=(0, None))
        right.plot(ranks["trace-norm"], color=NAMED["trace-norm"][0], marker="^", label="trace-norm")
        right.plot(ranks["oracle-greedy"], color="black", linestyle=":", label="true rank")
        right.set(xscale="log", xlabel="λ", ylabel="Rank found")
    show(by_method(results, key).assign(rank=ranks["trace-norm"]).rename_axis("λ"))


def concurrent(lab: Lab) -> None:
    """Concurrent regret against tasks T, rounds N and rank r, beside √(rN)·max(1, √(d/T))"""
    sweeps = {"tasks": "new_tasks", "rounds": "rounds", "rank": "rank"}
    with lab.figure("Against tasks T", "Against rounds N", "Against rank r") as all_axes:
        for axes, (name, key) in zip(all_axes, sweeps.items(), strict=True):
            results = lab.study(f"concurrent_{name}")
            table, base = by_method(results, key), bm.Study.load(Path(__file__).with_name(f"concurrent_{name}.toml"))
            points = [replace(base.environment, **{key: int(value)}) for value in table.index]
            table["rate"] = [np.sqrt(p.rank * p.rounds * max(1, p.dim / p.new_tasks)) for p in points]
            _lines(axes, results, key)
            axes.plot(table["rate"], color="black", linestyle=":", label="√(rN)·max(1, √(d/T))")
            axes.set(xscale="log", xlabel=name.capitalize(), ylabel="Final regret per task")
            axes.set(xticks=table.index, ylim=(0, 1.65 * table.max(axis=None)))
            show(table, 1)


def lifelong(lab: Lab) -> None:
    """Lifelong regret by order of arrival"""
    results = lab.study("lifelong")
    lab.save(results.plot("arrival"))
    regret = results.tasks().pivot_table("regret", "task", "method", sort=False)
    show(pd.DataFrame({"first 10 tasks": regret[:10].mean(), "last 50 tasks": regret[-50:].mean()}))


def harm(lab: Lab) -> None:
    """Harmful transfer"""
    studies = {"harm_tail": "tail_std", "harm_off_subspace": "off_subspace"}
    with lab.figure("Tasks only nearly low-rank", "New tasks that leave the subspace") as all_axes:
        for axes, (file, key) in zip(all_axes, studies.items(), strict=True):
            results = lab.study(file)
            _lines(axes, results, key)
            axes.set(xlabel=key, ylabel="Final regret per task", ylim=(0, None))
            show(by_method(results, key), 1)


def federated(lab: Lab) -> None:
    """The example of a federated method: regret against its messages"""
    study = study_of(list(lab.grid([1, 2, 5, 10, 20, 50, 100])), repeats=len(lab.seeds(10)))
    summary = bm.run(study, jobs=lab.jobs, progress=False).summary()
    show(summary.set_index("policy.period")[["messages", "regret", "ci_low", "ci_high"]])
    with lab.figure("20 tasks with one w, over 100 rounds") as (axes,):
        draw(summary, axes)


EXPERIMENTS = [settings, slides, penalty, concurrent, lifelong, harm, federated]
