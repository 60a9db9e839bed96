"""The regret that the docs promise, on synthetic and on real data."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm

EB = "empirical-bayes"


@pytest.mark.parametrize(
    ("settings", "bounds"),
    [
        ({}, [("trace-norm", 1.4, "oracle-greedy"), ("trace-norm", 0.25, "no-transfer"), (EB, 1.2, "oracle")]),
        ({"logging_policy": "greedy"}, [(EB, 1.25, "oracle")]),
        ({"past_tasks": 100, "past_rounds": 10}, [(EB, 0.7, "trace-norm")]),
        ({"tail_std": 0.1, "rounds": 400}, [(EB, 1.15, "oracle")]),
        ({"dim": 30, "rank": 30}, [(EB, 1.1, "no-transfer")]),
        ({"dim": 30, "rounds": 200, "off_subspace": 1}, [("hedged", 1.15, "no-transfer")]),
        ({"dim": 30, "rounds": 200}, [("hedged", 1.05, EB)]),
    ],
    ids=str,
)
def test_synthetic(regrets, settings, bounds):
    regret = regrets(bm.Gaussian(**settings, new_tasks=40), sorted({name for a, _, b in bounds for name in (a, b)}))
    for method, ratio, baseline in bounds:
        assert regret[method] <= ratio * regret[baseline]


def test_random_play_has_the_closed_form_regret(regrets):
    # The best of two arms gains ‖w‖/√π, and a one-dimensional w has mean length √(2/π).
    environment = bm.Gaussian(dim=3, rank=1, arms=2, new_tasks=4000, rounds=10)
    assert regrets(environment, ["random"])["random"] == pytest.approx(10 * np.sqrt(2) / np.pi, rel=0.02)


def test_units_do_not_change_regret(regrets):
    base = bm.Gaussian(dim=20, past_rounds=40, tail_std=0.05).sample(0).logs

    def regret(feature, reward):
        logs = bm.TaskLogs(base.task, base.features * np.append(feature, np.ones(19)), base.reward * reward)
        return regrets(bm.Table(logs), [EB, "hedged"], repeats=2).to_numpy() / reward

    plain = regret(1, 1)
    for scales in [(1000, 1), (0.001, 1), (1, 100), (1, 0.01)]:
        assert regret(*scales) == pytest.approx(plain, rel=0.02)


def test_concurrent_regret_falls_with_more_tasks(regrets):
    environments = [bm.Gaussian(dim=30, rounds=40, new_tasks=tasks) for tasks in (10, 30, 100)]
    regret = [regrets(env, ["trace-norm"], protocol="concurrent", repeats=3)["trace-norm"] for env in environments]
    assert regret == sorted(regret, reverse=True)
    assert regret[2] <= 0.5 * regrets(environments[2], ["no-transfer"], protocol="concurrent")["no-transfer"]


def test_lifelong_starts_safely_and_ends_near_the_oracle():
    results = bm.compare(bm.Gaussian(dim=30, rounds=40), [EB, "no-transfer", "oracle"], protocol="lifelong", repeats=2)
    regret = results.tasks().pivot_table("regret", "task", "method")
    assert regret[EB][-50:].mean() <= 1.25 * regret["oracle"][-50:].mean()
    assert regret[EB][:10].mean() <= 1.25 * regret["no-transfer"][:10].mean()


def test_few_shot_error_matches_the_theory():
    environment = bm.Gaussian(dim=10, rank=3, signal=2, new_tasks=2000, rounds=30)
    table = bm.few_shot_error(environment, ["oracle-greedy", bm.EmpiricalBayes()], [0, 10], repeats=3)
    assert table["method"].tolist()[1:3] == ["oracle-greedy", "EmpiricalBayes(rank=None, seed=0)"]
    assert table["error"].tolist() == pytest.approx([4.25, 0.25 * (1 + 3 / 6), 4.25, 0.37], rel=0.06)
    with pytest.raises(ValueError, match="no test row"):
        bm.few_shot_error(replace(environment, rounds=10), ["oracle"], 10)


def test_movielens_100k(regrets, real_data):
    regret = regrets(bm.MovieLens(real_data / "ml-100k"), ["random", "pooled", "trace-norm", "moments", EB], repeats=1)
    assert regret["trace-norm"] <= 0.85 * regret["random"]
    assert regret["moments"] <= 0.92 * regret["random"]
    assert regret[EB] <= min(0.6 * regret["random"], 0.95 * regret["pooled"], 0.9 * regret["trace-norm"])


def test_shuffled_ratings_give_no_method_four_per_cent(regrets, real_data, tmp_path, rng):
    """One repeat can show no less. The experiment `safeguards` has ten."""
    shutil.copyfile(real_data / "ml-100k/u.item", tmp_path / "u.item")
    ratings = pd.read_csv(real_data / "ml-100k/u.data", sep="\t", header=None)
    ratings[2] = rng.permutation(ratings[2])
    ratings.to_csv(tmp_path / "u.data", sep="\t", header=False, index=False)
    regret = regrets(bm.MovieLens(tmp_path, past_tasks=200, new_tasks=450), None, repeats=1)
    assert (regret / regret["random"]).to_numpy() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("name", "sizes", "bounds"),
    [
        ("computer-survey.csv", {"arms": 5, "rounds": 10}, {"no-transfer": 0.6, "pooled": 1}),
        ("parkinsons.csv", {}, {"pooled": 0.6}),
        ("ml-latest-small", {}, {"random": 0.7}),
        ("ml-1m-sample", {}, {"random": 0.7}),
    ],
)
def test_other_real_data(regrets, real_data, name, sizes, bounds):
    path = real_data / name
    environment = bm.MovieLens(path) if path.is_dir() else bm.Table(path, task="task", reward="reward", **sizes)
    regret = regrets(environment, [EB, *bounds], repeats=1 if path.is_dir() else 5)
    for baseline, ratio in bounds.items():
        assert regret[EB] <= ratio * regret[baseline]
