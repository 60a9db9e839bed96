"""Notes on data that reads without fault, and yet would spoil a fit. Ordinary data gets none."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banditmeta._support.checks import Array, Indices, Mask, tell
from banditmeta.data.columns import fold
from banditmeta.data.outliers import outliers
from banditmeta.io.frames import cells, kinds
from banditmeta.io.frames.columns import AS_ITEMS, FEW_VALUES, Part
from banditmeta.io.frames.duplicates import duplicate_rows
from banditmeta.io.frames.header import AS_CATEGORIES, LEAVE_OUT, Header
from banditmeta.io.layout import Layout

ID_WORDS = {"id", "ids", "item", "sku", "isbn", "asin", "film", "movie", "product", "article", "song", "track", "book"}
USER_WORDS = {"user", "userid", "customer", "visitor", "client", "member", "account", "task", "uid"}
COST_WORDS = {"cost", "costs", "loss", "latency", "delay", "error", "errors", "regret", "penalty", "churn", "bounce"}
PROPENSITY_WORDS = {"propensity", "propensities", "pscore", "prob", "probability"}


def on_columns(parts: list[Part], layout: Layout) -> None:
    if kinds.words_of(layout.reward) & COST_WORDS and not kinds.words_of(layout.reward) & {
        "neg",
        "negative",
        "minus",
        "no",
    }:
        tell(f"a larger {layout.reward!r} is taken as better; if smaller is better, change its sign")
    declared = set(map(fold, layout.categorical))
    for part in parts:
        name, values = part.column.name, part.values
        if layout.task is None and kinds.words_of(name) - {"id"} <= USER_WORDS and kinds.words_of(name) & USER_WORDS:
            tell(
                f"each row counts as another user's, and {name!r} as a feature; to join rows, name it in task (--task)"
            )
        if part.holds_codes and fold(name) not in declared:
            _on_categories(name, part.column.categories or ())
        if part.column.categories is not None or values.ndim > 1:
            continue
        words = kinds.words_of(name)
        if words & PROPENSITY_WORDS and 0 < values.min() <= values.max() <= 1:
            tell(
                f"column {name!r} is used as a feature; "
                "if it is the logging policy's, name it in propensity (--propensity)"
            )
        elif layout.features is None and len(values) > FEW_VALUES and (np.diff(values) == 1).all():
            tell(f"column {name!r} numbers the rows, and is used as a feature; {LEAVE_OUT}")
        elif _looks_like_ids(words, values):
            tell(f"column {name!r} looks like ids, and is used as a number; {AS_ITEMS}, or else {AS_CATEGORIES}")
        elif (
            layout.intercept
            and fold(name) not in ("const", "constant", "intercept", "bias", "one", "ones")
            and (values == 1).all()
        ):
            tell(f"column {name!r} is always 1, so it became the intercept; arms must keep it at 1")


def _on_categories(name: str, categories: tuple[str, ...]) -> None:
    """Amounts and dates come in too many spellings to know each. They share being mostly digits, or having many."""
    letters, digits = (np.array([sum(map(test, c)) for c in categories]) for test in (str.isalpha, str.isdigit))
    ranges = sum(
        cells.matches(pd.Series(categories, dtype=cells.TEXT), r"\D*\d+ ?(?:-|–|to) ?\d+\D*|[<>]=? ?\d+|\d+\+")
    )
    hashes = min(map(len, categories)) >= 24
    if (
        len(categories) > 5
        and np.mean((digits >= np.maximum(letters, 2)) | (digits >= 5)) > 0.8
        and 2 * ranges < len(categories)
        and not hashes
    ):
        tell(
            f"column {name!r} is mostly digits, such as {categories[0]!r}, and is read as {len(categories)} "
            f"categories; write plain numbers, or {LEAVE_OUT}, or {AS_CATEGORIES}"
        )


def _looks_like_ids(words: set[str], values: Array) -> bool:
    """Whole numbers under a name such as an id has, or very many of them that fill their range."""
    if (values[:1000] % 1).any() or values.min() < 0 or (values % 1).any():
        return False
    distinct = len(pd.unique(values))
    if "id" in words or (words and words <= ID_WORDS | {"no", "number", "code", "key"} and words & ID_WORDS):
        return distinct > 2
    counts = (
        np.bincount(values.astype(int))
        if distinct >= 50 and values.min() <= 1 and values.max() <= 1.1 * distinct
        else None
    )
    # A count or an age is about as common as its neighbour. An id's popularity is its own.
    return counts is not None and bool(np.mean(np.diff(counts) ** 2) > 10 * counts.mean())


def on_left_out(names: list[str], layout: Layout) -> None:
    """Of logs of choices."""
    if names:
        hint = "; if one is the reward, name it in reward (--reward)" * (layout.reward is None)
        listed = ", ".join(map(repr, names))
        tell(f"each row counts as an item that was chosen, so these columns are not used: {listed}{hint}")


def on_rows(header: Header, kept: Mask, tasks: Indices, parts: list[Part], by_row: dict[str, NDArray[Any]]) -> None:
    index, reward = header.frame.index[kept], by_row["reward"]
    if len(reward) > 1 and np.ptp(reward) == 0:
        tell(
            f"every reward is {reward[0]:g}, so no arm is better than another; "
            "if each row is an item that was chosen, leave out reward (--reward)"
        )
    on_outliers(index, {"the reward": reward} | numbers_of(parts))
    others = [
        *(values for name, values in by_row.items() if name != "reward"),
        *(p.values for p in parts if p.values.ndim == 1),
    ]
    again = duplicate_rows(tasks, reward, others)
    if again is not None:
        tell(
            f"{again.sum():,} of {len(again):,} rows repeat an earlier row, such as row {index[int(again.argmax())]}; "
            "each counts as fresh evidence, so remove them if they were exported twice"
        )


def numbers_of(parts: list[Part]) -> dict[str, Array]:
    return {f"column {p.column.name!r}": p.values for p in parts if p.column.categories is None and p.values.ndim == 1}


def on_outliers(index: pd.Index, numbers: dict[str, Array]) -> None:
    for name, values in numbers.items():
        for row in np.flatnonzero(outliers(values))[:1]:
            tell(f"row {index[row]}: {name} is {values[row]:g}, which is very far from the others; check it")


def on_side_table(header: Header, parts: list[Part], layout: Layout) -> None:
    """The notes that apply to a table of items or profiles, behind its name."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        for part in parts:
            if part.holds_codes and fold(part.column.name) not in map(fold, layout.categorical):
                _on_categories(part.column.name, part.column.categories or ())
        filled = {
            name: np.nan_to_num(values, nan=float(np.nanmedian(values))) for name, values in numbers_of(parts).items()
        }
        on_outliers(header.frame.index, filled)
    for warning in caught:
        tell(f"{header.label}: {warning.message}")
