"""A lower bound on p that lets errors at different depths of the pilot cancel.

In the notation of `curves`, p is the mean of phi(y(b)) over the race's bad share b. Cut the range
of b into cells. At a cell's start, the pilot has passed R ~ Binomial(N, b) bad pairs and then
G ~ Binomial(N - R, y) good ones. They are not observed, but its path goes through (R, G), and a
band bounds R from below. For each range of y, take a convex penalty that is 0 unless G is
surprisingly high for R, and estimate

    phi(y) by the least, over y and the path, of phi(y) + penalty - E(penalty) / error.

The true y and (R, G) are among those tried, so the weighted sum of the estimates exceeds p only if
the sum of the penalties exceeds its mean over `error`. Markov's inequality bounds that chance by
`error`. Any convex penalty is valid; the constants below only make it tight.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from oocopula.data.path import Path
from oocopula.data.race import Race
from oocopula.guarantees.bands import Band, band, spaced_ranks
from oocopula.guarantees.curves import concave_hull
from oocopula.numerics.binomial import excess_over
from oocopula.toolkit.checks import Floats

# Where the bad count is tabulated, in standard deviations from its mean.
_KNOTS = np.concatenate([[-6, -4.6, -3.9, -3.4], np.linspace(-3, 0, 31)])
_ANGLES = np.radians([0, 16, 32, 48])
# The share of the error that the band gets.
_BAND = 0.35


class _Table(NamedTuple):
    """What depends on the sizes alone. The axes are cell, range of y, and knot."""

    weights: Floats  # the chance of each cell
    least_bad: np.ndarray  # the band on R
    least_bad_in_ties: np.ndarray  # and on its mean, where the cell starts inside a run of ties
    y: Floats  # the ends of the ranges
    knots: np.ndarray  # bad counts, rising from 0
    allowed: Floats  # the good count above which the penalty starts
    slopes: Floats  # the penalty for each good pair above that
    bases: Floats  # phi less E(penalty) / error
    ceiling: float  # phi at the end of the last range of y


def cells_lower(path: Path, race: Race, error: float) -> float:
    """The bound at confidence 1 - error, for m < n."""
    table = _table(path.size, race.n, race.bad_to_lose, race.k, error)
    # A cell may start inside a run of ties. By Jensen's inequality, the point on the path's chord
    # then serves for (R, G), and its R is at least the band's convex minorant.
    end = np.clip(np.searchsorted(path.bad, table.least_bad), 1, path.bad.size - 1)
    mixed = (path.good[end] > path.good[end - 1]) & (table.least_bad <= path.bad[-1])
    in_ties = np.minimum(np.maximum(path.bad[end - 1], table.least_bad_in_ties), table.least_bad)
    start = np.where(mixed, in_ties, table.least_bad)[:, None]
    # Between two knots the path is lowest just past the first, and the allowance is highest at
    # the second. Past the last knot the allowance is constant.
    past_previous = np.column_stack([table.knots[:, 0], table.knots[:, :-1] + 1])
    lowest = path.good_before(np.maximum(np.minimum(past_previous, table.knots), start))
    lowest = np.maximum(lowest, np.where(mixed, path.good[end - 1], 0)[:, None])
    lowest[table.knots < start] = np.inf
    surplus = np.maximum((lowest[:, None, :] - table.allowed).min(axis=2), 0)
    estimates = np.minimum((table.bases + table.slopes * surplus).min(axis=1), table.ceiling)
    return max(0.0, float(table.weights @ estimates) - 1e-12)


@lru_cache(maxsize=16)
def _table(size: int, n: int, bad_to_lose: int, k: int, error: float) -> _Table:
    others = float(n - bad_to_lose)
    bad_band = _bad_band(size, bad_to_lose, others, _BAND * error)
    error *= 1 - _BAND
    b = special.betaincinv(bad_to_lose, others + 1, _levels(-4.8, 2.7, 72))
    b = np.union1d(b, bad_band.limits[(bad_band.limits > b[0]) & (bad_band.limits < b[-1])])
    weights = np.diff(special.betainc(bad_to_lose, others + 1, np.append(b, 1)))
    least_bad = np.append(0, bad_band.ranks)[np.searchsorted(bad_band.limits, b, side="right")]
    steps = np.concatenate([[0], bad_band.limits, [1]]), -np.concatenate([[0, 0], bad_band.ranks])
    in_ties = np.floor(-np.interp(b, *concave_hull(*steps))).astype(int)

    ranges = min(max(40, round(16 * math.sqrt(size / n))), 120)
    y = np.append(0, special.betaincinv(k, others - k + 1, _levels(-2.8, 5.0, ranges)))
    phi = special.betainc(k, others - k + 1, y)
    trials = size * (1 - b[:, None])  # the mean of N - R
    # A gentler penalty suits small counts, where phi bends within one standard deviation.
    slopes = _steepest_rise(y, phi) / trials * (1 - 0.28 / np.sqrt(1 + trials * y[1:] / 4))

    spread = np.sqrt(size * b * (1 - b))
    knots = np.clip(np.ceil(size * b[:, None] + spread[:, None] * _KNOTS), 0, size).astype(int)
    knots = np.column_stack([np.zeros(b.size, int), knots])
    allowed = _allowance(size, b, y, knots, error)

    # R is rounded down to a knot, which can only raise the penalty's mean.
    below = special.betainc(size - knots + 1, np.maximum(knots, 1), 1 - b[:, None]) * (knots > 0)
    chances = np.diff(below, append=1, axis=1)
    cell, knot = np.nonzero(chances > 0)
    starts = np.flatnonzero(np.diff(cell, prepend=-1))

    def mean_penalty(y: Floats) -> Floats:
        excess = excess_over(allowed[cell, :, knot], size - knots[cell, knot, None], y)
        return slopes * np.add.reduceat(chances[cell, knot, None] * excess, starts)

    # The mean is convex in y, so a line less that mean is least at one end of the range.
    ends = phi[:-1] - mean_penalty(y[:-1]) / error, phi[1:] - mean_penalty(y[1:]) / error
    bases = np.minimum(*ends) - _sag(y, phi, k, others)
    return _Table(weights, least_bad, in_ties, y, knots, allowed, slopes, bases, float(phi[-1]))


def _bad_band(size: int, bad_to_lose: int, others: float, error: float) -> Band:
    """An upper band on the bad share at each bad pair, tightest where the race is decided."""
    few, many = size * special.betaincinv(bad_to_lose, others + 1, [1e-4, 0.97])
    first = max(1, int(few - 3.5 * few**0.5))
    ranks = spaced_ranks(first, min(size, max(first, math.ceil(many - 2 * many**0.5))), 56)
    reach = np.minimum((np.sqrt(ranks) + 1.35) ** 2 / size, 1)
    decided = special.betainc(bad_to_lose, others + 1, reach)
    return band(size, ranks, np.sqrt(decided * (1 - decided) + 1e-4), error, upper=True)


def _levels(first: float, last: float, count: int) -> Floats:
    """Probabilities between two normal scores, closest together in the middle."""
    return special.ndtr(
        2 * np.sinh(np.linspace(math.asinh(first / 2), math.asinh(last / 2), count))
    )


def _steepest_rise(y: Floats, phi: Floats) -> Floats:
    """For each range of y, the steepest chord of phi from its start."""
    runs = y - y[:-1, None]
    slopes = np.max((phi - phi[:-1, None]) / np.where(runs > 0, runs, np.inf), axis=1) + 1e-300
    slopes[0] = slopes[:2].max()  # the first range is wide, and for a large k phi rises at its end
    return slopes


def _sag(y: Floats, phi: Floats, k: int, others: float) -> Floats:
    """The most that phi falls below its chord on each range. It is concave past its steepest."""
    convex = np.minimum(y, (k - 1) / max(others - 1, 1))
    log_slope = special.xlogy(k - 1, convex) + special.xlog1py(others - k, -convex)
    slope_change = np.diff(np.exp(log_slope - special.betaln(k, others - k + 1)))
    return np.minimum(np.diff(y) * slope_change / 4, np.diff(phi))


def _allowance(size: int, b: Floats, y: Floats, knots: np.ndarray, error: float) -> Floats:
    """The good count allowed at each bad count, which is concave, rising, and at last constant.

    It follows the tangents to a circle about the expected counts, in standard deviations.
    """
    b, bad = b[:, None, None], knots[:, None, :]
    # The middle of each range, or near its end if it is many standard deviations wide.
    centres = np.maximum((y[:-1] + y[1:]) / 2, y[1:] - 0.3 * np.sqrt(y[1:] / size))
    g = (1 - b) * centres[:, None]
    bad_spread, good_spread = np.sqrt(size * b * (1 - b)) + 1e-300, np.sqrt(size * g * (1 - g))
    shortfall = np.maximum(size * b - bad, 0) / bad_spread
    correlation = np.sqrt(g * b / ((1 - g) * (1 - b) + 1e-300))
    radius = -special.ndtri(0.6 * error)
    tangents = [
        radius * np.sqrt(1 + correlation * np.sin(2 * angle)) / np.cos(angle)
        - shortfall * np.tan(angle)
        for angle in _ANGLES
    ]
    skew = max(radius**2 - 1, 0) / 4.4 * (1 - 2 * g)
    return size * g + good_spread * np.min(tangents, axis=0) + skew
