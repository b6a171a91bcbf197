"""What a gain-scheduled controller knows of its plant: maps, local models and limits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc import Model
from controltune.scheduling.grid import Grid
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, numbers, positive_vector, vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import plain

MAX_REGIONS = 2000


class SteadyStateMaps:
    """The steady state `x` that the input `u` gives, over a grid of operating points (6.16-17).

    Called with operating points, it returns (x, u), interpolated linearly and flat past the edges.

    Parameters
    ----------
    axes : sequence of array
        The rising values of each coordinate of the operating point.
    x, u : array
        Each has the grid's shape and then one more axis, or else a row for each grid point.

    Examples
    --------
    >>> SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 5])([4])
    (array([[4.]]), array([[2.]]))
    """

    def __init__(self, axes: Sequence[ArrayLike], x: ArrayLike, u: ArrayLike) -> None:
        self.grid = Grid(axes)
        self.x, self.u = self._rows("x", x), self._rows("u", u)
        self.table = np.hstack([self.x, self.u])

    def _rows(self, name: str, values: ArrayLike) -> Floats:
        table = numbers(f"the map of {name}", values)
        if self.grid.shape not in (table.shape, table.shape[:-1]):
            table = matrix(f"the map of {name}", table, len(self.grid))
        return table.reshape(len(self.grid), -1)

    def __call__(self, points: ArrayLike) -> tuple[Floats, Floats]:
        values = self.grid.interpolate(self.table, points)
        return values[:, : self.x.shape[1]], values[:, self.x.shape[1] :]

    def to_dict(self) -> dict[str, Any]:
        """The arguments that make these maps again.

        :meta private:
        """
        return {"axes": self.grid.axes, "x": self.x, "u": self.u}


class ScheduledPlant:
    """A plant as local linear models about its steady-state maps (thesis section 6.3.1).

    All is in the plant's own units.

    Parameters
    ----------
    axes : sequence of array
        The rising values of each coordinate of the grid. A *region* is the set of operating points
        nearest to one grid point. Regions are numbered from 0, with the last axis running fastest.
    maps : SteadyStateMaps
        The steady state and input at each operating point.
    A, B : array
        A model for each region, in deviations from the maps, at `sample_time`.
    C : array
        The outputs y = C x, which are to follow the map of x.
    sample_time : float
        The time between one move and the next.
    horizon : int
        The number of samples that a controller looks ahead.
    u_min, u_max, slew : array
        Limits on the input and on its change in a sample.
    trim : array
        How far the input may stray from its map (B.111).
    state_constraints : (M, f), optional
        Meaning M x <= f.
    x_scale, u_scale : array
        Typical deviations. The weights Q and R apply to the states and inputs divided by these, so
        that weights near 1 are a sensible start.
    output_names : sequence of str, optional
        Labels for plots and tables.

    Examples
    --------
    >>> maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    >>> plant = ScheduledPlant([[5]], maps, [[[0.8]]], [[[0.2]]], [[1]], sample_time=1)
    >>> plant.reference([4])
    array([[4.]])
    """

    def __init__(
        self,
        axes: Sequence[ArrayLike],
        maps: SteadyStateMaps,
        A: ArrayLike,
        B: ArrayLike,
        C: ArrayLike,
        *,
        sample_time: float,
        horizon: int = 10,
        u_min: ArrayLike = -np.inf,
        u_max: ArrayLike = np.inf,
        slew: ArrayLike = np.inf,
        trim: ArrayLike = np.inf,
        state_constraints: tuple[ArrayLike, ArrayLike] | None = None,
        x_scale: ArrayLike = 1.0,
        u_scale: ArrayLike = 1.0,
        output_names: Sequence[str] | None = None,
    ) -> None:
        self.grid, self.maps = Grid(axes), maps
        if len(self.grid.axes) != len(maps.grid.axes):
            raise ValueError("axes and maps must have the same number of coordinates")
        self.regions = checks.whole("the number of regions", len(self.grid), 1, MAX_REGIONS)
        self.states, self.inputs = n, m = maps.x.shape[1], maps.u.shape[1]
        self.A, self.B = self._models("A", A, n), self._models("B", B, m)
        self.C = matrix("C", C, columns=n)
        self.outputs = len(self.C)
        if self.outputs > m or np.linalg.matrix_rank(self.C) < self.outputs:
            raise ValueError(f"C must have independent rows, and at most one for each input ({m})")
        self.output_names = tuple(output_names or (f"y{i + 1}" for i in range(self.outputs)))
        if len(self.output_names) != self.outputs:
            raise ValueError(f"output_names must hold {self.outputs} name(s), one a row of C")
        self.sample_time = checks.positive("sample_time", sample_time)
        self.horizon = checks.whole("horizon", horizon)

        self.u_min = vector("u_min", u_min, m, infinite=True)
        self.u_max = vector("u_max", u_max, m, infinite=True)
        if np.any((maps.u < self.u_min) | (maps.u > self.u_max)):
            raise ValueError("the map of u must lie between u_min and u_max")
        self.slew = positive_vector("slew", slew, m, infinite=True)
        self.trim = positive_vector("trim", trim, m, infinite=True)
        self.M, self.f = np.empty((0, n)), np.empty(0)
        if state_constraints is not None:
            M, f = state_constraints
            self.M = matrix("the matrix of state_constraints", M, columns=n)
            self.f = vector("the bound of state_constraints", f, len(self.M))

        self.x_scale = positive_vector("x_scale", x_scale, n)
        self.u_scale = positive_vector("u_scale", u_scale, m)
        self.scales = np.r_[self.x_scale, self.u_scale]
        scaled = self.C * self.x_scale
        self.scaled_C = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)

    def _models(self, name: str, values: ArrayLike, columns: int) -> Floats:
        stack, shape = numbers(name, values), (self.states, columns)
        if stack.shape not in ((self.regions, *shape), (*self.grid.shape, *shape)):
            raise ValueError(
                f"{name} must have shape {(self.regions, *shape)}, a matrix for each region,"
                f" not {stack.shape}"
            )
        return stack.reshape(self.regions, *shape)

    def scaled_matrices(self, region: int) -> tuple[Floats, Floats]:
        """A region's A and B, between scaled deviations.

        :meta private:
        """
        rows = self.x_scale[:, None]
        return self.A[region] * self.x_scale / rows, self.B[region] * self.u_scale / rows

    def local_model(self, region: int, *, integrate: bool = False) -> Model:
        """A region's model and limits, in scaled deviations from its grid point's steady state.

        :meta private:
        """
        return self.limited_model(region, *self.scaled_matrices(region), integrate=integrate)

    def limited_model(self, region: int, A: Floats, B: Floats, *, integrate: bool) -> Model:
        """Any scaled model whose first states are the plant's, under a region's limits.

        :meta private:
        """
        (x,), (u,) = self.maps(self.grid.points[region : region + 1])
        further = ((0, 0), (0, len(A) - self.states))
        constraints = np.pad(self.M * self.x_scale, further), self.f - self.M @ x
        return Model(
            A,
            B,
            np.pad(self.scaled_C, further),
            sample_time=self.sample_time,
            horizon=self.horizon,
            u_min=np.maximum(self.u_min - u, -self.trim) / self.u_scale,
            u_max=np.minimum(self.u_max - u, self.trim) / self.u_scale,
            slew=self.slew / self.u_scale,
            state_constraints=constraints if len(self.f) else None,
            integrate=integrate,
        )

    @cached_property
    def integrating_models(self) -> list[Model]:
        """Every region's model with its integrators (6.24-25)."""
        return [self.local_model(region, integrate=True) for region in range(self.regions)]

    def reference(self, points: ArrayLike) -> Floats:
        """The outputs wanted at these operating points.

        Parameters
        ----------
        points : array
            A row for each operating point.

        Returns
        -------
        array
            A row for each point.
        """
        return self.maps(points)[0] @ self.C.T

    def same_as(self, other: ScheduledPlant) -> bool:
        """Whether `other` describes the same plant.

        :meta private:
        """
        return other is self or plain(other) == plain(self)

    def to_dict(self) -> dict[str, Any]:
        """The plant as plain fields, for `from_dict`.

        :meta private:
        """
        same = ("A", "B", "C", "sample_time", "horizon", "u_min", "u_max", "slew", "trim")
        return {
            "axes": self.grid.axes,
            "maps": self.maps.to_dict(),
            **{name: getattr(self, name) for name in (*same, "x_scale", "u_scale", "output_names")},
            "state_constraints": (self.M, self.f) if len(self.f) else None,
        }

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> ScheduledPlant:
        """The plant that `to_dict` describes.

        :meta private:
        """
        return cls(**{**fields, "maps": SteadyStateMaps(**fields["maps"])})
