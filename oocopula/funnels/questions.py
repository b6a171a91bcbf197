"""What a funnel's candidates are known by, with what is good and how many good picks are needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from oocopula.copulas.base import Copula
from oocopula.exact.probability import failure_probability
from oocopula.funnels.laws import GaussianLaw, Law
from oocopula.funnels.nesting import Sizes, blind_failure, selecting
from oocopula.funnels.weighting import Cloud, clouds_for, weighted
from oocopula.toolkit.errors import Unresolved

Failure = Callable[[Sizes], float]

_MOST_POINTS = 2**21  # in a population


class Question(Protocol):
    @property
    def k(self) -> int: ...

    @property
    def most_scored(self) -> int:
        """The largest first size that can be answered for."""

    @property
    def reach(self) -> float:
        """The change in the log of a size within which a `guide` holds."""

    def failure(self, sizes: Sizes) -> float:
        """The chance of fewer than k good picks, to the accuracy that `Funnel` states."""

    def guide(self, sizes: Sizes) -> Failure:
        """What a search should minimise. It is quick, and holds near any multiple of the sizes."""

    def interval(self, sizes: Sizes) -> tuple[float, float] | None:
        """Where the success probability of a chosen plan lies, if `failure` is only an estimate."""


@dataclass(frozen=True)
class PairQuestion:
    """A question about one scoring stage with a known copula, which the exact engine answers."""

    copula: Copula
    alpha: float
    k: int
    most_scored: int = GaussianLaw.most_scored
    reach: float = math.inf

    def failure(self, sizes: Sizes) -> float:
        n, m = sizes
        return failure_probability(n, m, self.alpha, self.copula, k=self.k)

    def guide(self, sizes: Sizes) -> Failure:
        return self.failure

    def interval(self, sizes: Sizes) -> None:
        return None


@dataclass(frozen=True)
class LawQuestion:
    """A question about several scoring stages with a known copula."""

    law: Law
    alpha: float
    k: int
    reach: float = 2.0

    @property
    def most_scored(self) -> int:
        return self.law.most_scored

    def failure(self, sizes: Sizes) -> float:
        stages = selecting(sizes)
        if not stages:
            return float(blind_failure(sizes[-1], self.k, 1 - self.alpha))
        clouds = clouds_for(self.law, sizes, self.alpha)

        def by(size: int, seed: int) -> float:
            population = weighted(self.law, clouds, self.alpha, size, seed)
            return float(population.failures(sizes, self.k, 64)[0])

        # Four times the points leave about a quarter of the error. So an answer is good enough
        # when two independent ones from a quarter of its points lie within the tolerance of it.
        tolerance, size = (1e-4, 2**13) if len(stages) <= 2 else (1e-3, 2**12)
        rough = [by(size // 4, seed) for seed in (1, 2)]
        while True:
            answer = by(size, 0)
            gap = max(abs(answer - other) for other in rough)
            is_last = 8 * size * len(stages) > _MOST_POINTS
            if gap < (3 if is_last else 1) * tolerance:
                return answer
            if is_last:
                raise Unresolved(
                    f"the success probability is about {1 - answer:.3f}, but cannot be had to "
                    f"{tolerance:g}: it turns too sharply on the share of picks that is good"
                )
            rough, size = [answer, by(size, 1)], 4 * size

    def guide(self, sizes: Sizes) -> Failure:
        # A search may stop a stage from selecting, so those that it drops need a cloud too.
        survivors = clouds_for(self.law, sizes, self.alpha)
        clouds = {good: [Cloud.wide(self.law), *own] for good, own in survivors.items()}
        population = weighted(self.law, clouds, self.alpha, 2**10)
        return lambda sizes: float(population.failures(sizes, self.k, 8)[0])

    def interval(self, sizes: Sizes) -> None:
        return None
