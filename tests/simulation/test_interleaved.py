"""Tasks that arrive mixed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.studies.plugins import load_class

WORLD = bm.Gaussian(dim=4, rank=1, new_tasks=12, rounds=15, acting=3)
STEPS, ENDED, FITS = [], [], []


class Spy:
    """A population that plays the last arm on offer."""

    def start_population(self, prior, setting, rng=None):
        STEPS.clear()
        ENDED.clear()
        return self

    def choose(self, tasks, arms, available):
        assert not set(tasks) & set(ENDED)
        STEPS.append(tasks.tolist())
        return np.full(len(tasks), arms.shape[1] - 1) if available is None else available.cumsum(axis=1).argmax(axis=1)

    def update(self, tasks, features, rewards):
        pass

    def finish(self, tasks):
        ENDED.extend(tasks)


class Counting:
    """A learner whose prior's mean tells how many rows it saw."""

    fewest_tasks = 1

    def fit(self, logs):
        FITS.append(logs.n_rows)
        return bm.Prior(np.full(logs.dim, logs.n_rows / 100), np.eye(logs.dim), 1)


def play(world, method, protocol="interleaved", **options):
    return bm.compare(world, [method], protocol=protocol, repeats=1, progress=False, **options)


def test_a_few_tasks_act_in_each_step_and_meet_the_draws_of_any_other_protocol():
    in_step = play(WORLD, bm.Method("spy", None, Spy()), "concurrent")
    mixed = play(WORLD, bm.Method("spy", None, Spy()))
    assert all(len(set(step)) == len(step) == 3 for step in STEPS[:50])
    assert len({frozenset(step) for step in STEPS}) > 30
    assert np.bincount(np.concatenate(STEPS)).tolist() == [15] * 12
    assert sorted(ENDED) == list(range(12))
    pd.testing.assert_frame_equal(mixed.tasks(), in_step.tasks())
    pd.testing.assert_frame_equal(mixed.curves(), in_step.curves())


@pytest.mark.parametrize("arms", [3, "all"])
def test_a_replay_with_times_has_the_true_order(arms, rng):
    user = np.repeat(np.arange(30), rng.integers(8, 14, 30))
    frame = pd.DataFrame({"user": user, "x": rng.random(len(user)), "y": rng.random(len(user))})
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(len(user)), "h")
    world = bm.Table(bm.TaskLogs.from_frame(frame, task="user", reward="y", time="when"), arms=arms, rounds=5)
    in_step = play(world, bm.Method("spy", None, Spy()), "concurrent").tasks()
    tasks = play(world, bm.Method("spy", None, Spy())).tasks()
    wanted = frame[frame["user"].isin(tasks["task_id"])].sort_values("when").groupby("user").head(5)["user"]
    assert tasks["task_id"].to_numpy()[np.concatenate(STEPS)].tolist() == wanted.tolist()
    assert arms == "all" or tasks.equals(in_step)


def test_after_a_refit_an_agent_is_the_new_prior_given_its_own_rows():
    def error(record):
        agent = bm.BayesGreedy().start(bm.Prior(np.full(4, FITS[-1] / 100), np.eye(4), 1))
        agent.update(record.features, record.rewards)
        return np.abs(agent.weights - record.estimate).max()

    FITS.clear()
    results = play(WORLD, bm.Method("mine", Counting(), bm.BayesGreedy(), growth=2), measures=[error])
    assert FITS[-4:] == [21, 42, 81, 162]
    assert results.tasks()["error"].max() < 1e-9


@pytest.mark.parametrize("learner", [None, bm.EmpiricalBayes()])
def test_a_released_policy_and_environment_run_unchanged(learner, root, regrets):
    folder = root / "tests/formats/v1"
    world = load_class("environments/clusters.py:Clusters", folder)(dim=5, new_tasks=12)
    mine = bm.Method("mine", learner, load_class("examples/softmax_policy.py:Softmax", folder)())
    found = regrets(world, ["random", mine], protocol="interleaved", repeats=1)
    assert found["mine"] < 0.7 * found["random"]


def test_sharing_pays(regrets):
    world = replace(WORLD, dim=8, rank=0, mean_std=1, tail_std=0.1)
    found = regrets(world, ["no-transfer", "auto", "hier-ts"], protocol="interleaved", repeats=1)
    assert found.drop("no-transfer").max() < 0.6 * found["no-transfer"]
