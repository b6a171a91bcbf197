"""Where the search may go: the unit box, and named parameters laid over it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats

MAX_COORDINATES = 1000
# A distribution without an end is searched as far as this share of it.
_TAIL = 1e-3
_KNOTS = np.linspace(0, 1, 2049)
# Up to this many unordered choices get a coordinate each, so that none lies between two others.
_FEW_CHOICES = 12


@dataclass(frozen=True, eq=False)
class Box:
    """The unit box that the optimiser searches.

    Attributes
    ----------
    size : int
        The number of coordinates.
    start : array, optional
        A point to search from, and to compare the result with.
    cells : array, optional
        For a coordinate that is rounded, the width over which nothing changes; otherwise 0.
    leading : sequence of int, optional
        Coordinates to search first, with the others held at 0.5.
    choices : sequence of slice
        Groups of coordinates in which only the place of the largest matters.
    steps : array, optional
        For each coordinate, a step that changes the start's value by about half of itself.
    """

    size: int
    start: Floats | None = None
    cells: Floats | None = None
    leading: Sequence[int] | None = None
    choices: Sequence[slice] = ()
    steps: Floats | None = None


class Space:
    """Named parameters, each a function of some coordinates of the unit box.

    Parameters
    ----------
    space : mapping
        For each name: a pair `(low, high)`, a `scipy.stats` distribution, a range, or a list.
    start : mapping, optional
        A value for each name.

    Attributes
    ----------
    box : Box
    """

    def __init__(self, space: Mapping[str, Any], start: Mapping[str, Any] | None = None) -> None:
        if not isinstance(space, Mapping) or not space:
            raise TypeError('space must name some parameters, as in {"gain": (0, 1)}')
        self._axes = {name: _axis(f"space[{name!r}]", given) for name, given in space.items()}
        widths = [axis.width for axis in self._axes.values()]
        checks.whole("the number of coordinates in space", sum(widths), 1, MAX_COORDINATES)
        ends = np.cumsum(widths)
        self._slices = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]
        point = steps = None
        if start is not None:
            if set(start) != set(space):
                names = ", ".join(map(repr, space))
                raise ValueError(f"start must give a value for each of {names}")
            axes = self._axes.items()
            point = np.hstack([axis.locate(f"start[{name!r}]", start[name]) for name, axis in axes])
            steps = np.repeat([axis.step for axis in self._axes.values()], widths)
        cells = np.repeat([axis.cell for axis in self._axes.values()], widths)
        choices = [part for part in self._slices if part.stop - part.start > 1]
        self.box = Box(sum(widths), point, cells, choices=choices, steps=steps)

    def columns(self, points: Floats) -> dict[str, NDArray[Any]]:
        """Each parameter's values at these points."""
        axes = zip(self._axes.items(), self._slices, strict=True)
        return {name: axis(points[:, part]) for (name, axis), part in axes}

    def parameters(self, points: Floats) -> list[dict[str, Any]]:
        """The parameters of each point, as plain Python values."""
        columns = [column.tolist() for column in self.columns(points).values()]
        return [dict(zip(self._axes, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_dict(self) -> dict[str, Any]:
        """What identifies the space in a study."""
        return {name: [k, axis.identity()] for k, (name, axis) in enumerate(self._axes.items())}


class _Continuous:
    """A quantile function, as straight lines between knots: SciPy's own is slow to call."""

    width, cell, step = 1, 0.0, 1.0

    def __init__(self, knots: Floats, values: Floats, support: tuple[float, float]) -> None:
        self.knots, self.values, self.support = knots, values, support
        self.start = np.nan, 0.0

    def __call__(self, coordinates: Floats) -> Floats:
        values = self.quantile(coordinates[:, 0])
        values[coordinates[:, 0] == self.start[0]] = self.start[1]
        return values

    def quantile(self, coordinates: Floats) -> NDArray[Any]:
        return np.interp(coordinates, self.knots, self.values)

    def locate(self, name: str, value: Any) -> float:
        value = checks.real(name, value, *self.support)
        near = value + (abs(value) or 1.0) * np.array([-0.25, 0, 0.25])
        below, coordinate, above = np.interp(near, self.values, self.knots)
        self.start, self.step = (coordinate, value), above - below
        return coordinate

    def identity(self) -> Any:
        return np.interp(np.linspace(0, 1, 9), self.knots, self.values)


class _Discrete(_Continuous):
    """A distribution with too many values to list. Its own quantile function picks among them."""

    def __init__(self, distribution: Any, levels: Floats, values: NDArray[Any]) -> None:
        super().__init__(_KNOTS, values, distribution.support())
        self.distribution, self.levels = distribution, levels

    def quantile(self, coordinates: Floats) -> NDArray[Any]:
        levels = np.interp(coordinates, self.knots, self.levels)
        return _quantiles(self.distribution, levels).astype(self.values.dtype)

    def locate(self, name: str, value: Any) -> float:
        coordinate = super().locate(name, value)
        if not self.distribution.pmf(value):
            raise ValueError(f"{name} is {value!r}, which its distribution in space never gives")
        return coordinate


class _Whole:
    width, step = 1, 1.0

    def __init__(self, values: range) -> None:
        self.values, self.cell = values, 1 / len(values)

    def __call__(self, coordinates: Floats) -> NDArray[Any]:
        return self.values.start + self.values.step * _cell(coordinates, len(self.values))

    def locate(self, name: str, value: Any) -> float:
        value = checks.whole(name, value, min(self.values[0], self.values[-1]))
        self.step = self.cell * max(1, abs(value / self.values.step) / 2)
        return (_place(name, value, self.values) + 0.5) * self.cell

    def identity(self) -> Any:
        return repr(self.values)


class _Choice:
    step = 1.0

    def __init__(self, choices: list[Any]) -> None:
        self.choices = choices
        self.values: NDArray[Any] = np.fromiter(choices, object, len(choices))
        kinds = set(map(type, choices))
        if len(kinds) == 1 and kinds <= {bool, int, float, str}:
            self.values = np.array(choices)
        ordered = kinds <= {int, float} and choices in (sorted(choices), sorted(choices)[::-1])
        self.width = len(choices) if 2 < len(choices) <= _FEW_CHOICES and not ordered else 1
        self.cell = 1 / len(set(choices) if ordered else choices)

    def __call__(self, coordinates: Floats) -> NDArray[Any]:
        if self.width > 1:
            return self.values[coordinates.argmax(axis=1)]
        return self.values[_cell(coordinates, len(self.values))]

    def locate(self, name: str, value: Any) -> Any:
        place = _place(name, value, self.choices)
        if self.width > 1:
            return np.where(np.arange(self.width) == place, 0.6, 0.45)
        return (place + self.choices.count(value) / 2) / len(self.choices)

    def identity(self) -> Any:
        # The text of a function or an object holds its address, which changes between runs.
        return [
            choice
            if isinstance(choice, int | float | str | None)
            else getattr(choice, "__name__", type(choice).__name__)
            for choice in self.choices
        ]


def _axis(name: str, given: Any) -> _Continuous | _Whole | _Choice:
    if isinstance(given, tuple) and len(given) == 2:
        low, high = checks.array(f"{name}, a pair (low, high) or a list of choices,", given, 1)
        if low > high:
            raise ValueError(f"{name} must run from low to high, not {given}")
        return _Continuous(np.array([0.0, 1.0]), np.array([low, high]), (low, high))
    if hasattr(given, "ppf") or hasattr(given, "icdf"):
        return _distribution(name, given)
    choices = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(choices, range | list):
        raise TypeError(
            f"{name} must be a pair (low, high), a scipy.stats distribution, a range or a list of"
            f" choices, not {given!r}; to fix a value, give a list of one"
        )
    if not choices:
        raise ValueError(f"{name} is empty")
    return _Whole(choices) if isinstance(choices, range) else _Choice(choices)


def _distribution(name: str, given: Any) -> _Continuous | _Choice:
    low, high = checks.floats(f"{name}'s support", given.support())
    first, last = np.where(np.isinf([low, high]), _TAIL, 1e-12)
    levels = first + (1 - first - last) * _KNOTS
    values: NDArray[Any] = checks.array(f"{name}'s quantile", _quantiles(given, levels), 1)
    # SciPy's older discrete distributions have no density, and its newer ones an infinite one.
    if hasattr(given, "pdf") and not np.isinf(given.pdf(values)).all():
        return _Continuous(_KNOTS, values, (low, high))
    between = _quantiles(given, (levels[1:-2] + levels[2:-1]) / 2)
    if np.all(np.r_[values, between] % 1 == 0) and np.abs(values).max() < 2**63:
        values = values.astype(np.int64)
    if np.isin(between, values).all():
        return _Choice(values.tolist())
    return _Discrete(given, levels, values)


def _quantiles(distribution: Any, levels: Floats) -> Floats:
    return distribution.ppf(levels) if hasattr(distribution, "ppf") else distribution.icdf(levels)


def _cell(coordinates: Floats, count: int) -> NDArray[np.int64]:
    return np.minimum((coordinates[:, 0] * count).astype(np.int64), count - 1)


def _place(name: str, value: Any, choices: Sequence[Any]) -> int:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, which is not one of its choices in space")
    return choices.index(value)
