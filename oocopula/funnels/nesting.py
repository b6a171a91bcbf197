"""The chance that a funnel fails in a weighted population.

Given the cut-off at a stage, its survivors are independent draws from those who beat it. So if n
enter a stage and m leave, the share of the remaining population that beats the cut-off is
Beta(m + 1, n - m), whatever the earlier stages did. The failure probability is the mean, over one
such share for each stage, of a binomial tail in the share of what is left that is good.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from oocopula.numerics.lattice import lattice
from oocopula.numerics.special import binomial_tails, log_choose
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.jit import kernel

Sizes = tuple[int, ...]

_NODES = 512  # of the trapezoid rule over the log odds of a share
_TURNS = 16  # each set of earlier shares takes every 16th node of the last share's rule
_TAIL = 1e-9  # of a share's distribution that is left out at each end


@dataclass(frozen=True, eq=False)
class Ranking:
    """Members of a population in the order of each score, with a row for each stage.

    `closes` marks the last member of each run of equal scores.
    """

    orders: np.ndarray
    closes: np.ndarray

    @classmethod
    def of(cls, scores: Floats) -> Self:
        """From a row of scores for each stage, of which lower is better."""
        orders = np.argsort(scores, axis=1)
        ranked = np.take_along_axis(scores, orders, axis=1)
        closes = np.ones(scores.shape, bool)
        closes[:, :-1] = ranked[:, 1:] != ranked[:, :-1]
        return cls(orders, closes)


class Weighted(NamedTuple):
    """Populations with the same members, one to a row of `weights`, which are their shares of it.

    `bad` is the part of each weight that is not good.
    """

    ranking: Ranking
    weights: Floats
    bad: Floats

    def failures(self, sizes: Sizes, k: int, points: int = 2) -> Floats:
        """The failure probability in each.

        `points`, a power of 2, is the least number of sets of cut-offs that are averaged over.
        """
        stages = selecting(sizes)
        if not stages:
            return blind_failure(sizes[-1], k, self.bad.sum(axis=1) / self.weights.sum(axis=1))
        *rules, last = (share_rule(sizes[stage], sizes[stage + 1]) for stage in stages)
        earlier = _levels(len(rules), points).copy()
        for levels, (shares, chances) in zip(earlier.T, rules, strict=True):
            levels[:] = np.interp(levels, chances.cumsum() - chances / 2, shares)
        orders, closes = self.ranking.orders[stages], self.ranking.closes[stages]
        picks = float(sizes[-1]), float(k)
        return _failures(orders, closes, self.weights, self.bad, earlier, *last, *picks)


def selecting(sizes: Sizes) -> list[int]:
    """The stages that drop anybody."""
    return [stage for stage, (n, m) in enumerate(pairwise(sizes)) if m < n]


def blind_failure(m: int, k: int, bad: Any) -> Any:
    """The chance of fewer than k good among m independent picks, of which a share is `bad`."""
    return special.betainc(m - k + 1, k, bad)


@lru_cache(maxsize=1024)
def share_rule(n: int, m: int) -> tuple[Floats, Floats]:
    """Values of the share that beats the cut-off when m of n are kept, and their chances."""
    a, b = m + 1.0, float(n - m)
    lowest, highest = (special.logit(special.betaincinv(*ab, _TAIL)) for ab in ((a, b), (b, a)))
    log_odds = np.linspace(lowest, -highest, _NODES)
    log_density = a * log_odds + (a + b) * special.log_expit(-log_odds)
    density = np.exp(log_density - log_density.max())
    return special.expit(log_odds), density / density.sum()


@cache
def _levels(stages: int, points: int) -> Floats:
    """Quantiles of the earlier stages' shares, with a row for each point.

    Their normal scores are symmetric and whitened, so that a cubic in those has its exact mean.
    """
    if stages == 0:
        return np.empty((1, 0))
    while points < 2 * stages:
        points *= 2
    midpoints = (np.arange(points // 2)[:, None] + 0.5) / points
    half = special.ndtri(midpoints if stages == 1 else lattice(stages, points // 2).T)
    scores = np.vstack([half, -half])
    factor = np.linalg.cholesky(scores.T @ scores / points)
    return special.ndtr(np.linalg.solve(factor, scores.T).T)


@kernel
def _failures(
    orders: np.ndarray,
    closes: np.ndarray,
    weights: Floats,
    bad: Floats,
    earlier: Floats,
    shares: Floats,
    chances: Floats,
    m: float,
    k: float,
) -> Floats:
    result, log_ways = np.empty(len(weights)), log_choose(m, k)
    kept = np.empty(weights.shape[1])
    turns = min(_TURNS, len(earlier))
    for row in range(len(weights)):
        total = total_chance = 0.0
        for point in range(len(earlier)):
            kept[:], mass = 1.0, 1.0
            for stage in range(earlier.shape[1]):
                mass *= earlier[point, stage]
                _cut(orders[stage], closes[stage], weights[row], kept, mass)
            first = 7 * point % turns  # neighbouring points take nodes that lie apart
            masses, node_chances = mass * shares[first::turns], chances[first::turns]
            lost = _bad_shares(orders[-1], closes[-1], weights[row], bad[row], kept, masses)
            for node, share in enumerate(lost):
                total += node_chances[node] * binomial_tails(m, k, log_ways, 1 - share, share)[1]
            total_chance += node_chances.sum()
        result[row] = min(total / total_chance, 1.0)
    return result


@kernel
def _cut(order: np.ndarray, closes: np.ndarray, weights: Floats, kept: Floats, mass: float) -> None:
    """Keep the best-ranked `mass` of what is kept. All in a tie lose the same part."""
    before, passed, start = 0.0, 0.0, 0
    for place in range(order.size):
        passed += weights[order[place]] * kept[order[place]]
        if closes[place]:
            if passed > mass:
                for member in order[start : place + 1]:
                    kept[member] *= (mass - before) / (passed - before)
                for member in order[place + 1 :]:
                    kept[member] = 0.0
                return
            before, start = passed, place + 1


@kernel
def _bad_shares(
    order: np.ndarray,
    closes: np.ndarray,
    weights: Floats,
    bad: Floats,
    kept: Floats,
    masses: Floats,
) -> Floats:
    """The share that is bad in the best-ranked part of what is kept, for rising `masses`."""
    shares, node = np.empty(masses.size), 0
    before = bad_before = passed = bad_passed = 0.0
    for place in range(order.size):
        member = order[place]
        passed += weights[member] * kept[member]
        bad_passed += bad[member] * kept[member]
        if closes[place]:
            while masses[node] < passed:
                along = (masses[node] - before) / (passed - before)
                shares[node] = (bad_before + along * (bad_passed - bad_before)) / masses[node]
                node += 1
                if node == masses.size:
                    return np.minimum(shares, 1.0)
            before, bad_before = passed, bad_passed
    shares[node:] = bad_passed / passed
    return np.minimum(shares, 1.0)
