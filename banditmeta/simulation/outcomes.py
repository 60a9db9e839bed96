"""How a method's play ends: in an outcome, or in a failure that names the part at fault."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, is_built_in
from banditmeta.model.prior import Prior

#: For intervals over real users, each one's cumulative regret is kept after at most so many of the rounds.
MOST_CHECKPOINTS = 50


def checkpoints(rounds: int, most: int = MOST_CHECKPOINTS) -> Indices:
    """Evenly spaced rounds, counted from 1, up to the last."""
    count = min(rounds, most)
    return -(-rounds * np.arange(1, count + 1) // count)


@dataclass(frozen=True)
class Trace:
    """All that a run did and learnt. `choices` and `rewards` are (rounds, tasks), and so are `items`, if there are any.

    Lists add an axis of slots to each. On a `Ball`, `choices` is (rounds, tasks, d).
    `refits` has a row for each fit: the tasks or rounds before it, the rank, and the subspace error.
    `regrets` are (rounds, tasks). `best` has what `choices` should have been, or −1 where that is not known.
    """

    choices: Indices | Array
    rewards: Array
    items: NDArray[Any] | None
    refits: Array
    prior: Prior | None
    regrets: Array | None = None
    best: Indices | None = None


@dataclass(frozen=True)
class Outcome:
    """What is kept of a run. `regret` and `reward` are each round's mean over tasks; NaN is "does not apply"."""

    regret: Array
    reward: Array
    task_regret: Array
    rank: float
    subspace_error: float
    fit_seconds: float
    spectrum: Array
    notes: tuple[str, ...]
    #: The `sizes` that were used, the new tasks' `task_ids`, and the `versions` of what computed it.
    about: dict[str, Any] = field(default_factory=dict)
    trace: Trace | None = None
    #: Each further measure's value for each task.
    measures: dict[str, Array] = field(default_factory=dict)
    #: Where tasks have ids: each one's cumulative regret at the `checkpoints` before the last, task after task.
    earlier_regret: Array = field(default_factory=lambda: np.zeros(0))
    #: Likewise for each further measure.
    earlier_measures: dict[str, Array] = field(default_factory=dict)

    @property
    def task_ids(self) -> list[Any] | None:
        return self.about.get("task_ids")

    @property
    def past_share(self) -> float:
        return float(self.about.get("past_share", 0))

    @property
    def task_curves(self) -> Array:
        """Each task's cumulative regret at every checkpoint, (tasks, checkpoints)."""
        return np.column_stack([self.earlier_regret.reshape(len(self.task_regret), -1), self.task_regret])

    def measure_curves(self, measure: str) -> Array:
        """The same for a further measure."""
        last = self.measures[measure]
        return np.column_stack([self.earlier_measures.get(measure, last[:0]).reshape(len(last), -1), last])

    def with_measures(self, names: list[str]) -> "Outcome":
        """Those that it lacks, as another method's counters, are NaN."""
        missing = [name for name in names if name not in self.measures]
        if not missing:
            return self
        M, earlier = len(self.task_regret), len(checkpoints(len(self.regret))) - 1
        return replace(
            self,
            measures=self.measures | dict.fromkeys(missing, np.full(M, np.nan)),
            earlier_measures=self.earlier_measures | dict.fromkeys(missing, np.full(M * earlier, np.nan)),
        )

    def by_task(self, measure: str = "regret") -> Array:
        return self.task_regret if measure == "regret" else self.measures[measure]

    def mean(self, measure: str = "regret") -> float:
        """Over the tasks in which it is known."""
        if measure == "regret":
            return float(self.regret.sum())
        known = self.measures[measure][~np.isnan(self.measures[measure])]
        return float(known.mean()) if len(known) else np.nan


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str = ""
    #: Whether the study should not go on.
    is_fatal: bool = False


class PartError(ValueError):
    """An error that already names its part."""


class MismatchError(PartError):
    """Two parts do not fit, as when a learner returns what its policy does not take. That ends the study."""


def blamed(part: object, error: BaseException) -> PartError:
    """An error with a part's name on it and, for a plug-in, the line of its own that it had reached."""
    if isinstance(error, PartError):
        return error
    kind_of_part = part if isinstance(part, FunctionType) else type(part)
    frames = traceback.walk_tb(error.__traceback__)
    within = [(f, line) for f, line in frames if f.f_globals.get("__name__") == kind_of_part.__module__]
    place = ""
    if within and not is_built_in(part):
        frame, line = within[-1]
        # On a worker, only `__file__` still names the user's file.
        place = f" ({Path(frame.f_globals.get('__file__') or frame.f_code.co_filename).name}, line {line})"
    cause = " ".join(str(error).split())
    if "read-only" in cause or "WRITEABLE" in cause:
        cause += "; copy an array before changing it"
    kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
    named = PartError(f"{kind_of_part.__name__}{place}: {kind}{cause}")
    named.__cause__ = error
    return named


@contextmanager
def blaming(part: object) -> Iterator[None]:
    """Whatever goes wrong within is `blamed` on the part."""
    try:
        yield
    except PartError:
        raise
    except (Exception, SystemExit) as error:
        raise blamed(part, error) from error


def failure(error: PartError) -> Failure:
    return Failure(str(error), "".join(traceback.format_exception(error.__cause__)), isinstance(error, MismatchError))
