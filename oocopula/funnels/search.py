"""The best sizes for a budget, and the cheapest for a probability, by a pattern search.

A move changes one size by a factor. Either the other scoring stages then grow or shrink together to
spend the budget, or they stay as they are, since scoring more can do harm. The factor falls when
no move helps.
"""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from oocopula.exact.arguments import MAX_PICKS
from oocopula.funnels.nesting import Sizes
from oocopula.funnels.questions import Failure, Question
from oocopula.numerics import search
from oocopula.numerics.lattice import lattice

_FACTORS = 3.0, 1.7, 1.3, 1.13, 1.06
_SPLITS = 128  # of a budget among the stages, which a search may start from
_ROUNDS = 6


@dataclass(frozen=True)
class Search:
    """The funnels that leave out the `skipped` stages. Such a stage passes all on, at no cost."""

    question: Question
    costs: tuple[Fraction, ...]
    skipped: tuple[int, ...] = ()

    @property
    def used(self) -> list[int]:
        """The scoring stages that are paid for."""
        return [stage for stage in range(len(self.costs) - 1) if stage not in self.skipped]

    def cost(self, sizes: Sizes) -> Fraction:
        return sum((sizes[i] * self.costs[i] for i in self.used), sizes[-1] * self.costs[-1])

    def guided(self, sizes: Sizes) -> float:
        """The failure by the guide that is centred on these sizes."""
        return self.question.guide(sizes)(sizes)

    def even_split(self, budget: Fraction) -> Sizes:
        """Sizes that spend about the same on each stage."""
        part = budget / (len(self.used) + 1)
        return self._whole([float(part / cost) for cost in self.costs])

    def likeliest(self, budget: Fraction, start: Sizes) -> Sizes:
        """The sizes within the budget that fail least."""
        sizes = self._peak(budget, self._spending(budget, start))
        # Where scoring does harm, small moves need not lead from a funnel to testing blind.
        blind = self._whole([budget // self.cost((1,) * len(start))] * len(start))
        return self._peak(budget, blind) if self.guided(blind) < self.guided(sizes) else sizes

    def cheapest(self, delta: float, start: Sizes) -> Sizes | None:
        """About the cheapest sizes that fail with at most delta, as far as the guide can tell.

        Scaling to meet delta, and spending that cost as well as can be, take turns.
        """
        best, sizes = None, self._whole(start)
        for _ in range(_ROUNDS):
            scaled = self.scaled(self.question.guide(sizes), delta, sizes)
            if best is not None and (scaled is None or self.cost(scaled) > 0.98 * self.cost(best)):
                return min(best, scaled or best, key=self.cost)
            best = scaled
            sizes = self.likeliest(self.cost(best or sizes) * (1 if best else 4), best or sizes)
        return best

    def scaled(self, failure: Failure, delta: float, sizes: Sizes) -> Sizes | None:
        """The least multiple of the sizes that fails with at most delta."""

        def multiple(first: int) -> Sizes:
            return self._whole([size * first / sizes[0] for size in sizes])

        def suffices(first: int) -> bool:
            return failure(multiple(first)) <= delta

        first = search.least(suffices, self.question.k, self.question.most_scored)
        return None if first is None else multiple(first)

    def _peak(self, budget: Fraction, sizes: Sizes) -> Sizes:
        """Climb, with a new guide whenever the sizes have moved far from the last one's centre."""
        for _ in range(_ROUNDS):
            centre, sizes = sizes, self._climb(self.question.guide(sizes), budget, sizes)
            if _distance(centre, sizes) < self.question.reach / 2:
                break
        return sizes

    def _climb(self, guide: Failure, budget: Fraction, start: Sizes) -> Sizes:
        failure = cache(guide)

        def best_of(moves: Iterable[Sizes]) -> Sizes:
            trusted = (move for move in moves if _distance(start, move) <= self.question.reach)
            return min(trusted, key=failure)

        # A table's rows can make several peaks, and its guide holds everywhere.
        best = best_of([start, *(self._splits(budget) if self.question.reach == math.inf else ())])
        for factor in _FACTORS:
            while (move := best_of([best, *self._moves(best, factor, budget)])) != best:
                best = move
        return best

    def _splits(self, budget: Fraction) -> Iterator[Sizes]:
        """Sizes that give each scoring stage from 0.1% of the budget to all, and tests the rest."""
        for shares in 0.001 ** (lattice(len(self.costs) - 1, _SPLITS).T ** 2):
            parts = np.append(shares, max(1 - shares.sum(), 0.1)) * float(budget)
            sizes = self._whole(np.floor(parts / np.array(self.costs, float)).tolist())
            yield sizes if self.cost(sizes) <= budget else self._spending(budget, sizes)

    def _moves(self, sizes: Sizes, factor: float, budget: Fraction) -> Iterator[Sizes]:
        for stage in [*self.used, len(sizes) - 1]:
            size = sizes[stage]
            for changed in max(round(size * factor), size + 1), min(round(size / factor), size - 1):
                moved = self._whole([*sizes[:stage], changed, *sizes[stage + 1 :]])
                for move in moved, self._spending(budget, moved, fixed=stage):
                    if self.cost(move) <= budget:
                        yield move

    def _spending(self, budget: Fraction, sizes: Sizes, fixed: int | None = None) -> Sizes:
        """The sizes, scaled together until they spend the budget.

        With a `fixed` stage, it and the tests stay as they are. What is over goes to the first
        stage that is paid for, unless that passes all on, since selecting by it may do harm.
        """
        stages = range(len(sizes)) if fixed is None else set(self.used) - {fixed}
        prices = [0.0 if i in self.skipped else float(cost) for i, cost in enumerate(self.costs)]

        def times(factor: float) -> Sizes:
            return self._whole([n * factor if i in stages else n for i, n in enumerate(sizes)])

        low, high, funds = -40.0, 40.0, float(budget)
        for _ in range(20):
            middle = (low + high) / 2
            affordable = sum(map(operator.mul, times(math.exp(middle)), prices)) <= funds
            low, high = (middle, high) if affordable else (low, middle)
        scaled = list(times(math.exp(low)))
        first = [*self.used, len(sizes) - 1][0]
        if not self.used or scaled[first] > scaled[first + 1]:
            scaled[first] += (budget - self.cost(tuple(scaled))) // self.costs[first]
        return self._whole(scaled)

    def _whole(self, sizes: Sequence[float]) -> Sizes:
        """Whole sizes that never rise from one stage to the next, and end at k or more."""
        most = self.question.most_scored
        whole = [max(min(round(sizes[-1]), most, MAX_PICKS), self.question.k)]
        for stage in reversed(range(len(sizes) - 1)):
            size = 0 if stage in self.skipped else min(round(sizes[stage]), most)
            whole.append(max(size, whole[-1]))
        return tuple(reversed(whole))


def _distance(first: Sizes, second: Sizes) -> float:
    return max(abs(math.log(a / b)) for a, b in zip(first, second, strict=True))
