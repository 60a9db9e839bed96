"""How well the learners find the subspace and its rank."""

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import COLOURS, Lab, show

#: Tripuraneni, Jin and Jordan's (2021) stored results, by tasks and rows: their moments, and their factored fit.
PUBLISHED = {
    (100, 25): (0.997, 0.955),
    (200, 25): (0.994, 0.596),
    (400, 25): (0.979, 0.353),
    (800, 25): (0.868, 0.234),
    (1600, 25): (0.635, 0.165),
    (3200, 25): (0.432, 0.115),
    (6400, 25): (0.310, 0.089),
    (6400, 5): (0.704, 0.999),
}


def rank_recovery(lab: Lab) -> None:
    """The share of 40 seeds in which the rank is right"""
    learners = {
        "`TraceNorm`": bm.TraceNorm(),
        "`pairs`": bm.Moments("pairs"),
        "`squares`": bm.Moments("squares"),
        "`EmpiricalBayes`": bm.EmpiricalBayes(),
    }
    sizes = [(50, 20, 3), (100, 10, 3), (100, 20, 3), (200, 20, 3), (500, 20, 3), (1000, 20, 3), (200, 20, 0)]
    table = {}
    for tasks, rows, rank in lab.grid(sizes):
        logs = [bm.Gaussian(rank=rank, past_tasks=tasks, past_rounds=rows).sample(seed).logs for seed in lab.seeds(40)]
        label = f"{tasks:,} tasks of {rows} rows" + ", pure noise" * (rank == 0)
        table[label] = {name: np.mean([it.fit(own).rank == rank for own in logs]) for name, it in learners.items()}
    show(pd.DataFrame(table).T.rename_axis("logs"))


def subspace_errors(lab: Lab) -> None:
    """The sine of the largest principal angle, over 30 seeds, beside the published values"""
    learners = {
        "`squares`": bm.Moments("squares", rank=5),
        "`AlternatingLeastSquares`": bm.AlternatingLeastSquares(5, tol=1e-4),
        "`EmpiricalBayes`": bm.EmpiricalBayes(rank=5),
    }
    table = {}
    for tasks, rows in lab.grid(list(PUBLISHED)):
        errors = []
        for seed in lab.seeds(30):
            world = bm.Gaussian(dim=100, rank=5, noise=1, past_tasks=tasks, past_rounds=rows).sample(seed)
            errors.append([learner.fit(world.logs).subspace_error(world.true_prior) for learner in learners.values()])
        table[f"{tasks:,} × {rows}"] = [*PUBLISHED[tasks, rows], *np.mean(errors, axis=0)]
    show(pd.DataFrame(table, ["published moments", "published factored fit", *learners]).rename_axis("tasks × rows"), 3)


def error_rates(lab: Lab) -> None:
    """The error rates of the slides' Theorems 1 to 3, at d=30, r=3, T=100 and σ=1"""
    d, r, T, table = 30, 3, 100, {}
    for n in lab.grid([50, 100, 200, 400, 800, 1600, 3200]):
        found = []
        for seed in lab.seeds(10):
            world = bm.Gaussian(dim=d, rank=r, noise=1, past_tasks=T, past_rounds=n).sample(seed)
            W, noise_level = world.past_weights, 2 * (np.sqrt(T) + np.sqrt(d)) / (T * np.sqrt(n))
            estimate = bm.TraceNorm(penalty=noise_level).solve(world.logs).weights
            gamma = W.T @ W / T
            sigma, sample = 2 * gamma + (1 + np.trace(gamma)) * np.eye(d), bm.Moments("squares").matrix(world.logs)
            B, B_hat = world.true_prior.basis, np.linalg.eigh(sample).eigenvectors[:, -r:]
            moment_error, gap = np.linalg.norm(sample - sigma, 2), 2 * np.linalg.eigvalsh(gamma)[-r]
            projector_error = np.linalg.norm(B @ B.T - B_hat @ B_hat.T, 2)
            found.append([np.sum((estimate - W) ** 2) / T, moment_error, projector_error, 4 * moment_error / gap])
        table[n] = [*np.mean(found, axis=0), r * (d + T) / (n * T), np.sqrt(d / (n * T))]
    names = ["‖Ŵ − W‖²/T", "‖Σ̂ − Σ‖", "‖P̂ − P‖", "4‖Σ̂ − Σ‖/gap", "r(d + T)/(nT)", "√(d/(nT))"]
    frame = pd.DataFrame(table, names).T.rename_axis("n")
    with lab.figure("Theorem 1: the weights", "Theorem 2: the moment matrix", "Theorem 3: the projector") as all_axes:
        for axes, measured, rate in zip(all_axes, names[:3], (names[4], names[5], names[3]), strict=True):
            axes.loglog(frame[measured], color=COLOURS[0], marker="o", label=measured)
            axes.loglog(frame[rate], color="black", linestyle=":", label=rate)
            axes.set(xlabel="Rows a task, n", ylabel="Error")
    slopes = np.polyfit(np.log(frame.index), np.log(frame[names[:3]]), 1)[0]
    show(pd.DataFrame({"slope against n": slopes, "in theory": [-1.0, -0.5, -0.5]}, names[:3]).rename_axis("error"))


EXPERIMENTS = [rank_recovery, subspace_errors, error_rates]
