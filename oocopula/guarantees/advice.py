"""What to do when a uniform pilot is too small for the race."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from oocopula.data.path import Path
from oocopula.data.race import Race
from oocopula.guarantees.bounds import race_lower
from oocopula.guarantees.cutoffs import cutoff_bounds, expected_guarantee

# About how many pilot pairs must lie in the region selected, for a bound that can reach 90%.
PAIRS_IN_REGION = 30
RACES = 100  # in the designed pilot that is offered


class Alternative(NamedTuple):
    """Another way on: what to change and to what, the bound then, and whether that is proven."""

    change: Literal["design", "pairs", "n", "m", "shortlist"]
    value: int
    probability: float | None = None
    proven: bool = False


def supported_instead(path: Path, race: Race, error: float, achieved: float) -> list[Alternative]:
    """Other designs, starting with a designed pilot and a larger one, or none if this will do.

    The other sizes depend only on N, n and m, so each of their bounds holds by itself.
    """
    size, n, m = path.size, race.n, race.m
    if size * m >= PAIRS_IN_REGION * n or achieved >= 0.9:
        return []
    options = [
        Alternative("design", RACES * race.k + m - race.k),
        Alternative("pairs", -(-PAIRS_IN_REGION * n // m)),
    ]

    others = []
    if (fewer := size * m // PAIRS_IN_REGION) >= m:
        bound = race_lower(path, replace(race, n=fewer), error)
        others.append(Alternative("n", fewer, bound, proven=True))
    if (more := -(-PAIRS_IN_REGION * n // size)) <= min(n, 10**6):
        bound = race_lower(path, replace(race, m=more), error)
        others.append(Alternative("m", more, bound, proven=True))
    candidates, good = min(n, 10**15), path.in_order(np.random.default_rng(0))
    ranks, shares = cutoff_bounds(good, candidates, m, error)
    listed = float(expected_guarantee(ranks, shares, size, candidates, m, race.k).max())
    others.append(Alternative("shortlist", m, listed))
    return options + [other for other in others if (other.probability or 0) > achieved + 0.005]
