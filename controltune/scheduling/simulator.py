"""Replaying a test through a learned model, to score controllers that have not been tested."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from controltune.numerics.compilation import borrowed, entry
from controltune.performance.responses import Response
from controltune.scheduling.controller import GainScheduledMPC, close_loop
from controltune.scheduling.evidence import samples
from controltune.scheduling.history import band_of, remember
from controltune.scheduling.law import UNDECIDED, UNSOLVED, Law, control_step
from controltune.scheduling.prediction import LearnedModel
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# A replay that strays this many times further than its record has diverged. It is NaN from there
# on, which spares the solver a long run of ill-conditioned steps.
DIVERGED = 100.0


class LearnedSimulator:
    """A stand-in for a test: `simulator(controller)` gives a record for each of its cycles.

    The whole controller, with its limits and integrators, runs against the model along the
    recorded operating points. At each sample the model's error on the record is added back. So
    the controller that made the records reproduces them, and any other meets the same noise and
    the same disturbances.

    Parameters
    ----------
    model : LearnedModel
        The dynamics that were learned from the records.
    records : sequence of Response
        One test, with no missing reading.

    Attributes
    ----------
    model, records
        As given.
    """

    def __init__(self, model: LearnedModel, records: Sequence[Response]) -> None:
        self.model, self.records = model, tuple(records)
        self._replays = [_replay_of(model, record) for record in self.records]

    def __call__(self, controller: GainScheduledMPC) -> list[Response]:
        """The records that the model expects of a test of this controller."""
        responses = []
        for record, replay in zip(self.records, self._replays, strict=True):
            fresh = replay._replace(
                history=replay.history.copy(), last_steady=replay.last_steady.copy()
            )
            x = np.tile(record.x[0], (len(record.x), 1))
            responses.append(close_loop(_replay, fresh, controller, record.points, x))
        return responses

    def spectral_radius(self, controller: GainScheduledMPC) -> float:
        """The largest pole, in size, of a controller's loop with any of the learned models.

        It is for the loop away from its limits, with the band and the region held. Below 1, that
        loop is stable in every band of every region.

        Parameters
        ----------
        controller : GainScheduledMPC
            The controller that closes the loop.

        Returns
        -------
        float
        """
        model, theirs, regions = self.model, controller.model, self.model.plant.regions
        if theirs is not None and theirs.lags > model.lags:
            raise ValueError(f"the controller has more lags than the simulator's {model.lags}")
        gains = controller.gains
        widened = np.zeros((*gains.shape[:-1], model.size + model.plant.outputs))
        widened[..., _places(model, theirs)] = gains
        pairs = list(product(range(len(model.A)), range(len(gains))))
        if theirs and theirs.output == model.output and np.array_equal(theirs.edges, model.edges):
            pairs = [(band, band) for band in range(len(gains))]
        loops = []
        for (band, their_band), region in product(pairs, range(regions)):
            local = model.integrating_models[band * regions + region]
            loops.append(local.A + local.B @ widened[their_band, region])
        return float(np.abs(np.linalg.eigvals(loops)).max())


def _places(model: LearnedModel, theirs: LearnedModel | None) -> Integers:
    """Where the state of a controller that predicts with `theirs` lies in that of `model`."""
    plant = model.plant
    sizes = [plant.states, 0, 0] if theirs is None else [p.stop - p.start for p in theirs.parts]
    history = [part.start + np.arange(size) for part, size in zip(model.parts, sizes, strict=True)]
    return np.concatenate([*history, model.size + np.arange(plant.outputs)])


class _Replay(NamedTuple):
    """The learned plant on one cycle. Only `history` and `last_steady` change in a run."""

    coefficients: Floats  # [A B] of each band and region
    lags: int
    split: Floats
    edges: Floats
    scales: Floats
    regions: Integers
    steady: Floats
    residuals: Floats
    reach: float
    history: Floats
    last_steady: Floats


def _replay_of(model: LearnedModel, record: Response) -> _Replay:
    plant, coefficients = model.plant, np.concatenate([model.A, model.B], axis=-1)
    regressors, _, following, cells = samples(plant, record, model.lags, model.output, model.edges)
    residuals = following.copy()
    for cell in np.unique(cells):
        rows = cells == cell
        residuals[rows] -= regressors[rows] @ coefficients[divmod(cell, plant.regions)].T
    return _Replay(
        np.ascontiguousarray(coefficients),
        model.lags,
        plant.scaled_C[model.output].copy(),
        model.edges,
        plant.scales,
        np.array(record.regions),
        np.hstack(plant.maps(record.points)),
        residuals,
        reach=DIVERGED * max(1.0, float(np.abs(following).max())),
        history=np.zeros(model.size),
        last_steady=np.full(len(plant.scales), np.nan),
    )


@entry
def _replay(
    replay: _Replay,
    law: Law,
    points: Floats,
    x: Floats,
    u: Floats,
    modes: Integers,
    first: int,
    decided: bool,
) -> int:
    """The loop that `close_loop` takes. `x` comes holding the first state."""
    replay, law = borrowed(replay), borrowed(law)
    points, x, u = borrowed(points), borrowed(x), borrowed(u)
    history, states, inputs = replay.history, x.shape[1], u.shape[1]
    for sample in range(first, len(points)):
        if sample > first or not decided:
            modes[sample] = control_step(law, points[sample], x[sample], UNSOLVED)
            if modes[sample] == UNDECIDED:
                return sample
        for i in range(inputs):
            u[sample, i] = law.memory.u[i]
        if sample == len(points) - 1:
            break
        steady, scales = replay.steady[sample], replay.scales
        last_u = u[sample - 1] if sample else steady[states:]
        remember(history, replay.lags, x[sample], last_u, steady, replay.last_steady, scales, 1.0)
        band = band_of(history, replay.split, replay.edges)
        coefficients = replay.coefficients[band, replay.regions[sample]]
        for i in range(states):
            deviation = replay.residuals[sample, i]
            for j in range(len(history)):
                deviation += coefficients[i, j] * history[j]
            for j in range(inputs):
                move = (u[sample, j] - steady[states + j]) / scales[states + j]
                deviation += coefficients[i, len(history) + j] * move
            if abs(deviation) > replay.reach:
                deviation = np.nan
            x[sample + 1, i] = replay.steady[sample + 1, i] + deviation * scales[i]
    return len(points)
