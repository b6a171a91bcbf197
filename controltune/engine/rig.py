"""The engine in its test cell: open-loop experiments, and drive cycles in closed loop."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.engine import dynamics
from controltune.engine.cycles import DriveCycle
from controltune.engine.dynamics import advance, read_sensors
from controltune.engine.parameters import SAMPLE_TIME, SENSOR_NOISE
from controltune.engine.vehicle import operating_points
from controltune.numerics.compilation import borrowed, entry
from controltune.performance.responses import Response
from controltune.scheduling.controller import GainScheduledMPC, close_loop
from controltune.scheduling.law import UNDECIDED, UNSOLVED, Law, control_step
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, matrix, vector
from oocopula.toolkit.checks import Floats

STATE_NAMES = ("p_im (kPa)", "p_em (kPa)", "compressor flow (kg/s)", "EGR rate")
_TRUE_SIGNALS = ("turbo_speed", "exhaust_temperature", "oxygen_ratio", "torque")


class Engine:
    """Wahlström and Eriksson's diesel engine, with its actuators and noisy sensors.

    It is sampled every 0.05 s. Every run starts from the steady state of its first inputs. Inputs
    are clipped to the ranges over which the model holds.

    Parameters
    ----------
    noise : float
        Multiplies the sensors' standard deviations.
    tolerance : float
        The integrator's relative error in a step.

    Examples
    --------
    >>> Engine(noise=0).run([[1500, 110, 80, 75]]).x[0, :2].round()
    array([150., 154.])
    """

    sample_time = SAMPLE_TIME

    def __init__(self, *, noise: float = 1.0, tolerance: float = 1e-3) -> None:
        self.noise = checks.real("noise", noise, 0, 1000)
        self.tolerance = checks.real("tolerance", tolerance, 1e-8, 1e-2)

    def start(self, speed: float, fuel: float, egr: float, vgt: float) -> Any:
        """The steady internal state, for `engine.dynamics.advance` in a loop of your own.

        Parameters
        ----------
        speed, fuel, egr, vgt : float
            The inputs held, in the units of `run`.

        Returns
        -------
        numpy record
        """
        state = np.zeros(1, dynamics.STATE)[0]
        state["tolerance"] = self.tolerance
        dynamics.settle(state, *vector("the inputs", [speed, fuel, egr, vgt], 4))
        return state

    def run(self, inputs: ArrayLike, *, seed: checks.Seed = None) -> Response:
        """Run the engine in open loop.

        Parameters
        ----------
        inputs : array
            Rows of (speed in rpm, fuel in mg a cycle, EGR and VGT openings in %).
        seed : int, optional
            For the sensors' noise.

        Returns
        -------
        Response
            Row k is read just before the inputs of row k are applied. `x` and `y` are what the
            sensors give: p_im and p_em in kPa, the compressor flow in kg/s, and the EGR rate. The
            details are free of noise: `turbo_speed` in rad/s, `exhaust_temperature` in K, the
            `oxygen_ratio` (lambda; below 1 the fuel cannot all burn), and `torque` in N m.
        """
        rows = matrix("inputs", inputs, columns=4)
        signals = np.empty((len(rows), 8))
        dynamics.run_open_loop(self.start(*rows[0]), rows, signals)
        x = signals[:, :4] + self._sensor_errors(len(rows), seed)
        t = SAMPLE_TIME * np.arange(len(rows), dtype=float)
        details = dict(zip(_TRUE_SIGNALS, signals[:, 4:].T, strict=True))
        return Response(t, x, rows, x, output_names=STATE_NAMES, details=details)

    def drive(
        self,
        controller: GainScheduledMPC,
        cycle: DriveCycle | ArrayLike,
        *,
        seed: checks.Seed = None,
    ) -> Response:
        """Test a controller in closed loop.

        Parameters
        ----------
        controller : GainScheduledMPC
            For a plant from `calibrate`.
        cycle : DriveCycle or array
            A drive cycle, or a row of (engine speed, fuel) for each sample.
        seed : int, optional
            For the sensors' noise.

        Returns
        -------
        Response
            The record of the test, with the `iae` of boost pressure and of EGR rate.
        """
        plant = controller.plant
        sizes = plant.states, plant.inputs, len(plant.grid.axes), plant.sample_time
        if sizes != (4, 2, 2, SAMPLE_TIME):
            raise ValueError(
                "the controller must be for the engine: 4 states, 2 inputs, scheduled on speed"
                f" and fuel, and sampled every {SAMPLE_TIME} s; see engine.calibrate"
            )
        points = (
            operating_points(cycle) if isinstance(cycle, DriveCycle) else plant.grid.checked(cycle)
        )
        state = self.start(*points[0], *plant.maps(points[:1])[1][0])
        errors = self._sensor_errors(len(points), seed)
        return close_loop(_drive, state, controller, points, errors)

    def _sensor_errors(self, samples: int, seed: checks.Seed) -> Floats:
        return checks.generator(seed).standard_normal((samples, 4)) * np.multiply(
            self.noise, SENSOR_NOISE
        )


@entry
def _drive(
    state: Any,
    law: Law,
    points: Floats,
    x: Floats,
    u: Floats,
    modes: Integers,
    first: int,
    decided: bool,
) -> int:
    """The loop that `close_loop` takes. `x` comes holding the sensors' errors."""
    law, points, x = borrowed(law), borrowed(points), borrowed(x)
    for sample in range(first, len(points)):
        if sample > first or not decided:
            for i, signal in enumerate(read_sensors(state)):
                x[sample, i] += signal
            modes[sample] = control_step(law, points[sample], x[sample], UNSOLVED)
            if modes[sample] == UNDECIDED:
                return sample
        u[sample, 0], u[sample, 1] = egr, vgt = law.memory.u[0], law.memory.u[1]
        following = points[min(sample + 1, len(points) - 1)]
        advance(state, following[0], following[1], egr, vgt)
    return len(points)
