"""An estimate of p from a pilot, with an interval that assumes no family."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_zero_or_one, signs
from oocopula.data.pilot import Missing, Pilot, read_pilot
from oocopula.data.race import Race, describe_race, whole_numbers
from oocopula.fitting import notes
from oocopula.fitting.curve import EstimateCurve, estimate_curve
from oocopula.fitting.intervals import checked_confidence, own_threshold, success_draws, summary
from oocopula.toolkit import checks
from oocopula.toolkit.censoring import censored
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.conversion import as_array
from oocopula.toolkit.results import HIDDEN, PrintableInt, Result, at_least, paragraphs
from oocopula.toolkit.seeds import root_seed


@dataclass(frozen=True, repr=False)
class FamilyEstimate(Result):
    """What holds only if one of the fitted families is right, also beyond the pilot's best scores.

    Attributes
    ----------
    estimate : float
        The success probability under the best-fitting copula.
    interval : tuple of float
        Its range over the plausible families, each moved by its sampling error.
    families : tuple of str
        The plausible families, best first.
    rejected : bool
        Whether the pilot rejects the best fit.
    """

    estimate: float
    interval: tuple[float, float]
    families: tuple[str, ...]
    rejected: bool

    def __str__(self) -> str:
        low, high = self.interval
        check = "The pilot rejects that." if self.rejected else "The pilot cannot confirm that."
        return (
            f"Only if a fitted family ({', '.join(self.families)}) is right among the very best "
            f"scores: p = {self.estimate:.4g}, from {low:.4g} to {high:.4g}. {check}"
        )


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """An estimate of the success probability p. It is not a guarantee.

    Attributes
    ----------
    estimate : float
        The best single guess, or NaN where the data give none.
    interval : tuple of float
        An interval for p that assumes no family of copulas.
    observed : float
        The success rate of races resampled from the pilot itself.
    confidence : float
        The interval's nominal coverage.
    n, m, k : int
        The race: at least k good among the m best-scored of n.
    alpha : float
        The share of candidates that is good: as given, or else as in the pilot.
    pairs : int
        The size of the pilot, N.
    groups : int or None
        How many groups it has.
    pairs_selected : float
        N m / n, the number of pilot pairs that score as well as the race's picks do.
    notes : tuple of str
        Why the interval is wide, and what looks wrong with the pilot.
    if_family : FamilyEstimate or None
        From a fit, what holds if the fitted family is right.
    draws : ndarray
        The bootstrap's pessimistic draws of p in one row, and its optimistic ones in another.
    """

    estimate: float
    interval: tuple[float, float]
    observed: float
    confidence: float
    n: int
    m: int
    k: int
    alpha: float
    pairs: int
    groups: int | None
    pairs_selected: float
    notes: tuple[str, ...]
    race: Race = field(metadata=HIDDEN)
    population: str = field(metadata=HIDDEN)
    draws: Floats = field(metadata=HIDDEN, compare=False)
    if_family: FamilyEstimate | None = None

    def __str__(self) -> str:
        low, high = self.interval
        fitted = self.if_family and self.if_family.estimate == self.estimate
        headline = f"ESTIMATE, not a guarantee: p = {self.estimate:.4g}"
        if fitted:
            headline += " by the fitted copula"
        pairs = f"{self.pairs:,} pairs"
        seen = f" Races resampled from the {pairs} succeed at a rate of {self.observed:.3g}."
        if math.isnan(self.estimate):
            headline, seen = "NO ESTIMATE: too much of p rests on what the pilot has not seen", ""
        elif self.groups:
            seen = f" The pilot has {pairs} in {self.groups:,} groups."
        return paragraphs(
            f"{headline}. Assuming no family of copulas, the {at_least(self.confidence)} interval "
            f"is {low:g} to {high:g}.",
            f"p is the chance that, {self.population}{self.race}.{seen}",
            *self.notes,
            str(self.if_family or ""),
        )


def estimate(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    n: int | Sequence[int] | np.ndarray,
    m: int = 1,
    k: int = 1,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    ids: ArrayLike | None = None,
    seed: checks.Seed = 0,
) -> Estimate | EstimateCurve:
    """Estimate the chance that at least k of the m best-scored of n candidates are good.

    Nothing is assumed about how the proxy and the outcome are related. Where the pilot has few
    pairs that score as well as the picks will, the interval is wide, and the result says so. Its
    coverage is measured, not proven: for a guarantee, use `certify`.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    threshold : float, optional
        An outcome this good or better is good.
    alpha : float, optional
        In place of `threshold`: the best share alpha of all outcomes is good. Outcomes of True
        and False, or of 1 and 0, need neither, as True or 1 is good.
    n : int or sequence of int
        The number of candidates scored. Give several, up to 2,500, to compare them.
    m, k : int
        The numbers of best-scored candidates tested, and of good ones needed.
    groups : array_like, optional
        A label for each row, such as its prompt. The race is then among n candidates of one new
        group, and only the groups need be independent. n is at most the size of the largest.
    confidence : float
        The interval's nominal coverage, at most 0.999.
    higher_is_better : bool or pair of bool
        The direction of both columns, or of the proxy and of the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, as in `certify`.
    seed : int or Generator
        Drives the bootstrap. Ties are averaged over.

    Returns
    -------
    Estimate or EstimateCurve
        With `estimate` and `interval`. For several n they are arrays, the intervals hold together,
        and `best_n` lists each n that is not shown to be worse than another.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.example_pilot(2000)
    >>> result = oo.estimate(proxy, outcome, threshold=1, n=20, m=1)
    >>> print("{:.1f} to {:.1f}".format(*result.interval))
    0.5 to 0.6

    The pilot says nothing of the best in a million:

    >>> result = oo.estimate(proxy, outcome, threshold=1, n=10**6)
    >>> result.estimate, result.interval
    (nan, (0.0, 1.0))

    In 100 groups of 20, scoring them all beats scoring a few:

    >>> groups = [i // 20 for i in range(2000)]
    >>> oo.estimate(proxy, outcome, threshold=1, n=[1, 4, 20], groups=groups).best_n
    (20,)
    """
    if threshold is None and alpha is None and is_zero_or_one(censored("outcome", outcome).values):
        threshold, higher_is_better = 1, (signs(higher_is_better)[0] < 0, True)
    several = as_array(n).ndim > 0
    sizes = whole_numbers("n", n, 10**18 if several else None)
    race = describe_race(
        outcome,
        threshold=threshold,
        alpha=alpha,
        n=min(sizes),
        m=m,
        k=k,
        higher_is_better=higher_is_better,
    )
    pilot = read_pilot(proxy, outcome, race, missing, seed := root_seed(seed), ids, groups)
    if several:
        return estimate_curve(pilot, race, sizes, confidence, seed)
    return estimate_race(pilot, race, confidence, seed)


def estimate_race(pilot: Pilot, race: Race, confidence: float, seed: checks.Seed) -> Estimate:
    """`estimate`, for a checked pilot and one n."""
    confidence, threshold = checked_confidence(confidence), own_threshold(pilot, race)
    draws = success_draws(pilot, race, (race.n,), np.array([threshold]), confidence, seed)
    point, low, high = (value.item() for value in summary(draws, confidence))
    path = pilot.path(threshold)
    remarks = notes.on_pilot(pilot, race, path, race.n)
    if high - low > notes.WIDE:
        remarks += notes.why_wide(pilot, race)
    if pilot.all_rows:
        by_row = estimate_race(pilot.all_rows, race, confidence, seed)
        remarks += notes.other_reading("p", point, by_row.estimate, by_row.interval)
    return Estimate(
        estimate=point,
        interval=(low, high),
        observed=draws.observed.item(),
        confidence=confidence,
        n=PrintableInt(race.n),
        m=race.m,
        k=race.k,
        alpha=race.alpha or float(path.good[-1] / pilot.size),
        pairs=pilot.size,
        groups=pilot.groups,
        pairs_selected=pilot.size * race.m / race.n,
        notes=tuple(remarks),
        race=race,
        population=pilot.population,
        draws=np.vstack([draws.low, draws.high]),
    )
