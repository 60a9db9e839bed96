"""Numbers that a part reports of itself."""

import runpy
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.simulation.protocols import PROTOCOLS

WORLD = bm.Gaussian(dim=3, rank=1, arms=3, past_tasks=12, past_rounds=6, new_tasks=12, rounds=5, acting=3)


@dataclass
class Agent:
    name: str = "messages"

    def start(self, prior, rng=None):
        agent = Agent(self.name)
        agent.counters = Counter()
        return agent

    def choose(self, arms):
        self.counters[self.name] += 2
        return 0

    def update(self, features, reward):
        self.counters["updates"] += 1


class Population:
    def start_population(self, prior, setting, rng=None):
        self.counters = {"messages": 0, "updates": np.zeros(setting.n_tasks)}
        return self

    def choose(self, tasks, arms, available):
        self.counters["messages"] += 2 * len(tasks)
        return 0 * tasks

    def update(self, tasks, features, rewards):
        self.counters["updates"][tasks] += 1


class Costly:
    """Arm k costs k + 1."""

    rounds = WORLD.rounds

    def sample(self, rng):
        world = WORLD.sample(rng)
        return SimpleNamespace(logs=world.logs, episode=lambda rng: CostlyEpisode(world.episode(rng)))


class CostlyEpisode:
    shared_offers = True

    def __init__(self, inner):
        self.inner, self.counters = inner, {"cost": np.zeros(inner.n_tasks)}

    def offer(self):
        return self.inner.offer()

    def step(self, choices):
        self.counters["cost"] += choices + 1
        return self.inner.step(choices)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_counter_is_a_measure_of_each_task(protocol):
    """Agents start again at each refit, and what they learn again does not count again."""
    methods = [bm.Method("agent", bm.Pooled(), Agent(), fewest_tasks=2), bm.Method("shared", None, Population())]
    results = bm.compare(WORLD, ["random", *methods], protocol=protocol, repeats=2)
    tasks = results.tasks().set_index("method")[["messages", "updates"]]
    assert tasks.loc["random"].isna().all(axis=None)
    assert (tasks.drop("random") == [10, 5]).all(axis=None)
    assert results.curves().query("method != 'random'").eval("messages == 2 * round").all()
    assert results.differences(baseline="agent", measure="messages")["difference"].iloc[-1] == 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_episode_counts_for_each_method_alone(protocol):
    def total(record):
        return record.regrets.sum() + record.counters["cost"]

    methods = ["random", bm.Method("shared", None, Population())]
    results = bm.compare(
        Costly(), methods, protocol=protocol, repeats=1, traces=True, measures=["simple-regret", total]
    )
    tasks = results.tasks().set_index(["method", "task"]).sort_index()
    assert tasks["cost"].tolist() == (results.plays().groupby(["method", "task"])["choice"].sum() + 5).tolist()
    assert tasks["total"].tolist() == pytest.approx(tasks["regret"] + tasks["cost"])


def test_late_feedback_counts_after_a_task_has_ended():
    results = bm.compare(WORLD, [bm.Method("shared", None, Population())], protocol="lifelong", delay=2, repeats=1)
    assert results.tasks()["updates"].tolist() == [5] * 11 + [3]


@pytest.mark.figures
def test_counters_are_stored_swept_and_reported(tmp_path):
    study = bm.Study(WORLD, ["random", bm.Method("agent", None, Agent())], repeats=2, sweep={"rounds": [2, 4]})
    summary = bm.run(study, out=tmp_path).summary()
    pd.testing.assert_frame_equal(bm.load_results(tmp_path).summary(), summary)
    assert pd.read_csv(tmp_path / "summary.csv")["messages"].dropna().tolist() == [4, 8]
    assert (tmp_path / "sweep-1-measure-1.png").exists()


def test_a_bad_counter_is_named():
    with pytest.raises(bm.StudyError, match="column 'regret' already"):
        bm.compare(WORLD, [bm.Method("agent", None, Agent("regret"))], repeats=1)
    for name, fault in ("regret", "already"), (7, "would be ignored"):
        with pytest.raises(bm.testing.ConformanceError, match=fault):
            bm.testing.check_policy(Agent(name))


def test_the_federated_example_trades_messages_for_regret(root):
    example = runpy.run_path(str(root / "examples/federated.py"))
    bm.testing.check_policy(example["Federated"]())
    summary = bm.run(example["study_of"]([1, 10, 100], repeats=2)).summary()
    assert summary["messages"].tolist() == [200, 20, 2]
    assert summary["regret"].is_monotonic_increasing
