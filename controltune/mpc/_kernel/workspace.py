"""The memory of a prepared controller.

Write u[i] = K[i] x[i] + T[i] v[i], with K from the Riccati recursion and T T' the inverse of
R + B'PB. The cost (2.5) is then a constant plus |v|^2, so each step is a least-distance problem
in v, with the parameters p = (x, previous input):

    minimise |v|^2  subject to  lower <= free' p + forced' v <= upper.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controltune.mpc._kernel.layout import Layout
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.jit import kernel

# Places in `ActiveSet.counters`.
SIZE = 0  # how many rows are active
HELD = 1  # for how many steps the set and the bounds have not changed
HAS_LAW = 2  # whether `Workspace.law` belongs to this set
ROUGH = 3  # whether the last search was doubtful only for the rounding in its active rows

# Places in `Program.limits`.
LOWER, UPPER, SOFTNESS, HARD_ON_STATE, INVERSE_NORM = range(5)

# Places in `Workspace.values`: every row with v = 0, and at the solution.
UNCONSTRAINED, SOLUTION = range(2)

# `Workspace.work` holds six matrices of scratch, and then the cost-to-go of the Riccati recursion.
COST_TO_GO = 6
# Their rows hold a multiple of this many numbers, which fill a cache line.
LINE = 8


class Program(NamedTuple):
    """The least-distance problem. The last axis of each array runs over its rows."""

    free: Floats  # the response of the rows to each parameter
    forced: Floats  # their response to each variable
    limits: Floats
    gram: Floats  # forced' forced + diag(softness), each row worked out when first needed
    has_gram: NDArray[np.bool_]


class ActiveSet(NamedTuple):
    """The rows held at a bound, kept from step to step as the warm start."""

    counters: Integers
    rows: Integers
    sides: Floats  # +1 at the lower bound, -1 at the upper; the sign that the multiplier must have
    multipliers: Floats
    factor: Floats  # L D L' of their Gram matrix: L below the diagonal, D on it
    work: Floats


class Workspace(NamedTuple):
    """The memory in which one controller's steps are solved, or a bank of such memories."""

    program: Program
    active: ActiveSet
    parameters: Floats  # the state, then the previous input
    values: Floats
    law: Floats  # see `controltune.mpc._kernel.law`
    move_law: Floats  # the first move under that law: gains from each parameter, then a constant
    gains: Floats  # [K T] of each stage
    input_rows: Integers  # the rows that are the inputs themselves
    work: Floats


def aligned(*shape: int) -> Floats:
    """Starting on a cache line, as vector loads that straddle two take twice as long."""
    size = math.prod(shape)
    memory = np.empty(size + LINE)
    start = -memory.ctypes.data // 8 % LINE
    return memory[start : start + size].reshape(shape)


def work_matrices(parameters: int, variables: int, *bank: int) -> Floats:
    """A `Workspace.work`, or a bank of them."""
    columns = LINE * math.ceil((parameters + variables) / LINE)
    return aligned(*bank, COST_TO_GO + 1, parameters, columns)


def allocate(layout: Layout, count: int | None = None) -> Workspace:
    """Memory for one controller or, given `count`, for a bank of them to `select` from."""
    states, inputs, rows = layout.states, layout.inputs, len(layout.lower)
    parameters, variables = states + inputs, layout.horizon * inputs
    capacity = 1 + min(rows, variables + int(np.count_nonzero(layout.softness)))
    stages = layout.stage_rows * np.arange(layout.horizon)[:, None]
    bank = () if count is None else (count,)

    def zeros(*shape: int, dtype: Any = np.float64) -> Any:
        return np.zeros(bank + shape, dtype)

    return Workspace(
        Program(
            free=aligned(*bank, parameters, rows),
            forced=aligned(*bank, variables, rows),
            limits=aligned(*bank, 5, rows),
            gram=aligned(*bank, rows, rows),
            has_gram=zeros(rows, dtype=np.bool_),
        ),
        ActiveSet(
            counters=zeros(4, dtype=np.int64),
            rows=zeros(capacity, dtype=np.int64),
            sides=zeros(capacity),
            multipliers=zeros(capacity),
            factor=zeros(capacity, capacity),
            work=zeros(capacity),
        ),
        parameters=zeros(parameters),
        values=aligned(*bank, 2, rows),
        law=aligned(*bank, parameters + 2, rows),
        move_law=zeros(parameters + 1, inputs),
        gains=zeros(layout.horizon, inputs, parameters),
        input_rows=zeros(variables, dtype=np.int64) + (stages + np.arange(inputs)).ravel(),
        work=work_matrices(parameters, variables, *bank),
    )


def for_law(workspace: Workspace) -> Any:
    """Without what `follow_law` does not read, as each array slows a call from Python."""

    def only(parts: Any, **kept: Any) -> Any:
        return parts._replace(**dict.fromkeys(parts._fields) | kept)

    return only(
        workspace,
        program=only(workspace.program, limits=workspace.program.limits),
        active=only(workspace.active, counters=workspace.active.counters),
        parameters=workspace.parameters,
        values=workspace.values,
        law=workspace.law,
        move_law=workspace.move_law,
    )


def describe_program(workspace: Workspace) -> dict[str, Floats]:
    """The least-distance problem for any solver, with a slack variable for each soft row.

    Its first rows are the move. Other rows that have no bound are left out.
    """
    program, inputs = workspace.program, workspace.gains.shape[1]
    lower, upper, softness = program.limits[[LOWER, UPPER, SOFTNESS]]
    kept = np.isfinite(lower) | np.isfinite(upper)
    kept[:inputs] = True
    slacks = np.diag(np.sqrt(softness[kept]))[:, softness[kept] > 0]
    forced = np.hstack([program.forced.T[kept], slacks])
    return {
        "free": program.free.T[kept],
        "forced": forced,
        "lower": lower[kept],
        "upper": upper[kept],
    }


@kernel(inline="always")
def select(bank: Workspace, j: int) -> Workspace:
    """The workspace of controller `j` in a bank, sharing its memory."""
    program, active = bank.program, bank.active
    return Workspace(
        Program(
            program.free[j],
            program.forced[j],
            program.limits[j],
            program.gram[j],
            program.has_gram[j],
        ),
        ActiveSet(
            active.counters[j],
            active.rows[j],
            active.sides[j],
            active.multipliers[j],
            active.factor[j],
            active.work[j],
        ),
        bank.parameters[j],
        bank.values[j],
        bank.law[j],
        bank.move_law[j],
        bank.gains[j],
        bank.input_rows[j],
        bank.work[j],
    )
