"""The affine control law of one active set, which solves most steps without a search.

`law[j]` is each row's gain from parameter j, and `law[-2]` and `law[-1]` are the limits within
which the sum must lie for the set to be optimal. An active row is replaced by its multiplier,
which must keep its sign.
"""

from __future__ import annotations

import numpy as np

from controltune.mpc._kernel.active_set import TOLERANCE, bound_at
from controltune.mpc._kernel.factor import add_response, solve_gram
from controltune.mpc._kernel.products import combine
from controltune.mpc._kernel.workspace import INVERSE_NORM, LOWER, SIZE, UPPER, ActiveSet, Program
from controltune.numerics.compilation import entry, merged
from oocopula.toolkit.checks import Floats


@entry
def build_law(program: Program, active: ActiveSet, law: Floats, move_law: Floats) -> bool:
    """Returns False if the active rows are too nearly dependent for an accurate law."""
    limits, multipliers, size = program.limits, active.work, active.counters[SIZE]
    parameters = len(program.free)
    zeros = law[parameters + 1]
    for row in range(len(zeros)):
        zeros[row] = 0.0
    for j in range(parameters + 1):
        is_constant = j == parameters
        free, gains = zeros if is_constant else program.free[j], law[j]
        scale = 0.0
        for k in range(size):
            row = active.rows[k]
            multipliers[k] = bound_at(limits, row, active.sides[k]) if is_constant else -free[row]
            scale = max(scale, abs(multipliers[k]) * limits[INVERSE_NORM, row])
        if scale > 0:
            solve_gram(active.factor, size, multipliers)
            add_response(gains, free, program.gram, active, multipliers)
        else:
            for row in range(len(gains)):
                gains[row] = free[row]
        for i in range(move_law.shape[1]):
            move_law[j, i] = gains[i]
        for k in range(size):
            row = active.rows[k]
            target = bound_at(limits, row, active.sides[k]) if is_constant else 0.0
            if not abs(gains[row] - target) * limits[INVERSE_NORM, row] <= TOLERANCE / 10 * scale:
                return False
            if row < move_law.shape[1]:
                move_law[j, row] = target
            gains[row] = active.sides[k] * multipliers[k]

    # The constant term moves into the limits, and its place is reused.
    constant, low, high = law[parameters], law[parameters], law[parameters + 1]
    for k in range(size):
        multipliers[k] = constant[active.rows[k]]
    for row in range(len(constant)):
        lower, upper, offset = limits[LOWER, row], limits[UPPER, row], constant[row]
        low[row] = lower - TOLERANCE * abs(lower) - offset
        high[row] = upper + TOLERANCE * abs(upper) - offset
    for k in range(size):
        low[active.rows[k]], high[active.rows[k]] = -multipliers[k], np.inf
    return True


@merged
def clip(value: float, lower: float, upper: float) -> float:
    value = value if value > lower else lower
    return value if value < upper else upper


@merged
def law_holds(law: Floats, parameters: Floats, values: Floats) -> bool:
    """Whether the law is optimal at these parameters. `values` is scratch, one for each row."""
    count, failures = len(parameters), 0
    combine(values, parameters, law, count, len(values))
    for row in range(len(values)):
        # Written so that NaN fails, and without branches so that the loop vectorises.
        failures += not ((values[row] >= law[count, row]) & (values[row] <= law[count + 1, row]))
    return failures == 0


@entry
def steps_within_law(law: Floats, path: Floats, steps: int, values: Floats) -> int:
    """At how many of the first `steps` columns of `path`, in a row, `law_holds`.

    Most rows are within their limits on the whole of a box around the path, so that only the others
    are checked at each step. `values` and the last row of `path` are scratch.
    """
    count, centres, reaches = len(path) - 1, values[0], values[1]
    for row in range(len(centres)):
        centres[row] = reaches[row] = 0.0
    for j in range(count):
        centre, half_width = _span(path[j], steps)
        for row in range(len(centres)):
            centres[row] += centre * law[j, row]
            reaches[row] += half_width * abs(law[j, row])
    low, high = law[count], law[count + 1]
    for row in range(len(centres)):
        centre, reach = centres[row], reaches[row]
        if not ((centre - reach >= low[row]) & (centre + reach <= high[row])):
            steps = _steps_within(low[row], high[row], law[:, row], path, steps)
    return steps


@merged
def _steps_within(low: float, high: float, gains: Floats, path: Floats, steps: int) -> int:
    """The same for one row."""
    along, failures = path[-1], 0
    combine(along, gains, path, len(path) - 1, steps)
    for k in range(steps):
        failures += not ((along[k] >= low) & (along[k] <= high))
    if failures:
        steps = 0
        while low <= along[steps] <= high:
            steps += 1
    return steps


@merged
def _span(signal: Floats, steps: int) -> tuple[float, float]:
    """The middle of the first `steps` values and their greatest distance from it, or NaN."""
    centre, half_width = (signal[0] + signal[steps - 1]) / 2, 0.0
    for k in range(steps):
        distance = abs(signal[k] - centre)
        half_width = distance if distance > half_width else half_width
    return centre, half_width
