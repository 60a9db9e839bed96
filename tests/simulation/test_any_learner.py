"""A learner that returns something other than a prior."""

import runpy
from dataclasses import dataclass, replace

import numpy as np
import pytest

import banditmeta as bm


@dataclass
class Direction:
    weights: np.ndarray


class Averaging:
    def fit(self, logs) -> Direction:
        return Direction(logs.reward @ logs.features / logs.n_rows)


class Unannotated:
    def fit(self, logs):
        return Averaging().fit(logs)


class Following:
    def start(self, direction: Direction, rng=None):
        return Follower(direction.weights)


@dataclass
class Follower:
    weights: np.ndarray

    def choose(self, arms):
        return int(np.argmax(arms @ self.weights))

    def update(self, features, reward):
        pass


MINE = bm.Method("mine", Averaging(), Following())


@pytest.mark.parametrize("protocol", ["transfer", "concurrent", "lifelong", "interleaved"])
def test_it_plays_every_protocol(tiny, regrets, protocol):
    regret = regrets(replace(tiny, mean_norm=3, new_tasks=60), [MINE, "random"], protocol=protocol, repeats=1)
    assert regret["mine"] < 0.5 * regret["random"]


def test_workers_and_resuming_serve_it(tiny, tmp_path):
    alone = bm.compare(tiny, [MINE], repeats=2).tasks()
    assert bm.compare(tiny, [MINE], repeats=2, jobs=2, out=tmp_path).tasks().equals(alone)
    assert bm.compare(tiny, [MINE], repeats=2, out=tmp_path).reused == 2


def test_the_checks_serve_it(make_logs):
    class Fickle:
        def fit(self, logs):
            return Direction(np.random.default_rng().random(logs.dim))

    bm.testing.check_learner(Averaging())
    bm.testing.check_policy(Following(), prior=Averaging().fit(make_logs([9] * 9, 6)))
    with pytest.raises(bm.testing.ConformanceError):
        bm.testing.check_learner(Fickle())


@pytest.mark.parametrize(
    ("learner", "policy"), [(Averaging(), bm.LinUCB()), (Unannotated(), bm.LinUCB()), (bm.Pooled(), Following())]
)
def test_a_pair_that_does_not_fit_is_refused_with_both_names(tiny, learner, policy):
    with pytest.raises(ValueError, match=f"{type(learner).__name__}.*{type(policy).__name__}") as caught:
        bm.compare(tiny, ["random", bm.Method("mine", learner, policy)], repeats=1)
    assert not isinstance(caught.value, bm.StudyError)


def test_the_network_of_the_example_learns_to_choose_in_context(root, regrets):
    pytest.importorskip("torch", reason="PyTorch is no dependency")
    example = runpy.run_path(str(root / "examples/in_context.py"))
    method = bm.Method("in-context", example["Pretrain"](steps=100, rows=8), example["InContext"]())
    world = bm.Gaussian(dim=3, rank=1, past_tasks=300, past_rounds=8, new_tasks=30, rounds=8)
    regret = regrets(world, [method, "random"], repeats=1)
    assert regret["in-context"] < 0.6 * regret["random"]
