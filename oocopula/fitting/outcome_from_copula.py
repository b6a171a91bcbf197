"""The distribution of the best outcome among the picks, from a copula and a margin.

The best outcome lies in the best share v of all outcomes with the success probability p(v). So its
mean is the integral of the margin's quantile function against p, which is taken over the log odds
of v.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import special

from oocopula.copulas.foreign import as_copula
from oocopula.data.race import Race
from oocopula.exact.probability import success_probability
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.errors import Unresolved

_BEST, _WORST = -700, 36  # the log odds of v that a float can hold
_NEGLIGIBLE = 1e-16
_TOLERANCE = 1e-6  # for each step of the integral, relative to the best outcome's spread
_MOST_BEYOND = 1e-4  # and for what lies beyond its ends


class OutcomeFromCopula:
    """As `OutcomeFromPilot`. The results are exact, so each interval's ends are equal."""

    def __init__(self, copula: Any, margin: Any, race: Race) -> None:
        self.copula, self.race = as_copula(copula), race
        self._margin = _quantile_function(margin, race.signs[1])
        found: dict[float, float] = {}
        for odds in range(_WORST, _BEST, -1):
            with suppress(Unresolved):  # another library's copula stops short of the far tails
                found[odds] = self._success(odds)
            if found.get(odds, 1) < _NEGLIGIBLE:
                break
        self._odds, self._chances = np.array(sorted(found.items())).reshape(-1, 2).T
        if not found or np.ptp(self._chances) < 1 - _TOLERANCE:
            raise Unresolved(
                f"n is too large for {self.copula}: the best outcome may lie in a share of all "
                "outcomes that is too small to resolve"
            )

    def quantiles(self, levels: Floats) -> Floats:
        after = np.searchsorted(np.maximum.accumulate(self._chances), levels)
        odds = self._odds[after.clip(1, self._odds.size - 1)]
        for step in 0.5 ** np.arange(1, 41):
            odds = odds - step * (self._success(odds - step) >= levels)
        return np.tile(self._outcome(odds - 1e-9), (3, 1))

    def mean(self) -> Floats:
        """By the trapezoid rule. A step is halved while it matters, which also finds any jump."""
        odds, chances, outcomes = self._odds, self._chances, self._outcome(self._odds)
        distances = np.abs(outcomes - self.quantiles(np.array([0.5]))[0, 0])
        spread = np.diff(chances) @ (distances[1:] + distances[:-1]) / 2
        beyond = chances[0] * distances[0] + (1 - chances[-2]) * distances[-1]
        if not beyond <= _MOST_BEYOND * spread:
            return np.full(3, np.nan)
        for _ in range(40):
            steps = np.flatnonzero(np.diff(outcomes) * np.diff(chances) > _TOLERANCE * spread)
            if not steps.size:
                break
            middles = (odds[steps] + odds[steps + 1]) / 2
            odds = np.insert(odds, steps + 1, middles)
            chances = np.insert(chances, steps + 1, self._success(middles))
            outcomes = np.insert(outcomes, steps + 1, self._outcome(middles))
        return np.full(3, np.trapezoid(outcomes, chances) / (chances[-1] - chances[0]))

    def _success(self, odds: Any) -> Any:
        return success_probability(self.race.n, self.race.m, special.expit(odds), self.copula)

    def _outcome(self, odds: Floats) -> Floats:
        return checks.array(
            "the outcome's quantiles", self._margin(special.expit(odds)), infinite=True
        )


def _quantile_function(margin: Any, sign: float) -> Callable[[Floats], Any]:
    """The signed outcome that the best share v meets, as a function of v."""
    # SciPy's two kinds of distribution.
    for method in ("ppf", "icdf") if sign > 0 else ("isf", "iccdf"):
        if hasattr(margin, method):
            return lambda v: sign * getattr(margin, method)(v)
    outcomes = np.sort(sign * checks.array("outcome", margin, 1))
    if not outcomes.size:
        raise ValueError("outcome is empty")
    return lambda v: outcomes[np.ceil(v * outcomes.size).astype(int) - 1]
