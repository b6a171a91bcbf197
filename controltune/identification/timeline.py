"""A record of inputs and outputs laid on an even grid of time, and the checks that it must pass."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from controltune.identification import records
from controltune.identification.records import Flags
from oocopula.learning.regression import check_independence
from oocopula.toolkit.checks import Floats

MAX_INPUTS = 10
MAX_OUTPUTS = 20
MAX_SAMPLES = 1_000_000
MAX_STRETCHES = 100
# The inputs are interpolated across up to this many missing samples.
_BRIDGED = 10
_SHORTEST_STRETCH = 20
# Standardised inputs that are this close to a linear relation cannot be told apart.
_COLLINEAR = 0.01
# An input is taken to be set by feedback alone if the outputs leave this share of its surprises.
_FEEDBACK = 0.05


class Timeline(NamedTuple):
    """A row for each sample time, with NaN for an output that was not measured.

    A gap too long to bridge takes up no rows, and parts two `stretches`, as does the end of a log.
    """

    y: Floats
    u: Floats
    stretches: list[slice]
    logs: list[int]  # the log that each stretch is from
    tested: Flags  # the rows that are held out
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    sample_time: float

    @property
    def moves(self) -> Floats:
        """The inputs, from where they were at the start of each stretch."""
        return np.vstack([self.u[stretch] - self.u[stretch.start] for stretch in self.stretches])

    @property
    def ranges(self) -> Floats:
        """The furthest that each input moves within a stretch."""
        return np.max([np.ptp(self.u[stretch], axis=0) for stretch in self.stretches], axis=0)

    def alone(self, log: int, output: int, inputs: Flags) -> Timeline:
        """Some of the signals of one log, with nothing held out."""
        kept = [s for s, source in zip(self.stretches, self.logs, strict=True) if source == log]
        rows = slice(kept[0].start, kept[-1].stop)
        return Timeline(
            self.y[rows, [output]],
            self.u[rows, inputs],
            [slice(s.start - rows.start, s.stop - rows.start) for s in kept],
            [0] * len(kept),
            np.zeros_like(self.tested[rows]),
            (self.output_names[output],),
            tuple(np.array(self.input_names)[inputs].tolist()),
            self.sample_time,
        )


def from_record(record: records.Record, hold_out: float) -> Timeline:
    """Bridge the short gaps, split the record at the others, and hold out each stretch's end."""
    outputs, inputs = record.x.shape[1], record.u.shape[1]
    if outputs > MAX_OUTPUTS or inputs > MAX_INPUTS or len(record.x) > MAX_SAMPLES:
        raise ValueError(
            f"a record may have {MAX_OUTPUTS} outputs, {MAX_INPUTS} inputs and {MAX_SAMPLES:,}"
            f" samples, a row for each, but has {outputs}, {inputs} and {len(record.x):,}"
        )
    clock = np.cumsum(record.elapsed.clip(1, _BRIDGED + 2)).astype(np.int64)
    known = ~np.isnan(record.u).any(axis=1)
    breaks = np.flatnonzero(np.diff(clock[known]) > _BRIDGED + 1) + 1
    grids = [
        np.arange(ticks[0], ticks[-1] + 1)
        for ticks in np.split(clock[known], breaks)
        if len(ticks) >= _SHORTEST_STRETCH
    ]
    logs = record.log[np.searchsorted(clock, [grid[0] for grid in grids])].tolist()
    for k, name in enumerate(record.log_names):
        if k not in logs:
            raise ValueError(
                f"{name} is too short: it has no {_SHORTEST_STRETCH} samples of every input"
                " without a long gap"
            )
    if len(grids) > MAX_STRETCHES:
        raise ValueError(
            f"long gaps part the record into {len(grids)} stretches, and the limit is"
            f" {MAX_STRETCHES}; keep the longest"
        )
    grid, lengths = np.concatenate(grids), [len(grid) for grid in grids]
    u = np.column_stack([np.interp(grid, clock[~np.isnan(c)], c[~np.isnan(c)]) for c in record.u.T])
    y = np.full((len(grid), outputs), np.nan)
    y[np.isin(grid, clock)] = record.x[np.isin(clock, grid)]
    stretches = [slice(*pair) for pair in pairwise(np.cumsum([0, *lengths]).tolist())]
    tested, names = records.held_out(lengths, hold_out), (record.x_names, record.input_names)
    return Timeline(y, u, stretches, logs, tested, *names, record.sample_time or 1.0)


def check(line: Timeline) -> None:
    """Refuse a record whose fitted rows cannot show each input's effect."""
    inputs = line.u.shape[1]
    needed = 10 * (1 + inputs) + 4 * inputs * len(line.stretches)
    for label, y in zip(records.labels("output", line.output_names), line.y.T, strict=True):
        measured = y[~line.tested & ~np.isnan(y)]
        if len(measured) < needed:
            raise ValueError(
                f"the record is too short: with {inputs} input(s), {label} needs at least {needed}"
                f" samples besides those held out, but has {len(measured)}"
            )
        records.check_movement([label], measured[:, None])
    labels, moves = records.labels("input", line.input_names), line.moves
    _check_inputs(labels, moves)
    for label, u in zip(labels, line.u.T, strict=True):
        _check_excitation(label, u, line.y)
    try:
        _check_inputs(labels, moves[~line.tested])
    except ValueError as error:
        error.args = (f"{error}. The held-out samples would do, so a smaller hold_out may help",)
        raise


def _check_inputs(labels: list[str], u: Floats) -> None:
    records.check_movement(labels, u)
    with records.naming_collinear(labels):
        check_independence((u - u.mean(axis=0)) / u.std(axis=0), _COLLINEAR)


def _check_excitation(label: str, u: Floats, y: Floats) -> None:
    """Under feedback alone the inputs predict the outputs well, but say nothing of the plant.

    An input that the outputs of its own sample give away may as well have passed straight through
    the plant. No record can tell that from feedback.
    """
    windows = sliding_window_view(np.column_stack([u, y])[:20_000], 9, axis=0)
    windows = windows[~np.isnan(windows).any(axis=(1, 2))]
    if len(windows) < 2 * (9 + 4 * y.shape[1]):
        return
    windows = (windows - windows.mean(axis=0)) / np.r_[u.std(), np.nanstd(y, axis=0)][:, None]
    now, past = windows[:, 0, -1], windows[:, 0, :-1]
    earlier = np.hstack([past, windows[:, 1:, -4:-1].reshape(len(now), -1)])
    surprise, after_earlier, after_all = (
        np.std(now - known @ np.linalg.lstsq(known, now)[0])
        for known in (past, earlier, np.hstack([earlier, windows[:, 1:, -1]]))
    )
    if surprise <= 1e-3 or after_all >= _FEEDBACK * surprise:
        return
    feedback = (
        "follows the outputs, as under feedback with a fixed set point, so the record shows the"
        " controller and not the plant; move the set point, or add an excitation to the input (see"
        " lpv.multisine)"
    )
    if after_earlier < _FEEDBACK * surprise:
        raise ValueError(f"{label} {feedback}")
    raise ValueError(
        f"{label} and an output move in the same sample. Either the plant has feedthrough, which no"
        f" form has, so move the outputs one row later. Or the input {feedback}"
    )
