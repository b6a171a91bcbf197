"""The mean and the quantiles of the best outcome among the picks."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_boolean
from oocopula.data.pilot import Missing, read_pilot
from oocopula.data.race import Race, outcome_direction
from oocopula.exact import arguments
from oocopula.fitting import notes
from oocopula.fitting.intervals import checked_confidence
from oocopula.fitting.outcome_from_pilot import NEGLIGIBLE, OutcomeFromPilot
from oocopula.fitting.plots import plot_outcome
from oocopula.toolkit import checks, frames
from oocopula.toolkit.censoring import censored
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import (
    HIDDEN,
    PrintableInt,
    Result,
    Tabular,
    at_least,
    format_number,
    paragraphs,
    text_table,
)
from oocopula.toolkit.seeds import root_seed

if TYPE_CHECKING:  # it loads numba
    from oocopula.fitting.outcome_from_copula import OutcomeFromCopula

Source: TypeAlias = "OutcomeFromCopula | OutcomeFromPilot"
_PLOTTED = np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True, repr=False, eq=False)
class BestOutcome(Result, Tabular):
    """The best outcome among the m best-scored of n candidates, in the outcome's own units.

    Its table has a row for the mean and for each quantile, with `estimate`, `low` and `high`.

    Attributes
    ----------
    estimate : float
        Its mean, or NaN where the data give none.
    interval : tuple of float
        An interval for the mean. An end is infinite where the data set no limit. For a copula,
        both ends are the mean.
    levels : ndarray
        The `quantiles` asked for.
    quantiles : ndarray
        For each level, the value that the best outcome is at or below with that probability, or
        NaN where the data give none.
    quantile_intervals : tuple of ndarray
        Their lower and their upper ends. Each interval holds by itself.
    confidence : float or None
        The intervals' nominal coverage, or None for a copula.
    n, m : int
        The numbers of candidates scored, and of best-scored ones tested.
    pairs, groups : int or None
        The pilot's size, and how many groups it has.
    notes : tuple of str
        What the pilot has not seen, and what looks wrong with it.
    """

    estimate: float
    interval: tuple[float, float]
    levels: Floats
    quantiles: Floats
    quantile_intervals: tuple[Floats, Floats]
    confidence: float | None
    n: int
    m: int
    pairs: int | None
    groups: int | None
    notes: tuple[str, ...]
    source: Source = field(metadata=HIDDEN)

    _index = "statistic"

    def __str__(self) -> str:
        picks = "the outcome of the" if self.m == 1 else f"the best outcome of the {self.m:,}"
        best = f"{picks} best-scored of {format_number(self.n)} new candidates"
        header, *rows = ("", "estimate", "from", "to"), *zip(*self._columns().values(), strict=True)
        rows = [(name, *("none" if math.isnan(x) else x for x in row)) for name, *row in rows]
        if not isinstance(self.source, OutcomeFromPilot):
            headline = f"Exactly, if the copula is {self.source.copula}: {best}."
            table = text_table(["", "value"], [row[:2] for row in rows])
            return paragraphs(headline, table, *self.notes)
        in_groups = f" in {self.groups:,} groups" if self.groups else ""
        return paragraphs(
            f"ESTIMATES, not guarantees, from {self.pairs:,} pairs{in_groups}, with "
            f"{at_least(self.confidence or 0)} intervals: {self.source.pilot.population}{best}.",
            text_table(header, rows),
            *self.notes,
        )

    def _columns(self) -> dict[str, Any]:
        return {
            "statistic": ["mean", *(f"{100 * level:g}% quantile" for level in self.levels)],
            "estimate": [self.estimate, *self.quantiles],
            "low": [self.interval[0], *self.quantile_intervals[0]],
            "high": [self.interval[1], *self.quantile_intervals[1]],
        }

    def plot(self, ax: Any = None) -> Any:
        """Plot the best outcome's distribution function, with its intervals and its mean.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_outcome(ax, self, _PLOTTED, *_quantiles(self.source, _PLOTTED))


def best_outcome(
    proxy: Any,
    outcome: Any,
    *,
    n: int,
    m: int = 1,
    groups: ArrayLike | None = None,
    quantiles: ArrayLike = (0.1, 0.5, 0.9),
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    ids: ArrayLike | None = None,
    seed: checks.Seed = 0,
) -> BestOutcome:
    """The mean and the quantiles of the best outcome among the m best-scored of n candidates.

    From a pilot they are estimates, with intervals that assume no family of copulas. The mean's
    also assumes that outcomes far beyond the pilot's range are too rare to matter. From a copula
    and the outcome's distribution, they are exact.

    Parameters
    ----------
    proxy : array_like or Copula
        The cheap score of each candidate in a random sample. Or the copula of score and outcome:
        anything that `as_copula` takes.
    outcome : array_like or distribution
        Each candidate's real result. With a copula, the distribution of all outcomes: one of
        SciPy's, or a sample of outcomes that stands for it.
    n, m : int
        The numbers of candidates scored, and of best-scored ones tested.
    groups : array_like, optional
        A label for each row, such as its prompt. The race is then within one new group.
    quantiles : array_like
        The levels of the quantiles wanted, between 0 and 1.
    confidence : float
        The intervals' nominal coverage, at most 0.999.
    higher_is_better : bool or pair of bool
        The direction of both columns, or of the proxy and of the outcome. A copula always takes
        the better of each to be the lower quantile.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as infinitely bad.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, as in `certify`.
    seed : int or Generator
        Drives the bootstrap. Ties are averaged over.

    Returns
    -------
    BestOutcome
        With the mean's `estimate` and `interval`, and `quantiles` and `quantile_intervals`.

    Examples
    --------
    >>> import oocopula as oo
    >>> result = oo.best_outcome(*oo.example_pilot(20_000), n=20, m=2)
    >>> round(result.estimate, 1), result.quantiles.round(1).tolist()
    (0.9, [0.5, 0.9, 1.3])

    The best of two standard normal outcomes, where the proxy is perfect, has mean -1 / sqrt(pi):

    >>> from scipy import stats
    >>> round(oo.best_outcome(oo.Comonotone(), stats.norm(), n=2).estimate, 5)
    -0.56419
    """
    n, m = checks.whole("n", n), arguments.sizes(n, m)[0]
    levels = np.array(
        [checks.fraction("quantiles", q) for q in checks.array("quantiles", quantiles).flat]
    )
    direction = outcome_direction(outcome, higher_is_better)
    race = Race(n, m, 1, None, None, direction, is_boolean(outcome))
    source: Source
    pilot = None
    if hasattr(proxy, "__len__"):
        frames.same_rows(proxy=proxy, outcome=outcome, ids=ids, groups=groups)
        measured, bound = _at_their_limits(outcome, race.signs[1])
        confidence, seed = checked_confidence(confidence), root_seed(seed)
        pilot = read_pilot(proxy, measured, race, missing, seed, ids, groups)
        source = OutcomeFromPilot(pilot, race, confidence, seed, bound)
    elif groups is not None or ids is not None:
        raise TypeError("groups and ids label a pilot's rows, so they do not go with a copula")
    else:
        from oocopula.fitting.outcome_from_copula import OutcomeFromCopula

        source = OutcomeFromCopula(proxy, outcome, race)
    mean, low, high = _mean(source)
    values, *ends = _quantiles(source, levels)
    return BestOutcome(
        estimate=mean,
        interval=(low, high),
        levels=levels,
        quantiles=values,
        quantile_intervals=(ends[0], ends[1]),
        confidence=confidence if pilot else None,
        n=PrintableInt(n),
        m=m,
        pairs=pilot.size if pilot else None,
        groups=pilot.groups if pilot else None,
        notes=tuple(_notes(source, mean, low, high)),
        source=source,
    )


def _at_their_limits(outcome: Any, sign: float) -> tuple[Floats, float]:
    """The outcomes with each bound, such as ">10000", at its limit; and the least signed bound."""
    told = censored("outcome", outcome)
    try:
        told.settled(None, sign)
    except ValueError:
        raise ValueError(
            'an outcome may be a bound, such as ">10000", only if it is worse than every exact '
            "one; estimate takes any bound, with a threshold"
        ) from None
    return told.values, float(np.min(sign * told.values, where=told.sides != 0, initial=np.inf))


def _mean(source: Source) -> list[float]:
    """The mean and its interval's ends, in the outcome's own direction."""
    return _unsigned(source.mean(), source.race).tolist()


def _quantiles(source: Source, levels: Floats) -> Floats:
    """Rows of quantiles, and of their intervals' lower and upper ends."""
    signed_levels = levels if source.race.signs[1] > 0 else 1 - levels
    result = _unsigned(source.quantiles(signed_levels), source.race)
    result.setflags(write=False)
    return result


def _unsigned(signed: Floats, race: Race) -> Floats:
    return signed if race.signs[1] > 0 else 0.0 - signed[[0, 2, 1]]


def _notes(source: Source, mean: float, low: float, high: float) -> list[str]:
    if not isinstance(source, OutcomeFromPilot):
        heavy = "The outcome's tail is so heavy that the mean is out of reach, or does not exist."
        return [heavy] if math.isnan(mean) else []
    pilot, race = source.pilot, source.race
    median = np.quantile(pilot.outcome, 0.5, method="inverted_cdf")
    remarks = notes.on_pilot(pilot, race, pilot.path(median), race.n)
    if source.beyond_bound > NEGLIGIBLE:
        remarks.append(
            f"The best outcome is known only as a bound with a chance of about "
            f"{source.beyond_bound:.2g}, so the data set no limit on how bad its mean may be."
        )
    elif math.isnan(mean) or (math.isfinite(mean) and math.isinf(high - low)):
        remarks += notes.too_little_seen(pilot, race)
    if source.may_fail:
        effect = "so its mean is too" if math.isinf(mean) else "which the mean leaves out"
        remarks.append(
            f"Some outcomes are infinite or failed. The best outcome is infinite with a chance of "
            f"about {source.infinite:.2g}, {effect}. The quantiles allow for it."
        )
    if pilot.all_rows:
        others = source.confidence, source.seed, source.bound
        by_row = _mean(OutcomeFromPilot(pilot.all_rows, race, *others))
        remarks += notes.other_reading("the mean", mean, by_row[0], (by_row[1], by_row[2]))
    return remarks
