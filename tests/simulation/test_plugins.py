from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.learners import LEARNERS
from banditmeta.policies import POLICIES
from banditmeta.studies.plugins import load_class

PROTOCOLS = ["transfer", "concurrent", "lifelong"]


class Plain:
    """A built-in policy behind the plug-in interface."""

    def start(self, prior, rng=None):
        return bm.LinUCB().start(prior, rng=rng)


@dataclass
class Broken:
    fault: str

    def start(self, prior, rng=None):
        return Broken(self.fault)

    def choose(self, arms):
        if self.fault == "raises":
            raise KeyError("oops")
        if self.fault == "exits":
            raise SystemExit(3)
        if self.fault == "writes":
            arms[:] = 0
        return {"high": len(arms), "negative": -1, "float": 0.0, "nothing": None}.get(self.fault, 0)

    def update(self, features, reward):
        if self.fault == "writes later":
            features *= 2


class BrokenBatch(Plain):
    def start_batch(self, prior, n_tasks, rng=None):
        return SimpleNamespace(choose=lambda arms, available: np.full(n_tasks, -1))


FAULTS = {
    "raises": "KeyError",
    "exits": "SystemExit",
    "writes": "read-only",
    "writes later": "read-only",
    "high": "not an index",
    "negative": "not an index",
    "float": "not an index",
    "nothing": "returned None",
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_looped_plugin_gets_the_numbers_of_the_batched_policy(tiny, regrets, protocol):
    methods = ["empirical-bayes", bm.Method("plain", bm.EmpiricalBayes(), Plain())]
    for environment in (tiny, bm.Table(tiny.sample(0).logs, arms="all", rounds=4, past_tasks=15, new_tasks=15)):
        regret = regrets(environment, methods, protocol=protocol, repeats=1)
        assert regret["plain"] == pytest.approx(regret["empirical-bayes"], rel=1e-9)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_learner_runs_with_every_policy(tiny, regrets, protocol):
    learners = [
        make(2) if name in ("EigenWeighting", "AlternatingLeastSquares") else make() for name, make in LEARNERS.items()
    ]
    policies = [make(0.1) if name == "EpsilonGreedy" else make() for name, make in POLICIES.items()]
    methods = [bm.Method(f"{a} {b}", a, b) for a in learners for b in policies]
    regret = regrets(replace(tiny, rounds=4, new_tasks=11), methods, protocol=protocol, repeats=1)
    assert len(regret) == len(LEARNERS) * len(POLICIES)
    assert (regret > 0).all()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_broken_plugins_are_named_and_harm_no_other_method(tiny, protocol):
    options = {"protocol": protocol, "repeats": 1}
    broken = [bm.Method(fault, None, Broken(fault)) for fault in FAULTS]
    broken += [bm.Method("batch", None, BrokenBatch()), bm.Method("learner", SimpleNamespace(fit=abs), bm.Greedy())]
    with pytest.raises(bm.StudyError, match=r"raises failed.*Broken \(test_plugins.py, line \d+\): KeyError") as caught:
        bm.compare(tiny, [*broken, "hedged"], **options)
    results = caught.value.results
    assert "learner failed" in results.failures[-1]
    pd.testing.assert_frame_equal(results.curves(), bm.compare(tiny, ["hedged"], **options).curves())


@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"exits"}))
def test_check_policy_catches(fault):
    with pytest.raises(bm.testing.ConformanceError, match=f"Broken.*{FAULTS[fault]}"):
        bm.testing.check_policy(Broken(fault))


def test_check_policy_catches_unseeded_draws_shared_state_and_a_bad_batch():
    class Unseeded:
        def start(self, prior, rng=None):
            return bm.Uniform().start(prior)

    class Shared(Broken):
        count = 0

        def start(self, prior, rng=None):
            return self

        def choose(self, arms):
            self.count += 1
            return self.count // 7 % len(arms)

    for policy, message in [
        (Unseeded(), "one seed"),
        (Shared(""), "one seed"),
        (BrokenBatch(), "indices"),
        (Plain, "instance"),
    ]:
        with pytest.raises(bm.testing.ConformanceError, match=message):
            bm.testing.check_policy(policy)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda logs: None, "None"),
        (lambda logs: bm.Prior([0], [[1]], 1), "prior of 1 features"),
        (lambda logs: bm.Prior(np.random.default_rng().random(logs.dim), np.eye(logs.dim), 1), "two fits"),
        (lambda logs: bm.Prior(np.zeros(logs.dim), np.linalg.inv(logs.features.T @ logs.features), 1), "all-zero"),
        (lambda logs: logs.reward.sort(), "read-only"),
    ],
)
def test_check_learner_catches(fit, message):
    with pytest.raises(bm.testing.ConformanceError, match=message):
        bm.testing.check_learner(SimpleNamespace(fit=fit))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("Episode.step", lambda self, choices: (choices * 1.0, -1.0 - choices), "negative"),
        ("Episode.step", lambda self, choices: (0.0, 0.0), "rewards must have shape"),
        ("Episode.step", lambda self, choices: np.random.default_rng().random((2, len(choices))), "one seed"),
        ("Episode.offered_items", [1, 2], "an id for each arm"),
        ("Episode.counters", {"cost": "high"}, "the counter 'cost'"),
        ("Episode.shared_offers", True, "shared_offers"),
        ("World.true_prior", "unknown", "true_prior"),
    ],
)
def test_check_environment_catches(root, monkeypatch, name, change, message):
    owner, attribute = name.split(".")
    environment = load_class("environments/clusters.py:Clusters", root)(rounds=3)
    monkeypatch.setattr(load_class(f"environments/clusters.py:{owner}", root), attribute, change, raising=False)
    with pytest.raises(bm.testing.ConformanceError, match=message):
        bm.testing.check_environment(environment)


def test_the_worked_examples_conform_and_learn(root, cli):
    files = [
        "examples/softmax_policy.py:Softmax",
        "examples/ridge_pca_learner.py:RidgePCA",
        "environments/clusters.py:Clusters",
    ]
    for check, file in zip(("policy", "learner", "environment"), files, strict=True):
        getattr(bm.testing, f"check_{check}")(load_class(file, root)())
    policy, learner, environment = (root / file for file in files)
    options = "--methods", "random", "--repeats", 1, "--new-tasks", 20, "--out", "out"
    assert cli("compare", "--env", environment, "--policy", policy, "--learner", learner, *options)[0] == 0
    regret = pd.read_csv("out/summary.csv").set_index("method")["regret"]
    assert regret["Softmax"] < 0.5 * regret["random"]


@dataclass
class Spy:
    calls: ClassVar[list] = []

    def fit(self, logs):
        return self.refit(logs, None)

    def refit(self, logs, previous):
        self.calls.append((logs.n_tasks, logs.n_rows, previous is not None))
        return bm.Prior(np.zeros(logs.dim), np.eye(logs.dim), 1)


@pytest.mark.parametrize(
    ("protocol", "calls"),
    [
        ("transfer", [(30, 300, False)]),
        ("concurrent", [(20, 20 * t, t > 2) for t in (2, 3, 4, 5, 7)]),
        ("lifelong", [(T, 8 * T, T > 10) for T in (10, 13, 17)]),
    ],
)
def test_what_a_learner_is_shown_and_when(tiny, regrets, protocol, calls):
    Spy.calls.clear()
    spy = Spy()
    policies = [bm.Greedy(), bm.LinUCB()] if protocol == "transfer" else [bm.Greedy()]
    regrets(replace(tiny, new_tasks=20), [bm.Method(repr(p), spy, p) for p in policies], protocol=protocol, repeats=1)
    assert Spy.calls == calls


def test_restarting_agents_replays_their_rows(tiny, regrets):
    # The spy's prior is the same at every refit and changes no choice of Greedy's, so neither may a restart.
    methods = [bm.Method("refits", Spy(), bm.Greedy())], [bm.Method("refits", None, bm.Greedy())]
    with_refits, without = (regrets(tiny, own, protocol="concurrent", repeats=2)["refits"] for own in methods)
    assert with_refits == pytest.approx(without)


def test_a_world_may_have_no_past(tiny):
    class Present:
        rounds = 5

        def sample(self, rng):
            return SimpleNamespace(episode=tiny.sample(rng).episode)

    assert bm.testing.check_environment(Present()) is None
    results = bm.compare(Present(), ["hier-ts", "no-transfer"], protocol="concurrent", repeats=1)
    assert any(note.startswith("hier-ts: with no true prior and no past logs") for note in results.notes)
    with pytest.raises(bm.StudyError, match=r"pooled failed.*needs past logs"):
        bm.compare(Present(), ["pooled"], repeats=1)


def test_check_policy_catches_a_changed_object_a_batch_that_differs_and_groups_that_share():
    class Adding:
        def start(self, weights, rng=None):
            return SimpleNamespace(choose=lambda arms: 0, update=lambda x, reward: np.add(weights, x, out=weights))

    class Stale(Plain):
        def start_batch(self, prior, n_tasks, rng=None):
            return bm.LinUCB(alpha=5).start_batch(prior, n_tasks, rng=rng)

    class Cheating:
        def start_population(self, prior, setting, rng=None):
            population = bm.baselines.HierTS().start_population(prior, replace(setting, protocol="concurrent"), rng=rng)
            population.independent_groups = [range(setting.n_tasks)]
            return population

    for policy, prior, fault in [
        (Adding(), np.zeros(6), "changed the object"),
        (Stale(), None, "start_batch"),
        (Cheating(), None, "independent_groups"),
    ]:
        with pytest.raises(bm.testing.ConformanceError, match=fault):
            bm.testing.check_policy(policy, prior=prior)


@pytest.mark.parametrize(
    ("extra", "fault"),
    [
        ({"first_prior": lambda dim: bm.Prior([0], [[1]], 1)}, "first_prior returned a prior of 1 features"),
        ({"first_prior": np.zeros}, "first_prior returns a ndarray"),
        ({"refit": lambda logs, previous: replace(previous, factor=previous.factor / 100)}, "quite another prior"),
    ],
)
def test_check_learner_catches_a_shortcut_that_is_unlike_fit(extra, fault):
    with pytest.raises(bm.testing.ConformanceError, match=fault):
        bm.testing.check_learner(SimpleNamespace(fit=bm.NoTransfer().fit, **extra))
