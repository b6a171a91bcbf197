"""Nonlinear plants, and their closed loops by SciPy's integrator and a Python loop over `step`."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from scipy.integrate import solve_ivp

import controltune as ct

TANK_AREAS = np.array([28.0, 32, 28, 32])
OUTLETS, PUMP_GAINS, SPLITS = np.array([0.071, 0.057] * 2), [3.33, 3.35], np.array([0.7, 0.6])
LEVELS = np.array([12.4, 12.7])


@numba.njit
def tank_rates(level: Any, volts: Any, parameters: Any) -> Any:
    """Johansson's four tanks. The parameters are the outlets, the pump gains and the splits."""
    out = parameters[:4] * np.sqrt(2 * 981 * np.maximum(level, 0))
    pumped, split = parameters[4:6] * volts, parameters[6:]
    lower, upper = split * pumped + out[2:], ((1 - split) * pumped)[::-1]
    return (np.concatenate((lower, upper)) - out) / TANK_AREAS


@numba.njit
def tank_levels(level: Any, parameters: Any) -> Any:
    return level[:2]


def tank_rest() -> tuple[np.ndarray, np.ndarray]:
    """The four levels and the two voltages at which the nominal tanks hold `LEVELS`."""
    mixing = np.array([[SPLITS[0], 1 - SPLITS[1]], [1 - SPLITS[0], SPLITS[1]]])
    pumped = np.linalg.solve(mixing, OUTLETS[:2] * np.sqrt(2 * 981 * LEVELS))
    upper = (((1 - SPLITS) * pumped)[::-1] / OUTLETS[2:]) ** 2 / (2 * 981)
    return np.append(LEVELS, upper), pumped / PUMP_GAINS


def tank_problem() -> ct.TrackingProblem:
    """Raise the first level by 2 cm. Outlets and pump gains vary by 5%, and splits by 0.03."""
    levels, volts = tank_rest()
    nominal = np.concatenate([OUTLETS, PUMP_GAINS, SPLITS])
    spread = np.append(0.05 * nominal[:6], [0.03, 0.03])

    def tanks(change: Any) -> ct.NonlinearPlant:
        parameters = nominal + change * spread
        return ct.NonlinearPlant(tank_rates, tank_levels, x0=levels, parameters=parameters)

    return ct.TrackingProblem(
        tanks(0),
        uncertainty=lambda rng: tanks(rng.uniform(-1, 1, 8)),
        sample_time=3,
        duration=450,
        setpoint=LEVELS + np.array([2, 0]),
        u0=volts,
        u_min=0,
        u_max=10,
        noise=0.01,
    )


def by_scipy(rates: Callable[[Any], Any], x: Any, time: float, rtol: float = 1e-8) -> Any:
    solution = solve_ivp(lambda _, x: rates(x), (0, time), x, "LSODA", rtol=rtol, atol=rtol / 100)
    return solution.y[:, -1]


def by_runge_kutta(rates: Callable[[Any], Any], x: Any, time: float) -> Any:
    """Four fixed steps, as people write by hand. It is quick, and has no control of its error."""
    step = time / 4
    for _ in range(4):
        first = np.asarray(rates(x))
        second = np.asarray(rates(x + step / 2 * first))
        third = np.asarray(rates(x + step / 2 * second))
        x = x + step / 6 * (first + 2 * (second + third) + np.asarray(rates(x + step * third)))
    return x


def closed_loop(
    problem: ct.TrackingProblem,
    controller: Any,
    plant: ct.NonlinearPlant,
    setpoint: Any,
    rng: np.random.Generator,
    integrate: Callable[..., Any] = by_scipy,
) -> np.ndarray:
    """The true outputs, with a row for each sample."""
    x, parameters, outputs = plant.x0, np.array(plant.parameters, float), []
    for noise in problem.noise * rng.standard_normal((problem.steps, len(problem.noise))):
        outputs.append(plant.output(x, parameters))
        u = controller.step(outputs[-1] + noise, setpoint)
        x = integrate(lambda x, u=u: plant.derivative(x, u, parameters), x, problem.sample_time)
    return np.reshape([*outputs, plant.output(x, parameters)], (problem.steps + 1, -1))
