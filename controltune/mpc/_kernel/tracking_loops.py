"""Closed loops of the tracking MPC with linear plants that have dead times, or nonlinear ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from controltune.mpc._kernel.integration import Dynamics, integrate, write_outputs
from controltune.mpc._kernel.matrices import dot, flushed
from controltune.mpc._kernel.tracking import (
    ORIGIN,
    Controller,
    TrackingGains,
    commit,
    restart,
    solve,
    step_by_law,
    take_gains,
)
from controltune.numerics.compilation import borrowed, entry, merged
from controltune.performance.status import DIVERGED, DOUBTFUL, NO_CONTROLLER, SOLVED
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# An error this many times an output's usual size is a runaway, if a step is doubtful and always.
_DOUBTFUL_RUNAWAY, _RUNAWAY = 100.0, 1e6


class Trials(NamedTuple):
    """A stack of `SampledPlants`, whose measured loads come last, and the signals each meets.

    Nonlinear plants have `dynamics` in place of A, B and C.
    """

    A: Floats
    B: Floats
    C: Floats
    source: Integers
    lag: Integers
    bias: Floats
    setpoint: Floats
    load: Floats
    input_load: Floats
    noise: Floats
    measured_load: Floats
    override: Floats  # with no columns if no input is ever overridden
    output_scale: Floats
    state: Floats  # the controller's, at the start
    loads: Floats
    dynamics: Dynamics


class Records(NamedTuple):
    """Each run's signals, and then scratch. Run r is controller r // trials on trial r % trials."""

    x: Floats
    u: Floats
    y: Floats  # (runs, outputs, samples)
    status: Integers
    measured: Floats
    applied: Floats  # as long as a row of `override`
    acting: Floats  # all that has entered the plant at each sample, as deviations
    taps: Floats


@entry
def run_loops(
    controller: Controller,
    gains: TrackingGains,
    chosen: Integers,
    trials: Trials,
    records: Records,
    function: Any,
    first: int,
    given: int,
) -> tuple[int, int, int]:
    """Run the `chosen` controllers' loops from the `first` on, as far as a doubtful step.

    Returns its (loop, run, step). To go on, write that step's status and move, and pass the same
    loop and step. At the end, the run returned is -1. `function` points to nonlinear plants'.
    """
    count, prepared = len(trials.lag), given >= 0
    observer, workspace = borrowed(controller.observer), borrowed(controller.workspace)
    target, trials, records = borrowed(controller.target), borrowed(trials), borrowed(records)
    for loop in range(first, len(chosen) * count):
        which, trial = chosen[loop // count], loop % count
        run = which * count + trial
        if loop > first or given < 0:
            given = -1
            if trial == 0:
                prepared = take_gains(controller, gains, which)
            restart(observer, workspace, target, trials.state, trials.loads)
            _begin(trials.dynamics.x0, trial, records, run)
            records.status[run] = SOLVED if prepared else NO_CONTROLLER

        setpoint, loads = trials.setpoint[trial], trials.measured_load[trial]
        y, applied, u = records.measured, records.applied, records.u[run]
        origin = observer.readings[ORIGIN]
        k, status = max(given, 0), records.status[run]
        while True:
            error = _measure(trials, trial, records, run, origin, k, function)
            if status == SOLVED and k < len(u) and not error < _RUNAWAY:
                status = DIVERGED
            if status != SOLVED or k == len(u):
                break
            if k == given or not step_by_law(
                observer, workspace, y, setpoint[k:], loads[k], applied, u[k]
            ):
                if k > given:
                    status = solve(observer, workspace, target)
                if status != SOLVED:
                    break
                commit(observer, u[k])
            _advance(trials, trial, records, run, origin, k, function)
            k += 1

        is_runaway = status == DOUBTFUL and error >= _DOUBTFUL_RUNAWAY
        records.status[run] = DIVERGED if is_runaway else status
        if records.status[run] == DOUBTFUL:
            return loop, run, k
        _blank(records, run, k)
    return 0, -1, 0


@entry
def _begin(x0: Floats, trial: int, records: Records, run: int) -> None:
    for i in range(records.x.shape[2]):
        records.x[run, 0, i] = x0[trial, i] if len(x0) else 0.0
    for j in range(len(records.applied)):
        records.applied[j] = np.nan


@merged
def _measure(
    trials: Trials, trial: int, records: Records, run: int, origin: Floats, k: int, function: Any
) -> float:
    """Record the outputs at sample `k`, and what the sensors read. Returns their error's size."""
    x, error, is_linear = records.x[run, k], 0.0, not len(trials.dynamics.x0)
    if not is_linear:
        write_outputs(function, trials.dynamics, trial, x, records.measured)
    for i in range(len(records.measured)):
        if is_linear:
            y = origin[i] + (dot(trials.C[trial, i], x, len(x)) + trials.load[trial, k, i])
        else:
            y = records.measured[i] + trials.load[trial, k, i]
        records.y[run, i, k], records.measured[i] = y, y + trials.noise[trial, k, i]
        error += abs(y - trials.setpoint[trial, k, i]) / trials.output_scale[i]
    return error


@merged
def _advance(
    trials: Trials, trial: int, records: Records, run: int, origin: Floats, k: int, function: Any
) -> None:
    """Take the plant from sample `k` to the next."""
    u, loads, bias = records.u[run, k], trials.measured_load[trial, k], trials.bias[trial]
    acting, taps, outputs = records.acting, records.taps, len(records.measured)
    for j in range(len(records.applied)):
        forced = trials.override[trial, k, j]
        u[j] = records.applied[j] = u[j] if np.isnan(forced) else forced
    for j in range(len(u)):
        deviation = u[j] - origin[outputs + len(loads) + j]
        acting[k, j] = deviation + trials.input_load[trial, k, j] + bias[j]
    for j in range(len(loads)):
        acting[k, len(u) + j] = loads[j] - origin[outputs + j] + bias[len(u) + j]
    for tap in range(len(taps)):
        then = k - trials.lag[trial, tap]
        taps[tap] = acting[then, trials.source[trial, tap]] if then >= 0 else 0.0
    x, following = records.x[run, k], records.x[run, k + 1]
    if len(trials.dynamics.x0):
        integrate(function, trials.dynamics, trial, x, taps, following)
    else:
        A, B = trials.A[trial], trials.B[trial]
        for i in range(len(x)):
            following[i] = flushed(dot(A[i], x, len(x)) + dot(B[i], taps, len(taps)))


@entry
def _blank(records: Records, run: int, stop: int) -> None:
    """Mark the steps that were not taken."""
    for k in range(stop, records.u.shape[1]):
        for i in range(records.x.shape[2]):
            records.x[run, k + 1, i] = np.nan
        for i in range(records.u.shape[2]):
            records.u[run, k, i] = np.nan
        for i in range(records.y.shape[1]):
            records.y[run, i, k + 1] = np.nan
