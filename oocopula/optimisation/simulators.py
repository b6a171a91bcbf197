"""The one protocol that the optimiser simulates through, and users' functions fitted to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from oocopula.optimisation.goals import Goal
from oocopula.optimisation.spaces import Space
from oocopula.optimisation.study import Record, as_record
from oocopula.sequential.outcomes import as_number
from oocopula.toolkit.checks import Floats


@dataclass(frozen=True)
class Draws:
    """A run of consecutive random scenarios from one stream.

    Attributes
    ----------
    seed : tuple of int
        The stream.
    first, size : int
        Where the run starts in the stream, and how many scenarios it has.
    """

    seed: tuple[int, ...]
    first: int
    size: int

    def generator(self) -> np.random.Generator:
        """One generator, to draw all of these scenarios from."""
        return np.random.default_rng((*self.seed, self.first))


class Simulator(Protocol):
    """Anything that scores points of the unit box on random scenarios."""

    def __call__(self, points: Floats, draws: Draws) -> Mapping[str, Floats]:
        """Simulate every point on every scenario.

        All randomness must come from `draws`. The scenarios must be independent of each other,
        and should be the same for every point.

        Parameters
        ----------
        points : array of shape (points, coordinates)
        draws : Draws

        Returns
        -------
        mapping
            For each quantity, an array of shape (points, draws.size). NaN is a failure.
        """


@dataclass(frozen=True)
class EachCall:
    """The `Simulator` for a function `simulate(parameters, rng)` that makes one draw a call.

    Each scenario has a seed of its own, so the results do not depend on how calls are grouped. An
    exception carries the calls that finished before it, as `finished_calls`.

    Attributes
    ----------
    simulate : callable
    space : Space
    goal : Goal
        Names the quantities to keep.
    """

    simulate: Callable[..., Any]
    space: Space
    goal: Goal

    def __call__(self, points: Floats, draws: Draws) -> Record:
        candidates, rows = self.space.parameters(points), list[list[float]]()
        # An array of 32-bit words seeds NumPy's generators in half the time that a tuple takes.
        words = np.append(np.random.SeedSequence(draws.seed).generate_state(4), np.uint32(0))
        try:
            for draw in range(draws.first, draws.first + draws.size):
                words[-1] = draw
                for parameters in candidates:
                    rng = np.random.Generator(np.random.PCG64(words.copy()))
                    rows.append(self._row(self.simulate(parameters.copy(), rng)))
        except (Exception, KeyboardInterrupt) as error:
            columns = np.reshape(rows, (-1, len(self.goal.names))).T[:, :, None]
            called = points[np.arange(len(rows)) % len(points)]
            error.finished_calls = called, dict(zip(self.goal.names, columns, strict=True))  # type: ignore[union-attr]
            raise
        values = np.reshape(rows, (draws.size, len(points), -1)).T
        return dict(zip(self.goal.names, values, strict=True))

    def _row(self, returned: Any) -> list[float]:
        return [as_number("simulate", value) for value in _quantities(returned, self.goal)]


@dataclass(frozen=True)
class Batched:
    """The `Simulator` for a vectorised function `simulate(parameters, rng, draws)`.

    Attributes
    ----------
    simulate : callable
        Each parameter comes as a column, with a row for each candidate.
    space : Space
    goal : Goal
        Names the quantities to keep.
    """

    simulate: Callable[..., Any]
    space: Space
    goal: Goal

    def __call__(self, points: Floats, draws: Draws) -> Record:
        columns = {name: values[:, None] for name, values in self.space.columns(points).items()}
        returned = self.simulate(columns, draws.generator(), draws.size)
        values = as_record(
            dict(zip(self.goal.names, _quantities(returned, self.goal), strict=True))
        )
        full = len(points), draws.size
        for name, array in values.items():
            # One random value, repeated along a row, would count as many independent tests.
            if array.shape != full:
                raise ValueError(
                    "a batched simulate must return a row for each candidate and a column for each"
                    f" draw, here {full}, but {name} has shape {array.shape}. Take random values"
                    " with size=draws; to a quantity with no randomness, add np.zeros(draws)"
                )
        # The function may write its next results into the same arrays.
        return {name: array.copy() for name, array in values.items()}


def _quantities(returned: Any, goal: Goal) -> list[Any]:
    """A lone number is the objective, and a lone NaN or inf fails the whole draw."""
    names = goal.names
    if hasattr(returned, "keys"):
        try:
            return [returned[name] for name in names]
        except KeyError as error:
            raise ValueError(
                f"simulate returned {', '.join(map(repr, returned.keys()))}, but no {error}; name"
                " the quantity to minimise in objective, and any others in limits"
            ) from None
    if names != (goal.objective,) and not (isinstance(returned, float) and not returned < np.inf):
        raise TypeError(f"simulate must return a dict with {', '.join(map(repr, names))}")
    return [returned] * len(names)
