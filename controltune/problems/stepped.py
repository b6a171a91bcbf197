"""The closed loop, in Python, of any controller that has `step(y, setpoint)`."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controltune.mpc.sampling import SampledPlants
from controltune.performance.responses import Response
from controltune.performance.status import DIVERGED, INFEASIBLE, SOLVED
from controltune.problems.base import Problem
from controltune.problems.pid import PID
from controltune.problems.requirements import TOUCHING
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

# Plants in motion yield their states and outputs, and are sent their inputs, a row for each plant.
Motion = Generator[tuple[Floats, Floats], Floats, None]
# From outputs, set points and measured loads to inputs, with a row for each controller.
Step = Callable[[Floats, Floats, Floats], Floats]
# The A, B, C and D of a linear controller, each a stack of one.
Law = tuple[Floats, Floats, Floats, Floats]

# An error this many times an output's usual size is a runaway.
_RUNAWAY = 1e6


class Stepped(NamedTuple):
    """A user's controller. Each list holds one entry, so it goes where a stack of MPCs would.

    Attributes
    ----------
    makers : list of callable
        Returns a new controller.
    laws : list
        Its response to small changes in the outputs, with NaN if that is not known.
    mishaps : list of dict
        The loops write here if its input was "clipped", and the first error that it "raised".
    """

    makers: list[Callable[[], Any]]
    laws: list[Law]
    mishaps: list[dict[str, Any]]


class Signals(NamedTuple):
    """What each plant meets, with axes (plants, samples, signals).

    The controller's input is added to the columns of `to_inputs` that are `moved`. It may be told
    the set point for `preview` later samples.
    """

    setpoint: Floats
    noise: Floats
    measured_load: Floats
    to_outputs: Floats
    to_inputs: Floats
    moved: NDArray[np.bool_]
    preview: int = 0


def motion(
    plants: SampledPlants,
    x0: Floats | float = 0.0,
    before: Floats | float = 0.0,
    drift: Floats | float = 0.0,
) -> Motion:
    """Linear plants from `x0`, whose inputs were `before`. Each step adds `drift` to the state."""
    A, B, C, source, lag, bias = plants
    x, rows = np.zeros(A.shape[:2]) + x0, np.arange(len(A))[:, None]
    past = np.zeros((len(A), lag.max() + 1, bias.shape[1])) + before
    while True:
        past = np.roll(past, 1, axis=1)
        past[:, 0] = bias + (yield x, np.einsum("rij,rj->ri", C, x))
        taps = past[rows, lag, source]
        x = np.einsum("rij,rj->ri", A, x) + np.einsum("rij,rj->ri", B, taps) + drift


def stepped_loops(
    problem: Problem, controller: Stepped, plants: Motion, signals: Signals
) -> Response:
    """Run a new controller on each plant, all in step. The actuators keep the input limits."""
    count, samples, _ = signals.setpoint.shape
    step, (x, y) = side_by_side(problem, controller, count), next(plants)
    u, status = np.tile(problem.previous_input, (count, 1)), np.full(count, SOLVED)
    states, outputs, inputs = [x], [y + signals.to_outputs[:, 0]], []
    for k in range(samples - 1):
        errors = np.abs(outputs[-1] - signals.setpoint[:, k]) / problem.output_scale
        status[(status == SOLVED) & ~(errors.sum(axis=1) < _RUNAWAY)] = DIVERGED
        measured = np.where((status == SOLVED)[:, None], outputs[-1] + signals.noise[:, k], np.nan)
        setpoints = signals.setpoint[:, k : k + 1 + signals.preview]
        wanted = step(measured, setpoints, signals.measured_load[:, k])
        status[(status == SOLVED) & ~np.isfinite(wanted).all(axis=1)] = INFEASIBLE
        running = (status == SOLVED)[:, None]
        u = np.where(running, problem.allowed_input(wanted, u), np.nan)
        if np.any(np.abs(wanted - u) > TOUCHING * problem.input_scale):
            controller.mishaps[0]["clipped"] = True
        acting = signals.to_inputs[:, k].copy()
        acting[:, signals.moved] += u
        x, y = (np.where(running, signal, np.nan) for signal in plants.send(acting))
        states.append(x)
        outputs.append(y + signals.to_outputs[:, k + 1])
        inputs.append(u)
    x, u, y = (np.stack(signal, axis=1) for signal in (states, inputs, outputs))
    return Response(problem.sample_time * np.arange(samples, dtype=np.float64), x, u, y, status)


def side_by_side(problem: Problem, controller: Stepped, count: int) -> Step:
    """Step `count` new controllers, from rows of set points that start now.

    One whose outputs are NaN is not stepped, and one that raises gives NaN.
    """
    (make,), (mishaps,), inputs = controller.makers, controller.mishaps, len(problem.input_scale)
    if type(first := make()) is PID:
        every = copy.copy(first)
        return lambda y, setpoint, _: every.step(np.nan_to_num(y), setpoint[:, 0])
    if not callable(getattr(first, "step", None)):
        kind = type(first).__name__
        raise TypeError(f"controller() must return something with step(y, setpoint), not {kind}")
    steps = [first.step, *(make().step for _ in range(count - 1))]
    takes_loads = "measured_load" in _parameters(first.step)
    ahead = slice(None) if getattr(first, "preview", 0) else 0

    def step(y: Floats, setpoint: Floats, loads: Floats) -> Floats:
        u = np.full((count, inputs), np.nan)
        # A controller may keep or change its arguments, so it gets copies.
        y, setpoint, loads = y.copy(), setpoint[:, ahead].copy(), loads.copy()
        for k in np.flatnonzero(~np.isnan(y[:, 0])).tolist():
            extra = {"measured_load": loads[k]} if takes_loads and loads.size else {}
            try:
                move = steps[k](y[k], setpoint[k], **extra)
            except Exception as error:
                mishaps.setdefault("raised", error)
                continue
            if move is None or (values := checks.floats("step's result", move)).size != inputs:
                raise ValueError(f"the controller's step must return {inputs} input(s), not {move}")
            u[k] = values.ravel()
        return u

    return step


def _parameters(step: Callable[..., Any]) -> Any:
    try:
        return inspect.signature(step).parameters
    except ValueError:  # a compiled function may have no signature
        return ()
