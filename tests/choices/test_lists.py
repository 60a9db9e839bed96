"""Lists in the simulator."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pytest
from scipy.special import softmax

import banditmeta as bm
from banditmeta.policies import POLICIES

CLICKS = bm.Gaussian(dim=4, rank=2, arms=5, signal=2, likelihood="bernoulli", past_tasks=30, new_tasks=12, rounds=8)
VALUES = {"each": np.sum, "cascade": lambda p: 1 - np.prod(1 - p), "choice": np.mean}
PROTOCOLS = ["transfer", "concurrent", "lifelong", "interleaved"]
CHANCES = np.array([0.1, 0.7, 0.3, 0.5])
SEEN = []


def compare(environment, methods, **options):
    return bm.compare(environment, methods, **{"repeats": 1, "progress": False} | options)


@dataclass
class Coins:
    """A plug-in environment, whose four arms have the same chances in every task."""

    rounds: int = 6
    tasks: int = 5

    def sample(self, rng):
        return self

    def episode(self, rng):
        return Tosses(self.tasks, rng)


class Tosses:
    def __init__(self, tasks, rng):
        self.tasks, self.rng = tasks, rng

    def offer(self):
        return np.tile(np.eye(4), (self.tasks, 1, 1)), None

    def step(self, choices):
        return 1.0 * (self.rng.random(self.tasks) < CHANCES[choices]), CHANCES.max() - CHANCES[choices]

    def step_list(self, lists):
        expected = np.tile(CHANCES, (self.tasks, 1))
        return 1.0 * (self.rng.random(lists.shape) < CHANCES[lists]), expected, 3 * expected


class Spy:
    """It has only `choose` and `update`."""

    def start(self, prior, rng=None):
        SEEN.append([])
        return SpyAgent(SEEN[-1], rng)


@dataclass
class SpyAgent:
    seen: list
    rng: np.random.Generator

    def choose(self, arms):
        return int(self.rng.integers(len(arms)))

    def update(self, features, reward):
        self.seen.append((int(features.argmax()), reward))


@pytest.mark.parametrize("feedback", VALUES)
def test_regret_is_against_the_best_of_all_lists(feedback):
    rounds = []

    class Watched(bm.Gaussian):
        def sample(self, rng, slots, feedback):
            rounds.append(world := super().sample(rng, slots, feedback))
            return world

    results = compare(Watched(**vars(CLICKS)), ["auto"], slots=3, feedback=feedback, traces=True)
    episode = rounds[0].episode(bm.simulation.seeds.Seeds(0, 0).rng("episode"))
    regret = np.zeros(CLICKS.new_tasks)
    for _, played in results.plays().groupby("round"):
        chances = 1 / (1 + np.exp(-np.matvec(episode.offer()[0], episode.weights)))
        for task, own in played.groupby("task"):
            best = max(VALUES[feedback](chances[task, list(each)]) for each in permutations(range(5), 3))
            regret[task] += best - VALUES[feedback](chances[task, own["choice"]])
    np.testing.assert_allclose(results.tasks()["regret"], regret, atol=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("feedback", ["each", "cascade"])
def test_a_plain_plug_in_sees_the_slots_that_the_user_saw(protocol, feedback):
    SEEN.clear()
    options = {"slots": 3, "feedback": feedback, "protocol": protocol, "traces": True}
    plays = compare(Coins(), [bm.Method("spy", None, Spy())], **options).plays()
    clicks_above = plays.fillna(0).groupby(["task", "round"])["reward"].transform(lambda own: own.cumsum() - own)
    seen = plays if feedback == "each" else plays[clicks_above == 0]
    assert plays["reward"].isna().sum() == len(plays) - len(seen)
    assert (len(seen) < len(plays)) == (feedback == "cascade")
    wanted = [list(zip(own["choice"], own["reward"], strict=True)) for _, own in seen.groupby("task")]
    assert sorted(SEEN) == sorted(wanted)
    assert (plays.groupby(["task", "round"])["choice"].nunique() == 3).all()


def test_a_delay_holds_back_whole_lists():
    SEEN.clear()
    compare(Coins(), [bm.Method("spy", None, Spy())], slots=2, delay=2)
    assert [len(own) for own in SEEN] == [2 * (6 - 2)] * 5


def test_users_choose_in_proportion_to_e_to_the_eta():
    plays = compare(Coins(tasks=1000), ["random"], slots=4, feedback="choice", traces=True).plays()
    np.testing.assert_allclose(plays.groupby("choice")["reward"].mean(), softmax(3 * CHANCES), atol=0.02)


def test_the_slots_of_a_list_have_their_own_noise():
    world = bm.Gaussian(dim=2, rank=1, signal=0, new_tasks=100, rounds=10)
    rewards = compare(world, ["random"], slots=2, traces=True).plays()["reward"].to_numpy().reshape(-1, 2)
    assert abs(np.corrcoef(rewards.T)[0, 1]) < 0.1


def test_one_slot_is_a_single_arm():
    plain = compare(CLICKS, ["auto", "oful"]).tasks()
    assert compare(CLICKS, ["auto", "oful"], slots=1, feedback="cascade").tasks().equals(plain)


@pytest.mark.parametrize("feedback", VALUES)
def test_every_policy_plays_lists_and_learns(feedback):
    policies = [bm.EpsilonGreedy(0.1) if kind is bm.EpsilonGreedy else kind() for kind in POLICIES.values()]
    methods = [bm.Method(type(policy).__name__, bm.Oracle(), policy) for policy in policies]
    regret = compare(replace(CLICKS, rounds=25), methods, slots=2, feedback=feedback).summary().set_index("method")
    assert (regret["regret"].drop(["Uniform", "OptimalDesign"]) < 0.7 * regret.loc["Uniform", "regret"]).all()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("feedback", ["cascade", "choice"])
def test_learners_and_published_algorithms_under_every_protocol(protocol, feedback):
    world = replace(CLICKS, rounds=20, new_tasks=14)
    methods = ["random", "empirical-bayes", "trace-norm-bayes", "published"]
    results = compare(world, methods, slots=2, feedback=feedback, protocol=protocol, delay=[0, 1])
    regret = results.summary().set_index("method")["regret"]
    assert ("colstim" in regret) == ("oful" not in regret) == (feedback == "choice")
    assert (regret.drop("random") < regret["random"]).all()


@pytest.mark.parametrize("policy", [bm.LinUCB(alpha=2), bm.Hedged(alpha=2), bm.OptimalDesign()], ids=repr)
def test_a_list_is_not_filled_with_near_copies(policy):
    arms = np.array([[1, 0], [0.99, 0], [0.98, 0], [0, 0.9]])
    assert 3 in policy.start(bm.Prior([0, 0], np.eye(2), 0.1), horizon=50).choose_list(arms, 2)


def test_a_duel_is_against_the_rival_that_differs():
    """The first feature is uncertain but alike in all arms, so no duel can tell of it."""
    prior = bm.Prior([0, 1, 0], np.diag([9, 0, 1]), 1)
    arms = np.array([[5, 1, 0], [5, 0.9, 0], [5, 0, 1.5]])
    assert set(bm.LinUCB(alpha=1).start(prior).choose_list(arms, 2, feedback="choice")) == {0, 2}


@pytest.mark.parametrize("settings", [{}, {"arms": "all"}, {"rewards": "fitted"}, {"liked": 4}], ids=str)
def test_a_table_plays_lists(make_ratings, settings, tmp_path):
    make_ratings(users=80)[0].to_csv(path := tmp_path / "ratings.csv", index=False)
    table = bm.Table(path, task="user", item="film", reward="rating", **settings)
    feedback = "cascade" if "liked" in settings else "choice"
    results = compare(table, ["random", "empirical-bayes"], slots=3, feedback=feedback, traces=True, out=tmp_path / "r")
    random, learnt = results.summary()["regret"]
    assert 0 < learnt < random
    plays = bm.load_results(tmp_path / "r").plays()
    assert plays.equals(results.plays())
    assert plays.duplicated(["method", "task", "item"]).any() == ("rewards" in settings)


def test_slots_and_feedback_can_be_swept():
    study = bm.Study(CLICKS, ["random"], repeats=1, sweep={"slots, feedback": [[1, "each"], [5, "choice"]]})
    single, every = bm.run(study, progress=False).summary()["regret"]
    assert single > every == 0


class WithoutLists(Coins):
    def episode(self, rng):
        return type("Old", (Tosses,), {"step": Tosses.step})(self.tasks, rng)


@pytest.mark.parametrize(
    ("environment", "method", "options", "message"),
    [
        (CLICKS, "auto", {"slots": 6}, "slots is 6, and only 5 arms"),
        (bm.Gaussian(dim=4), "auto", {"slots": 2, "feedback": "cascade"}, "a cascade needs rewards of 0 and 1"),
        (bm.Gaussian(dim=4), "auto", {"feedback": "cascade"}, "a cascade needs rewards of 0 and 1"),
        (bm.Gaussian(dim=4, arm_law="ball"), "auto", {"slots": 2}, "the offer is a Ball"),
        (CLICKS, "auto", {"feedback": "choice"}, "set slots"),
        (CLICKS, "colstim", {"slots": 3, "feedback": "choice"}, "at most 2 slots"),
        (CLICKS, "oful", {"slots": 2, "feedback": "choice"}, "oful cannot play here: it learns only from"),
        (CLICKS, bm.Method("spy", None, Spy()), {"slots": 2, "feedback": "choice"}, "SpyAgent has no update_choice"),
        (WithoutLists(), "random", {"slots": 2}, "needs step_list"),
    ],
)
def test_what_cannot_be_played_is_refused_before_the_run(environment, method, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        compare(environment, [method], **options)
    assert not isinstance(caught.value, bm.StudyError)
