"""Batches of closed loops, each with its own weights, plant and starting point."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc._kernel import regulation as kernel
from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.layout import with_state_limits
from controltune.mpc._kernel.riccati import terminal_weights
from controltune.mpc._kernel.transitions import make_transition
from controltune.mpc._kernel.workspace import aligned, allocate
from controltune.mpc.model import Model
from controltune.performance.responses import Response
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import as_writable
from oocopula.toolkit.checks import Floats


class Regulators(NamedTuple):
    """Stacks of weights, and of `limits` that replace the model's state constraints.

    Each constraint has a row: -inf, its bound, 1 / penalty (0 if hard), and for how many predicted
    steps it applies. With no rows, the constraints are the model's.
    """

    Q: Floats
    R: Floats
    P: Floats
    limits: Floats


def regulators(
    model: Model,
    Q: Floats,
    R: Floats,
    P: Floats | None = None,
    limits: Floats | None = None,
) -> Regulators:
    """Stacks from matrices or stacks of them. By default, P solves the Riccati equation."""
    limits = np.empty((0, 4)) if limits is None else limits
    given = [
        checks.floats("the weights", matrix) for matrix in (Q, R, Q if P is None else P, limits)
    ]
    (count,) = np.broadcast_shapes((1,), *(matrix.shape[:-2] for matrix in given))
    Q, R, fixed, limits = (_stack(matrix, count, *matrix.shape[-2:]) for matrix in given)
    P = terminal_weights(model.A, model.B, Q, R) if P is None else fixed
    return Regulators(Q, R, P, limits)


def closed_loops(
    model: Model,
    Q: Floats,
    R: Floats,
    x0: ArrayLike,
    *,
    steps: int,
    A: Floats | None = None,
    B: Floats | None = None,
    P: Floats | None = None,
    previous_input: ArrayLike = 0.0,
    disturbance: ArrayLike = 0.0,
) -> Response:
    """Run many closed loops of an MPC on the plant x+ = A x + B u + disturbance, in one call.

    Each array is one value for all the runs, or a stack with one for each. Values are not checked.
    A run's result does not depend on the rest of its batch, but set-up is saved when neighbours
    share their weights. The GIL is released, so threads can run batches side by side.

    Parameters
    ----------
    model : Model
        What the MPC predicts with, and its constraints.
    Q, R, P : array
        The weights. By default P solves the Riccati equation.
    x0, previous_input, disturbance : array
        Any integrators are appended to the state, and start at 0.
    steps : int
        The length of each run, in samples.
    A, B : array
        The plant, given like `model.nominal`, which is the default.

    Returns
    -------
    Response
        A batch.

    Examples
    --------
    >>> one = np.ones((1, 1))
    >>> closed_loops(Model(0.9, 1), one, one, [[1], [2]], steps=50)
    2 runs of 50 steps, of which 2 were solved
    """
    plants = model.realise(
        model.nominal[0] if A is None else checks.floats("A", A),
        model.nominal[1] if B is None else checks.floats("B", B),
    )
    given = {"x0": x0, "previous_input": previous_input, "disturbance": disturbance}
    signals = [checks.floats(name, value) for name, value in given.items()]
    return regulate(model, regulators(model, Q, R, P), *plants, *signals, steps=steps)


def regulate(
    model: Model,
    controllers: Regulators,
    A: Floats,
    B: Floats,
    x0: ArrayLike,
    previous_input: ArrayLike,
    disturbance: ArrayLike,
    *,
    steps: int,
    noise: Floats | None = None,
    delay: int = 0,
) -> Response:
    """`closed_loops` on plants that `model.realise` gave, whose inputs arrive `delay` steps late.

    `noise` holds errors in the measured state, as (runs, steps, states). If it has fewer runs, they
    are used over and over.
    """
    n, states, inputs = model.plant_states, model.states, model.inputs
    (runs,) = np.broadcast_shapes(
        *(np.shape(matrix)[:-2] for matrix in (controllers.Q, A, B)),
        *(np.shape(vector)[:-1] for vector in (x0, previous_input, disturbance)),
    )
    Q, R, P, limits, A, B = (_stack(m, runs, *m.shape[-2:]) for m in (*controllers, A, B))
    transition = make_transition(states, inputs)
    # In one block, the allocator keeps the memory for the next batch. Asking the system for it
    # again would take a third of the time.
    samples, width, outputs = steps + 1, len(transition.constant), len(model.C)
    signals, y = np.split(np.empty(runs * samples * (width + outputs)), [runs * samples * width])
    signals, y = signals.reshape(runs, samples, width), y.reshape(runs, outputs, samples)
    batch = kernel.Batch(
        Q,
        R,
        P,
        limits,
        A,
        B,
        disturbance=np.zeros((runs, states)),
        noise=np.empty((1, 0, n)) if noise is None else as_writable(noise),
        delay=delay,
        signals=signals,
        status=np.empty(runs, dtype=np.int64),
        move=np.empty(inputs),
        path=aligned(states + inputs + 1, kernel.MOST_AHEAD),
    )
    x, u = signals[:, :, :states], signals[:, :, states : states + inputs]
    signals[:, 0] = 0.0
    x[:, 0, :n], u[:, 0], batch.disturbance[:, :n] = x0, previous_input, disturbance

    layout = with_state_limits(model.layout, limits[0])
    workspace = allocate(layout)
    arguments = layout, workspace, model.A, model.B, batch, transition
    run, step = kernel.run_loops(*arguments, 0, -1)
    while run < runs:
        batch.status[run] = ask_daqp(workspace, batch.move)
        run, step = kernel.run_loops(*arguments, run, step)
    t = np.arange(samples, dtype=np.float64) * (model.sample_time or 1.0)
    kernel.measure(as_writable(model.C), x, y)
    return Response(t, x, u[:, 1:], y.mT, batch.status, details={"previous_input": u[:, 0]})


def measure(C: Floats, x: Floats) -> Floats:
    """C x for a batch of states, as (runs, rows of C, samples)."""
    y = np.empty((len(x), len(C), x.shape[1]))
    kernel.measure(as_writable(C), x, y)
    return y


def _stack(value: Floats, *shape: int) -> Floats:
    stacked = np.empty(shape)
    stacked[:] = value
    return stacked
