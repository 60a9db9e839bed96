"""The built-in policies, but for those of `optimism`: each is a belief, and a few lines that score arms from it."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask, check_flag, check_number
from banditmeta.inference.arms import Arms
from banditmeta.inference.design import design_scores, linearised
from banditmeta.inference.least_squares import LeastSquares
from banditmeta.inference.mixture import Mixture, belief_of
from banditmeta.inference.posterior import Posterior
from banditmeta.inference.random_effects import ItemLeastSquares
from banditmeta.model.prior import Prior
from banditmeta.policies.catalogue import CatalogueArms
from banditmeta.policies.information import information_rankings
from banditmeta.policies.scoring import ScoringRule
from banditmeta.policies.shortlist import Pairs, Scores, shortlist
from banditmeta.policies.slates import Rankings
from banditmeta.policies.thompson import thompson_rankings, win_chances

Bayesian: TypeAlias = Posterior | Mixture


@dataclass(frozen=True)
class Greedy(ScoringRule[LeastSquares]):
    """Play the best arm under the minimum-norm least-squares fit in the shared subspace.

    The policy of Cella, Lounici, Pacreau and Pontil (2023). It ignores the noise and whatever lies outside
    the subspace, so its regret grows linearly on tasks that are only nearly low-rank.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> agent = Greedy().start(prior)
    >>> agent.update([0, 1], 5.0)
    >>> agent.weights.tolist()
    [1.0, 5.0]
    """

    def new_belief(self, prior: Prior, n_tasks: int) -> LeastSquares:
        return (ItemLeastSquares if prior.model.random_effects else LeastSquares)(prior.model, n_tasks)

    def score_arms(self, belief: LeastSquares, arms: Arms, rng: np.random.Generator) -> Array:
        return belief.predict(arms)

    def direction_on_ball(self, belief: LeastSquares, rng: np.random.Generator) -> Array:
        return belief.weights


@dataclass(frozen=True)
class PosteriorRule(ScoringRule[Bayesian]):
    """A rule that scores arms from the posterior."""

    def new_belief(self, prior: Prior, n_tasks: int) -> Bayesian:
        return belief_of(prior.model, n_tasks)


@dataclass(frozen=True)
class SeeksVariance(PosteriorRule):
    """A rule that values what an arm would tell, and so must know what others are about to."""

    def with_pending(self, belief: Bayesian, arms: Arms, *, is_compared: bool, where: Mask | bool = True) -> Bayesian:
        return belief.with_pending(arms, is_compared=is_compared, where=where)


@dataclass(frozen=True)
class BayesGreedy(PosteriorRule):
    """Play the arm with the highest posterior mean. It explores only as far as the arms vary.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> agent = BayesGreedy().start(prior)
    >>> agent.update([0, 1], 5.0)
    >>> agent.weights.round(2).tolist()
    [1.0, 4.0]
    """

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return belief.predict(arms)

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        return belief.weights

    def shortlist(
        self, belief: Bayesian, catalogue: CatalogueArms, k: int, excluded: Pairs, scores: Scores
    ) -> Indices | None:
        return shortlist(belief, None, catalogue, k, excluded, scores)


@dataclass(frozen=True, kw_only=True)
class LinTS(PosteriorRule):
    """Thompson sampling: draw one w from the posterior each round, and play the best arm under it.

    `scale` multiplies the draw's deviation from the posterior mean.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> LinTS().start(prior).probabilities([[1, 0], [0, 1]]).round(1).tolist()
    [0.7, 0.3]
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        check_number("scale", self.scale)

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return belief.sample(arms, rng, self.scale)

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        return belief.drawn_weights(rng, self.scale)

    def choice_probabilities(self, belief: Bayesian, arms: Arms, available: Mask) -> Array:
        return win_chances(belief, arms, self.scale, available)

    def rankings(self, belief: Bayesian, arms: Arms) -> Rankings:
        return thompson_rankings(belief, arms, self.scale)


@dataclass(frozen=True)
class EpsilonGreedy(PosteriorRule):
    """Play a random arm with probability `epsilon`, and otherwise the highest posterior mean.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> EpsilonGreedy(0.5).start(prior).probabilities([[1, 0], [0, 1]]).tolist()
    [0.75, 0.25]
    """

    epsilon: float

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, 0, 1)

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        # An exploring task's arms all tie, and ties are broken at random.
        return np.where(rng.random((len(arms.features), 1)) < self.epsilon, 0.0, belief.predict(arms))

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        return np.where(rng.random((len(belief.weights), 1)) < self.epsilon, 0.0, belief.weights)

    def rankings(self, belief: Bayesian, arms: Arms) -> Rankings:
        return Rankings.certain(belief.predict(arms)).with_uniform(self.epsilon)


@dataclass(frozen=True, kw_only=True)
class Uniform(PosteriorRule):
    """Play a random arm, and keep the posterior. With `learns=False`, the estimate of w stays at the prior's mean.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0], factor=[[0], [2]], noise=1)
    >>> Uniform().start(prior).probabilities([[1, 0], [0, 1]]).tolist()
    [0.5, 0.5]
    """

    learns: bool = True

    def __post_init__(self) -> None:
        check_flag("learns", self.learns)

    def new_belief(self, prior: Prior, n_tasks: int) -> Bayesian:
        return super().new_belief(
            prior if self.learns else Prior(prior.mean, prior.factor[:, :0], prior.noise), n_tasks
        )

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return np.zeros(arms.features.shape[:2])

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        return np.zeros_like(belief.weights)


@dataclass(frozen=True)
class OptimalDesign(SeeksVariance):
    """Only explore: play the arm that tells most about the differences between those on offer; see `inference.design`.

    It does not try to earn, so judge it by simple regret. Under a delay or a batch, it counts on what its pending
    choices will tell.

    Examples
    --------
    >>> prior = bm.Prior(mean=[5, 0], factor=[[0.1, 0], [0, 2]], noise=1)
    >>> OptimalDesign().start(prior).choose([[1, 0], [0, 1]])
    1
    """

    counts_pending: ClassVar = True

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return design_scores(linearised(belief, arms))

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        """The least known one."""
        covariance = sum(chance[:, None, None] * part.roots @ part.roots.mT for chance, part in belief.parts())
        return np.asarray(np.linalg.eigh(covariance).eigenvectors[..., -1])


@dataclass(frozen=True)
class InformationDirected(SeeksVariance):
    """Information-directed sampling: pay the least squared regret for what is learnt of which arm is best.

    It is the variance-based form of Russo and Van Roy (2018), on 1,000 draws; see `policies.information`.

    Examples
    --------
    >>> prior = bm.Prior(mean=[1, 0, -9], factor=[[0], [2], [0]], noise=1)
    >>> InformationDirected().start(prior).probabilities(np.eye(3)).round(1).tolist()
    [0.6, 0.4, 0.0]
    """

    @property
    def plays_ball(self) -> bool:
        return False

    def score_arms(self, belief: Bayesian, arms: Arms, rng: np.random.Generator) -> Array:
        return self.score_available(belief, arms, np.ones(arms.features.shape[:2], dtype=bool), rng)

    def score_available(self, belief: Bayesian, arms: Arms, available: Mask, rng: np.random.Generator) -> Array:
        scores, chances = information_rankings(belief, arms, available)
        return np.where(rng.random((len(scores), 1)) < chances[:, :1], scores[:, 0], scores[:, 1])

    def direction_on_ball(self, belief: Bayesian, rng: np.random.Generator) -> Array:
        raise ValueError("InformationDirected chooses among arms, and not on a Ball")

    def rankings(self, belief: Bayesian, arms: Arms) -> Rankings:
        return information_rankings(belief, arms)

    def choice_probabilities(self, belief: Bayesian, arms: Arms, available: Mask) -> Array:
        return information_rankings(belief, arms, available).slot_chances(np.zeros(len(available), int), available)
