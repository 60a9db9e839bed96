from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import banditmeta as bm

MEANS, CHANCES = np.array([0.0, 1, 3]), np.array([0.6, 0.3, 0.1])
ROLES = {"task": "user", "reward": "y", "item": "item", "propensity": "p"}


@dataclass(frozen=True)
class Always:
    position: int = 2

    def start(self, prior, rng=None):
        return self

    def choose(self, arms):
        return self.position

    def update(self, features, reward):
        pass


class Mostly(Always):
    def probabilities(self, arms):
        return [0.1, 0.1, 0.8]


def drawn(seed=0, users=150):
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.integers(5, 30, users))
    item = rng.choice(3, len(user), p=CHANCES)
    y = MEANS[item] + rng.normal(2, 1, users)[user] + rng.normal(0, 0.5, len(user))
    return pd.DataFrame({"user": user, "item": item, "y": y, "p": CHANCES[item]})


def evaluated(frame, methods, **options):
    return bm.evaluate(bm.TaskLogs.from_frame(frame, **ROLES), methods, **options)


def test_estimates_and_intervals_match_clustered_regressions():
    frame = drawn()
    methods = [
        bm.Method("always", None, Always()),
        bm.Method("mostly", None, Mostly()),
        "random",
        "item-mean",
        "ada-ts",
    ]
    found = evaluated(frame, methods).summary().set_index(["method", "estimator"])

    def clustered(y, weights=1.0):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": frame["user"]}, "use_t": True}
        fit = sm.WLS(y, np.ones(len(y)), weights).fit(**options)
        return pytest.approx([fit.params.item(), *fit.conf_int().iloc[0]], rel=1e-3)

    for name, chances in {"mostly": [0.1, 0.1, 0.8], "random": [1 / 3] * 3}.items():
        w = np.array(chances)[frame["item"]] / frame["p"]
        assert found.loc[(name, "ips"), ["value", "ci_low", "ci_high"]].tolist() == clustered(w * frame["y"])
        assert found.loc[(name, "snips"), ["value", "ci_low", "ci_high"]].tolist() == clustered(frame["y"], w)
        assert found.loc[(name, "ips"), ["lift", "lift_low", "lift_high"]].tolist() == clustered((w - 1) * frame["y"])
        assert found.loc[(name, "ips"), "effective_rows"] == pytest.approx(w.sum() ** 2 / (w @ w))
    assert found.loc["always", "value"].tolist() == pytest.approx(found.loc["item-mean", "value"].tolist())
    assert found.loc[[("always", "doubly-robust"), ("always", "direct")], "value"].tolist() == pytest.approx(
        [5, 5], abs=0.25
    )
    assert found.loc[("ada-ts", "doubly-robust"), "value"] > 4.5
    assert found.loc[("logging", "logged"), "value"] == pytest.approx(frame["y"].mean())
    assert found.loc["always", "rests_on"].tolist() == ["propensities", "propensities", "model", "propensities"]
    widths = (found["ci_high"] - found["ci_low"])["always"]
    assert widths["doubly-robust"] < widths["ips"] / 2


def test_an_agent_is_asked_before_it_sees_a_row_and_its_prior_never_saw_the_task():
    class Spy(Always):
        def start(self, prior, rng=None):
            calls.append([prior.diagnostics["rewards"]])
            return Agent(calls[-1])

    class Agent:
        def __init__(self, own):
            self.choose, self.update = lambda arms: own.append("asked") or 0, lambda x, reward: own.append(reward)

    class Learner:
        def fit(self, logs):
            return bm.Prior(np.zeros(logs.dim), np.eye(logs.dim), 1, diagnostics={"rewards": set(logs.reward)})

    frame, calls = drawn(users=9).groupby("user").head(5).assign(at=lambda own: -own.index), []
    with pytest.warns(bm.DataWarning, match="effective rows"):
        bm.evaluate(bm.TaskLogs.from_frame(frame, **ROLES, time="at"), [bm.Method("spy", Learner(), Spy())], folds=3)
    wanted = [[step for y in own["y"][::-1] for step in ("asked", y)] for _, own in frame.groupby("user")]
    assert sorted(own[1:] for own in calls) == sorted(wanted)
    assert not any(own[0] & set(own[1:]) for own in calls)


def test_bad_propensities_are_refused_or_noted():
    frame = drawn()
    for wrong in (0, 1.5, -0.1):
        with pytest.raises(ValueError, match=r"row 7, column 'p'.*not a propensity"):
            evaluated(frame.assign(p=frame["p"].mask(frame.index == 7, wrong)), ["random"])
    with pytest.warns(bm.DataWarning, match=r"weights average (1.9|2.0)"):
        evaluated(frame.assign(p=frame["p"] / 2), ["random"], folds=2)
    with pytest.warns(bm.DataWarning, match="name it in propensity"):
        logs = bm.TaskLogs.from_frame(
            frame.rename(columns={"p": "propensity_score"}), task="user", reward="y", item="item"
        )
    with pytest.raises(ValueError, match="each row needs the chance"):
        bm.evaluate(logs, ["random"])


def test_heartsteps_and_open_bandit(real_data):
    roles = {"task": "user", "reward": "log_steps", "item": "send", "propensity": "propensity", "time": "time"}
    methods = [bm.Method(name, None, Always(at)) for at, name in enumerate(["never", "always"])]
    found = bm.evaluate(bm.read_logs(real_data / "heartsteps.csv", **roles), methods, folds=2).summary()
    assert found.query("estimator == 'snips'")["value"].diff().iloc[1] == pytest.approx(0.1175, abs=5e-5)

    frame = pd.read_csv(real_data / "open-bandit/bts.csv.gz").reset_index()
    roles = {"task": "index", "reward": "click", "item": "item_id", "propensity": "propensity_score", "features": []}
    with pytest.warns(bm.DataWarning, match="only 42 rewards are not 0"):
        ips = bm.evaluate(bm.TaskLogs.from_frame(frame, **roles), ["random"], folds=2).summary().iloc[1]
    assert ips["value"] == pytest.approx(0.00236, abs=5e-6)
    assert ips["ci_high"] > 1.5 * ips["value"]


@pytest.fixture
def priced(rng):
    """Dearer items pay less, and each one's price varies a little."""
    item = rng.integers(4, size=6000)
    price = np.array([2, 4, 6, 20])[item] + rng.normal(0, 0.3, 6000)
    y = np.array([9.4, 8.8, 8.2, 9])[item] - 0.2 * price + rng.normal(0, 0.3, 6000)
    return pd.DataFrame({"user": np.arange(6000) // 20, "item": item, "price": price, "p": 0.25, "y": y})


def test_a_column_that_follows_the_item_keeps_each_items_own_value(priced, tmp_path):
    with pytest.warns(bm.DataWarning, match="column 'price', since the item explains 100%"):
        logs = bm.TaskLogs.from_frame(priced, **ROLES)
    summary = bm.evaluate(logs, ["pooled", "item-mean"]).summary().query("estimator not in ('ips', 'logged')")
    assert summary["value"].to_numpy() == pytest.approx(9, abs=0.05)

    bm.Pooled().fit(logs).save(tmp_path / "prior.json")
    prior = bm.Prior.load(tmp_path / "prior.json")
    agent = bm.BayesGreedy().start(prior)
    assert agent.recommend() == agent.recommend(among=[3, 2, 1, 0]) == [0, 1, 2, 3]
    assert agent.recommend(among=pd.DataFrame({"item": [0, 1], "price": [20, 4]})) == [1, 0]
    more = prior.with_items(pd.DataFrame({"item": [7, 8], "price": [40, 1]}))
    assert bm.BayesGreedy().start(more).recommend(among=[7, 8, 3]) == [8, 3, 7]
    with pytest.warns(bm.DataWarning, match="never saw"):
        assert agent.recommend(among=[3, 9, 0]) == [0, 9, 3]
    with pytest.warns(bm.DataWarning, match="'price' is not used here"):
        agent.recommend(context={"price": 3})


def test_estimators_that_disagree_get_a_note(priced):
    logs = bm.TaskLogs.from_frame(priced, **ROLES, context=["price"])
    with pytest.warns(bm.DataWarning, match="snips .* and doubly-robust .* disagree"):
        bm.evaluate(logs, ["pooled"])


def by_estimator(frame, policy):
    summary = evaluated(frame, [bm.Method("mine", None, policy)], folds=2).summary().set_index("estimator")
    return summary.assign(width=summary["ci_high"] - summary["ci_low"])


def test_the_weights_correct_a_wrong_model(rng):
    class FollowTheSign(Always):
        def choose(self, arms):
            return int(arms[0, 1] > 0)

    # The model is additive in z and the item, and so sees nothing to gain. The truth is E|z|.
    z, item = rng.standard_normal(3000), rng.integers(2, size=3000)
    frame = pd.DataFrame({"user": np.arange(3000) // 10, "item": item, "z": z, "y": z * (2 * item - 1), "p": 0.5})
    values = by_estimator(frame, FollowTheSign())["value"]
    assert values[["direct", "doubly-robust"]].tolist() == pytest.approx([0, np.sqrt(2 / np.pi)], abs=0.08)


def test_the_model_predicts_a_row_before_it_learns_from_it(rng):
    # A user's reward is unknown in the first of their two rows, and known in the second.
    level, item = np.repeat(rng.standard_normal(2000), 2), rng.integers(4, size=4000)
    y = level + rng.normal(0, 0.1, 4000)
    found = by_estimator(pd.DataFrame({"user": np.arange(4000) // 2, "item": item, "y": y, "p": 0.25}), Always())
    # A user adds level/2 to the direct estimate, and (1 + w)·level/2 to the corrected one, where E (1 + w)² = 7.
    widths = found.loc[["direct", "doubly-robust"], "width"] / found.loc["logged", "width"]
    assert widths.tolist() == pytest.approx([0.5, np.sqrt(7) / 2], rel=0.1)


@pytest.mark.parametrize("ids", [[10, 20, 30, 40], ["aaa", "b", "cc", "dddd"]], ids=str)
def test_arms_are_in_the_order_of_the_ids_whichever_came_first(ids, rng):
    place = np.append([2, 0, 3, 1], rng.integers(4, size=1996))
    frame = pd.DataFrame(
        {"user": np.arange(2000) // 10, "item": np.array(ids)[place], "y": rng.normal(10 * place), "p": 0.25}
    )
    for position in range(2):
        values = by_estimator(frame, Always(position))["value"]
        assert values[["snips", "direct", "doubly-robust"]].tolist() == pytest.approx([10 * position] * 3, abs=0.2)
