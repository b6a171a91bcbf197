"""The sentences that go with a guarantee from a uniform pilot."""

import math

import numpy as np

from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.guarantees.advice import PAIRS_IN_REGION, RACES, Alternative
from oocopula.guarantees.bounds import THRESHOLD_SHARE
from oocopula.numerics.binomial import share_lower
from oocopula.toolkit.results import at_least, format_number

INDEPENDENT = "the pilot and the candidates are independent draws from one population"


def independence(pilot: Pilot) -> str:
    """How the pilot must have been drawn, in words that follow "Assumes that"."""
    drawn = INDEPENDENT
    if pilot.groups:
        drawn = (
            "the groups, and the new one, are independent draws from one population of groups, "
            "and that each group's rows are a random sample of it"
        )
    if pilot.all_rows:
        drawn += ", in which no candidate comes up twice, and that a first row is a first test"
    return drawn


def assumption(
    pilot: Pilot, assume: str = "nothing", nu: float | None = None, assuming_nothing: float = 0.0
) -> str:
    if assume == "nothing":
        return f"Assumes nothing about the copula, only that {independence(pilot)}."
    copula = "a better proxy is never worse"
    if assume == "gaussian":
        copula = (
            f"the copula falls short by at most nu = {nu:g} of the Gaussian one with the same "
            "Kendall's tau"
        )
    return (
        f"Assumes that {copula}, even beyond the best scores in the pilot, and that "
        f"{independence(pilot)}. Without the assumption on the copula, the pilot certifies "
        f"{at_least(assuming_nothing)}."
    )


def other_reading(bound: float, by_row: float | None, what: str = "the bound") -> list[str]:
    """What holds if repeated ids are repeated draws, where that differs."""
    if by_row is None or abs(by_row - bound) < 0.005:
        return []
    return [
        f"If each row is a draw of its own, {what} is {at_least(by_row)}, not {at_least(bound)}."
    ]


def small_groups(pilot: Pilot, race: Race) -> list[str]:
    sizes = np.diff(pilot.starts)
    if not pilot.groups or race.n <= sizes.min():
        return []
    return [
        f"{np.sum(sizes < race.n):,} of the {sizes.size:,} groups have fewer than {race.n:,} rows. "
        "They count as lost races, since small groups may be the hard ones. With n at most "
        f"{sizes.min():,}, none would."
    ]


def no_threshold(pilot: Pilot, race: Race, threshold: float, error: float) -> list[str]:
    """Why nothing stands in for the alpha-quantile, if `threshold` is NaN."""
    if race.alpha is None or not math.isnan(threshold):
        return []
    needed = math.ceil(math.log(THRESHOLD_SHARE * error) / math.log1p(-race.alpha))
    return [
        f"The pilot is too small to tell which outcomes are {race.good_outcome}: that takes at "
        f"least {needed:,} {'groups' if pilot.groups else 'pairs'}."
    ]


def advice(alternatives: list[Alternative], size: int, race: Race, error: float) -> list[str]:
    if not alternatives:
        return []
    design, larger, *others = alternatives
    notes = [
        f"The pilot is too small for this race: about {size * race.m / race.n:.2g} of its {size:,} "
        f"pairs lie in the region selected. It takes about {PAIRS_IN_REGION} there, which is "
        f"roughly {format_number(larger.value - size)} more pairs. A designed pilot tests only in "
        f"that region: with {format_number(design.value)} tests and "
        f"{format_number(RACES * race.n)} scores, run_pilot (or oocopula pilot) can certify up to "
        f"{at_least(share_lower(RACES, RACES, error))}."
    ]
    if supported := [
        f"{at_least(other.probability or 0)} at {other.change} = {other.value:,}"
        for other in others
        if other.proven
    ]:
        notes.append(f"This pilot does support {', or '.join(supported)}.")
    return notes + [
        f"A shortlist of {other.value:,} may certify about {at_least(other.probability or 0)}. "
        "That is an estimate: it depends on how many of the candidates pass the shortlist's "
        "cut-off."
        for other in others
        if other.change == "shortlist"
    ]
