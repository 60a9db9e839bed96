"""The algorithms of the ball, against plain loops."""

from dataclasses import dataclass

import numpy as np
import pytest

import banditmeta as bm
from banditmeta import baselines as b
from banditmeta.baselines.committing import _Experts
from banditmeta.studies.parts import build_environment

WORLD = bm.Gaussian(dim=4, rank=2, arm_law="ball", new_tasks=12, rounds=30)


def records(policy, protocol, learner=None, world=WORLD):
    kept = {}

    def keep(record):
        kept[record.task] = record
        return 0

    method = bm.Method("mine", learner, policy)
    bm.compare(world, [method], protocol=protocol, repeats=1, measures=[keep], progress=False)
    return [kept[task] for task in sorted(kept)]


def ridge(record, rows):
    X = record.features[rows]
    return np.linalg.solve(X.T @ X + np.eye(X.shape[1]), record.rewards[rows] @ X)


def assert_commits(record, rows):
    estimate = ridge(record, rows)
    assert np.allclose(record.features[rows.stop :], estimate / np.linalg.norm(estimate))


def assert_cycles_through(features, moment):
    """Its two leading eigenvectors, up to sign."""
    frame = np.linalg.eigh(moment).eigenvectors[:, -2:]
    assert np.abs(features[:2] @ frame).max(axis=0) == pytest.approx(1)
    assert features[2:] == pytest.approx(features[:-2])


def test_pege_explores_everywhere_and_its_oracle_inside_the_subspace():
    for record in records(b.PEGE(explore=10), "lifelong"):
        assert np.linalg.matrix_rank(record.features[:10]) == 4
        assert_commits(record, slice(0, 10))
    for record in records(b.PEGE(explore=6, subspace=True), "transfer", bm.Oracle()):
        assert np.linalg.norm(record.features[:2] @ record.weights) == pytest.approx(np.linalg.norm(record.weights))
        assert_commits(record, slice(0, 6))


@dataclass(frozen=True, kw_only=True)
class OneTaskAtATime(b.SeqRepL):
    """A subclass is a plug-in, so the simulator takes no shortcut with it."""


@pytest.mark.parametrize("kind", [b.SeqRepL, OneTaskAtATime])
def test_seq_repl_uses_the_square_numbered_tasks_before_each(kind):
    moment = np.zeros((4, 4))
    for record in records(kind(rank=2, explore=12, explore_inside=6), "lifelong"):
        if record.task in (0, 1, 4, 9):
            assert_commits(record, slice(0, 12))
            moment += np.outer(ridge(record, slice(0, 12)), ridge(record, slice(0, 12)))
        else:
            assert_cycles_through(record.features[:6], moment)
            assert_commits(record, slice(0, 6))


def test_e2tc_takes_its_frame_from_all_tasks_moments():
    found = records(b.E2TC(rank=2, explore=8, explore_inside=6), "concurrent")
    moment = sum(y**2 * np.outer(x, x) for own in found for x, y in zip(own.features[:8], own.rewards, strict=False))
    for record in found:
        assert_cycles_through(record.features[8:14], moment)
        assert_commits(record, slice(8, 14))


def test_boss_draws_experts_by_exponential_weights(rng):
    source = _Experts(b.BOSS(rank=1, experts=6, radius=0.6, rate=1), 2, rng)
    estimates = rng.standard_normal((3, 2))
    for estimate in estimates:
        source.learn(estimate)
    misses = [sum(np.linalg.norm(w - B @ B.T @ w) > 0.6 for w in estimates) for B in source.experts]
    drawn = np.array([source.next() for _ in range(4000)])
    shares = [np.mean((drawn == B).all(axis=(1, 2))) for B in source.experts]
    assert len(set(misses)) > 1
    assert shares == pytest.approx(np.exp(-np.array(misses)) / np.exp(-np.array(misses)).sum(), abs=0.03)


def test_pege_and_its_oracle_have_the_authors_regret(root, regrets):
    world = build_environment("environments/paper-boss-diverse.toml", root, {"new_tasks": 400})
    found = regrets(world, ["pege", "pege-oracle"], protocol="lifelong", repeats=1)
    assert found.tolist() == pytest.approx([520, 169], rel=0.1)


def test_hidden_directions_avoid_the_square_numbered_tasks(root):
    changes = {"new_tasks": 30, "rounds": 2, "directions_from": [0, 5, 20]}
    world = build_environment("environments/paper-boss-not-diverse.toml", root, changes).sample(
        np.random.default_rng(0)
    )
    weights = world.episode(np.random.default_rng(0)).true_weights
    present = np.abs(weights @ world.basis) > 1e-9
    assert present[[3, 9, 10, 25, 26]].astype(int).tolist() == [[1, 0, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 1, 1]]
    assert np.linalg.norm(weights, axis=1) == pytest.approx(0.9, abs=0.1)
