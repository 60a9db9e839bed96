"""From each row's terms to estimates of a method's value, with intervals that take a task as the unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from banditmeta._support.checks import Array
from banditmeta.data.logs import TaskLogs
from banditmeta.evaluation.verdicts import Overlap, Verdict, effective, verdict_on
from banditmeta.simulation.intervals import mean_interval

MEANING = (
    "The value is the mean reward of one chosen item, or one slot of a slate, after each logged history. It is not "
    "that of a history that the method made itself."
)
#: The estimator that verdicts rest on: unbiased, and with less error than `ips`.
MAIN = "doubly-robust"


class Terms(NamedTuple):
    """For each row: the method's chance of the logged item, and the reward that the model expects of its choice."""

    chance: Array
    direct: Array


class Evaluation:
    """What `evaluate` returns. `notes` has what a reader should know, beginning with the `warnings`.

    `verdicts` has a `word` for each method: "better" or "worse" than the logging policy; "unclear" if the difference
    may be chance; or "unknown" if the logs cannot tell, with the `reason`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"user": np.arange(2000) // 10, "offer": rng.integers(2, size=2000), "chance": 0.5})
    >>> frame["spent"] = rng.normal(frame["offer"], 0.1)
    >>> logs = bm.TaskLogs.from_frame(frame, task="user", item="offer", reward="spent", propensity="chance")
    >>> bm.evaluate(logs, ["item-mean"], folds=2).summary()["value"].round(1).tolist()
    [0.5, 1.0, 1.0, 1.0, 1.0]
    """

    def __init__(
        self,
        logs: TaskLogs,
        terms: dict[str, Terms],
        predicted: Array,
        notes: list[str],
        warnings: list[str],
        objection: str,
    ) -> None:
        """An `objection` is the reason why these logs can value no method."""
        assert logs.propensity is not None and logs.items is not None
        self._owners = logs.owners
        y = logs.reward
        ones = np.ones(logs.n_rows)
        self.sizes = {"tasks": logs.n_tasks, "rows": logs.n_rows, "items": len(logs.items.ids)}
        self.words = {**(logs.own_schema.roles if logs.own_schema else {}), "item": logs.items.name}
        self._logged = self._ratio(y, ones)
        self.has_offers = logs.offers is not None
        self.range = float(y.min()), float(y.max())
        self.warnings = list(warnings)
        self.verdicts: dict[str, Verdict] = {}
        self._rows = [self._row("logging", "logged", self._logged, logs.n_rows)]
        for name, (chance, direct) in terms.items():
            overlap = Overlap(chance, logs.propensity)
            w = overlap.w
            estimates = {
                "ips": self._ratio(w * y, ones),
                "snips": self._ratio(w * y, w),
                "direct": self._ratio(direct, ones),
                MAIN: self._ratio(direct + w * (y - predicted), ones),
            }
            value, errors = estimates[MAIN]
            # The more methods, the likelier that one leads by chance.
            half_width = _half_width(errors - self._logged[1], 0.05 / len(terms))
            verdict = verdict_on(overlap, y, value - self._logged[0], half_width)
            verdict = self.verdicts[name] = (
                Verdict("unknown", objection) if objection and overlap.is_identified else verdict
            )
            doubts = [verdict.reason] if verdict.reason else _disagreement(estimates["snips"], estimates[MAIN])
            self.warnings += [f"{name}: {doubt}" for doubt in doubts]
            if objection or not overlap.is_identified:
                estimates = dict.fromkeys(estimates, (np.nan, np.full(logs.n_tasks, np.nan)))
            self._rows += [self._row(name, *estimate, effective(w)) for estimate in estimates.items()]
        self.notes = list(dict.fromkeys([*self.warnings, *notes]))

    def summary(self) -> pd.DataFrame:
        """A row for the logging policy, and for each `method` and `estimator`.

        `value` and `lift` (over the logging policy) have 95% intervals. `rests_on` is "model" for `direct`, whose
        interval leaves out the model's own error, and otherwise "propensities". `verdict` is the method's word.
        Values stay within the logged rewards' range, and are NaN where the logs do not cover the method's choices.
        """
        return pd.DataFrame(self._rows)

    def __repr__(self) -> str:
        return self.summary().to_string(index=False)

    def _ratio(self, top: Array, bottom: Array) -> tuple[float, Array]:
        """Σ top/Σ bottom, and by the delta method each task's share of its error."""
        total = bottom.sum() or np.nan
        value = float(top.sum() / total)
        return value, np.bincount(self._owners, top - value * bottom) / total

    def _row(self, method: str, estimator: str, estimate: tuple[float, Array], rows: float) -> dict[str, object]:
        value, errors = estimate
        logged = self._logged[0]
        values, lifted = (
            np.clip(value + _half_width(residuals) * np.array([0, -1, 1]), *self.range).tolist()
            for residuals in (errors, errors - self._logged[1])
        )
        return {
            "method": method,
            "estimator": estimator,
            **dict(zip(("value", "ci_low", "ci_high"), values, strict=True)),
            **{name: number - logged for name, number in zip(("lift", "lift_low", "lift_high"), lifted, strict=True)},
            "effective_rows": float(rows),
            "rests_on": {"logged": "logs", "direct": "model"}.get(estimator, "propensities"),
            "verdict": self.verdicts[method].word if method in self.verdicts else "",
        }


def _disagreement(snips: tuple[float, Array], robust: tuple[float, Array]) -> list[str]:
    """With right propensities both estimate one value, so their intervals should overlap."""
    if not abs(snips[0] - robust[0]) > 1e-9 * abs(snips[0]) + _half_width(snips[1]) + _half_width(robust[1]):
        return []
    return [
        f"snips ({snips[0]:.3g}) and doubly-robust ({robust[0]:.3g}) disagree: the propensities may be wrong, or a "
        "feature may depend on the logged item; if so, leave it out with ignore (--ignore)"
    ]


def _half_width(errors: Array, miss: float = 0.05) -> float:
    """From each task's part of an estimate's error."""
    mean, _, high = mean_interval(len(errors) * errors, miss=miss)
    return float(high - mean)
