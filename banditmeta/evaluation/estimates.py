"""From each row's terms to estimates of a method's value, with intervals that take a task as the unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from banditmeta._checks import Array
from banditmeta.logs import TaskLogs

MEANING = (
    "The value is the mean reward of choosing one item after each logged history, not of a history that the method "
    "made itself. Every item is taken to have been on offer."
)
#: A note comes below this many effective rows, or effective rewards that are not the usual one.
FEW_ROWS, FEW_REWARDS = 200, 30


class Terms(NamedTuple):
    """For each row: the method's chance of the logged item, and the reward that the model expects of its choice."""

    chance: Array
    direct: Array


class Evaluation:
    """What `evaluate` returns. `notes` has what a reader should know, beginning with the `warnings`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"user": np.arange(2000) // 10, "offer": rng.integers(2, size=2000), "chance": 0.5})
    >>> frame["spent"] = rng.normal(frame["offer"], 0.1)
    >>> logs = bm.TaskLogs.from_frame(frame, task="user", item="offer", reward="spent", propensity="chance")
    >>> bm.evaluate(logs, ["item-mean"], folds=2).summary()["value"].round(1).tolist()
    [0.5, 1.0, 1.0, 1.0, 1.0]
    """

    def __init__(self, logs: TaskLogs, terms: dict[str, Terms], predicted: Array, notes: list[str]) -> None:
        assert logs.propensity is not None and logs.items is not None
        self._owners = logs.owners
        y = logs.reward
        ones = np.ones(logs.n_rows)
        self.sizes = {"tasks": logs.n_tasks, "rows": logs.n_rows, "items": len(logs.items.ids)}
        self.words = {**(logs.own_schema.roles if logs.own_schema else {}), "item": logs.items.name}
        self._logged = self._ratio(y, ones)
        self.warnings = list[str]()
        self._rows = [self._row("logging", "logged", self._logged, logs.n_rows)]
        for name, (chance, direct) in terms.items():
            w = chance / logs.propensity
            estimates = {
                "ips": self._ratio(w * y, ones),
                "snips": self._ratio(w * y, w),
                "direct": self._ratio(direct, ones),
                "doubly-robust": self._ratio(direct + w * (y - predicted), ones),
            }
            self._rows += [self._row(name, *estimate, _effective(w)) for estimate in estimates.items()]
            doubts = self._doubts(w, y) or _disagreement(estimates["snips"], estimates["doubly-robust"])
            self.warnings += [f"{name}: {doubt}" for doubt in doubts]
        self.notes = list(dict.fromkeys([*self.warnings, *notes]))

    def summary(self) -> pd.DataFrame:
        """A row for the logging policy, and for each `method` and `estimator`.

        `value` and `lift` (over the logging policy) have 95% intervals. `rests_on` is "model" for `direct`, whose
        interval leaves out the model's own error, and otherwise "propensities".
        """
        return pd.DataFrame(self._rows)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    def _ratio(self, top: Array, bottom: Array) -> tuple[float, Array]:
        """Σ top/Σ bottom, and by the delta method each task's share of its error."""
        total = bottom.sum() or np.nan
        value = float(top.sum() / total)
        return value, np.bincount(self._owners, top - value * bottom) / total

    def _row(self, method: str, estimator: str, estimate: tuple[float, Array], effective: float) -> dict[str, object]:
        value, errors = estimate
        lift = value - self._logged[0]
        half = _half_width(errors)
        lift_half = _half_width(errors - self._logged[1])
        return {
            "method": method,
            "estimator": estimator,
            **{"value": value, "ci_low": value - half, "ci_high": value + half},
            **{"lift": lift, "lift_low": lift - lift_half, "lift_high": lift + lift_half},
            "effective_rows": float(effective),
            "rests_on": {"logged": "logs", "direct": "model"}.get(estimator, "propensities"),
        }

    def _doubts(self, w: Array, y: Array) -> list[str]:
        doubts = []
        unusual = y != np.median(y)
        rows = _effective(w)
        if rows < FEW_ROWS:
            doubts.append(f"only {rows:.0f} effective rows of {len(w):,}, so even the intervals are rough")
        elif (rewards := _effective(w[unusual])) < FEW_REWARDS:
            doubts.append(
                f"only {unusual.sum():,} rewards are not {np.median(y):g}, and after weighting they count as "
                f"{rewards:.0f}, so even the intervals are rough"
            )
        mean, errors = self._ratio(w, np.ones(len(w)))
        if abs(mean - 1) > min(0.25, max(0.05, 2 * _half_width(errors))):
            doubts.append(
                f"the weights average {mean:.2f}, not 1: the propensities may be wrong, or it picks items that the "
                "logging policy rarely or never did"
            )
        return doubts


def _disagreement(snips: tuple[float, Array], robust: tuple[float, Array]) -> list[str]:
    """With right propensities both estimate one value, so their intervals should overlap."""
    if not abs(snips[0] - robust[0]) > 1e-9 * abs(snips[0]) + _half_width(snips[1]) + _half_width(robust[1]):
        return []
    return [
        f"snips ({snips[0]:.3g}) and doubly-robust ({robust[0]:.3g}) disagree: the propensities may be wrong, or a "
        "feature may depend on the logged item; if so, leave it out with ignore (--ignore)"
    ]


def _effective(w: Array) -> float:
    return float(w.sum() ** 2 / (w @ w or 1))


def _half_width(errors: Array) -> float:
    T = len(errors)
    return float(stdtrit(T - 1, 0.975) * np.sqrt(errors @ errors * T / (T - 1)))
