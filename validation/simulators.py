"""Stochastic simulators of several kinds, on which `optimise` is compared with its peers.

The optimiser's settings were chosen on other problems; docs/benchmarks.md gives the one exception.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import njit
from scipy import stats

from oocopula.toolkit.checks import Floats

Parameters = Mapping[str, Any]


@dataclass(frozen=True)
class Problem:
    """The arguments of `optimise`. The objective is always named "cost"."""

    simulate: Callable[[Parameters, np.random.Generator], Any]
    space: Mapping[str, Any]
    limits: Mapping[str, float] = field(default_factory=dict)


def wood_berry(parameters: Parameters, rng: np.random.Generator) -> float:
    """The IAE of two PI loops and a static decoupler, on the column of Wood and Berry (1973)."""
    gains = np.array([[12.8, -18.9], [6.6, -19.4]]) * rng.uniform(0.85, 1.15, (2, 2))
    lags = np.array([[16.7, 21.0], [10.9, 14.4]]) * rng.uniform(0.85, 1.15, (2, 2))
    delays = np.array([[1, 3], [7, 3]]) + rng.integers(2, size=(2, 2))
    settings = np.array([parameters[name] for name in ("k1", "k2", "ti1", "ti2", "d1", "d2")])
    return _column(settings, gains, np.exp(-1 / lags), delays, rng.normal(0, 0.01, (200, 2)))


@njit
def _column(settings: Floats, gains: Floats, poles: Floats, delays: Any, noise: Floats) -> float:
    channels, inputs, iae = np.zeros((2, 2)), np.zeros((len(noise) + 8, 2)), 0.0
    sums, demands = np.zeros(2), np.zeros(2)
    for minute in range(len(noise)):
        for loop in range(2):
            error = 1.0 - loop - channels[loop].sum() - (0.3 if minute >= 100 else 0.0)
            iae += abs(error)
            sums[loop] += error + noise[minute, loop]
            action = error + noise[minute, loop] + sums[loop] / settings[2 + loop]
            demands[loop] = (1 - 2 * loop) * settings[loop] * action
        for loop in range(2):
            wanted = demands[loop] + settings[4 + loop] * demands[1 - loop]
            inputs[minute + 8, loop] = min(max(wanted, -0.5), 0.5)
        for i, j in np.ndindex(2, 2):
            pushed = gains[i, j] * inputs[minute + 8 - delays[i, j], j]
            channels[i, j] += (1 - poles[i, j]) * (pushed - channels[i, j])
    return iae


def inventory(parameters: Parameters, rng: np.random.Generator) -> float:
    """The weekly cost over a year of an (s, S) policy, with random demand and lead times."""
    demands, leads = rng.poisson(rng.uniform(15, 25), 52), 1 + rng.poisson(1.5, 52)
    return _stock(parameters["reorder"], parameters["batch"], demands, leads)


@njit
def _stock(reorder: int, batch: int, demands: Any, leads: Any) -> float:
    arriving, stock, cost = np.zeros(len(demands) + leads.max()), 80.0, 0.0
    for week in range(len(demands)):
        stock += arriving[week] - demands[week]
        cost += max(stock, 0.0) + 9 * max(-stock, 0.0)
        position = stock + arriving[week + 1 :].sum()
        if position < reorder:
            arriving[week + leads[week]] += reorder + batch - position
            cost += 120
    return cost / len(demands)


def tandem_queue(parameters: Parameters, rng: np.random.Generator) -> float:
    """The cost of four servers' speeds, plus the mean time that 200 jobs take to pass them all."""
    rates = np.array([parameters[f"rate {k}"] for k in range(4)])
    arrivals = leaving = np.cumsum(rng.exponential(1.0, 200))
    for service in rng.exponential(1.0, (4, 200)) / rates[:, None]:
        work = np.cumsum(service)
        leaving = work + np.maximum.accumulate(leaving - work + service)
    return float(rates @ [1, 3, 0.5, 2] + 2 * np.mean(leaving - arrivals))


# Each activity's start and end, in an order in which the earlier ones come first.
_ACTIVITIES = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 5), (2, 5), (3, 4), (3, 6), (4, 5), (4, 7)]
_ACTIVITIES += [(5, 8), (6, 7), (7, 8)]


def project(parameters: Parameters, rng: np.random.Generator) -> float:
    """The length of a project of 13 random activities, plus the price of hurrying each."""
    means = np.array([parameters[f"mean {k}"] for k in range(len(_ACTIVITIES))])
    reached = [0.0] * 9
    for (start, end), time in zip(_ACTIVITIES, rng.exponential(means).tolist(), strict=True):
        reached[end] = max(reached[end], reached[start] + time)
    return reached[-1] + float(np.sum(1 / means))


def training(parameters: Parameters, rng: np.random.Generator) -> float:
    """The log of the loss after stochastic gradient descent on 600 examples. It may diverge."""
    steps = 600 // parameters["batch"]
    elapsed = np.arange(steps) / steps
    schedules = {"cosine": (1 + np.cos(np.pi * elapsed)) / 2, "inverse": 1 / (1 + 10 * elapsed)}
    rates = parameters["rate"] * schedules.get(parameters["schedule"], np.ones(steps))
    noise = rng.normal(0, 0.3 / np.sqrt(parameters["batch"]), (steps, 5))
    curvatures = np.geomspace(0.01, 3, 5) * rng.lognormal(0, 0.2)
    return _descend(rng.normal(0, 3, 5), curvatures, rates, parameters["momentum"], noise)


@njit
def _descend(x: Floats, curvatures: Floats, rates: Floats, momentum: float, noise: Floats) -> float:
    for k in range(len(x)):
        velocity = 0.0
        for step in range(len(rates)):
            gradient = curvatures[k] * x[k] + np.sqrt(curvatures[k]) * noise[step, k]
            velocity = momentum * velocity + gradient
            x[k] -= rates[step] * velocity
    loss = np.sum(curvatures * x**2)
    return 10 + np.log(loss) if loss < 1e6 else np.nan


def beam(parameters: Parameters, rng: np.random.Generator) -> dict[str, float]:
    """A cantilever's cross-section, with its stress and its sag as shares of those allowed."""
    width, depth = parameters["width"], parameters["depth"]
    across, down, strength, stiffness = rng.normal([500, 1000, 4e4, 2.9e7], [100, 100, 2e3, 1.45e6])
    stress = 600 * (down / depth + across / width) / (width * depth)
    sag = 4e6 / (stiffness * width * depth) * np.hypot(down / depth**2, across / width**2)
    return {"cost": width * depth, "stress": stress / strength, "sag": sag / 2.25}


_GAIN, _RESET = stats.loguniform(0.01, 2), stats.loguniform(1, 100)
PROBLEMS = {
    "Wood-Berry column": Problem(
        wood_berry,
        {"k1": _GAIN, "k2": _GAIN, "ti1": _RESET, "ti2": _RESET, "d1": (-1, 2), "d2": (-1, 2)},
    ),
    "inventory": Problem(inventory, {"reorder": range(301), "batch": range(1, 301)}),
    "tandem queue": Problem(tandem_queue, {f"rate {k}": (0.5, 6) for k in range(4)}),
    "project network": Problem(project, {f"mean {k}": (0.1, 5) for k in range(13)}),
    "gradient descent": Problem(
        training,
        {
            "rate": stats.loguniform(1e-3, 10),
            "momentum": (0, 0.99),
            "batch": range(1, 65),
            "schedule": ["constant", "cosine", "inverse"],
        },
    ),
    "beam with limits": Problem(beam, {"width": (1, 5), "depth": (1, 5)}, {"stress": 1, "sag": 1}),
}
