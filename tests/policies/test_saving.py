import copy
import json
import os
import subprocess
import sys

import joblib
import numpy as np
import pytest

import banditmeta as bm

POLICIES = [
    bm.Greedy(),
    bm.BayesGreedy(),
    bm.LinUCB(alpha=2),
    bm.LinTS(),
    bm.EpsilonGreedy(0.3),
    bm.Hedged(),
    bm.Uniform(),
]

PLAY = """
import numpy as np
def play(agent, rounds):
    choices = []
    for t in rounds:
        rng = np.random.default_rng(t)
        arms = rng.integers(-1, 2, (6, 7)).astype(float)
        choices.append(agent.choose(arms))
        agent.update(arms[choices[-1]], arms[choices[-1], 0] + rng.standard_normal())
    return choices
"""


def test_a_saved_agent_goes_on_in_a_new_process(tmp_path, rng):
    exec(PLAY, scope := {})
    wanted, paths = [], []
    for columns in (0, 2, 9):
        prior = bm.Prior(np.zeros(7), rng.standard_normal((7, columns)), 1)
        for policy in POLICIES:
            wanted.append(scope["play"](policy.start(prior, rng=1), range(100))[50:])
            scope["play"](agent := policy.start(prior, rng=1), range(50))
            paths.append(tmp_path / f"{len(paths)}.json")
            agent.save(paths[-1])
    code = PLAY + "import sys, banditmeta as bm\nprint([play(bm.load_agent(p), range(50, 100)) for p in sys.argv[1:]])"
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, *paths])) == wanted


def test_any_numpy_generator_is_saved(tmp_path):
    agent = bm.LinTS().start(bm.Prior([0], [[1]], 1), rng=np.random.Generator(np.random.MT19937(0)))
    agent.save(tmp_path / "a.json")
    assert bm.load_agent(tmp_path / "a.json").scores([[1]]) == agent.scores([[1]])


@pytest.mark.parametrize(
    "learner",
    [
        bm.EmpiricalBayes(),
        bm.Pooled(),
        bm.TraceNorm(),
        bm.Moments(),
        bm.NoTransfer(),
        bm.EigenWeighting(3),
        bm.AlternatingLeastSquares(2),
    ],
    ids=repr,
)
def test_a_prior_comes_back_exactly(learner, make_logs, tmp_path):
    prior = learner.fit(make_logs([10] * 30, 4))
    prior.save(tmp_path / "p.json")
    loaded = bm.Prior.load(tmp_path / "p.json")
    for name in ("mean", "factor", "noise", "rank", "feature_scale"):
        assert np.array_equal(getattr(loaded, name), getattr(prior, name))
    assert loaded.diagnostics.keys() == prior.diagnostics.keys()


@pytest.mark.parametrize("load", [bm.Prior.load, bm.load_agent])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("}\n", "", "damaged"),
        ('"version": ', '"version": 9', "newer banditmeta"),
        ('"noise"', '"nose"', "'noise' is missing"),
        ('"mean": [0.0]', '"mean": [NaN]', "damaged.*mean"),
        ('"gaussian"', '"poisson"', "likelihood"),
        ('"banditmeta-', '"other-', "holds a other-"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(load, old, new, message, tmp_path):
    prior, path = bm.Prior([0], [[1]], 1), tmp_path / "saved.json"
    (bm.LinUCB().start(prior) if load is bm.load_agent else prior).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"saved.json.*{message}"):
        load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    bm.Prior([1], [[1]], 1).save(path := tmp_path / "p.json")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"p\.json"):
        bm.Prior([2], [[1]], 1).save(path)
    assert bm.Prior.load(path).mean == [1]
    assert list(tmp_path.iterdir()) == [path]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    bm.Prior([1], [[1]], 1).save("~/p.json")
    assert bm.Prior.load(tmp_path / "p.json").mean == bm.Prior.load("~/p.json").mean == [1]


@pytest.mark.parametrize("policy", [bm.LinUCB(), bm.Greedy(), bm.Hedged()])
def test_an_agent_that_is_mapped_into_memory_chooses_and_says_why_it_cannot_learn(tmp_path, policy):
    agent = policy.start(bm.Prior([0, 1], np.eye(2), 1))
    joblib.dump(agent, tmp_path / "agent")
    mapped = joblib.load(tmp_path / "agent", mmap_mode="r")
    assert mapped.choose(np.eye(2)) == 1
    with pytest.raises(ValueError, match="read-only"):
        mapped.update(np.ones(2), 1.0)
    for each in (agent, copied := copy.deepcopy(mapped)):
        each.update(np.ones(2), 3.0)
    assert np.array_equal(copied.weights, agent.weights)


def test_too_many_tasks_are_refused(capped_memory):
    for policy in bm.policies.POLICIES.values():
        with pytest.raises(ValueError, match="n_tasks"):
            (policy(0.1) if policy is bm.EpsilonGreedy else policy()).start_batch(bm.Prior([0], [[1]], 1), 10**10)
