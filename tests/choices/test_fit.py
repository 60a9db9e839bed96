"""Choices: reading them, fitting them, and an agent's posterior."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from statsmodels.discrete.conditional_models import ConditionalLogit

import banditmeta as bm
from banditmeta.learners.mixed_model.candidate import Candidate
from banditmeta.learners.mixed_model.fit import fit_population
from banditmeta.learners.settings import Settings
from banditmeta.model.likelihoods import Choice

COLUMNS = {"task": "user", "reward": "taken", "slate": "visit"}
MEAN = np.array([-2.0, 1.0])


def choices(users=120, visits=8, spread=0.0, none=None, seed=0):
    """Slates of two to four arms, whose prices differ far more between slates than within them."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        w = MEAN + spread * rng.standard_normal() * np.array([1, 1])
        for visit in range(visits):
            X = rng.standard_normal((rng.integers(2, 5), 2)) + np.array([8 * rng.random() * (none is None), 0])
            taken = np.argmax(np.append(X @ w, -np.inf if none is None else none) + rng.gumbel(size=len(X) + 1))
            rows += [(user, visit, *x, int(at == taken)) for at, x in enumerate(X)]
    return pd.DataFrame(rows, columns=["user", "visit", "price", "size", "taken"])


def read(frame, **options):
    return bm.TaskLogs.from_frame(frame, **COLUMNS | options)


@pytest.fixture(scope="module")
def frame():
    return choices()


@pytest.fixture(scope="module")
def prior(frame):
    return bm.Auto().fit(read(frame))


def test_without_variance_the_fit_is_the_conditional_logit(frame, prior):
    logs = read(frame)
    reference = ConditionalLogit(logs.reward, logs.features[:, 1:], groups=logs.slate).fit(method="newton", disp=0)
    plain = Settings(regularised=False, shrinkage=False, tolerance=1e-4, floor_rows=10**9)
    visits = bm.TaskLogs(logs.slate, logs.features, logs.reward, slate=logs.slate)
    exact = Candidate.of(fit_population(visits, Choice(), plain)).prior()
    np.testing.assert_allclose(exact.mean[1:], reference.params, atol=1e-4)
    assert prior.likelihood == "choice"
    assert (np.abs(prior.mean[1:] - reference.params) < 1.5 * reference.bse).all()


def test_the_fit_finds_how_tasks_differ():
    found = bm.EmpiricalBayes().fit(read(choices(users=300, visits=12, spread=1.0)))
    np.testing.assert_allclose(found.mean[1:], MEAN, atol=0.2)
    np.testing.assert_allclose(found.covariance[1:, 1:], np.ones((2, 2)), atol=0.3)


@pytest.mark.parametrize(("learner", "error"), [(bm.Auto(), 0.04), (bm.Pooled(), 0.08)], ids=["logit", "linear"])
def test_where_none_may_be_taken_the_chances_leave_room_for_it(learner, error):
    logs = read(choices(users=200, none=3.0))
    agent = bm.BayesGreedy().start(learner.fit(logs))
    found = agent.predict([{"price": -1, "size": 0}, {"price": 0, "size": 1}])
    np.testing.assert_allclose(found, softmax([2, 1, 3])[:2], atol=error)


def test_a_price_beside_its_own_indicator_keeps_its_effect(rng):
    """Each alone tells little, so the weights are far larger than standardised features suggest."""
    is_flat = rng.random((1500, 3)) < 0.5
    X = np.dstack([np.where(is_flat, 0, rng.choice([7, 9], is_flat.shape)), is_flat])
    taken = np.argmax(X @ [-1, -8] + rng.gumbel(size=is_flat.shape), axis=1)
    slate = np.arange(1500).repeat(3)
    logs = bm.TaskLogs(slate // 10, X.reshape(-1, 2), np.eye(3)[taken].ravel(), slate=slate)
    np.testing.assert_allclose(bm.EmpiricalBayes().fit(logs).mean, [-1, -8], rtol=0.15)


@pytest.mark.parametrize(("size", "position"), [(2, 0), (4, 2), (3, None)])
def test_the_posterior_is_near_the_exact_one(size, position, rng):
    prior = bm.Prior([0.5, -0.5, 0], rng.standard_normal((3, 3)) / 2, 1)
    arms, draws = rng.standard_normal((size, 3)), prior.mean + rng.standard_normal((200_000, 3)) @ prior.factor.T
    eta = np.pad(draws @ arms.T, [(0, 0), (0, int(position is None))])
    weights = softmax(eta, axis=1)[:, -1 if position is None else position]
    agent = bm.LinUCB().start(prior)
    agent.update_choice(arms, position)
    np.testing.assert_allclose(agent.weights, np.average(draws, 0, weights), atol=0.02)
    np.testing.assert_allclose((root := agent.belief.roots[0]) @ root.T, np.cov(draws.T, aweights=weights), atol=0.03)


def test_chances_and_their_intervals_are_those_of_draws(rng):
    prior = bm.Prior([0.5, -0.5, 0], rng.standard_normal((3, 3)), 1, likelihood="choice")
    arms = rng.standard_normal((4, 3))
    chances = softmax((prior.mean + rng.standard_normal((100_000, 3)) @ prior.factor.T) @ arms.T, axis=1)
    agent = bm.BayesGreedy().start(prior)
    np.testing.assert_allclose(agent.predict(arms), chances.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(agent.predict(arms[::-1]), agent.predict(arms)[::-1], atol=1e-9)
    np.testing.assert_allclose(agent.interval(arms, 0.8), np.quantile(chances, [0.1, 0.9], axis=0).T, atol=0.04)


def test_a_choice_also_teaches_the_liking_for_single_items(film_prior):
    agent, pair = bm.BayesGreedy().start(film_prior), film_prior.schema.items.ids[:2].tolist()
    before = np.diff(agent.predict(pair)).item()
    for position in [0, 0, 0, 1] * 40:
        agent.update_choice(pair, position)
    assert abs(before + np.log(3)) > 0.5
    assert np.diff(agent.predict(pair)).item() == pytest.approx(-np.log(3), abs=0.25)


def test_a_saved_agent_goes_on_as_before(prior, tmp_path):
    arms = [{"price": 1, "size": 0}, {"price": 2, "size": 3}, {"price": 1.5, "size": 1}]
    agent = bm.Hedged().start(prior, rng=0)
    agent.update_choice(arms, 2)
    agent.save(tmp_path / "agent.json")
    again = bm.load_agent(tmp_path / "agent.json")
    for each in (agent, again):
        each.update_choice(arms, 0)
    np.testing.assert_array_equal(agent.predict(arms), again.predict(arms))
    assert agent.predict(arms).sum() == pytest.approx(1)


def test_an_update_moves_toward_new_choices(prior):
    later = choices(users=240, seed=1).assign(size=lambda rows: -rows["size"], user=lambda rows: rows["user"] + 500)
    assert prior.updated(read(later)).mean[2] < prior.mean[2] - 0.5


def by_item(eta, users, first=0):
    """Slates of four among eight items, of which none may be taken."""
    rng = np.random.default_rng(users)
    item = rng.random((10 * users, 8)).argsort()[:, :4]
    taken = np.eye(5)[np.argmax(np.pad(eta[item], [(0, 0), (0, 1)]) + rng.gumbel(size=(len(item), 5)), axis=1)]
    visit = np.arange(len(item)).repeat(4)
    return pd.DataFrame(
        {"user": first + visit // 10, "visit": visit, "item": item.ravel(), "taken": taken[:, :4].ravel()}
    )


@pytest.mark.parametrize(("users", "rise"), [(100, 3), (10, 0)])
def test_an_update_ends_near_a_fit_of_all_the_rows(users, rise):
    eta = np.linspace(-3.5, -0.5, 8)
    old, new = by_item(eta, users), by_item(eta + rise * np.eye(8)[0], 400, first=users)
    priors = (
        bm.Auto().fit(read(old, item="item")).updated(read(new, item="item")),
        bm.Auto().fit(read(pd.concat([old, new]), item="item")),
    )
    updated, whole = (bm.BayesGreedy().start(own).predict(list(range(8))) for own in priors)
    np.testing.assert_allclose(updated, whole, atol=0.03)


def test_equal_weights_change_nothing(frame, prior):
    np.testing.assert_allclose(bm.Auto().fit(read(frame.assign(w=100), weight="w")).mean, prior.mean, atol=1e-6)


def test_the_order_of_the_file_and_a_time_for_each_slot_change_nothing(frame, prior):
    frame = frame.assign(at=1000 * frame["visit"] + frame.groupby(["user", "visit"]).cumcount())
    logs = read(frame.sample(frac=1, random_state=0), time="at")
    assert (logs.time % 1000 == 0).all()
    np.testing.assert_allclose(bm.Auto().fit(logs).mean, prior.mean, atol=1e-6)


def test_a_choice_with_a_missing_arm_is_dropped_whole(frame):
    frame = frame.assign(price=frame["price"].mask(frame.index == frame["taken"].idxmax()))
    with pytest.warns(bm.DataWarning):
        logs = read(frame, drop_missing=True)
    assert np.bincount(logs.slate, logs.reward)[np.unique(logs.slate)].min() == 1
    assert len(np.unique(logs.slate)) == 120 * 8 - 1


@pytest.mark.parametrize(("feedback", "level"), [("each", 0), ("each", -7), ("cascade", -1)])
def test_clicks_are_not_taken_for_choices(feedback, level):
    world = bm.Gaussian(dim=3, rank=1, likelihood="bernoulli", level=level, past_tasks=100)
    made = world.sample(0, slots=3, feedback=feedback).logs
    rows = np.random.default_rng(0).permutation(made.n_rows)
    assert not bm.TaskLogs(made.task[rows], made.features[rows], made.reward[rows], slate=made.slate[rows]).are_choices


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda rows: rows.assign(taken=rows["taken"].mask(rows.index < 2, 1)), {}, "at most one arm.* task 0 with"),
        (lambda rows: rows.assign(taken=2 * rows["taken"]), {}, "0 and 1, and one is 2"),
        (lambda rows: rows.query("taken == 1"), {}, "only the arm that was taken"),
        (lambda rows: rows, {"slate": None}, "name their column with slate"),
    ],
)
@pytest.mark.filterwarnings("ignore::banditmeta.DataWarning")
def test_logs_that_are_no_choices_are_refused(frame, spoil, options, message):
    with pytest.raises(ValueError, match=message):
        bm.Auto(likelihood="choice").fit(read(spoil(frame), **options))


def test_an_agent_refuses_what_is_no_choice(prior):
    agent, arms = bm.Hedged().start(prior), [{"price": 1, "size": 0}, {"price": 2, "size": 3}]
    with pytest.raises(ValueError, match="use update_choice"):
        agent.update(arms[0], 1.0)
    with pytest.raises(ValueError, match="only 2 arms"):
        agent.update_choice(arms, 2)
    with pytest.raises(ValueError, match="cannot tell what none is worth"):
        agent.update_choice(arms, None)
    np.testing.assert_array_equal(agent.weights, bm.Hedged().start(prior).weights)


@pytest.mark.parametrize("learner", [bm.TraceNorm(), bm.Moments(), bm.EigenWeighting(), bm.Auto()], ids=repr)
@pytest.mark.parametrize("feedback", ["choice", "cascade"])
def test_the_subspace_is_learnt_from_duels_and_lists(learner, feedback):
    clicks = {"likelihood": "bernoulli", "level": -1} if feedback == "cascade" else {}
    world = bm.Gaussian(dim=10, rank=2, signal=2, **clicks).sample(1, slots=2, feedback=feedback)
    found = learner.fit(world.logs)
    assert found.rank <= 4
    assert found.subspace_error(world.true_prior) < 0.3
    if feedback == "choice":  # The truth is 4. Without the step to a logit, a line has about 0.6.
        assert 1.5 < np.trace(found.covariance) < 6


def test_from_the_command_line_with_item_ids(cli, rng):
    """Half the users like the first three items, and half the others."""
    rows = []
    for user, visit in np.ndindex(100, 9):
        shown = rng.permutation(6)[:3]
        taken = np.argmax(3 * (shown // 3 == user % 2) + rng.gumbel(size=3))
        rows += [(user, f"v{visit}", f"i{item}", int(at == taken)) for at, item in enumerate(shown)]
    frame = pd.DataFrame(rows, columns=["user", "visit", "item", "taken"])
    frame.to_csv("choices.csv", index=False)
    printed = cli("fit", "choices.csv", "--item=item", *(f"--{role}={name}" for role, name in COLUMNS.items()))
    before, after = map(float, next(line for line in printed[1].splitlines() if line.startswith("auto")).split()[1:])
    assert before == pytest.approx(-np.log(3), abs=0.05)
    assert after > -0.8
    cli("recommend", "prior.json", "choices.csv", "--keep-seen", "--top=1")
    best = pd.read_csv("recommendations.csv")
    assert np.mean(best["item"].str[1].astype(int) // 3 == best["user"] % 2) > 0.95
    first, second = bm.BayesGreedy().start(bm.Prior.load("prior.json")).questions(2)
    assert int(first[1]) // 3 != int(second[1]) // 3
