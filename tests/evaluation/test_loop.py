"""Deciding, logging, evaluating and reading the verdict."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.report.evaluation import Appraisal

pytestmark = pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")
PAYS = {"a": 0.0, "b": 1.0, "c": 2.0, "d": 4.0}
ROLES = {"item": "item", "reward": "y", "propensity": "p"}
POLICIES = [bm.Hedged(), bm.LinTS(), bm.EpsilonGreedy(0.3), bm.Greedy(), bm.Uniform()]


def visits(rng, n=2400, stock=1.0):
    offers = [[item for item in PAYS if item == "a" or rng.random() < stock] for _ in range(n)]
    frame = pd.DataFrame({"user": np.arange(n) // 6, "offer": offers, "item": [str(rng.choice(own)) for own in offers]})
    return frame.assign(p=1 / frame["offer"].map(len), y=rng.normal(frame["item"].map(PAYS), 0.5))


def found(frame, *methods, **options):
    options = {"task": "user", "offered": "offer"} | options
    return bm.evaluate(bm.TaskLogs.from_frame(frame, **ROLES, **options), list(methods), folds=2)


def value(evaluation):
    return evaluation.summary()["value"].iloc[-1]


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_a_decisions_propensity_is_how_often_it_is_made(policy, rng):
    agent = policy.start(bm.Prior([0.5, 0, 0], np.eye(3), 1), rng=rng)
    own = agent.probabilities(np.eye(3))
    chances = 0.8 * own + 0.2 / 3
    agent.probabilities = lambda arms, items: own  # Thompson sampling's are slow.
    positions, propensities = np.transpose([agent.decide(np.eye(3), floor=0.2) for _ in range(3000)])
    assert propensities == pytest.approx(chances[positions.astype(int)])
    assert np.bincount(positions.astype(int)) / 3000 == pytest.approx(chances, abs=0.025)


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
def test_probabilities_within_a_mask_are_those_of_the_arms_in_it(policy, rng):
    prior, arms = bm.Prior([0.5, 0], np.eye(2), 1), rng.standard_normal((1, 5, 2))
    mask = np.array([[True, False, True, True, False]])
    chances = policy.start_batch(prior, 1).probabilities(arms, mask)
    assert chances[mask] == pytest.approx(policy.start(prior).probabilities(arms[mask]))
    assert not chances[~mask].any()


def test_a_method_chooses_among_what_was_on_offer(rng):
    frame = visits(rng, stock=0.4)
    best = frame["offer"].map(lambda own: max(map(PAYS.get, own))).mean()
    rule = bm.Method("last", None, bm.Rule(lambda rows: rows["offer"].map(max)))
    assert [value(found(frame, own)) for own in ("item-mean", rule)] == pytest.approx([best] * 2, abs=0.05)
    as_text = frame.assign(offer=frame["offer"].map(lambda own: " | ".join(own[::-1])))
    assert value(found(as_text, "item-mean")) == value(found(frame, "item-mean"))
    without = found(frame.drop(columns="offer"), "item-mean", offered=None)
    assert np.isnan(value(without))
    assert "Log the items on offer" in Appraisal(without).findings()[0]


def test_an_item_that_was_offered_and_never_chosen_is_known_and_a_wrong_list_is_named(rng):
    frame = visits(rng, 60).assign(offer="a|b|c|d|e")
    assert bm.TaskLogs.from_frame(frame, **ROLES, task="user", offered="offer").items.ids.tolist() == list("abcde")
    with pytest.raises(ValueError, match=r"column 'offer': 'a,b,c,d' does not list the row's own item"):
        found(frame.assign(offer="a,b,c,d"), "random")


def test_a_rule_sees_no_outcome_and_its_faults_are_named(rng):
    frame, shown = visits(rng, 120, stock=0.5).assign(hot=rng.random(120) < 0.5, at=np.arange(120)), []
    found(frame, bm.Method("spy", None, bm.Rule(lambda rows: shown.append(rows) or "a")), time="at")
    pd.testing.assert_frame_equal(shown[0], frame[["hot", "user", "at", "offer"]], check_dtype=False)
    for function, message in [(lambda rows: "d", "not on offer in"), (lambda rows: ["a"], "an item id for each")]:
        with pytest.raises(ValueError, match=message):
            found(frame, bm.Method("mine", None, bm.Rule(function)), time="at")
    with pytest.raises(bm.StudyError, match="only evaluate can play it"):
        bm.compare(bm.Gaussian(dim=3), [bm.Method("mine", None, bm.Rule(len))], repeats=1)


def test_a_saved_prior_is_scored_in_its_own_features(rng):
    def rows(items, seasons):
        frame = pd.DataFrame({"user": np.arange(3000) // 10, "item": rng.choice(items, 3000)})
        frame = frame.assign(season=rng.choice(seasons, 3000), p=1 / len(items))
        return frame.assign(y=rng.normal(frame["item"] == np.where(frame["season"] == "winter", 7, 5), 0.3))

    options = {"task": "user", "context": ["season"], **ROLES}
    prior = bm.Pooled().fit(bm.TaskLogs.from_frame(rows([3, 5, 7], ["autumn", "summer", "winter"]), **options))
    later = bm.TaskLogs.from_frame(rows([1, 5, 7, 9], ["summer", "winter"]), **options)
    method = bm.Method("live", prior, bm.BayesGreedy())
    evaluation = bm.evaluate(later, [method], folds=2)
    assert value(evaluation) == pytest.approx(1, abs=0.03)
    assert evaluation.warnings[0].startswith("live: its prior must not have been fitted on these rows")
    replayed = bm.compare(bm.Table(later, arms=3, rounds=3), [method, "pooled", "random"], repeats=1).summary()
    assert replayed["regret"][0] < (replayed["regret"][1] + replayed["regret"][2]) / 2


def test_a_fitted_prior_plays_as_its_learner_would(tiny):
    results = bm.compare(tiny, [bm.Method("mine", bm.TraceNorm(), bm.LinTS())], repeats=1, traces=True)
    again = bm.compare(tiny, [bm.Method("mine", results.priors()["prior"][0], bm.LinTS())], repeats=1)
    assert again.summary()["regret"].item() == results.summary()["regret"].item()
    with pytest.raises(bm.StudyError, match="its prior has 1 features"):
        bm.compare(tiny, [bm.Method("mine", bm.Prior([0], [[1]], 1), bm.LinTS())], repeats=1)


def test_rows_of_one_time_are_all_asked_for_before_any_is_learnt(rng):
    calls = []

    class Spy:
        def start(self, prior, rng=None):
            calls.append("")
            return Agent(len(calls) - 1)

    class Agent:
        def __init__(self, number):
            self.number = number

        def choose(self, arms):
            calls[self.number] += "?"
            return 0

        def update(self, features, reward):
            calls[self.number] += "!"

    frame = visits(rng, 18).assign(at=[1, 1, 1, 2, 2, 2, 1, 2, 2, 2, 3, 4, 1, 2, 3, 4, 5, 6])
    found(frame, bm.Method("spy", None, Spy()), time="at")
    assert sorted(calls) == sorted(["???!!!???!!!", "?!???!!!?!?!", "?!" * 6])


@pytest.mark.parametrize("task", ["user", None])
def test_with_times_the_order_of_the_file_changes_nothing(task, rng):
    frame = visits(rng, 600, stock=0.7).assign(at=rng.integers(3, size=600))
    frame = frame if task else frame.drop(columns="user")
    orders = frame, frame.sort_values("y")
    first, second = (found(own, "hedged", "ada-ts", task=task, time="at").summary() for own in orders)
    pd.testing.assert_frame_equal(first, second)


def test_the_verdict_knows_overlap_effective_rows_and_the_range(rng):
    frame = visits(rng)
    always = {item: bm.Method(item, None, bm.Rule(lambda rows, item=item: item)) for item in "ad"}
    evaluation = found(frame, *always.values(), "random")
    assert [own.word for own in evaluation.verdicts.values()] == ["worse", "better", "unclear"]
    first, second = Appraisal(evaluation).findings()
    assert first.startswith("d is better than what ran: it would have had a mean y of ")
    assert second == "Too close to call: random. Worse: a."

    few = found(frame[:300].assign(y=1.0 * (frame["item"] > "b")), always["d"])
    assert few.verdicts["d"].word == "unknown"
    assert Appraisal(few).findings()[0].startswith("These logs cannot tell whether d is better")
    assert few.summary()["ci_high"].max() == 1

    segments = frame.assign(item=np.where(frame["user"] % 2, "a", "d"), p=1.0)
    assert found(segments, "item-mean").summary()["value"][1:].isna().all()
    assert "propensities are too low" in found(frame.assign(p=0.2), "random").verdicts["random"].reason


def test_the_commands_run_the_loop_on_visitors_without_ids(cli, rng):
    for day in ("monday", "tuesday"):
        frame = visits(rng, 1200, stock=0.7).drop(columns="user")
        frame.assign(offer=frame["offer"].map("|".join)).to_csv(f"{day}.csv", index=False)
    Path("new.csv").write_text("item,y\n" + "".join(f"e,{9 + row / 100}\n" for row in range(30)))
    roles = "--item", "item", "--reward", "y", "--propensity", "p", "--offered", "offer"
    assert cli("fit", "monday.csv", *roles, "--learner", "auto")[0] == 0
    status, out, _ = cli("evaluate", "tuesday.csv", *roles, "--prior", "prior.json", "--folds", 2)
    assert (status, out.partition(":")[0]) == (0, "prior.json is better than what ran")
    assert "must not have been fitted on these rows" in out
    assert "30 rows of 30 tasks and 1 items, 1 of them new" in cli("update", "prior.json", "new.csv")[1]
    assert bm.Hedged().start(bm.Prior.load("updated.json")).recommend(2) == ["e", "d"]
    assert "name their column in the events with --task" in cli("recommend", "prior.json", "new.csv")[2]


def test_a_forgotten_task_gets_a_note(rng):
    with pytest.warns(bm.DataWarning, match="name it in task"):
        bm.TaskLogs.from_frame(visits(rng, 60), **ROLES, offered="offer")
