"""Slates, and events that no policy chose."""

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.data.ordering import in_time_order
from banditmeta.evaluation.history import History

WORTH, LOOKS = np.array([4.0, 3, 2, 1, 0]), np.array([1, 0.5])
COLUMNS = {"task": "user", "item": "item", "reward": "y", "propensity": "p", "time": "at"}
SEEN = []
pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")


def value_of(logs, method, **options):
    return bm.evaluate(logs, [method], folds=2, **options).summary().iloc[-1]


@pytest.fixture(scope="module")
def prior():
    rng = np.random.default_rng(0)
    item = rng.integers(5, size=500)
    frame = pd.DataFrame({"item": item, "y": rng.normal(WORTH[item], 0.1)})
    return bm.ItemMean().fit(bm.TaskLogs.from_frame(frame, item="item", reward="y"))


@pytest.fixture(scope="module")
def slates(prior):
    rng = np.random.default_rng(1)
    agent, rows = bm.BayesGreedy().start(prior, rng=rng), []
    for visit in range(1200):
        items, propensities = agent.decide(np.arange(5), 0.7, k=2)
        y = rng.normal(LOOKS * WORTH[items], 0.1)
        rows += [(visit // 3, visit, slot, *row) for slot, row in enumerate(zip(items, propensities, y, strict=True))]
    return pd.DataFrame(rows, columns=["user", "at", "slot", "item", "p", "y"])


class Last:
    """A plug-in that only chooses. It prefers the highest id, and notes what it learns."""

    def start(self, prior, rng=None):
        SEEN.append([])
        return LastAgent(SEEN[-1])


class LastAgent:
    def __init__(self, seen):
        self.seen = seen

    def choose(self, arms):
        self.seen.append("asked")
        return len(arms) - 1

    def update(self, features, reward):
        self.seen.append(reward)


def test_the_value_of_a_slate_is_the_mean_over_its_slots(prior, slates):
    logs = bm.TaskLogs.from_frame(slates.drop(columns="slot"), **COLUMNS)
    truths = {"greedy": (4 + 1.5) / 2, "last": (0 + 0.5) / 2, "random": 2 * 0.75}
    methods = [bm.Method("greedy", prior, bm.BayesGreedy()), bm.Method("last", None, Last()), "random"]
    evaluation = bm.evaluate(logs, methods, folds=2)
    for row in evaluation.summary().query("estimator == 'doubly-robust'").itertuples():
        assert row.value == pytest.approx(truths[row.method], abs=0.1)
    assert any("slate" in note and "file's rows" in note for note in evaluation.notes)


def test_a_numeric_context_tells_the_slots_of_shuffled_rows(prior, slates):
    method = bm.Method("greedy", prior, bm.BayesGreedy())
    slates = slates.assign(scroll=np.random.default_rng(0).random(len(slates)))[["scroll", *slates]]
    frames = slates, slates.sort_values("item")
    first, second = (
        value_of(bm.TaskLogs.from_frame(own, **COLUMNS, context=["scroll", "slot"]), method) for own in frames
    )
    assert first["value"] == pytest.approx(second["value"])
    assert first["ci_low"] < 2.75 < first["ci_high"]


@pytest.mark.parametrize("context", [[], ["slot"]])
def test_a_column_tells_the_slates_whatever_the_times(prior, slates, context):
    method = bm.Method("greedy", prior, bm.BayesGreedy())
    options = COLUMNS | {"context": context, "ignore": [] if context else ["slot"]}
    for times in (0, slates["at"] + slates["slot"] / 1000):
        frame = slates.assign(visit=slates["at"], at=times)
        found = value_of(bm.TaskLogs.from_frame(frame, **options, slate="visit"), method)
        assert found["value"] == pytest.approx(2.75, abs=0.1)
        unnamed = bm.evaluate(bm.TaskLogs.from_frame(frame.drop(columns="visit"), **options), [method], folds=2)
        assert unnamed.summary()["value"].iloc[1:].isna().all()
        assert "name their column with slate" in unnamed.verdicts["greedy"].reason


@pytest.mark.parametrize("compete", [False, True])
def test_slots_that_compete_get_no_estimate(compete, rng):
    item = rng.random((900, 6)).argsort()[:, :3]
    clicks = rng.random(item.shape) < np.array([0.7, 0.6, 0.5, 0.1, 0.1, 0.1])[item]
    clicks &= (clicks.cumsum(axis=1) == 1) | (not compete)
    frame = pd.DataFrame({"user": np.arange(900).repeat(3), "at": 0, "item": item.ravel(), "y": 1 * clicks.ravel()})
    evaluation = bm.evaluate(
        bm.TaskLogs.from_frame(frame.assign(p=1 / 6), **COLUMNS, slate="at"), ["item-mean"], folds=2
    )
    assert ("the slots compete" in evaluation.verdicts["item-mean"].reason) == compete
    assert evaluation.summary()["value"].iloc[-1] == pytest.approx(np.nan if compete else 0.6, abs=0.05, nan_ok=True)


def test_a_rule_cannot_put_one_item_in_every_slot(slates):
    logs = bm.TaskLogs.from_frame(slates, **COLUMNS, context=["slot"])
    with pytest.raises(ValueError, match="twice for one slate"):
        value_of(logs, bm.Method("best", None, bm.Rule(lambda rows: 0)))


def test_rows_of_one_day_that_repeat_items_are_separate_choices(prior, rng):
    item = rng.integers(5, size=1800)
    frame = pd.DataFrame({"user": np.arange(1800) // 3, "at": 0, "item": item, "p": 0.2, "y": WORTH[item]})
    found = value_of(bm.TaskLogs.from_frame(frame, **COLUMNS), bm.Method("greedy", prior, bm.BayesGreedy()))
    assert found["value"] == pytest.approx(4, abs=0.05)


def test_slates_that_never_explored_cannot_value_another(slates):
    frame = slates.assign(item=slates["slot"], p=1.0).drop(columns="slot")
    found = value_of(bm.TaskLogs.from_frame(frame, **COLUMNS), "random")
    assert found["verdict"] == "unknown"
    assert np.isnan(found["value"])


@pytest.fixture
def visits():
    frame = pd.DataFrame({"user": np.repeat(range(6), 2), "at": [10, 20] * 6, "item": [0, 1, 1, 0] * 3, "p": 0.5})
    return frame.assign(y=np.tile([1.0, 2.0], 6))


def test_no_event_reaches_an_agent_before_its_time(visits):
    history = pd.DataFrame({"user": [0] * 5 + [99], "at": [25, 20, 15, 10, 5, 1], "item": [0, 1, 0, 7, 1, 0]})
    history["y"] = history["at"]
    SEEN.clear()
    value_of(bm.TaskLogs.from_frame(visits, **COLUMNS), bm.Method("spy", None, Last()), history=history)
    assert sorted(SEEN, key=len) == [["asked", 1, "asked", 2]] * 5 + [[5, "asked", 1, 10, 15, "asked", 2]]


def test_organic_purchases_give_a_policy_its_true_value(shop_prior, rng, cli):
    users, offer = np.arange(1000, 1240), np.arange(3)
    history = pd.DataFrame({"user": np.repeat(users, 2), "at": "2026-01-01"})
    history["item"] = history["user"] % 3 + np.tile([6, 9], len(users))
    frame = pd.DataFrame({"user": users, "at": "2026-01-02", "item": rng.choice(offer, len(users)), "p": 1 / 3})
    frame["y"] = 1.0 * (frame["item"] == users % 3)
    logs, method = bm.TaskLogs.from_frame(frame, **COLUMNS), bm.Method("shop", shop_prior, bm.BayesGreedy())
    assert value_of(logs, method)["ci_high"] < 0.6
    found = value_of(logs, method, history=bm.TaskLogs.from_frame(history, task="user", item="item", time="at"))
    assert found["ci_low"] > 0.7

    frame.to_csv("logs.csv", index=False)
    history.rename(columns=str.upper).to_csv("organic.csv", index=False, sep=";")
    shop_prior.save("prior.json")
    flags = [f"--{role}={name}" for role, name in COLUMNS.items()]
    cli(
        "evaluate",
        "logs.csv",
        *flags,
        "--prior=prior.json",
        "--policy=BayesGreedy",
        "--folds=2",
        "--history=organic.csv",
    )
    assert pd.read_csv("results/evaluation/evaluation.csv")["value"].iloc[-1] == pytest.approx(found["value"])


def test_every_named_method_takes_slates_and_a_history(slates):
    frame = slates[:180].drop(columns="slot")
    history = frame[::3].assign(at=frame["at"] - 0.5)[["user", "at", "item"]]
    methods = ["published", "moments", "hedged"]
    found = bm.evaluate(bm.TaskLogs.from_frame(frame, **COLUMNS), methods, folds=2, history=history)
    assert len(found.verdicts) > 4
    assert "agents learn 60 of the history's 60 events: those before a row" in found.notes
    assert any("each of its events pays" in note for note in found.notes)


def test_a_history_that_cannot_be_placed_in_time_is_refused(visits):
    logs, events = bm.TaskLogs.from_frame(visits, **COLUMNS), visits[["user", "at", "item"]]
    untimed = bm.TaskLogs.from_frame(visits.drop(columns="at"), **COLUMNS | {"time": None})
    cases = [
        (untimed, events, "time"),
        (logs, events.drop(columns="at"), "history: .*'at'"),
        (logs, events.assign(at="2026-01-01"), "both be dates"),
        (logs, events.assign(user=77), "none of its tasks"),
    ]
    for given, history, message in cases:
        with pytest.raises(ValueError, match=message):
            bm.evaluate(given, ["random"], history=history)


def test_a_prior_that_has_learnt_from_later_history_is_refused(shop, visits):
    events = shop[0].assign(at=15)
    history = bm.TaskLogs.from_frame(events, task="user", item="item", time="at")
    method = bm.Method("leaky", bm.Auto().fit(history), bm.BayesGreedy())
    with pytest.raises(ValueError, match="after the logs began"):
        bm.evaluate(bm.TaskLogs.from_frame(visits, **COLUMNS), [method], history=history)


@pytest.mark.parametrize("weather", [["rain"] * 2, ["sun", "rain"]])
def test_a_history_with_rewards_keeps_its_context(rng, weather):
    frame = pd.DataFrame({"user": np.arange(40) // 4, "item": rng.integers(3, size=40), "at": np.arange(40) + 10})
    frame = frame.assign(sky=rng.choice(["rain", "sun"], 40), y=rng.random(40))
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", time="at", context=["sky"])
    events = pd.DataFrame({"user": 0, "item": [1, 2], "at": [1, 2], "sky": weather, "y": [0.5, 0.7]})
    schema = bm.Pooled().fit(logs).schema
    features = History(events, logs).feedback(np.arange(2), schema, logs.own_features.mean(axis=0)).features
    for name in ("rain", "sun"):
        column = features[:, [name in own for own in schema.feature_names].index(True)]
        assert column.tolist() == [sky == name for sky in weather]


def visits_on_four_days(rng, first=0):
    user, item = np.repeat(np.arange(300), 4), rng.integers(6, size=1200)
    at = pd.Timestamp("2025-03-01") + pd.to_timedelta(np.tile([10, 34, 58, 82], 300), "h")
    liking = rng.normal(3, 1, (300, 6))[user, item] + rng.normal(0, 0.5, 300)[user]
    return pd.DataFrame({"user": first + user, "at": at, "item": item, "y": rng.normal(liking, 0.3)})


def test_a_history_neither_pays_the_model_nor_tells_of_the_day_to_come(rng):
    def values(method, history):
        summary = bm.evaluate(logs, [method], folds=2, history=history).summary()
        return summary.query("method != 'logging'")["value"].to_numpy()

    roles, events = {"task": "user", "item": "item", "reward": "y", "time": "at"}, visits_on_four_days(rng)
    logs = bm.TaskLogs.from_frame(events.assign(p=1 / 6), propensity="p", **roles)
    rule = bm.Method("first", None, bm.Rule(lambda rows: [0] * len(rows)))
    assert values(rule, events.drop(columns="y")) == pytest.approx(values(rule, None))
    prior = bm.Auto().fit(bm.TaskLogs.from_frame(visits_on_four_days(rng, 300), **roles))
    greedy = bm.Method("greedy", prior, bm.BayesGreedy())
    assert values(greedy, events.assign(at=events["at"].dt.floor("D"))) == pytest.approx(values(greedy, events))


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize("has_zone", [False, True])
def test_a_date_alone_ends_in_the_logs_own_zone(zone, has_zone, rng):
    frame = visits_on_four_days(rng).assign(at=lambda rows: (rows["at"] + pd.Timedelta(hours=12)).dt.tz_localize(zone))
    dates = frame["at"].dt.floor("D").mask(frame.index == 0, frame["at"])  # One has its time of day.
    logs = in_time_order(bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", time="at"))
    history = History(frame.assign(at=dates if has_zone else dates.dt.tz_localize(None)), logs)
    assert {len(rows) for rows in history.rows_of(logs)} == {3}
