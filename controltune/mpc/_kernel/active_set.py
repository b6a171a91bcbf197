"""A warm-started dual active-set method for the least-distance problem.

It answers SOLVED only after checking the optimality conditions, and INFEASIBLE only with a
certificate that is clear of rounding. Everything else is DOUBTFUL.
"""

from __future__ import annotations

import numpy as np

from controltune.mpc._kernel.factor import (
    add_response,
    back_substitute,
    drop,
    ensure_gram,
    extend_factor,
    solve_gram,
)
from controltune.mpc._kernel.products import ONE, combine
from controltune.mpc._kernel.workspace import (
    HARD_ON_STATE,
    HAS_LAW,
    HELD,
    INVERSE_NORM,
    LOWER,
    ROUGH,
    SIZE,
    SOFTNESS,
    SOLUTION,
    UNCONSTRAINED,
    UPPER,
    ActiveSet,
    Program,
)
from controltune.numerics.compilation import entry, inlined, merged
from controltune.performance.status import DOUBTFUL, INFEASIBLE, SOLVED
from oocopula.toolkit.checks import Floats

# The share of a row's size by which it may pass its bound.
TOLERANCE = 1e-10
# A row is taken to lie in the active span when the squared sine of its angle to it is below this.
_DEPENDENT = 1e-12


@merged
def clear(active: ActiveSet) -> None:
    active.counters[SIZE] = active.counters[HELD] = active.counters[HAS_LAW] = 0


@merged
def bound_at(limits: Floats, row: int, side: float) -> float:
    return limits[LOWER, row] if side > 0 else limits[UPPER, row]


@inlined
def solve_program(program: Program, active: ActiveSet, parameters: Floats, values: Floats) -> int:
    """Leave each row's value at the solution in `values[SOLUTION]`, and return a status."""
    free, solution = values[UNCONSTRAINED], values[SOLUTION]
    combine(free, parameters, program.free, len(parameters), len(free))

    status, active.counters[ROUGH] = DOUBTFUL, 0
    for _ in range(100 + 5 * len(free)):
        if _move_multipliers(program.limits, active, free):
            add_response(solution, free, program.gram, active, active.multipliers)
            on_bounds = _settle_active_rows(program, active, parameters, solution)
            row, side = _most_violated(program, parameters, solution)
            if row < 0:
                if not on_bounds:
                    active.counters[ROUGH] = 1
                    break
                active.counters[HELD] += 1
                return SOLVED
            if not _activate(program, active, row, side):
                if _proves_infeasible(program, active, parameters, free, row, side):
                    status = INFEASIBLE
                break
        active.counters[HELD] = active.counters[HAS_LAW] = 0
    clear(active)
    return status


@merged
def _tolerance(program: Program, parameters: Floats, row: int, bound: float) -> float:
    """How far from `bound` a row may be. No part of it is absolute, so units do not matter."""
    terms = 0.0
    for j in range(len(parameters)):
        terms += abs(parameters[j] * program.free[j, row])
    width = program.limits[UPPER, row] - program.limits[LOWER, row]
    # Far from the origin the terms dwarf the bounds, and then only their rounding is forgiven.
    return TOLERANCE * (abs(bound) + min(10 * terms, width) + terms / 1000)


@inlined
def _move_multipliers(limits: Floats, active: ActiveSet, free: Floats) -> bool:
    """Move towards the multipliers that put the active rows on their bounds.

    If one would change sign on the way, stop there, drop its row and return False.
    """
    size, target, multipliers = active.counters[SIZE], active.work, active.multipliers
    for k in range(size):
        target[k] = bound_at(limits, active.rows[k], active.sides[k]) - free[active.rows[k]]
    solve_gram(active.factor, size, target)
    blocking, share = -ONE, 1.0
    for k in range(size):
        if active.sides[k] * target[k] < 0:
            reach = max(0.0, multipliers[k] / (multipliers[k] - target[k]))
            if blocking < 0 or reach < share:
                blocking, share = k, reach
    if blocking < 0:
        for k in range(size):
            multipliers[k] = target[k]
        return True
    for k in range(size):
        multipliers[k] += share * (target[k] - multipliers[k])
    drop(active, blocking)
    return False


@merged
def _settle_active_rows(
    program: Program, active: ActiveSet, parameters: Floats, solution: Floats
) -> bool:
    """Put the active rows exactly on their bounds, and say whether they were close already."""
    close = True
    for k in range(active.counters[SIZE]):
        row = active.rows[k]
        bound = bound_at(program.limits, row, active.sides[k])
        close &= abs(solution[row] - bound) <= _tolerance(program, parameters, row, bound)
        solution[row] = bound
    return close


@merged
def _is_violated(limits: Floats, solution: Floats) -> bool:
    violated = False
    for row in range(len(solution)):
        violated |= (solution[row] < limits[LOWER, row]) | (solution[row] > limits[UPPER, row])
    return violated


@merged
def _most_violated(program: Program, parameters: Floats, solution: Floats) -> tuple[int, float]:
    limits = program.limits
    # Most searches end at once, and this check is far faster than the loop below.
    if not _is_violated(limits, solution):
        return -1, 0.0
    worst_row, worst_side, worst = -1, 0.0, 0.0
    for row in range(len(solution)):
        below, above = limits[LOWER, row] - solution[row], solution[row] - limits[UPPER, row]
        excess = below if below > above else above
        if excess * limits[INVERSE_NORM, row] > worst:
            side = 1.0 if below > above else -1.0
            if excess > _tolerance(program, parameters, row, bound_at(limits, row, side)):
                worst_row, worst_side, worst = row, side, excess * limits[INVERSE_NORM, row]
    return worst_row, worst_side


@inlined
def _activate(program: Program, active: ActiveSet, row: int, side: float) -> bool:
    """Add a violated row, first dropping rows that it depends on.

    Returns False if none can give way, with the row's coordinates in them left in `active.work`.
    """
    ensure_gram(program, row)
    inverse_norms, coordinates = program.limits[INVERSE_NORM], active.work
    multiplier = 0.0
    while True:
        size = active.counters[SIZE]
        pivot = extend_factor(program.gram, active, row)
        if pivot > _DEPENDENT * program.gram[row, row] and size + 1 < len(active.rows):
            active.rows[size], active.sides[size], active.multipliers[size] = row, side, multiplier
            active.counters[SIZE] = size + 1
            return True

        for k in range(size):
            coordinates[k] = active.factor[size, k]
        back_substitute(active.factor, size, coordinates)
        blocking, length = -ONE, np.inf
        for k in range(size):
            if abs(coordinates[k]) * inverse_norms[row] < 1e-11 * inverse_norms[active.rows[k]]:
                coordinates[k] = 0.0
            elif side * active.sides[k] * coordinates[k] > 0:
                reach = abs(active.multipliers[k] / coordinates[k])
                if reach < length:
                    blocking, length = k, reach
        if blocking < 0:
            return False
        multiplier += side * length
        for k in range(size):
            active.multipliers[k] -= side * length * coordinates[k]
        drop(active, blocking)


@entry
def _proves_infeasible(
    program: Program, active: ActiveSet, parameters: Floats, free: Floats, row: int, side: float
) -> bool:
    """Check Farkas' certificate from the rows themselves, not from the factor.

    `row` is a combination of the active rows, which keep it `gap` short of its bound. If the
    combination is off by a vector r, a feasible v could exist, but only with |v| >= gap / |r|.
    A conflict among the inputs' own limits is never trusted: on an unstable plant, rounding makes
    their rows look dependent.
    """
    limits, coordinates, size = program.limits, active.work, active.counters[SIZE]
    bound = bound_at(limits, row, side)
    gap = side * (bound - free[row])
    tolerance = _tolerance(program, parameters, row, bound)
    distance = abs(gap) * limits[INVERSE_NORM, row] if program.gram[row, row] > 0 else 0.0
    squared_residual = limits[SOFTNESS, row]
    involves_state = limits[HARD_ON_STATE, row] > 0
    for k in range(size):
        other = active.rows[k]
        involves_state |= limits[HARD_ON_STATE, other] > 0 and coordinates[k] != 0
        bound = bound_at(limits, other, active.sides[k])
        gap -= side * coordinates[k] * (bound - free[other])
        tolerance += abs(coordinates[k]) * _tolerance(program, parameters, other, bound)
        distance = max(distance, abs(bound - free[other]) * limits[INVERSE_NORM, other])
        squared_residual += coordinates[k] ** 2 * limits[SOFTNESS, other]
    for variable in range(len(program.forced)):
        residual = program.forced[variable, row]
        for k in range(size):
            residual -= coordinates[k] * program.forced[variable, active.rows[k]]
        squared_residual += residual * residual
    return (
        involves_state
        and gap > 1e5 * tolerance
        and gap > 1e7 * distance * np.sqrt(squared_residual)
    )
