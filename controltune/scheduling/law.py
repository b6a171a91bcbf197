"""One step of the gain-scheduled law (6.30), for use inside jitted loops."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from controltune.mpc._kernel.layout import Layout
from controltune.mpc._kernel.step import solve_step
from controltune.mpc._kernel.workspace import Workspace, select
from controltune.numerics.compilation import entry, merged
from controltune.performance.status import DOUBTFUL, INFEASIBLE, SOLVED
from controltune.scheduling.grid import Knots, locate, look_up
from controltune.scheduling.history import band_of, remember
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# How a step was decided. UNDECIDED leaves it to DAQP.
OPTIMAL, RELAXED, FEED_FORWARD, UNDECIDED = range(4)
# Beside the statuses of `controltune.mpc`, for a problem that has not been tried yet.
UNSOLVED = -1

# Places in `Memory.status`, and rows of `Schedule.limits`. MPC is the place in the bank.
REGION, MODE, MPC = range(3)
U_MIN, U_MAX, SLEW, TRIM, U_SCALE = range(5)


class Schedule(NamedTuple):
    """What never changes in a run. `C` is between scaled signals; the rest is in plant units."""

    regions: Knots
    maps: Knots
    table: Floats
    limits: Floats
    M: Floats
    f: Floats
    C: Floats
    scales: Floats  # of x, and then of u
    # The rest describes a learned model. Without one, `lags` is 0.
    lags: int
    split: Floats
    edges: Floats
    change_gain: float


class Memory(NamedTuple):
    """What a run carries from step to step, and then the scaled problem of the step in hand."""

    u: Floats
    integrals: Floats  # a row for each region
    status: Integers
    steady: Floats  # the maps of x and u
    last_steady: Floats
    shares: Floats
    state: Floats  # the deviation of x, or a learned model's history; then the integrators
    previous: Floats
    lower: Floats
    upper: Floats
    f: Floats
    move: Floats


class Law(NamedTuple):
    """A controller in a run, as `control_step` takes it. The bank has an MPC for each model."""

    schedule: Schedule
    layout: Layout
    bank: Workspace
    memory: Memory


@merged
def control_step(law: Law, point: Floats, x: Floats, verdict: int) -> int:
    """Set `law.memory.u` to the input at this operating point and state, and return the mode.

    A step begins with the verdict UNSOLVED. If it comes back UNDECIDED, call again with DAQP's
    verdict, and with its move in `law.memory.move`.
    """
    schedule, layout, bank, memory = law
    if verdict == UNSOLVED:
        _pose(schedule, memory, point, x)
    workspace, status = select(bank, memory.status[MPC]), verdict
    while True:
        if status == UNSOLVED:
            status = solve_step(
                layout,
                workspace,
                memory.state,
                memory.previous,
                memory.lower,
                memory.upper,
                memory.f,
                memory.move,
            )
        if status != INFEASIBLE or memory.status[MODE] == RELAXED:
            break
        # The limits on the inputs can always be met, so it is the state constraints that yield.
        memory.status[MODE], status = RELAXED, UNSOLVED
        for row in range(len(memory.f)):
            memory.f[row] = np.inf
    if status == DOUBTFUL:
        return UNDECIDED
    if status == SOLVED:
        _integrate(schedule.C, workspace.gains[0], memory)
    else:
        memory.status[MODE] = FEED_FORWARD
    _command(schedule.limits, memory.steady[len(x) :], memory.move, status == SOLVED, memory.u)
    return memory.status[MODE]


@entry
def call_control_step(law: Law, point: Floats, x: Floats, verdict: int) -> int:
    """`control_step` for Python. In a jitted loop, merging it saves a quarter of its time."""
    return control_step(law, point, x, verdict)


@merged
def _pose(schedule: Schedule, memory: Memory, point: Floats, x: Floats) -> None:
    """Trim the state (6.18-19) and the constraints (B.112-115) by the maps."""
    region, states, limits = locate(schedule.regions, point), len(x), schedule.limits
    memory.status[REGION], memory.status[MODE], memory.status[MPC] = region, OPTIMAL, region
    look_up(schedule.maps, schedule.table, point, memory.shares, memory.steady)
    first_integral = len(memory.state) - len(schedule.C)
    for i in range(len(schedule.C)):
        memory.state[first_integral + i] = memory.integrals[region, i]
    for row in range(len(schedule.f)):
        memory.f[row] = schedule.f[row]
        for i in range(states):
            memory.f[row] -= schedule.M[row, i] * memory.steady[i]
    for i in range(len(memory.u)):
        feed_forward, scale = memory.steady[states + i], 1 / limits[U_SCALE, i]
        if np.isnan(memory.u[i]):  # the first step of a run
            memory.u[i] = feed_forward
        previous = memory.u[i] - feed_forward
        # If the map outruns the slew limit, the input chases the band about it at full speed.
        lower = min(-limits[TRIM, i], previous + limits[SLEW, i])
        upper = max(limits[TRIM, i], previous - limits[SLEW, i])
        memory.lower[i] = max(lower, limits[U_MIN, i] - feed_forward) * scale
        memory.upper[i] = min(upper, limits[U_MAX, i] - feed_forward) * scale
        memory.previous[i] = previous * scale
    if schedule.lags:
        _recall(schedule, memory, x)
    else:
        for i in range(states):
            memory.state[i] = (x[i] - memory.steady[i]) / schedule.scales[i]


@merged
def _recall(schedule: Schedule, memory: Memory, x: Floats) -> None:
    """Bring a learned model's history up to date, and pick the MPC of its band."""
    remember(
        memory.state,
        schedule.lags,
        x,
        memory.u,
        memory.steady,
        memory.last_steady,
        schedule.scales,
        schedule.change_gain,
    )
    band = band_of(memory.state, schedule.split, schedule.edges)
    memory.status[MPC] += band * len(memory.integrals)


@merged
def _command(limits: Floats, feed_forward: Floats, move: Floats, solved: bool, u: Floats) -> None:
    for i in range(len(u)):
        wanted = feed_forward[i] + (move[i] * limits[U_SCALE, i] if solved else 0.0)
        wanted = min(max(wanted, u[i] - limits[SLEW, i]), u[i] + limits[SLEW, i])
        u[i] = min(max(wanted, limits[U_MIN, i]), limits[U_MAX, i])


@merged
def _integrate(C: Floats, gain: Floats, memory: Memory) -> None:
    """Update the active region's integrators (6.26), bar any that would wind up a held input."""
    outputs, states = C.shape
    for output in range(outputs):
        error = 0.0
        for i in range(states):
            error -= C[output, i] * memory.state[i]
        winds_up = False
        for i in range(len(memory.move)):
            push = gain[i, len(memory.state) - outputs + output] * error
            winds_up |= push > 0 and memory.move[i] >= memory.upper[i] - 1e-9
            winds_up |= push < 0 and memory.move[i] <= memory.lower[i] + 1e-9
        if not winds_up:
            memory.integrals[memory.status[REGION], output] += error
