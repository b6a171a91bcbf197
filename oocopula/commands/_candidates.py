"""The names of the candidates in a file of scores."""

import hashlib
import re
from collections.abc import Sequence

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.tables import Table, column_key

BY_ROW = "No column names each candidate once, so the sheet names them by row; --id chooses one."


def id_column(table: Table, scores: Sequence[str]) -> str | None:
    """The column called id or name, or else the first if it can name the candidates."""
    if named := [name for name in ("id", "name") if name in table]:
        return named[0]
    first = table.header[0]
    if not first or column_key(first) in map(column_key, scores):
        return None
    ids = table.text(first)
    is_measure = any("." in name and re.fullmatch(r"-*[\d.]+", name) for name in ids[:20])
    return first if all(ids) and len(set(ids)) == len(ids) and not is_measure else None


def read_ids(table: Table, column: str | None) -> list[str]:
    """The cells of the column, which must all differ, or with no column the rows' numbers."""
    if column is None:
        return [f"row {number}" for number in table.row_numbers.tolist()]
    ids = table.text(column)
    if not all(ids) or len(set(ids)) < len(ids):
        seen = {"": -1}
        i = next(i for i, name in enumerate(ids) if seen.setdefault(name, i) != i)
        reason = f"{ids[i]!r} is in two rows" if ids[i] else "the id is missing"
        raise table.error(column, i, f"{reason}; each candidate needs one row and its own id")
    return ids


def digest(scores: Floats, ids: Sequence[str]) -> str:
    """What a sheet keeps, to know that its keys still mean the same candidates."""
    return hashlib.sha256(scores.astype("<f8").tobytes() + "\0".join(ids).encode()).hexdigest()[:12]
