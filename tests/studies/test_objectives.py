"""Measures other than regret as the aim of a study, and keys that move together."""

from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.report.findings import findings
from banditmeta.report.view import View

ARMS = bm.Gaussian(dim=15, rank=15, arms=30, fixed_arms=True, noise=0.5, rounds=15)


def test_the_design_finds_the_best_arm_sooner_than_uniform_play_and_so_heads_the_report():
    policies = {"design": bm.OptimalDesign(), "uniform": bm.Uniform()}
    methods = [bm.Method(name, None, policy) for name, policy in policies.items()]
    results = bm.compare(ARMS, methods, objective="simple-regret", repeats=5)
    design, uniform = results.summary()["simple-regret"]
    assert design < 0.65 * uniform
    assert findings(View(results))[0].startswith(f"design has the least simple-regret, {design:.3f}")


def test_the_design_plays_the_arm_that_a_plain_loop_finds(rng):
    factor, arms = rng.standard_normal((4, 3)), rng.standard_normal((7, 4))
    covariance, wanted = factor @ factor.T, []
    for x in arms:
        after = covariance - np.outer(covariance @ x, covariance @ x) / (x @ covariance @ x + 0.25)
        wanted.append(np.mean([(a - b) @ (covariance - after) @ (a - b) for a in arms for b in arms]) / 2)
    assert bm.OptimalDesign().start(bm.Prior(np.ones(4), factor, 0.5)).scores(arms) == pytest.approx(wanted)


def test_tuning_follows_the_objective(tiny):
    world, method = replace(tiny, rounds=20, new_tasks=100), bm.Method("mine", None, bm.EpsilonGreedy(0.5))

    def earned(record):
        return record.rewards.sum()

    for objective, wanted in (("regret", 0.1), (earned, 1)):
        results = bm.compare(world, [method], tune={"policy.epsilon": [0.1, 1]}, objective=objective, repeats=1)
        assert results.tuned()["value"].tolist() == [wanted]


def test_a_measures_curve_has_what_a_shorter_run_ends_with(tiny):
    options = {"measures": ["simple-regret", "weight-error"], "repeats": 2}
    curves = bm.compare(tiny, ["empirical-bayes"], **options).curves().set_index("round")
    shorter = bm.compare(replace(tiny, rounds=3), ["empirical-bayes"], **options).summary()
    assert curves.loc[3, options["measures"]].tolist() == pytest.approx(shorter.loc[0, options["measures"]].tolist())


def test_keys_move_together_in_python_and_in_a_file(tiny, tmp_path):
    pairs = [(4, 1), (8, 2)]
    found = bm.run(bm.Study(tiny, ["trace-norm"], repeats=1, sweep={("dim", "rank"): pairs, "noise": [0.5, 1]}))
    rows = found.summary()
    assert rows[["dim", "rank", "noise"]].to_numpy().tolist() == [[*pair, s] for pair in pairs for s in (0.5, 1)]
    alone = bm.compare(replace(tiny, dim=8, rank=2, noise=1), ["trace-norm"], repeats=1)
    assert rows["regret"].iloc[-1] == alone.summary()["regret"].item()

    (tmp_path / "s.toml").write_text('[sweep]\n"dim, rank" = [[4, 1], [8, 2]]')
    assert [(p.environment.dim, p.environment.rank) for p in bm.Study.load(tmp_path / "s.toml").points()] == pairs
    with pytest.raises(ValueError, match="dim"):
        bm.Study(tiny, sweep={("dim", "rank"): [(4, 1), (8,)]}).points()
