"""A screen's outcomes, which need not come with any notion of good."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.race import Race, describe_race
from oocopula.guarantees.record import Record
from oocopula.toolkit.censoring import Censored


class Outcomes(Record):
    """`race` says what is good, and is None for numbers with no threshold."""

    def __init__(self, size: int, threshold: Any, higher_is_better: bool, *, audited: bool) -> None:
        is_flag = isinstance(threshold, bool | np.bool_)
        self._must_be_boolean = is_flag or (audited and threshold is None)
        super().__init__(size, boolean=self._must_be_boolean)
        self._threshold, self._higher_is_better = threshold, higher_is_better
        self.race = self._race(self.boolean)

    @property
    def sign(self) -> float:
        """The factor that makes the outcomes lower-is-better."""
        higher = self.race.higher_is_better[1] if self.race else self._higher_is_better
        return -1.0 if higher else 1.0

    def signed(self) -> Censored:
        """The outcomes in the order told, on the scale where lower is better."""
        values, sides = self.told()
        return Censored(self.sign * values, int(self.sign) * sides)

    def verdicts(self, race: Race, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these candidates are known to be good, and which not to be."""
        told = Censored(self.values[indices], self.sides[indices])
        settled = told.settled(race.threshold, self.sign)
        good = race.is_good(self.sign * settled)
        return good, ~good & ~np.isnan(settled)

    def check_direction(self) -> None:
        """Lower is better, but 1 so often marks a hit that this is said before tests are spent."""
        values = self.told().values
        if self.race is None and self.sign > 0 and set(values[~np.isnan(values)]) == {0, 1}:
            warnings.warn(
                "every outcome is 0 or 1, and the screen seeks the lower; give threshold=True if 1 "
                "is a hit, or threshold=0 if 0 is",
                stacklevel=5,
            )

    def best(self) -> int | None:
        """The candidate with the best outcome. One that may be worse than told does not count."""
        values, sides = self.signed()
        eligible = np.flatnonzero(~np.isnan(values) & (sides <= 0))
        if not eligible.size:
            return None
        return self.tested[eligible[np.lexsort((sides[eligible], values[eligible]))[0]]]

    def _race(self, boolean: bool) -> Race | None:
        if self._threshold is None and not boolean:
            return None
        return describe_race(
            np.empty(0, bool if boolean else float),
            threshold=self._threshold,
            n=1,
            higher_is_better=self._higher_is_better,
        )

    def _change_kind(self, outcomes: ArrayLike) -> None:
        if self._must_be_boolean:
            raise TypeError(
                "the outcomes are numbers, so give as threshold the outcome that is good enough"
            )
        self.race = self._race(not self.boolean)
        super()._change_kind(outcomes)
