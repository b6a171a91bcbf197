"""Reading a table from a file, with errors that name the file, column and row."""

import contextlib
import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oocopula.toolkit import times
from oocopula.toolkit.cells import TEXT, as_floats, is_missing, is_number, read_numbers, usual_mark
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.sheets import Row, Sheet, open_sheets
from oocopula.toolkit.storage import FilePath
from oocopula.toolkit.summaries import find_summary

_SAMPLED = 50  # columns that are looked at to judge a file's layout


class Table:
    """The cells under a header. Columns are named without regard to case, spaces or underscores.

    Positions count the data rows from 0, and `row_numbers` are as a spreadsheet would show them.
    """

    def __init__(self, sheet: Sheet, header: int, keys: set[str], summaries: bool) -> None:
        self.sheet, self.source, self._units = sheet, sheet.name, sheet.units
        self.header, skip = [name.strip() for name in sheet.top[header]], header + 1
        self._keys = list(map(column_key, self.header))
        filled = [i for i in range(skip, len(sheet.top)) if "".join(sheet.top[i]).strip()]
        self._top = [sheet.top[i] for i in filled]
        if filled and _holds_units(*self._top):
            self._units, skip = list(self._top.pop(0)), filled[0] + 1
        self._mark = usual_mark({c for row in self._top for c in row[:_SAMPLED]}, sheet.separator)
        self._read = partial(sheet.read, skip, len(self.header))
        label = next((j for j, name in enumerate(self.header) if name and sheet.title), 0)
        wanted = [j for j, key in enumerate(self._keys) if key in (keys or self._keys[:_SAMPLED])]
        numeric = [j for j in wanted if all(is_number(c) or is_missing(c) for c in self.sample(j))]
        frame = self._read({j: j in numeric and self._mark == "." for j in {label, *wanted}})
        self.row_numbers = frame.index
        self._text = {j: cells for j, cells in frame.items() if cells.dtype == TEXT}
        self._numbers = {j: as_floats(frame.pop(j)) for j in list(frame) if j not in self._text}
        if not len(self):
            raise ValueError(f"{self.source} has no rows under its header")
        for j in numeric if summaries else ():
            with contextlib.suppress(ValueError):
                self._numbers[j] = self.parse(self.header[j])
        labels = self._text.get(label, pd.Series(dtype=TEXT))
        if summaries and (row := find_summary(frame.index, labels, [*self._numbers.values()])):
            raise ValueError(f"{self.source}, row {row}: this is a summary, not data; delete it")

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._keys

    def keep(self, rows: np.ndarray) -> None:
        """Leave out the rows that are False here."""
        self.row_numbers, self._numbers = self.row_numbers[rows], {}

    def heading(self, column: str) -> str:
        """A column's header as it is written, followed by its cell in a row of units."""
        index = self.index(column)
        return " ".join([self.header[index], *self._units[index : index + 1]]).strip()

    def sample(self, index: int) -> list[str]:
        """The first few cells of the column at this place, if they are at hand."""
        return ["".join(row[index : index + 1]).strip() for row in self._top]

    def first(self, column: str) -> str:
        return (self.sample(self.index(column)) or self.text(column, [0]))[0]

    def cells(self, index: int) -> pd.Series:
        """The text of the column at this place, without surrounding spaces."""
        if index not in self._text:
            self._text[index] = self._read({index: False})[index].astype(TEXT)
        return pd.Series(self._text[index].reindex(self.row_numbers).array).fillna("").str.strip()

    def text(self, column: str, positions: Any = slice(None)) -> list[str]:
        """The cells of a column, or those at these positions."""
        cells = self.cells(self.index(column)).iloc[positions]
        if (garbled := cells.str.contains("\ufffd", regex=False)).any():
            reason = "it has a letter that cannot be read; save the file as CSV UTF-8"
            raise self.error(column, garbled.idxmax(), reason)
        return pa.array(cells).to_numpy(zero_copy_only=False).tolist()

    def numbers(self, column: str, *, missing: bool = False, infinite: bool = False) -> Floats:
        """A column's numbers. A missing cell is NaN if `missing`, and is otherwise refused."""
        values = self.parse(column, by_hand=bool(self.sheet.title))
        if not missing and (blank := np.isnan(values)).any():
            raise self.error(column, blank.argmax(), f"the value is missing ({blank.sum()} in all)")
        if not infinite and (endless := np.isinf(values)).any():
            raise self.error(column, endless.argmax(), "the value is infinite")
        return values

    def parse(self, column: str, cells: pd.Series | None = None, by_hand: bool = True) -> Floats:
        """`read_numbers` on a column, or on cells that stand for its own."""
        if (index := self.index(column)) in self._numbers and cells is None:
            return self._numbers.pop(index)  # the caller may change them
        cells = self.cells(index) if cells is None else cells
        return read_numbers(cells, self._mark, by_hand, partial(self.refusal, column))

    def times(self, column: str) -> Floats:
        """Seconds from the first row, from numbers in the header's unit, dates or clock times."""
        refuse = partial(self.refusal, column)
        if any(map(is_number, self.sample(self.index(column))[:2] or [self.first(column)])):
            return times.numbers_as_seconds(self.numbers(column), self.heading(column), refuse)
        return times.as_seconds(self.cells(self.index(column)), refuse)

    def error(self, column: str, at: int | np.integer, reason: str) -> ValueError:
        return ValueError(f"{self.source}, column {column!r}, row {self.row_numbers[at]}: {reason}")

    def refusal(self, column: str, at: int | np.integer, reason: str) -> ValueError:
        """The `error` about a cell, with its text as the subject of the reason."""
        return self.error(column, at, f"{self.text(column, [at])[0][:60]!r} {reason}")

    def index(self, column: str) -> int:
        """A column's place in the header."""
        key, found = column_key(column), [j for j, name in enumerate(self.header) if name == column]
        found = found or [j for j, other in enumerate(self._keys) if other == key]
        if not found:
            names = ", ".join(repr(name[:60]) for name in self.header[:_SAMPLED] if name)
            raise ValueError(f"{self.source} has no column {column!r}; its columns are {names}")
        if len(found) > 1:
            raise ValueError(f"{self.source} has {len(found)} columns named {column!r}")
        return found[0]


def read_table(path: FilePath, columns: Sequence[str] = (), *, summaries: bool = True) -> Table:
    """The table that has most of the `columns`. `summaries`: whether to refuse a row of totals."""
    sheets, keys = open_sheets(Path(path)), set(map(column_key, columns))
    headers = [_find_header(sheet.top or [()], keys) for sheet in sheets]
    if not any(any(score) for score, _ in headers):
        raise ValueError(f"{path} is empty")
    best = max(range(len(sheets)), key=lambda i: headers[i][0])
    if keys and sheets[best].title and sum(score[0] == len(keys) for score, _ in headers) > 1:
        raise ValueError(f"{path} has these columns on several sheets; hide or remove the others")
    return Table(sheets[best], headers[best][1], keys, summaries)


def column_key(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def _find_header(top: list[Row], keys: set[str]) -> tuple[tuple[int, int, int], int]:
    """How well these rows read as a table, and which of them is its header."""
    matches = [len(keys.intersection(map(column_key, row))) for row in top]
    widths = [sum(bool(cell.strip()) for cell in row) for row in top]
    numbers = [sum(map(is_number, row[:_SAMPLED])) for row in top]
    index = max(range(len(top)), key=lambda i: (matches[i], widths[i] - numbers[i]))
    regular = sum(len(row) == len(top[index]) for row in top[index:]) if widths[index] > 1 else 0
    return (matches[index], regular if any(numbers) else 0, widths[index]), index


def _holds_units(row: Row, *below: Row) -> bool:
    """Whether the first row under a header gives units: in brackets or "-", or one is of time."""
    filled = {j: cell.strip() for j, cell in enumerate(row[:_SAMPLED]) if cell.strip()}
    bracketed = all(re.fullmatch(r"\(\D.*\)|\[.*\]|-", cell) for cell in filled.values())
    units = [j for j, cell in filled.items() if bracketed or times.time_unit(cell)]
    # An id such as [Na+] is in brackets too, but it does not stand above numbers.
    above_numbers = any(is_number(other[j]) for other in below for j in units if j < len(other))
    return above_numbers and not any(map(is_number, filled.values()))
