"""Matrices that are mostly zeros, as those of a plant with dead time are."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from controltune.numerics.compilation import merged
from oocopula.toolkit.checks import Floats

Sparse = NDArray[np.void]

_ENTRY = np.dtype([("row", np.uint32), ("column", np.uint32), ("value", np.float64)], align=True)


def sparse(matrix: Floats) -> Sparse:
    """The entries that are not zero, column by column."""
    columns, rows = np.nonzero(matrix.T)
    entries = np.empty(len(rows), _ENTRY)
    entries["row"], entries["column"], entries["value"] = rows, columns, matrix[rows, columns]
    return entries


@merged
def add_sparse(out: Floats, matrix: Sparse, vector: Floats) -> None:
    """out += matrix @ vector."""
    for k in range(len(matrix)):
        entry = matrix[k]
        out[entry["row"]] += entry["value"] * vector[entry["column"]]
