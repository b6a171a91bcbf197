"""A question about a table of rows: their own answer, and what it says of new candidates.

The interval is a Bayesian bootstrap's, as in `estimate`. A draw gives each row an exponential
weight, and one unseen row is put at the top of every score: bad in the pessimistic draws, and good
in the optimistic ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from oocopula.data.direction import is_good
from oocopula.data.race import Race
from oocopula.exact.arguments import MAX_PICKS
from oocopula.fitting.bootstrap import good_shares
from oocopula.funnels.nesting import Ranking, Sizes, Weighted, blind_failure, selecting, share_rule
from oocopula.funnels.questions import Failure
from oocopula.toolkit.checks import Floats

_CAUTION = 0.1  # a search judges a plan at this quantile of the share of its picks that is good
_RIVALS = 5  # for each scoring stage, the independent plans that a search is taken to choose among
_DRAWS = 2000
_BLOCK = 2**20  # weights that are held at once


@dataclass(frozen=True, eq=False)
class Rows:
    """`scores` with a row for each stage, and `outcomes`. Lower is better."""

    scores: Floats
    outcomes: Floats

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking.of(self.scores)


@dataclass(frozen=True, eq=False)
class TableQuestion:
    """`race` says what is good, and how many good picks are needed."""

    rows: Rows
    race: Race
    confidence: float = 0.95
    most_scored: int = MAX_PICKS
    reach: float = math.inf

    @property
    def k(self) -> int:
        return self.race.k

    def failure(self, sizes: Sizes) -> float:
        # The fewer the rows, the rougher the integrand, and the more points can be afforded.
        points = 2 ** int(np.clip(21 - math.log2(self.rows.outcomes.size), 6, 12))
        return float(self._population.failures(sizes, self.k, points)[0])

    def guide(self, sizes: Sizes) -> Failure:
        return self._cautious_failure

    def interval(self, sizes: Sizes) -> tuple[float, float]:
        pessimistic, optimistic = np.hstack(list(self._failure_draws(sizes)))
        tail = (1 - self.confidence) / 2
        # The plan was chosen for looking good, so it is the lower end that must allow for that.
        low = 1 - np.quantile(pessimistic, 1 - tail / (_RIVALS * len(self.rows.scores)))
        high = 1 - np.quantile(optimistic, tail)
        if not selecting(sizes) and self.race.alpha is not None:
            low = 1 - blind_failure(sizes[-1], self.k, 1 - self.race.alpha)
        return math.floor(1e4 * low) / 1e4, min(1.0, math.ceil(1e4 * max(low, high)) / 1e4)

    @cached_property
    def _good(self) -> np.ndarray:
        outcomes, alpha = self.rows.outcomes, self.race.alpha
        if alpha is None:
            return self.race.is_good(outcomes)
        return is_good(outcomes, np.quantile(outcomes, alpha, method="inverted_cdf"))

    @cached_property
    def _population(self) -> Weighted:
        weights = np.full((1, self._good.size), 1 / self._good.size)
        return Weighted(self.rows.ranking, weights, weights * ~self._good)

    def _cautious_failure(self, sizes: Sizes) -> float:
        """The failure if the picks are good less often than the rows that score like them are.

        So a plan that rests on a few rows loses to one that does nearly as well on many.
        """
        m, k = sizes[-1], self.k
        failure = self._population.failures(sizes, k, 8)[0]
        good = 1 - special.betaincinv(m - k + 1, k, failure)
        selected = self._good.size * (m + 1) / (sizes[0] + 1)
        cautious = special.betaincinv(selected * good + 1e-9, selected * (1 - good) + 1, _CAUTION)
        return float(blind_failure(m, k, 1 - cautious))

    def _failure_draws(self, sizes: Sizes) -> Iterator[Floats]:
        """Blocks of draws, each with a row of pessimistic failures and one of optimistic ones."""
        ranking, counts, bands = self._members(sizes)
        rng, block = np.random.default_rng(0), max(1, _BLOCK // counts.size)
        for start in range(0, _DRAWS, block):
            weights = rng.standard_gamma(counts, (min(block, _DRAWS - start), counts.size))
            unseen_best = rng.standard_exponential((len(weights), 1))
            total = weights.sum(axis=1, keepdims=True)
            weights, unseen_best = weights / total, unseen_best / total
            # The rows may have missed the best outcomes too. The optimist takes them for the
            # unseen top row's, and the pessimist for those of a row that is never picked.
            draws = []
            for is_optimistic, missed in (False, unseen_best), (True, weights[:, :1]):
                good = self._good_parts(weights[:, 1:], bands, missed)
                top = np.minimum(1, (self.race.alpha or 1) / weights[:, :1]) * is_optimistic
                bad = weights * (1 - np.hstack([top, good]))
                draws.append(Weighted(ranking, weights, bad).failures(sizes, self.k))
            yield np.array(draws)

    def _members(self, sizes: Sizes) -> tuple[Ranking, np.ndarray, np.ndarray]:
        """The unseen row, the rows that may survive, and one member for the others of each band.

        Returns their ranking, the rows that each stands for, and the bands of all but the first.
        """
        scores, bands = self.rows.scores, self._bands[0]
        within = np.zeros(bands.size, bool)
        if stages := selecting(sizes):
            first = stages[0]
            rank = bands.size * share_rule(*sizes[first : first + 2])[0][-1]
            rank = min(int(rank + 5 * rank**0.5 + 10), bands.size - 1)
            within = scores[first] <= scores[first, self.rows.ranking.orders[first, rank]]
        merged, counts = np.unique(bands[~within], return_counts=True)
        # Ranks, so that the unseen row and the merged ones lie beyond even infinite scores.
        ranks = [np.unique(row, return_inverse=True)[1] for row in scores[:, within]]
        edges = [(0, 0), (1, merged.size)]
        padded = np.pad(np.array(ranks, float), edges, constant_values=(-1, np.inf))
        counts = np.concatenate([np.ones(1 + within.sum()), counts])
        return Ranking.of(padded), counts, np.append(bands[within], merged)

    @cached_property
    def _bands(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's band of outcomes, and which bands are a tie. The last band is never good.

        With `alpha`, each value at which a draw's threshold may fall is a band of its own.
        """
        outcomes, alpha = self.rows.outcomes, self.race.alpha
        if alpha is None:
            return (~self._good).astype(int), np.ones(2, bool)
        ordered, middle = np.sort(outcomes), outcomes.size * alpha
        reach = 5 * math.sqrt(middle) + 10
        values = np.unique(ordered[max(0, int(middle - reach)) : int(middle + reach)])
        values = values[values < np.inf]
        tied = np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values) + 1
        return np.searchsorted(values, outcomes), np.append(tied, False)

    def _good_parts(self, weights: Floats, bands: np.ndarray, missed: Floats) -> Floats:
        """The share of each member that is good, where a `missed` share is better than them all."""
        tied = self._bands[1]
        if self.race.alpha is None:
            return np.broadcast_to(bands == 0, weights.shape)
        band_weights = np.array([np.bincount(bands, row, tied.size) for row in weights], float)
        return good_shares(band_weights, tied, self.race.alpha - missed)[:, bands]
