"""Finding the formulas that were filled down over tests not yet done, which show a false result."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oocopula.toolkit.tables import Table

# A cell or range whose rows move as its formula is filled down, so not a constant such as $K$1.
_READINGS = re.compile(r"(?:'?([^[\]]+?)'?!)?(\$?[A-Z]{1,3}\d+(?::\$?[A-Z]{1,3}\d+)?)")
_DEEPEST = 20


def over_empty_cells(table: Table, index: int) -> np.ndarray:
    """Which rows of a workbook's column hold a formula that lacks its readings.

    Plain arithmetic needs all of them. A function, such as AVERAGE or IF, needs at least one.
    """
    if not _has_formulas(table.sheet.path, index):
        return np.zeros(len(table), bool)
    import openpyxl
    from openpyxl.formula import Tokenizer

    with warnings.catch_warnings(action="ignore"):  # they are about what saving would lose
        book = openpyxl.load_workbook(table.sheet.path)

    @cache
    def is_empty(cell: Any, depth: int) -> bool:
        if cell.data_type != "f":
            return cell.value is None
        if depth == _DEEPEST:
            return False
        tokens = Tokenizer(getattr(cell.value, "text", str(cell.value))).items
        ranges = (token.value for token in tokens if token.subtype == "RANGE")
        empty = [is_empty(c, depth + 1) for text in ranges for c in _cells(cell.parent, text)]
        has_function = any(token.type == "FUNC" for token in tokens)
        return any(empty) and (all(empty) or not has_function)

    cells = (book[table.sheet.title].cell(row, index + 1) for row in table.row_numbers.tolist())
    return np.array([is_empty(cell, 0) for cell in cells])


def _has_formulas(path: Path, index: int) -> bool:
    """A quick look, since reading a workbook with its formulas takes ten times as long."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return False
    from openpyxl.utils import get_column_letter

    formula = rf'r="{get_column_letter(index + 1)}\d+"[^<]*<(?:\w+:)?f[ >]'.encode()
    with zipfile.ZipFile(path) as parts:
        sheets = (name for name in parts.namelist() if "worksheets/" in name)
        return any(re.search(formula, parts.read(name)) for name in sheets)


def _cells(sheet: Any, reference: str) -> Iterator[Any]:
    from openpyxl.utils import range_boundaries

    if match := _READINGS.fullmatch(reference):
        title = (match[1] or sheet.title).replace("''", "'")
        left, top, right, bottom = range_boundaries(match[2])
        if title in sheet.parent and (right - left + 1) * (bottom - top + 1) <= 1000:
            for row in sheet.parent[title].iter_rows(top, bottom, left, right):
                yield from row
