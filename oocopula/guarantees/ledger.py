"""The outcomes of tests on scored candidates, and the race that says which are good."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.pilot import MAX_PAIRS
from oocopula.data.race import describe_race
from oocopula.guarantees.record import Record
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats


class Ledger(Record):
    """The `race` is described again if the first outcomes turn out to be True and False."""

    def __init__(self, scores: ArrayLike, **question: Any) -> None:
        self.scores = checks.array("scores", scores, 1, infinite=True).copy()
        checks.whole("the number of scores", self.scores.size, 1, MAX_PAIRS)
        self._question = question
        no_number = question["threshold"] is None and question["alpha"] is None
        self.race = describe_race(np.empty(0, bool if no_number else float), **question)
        super().__init__(self.scores.size, boolean=self.race.boolean)

    def outcomes(self) -> Floats:
        """Those of the `tested`. A bound that could be on either side of the threshold is NaN."""
        if self.race.threshold is None:
            return self.told().values
        return self.told().settled(self.race.threshold, self.race.signs[1])

    def extreme(self, indices: ArrayLike, side: int) -> Floats:
        """Signed outcomes at their worst for `side` 1, or their best for -1. A failure is worst."""
        sign, places = self.race.signs[1], np.asarray(indices, int)
        signed = np.where(
            sign * self.sides[places] == side, side * np.inf, sign * self.values[places]
        )
        return np.where(np.isnan(signed), np.inf, signed)

    def _change_kind(self, outcomes: ArrayLike) -> None:
        self.race = describe_race(outcomes, **self._question)
        super()._change_kind(outcomes)
