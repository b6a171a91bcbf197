"""Which pair of items to ask about next."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import special

from oocopula.learning.comparisons import Comparisons
from oocopula.learning.features import Box
from oocopula.learning.likelihood import Probit, fit_linear
from oocopula.toolkit.checks import Floats

_PAIRS_CONSIDERED = 4000
_RANDOM_OPENING = 4


def rank_pairs(
    items: Floats,
    monotone: tuple[int, ...],
    known: Comparisons,
    resting: NDArray[np.bool_],
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Random pairs of rows of `items`, in order of what they should say about a linear utility.

    Pairs with a `resting` item come later, and those that `monotone` already decides come last.
    """
    box, increasing = Box.around(items, monotone), np.array(monotone) != 0
    pairs = rng.integers(len(items), size=(_PAIRS_CONSIDERED, 2))
    scaled = box.scale(items)
    differences = scaled[pairs[:, 0]] - scaled[pairs[:, 1]]
    ordered = (differences >= 0).all(axis=1) | (differences <= 0).all(axis=1)
    decided = ordered & ~differences[:, ~increasing].any(axis=1)
    # An answer holds at most one bit, so these penalties outrank any gain in information.
    penalties = 2 * decided + resting[pairs].any(axis=1)
    scores = _information(differences, known, box, increasing) - penalties
    return pairs[np.argsort(-scores, kind="stable")]


def _information(
    differences: Floats, known: Comparisons, box: Box, increasing: NDArray[np.bool_]
) -> Floats:
    """Bits shared by each answer and the weights (BALD; Houlsby and others, 2011)."""
    if len(known.preferred) < _RANDOM_OPENING:
        return np.zeros(len(differences))
    likelihood, items = Probit.with_items(known.preferred, known.other)
    design = likelihood.contrasts(box.scale(items))
    weights, covariance = fit_linear(likelihood, design, increasing)
    mean = differences @ weights
    variance = np.sum(differences @ covariance * differences, axis=1)
    chance = special.ndtr(mean / np.sqrt(1 + variance))
    entropy = (special.entr(chance) + special.entr(1 - chance)) / np.log(2)
    # The entropy of Phi(z) is close to exp(-z^2 / (2 width)), which has a Gaussian integral.
    width = np.pi * np.log(2) / 2
    spread = variance + width
    return entropy - np.sqrt(width / spread) * np.exp(-(mean**2) / (2 * spread))
