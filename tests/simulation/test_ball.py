"""Any unit vector as the action."""

from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm

WORLD = bm.Gaussian(dim=6, rank=2, arm_law="ball", past_tasks=40, past_rounds=40, new_tasks=12, rounds=60)


class FirstArm:
    def start(self, prior, rng=None):
        return self

    def choose(self, arms):
        return 0

    def update(self, features, reward):
        pass


class FirstAxis(FirstArm):
    plays_ball = True
    plays_arms = False
    length = 1

    def choose(self, ball):
        return self.length * np.eye(ball.dim)[0]


class Subclass(bm.LinUCB):
    def start(self, prior, rng=None):
        return FirstArm()


@pytest.mark.parametrize("policy", [bm.LinUCB(alpha=2), bm.LinUCB()], ids=repr)
def test_the_optimistic_action_is_as_good_as_the_best_of_a_dense_grid(policy, rng):
    grid = rng.standard_normal((40_000, 3))
    grid /= np.linalg.norm(grid, axis=1, keepdims=True)
    for rows in (0, 0, 1, 3, 10, 50):
        agent = policy.start(bm.Prior(rng.normal(0, 0.3, 3), rng.standard_normal((3, 3)), 1), rng=rng)
        agent.update(rng.standard_normal((rows, 3)), rng.standard_normal(rows))
        action = agent.choose(bm.Ball(3))
        assert np.linalg.norm(action) == pytest.approx(1)
        assert agent.scores([action]).item() >= 0.98 * agent.scores(grid).max()


@pytest.mark.parametrize("policy", [bm.LinTS(), bm.LinUCB(alpha="auto")], ids=repr)
def test_thompson_sampling_and_the_automatic_bonus_play_the_direction_of_a_draw(policy, rng):
    prior = bm.Prior([1, 0], [[0], [2]], 1)
    actions = policy.start_batch(prior, 4000, rng=rng).choose(bm.Ball(2))
    assert np.std(actions[:, 1] / actions[:, 0]) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("policy", "share"), [(bm.Uniform(), 0), (bm.EpsilonGreedy(0.3), 0.7), (bm.Greedy(), 1)])
def test_the_other_rules_are_greedy_or_uniform(policy, share, rng):
    actions = policy.start_batch(bm.Prior([3, 4], np.eye(2), 1), 4000, rng=rng).choose(bm.Ball(2))
    assert actions.mean(axis=0) == pytest.approx(share * np.array([0.6, 0.8]), abs=0.04)


@pytest.mark.parametrize("protocol", ["transfer", "concurrent", "lifelong", "interleaved"])
def test_methods_learn_under_every_protocol(protocol, regrets):
    found = regrets(WORLD, ["random", "hedged", "oracle"], protocol=protocol, repeats=1)
    assert found.drop("random").max() < 0.6 * found["random"]


def test_regret_is_the_length_of_w_less_the_reward_and_traces_keep_the_vectors(tmp_path):
    measures = {"wanted": lambda record: 60 * (np.linalg.norm(record.weights) - record.weights[0])}
    bm.compare(WORLD, [bm.Method("axis", None, FirstAxis())], repeats=1, measures=measures, traces=True, out=tmp_path)
    results = bm.load_results(tmp_path)
    assert results.tasks()["regret"].tolist() == pytest.approx(results.tasks()["wanted"].tolist())
    assert np.array_equal(np.stack(results.plays()["choice"]), np.eye(6)[[0] * 720])


@pytest.mark.parametrize("method", [bm.Method("mine", None, FirstArm()), bm.Method("mine", None, Subclass()), "oful"])
def test_what_cannot_play_it_is_refused_by_name(method):
    with pytest.raises(ValueError, match=r"(mine|oful) cannot play here: it chooses among listed arms"):
        bm.compare(WORLD, [method])


def test_other_faults_are_named():
    too_long = FirstAxis()
    too_long.length = 2
    with pytest.raises(bm.StudyError, match=r"FirstAxis.*length 2, which is outside the Ball"):
        bm.compare(WORLD, [bm.Method("mine", None, too_long)], repeats=1)
    with pytest.raises(ValueError, match="pege cannot play here: it plays only on a Ball"):
        bm.compare(bm.Gaussian(), ["pege"])
    with pytest.raises(ValueError, match="the Ball has 3 features, and the prior 2"):
        bm.LinTS().start(bm.Prior([0, 0], np.eye(2), 1)).choose(bm.Ball(3))
    with pytest.raises(ValueError, match="leave out level"):
        replace(WORLD, level=0)


@pytest.mark.parametrize("logging_policy", ["uniform", "lints"])
def test_the_checks_for_plugins_know_the_ball(logging_policy):
    world = replace(WORLD, logging_policy=logging_policy)
    assert bm.testing.check_environment(world) is bm.testing.check_policy(FirstAxis()) is None
    assert np.linalg.norm(world.sample(0).logs.features, axis=1) == pytest.approx(1)
