"""Each update against its dense formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import multivariate_normal

import banditmeta as bm
from banditmeta.learners.blocks import Blocks
from banditmeta.learners.mixed_model import components, drift
from banditmeta.learners.mixed_model.corrections import CurvatureCorrection, Overdispersion
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.mixed_model.marginal import MarginalLikelihood, Parameters
from banditmeta.learners.mixed_model.profiles import LAMBDAS, profile_effect
from banditmeta.learners.mixed_model.sites import Sites, with_mean_reward_of
from banditmeta.learners.scaler import Scaler
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli, Count, Normal


@pytest.fixture
def theta(rng):
    return Parameters(rng.standard_normal(4), rng.standard_normal((4, 2)), 0.3, 0.7)


def tasks_of(sites):
    logs = sites.scaler.logs
    for start, count in zip(logs.starts, logs.counts, strict=True):
        rows = slice(start, start + count)
        yield logs.features[rows] @ sites.scaler.forward, sites.mean[rows], sites.weight[rows]


def test_cavities_and_the_marginal_likelihood_of_weighted_rows(make_logs, theta, rng):
    logs = make_logs([1, 2, 3, 9, 10], 4)
    sites, shifts = (
        Sites(Scaler.standardised(logs), rng.uniform(0.1, 2, 25), logs.reward, np.ones(25)),
        rng.standard_normal((5, 4)),
    )
    wanted, log_likelihood = [], np.log(sites.weight).sum() / -2
    for (X, z, weight), shift in zip(tasks_of(sites), shifts, strict=True):
        mean, K = X @ (theta.mean + shift), X @ theta.covariance @ X.T
        C = K + np.diag(theta.sigma2 / weight)
        log_likelihood += multivariate_normal(mean, C).logpdf(z)
        for i, others in enumerate(~np.eye(len(z), dtype=bool)):
            gain = np.linalg.solve(C[others][:, others], K[others, i])
            wanted.append([mean[i] + gain @ (z - mean)[others], K[i, i] - gain @ K[others, i]])
    assert np.transpose(sites.cavities(theta, shifts)) == pytest.approx(np.array(wanted))
    assert -sites.marginal().less(shifts).loss(theta)[0] == pytest.approx(log_likelihood)


def test_the_information_is_that_of_the_dense_covariance(make_logs, theta):
    logs = make_logs([2, 3, 9], 4)
    info = MarginalLikelihood(Blocks.stack(logs, orthogonal=True)).information(theta)
    solved = [(X, np.linalg.solve(X @ theta.covariance @ X.T + 0.7 * np.eye(len(y)), X), y) for X, y in logs.by_task()]
    scores = np.array([(y - X @ theta.mean) @ CX for X, CX, y in solved])
    assert info.expected == pytest.approx(np.mean([X.T @ CX for X, CX, _ in solved], axis=0))
    assert info.observed == pytest.approx(scores.T @ scores / 3)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_the_curvature_correction_and_its_gradient(has_intercept, make_logs, theta, rng):
    X, anchor, excess = rng.standard_normal((7, 4)), rng.random(7), rng.random(7)
    blocks = Blocks.stack(make_logs([3, 6], 4), orthogonal=True)
    stiff = MarginalLikelihood(blocks, CurvatureCorrection(X, anchor, excess, has_intercept))
    delta = np.diag(X @ theta.covariance @ X.T) - anchor
    added = 9 * excess @ (delta - has_intercept * np.average(delta, weights=excess)) ** 2 / 2
    loss, gradient = stiff.loss(theta)
    assert loss - MarginalLikelihood(blocks).loss(theta)[0] == pytest.approx(added)
    step = rng.standard_normal((4, 2))
    moved = stiff.loss(theta._replace(L=theta.L + 1e-7 * step, tau2=theta.tau2 + 1e-7))[0]
    assert (moved - loss) / 1e-7 == pytest.approx(np.vdot(gradient.L, step) + gradient.tau2, rel=1e-4)


def test_with_overdispersion_single_rows_do_not_widen_the_population(make_logs, theta):
    logs = make_logs([1] * 60, 4, noise=9)
    scaler, theta = Scaler(logs, np.eye(4), np.ones(4), 1.0), theta._replace(sigma2=1.0)
    X = logs.features
    curvature = 1 / (1 + np.vecdot(X @ theta.covariance, X))
    slope = curvature * (logs.reward - X @ theta.mean)
    correction = Overdispersion.of(Sites.exact(scaler).unexplained_features(theta), (slope**2 - curvature) / 2)
    plain, corrected = (MarginalLikelihood(Blocks.stack(logs, orthogonal=True), own) for own in (None, correction))
    assert plain.loss(theta)[1].tau2 < -10
    loss, gradient = corrected.loss(theta)
    assert np.append(gradient.L, gradient.tau2) == pytest.approx(0, abs=1e-8)
    assert loss - plain.loss(theta)[0] == pytest.approx(60 * np.vdot(correction.G, theta.covariance))
    assert corrected.information(theta).observed == pytest.approx(plain.information(theta).expected)


def test_a_wider_population_keeps_the_rate_of_clicks(theta, rng):
    X = np.column_stack([np.ones(900), rng.standard_normal((900, 3))])
    scaler = Scaler.standardised(bm.TaskLogs(np.arange(900) // 9, X, rng.random(900) < 0.05), Bernoulli())
    narrow = Parameters(theta.mean / 4, theta.L / 9, 0.01, 1.0)
    wide = with_mean_reward_of(narrow, narrow._replace(L=theta.L / 3, tau2=0.1), Bernoulli(), scaler)
    rates = [
        expit(scaler.offset + X @ scaler.forward @ rng.multivariate_normal(own.mean, own.covariance, 9000).T).mean()
        for own in (narrow, wide)
    ]
    assert rates[1] == pytest.approx(rates[0], rel=0.03)
    assert wide.mean[0] < narrow.mean[0] - 0.1


def test_the_profiles_effect_is_generalised_ridge_regression(make_logs, theta, rng):
    base, z = make_logs([3, 8] * 20, 4), rng.standard_normal((40, 1))
    z = (z - z.mean()) / z.std()
    logs = bm.TaskLogs(base.task, base.features, base.reward + base.features[:, 0] * z[base.task, 0], profiles=z)
    theta = theta._replace(mean=np.zeros(4), L=theta.L / 3)
    found = profile_effect(MarginalLikelihood(Blocks.stack(logs, orthogonal=True)), theta, logs, Settings())[:, 0]
    A, b = np.zeros((4, 4)), np.zeros(4)
    for (X, y), (own,) in zip(logs.by_task(), z, strict=True):
        CX = np.linalg.solve(X @ theta.covariance @ X.T + 0.7 * np.eye(len(y)), X)
        A, b = A + own**2 * X.T @ CX, b + own * y @ CX
    priors = [own * (theta.covariance + 0.7 / 5.5 / 4 * np.eye(4)) for own in LAMBDAS]
    evidence = [multivariate_normal(cov=A + A @ prior @ A).logpdf(b) for prior in priors]
    assert found == pytest.approx(np.linalg.solve(A + np.linalg.inv(priors[np.argmax(evidence)]), b), abs=2e-3)


def test_the_uncertainty_about_the_population_washes_out():
    tasks = bm.Gaussian(dim=6, rank=0, mean_std=0.5, tail_std=0.2)
    one, many = (bm.Auto().fit(replace(tasks, past_tasks=T).sample(0).logs) for T in (1, 400))
    assert np.trace(one.covariance) > 2 * np.trace(many.covariance)
    assert many.covariance == pytest.approx(0.04 * np.eye(6), abs=0.01)


def test_an_em_step_for_the_mixture(rng):
    roots = rng.standard_normal((6, 3, 3))
    A, b = components._leading(whole := roots @ roots.mT, pull := rng.standard_normal((6, 3)), 2)
    covariances = np.linalg.inv(whole + np.eye(3))
    assert np.linalg.inv(A + np.eye(2)) == pytest.approx(covariances[:, :2, :2])
    assert np.linalg.solve(A + np.eye(2), b[..., None])[..., 0] == pytest.approx(np.matvec(covariances, pull)[:, :2])

    kinds = components.GaussianMixture(
        np.array([0.3, 0.7]), rng.standard_normal((2, 2)), rng.standard_normal((2, 2, 2))
    )
    posteriors, scatters = components._expect(A, b, kinds), np.zeros((2, 2, 2))
    found = components._maximise(posteriors)
    for t in range(6):
        noise = np.linalg.inv(A[t])
        joint = kinds.weights * [
            multivariate_normal(m, R @ R.T + noise).pdf(noise @ b[t]) for _, m, R in zip(*kinds, strict=True)
        ]
        assert posteriors.chances[:, t] == pytest.approx(joint / joint.sum())
        for c, (_, m, R) in enumerate(zip(*kinds, strict=True)):
            S = np.linalg.inv(A[t] + np.linalg.inv(R @ R.T))
            gap = S @ (b[t] + np.linalg.solve(R @ R.T, m)) - found.means[c]
            scatters[c] += posteriors.chances[c, t] * (S + np.outer(gap, gap))
    sizes = posteriors.chances.sum(axis=1)
    assert found.weights == pytest.approx((sizes + 1) / 8)
    wanted = (scatters + 4 * scatters.sum(axis=0) / 6) / (sizes + 4)[:, None, None]
    assert found.roots @ found.roots.mT == pytest.approx(wanted, abs=1e-6)


def test_drift_and_its_variances_are_recovered_from_long_uneven_tasks(rng):
    logs = bm.Gaussian(dim=4, rank=2, drift=0.15, past_tasks=150, past_rounds=120).sample(0).logs
    logs = logs.take(np.arange(logs.n_rows) % 120 < np.repeat(rng.integers(10, 121, 150), 120))
    fit = fit_population(logs, Normal(), Settings())
    found, unit = drift.fit_drift(fit, None), fit.scaler.reward_scale**2
    assert found.drift == pytest.approx(0.15, rel=0.15)
    assert found.signal * np.trace(fit.parameters.covariance) * unit == pytest.approx(1, rel=0.2)
    assert found.noise * fit.parameters.sigma2 * unit == pytest.approx(0.25, rel=0.25)


def test_noise_that_varies_by_arm_is_not_taken_for_drift():
    axes = {"offer": "fixed", "arms": 5, "dim": 20, "rewards": "uneven noise", "change": "none", "logging": "uniform"}
    for number in range(4):
        logs = bm.RandomWorld(number=number, logs="a hundred tasks", **axes).sample(0).logs
        assert drift.fit_drift(fit_population(logs, Normal(), Settings()), None).drift < 0.05


def test_fewer_folds_of_shrinkage_cost_a_new_task_next_to_nothing():
    world = bm.Gaussian(dim=40, rank=4, past_tasks=300, past_rounds=15)
    logs = world.sample(0).logs
    past, new = logs.select(np.arange(200)), logs.select(np.arange(200, 300))
    losses = []
    for settings in (Settings(), Settings(fewest_held_out=200)):
        prior = bm.Auto().fit_with(settings, past)
        laws = [(X @ prior.mean, X @ prior.covariance @ X.T + prior.noise**2 * np.eye(15), y) for X, y in new.by_task()]
        losses.append(-np.mean([multivariate_normal.logpdf(y, mean, covariance) for mean, covariance, y in laws]))
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], abs=0.03)


def test_sites_under_drift_keep_their_rows_weights(rng):
    X = np.column_stack([np.ones(1200), rng.standard_normal(1200)])
    logs = bm.TaskLogs(np.arange(1200) // 20, X, rng.random(1200) < 0.3).changed(weight=np.tile([1.0, 8], 600))
    sample = drift._Sample(fit_population(logs, Bernoulli(), Settings()))
    sample.update_sites(np.array([0.01, 1, 0.001, 1]))
    assert np.median(sample.noise[:, ::2]) / np.median(sample.noise[:, 1::2]) == pytest.approx(8, rel=0.2)


def test_under_drift_a_random_effect_gets_back_the_variance_that_passed_for_noise(rng):
    user, item = np.repeat(np.arange(300), 40), rng.integers(4, size=12000) + np.repeat(rng.integers(60, size=300), 40)
    liking = lfilter([0.3], [1, -np.sqrt(0.91)], rng.standard_normal((300, 100, 64)), axis=1)[:, 60:]
    stars = rng.normal(liking[user, np.arange(12000) % 40, item], 0.3)
    frame = pd.DataFrame({"user": user, "item": item, "at": np.arange(12000) % 40, "stars": stars})
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="stars", time="at")
    prior = bm.Auto(drift=0.3, half_life=np.inf).fit(logs)
    assert prior.model.random_effects.variances[:-1].mean() == pytest.approx(1, rel=0.2)


def test_long_tasks_far_from_the_mean_do_not_throw_a_fit_of_counts(rng):
    task = np.repeat(np.arange(104), np.append(np.full(100, 30), np.full(4, 1000)))
    levels = np.append(rng.standard_normal(100), [5, 4, -3, -4])
    X = np.column_stack([np.ones(len(task)), rng.standard_normal(len(task))])
    y = rng.poisson(np.exp(2 + levels[task] + X[:, 1] / 2) * rng.gamma(5, 1 / 5, len(task)))
    fit = fit_population(bm.TaskLogs(task, X, y), Count.for_rewards(y), Settings())
    found = fit.scaler.to_original(fit.component(fit.optimum.parameters))
    assert fit.optimum.converged
    assert fit.likelihood.dispersion == pytest.approx(1 / 5, rel=0.15)
    assert found.mean + np.array([np.log(fit.likelihood.unit), 0]) == pytest.approx([2 + levels.mean(), 0.5], abs=0.1)


def test_overdispersion_does_not_hide_how_long_tasks_differ(rng):
    task, tastes = np.repeat(np.arange(40), 300), rng.normal(0, 0.7, 40)
    X = np.column_stack([np.ones(len(task)), rng.standard_normal(len(task))])
    y = rng.poisson(rng.lognormal(2 + tastes[task] * X[:, 1], 0.6))
    fit = fit_population(bm.TaskLogs(task, X, y), Count.for_rewards(y), Settings())
    found = fit.scaler.to_original(fit.component(fit.parameters))
    assert np.linalg.norm(found.factor[1]) == pytest.approx(tastes.std(), rel=0.1)
