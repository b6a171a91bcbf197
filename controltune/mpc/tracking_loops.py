"""Batches of closed loops of tracking MPCs, on linear plants with dead times or nonlinear ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from controltune.mpc._kernel import tracking_loops as kernel
from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.integration import Dynamics
from controltune.mpc._kernel.tracking import TrackingGains
from controltune.mpc.nonlinear_stack import (
    NO_DYNAMICS,
    NO_FUNCTION,
    NonlinearPlants,
    callable_plants,
)
from controltune.mpc.sampling import SampledPlants
from controltune.mpc.tracking_model import TrackingModel
from controltune.performance.responses import Response
from oocopula.toolkit.arrays import as_writable
from oocopula.toolkit.checks import Floats


class Scenarios(NamedTuple):
    """Plants, and the signals that each meets, with axes (plants, samples, signals).

    `load` adds to the outputs, `input_load` to the moved inputs, and `noise` to what is measured,
    where NaN is a lost reading. The others are in the plant's units. `override` is NaN while an
    input follows its command, and otherwise where it is held, which the controller is told.
    """

    plants: SampledPlants | NonlinearPlants
    setpoint: Floats
    load: Floats
    input_load: Floats
    noise: Floats
    measured_load: Floats | None = None
    override: Floats | None = None


def tracking_loops(
    model: TrackingModel, gains: TrackingGains, scenarios: Scenarios, output_scale: Floats
) -> Response:
    """Run every controller of a stack on every scenario, with the scenarios varying fastest.

    Each run starts at rest at the working point, and is recorded in the plant's units. One whose
    error grows to a million times `output_scale` has diverged. Nothing is checked, and the GIL is
    released.
    """
    plants, gains = scenarios.plants, TrackingGains._make(map(as_writable, gains))
    if isinstance(plants, SampledPlants):
        trials = _trials(model, plants, NO_DYNAMICS, scenarios, output_scale)
        return _run(model, gains, trials, NO_FUNCTION)
    empty = np.empty((0, plants.x0.shape[1], 0))
    taps = SampledPlants(empty, empty, empty, plants.source, plants.lag, plants.bias)
    with callable_plants(plants, model.outputs, model.sample_time) as (function, dynamics):
        return _run(model, gains, _trials(model, taps, dynamics, scenarios, output_scale), function)


def _run(
    model: TrackingModel, gains: TrackingGains, trials: kernel.Trials, function: Any
) -> Response:
    count, samples, outputs = trials.setpoint.shape
    runs = len(gains.Q) * count
    records = kernel.Records(
        x=np.empty((runs, samples, trials.A.shape[1])),
        u=np.empty((runs, samples - 1, model.inputs)),
        y=np.empty((runs, outputs, samples)),
        status=np.empty(runs, np.int64),
        measured=np.empty(outputs),
        applied=np.empty(trials.override.shape[2]),
        acting=np.empty((samples, len(model.measured))),
        taps=np.empty(trials.lag.shape[1]),
    )
    for horizon in np.unique(gains.horizon):
        controller = model.form.controller(gains, int(horizon))
        arguments = controller, gains, np.flatnonzero(gains.horizon == horizon), trials, records
        loop, run, step = kernel.run_loops(*arguments, function, 0, -1)
        while run >= 0:
            records.status[run] = ask_daqp(controller.workspace, controller.observer.move)
            loop, run, step = kernel.run_loops(*arguments, function, loop, step)

    t, y = model.sample_time * np.arange(samples, dtype=np.float64), records.y.transpose(0, 2, 1)
    reference = np.tile(trials.setpoint.transpose(0, 2, 1), (len(gains.Q), 1, 1))
    reference[:, ~model.tracked] = records.y[:, ~model.tracked]
    return Response(t, records.x, records.u, y, records.status, reference.transpose(0, 2, 1))


def _trials(
    model: TrackingModel,
    plants: SampledPlants,
    dynamics: Dynamics,
    scenarios: Scenarios,
    output_scale: Floats,
) -> kernel.Trials:
    _, setpoint, load, input_load, noise, measured_load, override = scenarios
    if model.loads:
        order = np.argsort(model.measured, kind="stable")
        source, bias = np.argsort(order)[plants.source], as_writable(plants.bias[:, order])
        plants = plants._replace(source=source, bias=bias)
    if not model.tracked.all():
        setpoint = np.where(model.tracked, setpoint, model.y0)
    if measured_load is None:
        measured_load = np.tile(model.load0, (*setpoint.shape[:2], 1))
    if override is None:
        override = np.empty((0, 0, 0))
    signals = setpoint, load, input_load, noise, measured_load, override, output_scale
    start = model.form.start, np.zeros(model.loads)
    return kernel.Trials._make([*plants, *map(as_writable, signals), *start, dynamics])
