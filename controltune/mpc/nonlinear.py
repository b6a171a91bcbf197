"""Nonlinear plants as users give them, and their linearisations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.plant import Plant
from controltune.mpc.systems import time_domain
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

MAX_STATES = 200


class NonlinearPlant:
    """The plant dx/dt = derivative(x, u, parameters), whose outputs are y = output(x, parameters).

    It may be the `plant` of a `TrackingProblem`, or be drawn by its `uncertainty`. States, inputs
    and outputs are in the plant's own units, not deviations. A run fails where a function gives
    NaN or raises an `ArithmeticError` or a `ValueError`, and where the state blows up.

    Parameters
    ----------
    derivative, output : callable
        Of arrays x and u. If both are compiled with `numba.njit`, and `parameters` is a plain
        tuple or array of numbers, runs never leave compiled code. They then get it as an array.
    x0 : float or array
        The state at the start of a run, when the inputs have been at the problem's `u0`.
    parameters : object
        Passed to both functions.

    Examples
    --------
    >>> def draining(level, flow, parameters):
    ...     return flow - parameters[0] * level**0.5
    >>> tank = NonlinearPlant(draining, lambda level, _: level, x0=4, parameters=(0.5,))
    >>> tank
    <NonlinearPlant: 1 state(s), derivative draining>
    """

    # Of a python-control system in discrete time, whose `derivative` gives the next state.
    _sample_time: float | None = None

    def __init__(
        self,
        derivative: Callable[..., Any],
        output: Callable[..., Any],
        *,
        x0: ArrayLike,
        parameters: Any = (),
    ) -> None:
        if not callable(derivative) or not callable(output):
            raise TypeError("derivative and output must be functions")
        self.derivative, self.output, self.parameters = derivative, output, parameters
        self.x0 = checks.array("x0", x0).flatten()
        checks.whole("the length of x0", len(self.x0), 1, MAX_STATES)

    def __repr__(self) -> str:
        name = getattr(self.derivative, "__name__", "")
        return f"<NonlinearPlant: {len(self.x0)} state(s), derivative {name}>"

    def rates(self, x: Floats, u: Floats) -> Floats:
        """What `derivative` gives, checked.

        :meta private:
        """
        given = self.derivative(x.copy(), u.copy(), self.parameters)
        if (rates := checks.floats("derivative's result", given)).size != len(x):
            raise TypeError(f"derivative must return {len(x)} value(s), as x0 has, not {given}")
        return rates.ravel()

    def outputs(self, x: Floats) -> Floats:
        """What `output` gives.

        :meta private:
        """
        return checks.floats("output's result", self.output(x.copy(), self.parameters)).ravel()

    @property
    def is_discrete(self) -> bool:
        """Whether `derivative` gives the next state.

        :meta private:
        """
        return self._sample_time is not None


def is_nonlinear(plant: Any) -> bool:
    """Whether it is a `NonlinearPlant`, or a python-control system that has no matrices."""
    return isinstance(plant, NonlinearPlant) or (
        hasattr(plant, "updfcn") and not hasattr(plant, "A")
    )


def as_nonlinear(
    name: str, plant: Any, y0: Floats, u0: Floats, sample_time: float
) -> NonlinearPlant:
    """A python-control system has no x0, so it starts at rest where its outputs are `y0`."""
    if isinstance(plant, NonlinearPlant):
        return plant
    if not is_nonlinear(plant):
        raise TypeError(f"{name} is linear and another plant is not; make all NonlinearPlants")
    converted = NonlinearPlant(_update, _read, x0=np.zeros(plant.nstates), parameters=(plant, u0))
    if not time_domain(name, plant, None, sample_time)[0]:
        converted._sample_time = sample_time
    for guess in converted.x0, converted.x0 + 1:
        converted.x0 = guess
        if rest := find_rest(converted, y0, u0):
            converted.x0 = x = rest[0]
            break
    else:
        raise ValueError(f"no rest of {name} was found at y0 = {y0}; give it as a NonlinearPlant")
    later, other = 7.3 * sample_time, 1.1 * u0 + 0.1
    if np.any(plant.dynamics(later, x, other) != plant.dynamics(0, x, other)):
        raise ValueError(f"{name} must not depend on the time; give what varies as a load")
    if np.any(plant.output(later, x, other) != plant.output(0, x, u0)):
        raise ValueError(f"the outputs of {name} must depend on its state alone")
    return converted


def _update(x: Floats, u: Floats, parameters: tuple[Any, Floats]) -> Any:
    return parameters[0].dynamics(0, x, u)


def _read(x: Floats, parameters: tuple[Any, Floats]) -> Any:
    return parameters[0].output(0, x, parameters[1])


def find_rest(
    plant: NonlinearPlant, y: Floats, u0: Floats, free: Any = slice(None)
) -> tuple[Floats, Floats] | None:
    """A state and inputs near (x0, u0) that hold the outputs at `y`, where that is not NaN.

    Only the inputs that are `free` may change.
    """
    from scipy.optimize import least_squares

    n, held, u = len(plant.x0), ~np.isnan(y), u0.copy()

    def residuals(unknowns: Floats) -> Floats:
        x, u[free] = unknowns[:n], unknowns[n:]
        change = plant.rates(x, u) - plant.is_discrete * x
        return np.append(change, (plant.outputs(x) - y)[held])

    start = np.append(plant.x0, u0[free])
    try:
        with np.errstate(all="ignore"):
            first = np.linalg.norm(residuals(start))
            found = least_squares(residuals, start, x_scale="jac", xtol=1e-12, gtol=None).x
            is_rest = np.linalg.norm(residuals(found)) <= 1e-6 * first + 1e-9
    except (ArithmeticError, ValueError):
        return None
    return (found[:n], u) if is_rest else None


def linearised(points: Sequence[tuple[NonlinearPlant, Floats, Floats]]) -> Plant:
    """The mean of the linearisations of some plants, each at a state and inputs of its own."""
    A, B, C = (np.mean(one, axis=0) for one in zip(*(_slopes(*p) for p in points), strict=True))
    if not all(np.isfinite(matrix).all() for matrix in (A, B, C)):
        raise ValueError("the plant's functions must be finite near x0 and u0, to be linearised")
    return Plant.from_matrices(A, B, C, sample_time=points[0][0]._sample_time)


def _slopes(plant: NonlinearPlant, x: Floats, u: Floats) -> tuple[Floats, Floats, Floats]:
    return (
        _jacobian(lambda x: plant.rates(x, u), x),
        _jacobian(lambda u: plant.rates(x, u), u),
        _jacobian(plant.outputs, x),
    )


def _jacobian(function: Callable[[Floats], Floats], at: Floats) -> Floats:
    changes = np.diag(1e-6 * np.where(at == 0, 1.0, np.abs(at)))
    return np.column_stack([(function(at + d) - function(at - d)) / (2 * d.sum()) for d in changes])
