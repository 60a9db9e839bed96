"""`auto` off the named settings: the survey, what each of its mechanisms buys, and the safeguards over many seeds."""

from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.learners.settings import Settings
from banditmeta.report.survey import table, verdict
from experiments.lab import Lab, named, show

#: Run only to report. Develop on the command's default, 0.
REPORTING_SEED = 3
#: A small world, for the quick run.
QUICK_WORLD = 6


def survey(lab: Lab) -> None:
    """`auto` in 120 random worlds, on the reporting seed"""
    worlds, seed = ([QUICK_WORLD], 0) if lab.quick else (120, REPORTING_SEED)
    found = bm.survey(worlds=worlds, seed=seed, jobs=lab.jobs, out=lab.out / "survey", progress=False)
    show(table(found).set_index("method"))
    print(*verdict(found), "", sep="\n")
    show(found.by_axis().query("axis == 'rewards'").set_index("value")[["gap", "behind", "worlds"]], 3)


def _watch_times() -> bm.TaskLogs:
    rng = np.random.default_rng(0)
    user, item = np.repeat(np.arange(400), 40), rng.random((400, 60)).argsort()[:, :40].ravel()
    taste = np.vecdot(rng.normal(0, 0.4, (400, 2))[user], rng.standard_normal((60, 2))[item])
    minutes = rng.lognormal(rng.normal(3, 0.4, 60)[item] + taste, 1)
    frame = pd.DataFrame({"user": user, "item": item, "minutes": minutes})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="minutes")


def _repeats() -> bm.TaskLogs:
    """300 users meet 15 of 200 items four times each, and have a liking of their own for each."""
    rng = np.random.default_rng(0)
    user, item = np.repeat(np.arange(300), 60), np.repeat(rng.random((300, 200)).argsort()[:, :15], 4)
    stars = rng.normal(rng.normal(0, 0.5, 200)[item] + rng.normal(0, 0.7, (300, 200))[user, item], 0.5)
    frame = pd.DataFrame({"user": user, "item": item, "stars": stars})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars")


def _ramp_up() -> bm.TaskLogs:
    """Rewards rise over 20 days, as traffic moves to the odd items. Every third user meets all alike, on one day."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(900), 20)
    is_new = user % 3 == 1
    day = np.where(is_new, 19, rng.integers(20, size=len(user)))
    item = 2 * rng.integers(50, size=len(user)) + (rng.random(len(user)) < np.where(is_new, 0.5, day / 19))
    stars = rng.normal(rng.normal(0, 0.3, 100)[item] + day / 10, 1)
    frame = pd.DataFrame({"user": user, "item": item, "day": day, "stars": stars})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars", time="day")


def _purchases() -> bm.TaskLogs:
    """Of 400 items that come in pairs. Whoever buys one mostly buys the other."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(np.repeat(rng.random((900, 200)) < 0.05, 2, axis=1) & (rng.random((900, 400)) < 0.8))
    return bm.TaskLogs.from_frame(pd.DataFrame({"user": user, "item": item}), task="user", item="item")


@dataclass(frozen=True, kw_only=True)
class Ablated(bm.Auto):
    """`Auto` under other settings. As any plug-in, it has no prior of its own for play before the first logs."""

    settings: Settings = field(default_factory=Settings)

    def refit(self, logs: bm.TaskLogs, previous: bm.Prior | None) -> bm.Prior:
        return self.fit_with(self.settings, logs, previous)


def without(**changes: object) -> Ablated:
    return Ablated(settings=Settings(**changes))


@dataclass(frozen=True)
class Case:
    """Where a mechanism is needed, and the learner or the policy that lacks it.

    An environment fits item vectors before any learner is called. So for a mechanism of those, the case is some logs:
    each learner is fitted on two thirds of their tasks, and plays the others.
    """

    name: str
    source: object
    lacking: object = field(default_factory=bm.Auto)
    policy: object = field(default_factory=bm.Hedged)
    protocol: str = "transfer"

    def regrets(self, repeats: int, jobs: int) -> dict[str, object]:
        environment, learners = self.source, [bm.Auto(), self.lacking]
        if isinstance(logs := self.source, bm.TaskLogs):
            is_new = np.arange(logs.n_tasks) % 3 == 1
            learners = [learner.fit(logs.select(~is_new)) for learner in learners]
            environment = bm.Table(logs.select(is_new), past_tasks=10)
        methods = [bm.Method("with", learners[0], bm.Hedged()), bm.Method("without", learners[1], self.policy)]
        results = bm.compare(environment, methods, protocol=self.protocol, repeats=repeats, jobs=jobs, progress=False)
        gap = results.differences(baseline="with").set_index("method").loc["without"]
        regret = results.summary().set_index("method")["regret"]
        return {"case": self.name, **regret, "± on the difference": gap["ci_high"] - gap["difference"]}


def _cases() -> dict[str, Case]:
    def few(name: str, **changes: object) -> object:
        return named(name, new_tasks=100, **changes)

    revenue = bm.RandomWorld(rewards="revenue", offer="fresh", dim=20, logs="a hundred tasks", tasks="alike", rounds=50)
    five = bm.Gaussian(dim=20, past_tasks=5, new_tasks=100)
    short = bm.Gaussian(dim=30, past_tasks=30, past_rounds=5, new_tasks=100)
    gaussian, linear = bm.Auto(likelihood="gaussian"), bm.Auto(representation="linear")
    arms = few("independent-arms", past_tasks=15, past_rounds=60, rounds=60, logging_policy="linucb")
    uneven = bm.RandomWorld(rewards="revenue", offer="fixed", arms=30, dim=5, logs="a hundred tasks", rounds=50)
    shop = bm.RandomWorld(offer="item ids", arms=5, dim=5, rewards="normal", logs="many short tasks", rounds=20)
    return {
        "a prior on μ, and REML": Case("30 tasks of 5 rows", short, without(regularised=False)),
        "cross-validated shrinkage": Case("5 past tasks", five, without(shrinkage=False)),
        "Student's t": Case("heavy-tails", few("heavy-tails"), gaussian),
        "Bernoulli": Case("clicks", few("clicks"), gaussian),
        "Tweedie": Case("revenue", revenue, gaussian),
        "the overdispersion correction": Case("revenue of fixed arms", uneven, without(corrections=False)),
        "the curvature correction": Case(
            "rare clicks", few("clicks", level=-5, past_tasks=200), without(corrections=False)
        ),
        "fewer features": Case(
            "4 of 50 features", replace(short, dim=50, support=4, past_rounds=10), without(sparsity=False)
        ),
        "basis expansions": Case("squares", bm.Gaussian(dim=6, rank=2, link="square", new_tasks=100), linear),
        "mixture components": Case("four-clusters", few("four-clusters"), bm.Auto(components=1)),
        "drift": Case("drift", few("drift"), bm.Auto(drift=0)),
        "user-item random effects": Case("items that come again", _repeats(), without(random_effects=False)),
        "item factors": Case("watch times", _watch_times(), without(factors=0)),
        "cross-fitting": Case("watch times", _watch_times(), without(cross_fitting_folds=0)),
        "normal scores": Case("watch times", _watch_times(), without(normal_scores=False)),
        "the item-to-item term": Case("purchases in pairs", _purchases(), without(cooccurrence_weights=(0,))),
        "scaling by active rows": Case("independent-arms", arms, without(active_rows=False)),
        "a mixture before any logs": Case("shared-mean", named("shared-mean"), without(), protocol="lifelong"),
        "period effects": Case("a ramp-up", _ramp_up(), without(period_effects=False)),
        "wandering levels": Case("drifting items", replace(shop, time="drifting items"), bm.Auto(half_life=np.inf)),
        "the hedge": Case("moved-mean", few("moved-mean"), policy=bm.LinUCB(alpha="auto")),
    }


def mechanisms(lab: Lab) -> None:
    """`auto`'s regret with and without each mechanism, on a case that needs it"""
    cases = _cases()
    names = ["cross-validated shrinkage", "item factors"] if lab.quick else cases
    rows = {name: cases[name].regrets(2 if lab.quick else 6, lab.jobs) for name in names}
    show(pd.DataFrame(rows).T.rename_axis("mechanism"))


@dataclass(frozen=True)
class AfterAWildReward:
    def fit(self, logs: bm.TaskLogs) -> bm.Prior:
        reward = np.where(np.arange(logs.n_rows) == logs.n_rows // 3, -999, logs.reward)
        return bm.Auto().fit(bm.TaskLogs(logs.task, logs.features, reward))


def safeguards(lab: Lab) -> None:
    """Over 10 seeds: one wild reward, probabilities at 3% of clicks, and shuffled MovieLens ratings"""
    options = {"repeats": len(lab.seeds(10)), "jobs": lab.jobs, "progress": False}
    methods = ["auto", bm.Method("wild", AfterAWildReward(), bm.Hedged())]
    clean, wild = bm.compare(bm.Gaussian(dim=10), methods, **options).summary()["regret"]
    print(f"One reward of -999 in the logs changes auto's regret by {wild / clean - 1:+.1%}")

    errors = _errors_by_fifth(lab)
    print(f"Each fifth of the predicted click rates is within {np.abs(errors).max():.1%} of the true ones")
    if lab.data and not lab.quick:
        ratings = bm.read_movielens(lab.data).ratings
        ratings = ratings.assign(rating=np.random.default_rng(0).permutation(ratings["rating"]))
        logs = bm.TaskLogs.from_frame(ratings[["user", "film", "rating"]], task="user", item="film", reward="rating")
        regret = bm.compare(bm.Table(logs, past_tasks=200, new_tasks=450), **options).summary()["regret"]
        shares = regret / regret.iloc[0]
        print(f"On shuffled ratings, every method has {shares.min():.3f} to {shares.max():.3f} of random's regret")


def _errors_by_fifth(lab: Lab) -> np.ndarray:
    tasks = bm.Gaussian(dim=5, rank=1, likelihood="bernoulli", level=-4, past_tasks=400, past_rounds=60, new_tasks=1500)
    pairs = []
    for seed in lab.seeds(10):
        world = tasks.sample(seed)
        agent, episode = bm.BayesGreedy().start_batch(bm.Auto().fit(world.logs), 1500), world.episode(seed)
        for _ in range(30):
            arms = episode.offer()[0]
            pairs.append([agent.predict(arms)[:, 0], world.likelihood.mean(episode.eta[:, 0])])
            agent.update(arms[:, 0], episode.step(np.zeros(1500, dtype=int))[0])
    predicted, true = np.hstack(pairs)
    return np.array([predicted[rows].mean() / true[rows].mean() - 1 for rows in np.array_split(predicted.argsort(), 5)])


def rare_clicks(lab: Lab) -> None:
    """`Auto` at 0.1% of clicks, with 100 rows a task: its time, and its predicted rate over that of the logs"""
    rows = {}
    for tasks in (50,) if lab.quick else (500, 5000):
        found = []
        for seed in lab.seeds(3):
            logs = replace(named("clicks"), level=-7.4, past_tasks=tasks).sample(seed).logs
            start = perf_counter()
            prior = bm.Auto().fit(logs)
            seconds = perf_counter() - start
            found.append(
                [seconds, bm.BayesGreedy().start(prior).predict(logs.features[:50_000]).mean(), logs.reward.mean()]
            )
        seconds, predicted, logged = np.mean(found, axis=0)
        rows[logs.n_rows] = {"seconds": seconds, "predicted over logged": predicted / logged}
    show(pd.DataFrame(rows).T.rename_axis("rows"), 3)


def populations(lab: Lab) -> None:
    """`auto` beside one Gaussian prior, learning alone, and the true prior"""
    cases = {f"{T} past task{'s' * (T > 1)}": bm.Gaussian(dim=20, past_tasks=T) for T in (1, 2, 5)}
    files = (
        "default nothing-shared moved-mean four-clusters heavy-tails drift clicks profiles task-covariance fixed-arms"
    )
    cases |= {file: named(file) for file in files.split()}
    table, methods = {}, ["no-transfer", "empirical-bayes", "hedged", "auto", "oracle"]
    for name in lab.grid(list(cases)):
        environment = replace(cases[name], new_tasks=10 if lab.quick else 100)
        summary = bm.compare(environment, methods, repeats=len(lab.seeds(10)), jobs=lab.jobs, progress=False).summary()
        seconds = summary.set_index("method")["fit_seconds"]
        table[name] = {
            **summary.set_index("method")["regret"],
            "fit time ratio": seconds["auto"] / seconds["empirical-bayes"],
        }
    show(pd.DataFrame(table).T.rename_axis("tasks"))


EXPERIMENTS = [survey, mechanisms, populations, safeguards, rare_clicks]
