"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

Size = Annotated[int | None, Option(help="Sets the environment.", metavar="N")]
Seed = Annotated[int, Option(help="All randomness derives from it.")]
Jobs = Annotated[int, Option(help="Processes to run; -1 for one on each core.")]
Scheduler = Annotated[str | None, Option(help="Run on this Dask scheduler.", metavar="ADDRESS")]
Out = Annotated[Path | None, Option(help="The folder for results; by default one in results/.", metavar="DIR")]

Task = Annotated[str | None, Option(help="A table's column of user or task ids.", metavar="COL")]
Reward = Annotated[str | None, Option(help="A table's column of rewards.", metavar="COL")]
Features = Annotated[
    str | None,
    Option(
        help="A table's feature columns (default: all others). For MovieLens: content, demographic or collaborative.",
        metavar="A,B",
    ),
]
Ignore = Annotated[str | None, Option(help="A table's columns to leave out.", metavar="A,B")]
Categorical = Annotated[str | None, Option(help="A table's columns to read as categories.", metavar="A,B")]
NoIntercept = Annotated[bool, Option("--no-intercept", help="Add no column of ones to a table.")]
DropMissing = Annotated[bool, Option("--drop-missing", help="Drop a table's rows that lack a value.")]
Decimal = Annotated[str | None, Option(help="A table's decimal mark, if the file leaves it open.", metavar=".|,")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def given(**settings: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in settings.items() if value is not None}


def table_settings(
    ignore: str | None, categorical: str | None, no_intercept: bool, drop_missing: bool, decimal: str | None
) -> dict[str, Any]:
    return given(
        ignore=names(ignore),
        categorical=names(categorical),
        intercept=False if no_intercept else None,
        drop_missing=drop_missing or None,
        decimal=decimal,
    )
