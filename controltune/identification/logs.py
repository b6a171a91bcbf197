"""A record from a logged table, whose time column gives the order, the sample time and the gaps."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from controltune.identification import records
from controltune.identification.records import Record
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath
from oocopula.toolkit.tables import Table, read_table
from oocopula.toolkit.times import is_moment, is_time_header

# A step may differ from the sample time by this share before it counts as a gap.
_JITTER = 0.5
# Dates under any other header than that of a time are sought in this many columns.
_TIME_WITHIN = 20


def read(
    path: FilePath,
    x_names: tuple[str, ...],
    inputs: tuple[str, ...],
    time: str | None,
    missing: bool,
) -> Record:
    """The record in a file, oldest row first. Its cells may be blank if `missing` allows that."""
    table = read_table(path, [*x_names, *inputs])
    x, u = (
        np.column_stack([table.numbers(name, missing=missing) for name in names])
        for names in (x_names, inputs)
    )
    record = records.unbroken((x, x_names), (u, inputs))
    if len(x) < 2:
        return record
    time = time or _time_column(table, {table.heading(name) for name in (*x_names, *inputs)})
    if time is None:  # an empty row is then the only sign of a gap
        spacing = np.diff(table.row_numbers)
        return replace(record, elapsed=np.r_[np.inf, np.where(spacing == spacing.min(), 1, np.inf)])
    steps = np.diff(table.times(time))
    newest_first = np.sign(steps).sum() < 0
    if (wrong := np.flatnonzero(steps > 0 if newest_first else steps < 0)).size:
        reason = f"time must {'fall' if newest_first else 'rise'} from each row to the next"
        raise table.error(time, wrong[0] + 1, reason)
    if newest_first:
        record, steps = replace(record, x=x[::-1], u=u[::-1]), -steps[::-1]
    return _timed(record, steps, f"{table.source} is not evenly sampled", time)


def _timed(record: Record, steps: Floats, uneven: str, time: str) -> Record:
    """The record with its sample time and gaps, from the steps in time between its rows."""
    if not steps.any():
        raise ValueError(f"{uneven}: {time!r} never changes")
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    regular = np.abs(steps / usual - 1) <= _JITTER
    if regular.mean() < 0.8:
        raise ValueError(
            f"{uneven}: {np.mean(~regular):.0%} of the steps in {time!r} are far from the usual"
            f" {usual:g}; resample it first"
        )
    sample_time = float(steps[regular].mean())
    whole = np.round(steps / sample_time)
    # A row that comes too soon follows a gap of no known length.
    elapsed = np.r_[np.inf, np.where(regular, 1, np.where(whole > 1, whole, np.inf))]
    # Loggers repeat the time at a step, with the values before and after it. The later row holds
    # the inputs that act next. At the very start the earlier is the only sign of the step, so it
    # stands for the sample before.
    kept = np.r_[True, steps[1:] > 0, True]
    since = np.r_[np.inf, elapsed[1:][steps > 0]]
    if steps[0] == 0:
        since = np.insert(since, 1, 1)
    return replace(record.part(kept), elapsed=since, sample_time=sample_time)


def _time_column(table: Table, signals: set[str]) -> str | None:
    """The first column that is headed as a time, or else that holds changing dates or times."""
    unique = [name for name, count in Counter(table.header).items() if count == 1]
    for name in filter(is_time_header, table.header):
        if table.heading(name) not in signals:
            return name
    for name in unique[:_TIME_WITHIN]:
        first = table.first(name)
        if is_moment(first) and table.text(name, [1])[0] != first:
            return name
    return None
