"""The experiments that describe the engine to its controller (thesis section 6.3.1).

They use only what a test cell offers: inputs to apply, and noisy sensors to read.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from controltune import lpv
from controltune.engine.parameters import SAMPLE_TIME
from controltune.engine.rig import STATE_NAMES, Engine
from controltune.engine.vehicle import FUELS, SPEEDS
from controltune.scheduling.grid import Grid
from controltune.scheduling.plant import ScheduledPlant, SteadyStateMaps
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats

GRID = ((900.0, 1300.0, 1700.0), (30.0, 60.0, 90.0, 120.0))  # rpm, and mg a cycle
MAP_AXES = (np.linspace(*SPEEDS, 15), np.linspace(*FUELS, 26))
AVERAGING_TIME = 20.0
EXCITATION_TIME = 40.0
EXCITATION_BANDWIDTH = 1.0  # Hz
EXCITATION = 8.0  # per cent of a valve's travel

OUTPUTS = (0, 3)  # boost pressure and EGR rate
# Appendix B.5.1, less the throttle that this engine lacks: flow >= 0, and EGR rate from 0 to 1.
STATE_CONSTRAINTS = ([[0, 0, -1, 0], [0, 0, 0, 1], [0, 0, 0, -1]], [0, 1, 0])
U_MIN, U_MAX, TRIM = (0.0, 20.0), (90.0, 95.0), 15.0
SLEW = 5.0  # a sample; the 0.05 of (7.92)
X_SCALE = (10.0, 10.0, 0.02, 0.04)


def set_points(points: ArrayLike) -> Floats:
    """The EGR and VGT openings chosen for each (speed, fuel).

    EGR falls from 40% to 20% with fuel, and the VGT opens from 32% to 45% with speed. That keeps
    the exhaust above the intake pressure, so that EGR can flow, and both valves have authority.
    """
    speed, fuel = np.transpose(Grid(GRID).checked(points))
    return np.column_stack([np.interp(fuel, FUELS, (40, 20)), np.interp(speed, SPEEDS, (32, 45))])


def measure_maps(engine: Engine, *, seed: checks.Seed = None) -> SteadyStateMaps:
    """Apply the set points over the operating space, and average the steady readings."""
    rng, points = checks.generator(seed), Grid(MAP_AXES).points
    u, samples = set_points(points), round(AVERAGING_TIME / SAMPLE_TIME)
    held = np.hstack([points, u])
    x = [engine.run(np.tile(row, (samples, 1)), seed=rng).x.mean(axis=0) for row in held]
    return SteadyStateMaps(MAP_AXES, x, u)


def identify_at(
    engine: Engine, maps: SteadyStateMaps, point: ArrayLike, *, seed: checks.Seed = None
) -> lpv.IdentifiedModel:
    """The local model (6.20), by least squares on 40 s of multisines at (speed, fuel)."""
    rng, point = checks.generator(seed), vector("point", point, 2)
    x_steady, u_steady = maps(point)
    samples = round(EXCITATION_TIME / SAMPLE_TIME)
    band = (0.0, EXCITATION_BANDWIDTH * SAMPLE_TIME)
    excitation = lpv.multisine(samples, [EXCITATION] * 2, SLEW, band=band, seed=rng)
    u = np.vstack([np.zeros(2), excitation])
    run = engine.run(np.column_stack([np.tile(point, (len(u), 1)), u_steady + u]), seed=rng)
    return lpv.identify(run.x - x_steady, u, offset=True, measurement_noise=False)


def calibrate(
    engine: Engine, *, grid: Sequence[ArrayLike] = GRID, seed: checks.Seed = None
) -> ScheduledPlant:
    """Measure the maps and a local model at each grid point, and add the limits of B.5.1.

    These experiments are all in open loop.

    Parameters
    ----------
    engine : Engine
        The engine to experiment on.
    grid : (speeds, fuels)
        The regions' centres, in rpm and in mg a cycle.
    seed : int, optional
        For the sensors' noise and the excitation.

    Returns
    -------
    ScheduledPlant
    """
    rng = checks.generator(seed)
    maps = measure_maps(engine, seed=rng)
    models = [identify_at(engine, maps, point, seed=rng) for point in Grid(grid).points]
    return ScheduledPlant(
        grid,
        maps,
        [model.A for model in models],
        [model.B for model in models],
        np.eye(4)[list(OUTPUTS)],
        sample_time=SAMPLE_TIME,
        u_min=U_MIN,
        u_max=U_MAX,
        slew=SLEW,
        trim=TRIM,
        state_constraints=STATE_CONSTRAINTS,
        x_scale=X_SCALE,
        u_scale=TRIM,
        output_names=[STATE_NAMES[i] for i in OUTPUTS],
    )
