"""Synthetic tasks that bend along the shared directions: η = xᵀ(w − BBᵀw) + g(Bᵀx)ᵀBᵀw."""

from dataclasses import replace

import numpy as np

from banditmeta._checks import Array
from banditmeta.bend import Bend, Network
from banditmeta.model import Component, Model

#: So many arms tell the best straight line, for the true prior's summary.
SAMPLE_ARMS = 5000
#: The true map holds everywhere.
NO_BOUND = 1e100


class Link:
    def __init__(self, basis: Array, name: str) -> None:
        self.basis = basis
        self.curves = Network(basis, np.zeros(basis.shape[1]), np.eye(basis.shape[1]), name)

    def seen(self, arms: Array) -> Array:
        """What the weights multiply, in the place of the arms (..., d)."""
        return arms + (self.curves(arms) - arms @ self.basis) @ self.basis.T

    def bent(self, model: Model, arms: Array) -> Model:
        """The true model, from that of the weights alone. Among these `arms` (n, d), `seen` is linear in its map."""
        everywhere = np.full(arms.shape[1], NO_BOUND)
        bend = replace(Bend.of(self.curves, arms), low=-everywhere, high=everywhere)
        forward = np.linalg.lstsq(bend(arms)[:, :-1], self.seen(arms))[0]

        def moved(own: Component) -> Component:
            effect = None if own.profile_effect is None else forward @ own.profile_effect
            return Component(forward @ own.mean, forward @ own.factor, own.noise, own.rank, effect, own.profile_mean)

        return replace(model, components=tuple(map(moved, model.components)), summary=moved(model.summary)).bent(bend)
