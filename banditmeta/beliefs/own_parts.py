"""Beliefs about η = xᵀw + δ, where δ ~ N(0, s²) is the task's own part for the arm's item.

δ is never sampled or stored. A task's sites on an item have the total precision Λ, and the weighted means z̄ of their
values and x̄ of their features. With κ = s²Λ/(1 + s²Λ),

    δ | w ~ N(κ·(z̄ − x̄ᵀw), (1 − κ)·s²)        so        η = (x − κx̄)ᵀw + κz̄ + N(0, (1 − κ)·s²)

The arm is thus an ordinary one with other features, an offset and some more variance. That is exact for normal noise.
Here an arm has d + 1 entries: its features, and then its item's number.

With tight pairs, δ's prior mean is the *lift* ℓ that the task's other items gave it, and (1 − κ)·ℓ joins the offset.
The mean that an update gave the item is a lift too.
"""

from typing import Any, NamedTuple

import numpy as np

from banditmeta._checks import Array, Indices
from banditmeta.beliefs.bonus import USUAL_ALPHA
from banditmeta.beliefs.choices import condition_on_choices
from banditmeta.beliefs.gaussian import Posterior
from banditmeta.beliefs.least_squares import LeastSquares
from banditmeta.beliefs.products import rewards_under
from banditmeta.beliefs.sparse import SparseSums, keys_of
from banditmeta.model import Choices, Component, Model, OwnParts
from banditmeta.prior import Prior

#: The positive parts of standard normal draws; and a modulus that hashes a task's luck and an item to one of those.
DRAWS = np.random.default_rng(0).standard_normal(1024).clip(0)
PRIME = 2**31 - 1


class Conditional(NamedTuple):
    """η | w ~ N(featuresᵀw + offset, variance), for arms (M, K)."""

    features: Array
    offset: Array
    variance: Array


class Tally:
    """For each task: its `sites` on each item that it has met, as (Λ, Λz̄, Λx̄); and its `lifts`, as (ℓ, 1 if chosen)."""

    def __init__(self, own: OwnParts, dim: int, choices: Choices | None = None) -> None:
        self.own = own
        self.choices = choices
        self.sites = SparseSums(2 + dim)
        self.lifts = SparseSums(2)

    @property
    def items(self) -> Indices:
        """For one task: the numbers of the items that are more to it than their features tell."""
        return np.append(self.sites.items, self.lifts.items)

    def _own_parts(self, arms: Array, first_task: int) -> tuple[Array, Array, tuple[Indices, ...], Array]:
        """The offsets and variances of arms (M, K, d + 1); and which were met, with their κx̄."""
        keys = keys_of(arms[..., -1], first_task)
        variance = self.own.of(arms[..., -1].astype(np.int64))
        offset = self.lifts.sums[self.lifts.find(keys), 0] if self.choices else np.zeros(keys.shape)
        if self.own.news:
            offset += self.own.means(arms[..., -1].astype(np.int64))
        rows = self.sites.find(keys)
        met = rows.nonzero()
        sums = self.sites.sums[rows[met]]
        variance[met] /= 1 + variance[met] * sums[:, 0]  # This is also κ/Λ.
        offset[met] += variance[met] * (sums[:, 1] - sums[:, 0] * offset[met])
        return offset, variance, met, variance[met][:, None] * sums[:, 2:]

    def given_w(self, arms: Array, first_task: int = 0) -> Conditional:
        offset, variance, met, taken_off = self._own_parts(arms, first_task)
        features = arms[..., :-1].copy()
        features[met] -= taken_off
        return Conditional(features, offset, variance)

    def unexplained(self, arms: Array) -> Array:
        """1 − κ, (M, K)."""
        precision = self.sites.sums[self.sites.find(keys_of(arms[..., -1])), 0]
        return np.asarray(1 / (1 + self.own.of(arms[..., -1].astype(np.int64)) * precision))

    def under(self, weights: Array, arms: Array) -> tuple[Array, Array]:
        """The mean and variance of each η given these weights (M, d). It copies no arms."""
        offset, variance, met, taken_off = self._own_parts(arms, 0)
        offset[met] -= np.vecdot(taken_off, weights[met[0]])
        return rewards_under(weights, arms[..., :-1]) + offset, variance

    def are_all_new(self, arms: Array) -> bool:
        """For one task: whether no item among arms (n, d + 1) was met before, or is there twice."""
        return len(np.unique(np.append(self.sites.items, arms[:, -1]))) == len(self.sites.items) + len(arms)

    def add(self, arms: Array, precision: Array, natural_mean: Array) -> None:
        """A site for each of arms (M, K, d + 1)."""
        values = np.dstack([precision, natural_mean, precision[..., None] * arms[..., :-1]])
        self.sites.add(keys_of(arms[..., -1]), values)

    def lift(self, items: Array, surprises: Array) -> None:
        """Pass on the surprises on some items, (M, K) each, to their neighbours."""
        if self.choices:
            at = items.astype(np.int64)
            is_known = (at >= 0) & (at < len(self.choices.lifts))
            lifts = self.choices.lifts[at * is_known] * (surprises * is_known)[..., None]
            keys = keys_of(self.choices.neighbours[at * is_known].reshape(len(at), -1)).reshape(lifts.shape)
            self.lifts.add(keys[lifts != 0], np.outer(lifts[lifts != 0], [1, 0]))

    def first_choices(self, arms: Array) -> Array:
        """For one task: mark arms (n, d + 1) as chosen, and tell those that were not so before."""
        items, first = np.unique(arms[:, -1].astype(np.int64), return_index=True)
        is_new = self.lifts.sums[self.lifts.find(items), 1] == 0
        self.lifts.add(items, np.outer(is_new, [0, 1]))
        return np.asarray(arms[first[is_new]])

    def document(self) -> dict[str, Any]:
        return {"sites": self.sites.document(), "lifts": self.lifts.document()}

    def restore(self, body: dict[str, Any]) -> None:
        self.sites.restore(body["sites"])
        self.lifts.restore(body["lifts"])


class ItemPosterior(Posterior):
    """Under drift, a task forgets its rows on an item as fast as it does any others."""

    def __init__(self, prior: Component, model: Model, n_tasks: int, *, explores: bool = False) -> None:
        super().__init__(prior, model, n_tasks, explores=explores)
        assert model.own_parts is not None
        self.tally = Tally(model.own_parts, prior.dim, model.choices)
        self.noise = prior.noise * model.own_parts.noise_share**0.5
        self.luck = np.ones(n_tasks if explores and model.own_parts.news else 0)

    def tallies(self) -> list[Tally]:
        return [self.tally]

    def personalise(self, profiles: Array) -> None:
        super().personalise(profiles)
        narrowing = self.tally.choices.narrowing if self.tally.choices else None
        if narrowing is not None and self.prior.profile_effect is not None:
            self.matrix[:, :, :-1] = self.matrix[:, :, :-1] @ narrowing

    def _moments(self, arms: Array, tasks: slice) -> tuple[Array, Array]:
        features, offset, own_variance = self.tally.given_w(arms, tasks.start)
        mean, variance = super()._moments(features, tasks)
        return mean + offset, variance + own_variance

    def means(self, arms: Array) -> Array:
        return self.tally.under(self.weights, arms)[0]

    def _optimistic_means(self, arms: Array, means: Array, alpha: float) -> Array:
        return means + self.shared_bonuses(arms[..., -1].astype(np.int64), alpha) if len(self.luck) else means

    def shared_bonuses(self, items: Indices, alpha: float) -> Array:
        """For what later tasks would learn of these items, (M, K). A task's luck fixes its own draw for each item."""
        if not len(self.luck):
            return np.zeros(items.shape)
        draws = DRAWS[(items % PRIME + 1) * self.luck[:, None].astype(np.int64) % PRIME % len(DRAWS)]
        return np.asarray(alpha / USUAL_ALPHA * draws * self.tally.own.bonuses(items))

    def draw_luck(self, rng: np.random.Generator) -> None:
        self.luck[:] = rng.integers(1, PRIME, len(self.luck))

    def state(self) -> dict[str, Array]:
        return super().state() | ({"luck": self.luck} if len(self.luck) else {})

    def draws(self, arms: Array, rng: np.random.Generator, scale: float) -> Array:
        mean, variance = self.tally.under(self.drawn_weights(rng, scale), arms)
        return np.asarray(mean + scale * np.sqrt(variance) * rng.standard_normal(variance.shape))

    def loadings(self, arms: Array) -> tuple[Array, Array]:
        features, offset, variance = self.tally.given_w(arms)
        shared, _ = super().loadings(features)
        shared[..., -1] += offset
        return shared, np.sqrt(variance)

    def _prior_variances(self, arms: Array) -> Array:
        return super()._prior_variances(arms[..., :-1]) + self.tally.own.of(arms[..., -1].astype(np.int64))

    def update(self, features: Array, rewards: Array) -> None:
        self.observe(features, rewards)

    def observe(self, features: Array, rewards: Array) -> Array:
        arms = features[:, None]
        surprises = rewards[:, None] - self.predict(arms) if self.tally.choices else np.zeros(0)
        x, offset, variance = (own[:, 0] for own in self.tally.given_w(arms))
        evidence, precision, natural_mean = self._match(features, x, rewards, offset, variance)
        self.tally.add(arms, precision[:, None], natural_mean[:, None])
        self.tally.lift(arms[..., -1], surprises)
        if self.drift:
            self.tally.sites.sums *= 1 - self.drift**2
        return evidence

    def observe_choices(self, features: Array) -> float:
        """To choose an item again tells nothing new. Each choice is a whole surprise, whatever came before it."""
        choices = self.tally.choices
        if choices is None:
            return super().observe_choices(features)
        arms = self.tally.first_choices(features)
        if not len(arms):
            return 0.0
        self.tally.lift(arms[None, :, -1], np.ones((1, len(arms))))
        chosen, rivals = (self._project(x[None])[0] @ self.matrix[0] for x in (arms[:, :-1], choices.rivals))
        return condition_on_choices(self.matrix[0], chosen, rivals, choices.rival_weights)

    def observe_history(self, features: Array, rewards: Array) -> float:
        """Own parts that no two rows share are only more noise."""
        if not (self.takes_rows_at_once and self.tally.are_all_new(features)):
            return self._one_by_one(features, rewards)
        x, offset, variance = (own[0] for own in self.tally.given_w(features[None]))
        precision = np.full((1, len(rewards)), self.noise**-2)
        self.tally.add(features[None], precision, precision * rewards)
        return self._all_at_once(features, x, rewards - offset, np.sqrt(self.noise**2 + variance))


class ItemLeastSquares(LeastSquares):
    """The own parts are those of the prior's summary, in units of reward."""

    def __init__(self, prior: Prior, n_tasks: int) -> None:
        super().__init__(prior, n_tasks)
        own = prior.model.own_parts
        assert own is not None
        self.tally = Tally(own.scaled(prior.model.slope), prior.dim)
        self.precision = np.full((n_tasks, 1), prior.noise**-2 / own.noise_share)

    def tallies(self) -> list[Tally]:
        return [self.tally]

    def predict(self, arms: Array) -> Array:
        return self.tally.under(self.weights, arms)[0]

    def variances(self, arms: Array) -> Array:
        features, _, variance = self.tally.given_w(arms)
        return super().variances(features) + variance

    def update(self, features: Array, rewards: Array) -> None:
        x, offset, _ = (own[:, 0] for own in self.tally.given_w(features[:, None]))
        super().update(x, rewards - offset)
        self.tally.add(features[:, None], self.precision, self.precision * rewards[:, None])
