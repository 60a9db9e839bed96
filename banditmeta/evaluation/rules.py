"""A business rule, as a policy that can be evaluated on logs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from banditmeta._support.checks import Indices
from banditmeta.data.items import id_columns, id_key
from banditmeta.data.logs import TaskLogs
from banditmeta.io.frames.recoding import columns_of
from banditmeta.simulation.outcomes import blaming


@dataclass(frozen=True)
class Rule:
    """For `evaluate`: a `function` from a frame of logged rows to an item id for each.

    The frame has the task, the time, a number for the slate, the items on offer as a list, and the columns that were
    read as features. It lacks the logged item, its propensity and the reward. A column that describes the logged item
    must not steer the rule.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"rain": rng.integers(2, size=2000), "offer": rng.choice(["hat", "boots"], 2000)})
    >>> frame = frame.assign(sold=frame["rain"] == (frame["offer"] == "boots"), chance=0.5)
    >>> logs = bm.TaskLogs.from_frame(frame, item="offer", reward="sold", propensity="chance", context=["rain"])
    >>> by_weather = bm.Method("by weather", None, Rule(lambda rows: np.where(rows["rain"], "boots", "hat")))
    >>> bm.evaluate(logs, [by_weather], folds=2).summary()["verdict"].iloc[-1]
    'better'
    """

    function: Callable[[pd.DataFrame], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"a Rule takes a function from a frame to item ids, not {self.function!r}")

    def start(self, prior: object, rng: object = None) -> NoReturn:
        raise ValueError("a rule reads logged rows, so only evaluate can play it")

    def choices(self, logs: TaskLogs) -> Indices:
        """Each row's item, as a position among the logs'; −1 for one that they never show."""
        assert logs.items is not None
        with blaming(self.function):
            chosen = self.function(_shown(logs))
            ids = np.full(logs.n_rows, chosen, dtype=object) if np.ndim(chosen) == 0 else np.asarray(chosen, object)
            if ids.shape != (logs.n_rows,) or pd.isna(ids).any():
                raise ValueError(f"a rule must return an item id for each of the {logs.n_rows:,} rows")
            positions = logs.items.positions(ids)
            if logs.offers is not None and logs.offer_codes is not None:
                absent = ~logs.offers.hold(logs.offer_codes, positions)
                if absent.any():
                    raise ValueError(
                        f"it chose an item that was not on offer in {absent.sum():,} rows, such as "
                        f"{id_key(ids[absent.argmax()])!r}; choose among the row's own"
                    )
            if (
                logs.slate is not None
                and pd.DataFrame({0: logs.slate, 1: positions})[positions >= 0].duplicated().any()
            ):
                raise ValueError("it chose an item twice for one slate; a slate's rows lie together, in slot order")
        return positions


def _shown(logs: TaskLogs) -> pd.DataFrame:
    assert logs.own_schema is not None and logs.items is not None
    roles = logs.own_schema.roles
    known: dict[str, Any] = {"slate": logs.slate, "time": logs.time}
    if logs.offers is not None and logs.offer_codes is not None:
        offers = np.split(logs.items.ids[logs.offers.items], logs.offers.starts[1:-1])
        known["offered"] = [offers[code].tolist() for code in logs.offer_codes]
    shown = id_columns(logs.own_schema.task_columns, logs.task) if "task" in roles else {}
    shown |= {str(name): values for part, values in known.items() if (name := roles.get(part)) and name not in shown}
    return columns_of(logs).assign(**shown)
