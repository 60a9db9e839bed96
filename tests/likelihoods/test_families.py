"""Each family against SciPy and against a dense integral."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from banditmeta.model.likelihoods import Bernoulli, Normal, StudentT, quadrature, usual_likelihood

NOISE = 0.7
LAWS = [
    (Normal(), lambda eta: stats.norm(eta, NOISE)),
    (StudentT(5), lambda eta: stats.t(5, eta, NOISE)),
    (Bernoulli(), lambda eta: stats.bernoulli(expit(eta))),
]


def log_p(law, y):
    return law.logpdf(y) if hasattr(law.dist, "pdf") else law.logpmf(y)


def exact(log_density, mean, variance):
    """The posterior's mean and variance, and the log-evidence."""
    eta = mean + np.sqrt(variance) * np.linspace(-30, 30, 600_001)
    logs = log_density(eta) + stats.norm.logpdf(eta, mean, np.sqrt(variance))
    density = np.exp(logs - logs.max())
    after = np.average(eta, weights=density)
    return after, np.average((eta - after) ** 2, weights=density), logs.max() + np.log(np.trapezoid(density, eta))


@pytest.mark.parametrize(("family", "law"), LAWS, ids=[family.name for family, _ in LAWS])
def test_density_moments_and_draws_are_scipys(family, law):
    eta = np.array([-2.0, 0.3, 4])
    assert family.log_density(np.array([0.0, 1, 1]), eta, NOISE) == pytest.approx(log_p(law(eta), [0, 1, 1]))
    assert family.mean(eta) == pytest.approx(law(eta).mean())
    assert family.variance(eta, NOISE) == pytest.approx(law(eta).var())
    drawn = family.draw(eta, stats.norm.ppf((np.arange(20_000)[:, None] + 0.5) / 20_000), NOISE)
    assert drawn.mean(axis=0) == pytest.approx(law(eta).mean(), abs=1e-3)
    assert drawn.var(axis=0) == pytest.approx(law(eta).var(), rel=0.02)


@pytest.mark.parametrize(("family", "law"), LAWS, ids=[family.name for family, _ in LAWS])
@pytest.mark.parametrize(("y", "mean", "variance"), [(1, -6, 0.3), (0, 1, 2), (1, 0.5, 1e-3), (0, -1, 25)])
def test_a_tilt_gives_the_exact_posterior(family, law, y, mean, variance):
    slope, curvature, evidence = np.ravel(family.tilt(*np.array([[y], [mean], [variance]], float), NOISE))
    found = mean + variance * slope, variance - variance**2 * curvature, evidence
    assert found == pytest.approx(exact(lambda eta: log_p(law(eta), y), mean, variance), rel=2e-3, abs=1e-6)


@pytest.mark.parametrize("nodes", [quadrature.COARSE, quadrature.FINE], ids=["coarse", "fine"])
@pytest.mark.parametrize(("y", "noise"), [(0.3, 1e-3), (20, 0.5), (-9, 0.02), (0.5, 3)])
def test_the_nodes_follow_a_sharp_or_distant_likelihood(y, noise, nodes):
    rewards, zeros = np.array([0, y]), np.zeros(2)
    tilt = quadrature.tilt(lambda y, eta: stats.norm.logpdf(y, eta, noise), rewards, zeros, zeros + 1, nodes)
    assert tilt.slope == pytest.approx(rewards / (1 + noise**2), rel=1e-4, abs=1e-9)
    assert 1 - tilt.curvature == pytest.approx(noise**2 / (1 + noise**2), rel=1e-3)
    assert tilt.log_evidence == pytest.approx(stats.norm.logpdf(rewards, 0, np.hypot(1, noise)), rel=1e-4)


@pytest.mark.parametrize(("y", "mean", "variance"), [(1, -7, 0.5), (0, -7, 0.5), (1, 1, 1.5), (0, 0, 0.01)])
def test_a_clicks_site_moves_a_belief_as_the_click_does(y, mean, variance):
    weight, z = np.ravel(Bernoulli().site(*np.array([[y], [mean], [variance]], float), 1.0))
    after, left, _ = exact(lambda eta: np.log(expit(eta if y else -eta)), mean, variance)
    assert weight == pytest.approx(1 / left - 1 / variance, rel=0.01)
    assert weight * z == pytest.approx(after / left - mean / variance, rel=0.01)


def test_a_heavy_tailed_site_is_the_fixed_point_of_variational_bayes():
    y, mean, variance = np.array([0.1, 2, -40]), np.array([0, 0.5, 1]), np.array([0.2, 0.1, 0.3])
    weight, z = StudentT(4).site(y, mean, variance, NOISE)
    left = 1 / (1 / variance + weight / NOISE**2)
    after = left * (mean / variance + weight * z / NOISE**2)
    assert weight == pytest.approx(5 / (4 + ((y - after) ** 2 + left) / NOISE**2), rel=1e-3)


@pytest.mark.parametrize("degrees", [1.5, 3, 7])
def test_the_degrees_of_freedom_and_their_gain_are_scipys(degrees):
    y = 2 * stats.t.ppf((np.arange(4000) + 0.5) / 4000, degrees)
    rows = y + 1, np.ones(4000), np.zeros(4000), 1.0
    assert StudentT().refitted(*rows) == StudentT(degrees)
    gain = stats.t.logpdf(y, degrees, 0, 2).sum() - stats.norm.logpdf(y, 0, y.std()).sum()
    assert StudentT().gain_over_normal(*rows) == pytest.approx(gain, rel=1e-3)


def test_a_fit_starts_where_the_rewards_are():
    y = np.append(stats.norm.ppf(np.arange(1, 1000) / 1000, 5, 2), 1e9)
    assert StudentT().location_and_scale(y, centred=True) == pytest.approx((5, 2), rel=0.01)
    assert Normal().location_and_scale(y[:-1], centred=False) == pytest.approx((0, np.hypot(5, 2)), rel=0.01)
    clicks = np.arange(99) < 2
    assert Bernoulli().location_and_scale(clicks, centred=True) == pytest.approx((logit(0.025), 1), rel=1e-3)
    assert (usual_likelihood(clicks), usual_likelihood(clicks - 0.5)) == (Bernoulli(), Normal())
