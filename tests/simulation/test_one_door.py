"""What a part may do follows from what it has, and never from where it was defined."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.baselines import BASELINES
from banditmeta.environments import ENVIRONMENTS
from banditmeta.learners import ITEM_LEARNERS, LEARNERS
from banditmeta.policies import POLICIES
from banditmeta.simulation.methods import NAMED
from banditmeta.simulation.protocols import PROTOCOLS

WORLD = bm.Gaussian(
    dim=3, rank=1, arms=3, past_tasks=12, past_rounds=6, new_tasks=12, rounds=3, mean_std=0.5, profile_dim=1
)
SETTINGS = {"AlternatingLeastSquares": {"rank": 1}, "EpsilonGreedy": {"epsilon": 0.3}, "BOSS": {"experts": 50}}
#: What these return is wrapped too.
MAKERS = "start", "start_batch", "start_population", "sample", "episode", "subset"


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        found = getattr(self.inner, name)
        if name not in MAKERS:
            return found
        return lambda *arguments, **named: Forwarding(found(*arguments, **named))


def subclassed(part):
    copy = object.__new__(type("Same", (type(part),), {}))
    vars(copy).update(vars(part))
    return copy


def made(table):
    return [make(**SETTINGS.get(name, {})) for name, make in table.items()]


def played(environment, methods, protocol, **options):
    options = {"repeats": 1, "progress": False, "measures": ["simple-regret"]} | options
    results = bm.compare(environment, methods, protocol=protocol, **options)
    return results.tasks().assign(told=str(results.summary()["told"].tolist()))


def check_alike(environment, methods, protocol, role):
    """Names seed the draws, so each kind has a run of its own."""
    wanted = played(environment, methods, protocol)
    for change in (subclassed, Forwarding):
        if role == "environment":
            found = played(change(environment), methods, protocol)
        else:
            found = played(environment, [replace(m, **{role: change(getattr(m, role))}) for m in methods], protocol)
        pd.testing.assert_frame_equal(found, wanted, check_exact=True)


@pytest.fixture(scope="module")
def films(make_ratings, with_ids):
    return bm.Table(with_ids(*make_ratings(users=40, films=12, each=8)), arms=3, rounds=3, past_tasks=28, new_tasks=12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_learners(protocol, films):
    methods = [bm.Method(repr(learner), learner, bm.LinTS(), growth=3) for learner in made(LEARNERS)]
    check_alike(WORLD, [*methods, NAMED["oful"], NAMED["mix-ts"]], protocol, "learner")
    methods = [bm.Method(repr(learner), learner, bm.LinTS(), growth=3) for learner in made(ITEM_LEARNERS)]
    check_alike(films, methods, protocol, "learner")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("law", ["normal", "ball"])
def test_policies_and_published_algorithms(protocol, law):
    methods = [bm.Method(repr(policy), bm.Pooled(), policy, growth=3) for policy in made(POLICIES)]
    methods += [bm.Method(repr(policy), bm.baselines.Briefing(), policy) for policy in made(BASELINES)]
    able = [method for method in methods if not method.refusal(protocol, ball=law == "ball")]
    check_alike(replace(WORLD, arm_law=law, likelihood="bernoulli"), able, protocol, "policy")


def test_policies_on_items_with_profiles(films, film_prior):
    for learner, protocol in (bm.EmpiricalBayes(), "transfer"), (bm.ItemMean(), "interleaved"):
        check_alike(films, [bm.Method(repr(p), learner, p, growth=3) for p in made(POLICIES)], protocol, "policy")


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_environments(name, films, write_movielens):
    sizes = {"past_tasks": 20, "new_tasks": 4, "rounds": 3, "arms": 3}
    settings = {"gaussian": vars(WORLD), "movielens": {"data": write_movielens("100k"), **sizes}}
    settings |= {"table": {"data": films.data, **sizes}, "random-world": {"number": 6}}
    environment = ENVIRONMENTS[name](**settings[name])
    methods = [bm.Method("agents", None, bm.LinTS()), bm.Method("population", None, bm.baselines.HierTS())]
    for protocol in PROTOCOLS:
        # A random world has thousands of rounds, which take long one by one.
        check_alike(environment, methods[: 1 if name == "random-world" else 2], protocol, "environment")


def test_a_learners_seed_draws_the_item_vectors_for_any_class(make_ratings, with_ids):
    from banditmeta.learners.interface import fit_any

    logs, learner = with_ids(*make_ratings()), bm.Pooled(seed=3)
    assert np.array_equal(fit_any(Forwarding(learner), logs, None).mean, learner.fit(logs).mean)


@pytest.mark.parametrize("protocol", ["lifelong", "concurrent"])
def test_a_subclass_that_changes_fit_is_never_bypassed(protocol):
    class Narrow(bm.EmpiricalBayes):
        def fit(self, logs):
            return replace(prior := super().fit(logs), factor=1e-3 * prior.factor)

    world = replace(WORLD, new_tasks=20, rounds=6)
    narrow, wrapped, parent = (
        played(world, [bm.Method("mine", learner, bm.LinUCB())], protocol)
        for learner in (Narrow(), SimpleNamespace(fit=Narrow().fit), bm.EmpiricalBayes())
    )
    assert narrow.equals(wrapped) and not narrow.equals(parent)


def test_a_wrapper_that_changes_an_episode_is_never_bypassed():
    class Doubling(Forwarding):
        def __getattr__(self, name):
            found = getattr(self.inner, name)
            return (lambda rng: Doubling(found(rng))) if name in ("sample", "episode") else found

        def step(self, choices):
            return tuple(2 * values for values in self.inner.step(choices))

    methods = [bm.Method("first", None, SimpleNamespace(start=lambda prior, rng: First()))]
    plain, doubled = (played(world, methods, "lifelong")["regret"] for world in (WORLD, Doubling(WORLD)))
    assert doubled.tolist() == pytest.approx(2 * plain)


class First:
    def choose(self, arms):
        return 0

    def update(self, features, reward):
        pass


@pytest.mark.parametrize("protocol", ["lifelong", "concurrent", "interleaved"])
def test_any_learner_is_asked_for_its_first_prior(protocol):
    starts = []

    class Counting:
        def first_prior(self, dim):
            return {"rows": 0, "dim": dim}

        def fit(self, logs):
            return {"rows": logs.n_rows}

    policy = SimpleNamespace(start=lambda learnt, rng: starts.append(learnt) or First())
    played(WORLD, [bm.Method("mine", Counting(), policy)], protocol, measures=[])
    assert starts[0] == {"rows": 0, "dim": 3}
    assert starts[-1]["rows"] > 0


class Sums:
    """Adds to what it started from."""

    def __init__(self, copies, learnt=None):
        self.copies, self.learnt = copies, learnt

    def start(self, learnt, rng=None):
        return Sums(self.copies, {"sums": learnt["sums"].copy()} if self.copies else learnt)

    def choose(self, arms):
        return int(np.argmax(arms @ self.learnt["sums"][:3]))

    def update(self, features, reward):
        self.learnt["sums"][:3] += features * reward


class Zeros:
    def __init__(self, size, locks=False):
        self.size, self.locks = size, locks

    def fit(self, logs):
        return {"sums": np.zeros(self.size), "lock": self.locks and threading.Lock()}


@pytest.mark.parametrize(("size", "locks"), [(3, False), (10**6, False), (3, True)])
def test_a_careless_agent_reaches_no_other_method(size, locks):
    """A small object is copied, a large array is read-only, and what cannot be copied is fitted for each method."""
    careful, careless = (bm.Method(str(copies), Zeros(size, locks), Sums(copies)) for copies in (True, False))
    alone = bm.compare(WORLD, [careful], repeats=1).summary()["regret"].item()
    try:
        results = bm.compare(WORLD, [careless, careful], repeats=1)
    except bm.StudyError as error:
        results = error.results
    regret = results.summary().set_index("method")["regret"]
    assert regret["True"] == alone
    assert locks or (regret["False"] == alone if size == 3 else "read-only" in results.failures[0])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("delay", [0, [0, 2]])
@pytest.mark.parametrize("kind", ["plain", "batch", "population"])
def test_ids_and_the_horizon_reach_whoever_names_them(films, protocol, delay, kind):
    horizons, seen, logged = set(), {}, []

    def note(features, ids):
        for x, item in zip(np.reshape(features, (np.size(ids), -1)), np.ravel(ids).tolist(), strict=True):
            assert seen.setdefault(item, x.tobytes()) == x.tobytes()
        return np.zeros(np.shape(ids)[:-1], dtype=int)

    def starting(**methods):
        return lambda *_, rng, horizon: horizons.add(horizon) or SimpleNamespace(**methods)

    plain = starting(choose=lambda arms, items: int(note(arms, items)), update=lambda x, y, item: note(x, [item]))
    batch = starting(choose=lambda arms, mask, items: note(arms, items), update=lambda x, y, items: note(x, items))
    sharing = starting(choose=lambda t, arms, _, items: note(arms, items), update=lambda t, x, y, items: note(x, items))
    policy = {"plain": {"start": plain}, "batch": {"start": plain, "start_batch": batch}}
    learner = SimpleNamespace(fit=lambda logs: logged.append(logs.item) or bm.Pooled().fit(logs), fewest_tasks=1)
    method = bm.Method("spy", learner, SimpleNamespace(**policy.get(kind, {"start_population": sharing})), growth=3)
    plays = bm.compare(films, [method], protocol=protocol, delay=delay, repeats=1, traces=True).plays()
    assert horizons == {3}
    assert set(plays["item"]) <= seen.keys() <= set(range(100, 112))
    assert all(set(items) <= set(range(100, 112)) for items in logged)


@pytest.mark.parametrize("policy", made(POLICIES), ids=repr)
@pytest.mark.parametrize("drift", [0, 0.2])
def test_some_tasks_of_a_batch_act_as_agents_of_their_own_would(policy, drift, film_prior, rng):
    prior = replace(film_prior, drift=drift)
    profiles, ids = rng.random((4, len(prior.profile_mean))), prior.schema.items.ids[:5]
    arms = rng.standard_normal((5, prior.dim))
    batch, agents = policy.start_batch(prior, 4, profiles=profiles), [policy.start(prior, profile=p) for p in profiles]
    for tasks in [3, 1], [1], [0, 1, 2, 3], [2, 3]:
        played, rewards = rng.integers(5, size=(len(tasks), 3)), rng.normal(3, 1, (len(tasks), 3))
        batch.update(arms[played[:, 0]], rewards[:, 0], ids[played[:, 0]], tasks=tasks)
        batch.update_history(arms[played[:, 1:]], rewards[:, 1:], ids[played[:, 1:]], tasks=tasks)
        for task, own, paid in zip(tasks, played, rewards, strict=True):
            for arm, reward in zip(own, paid, strict=True):
                agents[task].update(arms[arm], reward, ids[arm])
    found = batch.expected_rewards([arms] * 2, items=[ids] * 2, tasks=[3, 0])
    assert found == pytest.approx(np.array([agents[task].expected_rewards(arms, items=ids) for task in (3, 0)]))
    if isinstance(policy, bm.Hedged):
        assert batch.scores([arms] * 4, items=[ids] * 4)[1] == pytest.approx(agents[1].scores(arms, items=ids))
    with pytest.raises(ValueError, match="distinct positions"):
        batch.update(arms[:2], [1, 2], tasks=[1, 1])


@pytest.mark.parametrize("change", [np.float32, np.float16, lambda x: x.round(3)])
def test_a_vector_that_is_nearly_an_items_keeps_it(film_prior, change):
    from banditmeta.policies.catalogue import catalogue_arms

    agent, ids = bm.BayesGreedy().start(film_prior), film_prior.schema.items.ids
    agent.update([ids[7]] * 20, [9.0] * 20)
    arms = catalogue_arms(film_prior, None).features
    assert agent.predict(change(arms)) == pytest.approx(agent.predict(ids), abs=0.02)
    moved = arms + 0.3 * (np.arange(arms.shape[1]) == 1)
    assert agent.predict(moved, items=ids)[7] > agent.predict(moved)[7]


@pytest.mark.parametrize("implicit", [False, True])
def test_a_plain_plug_in_gets_the_belief_of_its_profile(implicit, film_prior, shop_prior):
    prior = shop_prior if implicit else film_prior
    profile, ids = prior.profile_mean + 0.3, prior.schema.items.ids
    told, given = bm.LinUCB().start(prior, profile=profile), bm.LinUCB().start(prior.for_profile(profile))
    assert given.scores(ids) == pytest.approx(told.scores(ids))


def test_a_wrapper_may_hand_its_arguments_to_a_policy_that_takes_none(films):
    def start(prior, rng):
        agent = First()
        return SimpleNamespace(
            choose=lambda *a, **k: agent.choose(*a, **k), update=lambda *a, **k: agent.update(*a, **k)
        )

    wrapper = SimpleNamespace(start=lambda *a, **k: start(*a, **k))
    assert len(played(films, [bm.Method("wrapped", None, wrapper)], "transfer")) == 12


def test_a_forwarding_wrapper_reaches_workers_and_cannot_pretend_to_be_tuned():
    method = bm.Method("mine", bm.Pooled(), Forwarding(bm.LinUCB()))
    alone, together = (played(WORLD, [method], "transfer", repeats=2, jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(alone, together)
    with pytest.raises(ValueError, match=r"grid has 'policy\.scale', which its class does not take"):
        played(WORLD, [bm.Method("mine", None, Forwarding(bm.baselines.OFUL()))], "transfer", tune=True)


def test_a_wrapped_agent_of_clicks_predicts_chances_and_not_log_odds():
    class Choosing(Forwarding):
        def choose(self, arms):
            return self.inner.choose(arms)

    class Policy:
        def start(self, prior, rng):
            return Choosing(bm.BayesGreedy().start(prior, rng=rng))

    world = replace(WORLD, likelihood="bernoulli", profile_dim=0)
    own, wrapped = (
        bm.few_shot_error(world, [bm.Method("mine", bm.Oracle(), policy)], [0, 2], repeats=1)["error"].to_numpy()
        for policy in (bm.BayesGreedy(), Policy())
    )
    assert wrapped == pytest.approx(own)


@pytest.mark.parametrize("later", [[256, 257], ["a", "longer"]])
def test_ids_of_another_type_in_later_rounds_stay_whole(later):
    learnt = []

    class Episode:
        offered_items = np.array([[0, 1]], dtype=np.int8)

        def offer(self):
            return np.eye(2)[None], None

        def step(self, choices):
            self.offered_items = np.array([later])
            return np.zeros(1), np.zeros(1)

    class Last:
        def start(self, prior, rng):
            return self

        def choose(self, arms):
            return 1

        def update(self, features, reward, item):
            learnt.append(item)

    class Shop:
        rounds = 4

        def sample(self, rng):
            return self

        def episode(self, rng):
            return Episode()

    environment = Shop()
    results = bm.compare(
        environment,
        [bm.Method("last", None, Last())],
        protocol="concurrent",
        delay=1,
        repeats=1,
        traces=True,
        progress=False,
    )
    assert learnt[:3] == [1, later[1], later[1]]
    assert list(map(str, results.plays()["item"])) == ["1", *[str(later[1])] * 3]
