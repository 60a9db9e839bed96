from collections import Counter

import numpy as np
import pytest
from scipy.stats import qmc

import banditmeta as bm
from banditmeta.environments.random_worlds import AXES
from banditmeta.environments.random_worlds.rewards import REWARDS
from banditmeta.environments.random_worlds.tasks import Tastes

SMALL = {"dim": 5, "arms": 5, "rounds": 20, "logs": "a dozen tasks"}


@pytest.mark.parametrize("name", REWARDS)
def test_regret_is_measured_on_the_true_mean_of_what_is_paid(name):
    u, v = qmc.Sobol(2, seed=0).random(2**17).T
    for score, trait in ((-1.0, 0.5), (1.5, -1.0)):
        score, trait = np.full(len(u), score), np.full(len(u), trait)
        paid = REWARDS[name].paid(score, trait, u, v)
        assert paid.mean() == pytest.approx(REWARDS[name].expected(score, trait)[0], rel=0.01)


def test_a_short_survey_meets_every_value_equally_often_and_the_axes_are_independent():
    worlds = [bm.RandomWorld(number=number).settled() for number in range(120)]
    for axis in AXES.keys() - {"mean", "time"}:
        assert Counter(vars(world)[axis] for world in worlds) == Counter(AXES[axis] * (120 // len(AXES[axis])))
    assert len({(world.offer, world.dim) for world in worlds}) == 16
    assert worlds[7] != bm.RandomWorld(number=7, seed=1).settled()


@pytest.mark.parametrize(
    ("kind", "directions"), [("low rank", (2, 6)), ("clustered", (1, 5)), ("sparse", (2, 6)), ("alike", (0, 0))]
)
def test_tasks_differ_in_few_directions(kind, directions, rng):
    weights, _ = Tastes(kind, True, 40, rng).draw(4000, rng)
    assert np.mean(np.sum(weights**2, axis=1)) == pytest.approx(1, abs=0.05)
    assert directions[0] <= np.sum(np.linalg.eigvalsh(np.cov(weights.T)) > 0.01) <= directions[1]


@pytest.mark.parametrize("offer", AXES["offer"])
def test_a_task_meets_the_same_draws_alone_as_among_all(offer):
    environment = bm.RandomWorld(**SMALL, offer=offer, change="drift")
    bm.testing.check_environment(environment)
    whole = environment.sample(0).episode(0)
    part = whole.subset(np.array([3, 1]))
    for _ in range(3):
        arms = whole.offer()[0]
        assert part.offer()[0] == pytest.approx(arms[[3, 1]])
        assert np.array(part.step(np.ones(2, int))) == pytest.approx(
            np.array(whole.step(np.ones(len(arms), int)))[:, [3, 1]]
        )


def test_adaptive_logs_earn_more_and_uneven_ones_differ_in_length():
    def logs(**axes):
        return bm.RandomWorld(**SMALL, offer="fresh", rewards="normal", signal="strong", **axes).sample(0).logs

    uniform, adaptive = (logs(logging=logging, lengths="even") for logging in ("uniform", "adaptive"))
    assert adaptive.reward.mean() > uniform.reward.mean() + 0.5
    assert np.ptp(uniform.counts) == 0 < np.ptp(logs(lengths="uneven").counts)


@pytest.mark.usefixtures("capped_memory")
def test_a_wrong_value_is_named():
    with pytest.raises(ValueError, match="unknown rewards 'star'; did you mean 'stars'"):
        bm.RandomWorld(rewards="star")
    with pytest.raises(ValueError, match="dim is 5,000, and the limit is 1,000"):
        bm.RandomWorld(dim=5000)


def test_narrow_logs_leave_fixed_arms_untried_and_wild_tasks_scatter_widely():
    def logs(**axes):
        return bm.RandomWorld(**SMALL | axes, offer="fixed", rewards="normal", signal="strong").sample(0).logs

    assert len(np.unique(logs(logging="narrow", arms=30).features, axis=0)) == 15
    tame, wild = (logs(logging="uniform", change=change).reward.var() for change in ("none", "wild past tasks"))
    assert wild > 1.5 * tame
