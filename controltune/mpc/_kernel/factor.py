"""The Gram matrix of the active rows, and its L D L' factor as rows come and go."""

from __future__ import annotations

from controltune.mpc._kernel.products import combine
from controltune.mpc._kernel.workspace import SIZE, SOFTNESS, ActiveSet, Program
from controltune.numerics.compilation import merged
from oocopula.toolkit.checks import Floats


@merged
def ensure_gram(program: Program, row: int) -> None:
    if program.has_gram[row]:
        return
    products, forced = program.gram[row], program.forced
    combine(products, forced[:, row], forced, len(forced), len(products))
    products[row] += program.limits[SOFTNESS, row]
    program.has_gram[row] = True


@merged
def add_response(
    out: Floats, start: Floats, gram: Floats, active: ActiveSet, multipliers: Floats
) -> None:
    """out = start + the response of every row to these multipliers of the active rows."""
    size, rows = active.counters[SIZE], active.rows
    for i in range(len(out)):
        out[i] = start[i]
    # Four rows at a time, as the loop is bound by reading and writing `out`.
    for k in range(0, size - 3, 4):
        first, second = gram[rows[k]], gram[rows[k + 1]]
        third, fourth = gram[rows[k + 2]], gram[rows[k + 3]]
        weights = multipliers[k], multipliers[k + 1], multipliers[k + 2], multipliers[k + 3]
        for i in range(len(out)):
            out[i] += (
                weights[0] * first[i]
                + weights[1] * second[i]
                + weights[2] * third[i]
                + weights[3] * fourth[i]
            )
    for k in range(size - size % 4, size):
        response, weight = gram[rows[k]], multipliers[k]
        for i in range(len(out)):
            out[i] += weight * response[i]


@merged
def forward_substitute(factor: Floats, size: int, vector: Floats) -> None:
    """vector = inverse(L D) vector."""
    for i in range(size):
        total = vector[i]
        for j in range(i):
            total -= factor[i, j] * vector[j]
        vector[i] = total
    for i in range(size):
        vector[i] /= factor[i, i]


@merged
def back_substitute(factor: Floats, size: int, vector: Floats) -> None:
    """vector = inverse(L') vector."""
    for i in range(size - 1, 0, -1):
        solved = vector[i]
        for j in range(i):
            vector[j] -= factor[i, j] * solved


@merged
def solve_gram(factor: Floats, size: int, vector: Floats) -> None:
    forward_substitute(factor, size, vector)
    back_substitute(factor, size, vector)


@merged
def extend_factor(gram: Floats, active: ActiveSet, row: int) -> float:
    """Write the factor's next line for `row`. Returns its squared distance from the active span."""
    size, factor = active.counters[SIZE], active.factor
    line = factor[size]
    for k in range(size):
        line[k] = gram[row, active.rows[k]]
    forward_substitute(factor, size, line)
    pivot = gram[row, row]
    for k in range(size):
        pivot -= line[k] * line[k] * factor[k, k]
    line[size] = pivot
    return pivot


@merged
def drop(active: ActiveSet, place: int) -> None:
    """Remove one active row, by a rank-one update of the lines below it (Gill et al., 1974)."""
    size, factor, column = active.counters[SIZE] - 1, active.factor, active.work
    weight = factor[place, place]
    for i in range(place, size):
        active.rows[i] = active.rows[i + 1]
        active.sides[i] = active.sides[i + 1]
        active.multipliers[i] = active.multipliers[i + 1]
        column[i] = factor[i + 1, place]
        for j in range(place):
            factor[i, j] = factor[i + 1, j]
    for j in range(place, size):
        entry, old_pivot = column[j], factor[j + 1, j + 1]
        factor[j, j] = old_pivot + weight * entry * entry
        gain = weight * entry / factor[j, j]
        weight *= old_pivot / factor[j, j]
        for i in range(j + 1, size):
            column[i] -= entry * factor[i + 1, j + 1]
            factor[i, j] = factor[i + 1, j + 1] + gain * column[i]
    active.counters[SIZE] = size
