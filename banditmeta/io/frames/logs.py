"""From a table to logs, and to the schema that remembers how."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Indices, Mask, suggest, tell
from banditmeta.data.columns import fold
from banditmeta.data.items import Offers, id_order
from banditmeta.data.logs import TaskLogs
from banditmeta.data.ordering import contents
from banditmeta.data.schema import Crossing, Schema
from banditmeta.data.slates import CHOICE, CHOICE_OR_NONE, feedback_of, in_whole_slates
from banditmeta.data.trials import MOST_TRIALS, as_zeros_and_ones
from banditmeta.io.frames import cells, notes, numerals
from banditmeta.io.frames.columns import Part, assemble, read_parts
from banditmeta.io.frames.header import LEAVE_OUT, MAX_FEATURES, Header, check_width
from banditmeta.io.frames.items import SAMPLE, catalogue_of
from banditmeta.io.frames.keys import read_ids, read_key, read_times, utc_offsets
from banditmeta.io.frames.offers import read_offers
from banditmeta.io.frames.sides import join
from banditmeta.io.layout import Layout


def encode_logs(
    frame: Any,
    layout: Layout,
    separator: str | None = None,
    items: Header | None = None,
    profiles: Header | None = None,
) -> TaskLogs:
    """`separator` is given when the frame is the bare text of a file, and its index the file's row numbers."""
    header = Header(frame, separator)
    used = set(map(header.find, layout.role_columns))
    roles = {part: header.find(name) for part, name in layout.roles.items()}
    _check_names(layout, header, [side for side in (items, profiles) if side])
    positions = header.features(layout, used)
    if not len(header.frame):
        raise ValueError("there are no rows")
    read = [at for at in positions if not layout.is_implicit or _describes_item(header, at, roles["item"])]
    rows = Rows(header, roles, read, layout)
    notes.on_columns(rows.parts, layout)
    if not layout.is_implicit and not layout.trials:  # There a repeat, or a large reward, is an ordinary row.
        notes.on_rows(header, rows.kept, rows.tasks, rows.parts, rows.by_row)
    header.forget_text(*range(len(header.names)))

    parts, catalogue, offers = rows.parts, None, rows.offers
    if layout.item:
        side = join(items, "item", [layout.item], rows.item_ids, layout)
        codes = rows.by_row["item_codes"]
        parts, catalogue = catalogue_of(parts, rows.tasks, codes, side, layout, rows.item_column, rows.is_text)
        by_id = id_order(catalogue.ids)
        catalogue = catalogue.reordered(by_id)
        rows.by_row["item_codes"] = np.argsort(by_id).astype(np.int32)[codes]
        offers = offers and offers.renumbered(np.argsort(by_id))
    people = join(profiles, "task", layout.task_columns, rows.task_ids, layout)
    has_ones = any(
        part.column.categories is None and part.column.width == 1 and (part.values == 1).all() for part in parts
    )
    intercept = layout.intercept and not has_ones
    crossing = _crossing(parts, intercept, layout)
    task = [header.names[header.find(name)] for name in layout.task_columns]
    names: dict[str, Any] = {"task": task if len(task) > 1 else task[0]} if task else {}
    names |= {part: header.names[at] for part, at in roles.items() if part != "item"}
    schema = Schema(tuple(p.column for p in parts), intercept, crossing=crossing, profile=people.columns, roles=names)
    if not schema.feature_names and catalogue is None:
        raise ValueError("there is no feature column")
    check_width(len(schema.feature_names) - intercept, MAX_FEATURES)
    trials = rows.by_row.pop("trials", None)
    logs = TaskLogs.adopt(
        rows.task_ids,
        np.bincount(rows.tasks),
        assemble(parts, rows.order, intercept=intercept),
        own_schema=schema,
        profiles=people.values if people.columns else None,
        items=catalogue,
        offers=offers,
        feedback=rows.feedback,
        ordered=layout.item is None or layout.time is not None,
        needs_features=bool(catalogue or crossing),
        utc_offsets=utc_offsets(header.column(roles["time"])) if layout.time else (),
        **{name: values[rows.order] for name, values in rows.by_row.items()},
    )
    if trials is not None:
        logs = as_zeros_and_ones(logs, trials[rows.order], are_visits=not layout.task)
    if not layout.is_implicit:
        return logs if layout.task else _numbered_by_content(logs)
    notes.on_left_out([header.names[at] for at in positions if at not in read] + [p.column.name for p in parts], layout)
    return logs.as_implicit(layout.liked)


def _numbered_by_content(logs: TaskLogs) -> TaskLogs:
    """Visits without ids. Folds follow the ids, so those must not depend on the order of the rows."""
    order = np.lexsort([*contents(logs), *(values for values in (logs.item_codes, logs.time) if values is not None)])
    return logs.changed(task_ids=np.argsort(np.argsort(np.argsort(order)[logs.starts])))


def _describes_item(header: Header, position: int, item: int) -> bool:
    """Whether a column has one value for each item, as far as the first rows show."""
    values, items = (header.column(at)[:SAMPLE].astype(str).to_numpy() for at in (position, item))
    return bool(pd.Series(values).groupby(items).nunique().max() <= 1)


class Rows:
    """The complete rows of the main table: `tasks`, the feature `parts`, and the other fields of logs `by_row`.

    `order` groups them by task, in order of time. A slate's rows lie together, and all have the time of its first.
    """

    def __init__(self, header: Header, roles: dict[str, int], positions: list[int], layout: Layout) -> None:
        column = {part: header.column(position) for part, position in roles.items()}
        if "reward" in roles and header.plain_numbers(roles["reward"]) is None:
            column["reward"] = numerals.truth_as_number(column["reward"])
        numeric = [part for part in ("reward", "propensity", "weight", "trials") if part in roles]
        parts, numbers = read_parts(header, positions, layout, [column[part] for part in numeric], most=MAX_FEATURES)
        by_row: dict[str, NDArray[Any]] = dict(zip(numeric, numbers, strict=True))
        by_row.setdefault("reward", np.ones(len(header.frame)))
        if not layout.drop_missing:
            parts = [part.with_missing_category(header.column(at)) for at, part in zip(positions, parts, strict=True)]
        keys = {"task": list(map(header.find, layout.task_columns)), "item": [roles["item"]] if layout.item else []}
        keys["slate"] = [roles["slate"]] if layout.slate else []
        ids = {part: read_key(list(map(header.column, key))) for part, key in keys.items() if key}

        gaps: dict[int, Mask] = {}
        for part, (codes, _) in ids.items():
            gaps |= {at: read_ids(header.column(at))[0] < 0 if codes.min() < 0 else codes < 0 for at in keys[part]}
        gaps |= {roles[part]: np.isnan(by_row[part]) for part in numeric}
        gaps |= {position: part.missing for position, part in zip(positions, parts, strict=True)}
        if layout.time:
            by_row["time"], gaps[roles["time"]] = read_times(column["time"], layout.decimal)
        if layout.offered:
            gaps[roles["offered"]] = cells.matches(cells.as_text(column["offered"]), cells.MISSING)
        complete = _complete_rows(header, gaps, layout.drop_missing)
        keep = _rows_that_count(column, by_row, complete)
        self.feedback: str | None = None
        if layout.slate:
            slates = ids["slate"][0] + (len(keep) + 1) * ids["task"][0] if layout.task else ids["slate"][0]
            by_row["slate"] = pd.factorize(slates)[0]
            self.feedback, keep = _answered(by_row, keep)
            ids.setdefault("task", (by_row["slate"], np.arange(len(keep))))
        self.kept = keep
        if layout.propensity and (wrong := (by_row["propensity"] <= 0) | (by_row["propensity"] > 1)).any():
            cells.refuse(column["propensity"], wrong, "is not a propensity, which is above 0 and at most 1")

        self.is_text = header.separator is not None
        self.parts = [part.where(keep) for part in parts]
        self.by_row = {name: values if keep.all() else values[keep] for name, values in by_row.items()}
        if layout.weight and (self.by_row["weight"] == 1).all():
            del self.by_row["weight"]
        everyone = np.arange(len(keep))
        self.tasks, self.task_ids = _still_used(*ids.get("task", (everyone, everyone)), keep)
        ties = [self.by_row[name] for name in ("time", "slate") if name in self.by_row]
        if layout.slate and layout.time:
            self.by_row["time"] = pd.Series(ties[0]).groupby(ties[1]).transform("min").to_numpy()
            ties.append(self.by_row["time"])
        self.order = np.lexsort([*ties, self.tasks])
        if layout.item:
            self.by_row["item_codes"], self.item_ids = _still_used(*ids["item"], keep)
            self.item_column = header.names[roles["item"]]
        self.offers: Offers | None = None
        if layout.offered:
            found = read_offers(column["offered"][keep], self.by_row["item_codes"], self.item_ids)
            self.by_row["offer_codes"], self.offers, self.item_ids = found


def _answered(by_row: dict[str, NDArray[Any]], keep: Mask) -> tuple[str, Mask]:
    """How the slates were answered, and the rows to keep. A choice with one of its arms missing is of no use."""
    slate = by_row["slate"]
    whole = in_whole_slates(slate, keep)
    rows = np.flatnonzero(whole if whole.any() else keep)
    rows = rows[np.lexsort([by_row[name][rows] for name in ("time", "slate") if name in by_row])]
    feedback = feedback_of(slate[rows], by_row["reward"][rows])
    if feedback not in (CHOICE, CHOICE_OR_NONE) or not whole.any() or (whole == keep).all():
        return feedback, keep
    tell(f"{np.sum(keep & ~whole):,} more rows are dropped, since a choice counts only with all the rows of its slate")
    return feedback, whole


def _rows_that_count(column: dict[str, pd.Series], by_row: dict[str, NDArray[Any]], complete: Mask) -> Mask:
    """The complete ones, less those with a weight of 0 or with no trials."""
    faults = []
    if "weight" in by_row:
        faults.append(("weight", by_row["weight"] < 0, "is negative, and a weight is 0 or more"))
    if "trials" in by_row:
        successes, trials = by_row["reward"], by_row["trials"]
        faults += [
            ("trials", (trials < 0) | (trials % 1 > 0), "is not a whole number of trials"),
            ("trials", trials > MOST_TRIALS, "is a billion trials or more; split the row"),
            ("reward", (successes < 0) | (successes % 1 > 0), "is not a whole number of successes"),
            ("reward", successes > trials, "is more successes than the row has trials"),
        ]
    for part, wrong, problem in faults:
        if (wrong & complete).any():
            cells.refuse(column[part], wrong & complete, problem)
    counts = complete & (by_row.get("weight", 1) > 0) & (by_row.get("trials", 1) > 0)
    if not counts.any():
        raise ValueError("no row counts: each has a weight of 0, or no trials")
    return np.asarray(counts)


def _still_used(codes: Indices, ids: NDArray[Any], keep: Mask) -> tuple[Indices, NDArray[Any]]:
    if keep.all():
        return codes.astype(np.int32), ids
    codes, used = pd.factorize(codes[keep])
    return codes.astype(np.int32), ids[used]


def _check_names(layout: Layout, main: Header, sides: list[Header]) -> None:
    """A name in the options must be a column of some table, and mean something there."""
    everywhere = [name for header in (main, *sides) for name in header.names if name]
    known, roles, ignored = (set(map(fold, names)) for names in (everywhere, layout.role_columns, layout.ignore))
    for option in ("features", "ignore", "categorical", "tags", "context"):
        for name in getattr(layout, option) or ():
            if fold(name) not in known:
                raise ValueError(f"there is no column {name!r}; {suggest(str(name), everywhere)}")
            if option == "features" and fold(name) in roles:
                raise ValueError(f"features must not include {name!r}, which is the task, the reward or the like")
            listed = layout.features is None or fold(name) in map(fold, [*layout.features, *layout.context])
            if option not in ("features", "ignore") and (fold(name) in roles | ignored or not listed):
                raise ValueError(f"{option} names {name!r}, which is not a feature")
            if option == "context" and fold(name) not in main.positions:
                raise ValueError(f"context names {name!r}, which is not in the table of logs")


def _crossing(parts: list[Part], intercept: bool, layout: Layout) -> Crossing | None:
    """Context features with the rows' other features. Its centre, and the item's part, are learnt later."""
    context: list[int] = []
    partners: list[int] = []
    at = int(intercept)
    for part in parts:
        if fold(part.column.name) in map(fold, layout.context):
            context += range(at, at + part.column.width)
        elif (part.values != part.values[0]).any():
            partners += range(at, at + part.column.width)
        at += part.column.width
    if context and not partners and layout.item is None:
        raise ValueError("a context is crossed with the item, and there is no item (--item) and no other feature")
    return Crossing(tuple(context), (0.0,) * len(context), tuple(partners)) if context else None


def _complete_rows(header: Header, gaps: dict[int, Mask], drop: bool) -> Mask:
    for position, gap in gaps.items():
        if gap.all():
            cells.refuse_empty(header.column(position), LEAVE_OUT)
    incomplete: Mask = np.any(list(gaps.values()), axis=0)
    if incomplete.any() and not drop:
        position = next(p for p, gap in gaps.items() if gap[incomplete.argmax()])
        problem = "is a missing or infinite value; fill it in, or drop such rows with drop_missing (--drop-missing)"
        cells.refuse(header.column(position), gaps[position], problem)
    if incomplete.all():
        raise ValueError("every row has a missing or infinite value")
    if incomplete.any():
        tell(f"dropped {incomplete.sum():,} of {len(incomplete):,} rows for a missing or infinite value")
    return ~incomplete
