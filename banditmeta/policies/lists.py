"""Filling a list of arms, one slot after another.

The k best scores would often be k copies of one uncertain arm, of which one would have told as much. So each slot is
scored as if the rewards of those before it had come, and had been as expected (Desautels, Krause and Burdick 2014).
A rule that draws its scores draws anew for each slot.

A choice tells only of differences. So there the first slot is scored against the average arm on offer, and every other
against the first: an optimist then plays its favourite against that one's toughest rival.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from banditmeta._support.checks import Indices, Mask, check_choice, check_integer
from banditmeta.data.slates import CASCADE, CHOICE, EACH
from banditmeta.inference.arms import Arms
from banditmeta.inference.belief import Belief
from banditmeta.policies.ties import best_of

if TYPE_CHECKING:
    from banditmeta.policies.scoring import ScoringRule

FEEDBACKS = EACH, CASCADE, CHOICE


def filled_lists(
    rule: "ScoringRule[Any]",
    belief: Belief,
    arms: Arms,
    available: Mask,
    slots: int,
    feedback: str,
    rng: np.random.Generator,
) -> Indices:
    """Each task's list, (M, slots)."""
    check_integer("slots", slots, 1)
    check_choice("feedback", feedback, FEEDBACKS)
    if slots > (fewest := available.sum(axis=1).min()):
        raise ValueError(f"slots is {slots}, and there are only {fewest} arms; a list repeats none")
    tasks, left, compares = np.arange(len(available)), available.copy(), feedback == CHOICE
    lists = np.empty((len(tasks), slots), dtype=int)
    if compares:
        average = np.vecmat(available / available.sum(axis=1, keepdims=True), arms.features)
        arms = Arms(arms.features - average[:, None], arms.items)
    for slot in range(slots):
        lists[:, slot] = best = best_of(rule.score_available(belief, arms, left, rng), rng)
        left[tasks, best] = False
        if compares and not slot:
            arms = Arms(arms.features - arms.features[tasks, best, None], arms.items)
        elif slot + 1 < slots:
            belief = rule.with_pending(belief, arms[tasks, best], is_compared=compares)
    return lists
