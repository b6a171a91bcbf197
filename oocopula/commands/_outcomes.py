"""A column of outcomes as a laboratory keeps it: numbers, bounds, or pass and fail."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from oocopula.commands._formulas import over_empty_cells
from oocopula.toolkit.cells import is_missing, is_number
from oocopula.toolkit.censoring import QUALIFIER
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.tables import Table, column_key

_YES = "true t yes y pass passed success good ja oui wahr vrai verdadero verdadeiro vero waar"
_NO = "false f no n fail failed failure bad nein non falsch faux falso onwaar"
_WORDS = dict.fromkeys(_YES.split(), 1.0) | dict.fromkeys(_NO.split(), 0.0)
# Databases of assays put a qualifier in quotation marks, so that no spreadsheet runs it.
_ALONE = f"^['\"]?(?P<qualifier>{QUALIFIER})['\"]?$"
_IN_FRONT = rf"^(?P<qualifier>{QUALIFIER})\s*(?P<number>\W?\d.*)$"
_HEADING = "qual|relation|operator|modifier|prefix|censor"


def read_outcomes(table: Table, column: str) -> tuple[np.ndarray, np.ndarray]:
    """A column as the public functions take it, and which rows are formulas over empty cells.

    Those are missing. Verdicts are booleans, masked where missing. A bound is text, as ">10000.0".
    """
    index = table.index(column)
    qualifiers, is_verdict = _qualifiers_beside(table, index), False
    try:
        values = table.parse(column)
    except ValueError:
        cells = table.cells(index)
        if is_verdict := cells.str.lower().isin(list(_WORDS)).any():
            values = _verdicts(table, column)
        else:
            parts = cells.str.extract(_IN_FRONT)
            values = table.parse(column, parts["number"].fillna(cells))
            qualifiers = parts["qualifier"].fillna("=" if qualifiers is None else qualifiers)
    void = over_empty_cells(table, index)
    if (shown := void & ~np.isnan(values)).any():
        reason = f"a formula over empty cells is not a result ({shown.sum():,} in all)"
        warnings.warn(str(table.error(column, shown.argmax(), reason)), stacklevel=2)
    values[void] = np.nan
    if is_verdict:
        return np.ma.array(values == 1, mask=np.isnan(values)), void
    return values if qualifiers is None else _with_bounds(values, qualifiers), void


def _verdicts(table: Table, column: str) -> Floats:
    places, words = pd.factorize(table.cells(table.index(column)).str.lower())
    meanings = _WORDS | {"1": 1.0, "0": 0.0}
    for place, word in enumerate(words):
        if word not in meanings and not is_missing(word):
            if is_number(word.lstrip("<=> ")):  # then it is the verdict that is out of place
                raise table.refusal(column, words.isin(_WORDS)[places].argmax(), "is not a number")
            reason = "is neither a yes nor a no, as others are"
            raise table.refusal(column, np.argmax(places == place), reason)
    return np.array([meanings.get(word, np.nan) for word in words])[places]


def _qualifiers_beside(table: Table, index: int) -> pd.Series | None:
    """The column of "<", "=" and ">" that goes with the one at `index`, if there is one.

    It stands beside it, or is headed as a qualifier, and its header names no other column.
    """
    keys = [column_key(re.sub(r"\(.*\)|\[.*\]", "", name)) for name in table.header]

    def owner(j: int) -> int | None:
        named = (
            i for i, key in enumerate(keys) if len(key) > 1 and key != keys[j] and key in keys[j]
        )
        return max(named, key=lambda i: len(keys[i]), default=None)

    headed = (j for j, key in enumerate(keys) if re.search(_HEADING, key))
    near = [j for j in (index - 1, index + 1) if 0 <= j < len(keys)]
    ours = [j for j in dict.fromkeys([*near, *headed]) if j != index and owner(j) in (index, None)]
    for j in sorted(ours, key=lambda j: owner(j) is None):
        sample = [cell for cell in table.sample(j) if not is_missing(cell)]
        if sample and not any(re.match(_ALONE, cell) for cell in sample):
            continue
        if (found := table.cells(j).str.extract(_ALONE)["qualifier"]).count():
            return found.fillna("=")
    return None


def _with_bounds(values: Floats, qualifiers: pd.Series) -> np.ndarray:
    bounds = np.flatnonzero((qualifiers != "=").to_numpy(bool) & ~np.isnan(values))
    if not bounds.size:
        return values
    mixed: Any = values.astype(object)
    mixed[bounds] = [f"{q}{x}" for q, x in zip(qualifiers.iloc[bounds], mixed[bounds], strict=True)]
    return mixed
