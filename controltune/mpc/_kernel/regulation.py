"""The closed loop of an MPC that reads the state of a plant of its model's order.

While one affine law holds, the whole loop is linear. So it is followed for many steps at once, and
the law is checked afterwards. The steps from the first at which it fails are then done again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from controltune.mpc._kernel.active_set import clear
from controltune.mpc._kernel.condense import prepare
from controltune.mpc._kernel.law import clip, steps_within_law
from controltune.mpc._kernel.layout import Layout, set_state_limits
from controltune.mpc._kernel.matrices import flushed, repeats
from controltune.mpc._kernel.products import ONE
from controltune.mpc._kernel.step import search
from controltune.mpc._kernel.transitions import Transition, advance, set_law, set_move, set_plant
from controltune.mpc._kernel.workspace import HAS_LAW, LOWER, UPPER, Workspace
from controltune.numerics.compilation import borrowed, entry, inlined, merged
from controltune.performance.status import DIVERGED, DOUBTFUL, NO_CONTROLLER, SOLVED
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# A law is followed for this many steps before it is checked: the least at first, then ever more.
LEAST_AHEAD, MOST_AHEAD = 8, 64


class Batch(NamedTuple):
    """The first axis of each stack runs over the closed loops."""

    Q: Floats
    R: Floats
    P: Floats
    limits: Floats  # as `set_state_limits` takes them
    A: Floats
    B: Floats
    disturbance: Floats
    noise: Floats  # used in turn, over and over; with no steps if there is none
    delay: int
    signals: Floats  # as in `transitions`; the first input is that before the first move
    status: Integers
    move: Floats
    path: Floats  # scratch, of MOST_AHEAD columns and a row more than there are parameters


@entry
def measure(C: Floats, x: Floats, y: Floats) -> None:
    """y = C x, without BLAS, whose own threads would compete with the executor's."""
    for run in range(len(x)):
        for output in range(len(C)):
            signal = y[run, output]
            for k in range(len(signal)):
                signal[k] = 0.0
            for state in range(C.shape[1]):
                weight = C[output, state]
                if weight != 0:
                    for k in range(len(signal)):
                        signal[k] += weight * x[run, k, state]


@entry
def run_loops(
    layout: Layout,
    workspace: Workspace,
    A: Floats,
    B: Floats,
    batch: Batch,
    transition: Transition,
    first: int,
    step: int,
) -> tuple[int, int]:
    """Run the loops from `first` on, and return at the first doubtful (run, step).

    To go on, write that step's status and move into the batch, and pass the same run and step.
    """
    workspace = borrowed(workspace)
    prepared, states, measured = False, layout.states, batch.noise.shape[2]
    for run in range(first, len(batch.signals)):
        if run > first or step < 0:
            step = -1
            same = repeats(batch.Q, run) and repeats(batch.R, run) and repeats(batch.P, run)
            if not (prepared and same and repeats(batch.limits, run)):
                set_state_limits(layout, batch.limits[run])
                prepared = prepare(
                    layout, workspace, A, B, batch.Q[run], batch.R[run], batch.P[run]
                )
            clear(workspace.active)
            disturbance = batch.disturbance[run]
            set_plant(transition, batch.A[run], batch.B[run], disturbance, measured, batch.delay)
            batch.status[run] = SOLVED if prepared else NO_CONTROLLER
        step, signals = _follow(layout, workspace, batch, transition, run, step), batch.signals[run]
        if batch.status[run] == DOUBTFUL:
            # Every step of a runaway is doubtful, and DAQP would take most of a search's time.
            if step < 20 or not _outgrows(signals, states, step, step // 2, 100.0):
                return run, step
            batch.status[run] = DIVERGED
        batch.status[run] = _conclude(signals, states, step, batch.status[run])
    return len(batch.signals), 0


@inlined
def _follow(
    layout: Layout, workspace: Workspace, batch: Batch, transition: Transition, run: int, given: int
) -> int:
    """Step one loop on from step `given`, whose move is known. Returns where it stopped."""
    n, m = layout.states, layout.inputs
    signals, noise = borrowed(batch.signals)[run], borrowed(batch.noise)[run % len(batch.noise)]
    limits, path, move = workspace.program.limits, borrowed(batch.path), borrowed(batch.move)
    transition = borrowed(transition)
    constant = transition.constant
    k, steps = max(given, 0), len(signals) - 1
    ahead = 0  # for how many steps to follow the law, or 0 to search
    while k < steps and batch.status[run] == SOLVED:
        if ahead:
            stretch = min(ahead, steps - k)
            set_move(transition, workspace.move_law[n + m])
            advance(transition.closed, constant, signals, noise, n, m, batch.delay, k, stretch)
            _observe(path, signals[k:], noise[k:], n + m, stretch)
            held = steps_within_law(workspace.law, path, stretch, workspace.values)
            for i in range(m):
                moves, lower, upper = signals[k + 1 :, n + i], limits[LOWER, i], limits[UPPER, i]
                for step in range(held):
                    moves[step] = clip(moves[step], lower, upper)
            k, ahead = k + held, min(2 * ahead, MOST_AHEAD) if held == stretch else 0
        else:
            if k > given:
                _observe(path, signals[k:], noise[k:], n + m, ONE)
                for j in range(n + m):
                    workspace.parameters[j] = path[j, 0]
                batch.status[run] = search(workspace, move)
                if batch.status[run] != SOLVED:
                    break
            set_move(transition, move)
            advance(transition.open, constant, signals, noise, n, m, batch.delay, k, ONE)
            k += 1
            if workspace.active.counters[HAS_LAW]:
                set_law(transition, workspace.move_law, noise.shape[1])
                ahead = LEAST_AHEAD
        for j in range(n + m):
            signals[k, j] = flushed(signals[k, j])
    return k


@entry
def _observe(path: Floats, signals: Floats, noise: Floats, parameters: int, steps: int) -> None:
    """The controller's parameters at the first `steps`, a column for each."""
    for j in range(parameters):
        for k in range(steps):
            path[j, k] = signals[k, j]
    for j in range(noise.shape[1] if len(noise) else 0):
        for k in range(steps):
            path[j, k] += noise[k, j]


@entry
def _conclude(signals: Floats, states: int, stop: int, status: int) -> int:
    """Blank the steps that were not taken, and decide whether the run diverged.

    It did if the state ends more than twice as large as it ever was in the first half of the run,
    or had grown a millionfold when the controller gave up.
    """
    for k in range(stop + 1, len(signals)):
        for i in range(signals.shape[1]):
            signals[k, i] = np.nan
    if status == NO_CONTROLLER or stop < 2:
        return status
    growth, early = (2.0, (stop + 1) // 2) if status == SOLVED else (1e6, 1)
    return DIVERGED if _outgrows(signals, states, stop, early, growth) else status


@entry
def _outgrows(signals: Floats, states: int, step: int, early: int, growth: float) -> bool:
    """Whether the state at `step` is over `growth` times as large as any up to step `early`."""
    size = _largest(signals[step, :states])
    for k in range(early + 1):  # noqa: SIM110 (numba has no generator expressions)
        if size <= growth * _largest(signals[k, :states]):
            return False
    return True


@merged
def _largest(x: Floats) -> float:
    size = 0.0
    for value in x:
        size = max(size, abs(value)) if np.isfinite(value) else np.inf
    return size
