"""Rewards that are not linear in the features."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from scipy.stats import multivariate_normal

import banditmeta as bm
from banditmeta.evaluation.findings import choices
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.mixed_model.network import Layers, TaskRows, loss_and_gradient
from banditmeta.learners.settings import Settings
from banditmeta.model.basis import Spline
from banditmeta.model.likelihoods import Normal

SQUARE = bm.Gaussian(dim=4, rank=1, link="square", past_tasks=100, past_rounds=20, new_tasks=60, rounds=30)
HOURS = np.linspace(0, 23.9, 120)


def wave(hours):
    return np.cos(2 * np.pi * (hours[:, None] / 12 - np.arange(5) / 5))


def menu(rng, clicks=False):
    frame = pd.DataFrame({"user": np.arange(3000) // 15, "item": rng.integers(5, size=3000)})
    frame = frame.assign(hour=rng.uniform(0, 24, 3000), idle=rng.random(3000))
    taste = wave(frame["hour"].to_numpy())[frame.index, frame["item"]]
    frame["y"] = 1.0 * (rng.logistic(size=3000) < 2 * taste) if clicks else rng.normal(taste, 0.5)
    ages = pd.DataFrame({"user": np.arange(200), "age": rng.uniform(20, 60, 200)})
    return bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", context=["hour"], profiles=ages)


@pytest.fixture(scope="module")
def hourly():
    logs = menu(np.random.default_rng(0))
    return logs, bm.Auto().fit(logs)


@pytest.fixture(scope="module")
def squared():
    world = SQUARE.sample(0)
    return world, bm.Auto().fit(world.logs)


def test_the_networks_loss_is_the_dense_likelihood_and_its_gradient_the_finite_differences(rng):
    layers = Layers(*(rng.standard_normal(shape) for shape in [(2, 5), 5, (8, 4), ()]))
    roots = rng.uniform(0.5, 2, (3, 6)) * (np.arange(6) < np.array([[6], [2], [4]]))
    batch = TaskRows(rng.standard_normal((3, 6, 2)), rng.standard_normal((3, 6)), roots)
    loss, gradient = loss_and_gradient(layers, batch)
    dense = 0
    for X, r, root in zip(*batch, strict=True):
        X, r, root = X[root > 0], r[root > 0], root[root > 0]
        out = (
            np.column_stack([np.logaddexp(0, X @ layers.weights + layers.biases), X, np.ones(len(X))]) @ layers.outputs
        )
        K = out[:, :-1] @ out[:, :-1].T + np.diag(np.exp(layers.log_noise2) / root**2)
        dense -= multivariate_normal(out[:, -1], K).logpdf(r) - np.log(root).sum() + len(r) * np.log(2 * np.pi) / 2
    assert loss == pytest.approx(dense / 12)
    for name, own in layers._asdict().items():
        step = 1e-6 * rng.standard_normal(np.shape(own))
        above, below = (loss_and_gradient(layers._replace(**{name: own + s}), batch)[0] for s in (step, -step))
        assert (above - below) / 2 == pytest.approx(np.sum(getattr(gradient, name) * step), rel=1e-5)


def test_a_spline_of_even_knots_is_scipys(rng):
    x = rng.uniform(0, 4, 50)
    wanted = BSpline.design_matrix(x, np.arange(-3.0, 8), 3).toarray()
    assert Spline(0, np.arange(5.0))(x[:, None]) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("link", "g"), [("square", lambda z: (z**2 - 1) / 2**0.5), ("sine", lambda z: 2**0.5 * np.sin(2 * z))]
)
def test_the_oracle_of_a_link_is_ridge_regression_on_the_true_curves(link, g, rng):
    world = bm.Gaussian(dim=5, rank=2, link=link, noise=0.1).sample(0)
    X, y = next(world.logs.by_task())
    Z, arms = g(X @ world.basis), 3 * rng.standard_normal((7, 5))
    assert y == pytest.approx(Z @ world.basis.T @ world.past_weights[0], abs=0.4)
    agent = bm.BayesGreedy().start(world.true_prior)
    agent.update(X, y)
    assert agent.predict(arms) == pytest.approx(
        g(arms @ world.basis) @ np.linalg.solve(Z.T @ Z + 0.02 * np.eye(2), y @ Z)
    )


def test_a_network_finds_a_squared_direction(squared):
    world, prior = squared
    regret = {}
    for name, own in {"auto": prior, "linear": bm.EmpiricalBayes().fit(world.logs), "true": world.true_prior}.items():
        episode, agent, regret[name] = world.episode(1), bm.Hedged().start_batch(own, 60, rng=0), 0
        for _ in range(30):
            arms = episode.offer()[0]
            chosen = agent.choose(arms)
            rewards, regrets = episode.step(chosen)
            agent.update(arms[np.arange(60), chosen], rewards)
            regret[name] += regrets.mean()
    assert prior.representation == "network"
    assert regret["auto"] - regret["true"] < 0.1 * (regret["linear"] - regret["true"])


def test_the_same_seed_gives_the_same_network():
    logs = replace(SQUARE, past_tasks=14, past_rounds=8).sample(0).logs
    first, again, other = (bm.Auto(representation="network", seed=seed).fit(logs) for seed in (1, 1, 2))
    assert np.array_equal(first.model.expansion(logs.features), again.model.expansion(logs.features))
    assert np.array_equal(first.factor, again.factor)
    assert not np.array_equal(first.model.expansion.basis.weights, other.model.expansion.basis.weights)


@pytest.mark.parametrize("clicks", [False, True])
def test_splines_follow_a_context_and_fit_names_it(clicks, hourly, rng):
    logs, prior = (logs := menu(rng, clicks), bm.Auto().fit(logs)) if clicks else hourly
    agent = bm.Hedged().start(prior, profile={"age": 30})
    served = [agent.recommend(1, context={"hour": hour})[0] for hour in HOURS]
    assert wave(HOURS)[np.arange(120), served].mean() > 0.9 * wave(HOURS).max(axis=1).mean()
    assert any(
        line.startswith("Shape: rewards are non-linear in hour") and "idle" not in line for line in choices(prior, logs)
    )


@pytest.mark.parametrize("changes", [{}, {"likelihood": "student"}, {"clusters": 3}, {"link": "sine", "past_tasks": 4}])
def test_a_look_finds_nothing_in_linear_or_few_rows(changes):
    for seed in range(5):
        logs = bm.Gaussian(**{"dim": 8, "past_tasks": 100} | changes).sample(seed).logs
        residuals = Candidate.of(fit_population(logs, Normal(), Settings())).residuals()
        assert residuals.splines(only_clear=True) is None
        assert not residuals.are_nonlinear()


def test_far_outside_the_logs_a_prediction_is_linear_and_less_sure(squared):
    world, prior = squared
    agent = bm.BayesGreedy().start(prior)
    agent.update(*next(world.logs.by_task()))
    ray = np.outer([1, 100, 200, 300], world.basis[:, 0])
    assert np.diff(agent.predict(ray[1:]), 2) == pytest.approx(0, abs=1e-6)
    assert (np.diff(np.ptp(agent.interval(ray), axis=1)) > 50).all()


def test_the_summary_is_the_best_straight_line_and_may_be_changed(squared):
    world, prior = squared
    X, y = next(world.logs.by_task())
    agent = bm.BayesGreedy().start(prior)
    agent.update(X, y)
    every = world.logs.features
    assert agent.weights == pytest.approx(np.linalg.lstsq(every, agent.predict(every))[0])
    assert prior.factor.shape[0] == prior.components[0].dim == 4
    assert prior.noise == pytest.approx(world.logs.reward.std(), rel=0.1)
    before, moved = (bm.BayesGreedy().start(own).predict(X) for own in (prior, replace(prior, mean=prior.mean + 1)))
    assert moved == pytest.approx(before + X.sum(axis=1))
    assert replace(prior, factor=2 * prior.factor).representation == "linear"
    for policy in (bm.Greedy(), bm.Hedged(), bm.LinUCB(), bm.LinTS(), bm.Uniform()):
        assert bm.testing.check_policy(policy, prior=prior) is None


def test_priors_and_agents_are_saved_whole_and_serve_without_pandas(squared, hourly, tmp_path):
    for logs, prior in (hourly, (squared[0].logs, squared[1])):
        X, y = logs.features[:9], logs.reward[:9]
        agent = bm.Hedged().start(pickle.loads(pickle.dumps(prior)))
        agent.update(X, y)
        agent.save(tmp_path / "agent.json")
        loaded = bm.load_agent(tmp_path / "agent.json")
        assert loaded.prior.representation == prior.representation
        assert loaded.scores(X) == pytest.approx(agent.scores(X))
    program = f"import sys, banditmeta; banditmeta.load_agent({str(tmp_path / 'agent.json')!r}).choose([[0.0] * 4])"
    program += "; print({'matplotlib', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_a_shortlist_of_a_large_catalogue_has_the_best_items(rng):
    frame = pd.DataFrame({"user": np.arange(4000) // 20, "item": rng.integers(300, size=4000), "t": rng.random(4000)})
    frame["y"] = np.cos(9 * frame["t"]) + rng.standard_normal(300)[frame["item"]] + rng.standard_normal(4000)
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y", context=["t"])
    agent = bm.Hedged().start(bm.Auto(representation="splines", components=1).fit(logs))
    scores = agent.scores(pd.DataFrame({"item": np.arange(300), "t": 0.3}))
    assert agent.recommend(5, context={"t": 0.3}) == np.argsort(-scores)[:5].tolist()


def test_bad_choices_are_named():
    with pytest.raises(ValueError, match="did you mean 'splines'"):
        bm.Auto(representation="spline")
    with pytest.raises(ValueError, match="splines need a numeric column"):
        bm.Auto(representation="splines").fit(bm.Gaussian(dim=10, arm_law="independent").sample(0).logs)
    with pytest.raises(ValueError, match="it needs a rank"):
        bm.Gaussian(link="sine", rank=0)


def test_a_large_shared_curve_does_not_hide_small_tastes(rng):
    task, X = np.arange(3750) // 25, rng.uniform(-2, 2, (3750, 4))
    tastes = np.vecdot(X[:, 1:], rng.normal(0, 0.05, (150, 3))[task])
    logs = bm.TaskLogs(task, X, rng.normal(10 * np.sin(1.5 * X[:, 0]) + tastes, 0.03))
    prior = bm.Auto(representation="splines").fit(logs)
    assert prior.model.components[0].noise == pytest.approx(0.03, rel=0.25)
    assert prior.rank >= 3
