"""The sentences that go with an estimate from a pilot."""

import math

import numpy as np

from oocopula.data.path import Path
from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.toolkit.results import format_number

WIDE = 0.3  # an interval for p
_ENOUGH = 100  # groups, or pairs in the region selected
_FEWEST_SELECTED = 6  # pairs, for the best outcome's intervals to be closed


def on_pilot(pilot: Pilot, race: Race, path: Path, largest_n: int) -> list[str]:
    """What looks wrong with the pilot, and how its gaps are allowed for."""
    notes, share = pilot.hints(race, path), path.good[-1] / pilot.size
    if race.alpha and not pilot.groups and share > 1.2 * race.alpha + 1 / pilot.size:
        notes.append(f"Outcomes tie at the threshold, so that {share:.1%} of pairs are good.")
    if pilot.untested:
        notes.append("For the interval's better end, those without an outcome count as good.")
    rows = np.diff(pilot.starts)
    if pilot.groups and rows.min() < largest_n:
        notes.append(
            f"{np.sum(rows < largest_n):,} of the {rows.size:,} groups have fewer than "
            f"{largest_n:,} rows. The estimate races all the rows of such a group, and the "
            f"interval allows for whatever it lacks. Up to n = {rows.min():,}, none lacks any."
        )
    return notes


def why_wide(pilot: Pilot, race: Race) -> list[str]:
    selected = pilot.size * race.m / race.n
    if pilot.groups:
        few = f"The interval is wide because it rests on few groups: {pilot.groups:,}."
        return [few] if pilot.groups < _ENOUGH else []
    if selected > pilot.size - pilot.untested:
        return []
    if selected >= _ENOUGH:
        return [
            f"The interval is wide because p turns sharply on the share of picks that is good, and "
            f"only about {selected:,.0f} of the pairs score as well as the picks do."
        ]
    seen = "has not seen" if selected < 1 else "has seen little of"
    return [
        f"The interval is wide because the pilot {seen} the region selected. The picks come from "
        f"the best {race.m:,} in {format_number(race.n)} scores, where {pilot.size:,} pairs hold "
        f"about {selected:.2g}. It takes {format_number(_ENOUGH * race.n // race.m)} random pairs "
        f"to put {_ENOUGH} there; run_pilot, which tests only top scores, needs far fewer tests."
    ]


def too_little_seen(pilot: Pilot, race: Race) -> list[str]:
    """Why the best outcome has no estimate, or an interval with an open end."""
    if pilot.untested:
        return []
    if pilot.groups or pilot.size * race.m < _FEWEST_SELECTED * race.n:
        return why_wide(pilot, race)
    return [
        f"The best outcome may well lie beyond any in the pilot, which holds as many pairs as "
        f"{pilot.size / race.n:.2g} races do."
    ]


def other_reading(
    what: str, estimate: float, by_row: float, interval: tuple[float, float]
) -> list[str]:
    """What is estimated if repeated ids are repeated draws, where that differs."""
    if math.isnan(by_row) or abs(by_row - estimate) < 0.05 * (interval[1] - interval[0]):
        return []
    return [
        f"If each row is a draw of its own, {what} is {by_row:.4g}, from {interval[0]:.4g} to "
        f"{interval[1]:.4g}."
    ]
