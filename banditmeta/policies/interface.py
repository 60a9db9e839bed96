"""What a policy must have to run here."""

from typing import Protocol

import numpy as np

from banditmeta._checks import Array
from banditmeta.prior import Prior


class Player(Protocol):
    """Anything that plays one task."""

    def choose(self, arms: Array, /) -> int:
        """The index of the arm to play among `arms` (K, d), which are read-only."""

    def update(self, features: Array, reward: float, /) -> object:
        """Learn that the arm with `features` (d,) paid `reward`."""


class Policy(Protocol):
    """Settings that start a fresh agent for each task."""

    def start(self, prior: Prior, *, rng: np.random.Generator | None = None) -> Player: ...
