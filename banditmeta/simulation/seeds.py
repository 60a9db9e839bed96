"""Generators that derive from names, so that adding a method or a worker changes no other number."""

import hashlib
import json
from typing import NamedTuple

import numpy as np


class Seeds(NamedTuple):
    """The seeds of one repeat. They ignore the settings, so the points of a sweep share their luck."""

    seed: int
    repeat: int

    def number(self, *names: str) -> int:
        return int.from_bytes(hashlib.sha256(json.dumps([*map(int, self), *names]).encode()).digest()[:16])

    def rng(self, *names: str) -> np.random.Generator:
        return np.random.default_rng(self.number(*names))
