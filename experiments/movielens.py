"""Real users."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta import fewshot
from banditmeta.evaluation.precision import list_scores, recommender_of
from banditmeta.learners.scaler import feature_moment
from banditmeta.report.style import NAMED
from experiments.lab import COLOURS, Lab, by_method, show

#: The learners of the slides' study, and the policies that each one plays with.
LEARNERS = {
    "no transfer": bm.NoTransfer(),
    "moments": bm.Moments(),
    "trace norm": bm.TraceNorm(),
    "moments, centred": bm.Moments(centre=True),
    "trace norm, centred": bm.TraceNorm(centre=True),
    "empirical Bayes": bm.EmpiricalBayes(),
}
POLICIES = {"Greedy": bm.Greedy(), "BayesGreedy": bm.BayesGreedy(), "LinUCB": bm.LinUCB(alpha="auto")}
SLIDES = ["no-transfer-greedy", "moments", "trace-norm", "no-transfer", "moments-bayes", "trace-norm-bayes"]


def learners_and_policies(lab: Lab) -> None:
    """Regret on MovieLens 100K, for each learner under each policy"""
    pairs = list(product(lab.grid(list(LEARNERS)), POLICIES))
    methods = [bm.Method(" with ".join(pair), LEARNERS[pair[0]], POLICIES[pair[1]]) for pair in pairs]
    results = bm.compare(lab.movielens(), methods, repeats=len(lab.seeds(5)), jobs=lab.jobs, progress=False)
    regret = results.summary()["regret"].set_axis(pd.MultiIndex.from_tuples(pairs, names=["learner", "policy"]))
    show(regret.unstack(sort=False), 1)


def transfer(lab: Lab) -> None:
    """The slides' methods beside the baselines, on MovieLens 100K and, with --tables, on 1M and Jester"""
    worlds = {"MovieLens 100K": lab.movielens()}
    if lab.tables and not lab.quick:
        ids = {"task": "user", "reward": "rating"}
        worlds["MovieLens 1M"] = bm.Table(lab.tables / "ml-1m/ratings.csv.gz", item="film", **ids)
        worlds["Jester"] = bm.Table(lab.tables / "jester.csv.gz", item="joke", **ids)
    methods = [*SLIDES, "item-mean", "empirical-bayes"]
    for name, world in worlds.items():
        results = bm.compare(world, methods, repeats=len(lab.seeds(5)), jobs=lab.jobs, progress=False)
        table = results.summary().set_index("method")[["regret"]]
        for baseline in ("no-transfer", "item-mean"):
            gaps = results.differences(baseline=baseline).set_index("method")
            table[f"less {baseline}"] = gaps["difference"]
            table[f"± ({baseline})"] = gaps["ci_high"] - gaps["difference"]
        show(table.rename_axis(name))


def fitted_rewards(lab: Lab) -> None:
    """Regret against known expected rewards on MovieLens 100K, over 400 rounds and by quarter"""
    rounds = 8 if lab.quick else 400
    environment = lab.movielens(rewards="fitted", rounds=rounds)
    methods = [*SLIDES, "item-mean", "empirical-bayes"]
    results = bm.compare(environment, methods, repeats=len(lab.seeds(5)), jobs=lab.jobs, progress=False)
    lab.save(results.plot())
    ends = results.curves().pivot_table("regret", "round", "method", sort=False).iloc[rounds // 4 - 1 :: rounds // 4]
    show(ends.diff().fillna(ends).T, 1)


def recommender(lab: Lab) -> None:
    """Regret and mean rating on MovieLens 100K, over the feature sets and both ways to offer films"""
    results = lab.study("recommender")
    lab.save(results.plot())
    show(by_method(results, ["arms", "features"]), 1)
    show(by_method(results, ["arms", "features"], "reward"))


def catalogue(lab: Lab) -> None:
    """The whole catalogue of MovieLens 100K on offer: hits by round, and precision at 10 by the number of events"""
    environment = lab.movielens(arms="catalogue", rounds=5 if lab.quick else 40, new_tasks=10 if lab.quick else None)
    learners = {"auto": bm.Auto(), "empirical-bayes": bm.EmpiricalBayes(), "popularity": bm.Popularity()}
    methods = [*learners, "trace-norm", "moments", "no-transfer", "random"]
    seeds = lab.seeds(3)
    results = bm.compare(environment, methods, repeats=len(seeds), jobs=lab.jobs, progress=False, traces=True)
    hits = results.plays().pivot_table("reward", "round", "method").cumsum()[methods]
    rows = []
    for world in map(environment.sample, seeds):
        for name, learner in learners.items():
            recommend = recommender_of(learner.fit(world.logs))
            found = {
                n: list_scores(recommend, world.players, n).precision.mean() for n in lab.grid([0, 1, 3, 5, 10, 20])
            }
            rows.append({"method": name, **found})
    precision = pd.DataFrame(rows).groupby("method", sort=False).mean()
    with lab.figure("Films shown that the user likes", "Share of the top 10 that the user likes") as (left, right):
        for axes, curves in ((left, hits), (right, precision.T)):
            for name, curve in curves.items():
                colour, line, _ = NAMED[name]
                axes.plot(curve, color=colour, linestyle=line, label=name)
        left.set(xlabel="Round", ylabel="Hits so far")
        right.set(xlabel="Liked films that are known", ylabel="Precision at 10", ylim=(0, None))
    show(precision.reindex(methods).assign(hits=hits.iloc[-1]))


def genres(lab: Lab) -> None:
    """What the mean and the leading directions say about genres"""
    logs = lab.movielens(features="content").sample(0).logs
    prior = bm.EmpiricalBayes().fit(logs)
    L = prior.factor[:, : min(prior.rank, 5)]
    L = L * np.sign(L[1 + np.abs(L[1:-1]).argmax(axis=0), np.arange(L.shape[1])])  # A direction's sign is arbitrary.
    stars, names = np.column_stack([prior.mean, L]).T[:, 1:], logs.schema.feature_names[1:]
    with lab.figure("Stars added by a genre: for the mean user, and for one standard deviation of each direction") as (
        axes,
    ):
        axes.figure.set_size_inches(8.5, 3.8)
        axes.set_title(axes.get_title().replace("\n", " "))
        image = axes.imshow(stars, cmap="PuOr_r", vmin=-np.abs(stars).max(), vmax=np.abs(stars).max(), aspect="auto")
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(stars)), ["mean", *(f"direction {i + 1}" for i in range(L.shape[1]))])
        axes.grid(visible=False)
        axes.figure.colorbar(image, label="Stars")


@dataclass
class Remembered:
    """Empirical Bayes, fitted once for the many values of R that ask for it."""

    def __post_init__(self) -> None:
        self.last: tuple[bm.TaskLogs, bm.Prior] | None = None

    def __deepcopy__(self, memo: dict) -> "Remembered":
        return self

    def fit(self, logs: bm.TaskLogs) -> bm.Prior:
        if self.last is None or self.last[0] is not logs:
            self.last = logs, bm.EmpiricalBayes().fit(logs)
        return self.last[1]


def movielens_few_shot(lab: Lab) -> None:
    """Figure 1(a)'s question on MovieLens: the error of the interpolator against R"""
    environment, source, table = lab.movielens(arms=1, rounds=40), Remembered(), {}
    directions, repeats = lab.grid([*range(1, 13), 14, 16, 19, 22, 26]), len(lab.seeds(5))
    with lab.figure("") as (axes,):
        for colour, shots in zip(COLOURS, lab.grid([5, 10, 20]), strict=False):
            methods = [
                bm.Method(str(R), bm.EigenWeighting(shots, directions=R, source=source), bm.Greedy())
                for R in directions
            ]
            methods += [bm.Method("posterior mean", source, bm.BayesGreedy()), "pooled"]
            errors = bm.few_shot_error(environment, methods, shots, repeats=repeats).set_index("method")["error"]
            curve = errors.iloc[:-2].set_axis(directions)
            axes.plot(curve, color=colour, marker="o", label=f"{shots} ratings")
            axes.axhline(errors["posterior mean"], color=colour, linestyle=":", linewidth=1)
            table[shots] = {"R = 1": curve.iloc[0], f"R = {directions[-1]}": curve.iloc[-1], **errors.iloc[-2:]}
        axes.set(xlabel="Directions kept, R", ylabel="Mean squared error (stars²)", ylim=(0.5, 4))
    show(pd.DataFrame(table).T.rename_axis("ratings seen"))


def alignment(lab: Lab) -> None:
    """Figure 6's question on MovieLens: do users vary where the features do?"""
    table = {}
    for features in lab.grid(["content", "collaborative", "demographic"]):
        logs = lab.movielens(features=features).sample(0).logs
        tasks, moment = bm.EmpiricalBayes().fit(logs).covariance, feature_moment(logs)
        table[features] = {
            "with Σ_F": fewshot.alignment(tasks, moment),
            "with the identity": fewshot.alignment(tasks, moment, against=np.eye(logs.dim)),
            "effective rank of Σ_F": fewshot.effective_rank(moment),
            "of the canonical covariance": fewshot.effective_rank(fewshot.canonical_covariance(tasks, moment)),
        }
    frame = pd.DataFrame(table).T.rename_axis("features")
    with lab.figure("") as (axes,):
        frame.iloc[:, :2].plot.bar(ax=axes, color=COLOURS[:2], rot=0, ylim=(0, 1.2), ylabel="Alignment", xlabel="")
    show(frame)


EXPERIMENTS = [
    learners_and_policies,
    transfer,
    fitted_rewards,
    recommender,
    catalogue,
    genres,
    movielens_few_shot,
    alignment,
]
