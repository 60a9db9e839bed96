"""A family that the package has never heard of works everywhere, given one class and one line."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, ndtr
from scipy.stats import poisson

import banditmeta as bm
from banditmeta.model.likelihoods import LIKELIHOODS, Likelihood


@dataclass(frozen=True)
class Poisson(Likelihood):
    exposure: float = 1.0

    name = "poisson"
    bounds = (0, np.inf)

    def log_density(self, y, eta, noise):
        return y * (eta + np.log(self.exposure)) - self.mean(eta) - gammaln(y + 1)

    def mean(self, eta):
        return self.exposure * np.exp(np.minimum(eta, 50))

    def variance(self, eta, noise):
        return self.mean(eta)

    def draw(self, eta, normals, noise):
        return poisson.ppf(ndtr(normals), self.mean(eta))


@pytest.fixture(autouse=True)
def _the_one_line(monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "poisson", Poisson)


def counts(**changes):
    settings = {"dim": 5, "rank": 2, "level": 0.5, "signal": 0.4, "past_tasks": 150, "new_tasks": 40, "rounds": 30}
    return bm.Gaussian(likelihood="poisson", **settings | changes)


def test_it_is_chosen_fitted_and_played_nearly_as_well_as_the_truth(monkeypatch):
    monkeypatch.delitem(LIKELIHOODS, "count")  # It holds the Poisson, and would win first.
    results = bm.compare(counts(mean_norm=0.7), ["auto", "oracle", "empirical-bayes"], repeats=2, traces=True)
    auto, oracle, linear = results.summary()["regret"]
    prior, _, truth, *_ = results.priors()["prior"]
    assert (prior.likelihood, prior.rank, prior.diagnostics["converged"]) == ("poisson", 2, True)
    assert prior.subspace_error(truth) < 0.2
    assert auto < 1.15 * oracle < linear


def test_it_has_components_and_drift():
    clustered = counts(clusters=3, rank=4, signal=1)
    methods = [bm.Method(str(n), bm.Auto(likelihood="poisson", components=n), bm.Hedged()) for n in (1, 3)]
    one, three = bm.compare(clustered, methods, repeats=2).summary()["regret"]
    assert three < 0.9 * one
    drifting = bm.Auto(likelihood="poisson").fit(counts(drift=0.2, past_rounds=40, level=1.5).sample(0).logs)
    assert drifting.drift == pytest.approx(0.2, rel=0.3)


def test_it_has_items_and_is_the_same_alone_in_a_batch_and_after_saving(rng, tmp_path):
    rates, item = np.exp(rng.normal(0.5, 0.6, 40)), rng.integers(40, size=4000)
    frame = pd.DataFrame({"user": np.arange(4000) // 20, "item": item, "y": rng.poisson(rates[item])})
    logs = bm.TaskLogs.from_frame(frame, task="user", item="item", reward="y")
    prior = bm.Auto(likelihood="poisson", components=2, drift=0.1).fit(logs)
    assert np.corrcoef(bm.Hedged().start(prior).predict(list(range(40))), rates)[0, 1] > 0.9

    prior = replace(prior, likelihood=Poisson(exposure=2.0))
    single, batch, X = bm.Hedged().start(prior), bm.Hedged().start_batch(prior, 2), logs.features[:6]
    for x, y in zip(X, [0, 3, 40, 1, 2, 0], strict=True):
        single.update(x, y)
        batch.update([x, x], [y, 0])
    single.save(tmp_path / "agent.json")
    loaded = bm.load_agent(tmp_path / "agent.json")
    assert single.scores(X) == pytest.approx(batch.scores([X, X])[0])
    assert loaded.predict(X).tolist() == single.predict(X).tolist()
    with pytest.warns(bm.DataWarning, match="a reward is from 0 to inf, not -1; it counts as 0"):
        loaded.update(X[0], -1.0)
