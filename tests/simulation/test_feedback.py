"""Rewards that come late, or in batches."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.simulation.methods import PUBLISHED

WORLD = bm.Gaussian(dim=3, rank=1, arms=3, past_tasks=12, past_rounds=6, new_tasks=12, rounds=11, acting=3)
PROTOCOLS = ["transfer", "concurrent", "lifelong", "interleaved"]
HELD = []


class SpyAgent:
    """Plays the first arm. Notes how many rewards it holds in each round, and that they are its own, in order."""

    def __init__(self):
        self.played, self.held = [], 0

    def start(self, prior, rng=None):
        return SpyAgent()

    def choose(self, arms):
        HELD.append((len(self.played), self.held))
        self.played.append(arms[0].copy())
        return 0

    def update(self, features, reward):
        assert np.array_equal(features, self.played[self.held])
        self.held += 1


class SpyPopulation:
    def start_population(self, prior, setting, rng=None):
        self.agents = defaultdict(SpyAgent)
        return self

    def choose(self, tasks, arms, available):
        return [self.agents[task].choose(own) for task, own in zip(tasks, arms, strict=True)]

    def update(self, tasks, features, rewards):
        for task, *row in zip(tasks, features, rewards, strict=True):
            self.agents[task].update(*row)


def play(methods, world=WORLD, **options):
    return bm.compare(world, methods, repeats=1, progress=False, **options)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("spy", [SpyAgent, SpyPopulation])
@pytest.mark.parametrize(("delay", "batch"), [(0, 1), (3, 1), (0, 4), (2, 3), (20, 1)])
def test_a_policy_holds_every_reward_that_is_due_and_no_other(protocol, spy, delay, batch):
    HELD.clear()
    play([bm.Method("spy", None, spy())], protocol=protocol, delay=delay, batch=batch)
    assert len(HELD) == 12 * 11
    assert all(held == max(played // batch * batch - delay, 0) for played, held in HELD)


@pytest.mark.parametrize("protocol", ["concurrent", "lifelong"])
def test_a_learner_that_refits_sees_no_young_reward_either(protocol):
    chosen, fits = [], []

    class Counting:
        def start(self, prior, rng=None):
            return self

        def choose(self, arms):
            chosen.append(0)
            return 0

        def update(self, features, reward):
            pass

    class Learner:
        def fit(self, logs):
            fits.append((len(chosen), logs.n_rows))
            return bm.Prior(np.zeros(3), np.eye(3), 1)

    play([bm.Method("spy", Learner(), Counting(), fewest_tasks=1)], protocol=protocol, delay=3)
    in_a_step = 12 if protocol == "concurrent" else 1
    assert len(fits) > 3
    assert all(rows <= choices - 3 * in_a_step for choices, rows in fits)


def test_a_delayed_built_in_policy_is_a_plain_loop():
    method = bm.Method("mine", prior := bm.Prior(np.arange(3) / 9, np.eye(3), 0.5), bm.LinUCB())
    regret = play([method], delay=2).tasks()["regret"][0]
    env, agent, rows = bm.to_gymnasium(WORLD), bm.LinUCB().start(prior), []
    arms, _ = env.reset()
    for now in range(WORLD.rounds):
        if now > 2:
            agent.update(*rows[now - 3])
        features = arms[choice := agent.choose(arms)]
        arms, reward, _, _, info = env.step(choice)
        rows.append((features, reward))
        regret -= info["regret"]
    assert regret == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_rewards_delay_is_drawn_and_all_methods_meet_the_same(protocol):
    @dataclass
    class Timing:
        name: str
        played: tuple = ()

        def start(self, prior, rng=None):
            return replace(self)

        def choose(self, arms):
            self.played += (arms[0].tobytes(),)
            return 0

        def update(self, features, reward):
            lags[self.name].append((features[0], len(self.played) - 1 - self.played.index(features.tobytes())))

    lags = defaultdict(list)
    methods = [bm.Method(name, None, Timing(name)) for name in "ab"]
    play(methods, replace(WORLD, rounds=100), protocol=protocol, delay=[0, 2, 2, 5])
    assert lags["a"] == lags["b"]
    shares = np.bincount([lag for _, lag in lags["a"]]) / len(lags["a"])
    assert shares == pytest.approx([0.25, 0, 0.5, 0, 0, 0.25], abs=0.04)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_batched_policy_under_random_delays_is_its_plain_agents(protocol):
    plain = SimpleNamespace(start=bm.LinUCB().start)
    batched, looped = (
        play([bm.Method("mine", bm.NoTransfer(), policy)], protocol=protocol, delay=[0, 1, 4], batch=2).tasks()
        for policy in (bm.LinUCB(), plain)
    )
    assert batched["regret"].tolist() == pytest.approx(looped["regret"])


def test_random_delays_on_the_command_line_and_in_a_sweep(cli):
    options = "--dim 3 --rank 1 --new-tasks 9 --rounds 8 --repeats 1 --methods no-transfer --out r"
    assert cli("compare", *options.split(), "--delay", "0, 2,5")[0] == 0
    assert "delay: drawn from [0, 2, 5]" in Path("r/report.html").read_text("utf-8")
    Path("s.toml").write_text(
        'methods = ["no-transfer"]\nrepeats = 1\nsweep = {delay = [2, [2], [0, 2, 5]]}\n'
        "environment = {dim = 3, rank = 1, new_tasks = 9, rounds = 8}"
    )
    fixed, listed, drawn = bm.run("s.toml", out="s").summary()["regret"]
    assert fixed == listed != drawn == bm.run("r").summary()["regret"].item()
    assert "delay must be a whole number" in cli("compare", "--delay", "0,x")[2]


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.parametrize("delay", [2, [0, 3]])
def test_a_published_algorithm_takes_a_delay_or_says_why_not(name, delay):
    played, lists = [], {"slots": 2, "feedback": "choice"} if name == "colstim" else {}
    for law in ("normal", "ball"):
        for protocol in PROTOCOLS:
            try:
                results = play([name], replace(WORLD, arm_law=law), protocol=protocol, delay=delay, batch=2, **lists)
            except ValueError as error:
                played.append(error)
            else:
                assert np.isfinite(results.summary()["regret"]).all()
                return
    assert not any(isinstance(error, bm.StudyError) for error in played)
    assert any("delay" in str(error) for error in played)


@pytest.mark.parametrize("options", [{"delay": -1}, {"batch": 0}, {"delay": 1.5}, {"delay": []}, {"delay": [1, -1]}])
def test_bad_values_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        play(["random"], **options)


def test_a_delay_is_swept_and_costs_regret():
    study = bm.Study(replace(WORLD, new_tasks=100), ["no-transfer"], repeats=1, sweep={"delay": [0, 3, 10]})
    regret = bm.run(study).summary()["regret"]
    assert regret.is_monotonic_increasing
    assert regret[0] == play(["no-transfer"], study.environment).summary()["regret"][0]


def test_a_policy_that_cannot_wait_is_refused_with_its_reason():
    policy = SpyAgent()
    policy.refuses = {"delay": "it needs each reward at once"}
    with pytest.raises(ValueError, match="it needs each reward at once"):
        play([bm.Method("hasty", None, policy)], delay=1)
    assert play([bm.Method("hasty", None, policy)], batch=2).outcomes
    policy.refuses = ["batch"]
    with pytest.raises(ValueError, match="refuses 'batch'"):
        play([bm.Method("hasty", None, policy)], batch=2)
