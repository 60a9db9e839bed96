"""A workbook's first sheet, as the text that a spreadsheet would export. It then reads as any file does."""

from typing import IO

import openpyxl
import pandas as pd

from banditmeta._support.checks import tell
from banditmeta.io.frames.cells import UNCALCULATED

#: A spreadsheet keeps 15 digits.
LEAST_ROUNDED = 1e15


def first_sheet(file: IO[bytes], name: str) -> str:
    with pd.ExcelFile(file, engine="openpyxl") as book:
        if len(book.sheet_names) > 1:
            tell(f"{name}: read the first of its {len(book.sheet_names)} sheets, {book.sheet_names[0]!r}")
        cells = pd.read_excel(book, header=None, dtype=object, keep_default_na=False)
    if (cells == "").any(axis=None):
        _fill_blanks(cells, file)
    return cells.map(_as_shown).to_csv(index=False, header=False)


def _as_shown(cell: object) -> object:
    """A long number keeps its exponent, so that it is not taken for an exact id."""
    return f"{cell:.14e}" if isinstance(cell, int | float) and abs(cell) >= LEAST_ROUNDED else cell


def _fill_blanks(cells: pd.DataFrame, file: IO[bytes]) -> None:
    """A cell that is merged down some rows stands for each of them. If no formula has a value, none was calculated."""
    sheet = openpyxl.load_workbook(file).worksheets[0]
    rows = sheet.iter_rows(max_row=cells.shape[0], max_col=cells.shape[1])
    formulas = pd.DataFrame([[cell.data_type == "f" for cell in row] for row in rows])
    if (~formulas | (cells == "")).all(axis=None):
        cells[formulas] = UNCALCULATED
    for merged in sheet.merged_cells.ranges:
        row, column = merged.min_row - 1, merged.min_col - 1
        if merged.min_col == merged.max_col and row < cells.shape[0] and column < cells.shape[1]:
            cells.iloc[row : merged.max_row, column] = cells.iloc[row, column]
