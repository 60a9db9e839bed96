"""What the logs' columns say of their items, and the catalogue that this gives."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from banditmeta._support.checks import Array, Indices, tell
from banditmeta.data.columns import fold
from banditmeta.data.items import Catalogue, id_array, id_key
from banditmeta.io.frames import cells
from banditmeta.io.frames.columns import FEW_VALUES, Part, assemble
from banditmeta.io.frames.header import MAX_ITEMS
from banditmeta.io.frames.sides import SideTable
from banditmeta.io.layout import Layout

#: A column follows the item if that explains this share of its variance, in a sample of so many rows.
FOLLOWS, SAMPLE = 0.1, 20_000
#: With fewer repeats than this, and than there are items, a column cannot be told from a fact of the item.
REPEATS = 50


def catalogue_of(
    parts: list[Part], tasks: Indices, codes: Indices, side: SideTable, layout: Layout, name: str, is_text: bool
) -> tuple[list[Part], Catalogue]:
    """The columns that are the rows' own, and the items. A column that only repeats a fact of the item is content."""
    if len(side.ids) > MAX_ITEMS:
        raise ValueError(f"there are {len(side.ids):,} items, and the limit is {MAX_ITEMS:,}; leave out the rarest")
    first = np.zeros(rated := int(codes.max()) + 1, dtype=int)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    repeats_tell = len(codes) - rated >= max(FEW_VALUES, rated / 10)
    of_rows = []
    moved = []
    context = set(map(fold, layout.context))
    for part in parts:
        if fold(part.column.name) in context or (part.values == part.values[0]).all():
            of_rows.append(part)
        elif not (repeats_tell and (part.values == part.values[first][codes]).all()):
            of_rows.append(part if layout.is_implicit else _marked(part, tasks, codes))
        elif fold(part.column.name) not in (fold(column.name) for column in side.columns):
            moved.append(part)
    values: Array = assemble(moved, first)
    content = np.hstack([side.values, np.vstack([values, np.tile(values.mean(axis=0), (len(side.ids) - rated, 1))])])
    columns = (*side.columns, *(part.column for part in moved))
    is_blank = np.hstack([side.is_blank, np.tile(np.arange(len(side.ids))[:, None] >= rated, values.shape[1])])
    return of_rows, Catalogue(name, _as_users_know_them(side.ids, is_text), columns, content, side.labels, is_blank)


def _marked(part: Part, tasks: Indices, codes: Indices) -> Part:
    """Ranking all items at one price would take away what makes the cheap ones good."""
    name = part.column.name
    rows = np.random.default_rng(0).choice(len(codes), min(len(codes), SAMPLE), replace=False)
    values = pd.DataFrame(assemble([part], rows))
    if (_explained(values, tasks[rows]) or 0) > 1 - 1e-9:  # It describes the task.
        return part
    share = _explained(values, codes[rows])
    if share is not None and share < FOLLOWS:
        return part
    why = "items seldom repeat" if share is None else f"the item explains {share:.0%} of it"
    tell(
        f"each item is ranked at its own average of column {name!r}, since {why}; "
        "if the column describes the moment, name it in context (--context)"
    )
    return Part(replace(part.column, follows_item=True), part.values)


def _explained(values: pd.DataFrame, groups: Indices) -> float | None:
    """The share of the variance that lies between groups: 0 if that may be chance, and None if too few repeat."""
    grouped = values.groupby(groups)
    total = float(values.var(ddof=0).sum()) * len(values)
    repeats = len(values) - grouped.ngroups
    if repeats < min(REPEATS, grouped.ngroups):
        return None
    if grouped.ngroups < 2 or not total:
        return 0
    within = max(float(np.square((values - grouped.transform("mean")).to_numpy()).sum()), 1e-30 * total)
    ratio = (total - within) / (grouped.ngroups - 1) / (within / repeats)
    may_be_chance = fdtrc(grouped.ngroups - 1, repeats, ratio) >= 1e-5
    return 0 if may_be_chance else 1 - within / repeats / (total / (len(values) - 1))


def _as_users_know_them(ids: NDArray[Any], is_text: bool) -> NDArray[Any]:
    """Ids as whole numbers if they all are, as a frame of the same file would hold them; otherwise as text."""
    keys = list(map(id_key, ids.tolist()))
    if is_text and len({key.removesuffix(".0") for key in keys}) == len(keys):  # pandas writes 7 as 7.0.
        keys = [key.removesuffix(".0") if key[:-2].isdecimal() else key for key in keys]
    meant_as_text = not is_text and isinstance(ids[0], str)
    whole = not meant_as_text and cells.matches(pd.Series(keys, dtype=cells.TEXT), r"0|-?[1-9]\d{0,38}").all()
    return id_array(list(map(int, keys)) if whole else keys)
