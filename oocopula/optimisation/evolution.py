"""CMA-ES (Hansen's `cma`) on the unit box, driven by rankings."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oocopula.toolkit.checks import Floats


class Evolution:
    """One run of CMA-ES: `ask` for a generation, then `tell` its order.

    NumPy's global generator is neither used nor reseeded, so runs can share a process.

    Parameters
    ----------
    centre : array
        Where the run begins.
    spread : float
        Its first step size.
    population : int
    rng : numpy.random.Generator
    cells : array, optional
        As in `Box`. Steps stay long enough to reach a neighbouring cell.
    scales : array, optional
        For each coordinate, its first step size as a share of `spread`.
    balanced : bool
        Take steps in opposite pairs, at right angles to each other. They find a slope in fewer
        generations than independent steps do, but runs then end more alike. Steps
        are also kept shorter.
    """

    def __init__(
        self,
        centre: Floats,
        spread: float,
        population: int,
        rng: np.random.Generator,
        cells: Floats | None = None,
        scales: Floats | None = None,
        *,
        balanced: bool = False,
    ) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import cma

        self._size = len(centre)
        # The library needs two dimensions, so a lone coordinate gets an idle companion.
        padded = max(self._size, 2)
        options = {
            "popsize": population,
            "randn": partial(_balanced_normals if balanced else _normals, rng),
            "seed": np.nan,
            "verbose": -9,
            "CMA_mirrors": 0,
            "maxstd": 0.25 if balanced else 0.5,
        }
        self._shortest = 1e-7 * (1.0 if scales is None else scales)
        if scales is not None:
            options["CMA_stds"] = np.resize(scales, padded)
        if cells is not None and cells.any():
            options["minstd"] = np.resize(0.3 * np.minimum(cells, 0.5), padded)
        self._strategy = cma.CMAEvolutionStrategy(np.resize(centre, padded), spread, options)

    def ask(self) -> Floats:
        """The next generation's points."""
        self._asked = self._strategy.ask()
        return _fold(np.array(self._asked)[:, : self._size])

    def tell(self, order: ArrayLike) -> None:
        """Move on, given the generation's indices from best to worst."""
        self._strategy.tell(self._asked, np.argsort(order).astype(float).tolist())

    def move(self, centre: Floats) -> None:
        """Go on from another centre, with the same steps."""
        changed = np.flatnonzero(centre != self.centre)
        self._strategy.mean[changed] = centre[changed]

    @property
    def centre(self) -> Floats:
        """The mean of the next generation."""
        return _fold(self._strategy.mean[: self._size])

    @property
    def weights(self) -> Floats:
        """The weight of each place in a generation's order, in the next centre."""
        return np.maximum(self._strategy.sp.weights, 0)

    @property
    def converged(self) -> bool:
        """Whether the steps have become too short to matter."""
        return bool(np.all(self._strategy.stds[: self._size] < self._shortest))


class Minimum(NamedTuple):
    """The best `point` seen and its `cost`, and the `centres` after each generation."""

    point: Floats
    cost: float
    centres: Floats


def minimise(cost: Callable[[Floats], Floats], evolution: Evolution, generations: int) -> Minimum:
    """Run an `Evolution` on a cost that needs no draws.

    Parameters
    ----------
    cost : callable
        Takes a generation's points, and returns their costs, with inf for a failure.
    evolution : Evolution
    generations : int
        The most to run.

    Returns
    -------
    Minimum
    """
    best, least, centres = evolution.centre, np.inf, []
    for _ in range(generations):
        points = evolution.ask()
        costs = cost(points)
        order = np.argsort(costs, kind="stable")
        evolution.tell(order)
        centres.append(evolution.centre)
        if costs[order[0]] < least:
            best, least = points[order[0]], float(costs[order[0]])
        if evolution.converged:
            break
    return Minimum(best, least, np.array(centres))


def _normals(rng: np.random.Generator, *shape: int) -> Floats:
    return rng.standard_normal(shape)


def _balanced_normals(rng: np.random.Generator, count: int, size: int) -> Floats:
    """Mirrored orthogonal sampling: each row is still a standard normal vector."""
    pairs = (count + 1) // 2
    blocks = rng.standard_normal((-(-pairs // size), size, min(size, pairs)))
    # Each step comes with its opposite, so the signs that QR leaves do not matter.
    steps = np.linalg.qr(blocks)[0] * np.linalg.norm(blocks, axis=1, keepdims=True)
    steps = steps.transpose(0, 2, 1).reshape(-1, size)[:pairs]
    return rng.permutation(np.vstack([steps, -steps]))[:count]


def _fold(points: Floats) -> Floats:
    """Reflect in the faces of the unit box, which is far cheaper than the library's own bounds."""
    return 1 - np.abs(points % 2 - 1)
