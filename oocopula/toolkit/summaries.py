"""Telling a row of totals or means from data: by its label, a gap before it, or its values."""

from typing import Any

import numpy as np
import pandas as pd

from oocopula.toolkit.checks import Floats

_LABELS = "total,totals,grand total,subtotal,sum,mean,average,median,summe,gesamt,moyenne"
_HINTS = "avg,min,max,minimum,maximum,sd,std,stdev,count,n,mittelwert,media"  # or else ids
_STATISTICS = ["sum", "mean", "median", "std", "min", "max", "count"]
_NEAR, _MISMATCH, _CHUNK = 5, 10, 2**14


@np.errstate(all="ignore")
def find_summary(rows: pd.Index, labels: pd.Series, columns: list[Floats]) -> int | None:
    """Which of these row numbers, by which the `labels` are indexed too, sums up other rows."""
    cases = [c for w in f"{_LABELS},{_HINTS}".split(",") for c in (w, w.upper(), w.title())]
    named = labels[labels.isin(cases + [f"{word}:" for word in cases])].str.lower().str.rstrip(":")
    named = named.drop_duplicates(keep=False)  # a word that repeats is a category
    if (labelled := named[named.isin(_LABELS.split(","))]).size or not columns:
        return min(labelled.index, default=None)
    # Values condemn a row where honest rows in such a place would seldom match so well.
    gaps: Any = np.flatnonzero(np.diff(rows) > 1) + 1 if rows[-1] - rows[0] >= len(rows) else []
    limits = {len(rows) - 1: 5e-4} if len(rows) < 10**6 else {}
    limits |= {i: 0.01 / len(gaps) for i in gaps[-1:]}
    limits |= {rows.get_loc(row): 0.01 for row in named.index[:1]}
    for i, limit in sorted(limits.items()):
        each = [_chance(c, [i], pd.Series(c[:i]).dropna().agg(_STATISTICS)) for c in columns]
        if np.prod(each) < limit:
            return rows[i]
    chances = pd.concat(map(_running, columns), axis=1).fillna(_MISMATCH).prod(axis=1)
    return min(rows[chances.index[chances < 1e-4 / len(rows)]], default=None)


def _running(column: Floats) -> pd.Series:
    """The `_chance` of each row that is within five figures of the sum or mean of those above."""
    found, total, count = [], 0.0, 0
    for start in range(0, column.size, _CHUNK):  # in parts that fit the processor's cache
        known = np.isfinite(part := column[start : start + _CHUNK])
        counts = count + (np.arange(part.size, dtype=float) if known.all() else known.cumsum() - 1)
        sums = total + (part := np.where(known, part, 0)).cumsum() - part
        total, count, ratio = sums[-1] + part[-1], count + int(known.sum()), sums / part
        close = np.flatnonzero((np.abs(ratio - 1) < 1e-4) | (np.abs(ratio / counts - 1) < 1e-4))
        found.append([start + close, sums[close], sums[close] / counts[close]])
    places, *statistics = map(np.concatenate, zip(*found, strict=True))
    return pd.Series(_chance(column, places, statistics), places)


def _chance(column: Floats, places: Any, statistics: Any) -> Floats:
    """Roughly how often an honest row would be one of these statistics to its last digit."""
    values, digit = column[places], np.full(len(places), 1e-15)
    for decimals in range(14, -1, -1):
        digit[values.round(decimals) == values] = 10.0**-decimals
    tolerance = np.minimum(0.5001 * digit, 0.05 * np.abs(values)) + 1e-12 * np.abs(values)
    matches = np.any([np.abs(exact - values) <= tolerance for exact in statistics], axis=0)
    distances = np.abs(column[np.maximum(places - np.arange(1, _NEAR + 1)[:, None], 0)] - values)
    is_new = (distances > 0).all(axis=0) & (np.array(places) >= _NEAR)
    chance = np.where(is_new, np.minimum(digit / np.median(distances, axis=0), 1), 1)
    for k in np.flatnonzero(matches & (chance < 1)):  # a level that recurs is no surprise
        chance[k] = max(chance[k], np.mean(column[: places[k]][-1000:] == values[k]))
    return np.where(matches, chance, _MISMATCH)
