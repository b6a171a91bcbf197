"""Draws of the success probability in a new group, from a Bayesian bootstrap of the groups.

A group's success rate over its own n-subsets is unbiased, so p is the mean of such rates. A draw
gives each group an exponential weight. One unseen group loses every race in the pessimistic draws,
and wins every race in the optimistic ones.

Many groups are pooled at random into blocks. Those are independent too, and share one weight.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.fitting.bootstrap import BAND_EDGES, Draws, bands, bands_at, good_shares, in_batches
from oocopula.guarantees.subsets import Subsets
from oocopula.toolkit.checks import Floats

_BLOCKS = 1000


def group_draws(
    pilot: Pilot,
    race: Race,
    sizes: tuple[int, ...],
    thresholds: Floats,
    count: int,
    rng: np.random.Generator,
) -> Draws:
    """As `pair_draws`, for a pilot in groups."""
    rows = np.diff(pilot.starts)
    block = rng.permutation(rows.size) % _BLOCKS
    pool = sparse.csr_array((np.ones(rows.size), (block, np.arange(rows.size))))
    subsets = Subsets(pilot.ends, replace(race, n=min(sizes)), pilot.firsts)
    if race.alpha is not None:
        thresholds, tied = _bands_near_alpha(pilot, race.alpha, thresholds[0])
        band_shares = pool @ _band_totals(pilot, thresholds, pair_weights(pilot))

    usable, slack = _allowance_for_small_groups(rows, sizes, race.m)
    below, above, members = pool @ (slack * usable), pool @ slack, pool.sum(axis=1)
    rates = np.zeros((members.size, thresholds.size, len(sizes)))
    observed = np.zeros(rates.shape[1:])
    for i, each in enumerate(_rates(pilot, subsets, race.m, sizes, thresholds)):
        rates[:, i], observed[i] = pool @ (each * usable), each.mean(axis=0)

    def at_alpha(rates: Floats, weights: Floats, allowed: Floats) -> Floats:
        """Between the rates at the bands' ends, in step with the share of each that is good."""
        shares = good_shares(weights @ band_shares, tied, allowed)
        return -np.diff(shares)[:, None, :] @ rates

    def batch(count: int) -> list[Floats]:
        weights = rng.standard_exponential((count, members.size))
        unseen = rng.standard_exponential((count, 1))
        total = weights @ members[:, None] + unseen
        low = high = np.tensordot(weights, rates, 1)
        if race.alpha is not None:
            # For the pessimist, the unseen group also holds the best outcomes.
            low = at_alpha(low, weights, race.alpha * total - unseen)
            high = at_alpha(high, weights, race.alpha * total)
        if rows.min() < max(sizes):
            low, high = low - (weights @ below)[:, None], high + (weights @ above)[:, None]
        return [(side.reshape(count, -1) / total).T for side in (low, high + unseen[:, None])]

    if race.alpha is not None:
        observed = at_alpha(
            observed, np.ones((1, members.size)), np.full(1, race.alpha * rows.size)
        )
    low, high = in_batches(batch, count, members.size).clip(0, 1)
    unknown = np.resize((below + above).sum(axis=0) / rows.size, observed.size)
    return Draws(low, high, observed.ravel(), unknown)


def pair_weights(pilot: Pilot) -> Floats:
    """Each pair's share of its group."""
    rows = np.diff(pilot.starts)
    return (1 / rows).repeat(rows)


def _rates(
    pilot: Pilot, subsets: Subsets, m: int, sizes: tuple[int, ...], thresholds: Floats
) -> Iterator[Floats]:
    """For each threshold, every group's success rate at each n."""
    if len(sizes) > 1:
        return (subsets.curves(pilot.path(threshold), sizes) for threshold in thresholds)
    if m > 1:
        return (subsets.rates(pilot.path(threshold))[:, None] for threshold in thresholds)
    # One pick is good as often as the good pairs are picked, which serves all thresholds at once.
    totals = _band_totals(pilot, thresholds, subsets.picked())
    return iter(totals[:, :-1].cumsum(axis=1).T[:, :, None])


def _band_totals(pilot: Pilot, thresholds: Floats, values: Floats) -> np.ndarray:
    """The sum of the pairs' values in each group and band, of which the last meets no threshold."""
    rows, width = np.diff(pilot.starts), thresholds.size + 1
    cell = width * np.arange(rows.size).repeat(rows) + bands(pilot, thresholds)
    return np.bincount(cell, values, rows.size * width).reshape(-1, width)


def _bands_near_alpha(pilot: Pilot, alpha: float, own: float) -> tuple[Floats, np.ndarray]:
    """Bands that are fine where a draw's threshold may fall, around the pilot's `own`."""
    weights, order = pair_weights(pilot), np.argsort(pilot.outcome)
    shares = np.add.reduceat(weights * (pilot.outcome <= own), pilot.starts[:-1])
    spread = shares.std() * shares.size**0.5 + 1
    wanted = alpha * shares.size + spread * BAND_EDGES
    return bands_at(pilot.outcome[order], np.searchsorted(weights[order].cumsum(), wanted))


def _allowance_for_small_groups(
    rows: np.ndarray, sizes: tuple[int, ...], m: int
) -> tuple[np.ndarray, Floats]:
    """For each group and n: whether its rate is used, and how far from that the truth may be.

    Small groups may be the hard ones, so they are not left out. A race among all the rows of one
    ends as a race among n would, unless one of the rows that it lacks is picked. Where that is
    likely, the rate may be anything from 0 to 1.
    """
    different, size = np.unique(rows, return_inverse=True)
    held = np.minimum(different[:, None], sizes)
    # The chance that all m picks are among the rows held: C(held, m) / C(n, m).
    log_ways = [-special.betaln(np.maximum(n - m + 1, 1), m) for n in (held, np.array(sizes))]
    same = np.exp(log_ways[0] - log_ways[1])
    usable = (held >= m) & (same > 0.5)
    return usable[size], np.where(usable, 1 - same, 1)[size]
