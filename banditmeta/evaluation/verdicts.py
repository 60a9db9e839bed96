"""The one rule for what logs say of a method: that it is better, worse, too close to call, or unknown."""

from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array

#: No verdict rests on fewer effective rows, or effective rewards that are not the usual one.
FEW_ROWS, FEW_REWARDS = 200, 30
#: Above this share of choices that the logs could not have shown, a method gets no estimate.
MOST_UNCOVERED = 0.05
#: In standard errors: how far the weights' mean must be from 1 to count.
SURE = 3.5
HOW_TO_LOG = (
    "Log the items on offer (offered), and choose with agent.decide, or otherwise give every one of them some chance"
)


class Verdict(NamedTuple):
    """`word` is "better", "worse", "unclear" or "unknown". Only the last has a `reason`.

    The others rest on the lift, plus and minus `half_width`.
    """

    word: str
    reason: str = ""
    half_width: float = np.nan


def effective(w: Array) -> float:
    return float(w.sum() ** 2 / (w @ w or 1))


class Overlap:
    """How well the logs cover a method's choices, from its `chance` of each logged item.

    The weights w = chance/propensity average 1, less the share of its choices that the logging policy could not have
    made. That share is `uncovered`, as far as it is sure: beyond the weights' luck, or in rows of propensity 1.
    """

    def __init__(self, chance: Array, propensity: Array) -> None:
        self.w = chance / propensity
        self.mean = float(self.w.mean())
        # Rare large weights may be missing by luck. Their variance is at most that of always choosing the rarest.
        self.luck = SURE * float(np.sqrt((1 / propensity.min() - 1) / len(chance)))
        self.uncovered = max(1 - self.mean - self.luck, float(np.mean((1 - chance) * (propensity > 1 - 1e-9))))

    @property
    def is_identified(self) -> bool:
        return self.uncovered <= MOST_UNCOVERED


def verdict_on(overlap: Overlap, y: Array, lift: float, half_width: float) -> Verdict:
    """An uncovered choice may have paid anything in the rewards' range, so it widens the lift's interval by that."""
    if not overlap.is_identified:
        share = max(overlap.uncovered, 1 - overlap.mean)
        reason = f"about {share:.0%} of its choices are items that the logging policy could not have shown there"
        return Verdict("unknown", f"{reason}, or else the propensities are too high. {HOW_TO_LOG}")
    if overlap.mean > 1 + max(overlap.luck, MOST_UNCOVERED):
        return Verdict("unknown", f"the weights average {overlap.mean:.2f}, not 1, so the propensities are too low")
    rows = effective(overlap.w)
    if rows < FEW_ROWS:
        reason = f"the logs have only {rows:.0f} effective rows for it, of {len(y):,}, and a verdict needs {FEW_ROWS}"
        return Verdict("unknown", f"{reason}. Log more, or explore more")
    unusual = y != np.median(y)
    # It is enough that it would have had so many, were it no different from the logging policy.
    rewards = max(effective(overlap.w[unusual]), rows * float(unusual.mean()))
    if rewards < FEW_REWARDS:
        reason = f"only {unusual.sum():,} rewards are not {np.median(y):g}, and for it they count as {rewards:.0f}"
        return Verdict("unknown", f"{reason}; a verdict needs {FEW_REWARDS}. Log more")
    half_width += overlap.uncovered * float(np.ptp(y))
    return Verdict("unclear" if not abs(lift) > half_width else "better" if lift > 0 else "worse", "", half_width)
