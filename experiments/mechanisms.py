"""What each of `auto`'s mechanisms buys."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

import banditmeta as bm
from banditmeta.learners.settings import Settings
from banditmeta.simulation.intervals import mean_interval
from experiments.lab import Lab, named, show
from experiments.ratings import read

#: A case is drawn so many times, and then the second number of times if its gain is not yet plain.
FEW_DRAWS, MANY_DRAWS = 10, 60
#: The real tables on which mechanisms are left out, the splits of each, and the most past tasks.
TABLES = ["Coat", "verbal aggression", "computer survey", "Parkinson's", "MovieLens small", "Online Retail, quantities"]
SPLITS, MOST_TASKS = 4, 500


def _watch_times(rng: np.random.Generator) -> bm.TaskLogs:
    user, item = np.repeat(np.arange(400), 40), rng.random((400, 60)).argsort()[:, :40].ravel()
    taste = np.vecdot(rng.normal(0, 0.4, (400, 2))[user], rng.standard_normal((60, 2))[item])
    minutes = rng.lognormal(rng.normal(3, 0.4, 60)[item] + taste, 1)
    frame = pd.DataFrame({"user": user, "item": item, "minutes": minutes})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="minutes")


def _rare_items(rng: np.random.Generator) -> bm.TaskLogs:
    """300 users rate 40 of 2,000 items, so that a rating is much of what is known of its item."""
    user, item = np.repeat(np.arange(300), 40), rng.random((300, 2000)).argsort()[:, :40].ravel()
    genre = rng.standard_normal((2000, 3))
    taste = np.vecdot(rng.normal(0.2, 0.2, (300, 3))[user], genre[item])
    frame = pd.DataFrame({"user": user, "item": item, "stars": rng.normal(rng.normal(0, 0.3, 2000)[item] + taste, 1)})
    items = pd.DataFrame(genre, columns=["a", "b", "c"]).rename_axis("item").reset_index()
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars", items=items)


def _repeats(rng: np.random.Generator) -> bm.TaskLogs:
    """300 users meet 15 of 200 items four times each, and have a liking of their own for each."""
    user, item = np.repeat(np.arange(300), 60), np.repeat(rng.random((300, 200)).argsort()[:, :15], 4)
    stars = rng.normal(rng.normal(0, 0.5, 200)[item] + rng.normal(0, 0.7, (300, 200))[user, item], 0.5)
    frame = pd.DataFrame({"user": user, "item": item, "stars": stars})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars")


def _ramp_up(rng: np.random.Generator) -> bm.TaskLogs:
    """Rewards rise over 20 days, as traffic moves to the odd items. Every third user meets all alike, on one day."""
    user = np.repeat(np.arange(900), 20)
    is_new = user % 3 == 1
    day = np.where(is_new, 19, rng.integers(20, size=len(user)))
    item = 2 * rng.integers(50, size=len(user)) + (rng.random(len(user)) < np.where(is_new, 0.5, day / 19))
    stars = rng.normal(rng.normal(0, 0.3, 100)[item] + day / 10, 1)
    frame = pd.DataFrame({"user": user, "item": item, "day": day, "stars": stars})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars", time="day")


def _purchases(rng: np.random.Generator) -> bm.TaskLogs:
    """Of 400 items that come in pairs. Whoever buys one mostly buys the other."""
    user, item = np.nonzero(np.repeat(rng.random((900, 200)) < 0.05, 2, axis=1) & (rng.random((900, 400)) < 0.8))
    return bm.TaskLogs.from_frame(pd.DataFrame({"user": user, "item": item}), task="user", item="item")


class DearItems:
    """Users are alike. Twelve items cost from 1 to 100, and the dear ones sell as much more seldom."""

    rounds = 30

    def sample(self, rng: np.random.Generator) -> "Shop":
        prices = 10 ** rng.uniform(0, 2, 12)
        return Shop(prices, np.minimum(0.3 * rng.lognormal(0, 0.4, 12) / prices, 0.5), rng)


@dataclass(frozen=True)
class Shop:
    """A world of `DearItems`, and its episode."""

    prices: np.ndarray
    chances: np.ndarray
    rng: np.random.Generator
    arms = np.column_stack([np.ones(12), np.eye(12)])

    @cached_property
    def logs(self) -> bm.TaskLogs:
        shown = self.rng.integers(12, size=12000)
        return bm.TaskLogs(np.arange(12000) // 30, self.arms[shown], self.step(shown)[0])

    def episode(self, rng: np.random.Generator) -> "Shop":
        return replace(self, rng=rng)

    def offer(self) -> tuple[np.ndarray, None]:
        return np.tile(self.arms, (100, 1, 1)), None

    def step(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_sold = self.rng.random(len(choices)) < self.chances[choices]
        expected = self.chances * self.prices
        paid = self.prices[choices] * self.rng.lognormal(-0.045, 0.3, len(choices))
        return is_sold * paid, expected.max() - expected[choices]


@dataclass(frozen=True, kw_only=True)
class Ablated(bm.Auto):
    """`Auto` under other settings."""

    settings: Settings = field(default_factory=Settings)

    def refit(self, logs: bm.TaskLogs, previous: bm.Prior | None) -> bm.Prior:
        return self.fit_with(self.settings, logs, previous)


class WithoutFirstPrior(bm.Auto):
    first_prior = None


def without(**changes: object) -> Ablated:
    return Ablated(settings=Settings(**changes))


@dataclass(frozen=True)
class Case:
    """Where a mechanism is needed, and the learner or the policy that lacks it.

    An environment fits item vectors before any learner is called. So for a mechanism of those, the case draws logs:
    each learner is fitted on two thirds of their tasks, and plays the others.
    """

    name: str
    source: object
    lacking: object = field(default_factory=bm.Auto)
    policy: object = field(default_factory=bm.Hedged)
    protocol: str = "transfer"

    def regrets(self, seed: int) -> np.ndarray:
        """With the mechanism, and without."""
        environment, learners = self.source, [bm.Auto(), self.lacking]
        if callable(self.source):
            logs = self.source(np.random.default_rng(seed))
            is_new = np.arange(logs.n_tasks) % 3 == 1
            learners = [learner.fit(logs.select(~is_new)) for learner in learners]
            environment = bm.Table(logs.select(is_new), past_tasks=10)
        methods = [bm.Method("with", learners[0], bm.Hedged()), bm.Method("without", learners[1], self.policy)]
        try:
            results = bm.compare(environment, methods, protocol=self.protocol, repeats=1, seed=seed, progress=False)
        except bm.StudyError as error:
            print(f"Draw {seed} of {self.name} is left out: {str(error).splitlines()[0]}")
            return np.full(2, np.nan)
        return results.summary().set_index("method")["regret"][["with", "without"]].to_numpy()

    def measured(self, lab: Lab) -> dict[str, object]:
        draws: list[np.ndarray] = []
        for count in [2] if lab.quick else [FEW_DRAWS, MANY_DRAWS]:
            draws += [self.regrets(seed) for seed in range(len(draws), count)]
            found = pd.DataFrame(draws).dropna().to_numpy()
            gain, low, _ = mean_interval(found[:, 1] - found[:, 0])
            if low > gain / 2:
                break
        with_it, lacking = found.mean(axis=0)
        return {"case": self.name, "draws": len(found), "with": with_it, "without": lacking, "±": float(gain - low)}


def _cases() -> dict[str, Case]:
    def few(name: str, **changes: object) -> object:
        return named(name, new_tasks=100, **changes)

    revenue = bm.RandomWorld(rewards="revenue", offer="fresh", dim=20, logs="a hundred tasks", tasks="alike", rounds=50)
    five = bm.Gaussian(dim=20, past_tasks=5, new_tasks=100)
    short = bm.Gaussian(dim=30, past_tasks=30, past_rounds=5, new_tasks=100)
    wild = bm.Gaussian(dim=10, past_tasks=30, outliers=0.1, new_tasks=100)
    plain = bm.Gaussian(dim=10, new_tasks=100)
    gaussian, linear = bm.Auto(likelihood="gaussian"), bm.Auto(representation="linear")
    arms = few("independent-arms", past_tasks=15, past_rounds=60, rounds=60, logging_policy="linucb")
    shop = bm.RandomWorld(offer="item ids", arms=5, dim=5, rewards="normal", logs="many short tasks", rounds=20)
    return {
        "a prior on μ, and REML": Case("30 tasks of 5 rows", short, without(regularised=False)),
        "cross-validated shrinkage": Case("5 past tasks", five, without(shrinkage=False)),
        "weak directions": Case("5 past tasks", five, without(weak_directions=0)),
        "leaving out wild tasks": Case("3 wild tasks of 30", wild, without(wild_tasks=False)),
        "Student's t": Case("heavy-tails", few("heavy-tails"), gaussian),
        "Bernoulli": Case("clicks", few("clicks"), gaussian),
        "cumulative logits": Case(
            "mostly five stars", replace(plain, likelihood="ordinal", signal=2, level=2.0), gaussian
        ),
        "the negative binomial": Case("counts", replace(plain, likelihood="count", level=0.0), gaussian),
        "Tweedie": Case("revenue", revenue, gaussian),
        "the overdispersion correction": Case("dear items", DearItems(), without(corrections=False)),
        "the curvature correction": Case(
            "rare clicks", few("clicks", level=-5, past_tasks=200), without(corrections=False)
        ),
        "fewer features": Case(
            "4 of 50 features", replace(short, dim=50, support=4, past_rounds=10), without(sparsity=False)
        ),
        "basis expansions": Case("squares", bm.Gaussian(dim=6, rank=2, link="square", new_tasks=100), linear),
        "mixture components": Case("four-clusters", few("four-clusters"), bm.Auto(components=1)),
        "drift": Case("drift", few("drift"), bm.Auto(drift=0)),
        "user-item random effects": Case("items that come again", _repeats, without(random_effects=False)),
        "item factors": Case("watch times", _watch_times, without(factors=0)),
        "cross-fitting": Case("rare items", _rare_items, without(cross_fitting_folds=0)),
        "normal scores": Case("watch times", _watch_times, without(normal_scores=False)),
        "the item-to-item term": Case("purchases in pairs", _purchases, without(cooccurrence_weights=(0,))),
        "scaling by active rows": Case("independent-arms", arms, without(active_rows=False)),
        "a mixture before any logs": Case(
            "shared-mean", named("shared-mean"), WithoutFirstPrior(), protocol="lifelong"
        ),
        "period effects": Case("a ramp-up", _ramp_up, without(period_effects=False)),
        "wandering levels": Case("drifting items", replace(shop, time="drifting items"), bm.Auto(half_life=np.inf)),
        "the hedge": Case("moved-mean", few("moved-mean"), policy=bm.LinUCB(alpha="auto")),
    }


def mechanisms(lab: Lab) -> None:
    """`auto`'s regret with and without each mechanism, on a case that needs it"""
    cases = _cases()
    names = ["cross-validated shrinkage", "item factors"] if lab.quick else cases
    rows = {name: cases[name].measured(lab) for name in names}
    show(pd.DataFrame(rows).T.rename_axis("mechanism"))


def _ablations(lab: Lab) -> list[bm.Method]:
    """Mechanisms that one setting turns off share a method, which has the first one's name."""
    found: dict[tuple[object, object], bm.Method] = {}
    for name, case in _cases().items():
        if case.protocol == "transfer":
            found.setdefault((case.lacking, case.policy), bm.Method(name, case.lacking, case.policy))
    return [bm.Method("auto", bm.Auto(), bm.Hedged()), *list(found.values())[: 1 if lab.quick else None]]


def _show_changes(values: pd.DataFrame) -> None:
    """Each column's paired difference from `auto`'s."""
    found = {name: mean_interval((own - values["auto"]).dropna().to_numpy()) for name, own in values.items()}
    rows = {name: {"change": mean, "±": mean - low} for name, (mean, low, _) in found.items() if name != "auto"}
    show(pd.DataFrame(rows).T.rename_axis("without"), 3)


def mechanisms_in_survey(lab: Lab) -> None:
    """How the survey's mean gap changes without each mechanism"""
    worlds = [6, 7] if lab.quick else 60
    found = bm.survey(_ablations(lab), worlds=worlds, jobs=lab.jobs, progress=False).worlds()
    gaps = found.pivot_table("gap", "world", "method")
    _show_changes(gaps[[method.name for method in _ablations(lab)]])


def mechanisms_on_tables(lab: Lab) -> None:
    """How the logarithm of the regret on six real tables changes without each mechanism"""
    rows = {}
    for name in lab.grid(TABLES):
        logs = read(lab, name)
        table = bm.Table(logs, past_tasks=min(MOST_TASKS, logs.n_tasks * 4 // 5))
        for seed in lab.seeds(SPLITS):
            play = partial(bm.compare, table, repeats=1, seed=seed, progress=False)
            past = logs.select(ids=play(["random"]).world(0).logs.task_ids)
            methods = [replace(method, learner=method.learner.fit(past)) for method in _ablations(lab)]
            rows[name, seed] = np.log(play(methods).summary().set_index("method")["regret"])
    _show_changes(pd.DataFrame(rows).T)


EXPERIMENTS = [mechanisms, mechanisms_in_survey, mechanisms_on_tables]
