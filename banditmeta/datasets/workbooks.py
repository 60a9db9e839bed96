"""A workbook's first sheet, as the text that a spreadsheet would export. It then reads as any file does."""

from pathlib import Path

import openpyxl
import pandas as pd

from banditmeta._checks import tell

#: A spreadsheet keeps 15 digits.
LEAST_ROUNDED = 1e15


def first_sheet(path: Path) -> str:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if len(book.sheet_names) > 1:
            tell(f"{path.name}: read the first of its {len(book.sheet_names)} sheets, {book.sheet_names[0]!r}")
        cells = pd.read_excel(book, header=None, dtype=object, keep_default_na=False)
    if (cells == "").any(axis=None):
        _fill_merged(cells, path)
    return cells.map(_as_shown).to_csv(index=False, header=False)


def _as_shown(cell: object) -> object:
    """A long number keeps its exponent, so that it is not taken for an exact id."""
    return f"{cell:.14e}" if isinstance(cell, int | float) and abs(cell) >= LEAST_ROUNDED else cell


def _fill_merged(cells: pd.DataFrame, path: Path) -> None:
    """A cell that is merged down some rows stands for each of them."""
    for merged in openpyxl.load_workbook(path).worksheets[0].merged_cells.ranges:
        row, column = merged.min_row - 1, merged.min_col - 1
        if merged.min_col == merged.max_col and row < cells.shape[0] and column < cells.shape[1]:
            cells.iloc[row : merged.max_row, column] = cells.iloc[row, column]
