"""The built-in policies that play the arm with the highest upper bound."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditmeta._support.checks import Array, Indices, check_choice, check_number
from banditmeta.inference.arms import Arms
from banditmeta.inference.ball import most_optimistic
from banditmeta.inference.hedging import hedged
from banditmeta.inference.index import USUAL_ALPHA, Horizon
from banditmeta.inference.mixture import belief_of
from banditmeta.model.prior import Prior
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.rules import Bayesian, SeeksVariance
from banditmeta.policies.shortlist import Pairs, Scores, shortlist


@dataclass(frozen=True, kw_only=True)
class _Optimistic(SeeksVariance):
    alpha: float | Literal["auto"] = USUAL_ALPHA

    def __post_init__(self) -> None:
        if isinstance(self.alpha, str):
            check_choice("alpha", self.alpha, ["auto"])
        else:
            check_number("alpha", self.alpha)

    @property
    def _alpha(self) -> float:
        return USUAL_ALPHA if self.alpha == "auto" else self.alpha

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return belief.upper_bound(arms, self._alpha)

    def plan(self, belief: Bayesian, horizon: Horizon, rng: np.random.Generator) -> None:
        alike = rng.bit_generator.state  # The components of a mixture share one perturbation.
        for _, posterior in belief.parts():
            rng.bit_generator.state = alike
            posterior.plan(horizon, rng)

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        """The automatic bonus is a draw here. An optimist never tilts toward a direction that is fairly well known, so
        its logs could not tell a learner any better where the tasks lie."""
        if belief.parts()[0][1].experience:
            return belief.drawn_weights(rng, self._alpha / USUAL_ALPHA)
        return most_optimistic(belief, self._alpha, rng)

    def shortlist(
        self, belief: Bayesian, catalogue: CatalogueArms, k: int, excluded: Pairs, scores: Scores
    ) -> Indices | None:
        return shortlist(belief, self._alpha, catalogue, k, excluded, scores)


@dataclass(frozen=True, kw_only=True)
class LinUCB(_Optimistic):
    """Play the arm with the highest xᵀŵ + alpha·√(xᵀΣx), for the posterior N(ŵ, Σ).

    LinUCB (Li, Chu, Langford and Schapire 2010) with one weight vector for all arms, started from the prior.
    `alpha="auto"` is 0.5 on fresh arms, and grows with the rounds in which an arm can come again; see
    `inference.index`. Neither that nor a fixed `alpha` carries a worst-case guarantee.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> LinUCB(alpha=1).start(prior).scores([[1, 0], [0, 1]]).tolist()
    [1.0, 2.0]
    """

    def new_belief(self, prior: Prior, n_tasks: int) -> Bayesian:
        return belief_of(prior.model, n_tasks, explores=self.alpha == "auto")


@dataclass(frozen=True, kw_only=True)
class Hedged(_Optimistic):
    """`LinUCB` that can give up on the prior, for tasks that may be unlike the past ones.

    One more posterior starts from what learning alone would assume, with a weight of 0.05, or down to 0.005 if
    the prior was fitted to many tasks. The score averages the upper bounds by each prior's posterior probability. The
    bonus is that of `LinUCB(alpha="auto")`, with `alpha` in the place of its 0.5.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> agent = Hedged().start(prior)
    >>> agent.update([[1, 0]] * 10, [-3.0] * 10)  # The prior is sure that this arm pays 1.
    >>> agent.predict([[1, 0]]).round().tolist()
    [-3.0]
    """

    def new_belief(self, prior: Prior, n_tasks: int) -> Bayesian:
        return belief_of(hedged(prior), n_tasks, explores=True)


@dataclass(frozen=True)
class BayesUCB(SeeksVariance):
    """In round t, play the arm with the highest posterior quantile 1 − 1/t (Kaufmann, Cappé and Garivier 2012).

    The first round takes the median. Under a mixture, the components' quantiles are averaged.

    Examples
    --------
    >>> agent = BayesUCB().start(bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1))
    >>> agent.update([[1, 0]] * 3, [1.0] * 3)
    >>> agent.scores([[1, 0], [0, 1]]).round(2).tolist()
    [1.0, 1.35]
    """

    def new_belief(self, prior: Prior, n_tasks: int) -> Bayesian:
        return belief_of(prior.model, n_tasks, explores=True)

    def _deviations(self, belief: Bayesian) -> Array:
        from scipy.special import ndtri  # Other agents do without SciPy.

        experience = belief.parts()[0][1].experience
        assert experience is not None
        return np.asarray(ndtri(1 - 1 / np.maximum(experience.rows + 1, 2)))

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        z, scores = self._deviations(belief)[:, None], np.zeros(arms.features.shape[:2])
        for chance, posterior in belief.parts():
            mean, variance = posterior.moments(arms)
            scores += chance[:, None] * belief.likelihood.mean(mean + z * np.sqrt(variance))
        return scores

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        z, directions = self._deviations(belief), np.empty_like(belief.weights)
        for alpha in np.unique(z):
            directions[z == alpha] = most_optimistic(belief.subset(np.flatnonzero(z == alpha)), alpha, rng)
        return directions
