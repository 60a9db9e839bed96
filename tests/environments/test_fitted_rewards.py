from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.environments.fitted_rewards import PENALTIES, _ridges, fit_truth


@pytest.fixture(scope="module")
def films(make_ratings, with_ids):
    return bm.Table(with_ids(make_ratings(users=100)[0]), rewards="fitted", rounds=120)


def ridge(X, y, penalty):
    """With a level that is not penalised, as the last weight."""
    X = np.column_stack([X, np.ones(len(X))])
    return np.linalg.solve(X.T @ X + np.diag([penalty] * (X.shape[1] - 1) + [0]), y @ X)


def test_the_penalty_and_the_weights_are_those_of_a_plain_loop(make_logs):
    tasks = list(make_logs([3, 8, 20, 12], 5, noise=1).by_task())

    def left_out_error(penalty):
        fits = [
            (X[i], y[i], ridge(np.delete(X, i, 0), np.delete(y, i), penalty)) for X, y in tasks for i in range(len(y))
        ]
        return sum((y - x @ w[:-1] - w[-1]) ** 2 for x, y, w in fits)

    best = min(PENALTIES, key=left_out_error)
    np.testing.assert_allclose(_ridges(tasks, has_level=True)[0], [ridge(X, y, best)[:-1] for X, y in tasks])


def test_the_truth_is_near_the_real_weights_and_has_full_rank():
    world = bm.Gaussian(dim=6, rank=2, tail_std=0.2, level=3, past_tasks=40, past_rounds=200).sample(0)
    truth = fit_truth(world.logs)
    assert np.abs(truth.weights - world.past_weights).mean() < 0.04
    assert np.linalg.matrix_rank(truth.weights - truth.weights.mean(axis=0), 0.1) == 6
    assert truth.residuals.std() == pytest.approx(0.5, rel=0.05)


def test_a_new_users_rows_reach_no_learner(films):
    world = films.sample(0)
    is_new = np.isin(films.data.task, world.held_out.task_ids)
    other = replace(films, data=films.data.with_reward(np.where(is_new, -films.data.reward, films.data.reward))).sample(
        0
    )
    assert not set(world.logs.task_ids) & set(world.held_out.task_ids)
    for seen in (lambda w: w.logs.features, lambda w: w.logs.reward, lambda w: w.episode(0).offer()[0]):
        np.testing.assert_array_equal(seen(world), seen(other))
    np.testing.assert_allclose(other.truth.weights, -world.truth.weights, atol=1e-9)


def test_rewards_scatter_about_the_truth_and_any_item_is_offered(films):
    episode, errors, items = films.sample(0).episode(0), [], set()
    for _ in range(120):
        arms, _ = episode.offer()
        expected = np.matvec(arms, episode.true_weights)
        rewards, regrets = episode.step(np.zeros(len(arms), dtype=int))
        np.testing.assert_allclose(regrets, expected.max(axis=1) - expected[:, 0])
        assert all(len(set(row)) == 10 for row in episode.candidates.tolist())
        errors.append(rewards - expected[:, 0])
        items.add(episode.offered_items[0, 0])
    assert abs(np.mean(errors)) < 0.03 < np.std(errors)
    assert len(items) > 25  # More than the user rated.


def test_regret_flattens_for_a_method_that_learns_and_not_for_one_that_does_not(films):
    curves = bm.compare(films, ["item-mean", "empirical-bayes"], repeats=1, progress=False).curves()
    quarters = curves.pivot_table("regret", "round", "method").loc[[30, 90, 120]]
    ratios = (quarters.loc[120] - quarters.loc[90]) / quarters.loc[30]
    assert ratios["empirical-bayes"] < 0.7 < 0.85 < ratios["item-mean"]


def test_clicks_stay_clicks(make_ratings, with_ids):
    ratings = make_ratings(users=40)[0]
    episode = bm.Table(with_ids(ratings.assign(rating=ratings["rating"] > 3)), rewards="fitted").sample(0).episode(0)
    episode.offer()
    assert set(episode.rewards.flat) == {0, 1}


@pytest.mark.parametrize("protocol", ["transfer", "lifelong", "interleaved"])
@pytest.mark.parametrize("arms", [None, "all"])
def test_tasks_without_ids_are_offered_their_own_rows(make_logs, protocol, arms):
    table = bm.Table(make_logs([4, 30] * 15, 3), rewards="fitted", arms=arms, rounds=40)
    chance, learnt = bm.compare(table, ["random", "no-transfer"], protocol=protocol, repeats=1).summary()["regret"]
    assert 0 < learnt < chance / 2


def test_all_arms_of_a_round_share_a_context(make_ratings, with_ids, rng):
    ratings = make_ratings(users=40)[0].assign(hour=rng.random(1000))
    for logs in (
        with_ids(ratings, context=["hour"]),
        bm.TaskLogs.from_frame(ratings, task="user", reward="rating", context=["hour"]),
    ):
        arms, _ = bm.Table(logs, rewards="fitted").sample(0).episode(0).offer()
        hours = arms[..., logs.schema.feature_names.index("hour")]
        assert not np.ptp(hours, axis=1).any() and np.ptp(hours)


def test_a_given_prior_meets_the_same_truth(films, make_ratings, with_ids):
    prior = bm.EmpiricalBayes().fit(with_ids(make_ratings(users=50, seed=1)[0]))
    methods = [bm.Method("a", learner, bm.Uniform()) for learner in (None, prior)]
    first, second = (bm.compare(replace(films, rounds=5), [m], repeats=1).summary()["regret"].item() for m in methods)
    assert first == second


def test_the_flag_and_its_refusals(cli, write_movielens):
    command = "compare", "--env", "movielens", "--data", write_movielens("100k"), "--methods", "random", "--repeats", 1
    assert cli(*command, "--rewards", "fitted", "--rounds", 200)[0] == 0
    assert "did you mean 'fitted'" in cli(*command, "--rewards", "fited")[2]
    assert "needs a reward in each row" in cli(*command, "--rewards", "fitted", "--arms", "catalogue")[2]
