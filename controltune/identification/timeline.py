"""A record of inputs and outputs laid on an even grid of time, and the checks that it must pass."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from controltune.identification import records
from controltune.numerics.arrays import Integers
from oocopula.toolkit.checks import Floats

MAX_INPUTS = 10
MAX_OUTPUTS = 20
MAX_SAMPLES = 1_000_000
MAX_STRETCHES = 20
# The inputs are interpolated across up to this many missing samples.
_BRIDGED = 10
_SHORTEST_STRETCH = 20
# Standardised inputs that are this close to a linear relation cannot be told apart.
_COLLINEAR = 0.01
# An input is taken to be set by feedback alone if the outputs leave this share of its surprises.
_FEEDBACK = 0.05


class Timeline(NamedTuple):
    """A row for each sample time, with NaN for an output that was not measured.

    A gap too long to bridge takes up no rows, and parts two `stretches`.
    """

    y: Floats
    u: Floats
    stretches: list[slice]


def from_record(record: records.Record) -> Timeline:
    """Bridge the short gaps, and split the record at the others."""
    outputs, inputs = record.x.shape[1], record.u.shape[1]
    if outputs > MAX_OUTPUTS or inputs > MAX_INPUTS or len(record.x) > MAX_SAMPLES:
        raise ValueError(
            f"a record may have {MAX_OUTPUTS} outputs, {MAX_INPUTS} inputs and {MAX_SAMPLES:,}"
            f" samples, a row for each, but has {outputs}, {inputs} and {len(record.x):,}"
        )
    elapsed = np.where(record.follows, 1, np.inf) if record.elapsed is None else record.elapsed
    clock = np.cumsum(elapsed.clip(1, _BRIDGED + 2)).astype(np.int64)
    known = ~np.isnan(record.u).any(axis=1)
    breaks = np.flatnonzero(np.diff(clock[known]) > _BRIDGED + 1) + 1
    grids = [
        np.arange(ticks[0], ticks[-1] + 1)
        for ticks in np.split(clock[known], breaks)
        if len(ticks) >= _SHORTEST_STRETCH
    ]
    if not grids:
        raise ValueError(
            f"the record is too short: it has no {_SHORTEST_STRETCH} samples of every input"
            " without a long gap"
        )
    if len(grids) > MAX_STRETCHES:
        raise ValueError(
            f"long gaps part the record into {len(grids)} stretches, and the limit is"
            f" {MAX_STRETCHES}; keep the longest"
        )
    grid = np.concatenate(grids)
    u = np.column_stack([np.interp(grid, clock[~np.isnan(c)], c[~np.isnan(c)]) for c in record.u.T])
    y = np.full((len(grid), outputs), np.nan)
    y[np.isin(grid, clock)] = record.x[np.isin(clock, grid)]
    ends = np.cumsum([0, *map(len, grids)]).tolist()
    return Timeline(y, u, [slice(*pair) for pair in pairwise(ends)])


def check(timeline: Timeline, record: records.Record, fitted: int) -> None:
    """Refuse a record whose first `fitted` rows cannot show each input's effect."""
    inputs = timeline.u.shape[1]
    needed = 10 * (1 + inputs) + 4 * inputs * len(timeline.stretches)
    for label, y in zip(records.labels("output", record.state_names), timeline.y.T, strict=True):
        measured = y[:fitted][~np.isnan(y[:fitted])]
        if len(measured) < needed:
            raise ValueError(
                f"the record is too short: with {inputs} input(s), {label} needs at least {needed}"
                f" samples besides those held out, but has {len(measured)}"
            )
        records.check_movement([label], measured[:, None])
    labels = records.labels("input", record.input_names)
    moves = np.vstack([timeline.u[s] - timeline.u[s.start] for s in timeline.stretches])
    _check_inputs(labels, moves)
    for label, u in zip(labels, timeline.u.T, strict=True):
        _check_excitation(label, u, timeline.y)
    try:
        _check_inputs(labels, moves[:fitted])
    except ValueError as error:
        error.args = (f"{error}. The held-out samples would do, so a smaller hold_out may help",)
        raise


def _check_inputs(labels: list[str], u: Floats) -> None:
    records.check_movement(labels, u)
    records.check_independence(labels, (u - u.mean(axis=0)) / u.std(axis=0), _COLLINEAR)


def _check_excitation(label: str, u: Floats, y: Floats) -> None:
    """Under feedback alone the inputs predict the outputs well, but say nothing of the plant."""
    windows = sliding_window_view(np.column_stack([u, y])[:20_000], 9, axis=0)
    windows = windows[~np.isnan(windows).any(axis=(1, 2))]
    if len(windows) < 2 * (9 + 4 * y.shape[1]):
        return
    windows = (windows - windows.mean(axis=0)) / np.r_[u.std(), np.nanstd(y, axis=0)][:, None]
    now, past = windows[:, 0, -1], windows[:, 0, :-1]
    with_outputs = np.hstack([past, windows[:, 1:, -4:].reshape(len(now), -1)])
    surprise, left = (np.std(now - a @ np.linalg.lstsq(a, now)[0]) for a in (past, with_outputs))
    if surprise > 1e-3 and left < _FEEDBACK * surprise:
        raise ValueError(
            f"{label} follows the outputs, as under feedback with a fixed set point, so the record"
            " shows the controller and not the plant; move the set point, or add an excitation to"
            " the input (see lpv.multisine)"
        )


def explained_rows(timeline: Timeline, rows: Integers, dead_times: list[float]) -> Integers:
    """Without those at a stretch's start that a moving input reached from before the stretch."""
    for stretch in timeline.stretches:
        for u, dead_time in zip(timeline.u[stretch].T, dead_times, strict=True):
            wait = min(int(dead_time) + 2, len(u) // 4)
            if np.ptp(u[:wait]):
                rows = rows[(rows < stretch.start) | (rows >= stretch.start + wait)]
    return rows
