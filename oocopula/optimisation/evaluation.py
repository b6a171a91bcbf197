"""Running a simulator in tasks, each stage on random streams of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from oocopula.optimisation.executors import Runner
from oocopula.optimisation.simulators import Draws, Simulator
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.seeds import stream_seed


class Request(NamedTuple):
    """Points to simulate on `draws` common scenarios, from the `first` of a stage's `stream`."""

    points: Floats
    draws: int
    stream: tuple[int, ...] = ()
    first: int = 0


class Evaluator:
    """Simulates what the stages ask for, and counts it.

    Parameters
    ----------
    simulator : Simulator
    runner : Runner
    seed : int
        From `root_seed`.
    batch : int
        The most simulations in one task. For one seed to give one result, it must not depend on
        the workers, unless the simulator's results do not depend on it.
    needed : tuple of str
        As in `Runner.map`.
    observe : callable, optional
        Called with the stage, the points and the values of each finished task.

    Attributes
    ----------
    simulations : int
        How many have finished.
    """

    def __init__(
        self,
        simulator: Simulator,
        runner: Runner,
        seed: int,
        *,
        batch: int = 500,
        needed: tuple[str, ...] = (),
        observe: Callable[[str, Floats, Record], object] | None = None,
    ) -> None:
        self._task, self._runner = partial(_simulate, simulator), runner
        self.seed, self._batch, self._observe = seed, batch, observe
        self._needed, self.simulations = needed, 0

    def __call__(self, stage: str, request: Request, *, recheck: bool = False) -> Record:
        """Each quantity, with a row for each point and a column for each draw."""
        (values,) = self.map(stage, [request], recheck=recheck)
        return values

    def map(
        self, stage: str, requests: Iterable[Request], *, recheck: bool = False
    ) -> Iterator[Record]:
        """Yield each request's values in turn, while later ones run. See `Runner.map`."""
        split = [(request, list(self._blocks(request))) for request in requests]
        tasks = (
            (points[rows], stream_seed(self.seed, stage, *stream), first + draws.start, size)
            for (points, _, stream, first), blocks in split
            for rows, draws in blocks
            for size in [draws.stop - draws.start]
        )
        records = self._runner.map(stage, self._task, tasks, recheck=recheck, needed=self._needed)
        with closing(records):
            for request, blocks in split:
                values: Record = {}
                for rows, draws in blocks:
                    record, points = next(records), request.points[rows]
                    for name, block in record.items():
                        if name not in values:
                            values[name] = np.empty((len(request.points), request.draws))
                        values[name][rows, draws] = block
                    self.simulations += len(points) * (draws.stop - draws.start)
                    if self._observe:
                        self._observe(stage, points, record)
                yield values

    def generator(self, purpose: str, *numbers: int) -> np.random.Generator:
        """A generator for the optimiser's own random choices."""
        return np.random.default_rng(stream_seed(self.seed, purpose, *numbers))

    def _blocks(self, request: Request) -> Iterator[tuple[slice, slice]]:
        rows = min(len(request.points), self._batch)
        columns = self._batch // rows
        for column in range(0, request.draws, columns):
            for row in range(0, len(request.points), rows):
                yield slice(row, row + rows), slice(column, min(column + columns, request.draws))


def _simulate(
    simulator: Simulator, points: Floats, seed: tuple[int, ...], first: int, size: int
) -> Record:
    return dict(simulator(points, Draws(seed, first, size)))


def joined(parts: Iterable[Record]) -> Record:
    """The same points' values on several runs of draws, side by side."""
    records = list(parts)
    return {name: np.hstack([record[name] for record in records]) for name in records[0]}


def rows_of(values: Record, rows: np.ndarray | int) -> Record:
    """The values of some of the points, or of one."""
    return {name: array[rows] for name, array in values.items()}
