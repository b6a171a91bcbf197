"""Closed loops of a tracking MPC on its own model: compiled, and stepped from Python."""

import numpy as np

from controltune.mpc.plant import Plant
from controltune.mpc.sampling import sample, state_space
from controltune.mpc.tracking_loops import Scenarios, tracking_loops
from controltune.mpc.tracking_model import TrackingModel, checked_design

DESIGN = {
    "Q": 1,
    "R": 1,
    "horizon": 20,
    "damping": 0,
    "noise": 1,
    "output_drift": 1,
    "input_drift": 0.1,
    "soft": 1e4,
    "back_off": 0,
}
WIDE = Plant.from_lags([[1, 0.6, 2, -0.5], [0.5, 1, 0.4, 1], [1, 0.2, 0.3, 0.3]], 6, 1.5)
EVERY_FEATURE = {
    "measured": [False, True, False, False],
    "tracked": [True, True, False],
    "preview": 3,
    "y0": [20, 30, 40],
    "u0": [1, 2, 3, 4],
    "u_target": [np.nan, np.nan, 4.1],
    "u_max": [1.4, 3.3, 4.5],
    "slew": 0.2,
    "y_max": [np.inf, np.inf, 40.3],
}


def run(plant, steps, setpoint, *, load=0, input_load=0, errors=0, feed=None, held=None, **options):
    """One compiled loop of `TrackingMPC(plant, sample_time=1, **options)`."""
    model = TrackingModel(plant, 1, **{k: v for k, v in options.items() if k not in DESIGN})
    p, m = model.outputs, model.inputs
    given = zip(
        (setpoint, load, input_load, errors, feed, held), (p, p, m, p, model.loads, m), strict=True
    )
    signals = [None if s is None else np.broadcast_to(s, (1, steps + 1, size)) for s, size in given]
    gains = model.gains(checked_design(model, DESIGN | options))
    response = tracking_loops(
        model, gains, Scenarios(sample([plant], 1), *signals), np.full(p, 1e3)
    )
    assert response[0].status == "solved"
    return response[0]


def follow(plant, steps, inputs, sample_time=1):
    """The outputs and inputs, as deviations, where `inputs(k, y)` gives all the plant's inputs."""
    A, B, C = state_space(plant, sample_time)
    x, ys, us = np.zeros(len(A)), [], []
    for k in range(steps):
        ys.append(C @ x)
        us.append(inputs(k, ys[-1]))
        x = A @ x + B @ us[-1]
    return np.array(ys), np.array(us)
