"""How far `Hedged` and `alpha="auto"` explore: an index from the rounds in which a try's lesson can be used.

With n such rounds, an arm's score is its mean plus z deviations, where

    z = n·E(Z − z)⁺        Z ~ N(0, 1)

At that z, a try that revealed the arm's mean would cost now what it gains later. This is the optimistic Gittins index
(Gutin and Farias 2016) for a finite horizon. The rounds that are left count as far as the lesson would not come anyway:

    n = min(left, FRESH·neglect³ + recurring·left)

- On arms that never come again, later arms teach as much as this one. Its lesson is then worth `FRESH` rounds.
- *recurring* stands for the chance that an arm comes again. It is the root of the share of the task's rows that repeat
  the arm before, since an arm comes again more often than it is played again.
- *neglect* is 1, but for an arm that the other rows tell little about, as a fixed one in changing contexts. An arm of
  the variance v has the leverage v/(v + σ²). The t rows' own average D/t, for D = tr(I − Σ₀⁻¹Σ) degrees of freedom.
  Neglect is the arm's leverage over twice that. With its cube, z grows about as UCB's √(2·log t) does.

What is unknown of the tasks' shared mean also serves later tasks, so for that part of v their rounds are left too.
"""

from math import erfc, exp, log1p, pi, sqrt
from typing import NamedTuple

import numpy as np

from banditmeta._support.checks import Array, Indices
from banditmeta._support.compiled import compiled

#: The default of a fixed bonus, in deviations. The index has it on fresh arms, and any other α scales the index.
USUAL_ALPHA = 0.5
#: Below this z, a task is near its end.
LEAST_ALPHA = 0.45
#: Arms that differ by under this share of their size are one.
ROUNDING = 1e-7
#: The step of the index's table in log(1 + n), and its length.
STEP, STEPS = 0.02, 1500


def rounds_of(z: float) -> float:
    """The n whose index is z."""
    return z / (exp(-(z**2) / 2) / sqrt(2 * pi) - z * erfc(z / sqrt(2)) / 2)


FRESH = rounds_of(USUAL_ALPHA)
_GRID = np.linspace(0, 7.5, 751)
_TABLE = np.interp(STEP * np.arange(STEPS + 1), np.log1p(list(map(rounds_of, _GRID))), _GRID)


def index_of(rounds: float) -> float:
    return _index(rounds, _TABLE)


class Horizon(NamedTuple):
    """The `rounds` that a task will play, or 0 if unknown; those that past tasks had; and those of `later` tasks."""

    rounds: float = 0.0
    usual: float = FRESH + 1
    later: float = 0.0


class Experience:
    """What the index needs of each task's rows.

    Attributes
    ----------
    sums : (3, M)
        Of 1, of the rows' parts of D, and of their precisions 1/σ². They fade under drift. Under any other likelihood
        than the normal, σ² for an arm is that of the task's average site.
    arms : (M, 3)
        The rows so far, how many repeated the arm before, and a number that stands for the last arm.
    """

    def __init__(self, n_tasks: int, drift: float) -> None:
        self.sums = np.zeros((3, n_tasks))
        self.arms = np.zeros((n_tasks, 3))
        self.horizon = Horizon()
        #: Ids tell an arm that comes again in any context, so that there is no neglect to look for.
        self.has_ids = False
        #: Under drift, a lesson lasts about so many rounds.
        self.lasting = drift**-2 if drift else np.inf

    @property
    def rows(self) -> Array:
        return self.arms[:, 0]

    @property
    def is_ending(self) -> bool:
        """Whether any task is near its end."""
        return bool(self.deviations(np.zeros((len(self.arms), 1))).min() < LEAST_ALPHA)

    def add(self, rows: int, freedom: Array | float, precision: Array | float) -> None:
        """Count this many more rows of each task, which add `freedom` to D."""
        self.sums[0] += rows
        self.sums[1] += freedom
        self.sums[2] += rows * precision

    def meet(self, arms: Array | Indices) -> None:
        """Note the arms of n more rows of each task, (M, n, ·): their features, or whatever else tells them apart."""
        _meet(self.arms, np.array(arms, dtype=float, order="C"))

    def deviations(self, variance: Array, *, is_shared: bool = False) -> Array:
        """z for arms with these variances (M, K), or one for all, (M, 1). It rises with the variance."""
        rounds, usual, later = self.horizon
        variance = np.zeros((len(variance), 1)) if self.has_ids else np.ascontiguousarray(variance, dtype=float)
        return _deviations(variance, self.sums, self.arms, rounds, usual, later * is_shared, self.lasting, _TABLE)


@compiled
def _meet(known: Array, arms: Array) -> None:
    for task in range(arms.shape[0]):
        for row in range(arms.shape[1]):
            number = size = 0.0
            for j in range(arms.shape[2]):
                number += arms[task, row, j] * sqrt(j + pi)
                size += abs(arms[task, row, j])
            known[task, 1] += known[task, 0] > 0 and abs(known[task, 2] - number) <= ROUNDING * size
            known[task, 0] += 1
            known[task, 2] = number


@compiled
def _deviations(
    variance: Array, sums: Array, arms: Array, rounds: float, usual: float, later: float, lasting: float, table: Array
) -> Array:
    """A task with no horizon, or past it, is taken to last as long as past ones, or else twice as long again."""
    z = np.empty_like(variance)
    for task in range(len(z)):
        played, repeats = arms[task, 0], arms[task, 1]
        t, freedom, precision = sums[0, task], sums[1, task], sums[2, task]
        left = rounds - played - 1 if played < rounds else max(usual - played - 1, 2 * played)
        left = min(left, max(lasting, FRESH))
        recurring = sqrt(repeats / max(played - 1, 1))
        usual_z = _index(min(left, FRESH + recurring * left) + recurring * later, table)
        for arm in range(z.shape[1]):
            signal = variance[task, arm] * precision
            neglect = signal / (max(t, 1) + signal) * (t + 1) / (2 * freedom + 1)
            z[task, arm] = usual_z
            if neglect > 1:
                z[task, arm] = _index(min(left, FRESH * neglect**3 + recurring * left) + recurring * later, table)
    return z


@compiled
def _index(n: float, table: Array) -> float:
    place = min(log1p(max(n, 0)) / STEP, STEPS - 1)
    below = int(place)
    return float(table[below] + (place - below) * (table[below + 1] - table[below]))
