"""Numbers as people and spreadsheets write them in a column of text."""

import contextlib
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from oocopula.toolkit.checks import Floats

TEXT = pd.ArrowDtype(pa.string())
Refusal = Callable[[Any, str], ValueError]  # the error about the cell at a position, for a reason

# Words for no value, and spreadsheets' error cells in any language: #DIV/0!, #WERT!, Err:502.
_MISSING = "(?i)^(?:|n/?a|na[nt]|<na>|null|none|[-\u2013\u2014?]|#n/?[abdv]|#\\D\\S*[!?]|err:\\d+)$"
_NUMBER = {
    mark: f"(?i)^[-+\u2212]?(?:(?:\\d+[{mark}]?\\d*|[{mark}]\\d+)(?:e[-+\u2212]?\\d+)?"
    f"|[1-9]\\d?\\d?(?:[{group} '\u2019]\\d\\d\\d)+(?:[{mark}]\\d*)?|inf|infinity|\u221e)$"
    for mark, group in (".,", ",.")
}


def is_number(cell: str, marks: str = ".,") -> bool:
    return any(re.match(_NUMBER[m], unicodedata.normalize("NFKC", cell).strip()) for m in marks)


def is_missing(cell: str) -> bool:
    return bool(re.match(_MISSING, cell.strip()))


def usual_mark(cells: set[str], separator: str) -> str:
    """The decimal mark of a file with these cells, or "" if that is in doubt."""
    shown = {m for c in cells for m, other in (".,", ",.") if is_number(c, m) > is_number(c, other)}
    if separator and len(shown) == 1:
        return shown.pop()
    return "." if separator in ("", ",") or (not shown and separator != ";") else ""


def as_floats(cells: pd.Series) -> Floats:
    """Plain numbers with NaN for a blank, or else ArrowInvalid."""
    present = cells.mask(cells == "") if cells.dtype == TEXT else cells
    return np.require(pa.array(present).cast(pa.float64()), float, "W")


def read_numbers(cells: pd.Series, usual: str, by_hand: bool, refuse: Refusal) -> Floats:
    """A column under the one decimal mark that fits all of its cells, with NaN for the missing.

    If both fit, as with "1,013", the cells must have the file's `usual` mark. Among small decimals
    that were entered `by_hand`, such a cell is as likely a slip as it is thousands.
    """
    with contextlib.suppress(pa.ArrowInvalid):
        if usual == "." or (usual and not cells.str.contains(".", regex=False).any()):
            return as_floats(cells if usual == "." else cells.str.replace(",", "."))
    cells = cells.str.normalize("NFKC")
    point, comma = (cells.str.contains(_NUMBER[mark]).to_numpy(bool) for mark in ".,")
    if not (missing := cells[~(point | comma)].str.contains(_MISSING)).all():
        raise refuse(missing.idxmin(), "is not a number")
    shown = {m: at.argmax() for m, at in [(".", point > comma), (",", comma > point)] if at.any()}
    if len(shown) > 1:
        raise refuse(max(shown.values()), "has a different decimal mark from the other cells")
    groups = ".,".replace(mark := next(iter(shown), usual), "")
    digits = cells.where(point | comma, "").str.replace(f"[{groups} '\u2019]", "", regex=True)
    for written, meant in (",", "."), ("\u2212", "-"), ("\u221e", "inf"):
        digits = digits.str.replace(written, meant)
    values = as_floats(digits)
    doubt = point & comma & cells.str.contains(f"[{groups}]").to_numpy(bool)
    is_slip = by_hand and (mark == "," or not (np.abs(values[~doubt]) >= 100).any())
    if doubt.any() and (is_slip or not shown):
        readings = f"{values[doubt][0] / 1000:g} or {values[doubt][0]:g}"
        raise refuse(doubt.argmax(), f"could be {readings}; use one decimal mark and no other")
    return values
