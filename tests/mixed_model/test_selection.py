from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.inference.replay import prequential_errors
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.mixed_model.selection import ForwardSelection, task_losses
from banditmeta.learners.settings import Settings
from banditmeta.learners.significance import is_clear_gain
from banditmeta.model.likelihoods import Normal


def first(logs):
    return Candidate.of(fit_population(logs, Normal(), Settings()))


@pytest.mark.parametrize(("dim", "size"), [(3, 1), (30, 1), (30, 1e9)])
def test_the_scores_are_those_of_an_agent_that_predicts_and_then_learns(make_logs, dim, size):
    logs, prior = make_logs([1, 5, 6, 20], dim), bm.Prior(np.eye(dim)[0], np.tri(dim), 0.5)
    features = logs.features.copy()
    features[logs.owners == 1, -1] = size  # One task may have a placeholder in a column.
    logs = logs.with_features(features, None)
    errors = []
    for X, rewards in logs.by_task():
        agent = bm.BayesGreedy().start(prior)
        for x, y in zip(X, rewards, strict=True):
            errors.append(y - agent.predict([x]).item())
            agent.update(x, y)
    assert prequential_errors(prior.model, logs, 100) == pytest.approx(errors, abs=1e-5 if size > 1 else None)


def test_an_amount_counts_less_the_more_is_expected_of_it():
    logs = bm.TaskLogs([0, 0, 1, 1], [[0.0], [2.0], [0.0], [2.0]], [3.0, 1.0, 0.0, 90.0])
    linear, amounts = (bm.Prior([1.0], [[0.0]], 1.0, likelihood=name).model for name in ("gaussian", "amount"))
    predictions = np.array([[0, 2], [1, np.exp(2)]])
    squares = (1 + predictions.mean(axis=0)) ** -1.5 * (np.array([3, 1]) - predictions) ** 2
    assert [own[0] for own in task_losses(linear, amounts, logs, 100)] == pytest.approx(squares.sum(axis=1))


def test_a_candidate_is_never_scored_on_a_task_that_it_saw(make_logs, monkeypatch):
    logs, fitted_on, scored = make_logs([8] * 30, 3), {}, []

    def model(candidate, plain=Candidate.model):
        own = plain(candidate)
        fitted_on[own] = set(candidate.fit.logs.task_ids)
        return own

    def spy(model, held_out, rows):
        assert not fitted_on[model] & set(held_out.task_ids)
        scored.extend(held_out.task_ids)
        return prequential_errors(model, held_out, rows)

    monkeypatch.setattr(Candidate, "model", model)
    monkeypatch.setattr("banditmeta.learners.mixed_model.selection.prequential_errors", spy)
    ForwardSelection(first(logs), first).consider("components", partial(Candidate.with_components, count=2))
    assert sorted(scored) == sorted([*range(30)] * 2)


def test_a_worse_proposal_is_turned_down_and_a_better_one_taken(make_logs):
    logs = make_logs([10] * 60, 3)

    def moved(candidate, by):
        return replace(candidate, components=[theta._replace(mean=theta.mean + by) for theta in candidate.components])

    selection = ForwardSelection(first(logs), first)
    selection.consider("worse", partial(moved, by=1))
    selection.impose(partial(moved, by=2))
    selection.consider("better", partial(moved, by=-2))
    assert list(selection.gains) == ["better"]
    assert selection.gains["better"] > 0
    assert selection.best.components[0].mean == pytest.approx(first(logs).components[0].mean)


def test_skewed_counts_keep_their_mean_though_students_t_is_likelier(rng):
    X = np.column_stack([np.ones(4000), rng.standard_normal(4000)])
    logs = bm.TaskLogs(np.arange(4000) // 20, X, rng.lognormal(0.2 * X[:, 1], 1))
    assert bm.Hedged().start(bm.Auto().fit(logs)).predict([[1, 0]]) == pytest.approx(logs.reward.mean(), rel=0.05)


def test_the_rule_passes_few_toss_ups_and_a_win_that_one_task_dominates(rng):
    assert np.mean([is_clear_gain(gains, 1) for gains in rng.standard_normal((2000, 200))]) == pytest.approx(
        0.17, abs=0.03
    )
    assert is_clear_gain(np.append(rng.standard_normal(50), 1e6), 1)


def test_converged_is_false_when_the_sweeps_run_out(monkeypatch):
    logs = bm.Gaussian(dim=4, likelihood="bernoulli", level=-2).sample(0).logs
    assert bm.Auto().fit(logs).diagnostics["converged"] is True
    monkeypatch.setattr("banditmeta.learners.mixed_model.fit.MOST_SWEEPS", 1)
    with pytest.warns(bm.ConvergenceWarning):
        assert bm.Auto().fit(logs).diagnostics["converged"] is False


@pytest.mark.parametrize("kind", ["ids", "clicks", "columns"])
@pytest.mark.parametrize(
    "learner", [bm.Auto(), bm.TraceNorm(), bm.Moments("split"), bm.EigenWeighting(), bm.Pooled()], ids=repr
)
def test_the_order_of_the_rows_changes_no_prediction(learner, kind, make_ratings, with_ids, rng):
    ratings, films, users = make_ratings(users=80, films=45, each=14)
    ratings = (
        pd.concat([ratings, ratings[::9].assign(rating=3.0)]).merge(films).assign(size=lambda own: own["film"] % 7)
    )
    ratings["rating"] = (
        ratings["rating"] > 3 if kind == "clicks" else ratings["rating"] + rng.standard_t(2, len(ratings)) / 4
    )
    options = {"item": None, "ignore": ["film"]} if kind == "columns" else {"profiles": users}
    found = [
        bm.BayesGreedy().start(learner.fit(with_ids(rows, **options))).predict(ratings[:200])
        for rows in (ratings, ratings.sample(frac=1, random_state=1).astype({"user": str}))
    ]
    assert found[1] == pytest.approx(found[0], abs=1e-4)


@pytest.mark.parametrize("learner", [bm.EmpiricalBayes(), bm.Auto()], ids=["empirical bayes", "auto"])
def test_a_prior_of_scarce_logs_predicts_new_tasks_about_as_well_as_one_without_directions(learner):
    """The logs have about as many rows as three directions have parameters."""
    errors = []
    for seed in range(6):
        logs = bm.Gaussian(dim=50, past_tasks=220, past_rounds=10).sample(seed).logs
        is_past = np.arange(logs.n_tasks) < 20
        priors = learner.fit(logs.select(is_past)), bm.Prior(np.zeros(50), np.eye(50) / np.sqrt(50), 0.5)
        errors.append([np.mean(prequential_errors(prior.model, logs.select(~is_past), 100) ** 2) for prior in priors])
    learnt, without_directions = np.mean(errors, axis=0)
    assert learnt < 1.05 * without_directions


def test_a_fit_on_too_few_features_is_far_behind_and_one_on_enough_is_not():
    logs = bm.Gaussian(dim=12, rank=2, support=4, past_tasks=80).sample(0).logs
    whole = first(logs)
    matters = np.argsort(-whole.fit.parameters.covariance.diagonal())
    enough, too_few = (whole.with_support(np.isin(range(12), matters[:count])).fit for count in (4, 2))
    assert (enough.is_far_behind(whole.fit), too_few.is_far_behind(whole.fit)) == (False, True)


@pytest.mark.parametrize("seed", [0, 1])
def test_stars_without_an_intercept_are_fitted_by_their_thresholds(seed):
    prior = bm.Auto().fit(bm.Gaussian(dim=10, rank=3, likelihood="ordinal").sample(seed).logs)
    assert (prior.likelihood, prior.rank, prior.diagnostics["support"]) == ("ordinal", 3, None)
