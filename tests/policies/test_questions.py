import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.io.frames.arms import encode_with_items


def test_each_question_removes_most_variance_of_differences_given_those_before(make_ratings, with_ids):
    prior, films = bm.TraceNorm().fit(with_ids(make_ratings()[0])), np.arange(100, 160)
    X = encode_with_items(pd.DataFrame({"film": films}), prior.schema, "arms")[0]
    covariance, wanted = X @ prior.covariance @ X.T, []
    for _ in range(4):
        gains = covariance.var(axis=0) / (covariance.diagonal() + prior.noise**2)
        gains[wanted] = 0
        wanted.append(at := gains.argmax())
        covariance -= np.outer(covariance[at], covariance[at]) / (covariance[at, at] + prior.noise**2)
    agent = bm.BayesGreedy().start(prior)
    assert agent.questions(4) == agent.questions(4, among=films) == films[wanted].tolist()


KINDS = {
    "bernoulli": lambda y: 1.0 * (y > 3),
    "ordinal": lambda y: y.round().clip(1, 5),
    "count": lambda y: np.exp(y - 2).round(),
    "amount": lambda y: np.exp(y) * (y > 3),
    "student": lambda y: y,
}


@pytest.mark.parametrize("kind", KINDS)
def test_questions_beat_random_ones_for_every_kind_of_reward(make_ratings, with_ids, kind, rng):
    frame = make_ratings(users=350, films=40, each=40)[0]
    truth = frame.pivot_table("rating", "user", "film")
    frame["rating"] = KINDS[kind](frame["rating"])
    learner = bm.Auto(likelihood=kind, components=1, drift=0, representation="linear")
    prior, gains = learner.fit(with_ids(frame[frame["user"] >= 150])), np.zeros(2)
    chosen = bm.Hedged().start(prior).questions(2)
    for user, own in frame[frame["user"] < 150].set_index("film").groupby("user")["rating"]:
        for how, asked in enumerate([chosen, rng.choice(own.index, 2, replace=False)]):
            agent = bm.BayesGreedy().start(prior)
            agent.update(asked, own[asked])
            gains[how] += truth.loc[user, agent.recommend(5)].mean()
    assert gains[0] > gains[1]


def test_a_shop_asks_about_each_department_and_never_twice(shop_prior):
    agent = bm.Hedged().start(shop_prior)
    first = agent.questions(4)
    assert {item % 3 for item in first} == {0, 1, 2}
    agent.update(first[:2], [0, 1])
    agent.update([first[2]])
    assert not set(agent.questions(80, exclude=[first[3]])) & set(first)
    with pytest.warns(bm.DataWarning, match="only 1 items are left"):
        assert agent.questions(among=first) == first[3:]


def test_an_agent_without_a_posterior_or_without_items_says_so(shop_prior):
    with pytest.raises(ValueError, match="Greedy keeps no posterior"):
        bm.Greedy().start(shop_prior).questions()
    with pytest.raises(ValueError, match="item"):
        bm.BayesGreedy().start(bm.Prior([0], [[1]], 1)).questions()
