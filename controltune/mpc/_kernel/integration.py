"""One sample of a user's nonlinear plant, whose functions are reached through one pointer.

`function(which, trial, x, u, parameters, out)` writes that trial's `DERIVATIVE` or `OUTPUT`, or NaN
if it has none. So the loops are compiled once, for every plant, compiled or not.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from controltune.mpc._kernel.matrices import dot, invert
from controltune.numerics.compilation import borrowed, entry, merged
from controltune.numerics.rosenbrock import GAMMA, VECTORS, even_step, growth, rosenbrock_step
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

DERIVATIVE, OUTPUT = range(2)
# A step's error in each state is within this share of how far the state is from its start.
TOLERANCE = 1e-5
# That distance counts as at least these shares of the start, and of the sample's own change.
_OF_START, _OF_CHANGE = 1e-2, 1e-1
_MOST_STEPS = 20_000  # in a sample; a plant that needs more has blown up
_JACOBIAN_STEPS = 4  # for which one is kept, unless a step fails
_SHORTEST = 1e-9  # a step of this share of a sample is taken whatever its error, as across a jump


class Dynamics(NamedTuple):
    """A stack of nonlinear plants, which is empty if the plants are linear."""

    x0: Floats
    parameters: Floats
    u0: Floats  # the inputs' working point
    sample_time: float
    is_discrete: bool  # then the derivative is the next state


class _System(NamedTuple):
    function: Any
    trial: int
    u: Floats
    parameters: Floats
    inverse: Floats  # of I - GAMMA step J
    vectors: Floats  # memory for those of one step, which would take longer to allocate than to use
    taken: Integers  # how many of them are in use


@merged
def write_outputs(function: Any, plants: Dynamics, trial: int, x: Floats, y: Floats) -> None:
    function(OUTPUT, trial, x.ctypes, x.ctypes, plants.parameters[trial].ctypes, y.ctypes)


@merged
def _vector(system: _System) -> Floats:
    system.taken[0] += 1
    return system.vectors[system.taken[0] - 1]


@merged
def _rates(system: _System, x: Floats, _: float) -> Floats:
    rates, u, parameters = _vector(system), system.u, system.parameters
    system.function(DERIVATIVE, system.trial, x.ctypes, u.ctypes, parameters.ctypes, rates.ctypes)
    return rates


@merged
def _plus(system: _System, x: Floats, factor: float, y: Floats) -> Floats:
    total = _vector(system)
    for i in range(len(x)):
        total[i] = x[i] + factor * y[i]
    return total


@merged
def _solve(system: _System, _: float, right: Floats) -> Floats:
    solution = _vector(system)
    for i in range(len(right)):
        solution[i] = dot(system.inverse[i], right, len(right))
    return solution


_attempt = rosenbrock_step(_plus, _solve, _rates, _rates)


@entry
def integrate(
    function: Any, plants: Dynamics, trial: int, x: Floats, deviations: Floats, following: Floats
) -> None:
    """Write the state a sample after `x`, or NaN, with the inputs held at these `deviations`."""
    n = len(x)
    memory, counts = np.empty((3 * n + 2 + VECTORS, n)), np.zeros(n + 1, np.int64)
    for i in range(n):
        following[i] = x[i]
    if not _integrate(function, plants, trial, plants.u0 + deviations, following, memory, counts):
        for i in range(n):
            following[i] = np.nan


@entry
def _integrate(
    function: Any,
    plants: Dynamics,
    trial: int,
    u: Floats,
    x: Floats,
    memory: Floats,
    counts: Integers,
) -> bool:
    """Advance `x` in place. Returns whether it got to the end of the sample."""
    n, x0, x, memory, counts = (
        len(x),
        plants.x0[trial],
        borrowed(x),
        borrowed(memory),
        borrowed(counts),
    )
    jacobian, inverse, multiples = memory[:n], memory[n : 2 * n], memory[2 * n : 3 * n]
    rates, least, vectors = memory[3 * n], memory[3 * n + 1], memory[3 * n + 2 :]
    parameters = borrowed(plants.parameters)[trial]
    system = _System(function, trial, borrowed(u), parameters, inverse, vectors, counts[n:])
    _copy(x if plants.is_discrete else rates, _rates(system, x, 0.0))
    if plants.is_discrete:
        return True

    left = wanted = plants.sample_time
    shortest, age = _SHORTEST * plants.sample_time, _JACOBIAN_STEPS
    for count in range(_MOST_STEPS):
        if age >= _JACOBIAN_STEPS:
            _differentiate(system, x, rates, jacobian)
            age = 0
        step = even_step(left, wanted)
        for i in range(n):
            for j in range(n):
                inverse[i, j] = (i == j) - GAMMA * step * jacobian[i, j]
        invert(inverse, n, multiples, counts)
        system.taken[0] = 0
        moved, moved_rates, errors = _attempt(system, x, rates, step)

        error = 0.0
        for i in range(n):
            if count == 0:
                change, most = abs(moved[i] - x[i]), 10 * step * _norm(rates)
                least[i] = _OF_START * abs(x0[i]) + _OF_CHANGE * (change if change < most else most)
            size = max(abs(x[i] - x0[i]), abs(moved[i] - x0[i])) + least[i] + 1e-300
            share = abs(errors[i]) * step / (6 * TOLERANCE * size)
            error = share if share > error or np.isnan(share) else error
        if error <= 1 or (step <= shortest and np.isfinite(error)):
            _copy(x, moved)
            _copy(rates, moved_rates)
            if step == left:
                return True
            left, age = left - step, age + 1
        elif step <= shortest:
            break
        elif age:
            age = _JACOBIAN_STEPS
        wanted = max(step * growth(error), shortest)
    return False


@merged
def _copy(out: Floats, source: Floats) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@merged
def _norm(x: Floats) -> float:
    return np.sqrt(dot(x, x, len(x)))


@merged
def _differentiate(system: _System, x: Floats, rates: Floats, jacobian: Floats) -> None:
    """By forward differences. Any approximation will do, so one that fails counts as 0."""
    for j in range(len(x)):
        kept, change = x[j], 1e-7 * abs(x[j]) + 1e-10
        x[j] = kept + change
        system.taken[0] = 0
        nudged = _rates(system, x, 0.0)
        x[j] = kept
        for i in range(len(x)):
            slope = (nudged[i] - rates[i]) / change
            jacobian[i, j] = slope if np.isfinite(slope) else 0.0


@entry
def integrate_each(
    function: Any, plants: Dynamics, x: Floats, deviations: Floats, following: Floats, y: Floats
) -> None:
    """`integrate` and `write_outputs`, with a row for each plant."""
    for trial in range(len(x)):
        integrate(function, plants, trial, x[trial], deviations[trial], following[trial])
        write_outputs(function, plants, trial, following[trial], y[trial])
