from pathlib import Path

import pandas as pd
import pytest

import banditmeta as bm

SIMPLE = ["pooled", "no-transfer", "empirical-bayes", "empirical-bayes-wide"]
QUICK = {"rounds": 20, "arms": 5, "rewards": "normal", "logs": "a dozen tasks"}
PLUGIN = """
import banditmeta as bm

class Fragile(bm.BayesGreedy):
    def start(self, prior, rng=None):
        if prior.dim == 20:
            raise ValueError("too wide")
        return super().start(prior, rng=rng)
"""


def first_world(**axes):
    """The first of the default survey's worlds that has these values."""
    worlds = (bm.RandomWorld(number=number) for number in range(100_000))
    return next(world.number for world in worlds if all(world._drawn(axis) == axes[axis] for axis in axes))


def test_the_gap_is_to_the_best_simple_method_and_a_world_is_the_same_alone():
    numbers = [first_world(dim=5, offer=offer, **QUICK) for offer in ("fresh", "item ids")]
    found = bm.survey(["hedged"], worlds=numbers, progress=False)
    worlds = found.worlds()
    regret = worlds.pivot_table("regret", "world", "method")
    gaps = (regret["hedged"] - regret[SIMPLE].min(axis=1)) / regret["random"]
    assert worlds.query("method == 'hedged'").set_index("world")["gap"].to_dict() == pytest.approx(gaps.to_dict())
    summary = found.summary().set_index("method")
    assert summary.loc["hedged", ["gap", "worst"]].tolist() == pytest.approx([gaps.mean(), gaps.max()])
    assert found.by_axis().query("axis == 'offer'")["gap"].tolist() == pytest.approx(gaps[numbers].tolist())
    alone = bm.compare(bm.RandomWorld(number=numbers[1]), ["hedged"], repeats=1, progress=False)
    assert alone.summary()["regret"].item() == regret.loc[numbers[1], "hedged"]


def test_it_exposes_greedy_play_on_fixed_arms_and_pooling_where_tasks_differ():
    axes = {"dim": 20, "rewards": "normal", "tasks": "unrelated", "mean": "none", "change": "none", "signal": "strong"}
    greedy = bm.Method("greedy", bm.EmpiricalBayes(), bm.BayesGreedy())
    found = bm.survey([greedy, "pooled"], worlds=[first_world(offer="fixed", rounds=1000, **axes)], progress=False)
    assert found.summary().set_index("method").loc[["greedy", "pooled"], "behind"].tolist() == [1, 1]


def test_a_plugin_fails_alone_in_a_named_world_and_the_survey_resumes(cli):
    Path("mine.py").write_text(PLUGIN)
    sound, broken = (first_world(dim=dim, offer="fresh", **QUICK) for dim in (5, 20))
    command = "survey", "--policy", "mine.py:Fragile", "--world", sound, "--world", broken, "--out", "found"
    status, out, err = cli(*command)
    assert (status, err) == (1, f"banditmeta: Fragile failed in world {broken}: Fragile (mine.py, line 7): too wide\n")
    assert "Fragile is behind by more than 0.05 in" in out
    assert pd.read_csv("found/summary.csv")["worlds"].tolist() == [1, 2, 2, 2, 2]
    assert "Reused 11 of 12 pieces" in cli(*command)[1]
    Path("found/report.html").unlink()
    assert cli("report", "found")[0] == 0
    assert f"failed in world {broken}" in Path("found/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"worlds": 0}, "worlds must be a whole number"),
        ({"worlds": 10**9}, "the limit is 10,000"),
        ({"methods": "auto"}, "methods must be a list"),
        ({"methods": [bm.Method("pooled", None, bm.LinUCB())]}, "a method of its own named 'pooled'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bm.survey(**arguments)
