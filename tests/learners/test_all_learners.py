"""What holds for every learner."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import banditmeta as bm
from banditmeta.policies import POLICIES

SUBSPACE = [
    bm.EmpiricalBayes(),
    bm.TraceNorm(),
    bm.Moments("pairs"),
    bm.Moments("split"),
    bm.Moments("means"),
    bm.Moments("squares"),
    bm.AlternatingLeastSquares(2),
    bm.EigenWeighting(5, directions=2),
]
ALL = [*SUBSPACE, bm.EigenWeighting(2), bm.EmpiricalBayes(rank=4), bm.TraceNorm(rank=4), bm.Pooled(), bm.NoTransfer()]


@pytest.mark.parametrize("learner", [*ALL, bm.TraceNorm(penalty="cv")], ids=repr)
def test_conforms(learner):
    assert bm.testing.check_learner(learner) is None


@pytest.mark.parametrize("learner", SUBSPACE, ids=repr)
def test_finds_the_subspace_behind_correlated_features(learner):
    world = bm.Gaussian(dim=8, rank=2, past_tasks=600, correlation=0.7).sample(0)
    prior = learner.fit(world.logs)
    assert prior.subspace_error(world.true_prior) < 0.25
    assert prior.noise == pytest.approx(0.5, rel=0.1)
    assert np.trace(prior.covariance) == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize("learner", ALL, ids=repr)
def test_units_do_not_matter(learner, make_logs):
    logs, scale = make_logs([3, 30, 12] * 25, 5), np.array([1e6, 1, 1e-6, 1, 30])
    plain = learner.fit(logs)
    other = learner.fit(bm.TaskLogs(logs.task, logs.features * scale, logs.reward * 100))
    assert other.rank == plain.rank
    assert other.mean * scale / 100 == pytest.approx(plain.mean, abs=2e-3)
    assert other.covariance * np.outer(scale, scale) / 1e4 == pytest.approx(plain.covariance, abs=5e-3)
    assert other.noise / 100 == pytest.approx(plain.noise, rel=5e-3)


@pytest.mark.parametrize("learner", ALL, ids=repr)
@pytest.mark.parametrize("case", ["odd columns", "one task", "two rows", "zero rewards", "no noise", "zero features"])
def test_degenerate_logs_give_finite_scores_with_every_policy(learner, case, make_logs, rng):
    counts = {"one task": [30], "two rows": [2]}.get(case, [1, *[8] * 20])
    logs = make_logs(counts, 4, noise=0 if case == "no noise" else 0.3)
    X = logs.features * (case != "zero features")
    if case == "odd columns":
        X = np.column_stack([np.ones(len(X)), np.zeros(len(X)), X[:, 0], X[:, 0]])
    prior = learner.fit(bm.TaskLogs(logs.task, X, logs.reward * (case != "zero rewards")))
    for name, policy in POLICIES.items():
        agent = (policy(0.1) if name == "EpsilonGreedy" else policy()).start(prior, rng=0)
        for _ in range(6):
            agent.update(rng.standard_normal(4), 1.0)
        assert np.isfinite(agent.scores(rng.standard_normal((3, 4)))).all()


@pytest.mark.parametrize(
    "learner", [bm.EmpiricalBayes(), bm.TraceNorm(), bm.AlternatingLeastSquares(2), bm.EigenWeighting(5)], ids=repr
)
def test_a_warm_start_reaches_the_same_prior(learner, make_logs):
    logs = make_logs([15] * 80, 8)
    warm = learner.refit(logs, learner.fit(logs.select(np.arange(40))))
    assert warm.covariance == pytest.approx(learner.fit(logs).covariance, abs=0.01)


@pytest.mark.parametrize(
    ("learner", "settings", "rank", "wanted"),
    [
        (bm.TraceNorm(), {}, 3, 9),
        (bm.Moments("pairs"), {}, 3, 9),
        (bm.Moments("squares"), {"past_tasks": 1000}, 3, 9),
        (bm.EmpiricalBayes(), {}, 3, 9),
        (bm.TraceNorm(), {"past_tasks": 100, "past_rounds": 10}, 3, 8),
        *((learner, {"signal": 0}, 0, 8) for learner in (*SUBSPACE[:3], bm.Moments("squares"))),
    ],
    ids=repr,
)
def test_rank_is_right_in_most_seeds(learner, settings, rank, wanted):
    assert sum(learner.fit(bm.Gaussian(**settings).sample(seed).logs).rank == rank for seed in range(10)) >= wanted


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.TraceNorm(rank=9), "rank 9 is above the dimension 4"),
        (lambda: bm.Moments(rank=9), "rank 9 is above"),
        (lambda: bm.EmpiricalBayes(rank=9), "rank 9 is above"),
        (lambda: bm.AlternatingLeastSquares(9), "rank 9 is above"),
        (lambda: bm.EigenWeighting(2, directions=9), "directions 9 is above"),
        (lambda: bm.EmpiricalBayes(rank=1.5), "whole number"),
        (lambda: bm.TraceNorm(penalty=-1), "penalty"),
        (lambda: bm.TraceNorm(penalty="atuo"), "did you mean 'auto'"),
        (lambda: bm.Moments("pair"), "did you mean 'pairs'"),
        (lambda: bm.EigenWeighting(0), "shots"),
        (lambda: bm.EigenWeighting(3, source=bm.Moments), "source must be a learner"),
    ],
)
def test_bad_settings_name_the_fault(make, message, make_logs):
    with pytest.raises(ValueError, match=message):
        make().fit(make_logs([5] * 5, 4))


def test_pooled_is_closed_form_ridge(make_logs):
    base = make_logs([6, 9] * 10, 4)
    logs = bm.TaskLogs(base.task, base.features * [1, 10, 1, 1], base.reward + base.features[:, 0])
    prior, X = bm.Pooled().fit(logs), logs.features
    penalty = prior.diagnostics["penalty"] * np.diag(np.sum(X**2, axis=0))
    assert prior.mean == pytest.approx(np.linalg.solve(X.T @ X + penalty, X.T @ logs.reward))
    assert prior.mean[0] == pytest.approx(1, abs=0.4)
    assert prior.factor.shape == (4, 0)


def test_no_transfer_maximises_the_marginal_likelihood(make_logs):
    logs = make_logs([3, 12] * 10, 4)
    scale = np.sqrt(np.mean(logs.features**2, axis=0))

    def loss(p):
        tasks = ((X / scale, y) for X, y in logs.by_task())
        return -sum(
            multivariate_normal(cov=p[0] ** 2 * X @ X.T + p[1] ** 2 * np.eye(len(y))).logpdf(y) for X, y in tasks
        )

    tau, sigma = np.abs(minimize(loss, [0.5, 0.5], method="Nelder-Mead").x)
    prior = bm.NoTransfer().fit(logs)
    assert prior.factor == pytest.approx(np.diag(tau / scale), rel=5e-3)
    assert prior.noise == pytest.approx(sigma, rel=5e-3)


def test_no_transfer_gives_the_level_a_variance_of_its_own(make_logs, rng):
    logs = make_logs([3, 12] * 15, 3)
    X = (logs.features - logs.features.mean(axis=0)) / logs.features.std(axis=0)
    y = logs.reward + rng.normal(0, 2, 30)[logs.task]
    logs = bm.TaskLogs(logs.task, np.column_stack([np.ones(len(y)), X]), y - y.mean())

    def loss(p):
        variances = np.array([p[0], p[1], p[1], p[1]]) ** 2
        return -sum(
            multivariate_normal(cov=X * variances @ X.T + p[2] ** 2 * np.eye(len(y))).logpdf(y)
            for X, y in logs.by_task()
        )

    level, tau, sigma = np.abs(minimize(loss, [1, 0.5, 0.5], method="Nelder-Mead").x)
    prior = bm.NoTransfer().fit(logs)
    assert prior.factor == pytest.approx(np.diag([level, tau, tau, tau]), rel=5e-3, abs=1e-9)
    assert prior.noise == pytest.approx(sigma, rel=5e-3)


def test_the_factored_fit_is_a_minimum_of_the_squared_error(make_logs):
    logs = make_logs([10, 25] * 8, 4)

    def loss(flat):
        return sum(np.linalg.lstsq(X @ flat.reshape(4, 2), y)[1][0] for X, y in logs.by_task())

    B = bm.AlternatingLeastSquares(2, tol=1e-10).fit(logs).basis.ravel()
    assert loss(B) == pytest.approx(minimize(loss, B).fun, rel=1e-4)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    "learner", [bm.Auto(), bm.EmpiricalBayes(), bm.NoTransfer()], ids=lambda own: type(own).__name__
)
def test_an_arm_that_was_never_played_is_not_taken_as_known(learner, intercept, rng):
    arms = np.column_stack([np.eye(5) * [1, 1, 1000, 1, 1], np.ones((5, int(intercept)))])
    task, arm = np.arange(1200) // 40, rng.choice(4, 1200, p=[0.8, 0.15, 0.04, 0.01])
    prior = learner.fit(bm.TaskLogs(task, arms[arm], rng.normal(rng.normal(0, 1, (30, 5))[task, arm], 0.5)))
    deviations = np.linalg.norm(arms @ prior.factor, axis=1)  # In truth, each is 1.
    assert deviations.min() > 0.5
    assert deviations[:4].max() < 1.8
    assert deviations[4] < 1.8 * np.sqrt(2)  # Its mean is unknown too.
