"""What users have done and who they are, read in the terms of a prior that is to serve them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, tell
from banditmeta._support.files import naming
from banditmeta.data.columns import Column, fold
from banditmeta.data.items import id_key
from banditmeta.data.slates import choice_feedback
from banditmeta.io.containers import read_table
from banditmeta.io.frames.arms import encode_fields, own_features
from banditmeta.io.frames.cells import MISSING, as_text, matches
from banditmeta.io.frames.columns import read_number_columns
from banditmeta.io.frames.header import Header
from banditmeta.io.frames.logs import Rows
from banditmeta.io.frames.numerals import truth_as_number
from banditmeta.io.frames.request import Request
from banditmeta.io.frames.sides import rows_of
from banditmeta.io.layout import Layout
from banditmeta.model.likelihoods import Choice
from banditmeta.model.prior import Prior, items_of
from banditmeta.serving.options import options_like, roles_of

#: The parts of the logs that an agent learns from.
ROLES = ("task", "item", "reward", "liked", "time")


@dataclass(frozen=True)
class Events:
    """User u's events are the rows from `bounds[u]` to `bounds[u + 1]`. `items` has the `ItemTable.numbers`.

    If they `is_implicit`, a reward of 1 marks an item that the user chose, and a 0 one that they rated too low.
    """

    users: NDArray[Any]
    bounds: Indices
    items: Indices
    row_features: Array
    rewards: Array
    profiles: Array | None
    is_implicit: bool
    #: For a prior of choices, each row's slate.
    slates: Indices | None = None

    def part(self, start: int, stop: int) -> "Events":
        bounds = self.bounds[start : stop + 1]
        profiles = None if self.profiles is None else self.profiles[start:stop]
        rows = slice(bounds[0], bounds[-1])
        by_row = self.items[rows], self.row_features[rows], self.rewards[rows]
        slates = None if self.slates is None else self.slates[rows]
        return Events(self.users[start:stop], bounds - bounds[0], *by_row, profiles, self.is_implicit, slates)


def read_events(path: Path, prior: Prior, given: dict[str, Any]) -> tuple[Prior, Events]:
    """The prior, with any new items whose content the events tell; and those. Users without events come last."""
    schema = prior.schema
    assert schema is not None and schema.items is not None
    parts = [*ROLES, *["slate"] * (are_choices := prior.likelihood == Choice.name)]
    named = {part: name for part, name in roles_of(schema).items() if part in parts}
    layout = Layout(**named | given)
    if layout.task is None:
        raise ValueError("the prior was fitted without users' ids; name their column in the events with --task")
    header = Header(*read_table(path, layout.key_columns, layout.encoding, layout.names))
    with naming(path):
        layout = Layout(**options_like(schema, named, header.names, given))
        for name in layout.task_columns:
            header.find(name)
        _check_single_events(header, schema.roles, layout)
        roles = {part: header.find(name) for part, name in layout.roles.items()}
        users = np.zeros(0, dtype=object)
        counts = np.zeros(0, dtype=int)
        items = np.zeros(0, dtype=int)
        row_features: Array = np.zeros((0, 0))
        rewards: Array = np.zeros(0)
        slates = None
        if len(header.frame):
            if layout.drop_missing:
                header = _without_gaps(header, schema.columns)
            rows = Rows(header, roles, [], layout)
            users = rows.task_ids
            counts = np.bincount(rows.tasks)
            rewards = rows.by_row["reward"][rows.order]
            if are_choices:
                slates = rows.by_row["slate"][rows.order] if layout.slate else None
                choice_feedback(slates, rewards, users[rows.tasks[rows.order]])
            prior = _with_new_items(prior, header, rows, layout)
            known = items_of(prior).positions(rows.item_ids)
            items = items_of(prior).numbers(rows.item_ids, known)[rows.by_row["item_codes"][rows.order]]
            row_features = np.ones((len(rewards), int(schema.intercept)))
            if schema.columns:
                row_features = own_features(Request(typed(header, schema.columns, layout.decimal)[rows.kept]), schema)[
                    rows.order
                ]
            if (known < 0).any():
                example = id_key(rows.item_ids[known.argmin()])
                count = np.sum(items >= len(items_of(prior).ids))
                tell(
                    f"{count:,} events have an item that the prior never saw, such as {example!r}; it counts as average"
                )
    profiles = None
    if layout.profiles is not None:
        users, profiles = _profiles(Path(layout.profiles).expanduser(), users, layout, prior)
    if not len(users):
        raise ValueError(f"{path}: there are no rows, and no profiles (--profiles)")
    bounds = np.cumsum(np.pad(counts, (1, len(users) - len(counts))))
    rewards = rewards if layout.liked is None else 1.0 * (rewards >= layout.liked)
    return prior, Events(users, bounds, items, row_features, rewards, profiles, layout.is_implicit, slates)


def _check_single_events(header: Header, roles: Mapping[str, Any], layout: Layout) -> None:
    """An agent learns from one reward at a time."""
    if fold(roles.get("trials")) in header.positions:
        raise ValueError(f"its rows are totals over {roles['trials']!r}; give a row for each trial instead")
    if fold(roles.get("weight")) in header.positions and not layout.is_implicit:
        tell(f"each event counts once, whatever its {roles['weight']!r}")


def _with_new_items(prior: Prior, header: Header, rows: Rows, layout: Layout) -> Prior:
    table = items_of(prior)
    new = table.positions(rows.item_ids) < 0
    if not new.any() or not any(fold(column.name) in header.positions for column in table.columns):
        return prior
    first = np.unique(rows.by_row["item_codes"], return_index=True)[1]
    return prior.with_items(typed(header, table.columns, layout.decimal)[rows.kept].iloc[first[new]])


def _without_gaps(header: Header, columns: tuple[Column, ...]) -> Header:
    texts = [as_text(header.column(header.find(column.name))) for column in columns if not column.tags]
    gaps = np.any([matches(text, MISSING) for text in texts], axis=0)
    if not gaps.any():
        return header
    tell(f"dropped {gaps.sum():,} of {len(gaps):,} events for a missing value")
    return Header(header.frame[~gaps], header.separator)


def _profiles(path: Path, users: NDArray[Any], layout: Layout, prior: Prior) -> tuple[NDArray[Any], Array | None]:
    header = Header(*read_table(path, layout.task_columns[:1], layout.encoding))
    with naming(path):
        key, ids, rows = rows_of(header, layout.task_columns, users)
        # A row with only a part of the key names no user.
        others = np.setdiff1d(np.arange(len(ids) * (len(key) == len(layout.task_columns))), rows)
        everyone = np.array([*users.tolist(), *ids[others].tolist()], dtype=object)
        if prior.schema is None or prior.profile_mean is None or prior.profile_effect is None:
            tell("the profiles change nothing: this prior was not fitted with profiles, by EmpiricalBayes or Auto")
            return everyone, None
        if (rows < 0).any():
            tell(
                f"{path.name} lacks {np.sum(rows < 0):,} of the {len(users):,} users with events; they count as unknown"
            )
        columns = prior.schema.profile
        unknown = np.full_like(prior.profile_mean, np.nan)
        values = encode_fields(typed(header, columns, layout.decimal), columns, unknown, "profile")
        absent = [repr(column.name) for column in columns if fold(column.name) not in header.positions]
        if absent:
            tell(f"{path.name} lacks the column {', '.join(absent)}, which counts as unknown")
    return everyone, np.vstack([values, unknown])[np.append(rows, others)]


def typed(header: Header, columns: tuple[Column, ...], decimal: Any) -> Any:
    """The frame, with the columns that the prior knows as numbers read by the file's own decimal mark."""
    plain = [c.name for c in columns if c.categories is None and not c.length and fold(c.name) in header.positions]
    frame = header.frame.copy(deep=False)
    positions = list(map(header.find, plain))
    numbers = read_number_columns(header, [truth_as_number(header.column(at)) for at in positions], decimal, set())
    for position, values in zip(positions, numbers, strict=True):
        frame.isetitem(position, values)
    return frame
