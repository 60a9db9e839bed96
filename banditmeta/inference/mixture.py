"""A posterior for each of several priors, weighted by how well each has predicted."""

from collections.abc import Callable
from typing import Self

import numpy as np

from banditmeta._support.checks import Array, Indices, Mask
from banditmeta.inference.arms import Arms
from banditmeta.inference.intervals import reward_interval
from banditmeta.inference.posterior import Posterior
from banditmeta.inference.products import rewards_under
from banditmeta.inference.random_effects import ItemPosterior, ItemStatistics
from banditmeta.inference.subsets import changed
from banditmeta.model.model import Model


class Mixture:
    """It answers as a `Posterior` does, with the weighted average of its components' answers."""

    def __init__(self, posteriors: list[Posterior], weights: Array) -> None:
        self.likelihood = posteriors[0].likelihood
        self.expansion = posteriors[0].expansion
        self.posteriors = posteriors
        self.log_weights = np.tile(np.log(weights)[:, None], len(posteriors[0].matrix))

    @property
    def chances(self) -> Array:
        """Of each component in each task, (C, M)."""
        odds = np.exp(self.log_weights - self.log_weights.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def _average(self, answer: Callable[[Posterior], Array]) -> Array:
        return np.asarray(sum(chance[:, None] * answer(posterior) for chance, posterior in self.parts()))

    @property
    def weights(self) -> Array:
        return self._average(lambda posterior: posterior.weights)

    def predict(self, arms: Arms) -> Array:
        if self.likelihood.is_linear and not self.item_statistics():
            return rewards_under(self.weights, arms.features)
        return self._average(lambda posterior: posterior.predict(arms))

    def interval(self, arms: Arms, level: float) -> Array:
        means, variances = np.stack([posterior.moments(arms) for posterior in self.posteriors], axis=1)
        return reward_interval(self.likelihood, self.chances, means, variances, self.posteriors[0].noise, level)

    def upper_bound(self, arms: Arms, alpha: float) -> Array:
        return self._average(lambda posterior: posterior.upper_bound(arms, alpha))

    def sample(self, arms: Arms, rng: np.random.Generator, scale: float) -> Array:
        return self._of_one_component(rng, lambda posterior: posterior.sample(arms, rng, scale))

    def drawn_weights(self, rng: np.random.Generator, scale: float) -> Array:
        return self._of_one_component(rng, lambda posterior: posterior.drawn_weights(rng, scale))

    def _of_one_component(self, rng: np.random.Generator, answer: Callable[[Posterior], Array]) -> Array:
        """Each task draws a component by its weight."""
        drawn = (self.log_weights + rng.gumbel(size=self.log_weights.shape)).argmax(axis=0)
        return np.asarray(np.array(list(map(answer, self.posteriors)))[drawn, np.arange(len(drawn))])

    def parts(self) -> list[tuple[Array, Posterior]]:
        return list(zip(self.chances, self.posteriors, strict=True))

    def state(self) -> dict[str, Array]:
        states = {
            f"{name} {at}": array for at, part in enumerate(self.posteriors) for name, array in part.state().items()
        }
        return states | {"log_weights": self.log_weights}

    def subset(self, tasks: Indices) -> Self:
        posteriors = [posterior.subset(tasks) for posterior in self.posteriors]
        return changed(self, posteriors=posteriors, log_weights=self.log_weights[:, tasks])

    def put(self, tasks: Indices, subset: Self) -> None:
        self.log_weights[:, tasks] = subset.log_weights
        for posterior, part in zip(self.posteriors, subset.posteriors, strict=True):
            posterior.put(tasks, part)

    def item_statistics(self) -> list[ItemStatistics]:
        return [statistics for posterior in self.posteriors for statistics in posterior.item_statistics()]

    def personalise(self, profiles: Array) -> None:
        for posterior in self.posteriors:
            posterior.personalise(profiles)

    def update(self, arms: Arms, rewards: Array) -> None:
        self.observe(arms, rewards)

    def observe(self, arms: Arms, rewards: Array) -> Array:
        return self._weigh(lambda posterior: posterior.observe(arms, rewards))

    def observe_history(self, arms: Arms, rewards: Array) -> Array:
        return self._weigh(lambda posterior: posterior.observe_history(arms, rewards))

    def observe_implicit(self, arms: Arms) -> Array:
        return self._weigh(lambda posterior: posterior.observe_implicit(arms))

    def observe_choice(self, arms: Arms, taken: Array, *, has_none: bool) -> Array:
        return self._weigh(lambda posterior: posterior.observe_choice(arms, taken, has_none=has_none))

    def with_pending(self, arms: Arms, *, is_compared: bool, where: Mask | bool) -> Self:
        posteriors = [part.with_pending(arms, is_compared=is_compared, where=where) for part in self.posteriors]
        return changed(self, posteriors=posteriors)

    def _weigh(self, observe: Callable[[Posterior], Array]) -> Array:
        """Bayes' rule for the components. Returns the log-evidence."""
        for posterior, log_weight in zip(self.posteriors, self.log_weights, strict=True):
            log_weight += observe(posterior)
        evidence: Array = np.logaddexp.reduce(self.log_weights, axis=0)
        self.log_weights -= evidence
        return evidence


def belief_of(model: Model, n_tasks: int, *, explores: bool = False) -> Posterior | Mixture:
    """The posterior of this many new tasks, before any row."""
    kind = ItemPosterior if model.random_effects else Posterior
    posteriors = [kind(component, model, n_tasks, explores=explores) for component in model.components]
    return Mixture(posteriors, model.weights) if len(posteriors) > 1 else posteriors[0]
