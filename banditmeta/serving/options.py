"""The options that read a later table as earlier logs were: an update's rows, users' events, or a history."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from banditmeta.data.columns import fold
from banditmeta.data.schema import Schema
from banditmeta.io.containers import parts_of, read_parts
from banditmeta.io.layout import Layout

#: The parts that a later table may lack.
OPTIONAL = ("time", "propensity", "offered", "weight", "trials", "slate")


def header_of(paths: Sequence[Path], keys: Sequence[str], given: dict[str, Any]) -> list[str]:
    """Of the first file. It is the line with the `keys`."""
    with warnings.catch_warnings(action="ignore"):  # They come again.
        return list(read_parts(parts_of(paths)[:1], keys, given.get("encoding"), given.get("names"))[0].columns)


def roles_of(schema: Schema) -> dict[str, Any]:
    return {"item": schema.items and schema.items.name, "liked": schema.liked, **schema.roles}


def options_like(schema: Schema, roles: dict[str, Any], header: Iterable[Any], given: dict[str, Any]) -> dict[str, Any]:
    """For a table with this header. The `given` options come first, and a column that the schema lacks is ignored."""
    names = {fold(name): str(name) for name in header if fold(name)}
    options = {part: name for part, name in roles.items() if part not in OPTIONAL or fold(name) in names}
    layout = Layout(**options | given)
    own = [column for column in schema.columns if fold(column.name) in names and not layout.is_implicit]
    facts = schema.items.columns if schema.items else ()  # The logs may hold an item's facts.
    known = set(map(fold, [*layout.role_columns, *(column.name for column in (*own, *facts, *schema.profile))]))
    options |= {
        "ignore": [name for folded, name in names.items() if folded not in known],
        "categorical": [column.name for column in own if column.categories and not column.tags],
        "tags": [column.name for column in own if column.tags or column.length],
        # As a context, no column is mistaken for a fact of the item in a few rows.
        "context": [column.name for column in own if layout.item],
    }
    return options | given


def options_for_files(schema: Schema | None, paths: Sequence[Path], given: dict[str, Any]) -> dict[str, Any]:
    """Those of a prior's own logs."""
    if schema is None:
        return given
    roles = roles_of(schema)
    return options_like(schema, roles, header_of(paths, Layout(**roles | given).key_columns, given), given)
