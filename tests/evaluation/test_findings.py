"""What `banditmeta fit` says of a prior, on logs whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import banditmeta as bm
from banditmeta.evaluation.findings import Findings, choices


@pytest.fixture(scope="module")
def findings():
    """Tasks differ in `spice` alone. The young dislike `price`, and `shoes` tell nothing."""
    rng, user = np.random.default_rng(0), np.arange(8000) // 20
    young, (spice, price) = rng.random(400) < 0.25, rng.standard_normal((2, 8000))
    y = rng.normal(3 + rng.normal(0, 1, 400)[user] * spice - 0.5 * young[user] * price, 0.3)
    frame = pd.DataFrame({"user": user, "spice": spice, "price": 10 * price, "y": y})
    profiles = pd.DataFrame(
        {"user": range(400), "age": np.where(young, "young", "old"), "shoes": rng.normal(40, 2, 400)}
    )
    logs = bm.TaskLogs.from_frame(frame, task="user", reward="y", profiles=profiles)
    return Findings(bm.EmpiricalBayes().fit(logs), logs)


def test_the_first_direction_is_the_one_in_which_tasks_differ(findings):
    first = findings.directions()[0]
    assert first.features.startswith("+1.00 spice")
    assert 0.9 < first.share <= 1


def test_a_profile_names_what_it_changes_and_what_does_nothing(findings):
    young, old, idle = findings.profile()
    assert young.startswith("age=young: -")
    assert old.startswith("age=old: +")
    assert young.split(",")[0].endswith("price")
    assert idle == "shoes: no effect that the logs can show"


def test_a_learner_without_profiles_says_so(findings):
    assert "does not use it" in Findings(bm.Pooled().fit(findings.logs), findings.logs).profile()[0]


def test_choices_tell_shares_a_half_life_and_gains():
    plain = bm.Prior([0.0], [[1.0]], 1)
    gains = {"components": np.log(3), "drift": np.log(1.1)}
    diagnostics = {"gains": gains, "components": 2, "simple_priors": 0, "ordered": True}
    lines = choices(
        replace(plain, components=[plain, plain], weights=[1, 3], drift=0.2, diagnostics=diagnostics),
        bm.TaskLogs([0], [[1]], [0]),
    )
    rounds = np.argmax(np.sqrt(1 - 0.2**2) ** np.arange(100) < 0.5)
    assert lines[3] == "Mixture components: 2 (25%, 75%); held-out errors fall by 66.7%"
    assert lines[4] == f"Drift: 0.2, so half of a preference is gone after {rounds} rows; held-out errors fall by 9.1%"
    assert choices(plain, None) == []
