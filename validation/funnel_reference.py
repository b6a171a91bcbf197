"""Funnels by routes that share nothing with the package: simulation, quadrature and Tallis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, special, stats


def simulate(
    draw: Callable[[int], np.ndarray],
    sizes: Sequence[int],
    threshold: float,
    races: int,
    k: int = 1,
) -> int:
    """The races won. `draw(count)` gives independent rows, of which no two different ones tie."""
    wins, block = 0, max(1, 2**20 // sizes[0])
    for start in range(0, races, block):
        count = min(block, races - start)
        rows = draw(count * sizes[0]).reshape(count, sizes[0], -1)
        for stage, kept in enumerate(sizes[1:]):
            best = np.argpartition(rows[:, :, stage], kept - 1, axis=1)[:, :kept]
            rows = np.take_along_axis(rows, best[:, :, None], axis=1)
        wins += int(np.sum((rows[:, :, -1] <= threshold).sum(axis=1) >= k))
    return wins


def two_stages(
    level_of: Callable[[Any, Any], Any],
    good_given_both: Callable[[Any, Any], Any],
    sizes: Sequence[int],
    k: int = 1,
) -> float:
    """The success probability by nested Gauss rules over the two scores' quantiles.

    `level_of(u2, u1)` is the second score's distribution function given the first, and
    `good_given_both(level, u1)` is the chance of a good outcome at that level of it.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    levels, weights = special.ndtr(nodes), weights / weights.sum()
    # A trapezoid rule in the log odds resolves both ends of (0, 1).
    inner = special.expit(np.linspace(-30, 14, 221))
    inner_weights = inner * (1 - inner) / np.sum(inner * (1 - inner))
    first, second = (stats.beta.ppf(levels, m + 1, n - m) for n, m in (sizes[:2], sizes[1:]))
    total = 0.0
    for cutoff, weight in zip(first, weights, strict=True):
        u1 = cutoff * inner
        for share, other_weight in zip(second, weights, strict=True):
            below = _levels_below(level_of, u1, inner_weights, share)
            good = good_given_both(below[:, None] * inner, u1[:, None]) @ inner_weights
            chance = inner_weights @ (below * good) / share
            total += weight * other_weight * stats.binom.sf(k - 1, sizes[2], min(chance, 1))
    return total


def _levels_below(level_of: Callable[[Any, Any], Any], u1: Any, weights: Any, share: float) -> Any:
    """For each first quantile, the chance of beating the second cut-off that keeps this share."""

    def excess(log_odds: float) -> float:
        return weights @ level_of(special.expit(log_odds), u1) - share

    return level_of(special.expit(optimize.brentq(excess, -60, 30)), u1)


def gaussian_two_stages(matrix: np.ndarray, sizes: Sequence[int], alpha: float, k: int) -> float:
    factor = np.linalg.cholesky(matrix)

    def level_of(u2: Any, u1: Any) -> Any:
        return special.ndtr((special.ndtri(u2) - factor[1, 0] * special.ndtri(u1)) / factor[1, 1])

    def good(level: Any, u1: Any) -> Any:
        mean = factor[2, 0] * special.ndtri(u1) + factor[2, 1] * special.ndtri(level + 1e-300)
        return special.ndtr((special.ndtri(alpha) - mean) / factor[2, 2])

    return two_stages(level_of, good, sizes, k)


def vine_two_stages(pairs: Sequence[Any], sizes: Sequence[int], alpha: float, k: int) -> float:
    """For the copulas of (first, second), (first, outcome), and (second, outcome) given first."""

    def given_first(copula: Any, u1: Any, other: Any) -> Any:
        u1, other = np.broadcast_arrays(u1, other)
        return copula.hfunc1(np.column_stack([u1.ravel(), other.ravel()])).reshape(u1.shape)

    return two_stages(
        lambda u2, u1: given_first(pairs[0], u1, u2),
        lambda level, u1: given_first(pairs[2], level, given_first(pairs[1], u1, alpha)),
        sizes,
        k,
    )


def tallis_mean(matrix: np.ndarray, shares: Sequence[float]) -> float:
    """The mean outcome after two stages keep these shares of an infinite Gaussian population.

    G. M. Tallis, "The moment generating function of the truncated multi-normal distribution", 1961.
    """
    rho, kept = matrix[0, 1], shares[0] * shares[1]
    first = special.ndtri(shares[0])
    joint = stats.multivariate_normal(cov=matrix[:2, :2])
    second = optimize.brentq(lambda cutoff: joint.cdf([first, cutoff]) - kept, -8, 8)
    spread = (1 - rho**2) ** 0.5
    terms = [
        matrix[stage, 2] * stats.norm.pdf(own) * special.ndtr((other - rho * own) / spread)
        for stage, (own, other) in enumerate([(first, second), (second, first)])
    ]
    return -sum(terms) / kept
