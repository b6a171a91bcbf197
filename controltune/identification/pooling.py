"""Where several logs of one plant disagree, found by fitting each output to each log alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
# Intervals must be apart by this share of their ends, and times by a tenth of a sample too.
_APART = 0.02


class _Alone(NamedTuple):
    """One log's draws of the channels whose inputs move in it."""

    name: str
    channels: dict[int, list[Transfer]]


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

    The pooled fit would then be sure of a plant that no log shows. So a channel on which they
    disagree is drawn instead from each log's own fit, and from the pooled one, in equal shares.
    """
    logs = list(_each_alone(line, i, names, max_delay, rng))
    draws, findings = [list(row) for row in draws], []
    for j, pooled in enumerate(estimate):
        witnesses = {log.name: log.channels[j] for log in logs if j in log.channels}
        if len(witnesses) < 2:
            continue
        if details := _disagreement(witnesses, pooled, line.sample_time):
            signals = {"signal": line.output_names[i], "input": line.input_names[j]}
            findings += found("disagreement", **signals, **details)
            # Each draw takes all such channels from one log.
            for k, row in enumerate(draws):
                turn, log = divmod(k, len(logs) + 1)
                if log < len(logs) and j in logs[log].channels:
                    row[j] = logs[log].channels[j][turn % _DRAWS]
    return draws, findings


def _each_alone(
    line: Timeline, i: int, names: Sequence[str], max_delay: float | None, rng: np.random.Generator
) -> Iterator[_Alone]:
    every, ranges = np.ones(line.u.shape[1], bool), line.ranges
    for k, name in enumerate(names):
        moved = line.alone(k, i, every).ranges > _MOVED * ranges
        if not moved.any():
            continue
        try:
            timeline.check(alone := line.alone(k, i, moved))
        except ValueError:  # a log that cannot be fitted alone contradicts nothing
            continue
        by_input = map(list, zip(*OutputFit(alone, 0, max_delay).draws(_DRAWS, rng), strict=True))
        yield _Alone(name, dict(zip(np.flatnonzero(moved).tolist(), by_input, strict=True)))


def _disagreement(
    witnesses: dict[str, list[Transfer]], pooled: Transfer, sample_time: float
) -> dict[str, object] | None:
    """The first quantity, if there is one, whose intervals in two logs are apart."""
    for quantity, attribute, slack in (
        ("gain", "slope" if pooled.integrates else "gain", 0.0),
        ("dead time", "dead_time", sample_time / 10),
        ("response time", "response_time", sample_time / 10),
    ):
        values = {
            name: [getattr(one, attribute) for one in drawn]
            for name, drawn in witnesses.items()
            # A channel that may have no effect has no times to compare.
            if quantity == "gain" or all(one.gain for one in drawn)
        }
        if len(values) < 2:
            continue
        ends = {name: interval(drawn) for name, drawn in values.items()}
        lower, upper = min(ends, key=lambda n: ends[n][1]), max(ends, key=lambda n: ends[n][0])
        below, above = ends[lower][1], ends[upper][0]
        if above > below + slack + _APART * min(abs(above), abs(below)):
            middles = [sorted(values[name])[_DRAWS // 2] for name in (lower, upper)]
            return {"quantity": quantity, "logs": [lower, upper], "values": middles}
    return None
