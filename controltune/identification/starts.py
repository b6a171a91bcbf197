"""Whether a plant was at rest when a stretch of its record began.

An input that keeps moving shows its effect apart from any transient, so nothing is assumed. A
single step does not: the response to a step at the start is itself a transient, and with both free
even the gain's sign is unknown. So a step test is taken to start at rest, as it is meant to, unless
the output is seen to be on the move before the step.
"""

from __future__ import annotations

import numpy as np

from controltune.identification.records import Flags
from oocopula.toolkit.checks import Floats

# In a step test an input is this near to one ideal step, as a share of its range, on most samples.
# That leaves room for noise and a slow valve.
_NEAR, _MOSTLY = 0.05, 0.8
# A step back after this share of the stretch comes too late to tell the first from a transient.
_EARLY = 0.75
# Before the step an output is on the move if its trend is this many standard errors...
_TREND = 6.0
# ... and this share of its whole range.
_VISIBLE = 0.01


def single_steps(u: Floats) -> Flags:
    """Which columns hold no more than one step. They are in units of their range."""
    moves = u[: round(_EARLY * len(u))] - u[0]
    away = np.abs(moves) > np.maximum(np.abs(moves).max(axis=0) / 2, _NEAR)
    ideal = np.zeros_like(moves)
    for j in np.flatnonzero(away.any(axis=0)):
        ideal[away[:, j].argmax() :, j] = np.median(moves[away[:, j], j])
    returns = (away[:-1] & ~away[1:]).any(axis=0)
    return ~returns & (np.mean(np.abs(moves - ideal) <= _NEAR, axis=0) >= _MOSTLY)


def first_moves(u: Floats) -> list[int]:
    """The sample at which each column first leaves its first value, or else the number of rows."""
    return np.sum(~np.logical_or.accumulate(np.abs(u - u[0]) > _NEAR), axis=0).tolist()


def unsettled(u: Floats, y: Floats) -> Flags:
    """The inputs whose effects on y may be under way at the start."""
    time = np.flatnonzero(~np.isnan(y))
    before = time[time <= min(first_moves(u))]
    if len(before) >= 5:
        noise = np.diff(y[time], 2).std() / np.sqrt(6)
        trend = abs(np.polyfit(before, y[before], 1)[0]) * np.ptp(before)
        if trend > max(_TREND * noise * np.sqrt(12 / len(before)), _VISIBLE * np.ptp(y[time])):
            return np.ones(u.shape[1], bool)
    return ~single_steps(u)
