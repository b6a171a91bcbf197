"""One sample of the tracking MPC, from the readings to the command, in the plant's units.

It knows nothing of the plant, so a compiled loop around any plant takes its samples as

    if not step_by_law(observer, workspace, y, setpoints, loads, applied, u):
        status = solve(observer, workspace, target)
        # If it is DOUBTFUL, leave the loop for `ask_daqp(workspace, observer.move)`.
        commit(observer, u)

Such a loop is several times faster if it has `borrowed` the observer and both workspaces.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from controltune.mpc._kernel.active_set import clear
from controltune.mpc._kernel.condense import prepare
from controltune.mpc._kernel.kalman import correct_partly
from controltune.mpc._kernel.law import clip
from controltune.mpc._kernel.layout import Layout, set_state_limits
from controltune.mpc._kernel.matrices import copy, dot, flushed
from controltune.mpc._kernel.sparse import Sparse, add_sparse
from controltune.mpc._kernel.step import follow_law, search, set_limit
from controltune.mpc._kernel.workspace import HAS_LAW, LOWER, ROUGH, SOLUTION, UPPER, Workspace
from controltune.numerics.compilation import inlined, merged
from controltune.performance.status import SOLVED
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# Rows of `Observer.readings`, whose columns are the outputs, the measured loads and the inputs:
# the working point; the least surprise that is wild; and the last surprise.
ORIGIN, GATE, SURPRISE = range(3)
# Rows of `Observer.inputs`.
LEAST, MOST, SLEW = range(3)
# Places in `Observer.counters`: for how many samples the same set points have asked for a rest
# beyond the limits, and whether the covariance has left the steady one.
WAITED, IS_PARTIAL = range(2)
# A surprise must also be this many times the size of its signal to be wild.
WILD_FACTOR = 10


class TrackingGains(NamedTuple):
    """What tuning decides, for a stack of controllers."""

    Q: Floats  # the weight on the state
    R: Floats  # on the move
    P: Floats  # on the last predicted state
    L: Floats  # the filter's gain
    # For each row of M: its lower bound, its upper bound, its softness (1 / penalty, or 0 if it is
    # hard), and inf, as it applies over the whole horizon.
    limits: Floats
    horizon: Floats
    gates: Floats  # the row GATE of `Observer.readings`
    noise: Floats  # each sensor's variance
    covariances: Floats  # the STEADY and DRIFT of `kalman`, or none if there is only one output
    # The rows of M come to rest at steady @ s + effect @ v, if the state is moved by v @ shift to
    # aim there. That costs |v|^2. There are no rows if the limits cannot change where to aim.
    steady: Floats
    effect: Floats
    shift: Floats


class Observer(NamedTuple):
    """A controller's matrices, and what it carries from one sample to the next."""

    A: Sparse
    B: Sparse
    S: Sparse
    L: Floats
    noise: Floats
    covariances: Floats
    first_output: int  # where the state holds the outputs' errors, and then their set points
    steady: Floats
    shift: Floats
    limits: Floats
    spare: int  # how many of the last rows of M are the spare inputs
    settling: int  # after this many samples, they are led to the target
    inputs: Floats  # their limits, in the plant's units
    readings: Floats
    missing: Integers  # for how many samples in a row each reading has been
    counters: Integers
    state: Floats  # the estimate, as if the set point were the working point
    loads: Floats  # as last measured, or NaN if the next measurement is to be taken as at rest
    move: Floats
    following: Floats  # zeros, in which to sum the next state
    setpoints: Floats  # as deviations, sample by sample


class Controller(NamedTuple):
    """The memory of one tracking MPC. It solves for its `target`, and then for its move."""

    observer: Observer
    layout: Layout
    workspace: Workspace
    target_layout: Layout
    target: Workspace
    A: Floats
    B: Floats
    target_matrices: Floats  # the identity and zeros, of a size for each row of M
    target_weight: Floats  # the identity, of a size for each input


@inlined
def take_gains(controller: Controller, gains: TrackingGains, which: int) -> bool:
    """Become one of a stack of controllers. Returns False if it is no controller."""
    observer, layout, workspace, target_layout, target, A, B, matrices, weight = controller
    L, limits, states, inputs = gains.L[which], gains.limits[which], len(A), len(weight)
    copy(observer.L, L, states, L.shape[1])
    copy(observer.limits, limits, len(limits), limits.shape[1])
    for j in range(gains.gates.shape[1]):
        observer.readings[GATE, j] = gains.gates[which, j]
    for i in range(len(observer.noise)):
        observer.noise[i] = gains.noise[which, i]
    for k in range(gains.covariances.shape[1]):
        copy(observer.covariances[k], gains.covariances[which, k], states, states)
    set_state_limits(layout, limits)
    # The only hard rows of M are the input's own bounds, which holding the input always meets.
    for row in range(len(layout.hard_on_state)):
        layout.hard_on_state[row] = 0.0
    prepared = prepare(layout, workspace, A, B, gains.Q[which], gains.R[which], gains.P[which])
    if len(observer.steady):
        copy(observer.steady, gains.steady[which], len(limits), states)
        copy(observer.shift, gains.shift[which], inputs, states)
        # It is an MPC of one stage, whose state is the rows of M at rest and whose input is v.
        set_state_limits(target_layout, limits)
        identity, zeros, effect = matrices[0], matrices[1], gains.effect[which]
        prepared &= prepare(target_layout, target, identity, effect, zeros, weight, zeros)
    return prepared and np.isfinite(L[0, 0])


@inlined
def restart(
    observer: Observer, workspace: Workspace, target: Workspace, state: Floats, loads: Floats
) -> None:
    """Forget the past, and go on from this state and these measured loads."""
    clear(workspace.active)
    clear(target.active)
    for j in range(len(state)):
        observer.state[j] = state[j]
    for j in range(len(loads)):
        observer.loads[j] = loads[j]
    for j in range(len(observer.missing)):
        observer.missing[j] = 0
    observer.counters[WAITED] = observer.counters[IS_PARTIAL] = 0


@merged
def step_by_law(
    observer: Observer,
    workspace: Workspace,
    y: Floats,
    setpoints: Floats,
    loads: Floats,
    applied: Floats,
    u: Floats,
) -> bool:
    """Take in the readings and, if no search is needed, `commit` to a move.

    `setpoints` has a row for now and any for later, of which the last is held. `applied` is empty
    if the last command was.
    """
    _take_setpoints(observer, setpoints)
    if len(applied):
        _take_applied(observer, applied)
    _take_loads(observer, loads)
    _compare_outputs(observer, y)
    _pose(observer, workspace.parameters)
    can_rest = _can_rest(observer.steady, observer.limits, workspace.parameters)
    observer.counters[WAITED] = 0 if can_rest else observer.counters[WAITED] + 1
    if can_rest and follow_law(workspace, observer.move):
        commit(observer, u)
        return True
    return False


@inlined
def solve(observer: Observer, workspace: Workspace, target: Workspace) -> int:
    """Search for the move that `step_by_law` did not find, and return a `Status`."""
    move, parameters, retargeted = observer.move, workspace.parameters, False
    if observer.counters[WAITED]:
        for i in range(len(observer.steady)):
            target.parameters[i] = dot(observer.steady[i], parameters, len(observer.state))
        # If no rest lies within the limits, the controller aims as if there were none.
        retargeted = search(target, move) == SOLVED or target.active.counters[ROUGH] > 0
    _retarget(observer, workspace, target, retargeted)
    status = search(workspace, move)
    if retargeted and observer.spare:
        workspace.active.counters[HAS_LAW] = 0  # it holds only while they are being led
    return status


@merged
def commit(observer: Observer, u: Floats) -> None:
    """Write the input that the move gives into `u`, and predict the next state."""
    state, move, following = observer.state, observer.move, observer.following
    last, first = len(state) - len(u), len(observer.missing) - len(u)
    for i in range(len(u)):
        origin, least, most = (
            observer.readings[ORIGIN, first + i],
            observer.inputs[LEAST, i],
            observer.inputs[MOST, i],
        )
        u[i] = clip(origin + (state[last + i] + move[i]), least, most)
        move[i] = u[i] - origin - state[last + i]
    add_sparse(following, observer.A, state)
    add_sparse(following, observer.B, move)
    for j in range(len(state)):
        state[j], following[j] = flushed(following[j]), 0.0


@merged
def _surprise(
    readings: Floats, missing: Integers, j: int, value: float, expected: float, size: float
) -> float:
    """How far reading `j` is from the deviation expected, or 0 if it is missing or wild.

    The gate widens for as long as the reading is missing, so a real jump is soon believed.
    """
    surprise = value - readings[ORIGIN, j] - expected
    size = size if size > abs(expected) else abs(expected)
    if abs(surprise) <= (readings[GATE, j] + WILD_FACTOR * size) * (1.0 + missing[j]) ** 2:
        missing[j] = 0
        return surprise
    missing[j] += 1
    return 0.0


@inlined
def _take_setpoints(observer: Observer, setpoints: Floats) -> None:
    origin, outputs, place, row = observer.readings[ORIGIN], observer.L.shape[1], 0, 0
    while place < len(observer.setpoints):
        for i in range(outputs):
            setpoint = setpoints[row, i] - origin[i]
            if abs(setpoint - observer.setpoints[place + i]) > 0:  # a zone's may be NaN
                observer.counters[WAITED] = 0
            observer.setpoints[place + i] = setpoint
        place, row = place + outputs, min(row + 1, len(setpoints) - 1)


@inlined
def _take_applied(observer: Observer, applied: Floats) -> None:
    """Mend the last prediction, which took the command to be applied."""
    state, readings, missing = observer.state, observer.readings, observer.missing
    last, first = len(state) - len(applied), len(missing) - len(applied)
    for i in range(len(applied)):
        observer.move[i] = _surprise(readings, missing, first + i, applied[i], state[last + i], 0.0)
    add_sparse(state, observer.B, observer.move)


@inlined
def _compare_outputs(observer: Observer, y: Floats) -> None:
    state, readings, surprises = observer.state, observer.readings, observer.readings[SURPRISE]
    missing, counters, first, lost = observer.missing, observer.counters, observer.first_output, 0
    for i in range(len(y)):
        expected = state[np.uint64(first + i)] + state[np.uint64(first + len(y) + i)]
        surprises[i] = _surprise(readings, missing, i, y[i], expected, abs(observer.setpoints[i]))
        lost += missing[i] > 0
    if not lost:
        counters[IS_PARTIAL] = 0
    elif lost < len(y) and len(observer.covariances):
        A, covariances, noise = observer.A, observer.covariances, observer.noise
        goes_on = counters[IS_PARTIAL] > 0
        correct_partly(state, A, covariances, noise, surprises, missing, first, goes_on)
        counters[IS_PARTIAL] = 1


@inlined
def _take_loads(observer: Observer, loads: Floats) -> None:
    """The state starts with their changes."""
    readings, known = observer.readings, observer.loads
    for i in range(len(loads)):
        j, is_first = observer.L.shape[1] + i, np.isnan(known[i])
        last = 0.0 if is_first else known[i]
        change = _surprise(readings, observer.missing, j, loads[i], last, 0.0)
        if observer.missing[j] == 0:
            observer.state[i], known[i] = 0.0 if is_first else change, last + change


@inlined
def _pose(observer: Observer, parameters: Floats) -> None:
    """Correct the estimate by the surprises, and set it beside the set points for the MPC."""
    state, limits, inputs = observer.state, observer.limits, len(observer.move)
    for j in range(len(state)):
        correction = dot(observer.L[j], observer.readings[SURPRISE], observer.L.shape[1])
        parameters[j] = state[j] = state[j] + correction
    add_sparse(parameters, observer.S, observer.setpoints)
    # An input that is beyond its limits is taken to be near enough to slew back within them.
    for i in range(inputs):
        j, near = len(state) - inputs + i, observer.inputs[SLEW, i] / 2
        parameters[j] = clip(state[j], limits[i, 0] - near, limits[i, 1] + near)


@merged
def _can_rest(steady: Floats, limits: Floats, parameters: Floats) -> bool:
    """Whether the rest that the set points ask for lies within the limits."""
    within = True
    for i in range(len(steady)):
        value = dot(steady[i], parameters, steady.shape[1])
        within &= (value >= limits[i, 0]) & (value <= limits[i, 1])
    return within


@inlined
def _retarget(observer: Observer, workspace: Workspace, target: Workspace, found: bool) -> None:
    """Aim at the best rest within the limits, if one was `found`.

    An output is forgiven what that rest passes its limits by. The spare inputs are led there by a
    soft limit, or the MPC might leave the work to a saturated input beyond its horizon for ever.
    That waits until the plant should have settled: sooner, it would fight a slow mode.
    """
    v, parameters, states = target.values[SOLUTION], workspace.parameters, len(observer.state)
    inputs, rows = len(observer.move), len(observer.steady)
    for i in range(inputs if found else 0):
        for j in range(states):
            parameters[j] += v[i] * observer.shift[i, j]
    for row in range(inputs, rows):
        is_spare, change = row >= rows - observer.spare, 0.0
        if found:
            for i in range(inputs):
                change += v[i] * target.program.forced[i, inputs + row]
            allowed = 0.0 if is_spare else target.values[SOLUTION, inputs + row]
            parameters[states - inputs - rows + row] = target.parameters[row] + change - allowed
        if is_spare:
            stage_rows, place = inputs + rows, inputs + row
            change = change if observer.counters[WAITED] > observer.settling else 0.0
            set_limit(workspace, stage_rows, LOWER, place, 0.0 if change > 0 else -np.inf)
            set_limit(workspace, stage_rows, UPPER, place, 0.0 if change < 0 else np.inf)
