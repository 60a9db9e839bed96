import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import banditmeta as bm
from banditmeta.inference import posterior as posterior_module
from banditmeta.inference.index import FRESH, index_of

DETERMINISTIC = [bm.Greedy(), bm.BayesGreedy(), bm.LinUCB(), bm.Hedged(), bm.EpsilonGreedy(0)]
BAYESIAN = [bm.BayesGreedy(), bm.LinUCB(), bm.LinTS(), bm.EpsilonGreedy(0.2)]
LEARNING = [*BAYESIAN, bm.Greedy(), bm.Hedged()]
ALL = [*LEARNING, bm.Uniform()]
shapes = {"seed": st.integers(0, 10**6), "dim": st.integers(1, 20), "columns": st.integers(0, 24)}


def random_prior(rng, dim, columns):
    return bm.Prior(rng.standard_normal(dim), rng.standard_normal((dim, columns)), 0.7)


def batch_posterior(prior, X, y):
    C = prior.covariance
    gain = np.linalg.solve(X @ C @ X.T + prior.noise**2 * np.eye(len(y)), X @ C).T
    return prior.mean + gain @ (y - X @ prior.mean), C - gain @ X @ C


def taught(policy, prior, X, y):
    agent = policy.start(prior, rng=0)
    for x, reward in zip(X, y, strict=True):
        agent.update(x, reward)
    return agent


@given(**shapes)
def test_online_updates_equal_the_batch_posterior(seed, dim, columns):
    rng = np.random.default_rng(seed)
    prior, X, y = random_prior(rng, dim, columns), rng.standard_normal((15, dim)), rng.standard_normal(15)
    mean, covariance = batch_posterior(prior, X, y)
    agent, arms = taught(bm.LinUCB(alpha=2), prior, X, y), rng.standard_normal((4, dim))
    assert agent.weights == pytest.approx(mean, abs=1e-8)
    assert agent.scores(arms) == pytest.approx(arms @ mean + 2 * np.sqrt(np.vecdot(arms @ covariance, arms)), abs=1e-6)


@pytest.mark.parametrize("policy", DETERMINISTIC, ids=repr)
@given(**shapes, at_once=st.sampled_from([1, 90, 2**19]))
def test_one_task_and_batched_agents_agree(policy, seed, dim, columns, at_once):
    rng = np.random.default_rng(seed)
    prior = random_prior(rng, dim, columns)
    team, agents = policy.start_batch(prior, 5, rng=0), [policy.start(prior, rng=0) for _ in range(5)]
    for _ in range(8):
        arms, rewards = rng.standard_normal((5, 4, dim)), rng.standard_normal(5)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(posterior_module, "ARMS_AT_ONCE", at_once)
            choices = team.choose(arms)
        assert choices.tolist() == [agent.choose(own) for agent, own in zip(agents, arms, strict=True)]
        team.update(arms[np.arange(5), choices], rewards)
        for agent, x, reward in zip(agents, arms[np.arange(5), choices], rewards, strict=True):
            agent.update(x, reward)
    assert team.weights == pytest.approx(np.array([agent.weights for agent in agents]), rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("policy", ALL, ids=repr)
def test_a_batch_of_one_draws_like_one_agent(policy, rng):
    prior, arms = random_prior(rng, 4, 2), rng.standard_normal((30, 5, 4))
    team, agent = policy.start_batch(prior, 1, rng=3), policy.start(prior, rng=3)
    assert [team.choose(X[None])[0] for X in arms] == [agent.choose(X) for X in arms]


@given(seed=st.integers(0, 10**6), rank=st.integers(1, 8), kind=st.sampled_from(["fresh", "repeats", "collinear"]))
def test_greedy_chooses_like_a_loop_that_calls_lstsq(seed, rank, kind):
    rng = np.random.default_rng(seed)
    prior = bm.Prior(rng.standard_normal(8), rng.standard_normal((8, 10)), 1, rank=rank)
    pool = (
        rng.standard_normal((6, 8)) if kind == "repeats" else rng.standard_normal((99, 3)) @ rng.standard_normal((3, 8))
    )
    agent, F, X, y = bm.Greedy().start(prior), prior.factor[:, :rank], np.zeros((0, 8)), np.zeros(0)
    for _ in range(30):
        arms = rng.standard_normal((4, 8)) if kind == "fresh" else rng.choice(pool, 4, replace=False)
        w = prior.mean + F @ np.linalg.lstsq(X @ F, y - X @ prior.mean, rcond=1e-11)[0]
        assert agent.weights == pytest.approx(w, rel=1e-6, abs=1e-7)
        best = agent.choose(arms)
        assert best == np.argmax(arms @ w)
        X, y = np.vstack([X, arms[best]]), np.append(y, rng.standard_normal())
        agent.update(X[-1], y[-1])


@pytest.mark.parametrize("at_once", [False, True])
def test_the_automatic_bonus_grows_for_a_neglected_arm(at_once):
    pulls = np.array([70, 9, 0])
    X, y = np.repeat(np.eye(3), pulls, axis=0), np.zeros(79)
    X = np.column_stack([X, np.arange(79)])  # A context without a weight, so that no arm comes again.
    prior, arms = bm.Prior(np.zeros(4), np.eye(4, 3), 2.0), np.eye(3, 4)
    agent = taught(bm.LinUCB(alpha="auto"), prior, X[: 1 if at_once else None], y[: 1 if at_once else None])
    if at_once:
        agent.update(X[1:], y[1:])
    v = 1 / (1 + pulls / 4)
    neglect = 80 * v / (v + 4) / (2 * np.sum(1 - v) + 1)
    assert neglect[0] < 1 < neglect[1] < neglect[2]
    rounds = np.minimum(FRESH * neglect.clip(1) ** 3, 2 * 79)
    assert agent.scores(arms) == pytest.approx(np.sqrt(v) * list(map(index_of, rounds)))


def test_a_jitter_changes_no_score(rng):
    prior, arms = random_prior(rng, 4, 4), rng.standard_normal((3, 4))
    X, y = arms[[0] * 50], rng.standard_normal(50)
    exact, jittered = (taught(bm.Hedged(), prior, X + rng.normal(0, size, X.shape), y) for size in (0, 1e-9))
    assert jittered.scores(arms) == pytest.approx(exact.scores(arms))


def test_hedged_weighs_two_posteriors_by_their_evidence(rng):
    scale, X, y, arms = np.array([1, 2, 4.0]), rng.standard_normal((3, 3)), rng.standard_normal(3), np.eye(3)
    learned = bm.Prior([1, 0, 0], [[1], [0.5], [0]], 0.7, feature_scale=scale)
    broad = bm.Prior([0, 0, 0], np.diag(1 / scale), 0.7)  # E w² sums to 3 on the scaled features.
    evidence = [
        multivariate_normal(X @ p.mean, X @ p.covariance @ X.T + 0.49 * np.eye(3)).pdf(y) for p in (learned, broad)
    ]
    scores = [taught(bm.LinUCB(alpha="auto"), prior, X, y).scores(arms) for prior in (learned, broad)]
    wanted = np.average(scores, axis=0, weights=np.array([0.95, 0.05]) * evidence)
    assert taught(bm.Hedged(), learned, X, y).scores(arms) == pytest.approx(wanted)


@pytest.mark.parametrize("policy", ALL, ids=repr)
def test_conforms(policy):
    assert bm.testing.check_policy(policy) is None


@pytest.mark.parametrize("policy", DETERMINISTIC, ids=repr)
def test_the_same_arm_wins_in_any_order(policy, rng):
    agent, arms = policy.start(random_prior(rng, 5, 3)), rng.standard_normal((9, 5))
    orders = [rng.permutation(9) for _ in range(10)]
    assert len({order[agent.choose(arms[order])] for order in orders}) == 1


@pytest.mark.parametrize("policy", ALL, ids=repr)
def test_ties_are_broken_evenly_and_only_among_available_arms(policy, rng):
    prior, arms = random_prior(rng, 33, 5), np.tile(rng.standard_normal(33), (7, 1))
    agent = policy.start(prior, rng=0)
    assert {agent.choose(arms) for _ in range(150)} == set(range(7))
    choices = policy.start_batch(prior, 3000, rng=0).choose(
        np.tile(arms, (3000, 1, 1)), np.tile(np.arange(7) > 3, (3000, 1))
    )
    assert np.bincount(choices) / 3000 == pytest.approx([0] * 4 + [1 / 3] * 3, abs=0.04)


@pytest.mark.parametrize("policy", BAYESIAN, ids=repr)
def test_any_real_reward_gives_closed_form_ridge(policy, rng):
    X, y = rng.standard_normal((3, 2)), np.array([-2.5, 0, 7])
    agent = taught(policy, bm.Prior([0, 0], np.eye(2), 1), X, y)
    assert agent.weights == pytest.approx(np.linalg.solve(X.T @ X + np.eye(2), X.T @ y))


@pytest.mark.parametrize(("prior_std", "updates", "variance"), [(2, 0, 4), (1, 99, 0.01)])
def test_thompson_samples_have_the_posterior_variance(prior_std, updates, variance):
    agent = taught(bm.LinTS(), bm.Prior([0], [[prior_std]], 1), np.ones((updates, 1)), np.ones(updates))
    draws = [agent.scores([[1]])[0] for _ in range(4000)]
    assert np.var(draws) == pytest.approx(variance, rel=0.08)
    assert np.mean(draws) == pytest.approx(agent.weights[0], abs=4 * np.sqrt(variance / 4000))


def test_thompson_draws_once_for_all_arms_and_follows_its_seed(rng):
    prior, arms = bm.Prior(np.zeros(9), np.eye(9), 1), rng.standard_normal((20, 5, 9))
    assert len(set(bm.LinTS().start(prior, rng=0).scores(arms[0, [0] * 7]))) == 1
    first, again, other = (list(map(bm.LinTS().start(prior, rng=seed).choose, arms)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_bonus_is_alpha_standard_deviations():
    assert bm.LinUCB(alpha=2).start(bm.Prior([0], [[0.1]], 1)).scores([[1]]) == pytest.approx([0.2])


def test_epsilon_is_the_chance_of_a_random_arm():
    team = bm.EpsilonGreedy(0.4).start_batch(bm.Prior([1], [[1]], 1), 10_000, rng=0)
    choices = team.choose(np.tile([[1.0], [0], [0], [0]], (10_000, 1, 1)))
    assert np.bincount(choices) / 10_000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.015)


@pytest.mark.parametrize("policy", LEARNING, ids=repr)
def test_a_rank_3_prior_in_50_dimensions_learns(policy, rng):
    prior, X = random_prior(rng, 50, 3), rng.standard_normal((200, 50))
    w = prior.mean + prior.factor @ [1, -1, 0.5]
    assert taught(policy, prior, X, X @ w).weights == pytest.approx(w, abs=0.01)


@pytest.mark.parametrize("policy", [bm.LinUCB(), bm.Greedy(), bm.Hedged()], ids=repr)
def test_a_huge_duplicated_column_stays_near_the_batch_fit(policy, rng):
    Z = rng.standard_normal((20_000, 2))
    X, y = Z[:, [0, 0, 1]] * [1e8, 1e8, 1], Z @ [1, -2] + rng.standard_normal(20_000)
    agent = taught(policy, bm.Prior(np.zeros(3), np.eye(3), 1), X, y)
    assert np.isfinite(agent.scores(X[:50])).all()
    assert X[:50] @ agent.weights == pytest.approx(Z[:50] @ np.linalg.lstsq(Z, y)[0], abs=0.01)


@pytest.mark.parametrize("policy", ALL, ids=repr)
def test_bad_input_is_refused_and_changes_nothing(policy, rng):
    prior, arms = random_prior(rng, 2, 2), rng.standard_normal((3, 2))
    agent, twin, team = policy.start(prior, rng=0), policy.start(prior, rng=0), policy.start_batch(prior, 2)
    for call, message in [
        (lambda: agent.update([1, 1], np.nan), "reward is nan"),
        (lambda: agent.update([1, 1], -np.inf), "reward is -inf"),
        (lambda: agent.update([1, np.inf], 1), r"features\[1\] is inf"),
        (lambda: agent.update([1, 1, 1], 1), "features must have shape"),
        (lambda: agent.update([1, 1], "4"), "reward must be"),
        (lambda: agent.choose([[np.nan, 1]]), r"arms\[0, 0\] is nan"),
        (lambda: agent.choose(np.zeros((0, 2))), "empty"),
        (lambda: agent.choose([1, 1]), "arms must have shape"),
        (lambda: team.update(np.ones((2, 2)), [1, np.nan]), r"rewards\[1\]"),
        (lambda: team.choose(np.ones((2, 1, 2)), [[True], [False]]), "task 1 with no arm"),
        (lambda: policy.start("prior.json"), "must be a Prior"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert agent.scores(arms).tolist() == twin.scores(arms).tolist()
    assert team.weights.tolist() == policy.start_batch(prior, 2).weights.tolist()


@pytest.mark.parametrize("seed", ["seven", -1, 0.5])
def test_a_bad_rng_is_named(seed):
    with pytest.raises(ValueError, match="rng must be"):
        bm.LinTS().start(bm.Prior([0], [[1]], 1), rng=seed)
    with pytest.raises(ValueError, match="rng must be"):
        bm.Gaussian().sample(seed)
