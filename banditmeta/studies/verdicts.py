"""What a study can say of each method beside the best, and how many repeats that takes.

A method's *gap* is its paired difference from the best, turned so that more is worse. The *margin* is a small share of
the best's value. With the gap's 95% interval, the method is

    behind       if the interval lies above 0
    level        otherwise, if it lies below the margin
    too noisy    otherwise
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array
from banditmeta.simulation.intervals import Shared, mean_interval, repeats_for, repeats_for_skew
from banditmeta.studies.estimates import Runs, means_of, paired, total
from banditmeta.studies.store import Manifest, StoredPoint

BEST, LEVEL, BEHIND, NOISY = "best", "level", "behind", "too noisy"
#: The margin's share. Under a `precision` it is twice that, so that a gap which is known so well always has a verdict.
USUAL_MARGIN = 0.05
#: Under a precision, gaps are first looked at after so many repeats, and then whenever those have grown by the ratio.
#: Fewer would too often lack the rare bad repeat that widens an interval, and so stop just where it is too narrow.
FIRST_LOOK, GROWTH = 30, 1.5
#: A gap is plainly large from this many half-widths above the precision.
PLAINLY = 3


class Gap(NamedTuple):
    """With its interval, over so many `repeats`, in so many of which the method `lost`.

    `needed` is about the repeats that would bring a verdict: infinite if only more users would, and NaN after one.
    """

    mean: float
    low: float
    high: float
    verdict: str
    repeats: int
    lost: int
    needed: float


@dataclass(frozen=True)
class Standings:
    """One setting. `runs` are in order of their `scores` on the objective. The `contenders` are no oracles."""

    runs: dict[str, Runs]
    scores: dict[str, tuple[float, ...]]
    contenders: list[str]
    gaps: dict[str, Gap]

    @property
    def best(self) -> str:
        return self.contenders[0]

    @property
    def has_scores(self) -> bool:
        """False if the objective is known for no contender."""
        return not np.isnan(self.scores[self.best][0])

    def having(self, verdict: str) -> list[str]:
        return [name for name in self.contenders[1:] if self.verdict(name) == verdict]

    def verdict(self, name: str) -> str:
        """Empty for an oracle, and where there is nothing to compare."""
        if name == self.best:
            return BEST * (len(self.contenders) > 1 and self.has_scores)
        return self.gaps[name].verdict if name in self.gaps and name in self.contenders else ""


def margin_of(manifest: Manifest) -> float:
    return USUAL_MARGIN if manifest.precision is None else 2 * manifest.precision


def standings(manifest: Manifest, setting: StoredPoint, runs: Mapping[str, Runs]) -> Standings:
    objective, sign = manifest.objective, -1 if manifest.maximise else 1
    scores = {name: total(own, objective) for name, own in runs.items()}
    order = sorted(runs, key=lambda name: np.nan_to_num(sign * scores[name][0], nan=np.inf))
    contenders = [name for name in order if (setting.methods[name]["learner"] or {}).get("class") != "Oracle"] or order
    best, gaps = contenders[0], {}
    for name in order:
        if name != best and (both := paired(runs[name], runs[best])):
            means, shared = means_of(both, objective)
            gaps[name] = gap_of(sign * means, shared, margin_of(manifest) * abs(scores[best][0]))
    return Standings({name: runs[name] for name in order}, scores, contenders, gaps)


def gap_of(means: Array, shared: Shared, margin: float) -> Gap:
    """From each repeat's difference."""
    mean, low, high = map(float, mean_interval(means, shared))
    verdict = "" if np.isnan(mean) else BEHIND if low > 0 else LEVEL if high <= margin else NOISY
    # At that half-width the present mean would have a verdict. Twice the repeats make it likely that the next one does.
    needed = 2 * repeats_for(means, shared, max(mean, margin - mean)) if verdict == NOISY else len(means)
    return Gap(mean, low, high, verdict, len(means), int(np.sum(means > 0)), needed)


def lack_of(means: Array, shared: Shared, half_width: float) -> str:
    """What it takes more of to know a mean that well: "repeats", "users", or nothing, as when it is plainly larger."""
    mean, _, high = map(float, mean_interval(means, shared))
    if np.isnan(high) or abs(mean) - PLAINLY * (high - mean) >= half_width:
        return ""
    if high - mean <= half_width:
        return "repeats" if len(means) < repeats_for_skew(means) else ""
    return "users" if np.isinf(repeats_for(means, shared, half_width)) else "repeats"


def lacks(manifest: Manifest, setting: StoredPoint, runs: Mapping[str, Runs]) -> set[str]:
    """The same for each gap to the best, at the study's precision. For a lone method, for its own value."""
    if manifest.precision is None or not runs:
        return set()
    found = standings(manifest, setting, runs)
    half_width = manifest.precision * abs(found.scores[found.best][0])
    if not found.gaps:
        means, shared = means_of(runs[found.best], manifest.objective)
        return {lack_of(means - means.mean(), shared, half_width)} - {""}
    pairs = (paired(runs[name], runs[found.best]) for name in found.gaps)
    return {lack_of(*means_of(both, manifest.objective), half_width) for both in pairs} - {""}


def next_look(repeats: int, most: int) -> int:
    return min(ceil(GROWTH * repeats) if repeats else FIRST_LOOK, most)
