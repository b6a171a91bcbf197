"""A lower confidence bound on the success probability of a race, from a pilot."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_boolean
from oocopula.data.pilot import Missing, Pilot, read_pilot
from oocopula.data.race import Race, describe_race
from oocopula.guarantees import monotone, wording
from oocopula.guarantees.advice import Alternative, supported_instead
from oocopula.guarantees.bounds import (
    THRESHOLD_SHARE,
    pilot_lower,
    settle_threshold,
    strictest_threshold,
)
from oocopula.guarantees.curves import success_on_curve
from oocopula.guarantees.envelope import lowest_curve
from oocopula.guarantees.plots import plot_certificate
from oocopula.toolkit import checks
from oocopula.toolkit.errors import AssumptionWarning, Unreachable
from oocopula.toolkit.results import HIDDEN, Result, at_least, paragraphs
from oocopula.toolkit.seeds import own_generator, root_seed


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Result):
    """A guarantee on a race, from a pilot.

    Attributes
    ----------
    probability : float
        The lower bound on the chance that at least k of the m best-scored of n are good.
    confidence : float
        The share of pilots on which such a bound is true.
    n, m, k : int
        The race.
    threshold : float
        The outcome that is good enough. Where `alpha` was given, it is the stand-in for that
        quantile, or NaN if the pilot is too small to have one.
    alpha : float
        The share of candidates that is good: as given, or else as in the pilot, where any
        untested count as not good.
    assume : str
        What is assumed about the copula.
    assuming_nothing : float
        The bound without that assumption.
    by_row : float or None
        Where `ids` repeat, the bound is about distinct candidates, each counted once. This is the
        one that holds instead if each row is an independent draw, assuming nothing else.
    pairs : int
        The pilot's size.
    groups : int or None
        How many groups it has.
    guarantee, assumption : str
        The claim and its condition, in words.
    notes : tuple of str
        Advice, and what looks wrong with the pilot.
    alternatives : tuple of dict
        Where the pilot is too small, other ways on. Each has a `change` ("design", "pairs", "n",
        "m" or "shortlist"), its `value`, a `probability`, and whether that is `proven`.
    seed : int or None
        The seed that repeats the result, or None if chance played no part.
    """

    probability: float
    confidence: float
    n: int
    m: int
    k: int
    threshold: float
    assume: str
    assuming_nothing: float
    by_row: float | None
    pairs: int
    groups: int | None
    alpha: float
    guarantee: str
    assumption: str
    notes: tuple[str, ...]
    alternatives: tuple[dict[str, object], ...]
    seed: int | None
    race: Race = field(metadata=HIDDEN)
    pilot: Pilot = field(metadata=HIDDEN)
    threshold_is_chosen: bool = field(metadata=HIDDEN)

    def __str__(self) -> str:
        pilot = f"Pilot: {self.pairs:,} pairs"
        if self.groups:
            pilot += f" in {self.groups:,} groups"
        if self.race.alpha is None and not self.pilot.untested:
            pilot += f", {self.alpha:.1%} of them good"
        if self.seed is not None:
            pilot += f"; seed {self.seed}"
        return paragraphs(self.guarantee, self.assumption, f"{pilot}.", *self.notes)

    def plot(self, ax: Any = None) -> Any:
        """Plot the pilot, and beside it what it certifies at each n.

        Parameters
        ----------
        ax : pair of Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        pair of Axes
        """
        return plot_certificate(ax, self, *self._at_other_sizes())

    def _at_other_sizes(self) -> tuple[list[int], list[float]]:
        pilot, race, error = self.pilot, self.race, 1 - self.confidence
        signed = race.signs[1] * self.threshold
        if race.alpha is not None:
            error *= 1 - THRESHOLD_SHARE
        last = min(max(2 * self.n, self.pairs // (self.groups or 1)), 10**15)
        sizes = sorted({max(self.m, int(n)) for n in np.geomspace(self.m, last, 25)})
        if self.groups:
            return sizes, [pilot_lower(pilot, replace(race, n=n), error)(signed) for n in sizes]
        curve = lowest_curve(pilot.path(signed), error)
        return sizes, [success_on_curve(*curve, n, self.m, self.k) for n in sizes]


def certify(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    probability: float | None = None,
    n: int,
    m: int = 1,
    k: int = 1,
    groups: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    confidence: float = 0.95,
    assume: Literal["nothing", "monotone", "gaussian"] = "nothing",
    nu: float | None = None,
    bounds: Literal["tight", "thesis"] = "tight",
    higher_is_better: Direction = False,
    missing: Missing = "error",
    seed: checks.Seed = None,
) -> Certificate:
    """Bound from below the chance that at least k of the best m of n new candidates are good.

    The bound is wrong on at most a share 1 - `confidence` of pilots, provided that the question
    was not chosen by looking at the pilot. If you can still choose what to test, `run_pilot` needs
    far fewer tests.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample. If only the
        best-scored were tested, give NaN for the other outcomes.
    threshold : float, optional
        An outcome this good or better is good. Of boolean outcomes True is, and none is needed.
    alpha : float, optional
        In place of `threshold`: the best share alpha of the population's outcomes is good.
    probability : float, optional
        In place of either: find the strictest threshold that is met with this probability.
    n, m, k : int
        The numbers of candidates scored, of best-scored ones tested, and of good ones needed.
    groups : array_like, optional
        A label for each row, such as its campaign or its prompt. The race is then among n
        candidates of one new group, and only the groups need be independent.
    ids : array_like, optional
        A label for each row's candidate, where some were tested more than once. Each then counts
        once, by its first row, which must be its first test. Leave it out if every row is a draw
        of its own, so that a candidate in many rows is one that often comes up.
    confidence : float, default 0.95
        The least chance, over the data, that what is claimed is true.
    assume : {"nothing", "monotone", "gaussian"}
        "nothing" holds for any population, with ties and infinite outcomes. "monotone" assumes
        that a better proxy is never worse. "gaussian" is the thesis' Theorem 7.1.
    nu : float, optional
        With "gaussian": how far the conditional CDF may fall below a Gaussian copula's.
    bounds : {"tight", "thesis"}
        With "gaussian": our inequalities, or the published ones.
    higher_is_better : bool or (bool, bool), default False
        For both columns, or for the proxy and the outcome.
    missing : {"error", "fail"}
        Whether any other missing outcome is refused, or counts as a failure.
    seed : int or Generator, optional
        Rarely matters, as ties are averaged over. It chooses among rows that seem to be copies,
        and breaks ties where "monotone" reaches beyond the pilot.

    Returns
    -------
    Certificate

    Raises
    ------
    Unreachable
        If no threshold is met with the given `probability`.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.example_pilot()
    >>> round(oo.certify(proxy, outcome, threshold=1, n=100, m=5).probability, 2)
    0.96

    The outcome that the best of the five meets nine times in ten:

    >>> round(oo.certify(proxy, outcome, probability=0.9, n=100, m=5).threshold, 2)
    0.91
    """
    _check_options(assume, nu, bounds, groups)
    if probability is not None:
        probability = checks.fraction("probability", probability)
        if threshold is not None or alpha is not None or is_boolean(outcome) or assume != "nothing":
            raise TypeError(
                "probability asks for a threshold, so it does not go with threshold, alpha, assume "
                "or outcomes of True and False"
            )
        threshold = math.inf
    race = describe_race(
        outcome, threshold=threshold, alpha=alpha, n=n, m=m, k=k, higher_is_better=higher_is_better
    )
    confidence, seed = checks.fraction("confidence", confidence), root_seed(seed)
    asked = replace(race, threshold=None) if probability else race
    pilot = read_pilot(proxy, outcome, asked, missing, seed, ids, groups)
    pilot.check_groups_hold(race.n)
    if probability is not None:
        race = _with_strictest_threshold(pilot, race, 1 - confidence, probability)
    signed, error = settle_threshold(pilot, race, 1 - confidence)
    path = pilot.path(signed)

    # A threshold that was chosen to reach `probability` is good for no more than that.
    bound = assuming_nothing = probability or pilot_lower(pilot, race, error)(signed)
    alternatives: list[Alternative] = []
    objection: object = None
    by_chance = pilot.repeats is not None and ids is None
    if assume == "gaussian":
        from oocopula.guarantees.near_gaussian import gaussian_lower

        nu = checks.real("nu", nu, 0, 1)
        bound, objection = gaussian_lower(pilot, path, race, 1 - confidence, nu, bounds)
    elif assume == "monotone":
        bound = monotone.monotone_lower(path, race, error, own_generator(seed, "ties"))
        by_chance |= path.has_ties and monotone.beyond_the_pilot(pilot.size, race)
        check = monotone.monotone_check(path, confidence)
        objection = check.verdict if check.contradicted else None
    elif groups is None and probability is None and not math.isnan(signed):
        alternatives = supported_instead(path, race, error, bound)
    by_row = None
    if rows := pilot.all_rows:
        own_threshold, own_error = settle_threshold(rows, race, 1 - confidence)
        by_row = pilot_lower(rows, race, own_error)(own_threshold)

    notes = [
        *pilot.hints(race, path),
        *wording.other_reading(assuming_nothing, by_row),
        *wording.small_groups(pilot, race),
        *wording.no_threshold(pilot, race, signed, 1 - confidence),
        *wording.advice(alternatives, pilot.size, race, error),
    ]
    if objection:
        notes.append(f"{objection} Do not rely on this bound.")
        warnings.warn(notes[-1], AssumptionWarning, stacklevel=2)

    return Certificate(
        probability=bound,
        confidence=confidence,
        n=race.n,
        m=race.m,
        k=race.k,
        threshold=race.signs[1] * signed,
        assume=assume,
        assuming_nothing=assuming_nothing,
        by_row=by_row,
        pairs=pilot.size,
        groups=pilot.groups,
        alpha=race.alpha or float(path.good[-1] / pilot.size),
        guarantee=race.guarantee(bound, confidence, pilot.population),
        assumption=wording.assumption(pilot, assume, nu, assuming_nothing),
        notes=tuple(notes),
        alternatives=tuple(option._asdict() for option in alternatives),
        seed=seed if by_chance else None,
        race=race,
        pilot=pilot,
        threshold_is_chosen=probability is not None,
    )


def _check_options(assume: str, nu: float | None, bounds: str, groups: Any) -> None:
    checks.choice("assume", assume, ("nothing", "monotone", "gaussian"))
    checks.choice("bounds", bounds, ("tight", "thesis"))
    if assume == "gaussian" and nu is None:
        raise TypeError('assume="gaussian" needs nu, how far the copula may fall short of Gaussian')
    if assume != "gaussian" and (nu is not None or bounds != "tight"):
        raise ValueError('nu and bounds apply only with assume="gaussian"')
    if assume != "nothing" and groups is not None:
        raise ValueError("assume does not apply with groups")


def _with_strictest_threshold(pilot: Pilot, race: Race, error: float, probability: float) -> Race:
    bound = pilot_lower(pilot, race, error)
    if (signed := strictest_threshold(pilot.outcome, bound, probability)) is None:
        limit = bound(math.inf)
        raise Unreachable(
            f"at any threshold, this pilot certifies at most {at_least(limit)} for this race, not "
            f"{at_least(probability)}; it takes more pairs, a smaller n or a larger m",
            limit=limit,
        )
    return replace(race, threshold=race.signs[1] * signed)
