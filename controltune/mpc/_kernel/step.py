"""One step of a prepared controller, for use inside jitted loops."""

from __future__ import annotations

import numpy as np

from controltune.mpc._kernel.active_set import clear, solve_program
from controltune.mpc._kernel.law import build_law, clip, law_holds
from controltune.mpc._kernel.layout import Layout
from controltune.mpc._kernel.workspace import (
    HAS_LAW,
    HELD,
    LOWER,
    SOLUTION,
    UPPER,
    Workspace,
)
from controltune.numerics.compilation import borrowed, entry, merged
from controltune.performance.status import DIVERGED, SOLVED
from oocopula.toolkit.checks import Floats

# A law costs several searches to build, so wait until the active set has lasted this many steps.
_STEPS_BEFORE_LAW = 3


@merged
def solve_step(
    layout: Layout,
    workspace: Workspace,
    x: Floats,
    previous: Floats,
    u_min: Floats,
    u_max: Floats,
    f: Floats,
    move: Floats,
) -> int:
    """Write the move at `x` into `move`, under bounds that may differ at every call.

    Unchecked: all are float vectors of the layout's sizes. `previous` is the last
    input applied, `u_min` and `u_max` bound every input over the horizon, and `f` is the
    right-hand side of the state constraints. Returns a `Status`:

    - SOLVED: `move` is optimal, and has been checked.
    - INFEASIBLE: no inputs meet the constraints.
    - DIVERGED: `x` or `previous` is not finite.
    - DOUBTFUL: too close to call. From Python, `ask_daqp(workspace, move)` settles it.

    Unless it is SOLVED, `move` is untouched and the next step starts cold.
    """
    stage_rows = layout.stage_rows
    for i in range(len(u_min)):
        set_limit(workspace, stage_rows, LOWER, i, u_min[i])
        set_limit(workspace, stage_rows, UPPER, i, u_max[i])
    for i in range(len(f)):
        set_limit(workspace, stage_rows, UPPER, stage_rows - len(f) + i, f[i])
    return SOLVED if move_by_law(workspace, x, previous, move) else search(workspace, move)


@merged
def set_limit(workspace: Workspace, stage_rows: int, which: int, row: int, bound: float) -> None:
    """Set one row's LOWER or UPPER bound at every stage."""
    limits, active = workspace.program.limits, workspace.active
    if limits[which, row] != bound:
        for stage in range(len(workspace.gains)):
            limits[which, np.uint64(row + stage * stage_rows)] = bound
        active.counters[HELD] = active.counters[HAS_LAW] = 0
        if not np.isfinite(bound):
            clear(active)


@merged
def move_by_law(workspace: Workspace, x: Floats, previous: Floats, move: Floats) -> bool:
    """Set the workspace's parameters, and `follow_law`."""
    parameters = workspace.parameters
    for j in range(len(x)):
        parameters[j] = x[j]
    for j in range(len(previous)):
        parameters[len(x) + j] = previous[j]
    return follow_law(workspace, move)


@merged
def follow_law(workspace: Workspace, move: Floats) -> bool:
    """Write the move at the workspace's parameters, if it has a law that holds there."""
    parameters, gains, limits = workspace.parameters, workspace.move_law, workspace.program.limits
    has_law, values = workspace.active.counters[HAS_LAW], workspace.values[SOLUTION]
    if not (has_law and law_holds(workspace.law, parameters, values)):
        return False
    for i in range(len(move)):
        total = gains[len(parameters), i]
        for j in range(len(parameters)):
            total += parameters[j] * gains[j, i]
        move[i] = clip(total, limits[LOWER, i], limits[UPPER, i])
    return True


@entry
def search(workspace: Workspace, move: Floats) -> int:
    """Solve for the move at the workspace's parameters, without a law."""
    workspace, move = borrowed(workspace), borrowed(move)
    program, active, parameters = workspace.program, workspace.active, workspace.parameters
    for parameter in parameters:
        if not abs(parameter) < 1e150:
            clear(active)
            return DIVERGED
    status = solve_program(program, active, parameters, workspace.values)
    if status == SOLVED:
        limits = program.limits
        for i in range(len(move)):
            move[i] = clip(workspace.values[SOLUTION, i], limits[LOWER, i], limits[UPPER, i])
        if active.counters[HELD] == _STEPS_BEFORE_LAW:
            built = build_law(program, active, workspace.law, workspace.move_law)
            active.counters[HAS_LAW] = built
    return status
