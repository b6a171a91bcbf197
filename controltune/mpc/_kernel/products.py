"""Matrix products on the top left corners of work matrices, too small to be worth a BLAS call."""

from __future__ import annotations

import numpy as np

from controltune.numerics.compilation import borrowed, entry, merged
from oocopula.toolkit.checks import Floats

# In place of a literal 1, for which numba would compile a kernel that is passed it again.
ONE: int = np.intp(1)  # type: ignore[assignment]


@merged
def add_rows(out: Floats, weights: Floats, rows: Floats, terms: int, columns: int) -> None:
    """out[:columns] += weights[:terms] @ rows[:terms, :columns].

    It takes four rows at a time, as the loop is bound by reading and writing `out`.
    """
    for group in range(terms // 4):
        # An unsigned index needs no check for a negative one.
        first, second = np.uint64(4 * group), np.uint64(4 * group + 1)
        third, fourth = np.uint64(4 * group + 2), np.uint64(4 * group + 3)
        a, b, c, d = weights[first], weights[second], weights[third], weights[fourth]
        if a != 0 or b != 0 or c != 0 or d != 0:  # most of a dead time's weights are 0
            for j in range(columns):
                total = out[j] + a * rows[first, j] + b * rows[second, j]
                out[j] = total + c * rows[third, j] + d * rows[fourth, j]
    for k in range(np.uint64(terms - terms % 4), np.uint64(terms)):
        weight = weights[k]
        if weight != 0:
            for j in range(columns):
                out[j] += weight * rows[k, j]


@merged
def add_short_rows(out: Floats, weights: Floats, rows: Floats, terms: int, columns: int) -> None:
    """The same for a multiple of four columns, whose sums stay in registers."""
    for group in range(columns // 4):
        first, second = np.uint64(4 * group), np.uint64(4 * group + 1)
        third, fourth = np.uint64(4 * group + 2), np.uint64(4 * group + 3)
        a, b, c, d = out[first], out[second], out[third], out[fourth]
        for k in range(terms):
            a += weights[k] * rows[k, first]
            b += weights[k] * rows[k, second]
            c += weights[k] * rows[k, third]
            d += weights[k] * rows[k, fourth]
        out[first], out[second], out[third], out[fourth] = a, b, c, d


@merged
def combine(out: Floats, weights: Floats, rows: Floats, terms: int, columns: int) -> None:
    """out[:columns] = weights[:terms] @ rows[:terms, :columns]."""
    for j in range(columns):
        out[j] = 0.0
    add_rows(out, weights, rows, terms, columns)


@entry
def add_product(
    out: Floats, left: Floats, right: Floats, rows: int, terms: int, columns: int
) -> None:
    """out += left @ right."""
    for i in range(rows):
        add_rows(out[i], left[i], right, terms, columns)


@entry
def product(out: Floats, left: Floats, right: Floats, rows: int, terms: int, columns: int) -> None:
    """out = left @ right."""
    for i in range(rows):
        combine(out[i], left[i], right, terms, columns)


@entry
def add_symmetric_product(out: Floats, left: Floats, right: Floats, size: int, terms: int) -> None:
    """Add left @ right, known to be symmetric, to a symmetric `out`, which stays exactly so."""
    out, left, right = borrowed(out), borrowed(left), borrowed(right)
    for first in range(0, size, 8):  # each block of rows, as far as the diagonal
        last = min(first + 8, size)
        add_product(out[first:], left[first:], right, last - first, terms, last)
    for i in range(size):
        for j in range(i):
            out[j, i] = out[i, j]
