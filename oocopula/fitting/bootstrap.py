"""Draws of the success probability from a Bayesian bootstrap of the pilot.

A draw gives each pair an exponential weight, and computes p exactly in the weighted population.
That alone would be sure that nothing scores better than the pilot's best pair. So one unseen pair
is put above them all: bad in the pessimistic draws, and good in the optimistic ones. At n = m = 1
their quantiles are the ends of the Clopper-Pearson interval.

Pairs with neighbouring proxies share a cell, and pairs with neighbouring outcomes a band. The
weights of a cell and band add up to one gamma variable, so a draw costs the same for any pilot.
Cells shift p by an amount that does not shrink as the pilot grows. The pilot's own p is therefore
found with and without them, and the draws are moved back by the difference.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.fitting.quadrature import Rule, cutoff_rule, success
from oocopula.toolkit.checks import Floats

_COARSE, _FINE = 2, 32  # steps to a standard deviation of the cut-off
BAND_EDGES = np.linspace(-3.5, 3.5, 9)  # in standard deviations of the good share
_AT_ONCE = 2**18  # numbers in one array of a batch of draws


class Draws(NamedTuple):
    """Pessimistic and optimistic draws of p, and p in the pilot itself.

    Each has a row for each n and threshold. `unknown` is how much of p rests on what the pilot has
    not seen.
    """

    low: Floats
    high: Floats
    observed: Floats
    unknown: Floats


def pair_draws(
    pilot: Pilot,
    race: Race,
    sizes: tuple[int, ...],
    thresholds: Floats,
    count: int,
    rng: np.random.Generator,
) -> Draws:
    """`count` draws for each n in `sizes`, and each of the rising signed `thresholds`.

    Where the best share alpha is good, the one threshold is the pilot's own, and each draw finds
    its own in place of it.
    """
    coarse, fine = (cutoff_rule(sizes, race.m, fineness) for fineness in (_COARSE, _FINE))
    cells = _cells(pilot, _coarse_ranks(pilot.size, sizes, race.m, coarse))
    band = bands(pilot, thresholds)

    def in_pilot(counts: np.ndarray, rule: Rule) -> Floats:
        good = np.array([_good(counts, optimistic) for optimistic in (False, True)])
        return success(np.tile(counts.sum(axis=1, dtype=float), (2, 1)), good, rule, race).T

    counts = _counts(cells, band, thresholds.size)
    exact_cells = _cells(pilot, pilot.size * fine.cutoffs + np.array([[0], [1]]))
    exact = in_pilot(_counts(exact_cells, band, thresholds.size), fine)
    in_cells = in_pilot(counts, coarse)
    if race.alpha is not None:
        spread = math.sqrt(pilot.size * race.alpha * (1 - race.alpha)) + 1
        limits, tied = bands_at(
            np.sort(pilot.outcome), pilot.size * race.alpha + spread * BAND_EDGES
        )
        counts = _counts(cells, bands(pilot, limits), limits.size)

    def batch(count: int) -> list[Floats]:
        weights = rng.standard_gamma(counts, (count, *counts.shape))
        unseen, another = rng.standard_exponential((2, count, 1))
        cell_weights, sides = weights @ np.ones(counts.shape[1]), []
        for optimistic in False, True:
            if race.alpha is None:
                good, unseen_good = _good(weights, optimistic), unseen * optimistic
            else:
                # The pilot may have missed the best outcomes too. The optimist takes them for the
                # unseen top pair's, and the pessimist for those of a pair that is never picked. The
                # optimist also allows for a tie at the threshold that is too small to show.
                allowed = race.alpha * (cell_weights.sum(axis=1, keepdims=True) + unseen)
                first = unseen - another if optimistic else another
                shares = good_shares(weights.sum(axis=1)[:, :-1], tied, allowed - first)
                good = weights[:, :, :-1] @ shares[:, :, None]
                unseen_good = np.minimum(unseen, allowed) * optimistic
            # Where only a part of the unseen weight can be good, it is the best-scored part.
            all_weights = np.hstack([unseen_good, unseen - unseen_good, cell_weights])
            all_good = np.pad(good, ((0, 0), (2, 0), (0, 0)))
            all_good[:, 0] = unseen_good
            sides.append(success(all_weights, all_good, coarse, race))
        return sides

    low, high = in_batches(batch, count, max(counts.size, coarse.cutoffs.size * thresholds.size))
    for side, with_cells, without in zip((low, high), in_cells, exact, strict=True):
        for row, start, stop in zip(side, with_cells, without, strict=True):
            if 0 < start < 1:
                row[:] = np.interp(row, [0, start, 1], [0, stop, 1])
    return Draws(low, high, exact[0], np.median(high - low, axis=1))


def in_batches(batch: Callable[[int], list[Floats]], count: int, numbers_each: int) -> Floats:
    """`count` draws of each side, made a few at a time so that they take little memory."""
    step = max(1, _AT_ONCE // numbers_each)
    return np.concatenate([batch(min(step, left)) for left in range(count, 0, -step)], axis=2)


def bands(pilot: Pilot, thresholds: Floats) -> np.ndarray:
    """The first threshold that each pair meets. Past the last come the bad, and the untested."""
    band = np.searchsorted(thresholds, pilot.outcome)
    band[never := np.flatnonzero(pilot.outcome == np.inf)] = thresholds.size
    band[never[never.size - pilot.untested :]] += 1
    return band


def bands_at(ordered: Floats, ranks: Floats) -> tuple[Floats, np.ndarray]:
    """Bands of sorted outcomes that start near these ranks: the last of each, and which are ties.

    The infinite outcomes make a further band, which counts as no tie.
    """
    ordered = ordered[ordered < np.inf]
    starts = _starts(ordered, ranks)
    lasts = np.append(starts, ordered.size)[1:] - 1
    return ordered[lasts], np.append((lasts > starts) & (ordered[lasts] == ordered[starts]), False)


def good_shares(band_weights: Floats, tied: np.ndarray, allowed: Floats) -> Floats:
    """The share of each band that is good, when the best `allowed` of the weight is.

    A tie is good as a whole, and the last band never is.
    """
    left = allowed - (band_weights.cumsum(axis=1) - band_weights)
    shares = np.where(tied, left > 0, np.clip(left / (band_weights + 1e-300), 0, 1))
    shares[:, -1] = 0
    return shares


def _good(weights: np.ndarray, optimistic: bool) -> Floats:
    """From the weights of the `bands`, those that meet each threshold."""
    return weights[..., :-2].cumsum(axis=-1) + optimistic * 1.0 * weights[..., -1:]


def _coarse_ranks(size: int, sizes: tuple[int, ...], m: int, rule: Rule) -> Floats:
    """The ranks at which a draw's cut-off may fall.

    Where n exceeds the pilot, the weights move it further than the race does. That error is even
    in the square root of the rank.
    """
    roots = np.sqrt([size * m / n for n in sizes if 2 * n > size])
    moved = (np.round(4 * roots)[:, None] + np.arange(-10, 14)).clip(0) / 4
    return np.append(size * rule.cutoffs, moved**2)


def _cells(pilot: Pilot, ranks: Floats) -> np.ndarray:
    """Each pair's cell, for cells that start near these ranks."""
    starts = _starts(pilot.proxy, ranks)
    return np.arange(starts.size).repeat(np.diff(starts, append=pilot.size))


def _counts(cell: np.ndarray, band: np.ndarray, thresholds: int) -> np.ndarray:
    shape = cell[-1] + 1, thresholds + 2
    return np.bincount(cell * shape[1] + band, minlength=math.prod(shape)).reshape(shape)


def _starts(ordered: Floats, ranks: Floats) -> np.ndarray:
    """Where groups of sorted values start, near these ranks. A tie there is a group of its own."""
    places = np.append(0, ranks.clip(0)).astype(int)
    values = ordered[places[places < ordered.size]]
    starts, stops = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    return np.union1d(starts, stops[(stops > starts + 1) & (stops < ordered.size)])
