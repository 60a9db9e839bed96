"""Verdicts, a precision, and what lets a researcher find out why."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, skew

import banditmeta as bm
from banditmeta.report.charts import charts_of
from banditmeta.report.findings import findings
from banditmeta.report.latex import to_latex
from banditmeta.report.tables import readable
from banditmeta.report.view import View
from banditmeta.simulation.intervals import repeats_for_skew
from banditmeta.studies.verdicts import gap_of, lack_of, next_look

ALONE = 0.0, 1


def compare(environment, methods, **options):
    return bm.compare(environment, methods, **{"repeats": 1, "progress": False} | options)


@dataclass
class Listed:
    """In each repeat, arm j costs the next number of `costs[j]`."""

    costs: list
    rounds: int = 1

    def sample(self, rng):
        self.now = np.array([own.pop(0) for own in self.costs])
        return self

    def episode(self, rng):
        return self

    def offer(self):
        return np.eye(len(self.costs))[None], None

    def step(self, choices):
        return -self.now[choices], self.now[choices]


def test_only_a_gap_that_is_known_to_be_small_is_level():
    best = np.array([10, 12, 8, 11, 9.0])
    costs = {"best": best, "near": best + np.array([0.1, -0.1, 0.2, 0, 0]), "far": best + np.array([3, 3.1, 2.9, 3, 3])}
    costs["wild"] = best + np.array([1, 2, 1, 2, 200])
    methods = [
        bm.Method(name, bm.Prior(np.eye(4)[at], np.zeros((4, 0)), 1), bm.BayesGreedy()) for at, name in enumerate(costs)
    ]
    world = Listed([own.repeat(4).tolist() for own in costs.values()])  # A world is drawn for each given prior.
    world.knows_truth = False
    results = compare(world, methods, repeats=5)
    summary, view = results.summary().set_index("method"), View(results)
    assert summary["verdict"].tolist() == ["best", "level", "behind", "too noisy"]
    assert summary.loc["wild", ["median", "worst"]].tolist() == [13, 209]
    differences = costs["wild"] - best
    needed = 2 * ((norm.ppf(0.975) * differences.std(ddof=1) / differences.mean()) ** 2 + 2)
    assert summary.loc["wild", "repeats_needed"] == np.ceil(needed)
    assert [line.split()[0] for line in to_latex(view).splitlines() if "textbf{" in line] == ["best", "near"]
    assert readable(view)["verdict"].tolist() == ["", "level", "behind", "too noisy (about 40 repeats)"]
    assert "below the runner-up, near" in findings(view)[0]
    assert "wild † (though it lost all 5 repeats) is too noisy to tell" in findings(view)[0]
    assert charts_of(view)[3].panels[""]["wild"].dots == costs["wild"].tolist()


@pytest.mark.parametrize("gap", [0.0, 0.5, 3.0])
def test_stopping_at_a_precision_keeps_the_intervals_honest(gap, rng):
    covered = behind = 0
    size = 400, 200
    noise = [rng.standard_normal(size), rng.standard_t(3, size) / 3**0.5, rng.exponential(1, size) - 1]
    for draws in gap + 2 * np.vstack(noise):
        repeats = next_look(0, 200)
        while repeats < 200 and lack_of(draws[:repeats], ALONE, 0.5):
            repeats = next_look(repeats, 200)
        found = gap_of(draws[:repeats] * np.sign(draws[:repeats].mean()), ALONE, 1.0)
        covered += abs(draws[:repeats].mean() - gap) <= found.high - found.mean
        behind += found.verdict == "behind"
        assert found.verdict != "too noisy" or repeats == 200
    assert covered / 1200 >= 0.92
    assert gap or behind / 1200 <= 0.07


def test_a_narrow_interval_of_skewed_repeats_is_not_yet_trusted():
    values = np.append(np.zeros(29), 1.0)
    assert repeats_for_skew(values) == pytest.approx(28 + 25 * skew(values) ** 2)
    assert lack_of(values, ALONE, 0.5) == "repeats"
    assert (
        lack_of(values + 10, ALONE, 0.5)
        == lack_of(np.arange(30) % 2, ALONE, 0.5)
        == lack_of(0 * values, ALONE, 0.5)
        == ""
    )


def test_each_setting_takes_the_repeats_that_it_needs_however_it_is_run(tmp_path):
    world = bm.Gaussian(dim=3, rank=1, past_tasks=10, past_rounds=3, rounds=3)
    methods = ["random", bm.Method("twin", None, bm.Uniform(learns=False))]
    study = bm.Study(world, methods, precision=0.1, repeats=50, sweep={"new_tasks": [1, 100]})
    first = bm.run(study, out=tmp_path, progress=False)
    assert first.summary()["repeats"].tolist() == [50, 50, 45, 45]
    assert "the precision of 0.1 was not reached in 1 of 2 settings; raise repeats" in first.notes
    assert set(first.summary()["verdict"][2:]) == {"best", "level"}
    for piece in sorted(tmp_path.glob("pieces/*"))[::2]:  # As a kill would leave it.
        piece.unlink()
    resumed = bm.run(study, out=tmp_path, progress=False)
    assert resumed.reused == 95
    for again in (resumed, bm.run(study, jobs=2, progress=False), bm.load_results(tmp_path)):
        pd.testing.assert_frame_equal(again.summary(), first.summary())


def test_few_users_end_a_precision_that_no_repeats_can_reach(make_logs):
    table = bm.Table(make_logs([8] * 10, 2), arms=2, rounds=3)
    results = compare(table, ["random"], precision=0.01, repeats=100)
    assert results.summary()["repeats"].item() == 30
    assert any("that takes more users" in note for note in results.notes)


def hits(record):
    return np.sum(record.regrets == 0)


def test_more_may_be_better(tiny, tmp_path):
    methods = ["random", bm.Method("eps", bm.EmpiricalBayes(), bm.EpsilonGreedy(1.0))]
    options = {"objective": hits, "maximise": True, "tune": {"policy.epsilon": [1.0, 0.0], "repeats": 1}}
    compare(tiny, methods, repeats=3, out=tmp_path, **options)
    results = bm.load_results(tmp_path)
    assert set(results.tuned()["value"]) == {0}
    assert results.summary()["verdict"].tolist() == ["behind", "best"]
    assert (results.summary()["worst"] < results.summary()["hits"]).all()
    assert findings(View(results))[0].startswith("eps has the most hits")
    with pytest.raises(ValueError, match="the objective is regret"):
        compare(tiny, methods, maximise=True)


def by_hand(world, method, learner, policy):
    episode = world.episode()
    count = len(episode.offer()[0])
    agent = policy.start_batch(learner.fit(world.logs), count, rng=world.rng_of(method), horizon=world.rounds)
    episode, regret = world.episode(), np.zeros(count)
    for _ in range(world.rounds):
        arms, available = episode.offer()
        choices = agent.choose(arms, available)
        rewards, regrets = episode.step(choices)
        agent.update(arms[np.arange(count), choices], rewards)
        regret += regrets
    return regret


def test_a_repeats_world_can_be_played_by_hand(tiny, tmp_path):
    parts = "mine", bm.EmpiricalBayes(), bm.LinTS()
    results = bm.run(bm.Study(tiny, [bm.Method(*parts)], repeats=2, sweep={"noise": [0.5, 2]}), out=tmp_path)
    wanted = results.tasks().query("repeat == 1 and noise == 2")["regret"]
    for own in (results, bm.load_results(tmp_path)):
        np.testing.assert_allclose(by_hand(own.world(1, {"noise": 2}), *parts), wanted)
    with pytest.raises(ValueError, match="setting must name one"):
        results.world(1)
    with pytest.raises(ValueError, match="from 0 to 1"):
        results.world(2, {"noise": 2})


def test_a_stored_table_is_drawn_again_unless_it_has_changed(make_ratings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_ratings(users=50)[0].to_csv("ratings.csv", index=False)
    parts = "mine", bm.EmpiricalBayes(), bm.LinUCB()
    results = compare(bm.Table("ratings.csv", task="user", item="film", reward="rating"), [bm.Method(*parts)], out="r")
    monkeypatch.chdir("r")
    np.testing.assert_allclose(by_hand(bm.load_results(".").world(0), *parts), results.tasks()["regret"])
    make_ratings(users=51)[0].to_csv("../ratings.csv", index=False)
    with pytest.raises(ValueError, match="has moved or changed"):
        bm.load_results(".").world(0)


@pytest.mark.parametrize("protocol", ["transfer", "interleaved"])
def test_plays_have_the_regret_and_the_best_arm(tiny, protocol, tmp_path):
    results = compare(tiny, ["no-transfer"], traces=True, protocol=protocol, out=tmp_path)
    plays, episode = bm.load_results(tmp_path).plays(), results.world(0).episode()
    np.testing.assert_allclose(plays.groupby("task")["regret"].sum(), results.tasks()["regret"])
    for _, own in plays.groupby("round"):
        assert own["best"].tolist() == np.matvec(episode.offer()[0], episode.weights).argmax(axis=1).tolist()


def test_on_recorded_rewards_the_best_arm_is_the_one_without_regret(make_logs):
    plays = compare(bm.Table(make_logs([12] * 20, 2), arms="all", rounds=4), ["random"], traces=True).plays()
    assert ((plays["choice"] == plays["best"]) == (plays["regret"] == 0)).all()


class Plain:
    """It has no batched agent."""

    counts_pending = True

    def __init__(self, policy):
        self.policy = policy

    def start(self, prior, rng=None):
        return self.policy.start(prior, rng=rng)


class TooSure(Plain):
    def start(self, prior, rng=None):
        return super().start(replace(prior, factor=prior.factor / 2, noise=prior.noise / 2), rng)


@pytest.mark.parametrize("options", [{}, {"protocol": "interleaved", "delay": 1}, {"slots": 2}], ids=str)
def test_coverage_shows_an_agent_that_is_too_sure(options):
    methods = ["oracle", bm.Method("sure", bm.Oracle(), TooSure(bm.LinUCB())), "oful"]
    results = compare(bm.Gaussian(dim=4, new_tasks=150, rounds=4), methods, measures=["coverage"], **options)
    right, sure, unknown = results.summary()["coverage"]
    assert right == pytest.approx(0.9, abs=0.03)
    assert sure == pytest.approx(2 * norm.cdf(norm.ppf(0.95) / 2) - 1, abs=0.05)
    assert np.isnan(unknown)


def test_simple_regret_counts_the_last_batch():
    world = bm.Gaussian(dim=3, noise=0.01, rounds=7, new_tasks=30, fixed_arms=True)
    told = [bm.Method("told", bm.Oracle(), bm.Uniform())]
    for batch in (7, 10):
        assert compare(world, told, measures=["simple-regret"], batch=batch).summary()["simple-regret"].item() < 1e-3


@pytest.mark.parametrize("timing", [{"batch": 4}, {"delay": 3}, {"batch": 2, "slots": 2}], ids=str)
@pytest.mark.parametrize("policy", [bm.OptimalDesign(), Plain(bm.OptimalDesign())], ids=["batched", "plain"])
def test_a_design_does_not_repeat_its_pending_choices(policy, timing):
    world = bm.Gaussian(dim=4, rank=4, arms=4, arm_law="independent", new_tasks=3, rounds=4 // timing.get("slots", 1))
    plays = compare(world, [bm.Method("design", bm.Oracle(), policy)], traces=True, **timing).plays()
    assert (plays.groupby("task")["choice"].nunique() == 4).all()


def test_a_pending_item_is_not_asked_about_again(film_prior):
    agent, films = bm.OptimalDesign().start(film_prior), film_prior.schema.items.ids[:8].tolist()
    first = films[agent.choose(films)]
    features = bm.policies.requests.encoded_rows(film_prior, [first] * 5, "arms")[0]
    assert films[agent.choose(films, pending=features, pending_items=[first] * 5)] != first
    assert films[agent.choose(films)] == first


@pytest.mark.figures
def test_a_sweeps_figures_have_its_values_once(tiny):
    study = bm.Study(replace(tiny, rounds=2), ["random"], repeats=1, sweep={"dim, rank": [[10, 1], [20, 2], [40, 3]]})
    results = bm.run(study, progress=False)
    assert [chart.file for chart in charts_of(View(results)) if "sweep" in chart.file] == ["sweep-1-regret"]
    assert results.plot("sweep-1-regret").axes[0].get_xticks().tolist() == [10, 20, 40]


def test_no_method_is_best_at_what_is_not_known(tiny):
    results = compare(tiny, ["no-transfer", "pooled"], repeats=2, slots=2, feedback="choice", objective="coverage")
    view = View(results)
    assert results.summary()["verdict"].tolist() == ["", ""]
    assert findings(view)[0].startswith("No method's coverage is known")
    assert "textbf{" not in to_latex(view)
    assert "best" not in readable(view).to_numpy()
