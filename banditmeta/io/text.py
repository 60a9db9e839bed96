"""From the bytes of a delimited file to a frame of its cells, all still text."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from banditmeta._support.checks import Indices, tell
from banditmeta.data.columns import fold
from banditmeta.io.frames.cells import refuse
from banditmeta.io.frames.header import MAX_FEATURES

#: UTF-16 needs a byte-order mark. Otherwise the first of these that can decode a file is its encoding.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: With these settings `charset_normalizer` does not judge how plausible a text looks.
_IN_ORDER: Any = {"steps": 1, "chunk_size": 1, "threshold": np.inf, "preemptive_behaviour": False}
SEPARATORS = ",;\t|"
#: The header must be among this many first rows.
HEAD_ROWS = 50
#: A file with more columns is refused before they are read, even if few of them are wanted.
MAX_COLUMNS = 10 * MAX_FEATURES
#: In bytes. Arrow's threads keep the memory that they have used, which a large file cannot spare.
MOST_THREADED = 2**27


def decode(content: bytes, encoding: str | None = None, name: str | None = None) -> str:
    """The text. If it is taken for Windows-1252, which nearly any bytes can be, a note names the file `name`."""
    try:
        reading = from_bytes(content, cp_isolation=ENCODINGS, **_IN_ORDER).best() if not encoding else None
        text = content.decode(encoding).removeprefix("\ufeff") if encoding else str(reading)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; write it as Python does, such as cp1251") from None
    if not encoding and (reading is None or "\0" in text):
        raise ValueError("it is not UTF-8, Windows-1252, or UTF-16 with a byte-order mark; set encoding (--encoding)")
    if name and reading and reading.encoding == "cp1252" and (word := re.search(r"\w*[^\x00-\x7f]+\w*", text)):
        tell(f"{name} is not UTF-8, and was read as Windows-1252; if {word[0]!r} is wrong, set encoding (--encoding)")
    return text


def read_cells(
    text: str, wanted: Sequence[str], given: Sequence[str] | None = None, *, added_at: int | None = None
) -> tuple[pd.DataFrame, str]:
    """The cells below the header, indexed by the row numbers that a spreadsheet shows, and the separator.

    The header is the first row that names the `wanted` columns. Rows above it, and blank rows, are left out.
    With `given` names there is no header, unless the first row has just those. They are then `added_at` that row.
    """
    rows = [line.strip().split("::") for line in _head(text) if line.strip()]
    full = [row for row in rows if len(row) == (len(given) if given else len(rows[-1])) > 1]
    if 2 * len(full) > len(rows) and (given or any(_holds_all(row, wanted) for row in full)):
        text = text.replace("::", "\t")  # MovieLens' separator. Arrow takes only one character.
    if given:
        return _without_header(text, given)
    head = _head(text)
    separator = _separator(head, wanted)
    if separator == " ":  # Runs of spaces line the columns up.
        text = re.sub(r'(?m)("[^"\n]*")|^ +| +(?=\r?$)|( +)', lambda found: found[1] or "\t" * bool(found[2]), text)
        head = _head(text)
        separator = "\t"
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    best = (-1, -1)
    for number, row in enumerate(islice(reader, HEAD_ROWS), 1):
        # If no row has every name, take the likeliest, so that the error can list the columns that there are.
        score = len(set(map(fold, wanted)) & set(map(fold, row))), sum(bool(cell.strip()) for cell in row)
        if score > best:
            best = score
            names = row
            header_row = number
            header_end = reader.line_num
        if score[0] == len(wanted) and score[1] > 1:  # A title may be just the one wanted word.
            break
    if best[1] < 1:
        raise ValueError("it is empty")
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"it has {len(names):,} columns, and the limit is {MAX_FEATURES:,} features; export fewer")

    called = f"the header in row {header_row}" if added_at is None else "names (--names)"
    above = "".join(head[:header_end])
    body = pa.py_buffer(text.encode())[len(above.encode()) :]
    has_quotes = text.find('"', len(above)) >= 0
    del text  # A large file is then held once while it is parsed.
    table, row_numbers = _parse(
        body, separator, len(names), header_row if added_at is None else added_at, has_quotes, called
    )
    del body
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    if any(f'{separator} "' in line for line in head):  # Arrow sees a quote only at the very start of a cell.
        frame = frame.apply(lambda column: column.str.replace(r'^ +"([^"]*)" *$', r"\1", regex=True))
    frame.index = pd.Index(row_numbers)
    frame.columns = pd.Index(names)
    if has_quotes:
        _check_quotes(frame, separator)
    blank = (frame.iloc[:, 0].str.strip() == "").to_numpy(dtype=bool, copy=True)
    for _, column in frame.items() if blank.any() else ():
        blank[blank] = column[blank].str.strip() == ""
    return frame[~blank] if blank.any() else frame, separator


def _head(text: str) -> list[str]:
    return list(islice(io.StringIO(text[: 2**21], newline=""), 4 * HEAD_ROWS))


def _without_header(text: str, names: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The table starts at the first row with a cell for each name, and perhaps an empty one after them.

    Rows above it are titles only if they have a single cell, or else a short row of data could be lost.
    """
    lines = _head(text)[:HEAD_ROWS]
    for number, line in enumerate(lines):
        rest = lines[number:]
        for separator in [*SEPARATORS[::-1], " "]:
            row = next(csv.reader(rest, delimiter=separator, skipinitialspace=True))
            fits = len(row) == len(names) or (len(row) == len(names) + 1 and not row[-1].strip() and separator != " ")
            is_title = separator == " " and any(mark in "".join(rest[1:3]) for mark in SEPARATORS if mark not in line)
            if fits and not is_title and sum(bool(cell.strip()) for cell in row) > (len(names) > 1):
                header = separator.join(f'"{name}"' for name in names) + separator * (len(row) - len(names))
                frame, separator = read_cells(
                    header + "\n" + text[sum(map(len, lines[:number])) :], names, added_at=number
                )
                has_header = list(map(fold, row[: len(names)])) == list(map(fold, names))
                return frame[int(has_header) :], separator
        if len(re.findall(f"[^{SEPARATORS}\\s][^{SEPARATORS}]*", line)) > 1:
            break
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first:
        raise ValueError("it is empty")
    raise ValueError(f"names (--names) has {len(names)} columns, and the first row, {first[:40]!r}, has not")


def _check_quotes(frame: pd.DataFrame, separator: str) -> None:
    """A quote that is never closed swallows the rows after it, and may leave the number of cells right.

    A cell's own lines may hold separators too. A swallowed row also has numbers where the first row has.
    """
    cell = rf"[^\r\n{separator}]*"
    number = r' *"?[-+]?[\d.,]+(?:[eE][-+]?\d+)?"? *'
    first = frame.iloc[:1, :-1].to_numpy().ravel()[:50]
    whole_row = r"[\r\n]" + "".join(
        f"{number if re.fullmatch(number, value) else cell}[{separator}]" for value in first
    )
    for _, column in frame.items():
        swallowed = column.str.contains(whole_row).to_numpy(dtype=bool)
        if swallowed.any():
            refuse(column, swallowed, "runs on into the rows below; close its quote, or remove its line breaks")


def _separator(head: list[str], wanted: Sequence[str]) -> str:
    """Judged on the lines that name the wanted columns: titles and decimal commas would only mislead."""
    lines = [line.strip() for line in head if line.strip()]
    named = [line for line in lines if all(fold(name) in fold(line) for name in wanted)]
    fitting = [s for s in SEPARATORS if any(_names_all(line, s, wanted) for line in named)]
    if not fitting and any(_names_all(line, " ", wanted) and not set(line) & set(SEPARATORS) for line in named):
        return " "
    # With none that fits, the commonest gives the best list of columns for the error.
    return max(fitting or SEPARATORS, key="".join(named or lines[:HEAD_ROWS]).count)


def _names_all(line: str, separator: str, wanted: Sequence[str]) -> bool:
    return _holds_all(line.split(separator), wanted)


def _holds_all(row: list[str], wanted: Sequence[str]) -> bool:
    return set(map(fold, wanted)) <= {fold(cell).strip('"') for cell in row}


def _parse(
    body: pa.Buffer, separator: str, width: int, header_row: int, has_quotes: bool, called: str
) -> tuple[pa.Table, Indices]:
    names = [str(position) for position in range(width)]
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f" \t\x1a{separator}"):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    def read(*, numbered: bool) -> pa.Table:
        """Threads are quicker, but cannot number the rows of another width."""
        return pyarrow.csv.read_csv(
            pa.BufferReader(body if len(body) else b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=not numbered, block_size=2 ** (24 if numbered else 22)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width if numbered else None,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    if len(body) < MOST_THREADED:
        with suppress(pa.ArrowInvalid):
            table = read(numbered=False)
            return table, np.arange(1, table.num_rows + 1) + header_row
    try:
        table = read(numbered=True)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise ValueError(
            f"row {header_row + ragged[0].number} ({ragged[0].text[:40]!r}) has {ragged[0].actual_columns} cells, "
            f"and {called} has {width}; remove the row, or quote cells that hold {separator!r}"
        ) from None
    return table, np.delete(np.arange(table.num_rows + len(skipped) + 1), [0, *skipped]) + header_row
