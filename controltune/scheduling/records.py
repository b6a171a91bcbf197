"""The record of a closed-loop test along a trajectory of operating points."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from controltune.performance.metrics import sample_widths
from controltune.performance.responses import Response
from controltune.scheduling.law import FEED_FORWARD, OPTIMAL, RELAXED
from controltune.scheduling.plant import ScheduledPlant
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, matrix
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.frames import same_rows


def make_record(plant: ScheduledPlant, points: ArrayLike, x: ArrayLike, u: ArrayLike) -> Response:
    """Turn the log of a closed-loop test at a rig into the record that the tuners take.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    points, x, u : array
        A row for each sample: the operating point, the state measured there, and the input that
        the controller chose from them. NaN in `x` is a missing reading, which fails the test.

    Returns
    -------
    Response

    Examples
    --------
    >>> from controltune.scheduling import SteadyStateMaps
    >>> maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    >>> plant = ScheduledPlant([[5]], maps, [[[0.8]]], [[[0.2]]], [[1]], sample_time=1)
    >>> make_record(plant, points=[5, 5, 5], x=[3, 4, 5], u=[7, 6, 5]).iae
    array([2.])
    """
    same_rows(points=points, x=x, u=u)
    rows = plant.grid.checked(points)
    states = checks.array("x", x, nan=True, infinite=True)
    states = np.array(states[:, None] if states.ndim == 1 else states, order="C")
    if states.shape != (len(rows), plant.states):
        raise ValueError(
            f"x must have a row for each of the {len(rows):,} points and {plant.states} column(s),"
            f" not shape {np.shape(x)}"
        )
    states[np.isinf(states)] = np.nan
    inputs = matrix("u", u, len(rows), plant.inputs)
    return record_run(plant, rows, states, inputs, np.full(len(rows), OPTIMAL))


def record_run(
    plant: ScheduledPlant, points: Floats, x: Floats, u: Floats, modes: Integers
) -> Response:
    """The response with these measured states `x`, inputs `u`, and `modes` of deciding each step.

    Its details are:

    - `points`, `regions`: the operating point and the active region at each sample.
    - `regional_iae`: the `iae` split by active region, with a row for each.
    - `relaxed_steps`: steps at which the state constraints could not be met, and were dropped.
    - `feed_forward_steps`: steps with no solution, at which the input moved towards its map.
    """
    t = plant.sample_time * np.arange(len(points), dtype=float)
    regions, reference, y = plant.grid.regions(points), plant.reference(points), x @ plant.C.T
    areas = np.abs(y - reference) * sample_widths(t)[:, None]
    areas[np.isnan(areas)] = np.inf
    regional = [np.bincount(regions, area, plant.regions) for area in areas.T]
    details = {
        "points": points,
        "regions": regions,
        "regional_iae": np.column_stack(regional).astype(float),
        "relaxed_steps": int(np.count_nonzero(modes == RELAXED)),
        "feed_forward_steps": int(np.count_nonzero(modes == FEED_FORWARD)),
    }
    return Response(t, x, u, y, "solved", reference, plant.output_names, details)
