"""Whether candidates are what a shortlist assumes: new draws from the pilot's population."""

from typing import NamedTuple

import numpy as np
from scipy import special

from oocopula.data.path import run_ends
from oocopula.numerics.binomial import share_lower
from oocopula.toolkit.checks import Floats

_FALSE_ALARM = 1e-4


class Mismatch(NamedTuple):
    """How many of the candidates and of the pilot's pairs beat one score."""

    candidates_better: int
    candidates: int
    pairs_better: int
    pairs: int

    def __str__(self) -> str:
        return (
            f"the pilot and the candidates are not from one population "
            f"({self.candidates_better:,} of the {self.candidates:,} candidates beat a score that "
            f"{self.pairs_better:,} of the {self.pairs:,} pilot pairs beat)"
        )


def already_tested(pilot: Floats, scores: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Which candidates are the pilot's own, and which may be, judging by equal scores.

    By chance, a pilot's score matches some candidate's about as often as one candidate's matches
    another's. Only far more matches than that count. `pilot` is sorted.
    """
    values, value_of, counts = np.unique(scores, return_inverse=True, return_counts=True)
    in_pilot = np.searchsorted(pilot, values, "right") - np.searchsorted(pilot, values, "left")
    unique = np.sum(counts == 1)
    by_chance = 1 - share_lower(unique - 1, scores.size, 1e-3)
    # Rows of one score match or miss together, so each distinct score counts once.
    matched, distinct = np.count_nonzero(in_pilot), run_ends(pilot).size - 1
    if not matched or special.bdtrc(matched - 1, distinct, by_chance) > _FALSE_ALARM:
        return np.zeros(scores.size, bool), np.zeros(scores.size, bool)
    surely = in_pilot >= counts
    return surely[value_of], ((in_pilot > 0) & ~surely)[value_of]


def mismatch(pilot: Floats, scores: Floats) -> Mismatch | None:
    """Evidence that the two sets of scores come from different populations, if there is any.

    Fisher's exact test compares the shares that are better than each of several cut-offs, which
    lie closest together at the top. `pilot` is sorted.
    """
    from scipy.stats import hypergeom

    both = np.sort(np.append(pilot, scores))
    ranks = np.append(np.geomspace(4, both.size + 4, 24), np.linspace(0.1, 0.9, 5) * both.size)
    cutoffs = np.unique(both[np.minimum(ranks.astype(int), both.size - 1)])
    better, in_pilot = np.searchsorted(both, cutoffs), np.searchsorted(pilot, cutoffs)
    law = both.size, better, pilot.size
    p_values = 2 * np.minimum(hypergeom.cdf(in_pilot, *law), hypergeom.sf(in_pilot - 1, *law))
    if p_values[i := p_values.argmin()] * cutoffs.size > _FALSE_ALARM:
        return None
    return Mismatch(better[i] - in_pilot[i], scores.size, in_pilot[i], pilot.size)
