"""A new user's first minute: questions, slates with organic purchases, and items that are new."""

import warnings

import numpy as np
import pandas as pd

import banditmeta as bm
from experiments.lab import Lab, show

QUESTIONS, TOP = 5, 10


def _tables(lab: Lab) -> dict[str, pd.DataFrame]:
    files = {"Jester": "jester.csv.gz", "MovieLens 1M": "ml-1m/ratings.csv.gz", "Retail": "retail/purchases.csv.gz"}
    frames = {}
    for name, file in files.items():
        frame = pd.read_csv(lab.tables / file, usecols=[0, 1] if name == "Retail" else None).drop_duplicates()
        frame.columns = ["user", "item", "y"][: frame.shape[1]]
        frames[name] = frame[frame["user"] % 41 == 0] if lab.quick else frame
    return frames


def _logs(frame: pd.DataFrame, **options: object) -> bm.TaskLogs:
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y" if "y" in frame else None, **options)


def _after_questions(prior: bm.Prior, answers: pd.Series, rng: np.random.Generator) -> dict[str, float]:
    """One user's `answers` by item are split in two: those that may be asked for, and those of which a top is shown."""
    among, others = np.array_split(rng.permutation(answers.index), 2)
    new = bm.BayesGreedy().start(prior, rng=0)
    asked = {
        "no questions": [],
        "at random": among[:QUESTIONS],
        "the best items": new.recommend(QUESTIONS, among=among),
        "`questions`": new.questions(QUESTIONS, among),
    }
    values = {}
    for how, items in asked.items():
        agent = bm.BayesGreedy().start(prior, rng=0)
        agent.update(items, answers[items].to_numpy())
        values[how] = answers[agent.recommend(TOP, among=others)].mean()
    return values


def questions(lab: Lab) -> None:
    """The mean reward of a top 10 among half of a new user's items, after five questions about the other half"""
    rows = {}
    for name, frame in _tables(lab).items():
        rng = np.random.default_rng(0)
        users = rng.permutation(frame["user"].unique())
        is_new = frame["user"].isin(users[: min(len(users) // 4, 1500)])
        prior = bm.Auto().fit(_logs(frame[~is_new]))
        known = frame.loc[~is_new, "item"].unique()
        found = []
        for _, own in frame[is_new & frame["item"].isin(known)].groupby("user"):
            # Of purchases every item has an answer: whether the user bought it.
            answers = own.set_index("item")["y"] if "y" in own else pd.Series(1.0 * np.isin(known, own["item"]), known)
            if len(answers) >= 4 * TOP:
                found.append(_after_questions(prior, answers, rng))
        values = pd.DataFrame(found)
        lead = values["`questions`"] - values["at random"]
        rows[name] = {"users": str(len(values)), **values.mean(), "± of its lead over random": 1.96 * lead.sem()}
    show(pd.DataFrame(rows).T.rename_axis("data"), 3)


def new_products(lab: Lab) -> None:
    """A tenth of a shop's products are left out of the fit, and then added by their words and price"""
    purchases, rng = _tables(lab)["Retail"], np.random.default_rng(0)
    products = pd.read_csv(lab.tables / "retail/products.csv").rename(columns={"product": "item"})
    words = products.pop("description").str.findall("[A-Z]{3,}").explode()
    common = words[words.isin(words.value_counts().index[:300])]
    products = products.assign(price=np.log1p(products["price"]), words=common.groupby(level=0).agg("|".join))
    products = products.fillna({"words": "other"})
    is_late = rng.random(len(products)) < 0.1
    late = products.loc[is_late, "item"].to_numpy()
    is_new = purchases["user"] % 4 == 0
    past = purchases[~is_new & ~purchases["item"].isin(late)]
    prior = bm.Auto().fit(_logs(past, items=products[~is_late], tags=["words"])).with_items(products[is_late])
    places = []
    for _, own in purchases[is_new].groupby("user")["item"]:
        agent = bm.BayesGreedy().start(prior)
        agent.update(own[~own.isin(late)].to_numpy())
        scores = pd.Series(agent.predict(products["item"].to_numpy()), products["item"])
        of_all, of_late = scores.rank(ascending=False, pct=True), scores[late].rank(ascending=False, pct=True)
        bought = own[own.isin(late)]
        places += [(of_all[bought].mean(), of_all[late].mean(), of_late[bought].mean())] * bool(len(bought))
    names = ["those bought, among all products", "any, among all products", "those bought, among the added ones"]
    show(pd.DataFrame(places, columns=names).mean().rename_axis("added products").to_frame("place from the top"), 3)


class Shop:
    """Each user keeps to one of three departments. Lower slots are looked at less."""

    ITEMS, VISITS, SLOTS = np.arange(12), 3, np.array([1.0, 0.8, 0.6])

    def __init__(self) -> None:
        rng = np.random.default_rng(1000)
        chances = np.array([self.chances(user) for user in range(1500)])
        user, item = np.nonzero(rng.random(chances.shape) < chances)
        self.prior = bm.Auto().fit(_logs(pd.DataFrame({"user": user, "item": item})))

    def chances(self, user: int) -> np.ndarray:
        return 0.7 / (1 + self.ITEMS / 12) * np.where(user % 3 == self.ITEMS % 3, 1, 0.1)

    def run(self, seed: int, users: int, *, organic: bool) -> tuple[bm.TaskLogs, pd.DataFrame | None, float]:
        """Slates of an agent that never learns; organic purchases; and the true value of one that learns from both."""
        rng = np.random.default_rng(seed)
        logger = bm.Hedged().start(self.prior, rng=rng)
        rows, events, values = [], [], []
        for user in range(users):
            agent, chances = bm.BayesGreedy().start(self.prior, rng=rng), self.chances(user)
            for time in range(1, 1 + self.VISITS):
                if organic and rng.random() < 0.7:
                    events.append((user, time - 0.5, rng.choice(self.ITEMS, p=chances / chances.sum())))
                    agent.update([events[-1][2]])
                values.append(np.mean(self.SLOTS * chances[agent.rank(self.ITEMS, len(self.SLOTS))]))
                items, propensities = logger.decide(self.ITEMS, 0.8, k=len(self.SLOTS))
                clicks = 1.0 * (rng.random(len(items)) < self.SLOTS * chances[items])
                agent.update(items, clicks)
                rows += [(user, time, *slot) for slot in zip(items, propensities, clicks, strict=True)]
        logs = _logs(pd.DataFrame(rows, columns=["user", "time", "item", "p", "y"]), time="time", propensity="p")
        history = pd.DataFrame(events, columns=["user", "time", "item"]) if organic else None
        return logs, history, float(np.mean(values))


def slate_coverage(lab: Lab) -> None:
    """Of 100 simulated shops with 250 users and slates of 3: how many doubly robust intervals cover the true value"""
    shop, rows = Shop(), []
    method = bm.Method("learning", shop.prior, bm.BayesGreedy())
    with warnings.catch_warnings(action="ignore", category=bm.DataWarning):
        for seed in lab.seeds(100):
            for case, organic in {"slates": False, "slates and organic purchases": True}.items():
                logs, history, truth = shop.run(seed, 30 if lab.quick else 250, organic=organic)
                found = bm.evaluate(logs, [method], folds=2, history=history).summary().iloc[-1]
                rows.append((case, truth, found["value"], 100.0 * (found["ci_low"] <= truth <= found["ci_high"])))
    show(pd.DataFrame(rows, columns=["case", "truth", "estimate", "covered (%)"]).groupby("case").mean(), 3)


ON_TABLES = [questions, new_products]
EXPERIMENTS = [*ON_TABLES, slate_coverage]
