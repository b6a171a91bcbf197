"""From a model and its weights to the least-distance problem of a `Workspace`."""

from __future__ import annotations

import numpy as np

from controltune.mpc._kernel.active_set import clear
from controltune.mpc._kernel.layout import Layout
from controltune.mpc._kernel.matrices import copy, fill_zeros
from controltune.mpc._kernel.products import ONE, add_product, product
from controltune.mpc._kernel.riccati import reproduces, step_back
from controltune.mpc._kernel.workspace import (
    COST_TO_GO,
    HARD_ON_STATE,
    INVERSE_NORM,
    LINE,
    LOWER,
    SOFTNESS,
    UPPER,
    Program,
    Workspace,
)
from controltune.numerics.compilation import borrowed, entry, inlined, merged
from oocopula.toolkit.checks import Floats


@entry
def prepare(
    layout: Layout, workspace: Workspace, A: Floats, B: Floats, Q: Floats, R: Floats, P: Floats
) -> bool:
    """Make `workspace` the MPC with this model and these weights, and the layout's bounds.

    Unchecked: all are C-ordered float matrices of the layout's sizes. `P` is any
    terminal weight, such as one from `terminal_weights`. Returns False if the result is not
    finite, as when `P` holds NaN or R + B'PB is not positive definite.
    """
    (n, m), workspace = B.shape, borrowed(workspace)
    program, gains, work = workspace.program, workspace.gains, workspace.work
    cost_to_go = work[COST_TO_GO]
    copy(cost_to_go, P, n, n)
    last, stationary = layout.horizon - 1, False
    for stage in range(last, -1, -1):
        if stationary:
            copy(gains[stage], gains[last], m, n + m)
        else:
            step_back(A, B, Q, R, cost_to_go, gains[stage], work)
            stationary = stage == last and reproduces(cost_to_go, P, n)
    _predict(
        layout.horizon, layout.slew_rows, layout.E, layout.M, layout.M_terminal, A, B, workspace
    )
    clear(workspace.active)
    return _set_limits(program, layout.lower, layout.upper, layout.softness, layout.hard_on_state)


@inlined
def _predict(
    horizon: int,
    slew_rows: int,
    E: Floats,
    M: Floats,
    M_terminal: Floats,
    A: Floats,
    B: Floats,
    workspace: Workspace,
) -> None:
    """Follow the feedback, recording every row's response to each parameter and each variable.

    Column j of the work matrices is the response to the j-th of: the states, the previous inputs,
    and then v at each stage.
    """
    (n, m), program, work = B.shape, workspace.program, workspace.work
    x, following, u, previous, values = work[0], work[1], work[2], work[3], work[4]
    fill_zeros(program.free)
    fill_zeros(program.forced)
    for matrix in (x, following, u, previous):
        fill_zeros(matrix)
    for i in range(n):
        x[i, i] = 1.0
    for i in range(m):
        u[i, n + i] = 1.0

    row = used = columns = 0
    for stage in range(horizon):
        gain, used = workspace.gains[stage], n + m + (stage + 1) * m
        columns = used + -used % LINE  # the rest are zeros, and whole lines are the fastest
        u, previous = previous, u
        product(u, gain, x, m, n, columns)
        for i in range(m):
            for j in range(m):
                u[i, used - m + j] = gain[i, n + j]
            row = _record(program, row, u[i], used)
        for i in range(slew_rows):
            for j in range(columns):
                values[0, j] = u[i, j] - previous[i, j]
            row = _record(program, row, values[0], used)
        for i in range(len(E)):
            product(values, E[i:], u, ONE, m, columns)
            row = _record(program, row, values[0], used)
        product(following, A, x, n, n, columns)
        add_product(following, B, u, n, m, columns)
        x, following = following, x
        for i in range(len(M)):
            product(values, M[i:], x, ONE, n, columns)
            row = _record(program, row, values[0], used)
    for i in range(len(M_terminal)):
        product(values, M_terminal[i:], x, ONE, n, columns)
        row = _record(program, row, values[0], used)


@merged
def _record(program: Program, row: int, response: Floats, columns: int) -> int:
    """Store one row's responses, and return the next row."""
    parameters = len(program.free)
    for j in range(parameters):
        program.free[j, row] = response[j]
    for j in range(columns - parameters):
        program.forced[j, row] = response[np.uint64(parameters + j)]
    return row + 1


@entry
def _set_limits(
    program: Program, lower: Floats, upper: Floats, softness: Floats, hard_on_state: Floats
) -> bool:
    limits, norms = program.limits, program.limits[INVERSE_NORM]
    for row in range(len(lower)):
        limits[LOWER, row] = lower[row]
        limits[UPPER, row] = upper[row]
        limits[SOFTNESS, row] = softness[row]
        limits[HARD_ON_STATE, row] = hard_on_state[row]
        program.has_gram[row] = False
    for row in range(len(lower)):
        norms[row] = softness[row] + 1e-300  # some rows depend on no variable at all
    for variable in range(len(program.forced)):
        for row in range(len(lower)):
            norms[row] += program.forced[variable, row] ** 2
    finite = True
    for row in range(len(lower)):
        finite &= norms[row] < np.inf
        norms[row] = 1 / np.sqrt(norms[row])
    return finite
