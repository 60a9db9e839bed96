import numpy as np
import pytest
import statsmodels.api as sm

import banditmeta as bm
from banditmeta.baselines import GLMTS, GLMUCB
from banditmeta.policies import Setting

TASK = np.array([0])


def after(policy, X, y):
    scorer = policy.scorer(Setting(X.shape[1], 1, len(X)), np.random.default_rng(0))
    for x, reward in zip(X, y, strict=True):
        scorer.update(TASK, x[None], np.array([reward], dtype=float))
    return scorer


@pytest.fixture
def rows(rng):
    X = rng.standard_normal((150, 3))
    return X, rng.random(150) < 1 / (1 + np.exp(-X @ [1, -0.5, 0]))


def test_the_estimate_and_the_bonus_are_those_of_statsmodels(rows):
    X, y = rows
    fitted, scorer = sm.Logit(y, X).fit(disp=0), after(GLMUCB(scale=2, penalty=1e-7), X, y)
    assert scorer.estimates(TASK)[0] == pytest.approx(fitted.params, abs=1e-4)
    assert scorer.scores(TASK, np.eye(3)[None])[0] == pytest.approx(fitted.params + 2 * fitted.bse, abs=1e-4)
    ridge = sm.GLM(y.astype(float), X, sm.families.Binomial()).fit_regularized(alpha=10 / 150, L1_wt=0)
    assert after(GLMUCB(penalty=10), X, y).estimates(TASK)[0] == pytest.approx(ridge.params, abs=1e-3)


def test_draws_have_the_estimates_covariance(rows):
    scorer = after(GLMTS(scale=2, penalty=1e-7), *rows)
    draws = [scorer.scores(TASK, np.eye(3)[None])[0] for _ in range(4000)]
    assert np.cov(np.transpose(draws)) == pytest.approx(4 * sm.Logit(*rows[::-1]).fit(disp=0).cov_params(), abs=0.015)


@pytest.mark.parametrize("policy", [GLMUCB(), GLMTS(penalty=1e-3)])
@pytest.mark.parametrize("scale", [1, 1000])
def test_scores_stay_finite_on_rewards_that_are_all_zero_or_separable(rows, policy, scale):
    X = scale * rows[0][:40]
    for y in (np.zeros(40), X[:, 0] > 0):
        assert np.isfinite(after(policy, X, y).scores(TASK, X[None])).all()


def test_other_rewards_are_refused(tiny):
    with pytest.raises(ValueError, match="rewards of 0 and 1"):
        bm.compare(tiny, ["glm-ucb"], repeats=1)
