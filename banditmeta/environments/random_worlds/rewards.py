"""What an arm pays. Each law is one that real data might have, and only the first is a likelihood of the model.

A law takes an arm's `score` xᵀw and its `trait`, a standard normal number that belongs to the arm and not to the task.
Its luck is two uniform numbers, `u` and `v`, which all methods share.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from banditmeta._support.checks import Array


class Law(NamedTuple):
    """`expected(score, trait)` is exactly the mean of `paid(score, trait, u, v)`."""

    expected: Callable[[Array, Array], Array]
    paid: Callable[[Array, Array, Array, Array], Array]


def _additive(noise: Callable[[Array, Array, Array], Array]) -> Law:
    return Law(lambda score, trait: score, lambda score, trait, u, v: score + noise(trait, u, v))


def _binary(chance: Callable[[Array], Array]) -> Law:
    return Law(lambda score, trait: chance(score), lambda score, trait, u, v: 1.0 * (u < chance(score)))


def _lognormal(u: Array, spread: float) -> Array:
    """With a mean of 1."""
    return np.asarray(np.exp(spread * ndtri(u) - spread**2 / 2))


#: The opinion, score + N(0, 1), at which a rating gains its second to fifth star. Most ratings are high.
_STARS = np.array([-2.4, -1.5, -0.4, 0.8])


def _expected_stars(score: Array, trait: Array) -> Array:
    return np.asarray(1 + ndtr(score[..., None] - _STARS).sum(axis=-1))


def _paid_stars(score: Array, trait: Array, u: Array, v: Array) -> Array:
    return 1.0 + np.searchsorted(_STARS, score + ndtri(u))


def _expected_count(score: Array, trait: Array) -> Array:
    return np.asarray(2 * np.logaddexp(0, score))


def _paid_count(score: Array, trait: Array, u: Array, v: Array) -> Array:
    """Rounding up with the chance of the fraction keeps the mean."""
    return np.asarray(np.floor(_expected_count(score, trait) * _lognormal(u, 0.8) + v))


def _purchase_chance(score: Array) -> Array:
    return np.asarray(ndtr(0.5 * score - 1.8))


def _price(trait: Array) -> Array:
    return np.asarray(20 * np.exp(0.6 * trait))


REWARDS = {
    "normal": _additive(lambda trait, u, v: ndtri(u)),
    # One reward in twenty has ten times the noise.
    "heavy tails": _additive(lambda trait, u, v: ndtri(u) * np.where(v < 0.05, 7.0, 0.7)),
    "uneven noise": _additive(lambda trait, u, v: ndtri(u) * np.exp(0.7 * trait - 0.3)),
    "stars": Law(_expected_stars, _paid_stars),
    # About one in four, and one in a hundred.
    "clicks": _binary(lambda score: ndtr(0.7 * score - 0.8)),
    "rare clicks": _binary(lambda score: ndtr(0.3 * score - 2.45)),
    "counts": Law(_expected_count, _paid_count),
    "revenue": Law(
        lambda score, trait: _purchase_chance(score) * _price(trait),
        lambda score, trait, u, v: (u < _purchase_chance(score)) * _price(trait) * _lognormal(v, 0.5),
    ),
}
