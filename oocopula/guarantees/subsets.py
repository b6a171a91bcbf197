"""The success rate over all n-subsets of a pilot and all tie-breaks: an unbiased estimate of p.

Subsets are counted by the place of their m-th best member. Some of the other picks are tied with
that one and the rest are above its run, and the good among each are hypergeometric.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from oocopula.data.path import Path
from oocopula.data.race import Race
from oocopula.toolkit.checks import Floats

_NEGLIGIBLE = 1e-20
_AT_ONCE = 10**6  # numbers in one matrix of chances


def subset_success(path: Path, race: Race, subsets: "Subsets | None" = None) -> float:
    """The rate in a pilot without groups, or 0 if it has fewer than n pairs."""
    return (subsets or Subsets(path.passed, race)).success(path).item()


class _Shares(NamedTuple):
    """The share of its group's subsets whose last `tied` picks lie in each of some runs."""

    tied: int
    runs: np.ndarray
    groups: np.ndarray
    shares: Floats


class _Places(NamedTuple):
    """Each row that can be a subset's m-th best, and how many of its group and run precede it."""

    rows: np.ndarray
    runs: np.ndarray
    groups: np.ndarray
    in_group: np.ndarray
    in_run: np.ndarray


class Subsets:
    """Where the subsets' picks lie. That follows from the proxy alone, so it serves any threshold.

    `ends` and `firsts` are as in `Pilot`. A group of fewer than n pairs is its own only subset.
    """

    def __init__(self, ends: np.ndarray, race: Race, firsts: np.ndarray | None = None) -> None:
        self._ends, self._race = ends, race
        self._firsts = np.array([0, ends.size - 1]) if firsts is None else firsts
        self._starts = ends[self._firsts]
        self._sizes = np.diff(self._starts)

    def success(self, path: Path) -> Floats:
        """The rate in each group, or 0 in one of fewer than n pairs."""
        if self._race.n > self._sizes.max():
            return np.zeros(self._sizes.size)
        return np.where(self._sizes >= self._race.n, self.rates(path), 0.0)

    def rates(self, path: Path) -> Floats:
        """The rate in each group, or 0 in one of fewer than m pairs."""
        failures = (self._sizes < self._race.m).astype(float)
        for tied, runs, groups, shares in self._shares:
            lost = self._lost(path, runs, groups, tied)
            failures += np.bincount(groups, shares * lost, failures.size)
        return np.clip(1 - failures, 0, 1)

    def curves(self, path: Path, sizes: Sequence[int]) -> Floats:
        """The `rates` with a column for each n in `sizes`, of which the race's own is the least.

        Given the place of the m-th best, the chance of a win is the same for every n. So groups of
        one size need a single product of matrices.
        """
        places, won = self._places, np.zeros(self._ends[-1])
        for tied, chances in self._tied_picks():
            matter = slice(None) if self._race.m == 1 else np.flatnonzero(chances > _NEGLIGIBLE)
            lost = self._lost(path, places.runs[matter], places.groups[matter], tied)
            won[places.rows[matter]] += chances[matter] * (1 - lost)
        rates = np.zeros((self._sizes.size, len(sizes)))
        for size in np.unique(self._sizes[self._sizes >= self._race.m]):
            groups, n = np.flatnonzero(self._sizes == size), np.minimum(sizes, size)
            every_place = np.arange(self._race.m - 1, self._depth(size, n.min()))
            for some in np.array_split(every_place, 1 + every_place.size * n.size // _AT_ONCE):
                chances = self._place_chances(size, some[:, None], n)
                rates[groups] += won[self._starts[groups, None] + some] @ chances
        return np.clip(rates, 0, 1)

    def picked(self) -> Floats:
        """Each pair's chance of being among the picks of a subset of its group."""
        lengths = np.diff(self._ends)
        in_last_run, above_it = np.zeros((2, lengths.size))
        for tied, runs, groups, shares in self._shares:
            above = np.maximum(self._ends[runs] - self._starts[groups], 1)
            in_last_run[runs] += shares * tied / lengths[runs]
            above_it[runs] += shares * (self._race.m - tied) / above
        passed = above_it.cumsum()
        to_come = passed[self._firsts[1:] - 1].repeat(np.diff(self._firsts)) - passed
        return (in_last_run + to_come).repeat(lengths)

    def _depth(self, size: Any, n: Any) -> Any:
        """The m-th member lies further down than this in under 1e-17 of subsets."""
        m = self._race.m
        return np.minimum(size - (n - m), np.floor(size * ((m + 9 * m**0.5 + 80) / n))).astype(int)

    @cached_property
    def _places(self) -> _Places:
        m, ends, sizes = self._race.m, self._ends, self._sizes
        depths = self._depth(sizes, np.minimum(sizes, self._race.n))
        counts = np.where(sizes >= m, depths - (m - 1), 0)
        groups = np.repeat(np.arange(sizes.size), counts)
        in_group = m - 1 + np.arange(groups.size) - (counts.cumsum() - counts)[groups]
        rows = self._starts[groups] + in_group
        runs = np.repeat(np.arange(ends.size - 1), np.diff(ends))[rows]
        return _Places(rows, runs, groups, in_group, rows - ends[runs])

    def _place_chances(self, size: Any, place: np.ndarray, n: Any) -> Floats:
        """The share of a group's n-subsets whose m-th best has this place, from 0."""
        m, log_choose = self._race.m, self._log_choose
        log_ways = log_choose(place, m - 1) + log_choose(size - 1 - place, n - m)
        return np.exp(log_ways - log_choose(size, n))

    def _tied_picks(self) -> Iterator[tuple[int, Floats]]:
        """For each place of the m-th best, the chance that so many picks lie in its run."""
        m, places, log_choose = self._race.m, self._places, self._log_choose
        if (most := min(m, places.in_run.max() + 1)) == 1:
            yield 1, np.ones(places.rows.size)
            return
        above, log_ways = places.in_group - places.in_run, log_choose(places.in_group, m - 1)
        for tied in range(1, most + 1):
            log_tied = log_choose(places.in_run, tied - 1) + log_choose(above, m - tied)
            yield tied, np.exp(log_tied - log_ways)

    @cached_property
    def _shares(self) -> list[_Shares]:
        places, found = self._places, []
        size = self._sizes[places.groups]
        at_place = self._place_chances(size, places.in_group, np.minimum(size, self._race.n))
        run_starts = np.flatnonzero(np.diff(places.runs, prepend=-1))
        for tied, chances in self._tied_picks():
            shares = np.add.reduceat(at_place * chances, run_starts)
            kept = run_starts[matters := shares > _NEGLIGIBLE]
            found.append(_Shares(tied, places.runs[kept], places.groups[kept], shares[matters]))
        return found

    def _lost(self, path: Path, runs: np.ndarray, groups: np.ndarray, tied: int) -> Any:
        """The chance of a loss, if the last `tied` picks lie in these runs and the rest above."""
        race = self._race
        at_most = list(accumulate(self._good_drawn(path, runs, runs + 1, tied)))
        if tied == race.m:
            return at_most[-1]
        above = self._good_drawn(path, self._firsts[groups], runs, race.m - tied)
        return sum(
            chance * at_most[min(race.k - 1 - count, tied)] for count, chance in enumerate(above)
        )

    def _good_drawn(
        self, path: Path, start: np.ndarray, end: np.ndarray, drawn: int
    ) -> Iterator[Any]:
        """The chances of 0 to k - 1 good pairs, among so many drawn between two corners."""
        good, bad = path.good[end] - path.good[start], path.bad[end] - path.bad[start]
        counts, log_choose = range(min(self._race.k, drawn + 1)), self._log_choose
        if drawn == 1:  # as for every run without ties, where the logarithms would be slow
            yield from (side / (good + bad) for side in (bad, good)[: len(counts)])
            return
        log_ways = log_choose(good + bad, drawn)
        for count in counts:
            yield np.exp(log_choose(good, count) + log_choose(bad, drawn - count) - log_ways)

    @cached_property
    def _log_factorials(self) -> Floats:
        """A negative index reaches the infinite tail, so an impossible choice has no ways."""
        finite = special.gammaln(np.arange(1, self._sizes.max() + 2))
        return np.append(finite, np.full(finite.size, np.inf))

    def _log_choose(self, total: Any, chosen: Any) -> Any:
        if isinstance(chosen, int) and chosen == 0:
            return 0.0
        table = self._log_factorials
        return table[total] - table[chosen] - table[total - chosen]
