"""An exothermic reactor that is led to an unstable temperature (Seborg, Edgar and Mellichamp).

Units are minutes, mol/L and K. Only the temperature is measured, and the input is the coolant's.
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

from controltune.mpc.nonlinear import NonlinearPlant
from controltune.problems.tracking import TrackingProblem
from oocopula.toolkit.checks import Floats

START, TARGET = 340.0, 355.0
HEAT_OF_REACTION, HEAT_TRANSFER = 5e4 / 239, 5e4 / 23900


@numba.njit
def rate_constant(temperature: float, factor: float) -> float:
    return factor * 7.2e10 * math.exp(-8750 / temperature)


@numba.njit
def derivative(x: Floats, u: Floats, parameters: Floats) -> tuple[float, float]:
    """The parameters are factors on the reaction's rate and on the heat transfer."""
    concentration, temperature = x
    reacting = rate_constant(temperature, parameters[0]) * concentration
    cooling = parameters[1] * HEAT_TRANSFER * (temperature - u[0])
    return 1 - concentration - reacting, 350 - temperature + HEAT_OF_REACTION * reacting - cooling


@numba.njit
def output(x: Floats, parameters: Floats) -> float:
    return x[1]


def reactor(rate: float = 1.0, transfer: float = 1.0) -> NonlinearPlant:
    """The reactor with these factors, at the concentration that rests at the first temperature."""
    concentration = 1 / (1 + rate_constant(START, rate))
    return NonlinearPlant(
        derivative, output, x0=[concentration, START], parameters=(rate, transfer)
    )


def draw(rng: np.random.Generator) -> NonlinearPlant:
    """The rate and the heat transfer each vary by 10%."""
    return reactor(*rng.uniform(0.9, 1.1, 2))


def problem(**changes: Any) -> TrackingProblem:
    """Raise the temperature by 15 K with at most 20% overshoot. `changes` replace arguments."""
    reacting = 1 - reactor().x0[0]
    coolant = START - (350 - START + HEAT_OF_REACTION * reacting) / HEAT_TRANSFER
    arguments: dict[str, Any] = {
        "uncertainty": draw,
        "sample_time": 0.05,
        "duration": 8,
        "setpoint": TARGET,
        "u0": coolant,
        "u_min": coolant - 20,
        "u_max": coolant + 20,
        "noise": 0.1,
        "limits": {"overshoot": 0.2},
        "output_names": ["temperature"],
        "input_names": ["coolant"],
        "output_units": ["K"],
        "input_units": ["K"],
        "time_unit": "min",
    }
    return TrackingProblem(reactor(), **arguments | changes)
