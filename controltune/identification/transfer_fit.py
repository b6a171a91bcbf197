"""A `TransferModel` from a record of inputs and outputs, one output at a time."""

from __future__ import annotations

from typing import Any

import numpy as np

from controltune.identification import diagnostics, findings, pooling, records, starts, timeline
from controltune.identification.output_fit import OutputFit, Row
from controltune.identification.transfer import either_sign
from controltune.identification.transfer_model import PLANT_KEYS, TransferModel
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

DRAWS = 500
# An estimate is within its 95% interval if no more than this share of the draws lies to one side.
_ONE_SIDE = 0.97


def fit(
    record: records.Record,
    measured: tuple[bool, ...],
    hold_out: float,
    max_dead_time: float | None,
    seed: checks.Seed,
) -> TransferModel:
    """See `identify`."""
    line, rng = timeline.from_record(record, hold_out), checks.generator(seed)
    timeline.check(line)
    max_delay = None
    if max_dead_time is not None:
        limit = max(s.stop - s.start for s in line.stretches) * line.sample_time / 2
        max_delay = checks.real("max_dead_time", max_dead_time, 0, limit) / line.sample_time

    loads = np.array(measured)
    fits, estimates, draws, diagnoses, doubts = [], [], [], [], []
    for i in range(len(line.output_names)):
        fits.append(one := OutputFit(line, i, max_delay))
        drawn = one.draws(DRAWS, rng)
        diagnoses.append(diagnostics.diagnose(line, i, one, drawn))
        if len(record.log_names) > 1:
            names = record.log_names
            drawn, apart = pooling.reconcile(line, i, names, one.estimate, drawn, max_delay, rng)
            doubts += apart
        doubts += diagnoses[-1].findings
        estimates.append(_representative(one.estimate, drawn, loads))
        draws.append(drawn)

    model = _plant(estimates)
    y0, u0 = _working_point(line, fits, draws, loads)
    errors = {
        name: np.array([getattr(diagnosis, name) for diagnosis in diagnoses])
        for name in ("one_step", "no_change", "free_run", "constant")
    }
    tested = int(line.tested.sum())
    return TransferModel(
        numerator=model["numerator"],
        denominator=model["denominator"],
        dead_time=np.array(model["dead_time"]),
        forms=[[channel.form for channel in row] for row in estimates],
        noise=np.array([one.size * np.sqrt(one.solution.variance) for one in fits]),
        sample_time=line.sample_time,
        samples=len(line.u) - tested,
        output_names=line.output_names,
        input_names=line.input_names,
        measured=measured,
        y0=y0,
        u0=u0,
        findings=tuple(doubts),
        caution=findings.caution(doubts),
        refusal=findings.refusal(doubts),
        held_out=records.PredictionError(samples=tested, **errors) if tested else None,
        input_range=np.array([line.u.min(axis=0), line.u.max(axis=0)]),
        draws=[_plant(list(rows)) for rows in zip(*draws, strict=True)],
        logged=line.y,
        predicted=np.column_stack([diagnosis.predicted for diagnosis in diagnoses]),
        tested=line.tested,
    )


def _plant(rows: list[Row]) -> dict[str, Any]:
    return {key: [[getattr(one, key) for one in row] for row in rows] for key in PLANT_KEYS}


def _representative(estimate: Row, draws: list[Row], loads: records.Flags) -> Row:
    """The estimate or, if it lies outside the draws' intervals, the most central draw.

    That happens where the draws find a further lag which matters, or a better mode than the fit's.
    No controller can hold an output that integrates only its loads, so that is a last resort.
    """
    rows = [estimate, *draws]
    values = np.array([[(one.gain, one.slope, one.dead_time) for one in row] for row in rows])
    one_side = np.zeros(len(rows))
    for column in values.reshape(len(rows), -1).T:
        drawn = np.sort(column[1:])
        below, above = drawn.searchsorted(column), len(drawn) - drawn.searchsorted(column, "right")
        one_side = np.maximum(one_side, np.maximum(below, above) / len(drawn))
    integrates = np.isinf(values[..., 0])
    adrift = integrates[:, loads].any(axis=1) & ~integrates[:, ~loads].any(axis=1)
    one_side[adrift] = np.maximum(one_side[adrift], np.nextafter(_ONE_SIDE, 1))
    return estimate if one_side[0] <= _ONE_SIDE else rows[one_side.argmin()]


def _working_point(
    line: timeline.Timeline, fits: list[OutputFit], draws: list[list[Row]], measured: records.Flags
) -> tuple[Floats, Floats]:
    """The steady state of the outputs and the inputs, in the middle of the first stretch's inputs.

    If outputs clearly integrate, the inputs that can be moved are the nearest that hold them still.
    """
    u = line.u[line.stretches[0]]
    middle = (u.min(axis=0) + u.max(axis=0)) / 2
    u0 = np.where(starts.single_steps(u / line.ranges), middle, u.mean(axis=0))
    rows = [one.estimate for one in fits]
    inputs, levels, drifts = map(np.array, zip(*(one.balance() for one in fits), strict=True))
    slopes = np.array([[one.slope * one.integrates for one in row] for row in rows])
    drifts += np.sum(slopes * (u0 - inputs), axis=1)
    reach = line.ranges * ~measured
    clear = [
        any(
            one.integrates and not either_sign([d[j].slope for d in drawn])
            for j, one in enumerate(row)
        )
        for row, drawn in zip(rows, draws, strict=True)
    ]
    u0 -= reach * np.linalg.lstsq((slopes * reach)[clear], drifts[clear])[0].clip(-1, 1)
    gains = np.array([[one.numerator[-1] for one in row] for row in rows])
    settles = ~slopes.any(axis=1)
    return levels + settles * np.sum(gains * (u0 - inputs), axis=1), u0
