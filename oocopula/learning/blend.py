"""Algorithm 3.1 on the unit box, for any likelihood, with the hyperparameters chosen.

The estimate is b.x + (1 - a) h(x), where b solves (3.9), b.x + h(x) is the MAP estimate (3.6),
and a is just above the a* of Theorem 3.1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oocopula.learning.gaussian_process import Basis, Expansion
from oocopula.learning.likelihood import Likelihood, fit_linear, fit_map
from oocopula.learning.slope_bound import lowest_slope
from oocopula.toolkit.checks import Floats

# e in Algorithm 3.1.
_STRICTNESS = 0.01
_MAX_RANK = 200
_MAX_CANDIDATE_CENTRES = 500
_SLOPE_PROBES = 1000
# The hyperparameters are powers of 2. A step must gain this much log evidence to be taken.
_WORTHWHILE = 0.25
_SHORTEST_LENGTHSCALE = 1 / 16
_MAX_SWEEPS = 6


@dataclass(frozen=True, eq=False)
class Blend:
    coefficients: Floats  # b
    correction: Expansion  # h
    amplitude: float  # s in (3.11)
    a: float
    least_slopes: Floats  # proven, for the blended estimate; -inf along a free feature


def fit_blend(
    likelihood: Likelihood,
    items: Floats,
    increasing: NDArray[np.bool_],
    hyperparameters: tuple[float, Floats] | None = None,
) -> Blend:
    """Fit a utility on items in the unit box that rises along the `increasing` features."""
    problem = _Problem(likelihood, items, increasing)
    fit = problem.search() if hyperparameters is None else problem.solve(*hyperparameters)
    b = problem.coefficients
    lowest = np.full(len(b), -np.inf)
    share = 1.0  # 1 - a*
    # The feature that binds comes first, so that the others need only be shown not to.
    for j in np.argsort(problem.probed_slopes(fit.correction) / np.where(increasing, b, 1)):
        if increasing[j]:
            lowest[j] = lowest_slope(fit.correction, j, enough=-b[j] / share / (1 + _STRICTNESS))
            share = min(share, _largest_share(b[j], lowest[j]))
    share *= 1 - _STRICTNESS
    return Blend(b, fit.correction, fit.amplitude, 1 - share, b + share * lowest)


def _largest_share(coefficient: float, lowest: float) -> float:
    """One minus (3.18): how much of the correction leaves the slope at or above zero."""
    return coefficient / max(coefficient, -lowest)


@dataclass(frozen=True, eq=False)
class _Fit:
    amplitude: float
    correction: Expansion
    contrasts: Floats
    cost: float  # minus the Laplace log evidence, at the blend that this fit would need


class _Problem:
    """The data, the linear prior mean, and MAP fits around it."""

    def __init__(self, likelihood: Likelihood, items: Floats, increasing: NDArray[np.bool_]):
        self.likelihood, self.items, self.increasing = likelihood, items, increasing
        design = likelihood.contrasts(items)
        self.coefficients, covariance = fit_linear(likelihood, design, increasing)
        self.standard_errors = np.sqrt(np.diag(covariance))
        self.prior_mean = design @ self.coefficients
        rng = np.random.default_rng(0)
        self.candidate_centres = rng.permutation(items)[:_MAX_CANDIDATE_CENTRES]
        # Slopes are most extreme at the edges, so a third of the probes' coordinates lie there.
        self.probes = rng.uniform(-0.25, 1.25, (_SLOPE_PROBES, items.shape[1])).clip(0, 1)

    def probed_slopes(self, correction: Expansion) -> Floats:
        """An optimistic estimate of the lowest slopes. It steers, and proves nothing."""
        return correction.gradient(self.probes).min(axis=0)

    def solve(self, amplitude: float, lengthscales: Floats, start: Floats | None = None) -> _Fit:
        basis = Basis(self.candidate_centres, lengthscales, max_rank=_MAX_RANK)
        design = amplitude * basis.whiten(
            self.likelihood.contrasts(basis.kernel_columns(self.items))
        )
        weights, complexity = fit_map(
            self.likelihood, design, self.prior_mean, self.prior_mean if start is None else start
        )
        correction = basis.expansion(amplitude * weights)
        slopes = self.probed_slopes(correction)[self.increasing]
        share = min(map(_largest_share, self.coefficients[self.increasing], slopes), default=1.0)
        change = design @ weights
        cost = self.likelihood.loss(self.prior_mean + share * change)
        cost += share**2 * float(weights @ weights) / 2 + complexity
        return _Fit(amplitude, correction, self.prior_mean + change, cost)

    def search(self) -> _Fit:
        """Pattern search on the evidence, over the amplitude and each lengthscale.

        One blend serves all features, so a single weak feature whose slope the correction
        reverses would flatten the whole estimate. The search therefore starts with each monotone
        feature's lengthscale inversely proportional to its coefficient.
        """
        b = self.coefficients
        scale = max(np.abs(b).max(), np.median(self.standard_errors))
        stretch = np.where(self.increasing, scale / np.where(self.increasing, b, 1), 1.0)
        best = min(
            (
                self.solve(strength * scale * length, length * stretch)
                for length in np.sqrt(len(b)) * np.array([0.2, 0.4, 0.8])
                for strength in (0.25, 1.0)
            ),
            key=lambda fit: fit.cost,
        )
        # Moves in log2 of (amplitude, lengthscales): the amplitude, all, then each lengthscale.
        unit = np.eye(len(b) + 1)
        moves = [unit[0], np.ones(len(b) + 1), *unit[1:]]
        for _ in range(_MAX_SWEEPS):
            before = best
            for move in moves:
                best = self._follow(best, move)
            if before.cost - best.cost < 4 * _WORTHWHILE:
                break
        return best

    def _follow(self, best: _Fit, move: Floats) -> _Fit:
        """Repeat a move, or its reverse, for as long as that pays."""
        start = best
        for factors in (2.0**move, 0.5**move):
            while (lengths := best.correction.lengthscales * factors[1:]).min() >= (
                _SHORTEST_LENGTHSCALE
            ):
                trial = self.solve(best.amplitude * factors[0], lengths, best.contrasts)
                if trial.cost > best.cost - _WORTHWHILE:
                    break
                best = trial
            if best is not start:
                break
        return best
