"""DAQP (Arnström, Bemporad and Axehill, 2022) decides the steps that the kernel doubts."""

from __future__ import annotations

import contextlib

import daqp
import numpy as np

from controltune.mpc._kernel.workspace import HARD_ON_STATE, LOWER, SOFTNESS, UPPER, Workspace
from controltune.performance.status import INFEASIBLE, SOLVED
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# How far past a bound DAQP's answer may be, as a share of the bound and the row's terms.
_ACCEPTED = 1e-7
# Far from the origin the terms dwarf the bounds, and only this share of them is forgiven.
_ROUNDING = 1e-14


def ask_daqp(workspace: Workspace, move: Floats) -> int:
    """Settle the step that `workspace` last left DOUBTFUL: SOLVED, with `move`, or INFEASIBLE.

    With no hard limit on the state, any first move within the inputs' limits can be held for ever,
    so the step is feasible if its first stage is. Where an unstable plant grows past what double
    precision resolves, the last stages' limits are then left out.
    """
    limits, (horizon, inputs, _) = workspace.program.limits, workspace.gains.shape
    may_shorten = not np.any(limits[HARD_ON_STATE] * np.isfinite(limits[UPPER]))
    stages = horizon
    while (values := _row_values(workspace, stages)) is None:
        if stages == 1 or not may_shorten:
            return INFEASIBLE
        stages = stages * 2 // 3
    move[:] = values[:inputs]
    return SOLVED


def _row_values(workspace: Workspace, stages: int) -> Floats | None:
    """Each row at the solution over the first `stages` stages, or None if DAQP finds none.

    DAQP is asked in the kernel's variables, and then with the inputs as the variables. The first
    form is ill-conditioned when an unstable plant saturates, and the second when it does not.
    """
    program, parameters = workspace.program, workspace.parameters
    horizon, inputs, _ = workspace.gains.shape
    variables = stages * inputs
    rows = slice(None if stages == horizon else workspace.input_rows[variables])
    lower, upper, softness = program.limits[[LOWER, UPPER, SOFTNESS], rows]
    soft = np.flatnonzero(softness)
    slacks = np.zeros((len(softness), len(soft)))
    slacks[soft, np.arange(len(soft))] = np.sqrt(softness[soft])
    forced = np.hstack([program.forced[:variables, rows].T, slacks])
    free = parameters @ program.free[:, rows]

    terms = np.abs(parameters) @ np.abs(program.free[:, rows])
    bounds = np.abs([lower, upper]).min(axis=0)
    allowance = _ACCEPTED * (bounds + np.minimum(terms, upper - lower)) + _ROUNDING * terms

    def feasible(values: Floats) -> bool:
        return bool(np.all((values >= lower - allowance) & (values <= upper + allowance)))

    identity = np.eye(forced.shape[1])
    values = free + _solve(identity, 0 * identity[0], forced, lower - free, upper - free)
    if not feasible(values):
        defining = np.concatenate([workspace.input_rows[:variables], soft])
        with contextlib.suppress(np.linalg.LinAlgError):
            values = _over_inputs(forced, free, lower, upper, defining)
    return np.clip(values, lower, upper) if feasible(values) else None


def _over_inputs(
    forced: Floats, free: Floats, lower: Floats, upper: Floats, defining: Integers
) -> Floats:
    """The variables are the values of the `defining` rows, scaled to a unit Hessian diagonal."""
    to_variables = np.linalg.inv(forced[defining])
    scale = np.linalg.norm(to_variables, axis=0)
    to_variables /= scale
    rows = forced @ to_variables
    rows[defining] = np.diag(1 / scale)
    origin = free[defining] * scale
    offset = free - rows @ origin
    offset[defining] = 0.0
    hessian = to_variables.T @ to_variables
    return offset + _solve(hessian, -hessian @ origin, rows, lower - offset, upper - offset)


def _solve(hessian: Floats, cost: Floats, rows: Floats, lower: Floats, upper: Floats) -> Floats:
    """`rows` at the solution, or NaN. DAQP's tolerances are absolute, so it gets unit sizes."""
    norms = np.linalg.norm(rows, axis=1)
    used = (norms > 0) & (np.isfinite(lower) | np.isfinite(upper))
    low, high = lower[used] / norms[used], upper[used] / norms[used]
    length = max(low.max(initial=0.0), -high.min(initial=0.0), np.abs(cost).max())
    if length == 0:
        return np.zeros(len(rows))
    solution, _, flag, _ = daqp.solve(
        np.ascontiguousarray(hessian),
        cost / length,
        np.ascontiguousarray(rows[used] / norms[used, None]),
        np.minimum(high / length, 1e30),
        np.maximum(low / length, -1e30),
        primal_tol=1e-10,
    )
    return length * (rows @ solution) if flag > 0 else np.full(len(rows), np.nan)
