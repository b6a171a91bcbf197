"""A model with lags, learned from closed-loop records, for a controller to predict with."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc import Model
from controltune.scheduling.history import parts
from controltune.scheduling.plant import ScheduledPlant
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import numbers

MAX_LAGS = 20


class LearnedModel:
    """Linear models that predict a plant's next deviation from its maps, from the recent past.

    Each is d[k + 1] = A h[k] + B v[k], where d and v are the scaled deviations of the state and
    the input. The history h[k] holds d[k] to d[k - lags + 1], then v[k - 1] to v[k - lags - 1],
    and then the latest change in the scaled maps of x and u.

    A plant far from its maps need not behave as it does near them. So each region has a model for
    each *band* of one output's error. `LearningTuner` makes these models from its tests.

    Parameters
    ----------
    plant : ScheduledPlant
    A, B : array
        The matrices, on two leading axes for the band and the region.
    lags : int
        How many values of d the history holds.
    output : int
        The output whose error picks the band.
    edges : array
        The scaled errors between one band and the next, in rising order. None makes one band.
    persistence : float
        The share of a change in the maps that is expected again at the next sample, below 1.
    """

    def __init__(
        self,
        plant: ScheduledPlant,
        A: ArrayLike,
        B: ArrayLike,
        *,
        lags: int,
        output: int = 0,
        edges: ArrayLike = (),
        persistence: float = 0.0,
    ) -> None:
        self.plant, self.lags = plant, checks.whole("lags", lags, 1, MAX_LAGS)
        self.output = checks.whole("output", output, 0, plant.outputs - 1)
        self.edges = numbers("edges", edges)
        if self.edges.ndim != 1 or np.any(np.diff(self.edges) < 0):
            raise ValueError(f"edges must be a list in rising order, not {self.edges}")
        self.persistence = checks.real("persistence", persistence, 0, 0.999)
        self.parts = parts(plant.states, plant.inputs, self.lags)
        self.size = self.parts[-1].stop
        self.A, self.B = numbers("A", A), numbers("B", B)
        rows = len(self.edges) + 1, plant.regions, plant.states
        if (self.A.shape, self.B.shape) != ((*rows, self.size), (*rows, plant.inputs)):
            raise ValueError(
                f"A and B must have the shapes {(*rows, self.size)} and {(*rows, plant.inputs)},"
                f" not {self.A.shape} and {self.B.shape}"
            )

    @cached_property
    def integrating_models(self) -> list[Model]:
        """Each band's and region's model of the whole history, with integrators after it."""
        plant, (past_states, past_inputs, change) = self.plant, self.parts
        A, B = np.zeros((self.size, self.size)), np.zeros((self.size, plant.inputs))
        A[past_states, past_states] = np.eye(past_states.stop, k=-plant.states)
        B[past_inputs] = np.eye(len(B[past_inputs]), plant.inputs)
        A[past_inputs, past_inputs] = np.eye(len(B[past_inputs]), k=-plant.inputs)
        A[change, change] = self.persistence * np.eye(len(plant.scales))
        models = []
        for band, region in np.ndindex(*self.A.shape[:2]):
            A[: plant.states], B[: plant.states] = self.A[band, region], self.B[band, region]
            models.append(plant.limited_model(region, A, B, integrate=True))
        return models

    def to_dict(self) -> dict[str, Any]:
        """The arguments, but for `plant`, that make this model again.

        :meta private:
        """
        names = ("A", "B", "lags", "output", "edges", "persistence")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        bands, regions = self.A.shape[:2]
        return f"LearnedModel: {self.lags} lags, {regions} regions, {bands} band(s) in each"
