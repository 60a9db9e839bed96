"""Files as each format version wrote them. They never change, and must open for good.

`expected.json` and `summary.csv` hold what the version that wrote them computed.
"""

import json
import runpy
import shutil
from dataclasses import replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.studies.plugins import load_class

V1 = Path(__file__).with_name("v1")
EXPECTED = json.loads((V1 / "expected.json").read_text("utf-8"))


def as_released(agent, arms, widening):
    """The scores. `Hedged`'s bonus has changed, so its own are made from its belief, with the bonus that it had."""
    if not isinstance(agent.policy, bm.Hedged):
        return agent.scores(arms)
    features, total = agent._read("arms", arms, "K", agent.prior.dim), 0
    for chance, posterior in agent.belief.parts():
        mean, variance = posterior.moments(features)
        total += chance * posterior.likelihood.mean(mean + 0.5 * widening * np.sqrt(variance))[0]
    return total


def test_a_prior_opens_whole():
    stored, prior = json.loads((V1 / "prior.json").read_text("utf-8")), bm.Prior.load(V1 / "prior.json")
    for name in ("mean", "factor", "noise", "rank", "feature_scale"):
        np.testing.assert_array_equal(getattr(prior, name), stored[name])
    assert prior.schema == bm.Schema((bm.Column("colour", ("grün", "red")), bm.Column("size", None)), True)
    assert prior.diagnostics["log_likelihood"] == stored["diagnostics"]["log_likelihood"]


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_an_agent_goes_on(name):
    agent, arms = bm.load_agent(V1 / "agents" / f"{name}.json"), EXPECTED["arms"]
    agent.update(arms[1], -1.0)
    np.testing.assert_allclose(as_released(agent, arms, 1), EXPECTED["scores"][name], rtol=1e-9, atol=1e-12)


def test_a_study_file_means_the_same():
    study = bm.Study.load(V1 / "study.toml")
    assert study.environment == bm.Gaussian(dim=4, rank=1, noise=0.25, past_tasks=20, new_tasks=3, rounds=4)
    assert (study.protocol, study.repeats, study.seed) == ("transfer", 2, 7)
    assert study.methods[1] == bm.Method("mine", bm.TraceNorm(rank=1), bm.LinUCB(alpha=1.0))
    assert list(study.sweep["mine.policy.alpha"]) == [0.5, 2.0]


@pytest.mark.figures
def test_results_open_and_give_a_report(tmp_path):
    folder, wanted = shutil.copytree(V1 / "stored", tmp_path / "stored"), pd.read_csv(V1 / "summary.csv")
    pd.testing.assert_frame_equal(bm.load_results(folder).summary()[wanted.columns], wanted, check_dtype=False)
    bm.write_report(folder)
    assert "mine" in (folder / "report.html").read_text("utf-8")


def test_released_examples_run_unchanged(cli):
    study = bm.Study.load(V1 / "examples/study.toml")
    small = replace(study, environment=replace(study.environment, dim=8, new_tasks=9), repeats=1, sweep={})
    assert len(bm.run(small, progress=False).summary()) == 4

    runpy.run_path(V1 / "examples/make_orders.py")
    learner = f"{V1}/examples/ridge_pca_learner.py:RidgePCA"
    assert cli("fit", "orders.csv", "--task", "customer", "--reward", "rating", "--learner", learner)[0] == 0
    assert bm.Prior.load("prior.json").rank == 3

    environment = load_class("environments/clusters.py:Clusters", V1)(new_tasks=20)
    policy = load_class("examples/softmax_policy.py:Softmax", V1)()
    methods = ["random", bm.Method("mine", load_class(learner, V1)(), policy)]
    for protocol in ("transfer", "concurrent", "lifelong"):
        chance, mine = bm.compare(environment, methods, protocol=protocol, repeats=1).summary()["regret"]
        assert mine < 0.9 * chance


V2 = V1.with_name("v2")
WANTED = json.loads((V2 / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["student", "clicks"])
def test_priors_and_agents_of_version_2(name):
    arms, agent = WANTED["arms"], bm.load_agent(V2 / f"{name}-agent.json")
    agent.update(arms[2], 1)
    assert as_released(agent, arms, 1) == pytest.approx(WANTED[name]["scores"])
    fresh = bm.LinUCB().start(bm.Prior.load(V2 / f"{name}-prior.json"), profile={"age": 55})
    assert fresh.predict(arms) == pytest.approx(WANTED[name]["predictions"])


KINDS = json.loads((V2 / "kinds.json").read_text("utf-8"))
POLICIES = [bm.Hedged(), bm.LinUCB(), bm.LinTS(scale=0.7), bm.Greedy(), bm.BayesGreedy(), bm.EpsilonGreedy(0.3)]


def assert_goes_on(agent, wanted):
    arms, own = wanted["arms"], wanted["policies"][type(agent.policy).__name__]
    agent.update(arms[1], 1.0)
    assert as_released(agent, arms, np.sqrt(1 + 2 * np.log(2))) == pytest.approx(own["scores"])  # One arm repeated.
    assert agent.predict(arms) == pytest.approx(own["predictions"])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_prior_of_version_2_plays_as_it_did(kind, tmp_path):
    wanted, prior = KINDS[kind], bm.Prior.load(V2 / f"kinds/{kind}.json")
    prior.save(tmp_path / "again.json")
    for own in (prior, bm.Prior.load(tmp_path / "again.json")):
        assert {name: np.asarray(getattr(own, name)).tolist() for name in wanted["fields"]} == wanted["fields"]
        for policy in POLICIES:
            agent = policy.start(own, rng=0, profile=wanted["profile"])
            agent.update(wanted["arms"][0], 1.0)
            agent.update(wanted["arms"][0], 0.0)
            assert_goes_on(agent, wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_agent_of_version_2_goes_on(kind, tmp_path):
    for policy in KINDS[kind]["stored"]:
        agent = bm.load_agent(V2 / f"kinds/{kind}.{policy}.json")
        agent.save(tmp_path / "again.json")
        assert_goes_on(agent, KINDS[kind])
        assert_goes_on(bm.load_agent(tmp_path / "again.json"), KINDS[kind])


def test_tuning_and_traces_of_version_2():
    results = bm.load_results(V2 / "stored")
    assert results.plays()["reward"].tolist() == WANTED["rewards"]
    assert (results.priors()["prior"][0].mean.tolist(), results.tuned()["value"][0]) == (
        WANTED["mean"],
        WANTED["alpha"],
    )
    assert bm.Study.load(V2 / "study.toml").methods == (
        bm.Method("mine", bm.EmpiricalBayes(), bm.Hedged(), fewest_tasks=2),
    )


def test_a_stored_hedged_agent_widens_its_bonus_for_an_arm_that_it_then_neglects():
    agent, arms = bm.load_agent(V1 / "agents/Hedged.json"), EXPECTED["arms"]
    assert agent.scores(arms) == pytest.approx(as_released(agent, arms, 1))
    agent.update([arms[0]] * 500, np.ones(500))
    assert agent.scores(arms)[1] > as_released(agent, arms, 2)[1]


def test_a_hedged_agent_of_version_1_is_the_same_after_another_save(tmp_path):
    bm.load_agent(V1 / "agents/Hedged.json").save(tmp_path / "again.json")
    agent = bm.load_agent(tmp_path / "again.json")
    agent.update(EXPECTED["arms"][1], -1.0)
    assert as_released(agent, EXPECTED["arms"], 1) == pytest.approx(EXPECTED["scores"]["Hedged"])


V3 = V1.with_name("v3")
LATER = json.loads((V3 / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", LATER)
def test_priors_and_agents_of_version_3(kind):
    arms, agent = LATER[kind]["arms"], bm.load_agent(V3 / f"{kind}.json")
    assert bm.BayesGreedy().start(agent.prior).predict(arms) == pytest.approx(LATER[kind]["fresh"])
    agent.update(arms[1], 1.0)
    assert agent.predict(arms) == pytest.approx(LATER[kind]["predictions"])


KINDS_OF_3 = json.loads((V3 / "kinds.json").read_text("utf-8"))


def learn(agent, arm):
    agent.update(*([[arm]] if agent.prior.schema and agent.prior.schema.is_implicit else [arm, 1.0]))


def assert_predicts(agent, kind):
    arms, wanted = kind["arms"], kind["policies"][type(agent.policy).__name__]
    agent.update(arms[0], 1.0)
    assert agent.predict(arms) == pytest.approx(wanted["predictions"])
    assert agent.interval(arms) == pytest.approx(np.array(wanted["intervals"]))


@pytest.mark.parametrize("name", KINDS_OF_3)
def test_every_kind_of_prior_of_version_3_predicts_as_it_did(name, tmp_path):
    kind, stored = KINDS_OF_3[name], bm.Prior.load(V3 / f"kinds/{name}.json")
    stored.save(tmp_path / "again.json")
    for prior in (stored, bm.Prior.load(tmp_path / "again.json")):
        assert {field: np.asarray(getattr(prior, field)).tolist() for field in kind["fields"]} == kind["fields"]
        for policy in (policy for policy in POLICIES if type(policy).__name__ in kind["policies"]):
            agent = policy.start(prior, rng=0, profile=kind["profile"])
            assert agent.predict(kind["arms"]) == pytest.approx(kind["policies"][type(policy).__name__]["fresh"])
            learn(agent, kind["arms"][0])
            agent.update(kind["arms"][2], 1.0)
            assert_predicts(agent, kind)


@pytest.mark.parametrize("name", KINDS_OF_3)
def test_every_kind_of_agent_of_version_3_goes_on(name, tmp_path):
    for policy in KINDS_OF_3[name]["stored"]:
        agent = bm.load_agent(V3 / f"kinds/{name}.{policy}.json")
        agent.save(tmp_path / "again.json")
        assert_predicts(agent, KINDS_OF_3[name])
        assert_predicts(bm.load_agent(tmp_path / "again.json"), KINDS_OF_3[name])


def test_results_of_version_3():
    wanted = pd.read_csv(V3 / "summary.csv")
    pd.testing.assert_frame_equal(bm.load_results(V3 / "stored").summary()[wanted.columns], wanted, check_dtype=False)


def leaves(value, path=()):
    """The place of every field. Of a list, the first entry stands for all."""
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, entry in inner:
        if key not in ("diagnostics", "briefing"):
            yield (*path, key)
            yield from leaves(entry, (*path, key))


@pytest.mark.parametrize("name", KINDS_OF_3)
def test_damage_to_any_field_is_refused_or_harmless(name, tmp_path):
    kind, path = KINDS_OF_3[name], tmp_path / "agent.json"
    bm.load_agent(V3 / f"kinds/{name}.{kind['stored'][0]}.json").save(path)
    text = path.read_text("utf-8")
    for number, (*parents, key) in enumerate(leaves(json.loads(text))):
        document = json.loads(text)
        reduce(getitem, parents, document)[key] = [None, "text", [], float("nan")][number % 4]
        path.write_text(json.dumps(document), "utf-8")
        try:
            agent = bm.load_agent(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            features = np.ones((2, agent.prior.dim))
            assert np.isfinite(agent.scores(features)).all(), (*parents, key)


V4 = V1.with_name("v4")
NEWEST = json.loads((V4 / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", NEWEST)
def test_priors_and_agents_of_version_4(kind):
    arms, agent = NEWEST[kind]["arms"], bm.load_agent(V4 / f"{kind}.json")
    assert bm.Hedged().start(agent.prior).predict(arms) == pytest.approx(NEWEST[kind]["fresh"])
    agent.update(arms[1], 1.0)
    assert agent.predict(arms) == pytest.approx(NEWEST[kind]["predictions"])
    assert agent.interval(arms) == pytest.approx(np.array(NEWEST[kind]["intervals"]))


WANDERING = json.loads((V4 / "wandering.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", WANDERING)
def test_levels_that_wandered_in_version_4(kind, tmp_path):
    bm.Prior.load(V4 / f"{kind}.json").save(tmp_path / "again.json")
    for prior in (bm.Prior.load(V4 / f"{kind}.json"), bm.Prior.load(tmp_path / "again.json")):
        agent, ids = bm.BayesGreedy().start(prior), prior.schema.items.ids
        assert prior.half_life == WANDERING[kind]["half_life"]
        assert agent.predict(ids) == pytest.approx(WANDERING[kind]["predictions"])
        assert agent.interval(ids) == pytest.approx(np.array(WANDERING[kind]["intervals"]))


def test_an_update_keeps_what_version_4_had_learnt_of_a_new_item():
    prior = bm.Prior.load(V4 / "fashions.json")
    rows = pd.DataFrame({"item": [1, 2, 3], "y": 0, "day": pd.Timestamp("2025-04-01 00:10")})
    after = prior.updated(bm.TaskLogs.from_frame(rows, item="item", reward="y", time="day"))
    assert bm.BayesGreedy().start(after).predict(range(7)) == pytest.approx(
        WANDERING["fashions"]["predictions"], abs=0.04
    )


def stored_priors():
    yield V1 / "prior.json"
    yield from (V2 / f"kinds/{name}.json" for name in KINDS)
    yield from (V3 / f"kinds/{name}.json" for name in KINDS_OF_3)
    yield from (V4 / f"{name}.json" for name in (*NEWEST, *WANDERING))


def made_up(columns, rng, count):
    """Cells that a prior with these columns can read."""
    drawn = {c.name: rng.choice(c.categories, count) if c.categories else rng.normal(size=count) for c in columns}
    return pd.DataFrame(drawn, range(count))


@pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")
@pytest.mark.parametrize("path", list(stored_priors()), ids=lambda path: str(path.relative_to(V1.parent)))
def test_every_stored_prior_learns_from_an_update(path, rng, tmp_path):
    prior = bm.load_agent(path).prior if "banditmeta-agent" in path.read_text("utf-8")[:60] else bm.Prior.load(path)
    schema, users = prior.schema, np.arange(200) // 4
    arms = made_up(schema.columns, rng, 200) if schema else rng.normal(size=(200, prior.dim))
    if schema and schema.items:
        arms[schema.items.name] = rng.choice(schema.items.ids, 200)

    def predicted(prior):
        return bm.BayesGreedy().start(prior).predict(arms)

    before = predicted(prior)
    is_lucky = np.argsort(np.argsort(before)) < 100  # The worse half now pays more.
    low, high = prior.model.likelihood.bounds
    rewards = np.where(is_lucky, high, low) if np.isfinite(high) else np.maximum(before + prior.noise * is_lucky, low)
    if schema:
        item = schema.items and schema.items.name
        context = [column.name for column in schema.columns if item]
        logs = bm.TaskLogs.from_frame(
            arms.assign(who=users, won=rewards), task="who", reward="won", item=item, context=context
        )
    else:
        logs = bm.TaskLogs(users, arms, rewards)
    prior.updated(logs).save(tmp_path / "updated.json")
    after = predicted(bm.Prior.load(tmp_path / "updated.json"))
    assert np.mean((after - rewards) ** 2) < np.mean((before - rewards) ** 2)


V5 = V1.with_name("v5")
OF_5 = json.loads((V5 / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", OF_5)
def test_priors_and_agents_of_version_5(kind):
    agent = bm.load_agent(V5 / f"{kind}.json")
    assert (agent.prior.half_life, agent.horizon, agent.later_rounds) == (OF_5[kind]["half_life"], 30, 100)
    assert agent.predict(range(6)) == pytest.approx(OF_5[kind]["predictions"])


@pytest.mark.parametrize("version", [V4, V5], ids=["4", "5"])
def test_a_results_folder_opens_and_runs_again(version, cli, tmp_path):
    folder, wanted = (
        shutil.copytree(version / "stored", tmp_path / "stored"),
        pd.read_csv(version / "stored/summary.csv"),
    )
    numbers = ["regret", "ci_low", "ci_high"]
    assert bm.load_results(folder).summary()[numbers].to_numpy() == pytest.approx(wanted[numbers].to_numpy(), rel=1e-5)
    assert cli("run", folder, "--out", "again")[0] == 0
    assert bm.load_results("again").summary()["method"].tolist() == wanted["method"].tolist()


def test_an_agent_of_choices_of_version_5():
    arms = pd.DataFrame({"a": [0, 1, 1], "b": [0, 0, 1]})
    assert bm.load_agent(V5 / "choices.json").predict(arms) == pytest.approx([0.20947, 0.547787, 0.242742], abs=1e-5)
