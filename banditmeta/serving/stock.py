"""A table of the only items that may be listed."""

from pathlib import Path
from typing import Any

import numpy as np

from banditmeta._support.checks import Indices, Mask, tell
from banditmeta._support.files import naming
from banditmeta.data.columns import fold
from banditmeta.data.items import id_key
from banditmeta.io.containers import read_table
from banditmeta.io.frames.cells import as_text, refuse
from banditmeta.io.frames.columns import read_number_columns
from banditmeta.io.frames.header import Header
from banditmeta.io.frames.keys import read_key
from banditmeta.io.frames.kinds import words_of
from banditmeta.model.prior import Prior, items_of
from banditmeta.serving.events import typed

#: A name with one of the first words tells of the stock. With only those and the second, its sense is plain.
STOCK_WORDS = {"stock", "instock", "available", "availability", "inventory", "quantity", "qty"}
PLAIN_WORDS = {"in", "is", "on", "hand", "units", "count", "level", "left"}
#: These say the opposite.
GONE_WORDS = {"out", "soldout", "outofstock", "unavailable", "discontinued"}
#: What a cell may say in the place of a number.
SPELLINGS = dict.fromkeys(["true", "yes", "y", "in stock", "available"], "1")
SPELLINGS |= dict.fromkeys(["false", "no", "n", "out of stock", "sold out", "unavailable"], "0")


def read_stock(
    path: Path, prior: Prior, encoding: str | None, in_stock: str | None = None, decimal: Any = None
) -> tuple[Prior, Indices]:
    """The prior, with the content that the file gives; and the positions of the items that it has `in_stock`."""
    table = items_of(prior)
    header = Header(*read_table(path, [table.name], encoding))
    with naming(path):
        if fold(table.name) not in header.positions and table.positions(header.names[:1]).max(initial=-1) >= 0:
            raise ValueError(f"the first line is an item; put a line above it with the column's name, {table.name}")
        column = header.column(header.find(table.name))
        codes, ids = read_key([column]) if len(column) else (np.zeros(0, dtype=int), np.zeros(0))
        if not len(ids):
            raise ValueError("it lists no item")
        new = table.positions(ids) < 0
        example = id_key(ids[new.argmax()])
        others = [name for name in header.names if fold(name) != fold(table.name)]
        in_stock = in_stock or _stock_column(others)
        is_listed = (codes >= 0) & (_are_in_stock(header, in_stock, decimal) if in_stock else True)
        assert prior.schema is not None
        columns = (*table.columns, *(column for column in prior.schema.columns if column.follows_item))
        content = {fold(column.name) for column in columns}
        if content & header.positions.keys():
            listed_first = np.argsort(~is_listed, kind="stable")
            first = listed_first[np.unique(codes[listed_first], return_index=True)[1][-len(ids) :]]
            prior = prior.with_items(typed(header, columns, decimal).iloc[first])
            if new.any():
                tell(
                    f"{path.name}: {new.sum():,} items are new, such as {example!r}; they are scored from their content"
                )
        elif new.all():
            raise ValueError(f"the prior knows none of its items, such as {example!r}; write the ids as in the logs")
        elif new.any():
            tell(f"{path.name}: the prior never saw {new.sum():,} of its items, such as {example!r}; they are left out")
        if not in_stock and (unused := [name for name in others if fold(name) not in content]):
            tell(f"{path.name}: every row counts as in stock, whatever it has under {', '.join(map(repr, unused))}")
        ids = ids[np.unique(codes[is_listed])]
        if not len(ids):
            raise ValueError(f"no item is in stock, by {in_stock!r}")
    positions = items_of(prior).positions(ids)
    return prior, positions[positions >= 0]


def _stock_column(names: list[str]) -> str | None:
    found = [name for name in names if words_of(name) & (STOCK_WORDS | GONE_WORDS) or words_of(name) == {"on", "hand"}]
    plain = [name for name in found if words_of(name) <= STOCK_WORDS | PLAIN_WORDS]
    if found and len(plain) != 1:
        raise ValueError(
            f"it is not plain what {' and '.join(map(repr, found))} says of the stock. Name a column in which 0 or "
            "false is out of stock with --in-stock, or give a file of only the items to list"
        )
    return plain[0] if plain else None


def _are_in_stock(header: Header, name: str, decimal: Any) -> Mask:
    column = header.column(header.find(name))
    if words_of(name) & GONE_WORDS:
        raise ValueError(f"{name!r} says what is out of stock; name a column that says what is in stock")
    (amounts,) = read_number_columns(header, [as_text(column).str.lower().replace(SPELLINGS)], decimal, set())
    if (blank := np.isnan(amounts)).any():
        refuse(column, blank, "does not say whether the item is in stock; write a number, or true or false")
    return np.asarray(amounts > 0)
