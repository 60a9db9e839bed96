from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.simulation.methods import PUBLISHED

SEEN = []


@dataclass(frozen=True)
class Planted:
    """Best at `knob=3`, and random the more the farther from that. It records whom it met."""

    knob: float = 0

    def start(self, prior, rng=None):
        return Recorder(bm.EpsilonGreedy(min(abs(self.knob - 3) / 2, 1)).start(prior, rng=rng), self.knob)


class Recorder:
    def __init__(self, agent, knob):
        self.agent, self.knob, self.choose = agent, knob, agent.choose

    def update(self, features, reward):
        SEEN.append((self.knob, reward))
        self.agent.update(features, reward)


@dataclass(frozen=True)
class Reading:
    def fit(self, logs):
        SEEN.append(("logs", set(logs.task_ids)))
        return bm.NoTransfer().fit(logs)


@dataclass(frozen=True)
class Watched:
    inner: bm.Gaussian
    rounds: int = 8

    def sample(self, rng):
        SEEN.append(("world", rng.bit_generator.state["state"]["state"]))
        return self.inner.sample(rng)


def test_it_picks_the_planted_setting_on_other_seeds(tiny):
    methods = [bm.Method("mine", bm.Oracle(), Planted()), "no-transfer"]
    SEEN.clear()
    plain = bm.compare(Watched(tiny), [replace(methods[0], policy=Planted(3))], repeats=4)
    reported = [state for kind, state in SEEN if kind == "world"]
    SEEN.clear()
    tune = {"mine.policy.knob": [1, 2, 3, 4], "no-transfer": {"policy.alpha": [0.5, 50]}}
    results = bm.compare(Watched(tiny), methods, repeats=4, tune=tune)
    worlds = [state for kind, state in SEEN if kind == "world"]
    assert worlds[3:] == reported
    assert len(set(worlds)) == 7
    assert results.tuned().groupby("method")["value"].unique().map(list).to_dict() == {
        "mine": [3],
        "no-transfer": [0.5],
    }
    assert results.summary()["regret"].tolist()[::2] == plain.summary()["regret"].tolist()
    assert [note for note in results.notes if "edge" in note] == [
        "no-transfer: tuning chose policy.alpha = 0.5, on the edge of its grid; widen the grid"
    ]


def test_on_real_data_no_reported_task_takes_part(make_logs):
    logs = make_logs([20] * 60, 3)
    owner, method = dict(zip(logs.reward, logs.task, strict=True)), bm.Method("mine", Reading(), Planted())
    SEEN.clear()
    results = bm.compare(bm.Table(logs), [method], repeats=2, tune={"policy.knob": [1, 3]})
    starts = [at for at, (kind, _) in enumerate(SEEN) if kind == "logs"]
    assert len(starts) == 4  # Each repeat's tuning, and then each repeat.
    for repeat, players in results.tasks().groupby("repeat")["task_id"]:
        (_, learnt), *played = SEEN[starts[repeat] : starts[repeat + 1]]
        assert learnt | {owner[reward] for _, reward in played} == set(range(60)) - set(players)


def test_a_study_file_tunes_resumes_and_names_its_choice(cli, tmp_path):
    text = 'methods = ["oful", "hedged"]\nrepeats = 2\nenvironment = { dim = 4, new_tasks = 9, rounds = 9 }\n'
    (tmp_path / "s.toml").write_text(text + "[tune]\nrepeats = 1\noful = true\nhedged.policy.alpha = [0, 30]")
    assert "alpha=0" in cli("run", "s.toml")[1]
    pieces = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/s/pieces/*")}
    assert len(pieces) == len(bm.baselines.OFUL.grid["scale"]) + 2 + 4
    bm.run(tmp_path / "s.toml", out="results/s")
    assert pieces == {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/s/pieces/*")}
    assert pd.read_csv("results/s/tuned.csv")["setting"].unique().tolist() == ["policy.scale", "policy.alpha"]


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"policy.alfa": [1]}, "did you mean 'policy.alpha'"),
        ({"hedged": True}, "no grid of its own"),
        (True, "no method has a grid"),
        ({"policy.alpha": [-1]}, "alpha must be"),
    ],
)
@pytest.mark.usefixtures("capped_memory")
def test_a_wrong_grid_is_refused_before_the_run(tune, message, tiny):
    with pytest.raises(ValueError, match=f"tune: .*{message}"):
        bm.Study(tiny, ["hedged"], tune=tune).points()


def test_traces_give_what_a_run_did_and_learnt(tiny, tmp_path, make_ratings, with_ids):
    ratings = make_ratings(users=40)[0].assign(user=lambda own: "u" + own["user"].astype(str))
    bm.compare(bm.Table(with_ids(ratings)), ["empirical-bayes"], repeats=1, traces=True, out=tmp_path)
    results = bm.load_results(tmp_path)
    plays = results.plays().merge(ratings, left_on=["task_id", "item"], right_on=["user", "film"])
    assert len(plays) == 8 * 18
    assert (plays["reward"] == plays["rating"]).all()
    assert set(results.tasks()["task_id"]) == set(plays["user"])
    assert len(bm.LinUCB().start(results.priors()["prior"][0]).recommend(3)) == 3

    grown = bm.compare(replace(tiny, new_tasks=60), ["empirical-bayes"], protocol="lifelong", repeats=1, traces=True)
    refits = grown.refits()
    assert refits["after"].tolist()[:3] == [10, 13, 17]
    assert np.allclose(
        refits.iloc[-1][["rank", "subspace_error"]].tolist(), grown.summary()[["rank_found", "subspace_error"]]
    )
    with pytest.raises(ValueError, match="traces=True"):
        bm.compare(tiny, ["random"], repeats=1).plays()


def test_a_released_study_file_may_call_its_own_method_auto(tmp_path):
    methods = '[{ name = "auto", learner = "TraceNorm" }, { like = "auto", name = "bold", policy = { alpha = 2 } }]'
    (tmp_path / "s.toml").write_text(f"methods = {methods}")
    with pytest.warns(bm.DataWarning, match='like = "auto"'):
        own, bold = bm.Study.load(tmp_path / "s.toml").methods
    assert (own, bold) == (
        bm.Method("auto", bm.TraceNorm(), bm.LinUCB()),
        bm.Method("bold", bm.Auto(), bm.Hedged(alpha=2)),
    )


@dataclass(frozen=True)
class Shrinking:
    share: float = 0.0
    grid: ClassVar = {"share": [0.0, 0.5, 1.0]}

    def fit(self, logs):
        return bm.Prior(np.zeros(logs.dim), self.share * np.eye(logs.dim), 1)


def test_a_learners_grid_is_tuned_and_what_has_none_is_named(tiny):
    methods = ["random", "pooled", bm.Method("mine", Shrinking(), bm.BayesGreedy())]
    results = bm.compare(tiny, methods, repeats=1, tune=True)
    assert results.tuned()["setting"].tolist() == ["learner.share"]
    assert results.tuned()["value"].item() > 0
    assert "not tuned, for lack of a grid: random, pooled" in results.notes


def test_every_published_algorithm_has_a_grid():
    assert [name for name, method in PUBLISHED.items() if not method.policy.grid] == []
