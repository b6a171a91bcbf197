"""Dense algebra other than products, on the top left corners of work matrices."""

from __future__ import annotations

import numpy as np

from controltune.mpc._kernel.products import ONE, add_product
from controltune.numerics.compilation import entry, merged
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats


@entry
def fill_zeros(matrix: Floats) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@entry
def copy(out: Floats, source: Floats, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(columns):
            out[i, j] = source[i, j]


@entry
def transpose(out: Floats, source: Floats, rows: int, columns: int) -> None:
    """`rows` and `columns` are those of `source`."""
    for i in range(rows):
        for j in range(columns):
            out[j, i] = source[i, j]


@entry
def inverse_root(out: Floats, matrix: Floats, size: int) -> None:
    """The upper triangular T with T T' = inverse(matrix), which is overwritten.

    T holds NaN or inf unless `matrix` is positive definite.
    """
    for i in range(size):
        for j in range(size):
            out[i, j] = 1.0 if i == j else 0.0
    for j in range(size):
        scale = 1 / np.sqrt(matrix[j, j])
        for i in range(size):
            out[i, j] *= scale
        for k in range(j + 1, size):
            entry = matrix[j, k] * scale
            for i in range(j + 1):
                out[i, k] -= entry * out[i, j]
            for i in range(k, size):
                matrix[k, i] -= entry * scale * matrix[j, i]


@merged
def invert(matrix: Floats, size: int, multiples: Floats, pivots: Integers) -> None:
    """Gauss-Jordan elimination in place, with row pivoting. The last two arguments are scratch."""
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            if abs(matrix[i, k]) > abs(matrix[pivot, k]):
                pivot = i
        pivots[k], scale = pivot, 1 / matrix[pivot, k]
        matrix[pivot, k] = 1.0
        for j in range(size):
            matrix[pivot, j], matrix[k, j] = matrix[k, j], matrix[pivot, j] * scale
        for i in range(size):
            multiples[i, 0] = 0.0
            if i != k:
                multiples[i, 0], matrix[i, k] = -matrix[i, k], 0.0
        add_product(matrix, multiples, matrix[k:], size, ONE, size)
    for k in range(size - 1, -1, -1):
        if pivots[k] != k:
            for i in range(size):
                matrix[i, k], matrix[i, pivots[k]] = matrix[i, pivots[k]], matrix[i, k]


@merged
def dot(left: Floats, right: Floats, size: int) -> float:
    total = left[0] * right[0]
    for k in range(1, size):
        total += left[k] * right[k]
    return total


@merged
def flushed(value: float) -> float:
    """0 for a tiny value: on some processors, subnormals slow a settled loop a hundredfold."""
    return 0.0 if abs(value) < 1e-140 else value


@entry
def repeats(stack: Floats, k: int) -> bool:
    """Whether matrix `k` of a stack equals the one before it."""
    for i in range(stack.shape[1]):
        for j in range(stack.shape[2]):
            if k == 0 or stack[k, i, j] != stack[k - 1, i, j]:
                return False
    return True
