"""Rectangular grids over an operating space: their regions, and interpolation between points."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.numerics.compilation import entry, merged
from oocopula.toolkit.arrays import Integers, matrix, numbers
from oocopula.toolkit.checks import Floats

MAX_AXES = 8


class Knots(NamedTuple):
    """A grid as kernels take it: one padded row of values for each axis."""

    values: Floats
    sizes: Integers


class Grid:
    """The product of increasing axes, one for each coordinate of the operating point.

    Each grid point is the centre of a *region*: the operating points that are nearest to it along
    every axis. Regions are numbered from 0, with the last axis running fastest.

    >>> grid = Grid([[900, 1300, 1700], [30, 60, 90, 120]])
    >>> len(grid), grid.regions([[1250, 95]]).tolist(), grid.neighbours(6)
    (12, [6], [2, 5, 7, 10])
    """

    def __init__(self, axes: Sequence[ArrayLike]) -> None:
        self.axes = tuple(numbers("an axis of the grid", axis) for axis in axes)
        if not 1 <= len(self.axes) <= MAX_AXES or any(axis.ndim != 1 for axis in self.axes):
            raise ValueError(f"a grid is a list of 1 to {MAX_AXES} axes, as in [[0, 1, 2]]")
        if any(not len(axis) or np.any(np.diff(axis) <= 0) for axis in self.axes):
            raise ValueError("each axis of a grid must be one or more increasing values")
        self.shape = tuple(len(axis) for axis in self.axes)
        padded = [np.pad(axis, (0, max(self.shape) - len(axis))) for axis in self.axes]
        self.knots = Knots(np.array(padded), np.array(self.shape, np.int64))

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def points(self) -> Floats:
        """The grid points, one row for each region."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(len(self), -1)

    def checked(self, points: ArrayLike) -> Floats:
        """Operating points as rows. With one axis, a flat list is a point for each entry."""
        array = numbers("points", points)
        if len(self.axes) == 1 and array.ndim == 1:
            array = array[:, None]
        return matrix("points", array, columns=len(self.axes))

    def regions(self, points: ArrayLike) -> Integers:
        """The region of each operating point."""
        rows = self.checked(points)
        regions = np.empty(len(rows), np.int64)
        _locate_each(self.knots, rows, regions)
        return regions

    def interpolate(self, table: Floats, points: ArrayLike) -> Floats:
        """Interpolate linearly in a table with a row for each grid point; flat past the edges."""
        rows = self.checked(points)
        values = np.empty((len(rows), table.shape[1]))
        _look_up_each(self.knots, table, rows, np.empty(len(self.axes)), values)
        return values

    def neighbours(self, region: int) -> list[int]:
        """The regions that share a side with this one."""
        places = np.indices(self.shape).reshape(len(self.shape), -1)
        return np.flatnonzero(np.abs(places - places[:, [region]]).sum(axis=0) == 1).tolist()

    def transitions(self, trajectories: Iterable[ArrayLike]) -> Integers:
        """How often trajectories of the operating point pass into region [j] from region [j, i]."""
        counts = np.zeros((len(self), len(self)), np.int64)
        for regions in map(self.regions, trajectories):
            changes = np.flatnonzero(np.diff(regions))
            np.add.at(counts, (regions[changes + 1], regions[changes]), 1)
        return counts


@merged
def _place(values: Floats, size: int, value: float) -> tuple[int, float]:
    """The knot at or below `value`, and the share of the way from it to the next."""
    knot = 0
    while knot < size - 1 and values[knot + 1] <= value:
        knot += 1
    if knot == size - 1 or value <= values[0]:
        return knot, 0.0
    return knot, (value - values[knot]) / (values[knot + 1] - values[knot])


@merged
def locate(knots: Knots, point: Floats) -> int:
    """The region of one operating point."""
    region = 0
    for axis in range(len(point)):
        knot, share = _place(knots.values[axis], knots.sizes[axis], point[axis])
        region = region * knots.sizes[axis] + knot + (share >= 0.5)
    return region


@merged
def look_up(knots: Knots, table: Floats, point: Floats, shares: Floats, out: Floats) -> None:
    """Interpolate between the corners of the cell that holds `point`. `shares` is work space."""
    lowest = 0
    for axis in range(len(point)):
        knot, shares[axis] = _place(knots.values[axis], knots.sizes[axis], point[axis])
        lowest = lowest * knots.sizes[axis] + knot
    for column in range(len(out)):
        out[column] = 0.0
    for corner in range(1 << len(point)):
        weight, offset = 1.0, 0
        for axis in range(len(point)):
            above = (corner >> axis) & 1
            weight *= shares[axis] if above else 1 - shares[axis]
            offset = offset * knots.sizes[axis] + above
        if weight > 0:  # a corner past the grid's edge has no weight, and no row
            for column in range(len(out)):
                out[column] += weight * table[lowest + offset, column]


@entry
def _locate_each(knots: Knots, points: Floats, regions: Integers) -> None:
    for row in range(len(points)):
        regions[row] = locate(knots, points[row])


@entry
def _look_up_each(knots: Knots, table: Floats, points: Floats, shares: Floats, out: Floats) -> None:
    for row in range(len(points)):
        look_up(knots, table, points[row], shares, out[row])
