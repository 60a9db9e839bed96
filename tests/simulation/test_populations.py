from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.environments.streams import Streams
from banditmeta.studies.plugins import load_class


class Pooling:
    """One ridge fit for all tasks."""

    events: ClassVar[list] = []

    def start_population(self, prior, setting, rng=None):
        self.events.append(("start", setting.logs is not None))
        self.gram, self.sums = np.eye(setting.dim), np.zeros(setting.dim)
        return self

    def choose(self, tasks, arms, available):
        self.events.append(("choose", tasks.tolist()))
        scores = arms @ np.linalg.solve(self.gram, self.sums)
        return np.where(True if available is None else available, scores, -np.inf).argmax(axis=1)

    def update(self, tasks, features, rewards):
        self.gram += features.T @ features
        self.sums += rewards @ features

    def finish(self, tasks):
        self.events.append(("finish", tasks.tolist()))


class InAClosure:
    def start_population(self, prior, setting, rng=None):
        inner = Pooling().start_population(prior, setting)
        return SimpleNamespace(choose=lambda *a: inner.choose(*a), update=lambda *a: inner.update(*a))


class Alone:
    """The same fit for each task by itself, as a plain agent."""

    def start(self, prior, rng=None):
        inner, task = Pooling().start_population(prior, SimpleNamespace(dim=prior.dim, logs=None)), np.zeros(1)
        return SimpleNamespace(
            choose=lambda arms: inner.choose(task, arms[None], None)[0],
            update=lambda x, reward: inner.update(task, x[None], np.array([reward])),
        )


@pytest.fixture(params=["gaussian", "replay", "all arms", "without subsets"])
def environment(request, tiny, root):
    if request.param == "without subsets":
        return load_class("environments/clusters.py:Clusters", root)(dim=4, new_tasks=5, rounds=4)
    if request.param == "gaussian":
        return replace(tiny, new_tasks=5, rounds=4)
    return bm.Table(tiny.sample(0).logs, arms=3 if request.param == "replay" else "all", rounds=4, new_tasks=5)


@pytest.mark.parametrize(
    ("protocol", "groups"), [("concurrent", [[0, 1, 2, 3, 4]]), ("lifelong", [[0], [1], [2], [3], [4]])]
)
def test_a_population_starts_once_and_meets_the_tasks_in_order(environment, protocol, groups):
    Pooling.events.clear()
    results = bm.compare(environment, [bm.Method("mine", bm.Pooled(), Pooling())], protocol=protocol, repeats=1)
    played = [event for group in groups for event in [("choose", group)] * 4 + [("finish", group)]]
    assert Pooling.events == [("start", False), *played]
    assert "mine: the default prior stood in for the learner in all 5 tasks" in results.notes[-1]


@pytest.mark.parametrize("policy", [Pooling(), InAClosure()])
def test_under_transfer_a_population_gains_nothing_from_other_new_tasks(environment, policy):
    methods = [bm.Method("shares", None, policy), bm.Method("alone", None, Alone())]
    regret = bm.compare(environment, methods, repeats=1).tasks().pivot_table("regret", "task", "method")
    assert regret["shares"].tolist() == pytest.approx(regret["alone"].tolist())


def test_a_lifelong_run_draws_no_whole_episode_for_each_task(tiny, monkeypatch):
    drawn, draw = [], Streams.draw
    monkeypatch.setattr(Streams, "draw", lambda self, *a: drawn.append(len(self.tasks) * a[1]) or draw(self, *a))
    bm.compare(replace(tiny, new_tasks=50), [bm.Method("mine", None, Pooling())], protocol="lifelong", repeats=1)
    assert sum(drawn) <= 50 * 2 * tiny.rounds * (1 + tiny.arms * tiny.dim)  # A look at the episode tells the sizes.


@dataclass
class Counting:
    seen: ClassVar[list] = []

    def fit(self, logs):
        self.seen.append((logs.n_tasks, int(logs.counts[0])))
        return bm.Prior(np.zeros(logs.dim), np.eye(logs.dim), 1)


@pytest.mark.parametrize(
    ("protocol", "seen"), [("lifelong", [(T, 8) for T in range(2, 12)]), ("concurrent", [(12, n) for n in range(1, 8)])]
)
def test_the_schedule_can_be_set(tiny, protocol, seen):
    Counting.seen.clear()
    method = bm.Method("eager", Counting(), bm.LinUCB(), growth=1, fewest_tasks=2)
    bm.compare(tiny, [method], protocol=protocol, repeats=1)
    assert Counting.seen == seen


def test_the_results_tell_how_long_stand_ins_played(tiny):
    results = bm.compare(replace(tiny, new_tasks=10), ["hedged", "pooled", "random"], protocol="lifelong", repeats=2)
    assert results.notes[1:] == [
        "hedged, pooled: while the learner had too little to go on, play used the default prior in 2 and "
        "NoTransfer in 8 of 10 tasks; "
        "it was never called, for lack of rows or of 10 tasks (fewest_tasks)"
    ]


def test_the_command_line_and_study_files_take_populations(cli, root, tmp_path):
    policy = f"{root}/examples/shared_mean.py:SharedMean"
    options = "--dim 5 --new-tasks 12 --rounds 6 --set mean_norm=3 --repeats 1 --protocol lifelong --methods random"
    assert cli("compare", *options.split(), "--policy", policy, "--out", "out")[0] == 0
    chance, shared = pd.read_csv("out/summary.csv")["regret"]
    assert shared < 0.3 * chance
    (tmp_path / "s.toml").write_text(f"methods = [{{policy = '{policy}'}}, {{name = 'hedged', growth = 2}}]")
    first, second = bm.Study.load("s.toml").methods
    assert second.growth == 2
    assert bm.testing.check_policy(first.policy) is None


def test_check_policy_takes_populations_and_a_prior():
    class Negative(Pooling):
        def choose(self, tasks, arms, available):
            return -np.ones_like(tasks)

    class NeedsFullRank:
        def start(self, prior, rng=None):
            np.linalg.cholesky(prior.covariance)
            return bm.LinUCB().start(prior, rng=rng)

    with pytest.raises(bm.testing.ConformanceError, match=r"Negative.*indices"):
        bm.testing.check_policy(Negative())
    with pytest.raises(bm.testing.ConformanceError, match="singular"):
        bm.testing.check_policy(NeedsFullRank())
    bm.testing.check_policy(NeedsFullRank(), prior=bm.Prior([0, 0], np.eye(2), 1))
