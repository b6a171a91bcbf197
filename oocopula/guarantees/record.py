"""The outcomes of tests, checked and kept as they come in."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import is_boolean
from oocopula.toolkit import frames
from oocopula.toolkit.censoring import Censored, censored


class Record:
    """`values` and `sides` hold each candidate's outcome where it is `known`, as in `Censored`.

    `tested` is their order. `boolean` is what is expected until the first outcomes say otherwise.
    """

    def __init__(self, size: int, *, boolean: bool) -> None:
        self.values = np.full(size, np.nan)
        self.sides = np.zeros(size, np.int8)
        self.known = np.zeros(size, bool)
        self.tested: list[int] = []
        self.boolean = boolean

    def told(self) -> Censored:
        """The outcomes, in the order of `tested`."""
        return Censored(self.values[self.tested], self.sides[self.tested])

    def run(self, test: Callable[[int], Any], indices: np.ndarray, bar: Any) -> None:
        for index in indices.tolist():
            outcome = test(index)
            if outcome is None:
                raise TypeError(f"test({index}) returned None; return NaN for a test that failed")
            try:
                self.record(index, outcome)
            except (TypeError, ValueError) as error:
                error.add_note(f"test({index}) returned {outcome!r}, which is not recorded.")
                raise
            bar.update()

    def record(self, indices: ArrayLike, outcomes: ArrayLike) -> np.ndarray:
        """Keep these outcomes, or none of them if any is refused. Returns the positions."""
        frames.same_rows(indices=indices, outcomes=outcomes)
        positions = self.positions(indices)
        values, sides = map(np.ravel, censored("outcome", outcomes))
        if positions.size != values.size:
            raise ValueError(
                f"there are {positions.size:,} candidates but {values.size:,} outcomes"
            )
        if self.known[positions].any() or len(set(positions.tolist())) < positions.size:
            raise ValueError("a candidate has two outcomes; each is tested once")
        given = values[~np.isnan(values)]
        as_flags = self.boolean and not sides.any() and np.isin(given, [0, 1]).all()
        if given.size and is_boolean(outcomes) != self.boolean and not as_flags:
            if not np.isnan(self.told().values).all():
                raise TypeError("the outcomes must be all numbers, or all True and False")
            self._change_kind(outcomes)
        self.values[positions], self.sides[positions], self.known[positions] = values, sides, True
        self.tested += positions.tolist()
        return positions

    def positions(self, indices: ArrayLike) -> np.ndarray:
        """A user's indices, checked."""
        positions, size = np.ravel(indices), self.known.size
        if positions.size and (
            positions.dtype.kind not in "iu" or positions.min() < 0 or positions.max() >= size
        ):
            raise ValueError(f"candidates must be positions from 0 to {size - 1:,}")
        return positions.astype(int)

    def _change_kind(self, outcomes: ArrayLike) -> None:
        """The first outcomes are not of the kind expected. A subclass may refuse them here."""
        self.boolean = not self.boolean
