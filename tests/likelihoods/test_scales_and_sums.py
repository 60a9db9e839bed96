"""Stars, counts and amounts against statsmodels, SciPy and a compound Poisson sum."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from banditmeta.data.scales import scale_of
from banditmeta.model.likelihoods import Amount, Count, Normal, Ordinal, StudentT, usual_likelihood

ETA = np.array([-1.5, 0.3, 2])
NORMALS = stats.norm.ppf((np.arange(40_000)[:, None] + 0.5) / 40_000)
FAMILIES = [Ordinal((1, 2, 4), (-1, 0.7)), Count(0.7, 2.0), Amount(3.0, 5.0)]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_draws_have_the_familys_mean_and_variance(family):
    drawn = family.draw(ETA, NORMALS, 1.0)
    assert drawn.mean(axis=0) == pytest.approx(family.mean(ETA), rel=2e-3)
    assert drawn.var(axis=0) == pytest.approx(family.variance(ETA, 1.0), rel=0.02)
    assert family.admits(drawn.ravel()).all()


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_the_expected_reward_averages_over_the_belief(family):
    wanted = family.mean(ETA + 0.8 * NORMALS).mean(axis=0)
    assert family.expected_reward(ETA, np.full(3, 0.64)) == pytest.approx(wanted, rel=1e-3)


def test_ordinal_chances_and_thresholds_are_those_of_statsmodels(rng):
    eta = rng.standard_normal(3000)
    y = Ordinal().draw(eta, rng.standard_normal(3000), 1.0)
    peer = OrderedModel(y, None, offset=eta, distr="logit")
    found = peer.fit(method="bfgs", disp=False).params
    thresholds = peer.transform_threshold_params(found)[1:-1]
    assert Ordinal(thresholds=tuple(thresholds)).log_density(y, eta, 1.0) == pytest.approx(peer.loglikeobs(found))
    family = Ordinal.for_rewards(y)
    for _ in range(6):
        family = family.refitted(y, eta, np.zeros(3000), 1.0, centred=False)
    assert family.thresholds == pytest.approx(thresholds, abs=0.02)


def test_counts_are_negative_binomial():
    family, y = Count(0.5, 3.0), np.array([0.0, 4, 60])
    wanted = stats.nbinom.logpmf(y, 2, 2 / (2 + 3 * np.exp(ETA)))
    assert family.log_density(y, ETA, 1.0) + family.log_constant(y) == pytest.approx(wanted)


def test_an_amount_is_a_poisson_number_of_exponential_purchases():
    family, y, purchases = Amount(3.0, 5.0), np.array([0.0, 4, 60]), np.arange(1, 200)[:, None]
    root = np.exp(ETA / 2)
    sums = stats.poisson.pmf(purchases, 2 * root / 3) * stats.gamma.pdf(y, purchases, scale=5 * 3 * root / 2)
    wanted = np.where(y > 0, np.log(sums.sum(axis=0)), -2 * root / 3)
    assert family.log_density(y, ETA, 1.0) + family.log_constant(y) == pytest.approx(wanted)


@pytest.mark.parametrize("truth", FAMILIES[1:], ids=lambda family: family.name)
def test_the_dispersion_and_the_unit_are_found(truth, rng):
    eta = rng.normal(0, 0.5, 4000)
    y = truth.draw(eta, rng.standard_normal(4000), 1.0)
    family = truth.for_rewards(y)
    for _ in range(4):
        family = family.refitted(y, eta, np.zeros(4000), 1.0, centred=False)
    assert (family.dispersion, family.unit) == pytest.approx((truth.dispersion, truth.unit), rel=0.1)


def test_skewed_noise_keeps_its_mean_and_one_wild_reward_is_no_skew():
    errors = stats.lognorm.ppf((np.arange(4000) + 0.5) / 4000, 1) - np.exp(0.5)
    typical, zeros = np.full(4000, np.median(errors)), np.zeros(4000)
    assert StudentT().refitted(errors, typical, zeros, 0.6).skew == pytest.approx(-np.median(errors), rel=0.2)
    assert StudentT().refitted(np.append(NORMALS[::10, 0][1:], 1e9), zeros, zeros, 1.0).skew == 0


def test_an_outlier_costs_as_its_log_density_falls():
    errors = np.array([0.01, 1, 1e6])
    fall = stats.t.logpdf(0, 4, scale=0.7) - stats.t.logpdf(errors, 4, scale=0.7)
    assert StudentT(4).loss(errors, 0.7) == pytest.approx(fall * 2 * 4 * 0.49 / 5)
    assert Normal().loss(errors, 0.7) == pytest.approx(errors**2)


@pytest.mark.parametrize(
    ("rewards", "scale", "name"),
    [
        ([1, 2, 3, 4, 5] * 40, [1, 2, 3, 4, 5], "gaussian"),
        ([0.5, 1, 2, 2.5] * 9, [0.5, 1, 2, 2.5], "gaussian"),
        ([0, 1] * 9, None, "bernoulli"),
        ([0] * 200 + [1] * 40 + [2] * 9 + [3], None, "count"),
        ([0] * 200 + [5] * 8 + [200] * 3, None, "amount"),
        ([0] * 200 + [9.5, 20.25], None, "amount"),
        ([-1, 0, 0, 0, 3.5], None, "gaussian"),
    ],
    ids=range(7),
)
def test_rewards_start_with_the_family_that_they_look_like(rewards, scale, name):
    found = scale_of(np.array(rewards, dtype=float))
    assert (found if found is None else found.tolist(), usual_likelihood(np.array(rewards, float)).name) == (
        scale,
        name,
    )
