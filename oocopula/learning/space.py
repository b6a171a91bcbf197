"""A box of inputs, with designs that fill it and a global search over it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix
from oocopula.toolkit.checks import Floats

MAX_COORDINATES = 10
_MARGIN = 0.15
_POPULATION = 24


@dataclass(frozen=True, eq=False)
class Space:
    """The box between `low` and `high`. Models work in its image, the unit box.

    :meta private:
    """

    low: Floats
    high: Floats

    @classmethod
    def checked(cls, bounds: ArrayLike) -> Space:
        low, high = matrix("bounds", bounds, columns=2).T
        if not 0 < len(low) <= MAX_COORDINATES or np.any(low >= high):
            raise ValueError(
                f"bounds must be (low, high), with low < high, for each of up to {MAX_COORDINATES}"
                f" coordinates, not {np.column_stack([low, high]).tolist()}"
            )
        return cls(low, high)

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def spans(self) -> Floats:
        return self.high - self.low

    @property
    def bounds(self) -> Floats:
        return np.column_stack([self.low, self.high])

    def rows(self, name: str, points: ArrayLike, *, inside: bool = False) -> Floats:
        """One or more points, a row each. With one coordinate, a flat list is several points."""
        rows = checks.array(name, points)
        if self.size == 1 and rows.ndim < 2:
            rows = rows.reshape(-1, 1)
        if rows.ndim > 2 or rows.shape[-1:] != (self.size,) or not rows.size:
            raise ValueError(
                f"{name} must have {self.size} coordinate(s), like bounds, not shape {rows.shape}"
            )
        rows = np.atleast_2d(rows)
        if inside and (outside := np.abs(self.to_unit(rows) - 0.5).max(axis=1) > 0.5 + 1e-9).any():
            raise ValueError(f"{name}: {rows[outside][0].tolist()} lies outside the bounds")
        return rows

    def to_unit(self, points: Floats) -> Floats:
        return (points - self.low) / self.spans

    def nearest(self, unit: Floats, candidates: ArrayLike | None) -> Floats:
        """The point whose image is nearest to `unit`, among `candidates` or in the whole box."""
        if candidates is None:
            return self.low + unit * self.spans
        return self.best(lambda images: -np.linalg.norm(images - unit, axis=1), candidates)

    def best(self, score: Callable[[Floats], Floats], candidates: ArrayLike | None) -> Floats:
        """The point whose image has the highest score, among `candidates` or in the whole box."""
        if candidates is not None:
            rows = self.rows("candidates", candidates, inside=True)
            return rows[score(self.to_unit(rows)).argmax()].copy()
        return (self.low + _maximise(score, self.size) * self.spans).clip(self.low, self.high)


@cache
def spread_points(count: int, size: int) -> Floats:
    """A fixed Sobol' sample of the unit box. `count` is a power of 2."""
    from scipy.stats import qmc

    return qmc.Sobol(size, seed=np.random.default_rng(0)).random(count)


def latin_hypercube(count: int, size: int) -> Floats:
    """A fixed design in the unit box, which is evenly spread however few its points."""
    from scipy.stats import qmc

    rng = np.random.default_rng(0)
    return qmc.LatinHypercube(size, scramble=False, optimization="random-cd", seed=rng).random(
        count
    )


def _maximise(score: Callable[[Floats], Floats], size: int) -> Floats:
    """Differential evolution over the unit box, from the best points of a scan.

    The search has a margin that is clipped away, so that faces and corners are reached exactly.
    """
    scan = (1 + 2 * _MARGIN) * spread_points(256 * 2 ** min(size // 2, 3), size) - _MARGIN
    scan = np.unique(scan.clip(0, 1), axis=0)
    found = optimize.differential_evolution(
        lambda columns: -score(columns.T.clip(0, 1)),
        [(-_MARGIN, 1 + _MARGIN)] * size,
        init=scan[np.argsort(-score(scan), kind="stable")[:_POPULATION]],
        maxiter=4 + 3 * size,
        tol=1e-4,
        polish=False,
        vectorized=True,
        updating="deferred",
        seed=np.random.default_rng(0),
    )
    return found.x.clip(0, 1)
