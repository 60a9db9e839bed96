"""How a user answers a list of k arms. Each has an expected reward p, and a predictor η.

feedback   the user                                            the list's value
each       answers every slot                                  Σ p
cascade    goes down the list, and stops at the first 1        1 − Π(1 − p)
choice     takes one, with chances in proportion to e^η        the mean p

Each value rises with every p, whatever their order. So the best list has the k highest.
"""

from typing import Any, NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Mask, check_choice, check_integer, check_limit
from banditmeta.data.slates import CASCADE, CHOICE, EACH, MOST_ARMS
from banditmeta.model.likelihoods.choice import softmax
from banditmeta.policies.lists import FEEDBACKS


class Lists(NamedTuple):
    """An action is a list of `slots` distinct arms. With one slot, it is that arm's index and no list."""

    slots: int = 1
    feedback: str = EACH

    @staticmethod
    def of(slots: Any, feedback: Any) -> "Lists":
        """From a user's values."""
        check_integer("slots", slots, 1)
        check_choice("feedback", feedback, FEEDBACKS)
        if feedback == CHOICE:
            check_limit("for a choice, slots", slots, MOST_ARMS)
        if feedback == CHOICE and slots == 1:
            raise ValueError('feedback="choice" needs arms to choose between; set slots (--slots) to 2 or more')
        return Lists(int(slots), feedback)

    def check_arms(self, arms: int) -> None:
        if self.slots > arms:
            raise ValueError(f"slots is {self.slots}, and only {arms} arms are on offer; a list repeats none")

    def check_rewards(self, rewards: Array) -> None:
        if self.feedback == CASCADE and len(wrong := rewards[(rewards != 0) & (rewards != 1)]):
            raise ValueError(
                f"a cascade needs rewards of 0 and 1, and one is {wrong[0]:.3g}; for Gaussian set "
                'likelihood="bernoulli", and for ratings arms="catalogue" with liked (--liked)'
            )

    def value(self, expected: Array) -> Array:
        """Of lists with these p, (m, k). Of the rewards themselves, it is what each list earned."""
        if self.feedback == CASCADE:
            return np.asarray(1 - np.prod(1 - expected, axis=1))
        return np.asarray(expected.sum(axis=1) / (self.slots if self.feedback == CHOICE else 1))

    def regrets(self, listed: Array, expected: Array, available: Mask | None) -> Array:
        """Of lists with the p that are `listed` (m, k), among arms with those that are `expected` (m, K)."""
        offered = expected if available is None else np.where(available, expected, -np.inf)
        best = np.partition(offered, -self.slots)[:, -self.slots :]
        return np.asarray(self.value(np.sort(best)) - self.value(np.sort(listed)))

    def answers(self, rewards: Array, eta: Array, uniforms: Array) -> Array:
        """What the agent learns of its lists' `rewards` (m, k): NaN for a slot that nobody saw, and for a choice a 1
        among zeros. One uniform number for each task makes its choice.
        """
        self.check_rewards(rewards)
        if self.feedback == CASCADE:
            return np.where(rewards.cumsum(axis=1) > rewards, np.nan, rewards)
        if self.feedback != CHOICE:
            return rewards
        # By rank, so that lists of the same arms in any order meet the same choice.
        order = np.argsort(eta, kind="stable")
        below = softmax(np.take_along_axis(eta, order, axis=1), has_none=False).cumsum(axis=1)[:, :-1]
        taken = np.take_along_axis(order, np.sum(below <= uniforms[:, None], axis=1, keepdims=True), axis=1)
        return np.asarray(taken == np.arange(self.slots), dtype=float)


SINGLE = Lists()
