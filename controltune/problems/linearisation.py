"""The linear models of a tracking problem whose plants are nonlinear."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from controltune.mpc.nonlinear import as_nonlinear, find_rest, is_nonlinear, linearised
from controltune.mpc.nonlinear_stack import NonlinearPlants
from controltune.mpc.plant import Plant
from controltune.mpc.sampling import state_space
from controltune.mpc.tracking_model import TrackingModel, working_inputs
from oocopula.toolkit.arrays import vector
from oocopula.toolkit.checks import Floats

_AVERAGED = 16  # plants, where none is the nominal one


def at_working_point(
    plant: Any,
    uncertainty: Any,
    sample_time: float,
    y0: Any,
    u0: Any,
    measured: Any,
    limits: Sequence[Any],
) -> tuple[Plant, Floats]:
    """The linearisation of `plant` or, if that is None, the mean of some drawn ones'; and y0.

    Functions do not say how many inputs they take, so `u0`, `measured` or the `limits` must.
    """
    if plant is not None:
        plants = [plant]
    elif callable(uncertainty) and not is_nonlinear(uncertainty):
        rng = np.random.default_rng(0)
        plants = [uncertainty(rng) for _ in range(_AVERAGED)]
    else:
        plants = list(islice(uncertainty, _AVERAGED)) if isinstance(uncertainty, Sequence) else []
    if not plants or not all(map(is_nonlinear, plants)):
        raise TypeError("give the plant, unless the uncertainty draws nonlinear ones")
    first = plants[0]
    count = getattr(first, "ninputs", max(map(np.size, [u0, measured, *limits])))
    flags = np.resize(np.asarray(measured, bool), count)
    inputs = np.empty(count)
    inputs[~flags], inputs[flags] = working_inputs(u0, flags)
    if hasattr(first, "noutputs"):
        y0 = vector("y0", 0.0 if y0 is None else y0, first.noutputs)
    plants = [as_nonlinear("the plant", one, y0, inputs, sample_time) for one in plants]
    try:
        model = linearised([(one, one.x0, inputs) for one in plants])
    except IndexError as error:
        raise ValueError(
            f"the plant's functions failed with {count} input(s): {error}. If it has more, give u0"
            " for each"
        ) from error
    return model, np.mean([one.outputs(one.x0) for one in plants], axis=0) if y0 is None else y0


def at_set_point(
    model: TrackingModel, stack: NonlinearPlants, setpoint: Floats
) -> tuple[Floats, Floats, Floats]:
    """The sampled A, B and C of the plants' mean linearisation, where each rests at the set point.

    One that has no such rest is taken at its start.
    """
    points = []
    for plant, u0 in zip(stack.plants[:_AVERAGED], stack.u0, strict=False):
        rest = find_rest(plant, np.where(model.tracked, setpoint, np.nan), u0, ~model.measured)
        points.append((plant, *(rest or (plant.x0, u0))))
    A, B, C = state_space(linearised(points), model.sample_time)
    return A, B[:, ~model.measured], C
