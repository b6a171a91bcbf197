"""Stacks of nonlinear plants, and the pointer through which compiled loops call their functions."""

from __future__ import annotations

import ctypes
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted

from controltune.mpc._kernel.integration import DERIVATIVE, Dynamics, integrate_each
from controltune.mpc.nonlinear import NonlinearPlant, as_nonlinear
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

_NUMBERS = ctypes.POINTER(ctypes.c_double)
_Pointer = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, *[_NUMBERS] * 4)
# What a loop of linear plants is given in their place.
NO_FUNCTION = _Pointer(lambda *_: None)
NO_DYNAMICS = Dynamics(np.empty((0, 0)), np.empty((0, 0)), np.empty(0), 0.0, False)


class NonlinearPlants(NamedTuple):
    """A stack of plants. Each input is a tap, as in `SampledPlants`.

    `probes` holds what each plant's functions give near its start, which is how a study knows it.
    """

    plants: np.ndarray
    x0: Floats
    probes: Floats
    u0: Floats
    source: Integers
    lag: Integers
    bias: Floats

    @property
    def live_taps(self) -> bool:
        return True

    @property
    def are_compiled(self) -> bool:
        """Whether one compiled function serves them all."""
        return all(_compiles_like(plant, self.plants[0]) for plant in self.plants)


def stack_nonlinear(
    named: Mapping[str, Any], y0: Floats, u0: Floats, sample_time: float
) -> NonlinearPlants:
    """Users' plants, by what an error should call them. `u0` is for all of their inputs."""
    plants = [as_nonlinear(name, plant, y0, u0, sample_time) for name, plant in named.items()]
    probes = []
    for name, plant in zip(named, plants, strict=True):
        if (len(plant.x0), plant.is_discrete) != (len(plants[0].x0), plants[0].is_discrete):
            raise ValueError(f"{name} must have as many states as the others, and their time base")
        x = 1.01 * plant.x0 + 1e-3
        if len(y := plant.outputs(x)) != len(y0):
            raise ValueError(f"{name} has {len(y)} output(s), but the model has {len(y0)}")
        probes.append(np.concatenate([plant.rates(x, 1.01 * u0 + 1e-3), y]))
    inputs = np.tile(u0, (len(plants), 1))
    source = np.tile(np.arange(len(u0)), (len(plants), 1))
    x0 = np.array([plant.x0 for plant in plants])
    return NonlinearPlants(
        np.array(plants, object), x0, np.array(probes), inputs, source, 0 * source, 0 * inputs
    )


@contextmanager
def callable_plants(
    stack: NonlinearPlants, outputs: int, sample_time: float
) -> Iterator[tuple[Any, Dynamics]]:
    """What a kernel needs to run these plants. A function's error is raised on leaving."""
    first, errors = stack.plants[0], list[BaseException]()
    sizes = stack.x0.shape[1], stack.u0.shape[1], outputs
    if stack.are_compiled:
        parameters = np.array([plant.parameters for plant in stack.plants], float)
        function = _compiled(first.derivative, first.output, *sizes, parameters.shape[1]).ctypes
    else:
        parameters, function = np.empty((len(stack.x0), 0)), _calling(stack, errors, *sizes)
    with np.errstate(all="ignore"):  # a trial step may leave the functions' domain
        yield function, Dynamics(stack.x0, parameters, stack.u0[0], sample_time, first.is_discrete)
    if errors:
        raise errors[0]


def _compiles_like(plant: NonlinearPlant, first: NonlinearPlant) -> bool:
    given = plant.parameters
    return (
        (plant.derivative, plant.output) == (first.derivative, first.output)
        and is_jitted(plant.derivative)
        and is_jitted(plant.output)
        and type(given) in (tuple, np.ndarray)
        and np.ndim(given) > 0
        and all(isinstance(value, float | int) for value in given)
        and len(given) == len(first.parameters)
    )


@lru_cache(maxsize=32)
def _compiled(derivative: Any, output: Any, n: int, m: int, p: int, count: int) -> Any:
    numbers = numba.types.CPointer(numba.float64)

    @numba.cfunc(numba.void(numba.int64, numba.int64, numbers, numbers, numbers, numbers))
    def function(which: int, trial: int, x: Any, u: Any, parameters: Any, out: Any) -> None:
        state, given = numba.carray(x, n), numba.carray(parameters, count)
        result = numba.carray(out, n if which == DERIVATIVE else p)
        try:
            if which == DERIVATIVE:
                result[:] = derivative(state, numba.carray(u, m), given)
            else:
                result[:] = output(state, given)
        except Exception:
            result[:] = np.nan

    return function


def _calling(stack: NonlinearPlants, errors: list[BaseException], n: int, m: int, p: int) -> Any:
    """Python's functions. Nothing can be raised through a kernel, so errors wait in the list."""

    def function(which: int, trial: int, x: Any, u: Any, _: Any, out: Any) -> None:
        result: Any = [np.nan] * (n if which == DERIVATIVE else p)
        try:
            plant, state = stack.plants[trial], np.array(x[:n])
            if not errors:
                result[:] = (
                    plant.rates(state, np.array(u[:m]))
                    if which == DERIVATIVE
                    else plant.outputs(state)[:p]
                ).tolist()
        except (ArithmeticError, ValueError):
            pass
        except BaseException as error:
            errors.append(error)
        for i, value in enumerate(result):
            out[i] = value

    return _Pointer(function)


def nonlinear_motion(
    stack: NonlinearPlants, y0: Floats, sample_time: float
) -> Generator[tuple[Floats, Floats], Floats, None]:
    """Yield the plants' states and outputs, and be sent their inputs. Both are deviations."""
    x, rows = stack.x0, np.arange(len(stack.x0))[:, None]
    past = np.zeros((len(x), stack.lag.max() + 1, stack.u0.shape[1]))
    y = np.array([plant.outputs(plant.x0) for plant in stack.plants])
    while True:
        past = np.roll(past, 1, axis=1)
        past[:, 0] = yield x, y - y0
        taps, following = past[rows, stack.lag, stack.source], np.empty_like(x)
        with callable_plants(stack, len(y0), sample_time) as (function, dynamics):
            integrate_each(function, dynamics, x, taps, following, y)
        x = following
