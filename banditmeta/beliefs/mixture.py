"""A posterior for each of several priors, weighted by how well each has predicted."""

from collections.abc import Callable

import numpy as np

from banditmeta._checks import Array
from banditmeta.beliefs.gaussian import Posterior
from banditmeta.beliefs.intervals import reward_interval
from banditmeta.beliefs.own_parts import ItemPosterior, Tally
from banditmeta.beliefs.products import rewards_under
from banditmeta.model import Model


class Mixture:
    """It answers as a `Posterior` does, with the weighted average of its components' answers."""

    def __init__(self, posteriors: list[Posterior], weights: Array) -> None:
        self.likelihood = posteriors[0].likelihood
        self.bend = posteriors[0].bend
        self.posteriors = posteriors
        self.log_weights = np.tile(np.log(weights)[:, None], len(posteriors[0].matrix))
        self.noises = np.array([posterior.noise for posterior in posteriors])

    @property
    def chances(self) -> Array:
        """Of each component in each task, (C, M)."""
        odds = np.exp(self.log_weights - self.log_weights.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def _average(self, answer: Callable[[Posterior], Array]) -> Array:
        return np.asarray(sum(c[:, None] * answer(own) for c, own in zip(self.chances, self.posteriors, strict=True)))

    @property
    def weights(self) -> Array:
        return self._average(lambda posterior: posterior.weights)

    def predict(self, arms: Array) -> Array:
        if self.likelihood.is_linear and not self.tallies():
            return rewards_under(self.weights, arms)
        return self._average(lambda posterior: posterior.predict(arms))

    def interval(self, arms: Array, level: float) -> Array:
        means, variances = np.stack([posterior.moments(arms) for posterior in self.posteriors], axis=1)
        return reward_interval(self.likelihood, self.chances, means, variances, self.noises[0], level)

    def upper_bound(self, arms: Array, alpha: float) -> Array:
        return self._average(lambda posterior: posterior.upper_bound(arms, alpha))

    def sample(self, arms: Array, rng: np.random.Generator, scale: float) -> Array:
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
        own = {f"{name} {at}": array for at, part in enumerate(self.posteriors) for name, array in part.state().items()}
        return own | {"log_weights": self.log_weights, "noises": self.noises}

    def tallies(self) -> list[Tally]:
        return [tally for posterior in self.posteriors for tally in posterior.tallies()]

    def personalise(self, profiles: Array) -> None:
        for posterior in self.posteriors:
            posterior.personalise(profiles)

    def update(self, features: Array, rewards: Array) -> None:
        self.observe(features, rewards)

    def observe(self, features: Array, rewards: Array) -> Array:
        return self._weigh(lambda posterior: posterior.observe(features, rewards))

    def observe_history(self, features: Array, rewards: Array) -> float:
        return self._weigh(lambda posterior: posterior.observe_history(features, rewards)).item()

    def observe_choices(self, features: Array) -> float:
        return self._weigh(lambda posterior: posterior.observe_choices(features)).item()

    def _weigh(self, observe: Callable[[Posterior], Array | float]) -> Array:
        for posterior, noise, log_weight in zip(self.posteriors, self.noises.tolist(), self.log_weights, strict=True):
            posterior.noise = noise  # It is part of the state: an agent of format version 1 has other noises.
            log_weight += observe(posterior)
        evidence: Array = np.logaddexp.reduce(self.log_weights, axis=0)
        self.log_weights -= evidence
        return evidence


def belief_of(model: Model, n_tasks: int, *, explores: bool = False) -> Posterior | Mixture:
    kind = ItemPosterior if model.own_parts else Posterior
    posteriors = [kind(component, model, n_tasks, explores=explores) for component in model.components]
    return Mixture(posteriors, model.weights) if len(posteriors) > 1 else posteriors[0]
