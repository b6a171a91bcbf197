"""Least squares on the records of closed-loop tests, kept as sums that do not grow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from controltune.performance.responses import Response
from controltune.scheduling.history import histories, parts
from controltune.scheduling.plant import ScheduledPlant
from controltune.scheduling.prediction import LearnedModel
from oocopula.toolkit.arrays import Integers, numbers
from oocopula.toolkit.checks import Floats

# What a sample counts for in the next band or region, and again for each one further off.
SHARING = 0.03
# The pull towards the plant's own local models, as a share of a regressor's mean square.
RIDGE = 1e-6
# A run that strays this many times further than the first test has diverged, and teaches nothing.
REACH = 10.0
# Near the maps, a fit must have this share of the local model's steady gain, in every direction.
LEAST_GAIN = 0.2
# The weight that then holds it to the local model's steady states, against a regressor's.
ANCHOR = 1e4


class Samples(NamedTuple):
    """A record as a regression: a row for each sample but the last, in scaled deviations."""

    regressors: Floats  # the history, and then the input
    other_changes: Floats  # in the maps: the next one, and the `lags` before the history's
    following: Floats  # the next state
    cells: Integers  # band * regions + region


def samples(
    plant: ScheduledPlant, record: Response, lags: int, output: int, edges: Floats
) -> Samples:
    """Arrange a record for a `LearnedModel` with these `lags`, `output` and `edges`."""
    steady = np.hstack(plant.maps(record.points)) / plant.scales
    d, v = np.hsplit(np.hstack([record.x, record.u]) / plant.scales - steady, [plant.states])
    bands = np.searchsorted(edges, d @ plant.scaled_C[output])
    regressors = np.hstack([histories(d, v, steady, lags), v])
    changes = np.pad(np.diff(steady, axis=0), ((lags + 1, 0), (0, 0)))
    others = np.hstack([changes[k : k + len(d) - 1] for k in (lags + 1, *range(lags))])
    return Samples(regressors[:-1], others, d[1:], (bands * plant.regions + record.regions)[:-1])


@dataclass(eq=False)
class Evidence:
    """All that the records so far say about a `LearnedModel`.

    Attributes
    ----------
    plant, lags, output, edges
        As in `LearnedModel`.
    reach : float
        A record with a larger scaled deviation is left out.
    sums : array
        For each band and region, the products of the regressors and other changes, with
        themselves and the next state.
    changes : array
        The sums of a change in the maps times the next change, and times itself.
    """

    plant: ScheduledPlant
    lags: int
    output: int
    edges: Floats
    reach: float
    sums: Floats
    changes: Floats

    @classmethod
    def begin(
        cls, plant: ScheduledPlant, records: Sequence[Response], lags: int, output: int | None
    ) -> Evidence:
        """No evidence yet, with bands of this `output`, if any, that suit these records.

        The middle band holds half of their samples.
        """
        rows = [samples(plant, record, lags, 0, np.empty(0)) for record in records]
        regressors = np.vstack([row.regressors for row in rows])
        errors = regressors[:, : plant.states] @ plant.scaled_C[output or 0]
        edges = np.empty(0) if output is None else np.median(np.abs(errors)) * np.array([-1.0, 1])
        size = regressors.shape[1] + rows[0].other_changes.shape[1]
        reach = REACH * float(np.clip(np.abs(regressors).max(), 1, 1e100))  # squares stay finite
        sums = np.zeros(((len(edges) + 1) * plant.regions, size, size + plant.states))
        return cls(plant, lags, output or 0, edges, reach, sums, np.zeros(2))

    def add(self, records: Sequence[Response]) -> None:
        """Learn from one test, but for missing samples and for records that go out of reach.

        Every test weighs alike, so that a wild one does not drown the rest.
        """
        sums, squares, count = np.zeros_like(self.sums), 0.0, 0
        for record in records:
            regressors, other_changes, following, cells = samples(
                self.plant, record, self.lags, self.output, self.edges
            )
            rows = np.hstack([regressors, other_changes, following])
            if np.any(np.abs(rows) > self.reach):
                continue
            has_past = np.arange(len(rows)) > self.lags
            usable = has_past & np.isfinite(rows).all(axis=1)
            for cell in np.unique(cells[usable]):
                chosen = usable & (cells == cell)
                sums[cell] += rows[chosen, : -self.plant.states].T @ rows[chosen]
            squares, count = squares + np.sum(following[usable] ** 2), count + usable.sum()
            change = regressors[:, parts(self.plant.states, self.plant.inputs, self.lags)[-1]]
            self.changes += np.sum(change[1:] * change[:-1]), np.sum(change**2)
        if squares:
            self.sums += sums * (count / squares)

    @property
    def visited(self) -> NDArray[np.bool_]:
        """Whether any sample has been learned from, for each region."""
        return np.any(self.sums.reshape(len(self.edges) + 1, self.plant.regions, -1), axis=(0, 2))

    def fit(self) -> LearnedModel:
        """The model that fits best, with each band and region borrowing from its neighbours.

        The dynamics are fitted beside every change in the maps that bears on the next state, the
        coming one included. Otherwise feedback would pass for dynamics, as the past of a loop
        foretells its schedule. The model may not look ahead, so the effect of all those changes is
        then predicted from the latest alone.

        A region that no test has entered keeps the plant's own model.
        """
        plant, change = self.plant, parts(self.plant.states, self.plant.inputs, self.lags)[-1]
        squares, products = np.split(self._shared_sums(), [-plant.states], axis=-1)
        size, causal = squares.shape[-1], change.stop + plant.inputs
        prior = np.zeros((plant.regions, size, plant.states))
        for region in range(plant.regions):
            A, B = plant.scaled_matrices(region)
            prior[region, : plant.states], prior[region, change.stop : causal] = A.T, B.T
        typical = np.einsum("...ii", squares[..., :causal, :causal]) / causal + 1e-6
        pull = RIDGE * typical[..., None, None]
        squares, products = squares + pull * np.eye(size), products + pull * prior
        fitted = np.linalg.solve(squares, products)

        for region in range(plant.regions):
            near = len(self.edges) // 2, region
            if (steady := self._contradicted(fitted[near], prior[region])) is not None:
                anchor = ANCHOR * typical[near] * steady @ steady.T
                anchored = squares[near] + anchor, products[near] + anchor @ prior[region]
                fitted[near] = np.linalg.solve(*anchored)

        others = squares[..., change, causal:] @ fitted[..., causal:, :]
        fitted[..., change, :] += np.linalg.solve(squares[..., change, change], others)
        fitted[:, ~self.visited] = prior[~self.visited]
        repeated, total = self.changes
        return LearnedModel(
            plant,
            fitted[..., : change.stop, :].mT,
            fitted[..., change.stop : causal, :].mT,
            lags=self.lags,
            output=self.output,
            edges=self.edges,
            persistence=float(np.clip(repeated / total, 0, 0.99)) if total else 0.0,
        )

    def _shared_sums(self) -> Floats:
        """The sums by band and region, each with its share of all the others."""
        bands, matrix = len(self.edges) + 1, self.sums.shape[1:]
        sums = self.sums.reshape(bands, *self.plant.grid.shape, *matrix)
        for axis, length in enumerate(sums.shape[:-2]):
            shares = SHARING ** np.abs(np.subtract.outer(range(length), range(length)))
            sums = np.moveaxis(np.tensordot(shares, sums, (1, axis)), 0, axis)
        return sums.reshape(bands, self.plant.regions, *matrix)

    def _contradicted(self, fitted: Floats, prior: Floats) -> Floats | None:
        """The regressors at the prior's steady states, if the fit's steady gain is against them.

        Short tests say little about steady gains, and one of the wrong sign would wind the
        integrators up in a long run. The plant's own local model then overrules them.
        """
        from scipy.linalg import null_space

        plant, lags = self.plant, self.lags
        states, inputs = np.vsplit(np.eye(len(plant.scales)), [plant.states])
        no_change = np.zeros((len(plant.scales),) * 2)
        held = np.vstack(
            [*[states] * lags, *[inputs] * (lags + 1), no_change, inputs, *[no_change] * (lags + 1)]
        )
        learned, own = (_steady_gain(plant, matrices.T @ held) for matrices in (fitted, prior))
        if np.linalg.eigvals(learned @ np.linalg.pinv(own)).real.min() >= LEAST_GAIN:
            return None
        return held @ null_space(prior.T @ held - states)

    def to_dict(self) -> dict[str, Any]:
        """The fields, but for `plant`."""
        return {name: value for name, value in vars(self).items() if name != "plant"}

    @classmethod
    def from_dict(cls, plant: ScheduledPlant, fields: dict[str, Any]) -> Evidence:
        """The evidence that `to_dict` describes."""
        edges, sums, changes = (numbers(k, fields[k]) for k in ("edges", "sums", "changes"))
        return cls(plant, fields["lags"], fields["output"], edges, fields["reach"], sums, changes)


def _steady_gain(plant: ScheduledPlant, matrices: Floats) -> Floats:
    """The outputs' steady response to the inputs, for [A B]. An integrator's is only large."""
    A, B = np.hsplit(matrices, [plant.states])
    return plant.scaled_C @ np.linalg.solve((1 + 1e-6) * np.eye(plant.states) - A, B)
