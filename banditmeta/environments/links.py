"""Synthetic tasks that are non-linear along the shared directions: η = xᵀ(w − BBᵀw) + g(Bᵀx)ᵀBᵀw."""

from dataclasses import replace

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.model.basis import BasisExpansion, Network
from banditmeta.model.model import Component, Model

#: So many arms tell the best linear approximation, for the true prior's summary.
SAMPLE_ARMS = 5000
#: The true map holds everywhere.
NO_BOUND = 1e100


class Link:
    def __init__(self, basis: Array, name: str) -> None:
        self.basis = basis
        self.network = Network(basis, np.zeros(basis.shape[1]), np.eye(basis.shape[1]), name)

    def seen(self, arms: Array) -> Array:
        """What the weights multiply, in the place of the arms (..., d)."""
        return arms + (self.network(arms) - arms @ self.basis) @ self.basis.T

    def expanded(self, model: Model, arms: Array) -> Model:
        """The true model, from that of the weights alone. Among these `arms` (n, d), `seen` is linear in its map."""
        everywhere = np.full(arms.shape[1], NO_BOUND)
        expansion = replace(BasisExpansion.of(self.network, arms), low=-everywhere, high=everywhere)
        forward = np.linalg.lstsq(expansion(arms)[:, :-1], self.seen(arms))[0]

        def moved(part: Component) -> Component:
            effect = None if part.profile_effect is None else forward @ part.profile_effect
            return Component(
                forward @ part.mean, forward @ part.factor, part.noise, part.rank, effect, part.profile_mean
            )

        return replace(model, components=tuple(map(moved, model.components)), summary=moved(model.summary)).expanded(
            expansion
        )
