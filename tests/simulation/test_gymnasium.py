from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import banditmeta as bm


@pytest.fixture(params=["arms", "ball", "replay"])
def environment(request, tiny, make_ratings, with_ids):
    if request.param == "replay":
        return bm.Table(with_ids(*make_ratings(users=60)), arms=5, rounds=6)
    return replace(tiny, arm_law="ball") if request.param == "ball" else tiny


def test_gymnasiums_own_check_passes(environment):
    check_env(bm.to_gymnasium(environment), skip_render_check=True)


@pytest.mark.parametrize("law", ["normal", "ball"])
def test_an_agent_gets_the_regret_that_compare_gives_it(tiny, law):
    environment = replace(tiny, arm_law=law, mean_norm=1)
    wanted = bm.compare(
        environment, [bm.Method("mine", bm.EmpiricalBayes(), bm.BayesGreedy())], repeats=1, seed=4
    ).tasks()["regret"]
    env = bm.to_gymnasium(environment, seed=4)
    prior = bm.EmpiricalBayes().fit(env.logs)
    for task in range(3):
        agent, (arms, _), regret, is_over = bm.BayesGreedy().start(prior), env.reset(), 0, False
        while not is_over:
            action = agent.choose(bm.Ball(tiny.dim) if law == "ball" else arms)
            features = action if law == "ball" else arms[action]
            arms, reward, is_over, _, info = env.step(action)
            agent.update(features, reward)
            regret += info["regret"]
        assert regret == pytest.approx(wanted[task])
    with pytest.raises(ValueError, match="call reset"):
        env.step(action)


def test_what_is_observed_does_not_depend_on_the_true_weights(tiny):
    (arms, info), (other_arms, other_info) = (bm.to_gymnasium(replace(tiny, signal=s)).reset() for s in (1, 5))
    assert np.array_equal(arms, other_arms)
    assert info.keys() == other_info.keys() == {"task", "action_mask", "rounds_left"}


def test_the_copies_of_a_vector_environment_have_tasks_of_their_own(tiny):
    copies = gymnasium.vector.SyncVectorEnv([lambda: bm.to_gymnasium(replace(tiny, rounds=1))] * 4)
    seen = [copies.reset(seed=0)[0], *[copies.step(np.zeros(4, int))[0] for _ in range(60)][1::2]]
    assert len({arms.tobytes() for step in seen for arms in step}) == 4 * 31


def test_info_has_the_rounds_left_and_the_items_and_a_task_can_be_chosen(make_ratings, with_ids):
    env = bm.to_gymnasium(bm.Table(with_ids(*make_ratings(users=60)), arms=5, rounds=3))
    third = [env.reset()[1] for _ in range(3)][-1]
    assert [third["rounds_left"]] + [env.step(0)[4]["rounds_left"] for _ in range(3)] == [3, 2, 1, 0]
    assert env.reset(options={"task": 2})[1]["items"].tolist() == third["items"].tolist()
