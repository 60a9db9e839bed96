"""The one factorisation, against plain loops and a known truth."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit

from banditmeta.learners.implicit.cooccurrence import residual_cooccurrence
from banditmeta.learners.items.conditional import Gaussians, Regressors, Side
from banditmeta.learners.items.factorisation import Entries, Factorisation
from banditmeta.learners.items.negatives import Sampler, stepped
from banditmeta.learners.items.slopes import Slopes
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Bernoulli, Normal


def regressors(rng, m, k):
    return Regressors(
        *(values.astype("f") for values in (rng.normal(size=m), rng.normal(size=(m, k)), rng.random((m, k)) / 5))
    )


def test_the_update_for_ratings_equals_a_plain_loop(rng):
    """The entries have fewer rows than columns, more, and none."""
    entry, other = np.repeat([0, 1, 3, 4], [2, 3, 9, 30]), rng.integers(12, size=44)
    y, weight, given = rng.normal(size=44), rng.uniform(0.2, 2, 44), regressors(rng, 12, 4)
    side = Side(
        entry, other, y, weight, rng.normal(size=(5, 2)), Gaussians(rng.normal(size=(5, 4)), rng.random((5, 4)))
    )
    (means, variances), squares = side.solved(given, 0.3)
    wanted = 0
    for at in range(5):
        X, V, offset = given.X[other[entry == at]], given.variance[other[entry == at]], given.offset[other[entry == at]]
        w, r = weight[entry == at], y[entry == at] - offset
        precision = (X.T * w @ X + np.diag(w @ V)) / 0.3 + np.diag(1 / side.prior_variance)
        mean = np.linalg.solve(precision, (w * r) @ X / 0.3 + side.prior_mean[at] / side.prior_variance)
        variance = 1 / precision.diagonal()
        assert (means[at], variances[at]) == (pytest.approx(mean, abs=1e-4), pytest.approx(variance, rel=1e-4))
        wanted += w @ ((r - X @ mean) ** 2 + X**2 @ variance + V @ (mean**2 + variance))
    assert squares == pytest.approx(wanted, rel=1e-4)


def test_steps_with_negatives_end_at_the_penalised_logistic_fit(rng):
    Y, given = rng.random((6, 40)) < np.linspace(0.1, 0.7, 6)[:, None], regressors(rng, 40, 3)
    ones = np.ones(Y.sum())
    side = Side(*Y.nonzero(), ones, ones, np.zeros((6, 0)), Gaussians(rng.normal(size=(6, 3)), np.ones((6, 3))))
    for _ in range(60):
        side.posterior = stepped(side, given, np.full(40, 1 / 40), 1, Settings(), rng)
    mean, variance = side.posterior
    p = expit(mean @ given.X.T + given.offset)
    unchosen = p * (1 - p) * ~Y
    h = unchosen * (np.sum(p * (1 - p), axis=1) / unchosen.sum(axis=1))[:, None]
    penalty = (mean - side.prior_mean) / side.prior_variance + h @ given.variance * mean
    assert (Y - p) @ given.X == pytest.approx(penalty, abs=1e-3)
    assert 1 / variance == pytest.approx(h @ (given.X**2 + given.variance) + 1 / side.prior_variance, rel=1e-3)


def test_a_sample_is_unbiased_and_holds_the_largest(rng):
    shares, totals = np.arange(1, 41) ** -2.0 / np.sum(np.arange(1, 41) ** -2.0), np.zeros(40)
    for _ in range(4000):
        taken, weights = Sampler(shares).sample(20, rng.random())
        assert (taken[0], weights[0]) == (0, 1)
        totals[taken] += weights
    assert totals[:20] / 4000 == pytest.approx(1, rel=0.25)
    assert totals.mean() / 4000 == pytest.approx(1, rel=0.05)


def test_cooccurrence_is_the_excess_over_what_the_factors_expect(rng):
    Y = (rng.random((80, 12)) < 0.3) | (np.arange(80)[:, None] % 12 == np.arange(12))
    times, ones = Y * (1 + (rng.random(Y.shape) < 0.2)), np.ones(Y.sum())
    fitted = Factorisation(
        Entries(*Y.nonzero(), ones, ones), np.zeros((80, 0)), np.zeros((12, 0)), Bernoulli(), Settings()
    )
    A, V = fitted.tasks.posterior.mean, fitted.items.posterior.mean
    expected = expit(A[:, :1] + V[:, 0] + A[:, 1:] @ V[:, 1:].T)
    wanted = (Y.T @ (Y - expected)).clip(0) * (Y.T @ Y.astype(int) > 1)
    np.fill_diagonal(wanted, np.sum(times > 1, axis=0))
    neighbours, terms = residual_cooccurrence(fitted, csr_array(times.astype("f")))
    found = np.zeros((12, 12))
    np.add.at(found, (np.arange(12)[:, None], neighbours), terms)
    assert found == pytest.approx(wanted / (Y.sum(axis=0)[:, None] + 10), abs=1e-5)


@pytest.fixture
def factorised(rng):
    """400 users rate 12 of 150 films each, with a noise of 0.2. Gives the fit, and all true ratings."""
    truth = rng.normal([1.5, 0], 1, (400, 2)) @ rng.standard_normal((2, 150))
    truth = (truth - truth.mean()) / truth.std()
    user, film = np.repeat(np.arange(400), 12), rng.random((400, 150)).argsort()[:, :12].ravel()
    rows = Entries(user, film, rng.normal(truth[user, film], 0.2), np.ones(4800))
    return Factorisation.of_ratings(rows, np.zeros((400, 0)), np.zeros((150, 0)), Normal(), Settings()), truth


def test_the_noise_the_biases_and_the_factors_are_recovered(factorised):
    fitted, truth = factorised
    vectors = fitted.item_vectors(np.ones(400, dtype=bool))
    assert (fitted.count, fitted.noise2**0.5) == (2, pytest.approx(0.2, rel=0.1))
    assert np.std(vectors[:, 0] - truth.mean(axis=0)) < 0.08
    X = np.column_stack([np.ones(150), vectors])
    assert np.std(truth.T - X @ np.linalg.lstsq(X, truth.T)[0]) < 0.08


def test_rotating_the_factors_changes_no_prediction(factorised):
    fitted, _ = factorised

    def predictions():
        A, V = fitted.tasks.posterior.mean, fitted.items.posterior.mean
        return A[:, :1] + V[:, 0] + A[:, 1:] @ V[:, 1:].T

    fitted.tasks.adopt(fitted.tasks.posterior._replace(mean=fitted.tasks.posterior.mean + 1))
    before = predictions()
    fitted._rotate()
    assert predictions() == pytest.approx(before, abs=1e-4)


def test_slopes_are_recovered_from_the_rows_that_are_given(rng):
    item, context, truth = (
        rng.integers(30, size=6000),
        rng.normal(0, [1, 10], (6000, 2)),
        rng.normal(0, [0.5, 0.05], (30, 2)),
    )
    y = np.vecdot(truth[item], context) + rng.normal(0, 0.5, 6000)
    slopes = Slopes(Entries(item, item, y, np.ones(6000)), context, np.zeros((30, 0)), Settings())
    found = slopes.vectors(item > 0)
    assert slopes.noise2 == pytest.approx(0.25, rel=0.1)
    assert (found[1:] - truth[1:]) * [1, 10] == pytest.approx(0, abs=0.15)
    assert found[0] == pytest.approx(slopes.from_covariates()[0], abs=1e-5)


def test_a_side_keeps_each_entrys_vector_in_one_piece(rng):
    """Singular vectors come by columns, and `take` would copy such an array whole for every batch."""
    by_columns = rng.random((4, 3)).T
    side = Side(np.arange(3), np.zeros(3), np.ones(3), np.ones(3), np.zeros((3, 0)), Gaussians(by_columns, by_columns))
    assert [part.flags.c_contiguous for part in side.posterior] == [True, True]
