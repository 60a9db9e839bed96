import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.optimize import minimize

from banditmeta import fewshot

SPIKED, EYE = np.diag([1.0] * 20 + [0.1] * 80), np.eye(100)
seeds = st.integers(0, 10**6)


def covariance(rng, dim, spread=1.0):
    Q = np.linalg.qr(rng.standard_normal((dim, dim))).Q
    return Q * np.exp(spread * rng.standard_normal(dim)) @ Q.T


@pytest.mark.parametrize(
    ("R", "optimal", "equal"), [(20, 16.934, 16.934), (60, 17.592, 20.750), (80, 11.826, 17.500), (100, 9.939, 17.217)]
)
def test_reference_risks(R, optimal, equal):
    best = fewshot.optimal_representation(SPIKED, EYE, 0.5, 40, directions=R)
    assert fewshot.risk(best, SPIKED, EYE, 0.5, 40) == pytest.approx(optimal, abs=5e-4)
    assert fewshot.risk(EYE[:, :R], SPIKED, EYE, 0.5, 40) == pytest.approx(equal, abs=5e-4)


def test_the_peak_is_infinite():
    assert [np.isinf(fewshot.risk(EYE[:, :R], SPIKED, EYE, 0.5, 40)) for R in range(38, 43)] == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("R", [5, 20, 60, 100])
@pytest.mark.parametrize("case", ["diagonal", "non-commuting", "arbitrary"])
def test_theory_is_within_5_percent_of_simulation(R, case, rng):
    T, F = (SPIKED, EYE) if case == "diagonal" else (covariance(rng, 100) / 10, covariance(rng, 100))
    L = (
        rng.standard_normal((100, R))
        if case == "arbitrary"
        else fewshot.optimal_representation(T, F, 0.5, 40, directions=R)
    )
    errors = []
    for X in rng.standard_normal((300, 40, 100)) @ np.linalg.cholesky(F).T:
        # Given X, the average over tasks and noise has a closed form.
        H = L @ np.linalg.pinv(X @ L)
        miss = H @ X - EYE
        errors.append(np.vdot(F @ miss, miss @ T) + 0.25 * np.vdot(F @ H, H) + 0.25)
    assert fewshot.risk(L, T, F, 0.5, 40) == pytest.approx(np.mean(errors), rel=0.05)


@pytest.mark.parametrize(
    ("theta_min", "spread", "binds"), [(0, 0.2, False), (0, 2, True), (0.15, 2, True), (0.35, 1, True)]
)
def test_theta_matches_a_general_optimiser(theta_min, spread, binds, rng):
    s, m, R = np.exp(spread * rng.standard_normal(20)), 8, 20
    s[-3:] *= 0.01 if binds else 1
    high = 1 - theta_min * (R - m) / m

    def log_risk(theta):
        return np.log(m * ((1 - theta) ** 2 @ s + 0.01) / (m - theta @ theta))

    constraint = {"type": "eq", "fun": lambda theta: theta.sum() - m}
    options = {"ftol": 1e-15, "maxiter": 2000}
    found = minimize(
        log_risk,
        np.full(R, m / R),
        method="SLSQP",
        jac="3-point",
        bounds=[(theta_min, high)] * R,
        constraints=constraint,
        options=options,
    )
    theta = fewshot.optimal_theta(s, 0.1, m, theta_min=theta_min)
    assert theta == pytest.approx(found.x, abs=1e-5)
    if theta_min or not binds:
        assert (np.isclose(theta, theta_min) | np.isclose(theta, high)).any() == binds


@given(seed=seeds, R=st.integers(1, 12), m=st.integers(1, 12))
def test_observation_1_the_interpolator_is_the_limit_of_weighted_ridge(seed, R, m):
    rng = np.random.default_rng(seed)
    L, X, y = rng.standard_normal((14, R)), rng.standard_normal((m, 14)), rng.standard_normal(m)
    Q = np.linalg.qr(L).Q
    penalty = Q.T @ np.linalg.pinv(L @ L.T, rcond=1e-10) @ Q

    def ridge(t):
        return (
            Q
            @ np.linalg.lstsq(
                np.vstack([X @ Q, np.sqrt(t) * np.linalg.cholesky(penalty).T]), np.append(y, np.zeros(R))
            )[0]
        )

    assert fewshot.interpolate(L, X, y, ridge=0.3) == pytest.approx(ridge(0.3), abs=1e-8)
    assert fewshot.interpolate(L, X, y) == pytest.approx(ridge(1e-12), rel=1e-5, abs=1e-6)


@given(seed=seeds, R=st.integers(0, 14))
def test_observation_2_whitening_leaves_the_risk_alone(seed, R):
    rng = np.random.default_rng(seed)
    T, F, L = covariance(rng, 14), covariance(rng, 14), rng.standard_normal((14, R))
    canonical = fewshot.canonical_covariance(T, F)
    assert canonical == pytest.approx(sqrtm(F) @ T @ sqrtm(F))
    whitened = fewshot.risk(L, canonical, np.eye(14), 0.5, 6)
    assert fewshot.risk(np.linalg.solve(sqrtm(F), L), T, F, 0.5, 6) == pytest.approx(whitened)


@given(seed=seeds, spread=st.sampled_from([0.3, 4]))
def test_the_default_number_of_directions_is_the_best(seed, spread):
    rng = np.random.default_rng(seed)
    problem = covariance(rng, 12, spread), covariance(rng, 12), 0.5, 7
    risks = [fewshot.risk(fewshot.optimal_representation(*problem, directions=R), *problem) for R in (None, *range(13))]
    assert risks[0] == pytest.approx(min(risks))


def test_singular_and_badly_scaled_features_change_nothing(rng):
    T, F = covariance(rng, 12), covariance(rng, 12)
    A = np.vstack([np.eye(12), np.eye(12)[:2], np.zeros(12)]) * np.logspace(-5, 5, 15)[:, None]
    back = np.vstack([np.diag(1 / np.diag(A)), np.zeros((3, 12))])
    risks = [
        fewshot.risk(fewshot.optimal_representation(*pair, 0.5, 4, directions=len(pair[0])), *pair, 0.5, 4)
        for pair in ((T, F), (back @ T @ back.T, A @ F @ A.T))
    ]
    assert risks[1] == pytest.approx(risks[0])


def test_reduction_effective_rank_and_alignment_by_hand():
    T, F = np.diag([1.0, 2, 0]), np.diag([4.0, 1, 1])
    kept = fewshot.reduction(T, F, 1.0, directions=1)
    assert (*kept.variances, kept.noise**2, abs(kept.projection[0, 0])) == pytest.approx((4, 3, 0.5))
    assert fewshot.effective_rank(F) == pytest.approx(1.5)
    assert fewshot.alignment(T, F) == pytest.approx(18 / np.sqrt(18 * 20))
    assert fewshot.alignment(T, F, against=np.eye(3)) == pytest.approx(6 / np.sqrt(3 * 20))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([[1, 2], [2, 1]], "semi-definite"),
        ([[1e9, 0], [0, -1]], "semi-definite"),
        (np.eye(3), "shape"),
        (np.ones((2, 3)), "shape"),
    ],
)
def test_bad_covariances_are_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        fewshot.optimal_representation(bad, np.eye(2), 0.5, 1)
    with pytest.raises(ValueError, match=f"feature_cov.*{message}"):
        fewshot.risk(np.eye(2), np.eye(2), bad, 0.5, 1)
