"""The distribution of the best outcome among the picks, from a pilot.

The best outcome meets a threshold just when the race is won at that threshold. So the bootstrap of
p, at many thresholds, draws its whole distribution function. Between two thresholds, the chance is
shared among the pilot's outcomes in proportion to a guess of it, which is close for one pick.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from oocopula.data.direction import is_zero_or_one
from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.fitting.intervals import MOST_UNKNOWN, success_draws
from oocopula.guarantees.subsets import Subsets
from oocopula.toolkit.checks import Floats

# The thresholds, as quantiles of the guess. They reach far into the tails, which a mean feels.
_LEVELS = special.expit(2 * np.sinh(np.linspace(-2.6, 2.6, 30)))
_SPLITS = 4  # further thresholds, in each of two rounds
NEGLIGIBLE = 1e-6  # a chance that the best outcome is infinite, or a bound
_MOST_UNMEASURED = 0.01  # a chance that no pick has an exact outcome, for the mean to be estimated
_LIKELY = 0.02  # of a typical best pick's own chance of being that
# An unseen outcome lies beyond the record by twice the range of the first four.
_REACH, _RECORDS = 2, 4


class OutcomeFromPilot:
    """Each method gives the estimate and the interval's two ends, signed so that lower is better.

    `may_fail` says whether any outcome is infinite. `infinite` is the chance that the best one is,
    or else that no pick has been tested. Signed outcomes from `bound` on are known only to be at
    least as bad as they are given, and `beyond_bound` is the chance that the best one is such.
    """

    def __init__(
        self, pilot: Pilot, race: Race, confidence: float, seed: int, bound: float
    ) -> None:
        self.pilot, self.race, self.confidence, self.seed = pilot, race, confidence, seed
        self.bound, finite = bound, np.isfinite(pilot.outcome)
        if not finite.any():
            raise ValueError("no outcome is finite")
        self._values, value = np.unique(pilot.outcome[finite], return_inverse=True)
        by_pair = _guess(pilot, race)
        self._likely = by_pair * by_pair.sum() >= _LIKELY * by_pair @ by_pair
        guess = np.bincount(value, by_pair[finite]).astype(float)
        guess += 1e-12 * (guess.sum() or 1) / guess.size
        self._passed = guess.cumsum()
        self._lasts = _band_ends(self._values, guess)
        self._band_means = _band_means(self._values, guess, self._lasts)

        thresholds = np.append(-np.inf, self._values[self._lasts])
        self._draws = draws = success_draws(pilot, race, (race.n,), thresholds, confidence, seed)
        self._tail = (1 - confidence) / 2
        self._has_seen = bool(draws.unknown.max() <= MOST_UNKNOWN)
        self.may_fail = bool(np.sum(~finite) > pilot.untested)
        self.infinite = max(0.0, 1 - draws.observed[-1] + draws.observed[0])
        exact = np.searchsorted(self._values, bound)
        self.beyond_bound = draws.observed[-1] - self._at_values(draws.observed)[exact]

    def quantiles(self, levels: Floats) -> Floats:
        draws = self._draws
        hoped = np.quantile(draws.high, 1 - self._tail, axis=1)
        feared = np.quantile(draws.low, self._tail, axis=1)
        result = np.array([self._inverse(cdf, levels) for cdf in (draws.observed, hoped, feared)])
        if not self.may_fail:
            result[0, np.isinf(result[0])] = np.nan
        if self.bound < np.inf:
            result[0, result[0] >= self.bound] = np.nan
            result[2, result[2] >= self.bound] = np.inf
        return self._finished(result)

    def mean(self) -> Floats:
        """What the pilot has not seen is put a little beyond its range.

        An end is open where the median's is: then the unseen may be most of the distribution.
        """
        draws, (best, worst) = self._draws, self._unseen_outcomes()
        outcomes = np.concatenate([[best], self._band_means, [worst]])
        point, hoped, feared = (
            outcomes @ np.diff(cdf, axis=0, prepend=0, append=1)
            for cdf in (draws.observed, draws.high, draws.low)
        )
        result = np.array(
            [point, np.quantile(hoped, self._tail), np.quantile(feared, 1 - self._tail)]
        )
        median = self.quantiles(np.array([0.5]))[1:, 0]
        result[1:] = np.where(np.isinf(median) | (best == worst), [-np.inf, np.inf], result[1:])
        if self.beyond_bound > NEGLIGIBLE:
            result[2] = np.inf
        if self.may_fail and self._has_seen and self.infinite > NEGLIGIBLE:
            result[:] = -np.inf if draws.observed[0] > NEGLIGIBLE else np.inf
        elif self.infinite + self.beyond_bound > _MOST_UNMEASURED:
            result[0] = np.nan
        return self._finished(result)

    def _at_values(self, cdf: Floats) -> Floats:
        """A distribution function at the thresholds, filled in at -inf and at every outcome."""
        between = np.interp(self._passed, np.append(0, self._passed[self._lasts]), cdf)
        return np.maximum.accumulate(np.append(cdf[0], between))

    def _inverse(self, cdf: Floats, levels: Floats) -> Floats:
        """The least outcomes at which a distribution function at the thresholds reaches levels."""
        outcomes = np.concatenate([[-np.inf], self._values, [np.inf]])
        return outcomes[np.searchsorted(self._at_values(cdf), levels - 1e-12)]

    def _unseen_outcomes(self) -> tuple[float, float]:
        """The pilot's best and worst, or further out if the likely picks' records stand apart.

        Groups are the independent units, so each gives one record.
        """
        if (limits := self._limits())[1] < np.inf:
            return limits
        ends = [self._values[0], -self._values[-1]]
        for side, signed in enumerate((self.pilot.outcome, -self.pilot.outcome)):
            records = np.where(self._likely & np.isfinite(signed), signed, np.inf)
            if self.pilot.groups:
                records = np.minimum.reduceat(records, self.pilot.starts[:-1])
            if (records := np.sort(records[records < np.inf])[:_RECORDS]).size:
                ends[side] = min(ends[side], records[0] - _REACH * np.ptp(records))
        return ends[0], -ends[1]

    def _limits(self) -> tuple[float, float]:
        """What no outcome can pass, which is known only for outcomes of 0 and 1."""
        is_exact = not self.may_fail and self.bound == np.inf
        if not (is_exact and is_zero_or_one(self.race.signs[1] * self._values)):
            return -np.inf, np.inf
        return (0.0, 1.0) if self.race.signs[1] > 0 else (-1.0, 0.0)

    def _finished(self, result: Floats) -> Floats:
        result = result.clip(*self._limits())
        result[0] = np.clip(result[0], result[1], result[2]) if self._has_seen else np.nan
        return result


def _band_ends(values: Floats, guess: Floats) -> np.ndarray:
    """The last of the rising values in each band.

    Any error in the guess counts for more in a band that spans a gap, so those are split.
    """
    if values.size <= _LEVELS.size:
        return np.arange(values.size)
    lasts = np.searchsorted(guess.cumsum(), _LEVELS * guess.sum())
    lasts = np.union1d(lasts, [0, values.size - 1])
    for _ in range(2):
        means, lengths = _band_means(values, guess, lasts), np.diff(lasts, prepend=-1)
        spreads = np.add.reduceat(
            guess * np.abs(values - means.repeat(lengths)), lasts + 1 - lengths
        )
        widest = np.argsort(spreads)[-_SPLITS:]
        lasts = np.union1d(lasts, np.searchsorted(values[1:], means[widest]))
    return lasts


def _band_means(values: Floats, guess: Floats, lasts: np.ndarray) -> Floats:
    firsts = np.append(0, lasts[:-1] + 1)
    return np.add.reduceat(guess * values, firsts) / np.add.reduceat(guess, firsts)


def _guess(pilot: Pilot, race: Race) -> Floats:
    """About each pair's chance of being the best pick: that it is picked, and beats the others."""
    if pilot.groups:
        pilot.check_groups_hold(race.n)
        picked = Subsets(pilot.ends, race, pilot.firsts).picked()
    else:
        # The draws spread further than the race does, unless the pilot holds many races.
        n = -(-race.n * pilot.size // (pilot.size + race.n))
        race = replace(race, n=n, m=-(-race.m * n // race.n))
        quantile = (np.arange(pilot.size) + 0.5) / pilot.size
        picked, lengths = special.bdtr(race.m - 1, n - 1, quantile), np.diff(pilot.ends)
        picked = (np.add.reduceat(picked, pilot.ends[:-1]) / lengths).repeat(lengths)
    if race.m == 1:
        return picked
    rows = np.diff(pilot.starts)
    order = np.lexsort((pilot.outcome, np.arange(rows.size).repeat(rows)))
    totals = np.add.reduceat(picked, pilot.starts[:-1]).repeat(rows) + 1e-300
    own = picked[order] / totals
    passed = own.cumsum()
    worse = (passed[pilot.starts[1:] - 1].repeat(rows) - passed) / (1 - own + 1e-300)
    picked[order] *= worse.clip(0, 1) ** (race.m - 1)
    return picked
