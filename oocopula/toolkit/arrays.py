"""Checks that turn what users pass into vectors and matrices of known size."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

Integers = NDArray[np.int64]


def numbers(name: str, value: ArrayLike, *, infinite: bool = False) -> Floats:
    """A float copy of `value`, which must be real, and finite unless `infinite` allows that."""
    return checks.array(name, value, infinite=infinite).copy()


def vector(name: str, value: ArrayLike, size: int, *, infinite: bool = False) -> Floats:
    """`size` numbers, from a row, a column, or one number that stands for them all."""
    array = numbers(name, value, infinite=infinite)
    if array.ndim == 0:
        return np.full(size, float(array))
    if array.size != size or array.squeeze().ndim > 1:
        raise ValueError(f"{name} must have length {size}, not shape {array.shape}")
    return array.reshape(size)


def positive_vector(name: str, value: ArrayLike, size: int, *, infinite: bool = False) -> Floats:
    """A `vector` whose entries are all above 0."""
    values = vector(name, value, size, infinite=infinite)
    if np.any(values <= 0):
        raise ValueError(f"{name} must be above 0, not {values}")
    return values


def matrix(
    name: str,
    value: ArrayLike,
    rows: int | None = None,
    columns: int | None = None,
    *,
    stack: bool = False,
) -> Floats:
    """A matrix of the sizes given or, if allowed, a `stack` of them.

    A flat list is one row, or one column if `rows` is given.
    """
    array = numbers(name, value)
    shape = array.shape
    if array.ndim < 2:
        array = array.reshape((-1, 1) if rows not in (None, 1) else (1, -1))
    fits = rows in (None, array.shape[-2]) and columns in (None, array.shape[-1])
    if array.ndim > 2 + stack or not fits or not array.size:
        sizes = [f"{n} {unit}" for n, unit in ((rows, "rows"), (columns, "columns")) if n]
        wanted = f" with {' and '.join(sizes)}" if sizes else ""
        raise ValueError(f"{name} must be a matrix{wanted}, not of shape {shape}")
    return array


def weight(
    name: str, value: ArrayLike, size: int, *, definite: bool, stack: bool = False
) -> Floats:
    """A cost matrix, from a matrix, its diagonal, or a multiple of the identity."""
    array = numbers(name, value)
    if array.ndim < 2:
        array = np.diag(vector(name, array, size))
    array = matrix(name, array, size, size, stack=stack)
    # Judged with a unit diagonal, so that the units of the states and inputs do not matter.
    scale = np.sqrt(np.abs(np.diagonal(array, axis1=-2, axis2=-1)))
    scale[scale == 0] = 1.0
    balanced = array / scale[..., None] / scale[..., None, :]
    if np.abs(balanced - balanced.mT).max() > 1e-8:
        raise ValueError(f"{name} must be symmetric")
    least_eigenvalue = 1e-15 if definite else -1e-10
    try:
        np.linalg.cholesky(balanced - least_eigenvalue * np.eye(size))
    except np.linalg.LinAlgError:
        kind = "definite" if definite else "semidefinite"
        raise ValueError(f"{name} must be positive {kind}") from None
    return (array + array.mT) / 2


def as_writable(array: ArrayLike) -> Floats:
    """A float array in the one form that kernels take: numba compiles again for any other."""
    return np.require(array, np.float64, ["C", "W"])
