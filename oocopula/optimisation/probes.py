"""Finding how long a step should be, about a start that is tiny beside its bounds."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from oocopula.optimisation.spaces import Box
from oocopula.toolkit.checks import Floats

# A search from a promising point begins with steps of this share of the box.
USUAL_STEP = 0.1
# Bounds may say nothing of a coordinate's scale if the start's own step is below the first of
# these. The second is the shortest step that rounding leaves some use of.
_TINY, _SHORTEST = 0.01, 1e-14
_MOST_LENGTHS = 3


class Probes:
    """Steps each way from the start, one tiny coordinate at a time, at a few lengths.

    The start's size suggests a coordinate's scale, but it may be small by chance. So a coordinate
    gets the longest step that did no worse than the start.

    Parameters
    ----------
    start : array
    steps : array
        As in `Box`.
    most : int
        The most points that may be tried.

    Attributes
    ----------
    points : array of shape (points, coordinates)
    """

    def __init__(self, start: Floats, steps: Floats, most: int) -> None:
        tiny = np.flatnonzero(steps < _TINY)
        self._start = start
        self._shortest = np.where(steps < _TINY, np.maximum(steps, _SHORTEST), USUAL_STEP)
        count = min(_MOST_LENGTHS, most // (2 * len(tiny)))
        lengths = np.geomspace(USUAL_STEP, self._shortest[tiny], count, endpoint=False)
        moves = (lengths[:, :, None] * np.eye(len(start))[tiny]).reshape(-1, len(start))
        self.points = np.clip(start + np.vstack([moves, -moves]), 0, 1)

    @classmethod
    def of(cls, box: Box, most: int) -> Probes | None:
        """The probes about a box's start, or None if its bounds are of the start's own scale."""
        if box.start is None or box.steps is None or box.steps.min() >= _TINY:
            return None
        return cls(box.start, box.steps, most)

    def scales(self, no_worse: NDArray[np.bool_], centre: Floats) -> Floats:
        """Each coordinate's step as a share of the usual one, for a search from `centre`."""
        moves = np.abs(np.vstack([self.points[no_worse], centre]) - self._start)
        return np.clip(moves.max(axis=0), self._shortest, USUAL_STEP) / USUAL_STEP
