"""How the search reaches each setting that is tuned with the weights, from the unit box."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.problems.design import Designs
from oocopula.toolkit.checks import Floats

_MOST_BACK_OFF = 0.4


class Setting(NamedTuple):
    """A setting of the controller as a function of `size` coordinates and of the weights.

    A coordinate that is rounded has that many `choices`.
    """

    size: int
    value: Callable[[Floats, Designs], Floats]
    choices: int = 0


BACK_OFF = Setting(1, lambda points, _: _MOST_BACK_OFF * points[:, 0] ** 2)


def fixed(value: Any) -> Setting:
    """One that is not searched."""
    return Setting(0, lambda points, _: np.repeat([value], len(points), axis=0))


def one_of(choices: ArrayLike) -> Setting:
    """One of some whole numbers."""
    values = np.asarray(choices, int)
    if (count := len(values)) == 1:
        return fixed(values[0])
    return Setting(
        1, lambda points, _: values[np.minimum(points[:, 0] * count, count - 1).astype(int)], count
    )


def decades(centre: float | Floats, low: float, high: float) -> Setting:
    """Each entry of `centre`, times a power of ten of its own from `low` to `high`."""

    def value(points: Floats, _: Designs) -> Floats:
        return centre * 10 ** (low + (high - low) * points.reshape(len(points), *np.shape(centre)))

    return Setting(np.size(centre), value)


def firmness(rows: Floats, responses: Floats, stated: Floats) -> Setting:
    """The penalty on each hard limit, from 0.1 to 10,000 times what Q and R charge for moving it.

    A hard limit is softened, so that a plant which strays never leaves the MPC without a move. A
    firmer penalty would change nothing, but ill-condition the program. Each limit is a row on what
    Q weighs, has its `responses` to the inputs as (limits, samples, inputs), and keeps its `stated`
    penalty if that is finite.
    """

    def value(points: Floats, designs: Designs) -> Floats:
        by_Q = np.einsum("li,cij,lj->cl", rows, np.linalg.inv(designs["Q"]), rows)
        by_R = np.einsum("lki,cij,lkj->cl", responses, np.linalg.inv(designs["R"]), responses)
        charge = 1 / (np.abs(by_Q) + 1e-100) + 1 / np.where(by_R > 0, by_R, np.inf)
        return np.where(np.isinf(stated), 10 ** (5 * points - 1) * charge, stated)

    return Setting(1, value) if np.isinf(stated).any() else fixed(stated)
