"""The strictly monotone basis q of (3.8): a bend in each feature's scale.

Features such as delays crowd at one end of their range, and people care most about that end.
Left to the Gaussian process, such a curve is nearly flat over most of the box, where any ripple
forces the blend back to a straight line. A bend takes up the curve and cannot ripple.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import special

from oocopula.learning.likelihood import Likelihood, fit_linear
from oocopula.toolkit.checks import Floats

_MOST = 7
# A bend must gain this much log likelihood, times the square root of its size.
_PRICE = 2.0


def bend(scaled: Floats, bends: Floats) -> Floats:
    """log(1 + (e^bend - 1) z) / bend, which maps [0, 1] onto itself, and is z at a bend of 0.

    Its slope at 0 is e^bend times that at 1.
    """
    safe = np.where(bends == 0, 1.0, bends)
    return np.where(bends == 0, scaled, np.log1p(np.expm1(safe) * scaled) / safe)


def least_slope(bends: Floats) -> Floats:
    return special.exprel(-np.abs(bends))


def choose_bends(likelihood: Likelihood, items: Floats, increasing: NDArray[np.bool_]) -> Floats:
    """Coordinate search over the monotone features' bends, on the penalised fit of (3.9)."""

    def cost(bends: Floats) -> float:
        design = likelihood.contrasts(bend(items, bends))
        loss = likelihood.loss(design @ fit_linear(likelihood, design, increasing)[0])
        return loss + _PRICE * float(np.sqrt(np.abs(bends)).sum())

    best = np.zeros(items.shape[1])
    lowest, before = cost(best), np.inf
    while lowest < before:
        before = lowest
        for unit in np.eye(len(best))[increasing]:
            for step in (2, -2, 1, -1):
                trial = best + step * unit
                if np.abs(trial).max() <= _MOST and (value := cost(trial)) < lowest:
                    best, lowest = trial, value
                    break
    return best
