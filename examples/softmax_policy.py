"""A custom policy. Run it with `banditmeta compare --policy softmax_policy.py:Softmax`."""

from dataclasses import dataclass

import numpy as np

import banditmeta as bm


@dataclass(frozen=True)
class Softmax:
    temperature: float = 0.05

    def start(self, prior: bm.Prior, rng: np.random.Generator | None = None) -> "SoftmaxAgent":
        return SoftmaxAgent(prior, self.temperature, np.random.default_rng(rng))


class SoftmaxAgent:
    def __init__(self, prior: bm.Prior, temperature: float, rng: np.random.Generator) -> None:
        self.posterior, self.temperature, self.rng = bm.BayesGreedy().start(prior), temperature, rng

    def choose(self, arms: np.ndarray) -> int:
        # Adding Gumbel noise to the scores samples from their softmax.
        return int(np.argmax(arms @ self.posterior.weights + self.rng.gumbel(0, self.temperature, len(arms))))

    def update(self, features: np.ndarray, reward: float) -> None:
        self.posterior.update(features, reward)
