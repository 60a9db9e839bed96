import numpy as np
import pytest

import banditmeta as bm

POLICIES = [bm.Greedy(), bm.BayesGreedy(), bm.LinUCB(), bm.LinTS(), bm.EpsilonGreedy(0.3), bm.Hedged(), bm.Uniform()]
POLICIES += [bm.OptimalDesign(), bm.BayesUCB(), bm.InformationDirected()]
PRIOR = bm.Prior([1, 0.5], np.eye(2), 1)
#: The second and the third tie.
ARMS = np.array([[1, 0], [0, 1], [0, 1], [-1, 0.5], [0.3, 0.3]])


def drawn(agent, arms, floor, count=1500):
    """How often each of three slots had each arm, and what was stated of that."""
    frequencies, stated = np.zeros((2, 3, len(arms)))
    for _ in range(count):
        positions, propensities = agent.decide(arms, floor, k=3)
        assert len(set(positions)) == 3
        assert np.all((stated[range(3), positions] == propensities) | (frequencies[range(3), positions] == 0))
        frequencies[range(3), positions] += 1 / count
        stated[range(3), positions] = propensities
    return frequencies, stated


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
def test_each_slots_frequencies_are_its_propensities(policy):
    frequencies, stated = drawn(policy.start(PRIOR, rng=0), ARMS, 0.2)
    assert stated.sum(axis=1) == pytest.approx(1)
    assert np.all(np.abs(frequencies - stated) < 4 * np.sqrt(stated * (1 - stated) / 1500))


def test_thompson_slates_are_those_of_fresh_draws_under_a_prior_with_items(film_prior):
    agent, films = bm.LinTS().start(film_prior, rng=0), np.arange(100, 105)
    ranked = np.array([agent.rank(films, 3) for _ in range(1500)])
    wanted = np.mean(ranked[..., None] == np.arange(5), axis=0)
    assert drawn(agent, films, 0, 300)[1] == pytest.approx(wanted, abs=0.07)


def test_a_greedy_slate_is_the_ranking():
    positions, propensities = bm.BayesGreedy().start(PRIOR).decide(ARMS[1:][::-1], 0, k=3)
    assert (set(positions[:2]), positions[2], propensities.tolist()) == ({2, 3}, 0, [0.5, 0.5, 1])


def test_too_few_arms_and_repeated_items_are_refused(film_prior):
    agent = bm.Hedged().start(film_prior)
    for arms, k, message in ([100, 101], 3, "only 2 arms"), ([100, 101, 100], 2, "item twice"), ([100], 0, "k must"):
        with pytest.raises(ValueError, match=message):
            agent.decide(arms, k=k)
