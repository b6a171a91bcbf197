"""The race's lower bound without a copula: which of the bounds are used, and how they share error.

Every bound here can only rise when a bad pair is turned into a good one. That is what lets an
untested pair count as bad, and a threshold be chosen from the pilot.
"""

import bisect
import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from functools import cache, partial

import numpy as np
from scipy import special

from oocopula.data.path import Path
from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.guarantees.cells import cells_lower
from oocopula.guarantees.envelope import MAX_N, envelope_lower
from oocopula.guarantees.subsets import Subsets, subset_success
from oocopula.numerics.binomial import mean_lower, share_lower, u_statistic_lower
from oocopula.toolkit.checks import Floats

# The share of the error that goes to finding the threshold, where alpha is given in its place.
THRESHOLD_SHARE = 0.3
# Past this many disjoint races, the cells are slower than subsets, and no tighter.
_MOST_FOR_CELLS = 150
MOST_PICKS_FOR_SUBSETS = 200


def race_lower(path: Path, race: Race, error: float, subsets: Subsets | None = None) -> float:
    """The better of up to two bounds. The sizes alone decide which are used, and share the error.

    `subsets` saves work where one pilot is judged at several thresholds.
    """
    if race.m == race.n:
        return float(race.success(share_lower(path.good[-1], path.size, error)))
    if race.n > MAX_N:
        return 0.0
    if race.m == 1:
        return subsets_lower(path, race, error, subsets)
    races = path.size // race.n
    suits_cells = race.k == 1 and races <= _MOST_FOR_CELLS
    if suits_cells or races < 3 or race.m > MOST_PICKS_FOR_SUBSETS:
        return cells_lower(path, race, error)
    # Subsets are then the tighter, except near certainty: they stop at error ** (1 / races).
    other = cells_lower if races <= _MOST_FOR_CELLS else partial(envelope_lower, monotone=False)
    return max(subsets_lower(path, race, error / 2, subsets), other(path, race, error / 2))


def subsets_lower(path: Path, race: Race, error: float, subsets: Subsets | None = None) -> float:
    if not (blocks := path.size // race.n):
        return 0.0
    return u_statistic_lower(subset_success(path, race, subsets), blocks, error)


def pilot_lower(pilot: Pilot, race: Race, error: float) -> Callable[[float], float]:
    """The bound as a function of the signed threshold.

    It is `race_lower`, or with groups, a bound on the mean of their own success rates.
    """
    subsets = Subsets(pilot.ends, race, pilot.firsts)

    def lower(signed_threshold: float) -> float:
        path = pilot.path(signed_threshold)
        if pilot.firsts is None:
            return race_lower(path, race, error, subsets)
        return mean_lower(subsets.success(path), error)

    return lower


def settle_threshold(pilot: Pilot, race: Race, error: float) -> tuple[float, float]:
    """The signed threshold to judge the pilot by, and the error that is left.

    For `alpha`, a threshold that is stricter than the quantile stands in for it. If the pilot has
    none, it is NaN, which nothing meets.
    """
    if race.alpha is None:
        return race.signed_threshold, error
    share = THRESHOLD_SHARE * error
    return quantile_threshold(pilot, race.alpha, share), error - share


def quantile_rank(size: int, alpha: float, error: float) -> int:
    """The last rank, from 1, that is surely as good as the alpha-quantile, or 0."""
    return bisect.bisect_right(range(size), error, key=lambda j: special.bdtr(j, size, alpha))


def quantile_threshold(pilot: Pilot, alpha: float, error: float) -> float:
    """A signed threshold no laxer than the alpha-quantile at confidence 1 - error, or NaN."""
    if pilot.untested:
        raise ValueError(
            "alpha needs outcomes from the whole range of scores, but only the best-scored have "
            "one; give a threshold"
        )
    if pilot.firsts is None:
        rank = quantile_rank(pilot.size, alpha, error)
        return float(np.partition(pilot.outcome, rank - 1)[rank - 1]) if rank else math.nan
    starts = pilot.starts

    def too_lax(threshold: float) -> bool:
        no_better = np.add.reduceat(pilot.outcome >= threshold, starts[:-1]) / np.diff(starts)
        return mean_lower(no_better, error) <= 1 - alpha

    thresholds = np.unique(pilot.outcome)
    count = bisect.bisect_left(thresholds, True, key=too_lax)
    return float(thresholds[count - 1]) if count else math.nan


def strictest_threshold(
    outcomes: Floats, bound: Callable[[float], float], probability: float
) -> float | None:
    """A signed threshold whose bound reaches `probability`, or None if there is none.

    It passes the fewest outcomes that will do, to one part in a thousand. It is rounded outward to
    six digits, or to as many more as keep the next outcome from passing.
    """
    from scipy import optimize

    thresholds = np.unique(outcomes[outcomes < np.inf])
    last = thresholds.size - 1

    @cache
    def margin(rank: int) -> float:
        # The logarithm of the chance of losing is nearly straight in the rank.
        return math.log1p(-probability) - math.log1p(-min(bound(thresholds[rank]), 1 - 1e-16))

    if last < 0 or margin(last) < 0:
        return None
    rank = 0
    if margin(0) < 0:
        root = optimize.brentq(lambda x: margin(round(x)), 0, last, xtol=0.25, rtol=2e-4)
        rank = round(root)
        while margin(rank) < 0:
            rank = min(last, rank + 1 + rank // 4000)
    exact, following = repr(float(thresholds[rank])), np.append(thresholds, np.inf)[rank + 1]
    rounded = (float(Context(d, ROUND_CEILING).create_decimal(exact)) for d in range(6, 18))
    return next(threshold for threshold in rounded if threshold < following)
