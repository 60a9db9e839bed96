"""Beliefs about η = xᵀw + δ, where δ ~ N(m, s²) is the task's random effect for the arm's item.

δ is never sampled or stored. Each of a task's rows on an item is a Gaussian observation of η, or is replaced by one
(its *site*). Let those have the total precision Λ, and the weighted means z̄ of their values and x̄ of their features.
With γ = s²Λ/(1 + s²Λ),

    δ | w ~ N((1 − γ)·m + γ·(z̄ − x̄ᵀw), (1 − γ)·s²)

so η = (x − γx̄)ᵀw + (1 − γ)·m + γz̄ + N(0, (1 − γ)·s²). The arm is thus an ordinary one with other features, an offset
and some more variance. That is exact for normal noise.

The prior mean m is zero, but for the item-to-item term of implicit feedback and the items' levels.
"""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta._support.solves import inverse_cholesky
from banditmeta.inference.arms import Arms
from banditmeta.inference.implicit_feedback import implicit_posterior
from banditmeta.inference.index import Horizon, index_of
from banditmeta.inference.least_squares import LeastSquares
from banditmeta.inference.posterior import Conditional, Posterior
from banditmeta.inference.products import rewards_under
from banditmeta.inference.sparse import SparseSums, keys_of, pairs_of
from banditmeta.inference.subsets import changed
from banditmeta.model.model import Component, ImplicitFeedback, Model, RandomEffects
from banditmeta.model.summary import link_slope

#: Standard normal draws; and a modulus that hashes a task's seed and an item to one of those.
DRAWS = np.random.default_rng(0).standard_normal(1024)
PRIME = 2**31 - 1


class ItemStatistics:
    """The sufficient statistics of each task's δ.

    Attributes
    ----------
    sites
        (Λ, Λz̄, Λx̄) for each item that the task has met.
    item_to_item
        For each item, that term's part of m; and 1 if the task chose the item by itself.
    tasks
        Those that its arms are for. A subset of the tasks shares the sums with the whole.
    """

    def __init__(
        self, effects: RandomEffects, dim: int, n_tasks: int, implicit: ImplicitFeedback | None = None
    ) -> None:
        self.tasks = np.arange(n_tasks)
        self.effects = effects
        self.implicit = implicit
        self.sites = SparseSums(2 + dim)
        self.item_to_item = SparseSums(2)

    def subset(self, tasks: Indices | slice) -> Self:
        return changed(self, tasks=self.tasks[tasks])

    def fade(self, share: float) -> None:
        """Keep this share of what its tasks' rows have told."""
        self.sites.sums[self.sites.rows[:-1][np.isin(pairs_of(self.sites.items)[0], self.tasks)]] *= share

    @property
    def moved(self) -> tuple[Indices, Indices]:
        """The tasks and the items' numbers of each δ that has left its prior."""
        return pairs_of(np.append(self.sites.items, self.item_to_item.items))

    @property
    def met(self) -> Indices:
        """For one task: the numbers of the items that it has a row on, or chose by itself."""
        others = self.item_to_item.items
        return np.append(self.sites.items, others[self.item_to_item.at(others)[:, 1] > 0])

    def _terms(self, items: Indices) -> tuple[Array, Array, tuple[Indices, ...], Array]:
        """The offsets and variances of items (M, K); and which were met, with their γx̄."""
        keys = keys_of(items, self.tasks)
        variance = self.effects.of(items)
        offset = self.item_to_item.at(keys)[..., 0] if self.implicit else np.zeros(keys.shape)
        if self.effects.offsets is not None:
            offset += self.effects.means(items)
        rows = self.sites.find(keys)
        met = rows.nonzero()
        sums = self.sites.sums[rows[met]]
        variance[met] /= 1 + variance[met] * sums[:, 0]  # This is also γ/Λ.
        offset[met] += variance[met] * (sums[:, 1] - sums[:, 0] * offset[met])
        return offset, variance, met, variance[met][:, None] * sums[:, 2:]

    def given_w(self, arms: Arms) -> Conditional:
        offset, variance, met, taken_off = self._terms(arms.numbers)
        features = arms.features.copy()
        features[met] -= taken_off
        return Conditional(features, offset, variance)

    def prior_share(self, items: Indices) -> Array:
        """1 − γ, (M, K)."""
        return np.asarray(1 / (1 + self.effects.of(items) * self.sites.at(keys_of(items, self.tasks))[..., 0]))

    def under(self, weights: Array, arms: Arms) -> tuple[Array, Array]:
        """The mean and variance of each η given these weights (M, d). It copies no arms."""
        offset, variance, met, taken_off = self._terms(arms.numbers)
        offset[met] -= np.vecdot(taken_off, weights[met[0]])
        return rewards_under(weights, arms.features) + offset, variance

    def are_all_new(self, items: Indices) -> bool:
        """Whether no task has met any of its items (M, n) before, or has one twice."""
        return (
            len(np.unique(np.append(self.sites.items, keys_of(items, self.tasks))))
            == len(self.sites.items) + items.size
        )

    def add(self, arms: Arms, precision: Array, natural_mean: Array) -> None:
        """Take in a site for each of the arms (M, K)."""
        values = np.dstack([precision, natural_mean, precision[..., None] * arms.features])
        self.sites.add(keys_of(arms.numbers, self.tasks), values)

    def pass_to_neighbours(self, items: Indices, residuals: Array) -> None:
        """Add the item-to-item term of the residuals on some items, (M, K) each."""
        if self.implicit:
            is_known = (items >= 0) & (items < len(self.implicit.neighbours))
            terms = self.implicit.cooccurrence[items * is_known] * (residuals * is_known)[..., None]
            neighbours = self.implicit.neighbours[items * is_known].reshape(len(items), -1)
            keys = keys_of(neighbours, self.tasks).reshape(terms.shape)
            self.item_to_item.add(keys[terms != 0], np.outer(terms[terms != 0], [1, 0]))

    def newly_chosen(self, items: Indices) -> Mask:
        """Mark some items (M, n) as chosen, and tell the first row of each that was not so before."""
        keys = keys_of(items, self.tasks)
        is_new = np.zeros(keys.shape, dtype=bool)
        is_new.flat[np.unique(keys, return_index=True)[1]] = True
        is_new &= self.item_to_item.at(keys)[..., 1] == 0
        self.item_to_item.add(keys[is_new], np.array([0.0, 1.0]))
        return is_new

    def document(self) -> dict[str, Any]:
        return {"sites": self.sites.document(), "item_to_item": self.item_to_item.document()}

    def restore(self, body: dict[str, Any]) -> None:
        self.sites.restore(body["sites"])
        self.item_to_item.restore(body["item_to_item"])


class ItemPosterior(Posterior):
    """The posterior of w and δ. Under drift, a task forgets its rows on an item as fast as it does any others.

    A visitor who comes once has no reason to explore, but later visitors gain from it. All visitors between two updates
    share one prior, so by one index they would all try the same item. Under an updated prior, each task therefore draws
    the items' levels from their posterior, once. The draws shrink by the index where later rows are too few to use what
    they tell; about as many are taken to come as there were since the fit.
    """

    def __init__(self, prior: Component, model: Model, n_tasks: int, *, explores: bool = False) -> None:
        super().__init__(prior, model, n_tasks, explores=explores)
        assert model.random_effects is not None
        self.statistics = ItemStatistics(model.random_effects, prior.dim, n_tasks, model.implicit)
        self.noise = prior.noise * model.random_effects.noise_share**0.5
        if self.experience:
            self.experience.has_ids = True
        levels = model.random_effects.levels
        self.perturbation_seeds = np.ones(n_tasks if explores and levels and levels.rows else 0)
        self.level_scale = min(index_of(levels.rows_for_each), 1) if levels and len(self.perturbation_seeds) else 0

    def item_statistics(self) -> list[ItemStatistics]:
        return [self.statistics]

    def subset(self, tasks: Indices) -> Self:
        seeds = self.perturbation_seeds[tasks] if len(self.perturbation_seeds) else self.perturbation_seeds
        return changed(super().subset(tasks), statistics=self.statistics.subset(tasks), perturbation_seeds=seeds)

    def state(self) -> dict[str, Array]:
        return super().state() | ({"perturbation": self.perturbation_seeds} if len(self.perturbation_seeds) else {})

    def personalise(self, profiles: Array) -> None:
        super().personalise(profiles)
        factor = self.statistics.implicit.profile_factor if self.statistics.implicit else None
        if factor is not None and self.prior.profile_effect is not None:
            self.matrix[:, :, :-1] = self.matrix[:, :, :-1] @ factor

    def _moments(self, arms: Arms, tasks: slice) -> tuple[Array, Array]:
        features, offset, residual_variance = self.statistics.subset(tasks).given_w(arms)
        mean, variance = super()._moments(Arms(features), tasks)
        return mean + offset, variance + residual_variance

    def means(self, arms: Arms) -> Array:
        return self.statistics.under(self.weights, arms)[0]

    def shared_bonus(self, arms: Arms, variance: Array, z: Array) -> Array | float:
        if len(self.perturbation_seeds):
            return self.level_bonuses(arms.numbers)
        return super().shared_bonus(arms, variance, z)

    def level_bonuses(self, items: Indices) -> Array:
        """For what later tasks would learn of these items, (M, K)."""
        if not len(self.perturbation_seeds):
            return np.zeros(items.shape)
        draws = DRAWS[(items % PRIME + 1) * self.perturbation_seeds[:, None].astype(np.int64) % PRIME % len(DRAWS)]
        levels = self.statistics.effects.levels
        assert levels is not None
        return np.asarray(self.level_scale * draws * np.sqrt(levels.variances.take(items, mode="clip")) * (items >= 0))

    def plan(self, horizon: Horizon, rng: np.random.Generator) -> None:
        super().plan(horizon, rng)
        self.perturbation_seeds[:] = rng.integers(1, PRIME, len(self.perturbation_seeds))

    def draws(self, arms: Arms, rng: np.random.Generator, scale: float) -> Array:
        mean, variance = self.statistics.under(self.drawn_weights(rng, scale), arms)
        return np.asarray(mean + scale * np.sqrt(variance) * rng.standard_normal(variance.shape))

    def loadings(self, arms: Arms) -> tuple[Array, Array]:
        features, offset, variance = self.statistics.given_w(arms)
        shared, _ = super().loadings(Arms(features))
        shared[..., -1] += offset
        return shared, np.sqrt(variance)

    def observe(self, arms: Arms, rewards: Array) -> Array:
        column = arms[:, None]
        if self.experience and not arms.slot:
            self.experience.meet(column.numbers[..., None])
        residuals = rewards[:, None] - self.predict(column) if self.statistics.implicit else np.zeros(0)
        x, offset, variance = (term[:, 0] for term in self.statistics.given_w(column))
        share = self.statistics.prior_share(column.numbers)[:, 0] if self.experience else 0
        evidence, precision, natural_mean = self._match(x, rewards, offset, variance, share)
        self.statistics.add(column, precision[:, None], natural_mean[:, None])
        self.statistics.pass_to_neighbours(column.numbers, residuals)
        if self.drift:
            self.statistics.fade(1 - self.drift**2)
        return evidence

    def given_w(self, arms: Arms) -> Conditional:
        return self.statistics.given_w(arms)

    def _with_site(self, arms: Arms, precision: Array, mean: Array, matrix: Array) -> Self:
        statistics = changed(self.statistics, sites=deepcopy(self.statistics.sites))
        statistics.add(arms[:, None], precision[:, None], (precision * mean)[:, None])
        return changed(self, matrix=matrix, statistics=statistics)

    def _note_choice(self, arms: Arms, precision: Array, natural_mean: Array) -> None:
        """Each item gets the part of the site that is left when the other items' δ are at their means given w."""
        if self.experience:
            self.experience.meet(arms.numbers[:, :1, None])
        x, offset, _ = self.given_w(arms)
        own = np.maximum(np.einsum("mii->mi", precision), np.finfo(float).eps)
        others = precision * (1 - np.eye(own.shape[1]))
        features = arms.features + others @ x / own[..., None]
        self.statistics.add(Arms(features, arms.items), own, natural_mean - np.matvec(others, offset))
        if self.drift:
            self.statistics.fade(1 - self.drift**2)

    def observe_implicit(self, arms: Arms) -> Array:
        """To choose an item again tells nothing new. In the item-to-item term, each choice is a residual of 1."""
        implicit = self.statistics.implicit
        if implicit is None:
            return super().observe_implicit(arms)
        is_new = self.statistics.newly_chosen(arms.numbers)
        # The new items alone, by number: a sum's rounding depends on its order, and a set of choices has none.
        order = np.lexsort((arms.numbers, ~is_new))[:, : is_new.sum(axis=1).max(initial=0)]
        new = np.arange(len(order))[:, None], order
        arms, is_new = arms[new], is_new[new]
        self.statistics.pass_to_neighbours(arms.numbers, 1.0 * is_new)
        mode, precision, log_posterior = implicit_posterior(
            self.weights, self.roots, arms.features, is_new, implicit.negatives, implicit.negative_weights
        )
        S, narrowing = self.matrix[:, :, :-1], inverse_cholesky(precision)
        self.matrix[:, :, -1] += np.matvec(S, mode)
        self.matrix[:, :, :-1] = S @ narrowing.mT
        return np.asarray(log_posterior + np.log(np.einsum("mii->mi", narrowing)).sum(axis=1))

    def observe_history(self, arms: Arms, rewards: Array) -> Array:
        """Random effects that no two rows share are only more noise. So each item's first row is taken in at once.

        The rows' order does not matter, and the repeats follow in the same way.
        """
        if not self.takes_rows_at_once or (self.experience and not self.statistics.are_all_new(arms.numbers)):
            return self._one_by_one(arms, rewards)
        if self.experience:
            self.experience.meet(arms.numbers[..., None])
        tasks = np.arange(len(rewards))[:, None]
        parts = [(arms[tasks, rows], rewards[tasks, rows]) for rows in _without_repeats(arms.numbers)]
        return np.asarray(sum(self._of_distinct_items(*part) for part in parts))

    def _of_distinct_items(self, arms: Arms, rewards: Array) -> Array:
        x, offset, variance = self.statistics.given_w(arms)
        precision = np.full(rewards.shape, self.noise**-2)
        self.statistics.add(arms, precision, precision * rewards)
        return self._all_at_once(x, rewards - offset, np.sqrt(self.noise**2 + variance))


def _without_repeats(items: Indices) -> list[Indices]:
    """The positions of each task's items (M, n), in parts (M, ·) in which no task has an item twice."""
    by_item = np.argsort(items, kind="stable")
    ordered = np.take_along_axis(items, by_item, axis=1)
    places = np.arange(items.shape[1])
    is_first = np.diff(ordered, prepend=ordered[:, :1]) != 0
    earlier = places - np.maximum.accumulate(places * is_first, axis=1)  # The task's rows on the same item.
    rows = np.take_along_axis(by_item, np.argsort(earlier, kind="stable"), axis=1)
    return np.split(rows, 1 + np.flatnonzero(np.diff(np.sort(earlier)).any(axis=0)), axis=1)


class ItemLeastSquares(LeastSquares):
    """Least squares beside the random effects of the model's summary, which are in units of reward."""

    def __init__(self, model: Model, n_tasks: int) -> None:
        super().__init__(model, n_tasks)
        effects = model.random_effects
        assert effects is not None
        self.statistics = ItemStatistics(effects.scaled(link_slope(model)), model.summary.dim, n_tasks)
        self.precision = np.full((n_tasks, 1), model.summary.noise**-2 / effects.noise_share)

    def item_statistics(self) -> list[ItemStatistics]:
        return [self.statistics]

    def subset(self, tasks: Indices) -> Self:
        return changed(super().subset(tasks), statistics=self.statistics.subset(tasks), precision=self.precision[tasks])

    def predict(self, arms: Arms) -> Array:
        return self.statistics.under(self.weights, arms)[0]

    def variances(self, arms: Arms) -> Array:
        features, _, variance = self.statistics.given_w(arms)
        return super().variances(Arms(features)) + variance

    def update(self, arms: Arms, rewards: Array) -> None:
        x, offset, _ = (term[:, 0] for term in self.statistics.given_w(arms[:, None]))
        super().update(Arms(x), rewards - offset)
        self.statistics.add(arms[:, None], self.precision, self.precision * rewards[:, None])
