"""Where several logs of one plant disagree, found by fitting each output to each log alone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from controltune.identification import timeline
from controltune.identification.findings import Finding, found
from controltune.identification.output_fit import OutputFit, Row
from controltune.identification.timeline import Timeline
from controltune.identification.transfer import Transfer, interval

_DRAWS = 200
# An input counts in a log in which it covers this share of its range.
_MOVED = 0.05
# The share of a log's draws that is beyond each end of its interval, if there is one other log.
_TAIL = 0.05
# Intervals must be apart by this share of their ends, and times by a tenth of a sample too.
_APART = 0.02


class _Alone(NamedTuple):
    """What one log says of one channel."""

    estimate: Transfer
    draws: list[Transfer]


def reconcile(
    line: Timeline,
    i: int,
    names: Sequence[str],
    estimate: Row,
    draws: list[Row],
    max_delay: float | None,
    rng: np.random.Generator,
) -> tuple[list[Row], list[Finding]]:
    """The pooled `draws` of output i, and where the logs disagree.

    If they do, the pooled fit is sure of a plant that no log shows. The draws then come from each
    log's own fit and from the pooled one, in equal shares.
    """
    logs = {name: _fit_alone(line, k, i, max_delay, rng) for k, name in enumerate(names)}
    findings = []
    for j, pooled in enumerate(estimate):
        witnesses = {name: channels[j] for name, channels in logs.items() if j in channels}
        if details := _disagreement(witnesses, pooled, line.sample_time):
            signals = {"signal": line.output_names[i], "input": line.input_names[j]}
            findings += found("disagreement", **signals, **details)
    if findings:
        draws = [list(row) for row in draws]
        for k, channels in enumerate(logs.values()):
            for j, alone in channels.items():
                for row, one in zip(draws[k :: len(logs) + 1], cycle(alone.draws)):
                    row[j] = one
    return draws, findings


def _fit_alone(
    line: Timeline, log: int, i: int, max_delay: float | None, rng: np.random.Generator
) -> dict[int, _Alone]:
    """The channels whose inputs move in this log, or none if it cannot be fitted alone."""
    moved = line.alone(log, i, np.ones(line.u.shape[1], bool)).ranges > _MOVED * line.ranges
    if not moved.any():
        return {}
    try:
        timeline.check(alone := line.alone(log, i, moved))
        fit = OutputFit(alone, 0, max_delay)
    except ValueError:
        return {}
    by_input = zip(
        np.flatnonzero(moved).tolist(), fit.estimate, *fit.draws(_DRAWS, rng), strict=True
    )
    return {j: _Alone(estimate, drawn) for j, estimate, *drawn in by_input}


def _disagreement(
    witnesses: dict[str, _Alone], pooled: Transfer, sample_time: float
) -> dict[str, object] | None:
    """The first quantity, if there is one, whose intervals in two logs are apart."""
    tail = _TAIL / max(len(witnesses) - 1, 1)
    for quantity, attribute, slack in (
        ("gain", "slope" if pooled.integrates else "gain", 0.0),
        ("dead time", "dead_time", sample_time / 10),
        ("response time", "response_time", sample_time / 10),
    ):
        ends = {
            name: interval([getattr(one, attribute) for one in alone.draws], tail)
            for name, alone in witnesses.items()
            # A channel that may have no effect has no times to compare.
            if quantity == "gain" or all(one.gain for one in alone.draws)
        }
        if len(ends) < 2:
            continue
        lower, upper = min(ends, key=lambda n: ends[n][1]), max(ends, key=lambda n: ends[n][0])
        below, above = ends[lower][1], ends[upper][0]
        if above > below + slack + _APART * min(abs(above), abs(below)):
            values = [getattr(witnesses[name].estimate, attribute) for name in (lower, upper)]
            return {"quantity": quantity, "logs": [lower, upper], "values": values}
    return None
