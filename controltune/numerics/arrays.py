"""Checks that turn what users pass into vectors and matrices of known size."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocopula.toolkit.arrays import matrix as matrix
from oocopula.toolkit.arrays import numbers as numbers
from oocopula.toolkit.arrays import positive_vector as positive_vector
from oocopula.toolkit.arrays import vector as vector
from oocopula.toolkit.checks import Floats

Integers = NDArray[np.int64]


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
