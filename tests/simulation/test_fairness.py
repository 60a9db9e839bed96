from dataclasses import replace

import numpy as np
import pytest

import banditmeta as bm
from banditmeta.simulation.methods import NAMED, Oracle


def test_the_rewards_level_changes_no_methods_regret(make_ratings, with_ids, regrets):
    ratings = make_ratings(users=60, films=40, each=20)[0]
    names = [name for name, own in NAMED.items() if not isinstance(own.learner, Oracle) and not own.refusal("transfer")]
    names = [name for name in names if not name.startswith("glm")]  # They take only 0 and 1.
    at_zero, *others = (
        regrets(bm.Table(with_ids(ratings.assign(rating=ratings["rating"] + level))), names, repeats=1)
        for level in (0, 100, -10_000)
    )
    for other in others:
        assert other.to_dict() == pytest.approx(at_zero.to_dict(), rel=0.01)


def test_a_twin_row_cannot_fool_the_replay(rng):
    task, X, y = np.arange(3000) // 15, rng.standard_normal((3000, 30)), rng.standard_normal(3000)
    doubled = bm.TaskLogs(np.tile(task, 2), np.tile(X, (2, 1)), np.tile(y, 2))
    results = bm.compare(bm.Table(doubled), ["random", "no-transfer"], repeats=3)
    chance, alone = results.summary()["regret"]
    assert alone > 0.93 * chance
    assert results.notes == ["the replay leaves out 3,000 rows that repeat another, which would give it away"]


def test_a_learner_that_finds_nothing_says_so(tiny):
    noise = replace(tiny, signal=0, level=3)
    with pytest.warns(bm.DataWarning, match="play is at random"):
        bm.TraceNorm().fit(noise.sample(0).logs)
    assert (
        bm.compare(noise, ["trace-norm"], repeats=1).notes[0].startswith("trace-norm: the learner found no direction")
    )


def test_the_rewards_unit_changes_no_published_algorithms_choices(make_logs, regrets):
    logs, names = make_logs([20] * 60, 4), ["oful", "biased-oful", "ada-ts", "hier-ts"]
    small, large = (
        regrets(bm.Table(bm.TaskLogs(logs.task, logs.features, unit * logs.reward)), names, repeats=1) / unit
        for unit in (1e-3, 1e3)
    )
    assert small.to_dict() == pytest.approx(large.to_dict(), rel=1e-3)
